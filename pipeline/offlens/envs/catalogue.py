"""An environment with what a study chooses for it, and the ones that are known by name."""

from typing import Annotated, Any, Literal

from pydantic import Field

from offlens._util.records import Share
from offlens.envs.making import EnvSpec

EncodingKind = Literal["standardised", "raw", "one_hot", "grid_objects", "grid_ids", "top_channel"]

DEFAULT_DISCOUNT = 0.99

Overrides = Annotated[dict[str, Any], Field(default_factory=dict)]

# The study's environments. An entry in params.yaml with one of these names starts from here.
KNOWN_ENVIRONMENTS: dict[str, dict[str, Any]] = {
    "cartpole": {"id": "CartPole-v1", "discount": 0.95},
    "mountaincar": {"id": "MountainCar-v0"},
    # MiniGrid's object ids: wall 2, ball 6, goal 8, lava 9.
    "lavagap": {
        "id": "MiniGrid-LavaGapS7-v0",
        "actions": 3,
        "discount": 0.95,
        "categories": [2, 8, 9],
    },
    "dynamic_obstacles": {
        "id": "MiniGrid-Dynamic-Obstacles-8x8-v0",
        "discount": 0.95,
        "categories": [2, 6, 8],
    },
    "breakout": {"id": "MinAtar/Breakout-v0", "steps": 2_000_000},
    "space_invaders": {"id": "MinAtar/SpaceInvaders-v0", "steps": 2_000_000},
    "pendulum": {"id": "Pendulum-v1"},
}


class Environment(EnvSpec):
    discount: Share = DEFAULT_DISCOUNT
    steps: int = Field(default=100_000, ge=10, le=100_000_000)
    encoding: EncodingKind | None = None
    categories: tuple[int, ...] = ()
    online: Overrides
    train: Overrides

    @property
    def spec(self) -> EnvSpec:
        return EnvSpec(**self.model_dump(include=set(EnvSpec.model_fields)))


def named_environment(name: str) -> Environment:
    """From a known name or any Gymnasium id. A known id brings its discount and actions."""
    known = (entry for key, entry in KNOWN_ENVIRONMENTS.items() if name in (key, entry["id"]))
    return Environment.model_validate(next(known, {"id": name}))
