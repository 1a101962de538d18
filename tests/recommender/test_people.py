from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from winnowrec.data import Interactions
from winnowrec.recommender import Graphs, Query
from winnowrec.recommender.lists import people, social_walk
from winnowrec.recommender.lists.people import People, Walks

USERS = 240
EVERYONE = np.arange(USERS)


def society(by_taste=True, directed=False):
    """Twelve groups of friends, whose tastes are those of their group or of a random one."""
    random, group = np.random.default_rng(0), EVERYONE % 12
    ties = random.random((USERS, USERS)) < np.where(group[:, None] == group, 0.15, 0.002)
    ties = (ties if directed else ties | ties.T) & ~np.eye(USERS, dtype=bool)
    taste = group if by_taste else random.permutation(group)
    seen = random.random((USERS, 120)) < np.where(taste[:, None] == np.arange(120) % 12, 0.6, 0.01)
    seen, ties = (csr_array(matrix.astype(np.float32)) for matrix in (seen, ties))
    return Graphs(Interactions.from_matrix(seen), ties)


def in_own_group(lists):
    return np.mean(lists.row % 12 == lists.item % 12)


@pytest.mark.parametrize("directed", [False, True])
def test_lists_hold_strangers_of_the_users_own_group(directed):
    graphs = society(directed=directed)
    lists = People(graphs, directed).suggest(EVERYONE, 5)
    assert lists.rank.tolist() == [0, 1, 2, 3, 4] * USERS
    assert (np.diff(lists.score.reshape(-1, 5)) <= 0).all()
    assert not (lists.row == lists.item).any()
    assert not graphs.social[lists.row, lists.item].any()
    assert in_own_group(lists) > 0.95


def test_taste_that_says_nothing_about_ties_is_learned_to_be_ignored():
    assert in_own_group(People(society(by_taste=False)).suggest(EVERYONE, 5)) > 0.85


def test_without_ties_taste_alone_decides():
    assert in_own_group(People(replace(society(), social=None)).suggest(EVERYONE, 5)) > 0.95


def test_a_list_does_not_depend_on_who_else_is_asked_for():
    finder = People(society())
    alone, together = finder.suggest(np.array([200]), 8), finder.suggest(EVERYONE, 8)
    assert alone.item.tolist() == together.item[together.row == 200].tolist()
    assert not len(finder.suggest(EVERYONE[:0], 8).row)


def test_banned_and_discounted_accounts_are_not_listed():
    graphs = replace(society(), discounted=EVERYONE < 50)
    lists = People(graphs).suggest(EVERYONE, 300, np.arange(50, 100))
    assert lists.item.min() == 100
    assert set(lists.row) == set(EVERYONE)


def test_discounted_accounts_that_follow_everyone_lead_nowhere():
    graphs, honest = society(), EVERYONE >= 20
    counts, ties = honest.astype(np.float32), graphs.social.toarray()
    before = Walks(graphs.social, graphs.seen, counts, True).reach(EVERYONE[honest])
    ties[:20] = 1 - np.eye(USERS)[:20]
    after = Walks(csr_array(ties), graphs.seen, counts, True).reach(EVERYONE[honest])
    assert all(np.allclose(a.toarray(), b.toarray()) for a, b in zip(before, after, strict=True))


def test_the_walks_are_their_dense_equations():
    graphs = society()
    ties, seen = graphs.social.toarray(), graphs.seen.toarray()
    shared, alike = Walks(graphs.social, graphs.seen, np.ones(USERS), False).reach(EVERYONE)[:2]
    assert np.allclose(shared.toarray(), ties / (ties.sum(1) + 1) @ ties, atol=1e-6)
    tastes = seen * np.log((USERS + 2) / (seen.sum(0) + 1))
    tastes /= np.linalg.norm(tastes, axis=1, keepdims=True)
    assert np.allclose(alike.toarray(), tastes @ tastes.T, atol=1e-6)


def test_a_walk_through_a_hub_or_a_bestseller_has_bounded_reach(monkeypatch):
    monkeypatch.setattr(people, "_FAN_OUT", 10)
    star = np.zeros((USERS, USERS), np.float32)
    star[0, 1:] = star[1:, 0] = 1
    walks = Walks(csr_array(star), csr_array(star[:, :1]), np.ones(USERS), False)
    assert max(np.diff(walk.indptr).max() for walk in walks.reach(EVERYONE[1:])) <= 10


def test_friends_votes_pass_through_a_hub_to_a_bounded_number_of_users_with_items(monkeypatch):
    monkeypatch.setattr(social_walk, "_FAN_OUT", 10)
    star = np.zeros((USERS, USERS), np.float32)
    star[0, 1:] = star[1:, 0] = 1
    seen = csr_array((EVERYONE >= 200).astype(np.float32)[:, None])
    graphs = Graphs(Interactions.from_matrix(seen), csr_array(star))
    votes = social_walk.SocialWalk.of(graphs).votes(Query.of(graphs, EVERYONE[1:200]))
    assert set(votes.indices) == set(range(200, 210))
    assert np.allclose(votes.sum(axis=1), 1)
