"""`winnowrec people`."""

from typing import Annotated

import typer

from winnowrec.cli import lists


def command(
    model: lists.ModelFile,
    user: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="A user to suggest people to. May repeat."),
    ] = None,
    allow: lists.Allow = None,
    deny: lists.Deny = None,
    k: lists.Length = 10,
    out: lists.Out = None,
) -> None:
    """List whom the users named, or else all users, may know or want to follow."""
    from winnowrec.recommender import load

    lists.check_table(out, model, allow, deny)
    lists.deliver([load(model).people(user or None, k, allow=allow, deny=deny)], out, model)
