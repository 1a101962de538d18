"""Whether one model is better than another on the same users."""

import pandas as pd

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.core.significance import Difference, paired_tests
from winnowrec.evaluation.result import Evaluation
from winnowrec.evaluation.shared import on_shared_rows


def compare(first: Evaluation, second: Evaluation, *metrics: str) -> pd.DataFrame:
    """Test whether two models differ, by a paired test over the users that both were scored on.

    Models that learned from different data, as on two nights, are scored again on the test rows
    that neither has seen, new users' too. A row whose item one does not know is a miss for it.

    Args:
        first: One model's evaluation.
        second: Another's, on the same test set.
        *metrics: Names such as "ndcg@20". By default, all that both have for each user.

    Returns:
        A row for each metric: `first` minus `second`, its 95% interval, the p-value and the
        number of users. The rows are corrected together for multiple comparisons.

    Example:
        >>> compare(evaluate(ridge, test), evaluate(popular, test), "ndcg@20")
    """
    one, other = (side.per_user.set_index("user") for side in (first, second))
    shared = [name for name in first if name in one and name in other]
    if missing := [name for name in metrics if name not in shared]:
        raise SettingsError(f"No per-user {missing[0]!r} in both. They share: {', '.join(shared)}.")
    if (a := first.run) and (b := second.run) and a.repeats == b.repeats:
        alike = first.rows == second.rows and one["test_items"].equals(other["test_items"])
        if not alike and a.test.fingerprint() == b.test.fingerprint():
            one, other = on_shared_rows([a, b])
    if len(one) != len(other) or not one.index.isin(other.index).all():
        raise DataError("The two were scored on different users. Use the same split for both.")
    tests = paired_tests({name: one[name] - other[name] for name in metrics or shared})
    return pd.DataFrame(list(tests.values()), list(tests), Difference._fields)


def difference_cells(test: Difference) -> list[str]:
    """A test as cells of a table: the difference, its interval, the p-value and the users."""
    interval = f"{test.low:+.4f} to {test.high:+.4f}"
    p = "< 0.001" if test.p < 0.001 else f"{test.p:.3f}"
    return [f"{test.difference:+.4f}", interval, p, f"{test.users:,}"]
