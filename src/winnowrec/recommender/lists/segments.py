"""Lists for visitors who are known only by their attributes, such as their country or age."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, hstack

from winnowrec.core.sparse import (
    entry_rows,
    largest_in_rows,
    ones_at,
    ones_in_rows,
    row_counts,
    scale_rows,
    take_rows,
    with_data,
)
from winnowrec.data import kinds
from winnowrec.data.attributes import ranges_of, values_of
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.ids import Ids
from winnowrec.data.kinds import TEXT, Kind
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.parts import DensePart, SparsePart
from winnowrec.recommender.parts.context import Shares
from winnowrec.recommender.query import Query

WEIGHTS = "segments"
"""The key of `info` that holds how much each column of the users table counts."""

_FEWEST, _MOST = 10, 300  # active users in a segment, and segments of a column
_ITEMS = 500  # a segment moves so many of its own favourites, and as many of everyone's
_PRIOR = 0.5  # recent likes, added to those that a segment gave and those that it was to give


class Column(NamedTuple):
    """The segments into which one column cuts the users."""

    members: csr_array
    """The table's rows by segments."""
    names: list[str]
    values: dict[str, int]
    """The segment of each value as text is compared, or -1."""
    numbers: np.ndarray
    """For numbers and times: the table's own in order, and in a second row their segments."""

    @classmethod
    def of(cls, table: Catalogue, name: str, active: np.ndarray) -> "Column":
        """Values with few `active` users share one segment, so no list gives a person away."""
        cells, kind = table.columns[name], table.kinds[name]
        measured = kind in (Kind.NUMBER, Kind.TIME)
        matrix, labels = ranges_of(cells, kind)[0] if measured else values_of(cells, kind)
        sizes = active @ matrix
        kept = np.argsort(-sizes, kind="stable")[: min(_MOST, np.count_nonzero(sizes >= _FEWEST))]
        segment = np.full(len(labels), len(kept))
        segment[kept] = np.arange(len(kept))
        rare = matrix @ (segment == len(kept)) > 0
        if np.count_nonzero(rare & active) < _FEWEST:
            segment[segment == len(kept)] = -1
        members = ones_at(entry_rows(matrix), segment[matrix.indices], (len(table), len(kept) + 1))
        names = [f"{name}={label}" for label in [*labels.take(kept).to_pylist(), "(rare values)"]]
        values = dict(zip(kinds.folded(labels).to_pylist(), segment.tolist(), strict=True))
        numbers = np.empty((2, 0))
        if measured:
            rows = np.flatnonzero(row_counts(matrix) == 1)
            own, first = np.unique(kinds.measures(cells.take(rows), kind), return_index=True)
            numbers = np.stack([own, segment[matrix.indices[matrix.indptr[rows[first]]]]])
        return cls(members, names, values, numbers[:, ~np.isnan(numbers[0])])

    def find(self, value: str, kind: Kind) -> int | None:
        """A value's segment, which for a number is that of the nearest. None if it is unknown."""
        text = pa.array([value], TEXT)
        if not self.numbers.size:
            return self.values.get(kinds.folded(text)[0].as_py())
        if np.isnan(number := kinds.measures(text, kind)[0]):
            return None
        return int(self.numbers[1, np.abs(self.numbers[0] - number).argmin()])


def recent_likes(graphs: Graphs) -> csr_array:
    """Users by items: what each like says of its user's segments. Busy users' say less."""
    events, scales = graphs.counted.trusting(), graphs.scales
    if scales is not None and scales.timed:
        events = events.with_columns(weight=events.weight / (1 + scales.age(events)) ** 2)
    likes = events.heaviest(events.liked)
    damped = scale_rows(likes, np.maximum(likes.sum(axis=1), 1) ** -0.5)
    return with_data(damped, damped.data * np.float32(likes.sum() / (damped.sum() or 1)))


def lifts(members: csr_array, likes: csr_array) -> csr_array:
    """Segments by items: by what share a segment likes an item more than all users do, or less."""
    found, overall = csr_array(members.T @ likes), likes.sum(axis=0)
    height, top = found.shape[0], np.argsort(-overall, kind="stable")[:_ITEMS]
    everyones = ones_in_rows([np.sort(top)] * height, found.shape[1])
    moved = csr_array(largest_in_rows(found, _ITEMS) + everyones)
    row, item = entry_rows(moved), moved.indices
    expected = found.sum(axis=1)[row] * overall[item] / (overall.sum() or 1)
    ratio = (found[row, item] + _PRIOR) / (expected + _PRIOR)
    return with_data(moved, (ratio - 1).astype(np.float32))


@dataclass(frozen=True, eq=False, kw_only=True)
class Lifts(SparsePart):
    """What the user's segments add to a visitor's score, which is `scale`, or take from it."""

    links: csr_array
    names: list[str]

    def votes(self, query: Query) -> csr_array:
        if query.segments is None:
            return csr_array((len(query), len(self.names)), dtype=np.float32)
        return scale_rows(query.segments, self.strength(query))

    def rows(self, graphs: Graphs) -> csr_array:
        return self.links

    def explain(self, shares: Shares) -> None:
        assert self.scale is not None
        votes = self.votes(shares.query)
        own = take_rows(self.links, votes.indices)[:, [shares.item]].toarray()[:, 0]
        for at, value in zip(votes.indices, votes.data * own, strict=True):
            shares.of_attributes[self.names[at]] += float(value * self.scale[shares.item])


@dataclass(frozen=True, eq=False)
class Segments:
    """Counted on first use. A model file holds only the table and the columns' weights."""

    table: Catalogue
    users: Ids
    graphs: Graphs
    weights: Mapping[str, float]
    """Those of the columns that count."""

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each of the model's users, or -1."""
        return self.table.ids.find(self.users.labels)

    @cached_property
    def columns(self) -> dict[str, Column]:
        liking = self.rows[row_counts(self.graphs.counted.matrix) > 0]
        active = np.isin(np.arange(len(self.table)), liking)
        return {name: Column.of(self.table, name, active) for name in self.weights}

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each column's segments lie among all."""
        ends = accumulate((len(column.names) for column in self.columns.values()), initial=0)
        return {name: slice(*span) for name, span in zip(self.columns, pairwise(ends), strict=True)}

    @cached_property
    def members(self) -> csr_array:
        """The table's rows by segments."""
        return csr_array(hstack([column.members for column in self.columns.values()], "csr"))

    @cached_property
    def _lifts(self) -> Lifts:
        names = [column.names for column in self.columns.values()]
        found = lifts(take_rows(self.members, self.rows), recent_likes(self.graphs))
        weights = np.repeat([*self.weights.values()], [*map(len, names)])
        return Lifts(links=scale_rows(found, weights), names=[n for own in names for n in own])

    def part(self, visitors: DensePart) -> Lifts:
        """The term that is added to that of all visitors."""
        weighting = visitors.weighting._replace(scale=visitors.item_vectors[:, 0], trend=None)
        return replace(self._lifts, **weighting._asdict())

    def of(self, labels: Iterable[object]) -> csr_array:
        """These users by segments, as the table has them."""
        return take_rows(self.members, self.table.ids.find(labels))

    def told(
        self, stored: csr_array, given: Mapping[str, list[str]]
    ) -> tuple[csr_array, list[str]]:
        """`of`, with these columns' values in place of each user's own. Also the unknown values."""
        own, kept, unknown = [], np.ones(stored.shape[1], bool), []
        for name, column in self.columns.items():
            kept[self.spans[name]] = name not in given
            for value in given.get(name, ()):
                if (found := column.find(value, self.table.kinds[name])) is None:
                    unknown.append(f"{name}={value}")
                elif found >= 0:
                    own.append(self.spans[name].start + found)
        rows = np.split(stored.indices, stored.indptr[1:-1])
        rows = [np.union1d(row[kept[row]], np.array(own, np.int32)) for row in rows]
        return ones_in_rows(rows, len(kept)), unknown
