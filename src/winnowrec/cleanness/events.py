"""Training the score for events: real ones against decoys in the same places."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from winnowrec.cleanness.classifier import cross_fitted
from winnowrec.cleanness.pairs import KINDS
from winnowrec.cleanness.scores import NoiseEstimate
from winnowrec.data import Interactions
from winnowrec.ops.state import standard_torch
from winnowrec.recommender.changes.judging import evidence_of
from winnowrec.strays.decoys import Examples
from winnowrec.strays.evidence import Evidence
from winnowrec.strays.judge import MAX_SHARE, Judge
from winnowrec.strays.mixture import Mixture

MIN_EVENTS = 4000
"""With fewer, the network could learn single users and items by heart."""


def train_judge(evidence: Evidence, seed: int = 0) -> Judge | None:
    """The judge of a log's events. None if the log is too small or too random to have a pattern."""
    count, rng = len(evidence.item), np.random.default_rng([seed, 2])
    if count < MIN_EVENTS:
        return None
    examples = Examples.drawn(evidence, np.arange(count), rng)
    units = 0.03 * examples.features.mean(axis=0) + np.float32(1e-6)
    columns = list(np.log1p(examples.features / units).T)
    with standard_torch():
        network, ratios = cross_fitted(columns, examples.kind, rng)
    judge = Judge(units, network, examples.shares(ratios))
    if not judge.share <= MAX_SHARE:
        return None
    return judge.with_runs(evidence, rng) if evidence.events.has_clock else judge


def by_best_event(
    pairs: NoiseEstimate,
    events: Interactions,
    social: csr_array | None,
    hidden: np.ndarray,
    seed: int,
) -> NoiseEstimate:
    """The estimate of the liked pairs, with the score of each one's least doubtful event.

    It stays as it is without an order or a judge. The `hidden` pairs vouch for no shown one.
    """
    if pairs.not_judged or not events.has_clock:
        return pairs
    likes = events.select(events.liked)
    shown = ~hidden[np.cumsum(likes.first_of_pair) - 1]
    if (judge := train_judge(some := evidence_of(likes.select(shown), social), seed)) is None:
        return pairs
    chance, whole = np.empty(len(likes), np.float32), evidence_of(likes, social)
    mixture = judge.mixture(some, np.arange(shown.sum()))
    chance[np.flatnonzero(shown)[some.order]] = mixture.chance
    places = np.flatnonzero(~shown[whole.order])
    chance[whole.order[places]] = judge.mixture(whole, places).chance
    best = Mixture(mixture.shares, np.minimum.reduceat(chance, np.flatnonzero(likes.first_of_pair)))
    score, noise = best.weigh(pairs.by_bot)
    shares = pairs.shares | dict(zip(KINDS, mixture.shares.tolist(), strict=True))
    return replace(pairs, score=score, noise=noise, shares=shares)
