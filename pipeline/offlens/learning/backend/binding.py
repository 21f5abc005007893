"""Running a module with other tensors than its own.

torch.func.functional_call does that too, but takes longer than a small network does, and refuses
to be traced for ONNX.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from threading import RLock
from typing import Any

import torch
from torch import Tensor, nn

# A bound module is changed in place, and one policy may be asked to act from several threads.
LOCK = RLock()


class Binding:
    def __init__(self, module: nn.Module) -> None:
        self._module = module
        # A tensor that two layers share goes by its first name.
        self._slots: dict[str, list[tuple[dict[str, Any], str]]] = defaultdict(list)
        names: dict[int, str] = {}
        for prefix, part in module.named_modules():
            tables: tuple[dict[str, Any], ...] = part._parameters, part._buffers
            for table in tables:
                for key, tensor in table.items():
                    if tensor is not None:
                        name = names.setdefault(id(tensor), f"{prefix}.{key}".lstrip("."))
                        self._slots[name].append((table, key))
        self._own = {name: table[key] for name, [(table, key), *_] in self._slots.items()}

    def own_tensors(self) -> dict[str, Tensor]:
        """Parameters and buffers by name."""
        return self._own

    @contextmanager
    def using(self, tensors: Iterable[tuple[str, Tensor]], training: bool) -> Iterator[None]:
        with nullcontext() if torch.compiler.is_exporting() else LOCK:  # An exporter takes no lock.
            self._put(tensors)
            if training:
                self._module.train()
            try:
                yield
            finally:
                self._put(self._own.items())
                if training:
                    self._module.eval()

    def _put(self, tensors: Iterable[tuple[str, Tensor]]) -> None:
        for name, tensor in tensors:
            for table, key in self._slots[name]:
                table[key] = tensor
