"""An out-of-fold score for every interaction and friendship."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp

from winnowrec.cleanness.accounts import bot_probability
from winnowrec.cleanness.classifier import cross_fitted
from winnowrec.cleanness.features import interaction_features, tie_features
from winnowrec.cleanness.pairs import KINDS, Pairs, binary, select_entries, with_decoys
from winnowrec.core.sparse import entry_rows, pair_keys, row_counts
from winnowrec.ops.state import standard_torch
from winnowrec.strays.mixture import unmix

SUSPECT_FROM = 0.6
"""An edge is suspect from this estimated probability of being noise."""
MIN_EDGES = 200
"""A graph with fewer edges is not judged."""
MIN_USER_EDGES, MIN_ITEM_EDGES = 3, 2
"""An edge is judged when its ends have this many others."""
_MAX_NOISE = 0.6  # a graph with a higher estimated share of noise is too random to judge
# In a small graph the classifier can learn single nodes by heart, and so find a pattern in a
# random table. Below this many edges, the limit above shrinks in proportion.
_RELIABLE_EDGES = 4000

TOO_SMALL = f"there are fewer than {MIN_EDGES} of them"
TOO_SPARSE = "each account or item has too few of them"
TOO_FULL = "nearly every possible pair is among them"
TOO_RANDOM = "too many of them look like random pairs to leave a pattern to judge by"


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
    shares: dict[str, float] = field(default_factory=dict)
    """The estimated share of each kind of noise. Empty when the graph was not judged."""
    not_judged: str = ""
    """Why the graph was not judged, as a clause about its edges. Empty when it was."""

    @property
    def suspect(self) -> np.ndarray:
        return (self.noise >= SUSPECT_FROM) & ~self.unknown

    def take(self, edges: np.ndarray) -> "NoiseEstimate":
        arrays = (self.score, self.noise, self.unknown, self.by_bot)
        score, noise, unknown, by_bot = (values[edges] for values in arrays)
        return replace(self, score=score, noise=noise, unknown=unknown, by_bot=by_bot)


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
    matrix: sp.csr_array,
    social: sp.csr_array | None = None,
    *,
    seed: int = 0,
    hidden: np.ndarray | None = None,
) -> NoiseEstimate:
    """The interactions' half of `score_edges`.

    `hidden` marks stored entries that are scored like the rest, but are no evidence for any other
    entry. They can then test a model fitted on the entries that are not suspect.
    """
    rng = np.random.default_rng([seed, 0])
    graph = binary(matrix)
    if graph.nnz < MIN_EDGES:
        return _unjudged(matrix.nnz, TOO_SMALL)
    ties = _mutual(social) if social is not None and social.nnz else None
    users = entry_rows(graph)
    places = np.searchsorted(
        pair_keys(users, graph.indices), pair_keys(entry_rows(matrix), matrix.indices)
    )
    shown = np.ones(graph.nnz, bool)
    if hidden is not None:
        shown[places[hidden]] = False
    pairs = with_decoys(graph, rng, shown=shown)
    activity, audience = row_counts(graph)[users], np.bincount(graph.indices)[graph.indices]
    judged = _judge(
        pairs,
        lambda: interaction_features(select_entries(graph, shown), ties, pairs, rng),
        rng,
        untaken=1 - (activity - 1) / np.count_nonzero(np.bincount(graph.indices)),
    )
    if not judged.not_judged:
        few = (activity <= MIN_USER_EDGES) | (audience <= MIN_ITEM_EDGES)
        judged = replace(judged, unknown=few & (judged.by_bot < SUSPECT_FROM))
        if judged.unknown.all():
            return _unjudged(matrix.nnz, TOO_SPARSE)
    return judged.take(places)


def judge_ties(social: sp.csr_array, matrix: sp.csr_array, *, seed: int = 0) -> NoiseEstimate:
    """The ties' half of `score_edges`. Both directions of a tie get one estimate."""
    rng = np.random.default_rng([seed, 1])
    graph = _mutual(social)
    if graph.nnz < 2 * MIN_EDGES:
        return _unjudged(social.nnz, TOO_SMALL)
    pairs, matrix = with_decoys(graph, rng, mutual=True), binary(matrix)
    judged = _judge(pairs, lambda: tie_features(graph, matrix, pairs, rng), rng)
    rows, edges = entry_rows(social), pairs.kind == 0
    known = _tie_keys(pairs.rows[edges], pairs.columns[edges])
    places = np.searchsorted(known, _tie_keys(rows, social.indices)).clip(max=len(known) - 1)
    judged = judged.take(places)
    few = row_counts(graph) + row_counts(matrix) <= MIN_USER_EDGES
    judged.unknown[few[rows] | few[social.indices]] = True
    loops = rows == social.indices
    judged.score[loops], judged.noise[loops], judged.unknown[loops] = 0.5, 0, True
    return judged


def _judge(
    pairs: Pairs,
    features: Callable[[], list[np.ndarray]],
    rng: np.random.Generator,
    untaken: np.ndarray | None = None,
) -> NoiseEstimate:
    """Bots are looked for if `untaken` gives, for each edge, the share of items open to its row."""
    sizes = np.bincount(pairs.kind, minlength=len(KINDS) + 1)
    count = int(sizes[0])
    if sizes.min() < MIN_EDGES:  # decoys found no room
        return _unjudged(count, TOO_FULL)
    with standard_torch():
        _, ratios = cross_fitted(features(), pairs.kind, rng)
    mixture = unmix(ratios, pairs.kind)
    shares = dict(zip(KINDS, mixture.shares.tolist(), strict=True))
    by_bot = np.zeros(count, np.float32)
    if untaken is not None:
        # A decoy that falls on an edge is dropped, so a user with few items gets more than their
        # share of the decoys. In a small catalogue, that alone would make such users look random.
        evidence = np.log(untaken / untaken.mean()) - ratios[:count, KINDS.index("uniform")]
        by_bot = bot_probability(pairs.rows[:count], evidence)
        shares["bots"] = float(by_bot.mean()) * max(0, 1 - sum(shares.values()))
    if sum(shares.values()) > _MAX_NOISE * min(1, count / _RELIABLE_EDGES):
        return replace(_unjudged(count, TOO_RANDOM), score=mixture.weigh()[0])
    return NoiseEstimate(*mixture.weigh(by_bot), np.zeros(count, bool), by_bot, shares)


def _unjudged(count: int, cause: str) -> NoiseEstimate:
    return NoiseEstimate(
        np.full(count, 0.5, np.float32),
        np.zeros(count, np.float32),
        np.ones(count, bool),
        np.zeros(count, np.float32),
        not_judged=cause,
    )


def _mutual(social: sp.csr_array) -> sp.csr_array:
    """Every tie in both directions, and no self-link."""
    graph = binary(social)
    graph.data[entry_rows(graph) == graph.indices] = 0
    return binary(sp.csr_array(graph + graph.T))


def _tie_keys(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return pair_keys(np.minimum(rows, columns), np.maximum(rows, columns))
