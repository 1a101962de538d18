"""What the rest of the data says about each pair. No feature counts the pair itself."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from winnowrec.cleanness.pairs import Pairs, degrees
from winnowrec.cleanness.paths import capped, three_hops, two_hops
from winnowrec.cleanness.profiles import agreement, cosines, node_vectors

_CAP = 128  # a walk follows a sample of this many neighbours of each node
EXACT_UP_TO = 512  # counts shown as evidence are exact up to this degree, and sampled above it


@dataclass(frozen=True)
class Features:
    """`columns` feed the classifier; `evidence` holds the counts that a person can read."""

    columns: list[np.ndarray]
    evidence: dict[str, np.ndarray]


def interaction_features(
    matrix: sp.csr_array, ties: sp.csr_array | None, pairs: Pairs, rng: np.random.Generator
) -> Features:
    holders, flipped = matrix.T.tocsr(), pairs.flipped()
    evidence = {
        "user_others": pairs.others(matrix),
        "item_others": flipped.others(holders),
    }
    columns = [
        _log(evidence["user_others"]),
        _log(evidence["item_others"]),
        _neighbour_popularity(matrix, holders, pairs),
        _neighbour_popularity(holders, matrix, flipped),
        *map(_log, three_hops(matrix, pairs, _CAP, rng)),
        *map(_log, three_hops(holders, flipped, _CAP, rng)),
        *agreement(matrix, pairs, rng),
    ]
    if ties is not None:
        with_item = two_hops(capped(ties, EXACT_UP_TO, rng), _discounted(holders), pairs)
        evidence["friends"] = degrees(ties)[pairs.rows]
        evidence["friends_with_item"] = with_item[0].astype(np.int32)
        columns += [*map(_log, with_item), _log(evidence["friends"])]
    return Features(columns, evidence)


def tie_features(
    ties: sp.csr_array, matrix: sp.csr_array, pairs: Pairs, rng: np.random.Generator
) -> Features:
    flipped, activity = pairs.flipped(), degrees(matrix)
    common = two_hops(capped(ties, EXACT_UP_TO, rng), _discounted(ties), pairs)
    shared = two_hops(capped(matrix, EXACT_UP_TO, rng), _discounted(matrix), pairs)
    evidence = {
        "user_others": pairs.others(ties),
        "friend_others": flipped.others(ties),
        "user_items": activity[pairs.rows],
        "friend_items": activity[pairs.columns],
        "common_friends": common[0].astype(np.int32),
        "shared_items": shared[0].astype(np.int32),
    }
    taste, _ = node_vectors(matrix, rng)
    columns = [
        *map(_log, (*evidence.values(), common[1], shared[1])),
        _neighbour_popularity(ties, ties, pairs),
        _neighbour_popularity(ties, ties, flipped),
        *map(_log, three_hops(ties, pairs, _CAP, rng)),
        *map(_log, three_hops(ties, flipped, _CAP, rng)),
        *agreement(ties, pairs, rng, mutual=True),
        *cosines(taste, taste, pairs),
    ]
    return Features(columns, evidence)


def _neighbour_popularity(graph: sp.csr_array, transpose: sp.csr_array, pairs: Pairs) -> np.ndarray:
    """How popular the row's other neighbours are."""
    popularity = np.log(np.maximum(degrees(transpose), 1), dtype=np.float32)
    total = (graph @ popularity)[pairs.rows] - (pairs.row_omits >= 0) * popularity[pairs.row_omits]
    usual = popularity[graph.indices].mean()
    return ((total + usual) / (pairs.others(graph) + 1)).astype(np.float16)


def _discounted(graph: sp.csr_array) -> sp.csr_array:
    """The graph with less weight on the columns that many rows share."""
    weights = graph.sum(axis=0)[graph.indices].astype(np.float32) ** -0.5
    return sp.csr_array((weights, graph.indices, graph.indptr), shape=graph.shape)


def _log(values: np.ndarray) -> np.ndarray:
    return np.log1p(values / np.float32(0.03 * values.mean() + 1e-4)).astype(np.float16)
