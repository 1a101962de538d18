"""Files that earlier releases wrote, brought up to date as they are opened.

Nothing outside this module knows of an earlier format. Checkpoints and study runs now record what
was asked for, so a later change of a default or of the reader needs nothing here. Those of 0.1.0
and 0.2.0 did not, and `migrations.json` holds the defaults and search spaces of those releases.
"""

import csv
import hashlib
import json
import re
from collections.abc import Callable, Set
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from winnowrec.core.files import atomic_path

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]


def migrate(kind: str, version: int, newest: int, header: Header, arrays: Arrays) -> None:
    """Change, in place, the content of a file of this kind and format into today's."""
    for step in _STEPS.get(kind, [])[version - 1 : newest - 1]:
        step(header, arrays)


def _model_1_to_2(header: Header, arrays: Arrays) -> None:
    """Format 1 has the liked pairs in place of events, and another name for `activity_power`."""
    seen = header.pop("seen")["sparse"]
    arrays["events.indptr"] = arrays.pop(f"{seen}.indptr")
    arrays["events.item"] = arrays.pop(f"{seen}.indices")
    header |= {"events": [], "visitors": None, "period": None}
    for part in header["parts"]:
        part["activity_power"] = part.pop("tilt")


def _model_2_to_3(header: Header, arrays: Arrays) -> None:
    """Format 3 adds distrust, columns of events, and fields of parts that have defaults."""
    if "catalogue" in arrays:  # It knew no times, and only one spelling of numbers and tags.
        arrays["catalogue.untyped"] = np.zeros(0, np.uint8)
    header["distrust"] = None
    # A type of unknown meaning counted as interest, and must go on doing so in later tables.
    reading, roles = header["info"].get("reading") or {}, arrays.get("events.columns.role")
    if roles is not None and "events.columns.event" in arrays:
        codes = np.unique(arrays["events.columns.event"][roles == 1])
        reading["roles"] = {reading["event_types"][code]: "interest" for code in codes if code >= 0}


def _checkpoint_1_to_2(header: Header, arrays: Arrays) -> None:
    identity = header["identity"]
    release = "0.2.0" if "trust" in identity else "0.1.0"
    defaults = _model_of(release, identity["model"])["defaults"]
    header["changed"] = _changed(identity.keys() - {"data", "model", "trust"}, identity, defaults)
    identity["data"] = f"{release} {identity['data']}"
    if release == "0.1.0":  # These were not yet settings.
        fixed = {"trust": None, "negatives": 1, "cosine_weight": 0.0, "hide_batch": False}
        header["identity"] = fixed | {"start_iterations": 2, "start_popularity": 0.0} | identity


def _run_1_to_2(header: Header, arrays: Arrays) -> None:
    release, settings = header["code"][0].partition("+")[0], header["settings"]
    header["model"] = re.sub(r"^winnowrec\.[\w.]+:", "winnowrec:", header["model"])
    then = _model_of(release, header["model"].removeprefix("winnowrec:").lower())
    header["changed"] = _changed(settings.keys(), settings, then["defaults"])
    header["search_space"] = then["search_space"]
    header["rows"] = [" ".join(f"{release} {digest}" for digest in header["data"].values())]


_STEPS: dict[str, list[Callable[[Header, Arrays], None]]] = {
    "model": [_model_1_to_2, _model_2_to_3],
    "checkpoint": [_checkpoint_1_to_2],
    "study run": [_run_1_to_2],
}


@cache
def _model_of(release: str, name: str) -> Header:
    """A model's defaults and search space. One from outside is taken to share those of `bpr`."""
    models = json.loads(files(__package__).joinpath("migrations.json").read_text())[release]
    return models.get(name) or {"defaults": models["bpr"]["defaults"], "search_space": None}


def _changed(names: Set[str], settings: Header, defaults: Header) -> list[str]:
    return sorted(n for n in names if n not in defaults or settings[n] != defaults[n])


def earlier_fingerprints(data: Any) -> list[str]:
    """What migrated files hold in place of this `Dataset`'s fingerprint, always in one order."""
    pairs, events = data.interactions, data.events
    sizes = len(pairs), None if data.ties is None else (len(data.ties), data.directed)
    head = json.dumps([data.users.labels.tolist(), data.items.labels.tolist(), sizes])
    catalogue = "" if data.catalogue is None else data.catalogue.fingerprint()
    arrays = [(pairs.user, "<i4"), (pairs.item, "<i4"), (pairs.time, "<f8")]
    if data.ties is not None:
        arrays += [(data.ties.source, "<i4"), (data.ties.target, "<i4")]

    def digest(types: str = "") -> str:
        total = hashlib.sha256((head + types + catalogue).encode())
        for values, kind in arrays:
            if values is not None:
                total.update(np.ascontiguousarray(values, kind).data)
        return total.hexdigest()

    of_pairs = of_events = digest()  # 0.1.0 knew only the liked pairs.
    if len(events) > len(pairs) or events.columns.keys() & {"order", "event", "role"}:
        names = sorted(events.columns.keys() & {"event", "order", "rating", "role", "time"})
        arrays += [(events.indptr, "<i4"), (events.item, "<i4")]
        arrays += [(events.columns[name], "<f8") for name in names]
        of_events = digest(json.dumps([data.event_types, data.reading["goal"]]))
    # 0.2.0 put its own fingerprint into a checkpoint of 0.1.0 that it resumed.
    return [f"0.1.0 {of_pairs}", f"0.1.0 {of_events}", f"0.2.0 {of_events}"]


def earlier_rows(out: Path, stored: Callable[[str], Header | None]) -> dict[str, list[str]]:
    """The names under which a study's migrated runs know the rows of each of its conditions.

    Those runs hold only fingerprints, which today's reader may not reproduce. But `runs.csv` in
    `out` says which run was whose. That table is soon replaced, so what it says is kept beside it.

    Args:
        out: The study's folder.
        stored: Gives the header of the run with a key, if there is one.

    Returns:
        The names, by the data's label, split seed, noise, level and noise seed as a JSON list.
    """
    kept, table = out / "earlier-runs.json", out / "runs.csv"
    if kept.is_file():
        return json.loads(kept.read_text())
    found: dict[str, list[str]] = {}
    with suppress(OSError, KeyError, ValueError), table.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            noise = [row["noise"], float(row["level"]), int(row["noise_seed"])]
            condition = json.dumps([row["data"], int(row["split_seed"]), *noise])
            if condition not in found and row["key"].isalnum() and (header := stored(row["key"])):
                both = header["rows"][0].split()  # If migrated: a release before each fingerprint.
                found[condition] = [" ".join(both[:2]), " ".join(both)] if len(both) == 4 else []
    if any(found.values()):
        with atomic_path(kept) as temporary:
            temporary.write_text(json.dumps(found))
    return found
