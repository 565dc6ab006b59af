"""What this machine computes fast."""

import torch

from rdes.errors import InputError


def pick_device(wanted: str = "auto") -> torch.device:
    if wanted == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=wanted).device
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f'This machine has no device "{wanted}". Set device to auto.') from None


def fast_float(device: torch.device) -> str:
    """bfloat16 where the hardware multiplies it natively; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if native else "float32"


def has_fast_int8(device: torch.device) -> bool:
    """Without VNNI, a CPU's sums of int8 products can overflow."""
    return device.type == "cpu" and torch.cpu._is_vnni_supported()
