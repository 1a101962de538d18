"""Each part's score split into terms, one for each weight that the blend learns."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import entry_rows, row_entries, take_rows
from winnowrec.data import Role
from winnowrec.recommender import AnyPart, Bias, Factors, Friends, Neighbours, Query, Scorer
from winnowrec.recommender.features.history import (
    AGES,
    DECAYS,
    FIRST_TYPE,
    LIKE,
    RATING,
    REJECTION,
    REPEAT,
    STEPS,
)
from winnowrec.recommender.parts import Attributes, OwnItems
from winnowrec.training import Fold

Term = tuple[int, int]
"""A kind of event and a decay: a cell of a part's `event_weights`."""
WHOLE: Term = (-1, 0)
"""The share of a part's score that does not come from the user's events."""

_MAX_TYPES = 8  # the most frequent event types get weights of their own


def terms_of(part: AnyPart, fold: Fold) -> list[Term]:
    """The terms that the fold's columns can tell apart. The first is the plain part."""
    if not _weighs_events(part):
        return [WHOLE]
    events, timed = fold.events, fold.scales.timed
    decays = [0, *(STEPS if timed or "order" in events.columns else ()), *(AGES if timed else ())]
    # The user's own items are few, so there every kind of event gets every decay.
    few = decays if isinstance(part, OwnItems) else [d for d in decays if d in (0, STEPS[2])]
    kinds = [REPEAT] * (not events.first_of_pair.all()) + [RATING] * (len(fold.scales.ratings) > 1)
    kinds += [REJECTION] * bool((events.column("role") == Role.REJECTED).any())
    if "event" in events.columns:
        counts = np.bincount(events.columns["event"].astype(int) + 1)[1:]
        types = np.argsort(-counts, kind="stable")[: min(_MAX_TYPES, np.count_nonzero(counts))]
        kinds += [FIRST_TYPE + int(code) for code in sorted(types)]
    terms = [(LIKE, decay) for decay in decays] + [(kind, d) for kind in kinds for d in few]
    return terms + [WHOLE] * (isinstance(part, Factors) and part.friend_inputs is not None)


def _weighs_events(part: AnyPart) -> bool:
    if isinstance(part, Factors):
        return part.inputs is not None and part.own is None and not part.power
    return isinstance(part, Neighbours) and not part.of_friends


def with_terms(part: AnyPart, terms: list[Term], weights: np.ndarray) -> AnyPart:
    """The part whose score is the sum of these terms with these weights."""
    if len(terms) == 1:
        return part.scaled(float(weights[0]))
    matrix = np.zeros((max(FIRST_TYPE, max(terms)[0] + 1), DECAYS), np.float32)
    for term, weight in zip(terms, weights, strict=True):
        if term != WHOLE:
            matrix[term] = weight
        elif isinstance(part, Factors) and part.friend_inputs is not None:
            part = replace(part, friend_inputs=part.friend_inputs * weight)
    return replace(part, event_weights=matrix)


def term_scores(
    part: AnyPart, terms: list[Term], scorer: Scorer, query: Query, items: np.ndarray
) -> np.ndarray:
    """Users by places by terms: each term's score for the distinct `items` of each user."""
    if isinstance(part, Bias):
        return part.item_vectors[items] * part.user_vectors(query)[:, None]
    if terms == [WHOLE] and isinstance(part, Factors):
        return part.item_vectors[items] @ part.user_vectors(query)[..., None]
    if terms == [WHOLE] or isinstance(part, Friends):
        return np.take_along_axis(scorer.with_parts([part]).scores(query), items, 1)[..., None]
    history = query.described
    rows = [
        history.by_pair(history.kind(kind) * history.decays[:, decay])
        for kind, decay in terms
        if (kind, decay) != WHOLE
    ]
    if isinstance(part, Factors):
        vectors = [row @ part.inputs for row in rows]
        vectors += [query.friends @ part.friend_inputs] if WHOLE in terms else []
        scores = part.item_vectors[items] @ np.stack(vectors, axis=2)
    elif isinstance(part, Attributes):
        scores = _attribute_sums(part, rows, items)
    else:
        values = np.stack([row.data for row in rows], axis=1)
        if isinstance(part, OwnItems) and part.taken:
            values *= history.by_pair(query.events.column("role") == Role.TAKEN).data[:, None] > 0
        scores = _link_sums(part.scaled_links, rows[0], values, items)
    return scores * part.strength(query)[:, None, None]


def _link_sums(
    links: csr_array, sources: csr_array, values: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """`values` has a row for each entry of `sources`, and a column for each term."""
    place = np.full((len(items), links.shape[1]), -1, np.int16)
    np.put_along_axis(place, items, np.arange(items.shape[1], dtype=np.int16), 1)
    at, starts = row_entries(links.indptr, sources.indices)
    entry = np.repeat(np.arange(sources.nnz), np.diff(starts))
    user = entry_rows(sources)[entry]
    found = place[user, links.indices[at]]
    hit = np.flatnonzero(found >= 0)
    cells = user[hit] * items.shape[1] + found[hit], entry[hit]
    reached = csr_array((links.data[at[hit]], cells), (items.size, sources.nnz))
    return (reached @ values).reshape(*items.shape, -1)


def _attribute_sums(part: Attributes, rows: list[csr_array], items: np.ndarray) -> np.ndarray:
    """Sum each user's attributes for every term, and look the places' attributes up in them."""
    values = np.stack([row.data for row in rows], axis=1)
    scores = np.zeros((*items.shape, len(rows)), np.float32)
    pairs, width = rows[0], items.shape[1]
    # A key for each user and attribute keeps the users apart in one sparse product.
    places, own = take_rows(part.of_items, items.ravel()), take_rows(part.inputs, pairs.indices)
    keys = [
        user[entry_rows(matrix)] * len(part.names) + matrix.indices
        for matrix, user in ((places, np.arange(items.size) // width), (own, entry_rows(pairs)))
    ]
    shared, column = np.unique(keys[1], return_inverse=True)
    if len(shared):
        profiles = csr_array((own.data, column, own.indptr), (pairs.nnz, len(shared))).T @ values
        at = np.searchsorted(shared, keys[0]).clip(max=len(shared) - 1)
        entries = places.data * (shared[at] == keys[0]), at, places.indptr
        scores[:] = (csr_array(entries, (items.size, len(shared))) @ profiles).reshape(scores.shape)
    return scores * part.lengths[items, None]
