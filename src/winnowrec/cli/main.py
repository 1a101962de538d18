"""The entry point: gathers the subcommands, and turns errors into messages and exit statuses."""

import errno
import io
import logging
import pkgutil
import re
import signal
import sys
import traceback
import warnings
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from winnowrec.cli import commands
from winnowrec.cli.output import note
from winnowrec.core.errors import WinnowError
from winnowrec.core.files import without_passwords

_NO_MEMORY = re.compile(
    "can't allocate memory|not enough memory|out of memory|bad_alloc|can't start new thread"
    "|failed to map segment|cannot map zero-fill pages"
)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A usage error quotes the stray argument, which may be a database's URL."""
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if hasattr(error, "message"):
                error.message = without_passwords(error.message)
            raise


app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name, cls=_Command)(
        import_module(f"{commands.__name__}.{module.name}").command
    )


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


def _stop(number: int, _: object) -> None:
    """Unwind, so that temporary files go, and exit with the shell's usual status."""
    sys.exit(128 + number)


def _is_out_of_memory(error: Exception) -> bool:
    """PyTorch, threads and the loader of libraries each report it in their own way."""
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))


def _message(error: WinnowError | OSError) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"There is no room to write {error.filename or 'the output'}: {error.strerror}. "
            "Free some space, or write somewhere else."
        )
    return without_passwords(str(error))


def main() -> None:
    """Run the command line. A user's mistake ends it with one message and status 2."""
    # Windows gives a pipe its local code page, which cannot hold every id.
    for stream, errors in ((sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=errors)
    logger = logging.getLogger("winnowrec")
    logger.handlers = [_Notes()]
    logger.setLevel(logging.INFO)
    warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
    previous = signal.signal(signal.SIGTERM, _stop)
    try:
        app(prog_name="winnowrec")
    except (WinnowError, OSError) as error:
        note(f"Error: {_message(error)}")
        sys.exit(2)
    except (MemoryError, RuntimeError, ImportError) as error:
        if not _is_out_of_memory(error):
            raise
        traceback.clear_frames(error.__traceback__)  # Printing needs some memory too.
        note(
            "Error: There is not enough memory for this job. Give it more, or keep fewer users "
            "and items, for example with --min-count 5."
        )
        sys.exit(2)
    finally:
        if signal.getsignal(signal.SIGTERM) is _stop:
            signal.signal(signal.SIGTERM, previous)
