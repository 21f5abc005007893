"""The hidden layers as Triton kernels, for any width and batch size.

An update is limited by memory traffic, most of it Adam's. So each kernel applies what follows
its matrix product before storing anything, and a weight gradient never reaches memory at all.
"""

# mypy: disable-error-code="untyped-decorator, no-untyped-def"

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from offlens._util.errors import InputError
from offlens.learning.adam import BETAS, EPSILON, Adam
from offlens.learning.layers import SELU_ALPHA, SELU_SCALE, Kernels, Layer, Lessons

_SCALE, _FLOOR = tl.constexpr(SELU_SCALE), tl.constexpr(SELU_SCALE * SELU_ALPHA)
_BETA_1, _BETA_2, _EPSILON = map(tl.constexpr, (*BETAS, EPSILON))
_LOG_BETA_1, _LOG_BETA_2 = (tl.constexpr(math.log(beta)) for beta in BETAS)
_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def _load(base, rows, columns, row_stride, column_stride, height, width):
    inside = (rows[:, None] < height) & (columns[None, :] < width)
    tile = tl.load(base + rows[:, None] * row_stride + columns[None, :] * column_stride, inside, 0)
    if _INTERPRETED:  # The interpreter has no bfloat16 arithmetic.
        tile = tile.to(tl.float32)
    return tile


@triton.jit
def _store(pointers, tile, inside):
    if _INTERPRETED and pointers.dtype.element_ty == tl.bfloat16:
        # A GPU rounds to the nearest bfloat16, but the interpreter would cut the rest off.
        tile = (tile.to(tl.int32, bitcast=True) + 0x8000).to(tl.float32, bitcast=True)
    tl.store(pointers, tile, inside)


@triton.jit
def _tile(TILE_ROWS: tl.constexpr, TILE_COLUMNS: tl.constexpr):
    """This program's member, rows and columns."""
    rows = tl.program_id(1) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    columns = tl.program_id(0) * TILE_COLUMNS + tl.arange(0, TILE_COLUMNS)
    return tl.program_id(2).to(tl.int64), rows, columns


@triton.jit
def forward_kernel(
    inputs, weight, bias, outputs, member_stride, row_stride,
    BATCH: tl.constexpr, IN: tl.constexpr, OUT: tl.constexpr,
    TILE_ROWS: tl.constexpr, TILE_COLUMNS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    member, rows, units = _tile(TILE_ROWS, TILE_COLUMNS)
    total = tl.zeros((TILE_ROWS, TILE_COLUMNS), tl.float32)
    for start in range(0, IN, STEP):
        inner = start + tl.arange(0, STEP)
        left = _load(inputs + member * member_stride, rows, inner, row_stride, 1, BATCH, IN)
        right = _load(weight + member * OUT * IN, inner, units, 1, IN, IN, OUT)
        total = tl.dot(left, right, total)
    total += tl.load(bias + member * OUT + units, units < OUT, 0).to(tl.float32)[None, :]
    total = tl.where(
        total > 0, _SCALE * total, _FLOOR * (tl.exp(tl.minimum(total, 0, tl.PropagateNan.ALL)) - 1)
    )
    indices = (member * BATCH + rows[:, None]) * OUT + units[None, :]
    _store(outputs + indices, total, (rows[:, None] < BATCH) & (units[None, :] < OUT))


@triton.jit
def backward_kernel(
    delta, weight, inputs, below,
    BATCH: tl.constexpr, IN: tl.constexpr, OUT: tl.constexpr,
    TILE_ROWS: tl.constexpr, TILE_COLUMNS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    member, rows, units = _tile(TILE_ROWS, TILE_COLUMNS)
    total = tl.zeros((TILE_ROWS, TILE_COLUMNS), tl.float32)
    for start in range(0, OUT, STEP):
        inner = start + tl.arange(0, STEP)
        left = _load(delta + member * BATCH * OUT, rows, inner, OUT, 1, BATCH, OUT)
        right = _load(weight + member * OUT * IN, inner, units, IN, 1, OUT, IN)
        total = tl.dot(left, right, total)
    active = _load(inputs + member * BATCH * IN, rows, units, IN, 1, BATCH, IN).to(tl.float32)
    total *= tl.where(active > 0, _SCALE, active + _FLOOR)
    indices = (member * BATCH + rows[:, None]) * IN + units[None, :]
    _store(below + indices, total, (rows[:, None] < BATCH) & (units[None, :] < IN))


@triton.jit
def _adam(
    master, working, first, second, indices, inside, gradient, rate, steps, COPY: tl.constexpr
):
    mean = tl.load(first + indices, inside, 0) * _BETA_1 + gradient * (1 - _BETA_1)
    square = tl.load(second + indices, inside, 0) * _BETA_2 + gradient * gradient * (1 - _BETA_2)
    mean_share = 1 - tl.exp(steps * _LOG_BETA_1)
    square_share = 1 - tl.exp(steps * _LOG_BETA_2)
    step = rate / mean_share * mean / (tl.sqrt(square / square_share) + _EPSILON)
    value = tl.load(master + indices, inside, 0) - step
    tl.store(first + indices, mean, inside)
    tl.store(second + indices, square, inside)
    tl.store(master + indices, value, inside)
    if COPY:
        _store(working + indices, value, inside)


@triton.jit
def learn_kernel(
    delta, inputs, rates, step_count,
    weight, working_weight, weight_first, weight_second,
    bias, working_bias, bias_first, bias_second, member_stride, row_stride, COPY: tl.constexpr,
    BATCH: tl.constexpr, IN: tl.constexpr, OUT: tl.constexpr,
    TILE_ROWS: tl.constexpr, TILE_COLUMNS: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    member, units, sources = _tile(TILE_ROWS, TILE_COLUMNS)
    to_weight = tl.zeros((TILE_ROWS, TILE_COLUMNS), tl.float32)
    to_bias = tl.zeros((TILE_ROWS,), tl.float32)
    for start in range(0, BATCH, STEP):
        rows = start + tl.arange(0, STEP)
        left = _load(delta + member * BATCH * OUT, units, rows, 1, OUT, OUT, BATCH)
        right = _load(inputs + member * member_stride, rows, sources, row_stride, 1, BATCH, IN)
        to_weight = tl.dot(left, right, to_weight)
        to_bias += tl.sum(left.to(tl.float32), 1)
    rate, steps = tl.load(rates + member), tl.load(step_count)
    indices = (member * OUT + units[:, None]) * IN + sources[None, :]
    inside = (units[:, None] < OUT) & (sources[None, :] < IN)
    _adam(
        weight,
        working_weight,
        weight_first,
        weight_second,
        indices,
        inside,
        to_weight,
        rate,
        steps,
        COPY,
    )
    if tl.program_id(0) == 0:
        _adam(
            bias,
            working_bias,
            bias_first,
            bias_second,
            member * OUT + units,
            units < OUT,
            to_bias,
            rate,
            steps,
            COPY,
        )


def tiling(rows: int, columns: int, inner: int, largest: int) -> dict[str, int]:
    """Powers of two; tensor cores take no fewer than 16 along any axis."""
    sizes = {"TILE_ROWS": (rows, largest), "TILE_COLUMNS": (columns, largest), "STEP": (inner, 64)}
    tiles = {
        name: min(max(triton.next_power_of_2(size), 16), most)
        for name, (size, most) in sizes.items()
    }
    return tiles | {"num_warps": 8 if tiles["TILE_ROWS"] * tiles["TILE_COLUMNS"] >= 4096 else 4}


def _launch(kernel, shape: tuple[int, ...], inner: int, largest: int, *arguments, **sizes) -> None:
    """Cover a [members, rows, columns] result with tiles."""
    members, rows, columns = shape
    tiles = tiling(rows, columns, inner, largest)
    across, down = (
        triton.cdiv(columns, tiles["TILE_COLUMNS"]),
        triton.cdiv(rows, tiles["TILE_ROWS"]),
    )
    kernel[across, down, members](*arguments, **sizes, **tiles)


def _sizes(layer: Layer, inputs: Tensor) -> dict[str, int]:
    return {"BATCH": inputs.shape[1], "IN": inputs.shape[2], "OUT": layer.weight.shape[1]}


def _rows_contiguous(inputs: Tensor) -> Tensor:
    return inputs if inputs.stride(2) == 1 else inputs.contiguous()


class TritonKernels(Kernels):
    def __init__(self, device: torch.device) -> None:
        if device.type != "cuda" and not _INTERPRETED:
            raise InputError("kernels: triton needs a GPU")

    def forward(self, layer: Layer, inputs: Tensor) -> Tensor:
        inputs, sizes = _rows_contiguous(inputs), _sizes(layer, inputs)
        outputs = inputs.new_empty((*inputs.shape[:2], sizes["OUT"]))
        arguments = inputs, layer.working_weight, layer.working_bias, outputs, *inputs.stride()[:2]
        _launch(forward_kernel, outputs.shape, sizes["IN"], 128, *arguments, **sizes)
        return outputs

    def backward(self, layer: Layer, delta: Tensor, inputs: Tensor) -> Tensor:
        below, sizes = torch.empty_like(inputs), _sizes(layer, inputs)
        arguments = delta.contiguous(), layer.working_weight, inputs, below
        _launch(backward_kernel, below.shape, sizes["OUT"], 128, *arguments, **sizes)
        return below

    def lesson(self, delta: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return delta, inputs

    def learn(self, layers: list[Layer], lessons: Lessons, adam: Adam) -> None:
        super().learn(layers[-1:], lessons[-1:], adam)
        for layer, (delta, own_inputs) in zip(layers[:-1], lessons[:-1], strict=True):
            inputs, sizes = _rows_contiguous(own_inputs), _sizes(layer, own_inputs)
            arguments = (
                *(delta.contiguous(), inputs, adam.rates, adam.steps),
                *(layer.weight, layer.working_weight, *layer.moments[0]),
                *(layer.bias, layer.working_bias, *layer.moments[1]),
                *inputs.stride()[:2],
                layer.dtype != torch.float32,
            )
            _launch(learn_kernel, layer.weight.shape, sizes["BATCH"], 64, *arguments, **sizes)
