"""Rows given to a fitted model are read as the fit read its own, and mean the same."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from handmade import by_user, dataset

import winnowrec as wr
from winnowrec.core.errors import DataError, WinnowWarning
from winnowrec.data import Role, synthetic
from winnowrec.recommender.edge.inputs import Inputs

pytestmark = pytest.mark.filterwarnings("ignore:.*came by updates")

SHOP = pd.DataFrame(
    [
        (user, item, event, f"2024-03-{day:02}", 100 + day)
        for day, (user, item, event) in enumerate(
            map(str.split, ["u a buy", "u b view", "v a buy", "v b buy", "w b buy", "w c buy"]), 13
        )
    ],
    columns=["who", "code", "event", "date", "item"],
)


def fit(data, name):
    return wr.model(name).fit(data)


@pytest.fixture(scope="module")
def shop():
    data = wr.Dataset(
        SHOP, social={"user": ["u"], "friend": ["v"]}, user_col="who", item_col="code"
    )
    return fit(data, "itemknn")


def events_of(model, history):
    return Inputs(model, {}).audience(None, history, None)[1].history


def test_a_plain_list_is_in_order_and_happened_just_now(shop):
    events = events_of(shop, {"new": ["c", "a", "b"]})
    assert shop.items.take(events.item[np.argsort(events.column("order"))]).tolist() == [*"cab"]
    assert (events.time == pd.Timestamp("2024-03-18").timestamp()).all()
    assert {shop.reading["event_types"][n] for n in events.column("event")} == {"buy"}


def test_records_carry_times_types_and_ratings(shop):
    records = [{"item": "a", "time": "2024-04-01", "event": "view"}, {"item": "b", "rating": -1}]
    events = events_of(shop, {"new": records})
    assert events.column("role").tolist() == [Role.INTEREST, Role.REJECTED]
    assert (events.time == pd.Timestamp("2024-04-01").timestamp()).all()
    assert set(by_user(shop.recommend(history={"new": records}))["new"]) == {"a", "c"}
    for record, message in (({"item": "a", "when": 1}, "not 'when'"), ({"time": 1}, "no item")):
        with pytest.raises(DataError, match=message):
            shop.recommend(history={"new": [record]})


@pytest.mark.parametrize("friends", [None, {"new": ["v"]}])
@pytest.mark.parametrize("repeats", [False, True])
def test_a_user_who_only_rejected_is_never_offered_that(shop, friends, repeats):
    history = {"new": [{"item": "b", "event": "dislike"}, {"item": "a", "event": "impression"}]}
    for model, given in ((shop, history), (shop.update(history), None)):
        lists = model.recommend("new", history=given, friends=friends, repeats=repeats)
        assert set(lists["item"]) == {"a", "c"}
        assert set(lists["source"]) == {"friends" if friends else "popular"}


def test_updates_and_histories_use_the_columns_of_the_fit(shop, cli, tmp_path):
    shop.save(tmp_path / "m")
    (tmp_path / "new.csv").write_text("item,code,who,event,date\n999,c,new,buy,2024-03-20\n")
    result = cli("update", tmp_path / "m", tmp_path / "new.csv", "--out", tmp_path / "n")
    assert result.status == 0 and "code" in result.err
    assert wr.load(tmp_path / "n").items.labels.tolist() == [*"abc"]
    assert set(shop.recommend(history=tmp_path / "new.csv")["item"]) == {"a", "b"}
    assert by_user(shop.recommend("u", deny=pd.DataFrame({"code": ["b"]}))) == {"u": ["c"]}


def test_the_rating_rule_of_the_fit_holds():
    rows = {"user": [*"uuvvw"], "item": [*"ababc"], "rating": [5, 4, 5, 5, 4]}
    model = fit(wr.Dataset(rows, min_rating=4), "itemknn")
    new = {"user": ["n", "n"], "item": ["a", "b"], "rating": [5, 1]}
    assert model.update(new).graphs.seen.nnz == 6
    assert by_user(model.recommend(history=new)) == {"n": ["c"]}


def test_rows_without_a_time_are_the_latest_and_are_added_once(shop):
    once = shop.update({"new": ["a", "c"], "u": ["a"]})
    assert len(once.graphs.events) == len(shop.graphs.events) + 3
    assert not np.isnan(once.graphs.events.time).any()
    assert len(once.update({"new": ["a", "c"], "u": ["a"]}).graphs.events) == len(
        once.graphs.events
    )


@pytest.mark.filterwarnings("ignore:.*get popular items")
def test_visitors_get_what_is_popular_now():
    rows = [(f"u{n}", "old" if n < 30 else "hot", n) for n in range(40)]
    model = fit(wr.Dataset(pd.DataFrame(rows, columns=["user", "item", "timestamp"])), "ridge")
    assert by_user(model.recommend(history={"new": []})) == {"new": ["hot", "old"]}


@pytest.mark.parametrize("name", ["auto", "ridge", "itemknn"])
def test_with_no_evidence_lists_follow_popularity(name):
    sizes = {"d": 2, "b": 9, "a": 5, "c": 12}
    data = dataset({f"{item}{n}": item for item, size in sizes.items() for n in range(size)})
    with warnings.catch_warnings(action="ignore"):
        model = fit(data, name)
    lists = by_user(model.recommend(["d0", "b0"], history={"new": ["a"]}))
    assert lists == {"d0": [*"cba"], "b0": [*"cad"], "new": [*"cbd"]}


def test_nobody_is_recommended_to_themselves():
    follows = {"p1": "p2 p3 p9", "p2": "p1 p3", "p3": "p1 p2 p4", "p4": "p3"}
    model = fit(dataset(follows), "ridge")
    lists = model.recommend([*follows], history={"p9": ["p2"]}, repeats=True)
    assert len(lists) == 20 and (lists["user"] != lists["item"]).all()


@pytest.mark.parametrize("people", [False, True])
def test_numbered_items_are_the_users_only_if_the_pairs_say_so(people):
    random = np.random.default_rng(0)
    pairs = pd.DataFrame(random.integers(100, size=(900, 2)), columns=["user", "item"])
    pairs = pairs.query("user != item") if people else pairs
    lists = fit(wr.Dataset(pairs), "popular").recommend(k=100)
    assert (lists["user"] == lists["item"]).any() != people


def test_ids_that_a_spreadsheet_changed_are_not_new_ids(tmp_path):
    made = synthetic(30, 20, 200, 0).events
    numbered = pd.DataFrame({name: pd.factorize(made[name])[0] for name in ("user", "item")})
    model = fit(wr.Dataset(numbered), "itemknn")
    Path(tmp_path / "deny.txt").write_text("3.0\n")
    with warnings.catch_warnings(action="ignore"):
        lists = model.recommend("1.0", 20, deny=tmp_path / "deny.txt", repeats=True)
        assert set(lists["user"]) == {1} and set(lists["item"]) == set(numbered["item"]) - {3}
        assert 3 not in set(model.recommend(1, 20, deny={"1.0": ["3.0"]}, repeats=True)["item"])
        assert model.rank({"1.0": ["3.0"]})[["user", "item"]].to_numpy().tolist() == [[1, 3]]
        grown = model.update({"1.0": ["3.0"]}, items={"item": ["3.0"], "tag": ["x"]})
        assert (len(grown.users), len(grown.items)) == (len(model.users), len(model.items))
        assert 3 not in grown.forget(item="3.0").update({1: ["3.0", 3]}).items.take(
            range(len(model.items) - 1)
        )
    with pytest.warns(WinnowWarning, match="'guest' is text"):
        model.update({"guest": [3]})


def test_an_update_discounts_a_campaign_unless_it_is_trusted():
    clean = wr.Dataset(synthetic().events)
    noisy = wr.inject_noise(clean, "push-popular", 0.02, seed=0).data
    fakes = noisy.users.labels.difference(clean.users.labels)
    model = fit(clean, "popular").update(noisy, trust=fakes[:1])
    assert set(model.users.labels[model.graphs.discounted]) == set(fakes[1:])
    assert model.update(trust=fakes).graphs.discounted is None
