"""Each part's score split into terms, one for each weight that the blend learns."""

from dataclasses import replace

import numpy as np

from winnowrec.data import Role
from winnowrec.recommender import Part, Query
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
from winnowrec.training import Fold

Term = tuple[int, int]
"""A kind of event and a decay: a cell of a part's `event_weights`."""
WHOLE: Term = (-1, 0)
"""The share of a part's score that does not come from the user's events."""

_MAX_TYPES = 8  # the most frequent event types get weights of their own


def terms_of(part: Part, fold: Fold) -> list[Term]:
    """The terms that the fold's columns can tell apart. The first is the plain part."""
    if not part.weighs_events:
        return [WHOLE]
    events, timed = fold.events, fold.scales.timed
    decays = [0, *(STEPS if timed or "order" in events.columns else ()), *(AGES if timed else ())]
    few = decays if part.every_decay else [d for d in decays if d in (0, STEPS[2])]
    kinds = [REPEAT] * (not events.first_of_pair.all()) + [RATING] * bool(fold.scales.percentiles)
    kinds += [REJECTION] * bool((events.role == Role.REJECTED).any())
    if "event" in events.columns:
        counts = np.bincount(events.columns["event"].astype(int) + 1)[1:]
        types = np.argsort(-counts, kind="stable")[: min(_MAX_TYPES, np.count_nonzero(counts))]
        kinds += [FIRST_TYPE + int(code) for code in sorted(types)]
    terms = [(LIKE, decay) for decay in decays] + [(kind, d) for kind in kinds for d in few]
    return terms + [WHOLE] * part.has_rest


def with_terms(part: Part, terms: list[Term], weights: np.ndarray) -> Part:
    """The part whose score is the sum of these terms with these weights."""
    if len(terms) == 1:
        return part.scaled(float(weights[0]))
    matrix = np.zeros((max(FIRST_TYPE, max(terms)[0] + 1), DECAYS), np.float32)
    for term, weight in zip(terms, weights, strict=True):
        if term != WHOLE:
            matrix[term] = weight
        else:
            part = replace(part, rest_weight=float(weight))
    return replace(part, event_weights=matrix)


def term_scores(part: Part, terms: list[Term], query: Query, items: np.ndarray) -> np.ndarray:
    """Users by places by terms: each term's score for the distinct `items` of each user."""
    if terms == [WHOLE]:
        return part.scores_at(query, items)[..., None]
    history = query.described
    rows = [
        history.by_pair(history.kind(kind) * history.decays[:, decay])
        for kind, decay in terms
        if (kind, decay) != WHOLE
    ]
    return part.scores_by_history(query, rows, items) * part.strength(query)[:, None, None]
