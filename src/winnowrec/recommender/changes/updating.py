"""Adding new events, ties, users and items to a fitted model."""

import logging
import warnings
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.sparse import csr_array

from winnowrec.abuse import assess
from winnowrec.core.errors import WinnowWarning
from winnowrec.core.sparse import grown, ones_at
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.ids import Ids
from winnowrec.data.interactions import Interactions
from winnowrec.data.io.columns import listed
from winnowrec.data.pairs import Pairs
from winnowrec.recommender.changes import carrying
from winnowrec.recommender.changes.forgetting import FORGOTTEN
from winnowrec.recommender.changes.merging import new_events, with_events
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.parts.context import Growth
from winnowrec.recommender.scorer import Scorer
from winnowrec.recommender.snapshot import Model, Snapshot

log = logging.getLogger(__name__)

_REFIT_FROM = 0.25  # the share of interactions that came by updates


def with_rows(
    model: Model,
    events: Pairs | None,
    social: Pairs | None,
    table: Catalogue | None,
    trust: list[str],
) -> Model:
    """The model with these rows too. New users and items are placed after the known ones."""
    events, social = events or Pairs.of([], []), social or Pairs.of([], [])
    named = [*events.items, *([] if table is None else table.ids.labels.tolist())]
    forgotten = model.info.get(FORGOTTEN)
    gone = Ids(forgotten).find(named) >= 0 if forgotten else np.zeros(len(named), bool)
    if skipped := list(dict.fromkeys(compress(named, gone))):
        log.info("Skipped the rows of items that were forgotten: %s.", listed(skipped))
    people = [*events.users, *social.users, *social.items]
    users = model.users.union(Ids(list(dict.fromkeys(people))))
    items = model.items.union(Ids(list(dict.fromkeys(compress(named, ~gone)))))
    catalogue = _merged(model, None if table is None else table.without(skipped))
    old, given = model.graphs, events.placed(users, items)
    fresh = new_events(old.events, given)
    joined = with_events(old, fresh, model.reading)
    ties = _with_ties(old.social, social, users, model.directed)
    trusted = _trusted(old.trusted, users, trust)
    discounted = _marks(old.discounted, len(users)) & ~trusted
    new = Graphs(joined, ties, old.period, trusted=_or_none(trusted))
    added = {
        "interactions": int(new.seen.nnz - old.seen.nnz),
        "users": len(users) - len(model.users),
        "items": len(items) - len(model.items),
        "ties": new.count_ties(model.directed) - old.count_ties(model.directed),
    }
    counts = ", ".join(f"{name} {count:,}" for name, count in added.items())
    log.info("Added: %s. Events already known: %s.", counts, f"{len(given) - len(fresh):,}")
    before = model.info.get("updated", {})
    since = {name: before.get(name, 0) + count for name, count in added.items()}
    if (share := since["interactions"] / max(1, new.seen.nnz)) > _REFIT_FROM:
        _warn(f"{share:.0%} of this model's interactions came by updates. Fit it again soon.")
    if (len(fresh) or added["ties"]) and model.info.get("settings", {}).get("defend", False):
        flagged = assess(joined, ties, trusted).flagged
        discounted = _with_suspects(discounted, flagged, joined, users)
    new = replace(new, discounted=_or_none(discounted))
    scorer = with_catalogue(model.scorer, new, items, catalogue)
    if (retired := scorer.graphs.unlisted) is not None:
        log.info("Not available: %s of %s items.", f"{len(retired):,}", f"{len(items):,}")
    info = model.info | {"updated": since}
    return replace(model, users=users, items=items, scorer=scorer, info=info, catalogue=catalogue)


def with_catalogue(scorer: Scorer, new: Graphs, items: Ids, catalogue: Catalogue | None) -> Scorer:
    """The scorer on larger graphs, with these items' attributes and availability."""
    attributes = None
    if catalogue is not None:
        retired = np.flatnonzero(catalogue.unavailable(items))
        new = replace(new, unlisted=retired if len(retired) else None)
        if any(part.scores_new_items for part in scorer.parts):
            attributes = catalogue.features(items)
    return carrying.grown(scorer, Growth(scorer.graphs, new, attributes))


def _marks(old: np.ndarray | None, count: int) -> np.ndarray:
    return np.zeros(count, bool) if old is None else np.pad(old, (0, count - len(old)))


def _or_none(marks: np.ndarray) -> np.ndarray | None:
    return marks if marks.any() else None


def _trusted(old: np.ndarray | None, users: Ids, named: list[str]) -> np.ndarray:
    trusted, found = _marks(old, len(users)), users.find(named)
    trusted[found[found >= 0]] = True
    if unknown := list(compress(named, found < 0)):
        _warn(f"These trusted accounts are not in the model: {listed(unknown)}.")
    return trusted


def _with_suspects(
    discounted: np.ndarray, flagged: np.ndarray, events: Interactions, users: Ids
) -> np.ndarray:
    """The accounts to discount from now on. If that would leave no like, none is added."""
    new, both = flagged & ~discounted, flagged | discounted
    if not new.any() or both[events.user[events.liked]].all():
        return discounted
    log.info(
        "Discounted %s more suspect accounts, which count for nobody else's lists: %s. "
        "`audit` shows why, and --trust exempts an account.",
        f"{new.sum():,}",
        listed(users.labels[new][:13].tolist()),
    )
    return both


def _merged(model: Snapshot, table: Catalogue | None) -> Catalogue | None:
    if table is None:
        return model.catalogue
    if len(table) and (model.items.find(table.ids.labels) < 0).all():
        _warn(
            f"The items table has no id in common with the model, so all {len(table):,} of its "
            f"items are new: {listed(table.ids.labels[:4].tolist())}. The model has ids such as "
            f"{listed(model.items.labels[:3].tolist())}."
        )
    return table if model.catalogue is None else model.catalogue.merged(table)


def _with_ties(old: csr_array | None, new: Pairs, users: Ids, directed: bool) -> csr_array | None:
    square = len(users), len(users)
    ties = None if old is None else grown(old, square)
    if not len(new.events):
        return ties
    ends = new.placed(users, users)
    given = ones_at(ends.user, np.where(ends.user == ends.item, -1, ends.item), square)
    given = given if directed else given.maximum(given.T)
    return (given if ties is None else ties.maximum(given)).sorted_indices()


def _warn(message: str) -> None:
    warnings.warn(message, WinnowWarning, stacklevel=4)
