"""What a store holds, as plain tuples."""

import hashlib
from typing import NamedTuple

from winnowrec.core.errors import WinnowError

PASSED_OVER = "ignored"
"""The type of the event that says: this item stood above the one that the user chose."""


class StoreError(WinnowError):
    """The database cannot be reached, or refuses to write. The message holds no password."""


class Row(NamedTuple):
    """An event, less its number."""

    user: str
    item: str
    received: float
    """The server's clock, in seconds since 1970."""
    time: float | None = None
    event: str | None = None
    rating: float | None = None
    signals: str | None = None
    """A JSON object."""
    key: str | None = None
    """A digest of the user and the event's id. No two rows have the same."""
    list: str | None = None
    """The id of the list in which the user clicked the item. Only likes have one."""
    place: int | None = None
    """The item's place in that list, from 1."""
    session: int | None = None
    """A hash of the id of its session or basket."""


def key_of(user: str, name: object) -> str:
    """What makes a user's event with this id count once."""
    return hashlib.blake2b(f"{user}\0{name}".encode(), digest_size=16).hexdigest()


class Served(NamedTuple):
    """A list that a server gave out."""

    id: str
    time: float
    route: str
    model: str
    """The model's version."""
    trial: str | None
    """The trial that the user was in, on either side."""
    tried: bool
    """Whether the list came from the model on trial."""
    user: str | None
    start: int
    """How many places came before this page."""
    items: str
    """A JSON array of ids."""
