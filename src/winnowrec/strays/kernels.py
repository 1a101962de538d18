"""The compiled loops: what other users did near an item, and the states of a user's events."""

import numpy as np

from winnowrec.core.jit import jit

WINDOW = 40
"""How many of a user's events on either side of one are its context."""
COLUMNS = 29
"""Those that `count_evidence` fills."""

_DISTANCE = np.arange(WINDOW + 1)
RING = (_DISTANCE > 2).astype(np.int64) + (_DISTANCE > 10)
"""The context in three rings, by distance."""
# Counts are whole numbers, so that taking a user's own out of them leaves exactly nothing.
CLOSE = (64 * (RING == 0) / np.maximum(_DISTANCE, 1)).astype(np.int32)
NEAR = (64 * (RING <= 1) / np.maximum(_DISTANCE, 1) ** 0.5).astype(np.int32)
_EDGES = (0, 2, 10, WINDOW)  # of the rings
_MAX_FRIENDS, _AHEAD = 300, 64


@jit()
def _add_context(
    counts: np.ndarray, item: np.ndarray, span: tuple, at: int, sign: np.int64
) -> None:
    """Count the items around one event: close to it, near it, and anywhere in its window."""
    first, last = max(span[0], at - WINDOW), min(span[1], at + WINDOW + 1)
    wide = np.int32(int(256 / np.sqrt(last - first)) * sign)
    for other in range(np.uint64(first), np.uint64(last)):
        counts[item[other], 2] += wide
    for near in range(max(first, at - _EDGES[2]), min(last, at + _EDGES[2] + 1)):
        which, distance = item[np.uint64(near)], np.uint64(abs(near - at))
        counts[which, 0] += CLOSE[distance] * sign
        counts[which, 1] += NEAR[distance] * sign


@jit(fastmath=True)
def _read_context(
    row: np.ndarray, counts: np.ndarray, item: np.ndarray, span: tuple, at: int, candidate: int,
    scale: np.ndarray,
) -> None:  # fmt: skip
    """For each ring and kind of count: its mean and mean root. Then the largest, and the sizes."""
    zero = top0 = top1 = top2 = np.float32(0)
    for ring in range(3):
        inner, outer = _EDGES[ring], _EDGES[ring + 1]
        size = sum0 = sum1 = sum2 = root0 = root1 = root2 = zero  # single numbers stay in registers
        for first, last in ((at - outer, at - inner), (at + inner + 1, at + outer + 1)):
            first, last = min(max(first, span[0]), span[1]), max(min(last, span[1]), span[0])
            for other in range(np.uint64(first), np.uint64(last)):
                which = item[other]
                counted = np.float32(which != candidate)
                unit = scale[which] * counted
                close = np.float32(counts[which, 0]) * unit
                near = np.float32(counts[which, 1]) * unit
                wide = np.float32(counts[which, 2]) * unit
                size, sum0, sum1, sum2 = size + counted, sum0 + close, sum1 + near, sum2 + wide
                root0, root1 = root0 + np.sqrt(close), root1 + np.sqrt(near)
                root2 += np.sqrt(wide)
                top0, top1, top2 = max(top0, close), max(top1, near), max(top2, wide)
        row[21 + ring], size = size, max(size, np.float32(1))
        for kind, (total, roots) in enumerate(((sum0, root0), (sum1, root1), (sum2, root2))):
            row[6 * ring + 2 * kind] = total / size
            row[6 * ring + 2 * kind + 1] = (roots / size) ** 2
    row[18], row[19], row[20] = top0, top1, top2


@jit()
def _fetch(user: np.ndarray, starts: np.ndarray, item: np.ndarray, places: np.ndarray) -> int:
    """Read what lies around some places. In so short a loop the waits for memory overlap."""
    total = 0
    for at in places:
        total += starts[user[at]]
        for other in range(max(at - WINDOW, 0), min(at + WINDOW + 1, len(item)), 16):
            total += item[other]
    return total


@jit()
def count_evidence(
    rows: np.ndarray, scratch: tuple, log: tuple, holders: tuple, ties: tuple,
    places: np.ndarray, candidates: np.ndarray,
) -> None:  # fmt: skip
    """For each candidate in the place of an event, how well it suits the events around that place.

    Only other users' events are counted, so an event never vouches for itself. Plain loops keep
    the time to compile short.

    Args:
        rows: Zeros, which are filled: 24 columns on the context, the candidate's likes by others,
            by the user and by their friends, and how near the user's own lie before and after.
        scratch: Zeros for counts by item, and for marks by user.
        log: Each user's start, and each event's user and item, in the order of the histories.
        holders: Each item's start, the ascending places of its events, and a scale for its counts.
        ties: The arrays of a CSR matrix of users by friends.
        places: Ascending for each candidate.
        candidates: Ascending.
    """
    (counts, holds), (starts, user, item), (item_starts, held, scale) = scratch, log, holders
    (tie_starts, friend, strength), n = ties, 0
    while n < len(places):
        candidate = candidates[n]
        begin, end = item_starts[candidate], item_starts[candidate + 1]
        for done, at in enumerate(held[begin:end]):
            if not done % _AHEAD:  # The spare column takes the result, or it would not be computed.
                counts[candidate, 3] = _fetch(user, starts, item, held[begin + done : end][:_AHEAD])
            _add_context(counts, item, (starts[user[at]], starts[user[at] + 1]), at, np.int64(1))
            holds[user[at]] = True
        first = begin
        while n < len(places) and candidates[n] == candidate:
            asker = user[places[n]]
            span = starts[asker], starts[asker + 1]
            while first < end and held[first] < span[0]:
                first += 1
            last = first  # The asker's own events of the candidate lie from `first` to `last`.
            while last < end and held[last] < span[1]:
                _add_context(counts, item, span, held[last], np.int64(-1))
                last += 1
            friends, start, before = 0.0, tie_starts[asker], first
            for tie in range(start, min(tie_starts[asker + 1], start + _MAX_FRIENDS)):
                friends += strength[tie] * holds[friend[tie]]
            while n < len(places) and candidates[n] == candidate and places[n] < span[1]:
                row, at = rows[n], places[n]
                _read_context(row, counts, item, span, at, candidate, scale)
                while before < last and held[before] < at:
                    before += 1
                after = before + (before < last and held[before] == at)
                row[24], row[25] = end - begin - (last - first), last - first - (after - before)
                row[26] = friends
                row[27] = 1 / (at - held[before - 1]) if before > first else 0
                row[28] = 1 / (held[after] - at) if after < last else 0
                n += 1
            for at in held[first:last]:
                _add_context(counts, item, span, at, np.int64(1))
        for at in held[begin:end]:
            holds[user[at]] = False
        if (end - begin) * WINDOW * 8 > len(counts):  # then one sweep clears them sooner
            counts.reshape(-1)[:] = 0
            continue
        for at in held[begin:end]:
            first, last = starts[user[at]], starts[user[at] + 1]
            for which in item[max(first, at - WINDOW) : min(last, at + WINDOW + 1)]:
                for kind in range(4):
                    counts[which, kind] = 0


@jit()
def forward_backward(
    odds: np.ndarray,
    user: np.ndarray,
    stay: float,
    noisy: float,
    calm_share: float,
    noisy_share: float,
) -> tuple[np.ndarray, float]:
    """Each event's probability of the noisy state of `Runs`, and the log-likelihood of them all."""
    state, total, last = np.empty(len(odds), np.float32), 0.0, 0.0
    for at in range(len(odds)):
        prior = stay * last + (1 - stay) * noisy if at and user[at] == user[at - 1] else noisy
        in_run = prior * (1 + noisy_share * (odds[at] - 1))
        either = in_run + (1 - prior) * (1 + calm_share * (odds[at] - 1))
        state[at] = last = in_run / either
        total += np.log(either)
    lasts = stay + (1 - stay) * noisy
    for at in range(len(odds) - 2, -1, -1):
        if user[at] == user[at + 1]:
            prior, later = stay * state[at] + (1 - stay) * noisy, state[at + 1]
            state[at] *= lasts * later / prior + (1 - lasts) * (1 - later) / (1 - prior)
    return state, total
