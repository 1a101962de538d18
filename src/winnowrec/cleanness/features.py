"""What the rest of the data says about each pair. No feature counts the pair itself."""

import numpy as np
import scipy.sparse as sp

from winnowrec.cleanness.pairs import Pairs
from winnowrec.cleanness.paths import capped, three_hops, two_hops
from winnowrec.cleanness.profiles import agreement, cosines, node_vectors
from winnowrec.core.sparse import row_counts

# A path follows a sample of at most about this many neighbours of each node.
_THREE_HOP_CAP, _TWO_HOP_CAP = 128, 512


def interaction_features(
    matrix: sp.csr_array, ties: sp.csr_array | None, pairs: Pairs, rng: np.random.Generator
) -> list[np.ndarray]:
    """The classifier's inputs for pairs of a user and an item, one array for each feature."""
    holders, flipped = matrix.T.tocsr(), pairs.flipped()
    columns = [
        _log(pairs.others(matrix)),
        _log(flipped.others(holders)),
        _neighbour_popularity(matrix, holders, pairs),
        _neighbour_popularity(holders, matrix, flipped),
        *map(_log, three_hops(matrix, pairs, _THREE_HOP_CAP, rng)),
        *map(_log, three_hops(holders, flipped, _THREE_HOP_CAP, rng)),
        *agreement(matrix, pairs, rng),
    ]
    if ties is not None:
        friends_with_item = _in_common(ties, holders, pairs, rng)
        columns += [*map(_log, friends_with_item), _log(row_counts(ties)[pairs.rows])]
    return columns


def tie_features(
    ties: sp.csr_array, matrix: sp.csr_array, pairs: Pairs, rng: np.random.Generator
) -> list[np.ndarray]:
    """The classifier's inputs for pairs of users."""
    flipped, activity = pairs.flipped(), row_counts(matrix)
    friends, items = (_in_common(graph, graph, pairs, rng) for graph in (ties, matrix))
    sizes = pairs.others(ties), flipped.others(ties), activity[pairs.rows], activity[pairs.columns]
    taste, _ = node_vectors(matrix, rng)
    return [
        *map(_log, (*sizes, friends[0], items[0], friends[1], items[1])),
        _neighbour_popularity(ties, ties, pairs),
        _neighbour_popularity(ties, ties, flipped),
        *map(_log, three_hops(ties, pairs, _THREE_HOP_CAP, rng)),
        *map(_log, three_hops(ties, flipped, _THREE_HOP_CAP, rng)),
        *agreement(ties, pairs, rng, mutual=True),
        *cosines(taste, taste, pairs),
    ]


def _in_common(
    left: sp.csr_array, right: sp.csr_array, pairs: Pairs, rng: np.random.Generator
) -> np.ndarray:
    """The columns that `left[row]` and `right[column]` share: their count, then their weight."""
    walked = capped(left, _TWO_HOP_CAP, rng)
    return two_hops(walked, _discounted(right), pairs.rows, pairs.columns)


def _neighbour_popularity(graph: sp.csr_array, transpose: sp.csr_array, pairs: Pairs) -> np.ndarray:
    """How popular the row's other neighbours are."""
    popularity = np.log(np.maximum(row_counts(transpose), 1), dtype=np.float32)
    total = (graph @ popularity)[pairs.rows] - (pairs.row_omits >= 0) * popularity[pairs.row_omits]
    usual = popularity[graph.indices].mean()
    return ((total + usual) / (pairs.others(graph) + 1)).astype(np.float16)


def _discounted(graph: sp.csr_array) -> sp.csr_array:
    """The graph with less weight on the columns that many rows share."""
    weights = graph.sum(axis=0)[graph.indices].astype(np.float32) ** -0.5
    return sp.csr_array((weights, graph.indices, graph.indptr), shape=graph.shape)


def _log(values: np.ndarray) -> np.ndarray:
    return np.log1p(values / np.float32(0.03 * values.mean() + 1e-4)).astype(np.float16)
