"""A function of fixed tensors as a graph of operations, without vmap, autograd or Python.

Unlike make_fx this imports no compiler, which would take longer than a short run.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
_VALUE_DEPENDENT = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class NotRecordableError(Exception):
    """The function does something that a graph cannot repeat."""


@dataclass
class Recording:
    """The graph's placeholders are the tensors that the function found already made."""

    graph: Graph
    values: dict[Node, Any]  # What each node gave while it was recorded.

    @property
    def inputs(self) -> list[Tensor]:
        return [self.values[node].detach() for node in self.graph.find_nodes(op="placeholder")]

    def as_function(self) -> Callable[[], Any]:
        return torch.no_grad()(partial(GraphModule({}, self.graph).forward, *self.inputs))

    def add_input(self, tensor: Tensor) -> Node:
        with self.graph.inserting_before(None):
            node = self.graph.placeholder(f"input_{len(self.values)}")
        self.values[node] = tensor
        return node


def is_recording() -> bool:
    return torch._C._len_torch_dispatch_stack() > 0


def record(function: Callable[[], Any], rewrites: dict[Any, Callable[..., Any]]) -> Recording:
    """Runs the function once. `rewrites` gives other ways to work some operations out."""
    with _Recorder(rewrites) as recorder:
        result = function()
    recorder.recording.graph.output(recorder.nodes_for(result))
    return recorder.recording


class _Recorder(TorchDispatchMode):
    def __init__(self, rewrites: dict[Any, Callable[..., Any]]) -> None:
        super().__init__()
        self.recording, self._rewrites = Recording(Graph(), {}), rewrites
        self._nodes: dict[int, Node] = {}  # By id, which `values` keeps in use.

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or it would be imported just to be switched off.

    def nodes_for(self, values: Any) -> Any:
        def node_for(value: Any) -> Any:
            if isinstance(value, Tensor) and id(value) not in self._nodes:
                self._nodes[id(value)] = self.recording.add_input(value)
            return self._nodes[id(value)] if isinstance(value, Tensor) else value

        return map_aggregate(values, node_for)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op in self._rewrites:
            with self:
                if (result := self._rewrites[op](*args, **kwargs)) is not NotImplemented:
                    return result
        if _reads_values(op, args):
            raise NotRecordableError(f"the loss reads a tensor's value ({op})")
        if op is aten.lift_fresh.default:  # A literal, which later operations may change.
            op = aten.clone.default
        arguments = self.nodes_for(args), self.nodes_for(kwargs)
        result = op(*args, **kwargs)
        self._keep(self.recording.graph.call_function(op, *arguments), result)
        return result

    def _keep(self, node: Node, value: Any) -> None:
        self.recording.values[node] = value
        if isinstance(value, Tensor):
            self._nodes[id(value)] = node
        elif isinstance(value, tuple | list):
            for index, part in enumerate(value):
                self._keep(node.graph.call_function(operator.getitem, (node, index)), part)


def _reads_values(op: Any, args: Any) -> bool:
    if op is aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return not _VALUE_DEPENDENT.isdisjoint(op.tags)
