"""From observations as they are stored to the numbers that a network takes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from offlens._util.records import Record
from offlens.envs.catalogue import EncodingKind
from offlens.learning.backend.devices import COARSE, is_exporting
from offlens.learning.modules import Image

_BLOCK_BYTES = 1 << 22


class Encoding(Record):
    """Two steps: `features` stays compact, and `(features - shift) * scale` is made per batch."""

    kind: EncodingKind
    shape: tuple[int, ...]
    categories: tuple[int, ...] = ()  # The values that one_hot and grid_objects tell apart.

    def features(self, observations: Tensor) -> Tensor:
        """[..., *shape] -> [..., size]."""
        first = observations.ndim - len(self.shape)
        if not self.shape:
            observations = observations[..., None]
        if self.kind in ("one_hot", "grid_objects"):
            ids = observations[..., 0] if self.kind == "grid_objects" else observations
            ids = ids.flatten(first).contiguous()
            return torch.cat([ids == category for category in self.categories], -1)
        if self.kind == "grid_ids":
            observations = observations[..., :2]
        elif self.kind == "top_channel":
            numbers = torch.arange(1, self.shape[-1] + 1, device=observations.device).byte()
            observations = (observations.byte() * numbers).amax(-1)
        return observations.flatten(first)

    @property
    def size(self) -> int:
        return self.features(torch.zeros(self.shape)).numel()

    @property
    def image(self) -> Image | None:
        """How the features lie, if they are a picture."""
        if len(self.shape) not in (2, 3):
            return None
        first, second, *rest = self.shape
        if self.kind == "one_hot" and rest:
            return None
        if self.kind in ("one_hot", "grid_objects", "top_channel") or not rest:
            return Image(self.size // (first * second), first, second, channels_last=False)
        if self.kind == "grid_ids":
            return Image(2, first, second, channels_last=True)
        # The sides are the two axes that agree, or else the longer ones.
        if first == second or (second != rest[0] and rest[0] < first):
            return Image(rest[0], first, second, channels_last=True)
        return Image(first, second, rest[0], channels_last=False)

    def feature_type(self, observations: NDArray[Any]) -> torch.dtype:
        return self.features(as_tensor(observations[:1])).dtype

    def blocks(self, observations: NDArray[Any]) -> Iterator[Tensor]:
        """Features of many rows, a few at a time to keep the temporaries small."""
        rows = max(_BLOCK_BYTES // (8 * self.size), 1)
        for start in range(0, len(observations), rows):
            yield self.features(as_tensor(observations[start : start + rows]))

    def fit(self, observations: NDArray[Any]) -> tuple[Tensor, Tensor]:
        """The shift and the scale, each [size] in float64, as 1e9 + 1 needs."""
        shift, scale = torch.zeros(self.size).double(), torch.ones(self.size).double()
        if self.kind == "grid_ids":
            return shift, scale / 10
        if self.kind == "top_channel":
            return shift + self.shape[-1] / 2, scale / self.shape[-1]
        if self.kind != "standardised" or observations.dtype == bool:
            return shift, scale
        for block in self.blocks(observations):
            shift += block.double().sum(0)
        shift /= len(observations)
        variance = torch.zeros_like(shift)
        for block in self.blocks(observations):
            variance += (block - shift).square().sum(0)
        spread = (variance / len(observations)).sqrt()
        if observations.dtype.kind != "f":
            # A pixel that is rarely lit would otherwise become a huge input when it is.
            return shift, 1 / spread.clamp(min=1)
        return shift, torch.where(spread > 1e-12 * shift.abs(), 1 / spread, 1)

    def fit_each(self, members: Sequence[NDArray[Any]]) -> tuple[Tensor, Tensor]:
        """`fit` for each member's observations, as [members, 1, size]."""
        distinct = {id(own): own for own in members}
        fitted = {key: self.fit(own) for key, own in distinct.items()}
        shifts, scales = zip(*(fitted[id(own)] for own in members), strict=True)
        return torch.stack(shifts)[:, None], torch.stack(scales)[:, None]


def as_tensor(array: NDArray[Any]) -> Tensor:
    if array.dtype.kind == "u" and array.itemsize > 1:
        array = array.astype(np.float64)  # Torch does little arithmetic on these types.
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))


def rescale(features: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """Network inputs, in float32."""
    if features.dtype in COARSE and not is_exporting():
        # Small whole numbers need no float64, and images are where the time goes.
        return features.view(torch.uint8).float().sub_(shift.float()).mul_(scale.float())
    return ((features.double() - shift) * scale).float()
