"""A recorded update fused by PyTorch's compiler, which takes seconds even to import."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import torch
from torch.fx import GraphModule, Node

from offlens.learning.backend.compile_cache import compile_cache
from offlens.learning.backend.devices import legacy_precision
from offlens.learning.backend.recording import aten, record
from offlens.learning.backend.rewrites import FOR_COMPILER

_OPTIONS = {
    "cpp.enable_floating_point_contract_flag": "fast",  # Multiply and add in one instruction.
    "compile_threads": 1,  # Every core has a process of its own already.
    "size_asserts": False,  # A record's tensors never change their sizes.
    "cpp.vec_isa_ok": True,  # Trust the processor's own list, and spare a trial build of each.
}
# Matrix products as Triton templates, into which the compiler can fuse what follows them.
_TEMPLATES = {"max_autotune_gemm": True, "max_autotune_gemm_backends": "TRITON"}


def compiled(function: Callable[[], Any], templates: bool) -> Callable[[], Any]:
    """Compiles all but the sampling, and runs the result once.

    The compiler would repeat a lookup inside every loop that uses its result. And without the
    lookups no dataset's size is part of the code, so its cache serves every dataset.
    """
    from torch.fx.passes.split_module import split_module

    recording = record(function, FOR_COMPILER)
    whole, sampling = GraphModule({}, recording.graph), set[Node]()
    for node in reversed(whole.graph.nodes):
        if node.target == aten.index_select.default or sampling & node.users.keys():
            sampling.add(node)
    # Packed booleans are looked up as words of a type that the compiler does not take.
    words = whole.graph.find_nodes(op="call_function", target=aten.view.dtype)
    sampling |= {node for node in words if node.args[0] in sampling}
    parts: Any = split_module(
        whole, whole, lambda node: int(node not in sampling), keep_original_order=True
    )
    arithmetic = parts.submod_1
    del parts.submod_1

    def compile_and_call(*inputs: Any) -> Any:
        options = _OPTIONS | (_TEMPLATES if templates else {})
        layouts = [(own.shape, own.stride(), own.dtype, own.device) for own in inputs]
        with compile_cache(repr([torch.__version__, options, arithmetic.code, layouts])) as cached:
            from torch._inductor import config, standalone_compile

            with config.patch(options), legacy_precision(inputs[0].device), _headers(cached):
                # Not torch.compile, whose checks at every call take a twentieth of the time.
                parts.submod_1 = standalone_compile(
                    arithmetic, list(inputs), dynamic_shapes="from_example_inputs"
                )
                return parts.submod_1(*inputs)

    parts.submod_1 = compile_and_call
    run = torch.no_grad()(partial(parts.forward, *recording.inputs))
    run()
    return run


@contextmanager
def _headers(cached: bool) -> Iterator[None]:
    """Precompiled headers halve the time, but torch would keep them in the shared folder."""
    from torch._inductor import codecache

    precompile = codecache._precompile_header
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        changes: dict[str, Any] = {"_HEADER_DIR": folder, "_HEADER_LOCK_DIR": folder}
        if cached:  # It would make them though there is nothing to compile.
            changes["_precompile_header"] = lambda header, *_, **__: header
        precompile.cache_clear()
        try:
            with mock.patch.multiple(codecache, **changes):
                yield
        finally:
            precompile.cache_clear()
