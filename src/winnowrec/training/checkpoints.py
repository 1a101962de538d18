"""A folder with one file for each training stage of a fit.

A fit uses the checkpoints that match its data and settings. Those of other fits move to a
subfolder, and come back when their own fit runs again.
"""

import logging
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from winnowrec.core.archive import Arrays, read_archive, write_archive
from winnowrec.core.errors import ModelFileError, SettingsError
from winnowrec.core.files import PathLike
from winnowrec.core.released import released_settings
from winnowrec.training.settings import Settings

if TYPE_CHECKING:
    from winnowrec.data import Dataset

log = logging.getLogger(__name__)

Identity = dict[str, Any]
Model = TypeVar("Model", bound=Settings)

FORMAT = 1
_SUFFIX = ".winnow-stage"
_ASIDE = "set-aside-"
_MAX_ASIDE = 3  # fits whose checkpoints are kept, so that a job that keeps dying fills no disk
_BEFORE_THEY_WERE_SETTINGS = {
    "negatives": 1,
    "cosine_weight": 0.0,
    "hide_batch": False,
    "start_iterations": 2,
    "start_popularity": 0.0,
}


@dataclass
class Checkpoints:
    folder: Path
    identity: Identity
    """The data's fingerprint and the settings, which a resumed fit must share."""

    def start(self, resume: bool | None) -> None:
        """Leave only this fit's checkpoints in place, or none if `resume` is False."""
        if self.folder.exists() and not self.folder.is_dir():
            raise SettingsError(f"{self.folder} is in the way of this fit's checkpoints. Move it.")
        unusable = defaultdict(list)
        for path in _stage_files(self.folder):
            if reason := "are not to be resumed" if resume is False else self._objection(path):
                unusable[reason].append(path)
        for reason, paths in unusable.items():
            aside = self.folder / f"{_ASIDE}{time.time_ns()}"
            while aside.exists():  # Some clocks tick slowly.
                aside = aside.with_name(f"{aside.name}-1")
            _move(paths, aside)
            log.info("Checkpoints that %s have moved to %s.", reason, aside)
        if resume is not False and not _stage_files(self.folder):
            self._bring_back()
        for aside in _asides(self.folder)[_MAX_ASIDE:]:
            log.info("Deleting %s: only the last %d such folders are kept.", aside, _MAX_ASIDE)
            remove_checkpoints(aside)
        if stages := _stage_files(self.folder):
            # An earlier release's identity is kept, so that `resumable` knows it the next time.
            self.identity = _identity_of(stages[0])
        elif resume:
            log.info("There is no checkpoint of this fit in %s, so it starts afresh.", self.folder)

    def _bring_back(self) -> None:
        for aside in _asides(self.folder):
            if (stages := _stage_files(aside)) and not any(map(self._objection, stages)):
                _move(stages, self.folder)
                remove_checkpoints(aside)
                return

    def _objection(self, path: Path) -> str | None:
        """Why this fit cannot use the file, as the end of a sentence."""
        try:
            changed = self._changed(_identity_of(path))
        except ModelFileError:
            return "are damaged, or from a newer release,"
        return f"belong to a fit with other {', '.join(changed)}" if changed else None

    def _changed(self, before: Identity) -> list[str]:
        changed = [name for name in before if before[name] != self.identity.get(name, before[name])]
        return ["model"] if "model" in changed else changed

    def read(self, stage: str) -> tuple[dict[str, Any], Arrays] | None:
        """The state and arrays that this fit last wrote for the stage."""
        path = self.folder / f"{stage}{_SUFFIX}"
        if not path.exists():
            return None
        header, arrays = read_archive(path, "checkpoint", FORMAT)
        return None if self._changed(header["identity"]) else (header["state"], arrays)

    def write(self, stage: str, state: dict[str, Any], arrays: Arrays) -> None:
        header = {"identity": self.identity, "state": state}
        write_archive(self.folder / f"{stage}{_SUFFIX}", "checkpoint", FORMAT, header, arrays)


def resumable(model: Model, data: "Dataset", folder: PathLike | None) -> Model:
    """The model, with the defaults of release 0.1.0 if that release began this very fit."""
    explicit = model.model_dump(mode="json", include=model.model_fields_set)
    if folder is None or not (then := released_settings(model.name, explicit)):
        return model
    begun = [path for path in _stage_files(Path(folder)) if _adopt(path, data, model.name, then)]
    now = model.model_dump(mode="json")
    then = _BEFORE_THEY_WERE_SETTINGS | then
    changed = {key: old for key, old in then.items() if begun and now.get(key, old) != old}
    if changed:
        log.info("An earlier release began this fit, so it keeps the settings %s.", changed)
    return model.replace(**changed)


def _adopt(path: Path, data: "Dataset", name: str, settings: Identity) -> bool:
    """Whether 0.1.0 wrote the file for this data. If so, it is given today's fingerprint."""
    try:
        header, arrays = read_archive(path, "checkpoint", FORMAT)
    except ModelFileError:
        return False
    identity = header["identity"]
    if identity != {"data": identity["data"], "model": name} | settings:
        return False
    if identity["data"] != (fingerprint := data.fingerprint()):
        pairs = data.with_events(data.interactions.only("time"))  # That release merged repeats.
        if pairs.matrix.shape != data.matrix.shape or identity["data"] != pairs.fingerprint():
            return False
        identity["data"] = fingerprint
        write_archive(path, "checkpoint", FORMAT, header, arrays)
    return True


def remove_checkpoints(folder: Path) -> None:
    """Delete a fit's checkpoints, and their folder if nothing else is in it."""
    for path in folder.glob(f"*{_SUFFIX}"):
        path.unlink()
    with suppress(OSError):
        folder.rmdir()


def _identity_of(path: Path) -> Identity:
    return read_archive(path, "checkpoint", FORMAT)[0]["identity"]


def _stage_files(folder: Path) -> list[Path]:
    """The whole files. Release 0.1.0 gave a half-written one a name that starts with a dot."""
    return sorted(folder.glob(f"[!.]*{_SUFFIX}"))


def _asides(folder: Path) -> list[Path]:
    """The subfolders of other fits' checkpoints, newest first."""
    return sorted(folder.glob(f"{_ASIDE}*"), reverse=True)


def _move(paths: list[Path], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for path in paths:
        path.replace(folder / path.name)
