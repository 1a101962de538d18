"""`winnowrec update`."""

from pathlib import Path
from typing import Annotated

import typer

from winnowrec.cli import lists
from winnowrec.cli.data_options import Events, Reading, Social, reading_options
from winnowrec.cli.output import note
from winnowrec.core.files import check_output


@reading_options(without=lists.WHOLE_GRAPH_FLAGS)
def command(
    model: lists.ModelFile,
    events: Events,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The file to write. May be MODEL.")],
    reading: Reading,
    social: Social = None,
) -> None:
    """Add new events, users, items and ties to a model, without training it again."""
    from winnowrec.recommender import load

    check_output(out, [events, social])
    result = load(model).update(events, social, **reading)
    result.save(out)
    note(f"Wrote {out}: {len(result.users):,} users, {len(result.items):,} items")
