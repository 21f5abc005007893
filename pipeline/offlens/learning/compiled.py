"""The loss and its gradients, recorded once and fused by PyTorch's compiler.

The compiler takes seconds to import, so it is imported only where it is used.
"""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from offlens.learning.backend.compile_cache import compile_cache
from offlens.learning.layers import SELU_ALPHA, SELU_SCALE, Kernels, Layer, Result

if TYPE_CHECKING:
    from torch.fx import GraphModule, Node

# True while operations are recorded, when their intermediate results will take no memory.
recording = ContextVar("recording", default=False)

_OPTIONS = {
    "cpp.enable_floating_point_contract_flag": "fast",  # Multiply and add in one instruction.
    "compile_threads": 1,  # Every core has a process of its own already.
    "size_asserts": False,  # A record's tensors never change their sizes.
    "cpp_cache_precompile_headers": False,  # Those would go to the shared temporary folder.
    "cpp.vec_isa_ok": True,  # Trust the processor's own list, and spare a trial build of each.
}


class CompiledKernels(Kernels):
    """Outside a compiled function, as in acting, these are the plain kernels."""

    def forward(self, layer: Layer, inputs: Tensor) -> Tensor:
        if not recording.get():
            return super().forward(layer, inputs)
        sums = torch.bmm(inputs, layer.working_weight.mT).float() + layer.bias
        # Not torch.selu, whose expm1 takes longer than the product.
        curve = sums.exp() if inputs.dtype == torch.float32 else rough_exp(sums)
        below_zero = (curve - 1) * (SELU_SCALE * SELU_ALPHA)
        return torch.where(sums > 0, SELU_SCALE * sums, below_zero).to(inputs.dtype)

    def accelerated(self, function: Callable[[], Result]) -> Callable[[], Result]:
        fastest = None

        def call() -> Result:
            nonlocal fastest
            if fastest is None:
                function()  # So that what is made on first use is not part of the record.
                fastest = _compile(function)
            return fastest()

        return call


def rough_exp(powers: Tensor) -> Tensor:
    """For powers up to zero, and far finer than bfloat16: a series at a sixteenth, squared up."""
    small = torch.where(powers < -12, -12, powers) * (1 / 16)
    result = 1 + small * (1 + small * (1 / 2 + small * (1 / 6)))
    return result.square().square().square().square()


def _compile(function: Callable[[], Result]) -> Callable[[], Result]:
    from torch.fx.experimental.proxy_tensor import make_fx

    before = recording.set(True)
    try:
        return _fused(make_fx(function)())
    except Exception as error:
        _say_once(str(error).strip().partition("\n")[0])
        return function
    finally:
        recording.reset(before)


@cache
def _say_once(reason: str) -> None:
    logging.getLogger(__name__).warning("training runs uncompiled, and so slower: %s", reason)


def _fused(record: "GraphModule") -> Callable[[], Any]:
    """Compiles all but the sampling.

    The compiler would repeat a lookup inside every loop that uses its result. And without the
    lookups no dataset's size is part of the code, so its cache serves every dataset.
    """
    from torch.fx.passes.split_module import split_module

    sampling: set[Node] = set()
    for node in reversed(record.graph.nodes):
        if node.target == torch.ops.aten.index_select.default or sampling & node.users.keys():
            sampling.add(node)
    # Packed booleans are looked up as words of a type that the compiler does not take.
    sampling |= {
        node
        for node in record.graph.find_nodes(op="call_function", target=torch.ops.aten.view.dtype)
        if node.args[0] in sampling
    }
    parts: Any = split_module(record, record, lambda node: int(node not in sampling))
    arithmetic = parts.submod_1
    del parts.submod_1

    def compile_and_call(*inputs: Tensor) -> Any:
        # Not torch.compile, whose checks at every call take a twentieth of the time.
        layouts = [(tensor.shape, tensor.stride(), tensor.dtype) for tensor in inputs]
        with compile_cache(repr([torch.__version__, arithmetic.code, layouts])):
            from torch._inductor import config, standalone_compile

            with config.patch(_OPTIONS):
                examples: list[Any] = [tensor.detach() for tensor in inputs]
                parts.submod_1 = standalone_compile(
                    arithmetic, examples, dynamic_shapes="from_example_inputs"
                )
                return parts.submod_1(*inputs)

    parts.submod_1 = compile_and_call
    run = torch.no_grad()(parts.forward)
    run()
    return run
