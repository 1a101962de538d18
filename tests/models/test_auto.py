import re
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import winnowrec as wr
from winnowrec.models.auto import candidates, choice
from winnowrec.models.auto.members import POPULARITY, Member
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


def test_it_reports_its_candidates_and_is_no_worse_than_ridge(small_data, monkeypatch):
    monkeypatch.setattr(candidates, "_TARGET", 0)  # By some seeds the graph model would give up.
    info = wr.Auto(dim=16, validation_by="user").fit(small_data).info
    assert set(info["candidates"]) == {"ridge", "dcdsr"}
    assert info["validation"]["score"] >= max(info["candidates"].values())
    notes = " ".join(info["notes"])
    assert re.search(r"The friendships (helped|hurt|made no clear difference) \(0\.\d+ with", notes)
    assert "no time" not in notes


@pytest.mark.parametrize("by", ["time", "order", "user"])
def test_a_blend_that_validates_below_a_member_gives_way_to_it(small_data, by, monkeypatch):
    """Only the blend's final weights are spoiled, so its cross-fitted score still looks good."""

    def spoiled(*arguments):
        blend, ndcg = choice.known_users_blend(*arguments)
        return choice.Choice([replace(share, weights=-share.weights) for share in blend], ndcg + 1)

    monkeypatch.setattr("winnowrec.models.auto.model.known_users_blend", spoiled)
    model, fold = wr.Auto(budget=1e-6), Fold.split(small_data, 0.1, by)
    tuned = model.tune(fold, Run())
    assert len(tuned.report["blend"]) == 1
    assert tuned.score == pytest.approx(fold.validation.score(tuned.parts), abs=1e-3)
    assert tuned.score >= tuned.report["candidates"]["ridge"]
    assert (tuned.refit(fold, Run()).visitors is not None) == (tuned.visitor_score is not None)


def test_popularity_stands_alone_if_it_validates_best(small_data):
    fold = Fold.split(small_data, 0.1)
    period = choice.Period(fold, {POPULARITY: POPULARITY.learn(fold, Run())})
    nothing = np.zeros(len(fold.validation.users))
    blend, ndcg = choice.blend_or_member(period, None, {Member("poor"): nothing})
    assert [share.slot.member for share in blend] == [POPULARITY]
    assert ndcg.mean() == pytest.approx(fold.validation.score(period.parts(blend)))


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
    ridge = candidates.Candidate.of(wr.Ridge().learn(fold, Run()), fold)
    for device, entered in (("cpu", False), ("cuda", True)):
        run = Run(torch.device(device), deadline=time.monotonic() + 100)
        assert bool(candidates.tuned_graph(graph, ridge, fold, run)[0]) == entered


def test_a_spent_budget_leaves_ridge_and_says_so(small_data):
    info = wr.Auto(budget=1e-6).fit(small_data).info
    assert "dcdsr" not in info["candidates"]
    assert "Left out dcdsr" in " ".join(info["notes"])


def test_a_graph_model_that_would_not_fit_in_memory_is_left_out(small_data, monkeypatch):
    monkeypatch.setattr("winnowrec.models.auto.candidates.available_memory", lambda: 1000)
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
    unbroken, later = [], []
    wanted = model.fit(small_data, callback=unbroken.append)
    resumed = model.fit(small_data, checkpoint=tmp_path, resume=True, callback=later.append)
    assert [row["loss"] for row in later] == [row["loss"] for row in unbroken[4:]]
    assert resumed.recommend().equals(wanted.recommend())


def test_a_verdict_needs_a_clear_difference():
    rng = np.random.default_rng(0)
    base, jitter = rng.random(500), rng.normal(0, 0.1, 500)
    jitter -= jitter.mean()
    words = [verdict(base + jitter + shift, base).split(" (")[0] for shift in (0.02, 0.001, -0.02)]
    assert words == ["helped", "made no clear difference", "hurt"]
