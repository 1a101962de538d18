"""One writer at a time for each path, and scratch folders that no failure leaves behind.

The lock file and the folders lie beside the path. The system frees a lock when its process dies, so
folders whose lock is free were abandoned, and the next writer nearby removes them.
"""

import hashlib
import logging
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from winnowrec.core.errors import SettingsError

log = logging.getLogger(__name__)

_PREFIX = ".winnow-writing-"
_held: set[tuple[int, int, Path]] = set()  # by process and thread


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Wait until nobody else is writing `path`, and keep them waiting until the block ends.

    Yields a new private folder beside `path`. A thread that holds the lock may take it again.
    Where the file system has no locks nobody waits, but each writer still has its own folder.
    """
    target = Path(path).resolve()
    digest = hashlib.sha256(os.fsencode(os.path.normcase(target.name))).hexdigest()[:16]
    lock = target.with_name(_PREFIX + digest + ".lock")
    target.parent.mkdir(0o700, parents=True, exist_ok=True)
    _sweep(target.parent)
    with (
        _holding(lock, waiting_for=target),
        tempfile.TemporaryDirectory(
            prefix=f"{lock.stem}-", dir=lock.parent, ignore_cleanup_errors=True
        ) as scratch,
    ):
        yield Path(scratch)


@contextmanager
def _holding(path: Path, waiting_for: Path | None) -> Iterator[None]:
    """Hold a lock file, and clear up after its last holder. Raises TimeoutError if not waiting."""
    from filelock import FileLock

    if (holder := (os.getpid(), threading.get_ident(), path)) in _held:
        yield
        return
    lock, was_left = FileLock(path, fallback_to_soft=False), path.exists()
    try:
        try:
            lock.acquire(timeout=1 if waiting_for else 0)
        except TimeoutError:
            if not waiting_for:
                raise
            log.info("Waiting for another run that is writing %s.", waiting_for)
            lock.acquire()
    except PermissionError:
        raise SettingsError(
            f"{path} belongs to another account's run. Wait for that run, or delete the file if "
            "the run has ended."
        ) from None
    except OSError as error:  # Some network file systems have no locks.
        if isinstance(error, TimeoutError):
            raise
    try:
        _held.add(holder)
        for folder in path.parent.glob(f"{path.stem}-*") if was_left and lock.is_locked else ():
            shutil.rmtree(folder, ignore_errors=True)
        yield
    finally:
        _held.discard(holder)
        with suppress(OSError):  # A waiter notices that the file has gone, and makes a new one.
            path.unlink()
        lock.release()


@cache
def _sweep(folder: Path) -> None:
    """Remove what killed runs left here. Once is enough, and a folder can hold many files."""
    for lock in folder.glob(f"{_PREFIX}*.lock"):
        with suppress(SettingsError, OSError), _holding(lock, waiting_for=None):
            pass
