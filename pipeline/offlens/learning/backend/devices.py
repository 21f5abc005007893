"""Where training runs, and in which precision."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch

from offlens._util.errors import InputError, needs_extra
from offlens.data.spaces import ActionSpace, DiscreteActions
from offlens.learning.compiled import CompiledKernels
from offlens.learning.config import NetworkConfig
from offlens.learning.layers import Kernels

CPU = torch.device("cpu")

_WARM_UP_CALLS = 3
_LARGE_PRODUCT = 4_000_000
_LONG_RUN = 10_000  # Updates after which compiling has paid for itself.


def choose_device() -> torch.device:
    name = os.environ.get("OFFLENS_DEVICE", "auto")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name not in ("cpu", "cuda"):
        raise InputError(f"OFFLENS_DEVICE is auto, cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("OFFLENS_DEVICE is cuda, but PyTorch sees no GPU")
    return torch.device(name)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{torch.cpu.get_capabilities()['cpu_name'] or 'CPU'}, {os.cpu_count()} cores"


def choose_dtype(
    config: NetworkConfig, device: torch.device, features: torch.dtype, space: ActionSpace
) -> torch.dtype:
    """`auto` is bfloat16 only where it was measured to be faster and to do no harm.

    It harms MountainCar, whose finely spaced states have action gaps far below their values.
    And without instructions of its own it is emulated, and far slower than float32.
    """
    if config.precision != "auto":
        return getattr(torch, config.precision)
    coarse = features in (torch.bool, torch.uint8) and isinstance(space, DiscreteActions)
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if coarse and native else torch.float32


def choose_kernels(config: NetworkConfig, device: torch.device, planned_updates: int) -> Kernels:
    name = config.kernels
    if name == "auto":
        name = "compiled" if device.type == "cpu" and planned_updates >= _LONG_RUN else "torch"
    if name != "triton":
        return CompiledKernels() if name == "compiled" else Kernels()
    with needs_extra("study"):
        from offlens.learning.triton_layers import TritonKernels
    return TritonKernels(device)


@contextmanager
def _precision(library: Any, precision: str) -> Iterator[None]:
    before = library.matmul.fp32_precision
    library.matmul.fp32_precision = precision
    try:
        yield
    finally:
        library.matmul.fp32_precision = before


def fast_products(multiplications: int) -> AbstractContextManager[None]:
    """For work whose largest product takes so many.

    PyTorch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors. Allowing
    bfloat16 sends them to oneDNN instead, which is twice as fast there but slower to call.
    """
    if multiplications >= _LARGE_PRODUCT and _onednn_is_exact_on_amd():
        return _precision(torch.backends.mkldnn, "bf16")
    return nullcontext()


@cache
def _onednn_is_exact_on_amd() -> bool:
    """It takes up the offer to round only where the processor has matrix units."""
    cpu = torch.cpu.get_capabilities()
    if "AMD" not in cpu["cpu_name"] or not cpu.get("avx512_bf16", False):
        return False
    fine = torch.full((2, 256, 256), 1 + 2**-20)
    with _precision(torch.backends.mkldnn, "bf16"):
        return torch.equal(torch.bmm(fine, torch.eye(256).repeat(2, 1, 1)), fine)


@contextmanager
def tuned_torch(threads: int) -> Iterator[None]:
    """Process-wide settings for fast training, put back afterwards."""
    threads_before = torch.get_num_threads()
    flushing_before = sys.float_info.min / 2 == 0
    torch.set_num_threads(threads)
    # Adam's moments for a unit that is never active decay into denormals, which are slow.
    torch.set_flush_denormal(True)
    # glibc gives large blocks back to the system, and every update would then page its
    # activations in anew. Once it has seen a block freed, it keeps blocks up to that size.
    torch.empty(31 << 20, dtype=torch.uint8)
    try:
        with _precision(torch.backends.cuda, "tf32"):
            yield
    finally:
        torch.set_flush_denormal(flushing_before)
        torch.set_num_threads(threads_before)


class Replayed:
    """Runs a function of GPU tensors a few times as it is, and from then on as a CUDA graph."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function
        self._calls = 0
        self._graph = torch.cuda.CUDAGraph()
        self._stream = torch.cuda.Stream()

    def __call__(self) -> None:
        self._calls += 1
        if self._calls <= _WARM_UP_CALLS:
            # Libraries set themselves up on first use, which a capture does not allow.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._function()
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if self._calls == _WARM_UP_CALLS + 1:
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._function()
        self._graph.replay()
