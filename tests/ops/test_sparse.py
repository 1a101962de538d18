import pytest
import torch
from dense import assert_same_function, dense, matrices, normal, random_matrix, sparse
from hypothesis import given
from torch.testing import assert_close

from winnowrec.ops.sparse import inverse_power, pair_dots
from winnowrec.ops.spectral import truncated_svd


def filled(pattern, values):
    return torch.zeros(pattern.shape, dtype=values.dtype).masked_scatter(pattern != 0, values)


def normalised(matrix, row_power, column_power):
    rows, columns = matrix.sum(1, keepdim=True), matrix.sum(0, keepdim=True)
    return matrix / (rows + (rows == 0)) ** row_power / (columns + (columns == 0)) ** column_power


@given(matrices)
def test_the_product_and_its_gradients_in_both_operands(matrix):
    assert_same_function(
        lambda values, table: sparse(matrix).with_values(values) @ table,
        lambda values, table: filled(matrix, values) @ table,
        matrix[matrix != 0],
        normal(matrix.shape[1], 3),
    )


@given(matrices)
def test_gradients_pass_through_normalising_and_transposing(matrix):
    assert_same_function(
        lambda values, table: sparse(matrix).with_values(values).normalised(0.3, 0.6).T @ table,
        lambda values, table: normalised(filled(matrix, values), 0.3, 0.6).T @ table,
        matrix[matrix != 0],
        normal(matrix.shape[0], 3),
    )


@given(matrices)
def test_structure_matches_the_dense_matrix(matrix):
    compressed = sparse(matrix)
    assert torch.equal(dense(compressed), matrix)
    assert torch.equal(dense(compressed.T), matrix.T)
    assert torch.equal(compressed.rows.long(), matrix.nonzero()[:, 0])
    assert_close(compressed.row_sums(), matrix.sum(1))
    assert_close(compressed.column_sums(), matrix.sum(0))
    heavy = compressed.values > 1
    assert torch.equal(dense(compressed.select(heavy)), matrix * (matrix > 1))
    weighted = compressed.weighted(heavy * 2.0)
    assert torch.equal(dense(weighted), (matrix > 1) * 2.0)
    assert len(weighted.values) == heavy.sum()


def test_new_values_do_not_reuse_the_old_transpose():
    matrix, table = random_matrix(5, 4), normal(4, 2).requires_grad_()
    first = sparse(matrix)
    (once,) = torch.autograd.grad((first @ table).sum(), table)
    (twice,) = torch.autograd.grad((first.with_values(2 * first.values) @ table).sum(), table)
    assert_close(twice, 2 * once)


@pytest.mark.parametrize("block", [1, 7, 1 << 20])
def test_dots_do_not_depend_on_the_block(block, monkeypatch):
    monkeypatch.setattr("winnowrec.ops.sparse._GATHER_BLOCK", block)
    matrix, left, right = random_matrix(6, 8), normal(6, 3), normal(8, 3, seed=1)
    assert_close(sparse(matrix).dots(left, right), (left @ right.T)[matrix != 0])
    rows, columns = torch.tensor([5, 0, 5]), torch.tensor([7, 7, 7])
    assert_close(pair_dots(left, right, rows, columns), (left @ right.T)[rows, columns])


def test_a_degree_of_zero_gives_zero_and_a_finite_gradient():
    degrees = torch.tensor([0.0, 4.0], requires_grad=True)
    roots = inverse_power(degrees, 0.5)
    assert roots.tolist() == [0, 0.5]
    assert torch.autograd.grad(roots.sum(), degrees)[0].tolist() == [0, -1 / 16]


@given(matrices)
def test_an_svd_of_full_rank_gives_the_matrix_back(matrix):
    u, s, v = truncated_svd(sparse(matrix), 20)
    assert_close(u * s @ v.T, matrix, rtol=0, atol=0.02)
    assert_close(s, torch.linalg.svdvals(matrix)[: len(s)], rtol=0, atol=1e-3)


@pytest.mark.parametrize("shape", [(60, 90), (90, 60)])
def test_a_truncated_svd_finds_the_leading_directions(shape):
    same_block = torch.arange(shape[0])[:, None] % 3 == torch.arange(shape[1]) % 3
    matrix = random_matrix(*shape, 0.8) * same_block
    u, s, v = truncated_svd(sparse(matrix).to_scipy(), 3)
    left, values, right = torch.linalg.svd(matrix)
    assert_close(u * s @ v.T, left[:, :3] * values[:3] @ right[:3], rtol=0, atol=1e-3)
    for side in (u, v):
        assert_close(side.T @ side, torch.eye(3), rtol=0, atol=1e-4)


@given(matrices)
def test_entries_are_found_and_zeroed(matrix):
    rows, columns = (normal(*matrix.shape) > 0).nonzero().T
    wanted, given = matrix.index_put((rows, columns), torch.zeros(())), sparse(matrix)
    assert torch.equal(dense(given.zeroed(given.find(rows, columns))), wanted)
    assert torch.equal(dense(given), matrix)
