import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.stats import mannwhitneyu

from winnowrec.cleanness import judge_interactions, judge_ties, score_edges
from winnowrec.cleanness import scores as scoring
from winnowrec.cleanness.accounts import bot_probability


def communities(seed, noise, shape=(300, 240), mutual=False):
    """Six communities; entries of 2 are noise."""
    rng = np.random.default_rng(seed)
    inside = np.arange(shape[0])[:, None] % 6 == np.arange(shape[1]) % 6
    dense = (inside & (rng.random(shape) < 0.35)).astype(np.float32)
    dense[(rng.random(shape) < noise * dense.mean()) & (dense == 0)] = 2
    return sp.csr_array(np.triu(dense, 1) + np.triu(dense, 1).T if mutual else dense)


def auc(score, fake):
    return mannwhitneyu(score[~fake], score[fake]).statistic / fake.sum() / (~fake).sum()


@pytest.fixture(scope="module")
def graphs():
    return communities(0, 0.2), communities(1, 0.2, (300, 300), mutual=True)


@pytest.fixture(scope="module")
def scores(graphs):
    return score_edges(*graphs)


def test_noise_is_found_and_measured_in_both_graphs(graphs, scores):
    for graph, judged in zip(graphs, (scores.of_interactions, scores.of_ties), strict=True):
        fake = graph.data == 2
        assert judged.score.dtype == np.float32
        assert 0 <= judged.score.min() < judged.score.max() <= 1
        assert auc(judged.score, fake) > 0.88
        assert sum(judged.shares.values()) == pytest.approx(fake.mean(), abs=0.06)
        assert fake[judged.suspect].mean() > 0.85
        assert judged.suspect[fake].mean() > 0.5


def test_the_flag_follows_the_data(scores):
    clean, some = (judge_interactions(communities(0, noise)).suspect.sum() for noise in (0, 0.08))
    assert clean < 10
    assert clean < some < scores.of_interactions.suspect.sum()


def test_a_tie_has_one_score(graphs, scores):
    social = graphs[1]
    dense = sp.csr_array((scores.ties, social.indices, social.indptr)).toarray()
    np.testing.assert_array_equal(dense, dense.T)


def test_one_way_ties_and_self_links(graphs, scores):
    one_way = sp.csr_array(sp.tril(graphs[1]) + sp.eye_array(300))
    judged, (rows, columns) = judge_ties(one_way, graphs[0]), one_way.nonzero()
    assert judged.unknown[rows == columns].all()
    below = np.greater(*graphs[1].nonzero())
    np.testing.assert_array_equal(judged.score[rows != columns], scores.ties[below])


def test_a_seed_fixes_the_scores_whatever_the_order_or_torch_state(graphs, scores):
    matrix, social = graphs
    order = np.lexsort((-matrix.indices, matrix.nonzero()[0]))
    unsorted = sp.csr_array((matrix.data[order], matrix.indices[order], matrix.indptr))
    state = torch.get_rng_state()
    with torch.inference_mode():
        again = judge_interactions(unsorted, social)
    np.testing.assert_array_equal(again.score, scores.interactions[order])
    np.testing.assert_array_equal(unsorted.indices, matrix.indices[order])
    assert torch.equal(state, torch.get_rng_state())
    assert (judge_interactions(matrix, social, seed=1).score != scores.interactions).any()


@pytest.mark.parametrize(
    "dense",
    [
        np.zeros((2, 2)),
        np.array([[1, 1], [0, 1]]),
        np.ones((20, 20)),
        np.ones((1, 300)),
        np.eye(300),
        np.random.default_rng(0).random((150, 150)) < 0.3,
    ],
    ids=["empty", "tiny", "full", "one user", "islands", "no pattern"],
)
def test_without_evidence_everything_is_unknown(dense):
    users = len(dense)
    scores = score_edges(sp.csr_array(dense), sp.csr_array(np.roll(np.eye(users), 1, axis=1)))
    for judged in (scores.of_interactions, scores.of_ties):
        assert judged.unknown.all()
        assert not judged.suspect.any()
        assert np.isfinite(judged.score).all()
    assert scores.of_interactions.not_judged
    assert len(scores.interactions) == np.count_nonzero(dense)


def test_lists_of_one_length_do_not_hide_their_noise():
    rng, dense = np.random.default_rng(0), np.zeros((600, 120), np.float32)
    for user, row in enumerate(dense):
        fakes = rng.binomial(8, 0.15)
        row[rng.choice(np.arange(user % 6, 120, 6), 8 - fakes, replace=False)] = 1
        row[rng.choice(np.flatnonzero(row == 0), fakes, replace=False)] = 2
    matrix = sp.csr_array(dense)
    assert judge_interactions(matrix).suspect[matrix.data == 2].mean() > 0.5


@pytest.mark.parametrize("bots", [0, 5, 100])
def test_accounts_with_no_evidence_are_bots(bots):
    rng, users = np.random.default_rng(bots), np.repeat(np.arange(500), 30)
    evidence = rng.normal(np.where(users < bots, 0, 2), np.where(users < bots, 0.5, 1.5))
    users, evidence = np.append(users, [500] * 3), np.append(evidence, [0] * 3)  # a newcomer
    np.testing.assert_array_equal(bot_probability(users, evidence) > 0.6, users < bots)


@pytest.mark.parametrize(("size", "density", "skew"), [(60, 0.2, 0), (60, 0.3, 1), (30, 0.4, 0)])
def test_a_small_random_table_is_not_judged(size, density, skew):
    rng = np.random.default_rng(8)
    appeal = np.exp(skew * rng.normal(size=size))
    dense = rng.random((size, size)) < density * appeal / appeal.mean()
    judged = judge_interactions(sp.csr_array(dense))
    assert judged.not_judged == scoring.TOO_RANDOM
    assert not judged.suspect.any()


def test_people_with_few_of_a_small_catalogue_are_not_bots():
    rng = np.random.default_rng(0)
    tastes = rng.normal(size=(900, 3)) @ rng.normal(size=(3, 30))
    dense = tastes + rng.normal(0, 0.8, (900, 1)) + rng.logistic(size=(900, 30)) > 0.3
    judged = judge_interactions(sp.csr_array(dense))
    assert not judged.not_judged
    assert judged.by_bot.max() < scoring.SUSPECT_FROM


def test_hidden_entries_are_scored_but_are_no_evidence(graphs, monkeypatch):
    matrix, seen, features = graphs[0], [], scoring.interaction_features
    monkeypatch.setattr(
        scoring, "interaction_features", lambda *a: seen.append(a[0]) or features(*a)
    )
    hidden = np.arange(matrix.nnz) % 10 == 0
    judged = judge_interactions(matrix, hidden=hidden)
    np.testing.assert_array_equal(seen[0].toarray()[matrix.nonzero()], ~hidden)
    assert auc(judged.score[hidden], matrix.data[hidden] == 2) > 0.88
    real = matrix.data == 1
    assert judged.score[hidden & real].mean() == pytest.approx(judged.score[real].mean(), abs=0.02)
