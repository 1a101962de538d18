"""Questions about an events table whose values contradict what its columns' names suggest."""

import re

import pyarrow as pa

from winnowrec.core.errors import DataError
from winnowrec.data.io.arrays import Column, as_text, each
from winnowrec.data.io.columns import Options, flag, listed, plain_name, usual_columns
from winnowrec.data.io.headerless import DATE, EMAIL, mostly
from winnowrec.data.io.reader import TableReader
from winnowrec.data.io.times import Times

_SAMPLE_ROWS = 10_000
_MANY_ROWS = 100
_UNDONE = re.compile(r"(?i)cancel|refund|returned|^(is.?)?return$|chargeback|fail|declin|void")
_NO = re.compile(r"(?i)|0([.,]0*)?|false|no?|null|na")


def _first(column: Column) -> list[str]:
    """A column's first cells as text."""
    column = column[:_SAMPLE_ROWS]
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        return [""] * len(column)
    return each(as_text, column).fill_null("").to_numpy().tolist()


class Doubts:
    """Checks the columns that neither the caller nor a model's earlier table has chosen."""

    def __init__(self, source: TableReader, options: Options) -> None:
        self.source, self.options = source, options

    def is_guess(self, part: str) -> bool:
        source, before = self.source, self.options.recalled("events")
        if part not in source.parts or self.options.column("events", part) is not None:
            return False
        if part not in before.get("parts", ()):
            return not source.is_matrix
        return source.header and source.name(part) != before["names"][before["parts"][part]]

    def checked_columns(self) -> dict[str, Column]:
        """Each part's column, unless the ids, the rating or cancelled orders raise a question."""
        source, settled = self.source, self.options.recalled("events").get("names", ())
        new = [at for at in source.unused if source.names[at] not in settled]
        others = dict(
            zip(new, map(_first, source.read(new, _SAMPLE_ROWS) if new else []), strict=True)
        )
        for at, cells in others.items() if self.options.event_col is None else ():
            self._check_status(at, cells)
        columns = source.columns()
        for part in filter(self.is_guess, ("user", "item")):
            self._check_ids(part, _first(columns[part]), others)
        if self.is_guess("rating"):
            self._check_rating(_first(columns["rating"]), _first(columns["item"]))
        return columns

    def _ask(self, part: str, doubt: str, other: int | None = None) -> DataError:
        names, at = self.source.names, self.source.parts[part]
        answers = [f"{flag('events', part)} {names[i]!r}" for i in (other, at) if i is not None]
        if not self.source.header:
            answers = [f"{flag('events', part)} and the right column's number"]
        elif other is None and part in ("user", "item"):
            answers = [
                f"{flag('events', part)} with the right column's name, even if it is this one"
            ]
        elif other is None:
            answers.insert(0, f"{flag('events', part)} '' to do without")
        column = listed([names[at]]) if self.source.header else at + 1
        return DataError(
            f"{self.source.where}: the {part} would be column {column}, but {doubt}. "
            f"Add {', or '.join(answers)}."
        )

    def _check_ids(self, part: str, cells: list[str], others: dict[int, list[str]]) -> None:
        source, ids, rows = self.source, set(cells) - {""}, sum(map(bool, cells))
        if len(ids) > 2 * source.header and all(map(DATE.fullmatch, ids)):
            raise self._ask(part, f"it holds dates such as {listed([min(ids)])}")
        usual = {at for group in usual_columns(source.names, "events", part) for at in group}
        for at, other in others.items():
            if at in usual or (part == "user" and mostly(other, EMAIL.fullmatch)):
                # A real id recurs, and settles the other column, as a song settles its artist.
                pairs = {pair for pair in zip(cells, other, strict=True) if all(pair)}
                own, theirs = (len({pair[side] for pair in pairs}) for side in (0, 1))
                if len(pairs) > 1.2 * own or (len(ids) == rows and own > theirs):
                    raise self._ask(part, f"{listed([source.names[at]])} fits too, and differs", at)
        has_others = source.unused or "session" in source.parts
        if has_others and source.header and rows >= _MANY_ROWS and not self.options.earlier:
            if len(ids) == rows:
                raise self._ask(part, "no value occurs twice, as if it numbered the rows")
            is_word = not re.search(rf"(?i)^{part}$|id\b", source.name(part))
            if part == "user" and is_word and len(ids) <= 5:
                raise self._ask(part, f"it holds only {listed(sorted(ids))}")

    def _check_rating(self, values: list[str], items: list[str]) -> None:
        name = plain_name(self.source.name("rating"))
        if name == "weight" and any(re.fullmatch(r"0([.,]0*)?", value) for value in values):
            raise self._ask("rating", "it holds zeros, which would count as rejections")
        # Users may agree on whole stars or on a quantity, but not on 4.3.
        is_average = any(re.fullmatch(r"\d[.,](?![05]0*$)\d+", value) for value in set(values))
        if name in ("weight", "score", "count") or is_average:
            distinct, pairs = len(set(items)), len(set(zip(items, values, strict=True)))
            if pairs == distinct <= len(items) / 1.5 and len(set(values)) > 1:
                raise self._ask("rating", "each item has one value, as if it described the item")

    def _check_status(self, at: int, cells: list[str]) -> None:
        name, values = self.source.names[at], set(cells) - {""}
        is_status = re.search(r"(?i)status|state", name) and len(values) <= 30
        if is_status and len(cells) == _SAMPLE_ROWS:
            values = set(each(as_text, self.source.read([at])[0]).unique().drop_null().to_pylist())
        # Under another name, only a word such as `cancelled` alone is evidence.
        undone = [
            v for v in values if _UNDONE.search(v) and (is_status or re.fullmatch(r"\w+ed", v))
        ]
        # A column such as `is_returned` or `cancelled_at` marks some rows and not the others.
        is_mark = _UNDONE.search(name) and len({bool(_NO.fullmatch(cell)) for cell in cells}) == 2
        if not (is_mark or (undone and len(values) <= 30)):
            return
        advice = f"Add --event-col {name!r}, with --goal for each value that is a sale"
        if is_mark and (len(values) > 2 or "" in cells):
            advice = "Delete those rows, or give them a type such as 'return' in an event column"
        raise DataError(
            f"{self.source.where}: column {listed([name])} holds {listed(sorted(values), 6)}, so "
            f"some rows may be no sales. {advice}. To pass over it, name the column of event "
            "types, or add --event-col '' if there is none."
        )

    def check_times(self, times: Times, found: bool) -> None:
        """Ask if the time column holds no dates, and may be a duration or has a rival."""
        source = self.source
        if not self.is_guess("time") or (found and times.dated):
            return
        groups = usual_columns(source.names, "events", "time")
        rival = next((at for group in groups for at in group if at in source.unused), None)
        is_vague = plain_name(source.name("time")) == "time" and "dated" not in self.options.earlier
        is_counter = len(times.seconds) >= 10 and (times.seconds[1:] >= times.seconds[:-1]).all()
        if rival is not None or (found and is_vague and source.header and not is_counter):
            raise self._ask("time", "it holds no dates, and may say how long and not when", rival)
