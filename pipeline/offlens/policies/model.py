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
from offlens.algorithms import OwnCode, find_algorithm
from offlens.data.spaces import space_from_json, space_to_json
from offlens.envs.making import EnvSpec
from offlens.learning.architecture import Architecture
from offlens.learning.config import TrainingConfig
from offlens.learning.features import Encoding
from offlens.policies.migrations import from_format_1
from offlens.policies.stack import Policies

FORMAT_VERSION = 2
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
    own_algorithm: bool = False  # It was an object, and `algorithm` is its name and no key.
    module: str | None = None  # The name of the user's own, for a message. It is never imported.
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


def read_model(folder: Path, own: OwnCode | None = None) -> Model:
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
    tensors = safetensors.torch.load(weights)
    if version == 1:
        record, tensors = from_format_1(record, tensors)
    card = Card.model_validate(record)
    architecture = _architecture(folder, card, own or OwnCode())
    kind = architecture.algorithm.options
    options = [kind.model_validate(member.setting.options) for member in card.members]

    def stack(which: str) -> Policies:
        named = {key.split("/", 1)[1]: tensors[key] for key in tensors if key.startswith(which)}
        return Policies(architecture, options, named)

    model = Model(card, stack("best/"), stack("last/"))
    model.best.actor()  # Refuses code that does not fit these weights.
    return model


def _architecture(folder: Path, card: Card, own: OwnCode) -> Architecture:
    stored = {"module": card.module, "algorithm": card.algorithm if card.own_algorithm else None}
    for keyword, name in stored.items():
        if name and getattr(own, keyword) is None:
            raise InputError(
                f"{folder} was trained with the {keyword} {name!r}, whose code it does not hold: "
                f"open it in Python, with offlens.load_policy(path, {keyword}=...)"
            )
        if not name and getattr(own, keyword) is not None:
            raise InputError(f"{folder} was not trained with your own {keyword}: leave that out")
    space = space_from_json(card.action_space)
    algorithm = find_algorithm(own.algorithm or card.algorithm, space)
    return Architecture(algorithm, card.training, card.encoding, space, own.module)


def _checksum(card: dict[str, Any], weights: bytes) -> str:
    digest = sha256(json.dumps(card, sort_keys=True).encode())
    digest.update(weights)
    return digest.hexdigest()


def best_index(curve: Sequence[float | None]) -> int:
    scores = [-math.inf if score is None else score for score in curve]
    return max(range(len(scores)), key=lambda index: (scores[index], index))
