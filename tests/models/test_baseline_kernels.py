from unittest.mock import patch

import numpy as np
import torch
from dense import assert_same_function, dense, normal, random_matrix, sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from winnowrec.ops import overlaps
from winnowrec.ops.augmentation import add_ties, drop_edges, drop_ties
from winnowrec.ops.clusters import kmeans
from winnowrec.ops.ranking import pair_scores

sizes, seeds = st.integers(1, 12), st.integers(0, 999)
densities, blocks = st.sampled_from([0.5, 0.2, 0, 1]), st.sampled_from([1, 15, 1000])


def ones(*arguments):
    return (random_matrix(*arguments) > 0).float().numpy()


@given(sizes, sizes, densities, densities, blocks, seeds)
def test_a_masked_product_is_the_dense_one(users, items, density, masked, block, seed):
    left, right = ones(users, items, density, seed), ones(items, users, 0.5, seed + 1)
    mask = ones(users, users, masked, seed + 2)
    with patch.object(overlaps, "BLOCK", block):
        got = overlaps.masked_product(csr_array(left), csr_array(right), csr_array(mask))
    assert np.array_equal(got.toarray(), (left @ right) * mask)


@given(sizes, sizes, densities, blocks, st.integers(0, 3), sizes, seeds)
def test_each_row_keeps_its_strongest_overlaps(users, items, density, block, above, most, seed):
    matrix, without = ones(users, items, density, seed), ones(users, users, 0.2, seed + 1)
    wanted = matrix @ matrix.T * (1 - without)
    wanted[wanted <= above] = 0
    np.put_along_axis(wanted, np.argsort(-wanted, kind="stable")[:, most:], 0, axis=1)
    with patch.object(overlaps, "BLOCK", block):
        got = overlaps.strongest_overlaps(csr_array(matrix), csr_array(without), above, most)
    assert np.array_equal(got.toarray(), wanted)
    assert got.nnz == np.count_nonzero(wanted)


def test_a_full_product_is_never_held_whole():
    matrix = csr_array(np.ones((200, 3), np.float32))
    with patch.object(overlaps, "BLOCK", 1000):
        held = [block.nnz for _, block in overlaps._blocks(matrix, matrix.T)]
    assert sum(held) == 200**2
    assert max(held) <= 1000 + 200


def test_views_change_the_stated_share_and_stay_symmetric():
    upper = torch.from_numpy(ones(400, 400, 0.05, 0)).triu(1)
    ties, random = upper + upper.T, torch.Generator().manual_seed(0)
    edges, fewer, more = (
        dense(change(sparse(ties), 0.3, random)) for change in (drop_edges, drop_ties, add_ties)
    )
    for view, share in [(edges, 0.7), (fewer, 0.7), (more, 1.3)]:
        assert abs(view.sum() / ties.sum() - share) < 0.03
        assert view.unique().tolist() == [0, 1]
    assert (edges <= ties).all()
    assert ((fewer <= ties) & (ties <= more)).all()
    assert torch.equal(fewer, fewer.T)
    assert torch.equal(more, more.T)
    assert not more.diagonal().any()


@given(sizes, sizes, seeds)
def test_kmeans_ends_with_each_centre_the_mean_of_its_nearest_rows(count, clusters, seed):
    rows = normal(count, 2, seed=seed)
    centres, nearest = kmeans(rows, clusters, torch.Generator().manual_seed(seed), rounds=30)
    assert len(centres) == min(count, clusters)
    assert torch.equal(nearest, torch.cdist(rows, centres).argmin(dim=1))
    for cluster in nearest.unique():
        torch.testing.assert_close(centres[cluster], rows[nearest == cluster].mean(dim=0))


def test_pair_scores_are_entries_of_the_dense_product():
    users, *items = torch.randint(6, (3, 9), generator=torch.Generator().manual_seed(0))
    assert_same_function(
        lambda table: pair_scores(table, users, *items),
        lambda table: (table @ table.T)[users, torch.stack(items)],
        normal(6, 4),
    )
