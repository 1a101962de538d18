"""Requests against a real server on 127.0.0.1, for the scripts beside this one.

The client writes to bare sockets, so that it takes far less of the machine than the server.
"""

import asyncio
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import psutil

from winnowrec.core.files import atomic_path
from winnowrec.recommender import Recommender

CONNECTIONS, ROUNDS, ROUND_SECONDS = 8, 3, 1.0
SWAPS, SWAP_SECONDS = 9, 1.5
Request = tuple[bytes, int]  # and the status that it should get


def get(path: str, status: int = 200, **query: Any) -> Request:
    return f"GET {path}?{urlencode(query)} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode(), status


def post(body: Any, status: int = 200, path: str = "/recommend") -> Request:
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body, status


async def exchange(stream: Any, request: bytes) -> tuple[int, bytes]:
    reader, writer = stream
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    size = int(head.lower().partition(b"content-length: ")[2].partition(b"\r")[0])
    return int(head[9:12]), await reader.readexactly(size)


def about(port: int) -> dict[str, Any]:
    async def ask() -> bytes:
        stream = await asyncio.open_connection("127.0.0.1", port)
        body = (await exchange(stream, get("/model")[0]))[1]
        stream[1].close()
        return body

    return json.loads(asyncio.run(ask()))


def drive(
    port: int, requests: list[Request], seconds: float, connections: int = CONNECTIONS
) -> dict[str, Any]:
    """Send the requests in a loop, on several connections at once."""
    queue, outcomes, waits = itertools.cycle(requests), Counter[str](), []

    async def client() -> None:
        stream = await asyncio.open_connection("127.0.0.1", port)
        while (sent := time.perf_counter()) < start + seconds:
            request, wanted = next(queue)
            try:
                status, _ = await asyncio.wait_for(exchange(stream, request), 60)
            except (OSError, EOFError):
                outcomes["dropped"] += 1
                stream = await asyncio.open_connection("127.0.0.1", port)
                continue
            waits.append(time.perf_counter() - sent)
            outcomes["5xx" if status >= 500 else "right" if status == wanted else "wrong"] += 1
        stream[1].close()

    async def together() -> None:
        await asyncio.gather(*(client() for _ in range(connections)))

    start = time.perf_counter()
    asyncio.run(together())
    counts = {name: outcomes[name] for name in ("right", "wrong", "5xx", "dropped")}
    rate = len(waits) / (time.perf_counter() - start)
    return counts | {"per_second": rate, "p99_ms": 1000 * float(np.quantile(waits, 0.99))}


@contextmanager
def serving(path: Path, *flags: str, source: Path | None = None) -> Iterator[tuple[int, int]]:
    """The port and process id of a server, run from the package in `source` if that is given."""
    command = [sys.executable, "-m", "winnowrec", "serve", str(path), "--port", "0", *flags]
    environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            line = process.stderr.readline()
            if not (found := re.search(r":(\d+)/docs", line)):
                raise RuntimeError(f"The server did not start: {line}")
            yield int(found[1]), process.pid
        finally:
            process.terminate()


@contextmanager
def running(model: Recommender, *flags: str) -> Iterator[tuple[int, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.winnow")
        with serving(path, *flags) as (port, _):
            yield port, path


def ordinary(model: Recommender) -> dict[str, list[Request]]:
    """Lists of 10, for known users in random order and for new users with their histories."""
    seen = model.graphs.seen
    users = np.random.default_rng(0).permutation(len(model.users))[:20_000]
    histories = (model.items.take(seen[[user]].indices[:100]).tolist() for user in users[:500])
    return {
        "health": [get("/health")],
        "known": [get("/recommend", user=user) for user in model.users.take(users)],
        "new": [post({"history": history}) for history in histories],
    }


def request_rates(model: Recommender) -> dict[str, Any]:
    """Each route's median rate: with lists precomputed, and ranked for each request."""
    requests, result = ordinary(model), {}
    for name, flags, routes in (
        ("precomputed", (), ("health", "known")),
        ("ranked_on_request", ("--precompute", "0"), ("health", "known", "new")),
    ):
        with running(model, *flags) as (port, _):
            start = time.perf_counter()
            while not flags and about(port)["precomputed"] < min(len(model.users), 250_000):
                time.sleep(0.1)
            waited = time.perf_counter() - start
            rounds = [
                {route: drive(port, requests[route], ROUND_SECONDS) for route in routes}
                for _ in range(ROUNDS)
            ]
        assert not any(r["wrong"] + r["5xx"] + r["dropped"] for one in rounds for r in one.values())
        rates = {r: float(np.median([one[r]["per_second"] for one in rounds])) for r in routes}
        shares = {route: rates[route] / rates["health"] for route in routes[1:]}
        result[name] = {"seconds_to_precompute": waited, "per_second": rates, "of_health": shares}
    return result


def under_load(first: Recommender, second: Recommender) -> dict[str, Any]:
    """Good and malformed requests, while the file is replaced by either model or a cut one."""
    requests, user, item = ordinary(first), first.users.labels[0], first.items.labels[0]
    others = [
        get("/similar", item=item),
        get("/explain", user=user, item=item),
        post({"friends": [user], "deny": [item]}),
        get("/recommend", 422, user=user, k=10**6),
        get("/similar", 404, item="no such item"),
        post(b'{"history": [', 422),
        post(b"\xff\xfe\xfd", 400),
        post({"history": [None]}, 422),
        post({"history": [item] * 5001}, 422),
        post(b" " * (2**20 + 1), 413),
    ]
    mixed = [*requests["known"][:200], *requests["new"][:50], *others * 5]
    mixed = [mixed[at] for at in np.random.default_rng(0).permutation(len(mixed))]
    with running(first) as (port, path):
        files = [path.with_name(name) for name in ("second", "cut", "first")]
        second.save(files[0])
        files[1].write_bytes(path.read_bytes()[:-100])
        shutil.copyfile(path, files[2])

        def swap() -> None:
            for file in itertools.islice(itertools.cycle(files), SWAPS):
                with atomic_path(path) as temporary:
                    shutil.copyfile(file, temporary)
                time.sleep(SWAP_SECONDS)

        swapper = threading.Thread(target=swap)
        swapper.start()
        result = drive(port, mixed, (SWAPS + 1) * SWAP_SECONDS)
        swapper.join()
        return result | {"files_written": SWAPS, "models_loaded": about(port)["loads"] - 1}


def cpu_milliseconds(port: int, pid: int, requests: list[Request]) -> float:
    """The server's CPU time for one request, which other programs disturb less than its rate."""
    server, answered = psutil.Process(pid), 0
    drive(port, requests, ROUND_SECONDS / 50)  # whatever the first requests set up
    start = sum(server.cpu_times()[:2])
    while (spent := sum(server.cpu_times()[:2]) - start) < ROUND_SECONDS / 2:
        first = answered % len(requests)
        result = drive(port, requests[first:] + requests[:first], ROUND_SECONDS / 8)
        assert not result["wrong"] + result["5xx"] + result["dropped"]
        answered += result["right"]
    return 1000 * spent / answered
