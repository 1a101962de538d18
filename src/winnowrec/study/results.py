"""What a study found, as plain tables and as files."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from winnowrec.core.files import PathLike, atomic_paths
from winnowrec.core.html import grid_table
from winnowrec.core.significance import Difference
from winnowrec.data import write_table
from winnowrec.study.analysis import Analysis, Group, Spread, measures
from winnowrec.study.jobs import QUANTILES
from winnowrec.study.markup import latex, markdown
from winnowrec.study.page import study_page
from winnowrec.study.plan import Cell, point_text
from winnowrec.study.tables import study_tables

_FRAMES = ("runs", "summary", "comparisons", "leads", "degradation", "scores", "trials")
FILES = (
    *(f"{name}.csv" for name in _FRAMES),
    "per_user.parquet",
    "tables.md",
    "tables.tex",
    "report.html",
)

_WHERE = ["data", "noise", "level", "model"]
_RUN = [*_WHERE, "variant", "split_seed", "noise_seed", "training_seed"]
_MEASURES = ["validation", "seconds", "epoch_seconds", "epochs_run", "epochs_chosen", "exposure"]


class Results(Analysis):
    """A study's results.

    `runs`, `summary`, `comparisons`, `leads`, `degradation`, `scores` and `trials` are DataFrames,
    the same as the CSV files of those names.
    """

    def __repr__(self) -> str:
        return f"Results({self.tally()})"

    def _repr_html_(self) -> str:
        summary = self.summary
        return grid_table(self.study.title, [*summary], summary.itertuples(False), self.tally())

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run, failed ones too."""
        rows = []
        for cell, key, record, error, *_ in self.outcomes:
            row = dict(zip(_RUN, _place(cell), strict=True)) | {"error": error}
            if record:
                facts = record.facts
                row |= measures(record) | {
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
            (*_where(group), point_text(group.point), name, *self.spread(group, name))
            for group in self.groups
            for name in self.study.metrics
        ]
        return pd.DataFrame(rows, columns=[*_WHERE, "variant", "metric", *Spread._fields])

    @cached_property
    def leads(self) -> pd.DataFrame:
        """The best model of each condition and metric, minus each other model."""
        rows = [
            (*_where(best), other.model, name, *test)
            for (_, name), (best, *others) in self.ranked.items()
            for other in others
            if (test := self.lead(best, other, name))
        ]
        return pd.DataFrame(rows, columns=[*_WHERE, "other", "metric", *Difference._fields])

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Each model minus the reference, with corrected intervals and p-values."""
        rows = [(*_where(g), self.reference, n, *test) for g, n, test in self.against_reference()]
        return pd.DataFrame(rows, columns=[*_WHERE, "reference", "metric", *Difference._fields])

    @cached_property
    def degradation(self) -> pd.DataFrame:
        """Each metric's relative change under noise."""
        rows = [
            (*_where(group), name, *change)
            for group in self.groups
            for name in self.study.metrics
            if group.noise.level and not group.point and (change := self.change(group, name)).seeds
        ]
        return pd.DataFrame(rows, columns=[*_WHERE, "metric", "change", "sd", "seeds"])

    @cached_property
    def scores(self) -> pd.DataFrame:
        """How real and injected interactions score: the AUC and quantiles, as means over seeds."""
        rows = [(*_where(g), *about, *real, *fake) for g, *about, real, fake in self.separations()]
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
        sections = study_tables(self)
        texts = (
            markdown(self.study.title, sections),
            latex(sections),
            study_page(self, sections, FILES),
        )
        tables = [*(getattr(self, name) for name in _FRAMES), self._per_user_blocks()]
        with atomic_paths([Path(folder, name) for name in FILES]) as files:
            for file, content in zip(files, [*tables, *texts], strict=True):
                if isinstance(content, str):
                    file.write_text(content, encoding="utf-8")
                else:
                    write_table(content, file)


def _where(group: Group) -> tuple[Any, ...]:
    return group.data, *group.noise, group.model


def _place(cell: Cell) -> tuple[Any, ...]:
    seeds = cell.condition.split_seed, cell.condition.noise_seed, cell.seed
    return *_where(Group.of(cell)), point_text(cell.point), *seeds
