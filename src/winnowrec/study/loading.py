"""A study's data sets: each read once, then split and given noise as the runs ask."""

import hashlib
import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.core.files import files_of
from winnowrec.data import CATALOGUE, Dataset, inject_noise, load_folder, load_public
from winnowrec.study.identity import digest
from winnowrec.study.plan import Condition
from winnowrec.study.spec import READING, DataEntry

log = logging.getLogger(__name__)

_LAYOUT = {"format", "directed"} | {key for key in READING if key.endswith("_col")}
_SPLITS = {"random": "at random", "user": "of each user's rows", "time": "latest rows"}
_PUBLISHED_SPLIT = {"douban-book"}  # of the data sets that are downloaded


class Tables(NamedTuple):
    """Rows still to be split, or training rows with their test rows."""

    rows: Dataset
    test: Dataset | None = None


@dataclass(frozen=True, eq=False)
class RunData:
    """The rows of one condition."""

    train: Dataset
    test: Dataset
    fake: np.ndarray
    """Which of the training interactions were injected."""
    fingerprints: dict[str, str]
    pushed: Sequence[str | int] = ()
    """The items that an injected campaign pushes."""


class SplitSummary(NamedTuple):
    """How one data set was split, and its sizes before any noise."""

    data: str
    split: str
    validation: str
    users: int
    items: int
    train_rows: int
    test_rows: int
    ties: int | None


class DatasetLoader:
    """Paths are under `folder`; a name is first looked for as a folder under `local`."""

    def __init__(self, entries: list[DataEntry], folder: Path, local: Path | None) -> None:
        if local is not None and not local.is_dir():
            raise SettingsError(f"--data {local} is not a folder.")
        self.entries, self._folder = {entry.title: entry for entry in entries}, folder
        self._homes = {entry.title: _home(entry, folder, local) for entry in entries}
        self._tables: dict[str, Tables] = {}
        self._lock = threading.Lock()
        self._split, self._prepared = lru_cache(2)(self._new_split), lru_cache(2)(self._prepare)
        self._source = cache(self._describe)

    def files(self, *titles: str) -> list[Path]:
        """Every local file that may be read, for these data sets or for all."""
        found: list[Path] = []
        for title in titles or self.entries:
            entry, home = self.entries[title], self._homes[title]
            names = filter(None, (entry.events, entry.social, entry.test, entry.items))
            for path in [home] if home else [self._folder / name for name in names]:
                found += files_of(path)
        return found

    def origin(self, condition: Condition) -> str:
        """A digest of the files and of what the study asks of them, however they are then read."""
        asked = self._source(condition.data), condition.split_seed, *condition.noise
        return hashlib.sha256(repr((*asked, condition.noise_seed)).encode()).hexdigest()

    def _describe(self, title: str) -> str:
        keys = self.entries[title].model_dump(exclude={"label"}, exclude_defaults=True)
        return f"{sorted(keys.items())} {digest(self.files(title))}"

    def tables(self, title: str) -> Tables:
        if title not in self._tables:
            entry = self.entries[title]
            tables = _read(entry, self._folder, self._homes[title])
            # The papers' protocol is on pairs: it knows no repeats and no rejections.
            if not (tables.rows.event_types or _by_time(entry, tables)):
                tables = Tables(*(t.with_events(t.interactions) for t in tables if t is not None))
            if tables.test is not None and (entry.test_share or entry.split_by):
                if tables.rows.event_types or dict(entry)["order_col"]:
                    raise SettingsError(
                        f"{title}: to split these events anew, give them as one file."
                    )
                tables = Tables(_joined(tables.rows, tables.test))
            if entry.min_count_once:
                tables = tables._replace(rows=_one_pass(tables.rows, entry.min_count_once))
            log.info("%s: %s", title, tables.rows)
            self._tables[title] = tables
        return self._tables[title]

    def split(self, title: str, seed: int) -> tuple[Dataset, Dataset]:
        with self._lock:
            return self._split(title, seed)

    def prepared(self, condition: Condition) -> RunData:
        with self._lock:
            return self._prepared(condition)

    def summary(self, title: str, seed: int) -> SplitSummary:
        (train, test), entry = self.split(title, seed), self.entries[title]
        split = f"{100 * (entry.test_share or 0.2):g}% {_SPLITS[entry.split_by or 'random']}"
        ordered = train.events.has_clock
        return SplitSummary(
            title,
            split if self.tables(title).test is None else "as given",
            "on the latest rows" if ordered and not train.split_at_random else "at random",
            *(len(train.users), len(train.items), len(train), len(test)),
            None if train.ties is None else len(train.ties),
        )

    def _new_split(self, title: str, seed: int) -> tuple[Dataset, Dataset]:
        (rows, test), entry = self.tables(title), self.entries[title]
        if test is not None:
            rows.split_at_random = not _follows(test, rows)
            return rows, test
        return rows.split(entry.test_share or 0.2, by=entry.split_by or "random", seed=seed)

    def _prepare(self, condition: Condition) -> RunData:
        train, test = self._split(condition.data, condition.split_seed)
        fake, pushed = np.zeros(len(train), bool), []
        if condition.noise.level:
            noisy = inject_noise(train, *condition.noise, seed=condition.noise_seed, avoid=[test])
            noisy.data.split_at_random = train.split_at_random
            train, fake, pushed = noisy.data, noisy.fake_interactions, list(noisy.pushed)
        fingerprints = {"train": train.fingerprint(), "test": test.fingerprint()}
        return RunData(train, test, fake, fingerprints, pushed)


def _by_time(entry: DataEntry, tables: Tables) -> bool:
    if tables.test is None or entry.test_share or entry.split_by:
        return entry.split_by == "time"
    return _follows(tables.test, tables.rows)


def _follows(test: Dataset, train: Dataset) -> bool:
    """Whether a given split is by time: no test row is earlier than a training row of its user."""
    for name in ("time", "order"):
        if name in train.events.columns and name in test.events.columns:
            latest = np.full(len(train.users) + 1, -np.inf)  # the last is for unknown users
            np.fmax.at(latest, train.events.user, train.events.columns[name])
            user = train.users.find(test.users.labels)[test.events.user]
            return not (test.events.columns[name] < latest[user]).any()
    return False


def _home(entry: DataEntry, folder: Path, local: Path | None) -> Path | None:
    """The folder that holds the data set, if one does."""
    if entry.folder:
        if not (folder / entry.folder).is_dir():
            raise DataError(f"{entry.title}: {folder / entry.folder} is not a folder.")
        return folder / entry.folder
    if not entry.name:
        return None
    if local is not None and (local / entry.name).is_dir():
        return local / entry.name
    if entry.name not in CATALOGUE or not CATALOGUE[entry.name].files:
        known = ", ".join(name for name, public in CATALOGUE.items() if public.files)
        raise SettingsError(
            f"{entry.name} cannot be downloaded (these can: {known}). Put its files in "
            f"{local or 'DIR'}/{entry.name}{'' if local else ' and add --data DIR'}."
        )
    if layout := entry.model_fields_set & _LAYOUT:
        raise SettingsError(f"{entry.title}: {min(layout)} is for local files, not a download.")
    return None


def _read(entry: DataEntry, folder: Path, home: Path | None) -> Tables:
    reading = entry.model_dump(include=READING, exclude_none=True)
    if entry.events:
        social = folder / entry.social if entry.social else None
        items = folder / entry.items if entry.items else None
        rows = Dataset(folder / entry.events, social, items=items, **reading)
        for line in rows.report.lines():
            log.info("%s", line)
        loose: dict[str, Any] = reading | {"min_count": None, "reading": rows.reading}
        return Tables(rows, Dataset(folder / entry.test, **loose) if entry.test else None)
    if home is not None:
        if entry.name in CATALOGUE:
            reading.setdefault("ratings", "likes")  # as when it is downloaded
            reading.setdefault("directed", CATALOGUE[entry.name].directed)
        train, test = load_folder(home, **reading)
        stems = {file.name.partition(".")[0].lower() for file in home.iterdir()}
        return Tables(train, test) if {"train", "test"} <= stems else Tables(_joined(train, test))
    assert entry.name is not None
    train, test, credit, terms = load_public(entry.name)
    log.info("%s. Credit: %s. Terms: %s.", entry.title, credit, terms)
    if entry.name in _PUBLISHED_SPLIT:
        return Tables(_joined(train, **reading) if reading else train, test)
    return Tables(_joined(train, test, **reading))


def _joined(*parts: Dataset, **filters: Any) -> Dataset:
    """The interactions of all parts, with the first one's ties."""
    first = parts[0]
    events = pd.concat([part.to_frame() for part in parts], ignore_index=True)
    if "rating" in events and "min_rating" not in filters:  # they have passed their filter
        events = events.drop(columns="rating")
    social = first.social_frame() if first.ties else None
    return Dataset(events, social, items=first.catalogue, directed=first.directed, **filters)


def _one_pass(data: Dataset, least: int) -> Dataset:
    """The rows whose user and item each have `least`, counted before any row is dropped."""
    user, item = data.interactions.user, data.interactions.item
    kept = (np.bincount(user)[user] >= least) & (np.bincount(item)[item] >= least)
    if not kept.any():
        raise DataError(f"min_count_once = {least} leaves no interaction.")
    return data.select(kept)
