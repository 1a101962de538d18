import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from winnowrec.core.kernels import add_product

SIZES, INDICES = st.integers(0, 30), st.sampled_from([np.int32, np.int64])


def sparse(random, shape, index):
    matrix = csr_array(random.normal(size=shape) * (random.random(shape) < 0.3))
    matrix.indptr, matrix.indices = matrix.indptr.astype(index), matrix.indices.astype(index)
    return matrix


@settings(max_examples=60, deadline=None, derandomize=True)
@given(SIZES, SIZES, SIZES, INDICES, INDICES, st.booleans())
def test_the_loop_adds_the_dense_product(height, depth, width, left_index, right_index, scaled):
    random = np.random.default_rng(height)
    left = sparse(random, (height, depth), left_index)
    right = sparse(random, (depth, width), right_index)
    out = random.normal(size=(height, width)).astype(np.float32)
    scale = random.normal(size=2 * width)[::2] if scaled else None
    wanted = out + left.toarray() @ right.toarray() * (scale if scaled else 1)
    add_product(out, left, right, scale)
    assert np.allclose(out, wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("out", "scale"),
    [
        (np.zeros((3, 2), np.float32), None),
        (np.zeros((3, 3)), None),
        (np.zeros((3, 6), np.float32)[:, ::2], None),
        (np.zeros((3, 3), np.float32), np.ones(2)),
    ],
)
def test_arrays_that_the_loop_would_overrun_are_refused(out, scale):
    with pytest.raises(ValueError):
        add_product(out, csr_array(np.eye(3)), csr_array(np.eye(3)), scale)
