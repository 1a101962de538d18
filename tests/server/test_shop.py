"""A shop's requests, on a model with times, event types, ties and a catalogue."""

import asyncio

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient

import winnowrec as wr
from winnowrec.server.answers import Answers
from winnowrec.server.app import create_app
from winnowrec.server.batches import Batcher
from winnowrec.server.schemas import ListRequest, RankRequest
from winnowrec.server.watching import Watcher

pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.core.errors.WinnowWarning")

USERS = [f"user-{number:04}" for number in range(1, 9)]
ITEMS = [f"item-{number:04}" for number in range(1, 91)]
ANN, POPULAR = USERS[0], "item-0081"


@pytest.fixture(scope="module")
def model():
    made, rng = wr.synthetic(80, len(ITEMS), 1200, 300), np.random.default_rng(0)
    events = made.events.assign(event=rng.choice(["view", "buy"], len(made.events)))
    items = pd.DataFrame(
        {
            "item": ITEMS,
            "brand": rng.choice(["acme", "bolt", "core"], len(ITEMS)),
            "price": rng.integers(1, 40, len(ITEMS)),
            "score": "mine",
        }
    )
    return wr.Ridge(validation=0).fit(wr.Dataset(events, made.social, items=items))


def serve(model, folder, precompute):
    model.save(folder / "m")
    watcher = Watcher(folder / "m", precompute)
    while watcher.current.table.fill():
        pass
    return watcher, TestClient(create_app(watcher, show_friends=True), "http://localhost")


@pytest.fixture(scope="module")
def http(request, model, tmp_path_factory):
    return serve(model, tmp_path_factory.mktemp("shop"), getattr(request, "param", 0))[1]


def entries(answer, name="items"):
    assert answer.status_code == 200, answer.text
    return pd.DataFrame(answer.json()[name])


def assert_same(found, wanted, **names):
    assert len(found) == len(wanted) > 0
    for column, values in found.items():
        expected = wanted[names.get(column, column)]
        if column == "score":
            np.testing.assert_allclose(values.astype(float), expected, rtol=1e-5)
        else:
            assert values.tolist() == expected.tolist()


STEERING = [
    {"deny": ITEMS[:20]},
    {"allow": ITEMS[::3], "k": 8},
    {"where": ["brand=acme", "price<25"], "show": ["brand", "price", "score"]},
    {"max_per": "brand=2", "show": "brand"},
]


@pytest.mark.parametrize("http", [0, 1000], ids=["ranked", "precomputed"], indirect=True)
@pytest.mark.parametrize("fields", [*STEERING, {"repeats": True, "k": 80}], ids="+".join)
def test_a_steered_list_is_the_librarys(http, model, fields):
    wanted, fields = model.recommend(ANN, **fields), fields | {"user": ANN}
    assert_same(entries(http.get("/recommend", params=fields)), wanted)
    assert_same(entries(http.post("/recommend", json=fields)), wanted)


@pytest.mark.parametrize("fields", STEERING, ids="+".join)
def test_steered_similar_items_are_the_librarys(http, model, fields):
    wanted, fields = model.similar(POPULAR, **fields), fields | {"item": POPULAR}
    assert_same(entries(http.get("/similar", params=fields), "similar"), wanted, id="similar")
    assert_same(entries(http.post("/similar", json=fields), "similar"), wanted, id="similar")


def test_conditions_and_caps_may_be_objects(http):
    fields = {"where": {"brand": ["acme", "bolt"]}, "max_per": {"brand": 1}, "show": "brand"}
    assert sorted(entries(http.post("/recommend", json=fields))["brand"]) == ["acme", "bolt"]
    refused = http.post("/recommend", json={"where": {"brand": "acne"}})
    assert refused.status_code == 422 and "acme" in refused.json()["error"]


def test_a_history_carries_times_types_and_ratings(http, model):
    history = [
        {"item": ITEMS[0], "time": "2024-03-25", "event": "buy"},
        {"item": ITEMS[1], "time": "2024-12-01", "event": "view"},
        {"item": ITEMS[2], "event": "dislike", "rating": 1},
        ITEMS[3],
    ]
    found = entries(http.post("/recommend", json={"history": history, "k": 100}))
    assert_same(found, model.recommend(history={"new": history}, k=100))
    assert set(ITEMS[:4]) & set(found["item"]) == {ITEMS[1]}


def test_rank_orders_every_candidate_and_marks_the_odd_ones(http, model):
    fields = {"user": ANN, "items": [*ITEMS, "nothing", ITEMS[0]], "show": "brand"}
    found = entries(http.post("/rank", json=fields))
    wanted = model.rank({ANN: fields["items"]})
    assert_same(found.drop(columns="brand"), wanted)
    assert {"model", "seen", "unknown"} == set(found["source"])
    answer = http.get("/rank", params=fields).json()
    assert answer["items"][-1] == {
        "item": "nothing",
        "score": None,
        "source": "unknown",
        "brand": None,
    }
    assert answer["unknown"] == {"items": 1}
    assert http.post("/rank", json={"items": []}).json()["items"] == []


def test_a_repeat_is_explained_by_its_score_in_the_list(http):
    fields = {"user": ANN, "repeats": True}
    new = set(entries(http.post("/recommend", json={"user": ANN, "k": 99}))["item"])
    listed = http.post("/recommend", json=fields | {"k": 99}).json()["items"]
    repeat = next(entry for entry in listed if entry["item"] not in new)
    explained = http.get("/explain", params=fields | {"item": repeat["item"]}).json()
    assert explained["score"] == pytest.approx(repeat["score"], rel=1e-4)


def test_people_are_the_librarys(http, model):
    first = model.people(ANN)["friend"][0]
    found = entries(http.get("/people", params={"user": ANN, "deny": first}), "people")
    assert_same(found, model.people(ANN, deny=[first]))
    assert first not in set(found["friend"])


def test_forgotten_and_unavailable_items_leave_every_list(model, tmp_path):
    watcher, http = serve(model, tmp_path, 1000)
    forgotten, sold_out = gone = entries(http.get(f"/recommend?user={ANN}&k=2"))["item"].tolist()
    retired = model.update(items=pd.DataFrame({"item": [sold_out], "available": [False]}))
    retired.forget(item=forgotten).save(tmp_path / "m")
    watcher.check()
    other = next(item for item in ITEMS if item not in gone)
    while True:  # before, and then after, the lists are precomputed
        for path in (
            f"/recommend?user={ANN}&k=50",
            f"/recommend?user={ANN}&k=99&repeats=true&allow={forgotten}&allow={sold_out}",
            "/recommend?user=stranger&k=99",
            f"/recommend?history={other}&k=99",
            f"/recommend?friends={ANN}&k=99",
            f"/similar?item={other}&k=99",
        ):
            answer = http.get(path).raise_for_status()
            assert forgotten not in answer.text and sold_out not in answer.text
        if not watcher.current.table.fill():
            break


SOME_ITEMS = st.lists(st.sampled_from(ITEMS), max_size=4)
RECORDS = st.fixed_dictionaries(
    {"item": st.sampled_from(ITEMS)},
    optional={
        "time": st.sampled_from(["2024-02-01", "2026-01-01"]),
        "event": st.sampled_from(["view", "buy"]),
    },
)
REQUESTS = st.fixed_dictionaries(
    {"k": st.integers(1, 60)},
    optional={
        "user": st.sampled_from([*USERS[:2], "stranger"]),
        "history": SOME_ITEMS | st.lists(RECORDS, max_size=2),
        "friends": st.lists(st.sampled_from(USERS), max_size=2),
        "deny": SOME_ITEMS,
        "where": st.sampled_from(["price<20", "brand=unheard-of"]),
        "max_per": st.sampled_from(["brand=1", "brand=3"]),
        "repeats": st.booleans(),
    },
)


@pytest.fixture(scope="module")
def answers(model):
    return Answers(model, 0)


@settings(max_examples=15)
@given(st.lists(REQUESTS, min_size=2, max_size=5))
def test_requests_ranked_together_get_what_each_would_get_alone(answers, bodies):
    requests = [ListRequest(**body) for body in bodies]
    requests += [request.model_copy(update={"user": USERS[2], "k": 7}) for request in requests]
    for request, together in zip(requests, answers.recommend(requests), strict=True):
        (alone,) = answers.recommend([request])
        if isinstance(alone, Exception):
            assert repr(together) == repr(alone)
            continue
        rounded = [
            e | {"score": pytest.approx(e["score"], abs=1e-5)} for e in alone.answer["items"]
        ]
        assert together.answer == alone.answer | {"items": rounded}


def test_candidates_ordered_together_get_what_each_request_would_get_alone(answers):
    bodies = [
        {"user": ANN, "items": ITEMS[:30]},
        {"user": "stranger", "items": ["no such item", *ITEMS[20:40]]},
        {"user": USERS[1], "items": []},
        {"user": USERS[2], "items": ITEMS[::-3], "show": "brand"},
        {"user": ANN, "items": ITEMS[:3], "show": "no such column"},
        {"history": ITEMS[:2], "items": ITEMS[:9]},
        {"history": [{"item": ITEMS[5], "event": "view"}], "items": ITEMS[:9]},
        {"user": USERS[3], "history": ITEMS[7:9], "items": ITEMS[:9]},
        {"friends": [ANN], "items": ITEMS[40:]},
    ]
    requests = [RankRequest(**body) for body in bodies]
    together = answers.rank_each(requests)
    assert [isinstance(one, Exception) for one in together] == [n == 4 for n in range(9)]
    assert repr(together) == repr([answers.rank_each([request])[0] for request in requests])


def test_jobs_that_arrive_during_a_batch_form_the_next_and_fail_alone():
    batches = []

    async def run(jobs):
        batches.append(jobs)
        await asyncio.sleep(0)
        return [ValueError(job) if job == 2 else job * 10 for job in jobs]

    async def submit_all():
        batcher = Batcher(run)
        first = asyncio.create_task(batcher.submit(1))
        await asyncio.sleep(0)
        return await asyncio.gather(first, *map(batcher.submit, (2, 3)), return_exceptions=True)

    assert repr(asyncio.run(submit_all())) == "[10, ValueError(2), 30]"
    assert batches == [[1], [2, 3]]


ODD = st.sampled_from([ANN, ITEMS[0], "brand", "price=1", "view", None, True, 1e300, 10**30])
ANY = st.recursive(
    ODD | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["brand", "price"]), inner, max_size=2)
    ),
    max_leaves=4,
)
EVENTS = st.fixed_dictionaries(
    {"item": st.just(ITEMS[0])}, optional=dict.fromkeys(("time", "event", "rating"), ODD)
)
FIELDS = st.sampled_from([*ListRequest.model_fields, "item", "items"])
BODIES = st.dictionaries(FIELDS, ANY, max_size=1) | st.fixed_dictionaries(
    {"history": st.lists(EVENTS, max_size=2)}
)
VALID = {
    "/recommend": {},
    "/rank": {"items": ITEMS[:2]},
    "/similar": {"item": ITEMS[0]},
    "/people": {"user": ANN},
    "/explain": {"item": ITEMS[1]},
}


@settings(max_examples=60)
@given(st.sampled_from(list(VALID)), BODIES)
def test_no_body_gives_a_server_error(http, path, body):
    answer = http.post(path, json=VALID[path] | body)
    assert answer.status_code in (200, 404, 422)
    assert "NaN" not in answer.text and "Infinity" not in answer.text
