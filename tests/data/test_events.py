"""Repeats, event types, rejections, and the rules that a model remembers."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.data import Dataset, Fate, event_columns, load_folder, read_pairs, rules
from winnowrec.data.io.columns import Options

pytestmark = pytest.mark.filterwarnings("ignore:.*zero or negative")


def table(columns, *rows):
    cells = [[int(c) if c.lstrip("-").isdigit() else c or None for c in r.split(",")] for r in rows]
    return pd.DataFrame(cells, columns=columns.split())


def roles(data):
    frame = data.event_frame().iloc[np.argsort(data.events.column("row"))]
    return " ".join(frame.role) if "role" in frame else "all taken"


def typed(*types, **options):
    rows = [f"u,i{n},{name}" for n, name in enumerate(types)]
    return Dataset(table("user item event_type", *rows), **options)


@pytest.mark.parametrize("seed", range(6))
def test_events_are_what_a_plain_loop_gives(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, [4, 5, 3, 4], (200, 4)))
    frame.columns = ["user", "item", "rating", "time"]
    frame["time"] = frame.time.where(frame.time > 0)
    frame["event"] = rng.choice(
        ["buy", "view", "return", "impression"], 200, p=[0.1, 0.1, 0.4, 0.4]
    )
    data, seen, kept = Dataset(frame, time_col="time"), set(), []
    for row, cells in enumerate(frame.itertuples(index=False, name=None), 1):
        if np.isnan(cells[3]) or cells not in seen:
            kept.append(row)
        seen.add(cells)
    events = data.events
    assert sorted(events.column("row")) == kept
    source = frame.iloc[events.column("row") - 1]
    for ours, theirs in (("user",) * 2, ("item",) * 2, ("timestamp", "time"), ("event",) * 2):
        np.testing.assert_array_equal(data.event_frame()[ours].to_numpy(), source[theirs])
    steps = np.diff(np.nan_to_num(events.time, nan=9))
    assert (steps[~events.first_of_pair[1:]] >= 0).all()
    liked = (frame.event == "view") | (frame.event == "buy") & (frame.rating > 0)
    against = (frame.event == "return") | (frame.event == "buy") & (frame.rating == 0)
    opinions = frame.assign(against=against)[against | liked & frame.rating.gt(0)]
    latest = opinions.sort_values(["time", "against"], na_position="first").groupby(
        ["user", "item"]
    )
    liked &= ~frame.join(latest.against.last(), ["user", "item"]).against.eq(True)
    rows, pairs = data.event_rows, data.to_frame()[["user", "item"]].to_numpy()
    first = liked & ~frame.assign(liked=liked).duplicated(["user", "item", "liked"])
    np.testing.assert_array_equal(rows.fate == Fate.KEPT, first)
    np.testing.assert_array_equal(pairs[rows.edge[liked]], frame[liked][["user", "item"]])
    shuffled = frame.sample(frac=1, random_state=0)
    assert Dataset(shuffled, time_col="time").fingerprint() == data.fingerprint()


def test_columns_are_there_only_if_they_say_something():
    plain = Dataset(table("user item event", "u,a,view", "u,b,View"))
    assert set(plain.events.columns) == {"row"}
    assert plain.event_types == plain.reading["goal"] == ["view"]
    assert plain.event_frame().equals(Dataset(table("user item", "u,a", "u,b")).event_frame())
    assert plain.fingerprint() != Dataset(table("user item", "u,a", "u,b", "u,b")).fingerprint()


def test_roles_and_goals():
    data = typed("Purchase", "view", "add_to_cart", "impression", "item_returned", "", "rate")
    assert roles(data) == "taken interest interest shown rejected taken taken"
    assert (len(data), len(data.items), data.reading["goal"]) == (5, 7, ["Purchase"])
    assert "goal: 'Purchase'" in "\n".join(data.report.lines())
    assert roles(typed("view", "impression", "dislike")) == "taken shown rejected"
    assert roles(typed("view", "cart", "buy", goal="CART")) == "interest taken taken"
    with pytest.raises(DataError, match=r"'cart', 'view'.*--goal"):
        typed("view", "cart")
    assert roles(typed("view", "cart", event_col="")) == "all taken"
    with pytest.raises(SettingsError, match="Its types are 'cart', 'view'"):
        typed("view", "cart", goal="buy")
    with pytest.raises(DataError, match="no event column for --goal"):
        Dataset(table("user item", "u,a"), goal="buy")


def test_columns_that_only_sound_like_event_types_or_ratings():
    data = Dataset(table("user item type event_id value", "u,a,film,e1,0", "u,b,series,e2,3"))
    assert (len(data), data.report.events.unused) == (2, ["type", "event_id", "value"])
    assert len(Dataset(table("user item value", "u,a,0", "u,b,3"), min_rating=1)) == 1


def test_ratings_and_quantities_beside_types():
    rows = "u,a,view,0", "u,b,cart,2", "u,c,buy,1", "u,d,buy,-1", "u,e,view,"
    amounts = Dataset(table("user item event quantity", *rows))
    assert roles(amounts) == "interest interest taken rejected interest"
    stars = Dataset(table("user item event rating", *rows), min_rating=2)
    assert roles(stars) == "interest taken rejected rejected interest"


def test_rejections_follow_selections_and_splits():
    rows = "u,a,5,1", "u,b,1,2", "u,c,5,3", "v,a,5,4", "w,d,1,5", "u,a,1,0", "u,c,5,7", "v,b,2,"
    data = Dataset(table("user item rating timestamp", *rows), min_rating=4)
    assert (len(data), len(data.users), len(data.items), len(data.to_frame())) == (3, 3, 4, 3)
    assert sorted(data.select(np.array([1, 0, 0], bool)).events.column("row")) == [1, 2, 5, 6]
    assert len(data.without_social().events) == 8
    past, future = data.split(0.3, by="time")
    assert sorted(future.events.column("row")) == [5, 7]
    assert (len(past.events), past.split_at_random) == (6, False)
    train, test = data.split(0.34)
    assert {2, 5, 8} <= set(train.events.column("row"))
    assert train.without_social().split_at_random and not test.split_at_random
    likes = Dataset(table("user item rating timestamp", "u,a,5,1", "u,c,5,3", "v,a,5,4"))
    assert data.with_events(data.interactions).fingerprint() == likes.fingerprint()


def test_a_split_at_a_date():
    data = Dataset(table("user item date", "u,a,2009-12-31", "u,a,2010-01-01", "u,b,2010-02-01"))
    for day in ("2010-01-01", "1 Jan 2010", date(2010, 1, 1), pd.Timestamp("2010-01-01")):
        assert [len(side.events) for side in data.split(day, by="time")] == [1, 2]
    for day, by, message in [
        ("2011-01-01", "time", "holds out none"),
        ("2001-01-01", None, "holds out all"),
        ("01/02/2010", "time", "not a clear date"),
        ("2010-01-01", "user", "is by 'time'"),
    ]:
        with pytest.raises((DataError, SettingsError), match=message):
            data.split(day, by=by)


def test_order_without_a_clock_and_rows_without_a_user():
    data = Dataset(table("user item step", "7,a,3", "7,a,1", ",b,2"), order_col="step")
    assert data.event_frame().to_numpy().tolist() == [[7, "a", 1], [7, "a", 3]]
    assert data.report.events.no_user == 1


def test_a_folder_keeps_repeats_and_types(tmp_path):
    for name, rows in (("train", "u,a,view\nu,b,buy"), ("valid", "u,b,buy"), ("test", "u,a,buy")):
        (tmp_path / f"{name}.csv").write_text(f"user,item,event\n{rows}\n")
    train, test = load_folder(tmp_path)
    assert (len(train.events), len(test), test.event_types) == (3, 1, ["buy", "view"])


@pytest.fixture
def reading():
    rows = "u,1,s1,5,buy,25/03/2024", "u,2,s2,1,view,26/03/2024"
    fitted = table("user item sku rating event date", *rows)
    return json.loads(json.dumps(Dataset(fitted, item_col="sku", min_rating=4).reading))


def test_later_tables_are_read_by_the_same_rules(reading):
    later = table("date event rating sku item user", "01/04/2024,view,1,s3,3,v")
    users, items, events = read_pairs(later, "events", Options(), reading)
    assert (users, items, events.time[0]) == (["v"], ["s3"], 1711929600)
    assert (events.column("role")[0], events.column("event")[0]) == (3, 1)
    assert read_pairs(later, "events", Options(min_rating=1), reading).events.liked.all()
    with pytest.warns(WinnowWarning, match="the type 'poke' count as no likes"):
        poked = read_pairs(later.assign(event="poke", rating=5), "events", Options(), reading)
    assert not poked.events.liked.any()


def test_a_table_that_does_not_fit_is_a_question(reading):
    bare = table("user sku", "v,s1")
    assert read_pairs(bare, "events", Options(), reading).events.liked.all()
    for later, strict, message, answer in [
        (table("user item", "v,3"), False, "--item-col", {"item_col": "item"}),
        (bare.assign(event="buy"), True, "--rating-col ''", {"rating_col": ""}),
        (bare.assign(rating=5, kind="view"), False, "--event-col", {"event_col": "kind"}),
        (bare.assign(rating=5, event="buy", at=1711929600), True, "--time-col", {"time_col": "at"}),
        (bare.assign(date="04/25/2024"), False, "--date-format", {"date_format": "%m/%d/%Y"}),
    ]:
        with pytest.raises(DataError, match=message):
            read_pairs(later, "events", Options(), reading, strict=strict)
        assert len(read_pairs(later, "events", Options(**answer), reading, strict=strict).events)


def test_values_from_a_request(reading):
    columns = event_columns(
        reading,
        times=["01/04/2024", 1711929600, None, "9999-12-31"],
        types=["VIEW", "dislike", None, "buy"],
        ratings=[None, None, None, 2],
    )
    np.testing.assert_array_equal(columns["time"], [1711929600, 1711929600, np.nan, np.nan])
    assert (columns["event"].tolist(), columns["role"].tolist()) == ([1, -1, -1, 0], [1, 3, 0, 3])
    assert event_columns(None, times=[None], types=["buy"]) == {}
    for bad in ({"types": ["buyy"]}, {"times": ["soon"]}, {"ratings": ["good"]}):
        with pytest.raises(DataError, match=next(iter(bad.values()))[0]):
            event_columns(reading, **bad)


def test_a_notebook_shows_the_sizes_and_escapes_the_types():
    page = typed("buy", "<b>")._repr_html_()
    assert "interactions" in page and "&lt;b&gt;, buy" in page


def test_the_sort_for_huge_shapes_equals_the_fast_one():
    user, item = np.random.default_rng(0).integers([-1, 0], 5, (300, 2)).astype(np.int32).T
    expected = np.lexsort((item, user))[np.count_nonzero(user < 0) :]
    for shape in ((5, 5), (2**30, 2**30)):
        np.testing.assert_array_equal(rules._by_pair(user, item, shape)[1], expected)
