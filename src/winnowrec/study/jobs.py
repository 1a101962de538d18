"""The two kinds of fit that a study asks for. Either can run here or on another machine."""

import json
import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from winnowrec import training
from winnowrec.core.errors import DataError, DivergedError, WinnowError, WinnowWarning
from winnowrec.core.memory import check_memory
from winnowrec.data import Dataset
from winnowrec.evaluation import evaluate
from winnowrec.evaluation.sampled import evaluate_sampled
from winnowrec.ops.state import standard_torch
from winnowrec.recommender import Recommender, Scorer
from winnowrec.study.identity import model_identity
from winnowrec.study.loading import RunData
from winnowrec.study.store import Record
from winnowrec.training import Fold, Model, Run
from winnowrec.training.defence import defence
from winnowrec.training.run import choose_device

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
EXPOSURE_K = 20
"""The length of the lists in which a pushed item counts as shown."""


class FitError(WinnowError):
    """One fit of a study failed."""


@dataclass(frozen=True)
class TuningJob:
    """Score one choice of settings on validation rows. It is given no test rows."""

    model: Model
    train: Dataset
    fingerprint: str

    def task(self) -> dict[str, Any]:
        return {"job": "trial", "data": {"train": self.fingerprint}}

    def perform(self) -> Record:
        model, started = self.model, time.perf_counter()
        discounted = defence(self.train, None, model.defend).discounted
        whole = Fold.whole(self.train, model.seed, model.validation, discounted)
        if (fold := model.validation_fold(self.train, whole)) is None:
            raise DataError("There are too few rows to hold any out for tuning.")
        check_memory(model.cost(fold).memory, model.name, model.advice(fold))
        with standard_torch():
            tuned = model.tune(model.weighed(fold), Run(choose_device(model.device)))
        if tuned.score is None or not np.isfinite(tuned.score):
            raise DivergedError(f"{model.name} gave no validation score.")
        seconds = time.perf_counter() - started
        return Record({"validation": tuned.score, "history": tuned.history, "seconds": seconds}, {})


@dataclass(frozen=True)
class FitJob:
    """Fit on the training rows, and only then score on the test rows."""

    model: Model
    rows: RunData
    full: list[int]
    """The cutoffs of full ranking."""
    sampled: dict[str, Any] | None
    """The arguments of real-plus-N."""
    scores: tuple[str, ...]
    """The scores, "prediction" or "edge", to summarise for real and for fake interactions."""

    @property
    def train(self) -> Dataset:
        return self.rows.train

    def task(self) -> dict[str, Any]:
        protocol = {"full": self.full, "sampled": self.sampled, "scores": self.scores}
        return {"job": "fit", "data": self.rows.fingerprints, "protocol": protocol}

    def perform(self) -> Record:
        epochs: list[dict[str, Any]] = []
        started = time.perf_counter()
        fitted = self.model.fit(self.rows.train, callback=epochs.append)
        seconds, info, test = time.perf_counter() - started, fitted.info, self.rows.test
        results = [evaluate(fitted, test, self.full, baseline=False)] if self.full else []
        if self.sampled:
            results.append(evaluate_sampled(fitted, test, **self.sampled))
        facts = {
            "chosen": info["settings"],
            "validation": (info["validation"] or {}).get("score"),
            "history": info["history"],
            "seconds": seconds,
            "epoch_seconds": float(np.median([e["seconds"] for e in epochs])) if epochs else None,
            "device": str(choose_device(self.model.device)),
            "threads": torch.get_num_threads(),
            "metrics": {name: value for result in results for name, value in result.items()},
            "test_rows": results[0].rows,
            "users": results[0].per_user["user"].astype(str).tolist(),
            "scores": {
                kind: separation(self._scores(kind, fitted), self.rows.fake) for kind in self.scores
            },
        }
        if self.rows.pushed:
            lists = fitted.recommend(results[0].per_user["user"].tolist(), EXPOSURE_K)
            reached = lists["user"][lists["item"].isin(self.rows.pushed)].nunique()
            facts["exposure"] = reached / len(results[0].per_user)
        per_user = {n: r.per_user[n].to_numpy(float) for r in results for n in r if n in r.per_user}
        return Record(facts, per_user)

    def _scores(self, kind: str, fitted: Recommender) -> np.ndarray:
        if kind == "prediction":
            return _predictions(fitted.scorer)
        final = self.model.replace(epochs=fitted.info["settings"]["epochs"], validation=0)
        return training.edge_scores(final, self.rows.train)


Job = TuningJob | FitJob


def identity(job: Job) -> dict[str, Any]:
    """Everything that the job's result depends on."""
    return model_identity(job.model) | job.task() | {"random_split": job.train.split_at_random}


def perform(job: Job) -> Record | str:
    """The job's record, with the warnings that it gave, or the reason that it failed."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", WinnowWarning)
            facts, per_user = job.perform()
        facts = json.loads(json.dumps(facts | identity(job), default=float))  # as if stored
    except Exception as error:  # a model from outside can fail in any way
        return str(error) if isinstance(error, WinnowError) else f"{type(error).__name__}: {error}"
    notes = [str(note.message) for note in caught if issubclass(note.category, WinnowWarning)]
    return Record(facts | {"warnings": list(dict.fromkeys(notes))}, per_user)


def separation(scores: np.ndarray, fake: np.ndarray) -> dict[str, Any]:
    """Quantiles of real and of fake edges, and the chance that a real one scores higher."""
    real, ranks = int((~fake).sum()), pd.Series(scores).rank().to_numpy()
    return {
        "auc": float((ranks[~fake].mean() - (real + 1) / 2) / fake.sum()),
        "real": np.quantile(scores[~fake], QUANTILES).tolist(),
        "fake": np.quantile(scores[fake], QUANTILES).tolist(),
    }


def _predictions(scorer: Scorer) -> np.ndarray:
    """The model's score for each interaction that it was trained on."""
    found = []
    for rows in scorer.blocks(scorer.graphs.seen.shape[0]):
        query = scorer.query(np.arange(rows.start, rows.stop))
        seen = query.history.tocoo()
        found.append(scorer.scores(query)[seen.row, seen.col])
    return np.concatenate(found)
