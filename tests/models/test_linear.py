"""The closed-form models against their equations on dense matrices."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import winnowrec as wr
from winnowrec.core.kernels import positions
from winnowrec.data import Interactions
from winnowrec.models.linear import links
from winnowrec.models.linear.design import DAMPING
from winnowrec.models.linear.filters import Filter
from winnowrec.models.linear.loops import largest_of_product, subtract_dots
from winnowrec.models.linear.search import Terms, best_candidate
from winnowrec.recommender import Graphs, Scorer
from winnowrec.training import Fold, Run

SHAPES = [(40, 70), (170, 140), (150, 300)]


def random_fold(users, items, social=False, seed=0):
    rng = np.random.default_rng(seed)
    taste = rng.random((users, 3)) ** 3 @ rng.random((3, items)) ** 3
    matrix = rng.random((users, items)) < 0.05 + taste / 2
    matrix[0] = matrix[:, 0] = False
    ties = (rng.random((users, users)) < 0.06) & ~np.eye(users, dtype=bool)
    graphs = [csr_array(m.astype(np.float32)) for m in (matrix, ties)[: 1 + social]]
    return Fold(Interactions.from_matrix(graphs[0]), *graphs[1:])


def scores(model, fold):
    parts = model.learn(model.weighed(fold), Run()).parts
    return Scorer(parts, Graphs(fold.events, fold.social)).scores(fold.everyone)


def assert_same_on_unseen(got, wanted, fold, tolerance=3e-3):
    unseen = fold.matrix.toarray() == 0
    assert np.abs(got - wanted)[unseen].max() <= tolerance * np.abs(wanted[unseen]).max()


def dense_ridge(fold, a, b, c, shrink, weight=0, broad=0, link=0, link_weight=1, rank=8):
    R, history = fold.weighted.toarray().astype(float), fold.matrix.toarray()
    rows, inputs, activity, scale = R, history, R.sum(1), (R.sum(0) + DAMPING) ** -b
    if weight:
        S = fold.social.toarray()
        friends = (S.sum(0) + DAMPING) ** -0.5
        usual = np.median(scale[R.nonzero()[1]]) / np.median(friends[S.nonzero()[1]])
        scale = np.concatenate([scale, weight * usual * friends])
        rows, inputs = np.hstack([R, S + np.eye(len(S))]), np.hstack([history, S])
        activity = activity + weight * S.sum(1)
    X = (activity[:, None] + DAMPING) ** -a * rows * scale
    B = np.linalg.solve(X.T @ X + shrink * np.eye(X.shape[1]), X.T @ X)
    values, vectors = (array[..., ::-1] for array in np.linalg.eigh(X.T @ X))
    broad_part, low_rank = (
        vectors[:, :n] * (values / (values + shrink))[:n] @ vectors[:, :n].T
        for n in (rank // 4, rank)
    )
    degrees = np.pad(R.sum(0), (0, len(B) - R.shape[1]))
    relative = (degrees + DAMPING) / np.exp(np.average(np.log(degrees + DAMPING), weights=degrees))
    links = (B - low_rank) * link_weight * relative**link
    B = low_rank + broad_part * (relative**broad - 1) + links
    return (inputs * scale) @ B[:, : R.shape[1]] * (R.sum(0) + DAMPING) ** c


def ridge(**more):
    powers = {"user_power": 0.3, "item_power": 0.2, "popularity_power": 0.1}
    return wr.Ridge(**powers | {"shrink": 2, "rank": 8, "neighbours": 300} | more)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weight", [0, 0.7])
def test_ridge_is_its_closed_form(shape, weight):
    fold = random_fold(*shape, social=True)
    wanted = dense_ridge(fold, 0.3, 0.2, 0.1, 2, weight)
    assert_same_on_unseen(scores(ridge(friend_weight=weight), fold), wanted, fold)


def clustered_fold():
    """Eight groups of unequal size, so that eight directions stand clear of the rest."""
    rng = np.random.default_rng(0)
    groups = [rng.choice(8, n, p=np.arange(4, 12) / 60) for n in (400, 160)]
    chances = 0.005 + (groups[0][:, None] == groups[1]) * rng.uniform(0.4, 1, 160)
    liked, held = rng.random((400, 160)) < chances, rng.random((400, 160)) < 0.1
    kept, held = (csr_array((liked & mask).astype(np.float32)) for mask in (~held, held))
    return Fold(Interactions.from_matrix(kept), held=held)


def test_broad_directions_and_links_have_their_own_popularity_powers():
    fold = clustered_fold()
    wanted = dense_ridge(fold, 0.3, 0.2, 0.1, 2, broad=0.4, link=-0.5, link_weight=0.6)
    got = scores(ridge(broad_power=0.4, link_power=-0.5, link_weight=0.6), fold)
    assert_same_on_unseen(got, wanted, fold, tolerance=0.02)


@pytest.mark.parametrize(
    "model", [ridge(broad_power=0.4, link_power=-0.5, link_weight=0.6), wr.EASE(shrink=40)]
)
def test_the_search_scores_its_shortlist_as_the_solved_model_does(model):
    fold, model = clustered_fold(), model.replace(rank=8, neighbours=160, exact_up_to=0)
    design, chosen = model.design(fold), model._filter(1)
    terms, shortlist = Terms.of(design, design.spectrum(8), fold, chosen, model.zero_diagonal, None)
    solved = scores(model, fold)[fold.validation.users[:, None], shortlist.items][shortlist.open]
    searched = terms.scores(torch.tensor(chosen))[shortlist.open].numpy()
    assert np.corrcoef(solved, searched)[0, 1] > 0.995  # a band shares one gain


def test_the_search_mends_a_bad_filter_and_leaves_given_settings_alone():
    fold, bad = clustered_fold(), Filter(2.0, popularity_power=-1.0)
    design = ridge().design(fold)
    terms = Terms.of(design, design.spectrum(8), fold, bad, False, None)
    before, after = (best_candidate(*terms, bad, free, fold) for free in ([], ["popularity_power"]))
    assert after.filter._replace(popularity_power=-1.0) == before.filter == bad
    assert after.ndcg.mean() > 1.02 * before.ndcg.mean()


def weighted(fold):
    weights = np.random.default_rng(1).uniform(0.1, 1, fold.matrix.nnz)
    return fold.times(weights)


@pytest.mark.parametrize("has_weights", [False, True])
def test_denoising_multiplies_each_interactions_weight_by_its_trust(has_weights):
    fold = weighted(random_fold(40, 70)) if has_weights else random_fold(40, 70)
    vars(fold)["interaction_trust"] = trust = np.linspace(0, 1, fold.matrix.nnz, dtype=np.float32)
    wanted = dense_ridge(fold.times(trust), 0.3, 0.2, 0.1, 2)
    assert_same_on_unseen(scores(ridge(denoise=True), fold), wanted, fold)
    assert not np.allclose(scores(ridge(), fold), wanted, atol=0.02)


@pytest.mark.parametrize("model", [wr.EASE(shrink=20), wr.ItemKNN(shrink=0), wr.GFCF(rank=3)])
def test_a_user_whose_rows_weigh_nothing_changes_no_other_users_scores(model):
    fold = random_fold(40, 70)
    kept = fold.events.user >= 10
    muted = scores(model, fold.times(kept))[10:]
    without = scores(model, Fold(fold.events.select(kept)))[10:]
    unseen = fold.matrix.toarray()[10:] == 0
    assert np.allclose(muted[unseen], without[unseen], atol=0.02 * without.max())


@pytest.mark.parametrize(("dense_cells", "error"), [(1 << 31, 0.05), (0, 0.08)])
def test_the_solvers_for_large_data_are_close_to_the_exact_one(dense_cells, error, monkeypatch):
    monkeypatch.setattr(links, "DENSE_CELLS", dense_cells)
    fold = random_fold(300, 140, social=True)
    got = scores(ridge(friend_weight=0.5, shrink=6, rank=24, exact_up_to=0), fold)
    unseen, wanted = fold.matrix.toarray() == 0, dense_ridge(fold, 0.3, 0.2, 0.1, 6, 0.5)
    assert np.linalg.norm((got - wanted)[unseen]) < error * np.linalg.norm(wanted[unseen])


@pytest.mark.parametrize("shape", SHAPES)
def test_ease_is_its_closed_form(shape):
    fold = random_fold(*shape)
    R = fold.matrix.toarray().astype(float)
    P = np.linalg.inv(R.T @ R + 20 * np.eye(R.shape[1]))
    wanted = R @ (np.eye(len(P)) - P / np.diag(P))
    assert_same_on_unseen(scores(wr.EASE(shrink=20, rank=8, neighbours=300), fold), wanted, fold)


@pytest.mark.parametrize("dense_cells", [1 << 31, 0])
def test_itemknn_sums_each_items_nearest_shrunk_cosines(dense_cells, monkeypatch):
    monkeypatch.setattr(links, "DENSE_CELLS", dense_cells)
    fold = random_fold(150, 140)
    R = fold.matrix.toarray()
    cosines = R.T @ R / (np.sqrt(np.outer(R.sum(0), R.sum(0))) + 3) * (1 - np.eye(140))
    model = wr.ItemKNN(shrink=3, user_power=0, neighbours=140)
    assert_same_on_unseen(scores(model, fold), R @ cosines, fold)
    kept = model.replace(neighbours=30).learn(fold, Run()).parts[0].links.toarray()
    assert np.allclose(np.sort(kept)[1:, -30:], np.sort(cosines)[1:, -30:], atol=0.02)
    assert (kept != 0).sum(axis=1).max() == 30


def test_gfcf_is_its_two_filters():
    rng = np.random.default_rng(0)
    blocks = np.arange(90)[:, None] % 3 == np.arange(60) % 3
    R = (rng.random((90, 60)) < 0.03 + 0.6 * blocks).astype(np.float32)
    normalised = R / np.sqrt(np.outer(R.sum(1), R.sum(0)))
    V, roots = np.linalg.svd(normalised)[2][:3].T, np.sqrt(R.sum(0))
    wanted = R @ normalised.T @ normalised + 0.4 * (R / roots) @ V @ V.T * roots
    fold = Fold(Interactions.from_matrix(csr_array(R)))
    assert_same_on_unseen(scores(wr.GFCF(rank=3, alpha=0.4), fold), wanted, fold)


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.integers(1, 700), st.integers(1, 30), st.integers(0, 99))
def test_the_search_by_groups_finds_the_largest_entries(width, count, seed):
    sizes = torch.rand(4, width, generator=torch.Generator().manual_seed(seed))
    found = sizes.gather(1, links.largest(sizes, count)).sort().values
    assert torch.equal(found, sizes.sort().values[:, -count:])


def test_a_given_setting_is_kept_and_the_others_are_chosen(small_data):
    chosen = wr.Ridge(item_power=0.11, friend_weight=0.3).fit(small_data).info["settings"]
    assert (chosen["item_power"], chosen["friend_weight"]) == (0.11, 0.3)
    assert {name for name, value in chosen.items() if value is None} == {"half_life"}


def test_links_from_friends_are_explained_updated_and_saved(small_data, tmp_path):
    fitted = ridge(friend_weight=1, neighbours=20, validation=0).fit(small_data)
    friendliest = np.diff(small_data.social.indptr).argmax()
    user = small_data.users.take(np.array([friendliest]))[0]
    top = fitted.recommend([user], k=1).iloc[0]
    why = fitted.explain(user, top["item"])
    assert why.score == pytest.approx(top["score"], rel=1e-4)
    assert any(reason.kind == "friend" and reason.basis == "exact" for reason in why.reasons)
    events = small_data.to_frame()[["user", "item"]].head(3).assign(user="newcomer")
    fitted.update(events).save(tmp_path / "model")
    assert len(wr.load(tmp_path / "model").recommend(["newcomer"], k=5)) == 5


def test_a_shrink_that_cannot_be_solved_with_is_refused():
    twins = Fold(Interactions.from_matrix(csr_array(np.ones((6, 8)))))
    with pytest.raises(wr.SettingsError, match="too small"):
        wr.EASE(shrink=1e-30).learn(twins, Run())


@pytest.mark.parametrize("seed", range(4))
def test_the_compiled_links_are_the_largest_of_the_dense_product_less_the_dots(seed):
    rng = np.random.default_rng(seed)
    left, right = (
        sp.csr_array(rng.choice(np.float32([0, 1, 1.01, 3]), shape, p=[0.85, 0.05, 0.05, 0.05]))
        for shape in ((30, 40), (40, 200))
    )
    arrays = ((positions(m.indptr), positions(m.indices), m.data) for m in (left, right))
    sources, dense = rng.permutation(30), (left @ right).toarray()
    values, columns = np.zeros((30, 25), np.float32), np.zeros((30, 25), np.int64)
    largest_of_product(sources, *arrays, 200, values, columns)
    np.testing.assert_allclose(np.sort(values), np.sort(dense[sources])[:, -25:], rtol=1e-6)
    found = np.take_along_axis(dense[sources], columns, 1) * (values > 0)
    np.testing.assert_allclose(values, found, rtol=1e-6)
    own, other = rng.standard_normal((30, 9), np.float32), rng.standard_normal((200, 9), np.float32)
    subtract_dots(values, columns, own, other)
    expected = (found - np.take_along_axis(own @ other.T, columns, 1)) * (found > 0)
    np.testing.assert_allclose(values, expected, atol=1e-5)


def test_links_for_the_validation_users_alone_give_them_the_same_scores(monkeypatch):
    monkeypatch.setattr("winnowrec.models.linear.links.DENSE_CELLS", 0)
    made = wr.synthetic(600, 2000, 6000, 1500)
    fold = Fold.whole(wr.Dataset(made.events, made.social)).hold_out(0.02, "time")
    model = wr.Ridge(rank=8, exact_up_to=0, friend_weight=0.5)
    whole, some = (model.learn(fold, Run(validation_only=only)).parts for only in (False, True))
    assert all(
        0 < few.links.nnz < every.links.nnz for few, every in zip(some[1:], whole[1:], strict=True)
    )
    scores = (Scorer(parts, fold.graphs).scores(fold.validation.query) for parts in (whole, some))
    np.testing.assert_array_equal(*scores)
