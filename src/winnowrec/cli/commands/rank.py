"""`winnowrec rank`."""

from typing import Annotated

import typer

from winnowrec.cli import lists
from winnowrec.cli.data_options import Reading, reading_options


@reading_options(without=lists.WHOLE_GRAPH_FLAGS)
def command(
    model: lists.ModelFile,
    pairs: Annotated[
        str, typer.Argument(metavar="PAIRS", help="The candidates: a table of user and item.")
    ],
    reading: Reading,
    history: lists.History = None,
    friends: lists.FriendsFile = None,
    attributes: lists.Attributes = None,
    show: lists.Show = None,
    out: lists.Out = None,
) -> None:
    """Put each user's own candidates in order, such as the results of a search."""
    from winnowrec.recommender import load

    lists.check_table(out, model, pairs, history, friends)
    fitted = load(model)
    columns = lists.shown(fitted, show, out)
    ranked = fitted.rank(
        pairs, history=history, friends=friends, attributes=attributes, show=columns, **reading
    )
    lists.deliver([ranked], out, model, pairs, history, friends)
