"""Finished fits on disk, each in a file named by everything that its result depends on."""

import hashlib
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from winnowrec.core.archive import read_archive, write_archive
from winnowrec.core.errors import ModelFileError, WinnowWarning
from winnowrec.core.files import check_output

FORMAT = 1
_KIND = "study run"


class Record(NamedTuple):
    facts: dict[str, Any]
    """Plain JSON values."""
    per_user: dict[str, np.ndarray]


def key_of(identity: dict[str, Any]) -> str:
    text = json.dumps([FORMAT, identity], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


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
