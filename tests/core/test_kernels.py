import os
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from winnowrec.core import kernels
from winnowrec.core.kernels import Product, add_product

SIZES, INDICES = st.integers(0, 30), st.sampled_from([np.int32, np.int64])


def sparse(random, shape, index):
    matrix = csr_array(random.normal(size=shape) * (random.random(shape) < 0.3))
    matrix.indptr, matrix.indices = matrix.indptr.astype(index), matrix.indices.astype(index)
    return matrix


def either_way(loops):
    return patch.object(kernels, "_START_SECONDS", 0 if loops else np.inf)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(SIZES, SIZES, SIZES | st.just(9000), INDICES, INDICES, st.booleans(), st.integers(0, 80))
def test_both_ways_add_the_dense_product_and_agree_to_the_bit(
    height, depth, width, left_index, right_index, scaled, pairs
):
    random = np.random.default_rng(height)
    left = sparse(random, (height, depth), left_index)
    right = sparse(random, (depth, width), right_index)
    start = random.normal(size=(height, width)).astype(np.float32)
    scale = random.normal(size=2 * width)[::2] if scaled else None
    wanted = start + left.toarray() @ right.toarray() * (scale if scaled else 1)
    places = np.sort(random.choice(start.size, pairs if start.size else 0)).repeat(2)
    row, column = np.divmod(places, max(1, width))
    found = []
    for loops in (False, True):
        out, some = start.copy(), start[row, column]
        with either_way(loops), patch.object(kernels, "_TERMS", 5000):
            add_product(out, left, right, scale)
            Product(left, right, scale).add_at(some, row, column)
        assert np.allclose(out, wanted, atol=1e-4)
        assert np.array_equal(some, out[row, column])
        found.append(out)
    assert np.array_equal(*found)


@pytest.mark.parametrize("seed", range(5))
def test_several_products_at_some_columns_are_those_of_the_dense_ones(seed):
    from winnowrec.core.loops import add_products_at

    random = np.random.default_rng(seed)
    left = csr_array(random.random((7, 30)) < 0.3, dtype=np.float32)
    right = csr_array(random.normal(size=(30, 20)) * (random.random((30, 20)) < 0.2 * (seed + 1)))
    weights = random.normal(size=(left.nnz, 3)).astype(np.float32)
    wanted = np.array([random.permutation(20)[:6] for _ in range(7)])
    out, rows = np.zeros((7, 6, 3), np.float32), (*kernels.arrays_of(left)[:2], weights)
    add_products_at(out, kernels.positions(wanted), rows, kernels.arrays_of(right), 20)
    for product in range(3):
        left.data = weights[:, product]
        dense = np.take_along_axis(left.toarray() @ right.toarray(), wanted, 1)
        np.testing.assert_allclose(out[..., product], dense, atol=1e-5)


def test_long_rows_in_no_order_are_not_searched():
    right = csr_array((np.arange(99.0), np.arange(99)[::-1], [0, 99]), (1, 99))
    with either_way(loops=True):
        Product(csr_array([[2]]), right).add_at(
            out := np.ones(1, "f"), np.array([0]), np.array([8])
        )
    assert out == 1 + 2 * 90


@pytest.mark.parametrize("column", [-1, 3])
def test_a_place_outside_the_product_is_refused(column):
    product = Product(csr_array(np.eye(3)), csr_array(np.eye(3)))
    with pytest.raises(ValueError):
        product.add_at(np.zeros(1, "f"), np.array([0]), np.array([column]))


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


def test_it_works_where_memory_may_not_be_made_executable():
    script = """if True:
        import ctypes, sys
        if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # what MemoryDenyWriteExecute asks for
            sys.exit(77)
        import numpy as np
        from scipy.sparse import csr_array
        from winnowrec.core.kernels import add_product, start_loops
        from winnowrec.core.threads import map_blocks
        start_loops()
        out, left, right = np.ones((1, 2), "f"), csr_array([[1, 2]]), csr_array([[3, 0], [1, 5]])
        map_blocks(lambda _: add_product(out, left, right, np.array([1, 0.5])), [slice(1)])
        add_product(out, left, right)
        print(out.tolist())
    """
    if sys.platform != "linux":
        pytest.skip("only Linux denies executable memory so")
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("this kernel cannot deny executable memory")
    assert done.stdout == "[[11.0, 16.0]]\n", done.stderr


def test_numba_waits_for_a_large_job_and_needs_no_folder_for_its_cache():
    script = """if True:
        import sys
        import numpy as np
        from scipy.sparse import csr_array
        import winnowrec.recommender
        from winnowrec.core.kernels import add_product
        ones = csr_array(np.ones((400, 400)))
        add_product(out := np.zeros((1, 400), "f"), ones[:1], ones)
        print(out.min(), "numba" in sys.modules)
        add_product(out := np.zeros((400, 400), "f"), ones, ones)
        print(out.min(), "numba" in sys.modules)
    """
    # This locator finds a folder only for code in a notebook, as if none could be written.
    nowhere = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=nowhere
    )
    assert done.stdout == "400.0 False\n400.0 True\n", done.stderr
