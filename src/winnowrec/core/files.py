"""Writing files whole or not at all, for no wider an audience than their sources have."""

import errno
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from winnowrec.core.errors import SettingsError
from winnowrec.core.locks import locked

PathLike = str | os.PathLike[str]
Sources = PathLike | Iterable[object] | None
"""The files that an output was made from. An entry that names no file is skipped."""

_REPLACE_SECONDS = 10.0  # how long a reader on Windows may hold the file that is being replaced


@contextmanager
def atomic_path(path: PathLike, like: Sources = None) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block ends without an error.

    The temporary file has the same name as `path`, in a private folder. A replaced file keeps its
    owner and permissions, and a new one takes the owner of the first file in `like`. Either way,
    the result is open to nobody from whom a file in `like` is closed.
    """
    target = Path(path).resolve()
    check_output(target)
    named = [like] if isinstance(like, str | os.PathLike) else like or ()
    sources = [status for source in named if (status := _status(source))]
    try:
        with locked(target) as scratch:
            temporary = scratch / "new" / target.name
            temporary.parent.mkdir(exist_ok=True)
            temporary.touch()
            usual = temporary.stat()
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            _set_access(temporary, usual, _status(target), sources)
            _replace(temporary, target)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from error


def _status(source: object) -> os.stat_result | None:
    """The status of a file or folder. A pipe's permissions say nothing about its content."""
    if isinstance(source, str | os.PathLike):
        with suppress(OSError, ValueError):
            status = Path(source).stat()
            if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
                return status
    return None


def _set_access(
    file: Path,
    usual: os.stat_result,
    replaced: os.stat_result | None,
    sources: list[os.stat_result],
) -> None:
    if sys.platform == "win32":  # A file there inherits its folder's access list.
        return
    owner = replaced or next(iter(sources), usual)
    for ids in ((-1, owner.st_gid), (owner.st_uid, -1)):
        with suppress(OSError):  # Only root can give a file away.
            os.chown(file, *ids)
    mode, group = stat.S_IMODE((replaced or usual).st_mode), file.stat().st_gid
    for source in filter(None, [replaced, *sources]):
        others = source.st_mode & 0o007
        mode &= 0o700 | others | (source.st_mode & 0o070 if source.st_gid == group else others << 3)
    if mode != stat.S_IMODE(file.stat().st_mode):
        file.chmod(mode)


def _replace(temporary: Path, target: Path) -> None:
    """Windows refuses to replace a file while a reader has it open, so wait for the reader."""
    deadline = time.monotonic() + _REPLACE_SECONDS
    while True:
        try:
            temporary.replace(target)
        except PermissionError:
            if time.monotonic() > deadline:
                raise SettingsError(
                    f"Cannot replace {target}: another program holds it open, or it belongs to "
                    "another account. It is unchanged."
                ) from None
            time.sleep(0.05)
        else:
            return


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long job, an output file that cannot be written or is an input."""
    target = Path(path)
    if target.exists():
        if not target.is_file():
            raise SettingsError(f"{path} is not a plain file. Name a file to write.")
        if any(p is not None and Path(p).exists() and target.samefile(p) for p in inputs):
            raise SettingsError(f"{path} is also an input. Name another file to write.")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise SettingsError(f"Cannot write {path}: {folder} is not a folder open to writing.")
