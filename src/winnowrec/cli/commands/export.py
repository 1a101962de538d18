"""`winnowrec export`."""

from pathlib import Path
from typing import Annotated

import typer

from winnowrec.cli import lists
from winnowrec.cli.output import note
from winnowrec.core.files import check_output


def command(
    model: lists.ModelFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the files.")],
    repeats: Annotated[
        bool, typer.Option("--repeats", help="Export the scores of lists with repeats.")
    ] = False,
) -> None:
    """Write ids and final vectors as Parquet, for a vector database."""
    from winnowrec.recommender import load
    from winnowrec.recommender.storage import exporting

    for name in exporting.FILES:
        check_output(out / name, [model])
    load(model).export(out, repeats=repeats)
    note(f"Wrote {', '.join(exporting.FILES)} in {out}. export.json gives the score's formula.")
