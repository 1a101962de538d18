"""What follows what: links between items that users took within a few steps of each other."""

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import half_precision, largest_in_rows, scale_columns, scale_rows
from winnowrec.data.interactions import Interactions
from winnowrec.recommender.history import halved, in_sequence
from winnowrec.recommender.scales import Scales

WINDOW = 10
BACKWARD = 0.5
"""What a link against the order counts for."""
_HALF_LIFE = 4  # periods
_LINKS = 100  # kept for each item
_MAX_EVENTS = 2_000_000  # the latest, which bounds the memory


def transition_links(events: Interactions, scales: Scales) -> csr_array:
    """Items by items: how often one was followed by the other, over the roots of both totals.

    Two likes that lie d steps apart count `d ** -0.5`, and less the older they are.
    """
    likes = events.select(events.liked)
    if len(likes) > _MAX_EVENTS:
        ages = scales.age(likes) if scales.timed else likes.user
        likes = likes.select(np.argsort(np.argsort(ages, kind="stable")) < _MAX_EVENTS)
    order, begins = in_sequence(likes)
    moment = np.cumsum(begins)
    # The events of one moment are shuffled, so that neighbouring ids are not linked more.
    order = order[np.argsort(moment + np.random.default_rng(0).random(len(order)))]
    user, item = likes.user[order], likes.item[order]
    recency = halved(scales.age(likes)[order], _HALF_LIFE) if scales.timed else np.ones(len(order))
    square = events.n_items, events.n_items
    counts = csr_array(square, dtype=np.float32)
    for step in range(1, WINDOW + 1):
        at = np.flatnonzero((user[:-step] == user[step:]) & (item[:-step] != item[step:]))
        weights = (recency[at] * step**-0.5).astype(np.float32)
        weights[moment[at] == moment[at + step]] *= (1 + BACKWARD) / 2
        counts += csr_array((weights, (item[at], item[at + step])), square)
    counts = csr_array(counts + counts.T * np.float32(BACKWARD))
    damping = (np.bincount(item, recency, events.n_items) + 2) ** -0.5
    links = largest_in_rows(scale_rows(scale_columns(counts, damping), damping), _LINKS)
    half_precision(links.data)
    return links
