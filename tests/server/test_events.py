"""A server with a store, in this process. Its background rounds are called by hand."""

import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from starlette.testclient import TestClient
from timed import shop_log, trending

import winnowrec as wr
from winnowrec.server import schemas
from winnowrec.server.app import create_app
from winnowrec.server.feed import Feed
from winnowrec.server.trials import Trial
from winnowrec.server.watching import Watcher
from winnowrec.store import opened
from winnowrec.store.rows import Row

pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")
LOG = shop_log(1500)
MODEL = trending(LOG)


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODEL.save("m")

    def server(file="m", trial=None, keep=None, token=None):
        store = stack.enter_context(opened("events.db", create=True))
        files = [file, trial.path] if trial else [file]
        watchers = [Watcher(tmp_path / name, 1000, store) for name in files]
        feed = Feed(store, watchers, keep)
        app = create_app(watchers[0], token, True, feed, trial and (trial, watchers[1]))
        http = TestClient(app, "http://localhost")

        def top(user=None, k=10, **more):
            answer = http.post("/recommend", json={"user": user, "k": k, **more}).json()
            return [entry["item"] for entry in answer["items"]]

        def send(*events):
            return http.post("/events", json={"events": events})

        def count():
            live = watchers[0].follower.live
            feed.renew()
            return len(live.base.graphs.events) + len(live) - len(LOG)

        return SimpleNamespace(watcher=watchers[0], **locals())

    with ExitStack() as stack:
        yield server


def test_an_event_changes_its_users_list_at_once_and_everyones_after_a_round(start):
    one, other = start(), start()
    for user in ("u1", 12345):
        best = one.top(user)[0]
        answer = one.http.post("/events", json={"user": user, "item": best})
        assert answer.json() == {"accepted": 1, "repeated": 0} and best not in one.top(user)
    assert one.http.get("/recommend?user=12345").json()["unknown"] == {}
    ranked = one.http.post("/rank", json={"user": 12345, "items": [best]}).json()
    assert (ranked["user"], ranked["items"][0]["source"]) == (12345, "seen")
    one.send(*({"user": f"u{n}", "item": "novel"} for n in range(40)))
    for server in (one, other):
        assert "novel" not in server.top()
        server.feed.renew()
        assert server.top()[0] == "novel" and "novel" not in server.top("u3")
    assert one.http.get("/explain?user=u50&item=novel").json()["score"] > 0


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ({"user": "ann"}, "Event 2, item: Field required"),
        ({"item": "i1"}, "Event 2: It needs a user, or the session"),
        ({"user": "", "item": "i1"}, "Event 2, user"),
        ({"user": "a\0", "item": "i1"}, "Event 2: Its text holds a NUL"),
        ({"user": "ann", "item": "i1", "event": "poke"}, "Event 2: The model knows no event type"),
        ({"user": "ann", "item": "i1", "time": "soon"}, "Time 2: 'soon'"),
        ({"user": "ann", "item": "i1", "time": -1e300}, "Event 2"),
        ({"user": "ann", "item": "i1", "rating": "good"}, "Event 2, rating"),
        ({"user": "ann", "item": "i1", "dwel": 3}, "Event 2: There is no field or signal 'dwel'"),
        ({"user": "ann", "item": "i1", "time": 10**400}, "2"),
        ("dune", "Event 2"),
    ],
)
def test_a_bad_event_is_named_and_refuses_its_batch(start, bad, words):
    server = start()
    answer = server.send({"user": "ann", "item": "i2"}, bad)
    assert answer.status_code == 422 and words in answer.json()["error"]
    assert server.store.state().last == 0


def test_sessions_make_baskets_and_visitors_as_in_a_table(start):
    server = start()
    events = [{"session": 9001, "item": "tea"}, {"session": "9001.0", "item": "milk"}]
    events += [{"user": "ann", "session": "b", "item": "tea"}, {"user": "bo", "item": "tea"}]
    server.send(*events).raise_for_status()
    assert server.http.get("/recommend?user=session:9001").json()["unknown"] == {}
    sent = MODEL.update(store="events.db")
    table = {"user": [None, None, "ann"], "session": ["9001", "9001", "b"]}
    read = wr.Dataset(table | {"item": ["tea", "milk", "tea"]})
    found = sent.graphs.events.of_users(sent.users.find([*read.users.labels, "bo"]))
    assert found.columns["session"].tolist() == [*read.events.columns["session"], -1]
    assert sent.users.labels[sent.anonymous].tolist() == ["session:9001"]


def test_the_limits_and_the_token(start, monkeypatch):
    event, token = {"user": "ann", "item": "i1"}, "a-made-up-token-for-tests"
    server = start(token=token)
    assert (server.send(event).status_code, server.http.get("/clicks").status_code) == (401, 401)
    server.http.headers["Authorization"] = f"Bearer {token}"
    assert server.http.post("/events", content='{"user": 1, "item": 2}').status_code == 415
    assert server.send(*[event] * (schemas.MAX_EVENTS + 1)).status_code == 422
    monkeypatch.setattr(schemas, "MAX_WAITING", 0)
    assert server.send(event).status_code == 429 and server.count() == 0


def test_times_are_read_as_the_models_and_none_is_in_the_future(start):
    server, times = start(), ["2024-03-25T09:30Z", 1711359000000, time.time() + 9000]
    server.send(
        *({"user": f"n{n}", "item": "i1", "time": t} for n, t in enumerate(times))
    ).raise_for_status()
    model = MODEL.update(store="events.db")
    found = model.graphs.events.of_users(model.users.find(["n0", "n1", "n2"])).time
    assert found[0] == found[1] == 1711359000 and found[2] <= time.time()


def test_no_event_is_lost_or_counted_twice_as_models_change(start, cli):
    server = start()

    def send(number):
        return server.send({"user": "ann", "item": f"i{number}", "id": number}).json()["accepted"]

    assert [send(0), send(0), send(1)] == [1, 0, 1] and server.count() == 2
    assert cli("update", "m", "--store", "events.db", "--out", "m").status == 0
    send(2)
    version = server.http.get("/model").json()["version"]
    server.watcher.check()
    assert (send(0), send(3), server.count(), server.watcher.loads) == (0, 1, 4, 2)
    assert server.http.get("/recommend").json()["model"] != version
    server.watcher.update()
    assert (send(4), server.count(), start().count()) == (1, 5, 5)
    MODEL.save("m")
    server.watcher.check()
    assert server.count() == 5


def test_an_update_runs_in_memory_when_it_is_due(start, monkeypatch):
    server = start()
    server.watcher.follower._took = 0
    server.send(*({"user": f"u{n}", "item": "novel"} for n in range(20)))
    server.feed.renew()
    server.watcher.check()
    assert server.http.get("/similar?item=novel").status_code == 404
    monkeypatch.setattr("winnowrec.live.model.FEWEST_FOR_UPDATE", 20)
    monkeypatch.setattr("winnowrec.live.model.UPDATE_SHARE", 0)
    server.watcher.check()
    assert server.http.get("/similar?item=novel").json()["similar"] and server.count() == 20


@pytest.mark.parametrize("flags", [(), ("--store", "events.db")])
def test_forgetting_reaches_the_store_and_every_server(start, cli, flags):
    MODEL.save("copy")
    servers = start(), start("copy")
    servers[0].send({"user": "u1", "item": "secret"}, {"user": "u2", "item": "i1"})
    assert servers[1].count() == 2
    assert cli("forget", "m", "--user", "u1", *flags, "--out", "m").status == 0
    for server in servers:
        server.feed.renew()
        server.watcher.check()
        assert server.http.get("/recommend?user=u1").json()["unknown"] == {"user": 1}
        assert "secret" not in server.top(k=1000)
    assert server.store.ids("item") == ["i1"]
    server.send({"user": "u1", "item": "i1"})  # They may come back.
    assert "i1" not in start().top("u1", 1000)


def test_a_lost_file_gives_503_while_lists_go_on(start, tmp_path):
    server = start()
    (tmp_path / "events.db").rename(tmp_path / "away")
    answer = server.send({"user": "ann", "item": "i1"})
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "1")
    assert len(server.top("u1")) == 10 and server.count() == 0
    assert "winnowrec_store_up 0" in server.http.get("/metrics").text
    server.feed.tidy()
    (tmp_path / "away").rename(tmp_path / "events.db")
    assert server.send({"user": "ann", "item": "i1"}).status_code == 200
    assert server.http.get("/clicks").json()["models"][0]["lists"] == 1


def test_old_events_stay_until_the_served_file_has_them(start, cli):
    server = start(keep=7)
    server.store.append([Row("ann", "i1", time.time() - days * 86_400) for days in (9, 8, 1)])
    server.feed.renew()
    server.watcher.update()
    server.feed.tidy()
    assert len(server.store.read(0, 3)) == 3
    cli("update", "m", "--store", "events.db", "--out", "m")
    (server := start(keep=7)).feed.tidy()
    assert len(server.store.read(0, 3)) == 1 and server.count() == 3


def test_pages_and_clicks_by_place(start):
    server = start()
    assert server.top("u1", 4) + server.top("u1", 4, offset=4) == server.top("u1", 8)
    page = server.http.get("/recommend?user=u1&k=4&offset=4").json()
    click = {"user": "u1", "item": page["items"][1]["item"], "list": page["list"]}
    shown = click | {"item": page["items"][3]["item"], "event": "impression"}
    assert server.send(click | {"event": "view"}, click, shown).json()["accepted"] == 3
    assert server.http.get("/clicks").json() == {
        "models": [
            {"model": page["model"], "route": "/recommend", "lists": 4, "clicks": 1}
            | {"places": {"6": 1}}
        ],
        "trial": None,
    }


def test_what_a_user_keeps_passing_over_sinks(start):
    server = start()
    best = server.top("ann")[0]
    assert all(server.top("ann")[0] == best for _ in range(3))  # Asking alone changes nothing.
    for _ in range(20):
        page = server.http.get("/rank", params={"user": "ann", "items": [best, "x"]}).json()
        server.send({"user": "ann", "item": "x", "list": page["list"]})
    server.feed.renew()
    assert best not in server.top("ann") and best in server.top("bo")
    assert best not in start().top("ann")


def test_a_trial_splits_users_for_good_and_finds_the_better_model(start, tmp_path):
    trending(LOG[:1400]).save("new")
    server, versions = start(trial=(trial := Trial.parse("new=30%"))), {}
    for user in range(120):
        page = server.http.get(f"/recommend?user=u{user}").json()
        assert versions.setdefault(trial.holds(f"u{user}"), page["model"]) == page["model"]
        if trial.holds(f"u{user}") == bool(user % 8):
            server.send(
                {"user": f"u{user}", "item": page["items"][0]["item"], "list": page["list"]}
            )
            assert page["items"][0]["item"] not in server.top(f"u{user}")
    found = server.http.get("/clicks").json()["trial"]
    assert len({*versions.values()}) == 2 and 0 < found["low"] < found["difference"] < found["high"]
    assert found["main"]["users"] + found["trial"]["users"] == 120
    assert sum(map(trial.holds, range(10_000))) == 3017  # on every machine, in every release


@pytest.mark.parametrize("text", ["new", "new=", "=0.1", "new=1", "new=0", "new=nan", "new=10"])
def test_a_trial_needs_a_file_and_a_share(text):
    with pytest.raises(wr.SettingsError, match="between 0 and 1"):
        Trial.parse(text)


def test_filters_friends_and_reasons_work_on_new_users_and_items(start):
    made = wr.synthetic(60, 50, 700, 150)
    items = made.events[["item"]].drop_duplicates().assign(brand=["a", "b"] * 25)
    model = wr.Ridge(validation=0).fit(
        wr.Dataset(made.events[["user", "item"]], made.social, items=items)
    )
    model.forget(item=(known := model.items.labels)[9]).save("shop")
    server = start("shop")
    server.send({"user": "new", "item": known[9]})
    assert server.top("new") == server.top()
    server.send({"user": "new", "item": known[0]}, {"user": model.users.labels[0], "item": "novel"})
    server.feed.renew()
    asked = {"user": "new", "friends": [model.users.labels[0]], "history": [known[1]]}
    listed = server.top(k=100, **asked)
    assert {*listed} == {*known, "novel"} - {known[0], known[1], known[9]}
    assert {*server.top("new", 100, where="brand=a")} == {*items["item"][::2]} - {
        known[0],
        known[9],
    }
    page = server.http.post("/recommend", json=asked | {"allow": ["novel"], "show": "brand"}).json()
    explained = server.http.post("/explain", json=asked | {"item": "novel"}).json()
    assert page["items"] == [
        {"item": "novel", "score": pytest.approx(explained["score"], 1e-3), "brand": None}
    ]


def test_a_signal_reaches_the_live_model_and_the_next_file(start):
    wr.fit(LOG.assign(dwell=LOG.index % 50), model="popular", signal_col=["dwell"]).save("dwell")
    server = start("dwell")
    server.send({"user": "ann", "item": "i1", "dwell": 42.5}, {"user": "ann", "item": "i2"})
    assert server.count() == 2 and server.watcher.follower.live._recent["signal dwell"][0] == 42.5
    model = wr.load("dwell").update(store="events.db")
    assert (
        model.graphs.events.of_users(model.users.find(["ann"])).columns["signal dwell"][0] == 42.5
    )


def test_without_a_store_nothing_is_written(tmp_path):
    MODEL.save(tmp_path / "m")
    http = TestClient(create_app(Watcher(tmp_path / "m", 0)), "http://localhost")
    answer = http.post("/events", json={"user": "ann", "item": "i1"})
    assert answer.status_code == 403 and "--store" in answer.json()["error"]
    first, second = (http.get(f"/recommend?k={k}").json() for k in (2, 3))
    assert first["source"] == "popular" and first["list"] != second["list"]
    assert [file.name for file in tmp_path.iterdir()] == ["m"]
