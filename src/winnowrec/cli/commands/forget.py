"""`winnowrec forget`."""

from typing import Annotated

import typer

from winnowrec.cli import lists


def command(
    model: lists.ModelFile,
    out: lists.NewModel,
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A user to forget. May repeat.")
    ] = None,
    item: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="An item to forget. May repeat.")
    ] = None,
    users: Annotated[
        str | None, typer.Option(metavar="FILE", help="Users to forget, one id a line.")
    ] = None,
    items: Annotated[
        str | None, typer.Option(metavar="FILE", help="Items to forget, one id a line.")
    ] = None,
    store: lists.Store = None,
) -> None:
    """Remove users and items from a model, with their events and ties."""
    lists.rewrite(
        model,
        out,
        lambda fitted: fitted.forget(
            user or None, item or None, users=users, items=items, store=store
        ),
        users,
        items,
        store,
    )
