"""Check and time everything that needs a GPU: `make gpu-check`."""

import subprocess
import sys
from pathlib import Path

from offlens.learning.backend.devices import choose_device, describe_device

ROOT = Path(__file__).parent.parent

if (device := choose_device()).type != "cuda":
    sys.exit("PyTorch sees no GPU")
print(describe_device(device), flush=True)
steps = [
    ["-m", "pytest", "--quiet", "tests/learning/test_gpu.py", "tests/learning/test_triton.py"],
    ["benchmarks/training.py"],
]
# A failed test should not cost the timings: GPU time is scarce.
sys.exit(max(subprocess.run([sys.executable, *step], cwd=ROOT).returncode for step in steps))
