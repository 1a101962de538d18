"""`winnowrec similar`."""

from typing import Annotated

import typer

from winnowrec.cli import lists


def command(
    model: lists.ModelFile,
    item: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="An item to match. May repeat.")
    ] = None,
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A user to match. May repeat.")
    ] = None,
    together: Annotated[
        bool, typer.Option("--together", help="List what is bought together with the item.")
    ] = False,
    allow: lists.Allow = None,
    deny: lists.Deny = None,
    where: lists.Where = None,
    max_per: lists.MaxPer = None,
    show: lists.Show = None,
    k: lists.Length = 10,
    out: lists.Out = None,
) -> None:
    """List the items most like an item, or the users most like a user."""
    from winnowrec.recommender import load

    lists.check_table(out, model, allow, deny)
    fitted = load(model)
    found = fitted.similar(
        item or None,
        k,
        user=user or None,
        together=together,
        allow=allow,
        deny=deny,
        where=where,
        max_per=max_per,
        show=lists.shown(fitted, show, out) if item else show or (),
    )
    lists.deliver([found], out, model)
