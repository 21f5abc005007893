"""Playing policies in their environment."""

from collections.abc import Sequence

from offlens._util.seeding import Purpose, first_episode_seed
from offlens.envs.making import EnvSpec
from offlens.envs.rollouts import Behaviour, episode_returns
from offlens.learning.backend.devices import tuned_torch
from offlens.policies.stack import Policies


def behaviour_of(policies: Policies) -> Behaviour:
    actor = policies.actor()
    return Behaviour(actor.choose, actor.draws)


def play(
    policies: Policies,
    env: EnvSpec,
    seeds: Sequence[int],
    purpose: Purpose,
    episodes: Sequence[int],
) -> list[list[float]]:
    """Returns per member and episode. `seeds` and `episodes` have an entry per member."""
    firsts = [first_episode_seed(seed, purpose) for seed in seeds]
    ranges = [range(first, first + count) for first, count in zip(firsts, episodes, strict=True)]
    with tuned_torch(threads=1):
        return episode_returns(env, behaviour_of(policies), ranges)
