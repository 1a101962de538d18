"""Carrying out a study: check it whole, tune, then fit whatever the store does not hold."""

import itertools
import json
import logging
import threading
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from winnowrec.core.errors import DataError, NotSupportedError, WinnowError
from winnowrec.core.files import PathLike, check_output
from winnowrec.core.migrations import earlier_fingerprints, earlier_rows
from winnowrec.study.analysis import NOT_RUN, Outcome
from winnowrec.study.jobs import FitError, FitJob, Job, TuningJob, identity
from winnowrec.study.loading import DatasetLoader, SplitSummary
from winnowrec.study.plan import Cell, Condition, plan, tuned_on
from winnowrec.study.results import FILES, Results
from winnowrec.study.spec import Study, read_study
from winnowrec.study.store import Record, Store, key_of
from winnowrec.study.tuning import TrialResult, best, search
from winnowrec.study.workers import Workers, check_devices, cluster
from winnowrec.training import Model
from winnowrec.training.checkpoints import changed_settings
from winnowrec.training.run import choose_device

log = logging.getLogger(__name__)


def run_study(
    source: PathLike | Mapping[str, Any],
    out: PathLike,
    *,
    data: PathLike | None = None,
    store: PathLike | None = None,
    device: str | None = None,
    stored_only: bool = False,
    ray: str | None = None,
    ray_cpus: int = 1,
    ray_gpus: float | None = None,
) -> Results:
    """Run or resume a study, and write its tables and report.

    Args:
        source: A TOML file, or a dict with the same keys.
        out: The folder for the tables and the report.
        data: A folder that holds a subfolder for each named data set that is not to be downloaded.
        store: Where finished fits are kept, so that they are not repeated. By default `out/runs`.
        device: The device for all models: "auto", "cpu", "cuda" or "cuda:N".
        stored_only: Fit nothing, and report on what the store holds, also from other versions.
        ray: The address of a running Ray cluster to fit on.
        ray_cpus: The CPUs for each fit on that cluster.
        ray_gpus: The GPUs for each fit on that cluster. By default 1, if it has any.

    Returns:
        The study's tables. A fit that failed is listed in `failures` and raises no error.

    Example:
        >>> study = {"data": {"events": "events.csv"}, "models": [{"name": "ridge"}]}
        >>> run_study(study, "results").summary
    """
    study, file = read_study(source), None if isinstance(source, Mapping) else Path(source)
    folder = file.parent if file else Path()
    cells = plan(study, folder, device)
    if any(cell.setup.space for cell in cells) and not find_spec("optuna"):
        raise NotSupportedError("Tuning needs Optuna: pip install optuna")
    if ray is None and not stored_only:
        for name in {cell.setup.model.device for cell in cells}:
            choose_device(name)
    loader = DatasetLoader(study.data, folder, None if data is None else Path(data))
    for name in FILES:
        check_output(Path(out) / name, [file, *loader.files()])
    kept = Store(Path(out) / "runs" if store is None else Path(store))
    listed = earlier_rows(Path(out), lambda key: (run := kept.get(key)) and run.facts)
    local = ray is None or stored_only
    if not local:
        check_devices({cell.setup.model.device for cell in cells}, ray_gpus)
    with nullcontext(Workers()) if local else cluster(str(ray), ray_cpus, ray_gpus) as workers:
        datasets = _check_data(cells, loader)
        results = _Runner(study, cells, loader, kept, workers, stored_only, listed).run(datasets)
    results.save(out)
    return results


def _check_data(cells: list[Cell], loader: DatasetLoader) -> list[SplitSummary]:
    """Read and split every data set now, so that a fault in the last does not wait for days."""
    summaries = []
    for title, group in itertools.groupby(cells, lambda cell: cell.condition.data):
        own = list(group)
        summaries.append(loader.summary(title, own[0].condition.split_seed))
        if summaries[-1].ties is not None:
            continue
        for cell in own:
            if cell.condition.noise.kind.startswith("ties"):
                raise DataError(f"{title} has no social table to add {cell.condition.noise} to.")
            if cell.setup.model.needs_social:
                raise DataError(
                    f"{cell.setup.entry.title} needs a social table, and {title} has none. "
                    "Give the model data = [...] with the labels of the data sets to run it on."
                )
    return summaries


@dataclass
class _Runner:
    study: Study
    cells: list[Cell]
    loader: DatasetLoader
    store: Store
    workers: Workers
    stored_only: bool
    listed: dict[str, list[str]]
    """More names for the rows of each condition."""

    def __post_init__(self) -> None:
        self._names = cache(self._names_of_rows)
        self.searches: dict[Cell, list[TrialResult] | str] = {}
        self._announced = False
        self._done = itertools.count(1)
        self._locks: dict[str, threading.Lock] = {}

    def run(self, datasets: list[SplitSummary]) -> Results:
        tuned = list(dict.fromkeys(tuned_on(self.study, c) for c in self.cells if c.setup.space))
        log.info("Searches for settings: %d. Runs: %d.", len(tuned), len(self.cells))
        self.searches = dict(zip(tuned, self.workers.map(self._search, tuned), strict=True))
        outcomes = dict(zip(self.cells, self.workers.map(self._run, self.cells), strict=True))
        # A fit that took the process down with it may do so again, so it waits for the others.
        late = [cell for cell, outcome in outcomes.items() if outcome is None]
        outcomes.update(
            zip(late, self.workers.map(partial(self._run, late=True), late), strict=True)
        )
        searches = {cell: s for cell, s in self.searches.items() if not isinstance(s, str)}
        return Results(self.study, list(outcomes.values()), searches, datasets)

    def _search(self, cell: Cell) -> list[TrialResult] | str:
        assert self.study.tuning is not None
        numbers, space = itertools.count(1), cell.setup.space

        def trial(model: Model) -> dict[str, Any]:
            job = TuningJob(model, rows.train, rows.fingerprints["train"])
            found = self._obtain(job, cell)
            assert found.record
            number, value = next(numbers), found.record.facts["validation"]
            if found.fresh:
                log.info("Tuning %s: trial %d scored %.4f", cell, number, value)
            return found.record.facts

        try:
            rows = self.loader.prepared(cell.condition)
            model = cell.setup.model.replace(seed=cell.seed)
            if (
                self.stored_only and cell.setup.entry.search is None
            ):  # It has the space of its time.
                usual = trial(model)["search_space"] or space
                space = {k: v for k, v in usual.items() if k not in model.model_fields_set}
            return search(model, space, self.study.tuning.trials, trial)
        except WinnowError as error:
            return str(error)

    def _job(self, cell: Cell) -> FitJob:
        study, chosen = self.study, {}
        if cell.setup.space:
            tried = self.searches[tuned_on(study, cell)]
            if isinstance(tried, str):
                raise FitError(tried)
            chosen = best(tried).settings
        model = cell.setup.model.replace(**chosen | dict(cell.point) | {"seed": cell.seed})
        rows, ks = self.loader.prepared(cell.condition), study.cutoffs(sampled=True)
        sampled = {"k": ks, "negatives": study.negatives, "seed": cell.condition.split_seed}
        wanted = {"prediction": study.scores, "edge": cell.setup.entry.edge_scores}
        scores = tuple(k for k, on in wanted.items() if on and rows.fake.any() and not cell.point)
        return FitJob(model, rows, study.cutoffs(sampled=False), sampled if ks else None, scores)

    def _run(self, cell: Cell, late: bool = False) -> Outcome | None:
        try:
            job = self._job(cell)
            if not late and self.store.was_cut_short(key_of(identity(job))):
                return None
            found = self._obtain(job, cell)
        except WinnowError as error:
            if str(error) != NOT_RUN:
                log.info("[%d/%d] %s FAILED: %s", next(self._done), len(self.cells), cell, error)
            return Outcome(cell, error=str(error))
        assert found.record
        metric, (facts, per_user) = self.study.metrics[0], found.record
        how = f"{facts['seconds']:.1f} s" if found.fresh else "stored"
        notes = "".join(f" Warning: {note}" for note in facts["warnings"])
        result = f"{metric} {facts['metrics'][metric]:.4f} ({how}){notes}"
        log.info("[%d/%d] %s: %s", next(self._done), len(self.cells), cell, result)
        shown = {name: per_user[name] for name in self.study.metrics}
        return found._replace(record=Record(facts, shown))

    def _obtain(self, job: Job, cell: Cell) -> Outcome:
        """The job's record. One that other code made is reported, but never spares a fit."""
        about = identity(job)
        key = key_of(about)
        with self._locks.setdefault(key, threading.Lock()):  # two cells can be the same job
            if record := self.store.get(key):
                return Outcome(cell, key, record)
            if self.stored_only:
                other = self.store.find(about, job.model, self._names(cell.condition))
                if other and (record := self.store.get(other)):
                    return Outcome(cell, other, record, other_code=True)
                raise WinnowError(NOT_RUN)
            announced, self._announced = self._announced, True
            if not announced and self.store.has_other_code(key):
                log.info(
                    "The store has runs by another version of the code. They are "
                    "kept, and fitted again. --stored-only reports them without fitting."
                )
            with self.store.running(key):
                made = self.workers.perform(job)
                if isinstance(made, str):
                    raise FitError(made)
                if made.facts["code"] != about["code"]:
                    raise FitError("The node that ran this fit has another version of the code.")
                origin = self.loader.origin(cell.condition)
                made.facts["rows"] = [origin, " ".join(about["data"].values())]
                made.facts["changed"] = changed_settings(job.model)
                made.facts["search_space"] = {k: [*v] for k, v in job.model.search_space.items()}
                self.store.put(key, made)
        return Outcome(cell, key, made, fresh=True)

    def _names_of_rows(self, condition: Condition) -> list[str]:
        """Each name that a run may have for these rows. A trial's is of the training rows alone."""
        rows, (data, split_seed, noise, noise_seed) = self.loader.prepared(condition), condition
        names = [self.loader.origin(condition)]
        earlier = zip(*map(earlier_fingerprints, (rows.train, rows.test)), strict=True)
        for train, test in [tuple(rows.fingerprints.values()), *earlier]:
            names += [train, f"{train} {test}"]
        return names + self.listed.get(json.dumps([data, split_seed, *noise, noise_seed]), [])
