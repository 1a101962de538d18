"""`winnowrec update`."""

from typing import Annotated

import typer

from winnowrec.cli import lists
from winnowrec.cli.data_options import Reading, Social, Users, reading_options
from winnowrec.core.errors import SettingsError


@reading_options(without=lists.WHOLE_GRAPH_FLAGS)
def command(
    model: lists.ModelFile,
    out: lists.NewModel,
    reading: Reading,
    events: Annotated[str | None, typer.Argument(metavar="[EVENTS]", help="New events.")] = None,
    social: Social = None,
    store: lists.Store = None,
    items: Annotated[
        str | None, typer.Option(metavar="FILE", help="The whole items table, or changes to it.")
    ] = None,
    items_mode: Annotated[
        str | None,
        typer.Option(metavar="MODE", help="full, which retires the items it lacks, or changes."),
    ] = None,
    users: Users = None,
    trust: lists.Trust = None,
    block: lists.Block = None,
) -> None:
    """Add new events, users, items and ties to a model, without training it again."""
    if not (events or social or items or users or trust or block or store):
        raise SettingsError(
            "Give something to add: a file of events, --store, --social, --items, --users, "
            "--trust or --block."
        )
    lists.rewrite(
        model,
        out,
        lambda fitted: fitted.update(
            events,
            social,
            items=items,
            items_mode=items_mode,
            users=users,
            trust=trust,
            block=block,
            store=store,
            **reading,
        ),
        events,
        social,
        items,
        users,
        trust,
        block,
        store,
    )
