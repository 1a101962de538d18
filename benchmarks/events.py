"""The speed of a real server on 127.0.0.1 that takes events into SQLite.

python benchmarks/events.py MODEL [--seconds 5]
    python benchmarks/events.py MODEL --scaling

The second compares the CPU time of an event in the live model with that in a log ten times as long.
"""

import argparse
import asyncio
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from load_test import CONNECTIONS, ROUNDS, Request, drive, exchange, ordinary, post, serving

from winnowrec.data.pairs import Pairs
from winnowrec.live import Live
from winnowrec.recommender import Recommender, load


def events_of(model: Recommender, count: int, size: int) -> list[Request]:
    """Requests of `size` events each, which join the users and the items of random stored ones."""
    stored = model.graphs.events
    one, other = np.random.default_rng(0).integers(len(stored), size=(2, count * size))
    users, items = model.users.take(stored.user[one]), model.items.take(stored.item[other])
    events = [{"user": u, "item": i} for u, i in zip(users.tolist(), items.tolist(), strict=True)]
    batches = (events[at : at + size] for at in range(0, len(events), size))
    return [post({"events": batch}, path="/events") for batch in batches]


def trickle(port: int, events: list[Request], seconds: float) -> None:
    """Send 200 events a second, on several connections so that a slow answer delays no others."""

    async def client(number: int) -> None:
        stream = await asyncio.open_connection("127.0.0.1", port)
        for at in range(number, int(200 * seconds), CONNECTIONS):
            await asyncio.sleep(start + at / 200 - time.perf_counter())
            assert (await exchange(stream, events[at][0]))[0] == 200
        stream[1].close()

    async def together() -> None:
        await asyncio.gather(*map(client, range(CONNECTIONS)))

    start = time.perf_counter()
    asyncio.run(together())


def live(path: Path, seconds: float) -> None:
    """Print the lists' p99 with and without events, and the rate and CPU time of events."""
    model = load(path)
    lists, singles = ordinary(model)["known"], events_of(model, 20_000, 1)

    @contextmanager
    def fresh() -> Iterator[tuple[int, psutil.Process]]:
        with (
            tempfile.TemporaryDirectory() as folder,
            serving(path, "--store", f"{folder}/events.db") as (port, pid),
        ):
            drive(port, lists, 0.3)
            yield port, psutil.Process(pid)

    with fresh() as (port, _), ProcessPoolExecutor(1) as sender:
        rounds = []
        for _ in range(ROUNDS):
            idle = drive(port, lists, seconds)["p99_ms"]
            sent = sender.submit(trickle, port, singles, seconds)
            rounds.append((idle, drive(port, lists, seconds)["p99_ms"]))
            sent.result()
        idle, busy = np.median(rounds, axis=0)
        print(f"p99 of a list: idle {idle:.1f} ms, with events {busy:.1f} ms, {busy / idle:.2f}x")
    for size, requests in ((1, singles), (100, events_of(model, 1000, 100))):
        with fresh() as (port, server):
            start = sum(server.cpu_times()[:2])
            result = drive(port, requests, seconds)
            assert not result["wrong"] + result["5xx"] + result["dropped"]
            each = 1e6 * (sum(server.cpu_times()[:2]) - start) / (result["right"] * size)
        rate = result["per_second"] * size
        print(
            f"{size} a request: {rate:,.0f} events a second, {each:.0f} µs of CPU each", flush=True
        )


def scaling(path: Path) -> None:
    """The longer log has nine more copies of every user, each a whole log's length earlier."""
    model = load(path)
    stored, users = model.graphs.events, model.users.labels
    log = pd.DataFrame({"user": users[stored.user], "item": model.items.labels[stored.item]})
    log["timestamp"], span = stored.time, np.ptp(stored.time)
    copies = [
        log.assign(user=log["user"] + f"-{n}", timestamp=stored.time - n * span)
        for n in range(1, 10)
    ]
    trusting = replace(model, info=model.info | {"settings": {}})  # Copies would look like abuse.
    longer = replace(trusting.update(pd.concat(copies)), info=model.info)
    random = np.random.default_rng(0)
    user, item = (random.choice(log[name].to_numpy(), (30, 100)) for name in ("user", "item"))
    for one in (model, longer):
        start = time.process_time()
        following, times = Live(one), []
        made = time.process_time() - start
        for events in map(Pairs.of, user, item):
            start = time.process_time()
            following.add(events)
            following.renew()
            times.append(time.process_time() - start)
        each = 1e6 * np.mean(times[3:]) / 100
        print(f"{len(one.graphs.events):,} events: {made:.1f} s to start, {each:.0f} µs an event")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The speed of a server that takes events.")
    parser.add_argument("model", type=Path)
    parser.add_argument("--seconds", type=float, default=5, help="of each round")
    parser.add_argument("--scaling", action="store_true")
    arguments = parser.parse_args()
    if arguments.scaling:
        scaling(arguments.model)
    else:
        live(arguments.model, arguments.seconds)
