"""Mistakes in a user's module or loss that would otherwise train the wrong thing in silence."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from offlens._util.errors import InputError
from offlens.learning.backend.devices import is_out_of_memory
from offlens.learning.network import Network, NetworkSpec


def check_module(name: str, network: Network, spec: NetworkSpec) -> None:
    anyone, kind = next(iter(network.tensors.values())), type(network.module).__name__
    members, rows = len(anyone), 3
    try:
        with torch.no_grad():
            outputs = network(torch.zeros(members, rows, spec.inputs, device=anyone.device))
    except (RuntimeError, AttributeError) as error:
        if is_out_of_memory(error):
            raise
        reason = str(error).partition("\n")[0]
        raise InputError(f"{kind} fails as network {name}, stacked by vmap: {reason}") from error
    if (shape := outputs.shape[1 + bool(spec.ensemble) :]) != (rows, spec.outputs):
        raise InputError(
            f"as network {name}, {kind} must map {[rows, spec.inputs]} to {[rows, spec.outputs]}, "
            f"not to {list(shape)}"
        )


def check_loss(loss: Callable[[], Tensor], networks: Iterable[Network]) -> None:
    """A leaf that the loss makes anew each time, as for a gradient penalty, is no parameter."""
    owned = {id(own) for network in networks for own in network.working.values()}
    try:
        with torch.enable_grad():
            first, second = _leaves(loss()), _leaves(loss())
    except RuntimeError as error:
        if "randomness error mode" not in str(error):
            raise
        raise InputError("a module may draw random numbers only in nn.Dropout layers") from error
    for key, leaf in first.items():
        if key not in owned and (key in second or isinstance(leaf, nn.Parameter)):
            raise InputError(
                f"the loss uses a parameter shaped {list(leaf.shape)} that belongs to none of the "
                "algorithm's networks, so it would never learn: put it in a module, or detach it"
            )
    if owned.isdisjoint(first):
        raise InputError("no gradient of the loss reaches any of the algorithm's networks")


def _leaves(loss: Tensor) -> dict[int, Tensor]:
    leaves, seen = {}, set()
    waiting: list[Any] = [loss.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [before for before, _ in node.next_functions]
            if hasattr(node, "variable"):
                leaves[id(node.variable)] = node.variable
    return leaves
