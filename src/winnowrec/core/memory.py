"""How much memory a job may take, and a refusal before it takes more."""

from pathlib import Path

import psutil

from winnowrec.core.errors import TooLargeError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    """Bytes that this process can still take, within its container's limit if it has one."""
    free = psutil.virtual_memory().available
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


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
