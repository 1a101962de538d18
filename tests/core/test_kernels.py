import subprocess
import sys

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


def test_it_works_where_memory_may_not_be_made_executable():
    script = """if True:
        import ctypes, sys
        if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # what MemoryDenyWriteExecute asks for
            sys.exit(77)
        import numpy as np
        from scipy.sparse import csr_array
        from winnowrec.core.kernels import add_product
        from winnowrec.core.threads import map_blocks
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


def test_the_plain_product_that_then_stands_in_gives_the_same(monkeypatch):
    random = np.random.default_rng(0)
    left, right = sparse(random, (5, 9), np.int32), sparse(random, (9, 7), np.int64)
    scale, out = random.random(7), np.ones((5, 7), np.float32)
    monkeypatch.setattr("winnowrec.core.kernels._may_compile", lambda: False)
    add_product(out, left, right, scale)
    assert np.allclose(out, 1 + left.toarray() @ right.toarray() * scale, atol=1e-5)
