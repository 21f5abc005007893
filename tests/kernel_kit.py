"""Holds a set of kernels to plain PyTorch: torch.nn layers, autograd and torch.optim.Adam."""

from itertools import pairwise

import torch

from offlens.learning.adam import Adam
from offlens.learning.network import LearningNetwork, NetworkSpec, initial_weights

SHAPES = [((5, 3), 7), ((1, 1, 1), 1), ((7, 33, 18, 4), 19), ((70, 80, 40), 140)]
RATES = [1e-3, 1e-3, 3e-4]


def assert_matches_plain_pytorch(kernels, sizes, batch, dtype, device):
    torch.manual_seed(0)
    tensors = initial_weights(NetworkSpec(sizes[0], sizes[-1]), sizes[1:-1], range(len(RATES)))
    for bias in tensors[1::2]:
        bias.normal_(std=0.1)
    network = LearningNetwork(
        [own.to(device, copy=True) for own in tensors], dtype, kernels, Adam(RATES, device)
    )
    plain = [_plain(sizes, [own[member] for own in tensors]) for member in range(len(RATES))]
    optimisers = [
        torch.optim.Adam(net.parameters(), rate) for net, rate in zip(plain, RATES, strict=True)
    ]
    # TF32 on a GPU keeps 10 bits, bfloat16 keeps 7, and a rounded input can cross SELU's kink.
    tolerance = 0.1 if dtype == torch.bfloat16 else 1e-4 if device == "cpu" else 0.03

    def assert_close(ours, theirs):
        theirs = torch.stack(theirs).detach().view(ours.shape)
        assert (ours.detach().cpu() - theirs).norm() <= tolerance * theirs.norm()

    for step in range(3):
        inputs = torch.randn(len(RATES), batch, sizes[0], requires_grad=True)
        goals = torch.randn(len(RATES), batch, sizes[-1])

        def loss(net, inputs, goals, twice=step == 1):
            return (net(inputs) - goals).square().mean() + (net(-inputs).mean() if twice else 0)

        own_inputs = inputs.detach().to(device).requires_grad_()
        assert_close(
            network(own_inputs), [net(own) for net, own in zip(plain, inputs, strict=True)]
        )
        (len(RATES) * loss(network, own_inputs, goals.to(device))).backward()
        network.learn(network.take_lessons())
        for member, optimiser in enumerate(optimisers):
            optimiser.zero_grad()
            loss(plain[member], inputs[member], goals[member]).backward()
            optimiser.step()
        assert_close(own_inputs.grad, list(inputs.grad))

    moments = [pair for layer in (*network.hidden, network.head) for pair in layer.moments]
    for place, theirs in enumerate(zip(*(net.parameters() for net in plain), strict=True)):
        for ours, name in zip(moments[place], ("exp_avg", "exp_avg_sq"), strict=True):
            assert_close(
                ours, [opt.state[own][name] for opt, own in zip(optimisers, theirs, strict=True)]
            )
        if dtype == torch.float32 and device == "cpu":
            # In norm, because Adam magnifies the rounding of the odd gradient that is nearly zero.
            expected = torch.stack(theirs).view_as(tensors[place])
            error, change = network.tensors[place] - expected, expected - tensors[place]
            assert error.norm() <= 1e-3 * change.norm()
    for layer in network.hidden:
        torch.testing.assert_close(layer.working_weight, layer.weight.to(dtype), atol=0, rtol=0.008)


def _plain(sizes, tensors):
    layers = []
    for (inputs, outputs), weight, bias in zip(
        pairwise(sizes), tensors[::2], tensors[1::2], strict=True
    ):
        layers += [torch.nn.Linear(inputs, outputs), torch.nn.SELU()]
        layers[-2].load_state_dict({"weight": weight, "bias": bias[0]})
    return torch.nn.Sequential(*layers[:-1])
