"""An update on a GPU as a CUDA graph, so that it costs one launch."""

import gc
from collections.abc import Callable
from contextlib import ExitStack

import torch

_WARM_UP_CALLS = 3


def captured(update: Callable[[], object], resources: ExitStack) -> Callable[[], object]:
    """Runs the update a few times. The graph lasts until `resources` is closed."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    resources.callback(id, update)  # The graph uses its tensors, and does not keep them alive.
    resources.callback(graph.reset)
    # Libraries set themselves up on first use, which a capture does not allow.
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_WARM_UP_CALLS):
            update()
    torch.cuda.current_stream().wait_stream(stream)
    with ExitStack() as capture:
        if gc.isenabled():  # Freeing anyone's old graph during a capture would break it.
            gc.disable()
            capture.callback(gc.enable)
        capture.enter_context(torch.cuda.graph(graph, stream=stream))
        update()
    return graph.replay
