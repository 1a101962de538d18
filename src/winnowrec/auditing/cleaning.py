"""Which rows of the user's own tables the cleaned tables leave out, and why."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from winnowrec.auditing.findings import CHANCE, Flags
from winnowrec.data import Dataset, Fate, RowFates, Rows


@dataclass(frozen=True, eq=False)
class Cleaning:
    """The "events" or "social" table, row by row. It is read again only if its cells are needed."""

    data: Dataset
    table: str
    fates: RowFates
    flags: Flags
    account_kind: np.ndarray
    with_chance: bool
    """Whether the rows that merely look random are left out too."""

    @cached_property
    def source(self) -> Rows:
        return self.data.source_table(self.table)

    @cached_property
    def first_row(self) -> np.ndarray:
        """For a duplicate, the row that it repeats, from 1. For any other row, 0.

        The reader marks rows that agree in the columns that it uses, time included. A duplicate
        must agree in all the others too.
        """
        result = np.zeros(len(self.fates.fate), np.int32)
        marked = self.fates.fate == Fate.DUPLICATE
        if marked.any():
            edge = self.fates.edge  # -1 for a row that is no like
            rows = np.flatnonzero(np.isin(edge, edge[marked]) | (edge < 0))
            first = rows[_first_equal(self.source.frame.iloc[rows])]
            result[rows] = (first + 1) * (marked[rows] & (first < rows))
        return result

    @cached_property
    def faulty(self) -> np.ndarray:
        """Marks the duplicates and self-links."""
        return (self.first_row > 0) | (self.fates.fate == Fate.SELF_LINK)

    @cached_property
    def kind(self) -> np.ndarray:
        """Each row's kind of noise. A faulty row has none, so that no row is counted twice.

        A flagged account loses every row, also its dislikes, with which it may bury an item.
        """
        kind = np.append(self.flags.kind, np.int8(0))[self.fates.edge]
        if self.account_kind.any() and len(others := np.flatnonzero(self.fates.edge < 0)):
            kind[others] = np.append(self.account_kind, np.int8(0))[self.users_at(others)]
        kind[self.faulty] = 0
        return kind

    def users_at(self, rows: np.ndarray) -> np.ndarray:
        """The position of the user that each of these rows starts with, or -1."""
        codes, ids = pd.factorize(self.source.frame[self.source.id_columns[0]].iloc[rows])
        return np.append(self.data.users.find(ids), -1)[codes]

    @property
    def removed(self) -> np.ndarray:
        return self.faulty | (self.kind > (0 if self.with_chance else CHANCE))

    def cleaned(self) -> pd.DataFrame:
        return self.source.frame[~self.removed].reset_index(drop=True)

    def faults(self) -> pd.DataFrame:
        rows = np.flatnonzero(self.faulty)
        ends = [np.empty(0, object)] * 2
        if len(rows):
            frame = self.source.frame
            ends = [frame[name].iloc[rows].to_numpy(object) for name in self.source.id_columns]
        first = self.first_row[rows].astype(np.int64)
        return pd.DataFrame(
            {
                "table": self.table,
                "row": rows + 1,
                "user": ends[0],
                "target": ends[1],
                "fault": np.where(first > 0, "duplicate", "self-link"),
                "first_row": pd.arrays.IntegerArray(first, first == 0),
            }
        )


def _first_equal(frame: pd.DataFrame) -> np.ndarray:
    """For each row, the position of the first row that equals it in every cell."""
    codes = []
    for _, column in frame.items():
        # A cell may hold a list or a record, which has no hash.
        codes.append(pd.factorize(column.map(_text) if column.dtype == object else column)[0])
    _, first, group = np.unique(np.stack(codes, 1), axis=0, return_index=True, return_inverse=True)
    return first[group.ravel()]


def _text(cell: object) -> str:
    return repr(cell.tolist() if isinstance(cell, np.ndarray) else cell)
