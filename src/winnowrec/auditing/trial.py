"""Does cleaning the data give better recommendations?"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from winnowrec.abuse.wording import percent
from winnowrec.auditing.findings import BLOCKED, CHANCE, Findings
from winnowrec.core.metrics import Lists, hit_table, ndcg
from winnowrec.core.significance import paired_test
from winnowrec.data import Dataset, Interactions, holdout_mask
from winnowrec.data.splits import generator
from winnowrec.models.auto.model import Auto
from winnowrec.models.linear.filters import default_shrink, log_popularity
from winnowrec.models.linear.ridge import Ridge
from winnowrec.ops.state import standard_torch
from winnowrec.recommender import Factors, Graphs, Recommender, Scorer
from winnowrec.recommender.lists.ranking import rank
from winnowrec.training import Fold

log = logging.getLogger(__name__)

K = 20
"""The length of the lists that are compared."""
_HELD_OUT = 0.05  # of each tested user's interactions
_MIN_USERS, _MAX_USERS = 30, 3000
_REACH_USERS = 1000
_RANK, _POPULARITY_POWER = 128, 0.1


@dataclass(frozen=True)
class CleaningEffect:
    """NDCG@20 on held-out rows, from a quick model with and without the random rows.

    Both fits go without the flagged accounts.
    """

    verdict: Literal["helped", "did not help", "hurt", "not tried"]
    why_not: str = ""
    users: int = 0
    dropped: int = 0
    """The interactions that look random, which the second fit went without."""
    dropped_ties: int = 0
    before: float | None = None
    after: float | None = None
    interval: tuple[float, float] | None = None
    """95% limits of `after - before`, paired over users."""
    reach: tuple[float, float] | None = None
    """The share of real users whom `auto` offers a pushed item: undefended, and defended."""

    @property
    def helped(self) -> bool:
        return self.verdict == "helped"

    def __str__(self) -> str:
        text = f"Dropping the rows that look random was not tried: {self.why_not}."
        if self.interval:
            text = (
                f"Dropping the rows that look random {self.verdict}, so cleaning "
                f"{'removes' if self.helped else 'keeps'} them: NDCG@{K} on held-out rows went "
                f"from {self.before:.4f} to {self.after:.4f} (95% interval of the change "
                f"{self.interval[0]:+.4f} to {self.interval[1]:+.4f}, {self.users:,} users)."
            )
        if self.reach:
            text += (
                f"\nReal users with a pushed item in their top {K}: {percent(self.reach[0])} "
                f"without the defence, and {percent(self.reach[1])} with it."
            )
        return text


def held_out(data: Dataset, seed: int) -> np.ndarray:
    """Mark the interactions that will test the lists.

    They are chosen before any row is judged, and are hidden from the judging. Otherwise they would
    vouch for exactly those rows that help to predict them, and cleaning would always seem to help.
    """
    user = data.interactions.user
    held = holdout_mask(data.interactions, _HELD_OUT, "user", seed)
    tested = generator(seed, "trial").permutation(np.unique(user[held]))[:_MAX_USERS]
    return held & np.isin(user, tested)


def try_cleaning(data: Dataset, found: Findings, held: np.ndarray, seed: int) -> CleaningEffect:
    """Compare the lists of a ridge model with the rows that look random, and without them."""
    pairs, flags = data.interactions.only(), found.interactions
    dropped = int(np.sum(flags.kind == CHANCE))
    dropped_ties = 0 if found.ties is None else int(np.sum(found.ties.kind == CHANCE))
    if not dropped and not dropped_ties:
        return CleaningEffect("not tried", "no row does")
    tested = np.unique(pairs.user[held & ~found.accounts.flagged[pairs.user]])
    if len(tested) < _MIN_USERS:
        return CleaningEffect("not tried", "too few users have rows to hold out")

    log.info("Trying a quick model with and without the rows that look random")
    wanted, quality = pairs.select(held).matrix[tested], []
    for with_chance in (False, True):
        ties = data.ties
        if ties is not None and found.ties is not None:
            ties = ties.select(~found.ties.dropped(with_chance))
        social = Dataset.from_edges(data.users, data.items, pairs, ties, data.directed).social
        lists = _lists(pairs.select(~held & ~flags.dropped(with_chance)), social, tested, seed)
        quality.append(ndcg(hit_table(lists, wanted, K), np.diff(wanted.indptr), K))
    return replace(compare(*quality), dropped=dropped, dropped_ties=dropped_ties)


def reach(
    data: Dataset, found: Findings, seed: int, models: Sequence[Recommender]
) -> tuple[float, float] | None:
    """How far pushed items get in the undefended and the defended model. Unless given, `auto`."""
    pushed = data.items.take([item for group in found.abuse.groups for item in group.pushed])
    real = np.unique(data.interactions.user[~found.accounts.flagged[data.interactions.user]])
    if not len(pushed) or not len(real):
        return None
    if not models:
        log.info("Fitting the default model without the defence and with it")
        trust = data.users.labels[found.accounts.trusted].tolist()
        block = data.users.labels[found.accounts.kind == BLOCKED].tolist()
        models = [Auto(defend=False).fit(data), Auto().fit(data, trust=trust, block=block)]
    users = data.users.take(generator(seed, "reach").permutation(real)[:_REACH_USERS]).tolist()
    tables = (model.recommend(users, K) for model in models)
    reached = [lists["user"][lists["item"].isin(pushed)].nunique() for lists in tables]
    return reached[0] / len(users), reached[1] / len(users)


def compare(before: np.ndarray, after: np.ndarray) -> CleaningEffect:
    """The verdict from each user's NDCG before and after cleaning."""
    test = paired_test(after - before)
    return CleaningEffect(
        "did not help" if not test.significant else "helped" if test.difference > 0 else "hurt",
        users=test.users,
        before=float(before.mean()),
        after=float(after.mean()),
        interval=(test.low, test.high),
    )


@standard_torch()
def _lists(pairs: Interactions, social: csr_array | None, users: np.ndarray, seed: int) -> Lists:
    """These users' lists from the low-rank part of `ridge`, with fixed settings and no defence.

    Its sparse part is left out, because that takes as long as the rest of the audit.
    """
    design = Ridge().design(Fold(pairs, social, seed))
    values, vectors = design.spectrum(_RANK)
    gains = values / (values + default_shrink(values, len(pairs)))
    inputs, friends = np.split((vectors * gains).numpy() * design.scale[:, None], [design.items])
    item_scale = (_POPULARITY_POWER * log_popularity(pairs.matrix)[0]).exp()
    outputs = (vectors[: design.items] * item_scale[:, None]).numpy()
    part = Factors(items=outputs, inputs=inputs, friend_inputs=friends if len(friends) else None)
    scorer = Scorer([part], Graphs(pairs, social))
    return rank(scorer, scorer.query(users), K)
