"""Where training runs, and in which precision."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from offlens.datasets.spaces import ActionSpace, DiscreteActions
from offlens.errors import InputError, needs_extra
from offlens.learning.layers import Kernels
from offlens.learning.settings import Settings

CPU = torch.device("cpu")

_WARM_UP_CALLS = 3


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
    settings: Settings, device: torch.device, features: torch.dtype, space: ActionSpace
) -> torch.dtype:
    """`auto` is bfloat16 only where it was measured to be faster and to do no harm.

    It harms MountainCar, whose finely spaced states have action gaps far below their values.
    And without instructions of its own it is emulated, and far slower than float32.
    """
    if settings.precision != "auto":
        return getattr(torch, settings.precision)
    coarse = features in (torch.bool, torch.uint8) and isinstance(space, DiscreteActions)
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if coarse and native else torch.float32


def choose_kernels(settings: Settings, device: torch.device) -> Kernels:
    if settings.kernels == "torch":
        return Kernels()
    with needs_extra("study"):
        from offlens.learning.triton_layers import TritonKernels
    return TritonKernels(device)


@contextmanager
def tuned_torch(threads: int) -> Iterator[None]:
    """Process-wide settings for fast training, put back afterwards."""
    threads_before = torch.get_num_threads()
    flushing_before = sys.float_info.min / 2 == 0
    precision_before = torch.backends.cuda.matmul.fp32_precision
    torch.set_num_threads(threads)
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    # Adam's moments for a unit that is never active decay into denormals, which are slow.
    torch.set_flush_denormal(True)
    # glibc gives large blocks back to the system, and every update would then page its
    # activations in anew. Once it has seen a block freed, it keeps blocks up to that size.
    torch.empty(31 << 20, dtype=torch.uint8)
    try:
        yield
    finally:
        torch.set_flush_denormal(flushing_before)
        torch.backends.cuda.matmul.fp32_precision = precision_before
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
