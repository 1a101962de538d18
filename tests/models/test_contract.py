import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

import winnowrec as wr
from winnowrec import testing
from winnowrec.models.bpr import BPRNetwork
from winnowrec.models.registry import MODELS
from winnowrec.recommender import Bias
from winnowrec.training import Fitted, Model

CONTRACTED = {name: (name, {}) for name in MODELS} | {"gdmsr-mhcn": ("gdmsr", {"backbone": "mhcn"})}


@pytest.fixture(autouse=True)
def _a_checkpoint_every_epoch(monkeypatch):
    monkeypatch.setattr("winnowrec.training.loop.snapshots._OVERHEAD", np.inf)


@pytest.mark.parametrize(
    ("label", "check"),
    [
        pytest.param(label, check, id=f"{label}-{check.__name__}")
        for label, check in itertools.product(CONTRACTED, testing.CHECKS)
        if (label, check) != ("popular", testing.learns_communities)
    ],
)
def test_every_model_keeps_the_contract(label, check):
    name, settings = CONTRACTED[label]
    check(wr.model(name, **settings))


@pytest.mark.parametrize("name", MODELS)
def test_a_social_model_suggests_one_that_needs_no_ties(name):
    model = wr.model(name)
    assert model.name == name
    assert not (model.needs_social and wr.model(model.without_social).needs_social)


def bpr_with(**methods):
    broken = type("Broken", (BPRNetwork,), methods)

    class Broken(wr.BPR):
        def network(self, graph):
            return broken(self, graph)

    return Broken()


def biased_by(values):
    class Biased(Model):
        name = "biased"

        def learn(self, fold, run):
            return Fitted(self, [Bias(values=values(fold).astype(np.float32))])

    return Biased()


def learns_nothing(self, batch):
    return {"nothing": 0 * self.table.sum()}


def counts_outside_a_buffer(self, batch):
    self.steps = getattr(self, "steps", 0) + 1
    return {"ranking": self.steps * self.ranking_loss(self.table, batch)}


def divides_by_degree(self):
    degrees = [self.graph.interactions.row_sums(), self.graph.interactions.column_sums()]
    return self.table / torch.cat(degrees)[:, None]


def needs_a_tie(self, batch):
    return {"ranking": self.graph.social.values.max() * self.ranking_loss(self.table, batch)}


class DropsCheckpoints(Model):
    name = "drops-checkpoints"

    def learn(self, fold, run):
        inner = wr.BPR(dim=4, epochs=4).learn(fold, replace(run, checkpoints=None))
        return Fitted(self, inner.parts)


class RoundsItsCheckpoint(Model):
    name = "rounds-its-checkpoint"

    def learn(self, fold, run):
        values, stage = np.sqrt(fold.matrix.sum(axis=0)), f"rows-{fold.matrix.nnz}"
        if run.checkpoints and (saved := run.checkpoints.read(stage)):
            values = saved[1]["values"]
        elif run.checkpoints:
            run.checkpoints.write(stage, {}, {"values": values.round()})
        return Fitted(self, [Bias(values=values)])


class Misspelt(wr.BPR):
    search_space = {"dim": [8, 0]}


@pytest.mark.parametrize(
    ("check", "model", "message"),
    [
        (testing.check_model, wr.Popular(), "on plain communities"),
        (testing.learns_communities, bpr_with(loss=learns_nothing), "on plain communities"),
        (
            testing.repeats_with_the_same_seed,
            biased_by(lambda fold: np.random.default_rng().random(fold.matrix.shape[1])),
            "one seed differ",
        ),
        (testing.resumes_exactly, bpr_with(loss=counts_outside_a_buffer), "buffers"),
        (testing.resumes_exactly, DropsCheckpoints(), "starts again"),
        (testing.resumes_exactly, RoundsItsCheckpoint(), "differs from an unbroken one"),
        (testing.copes_with_isolated_nodes, bpr_with(encode=divides_by_degree), "isolated"),
        (testing.fits_tiny_data, bpr_with(loss=needs_a_tie), "self-links"),
        (
            testing.knows_if_it_needs_ties,
            biased_by(lambda fold: (fold.social @ fold.matrix).sum(axis=0)),
            "no social table",
        ),
        (testing.accepts_its_search_space, Misspelt(), "dim=0"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_broken_model_is_caught(check, model, message):
    with pytest.raises((AssertionError, wr.SettingsError), match=message):
        check(model)
