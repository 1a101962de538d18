"""The statistics of a study's runs: spreads over seeds, changes under noise and paired tests."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from winnowrec.core.significance import Difference, paired_tests
from winnowrec.study.loading import SplitSummary
from winnowrec.study.plan import Cell, Point
from winnowrec.study.spec import Noise, Study
from winnowrec.study.store import Record
from winnowrec.study.tuning import TrialResult

NOT_RUN = "not run"
Value = TypeVar("Value")


def gather(values: Iterable[Value], title: Callable[[Value], str]) -> dict[str, list[Value]]:
    """The values under each title, in order."""
    gathered = defaultdict(list)
    for value in values:
        gathered[title(value)].append(value)
    return gathered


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

    @classmethod
    def of(cls, cell: Cell) -> "Group":
        return cls(cell.condition.data, cell.condition.noise, cell.setup.entry.title, cell.point)

    @property
    def condition(self) -> str:
        return f"{self.data}, {self.noise}"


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
class Analysis:
    study: Study
    outcomes: list[Outcome]
    searches: dict[Cell, list[TrialResult]]
    datasets: list[SplitSummary]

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
            group = Group.of(cell)
            repeats = groups.setdefault(group, {})
            if record and (group, key) not in seen:
                seen.add((group, key))
                repeats[cell.condition.split_seed, cell.condition.noise_seed, cell.seed] = record
        return groups

    def spread(self, group: Group, name: str) -> Spread:
        """A metric, or another column of `runs`, over the group's seeds."""
        return Spread.of(measures(r)[name] for r in self.groups.get(group, {}).values())

    @cached_property
    def conditions(self) -> dict[str, list[Group]]:
        """The models, without their sweeps, for each data set and amount of noise."""
        return gather((group for group in self.groups if not group.point), lambda g: g.condition)

    @cached_property
    def ranked(self) -> dict[tuple[str, str], list[Group]]:
        """The models that have a result, the best first, for each condition and metric."""
        return {
            (title, name): sorted(done, key=lambda group: -self.spread(group, name).mean)
            for title, groups in self.conditions.items()
            if (done := [group for group in groups if self.groups[group]])
            for name in self.study.metrics
        }

    @cached_property
    def _tests(self) -> dict[tuple[Group, Group, str], Difference]:
        """Each model against the best and against the reference, all corrected together.

        A pair is tested once, so that every table gives the same answer about it.
        """
        gaps, family = cache(self._gaps), {}
        for (_, name), groups in self.ranked.items():
            for at, first in enumerate(groups):
                for second in groups[at + 1 :]:
                    wanted = at == 0 or self.reference in (first.model, second.model)
                    if wanted and (found := gaps(first, second)):
                        family[first, second, name] = found[name]
        return paired_tests(family)

    def _gaps(self, first: Group, second: Group) -> dict[str, pd.Series]:
        """Each user's differences by metric, averaged over the seeds that both groups finished."""
        ones, others = self.groups[first], self.groups.get(second, {})
        gaps = [_by_user(ones[s]) - _by_user(others[s]) for s in ones if s in others]
        if not gaps:
            return {}
        means = pd.concat(gaps).groupby(level=0).mean()
        return {name: means[name].dropna() for name in self.study.metrics}

    def lead(self, first: Group, second: Group, name: str) -> Difference | None:
        """The test of `first` minus `second` in a metric, if one was made."""
        if test := self._tests.get((second, first, name)):
            return test._replace(difference=-test.difference, low=-test.high, high=-test.low)
        return self._tests.get((first, second, name))

    def against_reference(self) -> Iterator[tuple[Group, str, Difference]]:
        """Each model minus the reference, by metric."""
        for group, name in product(self.groups, self.study.metrics):
            if test := self.lead(group, group._replace(model=self.reference), name):
                yield group, name, test

    def change(self, group: Group, name: str) -> Spread:
        """A metric's relative change from the run with the same seeds and no added noise."""
        clean = self.groups.get(group._replace(noise=Noise()), {})
        changes = []
        for (split, _, seed), record in self.groups.get(group, {}).items():
            if (base := clean.get((split, 0, seed))) and (before := base.facts["metrics"][name]):
                changes.append(record.facts["metrics"][name] / before - 1)
        return Spread.of(changes)

    def separations(self) -> Iterator[tuple[Group, str, float, np.ndarray, np.ndarray]]:
        """Each score's AUC, and its quantiles for real and for fake rows, as means over seeds."""
        for group, repeats in self.groups.items():
            found = [record.facts["scores"] for record in repeats.values()]
            for kind in found[0] if found else ():
                auc, real, fake = (
                    np.mean([f[kind][n] for f in found], 0) for n in ("auc", "real", "fake")
                )
                yield group, kind, auc, real, fake


def measures(record: Record) -> dict[str, Any]:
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
