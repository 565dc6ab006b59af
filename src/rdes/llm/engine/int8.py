"""A model's matrix products in 8-bit integers, which a CPU with VNNI multiplies twice as fast as bfloat16.

Each token and each row of weights has its own scale, so a result does not depend on the batch. A few channels of a
transformer are far larger than the rest, and would take all the precision. So both factors are first multiplied by a
Hadamard matrix, which spreads each channel over its neighbours and leaves the product as it was.
"""

from typing import Any

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

BLOCK = 64
LEVELS = 126
"""One short of what int8 holds, for the rounding of a bfloat16 scale."""


class _Quantiser:
    """Remembers its last input, since the projections of a layer share theirs."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.mix = torch.tensor(hadamard(BLOCK), dtype=dtype)
        self.last: tuple[Tensor | None, Any] = None, None

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Unsigned integers around 128, and each token's scale."""
        seen, result = self.last
        if seen is not x:
            mixed = (x.reshape(-1, BLOCK) @ self.mix).view(x.shape)
            # Positive floats are ordered as their bits are, and comparing integers is three times faster.
            bits = mixed.abs().view(torch.int16 if x.element_size() == 2 else torch.int32)
            scale = bits.amax(-1, keepdim=True).view(x.dtype).clamp_min_(1e-9).div_(LEVELS)
            result = mixed.div_(scale).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(128), scale
            self.last = x, result
        return result


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, quantiser: _Quantiser) -> None:
        super().__init__()
        weight = linear.weight.detach().float()
        weight = (weight.reshape(-1, BLOCK) @ quantiser.mix.float().div(BLOCK)).view(weight.shape)
        self.scales = weight.abs().amax(1).clamp_min(1e-12) / 127
        self.packed = torch.ops.onednn.qlinear_prepack(weight.div_(self.scales[:, None]).round_().to(torch.int8), None)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.bias, self.quantiser = linear.bias, quantiser

    def forward(self, x: Tensor) -> Tensor:
        integers, scale = self.quantiser(x)  # for signed inputs oneDNN would take a kernel a thousand times slower
        product = torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, x.dtype, "none", [], ""
        ).mul_(scale)
        return product if self.bias is None else product.add_(self.bias)


def to_int8(model: Any) -> None:
    """Convert the layers in place. The output head, which decides between close tokens, keeps its precision."""
    quantiser = _Quantiser(model.dtype)
    for parent in list(model.base_model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear and child.in_features % BLOCK == 0:
                setattr(parent, name, Int8Linear(child, quantiser))
