"""Updates read rows as a fit does, however the rows are divided among them."""

import numpy as np
import pandas as pd
import pytest

import winnowrec as wr

pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")

START = 1_700_000_000


def log(timed):
    """Rows with repeats and types, in which new users and items keep coming.

    Only times say whether a return came before or after a purchase, so there are none without.
    """
    random, reach = np.random.default_rng(1), np.linspace(0.5, 1, 900)
    rows = pd.DataFrame(
        {
            "user": [f"u{int(n)}" for n in random.random(900) * reach * 60],
            "item": [f"i{int(n)}" for n in random.random(900) * reach * 50],
            "event": random.choice(["view", "purchase", "return"], 900, p=[0.3, 0.65, 0.05]),
        }
    )
    return (
        rows.assign(timestamp=START + 60 * np.arange(900))
        if timed
        else rows.replace("return", "view")
    )


def events_of(model):
    events = model.graphs.events
    names = {"user": model.users.take(events.user), "item": model.items.take(events.item)}
    table = pd.DataFrame(names | events.only("time", "role").columns)
    return table.sort_values(["user", "item"], kind="stable").to_numpy().tolist()


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("name", ["auto", "ridge", "dcdsr", "itemknn", "popular"])
def test_several_updates_give_what_one_update_gives(name, timed, tmp_path):
    rows = log(timed)
    ties = pd.DataFrame(
        {"user": [f"u{n}" for n in range(59)], "friend": [f"u{n}" for n in range(1, 60)]}
    )
    settings = {"dcdsr": {"epochs": 2, "dim": 8}, "ridge": {"friend_weight": 0.5}}.get(name, {})
    model = wr.model(name).fit(wr.Dataset(rows[:600], ties[:30]), validation=0, **settings)
    later = rows[600:].sample(frac=1, random_state=0) if timed else rows[600:]
    once = model.update(later, ties[30:])
    several = model.update(social=ties[30:45])
    for start in range(0, 300, 100):
        several.update(later[start : start + 100]).save(tmp_path / "m")
        several = wr.load(tmp_path / "m")
    several = several.update(social=ties[45:])
    assert events_of(several) == events_of(once)
    for repeats in (False, True):
        found, wanted = (
            m.recommend(k=60, repeats=repeats).set_index(["user", "item"])["score"].sort_index()
            for m in (several, once)
        )
        pd.testing.assert_series_equal(found, wanted, rtol=5e-3, atol=1e-3 * wanted.abs().max())


@pytest.mark.parametrize("timed", [True, False])
def test_updates_hold_the_events_of_a_fit_of_all_rows(timed):
    rows = log(timed).sample(frac=1, random_state=0)
    model = wr.model("popular").fit(rows[:500])
    day, next_day = rows[500:700], rows[700:]
    for table in (day, day, next_day[:100], next_day, rows):  # again, grown, and the whole log
        model = model.update(table)
    assert events_of(model) == events_of(wr.model("popular").fit(rows))


@pytest.fixture(scope="module")
def model():
    rows = {"user": [*"aabb"], "item": [*"xyxy"], "timestamp": START + np.arange(4) * 10}
    return wr.model("itemknn").fit(pd.DataFrame(rows))


def times_of(model, user, item):
    return [time - START for u, i, time in events_of(model) if (u, i) == (user, item)]


def test_an_older_row_takes_its_place_in_time(model):
    older = model.update({"a": [{"item": "y", "time": START + 5}]})
    assert times_of(older, "a", "y") == [5, 10]


def test_a_repeat_without_a_time_counts_once_for_each_table(model):
    monday, tuesday = {"a": ["x"], "c": ["x"]}, {"a": ["x"], "d": ["y"]}
    assert times_of(model.update(monday).update(monday), "a", "x") == [0, 30]
    assert times_of(model.update(monday).update(tuesday).update(monday), "a", "x") == [0, 30, 30]


def test_a_blank_time_is_the_latest(model):
    rows = pd.DataFrame({"user": [*"cc"], "item": [*"xy"], "timestamp": [None, START + 50]})
    assert times_of(model.update(rows), "c", "x") == [50]
    assert times_of(
        model.update(rows).update({"a": [{"item": "x", "time": START + 90}]}).update(rows), "c", "x"
    ) == [50]
