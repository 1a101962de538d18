"""The log of the events that servers take, in SQLite or PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from winnowrec.core.errors import NotSupportedError
from winnowrec.core.files import PathLike

if TYPE_CHECKING:
    from winnowrec.store.log import Store


@contextmanager
def opened(location: PathLike, create: bool = False) -> Iterator["Store"]:
    """The store in a SQLite file or at a database's URL. Only this imports SQLAlchemy."""
    try:
        from winnowrec.store.log import Store

        store = Store(str(location), create)
    except ModuleNotFoundError as error:
        raise NotSupportedError(
            f"A store needs {error.name}. In winnowrec's source, run: pip install '.[serve]'"
        ) from None
    try:
        yield store
    finally:
        store.database.close()
