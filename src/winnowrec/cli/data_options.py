"""The flags that say how to read the tables, declared once for every command."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from winnowrec.cli.output import note

if TYPE_CHECKING:
    from winnowrec.data import Dataset

Reading = dict[str, Any]
# A table is text here, not a Path, which would change a database's URL.
Events = Annotated[str, typer.Argument(metavar="EVENTS", help="Who interacted with what.")]
Social = Annotated[str | None, typer.Option(metavar="FILE", help="Who knows whom.")]
Items = Annotated[
    str | None, typer.Option(metavar="FILE", help="An item column, and the items' attributes.")
]
Users = Annotated[
    str | None, typer.Option(metavar="FILE", help="A user column, and the users' attributes.")
]

_FLAGS: dict[str, tuple[Any, str | None, str]] = {
    "user_col": (str | None, "COLUMN", "The user column: its name, or its number from 1."),
    "item_col": (str | None, "COLUMN", "The item column."),
    "rating_col": (str | None, "COLUMN", "The rating column; '' for none."),
    "time_col": (str | None, "COLUMN", "The time column; '' for none."),
    "event_col": (str | None, "COLUMN", "The column of event types; '' for none."),
    "goal": (list[str] | None, "TYPE", "An event type that lists are to predict. May be repeated."),
    "role": (list[str] | None, "TYPE=ROLE", "A type's role: taken, interest, shown or rejected."),
    "order_col": (str | None, "COLUMN", "Numbers that order each user's rows, without a time."),
    "session_col": (str | None, "COLUMN", "The column of sessions or baskets; '' for none."),
    "signal_col": (list[str] | None, "COLUMN", "How strong an event was, as dwell. May repeat."),
    "social_user_col": (str | None, "COLUMN", "The social table's user column."),
    "friend_col": (str | None, "COLUMN", "The social table's friend column."),
    "items_id_col": (str | None, "COLUMN", "The items table's column of ids."),
    "available_col": (str | None, "COLUMN", "The items table's column of stock; '' for none."),
    "format": (str | None, "FORM", "csv, tsv, parquet, jsonl, adjacency, no-header or unquoted."),
    "sep": (str | None, "TEXT", "The separator of a text file."),
    "encoding": (str | None, "NAME", "The encoding of a text file that is not UTF-8."),
    "date_format": (str | None, "FORMAT", "The form of the dates, such as %d/%m/%Y."),
    "min_rating": (float | None, "X", "Rows rated below this are rejections, not likes."),
    "ratings": (str | None, "likes", "Count every rating as a like, the bad ones too."),
    "min_count": (int | None, "N", "Keep users and items with at least N interactions (k-core)."),
    "directed": (bool, None, "Ties run one way, from user to friend."),
    "items_are_users": (bool | None, None, "Whether an id names the same person in both columns."),
}


def reading_options(
    command: Callable[..., None] | None = None, *, without: tuple[str, ...] = ()
) -> Any:
    """Replace a command's `reading` parameter by the reading flags, except those in `without`.

    The command gets the flags that were given as one dict of keywords for `Dataset`.
    """
    if command is None:
        return functools.partial(reading_options, without=without)
    signature = inspect.signature(command, eval_str=True)
    parameters = [p for p in signature.parameters.values() if p.name != "reading"]
    if "items" not in signature.parameters:
        without = (*without, "items_id_col", "available_col")
    names = [name for name in _FLAGS if name not in without]
    for name in names:
        kind, metavar, text = _FLAGS[name]
        flag = "--" + name.replace("_", "-")
        flag += f"/--no-{flag[2:]}" if kind == bool | None else ""
        option = typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Reading tables")
        parameters.append(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=False if kind is bool else None,
                annotation=Annotated[kind, option],
            )
        )

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in names}
        given = {
            k: v
            for k, v in flags.items()
            if v not in (None, []) and (v or _FLAGS[k][0] is not bool)
        }
        command(**arguments, reading=given)

    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def load_dataset(
    events: str,
    social: str | None,
    reading: Reading,
    *,
    items: str | None = None,
    users: str | None = None,
    earlier: Mapping[str, Any] | None = None,
) -> "Dataset":
    """Read the tables, and note on standard error what became of their rows.

    `earlier` is how a model's data was read. It decides what the flags leave open.
    """
    from winnowrec.data import Dataset

    data = Dataset(events, social, items=items, users=users, reading=earlier, **reading)
    for line in data.report.lines():
        note(line)
    return data
