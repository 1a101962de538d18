from pathlib import Path
from typing import Annotated

import typer

from winnowrec.cli.output import show, show_table
from winnowrec.core.errors import SettingsError
from winnowrec.core.files import check_output


def command(
    name: Annotated[str | None, typer.Argument(help="The data set to download.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to write; NAME by default.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the split of a set that has none.")] = 0,
) -> None:
    """List the public data sets, or download one as train.csv, test.csv and social.csv."""
    from winnowrec.data import CATALOGUE, load_public, write_table

    if name is None:
        if out is not None:
            raise SettingsError("Name the data set to write, as in: datasets lastfm --out DIR.")
        show_table(
            ["name", "download", "credit", "terms"],
            (
                [n, "yes" if e.files else "no address", e.credit, e.terms]
                for n, e in CATALOGUE.items()
            ),
        )
        return
    folder = out or Path(name)
    for table in ("train", "test", "social"):
        check_output(folder / f"{table}.csv")
    train, test, credit, terms = load_public(name, seed=seed)
    tables = {"train": train.to_frame(), "test": test.to_frame()}
    if train.ties is not None:
        tables["social"] = train.social_frame()
    elif (folder / "social.csv").exists():
        raise SettingsError(f"{folder} holds another data set's social.csv. Name another folder.")
    for table, frame in tables.items():
        write_table(frame, folder / f"{table}.csv")
        show(f"{folder / table}.csv: {len(frame):,} rows")
    if train.directed:
        show("The ties run one way; add --directed to read them so.")
    show(f"Credit: {credit}\nTerms: {terms}")
