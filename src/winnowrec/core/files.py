"""Writing files whole or not at all. A new file is private, and a replaced one keeps its access."""

import ctypes
import errno
import glob
import os
import re
import shutil
import stat
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from winnowrec.core.errors import SettingsError, WinnowWarning
from winnowrec.core.locks import locked

PathLike = str | os.PathLike[str]

_REPLACE_SECONDS = 10.0  # how long a reader on Windows may hold the file that is being replaced
_ACCESS_LISTS = {"system.posix_acl_access", "system.nfs4_acl"}
_SWITCH = ".winnow-switching"


def is_url(source: object) -> bool:
    """Whether this names a database. A `Path` would have lost one of its slashes."""
    return isinstance(source, str) and bool(re.match(r"[A-Za-z][\w+]+://", source))


def without_passwords(text: str) -> str:
    """For a message that may quote a URL which was given in place of a path."""
    return re.sub(r"(\w\w:/+[^\s:/]*:)\S*(?=@)|(password=)[^\s&]*", r"\1\2***", text)


def files_of(source: object) -> list[Path]:
    """The files that a path, a folder or a glob stands for. Any other input stands for none."""
    if not isinstance(source, str | os.PathLike) or is_url(source):
        return []
    pattern = glob.escape(os.fspath(source)) if os.path.lexists(source) else os.fspath(source)
    matches = map(Path, sorted(glob.glob(pattern, recursive=True)))  # noqa: PTH207
    return [file for at in matches for file in (at, *sorted(at.rglob("*"))) if file.is_file()]


def is_private(*sources: object) -> bool:
    """Whether any file or folder of these inputs is closed to the machine's other accounts."""
    if any(map(is_url, sources)):
        return True
    folders = [Path(s) for s in sources if isinstance(s, str | os.PathLike) and os.path.isdir(s)]  # noqa: PTH112
    paths = [*folders, *(file for source in sources for file in files_of(source))]
    return any(not path.stat().st_mode & stat.S_IROTH for path in paths)


@contextmanager
def atomic_path(path: PathLike, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block ends without an error.

    The temporary file has the same name as `path`. `private` says that the content comes from a
    private file, so a file that every account may read does not stay so.
    """
    with atomic_paths([path], private) as (temporary,):
        yield temporary


@contextmanager
def atomic_paths(paths: Sequence[PathLike], private: bool = False) -> Iterator[list[Path]]:
    """`atomic_path` for files of one folder that belong together: they are all old or all new."""
    switch = Path(paths[0]).parent.resolve() / _SWITCH
    try:
        with ExitStack() as stack:
            if len(paths) > 1:
                stack.enter_context(locked(switch))
                _settle(switch)
            moves = {}
            for target in (Path(path).resolve() for path in paths):
                check_output(target)
                moves[stack.enter_context(locked(target)) / target.name] = target
            yield list(moves)
            for temporary, target in moves.items():
                with temporary.open("ab") as written:
                    os.fsync(written.fileno())
                _set_access(temporary, target, private)
            if len(moves) == 1 or not _switch_together(moves, switch):
                _replace_in_turn(moves)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        name = os.fspath(paths[0] if len(paths) == 1 else switch.parent)
        raise OSError(error.errno, os.strerror(error.errno), name) from error


def _set_access(file: Path, target: Path, private: bool) -> None:
    if sys.platform == "win32":  # There, `_replace` keeps the access list.
        return
    mode = 0o600
    if target.exists():
        old, listed = target.stat(), _access_lists(target)
        mode = stat.S_IMODE(old.st_mode)
        for ids in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):  # Only root can give a file away.
                os.chown(file, *ids)
        if sys.platform == "linux":
            for name in _access_lists(file) - listed:  # inherited from the folder
                os.removexattr(file, name)
            for name in listed:
                os.setxattr(file, name, os.getxattr(target, name))
        if private and mode & stat.S_IROTH:
            mode &= 0o770 if listed else 0o700
            message = (
                f"Every account could read {target}. It now holds data from a private file, so "
                "they no longer can. To share it, open it to a group: chgrp, then chmod 640."
            )
            warnings.warn(message, WinnowWarning, stacklevel=2)
        if file.stat().st_gid != old.st_gid:  # Another group gets only what everyone has.
            mode &= ~0o070 | (mode & 0o007) << 3
    with suppress(PermissionError):  # Some file systems fix every file's permissions.
        file.chmod(mode)


def _access_lists(file: Path) -> set[str]:
    if sys.platform == "linux":
        with suppress(OSError):
            return _ACCESS_LISTS.intersection(os.listxattr(file))
    return set()


def _switch_together(moves: dict[Path, Path], switch: Path) -> bool:
    """Replace the files in one step, if the file system has links.

    For a moment each target is a link through `switch/current`, which points first at the old files
    and then at the new. So a process that is killed at any point leaves one whole set.
    """
    if any(target.parent != switch.parent for target in moves.values()):
        return False

    def point(link: Path, to: Path) -> None:
        (switch / "link").symlink_to(to)
        (switch / "link").replace(link)

    try:
        for folder in (switch, switch / "old", switch / "new"):
            folder.mkdir()
        for temporary, target in moves.items():
            (switch / "new" / target.name).hardlink_to(temporary)
            if target.exists():
                (switch / "old" / target.name).hardlink_to(target)
        point(switch / "current", Path("old"))
        for target in moves.values():
            point(target, Path(_SWITCH, "current", target.name))
        point(switch / "current", Path("new"))
    except OSError:
        return False
    finally:
        _settle(switch)
    return True


def _settle(switch: Path) -> None:
    """Turn the links of `_switch_together` back into plain files."""
    for link in switch.parent.iterdir() if switch.exists() else ():
        if link.is_symlink() and link.readlink().parts[:1] == (_SWITCH,):
            link.resolve().replace(link) if link.exists() else link.unlink()
    shutil.rmtree(switch, ignore_errors=True)


def _replace_in_turn(moves: dict[Path, Path]) -> None:
    """The last of several files is absent meanwhile, so that a mixed set shows as unfinished."""
    if len(moves) > 1:
        [*moves.values()][-1].unlink(missing_ok=True)
    for temporary, target in moves.items():
        _replace(temporary, target)


def _replace(temporary: Path, target: Path) -> None:
    """Windows refuses to replace a file while a reader has it open, so wait for the reader."""
    deadline = time.monotonic() + _REPLACE_SECONDS
    while True:
        try:
            if sys.platform == "win32" and target.exists():
                if not ctypes.windll.kernel32.ReplaceFileW(
                    str(target), str(temporary), None, 0, None, None
                ):
                    raise ctypes.WinError()
            else:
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
    if re.match(r"(?i)(postgres|sqlite)[\w+]*:/", os.fspath(path)):
        raise SettingsError("This output is a file or a folder. It cannot go to a database.")
    if target.exists():
        if not target.is_file():
            raise SettingsError(f"{path} is not a plain file. Name a file to write.")
        if any(p is not None and os.path.exists(p) and target.samefile(p) for p in inputs):  # noqa: PTH110
            raise SettingsError(f"{path} is also an input. Name another file to write.")
        if str(target.resolve()) in (mount.mountpoint for mount in psutil.disk_partitions(True)):
            raise SettingsError(
                f"{path} is mounted as a single file, so it cannot be replaced whole. Mount its "
                "folder instead, or name another file."
            )
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise SettingsError(f"Cannot write {path}: {folder} is not a folder open to writing.")
