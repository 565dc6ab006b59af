"""Ray's versions and clusters, with a stand-in for Ray: nothing is started."""

import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from rdes.errors import LLMError
from rdes.llm import LLMSettings, Reply, WriteRequest, complete
from rdes.llm.backends.ray_cluster import start_ray
from rdes.llm.backends.replicas import RayLLM, Replica
from rdes.llm.connect import backend


@pytest.fixture
def ray(monkeypatch):
    ray = MagicMock(__version__="2.610.0")
    ray.is_initialized.return_value = False
    ray.exceptions.RayError = ZeroDivisionError
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    return ray


def test_an_untested_ray_is_never_started_and_one_copy_of_the_model_runs(ray, caplog, monkeypatch):
    assert not isinstance(backend(LLMSettings(replicas=2)), RayLLM)
    assert "set RAY_ADDRESS" in caplog.text
    with pytest.raises(LLMError, match="set RAY_ADDRESS"):
        start_ray()
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(LLMError, match="names no cluster"):
        start_ray()
    ray.init.assert_not_called()


def on_machine(fastest):
    def make(settings):
        precision = fastest if settings.precision == "auto" else settings.precision
        return SimpleNamespace(identity={"precision": precision}, stream=lambda asked: [[(0, Reply(precision))]])

    return make


@pytest.mark.parametrize(
    ("workers", "precision"), [(["bfloat16", "bfloat16"], "bfloat16"), (["bfloat16", "int8"], "float32")]
)
def test_precision_follows_the_workers_and_not_the_head(ray, monkeypatch, workers, precision):
    machines = iter(workers)

    def actor(_, settings, threads):
        replica = Replica(on_machine(next(machines)), settings, threads)
        answer = SimpleNamespace(remote=lambda *arguments: tuple(replica.answer(*arguments)))
        return SimpleNamespace(answer=answer, fastest_precision=SimpleNamespace(remote=replica.fastest_precision))

    monkeypatch.setenv("RAY_ADDRESS", "auto")
    monkeypatch.setattr("torch.set_num_threads", lambda _: None)
    ray.nodes.return_value = [{"Alive": True, "Resources": {"CPU": 2, "GPU": 2}}]
    ray.remote().options().remote = actor
    ray.get, ray.wait = lambda value, timeout=None: value, lambda running: (running[:1], running[1:])
    llm = RayLLM(LLMSettings(replicas=2), on_machine("int8"))

    assert llm.identity["precision"] == complete(llm, [WriteRequest("Say.", "a")])[0].text == precision
