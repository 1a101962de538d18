"""Judging a fold's events and ties, each graph by the cleaner form of the other."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from winnowrec.cleanness import judge_ties
from winnowrec.cleanness.events import train_judge
from winnowrec.core.sparse import half_precision, with_data
from winnowrec.recommender.changes.judging import evidence_of
from winnowrec.strays.judge import MIN_TRUST, NOISY_FROM, Judge
from winnowrec.training.fold import Fold
from winnowrec.training.holdout import By, held_events

_VALIDATED = 0.3  # of the events: the latest, which must not vouch for a tie that predicts them


class Ties(NamedTuple):
    trusted: csr_array | None
    share: float = 0.0


def denoised(fold: Fold) -> Fold:
    """The fold with a judge of its events, and with less weight on whatever is clearly noisy.

    The events are judged first, and the ties without the doubtful events. If the ties are noisy,
    the events are judged again with the friends who are then trusted. Where there is no order, the
    graph model judges the ties by itself.
    """
    judge, ties = None, Ties(fold.social)
    if tied := fold.has_ties and fold.is_ordered:
        judge = train_judge(evidence_of(fold.events, fold.social), fold.seed)
        ties = _judged_ties(fold, judge)
    evidence = evidence_of(fold.events, ties.trusted)
    if not tied or ties.trusted is not fold.social:
        judge = train_judge(evidence, fold.seed)
    events = fold.events
    if judge is not None and judge.share >= NOISY_FROM:
        events = events.with_columns(trust=judge.trust(evidence))
    return replace(fold, events=events, social=ties.trusted, judge=judge, tie_noise=ties.share)


def _judged_ties(fold: Fold, judge: Judge | None) -> Ties:
    assert fold.social is not None
    by: By = "time" if fold.scales.timed else "order"
    early = fold.events.select(~held_events(fold.events, _VALIDATED, by, fold.seed))
    if judge is not None and judge.share >= NOISY_FROM:
        early = early.select(judge.trust(evidence_of(early, fold.social)) >= 0.5)
    matrix = early.matrix
    del early
    judged = judge_ties(fold.social, matrix, seed=fold.seed)
    if (share := sum(judged.shares.values())) < NOISY_FROM:
        return Ties(fold.social, share)
    trust = np.where(judged.unknown, 1, np.maximum(1 - judged.noise, MIN_TRUST))
    return Ties(with_data(fold.social, half_precision(trust.astype(np.float32))), share)
