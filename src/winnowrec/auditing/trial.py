"""Does cleaning the data give better recommendations?"""

import logging
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from winnowrec.abuse.wording import percent
from winnowrec.auditing.findings import Findings
from winnowrec.core.metrics import Lists, hit_table, ndcg
from winnowrec.core.significance import paired_test
from winnowrec.data import Dataset, Edges, Interactions, holdout_mask
from winnowrec.data.splits import generator
from winnowrec.models.linear.filters import default_shrink, log_popularity
from winnowrec.models.linear.ridge import Ridge
from winnowrec.ops.state import standard_torch
from winnowrec.recommender import Factors, Graphs, Scorer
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
    """NDCG@20 on held-out rows, from a quick model fitted with and without the suspects."""

    verdict: Literal["helped", "did not help", "hurt", "not tried"]
    why_not: str = ""
    users: int = 0
    dropped: int = 0
    """The suspect interactions, which the second fit went without."""
    dropped_ties: int = 0
    before: float | None = None
    after: float | None = None
    interval: tuple[float, float] | None = None
    """95% limits of `after - before`, paired over users."""
    reach: tuple[float, float] | None = None
    """The share of unflagged users whose list has an item that a group pushes: before, after."""

    def __str__(self) -> str:
        if self.interval is None:
            return f"Dropping the suspects was not tried: {self.why_not}."
        low, high = self.interval
        text = (
            f"Dropping the suspects {self.verdict}: NDCG@{K} on held-out rows went from "
            f"{self.before:.4f} to {self.after:.4f} (95% interval of the change "
            f"{low:+.4f} to {high:+.4f}, {self.users:,} users)."
        )
        if self.reach:
            before, after = map(percent, self.reach)
            text += f"\nReal users with a pushed item in their top {K}: {before}, then {after}."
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
    """Compare the lists of a ridge model on the rows as they are, and on the cleaned rows."""
    pairs, suspect, flagged = (
        data.interactions.only(),
        found.interactions.suspect,
        found.accounts.flagged,
    )
    ties = cleaned_ties = data.ties
    if ties is not None and found.ties is not None:
        cleaned_ties = ties.select(~found.ties.suspect)
    dropped_ties = 0 if found.ties is None else int(found.ties.suspect.sum())
    if not suspect.any() and not dropped_ties:
        return CleaningEffect("not tried", "nothing is suspect")
    tested = np.unique(pairs.user[held & ~flagged[pairs.user]])
    if len(tested) < _MIN_USERS:
        return CleaningEffect("not tried", "too few users have rows to hold out")

    log.info("Trying a quick model with and without the suspects")
    pushed = [item for group in found.abuse.groups for item in group.pushed]
    real = np.unique(pairs.user[~flagged[pairs.user]])
    sample = generator(seed, "reach").permutation(real)[: _REACH_USERS if pushed else 0]
    wanted, users = pairs.select(held).matrix[tested], np.append(tested, sample)
    quality, reach = [], []
    for dropped, kept_ties in ((held, ties), (held | suspect, cleaned_ties)):
        lists = _lists(pairs.select(~dropped), _graph(data, kept_ties), users, seed)
        of_tested = Lists(*(values[lists.row < len(tested)] for values in lists))
        quality.append(ndcg(hit_table(of_tested, wanted, K), np.diff(wanted.indptr), K))
        reached = lists.row[(lists.row >= len(tested)) & np.isin(lists.item, pushed)]
        reach.append(len(np.unique(reached)) / max(len(sample), 1))
    return replace(
        compare(*quality),
        dropped=int(suspect.sum()),
        dropped_ties=dropped_ties,
        reach=(reach[0], reach[1]) if pushed else None,
    )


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


def _graph(data: Dataset, ties: Edges | None) -> csr_array | None:
    return Dataset.from_edges(data.users, data.items, data.events, ties, data.directed).social


@standard_torch()
def _lists(pairs: Interactions, social: csr_array | None, users: np.ndarray, seed: int) -> Lists:
    """These users' lists from the low-rank part of `ridge`, with fixed settings and no defence.

    Its sparse part is left out, because that takes as long as the rest of the audit.
    """
    design = Ridge().design(Fold(pairs, social, seed))
    values, vectors = design.spectrum(_RANK, seed)
    gains = values / (values + default_shrink(values, len(pairs)))
    inputs, friends = np.split((vectors * gains).numpy() * design.scale[:, None], [design.items])
    item_scale = (_POPULARITY_POWER * log_popularity(pairs.matrix)[0]).exp()
    outputs = (vectors[: design.items] * item_scale[:, None]).numpy()
    part = Factors(items=outputs, inputs=inputs, friend_inputs=friends if len(friends) else None)
    scorer = Scorer([part], Graphs(pairs, social))
    return rank(scorer, scorer.query(users), K)
