import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import winnowrec as wr
from winnowrec.backtesting.periods import cut
from winnowrec.data import Interactions

DAY = 86_400


def events(user=None, **columns):
    columns = {name: np.array(values, float) for name, values in columns.items()}
    item = np.arange(len(next(iter(columns.values()))))
    user = np.zeros_like(item) if user is None else np.array(user)
    return Interactions.of(user, item, (user.max() + 1, len(item)), **columns)


@given(st.lists(st.integers(0, 12), min_size=2, max_size=60), st.integers(1, 8))
def test_periods_follow_each_other_and_never_cut_a_moment(times, count):
    assume(len(set(times)) > 1)
    periods, times = cut(events(time=times), count), np.array(times)
    assert set(periods.of_event) == set(range(len(periods.labels) + 1))
    assert 1 <= len(periods.labels) <= count
    for number in range(1, len(periods.labels) + 1):
        assert times[periods.of_event < number].max() < times[periods.of_event == number].min()


def test_a_period_is_a_tenth_of_the_events_or_so_many_days():
    log = events(time=[*(1_704_067_200 + DAY * np.arange(100)), np.nan])
    tenths, weeks = cut(log, 3), cut(log, 2, days=7)
    assert np.bincount(tenths.of_event[:-1].astype(int)).tolist() == [70, 10, 10, 10]
    assert weeks.labels == ["2024-03-27 to 2024-04-02", "2024-04-03 to 2024-04-09"]
    assert np.isnan(weeks.of_event[-1])
    with pytest.raises(wr.DataError, match="nothing to fit on"):
        cut(log, 3, days=40)


@pytest.mark.parametrize("late", [[400], [400, 400, 9000], [106.5], [200 + n for n in range(20)]])
def test_periods_of_days_end_where_the_data_does(late):
    days = np.arange(0, 100, 0.1)
    clean, noisy = (cut(events(time=DAY * np.append(days, more)), 3, 7) for more in ([], late))
    assert noisy.labels == clean.labels
    assert noisy.of_event.tolist() == [*clean.of_event, *[4] * len(late)]


def test_periods_of_days_pass_over_a_gap():
    log = events(time=DAY * np.array([*range(30), *range(100, 107)]))
    assert np.bincount(cut(log, 3, 7).of_event.astype(int)).tolist() == [16, 7, 7, 7]
    assert len(cut(log, 12, 7).labels) == 5


def test_with_an_order_a_period_is_a_step_of_each_user():
    log = events([0, 0, 0, 0, 0, 1, 2], order=[9, 1, 5, 9, np.nan, 3, np.nan])
    np.testing.assert_equal(cut(log, 2).of_event, [2, 0, 1, 2, np.nan, 2, np.nan])
    with pytest.raises(wr.SettingsError, match="needs times"):
        cut(log, 2, days=1)


@pytest.mark.parametrize(
    "columns", [{"time": [5, 5]}, {"time": [np.nan] * 2}, {"rating": [1, 2]}, {"order": [1, 1]}]
)
def test_a_log_without_a_past_is_refused(columns):
    with pytest.raises(wr.DataError, match="no past to fit on"):
        cut(events(**columns), 3)
