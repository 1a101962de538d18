"""Which test rows a model can be scored on."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.core.sparse import ones_at
from winnowrec.data import Dataset
from winnowrec.data.interactions import Role
from winnowrec.data.io.reading import Table
from winnowrec.recommender import Recommender
from winnowrec.recommender.changes.merging import known_events
from winnowrec.recommender.lists.request import Request


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The test rows that count. They depend on the training data, never on the model's scores."""

    ids: np.ndarray
    """The users who have such a row: first the known ones, then the new ones."""
    users: np.ndarray
    """Their positions in the model, or -1."""
    known: int
    """How many of them have an interaction in training."""
    wanted: csr_array
    """Those users by the model's items."""
    counts: dict[str, int]
    repeats: bool

    def request(self, model: Recommender, rows: slice, k: int) -> Request:
        """For the lists of some of these users."""
        return Request(model.audience_at(self.users[rows], self.ids[rows]), k, repeats=self.repeats)

    def only_known(self) -> "ScoredRows":
        first = slice(self.known)
        some = self.ids[first], self.users[first], self.known, self.wanted[first]
        return ScoredRows(*some, self.counts, self.repeats)


def read_test(model: Recommender, test: Dataset | Table) -> Dataset:
    """The test set. A table is read by the rules that the model was fitted with."""
    if not isinstance(model, Recommender):
        raise SettingsError(
            f"Evaluation takes what `fit` returns or `load` reads, not {type(model).__name__}."
        )
    return test if isinstance(test, Dataset) else Dataset(test, reading=model.reading)


def scored_rows(model: Recommender, test: Dataset, repeats: bool = False) -> ScoredRows:
    """The distinct pairs of `test` that reached the goal, and that a list could hold.

    An event that the model has seen, in its fit or in an update, is no test of it.
    """
    graphs, events = model.graphs, test.events
    goals = events.ones(events.role == Role.TAKEN).tocoo()
    users, items = model.users.find(test.users.labels), model.items.find(test.items.labels)
    known = (users >= 0) & (np.diff(graphs.seen.indptr)[users] > 0)
    fresh = events.without("event").with_columns(row=np.arange(len(events)))
    placed = fresh.reindexed(users, items, graphs.shape)
    unseen = events.role == Role.TAKEN
    unseen[placed.columns["row"][known_events(graphs.events, placed)]] = False
    items[np.bincount(graphs.seen.indices, minlength=graphs.shape[1])[items] == 0] = -1
    retired = np.isin(items, [] if graphs.unlisted is None else graphs.unlisted)
    listable = np.where(retired, -1, items)
    pairs = ones_at(
        events.user[unseen], listable[events.item[unseen]], (len(users), len(model.items))
    )
    audience = model.audience_at(users, test.users.labels)
    barred = model.engine.filters_for(Request(audience, 1))
    wanted = csr_array(pairs > barred.denying(model.scorer.query(users, repeats).excluded).denied)
    sizes, of_known = np.diff(wanted.indptr), goals.col[known[goals.row]]
    counts = {
        "warm": int(sizes[known].sum()),
        "unseen_item": int((items[of_known] < 0).sum()),
        "unseen_user": goals.nnz - len(of_known),
        "in_training": int((listable[of_known] >= 0).sum() - sizes[known].sum()),
    }
    if retired.any():
        counts["unavailable"] = int(retired[of_known].sum())
    old, new = np.flatnonzero(known & (sizes > 0)), np.flatnonzero(~known & (sizes > 0))
    old = old[np.argsort(users[old])]
    rows, ids = np.concatenate([old, new]), model.users.take(users[old])
    if len(new):
        same_type = model.users.integer == test.users.integer
        ids = np.concatenate([ids, test.users.take(new)], dtype=None if same_type else object)
    return ScoredRows(ids, users[rows], len(old), wanted[rows], counts, repeats)


def require_known_users(rows: ScoredRows) -> None:
    if rows.known:
        return
    if not any(rows.counts.values()):
        raise DataError("No test row can be scored: none is of an event type that is a goal.")
    repeats = " To count what users take again, add --repeats." * bool(rows.counts["in_training"])
    raise DataError(
        f"No test row can be scored: {counts_text(rows.counts)}. Test on held-out rows that use "
        f"the same user and item ids as training.{repeats * (not rows.repeats)}"
    )


def counts_text(counts: dict[str, int]) -> str:
    return (
        f"{counts['warm']:,} warm, {counts['unseen_item']:,} with an unseen item, "
        f"{counts['unseen_user']:,} with an unseen user, "
        f"{counts['in_training']:,} already in training"
        + (f", {counts['unavailable']:,} not available" if "unavailable" in counts else "")
    )
