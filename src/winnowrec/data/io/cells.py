"""The ids, ratings, times and event types in a table's cells."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError, WinnowWarning
from winnowrec.data.ids import decoded, ids_text
from winnowrec.data.io.columns import Options, flag, id_parts, listed, plain_name
from winnowrec.data.io.headerless import DATE
from winnowrec.data.io.limits import check_limit
from winnowrec.data.io.numbers import Place, read_numbers
from winnowrec.data.io.sources import TableReader
from winnowrec.data.io.times import TimeParser, Times
from winnowrec.data.roles import MAX_TYPES, coded_types, usual_role

_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|sum|average)( ?\(.*\)| rows?)?:?", re.IGNORECASE)


@dataclass
class Cells:
    """What a table says, one entry for each data row."""

    ids: list[pa.ChunkedArray]
    """The user of an event may be null."""
    integer: list[bool]
    rating: np.ndarray | None = None
    order: np.ndarray | None = None
    times: Times | None = None
    event: np.ndarray | None = None
    """Positions in `types`, or -1."""
    types: tuple[str, ...] = ()


def read_cells(source: TableReader, kind: str, options: Options) -> Cells:
    """Read the columns in use. A time or type column that turns out to be none leaves `source`."""
    names = id_parts(kind)
    read: dict[str, list] = {part: [] for part in source.parts}
    integer = dict.fromkeys(names, True)
    clock, last = TimeParser(options.date_format, options.earlier), 0
    for columns, numbers in source.blocks(list(source.parts.values())):
        if not len(numbers):
            continue
        last = numbers[-1]
        for part, column in zip(source.parts, columns, strict=True):
            column = decoded(column)
            if part not in source.samples:
                _keep_sample(source, part, column)

            def place(at: int, numbers: np.ndarray = numbers, part: str = part) -> str:
                return source.place(numbers[at], part)

            if part in names:
                read[part].append(_ids(column, place, optional=(kind, part) == ("events", "user")))
                integer[part] &= _is_number(column.type) or column.null_count == len(column)
            elif part == "time":
                clock.add(column, place)
            elif part == "event":
                read[part].append(ids_text(column).fill_null("").dictionary_encode())
            else:
                advice = "Correct it."
                if kind == "events":
                    advice = (
                        f"Correct it, or name another column with {flag(kind, part)} ('' for none)."
                    )
                read[part].append(read_numbers(column, place, source.separator, advice))
    ids = [pa.chunked_array(read[part], pa.string()) for part in names]
    if source.separator and last and len(ids) == 2:
        _refuse_totals(source, names, ids, last)
    if kind == "events":
        _refuse_dates(source, ids, options)
    cells = Cells(ids, list(integer.values()))
    for part in ("rating", "order"):
        if read.get(part):
            setattr(cells, part, np.concatenate(read.pop(part)))
    if last and "time" in source.parts:
        named = options.time_col is not None or "time" in source.recalled
        cells.times = _times(source, clock.finish(), named)
    if read.get("event"):
        _add_types(source, cells, read["event"], options)
    return cells


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_decimal(kind) or kind == pa.float64()


def _keep_sample(source: TableReader, part: str, column: pa.Array) -> None:
    some = column[:100]
    for value in (some.cast(pa.string()) if pa.types.is_temporal(some.type) else some).to_pylist():
        if value not in (None, "") and value == value:
            source.samples[part] = str(value)[:60]
            return


def _ids(column: pa.Array, place: Place, optional: bool) -> pa.Array:
    ids = ids_text(column)
    sizes = pc.binary_length(ids).fill_null(0).to_numpy()
    if not sizes.all():
        missing = pc.or_(column.is_null(nan_is_null=True), pc.equal(ids, "").fill_null(False))
        missing = missing.to_numpy(zero_copy_only=False)
        if (inexact := (sizes == 0) & ~missing).any():
            at = int(inexact.argmax())
            raise DataError(
                f"{place(at)}: {listed([column[at].as_py()])} is not an exact id. "
                "Store ids as text or integers."
            )
        if not optional:
            at = int(missing.argmax())
            raise DataError(f"{place(at)}: the id is missing. Fill it in or delete the row.")
        ids = pc.if_else(missing, None, ids)
    check_limit(place(int(sizes.argmax())), "bytes in an id", sizes.max())
    return ids


def _refuse_totals(
    source: TableReader, parts: list[str], ids: list[pa.ChunkedArray], last_line: int
) -> None:
    for part, column in zip(parts, ids, strict=True):
        final = column[-1].as_py() or ""
        if _TOTAL.fullmatch(final) and 0 < pc.index(column, final).as_py() == len(column) - 1:
            raise DataError(
                f"{source.place(last_line, part)}: {final!r} looks like a row of totals. "
                "Delete the line or, if it is data, move it further up."
            )


def _refuse_dates(source: TableReader, ids: list[pa.ChunkedArray], options: Options) -> None:
    for part, column in zip(id_parts("events"), ids, strict=True):
        if options.column("events", part) is not None or part in source.recalled:
            continue
        sample = column[:100].drop_null().unique().to_pylist()
        if len(sample) > 2 * source.header and all(map(DATE.fullmatch, sample)):
            raise DataError(
                f"{source.where}: column {source.parts[part] + 1} holds dates such as "
                f"{listed(sample[:1])}, but would be the {part}s. Give the {part} column's name or "
                f"number with {flag('events', part)}, even if it is this one."
            )


def _times(source: TableReader, times: Times, named: bool) -> Times | None:
    """The times, unless the column holds none."""
    if not np.isnan(times.seconds).all():
        if times.problem:
            message = f"{times.unreadable:,} of the times cannot be read. {times.problem}"
            warnings.warn(message, WinnowWarning, stacklevel=2)
        return times
    if named and times.problem:
        raise DataError(times.problem)
    name = source.names[source.parts.pop("time")]
    source.time_problem = times.problem or f"Each {listed([name])} is missing or absurd."
    return None


def _add_types(source: TableReader, cells: Cells, blocks: list[pa.Array], options: Options) -> None:
    coded = pa.chunked_array(blocks).unify_dictionaries().combine_chunks()
    name = source.names[source.parts["event"]]
    asked = options.event_col is not None or bool(options.goal) or "event" in source.recalled
    if len(coded.dictionary) > MAX_TYPES:
        if asked:
            raise DataError(
                f"{source.where}: column {listed([name])} has over {MAX_TYPES} different values, "
                "too many for event types. Name another with --event-col ('' for none)."
            )
    else:
        types, codes = coded_types(coded.dictionary.to_pylist())
        # A column called only `type` may as well describe the item.
        known = asked or plain_name(name) != "type" or any(usual_role(t) is not None for t in types)
        if types and known:
            cells.types, cells.event = types, codes[coded.indices.to_numpy()]
            return
    del source.parts["event"]
