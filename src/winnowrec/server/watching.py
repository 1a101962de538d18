"""The model in service, replaced when its file is."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from winnowrec.core.errors import ModelFileError, WinnowError
from winnowrec.recommender import load
from winnowrec.server.answers import Answers

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_RETRY_SECONDS = (1.0, 60.0)  # The wait after a failed load doubles from the first to the second.


class Watcher:
    """`current` is always a whole model. A request reads it once, and so never sees two."""

    def __init__(self, path: Path, precompute: int) -> None:
        self._path, self._precompute = path, precompute
        self._stamp = self._read_stamp()
        self.current = Answers(load(path), precompute)
        self.loaded_at = time.time()
        self.loads, self.failures = 1, 0
        self.stale = False
        """The file could not be loaded, so the model in service is an older one."""
        self._retry_at = self._retry_wait = 0.0

    def _read_stamp(self) -> tuple[int, ...] | None:
        try:
            stat = self._path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

    def check(self) -> None:
        """Load the file if it has changed, or if it is time to try a failed load again.

        A load can fail for a passing reason, such as a lack of memory.
        """
        changed = (stamp := self._read_stamp()) != self._stamp
        if not changed and not (self.stale and time.monotonic() >= self._retry_at):
            return
        self._stamp = stamp  # taken before the load, so a change during it is seen next time
        try:
            self.current = Answers(load(self._path), self._precompute)
        except Exception as error:  # whatever the file does, the old model stays in service
            first, longest = _RETRY_SECONDS
            self._retry_wait = first if changed else min(2 * self._retry_wait, longest)
            self._retry_at = time.monotonic() + self._retry_wait
            if not changed:
                return
            self.stale, self.failures = True, self.failures + 1
            if not isinstance(error, WinnowError | OSError):
                error = ModelFileError(f"{self._path} cannot be served: {error!r}.")
            log.warning("Keeping the old model. %s", error)
        else:
            self.stale, self.loads, self.loaded_at = False, self.loads + 1, time.time()
            log.info("Loaded %s: %r", self._path, self.current.model)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Watch the file and precompute lists in a thread, until the block ends."""
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(0 if self._precomputed_more() else _POLL_SECONDS):
                self.check()

        thread = threading.Thread(target=watch, name="watcher", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _precomputed_more(self) -> bool:
        try:
            return self.current.table.fill()
        except MemoryError:  # requests are ranked as they come, and the file is still watched
            return False
