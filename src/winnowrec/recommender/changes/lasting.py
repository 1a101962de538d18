"""Keeping erasures, verdicts and stock when another model takes a file's place."""

import logging
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from winnowrec.core.errors import DataError
from winnowrec.core.sparse import row_counts
from winnowrec.data.dataset import Dataset
from winnowrec.data.edges import drop_unused_ids
from winnowrec.data.pairs import Pairs
from winnowrec.recommender.changes.erasures import ERASED, Erasures
from winnowrec.recommender.changes.forgetting import FORGOTTEN, without
from winnowrec.recommender.changes.updating import with_rows
from winnowrec.recommender.changes.verdicts import Verdicts
from winnowrec.recommender.snapshot import Model, Snapshot

log = logging.getLogger(__name__)


def data_without_erased(data: Dataset, replaced: Mapping[str, Any]) -> Dataset:
    """The data for a fit, less what was erased from the model whose `info` is `replaced`."""
    erasures, forgotten = Erasures.of(replaced), replaced.get(FORGOTTEN, [])
    if not erasures and not forgotten:
        return data
    users, events, ties = data.users.labels.tolist(), data.events, data.ties
    items = data.items.labels.tolist() if replaced.get("items_are_users") else None
    skipped = erasures.covers(users, items, events) | np.isin(
        events.item, data.items.find(forgotten)
    )
    lost = 0
    if ties is not None:
        erased = np.isfinite(erasures.until(users))
        kept = ~erased[ties.source] & ~erased[ties.target]
        ties, lost = ties.select(kept), int((~kept).sum())
    if (table := data.user_table) is not None:
        data = copy(data)
        data.user_table = erasures.left_of(table)
    if not skipped.any() and not lost:
        return data
    log.info(
        "Skipped what was forgotten from the model that this one replaces: events %s, ties %s.",
        *(f"{skipped.sum():,}", f"{lost:,}"),
    )
    rest = drop_unused_ids(data.users, data.items, events.select(~skipped), ties)
    if not rest[2].liked.any():
        raise DataError("No interaction is left: all were forgotten from the model to be replaced.")
    left = Dataset.from_edges(*rest, directed=data.directed, like=data)
    left.catalogue = data.catalogue and data.catalogue.without(forgotten)
    return left


def with_stock_of(model: Model, replaced: Snapshot) -> Model:
    """The model with what the other one has heard later of its items' availability."""
    news = replaced.catalogue and replaced.catalogue.stock_after(model.catalogue, model.items)
    if not news:
        return model
    log.info("Items whose stock is taken from the model that is replaced: %s.", f"{len(news):,}")
    return with_rows(model, None, None, news, [], "changes")


def with_verdicts_of(model: Model, replaced: Mapping[str, Any]) -> Model:
    """The model with the verdicts of the one whose `info` is `replaced`, as well as its own."""
    own = Verdicts.of(model.info)
    if (both := own.merged(Verdicts.of(replaced))) == own:
        return model
    model = replace(model, info=model.info | both.entry)
    before, after = (one.marks(model.users, model.graphs.events) for one in (own, both))
    if np.array_equal(before, after):
        return model
    log.info("The file that this model replaces has trusted or blocked accounts. They stay so.")
    return with_rows(model, None, None, None, [])


def lacks_erasures(own: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether the `info` of another model has erasures that this one's has not."""
    items = {*other.get(FORGOTTEN, [])} - {*own.get(FORGOTTEN, [])}
    return bool(items or Erasures.of(other).beyond(Erasures.of(own)))


def with_erasures_of(model: Model, replaced: Mapping[str, Any]) -> Model:
    """The model with the erasures of the one whose `info` is `replaced`, as well as its own."""
    own, graphs = Erasures.of(model.info), model.graphs
    missing = Erasures.of(replaced).beyond(own)
    gone = [
        item for item in replaced.get(FORGOTTEN, []) if item not in model.info.get(FORGOTTEN, [])
    ]
    if not missing and not gone:
        return model
    users = model.users.labels.tolist()
    items = model.items.labels.tolist() if model.items_are_users else []
    events = graphs.events
    covered = missing.covers(users, None, events)
    tied = False if graphs.social is None else row_counts(graphs.social) + graphs.social.sum(0) > 0
    leaving = (np.bincount(events.user, covered, len(users)) > 0) | tied
    leaving &= np.isfinite(missing.until(users))
    labels = [*model.users.labels[leaving]]
    if items:
        labels += [
            *model.items.labels[
                np.unique(events.item[missing.covers(users, items, events) & ~covered])
            ]
        ]
    later = events.without("update", "undated").select(leaving[events.user] & ~covered)
    rows = Pairs.among(model.users, model.items, later)
    if labels or gone:
        log.info("The file that this model replaces has erasures, which it now gets too.")
        model = without(model, list(dict.fromkeys(labels)), gone)
    record = own.merged(missing).by_salt
    info = model.info | ({ERASED: record} if record else {})
    table = model.user_table and missing.left_of(model.user_table)
    model = replace(model, info=info, user_table=table)
    return with_rows(model, rows, None, None, []) if len(later) else model
