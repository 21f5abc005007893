"""A GPU for machines that have none, so that the CUDA branches run unchanged.

Its tensors say `cuda`, keep their values on the host, and obey CUDA's rules on mixing devices, on
syncs and on fused Adam's arguments. Its graphs repeat the captured operations on the same memory
with the same Python values. It says nothing of real kernels, of races or of speed.
"""

import gc
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
_COPIES = {aten.copy_.default, aten._to_copy.default}
_INDEXING = {aten.index.Tensor, aten.index_put_.default}
_READS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class GpuTensor(torch.Tensor):
    """To C++ it is on `meta`, since autograd would ask the driver about a `cuda` tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cuda, is_meta = torch.device("cuda", 0), True, False

    def __new__(cls, host):
        tensor = cls._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device="meta"
        )
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        raise RuntimeError(f"{op} used a tensor of a stand-in GPU that is gone")

    def __repr__(self):
        return f"GpuTensor({self.host})"

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    def tolist(self):
        return self.cpu().tolist()


def _tensors(value):
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in _tensors(part)]
    return [value] if isinstance(value, torch.Tensor) else []


def _mapped(function, value):
    if isinstance(value, list | tuple):
        return type(value)(_mapped(function, part) for part in value)
    return function(value) if isinstance(value, torch.Tensor) else value


def _on_host(tensor):
    return getattr(tensor, "host", tensor)


@cache
def _reads_values(op):
    return op not in _INDEXING and not _READS.isdisjoint(op.tags)


def _check_fused_adam(op, args, kwargs):
    assert op is aten._fused_adamw_.tensor_lr, "a Python rate would be frozen in a graph"
    assert all(own.is_cuda and own.dtype == torch.float32 for own in [kwargs["lr"], *args[5]])
    for row in zip(*args[:4], strict=True):
        layouts = {
            (
                own.dtype,
                *(axis for axis in zip(own.shape, own.stride(), strict=True) if axis[0] > 1),
            )
            for own in row
        }
        dense = all(aten.is_non_overlapping_and_dense(own.host) for own in row)
        if len(layouts) > 1 or not dense:
            raise RuntimeError("params, grads and moments must have same dtype, device, and layout")


class Stream:
    def __init__(self):
        self.waited_for = []

    def wait_stream(self, other):
        self.waited_for.append(other)


class Graph:
    def __init__(self, gpu):
        self._gpu, self.calls, self.was_reset = gpu, [], False
        gpu.graphs.append(self)

    def reset(self):
        self.was_reset = True

    def replay(self):
        assert not self.was_reset
        self._gpu.launches["replay"] += 1
        with torch._C._DisableTorchDispatch(), torch.no_grad():
            for op, args, kwargs, outputs in self.calls:
                results = _tensors(op(*args, **kwargs))
                for output, result in zip(outputs, results, strict=True):
                    if output is not result:
                        output.copy_(result)


class StandInGpu(TorchDispatchMode):
    """`launches` counts what the host asks for outside a capture: operations, replays and syncs."""

    def __init__(self):
        super().__init__()
        self.launches, self.graphs, self.free_bytes = Counter(), [], 2**30
        self.stream, self.sync_mode = Stream(), 0
        self._capturing, self._overwritten = None, {}

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = _tensors([args, *kwargs.values()])
        on_host = [own for own in tensors if not isinstance(own, GpuTensor)]
        from_gpu = len(on_host) < len(tensors)
        goal = args[0].device if op is aten.copy_.default else kwargs.get("device")
        to_gpu = goal.type != "cpu" if goal else from_gpu
        if not from_gpu and not to_gpu:
            return op(*args, **kwargs)
        moves = op in _COPIES or op in _INDEXING
        if not moves and any(own.ndim for own in on_host):
            raise RuntimeError(f"Expected all tensors to be on the same device ({op})")
        masks = op in _INDEXING and any(own.dtype == torch.bool for own in _tensors(args[1]))
        if _reads_values(op) or masks or not to_gpu or (moves and on_host):
            self._sync()
        if op.overloadpacket is aten._fused_adamw_:
            _check_fused_adam(op, args, kwargs)
        kwargs = {name: _mapped(_on_host, own) for name, own in kwargs.items()}
        if kwargs.get("device"):
            kwargs["device"] = torch.device("cpu")
        result = self._launch(op, _mapped(_on_host, args), kwargs)
        given = {id(_on_host(own)): own for own in tensors} if op._schema.is_mutable else {}
        wrap = GpuTensor if to_gpu else _on_host
        return _mapped(lambda own: given[id(own)] if id(own) in given else wrap(own), result)

    def _sync(self):
        if self._capturing:
            raise RuntimeError("operation not permitted when stream is capturing")
        if self.sync_mode == "error":
            raise RuntimeError("called a synchronizing CUDA operation")
        self.launches["sync"] += 1

    def _launch(self, op, args, kwargs):
        if op.is_view:
            return op(*args, **kwargs)
        if not self._capturing:
            self.launches[op.overloadpacket.__name__] += 1
            return op(*args, **kwargs)
        if op._schema.is_mutable:
            for storage in (own.untyped_storage() for own in _tensors([args, *kwargs.values()])):
                if storage.data_ptr() not in self._overwritten:
                    self._overwritten[storage.data_ptr()] = storage, storage.clone()
        result = op(*args, **kwargs)
        self._capturing.calls.append((op, args, kwargs, _tensors(result)))
        return result

    @contextmanager
    def capture(self, graph, stream, capture_error_mode):
        assert not gc.isenabled(), "the collector could free an old graph, and break this capture"
        self._capturing, before, self.stream = graph, self.stream, stream
        try:
            yield
        finally:
            self._capturing = None
            with torch._C._DisableTorchDispatch():  # A capture runs nothing.
                while self._overwritten:
                    storage, saved = self._overwritten.popitem()[1]
                    storage.copy_(saved)
        self.stream = before  # As in PyTorch, not after a failure.

    @contextmanager
    def on_stream(self, stream):
        before, self.stream = self.stream, stream
        try:
            yield
        finally:
            self.stream = before


class _HostGenerator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)


@contextmanager
def stand_in_gpu():
    """Inductor needs a real card, so the graph that it is given stands for its code."""
    import torch._inductor

    gpu = StandInGpu()
    cuda = {
        "is_available": lambda: True,
        "_lazy_init": lambda: None,
        "get_device_name": lambda device: "Stand-in GPU",
        "get_device_capability": lambda device: (9, 0),
        "mem_get_info": lambda: (gpu.free_bytes, 2**30),
        "memory_reserved": lambda device: 0,
        "memory_allocated": lambda device: 0,
        "get_sync_debug_mode": lambda: gpu.sync_mode,
        "set_sync_debug_mode": partial(setattr, gpu, "sync_mode"),
        "Stream": Stream,
        "current_stream": lambda: gpu.stream,
        "stream": gpu.on_stream,
        "CUDAGraph": partial(Graph, gpu),
        "graph": gpu.capture,
    }
    torch._C._ensureCUDADeviceGuardSet()
    with ExitStack() as stack:
        # Or torch.tensor would move its values to the device unseen.
        stack.callback(torch._C._set_only_lift_cpu_tensors, torch._C._only_lift_cpu_tensors())
        torch._C._set_only_lift_cpu_tensors(True)
        for context in (
            mock.patch.multiple(torch.cuda, **cuda),
            mock.patch("torch.Generator", _HostGenerator),
            mock.patch("torch._inductor.standalone_compile", lambda graph, *_, **__: graph),
            torch.autograd.set_multithreading_enabled(False),
            gpu,
        ):
            stack.enter_context(context)
        yield gpu
