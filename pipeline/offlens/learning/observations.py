"""Observations kept compact on the device, and expanded a batch at a time."""

import numpy as np
import torch
from torch import Tensor

from offlens.learning.backend.devices import COARSE
from offlens.learning.features import rescale


class ObservationTable:
    """Booleans take a bit and bytes a byte. Anything else is scaled once, as it is stored.

    `shift` and `scale` are [members, 1, size].
    """

    def __init__(
        self, rows: int, source: torch.dtype, shift: Tensor, scale: Tensor, precision: str
    ) -> None:
        dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
        self.precision = precision
        self.source, self.dtype, self.size = source, dtype, shift.shape[-1]
        device = shift.device
        if source == torch.bool:
            bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
            self._bits_of_byte = torch.from_numpy(bits).to(device, dtype)
        self._scale, self._offset = scale.float(), (-shift * scale).float()
        width = -(-self.size // 8) if source == torch.bool else self.size
        stored = torch.uint8 if source in COARSE else dtype
        self.rows = torch.zeros(rows, width, dtype=stored, device=device)

    @staticmethod
    def row_bytes(source: torch.dtype, size: int, precision: str) -> float:
        stored = 2 if precision == "bfloat16" else 4
        return size * {torch.bool: 1 / 8, torch.uint8: 1}.get(source, stored)

    def pack(self, features: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
        """Features on the host, as rows of this table."""
        if self.source == torch.bool:
            return torch.from_numpy(np.packbits(features.numpy(), axis=-1))
        return features if self.source == torch.uint8 else rescale(features, shift, scale)

    def inputs(self, rows: Tensor) -> Tensor:
        """Row numbers [members, batch] -> network inputs [members, batch, size]."""
        stored = self.rows.index_select(0, rows.view(-1))
        if self.source == torch.bool:
            # A byte's eight inputs are copied as one or two 16-byte words, far faster than singly.
            words = self._bits_of_byte.view(torch.complex128).squeeze(1)
            bits = words.index_select(0, stored.view(-1).int()).view(self.dtype)
            return bits.view(*rows.shape, -1)[..., : self.size]
        stored = stored.view(*rows.shape, -1)
        if self.source == torch.uint8:
            floats = stored.float()
            return torch.addcmul(self._offset, floats, self._scale, out=floats).to(self.dtype)
        return stored
