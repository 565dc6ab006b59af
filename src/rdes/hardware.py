"""What this machine computes fast."""

import torch

from rdes.errors import InputError

TESTED_TORCH = ("2.11", "2.12", "2.13", "2.14", "2.16")
"""To add a release, list it here and run `tests/test_hardware.py` with it, at best on a CPU with AVX-512 VNNI."""


def pick_device(wanted: str = "auto") -> torch.device:
    if wanted == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=wanted).device
    except RuntimeError, AssertionError, ImportError:
        raise InputError(f'This machine has no device "{wanted}". Set device to auto.') from None


def fast_float(device: torch.device) -> str:
    """bfloat16 where the hardware multiplies it natively; emulated, it is slower than float32."""
    if device.type == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    elif device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return "bfloat16" if native else "float32"


def has_onednn_operators() -> bool:
    """Whether torch's private oneDNN operators may be called: only in a tested release, as any may change them."""
    release = ".".join(torch.__version__.split(".")[:2])
    return release in TESTED_TORCH and torch.backends.mkldnn.is_available()


def fast_integers(device: torch.device) -> tuple[str, ...]:
    """The integer precisions that this CPU multiplies faster than floats, the finest first.

    Without VNNI, pairs of products are added in 16 bits, which only weights of 7 bits cannot overflow.
    """
    if device.type != "cpu" or not has_onednn_operators():
        return ()
    capabilities = torch.cpu.get_capabilities()
    return tuple(name for name, needs in (("int8", "avx512_vnni"), ("int7", "avx2")) if capabilities.get(needs))
