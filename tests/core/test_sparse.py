"""The fast array helpers equal NumPy's plain ways."""

import numpy as np
import pytest

from winnowrec.core import sparse


@pytest.mark.parametrize("seed", range(3))
def test_half_precision_rounds_as_a_cast_does(seed):
    rng = np.random.default_rng(seed)
    halves = rng.integers(0x7BFE, size=(300, 200)).astype(np.uint16)
    low, high = (bits.view(np.float16).astype(np.float32) for bits in (halves, halves + 1))
    between = rng.choice(np.float32([0, 0.25, 0.5, 0.5001, 0.9]), low.shape)
    values = (low + between * (high - low)) * rng.choice(np.float32([-1, 1]), low.shape)
    for array in (values.copy(), values.copy()[:, ::2], values.ravel().astype(np.float64)):
        expected = array.astype(np.float16)
        np.testing.assert_array_equal(sparse.half_precision(array), expected)


@pytest.mark.parametrize("rows", [1, 7, 3000])
def test_order_within_rows_is_a_stable_lexsort(rows, monkeypatch):
    monkeypatch.setattr(sparse, "_CACHED", 500)
    rng = np.random.default_rng(rows)
    row = np.sort(rng.integers(rows, size=5000, dtype=np.int32))
    keys = [rng.integers(-3, 3, 5000, dtype=np.int32), rng.choice([-np.inf, 0.5, 1e9, 2], 5000)]
    for some in (keys, keys[1:], []):
        np.testing.assert_array_equal(sparse.order_within(row, some), np.lexsort([*some, row]))
