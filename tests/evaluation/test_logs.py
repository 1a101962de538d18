"""Evaluation on logs: new users, goals, repeats and the baselines that need them."""

import json

import numpy as np
import pandas as pd
import pytest
from literal import events

import winnowrec as wr
from winnowrec.evaluation import compare
from winnowrec.evaluation.baselines import baselines
from winnowrec.recommender.lists.request import Request


def log(text):
    """`"u1:a:buy u2:b:view"` as events, a minute apart."""
    table = pd.DataFrame([row.split(":") for row in text.split()])
    table.columns = ["user", "item", "event"][: table.shape[1]]
    return table.assign(timestamp=1_700_000_000 + 60 * np.arange(len(table)))


def plain_ndcg(model, past, future, k, repeats):
    """Each user's NDCG, from `recommend` and sets."""
    had, scores = past.groupby("user")["item"].agg(set), {}
    lists = model.recommend(future["user"].unique().tolist(), k, repeats=repeats)
    for user, items in future.groupby("user")["item"].agg(set).items():
        relevant = (items & set(past["item"])) - (set() if repeats else had.get(user, set()))
        if relevant:
            listed = lists["item"][lists["user"] == user]
            gain = sum(1 / np.log2(n + 2) for n, item in enumerate(listed) if item in relevant)
            scores[user] = gain / sum(1 / np.log2(n + 2) for n in range(min(k, len(relevant))))
    return pd.Series(scores)


@pytest.fixture(scope="module")
def shop():
    table = wr.synthetic(150, 120, 2500, 0, drift=True).events
    again = table[1900:2100].assign(timestamp=table["timestamp"].max())
    past, future = table[:2100], pd.concat([table[2100:], again])
    return past, future, wr.model("itemknn", validation=0).fit(past)


@pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")
@pytest.mark.parametrize("repeats", [False, True])
def test_every_group_is_scored_on_the_lists_that_recommend_gives(shop, repeats):
    past, future, model = shop
    plain = plain_ndcg(model, past, future, 10, repeats)
    result, known = wr.evaluate(model, future, 10, repeats=repeats), plain.index.isin(past["user"])
    for found, wanted in [(result, known), (result.new_users, ~known), (result.everyone, ...)]:
        scores = found.per_user.set_index("user")["ndcg@10"]
        assert scores.to_dict() == pytest.approx(plain[wanted].to_dict())
        assert found["ndcg@10"] == pytest.approx(plain[wanted].mean())
    assert result.by_group()["users"].tolist() == [known.sum(), (~known).sum(), len(plain)]
    assert ("own_items" in result.baselines) == repeats


@pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")
@pytest.mark.parametrize("timed", [True, False])
def test_rows_that_an_update_brought_are_no_test(timed):
    columns = ["user", "item", "timestamp"][: 2 + timed]
    rows = log("u:a u:a u:b v:a v:c  u:a v:b  u:b v:c")[columns]
    model = wr.Popular(validation=0).fit(rows[:5])
    assert wr.evaluate(model, rows[5:], repeats=True).rows["warm"] == 4
    counts = wr.evaluate(model.update(rows[5:7]), rows[5:], repeats=True).rows
    assert (counts["warm"], counts["in_training"]) == (2, 2)
    with pytest.raises(wr.DataError, match="4 already in training"):
        wr.evaluate(model.update(rows[5:]), rows[5:], repeats=True)


def test_a_view_that_the_model_has_does_not_hide_the_purchase_that_follows():
    rows = log("u:a:buy v:a:buy v:b:buy u:b:view u:b:buy")
    assert wr.evaluate(wr.Popular(validation=0).fit(rows[:4]), rows[3:]).rows["warm"] == 1


def test_a_retired_item_is_no_miss():
    model = wr.Popular(validation=0).fit(log("u:a v:a v:b v:c"))
    model = model.update(items={"item": ["c"], "available": ["no"]})
    result = wr.evaluate(model, events(u="bc"), 5)
    assert (result["recall@5"], result.rows["unavailable"], result.rows["in_training"]) == (1, 1, 0)
    assert "1 not available" in result.note()


def test_popular_lately_wins_on_drifting_data(shop):
    everyone = wr.evaluate(shop[2], shop[1], 10).everyone
    lately, popular = (everyone.baselines[name] for name in ("popular_lately", "popular"))
    assert compare(lately, popular, "ndcg@10")["low"].item() > 0


def test_without_times_or_new_users_there_is_one_baseline_and_one_group():
    result = wr.evaluate(wr.Popular().fit(events(u1="a", u2="b")), events(u1="b"))
    assert (list(result.baselines), result.new_users) == (["popular"], None)
    assert result.everyone is result


def test_only_the_goal_counts_and_a_viewed_item_may():
    past = log("u1:a:buy u1:b:cart u1:c:dislike u2:a:buy u2:c:buy u2:d:buy u2:b:view u3:d:buy")
    model = wr.Popular(validation=0).fit(past)
    result = wr.evaluate(model, log("u1:a:buy u1:b:buy u1:c:buy u1:d:view u3:a:view"), 1)
    assert result.rows == {"warm": 1, "unseen_item": 0, "unseen_user": 0, "in_training": 2}
    assert result.baselines["own_items"]["ndcg@1"] == 1
    with pytest.raises(wr.DataError, match="goal"):
        wr.evaluate(model, log("u1:d:view"))


def test_own_items_go_by_count_and_recency_and_then_popular_lately():
    model = wr.Popular(validation=0).fit(log("u:old " + "v:w " * 20 + "u:two u:two u:one v:z v:z"))
    request = Request(model.audience_at(model.users.find(["u"])), 4, repeats=True)
    lists = baselines(model, True)["own_items"](request)
    assert model.items.take(lists.item).tolist() == ["two", "one", "old", "z"]


def test_the_test_table_is_read_by_the_rules_of_the_fit(cli, tmp_path):
    columns = ["user", "product", "sku", "rating"]
    past = pd.DataFrame([[1, 7, "a", 5], [2, 8, "b", 5], [2, 9, "c", 4]], columns=columns)
    pd.DataFrame([[1, 10, "b", 5], [1, 11, "c", 1], [3, 12, "a", 4]], columns=columns).to_csv(
        tmp_path / "test.csv", index=False
    )
    model = wr.Popular().fit(wr.Dataset(past, item_col="sku", min_rating=4))
    model.save(tmp_path / "m")
    assert wr.evaluate(model, tmp_path / "test.csv").rows["warm"] == 1
    found = json.loads(cli("evaluate", tmp_path / "m", tmp_path / "test.csv", "--json").out)
    assert (found["rows"]["warm"], found["new_users"]["users"]) == (1, 1)
    assert found["everyone"]["popular"]["recall@10"] == 1
    assert "everyone" in cli("evaluate", tmp_path / "m", tmp_path / "test.csv").out


def test_an_evaluation_displays_in_a_notebook(shop):
    result = wr.evaluate(shop[2], shop[1], 10)
    for group in (result, result.everyone):
        assert f"<td>{group['ndcg@10']:.4f}</td>" in result._repr_html_()
