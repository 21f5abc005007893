"""What every member of a population has in common."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from offlens._util.records import Record


class NetworkConfig(Record):
    hidden: tuple[Annotated[int, Field(gt=0, le=16_384)], ...] = (256, 256, 256)
    batch_size: int = Field(default=128, gt=0, le=1_000_000)
    target_period: PositiveInt = 100  # Updates between hard target copies.
    target_rate: float = Field(default=0.005, gt=0, le=1)  # How fast a soft target follows.
    reward_scale: PositiveFloat | None = None  # None: see transitions.reward_unit.
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    kernels: Literal["auto", "torch", "compiled", "triton"] = "auto"


class TrainingConfig(NetworkConfig):
    seeds: int = Field(default=1, gt=0, le=10_000)
    updates: PositiveInt = 20_000
    evaluations: PositiveInt = 10
    episodes: PositiveInt = 10
