"""The built-in networks, as ordinary modules from [batch, inputs] to [batch, outputs]."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from offlens._util.errors import InputError
from offlens.learning.backend.rewrites import Elu
from offlens.learning.config import NetworkConfig

Factory = Callable[[int, int], nn.Module]

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "selu": partial(Elu, scaled=True),
    "elu": partial(Elu, scaled=False),
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}
# Filters, kernel size and stride of each layer.
_FOR_FRAMES = (32, 8, 4), (64, 4, 2), (64, 3, 1)  # Mnih et al. (2015)
_FOR_GRIDS = ((16, 3, 1),)  # Young and Tian (2019)
_LEAST_FRAME_SIDE = 36  # Anything smaller does not fill the last kernel.


@dataclass(frozen=True)
class Image:
    """How the first inputs of a network are laid out as a picture."""

    channels: int
    height: int
    width: int
    channels_last: bool

    @property
    def size(self) -> int:
        return self.channels * self.height * self.width

    @property
    def is_frame(self) -> bool:
        return min(self.height, self.width) >= _LEAST_FRAME_SIDE


class Mlp(nn.Module):
    """The head always works in float32: a large value must still show a small action gap."""

    def __init__(
        self, inputs: int, outputs: int, config: NetworkConfig, image: Image | None = None
    ) -> None:
        super().__init__()
        self.body = nn.Sequential()
        if convolves(config, image):
            assert image is not None
            self.body.add_module("encoder", encoder := ConvEncoder(image, config))
            inputs += encoder.outputs - image.size
        for depth, width in enumerate(config.hidden):
            self.body.add_module(f"linear{depth}", nn.Linear(inputs, width))
            if config.layer_norm:
                self.body.add_module(f"norm{depth}", nn.LayerNorm(width))
            self.body.add_module(f"activation{depth}", _ACTIVATIONS[config.activation]())
            if config.dropout:
                self.body.add_module(f"dropout{depth}", nn.Dropout(config.dropout))
            inputs = width
        self.head = nn.Linear(inputs, outputs)
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
                # A variance of 1 / fan-in, which SELU assumes.
                nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
                nn.init.zeros_(layer.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.body(inputs).float())


def convolves(config: NetworkConfig, image: Image | None) -> bool:
    if config.encoder == "conv" and image is None:
        raise InputError("the conv encoder needs observations that are grids or frames")
    return config.encoder == "conv" or (config.encoder == "auto" and bool(image and image.is_frame))


class ConvEncoder(nn.Module):
    """Inputs that follow the picture, such as a critic's action, pass through unchanged."""

    def __init__(self, image: Image, config: NetworkConfig) -> None:
        super().__init__()
        self.image, self.layers = image, nn.Sequential()
        channels, sides = image.channels, [image.height, image.width]
        for filters, kernel, stride in _FOR_FRAMES if image.is_frame else _FOR_GRIDS:
            height, width = kernels = [min(kernel, side) for side in sides]
            self.layers.append(nn.Conv2d(channels, filters, (height, width), stride))
            self.layers.append(_ACTIVATIONS[config.activation]())
            sides = [(side - own) // stride + 1 for side, own in zip(sides, kernels, strict=True)]
            channels = filters
        self.outputs = channels * math.prod(sides)

    def forward(self, inputs: Tensor) -> Tensor:
        image, pixels = self.image, inputs[:, : self.image.size]
        if image.channels_last:
            pixels = pixels.reshape(-1, image.height, image.width, image.channels)
            pixels = pixels.permute(0, 3, 1, 2)
        features = self.layers(pixels.reshape(-1, image.channels, image.height, image.width))
        if inputs.shape[1] == image.size:
            return features.flatten(1)
        return torch.cat([features.flatten(1), inputs[:, image.size :]], 1)


class KeyedDropout(nn.Module):
    """Takes the place of nn.Dropout, whose global generator would tie the members together.

    A unit drops where the sum of its own uniform number and its row's falls in a band, modulo one.
    Each row's mask is then exactly nn.Dropout's, for a number per unit and row and not per value.
    """

    key: Tensor

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share, self._calls = share, 0
        self.register_buffer("key", torch.zeros((), dtype=torch.int64), persistent=False)

    def train(self, mode: bool = True) -> "KeyedDropout":
        self._calls = 0  # A module may use one layer several times in a pass.
        return super().train(mode)

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training or not self.share:
            return inputs
        self._calls += 1
        rows = len(inputs)
        counters = torch.arange(rows + inputs[0].numel(), device=inputs.device)
        uniforms = _hashed(_hashed(self.key + self._calls) + counters) / 2**32
        kept = (uniforms[:rows, None] + uniforms[rows:]).frac() >= self.share
        return inputs * kept.view(inputs.shape) / (1 - self.share)


def _hashed(numbers: Tensor) -> Tensor:
    """32 well-mixed bits of each. No product overflows 64."""
    numbers = numbers & 0xFFFFFFFF
    for _ in range(2):
        numbers = (numbers ^ (numbers >> 16)) * 0x45D9F3B & 0xFFFFFFFF
    return numbers ^ (numbers >> 16)
