"""Random numbers for a population, each member's from a stream of its own."""

from collections import Counter
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from offlens._util.seeding import derive_seed

# Numbers are drawn this many updates ahead, so that an update only has to look them up.
_AHEAD = 100


class RandomStreams:
    """A draw depends on the member's seed, its name and the update's number, and nothing else.

    So a member gets the same numbers in any population, and a checkpoint needs no random state.
    Drawing again under a name within one update gives new numbers.
    Each method returns [members, *shape].
    """

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        self._seeds = seeds
        self._generator = torch.Generator(device)
        self._slot = torch.zeros(1, dtype=torch.int64, device=device)
        self._block = -1
        self._streams: dict[str, tuple[Tensor, Callable[..., Tensor]]] = {}
        self._uses: Counter[str] = Counter()

    def rewind(self) -> None:
        """Give this update's numbers again from the first."""
        self._uses.clear()

    def seek(self, update: int) -> None:
        self.rewind()
        block, slot = divmod(update, _AHEAD)
        self._slot.fill_(slot)
        if block != self._block:
            self._block = block
            for name in self._streams:
                self._fill(name)

    def integers(self, name: str, *shape: int) -> Tensor:
        return self._draw(name, shape, Tensor.random_, torch.int64)

    def uniform(self, name: str, *shape: int) -> Tensor:
        return self._draw(name, shape, Tensor.uniform_, torch.float32)

    def normal(self, name: str, *shape: int) -> Tensor:
        return self._draw(name, shape, Tensor.normal_, torch.float32)

    def _draw(
        self, name: str, shape: tuple[int, ...], fill: Callable[..., Tensor], dtype: torch.dtype
    ) -> Tensor:
        self._uses[name] += 1
        name = repr((name, self._uses[name], fill.__name__, *map(int, shape)))
        if name not in self._streams:
            numbers = self._slot.new_empty((len(self._seeds), _AHEAD, *shape), dtype=dtype)
            self._streams[name] = numbers, fill
            self._fill(name)
        return self._streams[name][0].index_select(1, self._slot).squeeze(1)

    def _fill(self, name: str) -> None:
        numbers, fill = self._streams[name]
        for own, seed in zip(numbers, self._seeds, strict=True):
            self._generator.manual_seed(derive_seed(seed, name, self._block))
            fill(own, generator=self._generator)
