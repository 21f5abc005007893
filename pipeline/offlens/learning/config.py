"""What every member of a population has in common, and what one network may have otherwise."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from offlens._util.records import Record

Widths = tuple[Annotated[int, Field(gt=0, le=16_384)], ...]
Activation = Literal["relu", "selu", "elu", "gelu", "silu", "tanh"]
DropoutShare = Annotated[float, Field(ge=0, lt=1)]
Schedule = Literal["constant", "linear", "cosine"]


class NetworkConfig(Record):
    hidden: Widths = (256, 256, 256)
    activation: Activation | Literal["auto"] = "auto"
    layer_norm: bool = False
    dropout: DropoutShare = 0.0
    encoder: Literal["auto", "mlp", "conv"] = "auto"
    schedule: Schedule = "constant"  # Of the learning rate. The other two end at zero.
    weight_decay: NonNegativeFloat = 0.0
    max_gradient_norm: PositiveFloat | None = None
    batch_size: int = Field(default=128, gt=0, le=1_000_000)
    target_period: PositiveInt = 100  # Updates between hard target copies.
    target_rate: float = Field(default=0.005, gt=0, le=1)  # How fast a soft target follows.
    reward_scale: PositiveFloat | None = None  # None: see batches.reward_unit.
    precision: Literal["auto", "float32", "tf32", "bfloat16"] = "auto"
    kernels: Literal["auto", "torch", "compiled", "triton"] = "auto"

    def for_inputs(self, coarse: bool) -> Self:
        """`auto` as what learned better: ReLU on booleans and bytes, SELU on other numbers."""
        if self.activation != "auto":
            return self
        return self.model_copy(update={"activation": "relu" if coarse else "selu"})


class TrainingConfig(NetworkConfig):
    seeds: int = Field(default=1, gt=0, le=10_000)
    updates: PositiveInt = 20_000
    evaluations: PositiveInt = 10
    episodes: PositiveInt = 10


class NetworkOptions(Record):
    """Overrides for one of an algorithm's networks."""

    learning_rate: PositiveFloat | None = None
    hidden: Widths | None = None
    activation: Activation | None = None
    layer_norm: bool | None = None
    dropout: DropoutShare | None = None
    schedule: Schedule | None = None
    weight_decay: NonNegativeFloat | None = None
    max_gradient_norm: PositiveFloat | None = None

    def over(self, config: NetworkConfig) -> NetworkConfig:
        return config.model_copy(
            update=self.model_dump(exclude={"learning_rate"}, exclude_none=True)
        )
