"""The compiled loop that counts what other users did near an item."""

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
_MAX_FRIENDS = 300


@jit()
def _add_context(
    counts: np.ndarray, item: np.ndarray, span: tuple, at: int, sign: np.int64
) -> None:
    """Count the items around one event: close to it, near it, and anywhere in its window."""
    first, last = max(span[0], at - WINDOW), min(span[1], at + WINDOW + 1)
    wide = int(256 / np.sqrt(last - first)) * sign
    for other in range(first, last):
        counts[item[other], 0] += CLOSE[abs(other - at)] * sign
        counts[item[other], 1] += NEAR[abs(other - at)] * sign
        counts[item[other], 2] += wide


@jit(fastmath=True)
def _read_context(
    row: np.ndarray, counts: np.ndarray, item: np.ndarray, span: tuple, at: int, candidate: int,
    scale: np.ndarray,
) -> None:  # fmt: skip
    """For each ring and kind of count: its mean and mean root. Then the largest, and the sizes."""
    for other in range(max(span[0], at - WINDOW), min(span[1], at + WINDOW + 1)):
        if other == at or item[other] == candidate:
            continue
        ring = RING[abs(other - at)]
        row[21 + ring] += 1
        for kind in range(3 if counts[item[other], 2] else 0):
            value = counts[item[other], kind] * scale[item[other]]
            row[6 * ring + 2 * kind] += value
            row[6 * ring + 2 * kind + 1] += np.sqrt(value)
            row[18 + kind] = max(row[18 + kind], value)
    for column in range(0, 18, 2):
        size = max(row[21 + column // 6], 1)
        row[column], row[column + 1] = row[column] / size, (row[column + 1] / size) ** 2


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
        for at in held[begin:end]:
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
            first, last = starts[user[at]], starts[user[at] + 1]
            for other in range(max(first, at - WINDOW), min(last, at + WINDOW + 1)):
                for kind in range(3):
                    counts[item[other], kind] = 0
