"""What every member of a population has in common."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from offlens.records import Record


class Settings(Record):
    hidden: tuple[Annotated[int, Field(gt=0, le=16_384)], ...] = (256, 256, 256)
    batch_size: int = Field(default=128, gt=0, le=1_000_000)
    target_period: PositiveInt = 100  # Updates between hard target copies.
    target_rate: float = Field(default=0.005, gt=0, le=1)  # How fast a soft target follows.
    reward_scale: PositiveFloat | None = None  # None: see transitions.reward_unit.
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    kernels: Literal["auto", "torch", "compiled", "triton"] = "auto"
