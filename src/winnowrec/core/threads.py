"""Threads: blocks of work on as many cores as BLAS is allowed, and loops in the background."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Block = TypeVar("Block")
Result = TypeVar("Result")

_MAX_THREADS = 8  # each holds a block of scores
_turn = threading.Lock()  # BLAS has one thread count for the whole process


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def map_blocks(job: Callable[[Block], Result], blocks: Iterable[Block]) -> list[Result]:
    """Run `job` on each block, in threads that take over BLAS's cores. Results stay in order."""
    blocks = list(blocks)
    if _turn.acquire(blocking=False):  # otherwise another call is using the cores
        try:
            cores = min((library["num_threads"] for library in _blas().info()), default=1)
            if (workers := min(cores, len(blocks), _MAX_THREADS)) > 1:
                with _blas().limit(limits=cores // workers), ThreadPoolExecutor(workers) as pool:
                    return list(pool.map(job, blocks))
        finally:
            _turn.release()
    return [job(block) for block in blocks]


@contextmanager
def in_background(loop: Callable[[threading.Event], None], name: str) -> Iterator[None]:
    """Run `loop` in a thread. As the block ends, its event is set and it is waited for."""
    stop = threading.Event()
    thread = threading.Thread(target=loop, args=(stop,), name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
