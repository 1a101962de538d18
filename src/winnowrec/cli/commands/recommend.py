"""`winnowrec recommend`."""

from typing import Annotated

import typer

from winnowrec.cli import lists
from winnowrec.cli.data_options import Reading, reading_options


@reading_options(without=lists.WHOLE_GRAPH_FLAGS)
def command(
    model: lists.ModelFile,
    reading: Reading,
    user: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A user to recommend for. May repeat.")
    ] = None,
    history: lists.History = None,
    friends: lists.FriendsFile = None,
    attributes: lists.Attributes = None,
    allow: lists.Allow = None,
    deny: lists.Deny = None,
    where: lists.Where = None,
    max_per: lists.MaxPer = None,
    reserve: Annotated[
        str | None,
        typer.Option(metavar="PLACES:CONDITION", help="Keep places, as in 2:promo=yes or 10%:new."),
    ] = None,
    show: lists.Show = None,
    repeats: Annotated[
        bool, typer.Option("--repeats", help="Let lists hold what a user already has.")
    ] = False,
    again: Annotated[
        bool, typer.Option("--again", help="List only what a user has had, by when it is due.")
    ] = False,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Rank on this Ray cluster.")
    ] = None,
    k: lists.Length = 10,
    out: lists.Out = None,
) -> None:
    """List the best items for the users named, new or known, or else for everyone."""
    from winnowrec.recommender import load

    lists.check_table(out, model, history, friends, allow, deny)
    fitted = load(model)
    blocks = fitted.recommend_blocks(
        user or None,
        k,
        history=history,
        friends=friends,
        attributes=attributes,
        allow=allow,
        deny=deny,
        where=where,
        max_per=max_per,
        reserve=reserve,
        show=lists.shown(fitted, show, out),
        repeats=repeats,
        again=again,
        ray=ray,
        **reading,
    )
    lists.deliver(blocks, out, model, history, friends)
