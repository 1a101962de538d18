"""The compiled loops behind the links of a catalogue too large for dense rows."""

import numpy as np

from winnowrec.core.jit import jit

_SHIFT = 19  # leaves a positive float's exponent and four more bits, which sort as it does
_TINY = np.float32(1e-30)  # so that a sum which has been reached is never zero


@jit()
def largest_of_product(
    sources: np.ndarray, left: tuple, right: tuple, width: int, values: np.ndarray,
    columns: np.ndarray,
) -> None:  # fmt: skip
    """Fill each row of the zeros `values` and `columns` with the largest of `left[source] @ right`.

    Both matrices are the arrays of a CSR matrix with no negative entry.
    """
    (starts, middle, weights), (right_starts, reached, right_weights) = left, right
    sums, touched = np.zeros(width, np.float32), np.empty(width + 1, np.uint32)
    found, sizes = np.empty(width, np.float32), np.empty(1 << 31 - _SHIFT, np.int32)
    bits, count = found.view(np.int32), values.shape[1]
    for row, source in enumerate(sources):
        total = 0
        for at in range(starts[source], starts[source + 1]):
            via = middle[at]
            weight, span = weights[at], slice(right_starts[via], right_starts[via + 1])
            own, amounts = reached[span], right_weights[span]
            for step in range(len(own)):
                touched[total] = column = own[step]
                total += sums[column] == 0
                sums[column] += max(weight * amounts[step], _TINY)
        for at in range(total):
            found[at], sums[touched[at]] = sums[touched[at]], 0
        floor, above = -1, 0
        if total > count:  # A histogram leaves only the entries of one bin to be sorted.
            sizes[:] = 0
            for at in range(total):
                sizes[bits[at] >> _SHIFT] += 1
                floor = max(floor, bits[at] >> _SHIFT)
            while above + sizes[floor] < count:
                above, floor = above + sizes[floor], floor - 1
        filled = tied = 0
        for at in range(total):
            if bits[at] >> _SHIFT > floor:
                values[row, filled], columns[row, filled] = found[at], touched[at]
                filled += 1
            elif bits[at] >> _SHIFT == floor:
                found[tied], touched[tied] = found[at], touched[at]
                tied += 1
        for at in np.argsort(-found[:tied])[: count - filled]:
            values[row, filled], columns[row, filled] = found[at], touched[at]
            filled += 1


@jit(fastmath=True)
def subtract_dots(
    values: np.ndarray, columns: np.ndarray, left: np.ndarray, right: np.ndarray
) -> None:
    """Take `left[row] @ right[column]` from each of the values that is not zero."""
    for row in range(len(values)):
        own = left[row]
        for at in range(values.shape[1]):
            if values[row, at]:
                dot, other = np.float32(0), right[columns[row, at]]
                for dimension in range(len(own)):
                    dot += own[dimension] * other[dimension]
                values[row, at] -= dot
