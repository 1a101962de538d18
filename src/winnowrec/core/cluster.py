"""Joining a Ray cluster, and running jobs on it in order."""

import logging
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from importlib.util import find_spec
from types import ModuleType
from typing import TypeVar
from urllib.parse import urlsplit

from winnowrec.core.errors import NotSupportedError, SettingsError, WinnowError
from winnowrec.core.threads import map_blocks

Shared = TypeVar("Shared")
Job = TypeVar("Job")
Result = TypeVar("Result")

_AT_ONCE = 16  # blocks of a stage whose results wait in memory
_address: ContextVar[str | None] = ContextVar("address", default=None)


@contextmanager
def joined(address: str) -> Iterator[ModuleType]:
    """The `ray` module, connected to the running cluster at `address`."""
    if not find_spec("ray"):
        raise NotSupportedError("A cluster needs Ray: pip install 'ray[client]'")
    _check_address(address)
    import ray

    if ours := not ray.is_initialized():
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise SettingsError(
                f"Cannot join a Ray cluster at {address}: {error}\nHOST:6379 and auto work only "
                "on a node of the cluster. Elsewhere, install ray[client] and use ray://HOST:10001."
            ) from None
    try:
        yield ray
    finally:
        if ours:
            ray.shutdown()


def cluster_map(
    address: str, function: Callable[[Shared, Job], Result], shared: Shared, jobs: Iterable[Job]
) -> Iterator[Result]:
    """`function(shared, job)` for each job, in order, each on one CPU of a cluster.

    `shared` is sent once to each machine. Ray runs a job again if its worker dies.
    """
    with joined(address) as ray:
        remote, stored = ray.remote(num_cpus=1)(function), ray.put(shared)
        pending: deque[object] = deque()
        try:
            for job in jobs:
                pending.append(remote.remote(stored, job))
                # Spare jobs keep every CPU busy, and show an autoscaler that there is demand.
                if len(pending) > 2 * ray.cluster_resources().get("CPU", 0):
                    yield ray.get(pending.popleft())
            while pending:
                yield ray.get(pending.popleft())
        except ray.exceptions.RayError as error:
            raise WinnowError(f"The Ray cluster at {address} failed: {error}") from None


@contextmanager
def stages_on(address: str | None) -> Iterator[None]:
    """Within the block, `map_stage` uses the cluster at this address, if one is given."""
    with nullcontext() if address is None else joined(address):
        token = _address.set(address)
        try:
            yield
        finally:
            _address.reset(token)


def map_stage(job: Callable[[Job], Result], blocks: Sequence[Job]) -> Iterator[Result]:
    """`job` for each block of a stage of a fit, in order: on the fit's cluster, or else on threads.

    So the job must return all that it makes, and write to nothing that it shares.
    """
    if (address := _address.get()) is not None and len(blocks) > 1:
        yield from cluster_map(address, lambda job, block: job(block), job, blocks)
        return
    for start in range(0, len(blocks), _AT_ONCE):
        yield from map_blocks(job, blocks[start : start + _AT_ONCE])


def _check_address(address: str) -> None:
    """Ray waits minutes for an address that is wrong, and takes some as "start a cluster"."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("write HOST:PORT, ray://HOST:PORT or auto")
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise SettingsError(f"There is no Ray cluster at {address!r}: {error}.") from None
