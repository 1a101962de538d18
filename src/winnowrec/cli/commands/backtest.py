"""`winnowrec backtest`."""

from pathlib import Path
from typing import Annotated

import typer

from winnowrec.cli.data_options import (
    Events,
    Items,
    Reading,
    Social,
    Users,
    load_dataset,
    reading_options,
)
from winnowrec.cli.output import note, show, show_table
from winnowrec.models.registry import model_class
from winnowrec.settings import parse_settings


@reading_options(without=("min_count",))  # it would choose users and items by their later rows
def command(
    events: Events,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report and tables.")],
    reading: Reading,
    social: Social = None,
    items: Items = None,
    users: Users = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="auto by default. Repeatable.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting of every model. Repeatable."),
    ] = None,
    periods: Annotated[int, typer.Option(metavar="N", help="How many periods to predict.")] = 3,
    days: Annotated[
        float | None,
        typer.Option(metavar="N", help="A period's length. By default, a tenth of the events."),
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Replay in steps such as 1h, as a live server learns."),
    ] = None,
    k: Annotated[int, typer.Option("-k", metavar="N", help="The length of the lists.")] = 20,
    repeats: Annotated[
        bool, typer.Option("--repeats", help="List and count what a user already has, too.")
    ] = False,
) -> None:
    """Fit on the past and score on what followed, over several periods, beside simple rules."""
    from winnowrec.backtesting import backtest
    from winnowrec.backtesting.periods import check_periods
    from winnowrec.backtesting.runner import check_folder

    settings = parse_settings(assignments or ())
    models = [model_class(name)(**settings) for name in model or ["auto"]]
    check_periods(periods, days)
    check_folder(out, [events, social, items, users])
    data = load_dataset(events, social, reading, items=items, users=users)
    result = backtest(
        data, model=models, periods=periods, days=days, every=every, k=k, repeats=repeats, out=out
    )
    summary = result.summary
    show_table([name.replace("_", " ") for name in summary], summary.itertuples(index=False))
    show(f"\nLow and high bound a 95% interval of the NDCG.\n{result.verdict}")
    for line in result.notes:
        note(line)
    note(f"Open {out / 'report.html'}")
