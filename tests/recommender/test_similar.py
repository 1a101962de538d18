from dataclasses import replace

import numpy as np
import pytest
from handmade import assemble, cooccurrence, dataset, every_part
from scipy.sparse import csr_array

from winnowrec.data import Interactions
from winnowrec.recommender import Factors, Graphs, Scorer
from winnowrec.recommender.lists.similarity import Space
from winnowrec.recommender.parts import Transitions, neighbours
from winnowrec.recommender.parts.neighbours import closest_items


def listed(space, item, k=10):
    return space.nearest(np.array([item]), k).item.tolist()


def held_by(counts):
    """Events in which item i has `counts[i]` users."""
    held = np.arange(max(counts))[:, None] < np.array(counts)
    return Interactions.from_matrix(csr_array(held.astype(np.float32)))


def test_similarity_is_the_mean_cosine_times_the_evidence_of_both():
    scorer = every_part().scorer
    tables = [part.items for part in scorer.parts if isinstance(part, Factors)]
    units = [table / np.linalg.norm(table, axis=1, keepdims=True) for table in tables]
    evidence = scorer.graphs.popularity / (scorer.graphs.popularity + 10)
    wanted = np.mean([unit @ unit[7] for unit in units], axis=0) * evidence * evidence[7]
    wanted[7] = 0
    found = Space.of(scorer, "item").nearest(np.array([7]), 5)
    assert found.item.tolist() == np.argsort(-wanted)[:5].tolist()
    assert np.allclose(found.score, np.sort(wanted)[::-1][:5], atol=1e-6)


def test_a_perfect_cosine_from_two_users_loses_to_a_fair_one_from_many():
    vectors = np.array([[1, 0], [1, 0], [1, 1]], np.float32)
    scorer = Scorer([Factors(items=vectors)], Graphs(held_by([50, 2, 40])))
    assert listed(Space.of(scorer, "item"), 0) == [2, 1]
    assert listed(
        Space.of(replace(scorer, graphs=replace(scorer.graphs, unlisted=np.array([2]))), "item"), 0
    ) == [1]


def test_an_item_with_one_user_is_like_no_other():
    scorer = Scorer([Factors(items=np.ones((3, 2)))], Graphs(held_by([50, 1, 2])))
    assert listed(Space.of(scorer, "item"), 0) == [2]
    assert listed(Space.of(scorer, "item"), 1) == [0, 2]


def test_of_two_equally_close_items_the_one_that_follows_is_first():
    parts = [Factors(items=np.ones((3, 2), np.float32))]
    follows = Transitions(links=csr_array(([0.1], ([0], [2])), (3, 3)))
    assert listed(Space.of(Scorer(parts, Graphs(held_by([9, 9, 9]))), "item"), 0) == [1, 2]
    assert listed(Space.of(Scorer([*parts, follows], Graphs(held_by([9, 9, 9]))), "item"), 0) == [
        2,
        1,
    ]


def test_a_new_item_passes_smoothly_from_its_attributes_to_its_own_evidence():
    """Item 0 has the attributes of item 1, and the users of item 2."""
    vectors = np.array([[1, 0], [0, 1], [1, 0]], np.float32)
    features = csr_array(np.array([[1, 0], [1, 0], [0, 1]], np.float32))
    scorers = (Scorer([Factors(items=vectors)], Graphs(held_by([n, 60, 60]))) for n in range(61))
    scores = np.array([Space.of(s, "item", features).scores(np.array([0]))[0] for s in scorers])
    assert scores[0, 1] > 0.9 and scores[0, 2] == 0
    assert scores[-1, 2] > scores[-1, 1]
    assert np.abs(np.diff(scores[:, 1:], axis=0)).max() < 0.1


def test_a_discounted_account_is_similar_to_nobody():
    scorer = every_part().scorer
    first = listed(Space.of(scorer, "user"), 0)[0]
    suspect = replace(scorer, graphs=replace(scorer.graphs, discounted=np.arange(30) == first))
    assert first not in listed(Space.of(suspect, "user"), 0, 30)


@pytest.mark.parametrize("block", [10, 1 << 22])
def test_the_closest_items_are_the_largest_cosines(block, monkeypatch):
    monkeypatch.setattr(neighbours, "_BLOCK_SCORES", block)
    scorer, some = every_part().scorer, np.array([9, 2, 30])
    seen = scorer.graphs.seen.toarray()
    cosines = seen.T @ seen / np.sqrt(np.outer(seen.sum(0), seen.sum(0))) * (1 - np.eye(40))
    found = closest_items(scorer.graphs, some, 3).toarray()
    assert np.allclose(np.sort(found)[:, -3:], np.sort(cosines[some])[:, -3:])
    assert np.allclose(found[found > 0], cosines[some][found > 0])


@pytest.mark.filterwarnings("ignore:.*came by updates")
def test_one_users_many_new_items_are_not_all_compared_with_each_other(monkeypatch):
    compared, largest = [], neighbours.largest_in_rows
    monkeypatch.setattr(neighbours, "_LONGEST_WALK", 20)
    monkeypatch.setattr(
        neighbours, "largest_in_rows", lambda m, n: compared.append(m.nnz) or largest(m, n)
    )
    data = dataset({"u1": "a b", "u2": "a b c", "u3": "b c"})
    model = assemble(data, [cooccurrence(data)]).update({"u1": [f"n{n}" for n in range(1000)]})
    assert sum(compared) < 25 * 1000
    assert model.recommend(history={"visitor": ["n999"]}, k=1)["item"][0].startswith("n")
