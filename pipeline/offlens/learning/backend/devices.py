"""Where training runs, and in which precision."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch

from offlens._util import workers
from offlens._util.errors import InputError, OfflensError
from offlens.data.spaces import ActionSpace, DiscreteActions
from offlens.learning.config import NetworkConfig

CPU = torch.device("cpu")
COARSE = torch.bool, torch.uint8  # Features that take few values, as in grids and frames.
_backends: Any = torch.backends  # Their precision settings have no type hints.

_LARGE_PRODUCT = 1_000_000
# A rough model of an uncompiled run on one core. Timing the machine would make results vary.
_SECONDS_PER_UPDATE, _SECONDS_PER_WORK = 3e-4, 8e-11
_LONG_RUN_SECONDS = 25  # From here on, compiling pays for itself.
_SHORT_GPU_RUN = 1000  # Updates that end sooner than the compiler would have started.
_ON_GPU = {"float32": "ieee", "tf32": "tf32", "bfloat16": "ieee"}  # For products in float32.
_OUT_OF_MEMORY = "out of memory", "_ALLOC_FAILED", "can't allocate memory"


def choose_device() -> torch.device:
    name = os.environ.get("OFFLENS_DEVICE", "auto")
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"OFFLENS_DEVICE is auto, cpu or cuda, not {name!r}")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CPU
    if (fault := _gpu_fault()) is None:
        return torch.device("cuda")
    if name == "cuda":
        raise InputError(f"OFFLENS_DEVICE is cuda, but {fault}")
    workers.note(f"using the CPU, since {fault}")
    return CPU


def _gpu_fault() -> str | None:
    """PyTorch also lists a card that its build has no kernels for."""
    if not torch.cuda.is_available():
        return "PyTorch sees no GPU"
    try:
        ones = torch.ones(2, 2, device="cuda")
        (ones @ ones).sum().item()
    except RuntimeError as error:
        return f"PyTorch cannot use the GPU ({str(error).strip().splitlines()[0]})"
    return None


def is_out_of_memory(error: BaseException) -> bool:
    """The allocator, the driver and each library have errors of their own."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in _OUT_OF_MEMORY)
    )


def require_room(name: str, size: int, device: torch.device) -> None:
    """Fewer members would not help a dataset that is too large by itself."""
    if device.type == "cuda":
        spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        if size > (free := torch.cuda.mem_get_info()[0] + spare):
            raise OfflensError(
                f"{name} needs {size / 2**30:.3g} GiB on the GPU, which has {free / 2**30:.3g} GiB "
                "free: use fewer steps, or set OFFLENS_DEVICE=cpu"
            )


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{torch.cpu.get_capabilities()['cpu_name'] or 'CPU'}, {os.cpu_count()} cores"


def choose_precision(
    config: NetworkConfig, device: torch.device, features: torch.dtype, space: ActionSpace
) -> str:
    """`auto` is bfloat16 only where it was measured to do no harm.

    It harms MountainCar, whose finely spaced states have action gaps far below their values.
    And without instructions of its own it is emulated, and far slower than float32.
    """
    if config.precision in ("float32", "bfloat16"):
        return config.precision
    tensor_cores = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    coarse = features in COARSE and isinstance(space, DiscreteActions)
    native = tensor_cores or (device == CPU and torch.cpu.get_capabilities().get("avx512_bf16"))
    if config.precision == "auto" and coarse and native:
        return "bfloat16"
    return "tf32" if tensor_cores else "float32"


def choose_kernels(config: NetworkConfig, device: torch.device, work: int, updates: int) -> str:
    """`work` is an update's batch size times its weights, and `updates` how many will be made."""
    if config.kernels == "triton" and device.type != "cuda":
        raise InputError("kernels: triton needs a GPU")
    if config.kernels != "auto":
        return config.kernels
    if device.type == "cuda":
        return "compiled" if updates > _SHORT_GPU_RUN else "torch"
    seconds = updates * (_SECONDS_PER_UPDATE + work * _SECONDS_PER_WORK)
    return "compiled" if seconds >= _LONG_RUN_SECONDS else "torch"


@contextmanager
def _precision(library: Any, precision: str) -> Iterator[None]:
    before = library.fp32_precision
    library.fp32_precision = precision
    try:
        yield
    finally:
        library.fp32_precision = before


@contextmanager
def fast_products(precision: str, multiplications: int) -> Iterator[None]:
    """For work whose largest product takes so many.

    PyTorch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors. Allowing
    bfloat16 sends them to oneDNN instead, which is twice as fast there but slower to call.
    """
    with ExitStack() as stack:
        stack.enter_context(_precision(_backends.cuda.matmul, _ON_GPU[precision]))
        stack.enter_context(_precision(_backends.cudnn.conv, _ON_GPU[precision]))
        if multiplications >= _LARGE_PRODUCT and _onednn_is_exact_on_amd():
            stack.enter_context(_precision(_backends.mkldnn.matmul, "bf16"))
        yield


@contextmanager
def legacy_precision(device: torch.device) -> Iterator[None]:
    """Inductor's GPU autotuner reads PyTorch's older setting, which raises if the two disagree."""
    with ExitStack() as stack:
        if device.type == "cuda":
            level = "high" if rounds_products(device) else "highest"
            for library in (_backends.cuda.matmul, _backends.mkldnn.matmul):
                stack.enter_context(_precision(library, "ieee"))  # Agrees with any level.
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision(level)
        yield


def is_exporting() -> bool:
    return torch.compiler.is_exporting() or torch._C._is_tracing()


def rounds_products(device: torch.device) -> bool:
    return device.type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32"


@cache
def _onednn_is_exact_on_amd() -> bool:
    """It takes up the offer to round only where the processor has matrix units."""
    cpu = torch.cpu.get_capabilities()
    if "AMD" not in cpu["cpu_name"] or not cpu.get("avx512_bf16", False):
        return False
    fine = torch.full((2, 256, 256), 1 + 2**-20)
    with _precision(_backends.mkldnn.matmul, "bf16"):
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
        yield
    finally:
        torch.set_flush_denormal(flushing_before)
        torch.set_num_threads(threads_before)
