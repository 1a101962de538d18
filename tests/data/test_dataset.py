from collections import Counter

import numpy as np
import pandas as pd
import pytest

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.data import Dataset, Fate, Ids, holdout_mask, synthetic


def table(rows, columns="user item"):
    return pd.DataFrame(rows, columns=columns.split())


def pairs(data):
    return set(zip(data.to_frame().user, data.to_frame().item, strict=True))


def test_ids():
    ids = Ids(["7", "10"], integer=True)
    assert ids.find([7, "7", 7.0, "007", None, 7.5, np.int8(10)]).tolist() == [
        0,
        0,
        0,
        -1,
        -1,
        -1,
        1,
    ]
    assert ids.find(pd.Series([10, None], dtype="Int64")).tolist() == [1, -1]
    assert ids.union(Ids(["3", "7"])).take([2, 0]).tolist() == [3, 7]
    with pytest.warns(WinnowWarning, match="'03' is text, and the others were integers"):
        assert ids.union(Ids(["03"])).take([2, 0]).tolist() == ["03", "7"]
    assert ids.find(["7.0", "7.5", "07.0"]).tolist() == [0, -1, -1]
    assert Ids(["7.0"]).find([7]).tolist() == [0]
    assert ids.union(Ids(["7.0", "8.0", "8"])).take(range(3)).tolist() == [7, 10, 8]
    assert Ids([str(2**64 - 1)], integer=True).take([0]).tolist() == [2**64 - 1]


def test_repeats_merge_and_never_straddle_a_split(tmp_path):
    (tmp_path / "e.csv").write_text("u1,a,day1\nu1,a,day2\nu1,b,day3\nu1,c,day4\n")
    data = Dataset(tmp_path / "e.csv")
    assert (len(data), data.report.events.repeat, len(data.events)) == (3, 1, 4)
    for seed in range(20):
        for by in ("random", "user"):
            train, test = data.split(0.4, by=by, seed=seed)
            assert not pairs(train) & pairs(test)
            assert len(train.events) + len(test.events) == 4
            assert pairs(train) | pairs(test) == pairs(data)


def test_a_repeated_pair_has_its_first_row_best_rating_and_earliest_time():
    rows = [(1, 2, 1, 5), (1, 1, 2, 9), (1, 1, 4, 7), (1, 1, 3, 8)]
    edges = Dataset(table(rows, "user item plays timestamp")).interactions
    assert [a.tolist() for a in (edges.column("row"), edges.rating, edges.time)] == [
        [2, 1],
        [4, 1],
        [7, 5],
    ]


def test_zeros_are_not_likes():
    rows = [("u1", "a", 1), ("u1", "b", 0), ("u2", "a", 0), ("u2", "b", 1)]
    events = table(rows, "user item label")
    data = Dataset(events, min_rating=1)
    assert (pairs(data), data.report.events.below_min_rating) == ({("u1", "a"), ("u2", "b")}, 2)
    with pytest.warns(WinnowWarning, match="2 of 4 rows"):
        assert Dataset(events).report.events.not_positive == 2
    assert len(Dataset(events, min_rating=0)) == 4


def test_both_graphs_share_one_index_in_each_fold():
    events = table([(u, i) for u in ("u1", "u2", "u3") for i in "abcd"])
    follows = table([("u1", "u2"), ("u1", "u2"), ("u2", "ghost"), ("u1", "u1")], "user friend")
    data = Dataset(events, follows)
    report = data.report
    assert (report.social.duplicate, report.social.self_link, report.social_only_users) == (1, 1, 1)
    assert "2 mutual ties" in "\n".join(report.lines())
    for fold in data.split(0.5, by="user"):
        assert fold.matrix.shape[0] == fold.social.shape[0] == len(fold.users) == 4
        assert fold.users.take(fold.social[fold.users.find(["u2"])].indices).tolist() == [
            "ghost",
            "u1",
        ]
    assert Dataset(events, follows, directed=True).social.nnz == 2
    alone = data.without_social()
    assert (alone.social, len(alone.users), pairs(alone)) == (None, 3, pairs(data))


def test_integer_and_text_ids_of_the_two_tables_meet():
    events = table([(7, 1), (10, 1)])
    assert Dataset(events, table([("7", "8")], "user friend")).users.take([0, 1]).tolist() == [7, 8]
    with pytest.warns(WinnowWarning, match="same user ids"):
        data = Dataset(events, table([("007", "x")], "user friend"))
    assert data.users.take(range(4)).tolist() == ["7", "10", "007", "x"]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_every_row_has_the_fate_that_a_plain_loop_gives(seed, directed):
    rng = np.random.default_rng(seed)
    events = rng.integers(0, [25, 20, 5], (130, 3)).tolist()
    follows = rng.integers(0, 8, (40, 2)).tolist()
    data = Dataset(
        table(events, "user item rating"),
        table(follows, "user friend"),
        min_rating=1,
        min_count=3,
        directed=directed,
    )
    rejected = {pair for pair, last in {(u, i): r for u, i, r in events}.items() if last < 1}
    core = {(u, i) for u, i, _ in events} - rejected
    for _ in events:
        users, items = Counter(u for u, _ in core), Counter(i for _, i in core)
        core = {(u, i) for u, i in core if min(users[u], items[i]) >= 3}
    assert pairs(data) == core
    edges, seen = data.to_frame().to_numpy()[:, :2].tolist(), set()
    for (u, i, rating), edge, fate in zip(events, *vars(data.event_rows).values(), strict=True):
        if rating < 1 or (u, i) not in core:
            overruled = (u, i) in rejected and u in users and i in items
            cause = Fate.OVERRULED if overruled else Fate.BELOW_MIN_COUNT
            assert (edge, fate) == (-1, cause if rating else Fate.BELOW_MIN_RATING)
        else:
            assert (edges[edge], fate) == ([u, i], Fate.REPEAT if (u, i) in seen else Fate.KEPT)
            seen.add((u, i))
    edges, seen = data.social_frame().to_numpy().tolist(), set()
    for (u, v), edge, fate in zip(follows, *vars(data.tie_rows).values(), strict=True):
        if u == v:
            assert (edge, fate) == (-1, Fate.SELF_LINK)
            continue
        first = Fate.REVERSE if (v, u) in seen and not directed else Fate.KEPT
        assert fate == (Fate.DUPLICATE if (u, v) in seen else first)
        assert edges[edge] == ([u, v] if directed else sorted([u, v]))
        seen.add((u, v))
    np.testing.assert_array_equal(data.matrix.tocoo().coords[0], data.interactions.user)
    np.testing.assert_array_equal(data.matrix.indices, data.interactions.item)


def test_splits():
    made = synthetic(200, 150, 3000, 500)
    data = Dataset(made.events, made.social)
    shuffled = Dataset(made.events.sample(frac=1, random_state=0), made.social)
    for by in ("random", "user", "time"):
        train, test = data.split(0.2, by=by, seed=1)
        assert len(test) == pytest.approx(600, abs=20)
        assert len(train.ties) == 500
        assert shuffled.split(0.2, by=by, seed=1)[0].fingerprint() == train.fingerprint()
    assert train.interactions.time.max() < test.interactions.time.min()
    assert data.split(seed=1)[1].fingerprint() != data.split(seed=2)[1].fingerprint()
    user = data.interactions.user
    held = np.bincount(user, holdout_mask(data.interactions, 0.3, "user", 0))
    assert np.abs(held - 0.3 * np.bincount(user)).max() < 1
    assert np.bincount(user, ~holdout_mask(data.interactions, 0.99, "user", 0)).min() == 1


def test_impossible_splits():
    data = Dataset(table([(1, 1, 5), (1, 2, 5)], "user item timestamp"))
    for options, message in [
        ({"test": 1}, "below 1"),
        ({"test": 0.01}, "holds out none"),
        ({"by": "item"}, "'random', 'user' or 'time'"),
        ({"by": "time"}, "same time"),
        ({"seed": -1}, "seed"),
    ]:
        with pytest.raises((DataError, SettingsError), match=message):
            data.split(**options)


def test_a_file_that_changed_is_not_matched_to_old_rows(tmp_path):
    path = tmp_path / "e.csv"
    path.write_text("user,item\nu1,a\nu2,b\n")
    data = Dataset(path)
    path.write_text("user,item\nu2,b\n")
    with pytest.raises(DataError, match="has changed"):
        data.source_table("events")
    part = data.select(np.array([False, True]))
    assert part.source_table("events").frame.to_numpy().tolist() == [["u2", "b"]]
    assert (part.event_rows.edge.tolist(), len(part.users), len(part.items)) == ([0], 1, 1)
