"""Fold-in: the rule that computes a user's vector from their items and friends, without training.

A known user also keeps the remainder between that rule's vector and their trained one.
"""

from dataclasses import replace

import numpy as np

from winnowrec.recommender import Factors
from winnowrec.training.fold import Fold

_ROUNDING = 1e-4  # a relative remainder below this is only rounding error, and is not stored
_SHRINK = 1e-3


def with_fold_in(
    users: np.ndarray,
    items: np.ndarray,
    fold: Fold,
    inputs: np.ndarray | None = None,
    friend_inputs: np.ndarray | None = None,
    friend_weight: float = 0.0,
) -> Factors:
    """Factors that give known users these vectors, and new users ones like them.

    Without `inputs`, the rule is a regression of each user's vector on their items' vectors.
    """
    everyone = fold.everyone
    if inputs is None:
        fits = (_regression(users, items, fold, power) for power in (0.5, 0.75, 1.0))
        factors = min(fits, key=lambda fit: float(np.linalg.norm(users - fit.folded(everyone))))
    else:
        factors = Factors(items=items, inputs=inputs, power=0.5)
        if friend_weight and friend_inputs is not None:
            weighted = friend_inputs * np.float32(friend_weight)
            factors = replace(factors, friend_inputs=weighted, friend_weight=friend_weight)
    own = users - factors.folded(everyone)
    negligible = np.abs(own).max() <= _ROUNDING * np.abs(users).max()
    return factors if negligible else replace(factors, own=own)


def _regression(users: np.ndarray, items: np.ndarray, fold: Fold, power: float) -> Factors:
    summed = Factors(items=items, inputs=items, power=power)
    features = summed.folded(fold.everyone).astype(np.float64)
    gram = features.T @ features
    shrink = max(_SHRINK, len(gram) / len(users))  # stronger when there are few users
    gram[np.diag_indices_from(gram)] += shrink * gram.diagonal().mean() + 1e-30
    weights = np.linalg.solve(gram, features.T @ users)
    return replace(summed, inputs=items @ weights.astype(np.float32), estimated=True)
