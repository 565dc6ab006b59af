"""A model's matrix products in 8-bit integers, which a CPU multiplies twice as fast as its best floats.

Each token and each row of weights has its own scale, so a result does not depend on the batch. A few channels of a
transformer are far larger than the rest, and would take all the precision. So both factors are first multiplied by a
Hadamard matrix, which spreads each channel over its neighbours and leaves the product as it was.
"""

from typing import Any

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

from rdes.hardware import fast_integers

BLOCK = 64
ZERO = 128
"""Inputs are unsigned, since for signed ones oneDNN would take a kernel a thousand times slower."""
LEVELS = 126
"""One short of what int8 holds, for the rounding of a bfloat16 scale."""
WEIGHT_LEVELS = {"int8": 127, "int7": 63}


class _Quantiser:
    """Remembers its last input, since the projections of a layer share theirs."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.mix = torch.tensor(hadamard(BLOCK), dtype=dtype)
        self.last: tuple[Tensor | None, Any] = None, None

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Unsigned integers around `ZERO`, and each token's scale."""
        seen, result = self.last
        if seen is not x:
            mixed = (x.reshape(-1, BLOCK) @ self.mix).view(x.shape)
            # Positive floats are ordered as their bits are, and comparing integers is three times faster.
            bits = mixed.abs().view(torch.int16 if x.element_size() == 2 else torch.int32)
            scale = bits.amax(-1, keepdim=True).view(x.dtype).clamp_min_(1e-9).div_(LEVELS)
            result = mixed.div_(scale).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(ZERO), scale
            self.last = x, result
        return result


class _OneDNNProduct:
    """The product by torch's private operator, the only one that is faster than floats."""

    def __init__(self, weight: Tensor, scales: Tensor) -> None:
        self.packed, self.scales = torch.ops.onednn.qlinear_prepack(weight, None), scales
        self.zeros = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, integers: Tensor, dtype: torch.dtype) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, dtype, "none", [], ""
        )


class _FloatProduct:
    """The same product on any CPU and with any torch, more slowly. float32 holds these sums of integers exactly."""

    def __init__(self, weight: Tensor, scales: Tensor) -> None:
        self.weight, self.scales = weight, scales

    def __call__(self, integers: Tensor, dtype: torch.dtype) -> Tensor:
        return nn.functional.linear(integers.float().sub_(ZERO), self.weight.float()).mul_(self.scales).to(dtype)


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, quantiser: _Quantiser, precision: str) -> None:
        super().__init__()
        weight = linear.weight.detach().float()
        weight = (weight.reshape(-1, BLOCK) @ quantiser.mix.float().div(BLOCK)).view(weight.shape)
        scales = weight.abs().amax(1).clamp_min(1e-12) / WEIGHT_LEVELS[precision]
        product = _OneDNNProduct if precision in fast_integers(weight.device) else _FloatProduct
        self.multiply = product(weight.div_(scales[:, None]).round_().to(torch.int8), scales)
        self.bias, self.quantiser = linear.bias, quantiser

    def forward(self, x: Tensor) -> Tensor:
        integers, scale = self.quantiser(x)
        product = self.multiply(integers, x.dtype).mul_(scale)
        return product if self.bias is None else product.add_(self.bias)


def quantise(model: Any, precision: str, dtype: torch.dtype = torch.float32) -> None:
    """Convert the layers in place, and the rest to `dtype`, such as the head, which decides between close tokens."""
    quantiser = _Quantiser(dtype)
    for parent in list(model.base_model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear and child.in_features % BLOCK == 0:
                setattr(parent, name, Int8Linear(child, quantiser, precision))
    for parameter in model.parameters():  # not the buffers, of which some must keep their precision
        parameter.data = parameter.data.to(dtype)
