"""What a study found, as plain tables."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from winnowrec.core.files import PathLike, atomic_path
from winnowrec.core.html import grid_table
from winnowrec.core.significance import Difference, paired_tests
from winnowrec.data import write_table
from winnowrec.study.jobs import QUANTILES
from winnowrec.study.loading import SplitSummary
from winnowrec.study.plan import Cell, Point, point_text
from winnowrec.study.spec import Noise, Study
from winnowrec.study.store import Record
from winnowrec.study.tuning import TrialResult

NOT_RUN = "not run"
_FRAMES = ("runs", "summary", "comparisons", "leads", "degradation", "scores", "trials")
_PAGES = ("tables.md", "tables.tex", "report.html")
FILES = (*(f"{name}.csv" for name in _FRAMES), "per_user.parquet", *_PAGES)

_WHERE = ["data", "noise", "level", "model"]
_RUN = [*_WHERE, "variant", "split_seed", "noise_seed", "training_seed"]
_MEASURES = ["validation", "seconds", "epoch_seconds", "epochs_run", "epochs_chosen", "exposure"]


class Outcome(NamedTuple):
    """A run's record, or the reason that it has none."""

    cell: Cell
    key: str = ""
    record: Record | None = None
    error: str = ""
    fresh: bool = False
    other_code: bool = False
    """Whether another version of winnowrec, or of the model, made the record."""


class Group(NamedTuple):
    """What the repeats of a run have in common."""

    data: str
    noise: Noise
    model: str
    point: Point = ()

    def columns(self) -> tuple[Any, ...]:
        return self.data, *self.noise, self.model


class Spread(NamedTuple):
    mean: float
    sd: float
    """The sample standard deviation over seeds; NaN for one seed."""
    seeds: int

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Spread":
        known = pd.Series(list(values), dtype=float).dropna()
        return cls(float(known.mean()), float(known.std()), len(known))


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """A study's results.

    `runs`, `summary`, `comparisons`, `leads`, `degradation`, `scores` and `trials` are DataFrames,
    the same as the CSV files of those names.
    """

    study: Study
    outcomes: list[Outcome]
    searches: dict[Cell, list[TrialResult]]
    datasets: list[SplitSummary]

    def __repr__(self) -> str:
        return f"Results({self.tally()})"

    def _repr_html_(self) -> str:
        summary = self.summary
        return grid_table(self.study.title, [*summary], summary.itertuples(False), self.tally())

    def tally(self) -> str:
        """How many runs were fitted, were found in the store, failed and were not run."""
        done = [outcome for outcome in self.outcomes if outcome.record]
        counts = {
            "fitted": sum(outcome.fresh for outcome in done),
            "from the store": sum(not outcome.fresh for outcome in done),
            "failed": len(self.failures),
            NOT_RUN: sum(outcome.error == NOT_RUN for outcome in self.outcomes),
        }
        parts = (f"{count:,} {name}" for name, count in counts.items() if count)
        total = len(self.outcomes)
        other = sum(outcome.other_code for outcome in done)
        old = f" ({other:,} by another version of the code)" if other else ""
        return f"{total:,} run{'s' * (total > 1)}: {', '.join(parts)}{old}"

    @property
    def failures(self) -> list[Outcome]:
        return [o for o in self.outcomes if not o.record and o.error != NOT_RUN]

    @property
    def reference(self) -> str:
        """The label of the model that each other is compared with."""
        return self.study.reference or self.study.models[0].title

    @cached_property
    def groups(self) -> dict[Group, dict[tuple[Any, ...], Record]]:
        """Each group's finished runs, by their rows and seed. Two that are one fit count once."""
        groups: dict[Group, dict[tuple[Any, ...], Record]] = {}
        seen = set()
        for cell, key, record, *_ in self.outcomes:
            group = _group(cell)
            repeats = groups.setdefault(group, {})
            if record and (group, key) not in seen:
                seen.add((group, key))
                repeats[cell.condition.split_seed, cell.condition.noise_seed, cell.seed] = record
        return groups

    def spread(self, group: Group, name: str) -> Spread:
        """A metric, or another column of `runs`, over the group's seeds."""
        return Spread.of(_measures(r)[name] for r in self.groups.get(group, {}).values())

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run, failed ones too."""
        rows = []
        for cell, key, record, error, *_ in self.outcomes:
            row = dict(zip(_RUN, _place(cell), strict=True)) | {"error": error}
            if record:
                facts = record.facts
                row |= _measures(record) | {
                    "users": len(facts["users"]),
                    "warm_rows": facts["test_rows"]["warm"],
                    "other_rows": sum(facts["test_rows"].values()) - facts["test_rows"]["warm"],
                    "device": facts["device"],
                    "threads": facts["threads"],
                    "settings": json.dumps(facts["chosen"]),
                    "fingerprint": facts["data"]["train"][:16],
                    "key": key,
                    "code": facts["code"][0],
                }
            rows.append(row)
        about = ["users", "warm_rows", "other_rows", "device", "threads", "settings", "fingerprint"]
        columns = [*_RUN, *self.study.metrics, *_MEASURES, *about, "key", "code", "error"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Mean and standard deviation over seeds."""
        rows = [
            (*group.columns(), point_text(group.point), name, *self.spread(group, name))
            for group in self.groups
            for name in self.study.metrics
        ]
        return pd.DataFrame(rows, columns=[*_WHERE, "variant", "metric", *Spread._fields])

    @cached_property
    def tests(self) -> dict[tuple[Group, str], Difference]:
        """Each model minus the reference, by metric. The whole study is one family of tests."""
        family: dict[tuple[Group, str], pd.Series] = {}
        for group in self.groups:
            if not group.point and group.model != self.reference:
                gaps = self._gaps(group, group._replace(model=self.reference))
                family |= {(group, name): values for name, values in gaps.items()}
        return paired_tests(family)

    def _gaps(self, first: Group, second: Group) -> dict[str, pd.Series]:
        """Each user's differences by metric, averaged over the seeds that both groups finished."""
        ones, others = self.groups[first], self.groups.get(second, {})
        gaps = [_by_user(ones[s]) - _by_user(others[s]) for s in ones if s in others]
        if not gaps:
            return {}
        means = pd.concat(gaps).groupby(level=0).mean()
        return {name: means[name].dropna() for name in self.study.metrics}

    @cached_property
    def lead_tests(self) -> dict[tuple[Group, str], dict[Group, Difference]]:
        """For each condition and metric, the best model minus each other, the runner-up first.

        The tests of one condition and metric are corrected together.
        """
        conditions, gaps, found = defaultdict(list), cache(self._gaps), {}
        for group, repeats in self.groups.items():
            if repeats and not group.point:
                conditions[group.data, group.noise].append(group)
        for groups, name in product(conditions.values(), self.study.metrics):
            means = {group: self.spread(group, name).mean for group in groups}
            best, *rest = sorted(groups, key=means.__getitem__, reverse=True)
            found[best, name] = paired_tests(
                {g: gaps(best, g)[name] for g in rest if gaps(best, g)}
            )
        return found

    @cached_property
    def leads(self) -> pd.DataFrame:
        """The best model of each condition and metric, minus each other model."""
        rows = [
            (*best.columns(), other.model, name, *test)
            for (best, name), tests in self.lead_tests.items()
            for other, test in tests.items()
        ]
        return pd.DataFrame(rows, columns=[*_WHERE, "other", "metric", *Difference._fields])

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Each model minus the reference, with corrected intervals and p-values."""
        rows = [(*g.columns(), self.reference, n, *test) for (g, n), test in self.tests.items()]
        return pd.DataFrame(rows, columns=[*_WHERE, "reference", "metric", *Difference._fields])

    def change(self, group: Group, name: str) -> Spread:
        """A metric's relative change from the run with the same seeds and no added noise."""
        clean = self.groups.get(group._replace(noise=Noise()), {})
        changes = []
        for (split, _, seed), record in self.groups.get(group, {}).items():
            if (base := clean.get((split, 0, seed))) and (before := base.facts["metrics"][name]):
                changes.append(record.facts["metrics"][name] / before - 1)
        return Spread.of(changes)

    @cached_property
    def degradation(self) -> pd.DataFrame:
        """Each metric's relative change under noise."""
        rows = [
            (*group.columns(), name, *change)
            for group in self.groups
            for name in self.study.metrics
            if group.noise.level and not group.point and (change := self.change(group, name)).seeds
        ]
        return pd.DataFrame(rows, columns=[*_WHERE, "metric", "change", "sd", "seeds"])

    @cached_property
    def scores(self) -> pd.DataFrame:
        """How real and injected interactions score: the AUC and quantiles, as means over seeds."""
        rows = []
        for group, repeats in self.groups.items():
            found = [record.facts["scores"] for record in repeats.values()]
            for kind in found[0] if found else ():
                numbers = [[f[kind]["auc"], *f[kind]["real"], *f[kind]["fake"]] for f in found]
                rows.append((*group.columns(), kind, *np.mean(numbers, axis=0)))
        quantiles = [f"{side}_{100 * q:.0f}" for side in ("real", "fake") for q in QUANTILES]
        return pd.DataFrame(rows, columns=[*_WHERE, "score", "auc", *quantiles])

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row for each tuning trial."""
        rows = [
            (*_place(cell), number, json.dumps(trial.settings), trial.score, trial.error)
            for cell, tried in self.searches.items()
            for number, trial in enumerate(tried, 1)
        ]
        columns = [*_RUN, "trial", "settings", "validation", "error"]
        return pd.DataFrame(rows, columns=columns).drop(columns="variant")

    def per_user(self) -> pd.DataFrame:
        """A row for each user of each finished run."""
        return pd.concat(self._per_user_blocks(), ignore_index=True)

    def _per_user_blocks(self) -> Iterator[pd.DataFrame]:
        if not any(outcome.record for outcome in self.outcomes):
            yield pd.DataFrame(columns=[*_RUN, "user", *self.study.metrics])
        for cell, _, record, *_ in self.outcomes:
            if record:
                place = dict(zip(_RUN, _place(cell), strict=True))
                yield pd.DataFrame(place | {"user": record.facts["users"]} | record.per_user)

    def save(self, folder: PathLike) -> None:
        """Write each of `FILES`, empty ones too, so that none is left from an earlier study."""
        from winnowrec.study.markup import latex, markdown
        from winnowrec.study.page import study_page
        from winnowrec.study.tables import study_tables

        for name in _FRAMES:
            write_table(getattr(self, name), Path(folder) / f"{name}.csv")
        write_table(self._per_user_blocks(), Path(folder) / "per_user.parquet")
        sections = study_tables(self)
        texts = markdown(self.study.title, sections), latex(sections), study_page(self, sections)
        for name, text in zip(_PAGES, texts, strict=True):
            with atomic_path(Path(folder) / name) as temporary:
                temporary.write_text(text, encoding="utf-8")


def _group(cell: Cell) -> Group:
    return Group(cell.condition.data, cell.condition.noise, cell.setup.entry.title, cell.point)


def _place(cell: Cell) -> tuple[Any, ...]:
    seeds = cell.condition.split_seed, cell.condition.noise_seed, cell.seed
    return *_group(cell).columns(), point_text(cell.point), *seeds


def _measures(record: Record) -> dict[str, Any]:
    facts = record.facts
    return facts["metrics"] | {
        "validation": facts["validation"],
        "seconds": facts["seconds"],
        "epoch_seconds": facts["epoch_seconds"],
        "epochs_run": len(facts["history"]) or None,
        "epochs_chosen": facts["chosen"].get("epochs"),
        "exposure": facts.get("exposure"),
    }


def _by_user(record: Record) -> pd.DataFrame:
    return pd.DataFrame(record.per_user, record.facts["users"])
