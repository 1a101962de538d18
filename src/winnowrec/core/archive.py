"""Named arrays and a JSON header in one checked file. Models and checkpoints are stored so."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from winnowrec.core.errors import ModelFileError
from winnowrec.core.files import PathLike, atomic_path

Arrays = dict[str, np.ndarray]

_LARGEST_INDEX = 1 << 24  # bytes of the JSON that lists a file's arrays


def write_archive(
    path: PathLike, kind: str, version: int, header: Any, arrays: Mapping[str, np.ndarray]
) -> None:
    """Replace `path`, whole or not at all."""
    content = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    content["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    label = {"kind": kind, "version": version, "checksum": _checksum(content)}
    with atomic_path(path) as temporary:
        mode = temporary.stat().st_mode
        safetensors.numpy.save_file(content, temporary, {"winnowrec": json.dumps(label)})
        temporary.chmod(mode)


def read_archive(path: PathLike, kind: str, newest: int) -> tuple[Any, Arrays]:
    """The header and arrays of a file of this kind, in any version up to `newest`."""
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
            file.seek(0)
            arrays = safetensors.numpy.load(file.read())
        if _checksum(arrays) != label["checksum"]:
            raise ModelFileError(f"{path} is damaged: its checksum does not match.")
        return json.loads(arrays.pop("header").tobytes()), arrays
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise ModelFileError(
            f"{path} is not a winnowrec {kind} file, or it is cut short or damaged."
        ) from error


def _checksum(arrays: Arrays) -> int:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name}{array.dtype.name}{array.shape}".encode(), total)
        total = zlib.crc32(array.reshape(-1).view(np.uint8).data, total)
    return total
