"""A stored model stays readable, and a damaged or newer one is refused."""

import shutil

import numpy as np
import pytest

import offlens
from hazard_kit import FIXTURES
from offlens._util.files import read_json, write_json
from offlens.policies.model import CARD, FORMAT_VERSION, WEIGHTS


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(FIXTURES / "model-v1", tmp_path / "model")


def test_a_released_model_acts_as_it_was_taught():
    """The fixture cloned "take action 1 where the first value is positive"."""
    observations = np.array([[1, 1], [-1, 1], [1, -1], [-1, -1]], np.float32)
    policy = offlens.load_policy(FIXTURES / "model-v1")
    assert policy.act(observations).tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("name", [CARD, WEIGHTS])
@pytest.mark.parametrize("damage", ["changed", "cut", "emptied"])
def test_damage_is_detected(model, name, damage):
    content = (model / name).read_bytes()
    changed = content.replace(b"0.99", b"0.98") if name == CARD else content[:-1] + b"?"
    assert changed != content
    (model / name).write_bytes({"changed": changed, "cut": content[:-9], "emptied": b""}[damage])
    with pytest.raises(offlens.InputError, match="is damaged"):
        offlens.load_policy(model)


def test_missing_weights_are_damage(model):
    (model / WEIGHTS).unlink()
    with pytest.raises(offlens.InputError, match="is damaged"):
        offlens.load_policy(model)


def test_a_newer_format_is_refused_by_name(model):
    write_json(model / CARD, read_json(model / CARD) | {"format_version": FORMAT_VERSION + 1})
    with pytest.raises(offlens.InputError, match=f"model format {FORMAT_VERSION + 1}.*upgrade"):
        offlens.load_policy(model)
