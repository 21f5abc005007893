"""Test and time the GPU path, most important first, in under ten minutes.

    python3 benchmarks/gpu_check.py [--rehearse]

It needs PyTorch and NumPy, and either an installed offlens or the wheels of `make gpu-bundle`.
JAX is timed if it is there. Rates are updates per second, summed over members.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from zipfile import ZipFile

ROOT = Path(__file__).resolve().parent.parent
BUNDLE = ROOT / ".gpu-bundle"
LIMIT_SECONDS, TEST_SECONDS, TIMING_SECONDS = 570, 240, 120
START = time.monotonic()
SEES_A_GPU = "import torch; print(torch.cuda.get_device_name(), 'with torch', torch.__version__)"


@contextmanager
def bundle_on_path():
    """The checkout's code goes over the wheel's, so a bundle lasts until the Rust code changes."""
    with TemporaryDirectory() as folder:
        if wheels := sorted(BUNDLE.glob("*.whl")):
            for wheel in wheels:
                with ZipFile(wheel) as archive:
                    archive.extractall(folder)
            built = shutil.ignore_patterns("*.so", "__pycache__")
            shutil.copytree(ROOT / "pipeline", folder, ignore=built, dirs_exist_ok=True)
            os.environ["PYTHONPATH"] = folder
        yield


def say(text):
    print(f"[{time.monotonic() - START:3.0f} s] {text}", flush=True)


def seconds_left():
    return START + LIMIT_SECONDS - time.monotonic()


def succeeds(arguments, seconds, output=None):
    """Runs Python in a process group of its own, so that its workers end with it."""
    command = [sys.executable, "-u", *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, stdout=output, start_new_session=True) as process:
        try:
            return process.wait(min(seconds, seconds_left())) == 0
        except subprocess.TimeoutExpired:
            say("stopped at its time limit")
            return False
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def tests_pass(rehearse):
    """In several processes, since nearly all their time goes to compiling."""
    processes = min(len(os.sched_getaffinity(0)) * 3 // 4, 12)
    arguments = ["-m", "pytest", "tests/learning/test_gpu.py", "--quiet", "--tb=short"]
    arguments += ["-k", "stand_in" if rehearse else "real", "-p", "xdist", "-n", processes]
    return succeeds(arguments, TEST_SECONDS)


def rate(script, members, hidden, variant, seconds=TIMING_SECONDS):
    """None if it failed, or there was no time for it."""
    label = f"{'JAX' if 'jax' in script else 'offlens'} {variant}, {members} x ({hidden})"
    if seconds_left() < 20:
        say(f"{label}: no time left")
        return None
    with TemporaryFile("w+") as output:
        if not succeeds([f"benchmarks/{script}", members, hidden, variant], seconds, output):
            say(f"{label}: failed")
            return None
        output.seek(0)
        *remarks, last = output.read().splitlines()
    say("; ".join([f"{label}: {float(last):,.0f}", *remarks]))
    return float(last)


def defaults_run(sizes, hidden):
    """Times the default beside JAX, whose failure does not count."""
    defaults = []
    for members in sizes:
        defaults.append(ours := rate("gpu_rate.py", members, hidden, "auto"))
        dtypes = ("bfloat16", "float32") if find_spec("jax") else ()
        theirs = [rate("peer_jax.py", members, hidden, dtype) for dtype in dtypes]
        if ours and any(theirs):
            say(f"offlens / JAX at its best: {ours / max(filter(None, theirs)):.2f}")
    return all(defaults)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with tiny networks")
    rehearse = parser.parse_args().rehearse
    if not rehearse and not succeeds(["-c", SEES_A_GPU], 60):
        sys.exit("PyTorch sees no GPU; --rehearse needs none")
    os.environ["OFFLENS_DEVICE"] = "cpu" if rehearse else "cuda"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # A machine's own may not suit this pytest.
    sizes, hidden = ((2,), "8") if rehearse else ((25, 125, 1), "256,256,256")
    with bundle_on_path():
        # A failed test should not cost the timings: GPU time is scarce.
        tested = tests_pass(rehearse)
        timed = defaults_run(sizes, hidden)
        for members in sizes:
            rate("gpu_rate.py", members, hidden, "torch")
        for members in () if rehearse else sizes:  # Autotuning may take all the time that is left.
            rate("gpu_rate.py", members, hidden, "triton", LIMIT_SECONDS)
    say(f"tests {'passed' if tested else 'FAILED'}, default timings {'ran' if timed else 'FAILED'}")
    sys.exit(not (tested and timed))


if __name__ == "__main__":
    main()
