"""The blend's loss and its gradients, in one compiled pass over each user's shortlist."""

import numpy as np

from winnowrec.core.jit import jit

EXPONENTS = -30, 15
"""A slot's exponent is held within these."""
_FINITE_OR_NOT = {"reassoc", "contract", "arcp", "nsz"}  # an empty place has an infinite log


@jit(fastmath=True)
def _exp(x: np.float32) -> np.float32:
    """To five digits within `EXPONENTS`. Unlike the library's, it is vectorised."""
    one, y = np.float32(1), x / np.float32(32)
    z = one
    for n in range(8, 0, -1):
        z = one + z * y * np.float32(1 / n)
    for _ in range(5):
        z *= z
    return z


@jit(fastmath=_FINITE_OR_NOT, error_model="numpy")
def add_gradients(
    rows: np.ndarray, examples: tuple, slot_of: np.ndarray, q: float, values: tuple, out: tuple
) -> float:
    """Add to `out` the gradients of the sum of these users' losses, and return that sum.

    Args:
        rows: The users among the examples.
        examples: The arrays of `Examples`, from `log_counts` on.
        slot_of: For each term.
        q: As for `Blender`.
        values: As `Blender.values` gives them.
        out: An array like each of `values`.
    """
    log_counts, targets, evidence, users, features, scores = examples
    weights, levels, powers, trend, (steepness, sharpness) = values
    d_weights, d_levels, d_powers, d_trend, d_link = out
    slots, places = len(levels), scores.shape[2]
    low, high = np.float32(EXPONENTS[0]), np.float32(EXPONENTS[1])
    sums, exponents = np.empty((slots, places), np.float32), np.empty((slots, places), np.float32)
    scales, pulls = np.empty((slots, places), np.float32), np.empty(places, np.float32)
    total, linked = np.empty(places, np.float32), np.empty(places, np.float32)
    roots, odds = np.empty(places, np.float32), np.empty(places, np.float32)
    loss = 0.0
    for user in rows:
        if not evidence[user]:
            continue
        sums[:], total[:] = 0, 0
        for term, slot in enumerate(slot_of):
            _add_times(sums[slot], weights[term], scores[user, term])
        for slot in range(slots):
            exponents[slot] = levels[slot] + _dot(users[user], powers[slot])
            for feature in range(trend.shape[1]):
                _add_times(exponents[slot], trend[slot, feature], features[user, feature])
            for at in range(places):
                scales[slot, at] = _exp(min(max(exponents[slot, at], low), high))
                total[at] += sums[slot, at] * scales[slot, at]

        top = np.float32(-1e30)
        for at in range(places):
            steep = steepness * total[at]
            roots[at] = np.sqrt(np.float64(steep) ** 2 + 1)
            linked[at] = np.copysign(np.log(abs(steep) + roots[at]), steep)
            odds[at] = sharpness * linked[at] + log_counts[user, at]
            top = max(top, odds[at])
        for at in range(places):
            odds[at] = np.exp(odds[at] - top)
        whole, pulls[:] = _sum(odds), 0
        for at in range(places):
            if targets[user, at]:
                chance = np.exp(q * (sharpness * linked[at] - top - np.log(whole)))
                loss += evidence[user] * targets[user, at] * (1 - chance) / q
                pulls[at] = -evidence[user] * targets[user, at] * chance

        _add_times(pulls, -_sum(pulls) / whole, odds)  # now the gradient of the logits
        d_link[1] += _dot(pulls, linked)
        for at in range(places):
            pulls[at] *= sharpness / roots[at]
        d_link[0] += _dot(pulls, total)
        for slot in range(slots):  # each of the two factors becomes the gradient of the other
            for at in range(places):
                scales[slot, at] *= pulls[at] * steepness
                free = (low < exponents[slot, at]) & (exponents[slot, at] < high)
                sums[slot, at] *= scales[slot, at] * np.float32(free)
            level = _sum(sums[slot])
            d_levels[slot] += level
            _add_times(d_powers[slot], level, users[user])
            for feature in range(trend.shape[1]):
                d_trend[slot, feature] += _dot(sums[slot], features[user, feature])
        for term, slot in enumerate(slot_of):
            d_weights[term] += _dot(scales[slot], scores[user, term])
    return loss


@jit(fastmath=True)
def _add_times(out: np.ndarray, factor: np.float32, values: np.ndarray) -> None:
    for at in range(len(out)):
        out[at] += factor * values[at]


@jit(fastmath=True)
def _dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    total = np.float32(0)
    for at in range(len(left)):
        total += left[at] * right[at]
    return total


@jit(fastmath=True)
def _sum(values: np.ndarray) -> np.float32:
    total = np.float32(0)
    for at in range(len(values)):
        total += values[at]
    return total
