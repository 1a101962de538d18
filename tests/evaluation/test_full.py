import ir_measures
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from literal import events, listed, ties

import winnowrec as wr
from winnowrec.core.metrics import ranking_metrics
from winnowrec.data import Dataset
from winnowrec.recommender import Bias, Factors, Graphs, Recommender, Scorer

OUTSIDE = {
    "recall": ir_measures.R,
    "ndcg": ir_measures.nDCG,
    "precision": ir_measures.P,
    "hit_rate": ir_measures.Success,
    "mrr": ir_measures.RR,
    "map": ir_measures.AP,
}


def with_part(data, part):
    return Recommender(
        data.users, data.items, Scorer([part], Graphs(data.events)), {"model": "given"}
    )


def alphabetical(table, social=None):
    data = Dataset(table, social)
    return with_part(data, Bias(values=-np.arange(len(data.items), dtype=np.float32)))


@pytest.fixture(scope="module")
def random_model(small_data):
    rng = np.random.default_rng(0)
    users, items = (rng.normal(size=(n, 8)).astype(np.float32) for n in small_data.matrix.shape)
    return with_part(small_data, Factors(items=items, own=users))


@pytest.fixture(scope="module")
def result(random_model, small_files):
    return wr.evaluate(random_model, small_files / "test.csv", [1, 5, 20, 500])


def test_every_users_metrics_agree_with_ir_measures(random_model, small_files, result):
    scorer, users, items = random_model.scorer, random_model.users, random_model.items
    scores, unseen = (
        scorer.parts[0].own @ scorer.parts[0].items.T,
        scorer.graphs.seen.toarray() == 0,
    )
    run = {
        user: dict(zip(items.labels[unseen[n]], scores[n, unseen[n]].tolist(), strict=True))
        for n, user in enumerate(users.labels)
    }
    test = pd.read_csv(small_files / "test.csv")
    test = test[test["item"].isin(items.labels) & test["user"].isin(users.labels[~unseen.all(1)])]
    truth = {user: dict.fromkeys(rows["item"], 1) for user, rows in test.groupby("user")}
    names = {m @ k: f"{name}@{k}" for name, m in OUTSIDE.items() for k in (1, 5, 20, 500)}
    ours, theirs = result.per_user.set_index("user"), list(ir_measures.iter_calc(names, truth, run))
    assert len(theirs) == len(names) * len(ours) > 2000
    for metric in theirs:
        assert ours.at[metric.query_id, names[metric.measure]] == pytest.approx(metric.value)
    for measure, mean in ir_measures.calc_aggregate(names, truth, run).items():
        assert result[names[measure]] == pytest.approx(mean)


def test_coverage_and_popularity_describe_the_lists(random_model, small_data, result):
    lists = random_model.recommend(result.per_user["user"].tolist(), k=5)
    shares = small_data.to_frame()["item"].value_counts() / len(small_data.users)
    assert result["coverage@5"] == pytest.approx(lists["item"].nunique() / len(small_data.items))
    assert result["popularity@5"] == pytest.approx(lists["item"].map(shares).mean())


def test_blocks_change_nothing(random_model, small_files, result, monkeypatch):
    monkeypatch.setattr("winnowrec.evaluation.full._BLOCK_ENTRIES", 1000)
    again = wr.evaluate(random_model, small_files / "test.csv", [500, 1, 5, 20, 5], baseline=False)
    assert again.metrics == pytest.approx(result.metrics)
    assert not again.popular


def test_the_baseline_is_the_popular_model(small_data, small_files, result):
    popular = wr.evaluate(wr.Popular().fit(small_data), small_files / "test.csv", [1, 5, 20, 500])
    assert popular.metrics == result.popular
    assert popular.per_user["user"].equals(result.per_user["user"])


def test_unseen_users_and_items_are_counted():
    model = alphabetical(events(u1="a", u2="ab"), ties("u1>ghost"))
    result = wr.evaluate(model, events(u1="ab", u2="z", u9="a", ghost="a"))
    assert result.rows == {"warm": 1, "unseen_item": 1, "unseen_user": 2, "in_training": 1}
    assert result.per_user["user"].tolist() == ["u1"]
    assert "1 warm, 1 with an unseen item, 2 with an unseen user" in repr(result)
    assert "Metrics cover the warm rows" in repr(result)


def test_a_list_longer_than_the_catalogue_is_not_padded():
    model = alphabetical(events(u1="ab", u2="c"))
    result = wr.evaluate(model, events(u1="c"), 10)
    assert listed(model, "u1") == ["c"]
    assert (result["recall@10"], result["ndcg@10"], result["precision@10"]) == (1, 1, 0.1)


def test_a_worked_example():
    model = alphabetical(events(u1="z", u2="z", other="abcxy"))
    result = wr.evaluate(model, events(u1="acxy", u2="b"), 3)
    wanted = {"precision": 0.5, "recall": 0.75, "ndcg": 0.6674, "hit_rate": 1, "mrr": 0.75}
    wanted |= {"map": ((1 + 2 / 3) / 4 + 1 / 2) / 2, "coverage": 0.5}
    assert {name: result[f"{name}@3"] for name in wanted} == pytest.approx(wanted, abs=5e-5)


@given(st.lists(st.booleans(), min_size=2, max_size=12), st.integers(1, 5), st.integers(1, 15))
def test_metrics_are_bounded_and_reward_earlier_hits(hits, missed, k):
    both = np.array([hits, sorted(hits, reverse=True)])
    for values in ranking_metrics(both, both.sum(1) + missed, k).values():
        assert 0 <= values[0] <= values[1] + 1e-12 <= 1 + 1e-9


@pytest.mark.parametrize("groups", [1, 4, 10_000, [10, 5, 9999]])
def test_groups_by_activity_average_to_the_whole(result, groups):
    table = result.by_activity(groups)
    assert table["users"].sum() == len(result.per_user)
    means = np.average(table[["ndcg@20", "popular_ndcg@20"]], axis=0, weights=table["users"])
    assert means == pytest.approx([result["ndcg@20"], result.popular["ndcg@20"]])


def test_groups_by_activity_end_at_their_limits():
    model = alphabetical(events(u1="z", u2="yz", u3="xyz", other="ab"))
    table = wr.evaluate(model, events(u1="a", u2="b", u3="a"), 1).by_activity([2])
    assert table[["train_items", "users", "recall@1"]].to_numpy().tolist() == [
        ["1-2", 2, 0.5],
        ["3", 1, 1.0],
    ]


@pytest.mark.parametrize("k", [0, -1, [], 2.5, "10", 10**30])
def test_a_bad_k_is_refused(k):
    with pytest.raises(wr.SettingsError, match="k must be"):
        wr.evaluate(alphabetical(events(u1="a", u2="b")), events(u1="b"), k)


def test_what_cannot_be_scored_is_refused():
    train = events(u1="a", u2="b")
    with pytest.raises(wr.DataError, match="2 already in training"):
        wr.evaluate(alphabetical(train), train)
    with pytest.raises(wr.SettingsError, match="what `fit` returns"):
        wr.evaluate(wr.Popular(), train)
