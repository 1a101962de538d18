"""What a study found, as plain tables."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from winnowrec.core.files import PathLike, atomic_path
from winnowrec.core.significance import Difference, paired_tests
from winnowrec.data import write_table
from winnowrec.study.jobs import QUANTILES
from winnowrec.study.plan import Cell, Point, point_text
from winnowrec.study.spec import Noise, Study
from winnowrec.study.store import Record
from winnowrec.study.tuning import TrialResult

NOT_RUN = "not run"
_FRAMES = ("runs", "summary", "comparisons", "degradation", "scores", "trials")
_PAGES = ("tables.md", "tables.tex", "report.html")
FILES = (*(f"{name}.csv" for name in _FRAMES), "per_user.parquet", *_PAGES)

_WHERE = ["data", "noise", "level", "model"]
_RUN = [*_WHERE, "variant", "split_seed", "noise_seed", "training_seed"]
_MEASURES = ["validation", "seconds", "epoch_seconds", "epochs_run", "epochs_chosen"]


class Outcome(NamedTuple):
    """A run's record, or the reason that it has none."""

    cell: Cell
    key: str = ""
    record: Record | None = None
    error: str = ""
    fresh: bool = False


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
    """`runs`, `summary`, `comparisons`, `degradation`, `scores` and `trials` are DataFrames."""

    study: Study
    outcomes: list[Outcome]
    searches: dict[Cell, list[TrialResult]]

    def __repr__(self) -> str:
        return f"Results({self.tally()})"

    def tally(self) -> str:
        done = [outcome for outcome in self.outcomes if outcome.record]
        counts = {
            "fitted": sum(outcome.fresh for outcome in done),
            "from the store": sum(not outcome.fresh for outcome in done),
            "failed": len(self.failures),
            NOT_RUN: sum(outcome.error == NOT_RUN for outcome in self.outcomes),
        }
        parts = (f"{count:,} {name}" for name, count in counts.items() if count)
        total = len(self.outcomes)
        return f"{total:,} run{'s' * (total > 1)}: {', '.join(parts)}"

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
        for cell, key, record, error, _ in self.outcomes:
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
                }
            rows.append(row)
        about = ["users", "warm_rows", "other_rows", "device", "threads", "settings", "fingerprint"]
        columns = [*_RUN, *self.study.metrics, *_MEASURES, *about, "key", "error"]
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
        for group, repeats in self.groups.items():
            base = self.groups.get(group._replace(model=self.reference), {})
            shared = [seeds for seeds in repeats if seeds in base]
            if shared and not group.point and group.model != self.reference:
                gaps = pd.concat([_by_user(repeats[s]) - _by_user(base[s]) for s in shared])
                means = gaps.groupby(level=0).mean()
                family |= {(group, name): means[name].dropna() for name in self.study.metrics}
        return paired_tests(family)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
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
    }


def _by_user(record: Record) -> pd.DataFrame:
    return pd.DataFrame(record.per_user, record.facts["users"])
