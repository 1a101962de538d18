"""Each kernel against its dense equation, and no feature may see the pair that it describes."""

import numpy as np
import pytest
import scipy.sparse as sp

from winnowrec.cleanness import paths
from winnowrec.cleanness.pairs import binary, select_entries, with_decoys
from winnowrec.cleanness.profiles import agreement
from winnowrec.core.sparse import row_counts
from winnowrec.strays.mixture import unmix


def random_graph(rng, shape, density):
    return binary(sp.csr_array(rng.random(shape) < density))


@pytest.mark.parametrize("seed", range(3))
def test_paths_match_the_dense_products(seed, monkeypatch):
    monkeypatch.setattr(paths, "_BLOCK_PAIRS", 101 if seed else 4096)
    rng = np.random.default_rng(seed)
    graph, friends = random_graph(rng, (45, 37), 0.08), random_graph(rng, (45, 45), 0.1)
    shown = rng.random(graph.nnz) >= 0.1 * seed
    pairs, graph = with_decoys(graph, rng, shown=shown), select_entries(graph, shown)
    dense = graph.toarray()
    two = paths.two_hops(friends, 3 * graph.T.tocsr(), pairs.rows, pairs.columns)
    counts = (friends.toarray() @ dense)[pairs.rows, pairs.columns]
    np.testing.assert_array_equal(two, [counts, 3 * counts])

    if seed % 2:
        graph, pairs, dense = graph.T.tocsr(), pairs.flipped(), dense.T
    three = paths.three_hops(graph, pairs, 100, rng)
    row_weight, column_weight = (np.maximum(dense.sum(axis), 1) ** -0.5 for axis in (1, 0))
    for n in [*range(len(shown)), *rng.integers(len(pairs), size=100)]:
        row, column = pairs.rows[n], pairs.columns[n]
        rest = dense.copy()
        rest[row, np.arange(dense.shape[1]) == pairs.row_omits[n]] = 0
        rest[np.arange(len(dense)) == pairs.column_omits[n], column] = 0
        likeness = (rest[:, column] * row_weight) @ rest * column_weight * rest[row]
        others = max(rest[row].sum(), 1)
        expected = likeness.sum() / others, np.sqrt((likeness**2).sum() / others), likeness.max()
        np.testing.assert_allclose(three[:, n], expected, atol=1e-5)


def test_capping_thins_only_long_rows():
    graph = sp.csr_array(np.arange(4000) < np.array([[5], [0], [50], [4000]]))
    kept = paths.capped(graph, 50, np.random.default_rng(0))
    assert row_counts(kept)[:3].tolist() == [5, 0, 50]
    assert 25 < row_counts(kept)[3] < 80


@pytest.mark.parametrize("mutual", [False, True])
def test_on_a_random_graph_edges_agree_no_more_than_decoys(mutual):
    rng = np.random.default_rng(0)
    graph = random_graph(rng, (400, 400), 0.03)
    if mutual:
        graph = binary(sp.csr_array(sp.triu(graph, 1) + sp.triu(graph, 1).T))
    pairs = with_decoys(graph, rng, mutual=mutual)
    assert not graph[pairs.rows[~pairs.present], pairs.columns[~pairs.present]].any()
    cosines = agreement(graph, pairs, rng, mutual=mutual)[:-4].astype(float)
    gaps = cosines[:, pairs.present].mean(axis=1) - cosines[:, pairs.kind == 2].mean(axis=1)
    assert (np.abs(gaps) < 0.15 * cosines.std(axis=1)).all()


@pytest.mark.parametrize("shares", [(0.2, 0), (0, 0.1), (0.1, 0.2), (0, 0)])
def test_shares_of_a_known_mixture_are_recovered(shares):
    rng, count = np.random.default_rng(0), 60_000
    centres, weights = np.array([[0, 0], [4, 0], [0, 4]]), np.array([1 - sum(shares), *shares])
    source = np.r_[rng.choice(3, count, p=weights), np.repeat([1, 2], count)]
    points = centres[source] + rng.normal(size=(3 * count, 2))
    density = np.exp(-0.5 * ((points[:, None] - centres) ** 2).sum(axis=2))
    ratios = np.log(density[:, 1:] / (density @ weights)[:, None])
    np.testing.assert_allclose(unmix(ratios, np.repeat([0, 1, 2], count)).shares, shares, atol=0.03)
