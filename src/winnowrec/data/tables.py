"""One events table or social table on its way from cells to positions, and its report."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from winnowrec.core.errors import DataError, WinnowWarning
from winnowrec.data import roles, rules
from winnowrec.data.edges import Edges
from winnowrec.data.ids import Ids, encode
from winnowrec.data.interactions import Interactions, Role
from winnowrec.data.io.cells import read_cells
from winnowrec.data.io.columns import Options, flag, is_amount, listed
from winnowrec.data.io.sources import open_source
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
    """A table whose cells have been read. `fate` has an entry for each data row."""

    rows: RowFates

    def __init__(self, table: Any, kind: str, options: Options) -> None:
        self.table, self.options = table, options
        self.source = open_source(table, kind, options)
        self.cells = read_cells(self.source, kind, options)
        self.fate = np.zeros(len(self.cells.ids[0]), np.int8)

    def name(self, part: str) -> str:
        return self.source.names[self.source.parts[part]]

    def layout(self) -> dict[str, Any]:
        """Which column played which part, as `Options.recalled` gives it back."""
        source = self.source
        return {"names": source.names, "header": source.header, "parts": dict(source.parts)}

    def _unused(self) -> list[str]:
        used = set(self.source.parts.values())
        return [name for at, name in enumerate(self.source.names) if at not in used and name]

    def _warn_of_zeros(self, outcome: str) -> None:
        if count := np.count_nonzero(self.fate == Fate.NOT_POSITIVE):
            warnings.warn(
                f"{self.source.where}: in {count:,} of {len(self.fate):,} rows, "
                f"{listed([self.name('rating')])} is zero or negative. {outcome}",
                WinnowWarning,
                stacklevel=2,
            )

    def _report(self, **facts: Any) -> TableReport:
        source, counts = self.source, np.bincount(self.fate, minlength=len(Fate))
        facts |= {fate.name.lower(): int(counts[fate]) for fate in Fate}
        return TableReport(
            name=source.where,
            rows=len(self.fate),
            columns={part: self.name(part) for part in source.parts},
            header=source.header,
            samples={part: text for part, text in source.samples.items() if part in source.parts},
            unused=self._unused(),
            empty_rows=source.empty_rows,
            title_lines=source.title_lines,
            time_problem=source.time_problem,
            **facts,
        )

    def _origin(self, report: TableReport) -> Origin:
        table = getattr(self.source, "table", self.table)  # a lazy table is computed only once
        if isinstance(table, str | os.PathLike):
            table = Path(table).absolute()
        elif isinstance(table, pd.DataFrame):
            table = table.copy(deep=False)
        return Origin(table, _stamp(table), self.options, self.rows, report)


class TieTable(_Table):
    """A table of who knows whom."""

    def __init__(self, table: Any, options: Options) -> None:
        super().__init__(table, "social", options)
        if self.cells.rating is not None:
            self.fate[self.cells.rating <= 0] = Fate.NOT_POSITIVE
            self._warn_of_zeros("They are not ties.")

    def merged(self, user: np.ndarray, friend: np.ndarray, mutual: bool) -> Edges:
        """The distinct ties, given the positions of each row's two users."""
        self.fate[user == friend] = Fate.SELF_LINK
        ties, self.rows = rules.merge_ties(user, friend, self.fate, mutual)
        return ties

    def report(self) -> TableReport:
        return self._report()

    def origin(self) -> Origin:
        return self._origin(self.report())


class EventTable(_Table):
    """A table of who did what with which item. `strict` is as for `read_pairs`."""

    def __init__(self, table: Any, options: Options, strict: bool = False) -> None:
        super().__init__(table, "events", options)
        cells, earlier = self.cells, options.earlier
        self.min_rating = options.min_rating
        if self.min_rating is None and cells.rating is not None:
            self.min_rating = earlier.get("min_rating")
        self.types: list[str] = list(earlier.get("event_types", cells.types))
        self.goal: list[str] = list(earlier.get("goal", ()))
        self.columns: dict[str, np.ndarray] = {}
        self.type_counts: dict[str, int] = {}
        if len(self.fate):
            self._check_columns(strict)
            self._judge()

    def _check_columns(self, strict: bool) -> None:
        """Refuse an option, or a rule of the model, that has no column to act on."""
        options, where, parts = self.options, self.source.where, self.source.parts
        for given, name, part in (
            (options.min_rating is not None, "--min-rating", "rating"),
            (options.goals, "--goal", "event"),
            (options.date_format and not self.source.time_problem, "--date-format", "time"),
        ):
            if given and part not in parts:
                raise DataError(
                    f"{where} has no {part} column for {name}. Name it with {flag('events', part)}."
                )
        earlier, unused = options.earlier, self._unused()
        before = options.recalled("events")
        rules_need = {
            "rating": earlier.get("min_rating") is not None,
            "event": len(earlier.get("event_types", ())) > 1,
        }
        # A column that the model's table did not have may be one of its own, renamed.
        renamed = strict and self.source.header and set(unused) - set(before.get("names", ()))
        for part in before.get("parts", ()):
            needed = renamed or (rules_need.get(part) and (strict or unused))
            absent = part not in parts and not (part == "time" and self.source.time_problem)
            if needed and absent and options.column("events", part) is None:
                name = flag("events", part)
                raise DataError(
                    f"{where} has no {part} column, but the model's table had one. Name it with "
                    f"{name}, or add {name} '' to do without"
                    + (" and count every row as a like." if rules_need.get(part) else ".")
                )

    def _judge(self) -> None:
        """Give each row its role, and its fate if it is no like."""
        cells, role = self.cells, np.zeros(len(self.fate), np.int8)
        if cells.event is not None:
            role = self._roles_by_type(cells.event)
            self.fate = _FATE_OF_ROLE[role]
        if cells.rating is not None:
            low = roles.apply_ratings(role, cells.rating, self.min_rating, self._rates_amounts())
            if self.min_rating is None:
                self.fate[low] = Fate.NOT_POSITIVE
                self._warn_of_zeros("They count as rejections. --min-rating moves that line.")
            else:
                if cells.event is None:
                    low |= np.isnan(cells.rating)
                role[low], self.fate[low] = Role.REJECTED, Fate.BELOW_MIN_RATING
        found = {
            "time": cells.times.seconds if cells.times else None,
            "order": cells.order,
            "rating": cells.rating,
            "role": role if role.any() else None,
        }
        self.columns |= {name: values for name, values in found.items() if values is not None}

    def _rates_amounts(self) -> bool:
        return "rating" in self.source.parts and is_amount(self.name("rating"))

    def _roles_by_type(self, event: np.ndarray) -> np.ndarray:
        own, where = self.cells.types, self.source.where
        counts = np.bincount(event[event >= 0], minlength=len(own))
        self.type_counts = dict(zip(own, counts.tolist(), strict=True))
        position = roles.positions_among(own, self.types)
        new = [name for name, at in zip(own, position, strict=True) if at < 0]
        if self.options.goals or "goal" not in self.options.earlier:
            self.goal = roles.choose_goal(where, [*self.types, *new], self.options.goals)
        if self.types and (odd := [name for name in new if roles.usual_role(name) is None]):
            warnings.warn(
                f"{where}: the model's data had no events of the type {listed(odd)}. They count "
                f"as interest, as a view does. Its types are {listed(self.types)}.",
                WinnowWarning,
                stacklevel=2,
            )
        if len(self.types) > 1:
            self.columns["event"] = np.append(position, np.int8(-1))[event]
        return roles.type_roles(own, self.goal)[event]

    def gathered(
        self, users: Ids, user: np.ndarray, min_count: int | None = None
    ) -> tuple[Ids, Interactions]:
        """The items and the events, given the position of each row's user."""
        cells, fate = self.cells, self.fate
        items, (item,) = encode(cells.ids[1:], cells.integer[1])
        self.facts, self.clock = self._time_facts(), self._clock()
        cells.ids.clear()  # the text is most of the memory
        cells.rating = cells.order = cells.times = cells.event = None
        fate[user < 0] = Fate.NO_USER
        events = rules.gather(user, item, self.columns, fate, (len(users), len(items)))
        if min_count:
            has_user, has_item = rules.k_core(events, min_count)
            liked = (fate == Fate.KEPT) | (fate == Fate.DUPLICATE)
            fate[liked & ~(has_user[user] & has_item[item])] = Fate.BELOW_MIN_COUNT
            events = events.select(has_user[events.user] & has_item[events.item])
        self.rows = rules.row_fates(events, user, item, fate)
        return items, events

    def _time_facts(self) -> dict[str, Any]:
        if (times := self.cells.times) is None:
            return {}
        ends = np.nanmin(times.seconds), np.nanmax(times.seconds)
        span = [
            str(np.datetime64(int(end), "s")).replace("T", " ") if times.dated else f"{end:.15g}"
            for end in ends
        ]
        return {
            "untimed": int(np.isnan(times.seconds).sum()) - times.absurd,
            "absurd_time": times.absurd,
            "time_span": tuple(span) if len(self.fate) > 1 else None,
        }

    def _clock(self) -> dict[str, bool | None]:
        times = self.cells.times
        return {"day_first": times.day_first, "dated": times.dated} if times else {}

    def report(self, events: Interactions) -> TableReport:
        rating = events.rating if not self.type_counts else None
        unrated = 0 if rating is None else int((np.isnan(rating) & events.liked).sum())
        goal = self.goal if self.type_counts else []
        return self._report(unrated=unrated, event_types=self.type_counts, goal=goal, **self.facts)

    def origin(self, events: Interactions) -> Origin:
        return self._origin(self.report(events))

    def reading(self) -> dict[str, Any]:
        """How the table was read, as plain JSON values."""
        options = self.options
        given = {name: getattr(options, name) for name in ("format", "encoding", "date_format")}
        given["sep"] = options.separator
        return {
            **options.earlier,
            **{name: value for name, value in given.items() if value is not None},
            **self.clock,
            "tables": {**options.earlier.get("tables", {}), "events": self.layout()},
            "min_rating": None if self.min_rating is None else float(self.min_rating),
            "amounts": self._rates_amounts(),
            "event_types": self.types,
            "goal": self.goal,
        }
