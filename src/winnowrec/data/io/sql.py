"""Tables in PostgreSQL or SQLite, named by a URL that ends in `table=` or `query=`."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from urllib.parse import parse_qsl, unquote_plus, urlencode

import pandas as pd
import pyarrow as pa

from winnowrec.core.errors import DataError, NotSupportedError, SettingsError
from winnowrec.data.io.arrays import as_text, joined, to_arrow
from winnowrec.data.io.columns import listed
from winnowrec.data.io.limits import check_limit

try:
    import sqlalchemy as sa

    from winnowrec.core.database import Database
except ModuleNotFoundError:
    raise NotSupportedError(
        "A database needs SQLAlchemy. In winnowrec's source, run: pip install '.[serve]'"
    ) from None

_BLOCK_ROWS = 20_000
_IDS = "user", "item", "friend", "similar"  # Text always, since an update can bring a text id.


class SqlTable:
    """A table or a query. Only `where` may be shown: it holds no password."""

    def __init__(self, url: str, writing: bool = False) -> None:
        # The query runs to the URL's end. If it has a space, it is as typed, with any &, + and %.
        url, *query = re.split("[?&]query=", url, maxsplit=1)
        self._query = next((q if re.search(r"\s", q) else unquote_plus(q) for q in query), "")
        address, _, options = url.rpartition("?") if "?" in url else (url, "", "")
        settings = dict(parse_qsl(options))
        self._name, self._schema = settings.pop("table", ""), settings.pop("schema", None)
        if bool(self._name) == bool(self._query) or (writing and self._query):
            either = "" if writing else " or in ?query=SELECT ..."
            raise SettingsError(
                f"A table's URL ends in ?table=NAME{either}, as in "
                "postgresql://user@host/shop?table=orders or sqlite:///shop.db?table=orders."
            )
        self._database = Database(f"{address}?{urlencode(settings)}".rstrip("?"), create=writing)
        self.where = f"{self._database.name}, " + (
            f"table {self._name!r}" if self._name else "query"
        )

    def _table(self, *columns: sa.Column) -> sa.Table:
        return sa.Table(self._name, sa.MetaData(), *columns, schema=self._schema, quote=True)

    def read(self) -> pa.Table:
        """All rows, in a transaction that can change nothing."""
        with closing(self._database) as database, database.transaction() as connection:
            run = connection.exec_driver_sql
            run("PRAGMA query_only = ON" if database.file else "SET TRANSACTION READ ONLY")
            connection.execution_options(stream_results=True, no_parameters=bool(self._query))
            everything = sa.select(sa.text("*")).select_from(self._table())
            result = run(self._query) if self._query else connection.execute(everything)
            names, blocks, rows, size = list(result.keys()), [], 0, 0
            for block in result.partitions(_BLOCK_ROWS):
                blocks.append(arrays := [to_arrow(list(c)) for c in zip(*block, strict=True)])
                check_limit(self.where, "rows", rows := rows + len(block))
                check_limit(self.where, "bytes", size := size + sum(a.nbytes for a in arrays))
        return pa.table([joined([b[at] for b in blocks]) for at in range(len(names))], names)

    def write(self, blocks: Iterator[pd.DataFrame]) -> None:
        """Replace the table's rows in one transaction. Its indexes and grants stay."""
        first = next(blocks)
        names = list(map(str, first.columns))
        kinds = {"i": sa.BigInteger, "u": sa.BigInteger, "f": sa.Double, "b": sa.Boolean}
        types = [
            sa.Text if name in _IDS else kinds.get(dtype.kind, sa.Text)
            for name, dtype in zip(names, first.dtypes, strict=True)
        ]
        table = self._table(*map(sa.Column, names, types))
        with closing(self._database) as database, database.transaction() as connection:
            if database.file:  # Its driver would begin only after the table is made.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            table.create(connection, checkfirst=True)
            if not database.file:  # Two writers must not both add their rows. Readers go on.
                quoted = connection.dialect.identifier_preparer.format_table(table)
                connection.exec_driver_sql(f"LOCK TABLE {quoted} IN EXCLUSIVE MODE")
            has = [c["name"] for c in sa.inspect(connection).get_columns(self._name, self._schema)]
            if {*has} != {*names}:
                raise DataError(
                    f"{self.where} has the columns {listed(has)}, and not {listed(names)}. It is "
                    "unchanged. Name another table, or drop this one."
                )
            connection.execute(table.delete())
            for block in chain([first], blocks) if len(first) else ():
                cells = (
                    (as_text(column) if kind is sa.Text else column).to_pylist()
                    for column, kind in zip(
                        (to_arrow(c) for _, c in block.items()), types, strict=True
                    )
                )
                rows = [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]
                connection.execute(table.insert(), rows)
