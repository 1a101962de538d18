"""A folder with one file for each training stage of a fit.

A fit uses the checkpoints that match its data and settings. Those of other fits move to a
subfolder, and come back when their own fit runs again.
"""

import logging
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

from winnowrec.core.archive import Arrays, read_archive, write_archive
from winnowrec.core.errors import ModelFileError, SettingsError
from winnowrec.core.files import PathLike
from winnowrec.core.migrations import earlier_fingerprints
from winnowrec.data import Dataset
from winnowrec.training.settings import Settings

log = logging.getLogger(__name__)

Identity = dict[str, Any]
Model = TypeVar("Model", bound=Settings)

FORMAT = 2
_SUFFIX = ".winnow-stage"
_ASIDE = "set-aside-"
_MAX_ASIDE = 3  # fits whose checkpoints are kept, so that a job that keeps dying fills no disk


@dataclass
class Checkpoints:
    folder: Path
    identity: Identity
    """The data's fingerprint and the settings, which a resumed fit must share."""
    changed: list[str]
    """The settings that the user changed from their defaults."""
    data: Dataset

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
        if resume and not _stage_files(self.folder):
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
            changed = self._differences(_header(path)["identity"])
        except ModelFileError:
            return "are damaged, or from a newer release,"
        return f"belong to a fit with other {', '.join(changed)}" if changed else None

    def _differences(self, before: Identity) -> list[str]:
        names = [name for name in before if before[name] != self.identity.get(name, before[name])]
        if "data" in names and before["data"] in earlier_fingerprints(self.data):
            names.remove("data")
        return ["model"] if "model" in names else names

    def read(self, stage: str) -> tuple[dict[str, Any], Arrays] | None:
        """The state and arrays that this fit last wrote for the stage."""
        path = self.folder / f"{stage}{_SUFFIX}"
        if not path.exists():
            return None
        header, arrays = read_archive(path, "checkpoint", FORMAT)
        return None if self._differences(header["identity"]) else (header["state"], arrays)

    def write(self, stage: str, state: dict[str, Any], arrays: Arrays) -> None:
        header = {"identity": self.identity, "changed": self.changed, "state": state}
        write_archive(self.folder / f"{stage}{_SUFFIX}", "checkpoint", FORMAT, header, arrays)


def changed_settings(model: Settings) -> list[str]:
    """The settings that are not at their defaults."""
    return sorted(model.model_dump(exclude_defaults=True, exclude={"device"}))


def asks_for(model: Settings, settings: Identity, changed: list[str]) -> bool:
    """Whether a fit that had these settings differs from this one in nothing but defaults.

    `changed` names those of its settings that were not at their defaults of the time.
    """
    now = model.model_dump(mode="json")
    named = {*changed, *model.model_fields_set} - {"device"}
    return all(name in now and name in settings and now[name] == settings[name] for name in named)


def resumable(model: Model, data: Dataset, folder: PathLike | None) -> Model:
    """The model, with the defaults of the release that began this very fit."""
    if folder is None or not type(model).__module__.startswith("winnowrec."):
        return model
    now = model.model_dump(mode="json")
    for path in (p for f in [Path(folder), *_asides(Path(folder))] for p in _stage_files(f)):
        with suppress(ModelFileError):
            then, changed = itemgetter("identity", "changed")(_header(path))
            if then["model"] == model.name and asks_for(model, then, changed):
                kept = {name: old for name, old in then.items() if now.get(name, old) != old}
                if kept and then["data"] in (data.fingerprint(), *earlier_fingerprints(data)):
                    log.info(
                        "An earlier release began this fit, so it keeps the settings %s.", kept
                    )
                    return model.replace(**kept)
    return model


def remove_checkpoints(folder: Path) -> None:
    """Delete a fit's checkpoints, and their folder if nothing else is in it."""
    for path in folder.glob(f"*{_SUFFIX}"):
        path.unlink()
    with suppress(OSError):
        folder.rmdir()


def _header(path: Path) -> dict[str, Any]:
    return read_archive(path, "checkpoint", FORMAT)[0]


def _stage_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"[!.]*{_SUFFIX}"))


def _asides(folder: Path) -> list[Path]:
    """The subfolders of other fits' checkpoints, newest first."""
    return sorted(folder.glob(f"{_ASIDE}*"), reverse=True)


def _move(paths: list[Path], folder: Path) -> None:
    folder.mkdir(0o700, exist_ok=True)
    for path in paths:
        path.replace(folder / path.name)
