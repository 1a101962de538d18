"""Connections to a SQLite file or a PostgreSQL server. No password leaves this module."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from winnowrec.core.errors import DataError, SettingsError, WinnowError

WAIT_SECONDS = 5  # for a connection, a lock or a silent network
_URL = re.compile(r"[a-z][\w+]+:/|.*password\s*=", re.IGNORECASE)
_FORM = (
    "Give a SQLite file or a URL such as postgresql://user@host/database. In a URL's password, "
    "write @ as %40."
)


class Database:
    noun = "database"
    error: type[WinnowError] = DataError
    pragmas: tuple[str, ...] = ()
    name: str
    """What messages call it."""
    file: Path | None = None
    _password = ""

    def __init__(self, location: str, create: bool) -> None:
        if not _URL.match(location):
            self._engine = self._sqlite(location, create)
            return
        try:
            url = sa.make_url(location)
        except (sa.exc.ArgumentError, ValueError):
            raise SettingsError(_FORM) from None
        kind = url.get_backend_name()
        if kind == "sqlite" and url.database:
            self._engine = self._sqlite(url.database, create)
        elif kind in ("postgresql", "postgres") and "@" not in f"{url.host}{url.database}":
            self._engine = self._postgresql(url)
        else:
            raise SettingsError(_FORM)

    def _sqlite(self, location: str, create: bool) -> sa.Engine:
        self.name, self.file = location, (file := Path(location).absolute())
        if create:  # SQLite gives its other files the mode of this one.
            with suppress(FileExistsError):
                os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600))
        if not file.is_file():
            raise self.error(f"There is no {self.noun} file {location}.")
        self._stat = file.stat()

        def connect() -> sqlite3.Connection:
            address = f"{file.as_uri()}?mode=rw"
            made = sqlite3.connect(address, WAIT_SECONDS, check_same_thread=False, uri=True)
            for setting in self.pragmas:
                made.execute(f"PRAGMA {setting}")
            return made

        return sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool)

    def _postgresql(self, url: sa.URL) -> sa.Engine:
        self.name = str(sa.URL.create("postgresql", None, None, url.host, url.port, url.database))
        self._password = str(url.password or url.query.get("password", ""))
        waits = {"connect_timeout": WAIT_SECONDS, "tcp_user_timeout": 1000 * WAIT_SECONDS}
        waits |= {"keepalives_idle": WAIT_SECONDS}
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={name: value for name, value in waits.items() if name not in url.query},
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
        )

        @sa.event.listens_for(engine, "connect")
        def limit(connection: sa.engine.interfaces.DBAPIConnection, _: object) -> None:
            """A server that hangs in a transaction must not stop the others for long."""
            connection.cursor().execute(
                f"SET lock_timeout = '{WAIT_SECONDS}s'; SET synchronous_commit = on; "
                "SET idle_in_transaction_session_timeout = '60s'"
            )
            connection.commit()

        return engine

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """A connection whose work is committed as the block ends, or else an `error`."""
        try:
            # SQLite would go on writing to a file that has been deleted.
            if self.file and not os.path.samestat(self.file.stat(), self._stat):
                raise OSError("its file has been replaced. Restart the server")
            with self._engine.begin() as connection:
                yield connection
        except (sa.exc.SQLAlchemyError, OSError) as error:
            # The library's own text quotes the rows.
            cause = str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".")
            cause = cause.replace(self._password, "***") if self._password else cause
            raise self.error(f"The {self.noun} {self.name} cannot be used: {cause}.") from None

    def scrub(self) -> None:
        """Leave no copy of deleted rows in SQLite's write-ahead log."""
        if self.file:
            with self.transaction() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._engine.dispose()
