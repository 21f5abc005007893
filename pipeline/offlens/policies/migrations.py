"""Models of earlier formats, as the present one."""

from typing import Any

from offlens.learning.network import Tensors


def from_format_1(card: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    """Every network was a SELU MLP, stored as NAME.0, NAME.1, ...: weight, bias, weight, ..."""
    training = card["training"] | {"activation": "selu", "encoder": "mlp"}
    renamed = {}
    for key, tensor in tensors.items():
        network, _, number = key.rpartition(".")
        if not network:  # The inputs' shift or scale.
            renamed[key] = tensor
            continue
        depth, is_bias = divmod(int(number), 2)
        layer = f"body.linear{depth}" if f"{network}.{2 * depth + 2}" in tensors else "head"
        name = f"{network}.{layer}.{'bias' if is_bias else 'weight'}"
        renamed[name] = tensor.squeeze(1) if is_bias else tensor
    return card | {"training": training}, renamed
