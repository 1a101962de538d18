"""Running an audit, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from winnowrec.auditing import tables
from winnowrec.auditing.cleaning import Cleaning
from winnowrec.auditing.earlier import Earlier
from winnowrec.auditing.findings import Findings, find
from winnowrec.auditing.folder import check_folder, stale_files
from winnowrec.auditing.summary import Summary
from winnowrec.auditing.trial import CleaningEffect, held_out, reach, try_cleaning
from winnowrec.core.errors import SettingsError
from winnowrec.core.files import PathLike, atomic_paths
from winnowrec.data import Dataset, write_table
from winnowrec.data.edges import drop_unused_ids
from winnowrec.data.splits import generator
from winnowrec.recommender import Recommender
from winnowrec.recommender.edge.inputs import IdFilter
from winnowrec.training.defence import defence


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Scores, flags and reasons for a data set's rows, accounts and items.

    A low `score` means that a row is probably noise, and a high `risk` that an account or item is
    probably not genuine. `row` counts the data rows of `data.source_table(...)` from 1.
    """

    data: Dataset
    findings: Findings
    """The verdicts as arrays, in the order of the data set's interactions, ties and ids."""
    trial: CleaningEffect
    """Whether dropping the rows that look random gave better lists."""

    def __repr__(self) -> str:
        return str(self.summary)

    def _repr_html_(self) -> str:
        return self.summary._repr_html_()

    @cached_property
    def summary(self) -> Summary:
        """The conclusion and the main figures."""
        return Summary.of(self.findings, self._sources, self.trial)

    @cached_property
    def interactions(self) -> pd.DataFrame:
        """`row, user, item, score, suspect, reason, kind`: each liked pair, at its first row.

        The rejections of flagged accounts are listed too.
        """
        return tables.interaction_table(self.data, self.findings)

    @cached_property
    def social(self) -> pd.DataFrame | None:
        """`row, user, friend, score, suspect, reason, kind`; None without a social table."""
        source = self._sources.get("social")
        return None if source is None else tables.tie_table(self.data, self.findings, source)

    @cached_property
    def faults(self) -> pd.DataFrame:
        """The rows that are wrong for certain: duplicates and self-links."""
        return pd.concat([source.faults() for source in self._sources.values()], ignore_index=True)

    @cached_property
    def users(self) -> pd.DataFrame:
        """A line for each account, with its `risk` and evidence, the riskiest first."""
        return tables.user_table(self.data, self.findings)

    @cached_property
    def items(self) -> pd.DataFrame:
        """A line for each item, with its `risk` and evidence, the riskiest first."""
        return tables.item_table(self.data, self.findings)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """A line for each group of accounts that act together: its items, dates and evidence."""
        return tables.group_table(self.data, self.findings)

    @cached_property
    def _sources(self) -> dict[str, Cleaning]:
        data, found = self.data, self.findings
        rule = found.accounts.kind, self.trial.helped
        sources = {"events": Cleaning(data, "events", data.event_rows, found.interactions, *rule)}
        if found.ties is not None and data.tie_rows is not None:
            sources["social"] = Cleaning(data, "social", data.tie_rows, found.ties, *rule)
        return sources

    def cleaned(self) -> Dataset:
        """The data set without the flagged accounts and, if the trial helped, the random rows.

        Example:
            >>> model = fit(audit(data).cleaned())
        """
        data, found, ties = self.data, self.findings, self.data.ties
        if ties is not None and found.ties is not None:
            ties = ties.select(~found.ties.dropped(self.trial.helped))
        pairs = found.interactions.dropped(self.trial.helped)
        suspect = np.append(pairs, False)[data.interaction_of_events()]
        dropped = (suspect & data.events.liked) | found.accounts.flagged[data.events.user]
        parts = drop_unused_ids(data.users, data.items, data.events.select(~dropped), ties)
        return Dataset.from_edges(*parts, directed=data.directed, like=data)

    def cleaned_table(self, kind: str = "events") -> pd.DataFrame:
        """One of your tables with all its columns, less what `cleaned` drops and the faults.

        Args:
            kind: "events" or "social".

        Example:
            >>> audit(data).cleaned_table("events").to_parquet("clean.parquet")
        """
        if kind not in self._sources:
            raise SettingsError(f"This audit has the tables {list(self._sources)}, not {kind!r}.")
        return self._sources[kind].cleaned()

    def save(self, folder: PathLike) -> list[Path]:
        """Write the tables and `report.html`: all of them, or none.

        Args:
            folder: Where to write. An earlier audit there is replaced, and no other file.

        Returns:
            The files that were written.

        Example:
            >>> audit(data).save("audit/")
        """
        paths, stale = check_folder(folder, self.data), stale_files(folder, self.data)
        with atomic_paths([*paths.values()], self.data.private) as temporaries:
            for name, temporary in zip(paths, temporaries, strict=True):
                if name == "report":
                    temporary.write_text(self._page(), encoding="utf-8")
                elif name.startswith("cleaned-"):
                    kind = name.removeprefix("cleaned-")
                    header = getattr(self.data.report, kind).header
                    write_table(self.cleaned_table(kind), temporary, header=header)
                else:
                    write_table(getattr(self, name), temporary)
        for path in stale:
            path.unlink(missing_ok=True)
        return list(paths.values())

    def _page(self) -> str:
        from winnowrec.auditing.page import audit_page  # Its charts are slow to import.

        names = "users", "items", "interactions", "social", "faults"
        frames = {name: getattr(self, name) for name in names}
        return audit_page(self.data, self.findings, self.summary, frames)


def audit(
    data: Dataset,
    *,
    seed: int = 0,
    trial: bool = True,
    trust: IdFilter | None = None,
    block: IdFilter | None = None,
    since: PathLike | None = None,
) -> Audit:
    """Find the rows that look like noise, and the accounts that are probably not genuine.

    Args:
        data: The tables. Times, ratings and ties are used where they exist.
        seed: Fixes every random draw.
        trial: Also measure how far campaigns reach, and whether dropping the rows that look random
            gives better lists. Cleaning drops those only if it does.
        trust: Accounts that are never flagged and keep all their events, as ids or their file.
        block: Accounts that are always flagged, in the same forms.
        since: The folder of an earlier audit. Groups keep its numbers, and what is new is marked.

    Returns:
        The tables of scores and flags, the cleaned data, and the report.

    Example:
        >>> found = audit(Dataset("events.csv", social="follows.csv"))
        >>> print(found.summary)
        >>> found.save("audit/")
    """
    return audit_with(data, (), seed, trial, trust, block, since)


def audit_with(
    data: Dataset,
    models: Sequence[Recommender],
    seed: int = 0,
    trial: bool = True,
    trust: IdFilter | None = None,
    block: IdFilter | None = None,
    since: PathLike | None = None,
) -> Audit:
    """`audit`, for a caller who has already fitted the undefended and the defended model."""
    if not isinstance(data, Dataset):
        raise SettingsError(f"audit takes a Dataset, not {type(data).__name__}: Dataset(events).")
    seed = int(generator(seed, "audit").integers(1 << 31))
    trusted, blocked = defence(data, trust, False, block).verdicts.marks(data.users, data.events)
    earlier, held = None if since is None else Earlier.read(since, data.users), held_out(data, seed)
    findings = find(data, trusted, blocked, held, seed, earlier)
    if not trial:
        return Audit(data, findings, CleaningEffect("not tried", "the trial was turned off"))
    effect = try_cleaning(data, findings, held, seed)
    return Audit(data, findings, replace(effect, reach=reach(data, findings, seed, models)))
