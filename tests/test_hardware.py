"""torch's private operators are called only in tested releases, and the public ones give the same results."""

import pytest
import torch
from torch import nn

from rdes.errors import LLMError
from rdes.hardware import fast_float, fast_integers, has_onednn_operators
from rdes.llm.backends.hf import pick_precision
from rdes.llm.engine.int8 import Int8Linear, _FloatProduct, _OneDNNProduct, _Quantiser
from rdes.retrieval.bert import _Linear

CPU = torch.device("cpu")


def install_a_future_torch(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.130.0")
    for namespace in ("onednn", "mkldnn"):
        monkeypatch.setattr(torch.ops, namespace, None, raising=False)
    for name in ("_is_vnni_supported", "_is_avx512_bf16_supported"):
        monkeypatch.delattr(torch.cpu, name, raising=False)


def test_a_future_torch_gets_floats_unless_int8_is_asked_for(monkeypatch):
    install_a_future_torch(monkeypatch)
    assert pick_precision("auto", CPU, "llama") == fast_float(CPU)
    assert pick_precision("int8", CPU, "llama") == "int8"
    with pytest.raises(LLMError, match="Set precision to auto"):
        pick_precision("int8", CPU, "bloom")


@pytest.mark.parametrize(
    ("capabilities", "precision"), [({"avx2", "avx512_vnni"}, "int8"), ({"avx2"}, "int7"), (set(), "float32")]
)
@pytest.mark.skipif(not has_onednn_operators(), reason="needs oneDNN and a tested torch")
def test_a_cpu_gets_the_finest_integers_that_it_cannot_overflow(capabilities, precision, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(capabilities, True))
    assert pick_precision("auto", CPU, "llama") == precision


@pytest.mark.parametrize("precision", fast_integers(CPU))
@pytest.mark.parametrize("dtype", ["float32", fast_float(CPU)])
@torch.inference_mode()
def test_int8_products_are_the_same_with_a_future_torch(dtype, precision, monkeypatch):
    torch.manual_seed(0)
    linear = nn.Linear(2560, 96, dtype=getattr(torch, dtype))
    x = torch.randn(1, 33, 2560, dtype=linear.weight.dtype)
    private = Int8Linear(linear, _Quantiser(x.dtype), precision)(x)
    install_a_future_torch(monkeypatch)
    assert torch.equal(Int8Linear(linear, _Quantiser(x.dtype), precision)(x), private)
    assert torch.allclose(private, linear(x), atol=0.05)


@pytest.mark.skipif(not has_onednn_operators(), reason="needs oneDNN and a tested torch")
def test_the_int8_operator_is_exact_on_any_cpu_for_weights_that_cannot_overflow():
    torch.manual_seed(0)
    weight, scales = torch.randint(-63, 64, (96, 2560), dtype=torch.int8), torch.rand(96)
    x = torch.randint(256, (1, 33, 2560), dtype=torch.uint8)
    assert torch.equal(*(product(weight, scales)(x, torch.float32) for product in (_OneDNNProduct, _FloatProduct)))


@pytest.mark.skipif(not has_onednn_operators(), reason="needs oneDNN and a tested torch")
@torch.inference_mode()
def test_the_encoders_products_are_the_same_with_a_future_torch(monkeypatch):
    torch.manual_seed(0)
    weight, bias, x = torch.randn(96, 64), torch.randn(96), torch.randn(9, 64)
    private = _Linear(weight, bias)(x)
    install_a_future_torch(monkeypatch)
    assert torch.allclose(_Linear(weight, bias)(x), private, atol=1e-4)
