"""The compiled search of `lists.pruning`, which explains it and checks its arguments.

An index is cast to `uint64` where the test for a negative one would slow a loop.
"""

from typing import Any

import numpy as np
from numba import typed, types

from winnowrec.core.jit import FLOATS, POSITIONS, PRODUCT, jit, read_only
from winnowrec.core.loops import Arrays, add_rows, new_stage
from winnowrec.recommender.lists.selection import ROUNDING

_BATCHES = 32, 256  # items scored between two updates of the floor: at first, and at most
_GROUPS = 64
_CROWDED = 8  # with a link for one item in so many, checking all items is faster than the linked
_LOWEST = np.finfo(np.float32).min
_MATRIX, _MARKS = read_only(types.float32, 2), read_only(types.boolean)
_TABLE = types.Tuple((_MATRIX, FLOATS))
_LINK = types.Tuple(PRODUCT[3:])
_LINKS, _TABLES = types.ListType(_LINK), types.ListType(_TABLE)
_VOTES = types.Tuple((read_only(types.uint32, 2), POSITIONS, FLOATS))
_CODES = types.Tuple((read_only(types.int8, 2), FLOATS))
_ANY_ORDER = {"reassoc", "contract"}  # lets a sum use the processor's vector instructions


# Lists that are built in compiled code are cached with it. Python's would compile at every start.
@jit(_LINKS())
def no_links() -> Any:
    return typed.List.empty_list(_LINK)


@jit(types.void(_LINKS, _LINK))
def append_links(links: Any, more: Arrays) -> None:
    links.append(more)


@jit()
def _products(votes: Arrays, links: Any) -> list[Arrays]:
    """Each sparse part's `Product.arrays`, from the block's votes, which lie end to end."""
    starts, sources, weights = votes
    return [(starts[part], sources, weights, *links[part]) for part in range(len(links))]


@jit(_TABLES())
def no_tables() -> Any:
    return typed.List.empty_list(_TABLE)


@jit(types.void(_TABLES, _TABLE))
def append_table(tables: Any, table: Arrays) -> None:
    tables.append(table)


@jit(types.void(types.float64[::1], _MATRIX, read_only(types.float64), FLOATS), fastmath=_ANY_ORDER)
def add_squares(out: np.ndarray, table: np.ndarray, weights: np.ndarray, scale: np.ndarray) -> None:
    """Add the squared length of each row of `table * weights * scale[:, None]`."""
    for row in range(len(table)):
        total = 0.0
        for column in range(len(weights)):
            total += (table[row, column] * weights[column]) ** 2
        out[row] += total * scale[row] * scale[row] if len(scale) else total


@jit(fastmath=_ANY_ORDER)
def _add_dots(out: np.ndarray, items: np.ndarray, user: np.ndarray, tables: Any) -> None:
    for table, scale in tables:
        for place in range(len(items)):
            item, total = items[place], np.float32(0)
            for column in range(table.shape[1]):
                total += user[column] * table[item, column]
            out[place] += total * scale[item] if len(scale) else total
        user = user[table.shape[1] :]


@jit()
def _round_user(code: np.ndarray, user: np.ndarray, weights: np.ndarray, length: Any) -> tuple:
    """Write a user's vector in 16 bits. Gives its step, and the error for an item's step of 1."""
    dims, largest = len(code), 0.0
    for column in range(dims):
        largest = max(largest, abs(user[column] * weights[column]))
    step = max(largest, 1e-300) / min(32767, 2**24 // dims)  # so that a sum fits in 32 bits
    for column in range(dims):
        code[column] = np.rint(user[column] * weights[column] / step)
    return step, 0.51 * (length * np.sqrt(dims) + 127 * dims * step)


@jit()
def _sift(
    items: np.ndarray, sums: np.ndarray, codes: Arrays, user: np.ndarray, scale: tuple, floor: Any
) -> int:
    """Keep the items that may reach the floor by their 8-bit vectors. Gives how many."""
    (table, steps), (step, error), count, last = codes, scale, 0, len(items) - 1
    for at in range(0, len(items), 4):  # four at a time, so that their reads overlap
        a, b = items[at], items[min(at + 1, last)]
        c, d = items[min(at + 2, last)], items[min(at + 3, last)]
        of_a = of_b = of_c = of_d = np.int32(0)
        for column in range(len(user)):
            own = np.int32(user[column])
            of_a = np.int32(of_a + own * table[a, column])
            of_b = np.int32(of_b + own * table[b, column])
            of_c = np.int32(of_c + own * table[c, column])
            of_d = np.int32(of_d + own * table[d, column])
        for item, dot in ((a, of_a), (b, of_b), (c, of_c), (d, of_d)):
            if at <= last and sums[item] + steps[item] * (dot * step + error) >= floor:
                items[count], count = item, count + 1
            at += 1
    return count


@jit()
def _add_links(sums: np.ndarray, row: int, products: Any, stage: Arrays) -> np.int64:
    """Add one row of the products, as `Product.add_to` does. Gives the number of terms."""
    count = np.int64(0)
    for product in products:
        starts, sources, indptr = product[0], product[1], product[3]
        first, last = np.int64(starts[row]), np.int64(starts[row + 1])
        for entry in range(first, last):
            count += np.int64(indptr[sources[entry] + 1] - indptr[sources[entry]])
        add_rows(sums, product, first, last, stage)
    return count


@jit()
def _linked(out: np.ndarray, fresh: np.ndarray, row: int, products: Any) -> int:
    """List the `fresh` items that a row's links touch, which then no longer are. Gives how many."""
    count = 0
    for starts, sources, _, indptr, columns, _, _ in products:
        for entry in range(starts[row], starts[row + 1]):
            for at in range(indptr[sources[entry]], indptr[sources[entry] + 1]):
                out[np.uint64(count)] = item = columns[at]
                count += fresh[item]
                fresh[item] = False
    return count


@jit()
def _reaching(
    out: np.ndarray,
    marks: np.ndarray,
    sums: np.ndarray,
    bounds: np.ndarray,
    length: Any,
    floor: Any,
) -> int:
    """List all the items whose bound reaches the floor. Gives how many."""
    for item in range(len(sums)):
        marks[item] = sums[item] + length * bounds[item] >= floor
    marks[len(sums) : len(sums) + 8] = 0
    words, count = marks.view(np.uint64)[: len(sums) // 8 + 1], 0
    spare = out[len(sums) :]
    for word in range(len(words)):  # eight marks at a time, and with no branch to guess
        spare[np.uint64(count)] = word
        count += words[word] != 0
    total = 0
    for at in range(count):
        first = 8 * np.int64(spare[at])
        for offset in range(8):
            out[np.uint64(total)] = member = np.uint64(first + offset)
            total += marks[member]
    return total


@jit()
def _below(score: Any, slack: float) -> Any:
    return np.float32(max(score - slack - ROUNDING * abs(score), _LOWEST))


@jit()
def _keep(
    items: np.ndarray,
    scores: np.ndarray,
    banned: np.ndarray,
    slack: float,
    floor: Any,
    kept: Arrays,
    size: int,
) -> tuple[Any, int]:
    """Add the items that reach the floor to the `size` kept ones. Gives the new floor and size.

    The floor lies `slack` below the k-th best score, which is the root of a heap.
    """
    heap, found, rough = kept
    for place in range(len(items)):
        score = scores[place]
        if not score >= floor or banned[items[place]]:
            continue
        found[size], rough[size], size = items[place], score, size + 1
        if score > heap[0]:
            at, child, last = 0, 1, len(heap) - 1
            while child <= last:
                child += heap[min(child + 1, last)] < heap[child]
                if heap[child] >= score:
                    break
                heap[at], at, child = heap[child], child, 2 * child + 1
            heap[at] = score
            floor = max(floor, _below(heap[0], slack))
    return floor, size


@jit()
def _first_floor(scores: np.ndarray, k: int, slack: float, maxima: np.ndarray) -> Any:
    """A floor from the k-th highest of some groups' maxima. Few scores then reach the heap.

    These loops have no branch to guess, and use the processor's vector instructions.
    """
    if len(scores) < 4 * _GROUPS or 2 * k > _GROUPS:
        return _LOWEST
    maxima[:] = _LOWEST
    for start in range(0, len(scores) - _GROUPS + 1, _GROUPS):
        some = scores[start:]
        for group in range(len(maxima)):
            maxima[group] = some[group] if some[group] > maxima[group] else maxima[group]
    best = _LOWEST
    for value in maxima:
        reach = np.int32(0)
        for group in range(len(maxima)):
            reach = np.int32(reach + (maxima[group] >= value))
        best = max(best, value if reach >= k else _LOWEST)
    return _below(best, slack)


@jit()
def _from_queue(
    batch: np.ndarray,
    queue: np.ndarray,
    place: int,
    known: Arrays,
    length: Any,
    floor: Any,
    least: Any,
) -> tuple[int, int]:
    """Fill a batch with the next items that may reach the floor. Gives its size and the place."""
    sums, bounds, banned = known
    taken = 0
    for at in range(place, len(queue)):
        item = queue[np.uint64(at)]
        batch[np.uint64(taken)], reaches = item, sums[item] + length * bounds[item] >= floor
        taken += reaches & (sums[item] > least) & (not banned[item])
        if taken == len(batch):
            return taken, at + 1
    return taken, len(queue)


@jit()
def _from_order(
    batch: np.ndarray,
    order: np.ndarray,
    place: int,
    known: Arrays,
    fresh: np.ndarray,
    length: Any,
    floor: Any,
) -> tuple[int, int]:
    """The same for items without links, in an order in which none can follow one that fails."""
    sums, bounds, banned = known
    taken = 0
    for at in range(place, len(order)):
        item = order[np.uint64(at)]
        if taken == len(batch) or length * bounds[item] < floor:
            return taken, at
        batch[np.uint64(taken)] = item
        taken += fresh[item] & (sums[item] == 0) & (not banned[item])
    return taken, len(order)


@jit(
    types.UniTuple(types.int64, 3)(
        *(POSITIONS, types.int64, _MATRIX, read_only(types.float64), FLOATS, FLOATS, _MATRIX),
        *(_VOTES, _LINKS, _TABLES, _CODES, POSITIONS, FLOATS, FLOATS, POSITIONS),
        *(_MARKS, POSITIONS, POSITIONS, read_only(types.int64, 2), POSITIONS),
        *(types.int64[:, ::1], types.float32[::1], types.float32[::1]),
    )
)
def scan(
    rows: np.ndarray,
    k: int,
    users: np.ndarray,
    weights: np.ndarray,
    largest: np.ndarray,
    spread: np.ndarray,
    head: np.ndarray,
    votes: Arrays,
    links: Any,
    tables: Any,
    codes: Arrays,
    order: np.ndarray,
    lengths: np.ndarray,
    tail_lengths: np.ndarray,
    by_popularity: np.ndarray,
    banned: np.ndarray,
    denied_starts: np.ndarray,
    denied: np.ndarray,
    spans: np.ndarray,
    allowed: np.ndarray,
    pairs: np.ndarray,
    sparse: np.ndarray,
    needed: np.ndarray,
) -> tuple[int, int, int]:
    """Write the candidates of `rows` to `pairs`, and their links' scores to `sparse`.

    It stops when another row might not fit, and counts the rows done, the candidates and the dots.
    `needed` gets the length below which an item needed a link to be one of a row's candidates.
    With a `spread` of each row's dot products, those are left out, and an item needs a link.
    """
    width, total, dots, stage = len(order), 0, 0, new_stage()
    words, products = width // 8 + 1, _products(votes, links)
    sums, fresh = np.zeros(width, np.float32), np.ones(width, np.bool_)
    listed, marks = np.empty(9 * words + 8, np.uint32), np.zeros(8 * words, np.uint8)
    heap, found, rough = np.empty(k, np.float32), np.empty(width, np.uint32), np.empty_like(sums)
    room = np.empty(_BATCHES[1], np.uint32)
    scores = np.empty(max(len(room), head.shape[1]), np.float32)
    barred, maxima = np.empty(head.shape[1], np.float32), np.empty(_GROUPS, np.float32)
    for at in range(len(barred)):
        barred[at] = -np.inf if banned[order[at]] else 0
    kept, squares = (heap, found, rough), np.zeros(len(users))
    code, scale = np.empty(users.shape[1], np.int16), (0.0, 0.0)
    least = np.float32(0 if len(spread) else -np.inf)
    add_squares(squares, users, weights, scores[:0])
    for done in range(len(rows)):
        if total + width > len(sparse):
            return done, total, dots
        row = np.int64(rows[done])
        crowded = _add_links(sums, row, products, stage) * _CROWDED > width
        for at in range(denied_starts[row], denied_starts[row + 1]):
            sums[denied[at]] = -np.inf
        for at in range(k):
            heap[at] = -np.inf
        floor, size, slack = _LOWEST, 0, ROUNDING * largest[row]
        length = np.float32(np.sqrt(squares[row]))
        if len(spread):
            length, slack = np.float32(0), slack + spread[row]
        if sifts := len(codes[1]) > 0 and length > 0:
            scale = _round_user(code, users[row], weights, length)

        # The items in `queue` are checked one by one, and then at most `left` of those in `rest`.
        bounds, rest, depth, left = lengths, order, 0, width
        if (restricted := len(spans) > 0 and spans[row, 0] >= 0) or len(spread):
            left = 0
        elif squares[row] == 0 and len(by_popularity):
            # All items without links score 0, so the most popular ones win.
            rest, left, crowded = by_popularity, k, False
        else:
            bounds, depth = tail_lengths, head.shape[1]
            for at in range(depth):
                scores[at] = head[row, at] + sums[order[at]] + barred[at]
            floor = _first_floor(scores[:depth], k, slack, maxima)
            count = _reaching(listed, marks, scores[:depth], barred, np.float32(1), floor)
            for at in range(count):
                scores[at], listed[at] = scores[listed[at]], order[listed[at]]
            floor, size = _keep(listed[:count], scores, banned, slack, floor, kept, size)
        if crowded and restricted:
            count = 0
        elif crowded:
            count, left = _reaching(listed, marks, sums, bounds, length, floor), 0
        else:
            count = _linked(listed, fresh, row, products)
        queue, known, place = listed[:count], (sums, bounds, banned), 0
        if restricted:
            queue = allowed[spans[row, 0] : spans[row, 1]]
        batch = room[: _BATCHES[0]]
        while True:
            taken, place = _from_queue(batch, queue, place, known, length, floor, least)
            if not taken and left > 0:
                taken, depth = _from_order(batch, rest, depth, known, fresh, length, floor)
                left -= taken
            if not taken:
                break
            if sifts:
                taken = _sift(batch[:taken], sums, codes, code, scale, floor)
            for at in range(taken):
                scores[at] = sums[batch[at]]
            if not len(spread):
                _add_dots(scores, batch[:taken], users[row], tables)
                dots += taken
            floor, size = _keep(batch[:taken], scores, banned, slack, floor, kept, size)
            batch = room[: 2 * len(batch)]

        needed[row] = floor / length if length else np.inf
        for at in range(size):
            if rough[at] >= floor:
                pairs[0, total], pairs[1, total], sparse[total] = row, found[at], sums[found[at]]
                total += 1
        if crowded:
            for item in range(width):
                sums[item] = 0
            continue
        for at in range(count):
            sums[listed[at]], fresh[listed[at]] = 0, True
        for at in range(denied_starts[row], denied_starts[row + 1]):
            sums[denied[at]] = 0
    return len(rows), total, dots
