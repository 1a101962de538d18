"""Paired tests and intervals over users, corrected for multiple comparisons."""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from winnowrec.core.errors import DataError, SettingsError

Key = TypeVar("Key")


class Difference(NamedTuple):
    """The mean of per-user differences, its interval, and the two-sided p-value of "none"."""

    difference: float
    low: float
    high: float
    p: float
    users: int

    @property
    def significant(self) -> bool:
        """Whether the difference is clear enough to report as one: p is under 5%."""
        return self.p < 0.05


def standard_error(values: np.ndarray) -> float:
    """Of the mean of `values`."""
    return float(values.std()) / math.sqrt(max(1, len(values) - 1))


def beats(challenger: np.ndarray, holder: np.ndarray, errors: float) -> bool:
    """Whether the challenger leads, on the same users, by more than so many standard errors.

    This is for choosing between candidates. To report a difference, use `paired_test`.
    """
    differences = challenger.astype(np.float64) - holder
    return float(differences.mean()) > errors * standard_error(differences) + 1e-9


def paired_test(differences: ArrayLike, confidence: float = 0.95) -> Difference:
    """Student's paired test, from one difference for each user."""
    values = np.asarray(differences, float)
    if not 0 < confidence < 1:
        raise SettingsError(f"The confidence must lie between 0 and 1, not {confidence}.")
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise DataError("A paired test needs one finite difference for each of one or more users.")
    count, mean = len(values), float(values.mean())
    if count == 1:
        return Difference(mean, -math.inf, math.inf, 1.0, 1)
    if np.ptp(values) == 0:  # no spread, so no t statistic: the exact sign test stands in
        return Difference(mean, mean, mean, 2.0 ** (1 - count) if mean else 1.0, count)
    error = standard_error(values)
    margin = -error * float(stdtrit(count - 1, (1 - confidence) / 2))
    p = 2 * float(stdtr(count - 1, -abs(mean) / error))
    return Difference(mean, mean - margin, mean + margin, p, count)


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjusted p-values, which bound the chance of any false finding among them."""
    values = np.asarray(p_values, float)
    order, adjusted = np.argsort(values), np.empty(len(values))
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return np.minimum(adjusted, 1)


def paired_tests(
    family: Mapping[Key, ArrayLike], confidence: float = 0.95
) -> dict[Key, Difference]:
    """Several tests whose p-values (Holm) and intervals (Bonferroni) hold all together."""
    each = 1 - (1 - confidence) / max(1, len(family))
    tests = {key: paired_test(differences, each) for key, differences in family.items()}
    adjusted = holm([test.p for test in tests.values()]).tolist()
    return {key: tests[key]._replace(p=p) for key, p in zip(tests, adjusted, strict=True)}
