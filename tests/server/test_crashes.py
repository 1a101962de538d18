"""Real servers that are killed, on SQLite and on a PostgreSQL cluster of the test's own."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count

import httpx
import pytest
from postgres import PASSWORD
from timed import shop_log, trending

import winnowrec as wr
from winnowrec.store import opened
from winnowrec.store.rows import Row, StoreError

LOG = shop_log(1500)


class Client:
    """Posts batches of three to any server that is up, and repeats each until it is answered."""

    def __init__(self, servers):
        self.servers, self.acknowledged, self.refused = servers, [], 0
        self.stop, self._numbers = threading.Event(), count()

    def run(self):
        while not self.stop.wait(0.01):
            number = next(self._numbers)
            events = [{"user": f"n{number}", "item": f"i{n}", "id": n} for n in range(3)]
            for attempt in range(number, number + 5000):
                with suppress(httpx.TransportError):
                    http = self.servers[attempt % len(self.servers)].http
                    if (status := http.post("/events", json=events).status_code) == 200:
                        self.acknowledged.append(f"n{number}")
                        break
                    assert status == 503
                    self.refused += 1
                self.stop.wait(0.05)


def stored(location):
    with opened(location) as store:
        return sorted(row.user for row in store.read(0, store.state().last))


def test_an_acknowledged_event_survives_a_kill(tmp_path, serving):
    trending(LOG).save(model := tmp_path / "m")
    with serving(model, "--store", tmp_path / "events.db") as server:
        best = server.http.get("/recommend?user=u1").json()["items"][0]["item"]
        server.http.post("/events", json={"user": "u1", "item": best}).raise_for_status()
        server.process.kill()
    with serving(model, "--store", tmp_path / "events.db") as server:
        assert server.http.get(f"/rank?user=u1&items={best}").json()["items"][0]["source"] == "seen"


def test_two_servers_share_postgresql_through_kills(cluster, tmp_path, serving, wait_for):
    names = count()

    def start():
        trending(LOG).save(model := tmp_path / f"m{next(names)}")
        return stack.enter_context(serving(model, "--store", cluster.url))

    def some_more():
        enough = len(client.acknowledged) + 20
        wait_for(lambda: len(client.acknowledged) > enough)

    with ExitStack() as stack:
        client = Client(servers := [start(), start()])
        with ThreadPoolExecutor(3) as pool:
            jobs = [pool.submit(client.run) for _ in range(3)]
            try:
                for number in range(2):
                    some_more()
                    servers[number].process.kill()
                    servers[number] = start()
                some_more()
                cluster.kill()
                wait_for(lambda: client.refused > 5)
                pages = [one.http.get("/recommend?user=u1").json() for one in servers]
                assert [len(page["items"]) for page in pages] == [10, 10]
                cluster.start()
                some_more()
            finally:
                client.stop.set()
            for job in jobs:
                job.result()
        assert stored(cluster.url) == sorted(client.acknowledged * 3)

        click = {"user": "u1", "item": pages[0]["items"][1]["item"], "list": pages[0]["list"]}
        servers[0].http.post("/events", json=click).raise_for_status()
        assert servers[1].http.get("/clicks").json()["models"][0]["places"] == {"2": 1}
        model = trending(LOG).update(store=cluster.url)
        model.forget(user="u1", item="i2", store=cluster.url).save(tmp_path / "saved")
        for server in servers:
            wait_for(lambda s=server: s.http.get("/recommend?user=u1").json()["unknown"])
            for user in client.acknowledged[::20] + client.acknowledged[-3:]:
                ranked = server.http.get(f"/rank?user={user}&items=i1&items=i2").json()["items"]
                assert [entry["source"] for entry in ranked] == ["seen", "unknown"]
    assert not any(PASSWORD.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_a_later_writer_cannot_commit_before_an_earlier_one(cluster):
    """So a reader that asks only for higher numbers misses nothing."""
    with opened(cluster.url, create=True) as slow, opened(cluster.url) as quick:
        start, inserted, go_on = quick.state().last, threading.Event(), threading.Event()

        def insert(*arguments, plain=slow._insert):
            count = plain(*arguments)
            inserted.set()
            go_on.wait()
            return count

        slow._insert = insert
        with ThreadPoolExecutor(2) as pool:
            pool.submit(slow.append, [Row("first", "i1", 1.0)])
            inserted.wait(60)
            second = pool.submit(quick.append, [Row("second", "i1", 1.0)])
            with suppress(TimeoutError):
                second.result(0.3)
            seen = quick.read(start, last := quick.state().last)
            go_on.set()
        seen += quick.read(last, quick.state().last)
        assert [row.user for row in seen] == ["first", "second"]
        once, other = Row("ann", "i1", 3.0, key="a"), Row("ann", "i1", 3.0, key="b")
        assert quick.append([once, once])[1] + quick.append([once, other])[1] == [
            once,
            None,
            None,
            other,
        ]
        assert quick.drop_events(2.0, start + 2) and not quick.read(0, start + 2)
    with pytest.raises(StoreError, match="authentication failed") as refusal:
        stored(cluster.url.replace(PASSWORD, "another-password"))
    assert "another" not in str(refusal.value) and isinstance(refusal.value, wr.WinnowError)
