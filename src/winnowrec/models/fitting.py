"""From tables to a fitted model, in one call."""

from collections.abc import Mapping
from typing import Any

from winnowrec.core.errors import SettingsError
from winnowrec.core.files import PathLike
from winnowrec.data import Dataset
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.io.columns import ReadOptions
from winnowrec.data.io.reading import Table
from winnowrec.models.registry import model_class
from winnowrec.recommender import Recommender
from winnowrec.recommender.changes.stored import data_with_store, marked
from winnowrec.training import Model

_READING = {
    *ReadOptions.__annotations__,
    "goal",
    "min_count",
    "directed",
    "items_are_users",
    "reading",
}


def fit(
    events: Dataset | Table,
    social: Table | None = None,
    *,
    items: Table | Catalogue | None = None,
    users: Table | Catalogue | None = None,
    store: PathLike | None = None,
    model: str | Model = "auto",
    **keywords: Any,
) -> Recommender:
    """Read the tables and train a model on them, as `winnowrec fit` does.

    Args:
        events: A `Dataset`, or a path or table of events.
        social: A table of who knows whom.
        items: A table with an item column and any attributes.
        users: A table with a user column and any attributes, for visitors without events.
        store: A server's SQLite file or database URL, whose events join the table's.
        model: A model, or a name that `winnowrec models` lists.
        **keywords: Those of `Dataset`, which say how to read the tables, and those of `Model.fit`,
            which include the model's settings.

    Returns:
        The fitted model.

    Example:
        >>> model = wr.fit("events.csv", "follows.csv", model="ridge", goal="purchase", rank=64)
    """
    reading = {name: keywords.pop(name) for name in _READING & keywords.keys()}
    chosen = as_model(model)
    data, marks = data_with_store(
        as_dataset(events, social, items, reading | {"users": users}), store
    )
    return marked(chosen.fit(data, **keywords), marks)


def as_model(model: object) -> Model:
    if not isinstance(model, str | Model):
        raise SettingsError(
            "The model is fitted here. Give a name such as 'auto', or an unfitted model such as "
            f"wr.Auto(), not {type(model).__name__}."
        )
    return model_class(model)() if isinstance(model, str) else model


def as_dataset(
    events: Dataset | Table,
    social: Table | None,
    items: Table | Catalogue | None,
    reading: Mapping[str, Any],
) -> Dataset:
    """The tables as read with these keywords. A `Dataset` takes none."""
    if not isinstance(events, Dataset):
        return Dataset(events, social, items=items, **reading)
    for name, value in {"social": social, "items": items, **reading}.items():
        if value is not None and value is not False:
            raise SettingsError(f"The Dataset has been read already. Give {name} to Dataset(...).")
    return events
