"""The `offlens` command. Each subcommand is a module here with a function named `command`."""

import atexit
import gc
import sys
from contextlib import ExitStack, nullcontext, suppress
from importlib import import_module

import typer

from offlens._util.errors import OfflensError
from offlens._util.layout import PARALLEL_STAGES
from offlens._util.startup import importing

COMMANDS = [
    "measure",
    "check",
    "convert",
    "origin",
    "advise",
    "train",
    "evaluate",
    "export",
    "new",
    "ray",
    "stage",
]

_PARALLEL = {"train", "evaluate"}  # These need PyTorch, and may need workers.
_STAGES_WITH_TORCH = {("stage", name) for name in ("prepare", *PARALLEL_STAGES)}


def main() -> None:
    atexit.register(_skip_last_collection)
    with ExitStack() as stack:
        try:
            if tuple(sys.argv[1:3]) in _STAGES_WITH_TORCH:
                with suppress(ModuleNotFoundError):  # The command names the missing extra.
                    stack.enter_context(import_module("offlens.study.warm_start").handed_over())
            _run_command()
        except KeyboardInterrupt:
            sys.exit(130)
        except (OfflensError, OSError) as error:
            print(f"offlens: {error}", file=sys.stderr)
            sys.exit(2)


def _run_command() -> None:
    app = typer.Typer(
        help="What an offline RL dataset is like, and which algorithm suits it.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)  # Keeps a lone command a subcommand.
    asked = next((name for name in COMMANDS if [name] == sys.argv[1:2]), None)
    if asked in _PARALLEL and "--help" not in sys.argv:
        _load_torch()
    with importing():
        # Importing only the command that was asked for keeps start-up short.
        for name in [asked] if asked else COMMANDS:
            app.command(name)(import_module(f"offlens.cli.{name}").command)
    # An export is little else than imports.
    with importing() if asked == "export" else nullcontext():
        app(prog_name="offlens")


def _skip_last_collection() -> None:
    """It would go through all of PyTorch, to free nothing that lasts."""
    if "triton" in sys.modules:  # Its bindings would list every object that was not freed.
        gc.unfreeze()
    else:
        gc.freeze()


def _load_torch() -> None:
    """Before the command's own imports, after which workers can no longer be forked."""
    with suppress(ModuleNotFoundError), importing():  # The command names the missing extra.
        from offlens._util import workers

        workers.fork_workers()
        if workers.worker_count() == 1:  # Otherwise the command first starts its workers.
            import_module("torch")
