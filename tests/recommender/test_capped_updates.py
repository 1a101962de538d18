"""Events that weigh little must move little, in every part that an update works out."""

import numpy as np
import pytest
from handmade import every_part

from winnowrec.data import Interactions
from winnowrec.recommender import Bias, Factors, Graphs
from winnowrec.recommender.parts import Neighbours
from winnowrec.recommender.parts.context import Growth


def pushed(old, weight):
    """Forty new accounts take item 0 and a new item."""
    users, items = old.shape
    burst = Interactions.of(
        np.arange(users, users + 40).repeat(2),
        np.tile([0, items], 40),
        (users + 40, items + 1),
        weight=np.full(80, weight, np.float32),
        update=np.ones(80, np.int8),
    )
    return Growth(old, Graphs(old.events.joined(burst)))


@pytest.mark.parametrize("kind", [Factors, Neighbours, Bias])
def test_a_new_item_gains_by_the_weight_of_its_events(kind):
    scorer = every_part().scorer
    old, random = Graphs(scorer.graphs.events.only()), np.random.default_rng(0)
    if kind is Factors:
        vectors = old.holders @ random.normal(size=(old.shape[0], 8))
        part, size = Factors(items=vectors, inputs=vectors), lambda p: np.abs(p.items[-1]).sum()
    elif kind is Bias:
        part, size = Bias(values=old.popularity**2), lambda p: p.values[-1]
    else:
        part, size = Neighbours(links=old.holders @ old.seen), lambda p: p.links[0, -1]
    capped, full = (size(part.updated(pushed(old, weight))) for weight in (0.05, 1))
    assert 0 < capped < 0.5 * full
