"""How much memory a job may take, and a refusal before it takes more."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from winnowrec.core.errors import TooLargeError

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def available_memory() -> int:
    """Bytes that this process can still take, within every limit that the system puts on it."""
    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_DATA, used.data), (psutil.RLIMIT_AS, used.vms)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free.append(limit - taken)
        free += _free_in_control_groups(used.rss)
    return max(0, min(free))


def _free_in_control_groups(own: int) -> Iterator[int]:
    """What is left in the process's control group and in each one above it.

    Containers limit the topmost, and Slurm and systemd one further down.
    """
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            root, limits, usage = _GROUPS, ["memory.max", "memory.high"], "anon"
        elif "memory" in controllers.split(","):  # version 1 of control groups
            root, limits, usage = _GROUPS / "memory", ["memory.limit_in_bytes"], "total_rss"
        else:
            continue
        group = PurePosixPath(name.lstrip("/"))
        for folder in (root / part for part in (group, *group.parents)):
            for limit in filter(str.isdigit, (_read(folder / file) for file in limits)):
                counts = dict(map(str.split, _read(folder / "memory.stat").splitlines()))
                yield int(limit) - int(counts.get(usage, own))


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""


def size_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):.0f} MB"


def check_memory(needed: float, job: str, advice: str, free: int | None = None) -> None:
    """Refuse a job that needs more bytes than are free, saying what would fit."""
    free = available_memory() if free is None else free
    if needed > free:
        raise TooLargeError(
            f"{job} needs about {size_text(needed)} of memory, and {size_text(free)} is free. "
            + advice
        )
