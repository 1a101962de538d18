import asyncio
import errno
import json
import re
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPResponse

import pytest
import uvicorn
from handmade import assemble, communities, every_part, spectral
from starlette.responses import PlainTextResponse
from uvicorn.server import ServerState

from winnowrec.core.errors import NotSupportedError
from winnowrec.recommender import Factors
from winnowrec.server import connections, guard, running, schemas, watching
from winnowrec.server.answers import Answers

TOKEN = "a-made-up-token-for-tests"


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.delenv("WINNOWREC_TOKEN", raising=False)
    every_part(0).save(tmp_path / "m.winnow")
    return tmp_path / "m.winnow"


@contextmanager
def asking(http):
    """Ask for u1's list from three threads until the block ends. A failure is raised then."""
    stop, lists = threading.Event(), set()

    def ask():
        while not stop.wait(0.01):
            assert http.post("/recommend", json={"k": "?"}).status_code == 422
            for answer in (
                http.get("/recommend?user=u1"),
                http.post("/recommend", json={"user": "u1"}),
            ):
                lists.add(
                    tuple(entry["item"] for entry in answer.raise_for_status().json()["items"])
                )

    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(ask) for _ in range(3)]
        try:
            yield lists
        finally:
            stop.set()
        for job in jobs:
            job.result()


def test_a_replaced_file_is_picked_up_and_a_bad_one_is_not(path, serving, wait_for):
    first, second = (tuple(every_part(seed).recommend("u1")["item"]) for seed in (0, 1))
    original = path.read_bytes()
    with serving(path) as server, asking(server.http) as lists:

        def in_service():
            answer = server.http.get("/recommend?user=u1").json()
            return tuple(entry["item"] for entry in answer["items"])

        wait_for(lambda: first in lists)
        every_part(1).save(path)
        wait_for(lambda: second in lists)
        path.write_bytes(original[:-9])
        wait_for(lambda: "Keeping the old model" in server.log.read_text())
        assert server.http.get("/model").json()["stale"]
        assert "winnowrec_model_stale 1.0" in server.http.get("/metrics").text
        path.unlink()
        wait_for(lambda: "no model file" in server.log.read_text())
        assert in_service() == second
        path.write_bytes(original)
        wait_for(lambda: not server.http.get("/model").json()["stale"])
        assert in_service() == first
    assert lists == {first, second}


def test_a_token_guards_all_that_tells_of_the_model(path, serving):
    with serving(path, "--show-friends", token=TOKEN) as server:
        http, right = server.http, {"authorization": f"Bearer {TOKEN}", "host": "proxy.example"}
        for route in (
            "/recommend?user=u1",
            "/similar?user=u1",
            "/people?user=u1",
            "/model",
            "/metrics",
        ):
            for wrong in (
                b"",
                b"Bearer",
                TOKEN.encode(),
                f"Bearer {TOKEN}x".encode(),
                b"Bearer \xe9",
            ):
                assert http.get(route, headers={"authorization": wrong}).status_code == 401
            assert http.get(route, headers=right).status_code == 200
        assert http.post("/explain", json={"item": "i1"}).status_code == 401
        for route in ("/health", "/docs", "/docs/static/swagger-ui.css", "/openapi.json"):
            assert TOKEN not in http.get(route).raise_for_status().text
        assert not re.search(r'"[ui]\d+"', http.get("/openapi.json").text)
        assert http.get("/docs/examples.json").status_code == 401
        spec = http.get("/docs/examples.json", headers=right).json()
        for route, methods in spec["paths"].items():
            if "post" in methods:
                body = methods["post"]["requestBody"]["content"]["application/json"]["example"]
                status = 403 if route == "/events" else 200  # It has no store.
                assert http.post(route, json=body, headers=right).status_code == status
        explained = http.get("/explain?user=u1&item=i9", headers=right).json()
        assert explained == every_part().explain("u1", "i9").to_dict() | {"unknown": {}}
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait() in (0, 130)
    assert TOKEN not in server.log.read_text()


@pytest.fixture
def never_listens(monkeypatch):
    monkeypatch.setattr(running, "_listen", lambda *_: pytest.fail("The server would listen."))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_off_loopback_it_refuses_to_start_without_a_token(cli, path, never_listens, host):
    result = cli("serve", path, "--host", host)
    assert result.status == 2 and "needs a token" in result.err


@pytest.mark.parametrize("token", ["", "hunter2", "two words, however long"])
def test_a_weak_token_is_refused_and_not_shown(cli, path, never_listens, monkeypatch, token):
    monkeypatch.setenv("WINNOWREC_TOKEN", token)
    result = cli("serve", path)
    assert result.status == 2 and "16 to 1,024" in result.err
    assert not token or token not in result.err


def test_a_token_file_may_come_from_any_editor(tmp_path):
    (tmp_path / "token").write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    assert running.read_token(tmp_path / "token") == TOKEN


def test_a_taken_port_or_a_bad_file_gets_one_message(cli, path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", path, "--port", taken.getsockname()[1])
    assert result.status == 2 and "Cannot listen" in result.err
    path.write_text("not a model")
    result = cli("serve", path, "--port", 0)
    assert result.status == 2 and "not a winnowrec model" in result.err


def test_a_missing_extra_is_named(cli, path, monkeypatch):
    monkeypatch.delitem(sys.modules, "winnowrec.server.running")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    result = cli("serve", path)
    assert result.status == 2 and "pip install '.[serve]'" in result.err


def test_a_body_that_never_comes_is_given_up_on(monkeypatch):
    monkeypatch.setattr(schemas, "BODY_SECONDS", 0.01)
    assert asyncio.run(guard._read_body(9, asyncio.Event().wait)).status_code == 408


def test_the_table_of_lists_fills_in_blocks_and_keeps_short_lists_short(monkeypatch):
    monkeypatch.setattr("winnowrec.recommender.lists.precomputed._BLOCK_SCORES", 1)
    answers = Answers(every_part(), precompute=100)
    requests = [schemas.ListRequest(user=user, k=50) for user in answers.model.users.labels]
    assert answers.look_up(requests[1]) is None
    ranked = [listed.answer for listed in answers.recommend(requests)]
    assert [answers.table.fill() for _ in range(3)] == [True, True, False]
    assert [answers.look_up(request).answer for request in requests] == ranked


def test_a_model_with_no_rule_for_histories_says_so():
    data = communities()
    items = spectral(data).items
    answers = Answers(assemble(data, [Factors(items=items, own=data.matrix @ items)]), 0)
    (refused,) = answers.recommend([schemas.ListRequest(history=["a"])])
    assert isinstance(refused, NotSupportedError) and "from a history" in str(refused)


def test_a_load_that_failed_for_a_passing_reason_is_tried_again(path, monkeypatch, caplog):
    def no_descriptors(_):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(watching, "_RETRY_SECONDS", (0, 0))
    watcher = watching.Watcher(path, 0)
    every_part(1).save(path)
    with monkeypatch.context() as shortage:
        shortage.setattr(watching, "load", no_descriptors)
        watcher.check()
        watcher.check()
    assert (watcher.stale, watcher.failures, caplog.text.count("Keeping the old")) == (True, 1, 1)
    watcher.check()
    assert (watcher.stale, watcher.loads) == (False, 2)


def test_idle_connections_make_room_for_callers_and_for_a_new_model(path, serving, wait_for):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
        try:
            server = stack.enter_context(serving(path))
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for number in range(300):
            idle = socket.create_connection(("127.0.0.1", server.http.base_url.port))
            stack.enter_context(idle).sendall(b"GET /hea" * (number % 2))
        assert server.http.get("/health").status_code == 200
        every_part(1).save(path)
        wait_for(lambda: server.http.get("/model").json()["loads"] == 2)
    assert len(server.log.read_text().splitlines()) == 2


@pytest.mark.parametrize(
    ("sent", "answered"),
    [
        (b"", b""),
        (b"GET /health HTTP/1.1\r\nHo", b""),
        (b"GET /health HTTP/1.1\r\n\r\nGET /hea", b"HTTP/1.1 200"),
        (b"GET /health HTTP/1.1\r\nLong: " + b"a" * 70_000, b"HTTP/1.1 400"),
    ],
    ids=["silent", "half a head", "half a second head", "endless head"],
)
def test_a_caller_who_never_finishes_is_dropped(sent, answered, monkeypatch):
    monkeypatch.setattr(connections, "HEAD_SECONDS", 0.5)
    config = uvicorn.Config(
        PlainTextResponse("ok"), interface="asgi3", log_config=None, ws="none", timeout_keep_alive=1
    )

    async def all_that_comes_back():
        connection = partial(
            connections.Connection, config=config, server_state=ServerState(), app_state={}
        )
        async with await asyncio.get_running_loop().create_server(
            connection, "127.0.0.1"
        ) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(sent)
            with closing(writer):
                return await asyncio.wait_for(reader.read(), 60)

    assert asyncio.run(all_that_comes_back())[:12] == answered


def test_an_offer_of_another_protocol_is_declined_and_the_request_answered(path, serving):
    """Java's HttpClient offers h2c with each request."""
    with (
        serving(path) as server,
        socket.create_connection(("127.0.0.1", server.http.base_url.port), 60) as caller,
    ):
        wanted = server.http.post("/recommend", json={"user": "u1"}).json()
        start = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        sized = b'Content-Length: 14\r\n\r\n{"user": "u1"}'
        chunked = b'Transfer-Encoding: chunked\r\n\r\ne\r\n{"user": "u1"}\r\n0\r\n\r\n'
        h2c = b"Connection: Upgrade, HTTP2-Settings\r\nHTTP2-Settings: AAEAAEAA\r\nUpgrade: h2c\r\n"
        for pieces in [
            [start + h2c + sized],
            [start + sized],
            [start + h2c[:-10], h2c[-10:] + sized[:-14], sized[-14:]],
            [start + b"connection: upgrade\r\nupgrade: TLS/1.2\r\n" + chunked],
        ]:
            for piece in pieces:
                caller.sendall(piece)
                time.sleep(0.02)
            with HTTPResponse(caller) as answer:
                answer.begin()
                assert (answer.status, json.load(answer)) == (200, wanted)


def test_a_head_without_a_body_is_sent_too_and_answers_keep_their_order(path, serving):
    with (
        serving(path) as server,
        socket.create_connection(("127.0.0.1", server.http.base_url.port), 60) as caller,
        caller.makefile("rb") as answers,
    ):
        caller.sendall(
            b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Expect: 100-continue\r\nContent-Length: 14\r\n\r\n"
        )
        assert answers.readline() == b"HTTP/1.1 100 Continue\r\n"
        caller.sendall(
            b'{"user": "u1"}GET /nowhere HTTP/1.1\r\nHost: localhost\r\n\r\n'
            b"HEAD /docs HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
        )
        assert re.findall(rb"HTTP/1.1 (\d+)", answers.read()) == [b"200", b"404", b"200"]
