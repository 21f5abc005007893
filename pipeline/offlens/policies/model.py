"""A trained population on disk: `model.json` beside `weights.safetensors`."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import safetensors.torch

from offlens._util.errors import InputError
from offlens._util.files import atomic, read_json
from offlens._util.records import Record
from offlens.algorithms import algorithm_module
from offlens.data.spaces import space_from_json, space_to_json
from offlens.envs.making import EnvSpec
from offlens.learning.config import TrainingConfig
from offlens.learning.features import Encoding
from offlens.policies.stack import Policies

FORMAT_VERSION = 1
CARD, WEIGHTS = "model.json", "weights.safetensors"


class SweepPoint(Record):
    """One point of a sweep. `label` names the swept options, and is empty if there are none."""

    label: str
    options: dict[str, Any]


class Member(Record):
    dataset: str
    run: int
    seed: int
    setting: SweepPoint
    stream: int  # Seeds its weights, its batches and the episodes that score it.
    curve: tuple[float | None, ...] = ()  # A score per checkpoint.
    diverged: bool = False

    def __str__(self) -> str:
        parts = self.dataset, f"run {self.run}", f"seed {self.seed}", self.setting.label
        return ", ".join(filter(None, parts))


class Card(Record):
    algorithm: str
    encoding: Encoding
    action_space: dict[str, Any]
    observation_columns: tuple[str, ...] | None
    env: EnvSpec | None
    discount: float
    training: TrainingConfig
    precision: str
    hardware: str
    selected_by: Literal["environment", "fitted_q", "last"]
    checkpoints: tuple[int, ...]  # The update at which each point of a curve was taken.
    members: tuple[Member, ...]


@dataclass(frozen=True)
class Model:
    card: Card
    best: Policies
    last: Policies


def write_model(model: Model, folder: Path) -> None:
    assert space_to_json(model.best.space) == model.card.action_space
    stacks = {"best": model.best, "last": model.last}
    weights = safetensors.torch.save(
        {
            f"{which}/{name}": tensor.clone()
            for which, policies in stacks.items()
            for name, tensor in policies.tensors.items()
        }
    )
    card = model.card.model_dump(mode="json")
    sealed = {"format_version": FORMAT_VERSION, "checksum": _checksum(card, weights), **card}
    with atomic(folder) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(weights)
        (draft / CARD).write_bytes(json.dumps(sealed, indent=1).encode() + b"\n")


def read_model(folder: Path) -> Model:
    if not (folder / CARD).is_file():
        raise InputError(f"{folder} is not an offlens model: it has no {CARD}")
    try:
        record, weights = dict(read_json(folder / CARD)), (folder / WEIGHTS).read_bytes()
        version, checksum = int(record.pop("format_version")), record.pop("checksum", None)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} is damaged: {error!r}") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has model format {version}, and this offlens reads up to "
            f"{FORMAT_VERSION}: upgrade offlens"
        )
    if checksum != _checksum(record, weights):
        raise InputError(f"{folder} is damaged: its files do not match their checksum")
    card = Card.model_validate(record)
    kind = algorithm_module(card.algorithm).Options
    options = [kind.model_validate(member.setting.options) for member in card.members]
    tensors = safetensors.torch.load(weights)

    def stack(which: str) -> Policies:
        own = {key.split("/")[1]: tensors[key] for key in tensors if key.startswith(f"{which}/")}
        space = space_from_json(card.action_space)
        return Policies(card.algorithm, options, card.encoding, space, own)

    return Model(card, stack("best"), stack("last"))


def _checksum(card: dict[str, Any], weights: bytes) -> str:
    digest = sha256(json.dumps(card, sort_keys=True).encode())
    digest.update(weights)
    return digest.hexdigest()


def best_index(curve: Sequence[float | None]) -> int:
    scores = [-math.inf if score is None else score for score in curve]
    return max(range(len(scores)), key=lambda index: (scores[index], index))
