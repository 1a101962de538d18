"""`winnowrec promote`."""

from pathlib import Path
from typing import Annotated

import typer

from winnowrec.cli.output import show


def command(
    new: Annotated[Path, typer.Argument(metavar="NEW", help="A file that `fit` wrote.")],
    live: Annotated[Path, typer.Argument(metavar="LIVE", help="The model file that is served.")],
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Later events, to compare the two on.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Go on even if a check fails.")] = False,
) -> None:
    """Replace the served model, if the new one is sound. A refusal has exit status 3."""
    from winnowrec.releasing import promote

    show(str(result := promote(new, live, test=test, force=force)))
    raise typer.Exit(0 if result else 3)
