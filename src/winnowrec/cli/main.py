"""The entry point: gathers the subcommands, and turns errors into messages and exit statuses."""

import logging
import os
import pkgutil
import sys
import warnings
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from winnowrec.cli import commands
from winnowrec.cli.output import note
from winnowrec.core.errors import WinnowError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(version("winnowrec"))
        raise typer.Exit


@app.callback()
def _program(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Recommend from noisy interactions and friendships, and see which rows look like noise."""


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def main() -> None:
    """Run the command line. A user's mistake ends it with one message and status 2."""
    # PyTorch's threads spin while they wait. If another program has a core, they then starve each
    # other, and a small fit takes many times as long. This is read when torch is first imported.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    logger = logging.getLogger("winnowrec")
    logger.handlers = [_Notes()]
    logger.setLevel(logging.INFO)
    warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
    try:
        app(prog_name="winnowrec")
    except (WinnowError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(2)
