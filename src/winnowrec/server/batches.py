"""Gathering the requests that wait at one time."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_MAX_BATCH = 32


class Batcher(Generic[Job, Result]):
    """Runs one batch at a time, of the jobs that arrived during the one before."""

    def __init__(
        self,
        run: Callable[[list[Job]], Awaitable[list[Result | Exception]]],
        rest: Callable[[], float] = lambda: 0,
    ) -> None:
        """`rest` gives the seconds to wait after a batch, unless a full one is waiting."""
        self._run, self._rest = run, rest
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
            await asyncio.sleep(
                self._rest() * (len(self._waiting) < _MAX_BATCH)
            )  # Even a rest of 0 lets the answers go out.
