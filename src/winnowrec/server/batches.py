"""Ranking the requests that wait at one time as one block of users.

Ranking one user is bound by reading every item's vector from memory, and a block reads them once.
No request is held back to fill a block, and each gets the list that it would get alone.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array, vstack

from winnowrec.data.interactions import Interactions
from winnowrec.recommender.edge.requests import Audience, Filters
from winnowrec.recommender.lists.routing import Router

Job = TypeVar("Job")
Result = TypeVar("Result")

_MAX_BATCH = 32


class Batcher(Generic[Job, Result]):
    """Runs one batch at a time, of the jobs that arrived during the one before."""

    def __init__(self, run: Callable[[list[Job]], Awaitable[list[Result | Exception]]]) -> None:
        self._run = run
        self._waiting: deque[tuple[Job, asyncio.Future[Result | Exception]]] = deque()
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, job: Job) -> Result:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        if isinstance(outcome := await future, Exception):
            raise outcome
        return outcome

    async def _work(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft() for _ in range(min(_MAX_BATCH, len(self._waiting)))]
            try:
                outcomes = await self._run([job for job, _ in batch])
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if not future.cancelled():
                    future.set_result(outcome)


class Wish(NamedTuple):
    """One request for a list, by positions."""

    asked: Audience
    k: int
    filters: Filters
    """Of these, only `caps` and `repeats` count."""
    denied: np.ndarray
    """The sorted positions that any filter keeps from this list."""
    caps_key: Hashable
    """Equal for requests with the same caps."""


def rank_together(
    router: Router, wishes: Sequence[Wish]
) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
    """For each wish, in any order: its place, and its list's route, items and scores."""
    groups = defaultdict(list)
    for place, wish in enumerate(wishes):
        history = wish.asked.history
        columns = frozenset(history.columns) if history else None
        groups[columns, wish.asked.friends is None, wish.filters.repeats, wish.caps_key].append(
            place
        )
    for places in groups.values():
        group = [wishes[place] for place in places]
        denied = _rows([wish.denied for wish in group], router.scorer.events.n_items)
        filters = Filters(
            denied=denied, caps=group[0].filters.caps, repeats=group[0].filters.repeats
        )
        asked = _stacked([wish.asked for wish in group])
        lists, source = router.lists(asked, max(wish.k for wish in group), filters)
        starts = lists.row.searchsorted(np.arange(len(group) + 1)).tolist()
        for row, place in enumerate(places):
            top = slice(starts[row], min(starts[row + 1], starts[row] + group[row].k))
            yield place, source[row], lists.item[top], lists.score[top]


def _starts(rows: Sequence[np.ndarray]) -> np.ndarray:
    return np.cumsum([0, *map(len, rows)], dtype=np.int32)


def _rows(rows: Sequence[np.ndarray], width: int) -> csr_array | None:
    if not (starts := _starts(rows))[-1]:
        return None
    columns = np.concatenate(rows, dtype=np.int32)
    return csr_array((np.ones(len(columns), np.float32), columns, starts), (len(rows), width))


def _stacked(singles: Sequence[Audience]) -> Audience:
    """One audience from audiences of one user, whose rows have the same columns."""
    if len(singles) == 1:
        return singles[0]
    history = friends = None
    if told := [single.history for single in singles if single.history]:
        items = [own.item for own in told]
        columns = {n: np.concatenate([own.columns[n] for own in told]) for n in told[0].columns}
        history = Interactions(_starts(items), np.concatenate(items), told[0].n_items, columns)
    if singles[0].friends is not None:
        friends = csr_array(vstack([single.friends for single in singles], format="csr"))
    labels = [single.labels[0] for single in singles]
    return Audience(labels, np.concatenate([single.known for single in singles]), history, friends)
