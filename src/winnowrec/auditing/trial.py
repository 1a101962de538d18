"""Does dropping the suspects give better recommendations?"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from winnowrec.cleanness import judge_interactions
from winnowrec.core.significance import paired_test
from winnowrec.data import Dataset
from winnowrec.models.linear.ridge import Ridge
from winnowrec.training import Fold, Run
from winnowrec.training.validation import K

_HELD_OUT = 0.1
_MIN_USERS, _MAX_USERS = 30, 3000


@dataclass(frozen=True)
class CleaningEffect:
    """NDCG@20 on held-out rows, from a quick model fitted with and without the suspects."""

    verdict: Literal["helped", "did not help", "hurt", "not tried"]
    why_not: str = ""
    users: int = 0
    dropped: int = 0
    before: float | None = None
    after: float | None = None
    interval: tuple[float, float] | None = None
    """95% limits of `after - before`, paired over users."""

    def __str__(self) -> str:
        if self.interval is None:
            return f"Dropping the suspects was not tried: {self.why_not}."
        low, high = self.interval
        return (
            f"Dropping the suspects {self.verdict}: NDCG@{K} on held-out rows went from "
            f"{self.before:.4f} to {self.after:.4f} (95% interval of the change "
            f"{low:+.4f} to {high:+.4f}, {self.users:,} users)."
        )


def try_dropping(data: Dataset, seed: int) -> CleaningEffect:
    """Compare a ridge model fitted with and without the suspects, on held-out rows.

    The suspects are chosen again without the held-out rows. Otherwise those rows would vouch for
    exactly the training rows that help to predict them.
    """
    fold = Fold.split(data, _HELD_OUT, "user", seed)
    if fold is None or len(fold.validation.users) < _MIN_USERS:
        return CleaningEffect("not tried", "too few users have rows to hold out")
    suspect = judge_interactions(fold.matrix, data.social, seed=seed).suspect
    if not suspect.any():
        return CleaningEffect("not tried", "without the held-out rows, no interaction is suspect")
    model = Ridge(rank=64, neighbours=20, exact_up_to=0, seed=seed)
    before, after = (
        fold.validation.per_user(model.learn(Fold(events), Run()).parts, slice(_MAX_USERS))
        for events in (fold.events, fold.events.select(~suspect))
    )
    return compare(before, after, int(suspect.sum()))


def compare(before: np.ndarray, after: np.ndarray, dropped: int) -> CleaningEffect:
    """The verdict from each user's NDCG before and after cleaning."""
    test = paired_test(after - before)
    return CleaningEffect(
        "did not help" if not test.significant else "helped" if test.difference > 0 else "hurt",
        users=test.users,
        dropped=dropped,
        before=float(before.mean()),
        after=float(after.mean()),
        interval=(test.low, test.high),
    )
