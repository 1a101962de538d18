"""The search that skips items gives the lists of the sum over all of them, to the last bit."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from handmade import every_part
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from winnowrec.core import kernels
from winnowrec.data import Interactions
from winnowrec.recommender import Bias, Factors, Graphs, Neighbours, Scorer
from winnowrec.recommender.lists import pruning
from winnowrec.recommender.lists.ranking import rank, score_pairs
from winnowrec.recommender.lists.request import Caps, Filters, Reserve
from winnowrec.recommender.scorer import Block

USERS = 12


@contextmanager
def way(pruned, served=75, coded=False):
    coding = {"_CODING_DOTS": -1, "_CODED_FROM": 1} if coded else {}
    with (
        patch.object(kernels, "_START_SECONDS", 0 if pruned else np.inf),
        patch.multiple(pruning, _FEW_ITEMS=0, _SERVED=served, _indexes={}, **coding),
    ):
        yield


def ones(random, shape, share):
    return csr_array((random.random(shape) < share).astype(np.float32))


def made_up(random, items, whole, dense, links):
    """Long-tailed vectors, weights of both signs, and users and items that are all zero."""

    def numbers(*shape):
        drawn = random.integers(-2, 3, shape) if whole else random.normal(size=shape)
        return drawn * (random.random((shape[0],) + (1,) * (len(shape) - 1)) < 0.8)

    def sizes():
        return 2.0 ** random.integers(-3, 3, items) if whole else random.lognormal(0, 1, items)

    table = numbers(items, 5) * sizes()[:, None]
    parts = [
        Factors(items=table, own=numbers(USERS, 5)),
        Factors(items=numbers(items, 19), inputs=numbers(items, 19), weight=-0.25, scale=sizes()),
        Bias(values=numbers(items), scale=sizes()),
    ][:dense]
    for share, scale in zip(links, (None, sizes()), strict=False):
        matrix = ones(random, (items, items), share)
        matrix.data = numbers(matrix.nnz)
        parts.append(Neighbours(links=matrix, scale=scale, weight=random.choice([-2, 0.5, 4])))
    return Scorer(parts, Graphs(Interactions.from_matrix(ones(random, (USERS, items), 0.03))))


def some_filters(random, scorer, kinds):
    shape = USERS + 1, scorer.graphs.shape[1]
    filters = Filters()
    if "short" in kinds:
        lengths = np.linalg.norm(scorer.item_vectors, axis=1)
        filters = filters.banning(np.argsort(lengths)[shape[1] // random.choice([5, 40]) :])
    if "deny" in kinds:
        filters = filters.denying(ones(random, shape, 0.4))
    if "allow" in kinds:
        restricted = random.random(shape[0]) < 0.5
        allowed = ones(random, shape, 0.2 * restricted[:, None])
        filters = replace(filters, restricted=restricted, allowed=allowed)
    if "caps" in kinds:
        groups = ones(random, (shape[1], 3), 0.7)
        filters = replace(filters, caps=Caps(groups, groups.T.tocsr(), np.array([1, 2, 4])))
    return filters


def by_sorting(scorer, query, k, filters):
    """Every pair's exact score, sorted, and then read from the top."""
    shape, caps = query.events.shape, filters.caps
    scores = Block(scorer, query).of_pairs(*np.indices(shape).reshape(2, -1)).reshape(shape)
    filters.denying(query.excluded).apply(scores)
    groups, limits = (
        (caps.of_items.toarray(), caps.limits) if caps else (np.zeros((shape[1], 1)), 1)
    )
    found = []
    for user, row in enumerate(scores):
        listed, taken = [], 0
        for item in np.lexsort((-scorer.graphs.popularity, -row)):
            if len(listed) < k and row[item] > -np.inf and (taken + groups[item] <= limits).all():
                listed.append((user, item, len(listed), row[item]))
                taken = taken + groups[item]
        found += listed
    return found


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    items=st.integers(1, 40) | st.integers(200, 400),
    k=st.integers(1, 12) | st.integers(190, 410),
    whole=st.booleans(),
    dense=st.integers(0, 3),
    links=st.lists(st.sampled_from([0.003, 0.1]), max_size=2),
    kinds=st.sets(st.sampled_from(["short", "deny", "allow", "caps"])),
    block=st.sampled_from([None, 1, 5]),
    served=st.sampled_from([0, 75, 100]),
)
def test_lists_are_those_of_a_full_sort(seed, items, k, whole, dense, links, kinds, block, served):
    random = np.random.default_rng(seed)
    scorer = made_up(random, items, whole, dense, links)
    query, filters = scorer.query(np.arange(-1, USERS)), some_filters(random, scorer, kinds)
    with way(pruned=False):
        wanted = by_sorting(scorer, query, k, filters)
    for pruned, coded in ((False, False), (True, False), (True, True)):
        with way(pruned, served, coded):
            lists = rank(scorer, query, k, filters, block)
            assert (scorer in pruning._indexes) == pruned
            assert list(zip(*lists, strict=True)) == wanted
            assert np.array_equal(score_pairs(scorer, query, lists.row, lists.item), lists.score)


@pytest.mark.parametrize("share", [0.002, 0.05])
def test_a_bound_that_every_item_attains_rules_out_none_that_belongs(share):
    random = np.random.default_rng(0)
    along, own = random.uniform(1, 1.1, (1000, 1)), random.uniform(1, 9, (USERS, 1))
    links = ones(random, (1000, 1000), share)
    links.data = random.normal(0, 0.01, links.nnz)
    parts = [Factors(items=along * [3, -4], own=own * [2, -1]), Neighbours(links=links)]
    scorer = Scorer(parts, Graphs(Interactions.from_matrix(ones(random, (USERS, 1000), 0.02))))
    query = scorer.query(np.arange(USERS))
    with way(pruned=True, served=0):
        for k in (1, 20, 300):
            lists = rank(scorer, query, k)
            assert list(zip(*lists, strict=True)) == by_sorting(scorer, query, k, Filters())


def test_vectors_in_8_bits_rule_out_most_items_but_none_that_belongs():
    """Near twins of a few vectors have scores that differ by far less than 8 bits can tell."""
    random = np.random.default_rng(0)
    table = random.normal(size=(60, 600)).repeat(50, axis=0) + random.normal(0, 3e-3, (3000, 600))
    own = np.vstack([np.sign(table[:1]), random.normal(size=(USERS - 1, 600))])
    table[0] = own[0]  # the largest sum that the integers can have
    graphs = Graphs(Interactions.from_matrix(ones(random, (USERS, 3000), 0.01)))
    scorer = Scorer([Factors(items=table, own=own)], graphs)
    query, dots = scorer.query(np.arange(USERS)), []
    for coded in (False, True):
        with way(pruned=True, coded=coded), patch.object(pruning.np, "percentile", lambda *_: 0):
            index = pruning.index_for(scorer, USERS)
            index._dots = 0
            lists = rank(scorer, query, 10)
            assert list(zip(*lists, strict=True)) == by_sorting(scorer, query, 10, Filters())
            dots.append(index._dots)
    assert dots[1] < dots[0] / 5


@pytest.mark.parametrize("seed", range(6))
def test_a_long_head_gives_a_first_floor_that_rules_out_none_that_belongs(seed):
    random = np.random.default_rng(seed)
    scorer = made_up(random, 1500, seed % 2, 3, [0.003, 0.1][: seed % 3])
    query = scorer.query(np.arange(-1, USERS))
    best = rank(scorer, query, 8).item
    with way(pruned=True, served=100), patch.object(pruning, "_TRIED_K", 500):
        for k, filters in ((1, Filters()), (20, Filters(best)), (32, Filters())):
            lists = rank(scorer, query, k, filters)
            assert list(zip(*lists, strict=True)) == by_sorting(scorer, query, k, filters)
        assert pruning._indexes[scorer]._head.shape[1] >= 256


@pytest.mark.parametrize("seed", range(8))
def test_reserved_items_that_need_a_link_are_the_same_either_way(seed):
    random = np.random.default_rng(seed)
    scorer = made_up(random, 300, seed % 2, seed % 4, [0.003, 0.1][: 1 + seed // 4])
    lengths = np.linalg.norm(scorer.item_vectors, axis=1)
    reserve = Reserve(0.5, np.argsort(lengths)[random.choice([8, 150]) :], if_suited=True)
    query, found = scorer.query(np.arange(-1, USERS)), []
    for pruned in (False, True):
        with way(pruned):
            lists = rank(scorer, query, 6, reserve=reserve)
            found.append(list(zip(*lists, strict=True)))
    usual = rank(scorer, query, 6)
    moved = {*zip(lists.row, lists.item, strict=True)} - {*zip(usual.row, usual.item, strict=True)}
    links = Block(scorer, query).sparse
    assert found[0] == found[1] and all(links[pair] > 0 for pair in moved)


def test_every_kind_of_part_gives_the_same_table_either_way_and_in_threads():
    model = every_part(items=700)
    asked = {
        "history": {"new": model.items.labels[:3]},
        "friends": {"other": model.users.labels[:2]},
    }
    with way(pruned=False):
        wanted = model.recommend(model.users.labels, 15, **asked)
    with (
        way(pruned=True),
        threadpool_limits(2, "blas"),
        patch.object(pruning, "_BLOCK_ROWS", (4, 4)),
    ):
        assert model.recommend(model.users.labels, 15, **asked).equals(wanted)
        assert model.rank(wanted[["user", "item"]], **asked).equals(wanted)


def long_tailed():
    random = np.random.default_rng(0)
    table = random.normal(size=(5000, 8)) * random.lognormal(0, 1.5, (5000, 1))
    graphs = Graphs(Interactions.from_matrix(ones(random, (USERS, 5000), 0.01)))
    return Scorer([Factors(items=table, own=random.normal(size=(USERS, 8)))], graphs)


def test_items_that_cannot_reach_a_list_are_never_read():
    scorer = long_tailed()
    query, table = scorer.query(np.arange(USERS)), scorer.parts[0].items
    with way(pruned=True):
        wanted = rank(scorer, query, 10)
        table[np.argsort(np.linalg.norm(table, axis=1))[:4500]] *= 1e6  # behind the index's back
        assert np.array_equal(rank(scorer, query, 10).item, wanted.item)
    with way(pruned=False):
        assert not np.array_equal(rank(scorer, query, 10).item, wanted.item)


@pytest.mark.parametrize(("floats", "prunes"), [(80, False), (40_000, True)])
def test_a_head_that_would_take_too_much_memory_is_not_made(floats, prunes):
    with way(pruned=True), patch.object(pruning, "_HEAD_FLOATS", floats):
        assert (pruning.index_for(long_tailed(), USERS) is not None) == prunes
