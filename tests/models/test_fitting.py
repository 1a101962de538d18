import pandas as pd
import pytest

import winnowrec as wr


def test_fit_takes_reading_keywords_and_settings(small_files):
    events = pd.read_csv(small_files / "events.csv").rename(columns={"user": "who"})
    social = small_files / "social.csv"
    reading, settings = {"user_col": "who", "min_count": 3}, {"rank": 4, "validation": 0}
    wanted = wr.Ridge(**settings).fit(wr.Dataset(events, social, **reading)).recommend()
    assert wr.fit(events, social, model="ridge", **reading, **settings).recommend().equals(wanted)
    assert wr.fit(events, social, model=wr.Ridge(**settings), **reading).recommend().equals(wanted)


def test_fit_is_auto_by_default_and_refuses_what_it_would_ignore(small_data):
    assert wr.fit(small_data, validation=0).info["model"] == "auto"
    with pytest.raises(wr.SettingsError, match="Give goal to Dataset"):
        wr.fit(small_data, goal="purchase")
    with pytest.raises(wr.SettingsError, match="Did you mean rank"):
        wr.fit(small_data, model="ridge", rnak=3)
