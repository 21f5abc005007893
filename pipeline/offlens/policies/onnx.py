"""A policy as an ONNX model: raw observations in, the user's own action values out."""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import onnx
import torch
from torch import Tensor

from offlens._util.errors import InputError
from offlens._util.files import atomic
from offlens.algorithms import is_built_in
from offlens.data.spaces import DiscreteActions
from offlens.policies.model import Card
from offlens.policies.stack import Actor, Policies

InputType = Literal["float32", "float64"]

OPSET = 18
# This many standard deviations from zero, float32 blurs a feature by a ten-thousandth of one.
_FLOAT32_REACH = 1000
_FLOAT32_WHOLE = 2**24


class _Acting(torch.nn.Module):
    """Discrete actions come out as indices, since a tensor cannot hold words."""

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.actor = actor

    def forward(self, observations: Tensor) -> tuple[Tensor, ...]:
        outputs, space = self.actor.outputs(observations[None])[0], self.actor.space
        if isinstance(space, DiscreteActions):
            return outputs.argmax(-1), outputs
        actions = space.from_unit(outputs.double(), partial(torch.tensor, dtype=torch.float64))
        return (actions.to(observations.dtype),)


def needed_input_type(policy: Policies) -> InputType:
    """float32, unless that would lose what the policy tells apart."""
    tensors, space = policy.tensors, policy.space
    coarse = (tensors["shift"] * tensors["scale"]).abs().max() > _FLOAT32_REACH or any(
        abs(category) > _FLOAT32_WHOLE for category in policy.encoding.categories
    )
    if not isinstance(space, DiscreteActions):
        ends = zip(space.low, space.high, strict=True)
        coarse = coarse or any(abs(low) > _FLOAT32_REACH * (high - low) > 0 for low, high in ends)
    return "float64" if coarse else "float32"


def export_policy(card: Card, policy: Policies, path: Path, input_type: InputType) -> None:
    """The input is `observations`; the outputs are `actions` and, if discrete, `probabilities`."""
    space = policy.space
    example = torch.zeros(2, *card.encoding.shape, dtype=getattr(torch, input_type))
    names = ["indices", "probabilities"] if isinstance(space, DiscreteActions) else ["actions"]
    built_in = is_built_in(card.algorithm) and not card.own_algorithm and not card.module
    with _quietly():
        model = (_traced if built_in else _exported)(_Acting(policy.actor()), example, names)
    if isinstance(space, DiscreteActions):
        _look_up_actions(model.graph, space)
    for node in model.graph.node:
        node.doc_string = ""  # Stack traces, with the paths of the exporting machine.
        del node.metadata_props[:]
    facts = {
        "algorithm": card.algorithm,
        "observation_columns": card.observation_columns,
        "action_space": card.action_space,
    }
    onnx.helper.set_model_props(model, {key: json.dumps(fact) for key, fact in facts.items()})
    onnx.checker.check_model(model)
    with atomic(path) as draft:
        draft.write_bytes(model.SerializeToString())


def _traced(module: _Acting, example: Tensor, outputs: list[str]) -> onnx.ModelProto:
    """Several times quicker, but it would silently fix the batch's size in code that reads it."""
    torch.onnx.export(
        module.eval(),
        (example,),
        file := io.BytesIO(),  # type: ignore[arg-type]
        input_names=["observations"],
        output_names=outputs,
        dynamic_axes={name: {0: "batch"} for name in ("observations", *outputs)},
        opset_version=OPSET,
        dynamo=False,
    )
    model = onnx.load_model_from_string(file.getvalue())
    # A trace loses track of the axes that do not vary.
    for output, found in zip(model.graph.output, module(example), strict=True):
        for axis, size in zip(output.type.tensor_type.shape.dim[1:], found.shape[1:], strict=True):
            axis.dim_value = size
    return model


def _exported(module: _Acting, example: Tensor, outputs: list[str]) -> onnx.ModelProto:
    import onnxscript  # noqa: F401 (torch imports it late; a missing extra should show here)

    try:
        program = torch.onnx.export(
            module.eval(),
            (example,),
            input_names=["observations"],
            output_names=outputs,
            dynamic_shapes=[{0: "batch"}],
            opset_version=OPSET,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        reason = " ".join(str(error.__cause__ or error).split())[:300]
        raise InputError(f"PyTorch cannot export this policy's code to ONNX: {reason}") from error
    assert program is not None
    return program.model_proto


def _look_up_actions(graph: onnx.GraphProto, space: DiscreteActions) -> None:
    """Replace the first output, the indices, by the values that they stand for."""
    values = np.array(space.values)
    table = onnx.numpy_helper.from_array(
        values.astype(object) if values.dtype.kind == "U" else values, "action_values"
    )
    graph.initializer.append(table)
    graph.node.append(onnx.helper.make_node("Gather", [table.name, "indices"], ["actions"]))
    graph.output[0].name = "actions"
    graph.output[0].type.tensor_type.elem_type = table.data_type


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter remarks on its own internals, and on libraries that offlens does not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
