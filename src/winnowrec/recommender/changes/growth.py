"""Adding new events, ties, users and items to a fitted model."""

import logging
import warnings
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING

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
from winnowrec.recommender.changes.forgetting import FORGOTTEN
from winnowrec.recommender.changes.updating import updated
from winnowrec.recommender.edge.records import as_latest
from winnowrec.recommender.parts import Attributes

if TYPE_CHECKING:
    from winnowrec.recommender.fitted import Recommender

log = logging.getLogger(__name__)

_REFIT_FROM = 0.25  # the share of interactions that came by updates


def with_rows(
    model: "Recommender",
    events: Pairs | None,
    social: Pairs | None,
    table: Catalogue | None,
    trust: list[str],
) -> "Recommender":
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
    old, given = model.scorer, events.placed(users, items)
    joined = _with_events(model, given)
    ties = _with_ties(old.social, social, users, model.directed)
    entries = [0 if graph is None else graph.nnz for graph in (old.social, ties)]
    added = {
        "interactions": int(joined.matrix.nnz - old.seen.nnz),
        "users": len(users) - len(model.users),
        "items": len(items) - len(model.items),
        "ties": int(entries[1] - entries[0]) // (1 if model.directed else 2),
    }
    counts = ", ".join(f"{name} {count:,}" for name, count in added.items())
    known = len(given) - (len(joined) - len(old.events))
    log.info("Added: %s. Events already known: %s.", counts, f"{known:,}")
    before = model.info.get("updated", {})
    since = {name: before.get(name, 0) + count for name, count in added.items()}
    if (share := since["interactions"] / joined.matrix.nnz) > _REFIT_FROM:
        _warn(f"{share:.0%} of this model's interactions came by updates. Fit it again soon.")
    attributes = None
    if catalogue is not None and any(isinstance(part, Attributes) for part in old.parts):
        attributes = catalogue.features(items)
    trusted = _trusted(old.trusted, users, trust)
    discounted = _marks(old.discounted, len(users)) & ~trusted
    changed = len(joined) > len(old.events) or added["ties"]
    if changed and model.info.get("settings", {}).get("defend", False):
        discounted = _with_suspects(
            discounted, assess(joined, ties, trusted).flagged, joined, users
        )
    scorer = updated(old, joined, ties, attributes=attributes, discounted=_or_none(discounted))
    scorer = replace(scorer, trusted=_or_none(trusted))
    if catalogue is not None and (retired := catalogue.unavailable(items)).any():
        log.info("Not available: %s of %s items.", f"{retired.sum():,}", f"{len(items):,}")
        scorer = replace(scorer, unlisted=np.flatnonzero(retired))
    elif catalogue is not None:
        scorer = replace(scorer, unlisted=None)
    info = model.info | {"updated": since}
    return replace(model, users=users, items=items, scorer=scorer, info=info, catalogue=catalogue)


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


def _merged(model: "Recommender", table: Catalogue | None) -> Catalogue | None:
    if table is None:
        return model.catalogue
    if len(table) and (model.items.find(table.ids.labels) < 0).all():
        _warn(
            f"The items table has no id in common with the model, so all {len(table):,} of its "
            f"items are new: {listed(table.ids.labels[:4].tolist())}. The model has ids such as "
            f"{listed(model.items.labels[:3].tolist())}."
        )
    return table if model.catalogue is None else model.catalogue.merged(table)


def _with_events(model: "Recommender", given: Interactions) -> Interactions:
    """The model's events, and the given ones that it lacks. A `row` above 0 marks the latter."""
    marked = replace(given, columns={**given.columns, "row": np.maximum(given.column("row"), 1)})
    joined = model.scorer.events.without("row").union(marked)
    # Gaps in the given columns stay, so that the same rows are recognised if they come again.
    filled = as_latest(joined, model, joined.column("row") > 0).columns
    columns = {**filled, **joined.only(*given.columns).columns}
    return replace(joined, columns=columns).without("row")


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
