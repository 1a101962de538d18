"""The blend that is trained is the sum of parts that is served, and its loss is as documented."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_array

import winnowrec as wr
from winnowrec.data import Interactions, synthetic
from winnowrec.models.auto import descent
from winnowrec.models.auto.blend import influences
from winnowrec.models.auto.choice import Period, known_users_blend
from winnowrec.models.auto.examples import examples
from winnowrec.models.auto.members import REPEATS, Member, counted_members
from winnowrec.recommender import Factors, Scorer
from winnowrec.training import Fold, Run
from winnowrec.training.validation import Validation


@pytest.fixture(scope="module")
def shaken():
    """A blender with every kind of member and random weights, and what it was made from."""
    made, rng = synthetic(60, 400, 1500, 200), np.random.default_rng(0)
    events = pd.concat([made.events, made.events.sample(500, random_state=0)])[["user", "item"]]
    events["timestamp"] = rng.integers(10**9, 2 * 10**9, len(events))
    events["event"] = rng.choice(["buy", "view", "return"], len(events), p=[0.6, 0.3, 0.1])
    events["rating"] = np.where(events["event"] == "buy", rng.integers(1, 6, len(events)), np.nan)
    fold = Fold.split(wr.Dataset(events, made.social, items=made.items), 0.1, "time")
    ridge = list(wr.Ridge(rank=4, neighbours=20).learn(fold, Run()).parts)
    members = {Member("ridge"): ridge, **counted_members(fold, Run())}
    period = Period(fold, members | {REPEATS: REPEATS.learn(fold, Run())})
    validation, slots = Validation(fold.graphs, fold.held, repeats=True), period.slots()
    found = examples(validation, period.members, slots, period.features, [(ridge, 30)])
    blender, random = descent.Blender(found, slots, True), torch.Generator()
    for change in blender.parameters():
        change.data.normal_(0, 0.2, generator=random.manual_seed(change.numel()))
    return blender, found, period, validation


def test_the_served_parts_give_the_scores_that_were_trained(shaken):
    blender, found, period, validation = shaken
    assert len(period.members) == 7
    filled = found.log_counts.isfinite().numpy()
    for trained, part in zip(
        blender(found).detach().unbind(1), period.parts(blender.blend(found)), strict=True
    ):
        scores = Scorer([part], validation.graphs).scores(validation.query)
        served = np.take_along_axis(scores, found.items.numpy(), 1)[filled]
        assert served.any()
        np.testing.assert_allclose(served, trained.numpy()[filled], atol=2e-4 * abs(served).max())


def test_the_loss_and_its_gradients_equal_a_plain_version(shaken):
    blender, found, *_ = shaken
    weights, levels, powers, trend, (steepness, sharpness) = blender.values()
    total = 0
    for user in range(len(found)):
        scales = (found.features[user].T @ trend.T + powers @ found.users[user] + levels).exp()
        scores = (found.scores[user].T * weights * scales[:, blender.slot_of]).sum(dim=1)
        odds = (sharpness * torch.asinh(steepness * scores)).exp()
        chances = odds / (odds * found.log_counts[user].exp()).sum()
        total += found.evidence[user] * found.targets[user] @ (1 - chances**blender.q)
    plain, fast = (
        total * np.exp(5 * blender.q) / blender.q / found.evidence.sum(),
        blender.loss(found, torch.arange(len(found))),
    )
    torch.testing.assert_close(fast, plain)
    gradients = [torch.autograd.grad(loss, list(blender.parameters())) for loss in (fast, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_the_drawn_items_stand_for_all_those_outside_the_shortlist(shaken):
    _, found, _, validation = shaken
    listable = validation.graphs.popularity > 0
    expected = listable.sum() - validation.query.excluded @ listable
    assert found.log_counts.exp().sum() / expected.sum() == pytest.approx(1, abs=0.05)


def test_the_blend_finds_the_weights_that_made_the_data():
    rng = np.random.default_rng(0)
    tables = {name: [rng.normal(size=(n, 4)) for n in (600, 300)] for name in "abc"}
    truth = sum(tables[name][0] @ tables[name][1].T for name in "ab")
    seen = rng.random(truth.shape) < 0.05
    held = (truth + rng.gumbel(size=truth.shape) > np.quantile(truth, 0.99)) & ~seen
    fold = Fold(Interactions.from_matrix(csr_array(seen)), held=csr_array(held * 1.0))
    sizes = {"a": 1, "b": 100, "c": 1}
    members = {Member(n): [Factors(items=i * sizes[n], own=u)] for n, (u, i) in tables.items()}
    choice = known_users_blend([Period(fold, members | counted_members(fold, Run()))], 0)
    shares = {member.name: share for member, share in influences(choice.blend).items()}
    assert shares["b"] / shares["a"] == pytest.approx(1, abs=0.3)
    assert shares.get("c", 0) < 0.1
    assert choice.ndcg.mean() > 1.3 * max(map(fold.validation.score, members.values()))
