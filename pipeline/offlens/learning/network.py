"""Any module as a stack of independent copies, one per member."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from offlens._util.errors import InputError
from offlens._util.seeding import derive_seed
from offlens.learning.backend.binding import Binding
from offlens.learning.backend.devices import is_exporting
from offlens.learning.backend.replaying import Replays
from offlens.learning.config import NetworkOptions
from offlens.learning.modules import Factory, KeyedDropout, Mlp
from offlens.learning.random import RandomStreams

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class NetworkSpec:
    """One of an algorithm's networks.

    target: keep a copy, as `network.target`, that follows by whole copies or by small steps.
    linear: no hidden layers, whatever the user asks for.
    ensemble: so many independent copies, whose outputs are [members, copies, batch, outputs].
    module: a factory of the algorithm's own, in place of the user's or the built-in one.
    defaults: what this network has otherwise than the rest, unless the user's options say more.
    """

    inputs: int
    outputs: int
    target: Literal["hard", "soft"] | None = None
    linear: bool = False
    ensemble: int | None = None
    module: Factory | None = None
    defaults: NetworkOptions = NetworkOptions()  # noqa: RUF009 (frozen)


def initial_tensors(
    make: Callable[[], nn.Module], seeds: Sequence[int], copies: int | None
) -> Tensors:
    """The parameters and buffers of a new module per seed and copy."""
    states = []
    with torch.random.fork_rng(devices=[]):
        for seed in seeds:
            for copy in range(copies or 1):
                torch.default_generator.manual_seed(derive_seed(seed, copy))
                module = make()
                states.append(Binding(module).own_tensors())
    members = (len(seeds), copies) if copies else (len(seeds),)
    stacked = {name: torch.stack([own[name] for own in states]) for name in states[0]}
    for name, layer in module.named_modules():
        weight = f"{name}.weight".lstrip(".")
        # Laid out as its gradient comes, which spares a transposing copy at every update. A head
        # stays in rows, which `mixed` takes apart.
        if isinstance(layer, nn.Linear) and weight in stacked and name != "head":
            stacked[weight] = stacked[weight].mT.contiguous().mT
    return {name: own.detach().unflatten(0, members) for name, own in stacked.items()}


class Network:
    """Maps [members, batch, inputs] to [members, batch, outputs] in float32.

    `tensors` are the weights in full precision, and `working` the copies that the arithmetic uses.
    Given `random`, the network learns: a call that records gradients runs in training mode.
    """

    target: "Network"

    def __init__(
        self,
        module: nn.Module,
        tensors: Tensors,
        ensemble: bool = False,
        dtype: torch.dtype = torch.float32,
        random: RandomStreams | None = None,
    ) -> None:
        self.module, self.tensors, self._ensemble = module, tensors, ensemble
        # Only the built-in module is known to bear lower precision.
        self._dtype, self._random = dtype if isinstance(module, Mlp) else torch.float32, random
        own = {name: tensor.shape for name, tensor in Binding(module).own_tensors().items()}
        if own != {name: tensor.shape[1 + ensemble :] for name, tensor in tensors.items()}:
            raise InputError(f"these weights are not those of this {type(module).__name__}")
        self._dropouts = _key_dropouts(module)
        self._binding, self._replays = Binding(module), Replays()
        self.working = tensors | {
            name: own.to(dtype)
            for name, own in tensors.items()
            if isinstance(module, Mlp) and name.startswith("body.")
        }
        self.learned = [name for name, own in module.named_parameters() if own.requires_grad]
        for name in self.learned if random else ():
            self.working[name].requires_grad_()
        module.eval()

    def __call__(self, inputs: Tensor) -> Tensor:
        run = partial(self._run, self.module, self.working)
        # A user's module may do what a record would not repeat.
        return self._replays.call(run, inputs) if isinstance(self.module, Mlp) else run(inputs)

    def frozen(self, inputs: Tensor) -> Tensor:
        """Gradients reach the inputs, but this network does not learn from them."""
        tensors = {name: own.detach() for name, own in self.working.items()}
        return self._run(self.module, tensors, inputs, learning=False)

    def features(self, inputs: Tensor) -> Tensor:
        """The last hidden layer of a built-in network."""
        assert isinstance(self.module, Mlp)
        return self._run(self.module.body, self.working, inputs)

    def mixed(self, mixture: Tensor) -> Callable[[Tensor], Tensor]:
        """This network with its outputs, laid out [heads, n], mixed by [members, heads] to [n]."""

        def mix(heads: Tensor) -> Tensor:
            mixed = torch.bmm(mixture[:, None], heads.reshape(*mixture.shape, -1))
            return mixed.view(heads.shape[0], -1, *heads.shape[2:])

        if not isinstance(self.module, Mlp):
            return lambda inputs: mix(self(inputs).mT).mT
        # Mixing the weights instead, a batch costs one head rather than all.
        head = {name: mix(self.working[name]) for name in ("head.weight", "head.bias")}
        return partial(self._run, self.module, self.working | head)

    def averaged(self, heads: int) -> Callable[[Tensor], Tensor]:
        anyone = next(iter(self.tensors.values()))
        return self.mixed(torch.full((len(anyone), heads), 1 / heads, device=anyone.device))

    def _run(
        self, part: nn.Module, tensors: Tensors, inputs: Tensor, learning: bool = True
    ) -> Tensor:
        stack = next(iter(tensors.values())).shape[: 1 + self._ensemble]
        learning = learning and self._random is not None and torch.is_grad_enabled()
        if learning:
            assert self._random is not None
            keys = {key: self._random.integers("dropout", *stack[1:]) for key in self._dropouts}
            tensors = tensors | keys

        def one_copy(*arguments: Tensor) -> Tensor:
            with self._binding.using(zip(tensors, arguments, strict=False), learning):
                return part(arguments[-1])

        def each_copy(*arguments: Tensor) -> Tensor:
            if is_exporting():  # An exporter cannot follow vmap.
                copies = zip(*(own.unbind() for own in arguments[:-1]), strict=True)
                return torch.stack([one_copy(*own, arguments[-1]) for own in copies])
            return torch.vmap(one_copy, (0,) * len(tensors) + (None,))(*arguments)

        one_member = each_copy if self._ensemble else one_copy
        arguments = *tensors.values(), inputs.to(self._dtype)
        if stack[0] == 1:
            return one_member(*(own.squeeze(0) for own in arguments))[None].float()
        return torch.vmap(one_member)(*arguments).float()

    def state(self) -> list[list[Tensor]]:
        copies = [own for name, own in self.working.items() if own is not self.tensors[name]]
        return [list(self.tensors.values()), copies]

    @torch.no_grad()
    def refresh(self) -> None:
        """After a change to `tensors`."""
        for name, own in self.working.items():
            if own is not self.tensors[name]:
                own.copy_(self.tensors[name])

    @torch.no_grad()
    def follow(self, leader: "Network", rate: float) -> None:
        for name, own in self.tensors.items():
            if rate < 1 and name in self.learned:
                own.lerp_(leader.tensors[name], rate)
            else:
                own.copy_(leader.tensors[name])
        self.refresh()


def _key_dropouts(module: nn.Module) -> list[str]:
    """Swaps each nn.Dropout for a KeyedDropout, and names their keys."""
    for name, own in list(module.named_modules(remove_duplicate=False)):
        if type(own) is nn.Dropout:
            module.set_submodule(name, KeyedDropout(own.p))
    return [f"{name}.key" for name, own in module.named_modules() if isinstance(own, KeyedDropout)]
