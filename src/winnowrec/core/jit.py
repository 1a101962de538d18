"""The decorator for loops that Numba compiles. Importing this module imports Numba."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types


def jit(signature: Any = None, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, without the GIL, and with a cache on disk if any folder may be written."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            numba.njit(cache=True)(function)
        except RuntimeError:
            return numba.njit(signature, nogil=True, **options)(function)
        return numba.njit(signature, nogil=True, cache=True, **options)(function)

    return decorate


def read_only(kind: Any, dimensions: int = 1) -> Any:
    """For a signature: an array in row order that the loop does not write to."""
    return types.Array(kind, dimensions, "C", readonly=True)


FLOATS, POSITIONS = read_only(types.float32), read_only(types.uint32)
PRODUCT = types.Tuple((POSITIONS, POSITIONS, FLOATS) * 2 + (FLOATS,))
"""The type of `Product.arrays`."""
