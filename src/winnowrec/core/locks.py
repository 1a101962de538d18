"""One writer at a time for each path, with a private scratch folder that no failure leaves behind.

The folder lies beside the path and holds a lock file. The system frees the lock when its process
dies, so a folder whose lock is free was abandoned, and the next writer nearby removes it.
"""

import hashlib
import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from winnowrec.core.errors import SettingsError

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

log = logging.getLogger(__name__)

_PREFIX = ".winnow-writing-"
_POLL_SECONDS = 0.05
_held: set[tuple[int, int, Path]] = set()  # by process and thread


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Wait until nobody else is writing `path`, and keep them waiting until the block ends.

    Yields the scratch folder. A thread that holds the lock may take it again.
    """
    target = Path(path).resolve()
    digest = hashlib.sha256(os.fsencode(os.path.normcase(target.name))).hexdigest()[:16]
    scratch = target.with_name(_PREFIX + digest)
    if (holder := (os.getpid(), threading.get_ident(), scratch)) in _held:
        yield scratch
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    _sweep(target.parent)
    lock = _wait_for(scratch, target)
    try:
        _held.add(holder)
        yield scratch
    finally:
        _held.discard(holder)
        _release(scratch, lock)


def _wait_for(scratch: Path, target: Path) -> BinaryIO:
    announce_at = time.monotonic() + 1
    while True:
        try:
            scratch.mkdir(0o700)
        except FileExistsError:
            if not _clear_if_abandoned(scratch):
                time.sleep(_POLL_SECONDS)
        else:
            if lock := _take(scratch):
                return lock
        if time.monotonic() > announce_at:
            log.info("Waiting for another run that is writing %s.", target)
            announce_at = float("inf")


def _take(scratch: Path) -> BinaryIO | None:
    """The folder's lock, or None if another holds it or has just removed the folder."""
    path = scratch / ".lock"
    try:
        lock = path.open("ab")
    except FileNotFoundError:
        return None
    with suppress(BlockingIOError, PermissionError, FileNotFoundError):
        _lock_file(lock)
        if os.path.samestat(os.fstat(lock.fileno()), path.stat()):
            return lock
    lock.close()
    return None


def _lock_file(file: BinaryIO) -> None:
    try:
        if sys.platform == "win32":
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise
    except OSError:  # Some network file systems have no locks. Writes there are still whole.
        pass


def _release(scratch: Path, lock: BinaryIO) -> None:
    if sys.platform == "win32":  # Windows cannot delete an open file.
        lock.close()
    shutil.rmtree(scratch, ignore_errors=True)
    lock.close()


def _clear_if_abandoned(scratch: Path) -> bool:
    try:
        if scratch.is_symlink():
            raise NotADirectoryError
        lock = _take(scratch)
    except (PermissionError, NotADirectoryError):
        raise SettingsError(
            f"{scratch} belongs to another account's run. Wait for that run, or delete the folder "
            "if the run has ended."
        ) from None
    if lock:
        _release(scratch, lock)
    return bool(lock)


@cache
def _sweep(folder: Path) -> None:
    """Remove what killed runs left here. Once is enough, and a folder can hold many files."""
    for scratch in folder.glob(f"{_PREFIX}*"):
        with suppress(SettingsError, OSError):
            _clear_if_abandoned(scratch)
