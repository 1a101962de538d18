"""What the commands that use a fitted model share: their flags, and where their tables go."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from winnowrec.cli.output import note, show_table
from winnowrec.core.files import atomic_path, check_output, is_private, is_url
from winnowrec.core.locks import locked

if TYPE_CHECKING:
    import pandas as pd

    from winnowrec.recommender import Recommender

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")]
History = Annotated[
    str | None, typer.Option(metavar="FILE", help="Events of new users, or new events of others.")
]
FriendsFile = Annotated[
    str | None, typer.Option(metavar="FILE", help="Users and their friends among the known users.")
]
Attributes = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN=VALUE", help="What is known of a visitor. May repeat."),
]
Allow = Annotated[
    str | None, typer.Option(metavar="FILE", help="List only these: one id a line, or a table.")
]
Deny = Annotated[
    str | None, typer.Option(metavar="FILE", help="Never list these: one id a line, or a table.")
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=VALUE",
        help="List only items with this attribute. Also !=, <, <=, > and >=. May repeat.",
    ),
]
MaxPer = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN=N", help="At most N items of a list share a value. May repeat."),
]
Show = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Add this column of the items table. May repeat."),
]
Store = Annotated[
    str | None,
    typer.Option("--store", metavar="STORE", help="A server's events: a SQLite file or a URL."),
]
Trust = Annotated[
    str | None, typer.Option(metavar="FILE", help="Accounts that are genuine, one id a line.")
]
Block = Annotated[
    str | None, typer.Option(metavar="FILE", help="Accounts that are fake, one id a line.")
]
NewModel = Annotated[Path, typer.Option(metavar="MODEL", help="The file to write. May be MODEL.")]
Length = Annotated[int, typer.Option("-k", metavar="N", min=1, help="The length of each list.")]
Out = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="A .csv, .tsv, .parquet or .jsonl file, or a table's URL."),
]
WHOLE_GRAPH_FLAGS = ("min_count", "directed", "goal", "items_are_users")
"""Reading flags that the fit has settled."""

_SHOWN = 500  # rows on a terminal


def check_table(out: str | None, *inputs: Path | str | None) -> None:
    """Refuse, before the work, an `--out` that cannot be written."""
    from winnowrec.data import table_format

    if out is not None and not is_url(out):
        table_format(out)
        check_output(out, inputs)


def shown(model: "Recommender", show: list[str] | None, out: str | None) -> list[str]:
    """The columns to add to a result. A terminal gets the titles first."""
    on_terminal = out is None and sys.stdout.isatty()
    title = model.catalogue.title if on_terminal and model.catalogue is not None else None
    return [*([title] if title else []), *(show or [])]


def deliver(blocks: Iterable["pd.DataFrame"], out: str | None, *sources: Path | str | None) -> None:
    """Write the blocks to `out`, or as CSV to a pipe, or as a table to a terminal.

    `sources` are the files that the rows come from.
    """
    from winnowrec.data import write_table

    if out is not None and is_url(out):
        write_table(blocks, out)
        note("Wrote the table in the database")
    elif out is not None:
        with atomic_path(out, is_private(*sources)) as temporary:
            write_table(blocks, temporary)
        note(f"Wrote {out}")
    elif not sys.stdout.isatty():
        write_table(blocks, sys.stdout)
        sys.stdout.flush()  # here, where a closed pipe ends the command quietly
    else:
        rows: list[list[object]] = []
        for block in blocks:
            head = block.head(_SHOWN + 1 - len(rows)).astype(object)
            rows += head.where(head.notna(), "").to_numpy().tolist()
            if len(rows) > _SHOWN:
                break
        cells = [list(map(_cell, block.columns, row)) for row in rows[:_SHOWN]]
        show_table(list(block.columns), cells)
        if len(rows) > _SHOWN:
            note(f"These are the first {_SHOWN} rows. For all of them, use --out FILE or a pipe.")


def _cell(column: str, value: object) -> object:
    """Text on one line, so that it cannot pass for another row. Only scores are rounded."""
    if isinstance(value, str):
        return value.replace("\n", r"\n").replace("\t", r"\t")
    return (
        f"{value:.15g}" if isinstance(value, float) and column not in ("score", "value") else value
    )


def rewrite(
    model: Path,
    out: Path,
    change: Callable[["Recommender"], "Recommender"],
    *inputs: Path | str | None,
) -> None:
    """Load a model, change it and save it. Runs that write the same file wait for each other."""
    from winnowrec.recommender import load

    check_output(out, inputs)
    with locked(out):
        result = change(load(model))
        result.save(out)
    note(f"Wrote {out}: {len(result.users):,} users, {len(result.items):,} items")
