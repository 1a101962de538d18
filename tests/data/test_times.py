import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.data import Dataset

MOMENTS = pd.to_datetime(["2024-03-25 21:05", "2024-04-02 00:30", "2023-10-01 12:00"], utc=True)
SECONDS = MOMENTS.as_unit("s").astype("int64").to_numpy()


def read(cells, **options):
    return Dataset(pd.DataFrame({"user": 1, "item": range(len(cells)), "date": cells}), **options)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y%m%d%H%M%S", "%Y年%m月%d日"),
        *("%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y", "%d-%m-%Y %H:%M:%S", "%d.%m.%y, %H:%M"),
        *("%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%A, %B %d, %Y at %I:%M %p", "%m %d, %Y"),
        *("%m/%d/%Y %I:%M:%S %p", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f UTC"),
        *("%a %b %d %H:%M:%S +0000 %Y", "%d/%b/%Y:%H:%M:%S %z", "%a, %d %b %Y %H:%M:%S GMT"),
        *("%Y%m%dT%H%M%SZ", "%a %d/%m/%Y", "%Y/%m/%d %H:%M"),
    ],
)
def test_every_usual_spelling_gives_the_same_times(form):
    expected = SECONDS if "%M" in form else SECONDS // 86400 * 86400
    assert read(MOMENTS.strftime(form)).events.time.tolist() == expected.tolist()


def test_numbers_and_typed_times():
    zoned = MOMENTS.tz_convert("Asia/Tokyo")
    excel = SECONDS / 86400 + 25569
    for cells in (SECONDS, SECONDS * 1000, SECONDS * 10**9, excel, MOMENTS, zoned):
        assert read(cells).events.time.tolist() == SECONDS.tolist()
        assert read(cells.astype(str)).events.time.tolist() == SECONDS.tolist()
    assert read(MOMENTS.date).events.time.tolist() == (SECONDS // 86400 * 86400).tolist()
    assert read([3, 1, 2]).events.time.tolist() == [3, 1, 2]


def test_a_time_without_a_zone_is_utc_whatever_the_row_before():
    times = read(["2024-01-02T01:00:00+01:00", "2024-01-02 00:00", "2024-01-01 19:00-05"]).events
    assert times.time.tolist() == [1704153600] * 3


def test_day_and_month_are_not_guessed():
    cells = ["01/02/2024 10:00", "03/02/2024"]
    with pytest.raises(DataError, match=r"row 1, column 'date'.*--date-format %d/%m/%Y"):
        read(cells)
    assert read(cells, date_format="%d/%m/%Y").events.time.tolist() == [1706781600, 1706918400]
    assert read(cells, date_format="%m/%d/%Y").events.time.tolist() == [1704189600, 1709337600]
    with pytest.raises(DataError, match="row 3"):
        read([*cells, "25/02/2024"], date_format="%m/%d/%Y")
    with pytest.raises(DataError, match="in one way"):
        read([*cells, "25/02/2024", "02/25/2024"])
    for form in ("DD/MM/YYYY", "%Q"):
        with pytest.raises(SettingsError, match="--date-format"):
            read(cells, date_format=form)
    assert read(["240325"], date_format="%y%m%d").events.time.tolist() == [1711324800]


@pytest.mark.parametrize("bad", ["9999-12-31", "2199-01-01", "1970-01-01", "0001-01-01", "", None])
def test_a_missing_or_absurd_time_costs_only_its_row(bad):
    data = read(["2024-01-02", bad, "2024-01-03"])
    np.testing.assert_array_equal(data.events.time, [1704153600, np.nan, 1704240000])
    assert data.report.events.untimed + data.report.events.absurd_time == 1
    assert [len(side) for side in data.split(0.3, by="time")] == [2, 1]


@pytest.mark.parametrize("bad", [0, -1, 253402214400, 1e18, np.inf, 1_600_000_000])
def test_an_absurd_number_costs_only_its_row(bad):
    times = read([bad, *range(1_300_000_000, 1_300_000_300)]).events.time
    assert np.flatnonzero(np.isnan(times)).tolist() == [0]


def test_unreadable_times():
    with pytest.warns(WinnowWarning, match="row 2, column 'date': 'soon'"):
        assert read(["2024-01-02", "soon"]).report.events.untimed == 1
    data = read(["day1", "day2", "March", "09:30"])
    for part in (data, data.split(0.25)[0]):
        with pytest.raises(DataError, match="row 1, column 'date'"):
            part.split(0.5, by="time")
    with pytest.raises(DataError, match="--date-format"):
        read(["day1"], time_col="date")
    assert "all the same" in "\n".join(read(["2024-01-02"] * 2).report.lines())


def test_a_duration_is_no_time():
    assert read(pd.to_timedelta([1, 2], unit="s")).events.time is None


def test_a_short_year_first_is_a_question():
    cells = ["24.03.25", "24.03.26 01:00", "24.04.02"]
    with pytest.raises(DataError, match="--date-format %y/%m/%d"):
        read(cells)
    times = read(cells, date_format="%y/%m/%d").events.time
    assert times.tolist() == [1711324800, 1711414800, 1712016000]


def test_a_typed_time_beyond_the_calendar():
    times = pa.array([1704153600 * 1000, 1704153600], pa.timestamp("s"))
    data = Dataset(pa.table({"user": [1, 1], "item": [1, 2], "time": times}))
    np.testing.assert_array_equal(data.events.time, [np.nan, 1704153600])
