"""`winnowrec explain`."""

import json
from typing import Annotated

import typer

from winnowrec.cli import lists
from winnowrec.cli.data_options import Reading, reading_options
from winnowrec.cli.output import note


@reading_options(without=lists.WHOLE_GRAPH_FLAGS)
def command(
    model: lists.ModelFile,
    user: Annotated[str, typer.Option(metavar="ID", help="The user.")],
    item: Annotated[str, typer.Option(metavar="ID", help="The item whose score is explained.")],
    reading: Reading,
    history: lists.History = None,
    friends: lists.FriendsFile = None,
    attributes: lists.Attributes = None,
    repeats: Annotated[
        bool, typer.Option("--repeats", help="Explain the score in a list with repeats.")
    ] = False,
    k: Annotated[
        int, typer.Option("-k", metavar="N", min=1, help="How many reasons of a kind to name.")
    ] = 5,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show which of a user's items and friends, and which attributes, led to an item."""
    from winnowrec.recommender import load

    fitted = load(model)
    found = fitted.explain(
        user,
        item,
        k,
        history=history,
        friends=friends,
        attributes=attributes,
        repeats=repeats,
        **reading,
    )
    if as_json:
        print(json.dumps(found.to_dict(), indent=1))
        return
    frame = found.to_frame()
    words = frame["has_item"].map({True: "yes", False: "no"}).fillna("")
    ids = ["" if reason.id is None else str(reason.id) for reason in found.reasons]
    frame = frame.assign(id=ids, has_item=words)
    items = fitted.items.find(frame["id"].where(frame["kind"] == "item", ""))
    for titles in fitted.attributes(items, lists.shown(fitted, None, None)).values():
        frame["title"] = titles.to_pylist()
    lists.deliver([frame], None)
    note(found.note())
