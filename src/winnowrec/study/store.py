"""Finished fits on disk, each in a file named by everything that its result depends on."""

import hashlib
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from winnowrec.core.archive import read_archive, write_archive
from winnowrec.core.errors import ModelFileError, WinnowWarning
from winnowrec.core.files import check_output

FORMAT = 1
_KIND = "study run"
_JOB_DIGITS, _RELEASED_DIGITS = 28, 32


class Record(NamedTuple):
    facts: dict[str, Any]
    """Plain JSON values."""
    per_user: dict[str, np.ndarray]


def key_of(identity: dict[str, Any]) -> str:
    """A digest of the job and then one of the code, so that runs of one job start alike."""
    job = {name: value for name, value in identity.items() if name != "code"}
    return _digest(job)[:_JOB_DIGITS] + _digest(identity["code"])[:12]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps([FORMAT, value], sort_keys=True).encode()).hexdigest()


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        check_output(self._path("any"))

    def _path(self, key: str, suffix: str = "run") -> Path:
        return self.folder / f"{key}.{suffix}"

    def get(self, key: str) -> Record | None:
        if not self._path(key).exists():
            return None
        try:
            return Record(*read_archive(self._path(key), _KIND, FORMAT))
        except ModelFileError as error:
            warnings.warn(f"{error} It counts as not run.", WinnowWarning, stacklevel=2)
            return None

    def by_other_code(self, key: str) -> str | None:
        """The key of the same job's latest run, if other code made it."""
        latest = self._latest.get(key[:_JOB_DIGITS], key)
        return None if latest == key else latest

    @cached_property
    def has_released(self) -> bool:
        """Whether release 0.1.0 stored any run here."""
        return any(len(key) == _RELEASED_DIGITS for key in self._latest.values())

    def by_release(self, identity: dict[str, Any] | None) -> str | None:
        """The key of the run that 0.1.0 stored under this identity, if there is one."""
        key = _digest(identity)[:_RELEASED_DIGITS]
        return key if self._path(key).exists() else None

    @cached_property
    def _latest(self) -> dict[str, str]:
        files = sorted(self.folder.glob("*.run"), key=lambda file: file.stat().st_mtime_ns)
        return {file.stem[:_JOB_DIGITS]: file.stem for file in files}

    def put(self, key: str, record: Record) -> None:
        write_archive(self._path(key), _KIND, FORMAT, *record)

    @contextmanager
    def running(self, key: str) -> Iterator[None]:
        """Leave a mark that only the death of the process lets stand."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self._path(key, "started").touch()
        try:
            yield
        finally:
            self._path(key, "started").unlink(missing_ok=True)

    def was_cut_short(self, key: str) -> bool:
        return self._path(key, "started").exists() and not self._path(key).exists()
