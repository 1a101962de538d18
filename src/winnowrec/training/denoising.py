"""Judging a fold's events and ties, each graph by the cleaner form of the other."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from winnowrec.cleanness import judge_ties
from winnowrec.cleanness.events import train_judge
from winnowrec.core.sparse import half_precision, with_data
from winnowrec.data import Interactions
from winnowrec.recommender.changes.judging import evidence_of, with_trust
from winnowrec.strays.judge import MIN_TRUST, NOISY_FROM
from winnowrec.training.fold import Fold
from winnowrec.training.holdout import By, held_events

_VALIDATED = 0.3  # of the events: the latest, which must not vouch for a tie that predicts them


class Ties(NamedTuple):
    trusted: csr_array | None
    share: float = 0.0


def denoised(fold: Fold) -> Fold:
    """The fold with a judge of its events, and with less weight on whatever is clearly noisy.

    The ties are judged first, and the events with the friends who are then trusted. If the events
    are noisy, the ties are judged again without the doubtful ones. Where there is no order, the
    graph model judges the ties by itself.
    """
    early = None
    if fold.has_ties and fold.is_ordered:
        by: By = "time" if fold.scales.timed else "order"
        early = fold.events.select(~held_events(fold.events, _VALIDATED, by, fold.seed))
    ties = _judged_ties(fold, early)
    judge = train_judge(evidence := evidence_of(fold.events, ties.trusted), fold.seed)
    events = fold.events
    if judge is not None and judge.share >= NOISY_FROM:
        events = events.with_columns(trust=judge.trust(evidence))
        if early is not None:
            early = with_trust(early, ties.trusted, judge)
            ties = _judged_ties(fold, early.select(early.columns["trust"] >= 0.5))
    return replace(fold, events=events, social=ties.trusted, judge=judge, tie_noise=ties.share)


def _judged_ties(fold: Fold, events: Interactions | None) -> Ties:
    if events is None or fold.social is None:
        return Ties(fold.social)
    judged = judge_ties(fold.social, events.matrix, seed=fold.seed)
    if (share := sum(judged.shares.values())) < NOISY_FROM:
        return Ties(fold.social, share)
    trust = np.where(judged.unknown, 1, np.maximum(1 - judged.noise, MIN_TRUST))
    return Ties(with_data(fold.social, half_precision(trust.astype(np.float32))), share)
