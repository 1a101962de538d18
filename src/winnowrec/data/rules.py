"""The rules that turn rows into edges: filters, merged repeats and the k-core."""

import math
import warnings
from dataclasses import replace

import numpy as np

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.core.sparse import firsts, key_pairs, pair_keys
from winnowrec.data.edges import Edges
from winnowrec.data.interactions import Interactions
from winnowrec.data.io.cells import Cells
from winnowrec.data.io.sources import TableReader
from winnowrec.data.report import Fate, RowFates, TableReport


def check_filters(min_rating: float | None, min_count: int | None) -> None:
    if min_rating is not None and not math.isfinite(min_rating):
        raise SettingsError(f"--min-rating must be a finite number, not {min_rating}.")
    if min_count is not None and not min_count >= 1:
        raise SettingsError(f"--min-count must be 1 or more, not {min_count}.")


def judge_values(table: TableReader, cells: Cells, min_rating: float | None = None) -> np.ndarray:
    """Each row's fate by its rating alone."""
    fate = np.zeros(len(cells.ids[0]), np.int8)
    if cells.value is None:
        if min_rating is not None and len(fate):
            raise DataError(
                f"{table.where} has no rating column for --min-rating. Name it with --rating-col."
            )
    elif min_rating is not None:
        fate[~(cells.value >= min_rating)] = Fate.BELOW_MIN_RATING
    elif count := np.count_nonzero(cells.value <= 0):
        fate[cells.value <= 0] = Fate.NOT_POSITIVE
        advice = " Set --min-rating to choose which rows count." * ("item" in table.parts)
        warnings.warn(
            f"{table.where}: skipped {count:,} of {len(fate):,} rows, whose "
            f"{table.names[table.parts['rating']]!r} is zero or negative.{advice}",
            WinnowWarning,
            stacklevel=2,
        )
    return fate


def merge(
    source: np.ndarray, target: np.ndarray, fate: np.ndarray, mutual: bool = False
) -> tuple[Edges, RowFates]:
    """One edge for each distinct pair among the rows that `fate` keeps, which is updated."""
    rows = np.flatnonzero(fate == Fate.KEPT).astype(np.int32)
    ends = (np.minimum(source, target), np.maximum(source, target)) if mutual else (source, target)
    keys = pair_keys(ends[0][rows], ends[1][rows])
    order = np.argsort(keys)
    keys, rows = keys[order], rows[order]
    del order
    first = firsts(keys)
    starts = np.flatnonzero(first)
    edge = np.full(len(fate), -1, np.int32)
    edge[rows] = np.cumsum(first, dtype=np.int32) - 1
    first_row = np.minimum.reduceat(rows, starts)
    fate[rows] = Fate.DUPLICATE
    if mutual:
        backward = np.flatnonzero(edge >= 0)
        backward = backward[source[backward] != source[first_row[edge[backward]]]]
        fate[backward[np.unique(edge[backward], return_index=True)[1]]] = Fate.REVERSE
    fate[first_row] = Fate.KEPT
    return Edges(*key_pairs(keys[starts]), first_row + 1), RowFates(edge, fate)


def with_columns(
    edges: Edges, rows: RowFates, cells: Cells, shape: tuple[int, int]
) -> Interactions:
    """The pairs as interactions, each with the highest rating and earliest time of its rows."""
    used, columns = rows.edge >= 0, {"row": edges.row}
    for name, values, best in (("rating", cells.value, np.fmax), ("time", cells.time, np.fmin)):
        if values is not None:
            columns[name] = np.full(len(edges), np.nan)
            best.at(columns[name], rows.edge[used], values[used])
    return Interactions.of(edges.source, edges.target, shape, **columns)


def k_core(edges: Edges, rows: RowFates, minimum: int) -> tuple[Edges, RowFates]:
    """Drop users and items with under `minimum` interactions, until none is left to drop."""
    kept = np.zeros(len(edges), bool)
    kept[_core(edges, minimum)] = True
    position = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)
    edge = position[rows.edge]
    rows.fate[(edge < 0) & (rows.edge >= 0)] = Fate.BELOW_MIN_COUNT
    return edges.select(kept), replace(rows, edge=edge)


def _core(edges: Edges, minimum: int) -> np.ndarray:
    """Peel from the nodes that just fell short, so that a long chain costs no repeated passes."""
    users = int(edges.source.max(initial=0)) + 1
    ends = np.concatenate([edges.source, edges.target + users])
    degree = np.bincount(ends)
    size, by_node = degree.copy(), np.argsort(ends)
    start = np.cumsum(size) - size
    alive = degree >= minimum
    falling = np.flatnonzero(~alive)
    while len(falling):
        sizes = size[falling]
        at = np.repeat(start[falling] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        others, lost = np.unique(ends[by_node[at] - len(edges)], return_counts=True)
        degree[others] -= lost
        falling = others[alive[others] & (degree[others] < minimum)]
        alive[falling] = False
    return alive[edges.source] & alive[edges.target + users]


def table_report(
    table: TableReader, rows: RowFates, ratings: np.ndarray | None = None
) -> TableReport:
    counts = np.bincount(rows.fate, minlength=len(Fate))
    by_fate: dict = {fate.name.lower(): int(counts[fate]) for fate in Fate}
    return TableReport(
        name=table.where,
        rows=len(rows.fate),
        columns={part: table.names[at] for part, at in table.parts.items()},
        header=table.header,
        unrated=0 if ratings is None else int(np.isnan(ratings).sum()),
        empty_rows=table.empty_rows,
        title_lines=table.title_lines,
        time_problem=table.time_problem,
        **by_fate,
    )
