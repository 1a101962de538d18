import re
import time

import numpy as np
import pandas as pd
import pytest
import torch

import winnowrec as wr
from winnowrec.models.auto.contest import Contest
from winnowrec.models.auto.notes import verdict
from winnowrec.recommender import Factors
from winnowrec.training import Cost, Fold, Run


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
    info = wr.Auto(dim=16, validation_by="user").fit(small_data).info
    assert set(info["candidates"]) == {"ridge", "dcdsr"}
    assert info["validation"]["score"] >= 0.97 * info["candidates"]["ridge"]
    notes = " ".join(info["notes"])
    assert re.search(r"The friendships (helped|hurt|made no clear difference) \(0\.\d+ with", notes)
    assert re.search(r"in dcdsr the denoising (helped|hurt|made no clear difference) \(", notes)
    assert "no time" not in notes


def test_without_ties_its_graph_model_is_rocse(small_data):
    info = wr.Auto(dim=16, epochs=2).fit(small_data.without_social()).info
    assert set(info["candidates"]) == {"ridge", "rocse"}
    assert "friendships" not in " ".join(info["notes"])


def test_its_vectors_are_stored_in_16_bits(small_data):
    parts = [p for p in wr.Auto(dim=16).fit(small_data).scorer.parts if isinstance(p, Factors)]
    assert parts and all(np.array_equal(p.items, p.items.astype(np.float16)) for p in parts)


def test_a_full_gpu_leaves_ridge(small_data, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(wr.DCDSR, "tune", full)
    info = wr.Auto().fit(small_data).info
    assert set(info["candidates"]) == {"ridge"}
    assert "Left out dcdsr. CUDA out of memory." in info["notes"]


def test_a_graph_model_is_not_judged_by_its_cpu_time_on_a_gpu(small_data, monkeypatch):
    fold, graph = Fold.split(small_data, 0.1), wr.DCDSR()
    monkeypatch.setattr(wr.DCDSR, "cost", lambda *_: Cost(0, 1e9))
    monkeypatch.setattr(wr.DCDSR, "tune", lambda *_: wr.Ridge().learn(fold, Run()))
    monkeypatch.setattr(Contest, "_compare_denoising", lambda *_: None)
    for device, entered in (("cpu", False), ("cuda", True)):
        contest = Contest(fold, Run(torch.device(device), deadline=time.monotonic() + 100))
        contest.enter_ridge(wr.Ridge(), 0)
        contest.enter_graph(graph)
        assert ("dcdsr" in contest.entries) == entered


def test_a_spent_budget_leaves_ridge_and_says_so(small_data):
    info = wr.Auto(budget=1e-6).fit(small_data).info
    assert "dcdsr" not in info["candidates"]
    assert "Left out dcdsr" in " ".join(info["notes"])


def test_a_graph_model_that_would_not_fit_in_memory_is_left_out(small_data, monkeypatch):
    monkeypatch.setattr("winnowrec.models.auto.contest.available_memory", lambda: 1000)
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


def test_a_verdict_needs_a_clear_difference():
    rng = np.random.default_rng(0)
    base, jitter = rng.random(500), rng.normal(0, 0.1, 500)
    jitter -= jitter.mean()
    words = [verdict(base + jitter + shift, base).split(" (")[0] for shift in (0.02, 0.001, -0.02)]
    assert words == ["helped", "made no clear difference", "hurt"]
