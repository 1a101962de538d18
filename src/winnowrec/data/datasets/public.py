"""Public data sets: downloading them, and loading a folder that holds a split."""

import logging
import os
import tomllib
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.core.files import PathLike
from winnowrec.core.sparse import pair_keys
from winnowrec.data.dataset import Dataset
from winnowrec.data.datasets.noise import keys_in
from winnowrec.data.datasets.sampling import among
from winnowrec.data.interactions import Role
from winnowrec.data.io.columns import Options
from winnowrec.data.io.reading import read_rows

log = logging.getLogger(__name__)

_BASE = "https://raw.githubusercontent.com/"


@dataclass(frozen=True)
class Entry:
    """A public data set. `files` pairs each address with its SHA-256; none means no download."""

    credit: str
    terms: str
    files: Sequence[Sequence[str]] = ()
    directed: bool = False


_ENTRIES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
CATALOGUE = {name: Entry(**fields) for name, fields in _ENTRIES.items()}


class PublicData(NamedTuple):
    train: Dataset
    test: Dataset
    credit: str
    terms: str


def load_public(name: str, *, seed: int = 0) -> PublicData:
    """Download a data set, once, and give its own split or else a seeded 80/20 one.

    As in the papers that use these sets, every rating counts as a like.
    """
    entry = CATALOGUE.get(name)
    if entry is None or not entry.files:
        known = ", ".join(name for name, entry in CATALOGUE.items() if entry.files)
        problem = "has no download address" if entry else "is not a known data set"
        raise SettingsError(f"{name!r} {problem}. These can be downloaded: {known}.")
    paths = [_fetch(name, address, checksum) for address, checksum in entry.files]
    if name == "douban-book":
        # The trust file counts users from 1, the two others from 0.
        lists = Options(format="adjacency")
        train, test = (read_rows(p, "events", lists).frame.astype(int) + 1 for p in paths[:2])
        trust = read_rows(paths[2], "social").frame
        split = Dataset(train.astype(str), trust), Dataset(test.astype(str))
    elif name == "douban-movie":
        with TemporaryDirectory() as folder, zipfile.ZipFile(paths[0]) as archive:
            tables = [archive.extract(f"douban/{t}.txt", folder) for t in ("ratings", "trusts")]
            split = Dataset(*tables, directed=entry.directed, ratings="likes").split(0.2, seed=seed)
    else:
        split = Dataset(*paths, directed=entry.directed, ratings="likes").split(0.2, seed=seed)
    return PublicData(*split, entry.credit, entry.terms)


def _fetch(name: str, address: str, checksum: str) -> Path:
    import pooch  # slow to import, and needed only here

    cache = Path(os.environ.get("WINNOWREC_CACHE") or pooch.os_cache("winnowrec")) / name
    url = (os.environ.get("WINNOWREC_MIRROR") or _BASE).rstrip("/") + "/" + address
    file = cache / address.rpartition("/")[2]
    if not file.exists():
        log.info("Downloading %s", url)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        return Path(pooch.retrieve(url, f"sha256:{checksum}", fname=file.name, path=cache))
    except (OSError, ValueError) as error:
        raise DataError(
            f"Could not get {url}: {error}\nTry again, set WINNOWREC_MIRROR to another base "
            f"address, or save the file as {file}."
        ) from None


def load_folder(path: PathLike, *, seed: int = 0, **reading: Any) -> tuple[Dataset, Dataset]:
    """Train and test sets from a folder's files, whatever their extensions.

    The folder holds `train` and `test` (`valid` joins `train`), or `ratings` or `events` for a
    seeded 80/20 split; and perhaps `trust` or `social`. The other keywords are `Dataset`'s.

    Example:
        >>> train, test = load_folder("data/lastfm", min_count=5)
    """
    folder = Path(path)
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder.")

    def find(*stems: str) -> Path | None:
        found = sorted(p for p in folder.iterdir() if p.name.partition(".")[0].lower() in stems)
        if len(found) > 1:
            raise DataError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
        return found[0] if found else None

    train, test, social = find("train"), find("test"), find("trust", "trusts", "social")
    if not (train and test):
        if whole := find("ratings", "events"):
            return Dataset(whole, social, **reading).split(0.2, seed=seed)
        raise DataError(f"{folder} needs files named train and test, or one named ratings.")
    valid = find("valid")
    data = Dataset([train, valid] if valid else train, social, **reading)
    held = Dataset(test, reading=data.reading, format=reading.get("format"))
    before, after = data.events.time, held.events.time
    if before is not None and after is not None:
        data.split_at_random = bool(np.nanmin(after) < np.nanmax(before))
    return data, _without_overlap(held, data)


def _without_overlap(test: Dataset, train: Dataset) -> Dataset:
    """The test set without the pairs taken in training. A view may still become a purchase."""
    taken = train.interactions.select(train.interactions.column("role") == Role.TAKEN)
    leaked = among(keys_in(train, test), pair_keys(taken.user, taken.item))
    if not leaked.any():
        return test
    count = int(leaked.sum())
    log.info("Removed %s test pairs that are also in the training data.", f"{count:,}")
    clean = test.select(~leaked)
    counts = replace(test.report.events, kept=len(clean), also_in_train=count)
    clean.report = replace(test.report, events=counts)
    return clean
