"""The model in service, replaced when its file is, and updated from the store if there is one."""

import logging
import threading
import time
import zlib
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from winnowrec.core.errors import ModelFileError, WinnowError
from winnowrec.core.threads import in_background
from winnowrec.recommender import Recommender, load
from winnowrec.recommender.changes.stored import erase, taken
from winnowrec.server.answers import Answers
from winnowrec.server.events import Reader
from winnowrec.server.following import Follower
from winnowrec.store.rows import Row

if TYPE_CHECKING:
    from winnowrec.store.log import Store

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_RETRY_SECONDS = (1.0, 60.0)  # The wait after a failed load doubles from the first to the second.


class Watcher:
    """`current` is always a whole model. A request reads it once, and so never sees two."""

    current: Answers
    follower: Follower | None = None

    def __init__(self, path: Path, precompute: int, store: "Store | None" = None) -> None:
        self._path, self._precompute, self._store = path, precompute, store
        self._switching, self._update_at = threading.Lock(), 0.0
        self._erasures_seen = 0
        self.erasures = self.taken = 0
        """The store's count of erasures, and the number of the last event that the file has."""
        self._stamp = self._read_stamp()
        self._load()
        self.loaded_at = time.time()
        self.loads, self.failures = 1, 0
        self.stale = False
        """The file could not be loaded, so the model in service is an older one."""
        self._retry_at = self._retry_wait = 0.0

    def _load(self) -> None:
        model, version = load(self._path), _version(self._path)
        if self._store is None:
            self.current = Answers(model, self._precompute, version)
            return
        erase(self._store, model.info)
        self._erasures_seen = self._store.state().erasures
        self._follow(model, version)
        self.taken, self.reader = taken(model.info, self._store), Reader(model.reading)

    def _follow(self, model: Recommender, version: str) -> None:
        """Serve the model, with every event that it lacks."""
        assert self._store is not None
        follower = Follower(model, version, self._store)
        current = Answers(follower.live.base, 0, version)
        follower.take(self._store.state().last, [])
        follower.add_waiting()
        follower.live.renew()
        with self._switching:
            follower.take(self.position, [])
            self.follower, self.current = follower, current

    @property
    def position(self) -> int:
        """The number of the last event in service."""
        return 0 if self.follower is None else self.follower.position

    def take(self, start: int, rows: Sequence[Row | None]) -> None:
        with self._switching:
            assert self.follower is not None
            self.follower.take(start, rows)

    def fresh(self, users: Iterable[object]) -> Answers:
        """`current`, with the events since its last update."""
        return self.current if self.follower is None else self.follower.answers(users)

    def update(self) -> None:
        """Do in memory what `winnowrec update --store` does."""
        assert self.follower is not None
        try:
            self._follow(self.follower.live.base, self.current.version)
        except Exception as error:
            self._update_at = time.monotonic() + _RETRY_SECONDS[1]
            log.warning("The model was not updated, and goes on following events: %s", error)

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
        if (follower := self.follower) is not None:
            changed |= self.erasures > self._erasures_seen
            self._erasures_seen = max(self._erasures_seen, self.erasures)
            if not changed and follower.wants_update and time.monotonic() >= self._update_at:
                self.update()
        if not changed and not (self.stale and time.monotonic() >= self._retry_at):
            return
        self._stamp = stamp  # taken before the load, so a change during it is seen next time
        try:
            self._load()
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

    def running(self) -> AbstractContextManager[None]:
        """Watch the file and precompute lists in a thread, until the block ends."""
        return in_background(self._watch, "watcher")

    def _watch(self, stop: threading.Event) -> None:
        while not stop.wait(0 if self._precomputed_more() else _POLL_SECONDS):
            self.check()

    def _precomputed_more(self) -> bool:
        try:
            return self.current.table.fill()
        except MemoryError:  # requests are ranked as they come, and the file is still watched
            return False


def _version(path: Path) -> str:
    """A digest of the index at the start of a model file, which holds the checksum of the rest."""
    with path.open("rb") as file:
        size = min(int.from_bytes(file.read(8), "little"), path.stat().st_size)
        return f"{zlib.crc32(file.read(size)):08x}"
