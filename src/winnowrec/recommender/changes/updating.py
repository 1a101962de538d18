"""A scorer carried over to a larger graph, with no training.

Users' vectors follow their rows by the parts' own rules. Items have no such rule, so one is
learned from the items that the model has, and applied to those that are new or gained users.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import (
    grown,
    half_precision,
    row_sizes,
    scale_columns,
    take_rows,
)
from winnowrec.data.interactions import Interactions
from winnowrec.recommender.features.trends import item_features, item_scale
from winnowrec.recommender.lists.similarity import closest_items
from winnowrec.recommender.parts import AnyPart, Attributes, Counted, Factors, Neighbours
from winnowrec.recommender.scorer import Scorer

_EXAMPLES = 2000  # at least, and four for each column
_SHRINK = 1e-3
_LINK_EXAMPLES = 256


def updated(
    old: Scorer,
    events: Interactions,
    social: csr_array | None,
    *,
    attributes: tuple[csr_array, Sequence[str]] | None = None,
    discounted: np.ndarray | None = None,
) -> Scorer:
    """`old` on events and ties that hold its own, with new users and items at the end.

    Args:
        old: The scorer to carry over.
        events: All events.
        social: All ties.
        attributes: Items by attributes, and the attributes' names, if there is a catalogue.
        discounted: Marks the accounts that are to count for nobody else.
    """
    trusted = None if old.trusted is None else _padded(old.trusted, events.shape[0])
    new = replace(old, events=events, social=social, discounted=discounted, trusted=trusted)
    parts = [_updated_part(replace(p, scale=None), old, new, attributes) for p in old.parts]
    visitors = old.visitors and replace(old.visitors, values=np.ones(events.n_items, np.float32))
    return recounted(replace(new, parts=parts, visitors=visitors))


def recounted(scorer: Scorer) -> Scorer:
    """The scorer with everything that is merely counted, such as trends, taken from its events."""
    if scorer.scales is None:
        return scorer
    events, scales = scorer.counted, scorer.scales
    features = item_features(events, scales)

    def renewed(part: AnyPart) -> Any:
        if isinstance(part, Counted):
            part = replace(part, links=part.of(events, scales).links)
        return part if part.trend is None else replace(part, scale=item_scale(features, part.trend))

    visitors = scorer.visitors and renewed(scorer.visitors)
    return replace(scorer, parts=[renewed(part) for part in scorer.parts], visitors=visitors)


def _updated_part(
    part: AnyPart, old: Scorer, new: Scorer, attributes: tuple[csr_array, Sequence[str]] | None
) -> AnyPart:
    if isinstance(part, Counted):
        return part
    if isinstance(part, Attributes) and attributes is not None:
        return replace(part, links=attributes[0].T.tocsr(), names=list(attributes[1]))
    if isinstance(part, Attributes):
        return replace(part, links=grown(part.links, (len(part.names), new.events.n_items)))
    if isinstance(part, Factors):
        return _updated_factors(part, old, new)
    if isinstance(part, Neighbours) and part.of_friends:
        return replace(part, links=grown(part.links, new.seen.shape))
    if isinstance(part, Neighbours):
        return replace(part, links=_updated_links(part.links, new))
    return replace(part, values=_updated_values(part.values, old.popularity, new.popularity))


def _updated_factors(part: Factors, old: Scorer, new: Scorer) -> Factors:
    (old_users, old_items), (users, items) = old.seen.shape, new.seen.shape
    part = replace(
        part,
        items=_padded(part.items, items),
        inputs=None if part.inputs is None else _padded(part.inputs, items),
        own=None if part.own is None else _padded(part.own, users),
        friend_inputs=None if part.friend_inputs is None else _padded(part.friend_inputs, users),
    )
    everyone = new.query(np.arange(users))
    vectors = replace(
        part, weight=1.0, activity_power=0.0, idle_power=0.0, event_weights=None
    ).user_vectors(everyone)
    if part.friend_inputs is not None and users > old_users:
        degree = row_sizes(everyone.history) + part.friend_weight * row_sizes(everyone.friends)
        examples = _examples(np.flatnonzero(degree[:old_users]), vectors.shape[1])
        (rule,) = _rules(vectors[examples], degree[examples], [part.friend_inputs[examples]])
        part.friend_inputs[old_users:] = half_precision(
            rule(vectors[old_users:], degree[old_users:])
        )

    before, after = _padded(old.popularity, items), new.popularity
    if not len(moved := np.flatnonzero(after != before)):
        return part
    damping = np.maximum(row_sizes(new.seen), 1) ** -0.5
    holders = scale_columns(grown(old.holders, (items, users)), damping)
    tables = [table for table in (part.items, part.inputs) if table is not None]
    examples = _examples(np.flatnonzero(before[:old_items]), vectors.shape[1])
    targets = [table[examples] for table in tables]
    rules = _rules(take_rows(holders, examples) @ vectors, before[examples], targets)
    was = take_rows(holders, moved) @ vectors
    now = scale_columns(take_rows(new.holders, moved), damping) @ vectors
    for table, rule in zip(tables, rules, strict=True):
        change = rule(now, after[moved]) - rule(was, before[moved])
        table[moved] = half_precision(table[moved] + change)
    return part


def _padded(array: np.ndarray, height: int) -> np.ndarray:
    """A copy, with rows of zeros added."""
    return np.concatenate([array, np.zeros((height - len(array), *array.shape[1:]), array.dtype)])


def _examples(candidates: np.ndarray, width: int) -> np.ndarray:
    count = min(len(candidates), max(_EXAMPLES, 4 * width))
    return np.sort(np.random.default_rng(0).choice(candidates, count, replace=False))


Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _rules(features: np.ndarray, degree: np.ndarray, targets: list[np.ndarray]) -> list[Rule]:
    """For each table of targets, the best fit of the form `degree ** power * features @ W`."""
    unit, lengths = _unit(features)
    gram = (unit.T @ unit).astype(np.float64)
    gram[np.diag_indices_from(gram)] += _SHRINK * gram.diagonal().mean() + 1e-12
    inverse = np.linalg.inv(gram).astype(np.float32)

    def fit(target: np.ndarray) -> Rule:
        sizes = _unit(target)[1]
        usable = (sizes > 0) & (lengths > 0)
        power = _slope(np.log(degree[usable]), np.log(sizes[usable] / lengths[usable]))
        scale = np.where(usable, lengths * degree**power, np.inf).astype(np.float32)
        weights = inverse @ (unit.T @ (target / scale[:, None]))
        return lambda rows, n: rows @ weights * np.maximum(n, 1, dtype=np.float32)[:, None] ** power

    return [fit(target) for target in targets]


def _unit(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return rows / np.where(lengths > 0, lengths, 1)[:, None], lengths


def _slope(x: np.ndarray, y: np.ndarray) -> float:
    """Of the least-squares line, within the range that sums and means of vectors span."""
    if not len(x) or np.ptp(x) == 0:
        return -0.5
    x = x - x.mean()
    return float(np.clip(x @ y / (x @ x), -1.5, 0.5))


def _updated_links(links: csr_array, new: Scorer) -> csr_array:
    """Link each new item with those it shares users with, as strongly as old items are linked."""
    known, items = links.shape[0], new.seen.shape[1]
    if known == items:
        return links
    links, count = grown(links, (items, items)), max(1, round(links.nnz / known))

    def closest(some: np.ndarray) -> csr_array:
        """Items by items, with rows for `some`."""
        top = closest_items(new, some, count).tocoo()
        return csr_array((top.data, (some[top.row].astype(np.int32), top.col)), (items, items))

    # New items are rare ones, so the examples are those nearest to them in popularity.
    distance = np.abs(new.popularity[:known] - np.median(new.popularity[known:]))
    examples = closest(np.argsort(distance, kind="stable")[:_LINK_EXAMPLES])
    examples.data *= examples.indices < known
    size = float(examples.data @ examples.data) or 1.0
    out, back = (max(0, float(links.multiply(e).sum())) / size for e in (examples, examples.T))
    fresh = closest(np.arange(known, items))
    added = (fresh * np.float32(out)).maximum(fresh.T * np.float32(back))
    half_precision(added.data)
    return csr_array(links + added)


def _updated_values(values: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Numbers for each item, following its popularity if that is all they depended on."""
    if np.array_equal(values, before):
        return after.astype(np.float32)
    counts, group = np.unique(before, return_inverse=True)
    means = np.bincount(group, values) / np.bincount(group)
    result = np.interp(after, counts, means).astype(np.float32)
    follows = len(counts) < len(values) and np.allclose(means[group], values, rtol=1e-3, atol=0)
    stays = after[: len(values)] == before if follows else np.ones(len(values), bool)
    result[: len(values)][stays] = values[stays]
    return result
