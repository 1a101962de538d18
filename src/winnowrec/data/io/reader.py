"""What the readers of all forms of table have in common."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from winnowrec.core.errors import DataError
from winnowrec.data.io.arrays import Column, Place, joined, to_arrow
from winnowrec.data.io.columns import listed
from winnowrec.data.io.limits import check_limit


class TableReader:
    """An opened table. A subclass sets `names` and gives the blocks."""

    names: list[str]
    parts: dict[str, int]
    """The position of the column that plays each part."""
    unit = "row"
    header = True
    is_text = is_matrix = False
    separator: str | None = None
    title_lines = empty_rows = 0

    def __init__(self, where: str) -> None:
        self.where = where

    def _blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        """These columns, some rows at a time. Adds to `empty_rows`, and may to `_numbers`."""
        raise NotImplementedError

    def _arrow(self, at: int, cells: Any) -> pa.Array:
        """A column's Python values as Arrow."""
        try:
            return to_arrow(cells)
        except UnicodeEncodeError as error:
            if at not in self.unused:
                raise DataError(f"{self.where}: {error.object!a} is not valid text.") from None
            # A review that was cut short may end in half an emoji.
            return to_arrow([c and str(c).encode(errors="replace").decode() for c in cells])

    def read(self, columns: Sequence[int], enough: float = np.inf) -> list[Column]:
        """These columns of the data rows, or of the first blocks that hold `enough` rows."""
        self._numbers: list[np.ndarray] = []
        blocks, rows, self.empty_rows = [], 0, 0
        for block in self._blocks(columns):
            blocks.append(block)
            check_limit(self.where, "rows", rows := rows + len(block[0]))
            if rows >= enough:
                break
        return [joined([block[at] for block in blocks]) for at in range(len(columns))]

    def columns(self) -> dict[str, Column]:
        """The column of each part."""
        return dict(zip(self.parts, self.read(list(self.parts.values())), strict=True))

    def frame(self) -> pd.DataFrame:
        """Every column of the data rows."""
        series = {
            # Arrow gives pandas no lists of Polars' text and, in older releases, UUIDs as bytes.
            at: pd.Series(column.to_pylist(), dtype=object)
            if column.type == pa.uuid() or "string_view" in str(column.type)
            else column.to_pandas(integer_object_nulls=True)
            for at, column in enumerate(self.read(range(len(self.names))))
        }
        return pd.DataFrame(series, copy=False).set_axis(self.names, axis=1)

    def place(self, row: int) -> str:
        """Where a row of the last `read` is, for a message."""
        number = np.concatenate(self._numbers)[row] if self._numbers else row + 1
        return f"{self.where}, {self.unit} {number}"

    def name(self, part: str) -> str:
        return self.names[self.parts[part]]

    def cell_of(self, part: str) -> Place:
        return lambda row: f"{self.place(row)}, column {listed([self.name(part)])}"

    @property
    def unused(self) -> list[int]:
        """The positions of the named columns that play no part."""
        return [at for at, name in enumerate(self.names) if name and at not in self.parts.values()]
