"""What the GPU path costs the host, and what it does when something fails. On the stand-in."""

import gc
import tracemalloc
from dataclasses import replace

import pytest
import torch

from offlens import InputError, OfflensError
from offlens._util import workers
from offlens.algorithms import dqn
from offlens.learning.backend import updates
from offlens.learning.backend.devices import CPU, choose_device
from offlens.learning.learner import Learner
from offlens.training import population
from offlens.training.checkpoints import Scratch
from stand_in_gpu import Graph, stand_in_gpu
from training_kit import make_job, make_learner, noise_dataset, plain_updates

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    monkeypatch.setenv("OFFLENS_DEVICE", "auto")
    with stand_in_gpu() as gpu:
        yield gpu


@pytest.fixture(autouse=True)
def notes(monkeypatch):
    lines = []
    monkeypatch.setattr(workers, "note", lines.append)
    updates._say_once.cache_clear()
    return lines


def learner_on(device, key="dqn", kind="discrete", **training):
    training = {"updates": 2000, "hidden": (8,), "activation": "elu"} | training
    return make_learner(key, [noise_dataset(kind)] * 2, [0, 1], None, device, **training)


def train(scratch=None, **training):
    data = noise_dataset()
    job = make_job("dqn", data, **{"updates": 12, "hidden": (8,)} | training)
    return population.train_population(
        job, [population.TrainingSet("log", 0, 0, data)], "dqn", scratch
    )


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def with_loss(monkeypatch, change):
    def loss(networks, batch, options):
        return change(dqn.loss(networks, batch, options))

    monkeypatch.setattr(dqn, "DISCRETE", replace(dqn.DISCRETE, loss=loss))


def assert_falls_back(gpu, notes, consequence, reason, graphs, **training):
    with plain_updates():
        plain = learner_on("cpu", **training)
        plain.advance(3)
    stream = gpu.stream
    with learner_on("cuda", **training) as learner:
        learner.advance(3)
        assert sum(not graph.was_reset for graph in gpu.graphs) == graphs
    torch.testing.assert_close(learner.weights(), plain.weights())
    assert notes == [f"training runs {consequence}, and so slower: {reason}"]
    assert (gpu.stream, gpu.sync_mode, gc.isenabled()) == (stream, 0, True)
    assert len(stream.waited_for) == len(gpu.graphs)


@pytest.mark.parametrize("kernels", ["auto", "torch"])
@pytest.mark.parametrize(("key", "kind"), [("dqn", "discrete"), ("td3_bc", "continuous")])
def test_an_update_is_one_fill_and_one_replay(gpu, key, kind, kernels):
    with learner_on("cuda", key, kind, kernels=kernels) as learner:
        learner.advance(2)
        gpu.launches.clear()
        learner.advance(4)
    assert gpu.launches == {"fill_": 4, "replay": 4}
    operations = {call[0].overloadpacket for graph in gpu.graphs for call in graph.calls}
    assert (aten._fused_adamw_ if kernels == "torch" else aten.sqrt) in operations


def test_a_compile_error_costs_a_line(gpu, notes, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("torch._inductor.standalone_compile", raising(OSError("no ptxas\nat all")))
        assert_falls_back(gpu, notes, "uncompiled", "no ptxas", graphs=1)


def test_a_mismatch_costs_a_line(gpu, notes, monkeypatch):
    def miscompile(record, *_, **__):
        for node in record.graph.find_nodes(op="call_function", target=aten.sub_.Tensor):
            node.target = aten.add_.Tensor
        record.recompile()
        return record

    with monkeypatch.context() as patch:
        patch.setattr("torch._inductor.standalone_compile", miscompile)
        reason = "the faster update does not match the plain one"
        assert_falls_back(gpu, notes, "uncompiled", reason, graphs=1)


def test_a_capture_error_costs_a_line(gpu, notes, monkeypatch):
    def graph():
        broken = Graph(gpu)
        broken.calls = type("Refusing", (), {"append": raising(RuntimeError("invalidated"))})()
        return broken

    with monkeypatch.context() as patch:
        patch.setattr("torch.cuda.CUDAGraph", graph)
        assert_falls_back(gpu, notes, "unrecorded", "invalidated", graphs=0, kernels="torch")


def test_a_loss_that_syncs_is_never_captured(gpu, notes, monkeypatch):
    with_loss(monkeypatch, lambda losses: losses * losses.detach().cpu().to(losses.device))
    reason = "called a synchronizing CUDA operation"
    assert_falls_back(gpu, notes, "unrecorded", reason, graphs=0, kernels="torch")


@pytest.mark.parametrize(
    ("precision", "chosen", "products"),
    [
        ("auto", "tf32", "tf32"),
        ("tf32", "tf32", "tf32"),
        ("float32", "float32", "ieee"),
        ("bfloat16", "bfloat16", "ieee"),
    ],
)
def test_what_each_precision_sets(monkeypatch, precision, chosen, products):
    def settings():
        return torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision

    before, seen = settings(), set()
    with_loss(monkeypatch, lambda losses: seen.add(settings()) or losses)
    assert train(precision=precision, updates=1).card.precision == chosen
    assert seen == {(products, products)}
    assert settings() == before


@pytest.mark.parametrize(("precision", "level"), [("tf32", "high"), ("float32", "highest")])
def test_the_autotuner_can_read_the_precision(notes, monkeypatch, precision, level):
    seen = []

    def autotune(record, *_, **__):
        seen.append((torch.get_float32_matmul_precision(), torch.backends.cuda.matmul.allow_tf32))
        return record

    with monkeypatch.context() as patch:
        patch.setattr("torch._inductor.standalone_compile", autotune)
        train(precision=precision, kernels="triton", updates=1)
    assert seen == [(level, precision == "tf32")], notes
    assert torch.get_float32_matmul_precision() == "highest"


def test_a_run_names_its_device_and_resets_its_graph(gpu, notes):
    assert train().card.hardware == "Stand-in GPU"
    assert notes == ["dqn: training on Stand-in GPU"]
    assert [graph.was_reset for graph in gpu.graphs] == [True]


def test_a_failed_run_resets_its_graph_and_can_be_resumed(gpu, notes, monkeypatch, tmp_path):
    monkeypatch.setenv("OFFLENS_CHECKPOINT_SECONDS", "0")
    monkeypatch.setattr(population, "_UPDATES_PER_REPORT", 5)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(workers, "advance", raising(KeyboardInterrupt()))
        train(Scratch(tmp_path))
    assert [graph.was_reset for graph in gpu.graphs] == [True]
    resumed = train(Scratch(tmp_path))
    assert "going on from update 5" in notes
    torch.testing.assert_close(resumed.last.tensors, train().last.tensors, atol=0, rtol=0)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA ran short"),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_members_that_do_not_fit_train_in_halves(notes, monkeypatch, error):
    advance = Learner.advance

    def advance_one(learner, updates):
        if len(learner.diverged()) > 1:
            raise error
        advance(learner, updates)

    monkeypatch.setattr(Learner, "advance", advance_one)
    assert len(train(seeds=2, updates=1).card.members) == 2
    assert notes[1:] == ["2 members do not fit in memory; taking halves"]


def test_data_too_large_for_the_card_is_refused_at_once(gpu, notes):
    gpu.free_bytes = 1000
    with pytest.raises(OfflensError, match=r"GiB on the GPU.*OFFLENS_DEVICE=cpu"):
        train(seeds=32)
    assert notes == ["dqn: training on Stand-in GPU"]


def test_a_card_that_torch_cannot_use_is_not_chosen(notes, monkeypatch):
    assert choose_device().type == "cuda"
    monkeypatch.setattr("torch.ones", raising(RuntimeError("no kernel image\nis available")))
    assert choose_device() == CPU
    assert notes == ["using the CPU, since PyTorch cannot use the GPU (no kernel image)"]
    monkeypatch.setenv("OFFLENS_DEVICE", "cuda")
    with pytest.raises(InputError, match="no kernel image"):
        choose_device()


def test_host_memory_does_not_grow_with_rows_times_members():
    rows = 100_000
    data = noise_dataset(steps=rows, features=1)

    def peak(members):
        tracemalloc.start()
        try:
            make_learner("dqn", [data] * members, range(members), None, "cuda", hidden=())
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # Imports, and what the dataset keeps.
    assert peak(21) - peak(1) < 20 * rows / 4
