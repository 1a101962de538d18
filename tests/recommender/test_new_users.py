import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from handmade import assemble, by_user, communities, cooccurrence, dataset, every_part, spectral

import winnowrec as wr
from winnowrec.core.errors import DataError, NotSupportedError, WinnowWarning
from winnowrec.recommender import Bias, Factors, Graphs, Recommender, Scorer

pytestmark = pytest.mark.filterwarnings("error::winnowrec.core.errors.WinnowWarning")


def sources(frame):
    return dict(zip(frame["user"], frame["source"], strict=True))


@pytest.fixture
def model():
    data = communities()
    return assemble(data, [spectral(data)])


@pytest.mark.parametrize("name", ["bpr", "lightgcn", "dcdsr", "rocse"])
def test_new_users_are_served_from_history_friends_or_popularity(name, tmp_path):
    model = wr.model(name, dim=8, epochs=15, validation=0).fit(communities())
    model.save(tmp_path / "before")
    with pytest.warns(WinnowWarning, match="1 of 4 users are new.*'n3'"):
        found = model.recommend(
            "n3", 3, history={"n1": ["a", "b"], "n4": ["y"]}, friends={"n2": ["u0"], "n4": ["v0"]}
        )
    lists = by_user(found)
    assert lists["n1"][0] == "c"
    assert sorted(lists["n2"]) == ["a", "b", "c"]
    assert lists["n3"] == ["x", "a", "b"]
    assert sorted(lists["n4"][:2]) == ["x", "z"]
    assert sources(found) == {
        "n3": "popular",
        "n1": "history",
        "n2": "friends",
        "n4": "history+friends",
    }
    model.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_a_known_users_history_under_a_new_name_gets_their_list():
    data = communities()
    model = assemble(data, [spectral(data), cooccurrence(data).scaled(0.5, 0.3)])
    known, new = model.recommend("u1"), model.recommend(history={"twin": ["b", "a", "a"]})
    assert new[["item", "rank", "score"]].equals(known[["item", "rank", "score"]])


def test_a_known_users_new_events_join_their_own(model):
    found = model.recommend(history={"u1": ["x"]})
    assert sorted(found["item"]) == ["c", "y", "z"]
    assert set(found["source"]) == {"history"}


def test_known_users_with_no_interactions(model):
    found = model.recommend(k=3)
    assert {user: source for user, source in sources(found).items() if source != "model"} == {
        "lurker": "friends",
        "p": "popular",
        "q": "popular",
    }
    assert sorted(by_user(found)["lurker"]) == ["a", "b", "c"]
    assert found["user"].unique().tolist() == model.users.labels.tolist()


def test_friends_with_no_items_lead_on_to_theirs_or_to_popularity(model):
    found = model.recommend(k=3, friends={"near": ["lurker"], "far": ["p"]})
    assert sources(found) == {"near": "friends", "far": "popular"}
    assert sorted(by_user(found)["near"]) == ["a", "b", "c"]


def test_the_friends_rule_matches_its_dense_equation():
    model = every_part()
    seen, social = model.graphs.seen.toarray(), model.graphs.social.toarray()
    first = np.zeros(len(seen))
    first[model.users.find(["u3", "u4"])] = 1 / 2
    walk = first + 6 / np.sqrt(2) * first @ (social / social.sum(axis=1, keepdims=True).clip(1))
    walk /= np.sqrt(1 + social.sum(axis=1))
    wanted = walk / walk.sum() @ seen + 0.05 * seen.mean(axis=0)
    found = model.recommend(k=40, friends={"new": ["u3", "u4"]})
    assert np.allclose(found["score"], wanted[model.items.find(found["item"])], atol=1e-6)


@pytest.mark.parametrize("telling", [True, False])
def test_friends_count_only_as_far_as_they_tell_of_taste(telling):
    random, appeal = np.random.default_rng(0), 1 / np.arange(5, 105)
    tastes = np.repeat(np.arange(4), 75)
    items = random.choice(100, (300, 10), p=appeal / appeal.sum()) + 100 * tastes[:, None] * telling
    histories = {f"u{n}": " ".join(map(str, row)) for n, row in enumerate(items)}
    ties = [f"u{n} u{75 * taste + random.integers(75)}" for n, taste in enumerate(tastes)]
    data = dataset(histories, ties)
    prior = assemble(data, [cooccurrence(data)]).router.prior
    assert prior <= 3 if telling else prior >= 10


def test_friends_work_for_a_model_fitted_without_ties():
    data = communities().without_social()
    found = assemble(data, [spectral(data)]).recommend(k=2, friends={"new": ["v2"]})
    assert by_user(found) == {"new": ["x", "z"]}


def test_friends_tip_a_short_history_in_any_units(model):
    for weight in (1e-4, 1, 1e4):
        scorer = Scorer([model.scorer.parts[0].scaled(weight)], Graphs(model.graphs.events))
        scaled = Recommender(model.users, model.items, scorer, {})
        history = {"m": ["x"], "n": ["x"]}
        found = scaled.recommend(k=2, history=history, friends={"m": ["v1"], "n": ["v2"]})
        assert by_user(found) == {"m": ["y", "z"], "n": ["z", "y"]}


@pytest.mark.parametrize("directed", [False, True])
def test_a_reversed_tie_counts_only_if_ties_are_mutual(directed):
    data = dataset({"u1": "a b", "u2": "b c"}, ["u1 u2"], directed=directed)
    model = assemble(data, [cooccurrence(data)])
    with pytest.warns(WinnowWarning):
        found = model.recommend("new", friends={"u1": ["new"]})
    assert sources(found)["new"] == ("popular" if directed else "friends")


def test_unknown_ids_are_counted(model):
    with pytest.warns(WinnowWarning) as caught:
        found = model.recommend(
            history={"n": ["a", "gone", "lost"]},
            friends={"n": ["ghost"]},
            allow=["b", "c", "nothing"],
            deny=["nil"],
        )
    assert sorted(found["item"]) == ["b", "c"]
    assert [str(w.message).partition(" are unknown")[0] for w in caught] == [
        "2 of 3 items in the history",
        "1 of 1 friends",
        "1 of 3 items in the allow list",
        "1 of 1 items in the deny list",
    ]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_any_table_gives_the_same_lists(model, table):
    wanted = model.recommend(history={"n": ["a", "b"]})
    assert model.recommend(history=table({"user": ["n", "n"], "item": ["a", "b"]})).equals(wanted)


@pytest.mark.parametrize("users", [pd.Series, pl.Series, pa.array, np.array, tuple, iter])
def test_any_sequence_names_users(model, users):
    assert model.recommend(users(["v1", "u1", "v1"])).equals(model.recommend(["v1", "u1"]))


def test_a_disliked_item_is_no_history(model):
    rated = pd.DataFrame({"user": "n", "item": ["a", "x"], "rating": [5, 1]})
    expected = model.recommend(history={"n": "a"}, deny=["x"])
    assert model.recommend(history=rated, min_rating=4).equals(expected)


@pytest.mark.parametrize("user", [[None], [float("nan")], [""], [["u1"]], 1.5])
def test_what_is_no_id_is_refused(model, user):
    with pytest.raises(DataError, match="is not an id"):
        model.recommend(user)


def test_integer_ids_stay_integers_until_a_new_one_is_text():
    data = wr.Dataset(pd.DataFrame({"user": [1, 1, 2, 2], "item": [10, 20, 20, 30]}))
    model = assemble(data, [cooccurrence(data)])
    assert by_user(model.recommend("1", history={9: [10, "20"]})) == {1: [30], 9: [30]}
    assert by_user(model.recommend(1, history={"009": [10, 20]})) == {"1": [30], "009": [30]}


def test_a_model_with_only_trained_vectors_says_what_it_cannot_do():
    data = communities()
    items = spectral(data).items
    model = assemble(data, [Factors(items=items, own=data.matrix @ items)])
    with pytest.raises(NotSupportedError, match="cannot recommend from a history"):
        model.recommend_blocks(history={"n": ["a"]})
    with pytest.raises(NotSupportedError, match="cannot be updated"):
        model.update({"n": ["a"]})
    assert sources(model.recommend("u1", friends={"n": ["u0"]})) == {"u1": "model", "n": "friends"}


def test_a_model_that_ignores_history_does_not_claim_it():
    data = communities()
    model = assemble(data, [Bias(values=data.matrix.sum(axis=0))])
    found = model.recommend(history={"n": ["x"]})
    assert set(found["source"]) == {"popular"}
    assert "x" not in set(found["item"])
