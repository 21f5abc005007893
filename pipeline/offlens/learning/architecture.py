"""All that decides the form of a population's networks, in training and afterwards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn

from offlens._util.errors import InputError
from offlens._util.records import unknown
from offlens._util.seeding import derive_seed
from offlens.data.spaces import ActionSpace
from offlens.learning.algorithm import Algorithm, BaseOptions
from offlens.learning.config import NetworkConfig, NetworkOptions
from offlens.learning.features import Encoding
from offlens.learning.modules import Factory, Mlp
from offlens.learning.network import Network, NetworkSpec, Tensors, initial_tensors


@dataclass(frozen=True)
class Architecture:
    """`module` is the user's own, in place of the built-in one."""

    algorithm: Algorithm
    config: NetworkConfig
    encoding: Encoding
    space: ActionSpace
    module: Factory | None = None

    def networks(self, options: BaseOptions) -> dict[str, "NetworkPlan"]:
        specs = self.algorithm.networks(self.encoding.size, self.space.size, options)
        image = self.encoding.image
        for name in options.networks.keys() - specs.keys():
            raise InputError(f"networks.{name}: {unknown('network', name, list(specs))}")
        plans = {}
        for name, spec in specs.items():
            own = options.networks.get(name, NetworkOptions())
            config = own.over(spec.defaults.over(self.config))
            if spec.linear or (image and spec.inputs < image.size):
                hidden = () if spec.linear else config.hidden
                config = config.model_copy(update={"hidden": hidden, "encoder": "mlp"})
            factory = spec.module or (None if spec.linear else self.module)
            plans[name] = NetworkPlan(
                name, spec, config, factory or partial(Mlp, config=config, image=image)
            )
        return plans

    def is_built_in(self, options: BaseOptions) -> bool:
        """Whether no network is a user's module."""
        return not self.module and not any(
            own.spec.module for own in self.networks(options).values()
        )

    def stored_networks(self, options: BaseOptions, tensors: Tensors) -> Mapping[str, Network]:
        """`tensors` go by NETWORK.NAME."""
        networks = {}
        for name, plan in self.networks(options).items():
            prefix = f"{name}."
            own = {
                key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)
            }
            networks[name] = Network(plan.template(), own, bool(plan.spec.ensemble))
        return networks


@dataclass(frozen=True)
class NetworkPlan:
    name: str
    spec: NetworkSpec
    config: NetworkConfig
    factory: Factory

    def _make(self) -> nn.Module:
        module = self.factory(self.spec.inputs, self.spec.outputs)
        if not isinstance(module, nn.Module) or not list(module.parameters()):
            raise InputError(
                f"module(inputs, outputs) must give an nn.Module with parameters, not {module!r}"
            )
        return module

    def template(self) -> nn.Module:
        """Its own weights are never used, and making it leaves the caller's generator alone."""
        with torch.random.fork_rng(devices=[]):
            return self._make()

    def initial_tensors(self, seeds: Sequence[int]) -> Tensors:
        own = [derive_seed(seed, self.name) for seed in seeds]
        return initial_tensors(self._make, own, self.spec.ensemble)

    def learning_rate(self, options: BaseOptions) -> float:
        own = options.networks.get(self.name, NetworkOptions())
        return own.learning_rate or self.spec.defaults.learning_rate or options.learning_rate
