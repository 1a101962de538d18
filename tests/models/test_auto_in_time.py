"""What `auto` learns from times, order, event types and repeats, on logs with a planted rule."""

import logging

import numpy as np
import pandas as pd
import pytest
from handmade import by_user

import winnowrec as wr
from winnowrec.training import Fold

START, DAY = 1_700_000_000, 86_400


def log(rows, columns="user item timestamp"):
    return pd.DataFrame(rows, columns=columns.split())


def series(users=150):
    """Everyone watches two runs of four consecutive episodes, out of sixty in a ring."""
    rng = np.random.default_rng(0)
    first = rng.integers(60, size=users)
    starts = np.stack([first, first + rng.integers(4, 53, size=users)], axis=1)
    rows = [(u, (starts[u, n // 4] + n % 4) % 60, n) for u in range(users) for n in range(8)]
    return log(rows, "user item at")


@pytest.fixture(scope="module")
def shop():
    """People buy what they carted, not what they viewed, and milk again. Hits come and go."""
    rng, rows = np.random.default_rng(0), []
    for day in range(40):
        for user in rng.choice(120, 25, replace=False):
            now = START + day * DAY + int(rng.integers(DAY // 2))
            carted, viewed = (f"i{n}" for n in rng.choice(150, 2, replace=False))
            rows += [(user, carted, now, "cart"), (user, viewed, now, "view")]
            rows += [(user, carted, now + 3 * DAY, "buy"), (user, f"milk{user % 9}", now, "buy")]
        hit = f"hit{day // 8}"
        rows += [
            (1000 + 9 * day + n, hit, START + day * DAY + n, "buy") for n in range(9 - day // 8)
        ]
    events = log(rows, "user item timestamp event").astype({"user": str})
    return wr.Auto(defend=False).fit(events[events["timestamp"] < START + 39 * DAY])


def test_validation_is_on_the_latest_period_and_has_new_users(shop):
    measured = shop.info["validation"]
    assert measured["by"] == "time"
    assert measured["score"] > 1.5 * measured["popular_lately"]
    assert measured["new_users"] > 0.5 and 0.1 < measured["share_of_new_users"] < 0.5
    assert 0.2 < measured["repeats"] < 0.7
    assert "Left out rocse" in " ".join(shop.info["notes"])


def test_each_event_type_gets_its_weight_and_rejections_stay_out(shop):
    types = {"i1": "view", "i2": "cart", "i3": "buy", "i4": "view"}
    history = pd.DataFrame({"user": "new", "item": list(types), "event": list(types.values())})
    listed = shop.recommend(history=history, k=200)["item"].tolist()
    assert listed[0] == "i2" and "i3" not in listed and "i1" in listed
    assert shop.info["event_weights"]["cart"] > 2 * abs(shop.info["event_weights"]["view"])


def test_repeats_come_first_only_when_asked_for(shop):
    users = [str(user) for user in range(30)]
    again, fresh = (by_user(shop.recommend(users, 3, repeats=asked)) for asked in (True, False))
    assert np.mean([f"milk{int(user) % 9}" in again[user] for user in users]) > 0.9
    assert not any(f"milk{int(user) % 9}" in fresh[user] for user in users)


@pytest.mark.filterwarnings("ignore:.*users are new")
def test_visitors_get_what_is_popular_now_and_an_update_moves_it_on(shop, tmp_path):
    assert shop.recommend(["stranger"], 1)["item"].item() == "hit4"
    rows = [
        (f"n{n}-{d}", "hit5", START + d * DAY + n, "buy") for d in range(39, 48) for n in range(9)
    ]
    rows += [(f"{n}", "hit5", START + 40 * DAY + n * 5000, "buy") for n in range(100)]
    shop.save(tmp_path / "m")
    newer = wr.load(tmp_path / "m").update(log(rows, "user item timestamp event"))
    assert newer.recommend(["stranger"], 1)["item"].item() == "hit5"


@pytest.mark.parametrize("repeats", [False, True])
def test_a_file_explanations_and_exports_agree_with_the_lists(shop, tmp_path, repeats):
    shop.save(tmp_path / "m")
    loaded, lists = wr.load(tmp_path / "m"), shop.recommend(["3", "4"], 4, repeats=repeats)
    assert loaded.recommend(["3", "4"], 4, repeats=repeats).equals(lists)
    loaded.export(tmp_path, repeats=repeats)
    users, items = (
        pd.read_parquet(tmp_path / f"{n}s.parquet").set_index(n) for n in ("user", "item")
    )
    for user, item, score in lists[["user", "item", "score"]].to_numpy():
        assert loaded.explain(user, item, repeats=repeats).score == pytest.approx(score, rel=1e-3)
        left, right = users.loc[user], items.loc[item]
        sparse = [pd.Series(row.sparse_values, row.sparse_indices) for row in (left, right)]
        exported = left.vector @ right.vector + (sparse[0] * sparse[1]).sum()
        assert exported == pytest.approx(score, rel=1e-3)


def test_order_without_a_clock_gives_the_next_episode():
    model = wr.Auto().fit(wr.Dataset(series(), order_col="at"))
    assert model.info["validation"]["by"] == "order"
    lists = by_user(model.recommend(history={1000: [20, 21, 40, 41], 1001: [40, 41, 20, 21]}, k=1))
    assert lists == {1000: [42], 1001: [22]}


def test_an_item_without_events_is_listed_by_its_attributes():
    rng = np.random.default_rng(0)
    rows = [(u, f"{'ab'[u % 2]}{n}") for u in range(30) for n in rng.choice(10, 4, replace=False)]
    items = log([(f"{g}{n}", f"genre-{g}") for g in "ab" for n in range(11)], "item genre")
    for settings in ({}, {"validation": 0}):
        model = wr.Auto(budget=1e-6 if not settings else 1200, **settings)
        fitted = model.fit(wr.Dataset(log(rows, "user item"), items=items))
        assert by_user(fitted.recommend([0, 1], 1, allow=["a10", "b10"])) == {
            0: ["a10"],
            1: ["b10"],
        }
        reasons = fitted.explain(0, "a10").reasons
        assert [r.id for r in reasons if r.kind == "attribute"] == ["genre=genre-a"]


@pytest.mark.parametrize(
    ("times", "by", "note"),
    [
        (lambda n: np.full(n, START), "user", "same time"),
        (lambda n: np.where(np.arange(n) % 4, np.nan, START + np.arange(n)), "user", "have a time"),
        (lambda n: START + np.arange(n) % 2, "user", "too coarse"),
        (lambda n: np.where(np.arange(n) % 9, START + np.arange(n), np.nan), "time", ""),
        (lambda n: np.where(np.arange(n) % 99, START + np.arange(n), 9e10), "time", ""),
    ],
)
def test_odd_times_get_a_sensible_fit_and_a_note(times, by, note, caplog):
    events = series(60).sample(frac=1, random_state=0).drop(columns="at")
    with caplog.at_level(logging.INFO):
        measured = wr.Auto(budget=1e-6).fit(events.assign(timestamp=times(480))).info["validation"]
    assert measured["by"] == by and note in caplog.text
    assert measured["score"] > 2 * measured["popular"]


@pytest.mark.parametrize("by", ["time", "order", "user", "random"])
def test_validation_by_holds_out_what_it_says(by):
    events = series().rename(columns={"at": "place"})
    events["timestamp"] = START + events["user"] % 10 + 3 * events["place"]
    data = wr.Dataset(events)
    fold = Fold.split(data, 0.125, by)
    held = fold.held[data.events.user, data.events.item] > 0
    assert len(fold.events) == len(data) - held.sum() == pytest.approx(1050, abs=15)
    time, per_user = data.events.time, np.bincount(data.events.user, held)
    last = time == pd.Series(time).groupby(data.events.user).transform("max")
    facts = time[held].min() > time[~held].max(), (held == last).all(), (per_user == 1).all()
    expected = {"time": (1, 0, 0), "order": (0, 1, 1), "user": (0, 0, 1), "random": (0, 0, 0)}
    assert facts == expected[by]
    assert wr.Popular(validation_by=by).fit(data).info["validation"]["by"] == by


def test_a_training_set_from_a_random_split_is_validated_at_random():
    events = series().sample(frac=1, random_state=0).assign(timestamp=START + np.arange(1200))
    for split, expected in (("random", "user"), ("time", "time")):
        train, _ = wr.Dataset(events).split(0.2, by=split)
        assert wr.Popular().fit(train).info["validation"]["by"] == expected


def test_edge_weights_fall_with_age_and_rise_with_strength():
    rows = [("a", "x", "view"), ("a", "y", "buy"), ("b", "x", "buy"), ("b", "x", "buy")]
    events = log(rows, "user item event").assign(timestamp=START + np.arange(4))
    fold = Fold.whole(wr.Dataset(events))
    for (half_life, strength), expected in {
        (0.25, 0): [1, 2, 8],
        (None, 1): [0.5, 1, 1 + np.log(2)],
    }.items():
        weights = fold.weighed(half_life, strength).weighted.data
        np.testing.assert_allclose(weights, expected / np.mean(expected), rtol=1e-5)


def test_friends_old_items_give_way_to_what_is_popular_now():
    """Each club of friends once shared an item of its own. Now everyone takes the current hit."""
    rows = [(u, f"club{u % 20}", u) for u in range(200)]
    rows += [
        (u, f"hit{wave}", 1000 * (wave + 1) + u) for wave in range(9) for u in range(wave, 200, 9)
    ]
    rows += [(u, "hit9", 20_000 + u) for u in range(200)]
    ties = log([(u, (u + 20 * n) % 200) for u in range(200) for n in (1, 2)], "user friend")
    data = wr.Dataset(log(rows).assign(timestamp=lambda t: t["timestamp"] + START), ties)
    model = wr.Popular(defend=False).fit(data)
    assert model.recommend(friends={999: [0, 20, 40]}, k=1)["item"].item() == "hit9"
