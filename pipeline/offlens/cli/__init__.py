"""The `offlens` command. Each subcommand is a module here with a function named `command`."""

import sys
from importlib import import_module

import typer

from offlens._util.errors import OfflensError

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


def main() -> None:
    app = typer.Typer(
        help="What an offline RL dataset is like, and which algorithm suits it.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)  # Keeps a lone command a subcommand.
    try:
        # Importing only the command that was asked for keeps start-up short.
        for name in [name for name in COMMANDS if [name] == sys.argv[1:2]] or COMMANDS:
            app.command(name)(import_module(f"offlens.cli.{name}").command)
        app(prog_name="offlens")
    except KeyboardInterrupt:
        sys.exit(130)
    except (OfflensError, OSError) as error:
        print(f"offlens: {error}", file=sys.stderr)
        sys.exit(2)
