"""A folder with one file for each training stage of a fit."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from winnowrec.core.archive import Arrays, read_archive, write_archive
from winnowrec.core.errors import ModelFileError, SettingsError

log = logging.getLogger(__name__)

FORMAT = 1
_SUFFIX = ".winnow-stage"


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    identity: dict[str, Any]
    """The data's fingerprint and the settings, which a resumed fit must share."""

    def start(self, resume: bool) -> None:
        """Check that the stages on disk can be resumed, or drop them."""
        if self.folder.exists() and not self.folder.is_dir():
            raise SettingsError(f"{self.folder} is in the way of this fit's checkpoints. Move it.")
        stages = _stage_files(self.folder)
        if resume and not stages:
            log.info("There is no checkpoint in %s, so training starts afresh.", self.folder)
        elif resume:
            for path in stages:
                self.read(path.stem)
        elif stages:
            log.info("Starting afresh: without --resume, %s is replaced.", self.folder)
            remove_checkpoints(self.folder)

    def read(self, stage: str) -> tuple[dict[str, Any], Arrays] | None:
        path = self.folder / f"{stage}{_SUFFIX}"
        if not path.exists():
            return None
        try:
            header, arrays = read_archive(path, "checkpoint", FORMAT)
        except ModelFileError as error:
            raise ModelFileError(f"{error} To start afresh, leave out --resume.") from error
        before = header["identity"]
        if changed := [name for name in before if before[name] != self.identity.get(name)]:
            raise ModelFileError(
                f"The checkpoint in {self.folder} is from a fit with other {', '.join(changed)}. "
                "Repeat that fit's command, or leave out --resume to start afresh."
            )
        return header["state"], arrays

    def write(self, stage: str, state: dict[str, Any], arrays: Arrays) -> None:
        header = {"identity": self.identity, "state": state}
        write_archive(self.folder / f"{stage}{_SUFFIX}", "checkpoint", FORMAT, header, arrays)


def _stage_files(folder: Path) -> list[Path]:
    """The whole files: one whose writer was killed has a name that starts with a dot."""
    return sorted(folder.glob(f"[!.]*{_SUFFIX}"))


def remove_checkpoints(folder: Path) -> None:
    """Delete a fit's checkpoints, and their folder if nothing else is in it."""
    for path in folder.glob(f"*{_SUFFIX}"):
        path.unlink()
    with suppress(OSError):
        folder.rmdir()
