import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a slow fixture go to one worker: those of a file, and all that need a finished pipeline."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("pipeline" if "finished" in item.fixturenames else item.path.stem))


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("RDES_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
