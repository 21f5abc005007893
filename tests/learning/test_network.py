"""A stacked, recorded population, held to one plain module per member under torch.optim."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import offlens
from offlens import InputError
from offlens.algorithms import bc
from offlens.learning.batches import Batch
from offlens.learning.config import NetworkOptions
from offlens.learning.modules import KeyedDropout
from offlens.learning.network import NetworkSpec
from offlens.learning.random import RandomStreams
from training_kit import make_learner, noise_dataset

RATES, SEEDS, UPDATES = [1e-3, 3e-3, 1e-2], [4, 5, 6], 12


class Odd(nn.Module):
    """A shared layer, a frozen one, running statistics and a parameter of its own."""

    def __init__(self, inputs, outputs):
        super().__init__()
        shared, frozen = nn.Linear(8, 8), nn.Linear(inputs, 8).requires_grad_(False)
        layers = frozen, nn.BatchNorm1d(8), shared, nn.Tanh(), shared, nn.Linear(8, outputs)
        self.layers, self.gain = nn.Sequential(*layers), nn.Parameter(torch.tensor(0.5))

    def forward(self, inputs):
        return self.gain * self.layers(inputs)


def regression(network, observations, actions):
    return {"error": (network(observations) - actions).square().mean((-1, -2))}


def with_gradient_penalty(network, observations, actions):
    inputs = observations.clone().requires_grad_()
    [slopes] = torch.autograd.grad(network(inputs).sum(), inputs, create_graph=True)
    return regression(network, observations, actions) | {"penalty": slopes.square().mean((-1, -2))}


def learner_for(terms=regression, spec=None, options=None, members=3, **training):
    algorithm = replace(
        bc.CONTINUOUS,
        networks=lambda inputs, size, _: {"policy": NetworkSpec(inputs, size, **spec or {})},
        loss=lambda networks, batch, _: terms(
            networks["policy"], batch.observations, batch.actions
        ),
    )
    data, options = (
        noise_dataset("continuous"),
        {"learning_rate": RATES[:members]} | (options or {}),
    )
    training = {"updates": UPDATES} | training
    return make_learner(algorithm, [data] * members, SEEDS[:members], options, **training)


def plain_module(network, index):
    module = copy.deepcopy(network.module).train()
    module.load_state_dict(
        {name: own[index] for name, own in network.tensors.items()}, strict=False
    )
    return module


def batches(learner, members):
    random = RandomStreams(SEEDS[:members], torch.device("cpu"))
    for update in range(UPDATES):
        random.seek(update)
        yield Batch(learner.transitions, learner.config.batch_size, random, 0)


@pytest.mark.parametrize("members", [1, 3])
@pytest.mark.parametrize(
    ("terms", "training"),
    [
        (regression, {}),
        (regression, {"hidden": ()}),
        (regression, {"hidden": (130, 150), "batch_size": 200, "activation": "selu"}),
        (regression, {"layer_norm": True, "activation": "gelu"}),
        (regression, {"schedule": "cosine", "weight_decay": 0.5, "max_gradient_norm": 0.7}),
        (regression, {"module": Odd}),
        (with_gradient_penalty, {"activation": "selu"}),
        (with_gradient_penalty, {"activation": "tanh", "layer_norm": True}),
    ],
)
def test_each_member_learns_as_a_plain_module_does(terms, training, members, capsys):
    learner = learner_for(terms, members=members, **training)
    network, config = learner.networks["policy"], learner.config
    modules = [plain_module(network, member) for member in range(members)]
    before = learner.weights()
    learner.advance(UPDATES)
    assert capsys.readouterr().err == ""
    for member, module in enumerate(modules):
        adam = torch.optim.AdamW(
            module.parameters(), RATES[member], weight_decay=config.weight_decay
        )
        cosine = torch.optim.lr_scheduler.CosineAnnealingLR(adam, UPDATES)
        for batch in batches(learner, members):
            adam.zero_grad()
            sum(
                terms(module, batch.observations[member], batch.actions[member]).values()
            ).backward()
            nn.utils.clip_grad_norm_(module.parameters(), config.max_gradient_norm or 1e30)
            adam.step()
            if config.schedule == "cosine":
                cosine.step()
        for name, found in network.tensors.items():
            expected = module.state_dict()[name].double()
            change = expected - before[f"policy.{name}"][member]
            assert (found[member] - expected).norm() <= 2e-3 * change.norm(), name


def test_bfloat16_gradients_point_where_float32s_do():
    exact, rough = (learner_for(precision=own) for own in ("float32", "bfloat16"))
    before = exact.weights()
    for learner in (exact, rough):
        learner.advance(UPDATES)
    for name, expected in exact.weights().items():
        assert (rough.weights()[name] - expected).norm() <= 0.2 * (expected - before[name]).norm()
    network = rough.networks["policy"]
    for name, working in network.working.items():
        assert working.dtype == (torch.float32 if name.startswith("head") else torch.bfloat16)
        assert torch.equal(working, network.tensors[name].to(working.dtype))


@pytest.mark.parametrize("members", [1, 3])
def test_an_ensemble_holds_independent_copies(members):
    def each(network, observations, actions):
        return (network(observations) - actions[:, None]).square().mean((2, 3)).sum(1)

    learner = learner_for(each, {"ensemble": 7, "target": "soft"}, members=members)
    network = learner.networks["policy"]
    module = plain_module(network, (members - 1, 5))
    learner.advance(UPDATES)
    adam = torch.optim.Adam(module.parameters(), RATES[members - 1])
    for batch in batches(learner, members):
        adam.zero_grad()
        regression(module, batch.observations[-1], batch.actions[-1])["error"].backward()
        adam.step()
    outputs = network(batch.observations)
    assert outputs.shape == network.target(batch.observations).shape == (members, 7, 32, 2)
    torch.testing.assert_close(outputs[-1, 5], module(batch.observations[-1]), atol=1e-3, rtol=0)
    assert outputs.std(1).min() > 0.01


def test_a_users_options_outrank_the_algorithms_which_outrank_the_populations():
    spec = {"defaults": NetworkOptions(layer_norm=True, activation="tanh", learning_rate=1)}
    options = {"networks": {"policy": {"activation": "silu", "hidden": [5], "learning_rate": 0.25}}}
    learner = learner_for(spec=spec, options=options, dropout=0.5)
    network, before = learner.networks["policy"], learner.weights()
    assert list(map(type, network.module.body)) == [nn.Linear, nn.LayerNorm, nn.SiLU, KeyedDropout]
    learner.advance(1)
    change = learner.weights()["policy.head.weight"] - before["policy.head.weight"]
    assert change.shape == (3, 2, 5)
    assert change.abs().amax((1, 2)).tolist() == pytest.approx([0.25] * 3)
    with pytest.raises(InputError, match=r"networks\.polcy: unknown network; did you mean policy"):
        learner_for(options={"networks": {"polcy": {"dropout": 0.1}}})


def test_dropout_is_each_members_own_and_only_for_learning():
    def factory(inputs, outputs):
        module = nn.Sequential(nn.Linear(inputs, 400), nn.Dropout(0.25), nn.Linear(400, outputs))
        nn.init.zeros_(module[0].weight)
        nn.init.ones_(module[0].bias)
        module[2].register_forward_hook(lambda _, inputs, __: inputs[0][:, :outputs])
        return module

    def masks(members):
        network = learner_for(module=factory, members=members).networks["policy"]
        inputs = torch.zeros(members, 5000, 5)
        assert (network.frozen(inputs) == 1).all()
        with torch.no_grad():
            assert (network(inputs) == 1).all()
        return network(inputs).detach(), network(inputs).detach()

    (first, second), (alone, _) = masks(3), masks(1)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert first.mean(1).flatten().tolist() == pytest.approx([1] * 6, abs=0.04)
    assert torch.equal(first[:1], alone)
    others = torch.stack([first[0, :, 0], first[1, :, 0], second[0, :, 0]])
    assert (torch.corrcoef(others) - torch.eye(3)).abs().max() < 0.06


def test_dropout_drops_a_rows_units_independently():
    layer, kept = KeyedDropout(0.5), []
    for key in range(2000):
        layer.key.fill_(key)
        kept.append(layer.train()(torch.ones(2, 3)).flatten())
    assert (torch.corrcoef(torch.stack(kept).T) - torch.eye(6)).abs().max() < 0.09


class Forgetful(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.unregistered = nn.Linear(inputs, 4), [nn.Linear(4, outputs)]

    def forward(self, inputs):
        return self.unregistered[0](self.first(inputs))


STRAY = torch.ones(1, requires_grad=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"module": Forgetful}, "belongs to none of the algorithm's networks"),
        ({"terms": lambda *own: STRAY * regression(*own)["error"]}, r"parameter shaped \[1\]"),
        ({"terms": lambda *own: regression(*own)["error"].detach()}, "no gradient of the loss"),
        ({"terms": lambda *own: regression(*own)["error"].mean()}, "one value per member"),
        ({"module": lambda inputs, _: nn.Linear(inputs, 1)}, r"must map \[3, 5\] to \[3, 2\]"),
        ({"module": lambda _, outputs: nn.Linear(9, outputs)}, "Linear fails as network policy"),
        (
            {"module": lambda *sizes: nn.Sequential(nn.Linear(*sizes), nn.AlphaDropout())},
            "random numbers only in nn.Dropout",
        ),
        ({"module": lambda *_: "mlp"}, "must give an nn.Module"),
        ({"encoder": "conv"}, "needs observations that are grids or frames"),
    ],
)
def test_a_mistake_that_would_train_the_wrong_thing_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        learner_for(**arguments).advance(1)


@pytest.mark.parametrize("members", [1, 3])
@pytest.mark.parametrize(
    "training", [{"activation": "selu"}, {"activation": "elu"}, {"precision": "bfloat16"}]
)
def test_acting_gives_the_same_bits_once_it_is_replayed_and_follows_the_weights(members, training):
    learner, inputs = learner_for(members=members, **training), torch.randn(members, 30, 5)
    network = learner.networks["policy"]
    for _ in range(2):
        with torch.no_grad():
            outputs = [network(inputs * turn) for turn in range(30)]
            for turn, found in enumerate(outputs):
                assert torch.equal(found, network.frozen(inputs * turn))
        learner.advance(3)


def test_a_policy_acts_rightly_from_many_threads_and_can_be_copied():
    data = noise_dataset("continuous")
    policy = offlens.train(data, "bc", hidden=[8] * 4, updates=1, evaluations=1)
    batches = [data.observations[start : start + 1 + start % 50] for start in range(150)] * 4
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(policy.act, batches))
    for each in (policy, pickle.loads(pickle.dumps(policy))):
        assert all(map(np.array_equal, found, map(each.act, batches)))
