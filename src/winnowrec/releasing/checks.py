"""Whether a new model is fit to take the place of the live one."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from winnowrec.core.significance import paired_test
from winnowrec.core.sparse import pair_keys, row_counts
from winnowrec.data import Dataset, Interactions
from winnowrec.data.io.columns import listed
from winnowrec.data.stock import AVAILABLE
from winnowrec.evaluation.result import Run
from winnowrec.evaluation.shared import on_shared_rows
from winnowrec.recommender import Recommender
from winnowrec.recommender.lists.request import Request

_DAY = 86_400
# The least that the new model needs, as a share of what the live one has.
_SIZE, _SAME_ROWS, _ACCURACY, _LIFT, _VARIETY = 0.8, 0.9, 0.95, 0.8, 0.25
_SAMPLE, _K = 200, 10


class Check(NamedTuple):
    name: str
    passed: bool
    reason: str


def checks(new: Recommender, live: Recommender, test: Dataset | None) -> Iterator[Check]:
    yield _size(new, live)
    yield _rows(new, live)
    if live.graphs.now is not None:
        yield _age(new, live)
    for table, old in ((new.catalogue, live.catalogue), (new.user_table, live.user_table)):
        if old is not None:
            has = {name.casefold() for name in table.columns} if table else set()
            lost = [n for n in old.columns if n.casefold() not in {*has, AVAILABLE}]
            reason = f"It lacks the columns {listed(lost)}." if lost else "It has every column."
            yield Check(f"{old.what}s table", not lost, reason)
    yield _validation(new, live) if test is None else _accuracy(new, live, test)
    yield _lists(new, live)


def of_fit(events: Interactions) -> Interactions:
    """Without those of updates, which would make a moving window of data seem to shrink."""
    return events.select(~(events.column("update") > 0))


def _size(new: Recommender, live: Recommender) -> Check:
    def sizes(events: Interactions, model: Recommender) -> np.ndarray:
        distinct = (np.count_nonzero(np.bincount(ids)) for ids in (events.user, events.item))
        return np.array([len(events), *distinct, model.graphs.count_ties(model.directed)])

    now, before = sizes(new.graphs.events, new), sizes(of_fit(live.graphs.counted), live)
    before[-1] -= live.info.get("updated", {}).get("ties", 0)
    counts = zip(("events", "users", "items", "ties"), now, before, strict=True)
    text = ", ".join(f"{name} {a:,} ({b:,})" for name, a, b in counts if b > 0)
    return Check("size", bool((now >= _SIZE * before).all()), f"It has {text}.")


def _rows(new: Recommender, live: Recommender) -> Check:
    """An export with a hole, other ids or a shuffled column no longer has the same rows."""
    timed = new.graphs.now is not None and live.graphs.now is not None

    def table(events: Interactions, user: np.ndarray, item: np.ndarray) -> pd.DataFrame:
        pair = np.where((user < 0) | (item < 0), -1, pair_keys(user, item))
        time = events.column("time").astype(float) if timed else 0.0
        return pd.DataFrame({"pair": pair, "time": time}).dropna().sort_values("time")

    own, old = new.graphs.events, of_fit(live.graphs.counted)
    users, items = new.users.find(live.users.labels), new.items.find(live.items.labels)
    now, before = table(own, own.user, own.item), table(old, users[old.user], items[old.item])
    before = before[before["time"] >= now["time"].min()]
    if before.empty:
        return Check("rows", True, "Not checked: its data starts after the live model's ends.")
    found = pd.merge_asof(
        before, now.assign(found=1), on="time", by="pair", tolerance=_DAY, direction="nearest"
    )
    share, period = found["found"].notna().mean(), " since its own first one" * timed
    reason = f"It has {share:.1%} of the live fit's events{period}."
    return Check("rows", bool(share >= (_SAME_ROWS if timed else _SIZE)), reason)


def _age(new: Recommender, live: Recommender) -> Check:
    if new.graphs.now is None:
        return Check("age", False, "Its events have no times, and the live model's have.")
    time = live.graphs.events.column("time")
    if not len(later := time[time > new.graphs.now]):
        return Check("age", True, "Its data is as recent as the live model's, or more so.")
    hours = np.ptp(later) / 3600
    reason = f"The live model has {len(later):,} later events, from {hours:,.1f} hours."
    return Check("age", bool(hours <= 24 and len(later) <= (1 - _SAME_ROWS) * len(time)), reason)


def _accuracy(new: Recommender, live: Recommender, test: Dataset) -> Check:
    ours, theirs = on_shared_rows([Run(model, test, [20], False) for model in (new, live)])
    found = paired_test(ours["ndcg@20"] - theirs["ndcg@20"])
    worse = found.high < 0 and ours["ndcg@20"].mean() < _ACCURACY * theirs["ndcg@20"].mean()
    reason = (
        f"On test rows that neither has seen, its ndcg@20 is {ours['ndcg@20'].mean():.4f} "
        f"({theirs['ndcg@20'].mean():.4f}), over {found.users:,} users."
    )
    return Check("accuracy", not worse, reason)


def _validation(new: Recommender, live: Recommender) -> Check:
    """Each was validated on another period, so each is measured against its own baseline."""
    lifts, variance = [], 0.0
    for model in (new, live):
        found = model.info.get("validation") or {}
        if not (baseline := max(found.get("popular", 0), found.get("popular_lately", 0))):
            return Check("accuracy", True, "Not checked: one has no validation. Give --test.")
        lifts.append(found["score"] / baseline)
        # A user's NDCG lies between 0 and 1, and its variance is about a third of its mean.
        variance += found["score"] / 3 / found["users"] / baseline**2
    worse = lifts[0] < min(_LIFT * lifts[1], lifts[1] - 2 * math.sqrt(variance))
    reason = f"On validation it scored {lifts[0]:.2f} times as much as popularity ({lifts[1]:.2f})."
    return Check("accuracy", not worse, reason)


def _lists(new: Recommender, live: Recommender) -> Check:
    def sample(model: Recommender) -> tuple[float, float]:
        active = np.flatnonzero(row_counts(model.graphs.seen))
        users = np.random.default_rng(0).permutation(active)[:_SAMPLE]
        lists = model.engine.recommend(Request(model.audience_at(users), _K))[0]
        items = lists.item[np.isfinite(lists.score)]
        return len(items) / max(1, len(users) * _K), len(np.unique(items))

    (full, distinct), (was_full, was_distinct) = sample(new), sample(live)
    reason = (
        f"A sample of its lists is {full:.0%} full ({was_full:.0%}), and holds {distinct:,} "
        f"different items ({was_distinct:,})."
    )
    return Check("lists", full >= _SIZE * was_full and distinct >= _VARIETY * was_distinct, reason)
