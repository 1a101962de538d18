"""An out-of-fold score for every interaction and friendship."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp
import torch

from winnowrec.cleanness.accounts import bot_probability
from winnowrec.cleanness.classifier import log_ratios
from winnowrec.cleanness.features import Features, interaction_features, tie_features
from winnowrec.cleanness.mixture import unmix
from winnowrec.cleanness.pairs import KINDS, Pairs, binary, entry_rows, keys, with_decoys

SUSPECT_FROM = 0.6
"""An edge is suspect from this estimated probability of being noise."""
MIN_EDGES = 200
"""A graph with fewer edges is not judged."""
MIN_USER_EDGES, MIN_ITEM_EDGES = 3, 2
"""An edge is judged when its ends have this many others."""
_MAX_NOISE = 0.6  # a graph with a higher estimated share of noise is too random to judge


@dataclass(frozen=True)
class NoiseEstimate:
    """What is known of each edge of one graph, in the order of the matrix's stored entries."""

    score: np.ndarray
    """From 0 to 1. Below 0.5, a pair with such evidence is commoner by chance than in the data."""
    noise: np.ndarray
    """The estimated probability that the edge is noise."""
    unknown: np.ndarray
    """True where there is too little evidence to judge."""
    by_bot: np.ndarray
    """The estimated probability that the edge's user takes items at random; 0 for a tie."""
    evidence: dict[str, np.ndarray] = field(default_factory=dict)
    """Counts for each edge that leave the edge out. Empty when the graph was not judged."""
    shares: dict[str, float] = field(default_factory=dict)
    """The estimated share of each kind of noise. Empty when the graph was not judged."""

    @property
    def suspect(self) -> np.ndarray:
        return (self.noise >= SUSPECT_FROM) & ~self.unknown

    def take(self, edges: np.ndarray) -> "NoiseEstimate":
        arrays = (self.score, self.noise, self.unknown, self.by_bot)
        score, noise, unknown, by_bot = (values[edges] for values in arrays)
        evidence = {name: values[edges] for name, values in self.evidence.items()}
        return NoiseEstimate(score, noise, unknown, by_bot, evidence, self.shares)


@dataclass(frozen=True)
class EdgeScores:
    """The noise estimates of both tables. A low score means probably noise."""

    of_interactions: NoiseEstimate
    of_ties: NoiseEstimate | None

    @property
    def interactions(self) -> np.ndarray:
        return self.of_interactions.score

    @property
    def ties(self) -> np.ndarray | None:
        return None if self.of_ties is None else self.of_ties.score


def score_edges(
    matrix: sp.csr_array, social: sp.csr_array | None = None, *, seed: int = 0
) -> EdgeScores:
    """Score every stored entry of `matrix` (users by items) and `social` (users by users).

    Args:
        matrix: The interactions. Only the positions of the stored entries are used.
        social: The ties, in one direction or both.
        seed: Fixes every random draw.

    Returns:
        Scores from 0 to 1 in the order of each matrix's stored entries. A low score means that
        the edge looks like a random pair.

    Example:
        >>> scores = score_edges(data.matrix, data.social)
        >>> doubtful = scores.interactions < 0.5
    """
    return EdgeScores(
        judge_interactions(matrix, social, seed=seed),
        None if social is None else judge_ties(social, matrix, seed=seed),
    )


def judge_interactions(
    matrix: sp.csr_array, social: sp.csr_array | None = None, *, seed: int = 0
) -> NoiseEstimate:
    """The interactions' half of `score_edges`."""
    rng = np.random.default_rng([seed, 0])
    graph = binary(matrix)
    if graph.nnz < MIN_EDGES:
        return _unjudged(matrix.nnz)
    ties = _mutual(social) if social is not None and social.nnz else None
    pairs = with_decoys(graph, rng)
    judged = _judge(pairs, lambda: interaction_features(graph, ties, pairs, rng), rng, bots=True)
    if counts := judged.evidence:
        few = counts["user_others"] < MIN_USER_EDGES
        few |= counts["item_others"] < MIN_ITEM_EDGES
        judged = replace(judged, unknown=few & (judged.by_bot < SUSPECT_FROM))
    wanted = keys(entry_rows(matrix), matrix.indices)
    return judged.take(np.searchsorted(keys(entry_rows(graph), graph.indices), wanted))


def judge_ties(social: sp.csr_array, matrix: sp.csr_array, *, seed: int = 0) -> NoiseEstimate:
    """The ties' half of `score_edges`. Both directions of a tie get one estimate."""
    rng = np.random.default_rng([seed, 1])
    graph = _mutual(social)
    if graph.nnz < 2 * MIN_EDGES:
        return _unjudged(social.nnz)
    pairs = with_decoys(graph, rng, mutual=True)
    judged = _judge(pairs, lambda: tie_features(graph, binary(matrix), pairs, rng), rng)
    rows, present = entry_rows(social), pairs.present
    known = _tie_keys(pairs.rows[present], pairs.columns[present])
    places = np.searchsorted(known, _tie_keys(rows, social.indices)).clip(max=len(known) - 1)
    judged = judged.take(places)
    if counts := judged.evidence:
        turned = pairs.rows[places] != rows
        for name in ("others", "items"):
            user, friend = counts[f"user_{name}"], counts[f"friend_{name}"]
            user[turned], friend[turned] = friend[turned], user[turned]
        ends = (counts[f"{end}_others"] + counts[f"{end}_items"] for end in ("user", "friend"))
        judged = replace(judged, unknown=np.minimum(*ends) < MIN_USER_EDGES)
    loops = rows == social.indices
    judged.score[loops], judged.noise[loops], judged.unknown[loops] = 0.5, 0, True
    return judged


def _judge(
    pairs: Pairs, describe: Callable[[], Features], rng: np.random.Generator, bots: bool = False
) -> NoiseEstimate:
    sizes = np.bincount(pairs.kind, minlength=len(KINDS) + 1)
    count = int(sizes[0])
    if sizes.min() < MIN_EDGES:  # a graph so full that decoys find no room
        return _unjudged(count)
    with torch.inference_mode(False):
        features = describe()
        ratios = log_ratios(features.columns, pairs.kind, rng)
    mixture = unmix(ratios, pairs.kind)
    if mixture.shares.sum() > _MAX_NOISE:
        return replace(_unjudged(count), score=mixture.weigh()[0])
    shares = dict(zip(KINDS, mixture.shares.tolist(), strict=True))
    by_bot = np.zeros(count, np.float32)
    if bots:
        by_bot = bot_probability(pairs.rows[:count], -ratios[:count, KINDS.index("uniform")])
        shares["bots"] = float(by_bot.mean()) * (1 - sum(shares.values()))
    return NoiseEstimate(
        *mixture.weigh(by_bot),
        np.zeros(count, bool),
        by_bot,
        {name: values[:count] for name, values in features.evidence.items()},
        shares,
    )


def _unjudged(count: int) -> NoiseEstimate:
    return NoiseEstimate(
        np.full(count, 0.5, np.float32),
        np.zeros(count, np.float32),
        np.ones(count, bool),
        np.zeros(count, np.float32),
    )


def _mutual(social: sp.csr_array) -> sp.csr_array:
    """Every tie in both directions, and no self-link."""
    graph = binary(social)
    graph.data[entry_rows(graph) == graph.indices] = 0
    return binary(sp.csr_array(graph + graph.T))


def _tie_keys(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return keys(np.minimum(rows, columns), np.maximum(rows, columns))
