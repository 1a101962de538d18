import numpy as np
import pandas as pd
import pytest
from scipy import stats

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.core.significance import holm, paired_test, paired_tests
from winnowrec.data import Dataset
from winnowrec.evaluation import compare, evaluate
from winnowrec.recommender import Bias, Graphs, Recommender, Scorer

TRAIN = Dataset(pd.DataFrame({"user": ["u1", "u2", "u3", "v", "v"], "item": [*"aaabc"]}))


def scored(values, users=("u1", "u2", "u3")):
    scorer = Scorer([Bias(values=np.array(values, np.float32))], Graphs(TRAIN.events))
    test = Dataset(pd.DataFrame({"user": users, "item": "b"}))
    return evaluate(Recommender(TRAIN.users, TRAIN.items, scorer, {}), test, k=1)


def test_per_user_scores_give_a_paired_test():
    always, never = scored([0, 2, 1]), scored([0, 1, 2])
    for result in (always, never):
        assert len(result.per_user) == 3
        assert result.per_user["hit_rate@1"].mean() == result["hit_rate@1"]
    assert (compare(always, never)["difference"] == 1).all()
    assert (compare(never, always)["difference"] == -1).all()
    assert compare(always, never, "ndcg@1").loc["ndcg@1", "p"] == 0.25  # three coin tosses
    assert compare(always, always)[["difference", "p"]].drop_duplicates().values.tolist() == [
        [0, 1]
    ]


def test_results_that_cannot_be_paired_are_refused():
    with pytest.raises(DataError, match="different users"):
        compare(scored([0, 2, 1]), scored([0, 2, 1], ["u1", "u2"]))
    with pytest.raises(SettingsError, match="coverage@1"):
        compare(scored([0, 2, 1]), scored([0, 2, 1]), "coverage@1")
    with pytest.raises(DataError, match="finite"):
        paired_test([0.1, np.nan])


@pytest.mark.parametrize("users", [2, 7, 500])
def test_the_test_and_interval_match_scipy(users):
    first, second = np.random.default_rng(users).random((2, users))
    ours, theirs = paired_test(first - second, 0.9), stats.ttest_rel(first, second)
    assert (ours.p, ours.low, ours.high) == pytest.approx(
        (theirs.pvalue, *theirs.confidence_interval(0.9))
    )


def test_one_user_proves_nothing():
    assert paired_test([0.5]) == (0.5, -np.inf, np.inf, 1, 1)


def test_holm_on_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])
    assert holm([0.7, 0.9]).tolist() == [1, 1]


def test_a_family_of_null_tests_rarely_finds_anything():
    families = np.random.default_rng(0).normal(size=(200, 10, 30))
    corrected = [paired_tests(dict(enumerate(family))).values() for family in families]
    assert np.mean([any(test.p < 0.05 for test in tests) for tests in corrected]) < 0.09
    assert np.mean([any(t.low > 0 or t.high < 0 for t in tests) for tests in corrected]) < 0.09
    assert np.mean([any(paired_test(row).p < 0.05 for row in f) for f in families]) > 0.3
