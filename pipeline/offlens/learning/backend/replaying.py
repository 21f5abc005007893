"""A recorded update run on a CPU with torch's own kernels, which needs no compiler."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from offlens.learning.backend.binding import LOCK
from offlens.learning.backend.devices import is_exporting
from offlens.learning.backend.recording import Recording, aten, is_recording, record
from offlens.learning.backend.rewrites import EXACT, FOR_KERNELS, Rewrites

_CALLS_BEFORE_RECORDING = 20
_TAKING_SCALARS = {aten.mul_.Tensor, aten.sub_.Tensor, aten.mul.Tensor, aten.add.Tensor}
_METHODS = _TAKING_SCALARS | {
    *(aten.bmm.default, aten.index_select.default, aten.gather.default, aten.add_.Tensor),
    *(aten.relu_.default, aten.exp2_.default, aten.clamp_max.default, aten.clone.default),
    *(aten.sum.dim_IntList, aten.mean.dim, aten.sub.Tensor),
}
_FEW_VALUES = 1 << 17  # With more, the arithmetic outweighs the calls.


def replayed(function: Callable[[], Any], rewrites: Rewrites = FOR_KERNELS) -> Callable[[], Any]:
    recording = record(function, rewrites)
    _shorten_views(recording)
    recording.graph.eliminate_dead_code()
    _add_biases_in_place(recording)
    _take_scalars_ready_made(recording)
    _call_methods(recording)
    return recording.as_function()


class Replays:
    """A function's records, one for each shape of small input that keeps coming, as in acting."""

    def __init__(self) -> None:
        self._calls: Counter[Any] = Counter()
        self._records: dict[Any, tuple[Tensor, Callable[[], Tensor]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Replays, ()

    def call(self, function: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        """Gives the very bits that the function does, which must be the same one each time."""
        traced = is_recording() or is_exporting() or torch.is_inference_mode_enabled()
        if traced or torch.is_grad_enabled() or not inputs.is_cpu or inputs.numel() > _FEW_VALUES:
            return function(inputs)
        key = inputs.shape, inputs.stride(), inputs.dtype
        with LOCK:
            self._calls[key] += inputs.is_contiguous()
            if self._calls[key] == _CALLS_BEFORE_RECORDING:
                fixed = inputs.clone()
                self._records[key] = fixed, replayed(partial(function, fixed), EXACT)
            if key in self._records:
                fixed, run = self._records[key]
                fixed.copy_(inputs)
                return run()
        return function(inputs)


def _shorten_views(recording: Recording) -> None:
    """Most of the operations only look at memory in another way, and the same way each time."""
    values, bases = recording.values, dict[Node, Node]()
    for node in list(recording.graph.nodes):
        if not _is_view(node, values):
            continue
        source: Any = node.args[0]
        base = bases[node] = bases.get(source, source)
        if base.op == "placeholder":
            node.replace_all_uses_with(recording.add_input(values[node]))
        elif _layout(values[node]) == _layout(values[base]):
            node.replace_all_uses_with(base)
        else:
            node.target = torch.as_strided
            node.args, node.kwargs = (base, *_layout(values[node])), {}


def _add_biases_in_place(recording: Recording) -> None:
    """vmap spells a layer as bias x 1 + product, in three arrays."""
    values = recording.values
    for node in recording.graph.find_nodes(op="call_function", target=aten.add.Tensor):
        terms: Any = node.args
        for product, bias in (terms, terms[::-1]):
            if (
                getattr(product, "target", None) is aten.bmm.default
                and len(product.users) == 1
                and not node.kwargs
                and values[product].dtype == values[node].dtype
                and _layout(values[product]) == _layout(values[node])
            ):
                node.target, node.args = Tensor.add_, (product, bias)
                break


def _take_scalars_ready_made(recording: Recording) -> None:
    """torch makes a tensor of a plain number at every call, in as long as a small product takes."""
    for node in list(recording.graph.nodes):
        if node.target in _TAKING_SCALARS and isinstance(number := node.args[1], int | float):
            first: Any = node.args[0]
            if recording.values[first].dtype == torch.float32:
                node.update_arg(1, recording.add_input(torch.tensor(number, dtype=torch.float32)))


def _call_methods(recording: Recording) -> None:
    """A tensor's own method is quicker to call than the operation behind it."""
    for node in recording.graph.nodes:
        if node.target in _METHODS:
            node.op, node.target = "call_method", node.target.overloadpacket.__name__


def _is_view(node: Node, values: dict[Node, Any]) -> bool:
    if not (getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default):
        return False
    source: Any = node.args[0]
    view, whole = values[node], values[source]
    # Some of these operations copy where they must.
    return (
        isinstance(view, Tensor)
        and view.dtype == whole.dtype
        and view.untyped_storage().data_ptr() == whole.untyped_storage().data_ptr()
    )


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
