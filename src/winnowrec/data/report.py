"""What became of each row of the tables."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from winnowrec.data.interactions import SIGNAL
from winnowrec.data.io.columns import listed


class Fate(IntEnum):
    """What became of a row."""

    KEPT = 0  # the first row of a liked pair, or of a tie
    DUPLICATE = 1  # merged with an earlier row that says the same
    REVERSE = 2  # the other direction of a mutual tie, which is no fault
    SELF_LINK = 3
    NOT_POSITIVE = 4
    BELOW_MIN_RATING = 5
    BELOW_MIN_COUNT = 6
    REPEAT = 7  # a further like of the same pair, kept as an event of its own
    REJECTED = 8  # by its type, such as a return
    SHOWN = 9
    NO_USER = 10
    NO_ITEM = 11
    UNKNOWN_TYPE = 12
    BAD_RATING = 13
    OVERRULED = 14  # a like of a pair whose latest opinion is a rejection


@dataclass(frozen=True, eq=False)
class RowFates:
    """For each data row, the position of its interaction or tie, or -1, and why."""

    edge: np.ndarray
    fate: np.ndarray


_CAUSES = {
    "repeat": "kept: another event of the same user and item",
    "duplicate": "merged: repeat of an earlier row",
    "reverse": "merged: other direction of a mutual tie",
    "self_link": "skipped: link from a user to the same user",
    "no_user": "skipped: no user",
    "no_item": "skipped: no item",
    "not_positive": "not counted as liked: value of zero or less",
    "below_min_rating": "not counted as liked: rating missing or below --min-rating",
    "bad_rating": "not counted as liked: a bad rating (see --min-rating and --ratings)",
    "overruled": "not counted as liked: the user later rejected the item",
    "rejected": "not counted as liked: a dislike, return or other rejection",
    "shown": "not counted as liked: only shown, skipped or taken back",
    "unknown_type": "not counted as liked: a type of unknown meaning (see --role)",
    "below_min_count": "skipped: user or item below --min-count",
    "also_in_train": "skipped: pair is also in the training data",
    "anonymous": "kept for anonymous visitors: a session, but no user",
    "unrated": "kept without a rating",
    "untimed": "kept without a time: it is missing or unreadable",
    "absurd_time": "kept without a time: it is absurd or in the future",
    "empty_rows": "passed over: blank, or the header again",
    "title_lines": "passed over: above the table",
}


@dataclass(frozen=True)
class TableReport:
    """One table's data rows by fate. Blank rows and a title are not among `rows`."""

    name: str
    rows: int
    kept: int
    columns: dict[str, str] = field(default_factory=dict)
    header: bool = True
    samples: dict[str, str] = field(default_factory=dict)
    """A value from each of `columns`."""
    unused: list[str] = field(default_factory=list)
    event_types: dict[str, int] = field(default_factory=dict)
    goal: list[str] = field(default_factory=list)
    placeholders: list[str] = field(default_factory=list)
    """The ids that stand for no user or item."""
    repeat: int = 0
    duplicate: int = 0
    reverse: int = 0
    self_link: int = 0
    no_user: int = 0
    no_item: int = 0
    not_positive: int = 0
    below_min_rating: int = 0
    bad_rating: int = 0
    overruled: int = 0
    rejected: int = 0
    shown: int = 0
    unknown_type: int = 0
    below_min_count: int = 0
    also_in_train: int = 0
    anonymous: int = 0
    unrated: int = 0
    untimed: int = 0
    absurd_time: int = 0
    empty_rows: int = 0
    title_lines: int = 0
    time_span: tuple[str, str] | None = None
    time_problem: str | None = None

    def lines(self, noun: str) -> list[str]:
        """The report, for people. `noun` is what a kept row is called."""
        lines = [f"{self.name}: {_counted(self.rows, 'row')}, {_counted(self.kept, noun)}"]
        if self.columns:
            taken = ", ".join(map(self._column, self.columns))
            lines.append(f"  columns{'' if self.header else ' (no header)'}: {taken}")
        if self.unused:
            lines.append(f"  not used: {listed(self.unused, 30)}")
        if self.event_types:
            counts = (f"{listed([name])} {count:,}" for name, count in self.event_types.items())
            lines.append(f"  event types: {', '.join(counts)}")
        if self.goal:
            lines.append(f"  goal: {listed(self.goal)}")
        if self.placeholders:
            lines.append(f"  read as missing: {listed(self.placeholders)}")
        if self.time_span:
            first, last = self.time_span
            same = f"all the same ({first}), so they give no order"
            lines.append(f"  times: {same if first == last else f'{first} to {last}'}")
        for cause, text in _CAUSES.items():
            if count := getattr(self, cause):
                lines.append(f"  {_counted(count, 'row')} {text}")
        if self.time_problem:
            lines.append(f"  times are not used. {self.time_problem}")
        return lines

    def _column(self, part: str) -> str:
        name = self.columns[part]
        text = part if part.removeprefix(SIGNAL) == name else f"{part} = {listed([name])}"
        return f"{text} (e.g. {listed([self.samples[part]])})" if part in self.samples else text


@dataclass(frozen=True)
class Report:
    """How the tables became a `Dataset`."""

    events: TableReport
    social: TableReport | None
    directed: bool
    social_only_users: int

    def lines(self) -> list[str]:
        """The report, for people."""
        lines = self.events.lines("interaction")
        if self.social:
            lines += self.social.lines("directed tie" if self.directed else "mutual tie")
        if self.social_only_users:
            lines.append(f"  {_counted(self.social_only_users, 'user')} kept with ties only")
        return lines


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
