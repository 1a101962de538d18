import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from literal import all_scores, events, listed, ties

import winnowrec as wr
from winnowrec.data import Dataset
from winnowrec.training import Fold, Run
from winnowrec.training.loop.trainer import Trainer
from winnowrec.training.validation import METRIC

QUICK = {"dim": 8, "epochs": 2, "validation": 0}


@pytest.mark.parametrize("denoiser", ["out-of-fold", "paper"])
@pytest.mark.parametrize("seed", [0, 1])
def test_ties_need_not_match_the_users_of_a_fold(denoiser, seed):
    follows = ties("u1>u2", "u1>u2", "u2>ghost", "u1>u1")
    data = Dataset(events(u1="abc", u2="bcd", u3="ade"), follows, directed=True)
    report = data.report
    assert (report.social.duplicate, report.social.self_link, report.social_only_users) == (1, 1, 1)
    assert "directed" in "".join(report.lines())
    for fold in data.split(0.5, by="user", seed=seed):
        fitted = wr.DCDSR(denoiser=denoiser, **QUICK).fit(fold)
        assert fitted.graphs.social.shape == (len(fold.users), len(fold.users))
        assert np.isfinite(all_scores(fitted)).all()
        assert np.ptp(all_scores(fitted)[fitted.users.find(["u3"])]) > 0


def test_a_user_with_every_item_does_not_hang_the_sampler():
    with pytest.warns(wr.WinnowWarning, match="1 user has every item"):
        fitted = wr.LightGCN(**QUICK).fit(events(u1="abc", u2="a"))
    assert listed(fitted, "u1") == []
    assert sorted(listed(fitted, "u2")) == ["b", "c"]


def test_nothing_to_rank_at_all():
    with pytest.warns(wr.WinnowWarning, match="2 users have every item"):
        fitted = wr.RocSE(**QUICK).fit(events(u1="ab", u2="ab"))
    assert fitted.recommend().empty


@pytest.mark.parametrize(
    "model",
    [
        wr.SimGCL(),
        wr.RocSE(),
        wr.DCDSR(),
        wr.RocSE(denoiser="paper", threshold=1),
        wr.DCDSR(denoiser="paper", beta_s=1, beta_r=1, sigma=0.01),
    ],
    ids=["simgcl", "rocse", "dcdsr", "rocse-keeps-nothing", "dcdsr-keeps-nothing"],
)
def test_a_tiny_temperature_and_emptied_graphs_stay_finite(model):
    data = Dataset(events(u1="ab", u2="bc", u3="d"), ties("u1>u2", "u2>u3"))
    fitted = model.fit(data, temperature=0.001, **QUICK)
    assert np.isfinite(fitted.history.to_numpy(float)).all()
    assert np.isfinite(all_scores(fitted)).all()
    if "denoiser" in model.model_fields_set:
        assert not fitted.history.filter(like="_kept").iloc[0].any()


@pytest.mark.parametrize("batch_size", [None, 10**6])  # with one step, only the scores show it
def test_divergence_is_a_named_error(small_data, batch_size):
    model = wr.BPR(dim=8, epochs=1, validation=0, learning_rate=1e30, batch_size=batch_size)
    with pytest.raises(wr.DivergedError, match="learning_rate below"):
        model.fit(small_data)


def test_a_loss_stuck_at_ln_2_gets_a_warning(small_data):
    model = wr.LightGCN(dim=8, epochs=3, validation=0)
    with pytest.warns(wr.WinnowWarning, match="ln 2"):
        model.fit(small_data, start="random", learning_rate=1e-7)
    with warnings.catch_warnings(action="error", category=wr.WinnowWarning):
        model.fit(small_data)


def test_without_a_holdout_exactly_the_given_epochs_run():
    fitted = wr.LightGCN(dim=8, epochs=7, validation=0).fit(events(u1="ab", u2="bc"))
    assert (listed(fitted, "u1"), listed(fitted, "u2")) == (["c"], ["a"])
    assert fitted.info["validation"] is None
    assert fitted.history["epoch"].tolist() == list(range(1, 8))
    assert METRIC not in fitted.history


def test_test_rows_change_nothing_but_the_test_metrics(small_files):
    train, test = (pd.read_csv(small_files / name) for name in ("events.csv", "test.csv"))
    fits, results = [], []
    for rows in (test[::2], test[1::2]):
        data = Dataset(pd.concat([train, rows]))
        known = data.interactions.column("row") <= len(train)
        fits.append(wr.LightGCN(dim=8, epochs=3).fit(data.select(known)))
        results.append(wr.evaluate(fits[-1], data.select(~known)))
    assert fits[0].info == fits[1].info
    assert np.array_equal(*map(all_scores, fits))
    assert results[0].metrics != results[1].metrics


def test_the_best_epoch_is_trained_again_on_all_rows(small_data):
    rows = []
    fitted = wr.LightGCN(dim=8, epochs=4).fit(small_data, callback=rows.append)
    best = int(fitted.history[METRIC].idxmax()) + 1
    assert fitted.info["settings"]["epochs"] == best
    assert fitted.info["validation"]["score"] == fitted.history[METRIC].max()
    assert [row["stage"] for row in rows] == ["validation"] * 4 + ["final"] * best
    plain = wr.LightGCN(dim=8, epochs=best, validation=0).fit(small_data)
    assert np.array_equal(all_scores(fitted), all_scores(plain))


def test_validation_ranks_as_the_saved_model_would(small_data):
    fold = Fold.split(small_data, 0.2)
    assert fold.matrix.multiply(fold.held).nnz == 0
    tuned = wr.LightGCN(dim=8, epochs=2).tune(fold, Run())
    assert tuned.score == pytest.approx(fold.validation.score(tuned.parts), abs=1e-4)


def scripted(monkeypatch, curve):
    scores = iter(curve)
    monkeypatch.setattr(Trainer, "_validate", lambda *_: float(next(scores)))


def test_stopping_survives_a_dip(small_data, monkeypatch):
    """The shape of DCDSR's curve from a random start: 17 epochs below a false peak."""
    curve = np.interp(range(1, 200), [1, 4, 16, 21, 40], [0.1, 0.138, 0.124, 0.139, 0.174])
    model = wr.BPR(dim=2, start="random", batch_size=10**6)
    scripted(monkeypatch, curve)
    patient = model.fit(small_data)
    assert patient.info["settings"]["epochs"] == 40
    assert len(patient.history) < 100
    scripted(monkeypatch, curve)
    hasty = model.fit(small_data, patience=10)
    assert (hasty.info["settings"]["epochs"], len(hasty.history)) == (4, 14)


def test_a_deadline_ends_the_search_after_an_epoch(small_data):
    tuned = wr.BPR(dim=2).tune(Fold.split(small_data, 0.1), Run(deadline=0))
    assert tuned.model.epochs == len(tuned.history) == 1


def test_what_cannot_fit_is_refused_before_training(small_data, monkeypatch):
    monkeypatch.setattr("winnowrec.core.memory.available_memory", lambda: 10**7)
    rows = []
    with pytest.raises(wr.TooLargeError, match=r"10 MB is free.*--set dim="):
        wr.DCDSR(dim=4096).fit(small_data, callback=rows.append)
    assert not rows
    wr.DCDSR(**QUICK).fit(small_data, callback=rows.append)
    assert rows


def test_a_fit_leaves_the_callers_torch_state_alone(small_data):
    model, state = wr.LightGCN(**QUICK), torch.get_rng_state()
    plain = model.fit(small_data)
    with torch.inference_mode():
        assert np.array_equal(all_scores(model.fit(small_data)), all_scores(plain))
    assert torch.equal(state, torch.get_rng_state())
    assert torch.is_grad_enabled()


@pytest.mark.parametrize(
    ("curve", "epochs"),
    [
        ([0.05, 0.2, 0.3, 0.4], 1),  # hopeless from the start
        ([0.09, 0.091, 0.2, 0.3], 2),  # rising too slowly
        ([0.085, 0.09, 0.095, 0.11], 4),  # on course
        ([0.11, 0.08, 0.07, 0.06], 4),  # it has reached the target, so only patience stops it
    ],
)
def test_the_search_gives_up_when_it_is_not_on_course(curve, epochs, small_data, monkeypatch):
    scripted(monkeypatch, curve)
    tuned = wr.BPR(dim=2, epochs=4).tune(Fold.split(small_data, 0.1), Run(target=0.1))
    assert len(tuned.history) == epochs
    assert tuned.score == max(curve[:epochs])


@pytest.mark.parametrize("model", [wr.DCDSR, wr.RocSE])
def test_only_the_ratios_of_edge_weights_count(model, small_data):
    fold = Fold.whole(small_data)
    weights = np.random.default_rng(0).choice(np.float32([0, 2**-40, 0.5, 1]), fold.matrix.nnz)
    plain, weighted, scaled = (
        model(dim=8, epochs=1).learn(fold if given is None else fold.times(given), Run()).parts[0]
        for given in (None, weights, weights / 1024)
    )
    assert np.array_equal(weighted.items, scaled.items)
    assert not np.allclose(weighted.items, plain.items, atol=0.01)
    assert np.abs(weighted.inputs).max() < 3 * np.abs(plain.inputs).max()
