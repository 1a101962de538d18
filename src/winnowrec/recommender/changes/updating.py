"""Adding new events, ties, users and items to a fitted model."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.sparse import csr_array

from winnowrec.abuse import assess
from winnowrec.core.errors import SettingsError, WinnowWarning
from winnowrec.core.sparse import grown
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.ids import Ids
from winnowrec.data.interactions import Interactions, Role
from winnowrec.data.io.columns import listed
from winnowrec.data.pairs import Pairs
from winnowrec.recommender.changes import carrying
from winnowrec.recommender.changes.erasures import Erasures, share_label
from winnowrec.recommender.changes.forgetting import FORGOTTEN
from winnowrec.recommender.changes.judging import with_updates_judged
from winnowrec.recommender.changes.merging import new_events, with_events
from winnowrec.recommender.changes.verdicts import Verdicts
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
    items_mode: str | None = None,
    block: Sequence[str] = (),
) -> Model:
    """The model with these rows too. New users and items are placed after the known ones."""
    events, social = events or Pairs.of([], []), social or Pairs.of([], [])
    if erasures := Erasures.of(model.info):
        events, social = _without_erased(model, erasures, events, social)
    named = [*events.items, *([] if table is None else table.ids.labels.tolist())]
    forgotten = model.info.get(FORGOTTEN)
    gone = Ids(forgotten).find(named) >= 0 if forgotten else np.zeros(len(named), bool)
    if skipped := list(dict.fromkeys(compress(named, gone))):
        log.info("Skipped the rows of items that were forgotten: %s.", listed(skipped))
    people = [*events.users, *social.users, *social.items]
    users = model.users.union(Ids(list(dict.fromkeys(people))))
    items = model.items.union(Ids(list(dict.fromkeys(compress(named, ~gone)))))
    catalogue = _merged(model, None if table is None else table.without(skipped), items_mode)
    old, given = model.graphs, events.placed(users, items)
    fresh = new_events(old.events, given)
    joined = with_events(old, fresh, model.reading)
    ends = social.placed(users, users)
    ends = ends.select(ends.user != ends.item)
    against = ends.ones(ends.role == Role.REJECTED)
    ties = _changed(old.social, ends.matrix, against, model.directed)
    distrust = _changed(old.distrust, against, ends.matrix, directed=True)
    if old.judge is not None:
        joined = with_updates_judged(joined, ties, old.judge)
    verdicts = Verdicts.of(model.info).plus(trust, block, users, "model")
    trusted, blocked = verdicts.marks(users, joined)
    trusted |= (was_trusted := _marks(old.trusted, len(users))) & ~blocked
    discounted = _marks(old.discounted, len(users)) & ~trusted | blocked
    new = Graphs(
        joined, ties, old.period, trusted=_or_none(trusted), distrust=distrust, judge=old.judge
    )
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
    changed = len(fresh) or added["ties"] or (trusted != was_trusted).any()
    if changed and model.info.get("settings", {}).get("defend", False):
        abuse = assess(joined, ties, trusted)
        discounted = _with_suspects(discounted, abuse.flagged | blocked, joined, users) | blocked
        new = replace(new, events=joined.weighted(abuse.weights))
    new = replace(new, discounted=_or_none(discounted))
    scorer = with_catalogue(model.scorer, new, items, catalogue)
    if (retired := scorer.graphs.unlisted) is not None:
        log.info("Not available: %s of %s items.", f"{len(retired):,}", f"{len(items):,}")
    info = model.info | {"updated": since} | verdicts.entry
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


def _without_erased(
    model: Snapshot, erasures: Erasures, events: Pairs, social: Pairs
) -> tuple[Pairs, Pairs]:
    """The rows, less those that forgotten users had before they were forgotten.

    Rows without a time, as all ties are, count as earlier unless the table is wholly new.
    """
    skipped = erasures.covers(
        events.users, events.items if model.items_are_users else None, events.events
    )
    untied = erasures.covers(social.users, social.items, social.events)
    undated = skipped & np.isnan(events.events.column("time"))
    doubt = (undated.any() or untied.any()) and not (skipped & ~undated).any()
    if doubt and not _comes_again(model, erasures, events, social, undated):
        skipped, untied = skipped & ~undated, np.zeros_like(untied)
    if skipped.any() or untied.any():
        counts = f"{skipped.sum():,}", f"{untied.sum():,}"
        log.info("Skipped the earlier rows of forgotten users: events %s, ties %s.", *counts)
    return events.select(~skipped), social.select(~untied)


def _comes_again(
    model: Snapshot, erasures: Erasures, events: Pairs, social: Pairs, undated: np.ndarray
) -> bool:
    """Whether the model has been given any of these rows before."""
    graphs, given = model.graphs, events.placed(model.users, model.items)
    ties = social.placed(model.users, model.users).matrix
    theirs = events.events.select(undated)
    items = np.split(np.array(events.items, object)[theirs.item], theirs.indptr[1:])[:-1]
    shares = [share_label(*own) for own in zip(events.users, items, strict=True) if len(own[1])]
    return bool(
        len(new_events(graphs.events, given)) < len(given)
        or (graphs.social is not None and graphs.social.multiply(ties).nnz)
        or np.isfinite(erasures.until(shares)).any()
    )


def _marks(old: np.ndarray | None, count: int) -> np.ndarray:
    return np.zeros(count, bool) if old is None else np.pad(old, (0, count - len(old)))


def _or_none(marks: np.ndarray) -> np.ndarray | None:
    return marks if marks.any() else None


def _with_suspects(
    discounted: np.ndarray, flagged: np.ndarray, events: Interactions, users: Ids
) -> np.ndarray:
    """The accounts to discount: those flagged now, whatever held before, if any like is left."""
    flagged = flagged & ~flagged[events.user[events.liked]].all()
    if (new := flagged & ~discounted).any():
        log.info(
            "Discounted %s more suspect accounts, which count for nobody else's lists: %s. "
            "`audit` shows why, and --trust exempts an account.",
            f"{new.sum():,}",
            listed(users.labels[new][:13].tolist()),
        )
    if cleared := np.count_nonzero(discounted & ~flagged):
        log.info("Accounts that are no longer suspect, and count again: %s.", f"{cleared:,}")
    return flagged


def _merged(model: Snapshot, table: Catalogue | None, mode: str | None) -> Catalogue | None:
    if mode not in (None, "full", "changes"):
        raise SettingsError(f"--items-mode is full or changes, not {mode!r}.")
    if table is None:
        return model.catalogue
    if len(table) and (model.items.find(table.ids.labels) < 0).all():
        _warn(
            f"The items table has no id in common with the model, so all {len(table):,} of its "
            f"items are new: {listed(table.ids.labels[:4].tolist())}. The model has ids such as "
            f"{listed(model.items.labels[:3].tolist())}."
        )
    return table if model.catalogue is None else model.catalogue.merged(table, mode)


def _changed(
    old: csr_array | None, added: csr_array, removed: csr_array, directed: bool
) -> csr_array | None:
    """A graph of users with these edges added, and those that an update contradicts removed."""
    if not directed:
        added, removed = added.maximum(added.T), removed.maximum(removed.T)
    if old is None:
        return added.sorted_indices() if added.nnz else None
    old = grown(old, added.shape)  # Its ties keep the weights that the fit gave them.
    return csr_array(old - old.multiply(removed) + added - added.multiply(old > 0)).sorted_indices()


def _warn(message: str) -> None:
    warnings.warn(message, WinnowWarning, stacklevel=4)
