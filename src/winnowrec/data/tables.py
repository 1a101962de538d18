"""One events table or social table on its way from cells to positions, and its report."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError, WinnowWarning
from winnowrec.data import roles, rules
from winnowrec.data.edges import Edges
from winnowrec.data.ids import VISITOR, Ids, encode, ids_text, session_hash, whole_spelling
from winnowrec.data.interactions import SIGNAL, Interactions, Role
from winnowrec.data.io.arrays import Column, as_text, each
from winnowrec.data.io.cells import holds_numbers, read_id_cells, refuse_totals
from winnowrec.data.io.columns import (
    Options,
    flag,
    id_parts,
    is_amount,
    listed,
    plain_name,
    signal_columns,
)
from winnowrec.data.io.doubts import Doubts
from winnowrec.data.io.numbers import read_numbers
from winnowrec.data.io.sources import open_source
from winnowrec.data.io.times import read_times
from winnowrec.data.placeholders import find_placeholders, stands_for_nothing
from winnowrec.data.report import Fate, RowFates, TableReport

_FATE_OF_ROLE = np.array([Fate.KEPT, Fate.KEPT, Fate.SHOWN, Fate.REJECTED], np.int8)


def _stamp(table: object) -> tuple[int, int] | None:
    if isinstance(table, Path) and table.exists():
        return table.stat().st_size, table.stat().st_mtime_ns
    return None


@dataclass(frozen=True)
class Origin:
    """A table that was read: enough to read it again, and what became of its rows."""

    table: Any
    stamp: tuple[int, int] | None
    options: Options
    rows: RowFates
    report: TableReport

    def check_unchanged(self) -> None:
        if _stamp(self.table) != self.stamp:
            raise DataError(f"{self.table} has changed since it was read. Start again.")


class _Table:
    """A table that is being read. `fate` has an entry for each data row.

    A table that is not `whole`, such as a history, is too short to show which ids are placeholders.
    """

    rows: RowFates

    def __init__(self, table: Any, kind: str, options: Options, whole: bool) -> None:
        self.table, self.kind, self.options, self.whole = table, kind, options, whole
        self.source = open_source(table, kind, options)
        self.facts: dict[str, Any] = {}
        """Fields of the report."""
        self.placeholders = dict(options.earlier.get("placeholders", {}))

    def _take_ids(self, cells: dict[str, Column]) -> dict[str, Column]:
        """Set `ids`, and give the columns of the other parts, if they have rows."""
        source = self.source
        self.samples = {part: _example(column) for part, column in cells.items()}
        self.fate, self.ids, self.integer = np.zeros(len(cells["user"]), np.int8), [], []
        for part in id_parts(self.kind):
            self.integer.append(holds_numbers(column := cells.pop(part)))
            optional = (self.kind, part) == ("events", "user")
            self.ids.append(read_id_cells(column, source.cell_of(part), optional))
            if source.separator and len(column):
                refuse_totals(self.ids[-1], source.cell_of(part))
        return cells if len(self.fate) else {}

    def _numbers(self, part: str, column: Column) -> np.ndarray:
        other = f", or name another column with {flag('events', part)} ('' for none)"
        advice = f"Correct it{other * (self.kind == 'events')}."
        return read_numbers(column, self.source.cell_of(part), self.source.separator, advice)

    def _is_placeholder(
        self, part: str, ids: Ids, rows: np.ndarray, outcome: str = "are skipped"
    ) -> np.ndarray:
        """Marks the rows whose id stands for nobody, by this table or by an earlier one."""
        found = self.placeholders.get(part, []) if len(ids) > 1 else []
        if self.whole and not self.source.is_matrix:
            zero = part == "user" and not self.options.recalled("events")
            found = sorted({*found, *find_placeholders(ids, rows, zero)})
        marked = np.isin(rows, np.flatnonzero(ids.labels.isin(found)))
        if not marked.any():
            return marked
        self.placeholders[part], labels = found, ids.labels[np.unique(rows[marked])].tolist()
        self.facts["placeholders"] = [*self.facts.get("placeholders", ()), *labels]
        self._warn(f"{listed(labels)} stands for no {part}, so its rows {outcome}.")
        return marked

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self.source.where}: {message}", WinnowWarning, stacklevel=3)

    def _warn_of_zeros(self, outcome: str) -> None:
        if count := np.count_nonzero(self.fate == Fate.NOT_POSITIVE):
            self._warn(
                f"in {count:,} of {len(self.fate):,} rows, {listed([self.source.name('rating')])} "
                f"is zero or negative. {outcome}"
            )

    def layout(self) -> dict[str, Any]:
        """Which column played which part, as `Options.recalled` gives it back."""
        source = self.source
        return {"names": source.names, "header": source.header, "parts": dict(source.parts)}

    def report(self) -> TableReport:
        source, counts = self.source, np.bincount(self.fate, minlength=len(Fate))
        self.facts |= {fate.name.lower(): int(counts[fate]) for fate in Fate}
        return TableReport(
            name=source.where,
            rows=len(self.fate),
            columns={part: source.name(part) for part in source.parts},
            header=source.header,
            samples={part: self.samples[part] for part in source.parts if self.samples[part]},
            unused=[source.names[at] for at in source.unused],
            empty_rows=source.empty_rows,
            title_lines=source.title_lines,
            **self.facts,
        )

    def origin(self) -> Origin:
        table = getattr(self.source, "table", self.table)  # a lazy table is computed only once
        if isinstance(table, str | os.PathLike):
            table = Path(table).absolute()
        elif isinstance(table, pd.DataFrame):
            table = table.copy(deep=False)
        return Origin(table, _stamp(table), self.options, self.rows, self.report())


def _example(column: Column) -> str:
    return next(filter(None, each(as_text, column[:100]).to_pylist()), "")[:60]


class TieTable(_Table):
    """A table of who knows whom."""

    distrust: Interactions
    """The rows whose value is zero or less, once `merged` has run."""

    def __init__(self, table: Any, options: Options, whole: bool = True) -> None:
        super().__init__(table, "social", options, whole)
        if "rating" in (cells := self._take_ids(self.source.columns())):
            self.fate[self._numbers("rating", cells["rating"]) <= 0] = Fate.NOT_POSITIVE
            self._warn_of_zeros("They are not ties.")

    def merged(self, users: Ids, user: np.ndarray, friend: np.ndarray, mutual: bool) -> Edges:
        """The distinct ties, given the positions of each row's two users."""
        self.fate[user == friend] = Fate.SELF_LINK
        nobody = self._is_placeholder("user", users, np.append(user, friend))
        self.fate[nobody.reshape(2, -1).any(axis=0)] = Fate.NO_USER
        ties, self.rows = rules.merge_ties(user, friend, self.fate, mutual)
        against = self.fate == Fate.NOT_POSITIVE
        self.distrust = Interactions.of(user[against], friend[against], (len(users),) * 2)
        return ties


class EventTable(_Table):
    """A table of who did what with which item. `strict` is as for `read_pairs`."""

    def __init__(
        self, table: Any, options: Options, strict: bool = False, whole: bool = True
    ) -> None:
        super().__init__(table, "events", options, whole)
        self.rules = options.rules
        """What will be the data set's `reading`."""
        self.columns: dict[str, np.ndarray] = {}
        doubts = Doubts(self.source, options)
        cells = self._take_ids(doubts.checked_columns())
        for part in cells.keys() & {"rating", "order"}:
            self.columns[part] = self._numbers(part, cells.pop(part))
        if "session" in cells:
            self._read_sessions(cells.pop("session"), doubts)
        self._read_signals()
        if "time" in cells:
            self._read_times(cells.pop("time"), doubts)
        role = self._read_types(cells.pop("event"), doubts) if "event" in cells else None
        self.rules["amounts"] = "rating" in self.columns and is_amount(self.source.name("rating"))
        if "rating" not in self.columns:
            self.rules["min_rating"] = None
        if len(self.fate):
            self._check_columns(strict)
            self._judge(role)

    def _read_sessions(self, column: Column, doubts: Doubts) -> None:
        """Hash the sessions' ids, and make a visitor of each session's rows without a user."""
        try:
            ids = read_id_cells(column, self.source.cell_of("session"), optional=True)
        except DataError:
            if not doubts.is_guess("session"):
                raise
            del self.source.parts["session"]
            return
        with warnings.catch_warnings(action="ignore", category=WinnowWarning):
            sessions, (session,) = encode([ids], False)
            users, (user,) = encode(self.ids[:1], False)
            # These words name no session, however few their rows.
            named = np.append(~stands_for_nothing(sessions), False)[session]
        labels = [whole_spelling(label) for label in sessions.labels.tolist()]
        hashes = np.array([*map(session_hash, labels), -1], np.int32)
        self.columns["session"] = np.where(named, hashes[session], np.int32(-1))
        outcome = "are anonymous visitors' where they have a session, and else skipped"
        nobody = (user < 0) | self._is_placeholder("user", users, user, outcome)
        if nobody.any():
            visitors = pa.array([VISITOR + label for label in labels], pa.string())
            own = visitors.take(pa.array(session, mask=~named))
            self.ids[0] = pc.if_else(nobody, own, self.ids[0])
            self.facts["anonymous"] = int((nobody & named).sum())

    def _read_signals(self) -> None:
        """A column that only has a signal's usual name is passed over if it holds no numbers."""
        source, options = self.source, self.options
        found = signal_columns(source.where, source.names, source.unused, options)
        guessed, read = options.signal_col is None and "signals" not in self.rules, []
        for (name, at), column in zip(
            found.items(), source.read([*found.values()]) if found else (), strict=True
        ):
            source.parts[part := SIGNAL + name] = at
            try:
                advice = "Correct it, or name the signals with --signal-col ('' for none)."
                self.columns[part] = read_numbers(
                    column, source.cell_of(part), source.separator, advice
                )
            except DataError:
                if not guessed:
                    raise
                del source.parts[part]
            else:
                self.samples[part] = _example(column)
                read.append(name)
        if read and "tables" not in self.rules:
            self.rules["signals"] = read

    def _read_times(self, column: Column, doubts: Doubts) -> None:
        """A column that turns out to hold no times leaves `source.parts`."""
        times = read_times(column, self.source.cell_of("time"), self.rules)
        missing = int(np.isnan(times.seconds).sum())
        doubts.check_times(times, found := missing < len(column))
        advice = "Give its form with --date-format, as in --date-format '%d/%m/%Y %H:%M'."
        problem = times.problem and f"{times.problem} {advice}"
        if not found:
            if problem and not doubts.is_guess("time"):
                raise DataError(problem)
            name = self.source.names[self.source.parts.pop("time")]
            self.facts["time_problem"] = problem or f"Each {listed([name])} is missing or absurd."
            return
        if problem:
            message = f"{times.unreadable:,} of the times cannot be read. {problem}"
            warnings.warn(message, WinnowWarning, stacklevel=2)
        self.columns["time"] = times.seconds
        self.rules |= {"day_first": times.day_first, "dated": times.dated}
        self.facts |= {"untimed": missing - times.absurd, "absurd_time": times.absurd}
        if len(column) > 1:
            self.facts["time_span"] = tuple(
                str(np.datetime64(int(t), "s")).replace("T", " ") if times.dated else f"{t:.15g}"
                for t in (np.nanmin(times.seconds), np.nanmax(times.seconds))
            )

    def _read_types(self, column: Column, doubts: Doubts) -> np.ndarray | None:
        """Each row's role. A column that turns out to hold no types leaves `source.parts`."""
        source, options, name = self.source, self.options, self.source.name("event")
        coded = each(ids_text, column).fill_null("").dictionary_encode().combine_chunks()
        values, row = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        # A column called only `type` may as well describe the item.
        is_vague = plain_name(name) == "type" and not (options.goals or options.role)
        is_vague = is_vague and doubts.is_guess("event")
        if not any(values) or (is_vague and set(map(roles.usual_role, values)) == {None}):
            del source.parts["event"]
            return None
        if len(values) > roles.MAX_TYPES:
            raise DataError(
                f"{source.where}: column {listed([name])} has over {roles.MAX_TYPES} different "
                "values, too many for event types. Name another with --event-col ('' for none)."
            )
        own = roles.distinct_types(values)
        event = roles.positions_among(values, own)[row]
        types = self.rules["event_types"] = list(options.earlier.get("event_types", own))
        if options.goals or "goal" not in options.earlier:
            every = roles.distinct_types([*types, *own]) if types != own else own
            self.rules["goal"] = roles.choose_goal(source.where, every, options.goals, self.rules)
        if len(types) > 1:
            self.columns["event"] = roles.positions_among(values, types)[row]
        role, unknown = roles.type_roles(own, self.rules)
        self.fate = np.where(unknown, np.int8(Fate.UNKNOWN_TYPE), _FATE_OF_ROLE[role])[event]
        if odd := [own[at] for at in np.flatnonzero(unknown)]:
            self._warn(
                f"events of the type {listed(odd)} count as no likes, since their meaning is "
                "unknown. Give each its role with --role TYPE=taken, interest, shown or rejected."
            )
        counts = np.bincount(event[event >= 0], minlength=len(own)).tolist()
        self.facts |= {
            "event_types": dict(zip(own, counts, strict=True)),
            "goal": self.rules["goal"],
        }
        return role[event]

    def _check_columns(self, strict: bool) -> None:
        """Refuse an option, or a rule of the model, that has no column to act on."""
        options, source = self.options, self.source
        present = {*source.parts, *["time"] * ("time_problem" in self.facts)}
        for given, name, part in (
            (options.min_rating is not None, "--min-rating", "rating"),
            (options.goals, "--goal", "event"),
            (options.role and options.event_col != "", "--role", "event"),
            (options.date_format, "--date-format", "time"),
        ):
            if given and part not in present:
                raise DataError(
                    f"{source.where} has no {part} column for {name}. Name it with "
                    f"{flag('events', part)}."
                )
        before, unused = options.recalled("events"), {source.names[at] for at in source.unused}
        rules_need = {
            "rating": options.earlier.get("min_rating") is not None,
            "event": len(options.earlier.get("event_types", ())) > 1,
        }
        # A column that the model's table did not have may be one of its own, renamed.
        renamed = strict and source.header and unused - set(before.get("names", ()))
        for part in (p for p in before.get("parts", ()) if not p.startswith((SIGNAL, "session"))):
            needed = renamed or (rules_need.get(part) and (strict or unused))
            if needed and part not in present and options.column("events", part) is None:
                name = flag("events", part)
                raise DataError(
                    f"{source.where} has no {part} column, but the model's table had one. Name it "
                    f"with {name}, or add {name} '' to do without"
                    + (" and count every row as a like." if rules_need.get(part) else ".")
                )

    def _judge(self, by_type: np.ndarray | None) -> None:
        """Give each row its role, and its fate if it is no like."""
        role = np.zeros(len(self.fate), np.int8) if by_type is None else by_type
        if (rating := self.columns.get("rating")) is not None:
            source, settled = self.source, "tables" in self.rules or "bad_rating" in self.rules
            if not settled and self.rules["min_rating"] is None and not source.is_matrix:
                name, opinions = (
                    source.name("rating") * source.header,
                    rating[role <= Role.INTEREST],
                )
                self.rules["bad_rating"] = roles.bad_rating(source.where, name, opinions)
            low = roles.apply_ratings(role, rating, self.rules)
            if self.rules["min_rating"] is None:
                self.fate[low] = np.where(rating[low] > 0, Fate.BAD_RATING, Fate.NOT_POSITIVE)
                self._warn_of_zeros("They count as rejections. --min-rating moves that line.")
            else:
                unrated = np.isnan(rating) & (by_type is None)  # no like, and no rejection either
                role[unrated], self.fate[low | unrated] = Role.SHOWN, Fate.BELOW_MIN_RATING
        if role.any():
            self.columns["role"] = role

    def gathered(
        self, users: Ids, user: np.ndarray, min_count: int | None = None
    ) -> tuple[Ids, Interactions]:
        """The items and the events, given the position of each row's user."""
        fate, (items, (item,)) = self.fate, encode(self.ids[1:], self.integer[1])
        self.ids.clear()  # the text is most of the memory
        pa.default_memory_pool().release_unused()
        fate[self._is_placeholder("item", items, item)] = Fate.NO_ITEM
        fate[(user < 0) | self._is_placeholder("user", users, user)] = Fate.NO_USER
        user[(fate == Fate.NO_USER) | (fate == Fate.NO_ITEM)] = -1
        events = rules.gather(user, item, self.columns, fate, (len(users), len(items)))
        if min_count:
            has_user, has_item = rules.k_core(events, min_count)
            liked = (fate == Fate.KEPT) | (fate == Fate.DUPLICATE)
            fate[liked & ~(has_user[user] & has_item[item])] = Fate.BELOW_MIN_COUNT
            events = events.select(has_user[events.user] & has_item[events.item])
        self.rows = rules.row_fates(events, user, item, fate)
        if events.rating is not None and "event" not in self.source.parts:
            self.facts["unrated"] = int((np.isnan(events.rating) & events.liked).sum())
        return items, events

    def reading(self) -> dict[str, Any]:
        """How the table was read, as plain JSON values."""
        tables = {**self.options.earlier.get("tables", {}), "events": self.layout()}
        return {**self.rules, "tables": tables, "placeholders": self.placeholders}
