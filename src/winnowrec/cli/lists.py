"""What the commands that use a fitted model share: their flags, and where their tables go."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from winnowrec.cli.output import note, show_table
from winnowrec.core.files import check_output

if TYPE_CHECKING:
    import pandas as pd

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")]
History = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Events of new users, or new events of others.")
]
FriendsFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Users and their friends among the known users.")
]
Allow = Annotated[Path | None, typer.Option(metavar="FILE", help="List only these, one id a line.")]
Deny = Annotated[Path | None, typer.Option(metavar="FILE", help="Never list these, one id a line.")]
Length = Annotated[int, typer.Option("-k", metavar="N", min=1, help="The length of each list.")]
Out = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A .csv, .tsv, .parquet or .jsonl file to write."),
]
WHOLE_GRAPH_FLAGS = ("min_count", "directed")
"""Reading flags that the fit has settled."""

_SHOWN = 500  # rows on a terminal


def check_table(out: Path | None, *inputs: Path | None) -> None:
    """Refuse, before the work, an `--out` that cannot be written."""
    from winnowrec.data import table_format

    if out is not None:
        table_format(out)
        check_output(out, inputs)


def deliver(blocks: Iterable["pd.DataFrame"], out: Path | None) -> None:
    """Write the blocks to `out`, or as CSV to a pipe, or as a table to a terminal."""
    from winnowrec.data import write_table

    if out is not None:
        write_table(blocks, out)
        note(f"Wrote {out}")
    elif not sys.stdout.isatty():
        write_table(blocks, sys.stdout)
        sys.stdout.flush()  # here, where a closed pipe ends the command quietly
    else:
        rows: list[list[object]] = []
        for block in blocks:
            rows += block.head(_SHOWN + 1 - len(rows)).astype(object).to_numpy().tolist()
            if len(rows) > _SHOWN:
                break
        show_table(list(block.columns), rows[:_SHOWN])
        if len(rows) > _SHOWN:
            note(f"These are the first {_SHOWN} rows. For all of them, use --out FILE or a pipe.")
