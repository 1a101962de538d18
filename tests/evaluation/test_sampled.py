import numpy as np
import pandas as pd
import pytest

from winnowrec.core.errors import SettingsError
from winnowrec.data import Dataset, synthetic
from winnowrec.evaluation import evaluate, evaluate_sampled
from winnowrec.evaluation.sampled import _draw_others
from winnowrec.recommender import Bias, Graphs, Recommender, Scorer


def by_values(train, values):
    scorer = Scorer([Bias(values=np.array(values, np.float32))], Graphs(train.events))
    return Recommender(train.users, train.items, scorer, {})


def table(**items):
    rows = [(user, item) for user, own in items.items() for item in own]
    return Dataset(pd.DataFrame(rows, columns=["user", "item"]))


def test_the_three_forms_of_recall():
    model = by_values(table(ann="a", bo="a", rest="bcdefg"), [9, 6, 5, 4, 3, 2, 1])
    result = evaluate_sampled(model, table(ann="bdfg", bo="bcde"), k=3)  # lists are b, c, d
    assert result.per_user["sampled_recall@3"].tolist() == [2 / 4, 3 / 4]
    assert result.per_user["sampled_capped_recall@3"].tolist() == [2 / 3, 1]
    assert result.per_user["sampled_floored_recall@3"].tolist() == [0, 1]
    assert result["sampled_ndcg@3"] == pytest.approx((1.5 / (1.5 + 1 / np.log2(3)) + 1) / 2)


def test_ties_count_against_a_test_item():
    model = by_values(table(ann="a", rest="bcde"), [1] * 5)
    assert evaluate_sampled(model, table(ann="b"), k=9)["sampled_mrr@9"] == 1 / 4
    assert evaluate_sampled(model, table(ann="b"), k=9, negatives=1)["sampled_mrr@9"] == 1 / 2


def test_with_every_item_sampled_it_is_full_ranking():
    train, test = Dataset(synthetic(80, 120, 1500, 0).events).split()
    model = by_values(train, np.random.default_rng(0).permutation(len(train.items)))
    full = evaluate(model, test, [1, 10]).per_user
    everything = evaluate_sampled(model, test, [1, 10], negatives=500).per_user
    pd.testing.assert_frame_equal(
        everything.rename(columns=lambda name: name.removeprefix("sampled_"))[full.columns], full
    )
    few = [evaluate_sampled(model, test, 10, negatives=20, seed=seed) for seed in (0, 0, 1)]
    assert few[0].metrics == few[1].metrics != few[2].metrics
    assert (few[0].per_user["sampled_recall@10"] >= full["recall@10"]).all()
    with pytest.raises(SettingsError, match="negatives"):
        evaluate_sampled(model, test, negatives=0)


def test_sampled_items_are_distinct_free_and_even():
    rng, taken = np.random.default_rng(0), np.array([0, 3, 4, 9])
    draws = np.array([_draw_others(taken, 10, 3, rng) for _ in range(1000)])
    assert all(len(set(draw)) == 3 for draw in draws)
    counts = np.bincount(draws.ravel(), minlength=10)
    assert not counts[taken].any()
    assert np.abs(np.delete(counts, taken) - 500).max() < 60
