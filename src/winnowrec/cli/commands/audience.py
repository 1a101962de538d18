"""`winnowrec audience`."""

from typing import Annotated

import typer

from winnowrec.cli import lists


def command(
    model: lists.ModelFile,
    item: Annotated[list[str], typer.Option(metavar="ID", help="The item to offer. May repeat.")],
    allow: lists.Allow = None,
    deny: lists.Deny = None,
    repeats: Annotated[
        bool, typer.Option("--repeats", help="Also list the users who have the item.")
    ] = False,
    k: lists.Length = 100,
    out: lists.Out = None,
) -> None:
    """List the users who are likeliest to take an item."""
    from winnowrec.recommender import load

    lists.check_table(out, model, allow, deny)
    found = load(model).audience(item, k, allow=allow, deny=deny, repeats=repeats)
    lists.deliver([found], out, model)
