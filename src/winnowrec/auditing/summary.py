"""The audit in a few figures."""

from dataclasses import dataclass

import numpy as np

from winnowrec.abuse.wording import counted
from winnowrec.auditing.cleaning import Cleaning
from winnowrec.auditing.findings import BLOCKED, BOT, KINDS, RATE, Findings
from winnowrec.auditing.trial import CleaningEffect
from winnowrec.core.html import small_table

_NOTABLE_SHARE = 0.01  # with fewer suspect interactions than this, the data is called clean


@dataclass(frozen=True)
class TableSummary:
    """One table. An edge is a distinct interaction or tie, and may have several rows."""

    edges: int
    suspects: int
    unknown: int
    noise_share: float | None
    """The estimated share of edges that look like chance. None if the table was not judged."""
    not_judged: str
    """Why the table was not judged for chance. Empty if it was."""
    rows: int
    suspect_rows: dict[str, int]
    """The suspect rows of the user's table, by kind."""
    faults: int
    """Its duplicates and self-links."""
    removed: int
    """The rows that the cleaned table leaves out."""

    @classmethod
    def of(cls, table: Cleaning) -> "TableSummary":
        flags, by_kind = table.flags, np.bincount(table.kind, minlength=len(KINDS)).tolist()
        return cls(
            len(flags.score),
            int(flags.suspect.sum()),
            int(flags.unknown.sum()),
            None if flags.chance.not_judged else sum(flags.chance.shares.values()),
            flags.chance.not_judged,
            len(table.kind),
            {kind: count for kind, count in zip(KINDS, by_kind, strict=True) if kind and count},
            int(table.faulty.sum()),
            int(table.removed.sum()),
        )

    def line(self, noun: str) -> str:
        rows = sum(self.suspect_rows.values())
        suspects = (
            f"{self.suspects:,} suspect" + (rows != self.suspects) * f" ({counted(rows, 'row')})"
        )
        if self.not_judged:
            others = f" Flagged accounts make {suspects}." * bool(self.suspects)
            return f"{counted(self.edges, noun)}: not judged, because {self.not_judged}.{others}"
        return (
            f"{counted(self.edges, noun)}: {suspects}, {self.unknown:,} unknown. "
            f"About {self.noise_share:.1%} look like chance."
        )


@dataclass(frozen=True)
class Summary:
    """The audit's main figures. Printing it gives a short report."""

    interactions: TableSummary
    ties: TableSummary | None
    accounts: int
    groups: int
    grouped: int
    """Accounts in a group."""
    bots: int
    """Other accounts that took items at random, in one hurried sitting."""
    too_fast: int
    """Other accounts that act faster than a person can."""
    pushed: int
    """Items that a group promotes."""
    buried: int
    capped: int
    """Events that count for less in a fit, as part of a burst."""
    trial: CleaningEffect
    blocked: int = 0
    """Accounts outside the groups that the user has blocked."""
    news: str = ""
    """What has changed since an earlier audit, if one was given."""

    @classmethod
    def of(cls, found: Findings, tables: dict[str, Cleaning], trial: CleaningEffect) -> "Summary":
        accounts, groups = found.accounts, found.abuse.groups
        return cls(
            TableSummary.of(tables["events"]),
            TableSummary.of(tables["social"]) if "social" in tables else None,
            accounts=len(accounts.kind),
            groups=len(groups),
            grouped=int((accounts.group > 0).sum()),
            bots=int((accounts.kind == BOT).sum()),
            too_fast=int((accounts.kind == RATE).sum()),
            pushed=len({item for group in groups for item in group.pushed}),
            buried=len({item for group in groups for item in group.buried}),
            capped=int(found.capped.sum()),
            trial=trial,
            blocked=int((accounts.kind[accounts.group == 0] == BLOCKED).sum()),
            news=_news(found),
        )

    @property
    def tables(self) -> dict[str, TableSummary]:
        return {"events": self.interactions} | ({"social": self.ties} if self.ties else {})

    @property
    def flagged(self) -> int:
        """All the flagged accounts."""
        return self.grouped + self.bots + self.too_fast + self.blocked

    @property
    def faults(self) -> int:
        """Duplicates and self-links."""
        return sum(table.faults for table in self.tables.values())

    @property
    def noisy(self) -> bool:
        """Whether a notable share of either table is suspect."""
        return any(t.suspects >= max(1, _NOTABLE_SHARE * t.edges) for t in self.tables.values())

    @property
    def conclusion(self) -> str:
        """The main finding, in one sentence."""
        if self.groups:
            aims = [("promote", self.pushed), ("bury", self.buried)]
            aim = " and ".join(f"{verb} {counted(n, 'item')}" for verb, n in aims if n)
            who = f"{self.grouped:,} accounts" + (self.groups > 1) * f" in {self.groups:,} groups"
            return f"{who} appear to be working together{bool(aim) * ' to '}{aim}."
        if loners := self.bots + self.too_fast:
            verb = "does not behave like a person" if loners == 1 else "do not behave like people"
            return f"No campaign was found, but {counted(loners, 'account')} {verb}."
        if self.interactions.not_judged:
            return "The interactions could not be judged for noise."
        if self.noisy:
            share, noun = max(
                (table.suspects / table.edges, noun)
                for table, noun in ((self.interactions, "interactions"), (self.ties, "ties"))
                if table and table.edges
            )
            return f"No campaign was found, but {share:.1%} of the {noun} look like noise."
        return "No campaign was found, and little looks like noise."

    def _facts(self) -> dict[str, str]:
        kinds = {"in groups": self.grouped, "like bots": self.bots, "too fast": self.too_fast}
        kinds["blocked by you"] = self.blocked
        parts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
        removed = (f"{t.removed:,} of {t.rows:,} in {name}" for name, t in self.tables.items())
        return {
            "Flagged accounts": f"{self.flagged:,} of {self.accounts:,}"
            + bool(parts) * f" ({parts})",
            "Events that a fit caps, as part of a burst": f"{self.capped:,}",
            "Certain faults (duplicates, self-links)": f"{self.faults:,}",
            "Rows that cleaning removes": ", ".join(removed),
        } | ({"Since the earlier audit": self.news} if self.news else {})

    def _lines(self) -> dict[str, str]:
        tables = {"interaction": self.interactions, "tie": self.ties}
        return {f"{noun.title()}s": table.line(noun) for noun, table in tables.items() if table}

    def __str__(self) -> str:
        facts = (f"{name}: {value}." for name, value in self._facts().items())
        return "\n".join([self.conclusion, *self._lines().values(), *facts, str(self.trial)])

    def _repr_html_(self) -> str:
        rows = self._lines() | self._facts() | {"Effect": str(self.trial)}
        return small_table(self.conclusion, rows)


def _news(found: Findings) -> str:
    if (earlier := found.earlier) is None:
        return ""
    numbers = [str(number) for number in found.groups if number > earlier.last]
    cleared = int((earlier.flagged & ~found.accounts.flagged).sum())
    return (
        f"{counted(int(found.new.sum()), 'account')} newly flagged, {cleared:,} no longer, and "
        + (f"new groups: {', '.join(numbers)}" if numbers else "no new group")
    )
