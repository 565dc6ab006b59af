"""The stages of `dvc.yaml`, and what they share. Each runs from the workspace's root as `python -m tasks.NAME`."""
