import re
import socket

import pytest
from handmade import every_part
from prometheus_client.parser import text_string_to_metric_families

pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.core.errors.WinnowWarning")

JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def model():
    return every_part(items=70)


@pytest.fixture(scope="module")
def server(model, serving, wait_for, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("server") / "m.winnow")
    with serving(path, "--precompute", "20") as server:
        wait_for(lambda: server.http.get("/model").json()["precomputed"] == 20)
        yield server


@pytest.fixture(scope="module")
def http(server):
    return server.http


def samples(http, name):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return [sample for family in families for sample in family.samples if sample.name == name]


def assert_same(answer, frame):
    assert [entry["item"] for entry in answer["items"]] == frame["item"].tolist()
    assert [entry["score"] for entry in answer["items"]] == pytest.approx(frame["score"].tolist())
    assert {answer["source"]} == set(frame["source"])


@pytest.mark.parametrize("k", [3, 50, 1000])
def test_known_users_get_the_librarys_lists_precomputed_or_not(http, model, k):
    for user in model.users.labels:
        answer = http.get("/recommend", params={"user": user, "k": k}).json()
        assert_same(answer, model.recommend(user, k))
    counted = {s.labels["precomputed"] for s in samples(http, "winnowrec_lists_total")}
    assert counted == {"true", "false"}


@pytest.mark.parametrize(
    ("body", "unknown"),
    [
        ({"history": ["i1", "i2", "gone", 7]}, {"history": 2}),
        ({"friends": ["u1", "ghost"]}, {}),
        ({"user": "a/b?ü", "history": ["i1"], "friends": ["u1"]}, {"user": 1}),
        ({"user": "u2", "history": ["i9"], "friends": ["u2"], "deny": ["i3", "x"]}, {"deny": 1}),
        ({"user": "u2", "allow": ["i3", "i4", "i5"], "deny": ["i4"]}, {}),
        ({}, {}),
    ],
)
def test_new_users_and_filters(http, model, body, unknown):
    answer, user = http.post("/recommend", json=body).json(), body.get("user", "new")
    rows = {name: {user: body[name]} for name in ("history",) if name in body}
    assert_same(
        answer, model.recommend(user, **rows, allow=body.get("allow"), deny=body.get("deny"))
    )
    assert (answer["user"], answer["unknown"]) == (body.get("user"), unknown)
    if body:
        assert http.get("/recommend", params=body).json() == answer


@pytest.mark.parametrize(
    ("path", "body"),
    [("/recommend", {}), ("/rank", {"items": ["i1", "i2", "i3"]}), ("/explain", {"item": "i2"})],
)
def test_naming_a_friend_tells_nothing_of_them(http, path, body):
    answers = [http.post(path, json=body | {"friends": [name]}) for name in ("u1", "u2", "ghost")]
    assert {answer.text for answer in answers} == {http.post(path, json=body).text}


def test_an_empty_allow_list_gives_an_empty_list(http):
    assert http.post("/recommend", json={"user": "u1", "allow": []}).json()["items"] == []


def test_similar_items(http, model):
    answer = http.get("/similar", params={"item": "i3", "k": 4}).json()
    assert [entry["id"] for entry in answer["similar"]] == list(model.similar("i3", 4)["similar"])


def test_explanations_add_up_and_name_no_friend(http, model):
    assert any(reason.kind == "friend" for reason in model.explain("u1", "i9").reasons)
    known = http.get("/explain", params={"user": "u1", "item": "i9"})
    new = http.post("/explain", json={"user": "u2", "history": ["i7"], "item": "i2"})
    assert known.json()["score"] == pytest.approx(model.explain("u1", "i9").score)
    for answer in (known.json(), new.json()):
        assert sum(reason["value"] for reason in answer["reasons"]) == pytest.approx(
            answer["score"]
        )
        assert [reason["kind"] for reason in answer["reasons"]].count("friends") == 1
        assert not re.search(r"u\d|True", str(answer["reasons"]))


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/recommend?user=", 422, "query.user"),
        ("/recommend?user=u1&k=0", 422, "query.k"),
        ("/recommend?user=u1&k=1001", 422, "1000"),
        ("/recommend?user=u1&k=ten", 422, "query.k"),
        ("/recommend?user=" + "u" * 1001, 422, "1000"),
        ("/recommend?user=u1&n=3", 422, "query.n: There is no such field"),
        ("/recommend?user=u1&user=u2", 422, "only once"),
        ("/recommend?user=u1&deny=", 422, "query.deny"),
        ("/recommend?user=u1&deny=i3,i4", 422, "deny=a&deny=b"),
        ("/recommend?user=u1&repeats=maybe", 422, "query.repeats"),
        ("/recommend?user=u1&where=genre%3Dx", 422, "needs an items table"),
        ("/similar?item=i1&history=i2", 422, "query.history"),
        ("/explain?user=u1&item=i1&deny=i2", 422, "query.deny"),
        ("/model?user=u1", 422, "takes no query"),
        ("/rank?user=u1", 422, "query.items"),
        ("/people?user=u1", 403, "--show-friends"),
        ("/similar", 422, "either"),
        ("/similar?item=%ff%00", 404, "no item"),
        ("/similar?user=u1", 403, "--show-friends"),
        ("/explain?user=u1&item=nope", 404, "no item 'nope'"),
        ("/nowhere", 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_query_is_refused(http, path, status, message):
    answer = http.get(path)
    assert answer.status_code == status
    assert message in answer.json()["error"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"\xff\xfe\xfd",
        b"[" * 100_000,
        b'{"k": NaN}',
        b'{"k": true}',
        b'{"k": 1' + b"0" * 5000 + b"}",
        b'{"user": "\\ud800"}',
        b'{"\\ud800": 1}',
        b'{"histroy": ["i1"]}',
        b'{"history": "i1"}',
        b'{"history": [{"item": "i1", "when": 5}]}',
        b'{"history": [{"item": "i1", "time": "soon"}]}',
        b'{"history": [{"item": "i1", "rating": Infinity}]}',
        b'{"deny": {"u1": ["i3"]}}',
        b'{"history": [1.5, null]}',
        b'{"history": [' + b"1," * 5000 + b"1]}",
        b'{"friends": [' + b"1," * 5000 + b"1]}",
        b'{"deny": [' + b"1," * 50_000 + b"1]}",
    ],
    ids=lambda body: repr(body[:16]),
)
def test_a_bad_body_gets_a_short_refusal(http, body):
    answer = http.post("/recommend", content=body, headers=JSON)
    assert answer.status_code in (400, 422)
    assert 0 < len(answer.json()["error"]) < 200


def test_fields_in_the_wrong_place_are_refused(http):
    assert http.post("/recommend?deny=i3", json={"user": "u1"}).status_code == 422
    assert http.request("GET", "/recommend?user=u1", json={"deny": ["i3"]}).status_code == 422


def test_a_form_is_told_to_be_json(http):
    assert http.post("/recommend", data={"user": "u1"}).status_code == 415


def test_a_large_body_is_refused_before_it_is_sent(http):
    head = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1048577\r\n\r\n"
    with socket.create_connection(("127.0.0.1", http.base_url.port)) as connection:
        connection.sendall(head)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_body_of_unstated_size_has_the_same_limit(http):
    for size, status in ((2**20, 200), (2**20 + 1, 413)):
        chunks = iter([b"{", b" " * (size - 2), b"}"])
        assert http.post("/recommend", content=chunks, headers=JSON).status_code == status


def test_a_caller_who_hangs_up_harms_nothing(http):
    with socket.create_connection(("127.0.0.1", http.base_url.port)) as connection:
        connection.sendall(
            b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
        )
    assert http.get("/health").json() == {"status": "ok"}


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8000", 200),
        ("[::1]:8000", 200),
        ("rebound.example", 403),
        ("localhost.example:8000", 403),
        ("127.0.0.1.example", 403),
    ],
)
def test_without_a_token_the_host_header_must_be_loopback(http, host, status):
    assert http.get("/recommend?user=u1", headers={"host": host}).status_code == status


def test_callers_text_reaches_neither_metrics_nor_the_log(server, http):
    http.get("/private-path")
    http.get("/recommend?user=private-user")
    assert "private" not in http.get("/metrics").text + server.log.read_text()
    counted = [sample.labels for sample in samples(http, "winnowrec_requests_total")]
    assert {"route": "other", "status": "404"} in counted
    assert samples(http, "winnowrec_model_items")[0].value == 70


def test_the_page_loads_only_from_this_server(http):
    page = http.get("/docs").text
    addresses = re.findall(r'(?:src|href)="(.*?)"', page)
    assert len(addresses) == 3 and "//" not in page
    assert all(http.get(address).status_code == 200 for address in addresses)


def test_every_field_is_described_and_every_example_is_a_valid_request(http):
    spec = http.get("/openapi.json").json()
    for schema in spec["components"]["schemas"].values():
        assert all(field["description"] for field in schema["properties"].values())
    for path in ("/recommend", "/rank", "/similar", "/people", "/explain"):
        get, post = spec["paths"][path]["get"], spec["paths"][path]["post"]
        query = {
            field["name"]: field["example"] for field in get["parameters"] if "example" in field
        }
        body = post["requestBody"]["content"]["application/json"]["example"]
        for answer in (http.get(path, params=query), http.post(path, json=body)):
            assert answer.status_code == (403 if path == "/people" else 200), answer.text
        assert body.get("user", "ann") == "ann"  # No real user is named.
