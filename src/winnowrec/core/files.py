"""Writing files whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from winnowrec.core.errors import SettingsError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block ends without an error."""
    target = Path(path).resolve()
    check_output(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        temporary.touch()
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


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
