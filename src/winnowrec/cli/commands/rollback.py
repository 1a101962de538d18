"""`winnowrec rollback`."""

from pathlib import Path
from typing import Annotated

import typer

from winnowrec.cli.output import note


def command(
    live: Annotated[Path, typer.Argument(metavar="LIVE", help="The model file that is served.")],
) -> None:
    """Bring back the model before the last promote, with today's erasures, verdicts and stock."""
    from winnowrec.releasing import rollback

    model = rollback(live)
    note(f"Rolled {live} back: {len(model.users):,} users, {len(model.items):,} items")
