import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_array

import winnowrec as wr
from winnowrec.data import Interactions
from winnowrec.models.auto.blend import Share
from winnowrec.models.auto.choice import choose
from winnowrec.models.auto.model import Plan
from winnowrec.models.auto.notes import verdict
from winnowrec.recommender import Factors, Scorer
from winnowrec.training import Fold, Run
from winnowrec.training.validation import Validation


def test_each_community_gets_its_own_items_and_popularity_is_reported():
    rng, rows = np.random.default_rng(0), []
    for user in range(20):
        shelf = [f"{'ab'[user // 10]}{n}" for n in rng.choice(8, 5, replace=False)]
        rows += [(f"u{user}", item) for item in [*shelf, "milk"]]
    train, test = wr.Dataset(pd.DataFrame(rows, columns=["user", "item"])).split(0.2, by="user")
    fitted = wr.Auto().fit(train)
    lists = fitted.recommend(k=3).query("item != 'milk'")
    own = lists["user"].str[1:].astype(int).floordiv(10).map({0: "a", 1: "b"})
    assert (lists["item"].str[0] == own).all()
    result = wr.evaluate(fitted, test, 3)
    assert result["coverage@3"] > result.popular["coverage@3"]
    assert result["popularity@3"] > 0
    assert result["ndcg@3"] > result.popular["ndcg@3"]


def test_it_reports_its_candidates_and_is_no_worse_than_ridge(small_data):
    info = wr.Auto(dim=16).fit(small_data).info
    assert set(info["candidates"]) == {"ridge", "dcdsr", "popularity", "friends' items"}
    assert info["validation"]["score"] >= info["candidates"]["ridge"]
    notes = " ".join(info["notes"])
    assert all(word in notes for word in ("Chose", "popularity", "friendships", "denoising"))


def test_without_ties_its_graph_model_is_rocse(small_data):
    info = wr.Auto(dim=16, epochs=2).fit(small_data.without_social()).info
    assert set(info["candidates"]) == {"ridge", "rocse", "popularity"}
    assert "friendships" not in " ".join(info["notes"])


def test_a_graph_member_is_stored_in_16_bits_and_scores_as_it_did(small_data):
    graph, fold, run = wr.DCDSR(dim=16, epochs=2), Fold.whole(small_data), Run(torch.device("cpu"))
    with torch.no_grad():
        (whole,) = graph.learn(fold, run).parts
        (narrow,) = Plan({"dcdsr": graph}, {"dcdsr": Share([1.0], [0.0], 1.0)}).learn(fold, run)
    assert np.array_equal(narrow.items, narrow.items.astype(np.float16))
    scores = [part.user_vectors(fold.everyone) @ part.items.T for part in (narrow, whole)]
    np.testing.assert_allclose(*scores, atol=2e-3 * np.abs(scores[1]).max())


def test_a_spent_budget_leaves_ridge_and_says_so(small_data):
    info = wr.Auto(budget=1e-6).fit(small_data).info
    assert "dcdsr" not in info["candidates"]
    assert "Left out dcdsr" in " ".join(info["notes"])


def test_a_graph_model_that_would_not_fit_in_memory_is_left_out(small_data, monkeypatch):
    monkeypatch.setattr("winnowrec.models.auto.model.available_memory", lambda: 1000)
    assert "of memory" in " ".join(wr.Auto().fit(small_data).info["notes"])


def test_an_interrupted_fit_resumes_to_the_same_model(small_data, tmp_path, monkeypatch):
    monkeypatch.setattr("winnowrec.training.loop.snapshots._OVERHEAD", np.inf)
    model, epochs = wr.Auto(dim=8, epochs=3), []

    def interrupt(row):
        epochs.append(row)
        if len(epochs) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(small_data, checkpoint=tmp_path, callback=interrupt)
    resumed = model.fit(small_data, checkpoint=tmp_path, resume=True)
    assert resumed.recommend().equals(model.fit(small_data).recommend())


def halves_of_a_taste():
    """Held-out items follow the sum of two members' scores; a third member is noise."""
    rng = np.random.default_rng(0)
    tables = {
        name: [rng.normal(size=(n, 4)).astype(np.float32) for n in (400, 300)] for name in "abc"
    }
    truth = sum(tables[name][0] @ tables[name][1].T for name in "ab")
    seen = rng.random((400, 300)) < 0.05
    held = (truth + rng.gumbel(size=truth.shape) > np.quantile(truth, 0.995)) & ~seen
    validation = Validation(
        Scorer([], Interactions.from_matrix(csr_array(seen))), csr_array(held * 1.0)
    )
    sizes = {"a": 1, "b": 100, "c": 1}
    members = {n: [Factors(items=i * sizes[n], own=u)] for n, (u, i) in tables.items()}
    return members, validation


@torch.no_grad()
def test_the_blend_finds_the_weights_that_made_the_data():
    members, validation = halves_of_a_taste()
    alone = {name: validation.per_user(parts) for name, parts in members.items()}
    choice = choose(members, alone, validation, 0)
    at_usual_size = {
        name: s.weights[0] * 15 ** -s.activity_powers[0] for name, s in choice.blend.items()
    }
    assert 100 * at_usual_size["b"] / at_usual_size["a"] == pytest.approx(1, abs=0.3)
    assert "c" not in choice.blend or choice.blend["c"].influence < 0.08
    assert choice.ndcg.mean() > 1.3 * max(ndcg.mean() for ndcg in alone.values())


def test_a_verdict_needs_a_clear_difference():
    rng = np.random.default_rng(0)
    base, jitter = rng.random(500), rng.normal(0, 0.1, 500)
    jitter -= jitter.mean()
    words = [verdict(base + jitter + shift, base).split(" (")[0] for shift in (0.02, 0.001, -0.02)]
    assert words == ["helped", "made no clear difference", "hurt"]
