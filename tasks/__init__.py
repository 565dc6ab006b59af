"""The stages of `dvc.yaml`. Each runs from the workspace's root as `python -m tasks.NAME`."""
