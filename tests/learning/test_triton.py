"""The Triton kernels against plain PyTorch: on a GPU, or else in Triton's interpreter."""

import os
import subprocess
import sys

import pytest
import torch

from kernel_kit import SHAPES, assert_matches_plain_pytorch
from training_kit import make_learner, noise_dataset

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
layers = pytest.importorskip("offlens.learning.triton_layers", reason="Triton is for Linux")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("sizes", "batch"), SHAPES[1:])
def test_kernels(sizes, batch, dtype):
    kernels = layers.TritonKernels(torch.device(DEVICE))
    assert_matches_plain_pytorch(kernels, sizes, batch, dtype, DEVICE)


@pytest.mark.parametrize(("key", "kind"), [("rem", "discrete"), ("cql_sac", "continuous")])
def test_an_algorithm_is_unaware_of_the_kernels(key, kind):
    data = [noise_dataset(kind)] * 2
    plain, fused = (
        make_learner(
            key,
            data,
            [0, 1],
            {"learning_rate": [1e-3, 1e-4]},
            DEVICE,
            kernels=kernels,
            batch_size=8,
        )
        for kernels in ("torch", "triton")
    )
    plain.advance(3)
    fused.advance(3)
    tolerance = 1e-5 if DEVICE == "cpu" else 7e-3
    torch.testing.assert_close(fused.weights(), plain.weights(), atol=tolerance, rtol=0)


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from offlens.learning import triton_layers as layers

LOW = {"inputs", "outputs", "delta", "below", "working_weight", "working_bias"}
for kernel in layers.forward_kernel, layers.backward_kernel, layers.learn_kernel:
    tiles = layers.tiling(128, 256, 100, 64 if kernel is layers.learn_kernel else 128)
    options = {"num_warps": tiles.pop("num_warps")}
    values = {"BATCH": 128, "IN": 100, "OUT": 256, "COPY": True} | tiles
    constants = {name: values[name] for name in kernel.arg_names if name in values}
    low = LOW if kernel is layers.learn_kernel else kernel.arg_names
    types = {name: "*bf16" if name in low else "*fp32" for name in kernel.arg_names}
    types |= {name: "i32" for name in types if "stride" in name}
    types |= dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(kernel, types, constants)
    print("mma" in triton.compile(source, GPUTarget("cuda", 90, 32), options).asm["ptx"])
"""


def test_the_kernels_compile_to_tensor_core_code_for_an_h100(tmp_path):
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", COMPILE], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["True"] * 3, done.stderr
