"""AdamW over a stack of networks, with a learning rate per member."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from offlens.learning.backend.adam import FusedAdam
from offlens.learning.config import NetworkConfig
from offlens.learning.network import Network, Tensors

BETAS, EPSILON = (0.9, 0.999), 1e-8


class Optimiser:
    def __init__(self, network: Network, rates: Sequence[float], config: NetworkConfig) -> None:
        self._network, self._config = network, config
        weights = {name: network.tensors[name] for name in network.learned}
        device = next(iter(network.tensors.values())).device
        self._full_rates = torch.tensor(rates, device=device)
        self._rates, self._steps = self._full_rates.clone(), torch.zeros((), device=device)
        self._moments = {
            name: (torch.zeros_like(own), torch.zeros_like(own)) for name, own in weights.items()
        }
        self._fused = FusedAdam(rates, self._rates, BETAS, EPSILON, config.weight_decay)

    def schedule(self, progress: float) -> None:
        """Set the rates for this share of the run."""
        if self._config.schedule != "constant":
            cosine = (1 + math.cos(math.pi * progress)) / 2
            share = cosine if self._config.schedule == "cosine" else 1 - progress
            torch.mul(self._full_rates, share, out=self._rates)

    @torch.no_grad()
    def step(self, gradients: Tensors, pointwise: bool) -> None:
        """`pointwise` spells the arithmetic out, for a compiler to fuse with what came before."""
        if not gradients:
            return
        gradients = {name: own.float() for name, own in gradients.items()}
        if limit := self._config.max_gradient_norm:
            squares = [own.square().reshape(len(own), -1).sum(1) for own in gradients.values()]
            shares = (limit / (torch.stack(squares).sum(0).sqrt() + 1e-6)).clamp(max=1)
            gradients = {name: own * _per_member(shares, own) for name, own in gradients.items()}
        self._steps += 1
        rows = [
            (self._network.tensors[name], own, *self._moments[name])
            for name, own in gradients.items()
        ]
        if pointwise:
            self._spelled_out(rows)
        else:
            self._fused(rows, self._steps)
        self._network.refresh()

    def _spelled_out(self, rows: list[tuple[Tensor, Tensor, Tensor, Tensor]]) -> None:
        mean_share, square_share = (-torch.expm1(self._steps * math.log(beta)) for beta in BETAS)
        # One square root and one division per weight: those bound the pass.
        rates, floor = self._rates * square_share.sqrt() / mean_share, EPSILON * square_share.sqrt()
        for weight, gradient, mean, square in rows:
            mean.mul_(BETAS[0]).add_(gradient * (1 - BETAS[0]))
            square.mul_(BETAS[1]).add_(gradient.square() * (1 - BETAS[1]))
            if decay := self._config.weight_decay:
                weight.mul_(1 - decay * _per_member(self._rates, weight))
            weight.sub_(_per_member(rates, weight) * mean / (square.sqrt() + floor))

    def state(self) -> list[list[Tensor]]:
        return [[self._steps], *map(list, zip(*self._moments.values(), strict=True))]


def _per_member(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))
