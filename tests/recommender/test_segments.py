"""A users table, and the lists of visitors who are known only by their attributes."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import winnowrec as wr
from winnowrec.core.errors import DataError, SettingsError
from winnowrec.data.pairs import Pairs
from winnowrec.live import Live
from winnowrec.recommender.lists.segments import lifts
from winnowrec.server import schemas
from winnowrec.server.answers import Answers

pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")
LANDS = ["Spain", "France", "Italy"]


def tables(seed=0):
    """Each land has 30 items of its own, and users over 50 also like ten others. Hats say nothing.

    The last six users have no events.
    """
    random, count = np.random.default_rng(seed), 306
    users = pd.DataFrame({"user": [f"u{n}" for n in range(count)], "country": LANDS * 102})
    users["age"], users["hat"] = random.integers(20, 80, count), random.choice([*"abc"], count)
    users["name"] = [f"Person {n} Surname{n}" for n in range(count)]
    rows = []
    for user, land, age in users.iloc[:300, :3].itertuples(index=False):
        rows += [(user, f"{land}{n}") for n in random.choice(30, 8, False)]
        rows += [(user, f"old{n}") for n in random.choice(10, 4 * (age > 50), False)]
    events = pd.DataFrame(rows, columns=["user", "item"]).sample(frac=1, random_state=seed)
    return events.assign(timestamp=1_700_000_000 + 600 * np.arange(len(events))), users


EVENTS, USERS = tables()


def fitted(events=EVENTS, users=USERS, **keywords):
    return wr.fit(events, users=users, model="itemknn", validation=0, defend=False, **keywords)


@pytest.fixture(scope="module")
def model():
    return fitted()


def kinds(lists):
    return set(lists["item"].str.rstrip("0123456789"))


@pytest.mark.parametrize("timed", [True, False])
def test_only_the_columns_that_help_held_out_users_count(timed):
    model = fitted(EVENTS if timed else EVENTS[["user", "item"]])
    assert "country" in model.info["segments"]
    assert not {"hat", "name"} & model.info["segments"].keys()
    lists = model.recommend(attributes={"country": "FRANCE", "age": 23}, k=8)
    assert (kinds(lists), set(lists["source"])) == ({"France"}, {"segment"})


@pytest.mark.parametrize("seed", range(3))
def test_a_table_that_says_nothing_changes_no_list(seed):
    shuffled = USERS.assign(user=np.random.default_rng(seed).permutation(USERS["user"]))
    model, plain = fitted(users=shuffled), fitted(users=None)
    assert model.info["segments"] == {}
    lists = model.recommend(["u0", "u301"], attributes="country=Spain")
    pd.testing.assert_frame_equal(lists, plain.recommend(["u0", "u301"]))


def test_lifts_are_those_of_the_dense_formula():
    random = np.random.default_rng(0)
    members, likes = random.random((40, 3)) < 0.3, random.random((40, 9)).round()
    found = members.T @ likes
    expected = np.outer(found.sum(axis=1), likes.sum(axis=0)) / likes.sum()
    own = lifts(csr_array(members, dtype=np.float32), csr_array(likes)).toarray()
    np.testing.assert_allclose(own, (found + 0.5) / (expected + 0.5) - 1, atol=1e-6)


def test_stored_and_given_attributes_agree_and_known_users_keep_their_lists(model):
    row = USERS.iloc[301].drop("user").to_dict()
    stored, given = model.recommend("u301"), model.recommend("new", attributes=row)
    pd.testing.assert_frame_equal(stored.drop(columns="user"), given.drop(columns="user"))
    moved = model.recommend("u301", 5, attributes=["country=Italy", "age=21"])
    assert kinds(moved) == {"Italy"}
    pd.testing.assert_frame_equal(model.recommend(), fitted(users=None).recommend())
    mixed = model.recommend(["u0", "u301", "nobody"]).groupby("user", sort=False)["source"].first()
    assert mixed.tolist() == ["model", "segment", "popular"]


def test_a_number_that_no_user_has_joins_the_nearest_range():
    model = fitted(EVENTS[["user", "item"]], USERS[["user", "age"]])
    old, young = (model.recommend(attributes={"age": age}, k=5) for age in (104.5, 3))
    assert kinds(old) == {"old"} and "old" not in kinds(young)
    pd.testing.assert_frame_equal(old, model.recommend(attributes="age=79", k=5))
    with pytest.warns(wr.WinnowWarning, match="unknown.*age=young"):
        model.recommend(attributes="age=young")


def test_explain_and_rank_give_the_score_of_the_list(model):
    top = model.recommend("new", 3, attributes="country=Spain")
    why = model.explain("new", top["item"][0], attributes="country=Spain")
    assert (why.source, why.reasons[0].id) == ("segment", "country=Spain")
    assert why.score == pytest.approx(top["score"][0], rel=1e-5)
    ranked = model.rank({"new": top["item"][::-1]}, attributes="country=Spain")
    pd.testing.assert_frame_equal(ranked, top, check_dtype=False)


def test_a_rare_value_gives_nobody_away():
    users = USERS.copy()
    users.loc[[0, 3], "country"] = "Andorra"
    lists = fitted(users=users[["user", "country"]]).recommend(attributes="country=Andorra")
    assert set(lists["source"]) == {"popular"}
    users.loc[range(0, 60, 3), "country"] = [f"Isle{n}" for n in range(20)]
    lists = fitted(users=users[["user", "country"]]).recommend(attributes="country=Isle7", k=5)
    assert (kinds(lists), set(lists["source"])) == ({"Spain"}, {"segment"})


def test_bad_attributes_are_named(model):
    with pytest.raises(SettingsError, match=r"no column 'contry'\. Did you mean 'country'"):
        model.recommend(attributes="contry=Spain")
    with pytest.raises(SettingsError, match="COLUMN=VALUE"):
        model.recommend(attributes="Spain")
    with pytest.raises(SettingsError, match="--users"):
        fitted(users=None).recommend(attributes="country=Spain")
    with pytest.warns(wr.WinnowWarning, match="1 of 1 attributes are unknown.*country=Spian"):
        lists = model.recommend(attributes="country=Spian")
    assert set(lists["source"]) == {"popular"}
    with pytest.raises(DataError, match="found no user column"):
        fitted(users=USERS.rename(columns={"user": "who"}))


def test_update_adds_a_table_or_changes_its_rows(model):
    late = fitted(users=None).update(users=USERS)
    pd.testing.assert_frame_equal(late.recommend("u301"), model.recommend("u301"))
    rows = {"user": ["u301", "u302", "zoe"], "Country": ["Spain", None, "Italy"], "age": [None] * 3}
    changed = model.update(users=rows)
    lists = [changed.recommend(user, 5) for user in rows["user"]]
    assert [kinds(lists[0]), lists[1]["source"][0], kinds(lists[2])] == [
        {"Spain"},
        "popular",
        {"Italy"},
    ]
    pd.testing.assert_frame_equal(changed.recommend("u303"), model.recommend("u303"))


def test_forgotten_attributes_stay_out_of_every_file(model, tmp_path, cli):
    def holds(one):
        return (one.user_table.ids.find(["u0", "u301", "u1"]) >= 0).tolist()

    live = tmp_path / "live"
    model.save(live)
    assert wr.promote(fitted(EVENTS[1:]), live, force=True)
    wr.load(live).forget(["u0", "u301"]).save(live)
    assert holds(wr.load(live)) == holds(wr.load(live).update(users=USERS)) == [False, False, True]
    assert holds(wr.rollback(live)) == [False, False, True]
    assert wr.promote(model, live, force=True) and holds(wr.load(live)) == [False, False, True]
    EVENTS.to_csv(tmp_path / "events.csv", index=False)
    USERS.to_csv(tmp_path / "users.csv", index=False)
    fit = "fit", tmp_path / "events.csv", "--model", "popular", "--out", live
    assert "by 'country'" in cli(*fit, "--users", tmp_path / "users.csv").out
    assert holds(wr.load(live)) == [False, False, True]
    listed = cli("recommend", live, "--attributes", "country=Italy", "--attributes", "age=20").out
    assert listed.count(",Italy") == listed.count(",segment") == 10
    refused = wr.promote(fitted(users=None), live)
    assert [check.name for check in refused.checks if not check.passed] == ["users table"]


def test_the_table_may_be_in_a_database_and_have_a_column_of_stocks_name(model, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        table = USERS.rename(columns={"user": "CustomerID", "country": "available"})
        table.to_sql("people", connection, index=False)
    other = fitted(users=f"sqlite:///{tmp_path}/shop.db?table=people")
    assert other.private
    pd.testing.assert_frame_equal(other.recommend("u301"), model.recommend("u301"))


def test_the_server_and_the_live_model_give_the_same_lists(model):
    asked = [{"user": "u301"}, {"attributes": "country=Italy"}, {"user": "u0"}, {"user": "x"}]
    requests = [schemas.ListRequest(**one) for one in asked]
    live = Live(model)
    for served in (model, live.model):
        answers = [one.answer for one in Answers(served, 0).recommend(requests)]
        assert [answer["unknown"] for answer in answers] == [{}, {}, {}, {"user": 1}]
        for one, answer in zip(asked, answers, strict=True):
            lists = model.recommend(one.get("user"), attributes=one.get("attributes"))
            assert [entry["item"] for entry in answer["items"]] == lists["item"].tolist()
    live.add(Pairs.of(["u301"], ["Spain3"]))
    live.renew()
    answers = [one.answer for one in Answers(live.model, 0).recommend(requests[:2])]
    assert [answer["source"] for answer in answers] == ["model", "segment"]


def test_a_backtest_scores_new_users_by_their_segments():
    events = EVENTS.sort_values("user").assign(timestamp=np.sort(EVENTS["timestamp"]))
    model = wr.model("popular", validation=0, defend=False)
    plain, told = (
        wr.backtest(events, model=model, periods=1, users=users).summary for users in (None, USERS)
    )
    assert told["ndcg@20"].max() > 1.5 * plain["ndcg@20"].max()
