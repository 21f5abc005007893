"""What a stage asks of a node, and what a node checks first. None of this starts Ray."""

import socket
import sys
from dataclasses import replace

import pytest

from offlens import InputError
from offlens.study.ray.cluster import LOOPBACK_ONLY, Allowance, parallel_allowance
from offlens.study.ray.node import Order, StageKilledError, carry_out, installation
from study_kit import new_study, run

HEAD, SMALL, LARGE, GPUS = {"memory": 1}, {"CPU": 4}, {"CPU": 16}, {"CPU": 32, "GPU": 4}


@pytest.fixture
def settings(monkeypatch):
    monkeypatch.delenv("OFFLENS_WORKERS")
    monkeypatch.delenv("OFFLENS_DEVICE")
    return lambda values: [monkeypatch.setenv(f"OFFLENS_{key}", values[key]) for key in values]


@pytest.mark.parametrize(
    ("nodes", "values", "expected"),
    [
        ([HEAD, SMALL, LARGE], {}, Allowance(4, 0)),
        ([SMALL, GPUS], {}, Allowance(8, 1)),
        ([GPUS], {"DEVICE": "cpu"}, Allowance(32, 0)),
        ([LARGE], {"WORKERS": "2"}, Allowance(2, 0)),
    ],
)
def test_a_heavy_stage_gets_a_gpu_or_a_node(settings, nodes, values, expected):
    settings(values)
    assert parallel_allowance(nodes) == expected


@pytest.mark.parametrize("values", [{"WORKERS": "5"}, {"DEVICE": "cuda"}, {"DEVICE": "tpu"}])
def test_what_no_node_offers_is_refused_and_not_waited_for(settings, values):
    settings(values)
    with pytest.raises(InputError):
        parallel_allowance([HEAD, SMALL])


def test_an_address_with_no_cluster_is_one_line(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        command = "offlens", "ray", "--address", address
        [line] = run(new_study(tmp_path), *command, status=2, **LOOPBACK_ONLY).splitlines()
    assert line.startswith(f"offlens: could not reach Ray at {address}")


@pytest.fixture
def order(tmp_path):
    return Order(tmp_path, ["echo made> made.txt"], {}, tmp_path, installation())


def test_a_node_without_the_shared_folder_runs_nothing(order, tmp_path):
    succeeded, said = carry_out(replace(order, marker=tmp_path / "elsewhere"))
    assert not succeeded and "does not share" in said
    assert not (tmp_path / "made.txt").exists()


def test_a_node_with_other_libraries_runs_nothing(order, tmp_path):
    succeeded, said = carry_out(replace(order, installation=installation() | {"torch": "1.0"}))
    assert not succeeded and "has torch" in said
    assert not (tmp_path / "made.txt").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_only_a_killed_stage_is_worth_another_try(order):
    assert carry_out(replace(order, commands=["echo wrong; exit 2"])) == (False, "wrong\n")
    with pytest.raises(StageKilledError):
        carry_out(replace(order, commands=["kill -9 $$"]))
