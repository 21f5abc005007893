"""Writing a policy as an ONNX file."""

from pathlib import Path
from typing import Literal

from offlens._util.claims import claimed
from offlens._util.errors import InputError, needs_extra
from offlens.policies.model import CARD, WEIGHTS
from offlens.policies.policy import PathLike, Policy


def export(
    policy: Policy,
    path: PathLike,
    *,
    input_type: Literal["float32", "float64"] | None = None,
    force: bool = False,
) -> str:
    """Returns the type of the file's input: float32, unless given or the features need float64."""
    if input_type not in (None, "float32", "float64"):
        raise InputError(f"input_type is float32 or float64, not {input_type!r}")
    out = Path(path)
    # A policy does not know its folder, so the files of any model are kept.
    model = [out.resolve().with_name(name) for name in (CARD, WEIGHTS)] if out.is_file() else []
    with claimed(out, force, model if all(map(Path.exists, model)) else ()):
        with needs_extra("onnx"):
            from offlens.policies.onnx import export_policy, needed_input_type

        input_type = input_type or needed_input_type(policy)
        export_policy(policy, out, input_type)
    return input_type
