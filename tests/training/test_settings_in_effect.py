"""A setting has its effect, or the fit says that it has none."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from literal import all_scores

import winnowrec as wr
from winnowrec.ops.propagation import Propagation
from winnowrec.settings import config_names, read_config
from winnowrec.testing import communities
from winnowrec.training import Fold, Run, edge_scores
from winnowrec.training.loop.trainer import Trainer

QUICK = {"dim": 4, "epochs": 1, "batch_size": 300, "validation": 0}


@pytest.fixture(scope="module")
def data():
    return communities()[0]


def from_config(name):
    settings = read_config(name)
    del settings["ratings"]
    return wr.model(settings.pop("model"), **settings)


@pytest.mark.parametrize(
    ("name", "switch", "idle", "cause"),
    [
        ("dcdsr", {}, {"sigma": 0.01}, "denoiser=out-of-fold"),
        ("dcdsr", {"ablation": "sd"}, {"beta_s": 1.0, "denoiser": "paper"}, "ablation=sd"),
        ("dcdsr", {"ablation": "rd"}, {"beta_r": 1.0, "lambda_item": 3.0}, "ablation=rd"),
        ("dcdsr", {"ablation": "ed"}, {"epsilon": 1.0, "lambda_social": 3.0}, "ablation=ed"),
        ("rocse", {"ablation": "soft-only"}, {"threshold": 1.0}, "ablation=soft-only"),
        ("rocse", {"ablation": "no-contrast"}, {"contrast": 3.0}, "ablation=no-contrast"),
        ("simgcl", {"contrast": 0}, {"temperature": 3.0}, "contrast=0"),
        ("bpr", {"start": "random"}, {"start_scale": 3.0}, "start=random"),
        ("bpr", {"regularization": 0}, {"penalize": "table"}, "regularization=0"),
        ("bpr", {}, {"patience": 1}, "validation=0"),
    ],
)
def test_a_setting_that_changes_nothing_says_so(name, switch, idle, cause, data):
    model = wr.model(name, **QUICK, **switch)
    with warnings.catch_warnings(action="error", category=wr.WinnowWarning):
        plain = model.fit(data)
    with pytest.warns(wr.WinnowWarning) as caught:
        given = model.fit(data, **idle)
    wanted = {f"The setting {k}={v} has no effect with {cause}." for k, v in idle.items()}
    assert {str(warning.message) for warning in caught} == wanted
    assert np.array_equal(all_scores(given), all_scores(plain))


@pytest.mark.parametrize("name", config_names())
def test_every_setting_of_a_shipped_config_has_an_effect(name, data):
    assert not from_config(name).unused(Fold.whole(data)).keys() & read_config(name).keys()


@pytest.mark.parametrize("name", ["rocse-paper", "dcdsr-yelp"])
def test_the_papers_configs_contrast_their_whole_batch(name):
    count = np.arange(5000)
    pairs = {"user": count, "item": count % 4500}
    fold = Fold.whole(wr.Dataset(pd.DataFrame(pairs)))
    model = from_config(name).replace(dim=2)
    batch = Trainer(model, fold, Run(), "final").batches.draw()[0]
    assert len(batch) == len(batch.distinct_users) == model.batch_size
    assert set(batch.distinct_items.tolist()) == set(batch.positives.tolist())


@pytest.mark.parametrize("name", ["lightgcn", "dcdsr", "dsl", "dcrec"])
@pytest.mark.parametrize(("precision", "dtype"), [(16, torch.bfloat16), (32, torch.float32)])
def test_precision_reaches_every_propagation(name, precision, dtype, data, monkeypatch):
    monkeypatch.setattr("winnowrec.ops.propagation.NARROW_FROM", 0)
    step, seen = Propagation.step, set()

    def watched(self, table):
        seen.add((layer := step(self, table)).dtype)
        return layer

    monkeypatch.setattr(Propagation, "step", watched)
    wr.model(name, precision=precision, **QUICK).fit(data)
    assert seen == {dtype}


@pytest.mark.parametrize("name", ["dcdsr", "s2mhcn", "ridge", "auto"])
def test_the_callers_default_dtype_and_autocast_change_nothing(name, data):
    model = wr.model(name, **({} if name == "ridge" else {"dim": 4, "epochs": 1}))
    plain = model.fit(data)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            fitted = model.fit(data)
            scores = edge_scores(wr.RocSE(denoiser="paper", **QUICK), data)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert np.array_equal(all_scores(fitted), all_scores(plain))
    assert scores.dtype == np.float32
