"""Running an audit, and what it returns."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from winnowrec.auditing import tables
from winnowrec.auditing.summary import Summary, TableSummary
from winnowrec.auditing.trial import CleaningEffect, try_dropping
from winnowrec.cleanness import NoiseEstimate, judge_interactions, judge_ties
from winnowrec.core.errors import SettingsError
from winnowrec.core.files import PathLike, atomic_path, check_output
from winnowrec.data import Dataset, RowFates, write_table
from winnowrec.data.edges import drop_unused_ids
from winnowrec.data.io.sources import suffix_of
from winnowrec.data.splits import generator

log = logging.getLogger(__name__)
_TYPED = {"parquet": "parquet", "pq": "parquet", "jsonl": "jsonl", "ndjson": "jsonl"}


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Scores, flags and reasons for a data set's rows. A low score means probably noise.

    `row` counts the data rows of `data.source_table(...)` from 1.
    """

    data: Dataset
    of_interactions: NoiseEstimate
    """Arrays in the order of `data.interactions`."""
    of_ties: NoiseEstimate | None
    """Arrays in the order of `data.ties`."""
    trial: CleaningEffect

    def __repr__(self) -> str:
        return str(self.summary)

    @cached_property
    def summary(self) -> Summary:
        return Summary(
            TableSummary.of(self.of_interactions),
            None if self.of_ties is None else TableSummary.of(self.of_ties),
            int(self.users["suspect"].sum()),
            sum(int(_faulty(fates).sum()) for fates, _ in self._parts.values()),
            self.trial,
        )

    @cached_property
    def interactions(self) -> pd.DataFrame:
        """`row, user, item, score, suspect, reason`: each distinct pair, at its first row."""
        return tables.interaction_table(self.data, self.of_interactions)

    @cached_property
    def social(self) -> pd.DataFrame | None:
        """`row, user, friend, score, suspect, reason`; None without a social table."""
        return None if self.of_ties is None else tables.tie_table(self.data, self.of_ties)

    @cached_property
    def faults(self) -> pd.DataFrame:
        """The rows that are wrong for certain: duplicates and self-links."""
        parts = [tables.fault_table(self.data, kind, p[0]) for kind, p in self._parts.items()]
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def users(self) -> pd.DataFrame:
        """A line for each user: bots first, then by the share of suspects."""
        return tables.user_table(self.data, self.of_interactions, self.of_ties)

    @cached_property
    def items(self) -> pd.DataFrame:
        """A line for each item, by the share of suspects."""
        return tables.item_table(self.data, self.of_interactions)

    @property
    def _parts(self) -> dict[str, tuple[RowFates, NoiseEstimate]]:
        parts = {"events": (self.data.event_rows, self.of_interactions)}
        if self.of_ties is not None and self.data.tie_rows is not None:
            parts["social"] = (self.data.tie_rows, self.of_ties)
        return parts

    def cleaned(self) -> Dataset:
        """The data set without the suspect interactions and ties, ready to fit."""
        data, ties = self.data, self.data.ties
        if ties is not None and self.of_ties is not None:
            ties = ties.select(~self.of_ties.suspect)
        interactions = data.interactions.select(~self.of_interactions.suspect)
        parts = drop_unused_ids(data.users, data.items, interactions, ties)
        return Dataset.from_edges(*parts, directed=data.directed)

    def cleaned_table(self, kind: str = "events") -> pd.DataFrame:
        """The "events" or "social" table with all its columns, less the suspects and faults."""
        if kind not in self._parts:
            raise SettingsError(f"This audit has the tables {list(self._parts)}, not {kind!r}.")
        fates, judged = self._parts[kind]
        dropped = _faulty(fates) | np.append(judged.suspect, False)[fates.edge]
        return self.data.source_table(kind).frame[~dropped].reset_index(drop=True)

    def save(self, folder: PathLike) -> list[Path]:
        """Write the tables and `report.html` into `folder`: all of them, or none."""
        from winnowrec.auditing.page import audit_page

        paths, health = check_folder(folder, self.data), self.data.report
        with ExitStack() as files:
            for name, path in paths.items():
                temporary = files.enter_context(atomic_path(path))
                if name == "report":
                    temporary.write_text(audit_page(self), encoding="utf-8")
                elif name.startswith("cleaned-"):
                    kind = name.removeprefix("cleaned-")
                    header = getattr(health, kind).header
                    write_table(self.cleaned_table(kind), temporary, header=header)
                else:
                    write_table(getattr(self, name), temporary)
        return list(paths.values())


def audit(data: Dataset, *, seed: int = 0, trial: bool = True) -> Audit:
    """Score every interaction and tie by evidence that leaves it out, and flag likely noise.

    `trial` also measures whether dropping the suspects helps, which nearly doubles the time.
    """
    if not isinstance(data, Dataset):
        raise SettingsError(f"audit takes a Dataset, not {type(data).__name__}: Dataset(events).")
    seed = int(generator(seed, "audit").integers(1 << 31))
    log.info("Scoring the interactions")
    interactions, ties = judge_interactions(data.matrix, data.social, seed=seed), None
    if data.ties is not None:
        log.info("Scoring the ties")
        ties = judge_ties(
            data.ties.matrix(len(data.users), len(data.users)), data.matrix, seed=seed
        )
    if not trial:
        outcome = CleaningEffect("not tried", "the trial was turned off")
    elif not interactions.suspect.any():
        outcome = CleaningEffect("not tried", "no interaction is suspect")
    else:
        log.info("Trying a quick model with and without the suspects")
        outcome = try_dropping(data, seed)
    return Audit(data, interactions, ties, outcome)


def check_folder(folder: PathLike, data: Dataset) -> dict[str, Path]:
    """The files that `Audit.save` writes, by stem. Refuses a folder where one is an input."""
    inputs = data.files
    social = [] if data.ties is None else ["social"]
    names = [f"{stem}.csv" for stem in ("interactions", *social, "faults", "users", "items")]
    for kind in ("events", *social):
        form = _TYPED.get(suffix_of(inputs[kind]), "csv") if kind in inputs else "csv"
        names.append(f"cleaned-{kind}.{form}")
    paths = [Path(folder, name) for name in (*names, "report.html")]
    for path in paths:
        check_output(path)
        if path.exists() and any(p.exists() and path.samefile(p) for p in inputs.values()):
            raise SettingsError(f"The audit would overwrite its input {path}. Name another folder.")
    return {path.stem: path for path in paths}


def _faulty(fates: RowFates) -> np.ndarray:
    return np.isin(fates.fate, list(tables.FAULTS))
