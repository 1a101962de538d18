"""Keeping PyTorch's idle threads from spinning for long.

They belong to GNU OpenMP, and by default spin for milliseconds between operations. When another
program needs a core they then starve each other, and a fit takes many times as long. A choice
that the user made in the environment is left alone.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_CHOSEN = "OMP_WAIT_POLICY" in os.environ or "GOMP_SPINCOUNT" in os.environ
_TOO_LATE = not _CHOSEN and "torch" in sys.modules  # The library reads its variables only once.


def limit_spinning() -> None:
    """Shorten the spin of a PyTorch that is yet to be imported."""
    if not _CHOSEN:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")


@contextmanager
def brief_spinning() -> Iterator[None]:
    """Shorten the spin inside the block, if PyTorch was imported before `limit_spinning` ran.

    GNU OpenMP spins only briefly while it has more threads than there are cores. So one more team
    of threads is started, and sleeps until the block ends.
    """
    if not _TOO_LATE:
        yield
        return
    from threadpoolctl import ThreadpoolController

    libraries = ThreadpoolController().select(prefix="libgomp").lib_controllers
    done = threading.Event()

    def keep_idle_teams() -> None:
        for gomp in (ctypes.CDLL(library.filepath) for library in libraries):
            gomp.GOMP_parallel(gomp.omp_get_thread_num, None, gomp.omp_get_num_procs() + 1, 0)
        done.wait()

    keeper = threading.Thread(target=keep_idle_teams, name="idle-openmp-team", daemon=True)
    keeper.start()
    try:
        yield
    finally:
        done.set()
        keeper.join()
