"""Public data sets: downloading them, and loading a folder that holds a split."""

import logging
import os
import zipfile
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
_QREC = "Coder-Yu/QRec/"
_LASTFM = _QREC + "734bcdb59796020fa0f0825ef8ae85703c774967/dataset/lastfm-2k/"
_FILMTRUST = _QREC + "a141bb37cb7706b2f53b2eed5843de3269f9f37f/dataset/FilmTrust/"
_BOOKS = "ZzYUuuu/LightCCF/36dc7564bfaf2b4d65afae9a32425a4121f8922d/dataset/douban-book/"
_BOOK_TRUST = "Coder-Yu/SELFRec/5b0229423cb1c727e85a704d63e460368c8b9dde/dataset/douban-book/"
_MOVIES = "ahpudm/AHIRM/24b3b3775dbf4c29da273124b4262192599c7c6e/"
_ML = "RUCAIBox/RecBole/7b02be5ec80a88310f2d04a27a82adfcbb5dc211/dataset/ml-100k/"
_GROUPLENS = "Harper and Konstan, GroupLens", "research use, no redistribution"


@dataclass(frozen=True)
class Entry:
    """A public data set. `files` pairs each address with its SHA-256; none means no download."""

    credit: str
    terms: str
    files: tuple[tuple[str, str], ...] = ()
    directed: bool = False


CATALOGUE = {
    "lastfm": Entry(
        "Cantador et al., HetRec 2011; Last.fm",
        "non-commercial use",
        (
            (
                _LASTFM + "user_artists.dat",
                "254272fa721c3935e8be286d28c051b206844307128698ab4eaa41d483379416",
            ),
            (
                _LASTFM + "user_friends.dat",
                "0360883a3557776e04fdebda851f2e5dd23e796cad7059b968acdebd528d13fa",
            ),
        ),
    ),
    "filmtrust": Entry(
        "Guo, Zhang and Yorke-Smith, IJCAI 2013",
        "cite the paper",
        (
            (
                _FILMTRUST + "ratings.txt",
                "241167424e24d588e8871d68641e94ead98d5b3a4f0db01ef3181a74ad35e7a1",
            ),
            (
                _FILMTRUST + "trust.txt",
                "64573a033add72b988a0fb140fdbc0ad3464cb9821f940007aff6fda44b09603",
            ),
        ),
        directed=True,
    ),
    "douban-book": Entry(
        "Chuan Shi's group, BUPT",
        "none stated",
        (
            (
                _BOOKS + "train.txt",
                "de1ea9b264fb459643ef0729584aacaa7ef5da4ada8f195eb1392beea4f2b905",
            ),
            (
                _BOOKS + "test.txt",
                "fa899e46e741adca662a5814bd4858a37f00c69518de6282b0cd215bba97ca9d",
            ),
            (
                _BOOK_TRUST + "trust.txt",
                "feaf07d2cd3c6b03fdfa4e0f0fd21b34ff8fbb21d8d1efaf0149c4e72c87afa3",
            ),
        ),
    ),
    "douban-movie": Entry(
        "Zhao, Qian and Xie, IEEE TMM 2016",
        "none stated",
        (
            (
                _MOVIES + "douban.zip",
                "26e6e5a6c72027b720c4c5dcdb4e615e2f2279248fcfe84f8d908393c7f094ec",
            ),
        ),
        directed=True,
    ),
    "ml-100k": Entry(
        *_GROUPLENS,
        (
            (
                _ML + "ml-100k.inter",
                "4edb74e2a81178c2ba9ff381495f754f996c4aea351b1272ca36b43da0935eff",
            ),
        ),
    ),
    "yelp": Entry(
        "Yelp; subset by Yu et al., WWW 2021; split by Yang et al., KDD 2024",
        "academic use, no redistribution",
    ),
    "ciao": Entry("Tang, Gao and Liu, WSDM 2012; filter by Quan et al., WWW 2023", "none stated"),
    "ml-1m": Entry(*_GROUPLENS),
    "gowalla": Entry(
        "Cho, Myers and Leskovec, KDD 2011; filter by Wang et al., SIGIR 2019", "none stated"
    ),
}


class PublicData(NamedTuple):
    train: Dataset
    test: Dataset
    credit: str
    terms: str


def load_public(name: str, *, seed: int = 0) -> PublicData:
    """Download a data set, once, and give its own split or else a seeded 80/20 one."""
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
            split = Dataset(*tables, directed=entry.directed).split(0.2, seed=seed)
    else:
        split = Dataset(*paths, directed=entry.directed).split(0.2, seed=seed)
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
