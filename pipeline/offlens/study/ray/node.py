"""What runs on a Ray node: one stage's command, in the study's shared folder."""

import os
import platform
import subprocess
import sysconfig
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from offlens._util.fingerprints import LIBRARIES, fingerprint
from offlens._util.imports import PACKAGE
from offlens.measures._core import SOURCE_FINGERPRINT

_SIGNALLED = 128  # A shell adds this to the number of the signal that ended a command.


class StageKilledError(Exception):
    """Ended from outside, as on a machine that is shutting down, so worth another try."""


@dataclass(frozen=True)
class Order:
    folder: Path
    commands: list[str]
    variables: dict[str, str]
    marker: Path  # A file that only this run's study folder holds.
    installation: dict[str, str]


def installation() -> dict[str, str]:
    """dvc.lock vouches for the code that made each result, so every node must have the same."""
    code = fingerprint(files=PACKAGE.rglob("*.py"))[:8] + SOURCE_FINGERPRINT[:8]
    # A build's tag, such as +cpu, may differ between a machine with GPUs and one without.
    libraries = {name: version(name).partition("+")[0] for name in LIBRARIES}
    return {"offlens": f"{version('offlens')} (code {code})"} | libraries


def carry_out(order: Order) -> tuple[bool, str]:
    """Whether the stage succeeded, and what it printed."""
    node = f"Ray node {platform.node()}"
    if not order.marker.exists():
        return False, f"{node} does not share {order.folder}: mount it there at the same path"
    for name, here in installation().items():
        if here != order.installation.get(name):
            return False, f"{node} has {name} {here}, not {order.installation.get(name)}"
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    output = ""
    for command in order.commands:
        done = subprocess.run(
            command,
            shell=True,
            cwd=order.folder,
            env=os.environ | order.variables | {"PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        output += done.stdout
        if done.returncode < 0 or done.returncode > _SIGNALLED:
            raise StageKilledError(f"its process on {node} was killed; was memory short?")
        if done.returncode:
            return False, output
    return True, output
