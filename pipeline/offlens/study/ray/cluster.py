"""Reaching a Ray cluster or starting a private one, and what a stage may take of a node."""

import logging
import os
import secrets
import socket
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import loky

from offlens._util import workers
from offlens._util.errors import InputError, OfflensError

# Ray reads its settings when it is imported, which is why this module imports it so late.
_SETTINGS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
# Despite its name, this is what keeps Ray on the loopback address on every system.
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_OBJECT_STORE_BYTES = 100 << 20  # Results travel as files, and Ray would reserve 30% of memory.


def without_api_server() -> AbstractContextManager[Any]:
    """Even with usage statistics and the dashboard off, that asks cloud metadata services."""
    return mock.patch("ray._private.node.Node.start_api_server")


@contextmanager
def connected(address: str | None) -> Iterator[list[dict[str, float]]]:
    """Yield the resources of each live node. With no address, the only node is this machine."""
    os.environ.update(_SETTINGS)
    if address is None:
        # The token keeps this machine's other users from running code through the cluster.
        os.environ.update(LOOPBACK_ONLY, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())
    import ray

    try:
        if address is None:
            with without_api_server():
                ray.init(
                    "local",
                    num_cpus=loky.cpu_count(),
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                )
        else:
            _knock(address)
            ray.init(address, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        reason = " ".join(str(error).split())
        raise OfflensError(
            f"could not reach Ray at {address or 'this machine'}: {reason}"
        ) from error
    try:
        yield [node["Resources"] for node in ray.nodes() if node["Alive"]]
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray would go on trying a mistyped address for many minutes."""
    if address != "auto":
        parts = urlsplit(f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError("an address is HOST:PORT, or auto")
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()


@dataclass(frozen=True)
class Allowance:
    cores: int = 1
    gpus: int = 0


def parallel_allowance(nodes: Sequence[dict[str, float]]) -> Allowance:
    """For collect, train and evaluate: a GPU with its part of the cores, or else a whole node.

    It is the same on every node, since the number of workers takes part in rounding.
    """
    device = os.environ.get("OFFLENS_DEVICE", "auto")
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"OFFLENS_DEVICE is auto, cpu or cuda, not {device!r}")
    able = [node for node in nodes if node.get("CPU", 0) >= 1]
    gpus = int(device == "cuda" or (device == "auto" and any(node.get("GPU") for node in able)))
    able = [node for node in able if node.get("GPU", 0) >= gpus]
    if not able:
        raise InputError(f"no Ray node offers {'a GPU and a core' if gpus else 'a core'}")
    if "OFFLENS_WORKERS" not in os.environ:
        cores = min(node["CPU"] // (node["GPU"] if gpus else 1) for node in able)
        return Allowance(max(int(cores), 1), gpus)
    cores, most = workers.worker_count(), int(max(node["CPU"] for node in able))
    if cores > most:
        raise InputError(f"OFFLENS_WORKERS is {cores}, but no Ray node has over {most} cores")
    return Allowance(cores, gpus)
