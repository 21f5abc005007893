"""An update on a GPU as a CUDA graph, so that it costs one launch."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch


def captured(update: Callable[[], object], resources: ExitStack) -> Callable[[], object]:
    """Runs the update twice. The graph lasts until `resources` is closed.

    The update must not use autograd, which would make the capture wait for the stream of any
    earlier pass that is still referred to.
    """
    graph, stream, caller = torch.cuda.CUDAGraph(), torch.cuda.Stream(), torch.cuda.current_stream()
    resources.callback(id, update)  # The graph uses its tensors, and does not keep them alive.
    resources.callback(graph.reset)
    stream.wait_stream(caller)
    with ExitStack() as stack:
        stack.callback(caller.wait_stream, stream)
        # torch.cuda.graph does not go back to the caller's stream if the capture fails.
        stack.enter_context(torch.cuda.stream(stream))
        update()  # Libraries set themselves up on first use, which a capture does not allow.
        with _refusing_syncs():
            update()
        if gc.isenabled():  # Freeing anyone's old graph during a capture would break it.
            gc.disable()
            stack.callback(gc.enable)
        # In the default mode, another thread's use of the GPU would break it too.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            update()
    return graph.replay


@contextmanager
def _refusing_syncs() -> Iterator[None]:
    """A sync inside a capture would leave PyTorch's allocator and default generator in it."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)
