"""Named arrays and a JSON header in one checked file. Models and checkpoints are stored so."""

import json
import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from winnowrec.core.errors import ModelFileError
from winnowrec.core.files import PathLike, atomic_path
from winnowrec.core.memory import check_memory
from winnowrec.core.migrations import migrate

Arrays = dict[str, np.ndarray]

_LARGEST_INDEX = 1 << 24  # bytes of the JSON that lists a file's arrays


def write_archive(
    path: PathLike,
    kind: str,
    version: int,
    header: Any,
    arrays: Mapping[str, np.ndarray],
    private: bool = False,
) -> None:
    """Replace `path`, whole or not at all. `private` is as for `atomic_path`."""
    content = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    content["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    label = {"kind": kind, "version": version, "checksum": _checksum(content)}
    with atomic_path(path, private) as temporary:
        try:
            safetensors.numpy.save_file(content, temporary, {"winnowrec": json.dumps(label)})
        except SafetensorError as error:
            # The library reports a failed write as text that holds the system's error number.
            if not (found := re.search(r"(?:os error|code:) (\d+)", str(error))):
                raise OSError(f"Cannot write {path}: {error}") from error
            raise OSError(int(found[1]), os.strerror(int(found[1])), os.fspath(path)) from error


def read_archive(path: PathLike, kind: str, newest: int) -> tuple[Any, Arrays]:
    """The header and arrays of a file of this kind, migrated to the version `newest`."""
    if not Path(path).is_file():
        raise ModelFileError(f"There is no {kind} file {path}.")
    try:
        # Read, not mapped: a mapped file that another program cuts short kills the process.
        with Path(path).open("rb") as file:
            size = min(int.from_bytes(file.read(8), "little"), _LARGEST_INDEX)
            label = json.loads(json.loads(file.read(size))["__metadata__"]["winnowrec"])
            if label["kind"] != kind:
                raise ModelFileError(f"{path} is a {label['kind']} file, not a {kind} file.")
            if label["version"] > newest:
                raise ModelFileError(
                    f"{path} is from a newer winnowrec (format {label['version']}; this release "
                    f"reads up to {newest}). Upgrade winnowrec to open it."
                )
            advice = "Close other programs, or use a larger machine."
            check_memory(2 * os.fstat(file.fileno()).st_size, f"Opening {path}", advice)
            file.seek(0)
            arrays = safetensors.numpy.load(file.read())
        if _checksum(arrays) != label["checksum"]:
            raise ModelFileError(f"{path} is damaged: its checksum does not match.")
        header = json.loads(arrays.pop("header").tobytes())
        migrate(kind, label["version"], newest, header, arrays)
        return header, arrays
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise ModelFileError(
            f"{path} is not a winnowrec {kind} file, or it is cut short or damaged."
        ) from error


def read_header(path: PathLike) -> Any:
    """The header alone, neither checked nor migrated. None if there is no such archive."""
    try:
        with safetensors.safe_open(os.fspath(path), "numpy") as file:
            return json.loads(file.get_tensor("header").tobytes())
    except (SafetensorError, FileNotFoundError, ValueError):
        return None


def _checksum(arrays: Arrays) -> int:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name}{array.dtype.name}{array.shape}".encode(), total)
        total = zlib.crc32(array.reshape(-1).view(np.uint8).data, total)
    return total
