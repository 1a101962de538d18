"""Finished fits on disk, each in a file named by everything that its result depends on."""

import hashlib
import json
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from winnowrec.core.archive import read_archive, write_archive
from winnowrec.core.errors import ModelFileError, WinnowWarning
from winnowrec.core.files import check_output
from winnowrec.training import Model
from winnowrec.training.checkpoints import asks_for

FORMAT = 2
_KIND = "study run"
_CODE_DIGITS = 12
_ABOUT = "job", "protocol", "settings", "changed"


class Record(NamedTuple):
    facts: dict[str, Any]
    """Plain JSON values."""
    per_user: dict[str, np.ndarray]


def key_of(identity: dict[str, Any]) -> str:
    """A digest of the identity, and then one of the version of winnowrec in it."""
    return _digest(identity)[:28] + _digest(identity["code"][0])[:_CODE_DIGITS]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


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

    def has_other_code(self, key: str) -> bool:
        """Whether a run here was made by another version of winnowrec than this key names."""
        return any(not f.stem.endswith(key[-_CODE_DIGITS:]) for f in self.folder.glob("*.run"))

    def find(self, identity: dict[str, Any], model: Model, rows: list[str]) -> str | None:
        """The key of the same job's latest run by any code, whose defaults may have been others.

        Args:
            identity: The job's.
            model: Its model.
            rows: Every name under which a run may know the job's rows.
        """
        task = json.loads(json.dumps([identity["job"], identity.get("protocol")]))
        found = [
            # A run that took the defaults of its time comes before one that chose today's.
            (model.model_fields_set.issuperset(changed), written, key)
            for name in rows
            for written, key, *other, settings, changed in self._index.get(
                (identity["model"], name), ()
            )
            if other == task and asks_for(model, settings, changed)
        ]
        return max(found)[-1] if found else None

    @cached_property
    def _index(self) -> dict[tuple[str, str], list[tuple[Any, ...]]]:
        index = defaultdict(list)
        for file in self.folder.glob("*.run"):
            if record := self.get(file.stem):
                about = file.stat().st_mtime_ns, file.stem, *map(record.facts.get, _ABOUT)
                for name in record.facts["rows"]:
                    index[record.facts["model"], name].append(about)
        return index

    def put(self, key: str, record: Record) -> None:
        write_archive(self._path(key), _KIND, FORMAT, *record)

    @contextmanager
    def running(self, key: str) -> Iterator[None]:
        """Leave a mark that only the death of the process lets stand."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self._path(key, "started").touch()
        try:
            yield
        finally:
            self._path(key, "started").unlink(missing_ok=True)

    def was_cut_short(self, key: str) -> bool:
        return self._path(key, "started").exists() and not self._path(key).exists()
