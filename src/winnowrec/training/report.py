"""What validation showed, for a model's `info`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from winnowrec.data import Role
from winnowrec.training.fold import Fold
from winnowrec.training.validation import METRIC, Validation


def validation_report(fold: Fold, score: float, of_newcomers: float | None) -> dict[str, Any]:
    """The scores of the model and of the baselines, over known and new users together.

    Args:
        fold: The fold with the held-out rows.
        score: The model's score for known users.
        of_newcomers: Its score for new users, if it has lists of its own for them.
    """
    known, new = fold.validation, fold.newcomers
    groups = [known] if new is None else [known, new]

    def mean(value: Callable[[Validation], float]) -> float:
        sizes = [len(group.population) for group in groups]
        return float(np.average([value(group) for group in groups], weights=sizes))

    report: dict[str, Any] = {
        "metric": METRIC,
        "by": fold.by,
        "score": score,
        "popular": mean(lambda group: group.popular),
        "users": sum(len(group.users) for group in groups),
        "rows": sum(int(group.wanted.nnz) for group in groups),
    }
    if fold.by == "time":
        report["popular_lately"] = mean(lambda group: group.popular_lately)
    if new is not None:
        cold = new.popular_lately if of_newcomers is None else of_newcomers
        report["score"] = mean(lambda group: cold if group.new_users else score)
        share = mean(lambda group: group.new_users)
        report |= {"known_users": score, "new_users": cold, "share_of_new_users": share}
    if fold.holds_latest:
        assert fold.held is not None
        taken = fold.events.ones(fold.events.role == Role.TAKEN)
        report["repeats"] = fold.held.multiply(taken).nnz / fold.held.nnz
    return report
