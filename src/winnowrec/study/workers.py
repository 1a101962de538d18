"""Where a study's fits run: one after another in this process, or side by side on Ray."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

from winnowrec.core.cluster import joined
from winnowrec.core.errors import SettingsError
from winnowrec.study.jobs import Job, perform
from winnowrec.study.store import Record

_MAX_IN_FLIGHT = 256


class Workers(NamedTuple):
    perform: Callable[[Job], Record | str] = perform
    map: Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]] = map
    """Calls a function, which may wait on `perform`, for each item."""


@contextmanager
def cluster(address: str, cpus: int, gpus: float | None) -> Iterator[Workers]:
    """Workers on the running Ray cluster at `address`, each with so many CPUs and GPUs."""
    if cpus < 1 or not 0 <= (gpus or 0) <= 1:
        raise SettingsError("A fit takes 1 CPU or more, and from 0 to 1 GPU.")
    with joined(address) as ray, _workers(ray, cpus, gpus) as workers:
        yield workers


@contextmanager
def _workers(ray: ModuleType, cpus: int, gpus: float | None) -> Iterator[Workers]:
    stop = threading.Event()
    # Only GPUs that are named here, not in `options`, make Ray end the worker and free its memory.
    remote = cache(lambda share: ray.remote(num_cpus=cpus, num_gpus=share, max_retries=1)(perform))
    resources = ray.cluster_resources()

    def perform_there(job: Job) -> Record | str:
        reserved = _reserved_gpus(job.model.device, gpus, resources.get("GPU", 0))
        if not reserved:  # Ray would let the fit see the node's GPUs all the same
            job = replace(job, model=job.model.replace(device="cpu"))
        pending = remote(reserved).remote(job)
        try:
            while not ray.wait([pending], timeout=0.5)[0]:
                if stop.is_set():
                    ray.cancel(pending, force=True)
                    raise CancelledError
            return ray.get(pending)
        except ray.exceptions.RayError as error:
            return f"{type(error).__name__}: {error}"

    # A thread waits on each fit. There are spare ones, so that an autoscaler sees demand.
    slots = math.ceil(resources.get("CPU", 0) / cpus)
    threads = ThreadPoolExecutor(min(_MAX_IN_FLIGHT, 2 * slots + 4))
    try:
        yield Workers(perform_there, threads.map)
    finally:
        stop.set()
        threads.shutdown(cancel_futures=True)


def check_devices(devices: set[str], gpus: float | None) -> None:
    """Refuse a device that a fit on a cluster cannot have."""
    for device in devices - {"auto", "cpu"}:
        if device not in ("cuda", "cuda:0"):
            raise SettingsError(f"Ray chooses each fit's GPU. Write cuda, not {device}.")
        if gpus == 0:
            raise SettingsError(f"The device {device} needs --ray-gpus above 0.")


def _reserved_gpus(device: str, asked: float | None, in_cluster: float) -> float:
    if device == "cpu":
        return 0
    return float(device != "auto" or in_cluster > 0) if asked is None else asked
