"""Blocks of work on as many cores as NumPy's matrix products are allowed."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_MAX_THREADS = 8  # each holds a block of scores
_turn = threading.Lock()  # BLAS has one thread count for the whole process


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def map_blocks(job: Callable[[slice], Result], blocks: Iterable[slice]) -> list[Result]:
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
