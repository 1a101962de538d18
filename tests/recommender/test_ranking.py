import tracemalloc
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from handmade import assemble, by_user, dataset, dense_scores, every_part
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from threadpoolctl import threadpool_info, threadpool_limits

from winnowrec.core.errors import SettingsError
from winnowrec.core.kernels import start_loops
from winnowrec.data import Interactions
from winnowrec.recommender import Bias, Factors, Graphs, Scorer
from winnowrec.recommender.edge import frames
from winnowrec.recommender.lists.ranking import rank
from winnowrec.recommender.lists.request import Filters


def plain_lists(scores, scorer, k, banned=()):
    """Sort everything: by score, then popularity, then position."""
    lists = []
    for row, seen in zip(scores, scorer.graphs.seen.toarray(), strict=True):
        free = [i for i in range(len(row)) if not seen[i] and i not in banned]
        lists.append(
            sorted(free, key=lambda i, row=row: (-row[i], -scorer.graphs.popularity[i], i))[:k]
        )
    return lists


def ranked(scorer, k, banned=None, block=None):
    users = scorer.graphs.seen.shape[0]
    lists = rank(scorer, scorer.query(np.arange(users)), k, Filters(banned), block)
    assert lists.rank.tolist() == [r for size in np.bincount(lists.row) for r in range(size)]
    return [lists.item[lists.row == user].tolist() for user in range(users)]


def with_ties(users, items, seed=0):
    """Small whole numbers, so that scores are exact and many are equal."""
    random = np.random.default_rng(seed)
    own, table = (random.integers(-2, 3, (n, 3)).astype(np.float32) for n in (users, items))
    seen = csr_array((random.random((users, items)) < 0.1).astype(np.float32))
    return Scorer(
        [Factors(items=table, own=own)], Graphs(Interactions.from_matrix(seen))
    ), own @ table.T


@pytest.mark.parametrize("items", [40, 1300])
def test_every_kind_of_part_ranks_as_the_dense_equations_do(items):
    model = every_part(items=items)
    scores, scorer = dense_scores(model), model.scorer
    assert np.allclose(scorer.scores(scorer.query(np.arange(30))), scores, atol=1e-4)
    assert ranked(scorer, 12) == plain_lists(scores, scorer, 12)
    found = model.recommend(k=12)
    wanted = scores[model.users.find(found["user"]), model.items.find(found["item"])]
    assert np.allclose(found["score"], wanted, atol=1e-4)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 1700), st.integers(1, 150), st.floats(0, 1), st.integers(0, 99))
def test_lists_are_exact_for_any_width_length_and_ban(items, k, share, seed):
    scorer, scores = with_ties(4, items, seed)
    banned = np.flatnonzero(np.random.default_rng(seed).random(items) < share**2)
    wanted = plain_lists(scores, scorer, k, set(banned.tolist()))
    assert ranked(scorer, k, banned) == wanted
    with patch.multiple("winnowrec.recommender.lists.selection", _FEW_SCORES=0, _FEW_CANDIDATES=0):
        assert ranked(scorer, k, banned) == wanted


@pytest.mark.parametrize("items", [200, 1400])
@pytest.mark.parametrize("block", [1, 7, 50])
def test_tied_scores_give_the_same_lists_in_blocks_of_any_size(block, items):
    scorer, scores = with_ties(50, items)
    assert ranked(scorer, 10, block=block) == plain_lists(scores, scorer, 10)


def test_threads_change_neither_the_lists_nor_the_blas_setting():
    scorer = every_part(items=700).scorer
    alone = rank(scorer, scorer.query(np.arange(30)), 10)
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        together = rank(scorer, scorer.query(np.arange(30)), 10, block=4)
        assert threadpool_info() == before
    assert all(np.array_equal(a, b) for a, b in zip(alone, together, strict=True))


def test_the_compiled_loop_gives_the_sparse_product():
    scorer = every_part().scorer
    query = scorer.query(np.arange(-1, 30))
    wanted = scorer.user_vectors(query) @ scorer.item_vectors.T
    wanted += sum(part.votes(query) @ part.targets(scorer.graphs) for part in scorer.sparse_parts)
    assert np.allclose(scorer.scores(query), wanted, atol=1e-5)


def test_memory_follows_the_block_and_not_the_number_of_users():
    random = np.random.default_rng(0)
    own, items = (random.normal(size=(n, 8)).astype(np.float32) for n in (2000, 4000))
    scorer = Scorer(
        [Factors(items=items, own=own)], Graphs(Interactions.from_matrix(csr_array((2000, 4000))))
    )
    query = scorer.query(np.arange(2000))
    start_loops()
    rank(scorer, query, 5, block=50)  # Loading the compiled loops takes memory of its own.
    with threadpool_limits(1, "blas"):
        tracemalloc.start()
        rank(scorer, query, 5, block=50)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2000 * 4000 * 4 / 8


def test_blocks_of_lists_join_to_the_whole(monkeypatch):
    model = every_part()
    whole = model.recommend(k=10)
    monkeypatch.setattr(frames, "_BLOCK_ROWS", 70)
    assert [len(block) for block in model.recommend_blocks(k=10)] == [70, 70, 70, 70, 20]
    assert model.recommend(k=10).equals(whole)


def test_one_user_gets_their_rows_of_the_whole_table():
    model = every_part()
    whole = model.recommend(k=10)
    for user, rows in whole.groupby("user"):
        pd.testing.assert_frame_equal(model.recommend(user), rows.reset_index(drop=True))


def test_a_result_is_a_plain_table_that_shares_nothing_with_the_next():
    model = every_part()
    first = model.recommend(k=2)
    plain = pd.DataFrame({name: first[name].array.copy() for name in first})
    pd.testing.assert_frame_equal(first, plain)
    first.loc[0] = ["somebody", "something", 7, 0.5, "somewhere"]
    first.columns.name = "changed"
    first["more"] = 1
    pd.testing.assert_frame_equal(model.recommend(k=2), plain)


@pytest.fixture
def ordered():
    """a > b > c > d > e for everyone; u1 and u2 have seen a."""
    data = dataset({"u1": "a", "u2": "a", "all": "a b c d e"})
    return assemble(data, [Bias(values=np.array([5, 4, 3, 2, 1], np.float32))])


def test_filters_apply_inside_the_ranking(ordered):
    filters = {"allow": ["a", "b", "c", "d"], "deny": ["b"]}
    assert by_user(ordered.recommend("u1", 2, **filters)) == {"u1": ["c", "d"]}
    assert by_user(ordered.recommend(k=2, **filters)) == {"u1": ["c", "d"], "u2": ["c", "d"]}


def test_an_empty_allow_list_or_no_users_gives_an_empty_table(ordered):
    for empty in (ordered.recommend(allow=[]), ordered.recommend([])):
        assert empty.empty
        assert empty.dtypes.equals(ordered.recommend().dtypes)


@pytest.mark.parametrize("k", [10, 10**30])
def test_a_list_is_short_only_when_items_run_out(ordered, k):
    assert by_user(ordered.recommend(["u1", "all"], k)) == {"u1": ["b", "c", "d", "e"]}


@pytest.mark.parametrize("k", [0, -1, 2.5, "3", True])
def test_a_bad_k_is_refused_at_once(ordered, k):
    with pytest.raises(SettingsError, match="k must be"):
        ordered.recommend_blocks(k=k)
