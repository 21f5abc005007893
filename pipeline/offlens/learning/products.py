"""Batched matrix products, by the fastest library for their size and type."""

import torch
from torch import Tensor

_CPU = torch.cpu.get_capabilities()
# PyTorch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN
# is twice as fast there, but takes one member at a time, which pays only for large products.
_MKL_IS_SLOW = (
    torch.backends.mkldnn.is_available()
    and "AMD" in _CPU["cpu_name"]
    and _CPU.get("avx512_f", False)
)
_LARGE_PRODUCT = 3_000_000


def product(left: Tensor, right: Tensor, bias: Tensor | None = None, scale: float = 1) -> Tensor:
    """scale x (left @ right + bias) for each member, with no gradient."""
    members, rows, inner = left.shape
    columns = right.shape[2]
    large = rows * inner * columns >= _LARGE_PRODUCT
    if not (_MKL_IS_SLOW and large and left.dtype == torch.float32 and left.is_cpu):
        if bias is None and scale == 1:
            return torch.bmm(left, right)
        assert bias is not None
        return torch.baddbmm(bias, left, right, beta=scale, alpha=scale)
    result = left.new_empty(members, rows, columns)
    for member in range(members):
        offset = None if bias is None else bias[member, 0]
        linear = torch.ops.mkldnn._linear_pointwise.default
        torch.mul(
            linear(left[member], right[member].mT, offset, "none", [], ""),
            scale,
            out=result[member],
        )
    return result
