"""A bad rating, a return or a dislike never helps an item, and a pair's latest opinion holds."""

import numpy as np
import pandas as pd
import pytest

import winnowrec as wr

pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")

START = 1_700_000_000


def tastes(**columns):
    """120 users, each of whom takes 8 of the 20 items of their genre."""
    random = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"{('jazz', 'punk', 'folk')[user % 3]}{item}")
        for user in range(120)
        for item in random.choice(20, 8, replace=False)
    ]
    times = START + 60 * random.permutation(len(rows))
    return pd.DataFrame(rows, columns=["user", "item"]).assign(timestamp=times, **columns)


def rows(users, item, after, **columns):
    times = START + after + np.arange(len(users))
    return pd.DataFrame({"user": users, "item": item, "timestamp": times, **columns})


MANY = [f"u{n}" for n in range(0, 120, 2)]
RETURNED = [
    rows(MANY, "junk", 57_000, event="purchase"),
    rows(MANY, "junk", 57_300, event="return"),
]
DISLIKED = [rows(MANY, "junk", 57_000, event="view"), rows(MANY, "junk", 57_300, event="dislike")]
HATED = {
    "one star": pd.concat([tastes(rating=5), rows(MANY, "junk", 57_000, rating=1)]),
    "three of ten": pd.concat([tastes(rating=9), rows(MANY, "junk", 57_000, rating=3)]),
    "returned": pd.concat([tastes(event="purchase"), *RETURNED]),
    "returned, no times": pd.concat([*RETURNED[::-1], tastes(event="purchase")]).iloc[:, [0, 1, 3]],
    "viewed and disliked": pd.concat([tastes(event="purchase"), *DISLIKED]),
}


@pytest.mark.parametrize("case", HATED)
@pytest.mark.parametrize("name", ["auto", "ridge", "popular", "lightgcn"])
def test_an_item_that_everyone_rejected_is_in_no_list(case, name):
    settings = {"epochs": 1, "dim": 8} if name in ("auto", "lightgcn") else {}
    model = wr.model(name, validation=0, **settings).fit(HATED[case])
    lists = model.recommend([*model.users.labels, "visitor"], repeats=True)
    assert "junk" not in set(lists["item"])


def test_returns_that_come_by_an_update_undo_the_purchases():
    model = wr.Auto(validation=0).fit(pd.concat([tastes(event="purchase"), RETURNED[0]]))
    assert model.recommend("visitor")["item"][0] == "junk"
    assert "junk" not in set(model.update(RETURNED[1]).recommend(["visitor", "u1"])["item"])


@pytest.fixture(scope="module")
def rated():
    """People rate the films of their own genre whether they liked them or not."""
    table = tastes()
    table = table.assign(rating=np.resize([10, 8, 2, 9, 1], len(table)))
    with pytest.MonkeyPatch.context() as patch:  # The blend is kept even if ridge does as well.
        patch.setattr("winnowrec.models.auto.model.blend_or_member", lambda _, blend, __: blend)
        return wr.Auto(epochs=1, dim=8).fit(table)


def test_a_bad_rating_does_not_draw_similar_items(rated):
    def jazz(rating):
        history = [{"item": item, "rating": rating} for item in ("jazz1", "jazz2")]
        lists = rated.recommend(history={"v": [*history, {"item": "folk1", "rating": 9}]}, k=10)
        return lists["item"].str.startswith("jazz").sum()

    assert jazz(10) >= 5
    assert jazz(1) == 0


def test_no_learned_weight_rewards_a_rejection(rated):
    from winnowrec.recommender.features.history import REJECTION

    weights = [part.event_weights for part in rated.scorer.parts if part.event_weights is not None]
    assert weights
    assert max(matrix[REJECTION].max() for matrix in weights) <= 0


@pytest.mark.parametrize("by", ["fit", "update", "history"])
def test_the_latest_rating_holds(by):
    first = [rows(["ann"], item, 10, rating=5) for item in ("jazz1", "jazz2", "jazz3", "folk1")]
    first.append(rows(["bo"], "punk1", 10, rating=1))
    later = [rows(["ann"], item, 50_000, rating=1) for item in ("jazz1", "jazz2", "jazz3")]
    later = pd.concat([*later, rows(["bo"], "punk1", 50_000, rating=5)])
    table = pd.concat([later] * (by == "fit") + [tastes(rating=5), *first])
    model = wr.model("itemknn", validation=0).fit(table)
    model = model.update(later) if by == "update" else model
    lists = model.recommend(["ann", "bo"], 5, history=later if by == "history" else None)
    genres = lists.groupby("user")["item"].agg(lambda items: set(items.str[:4]))
    assert genres.to_dict() == {"ann": {"folk"}, "bo": {"punk"}}


@pytest.mark.parametrize("timed", [True, False])
def test_an_item_that_is_bought_again_after_a_return_is_no_longer_rejected(timed):
    table = pd.concat([tastes(event="purchase"), rows(["u0"], "jazz0", 58_000, event="return")])
    model = wr.model("itemknn", validation=0).fit(
        table if timed else table.drop(columns="timestamp")
    )
    assert model.rank({"u0": ["jazz0"]})["source"][0] == "rejected"
    assert model.update({"u0": ["jazz0"] * 2}).rank({"u0": ["jazz0"]})["source"][0] == "seen"


@pytest.mark.parametrize(("ratings", "source"), [([5, 1], "rejected"), ([1, 5], "seen")])
def test_of_two_ratings_without_times_the_later_row_holds(ratings, source):
    table = pd.DataFrame({"user": [*"uuv"], "item": [*"aab"], "rating": [*ratings, 5]})
    assert wr.Popular().fit(table).rank({"u": ["a"]})["source"][0] == source


def test_a_later_return_does_not_reach_back_into_the_past():
    past, _ = wr.Dataset(HATED["returned"]).split(pd.Timestamp(START + 57_200, unit="s"))
    assert (past.to_frame()["item"] == "junk").sum() == len(MANY)


@pytest.fixture(scope="module")
def shop():
    table = tastes(event="purchase")
    return wr.Auto(validation=0).fit(pd.concat([table, rows(MANY, "punk3", 0, event="impression")]))


def test_events_of_one_time_have_no_order(shop):
    history = [{"item": item, "time": START + 57_000} for item in ("jazz1", "punk1", "folk1")]
    lists = [shop.recommend(history={"v": order}) for order in (history, history[::-1])]
    pd.testing.assert_frame_equal(*lists)


def test_being_shown_an_item_does_not_make_a_user_active(shop):
    users = shop.users.labels.tolist()
    shown = {user: [{"item": "punk3", "event": "impression"}] * 3 for user in users}
    before, after = (shop.recommend(users, history=h, deny=["punk3"]) for h in (None, shown))
    pd.testing.assert_frame_equal(before.iloc[:, :4], after.iloc[:, :4])


@pytest.mark.parametrize(
    ("name", "values", "liked"),
    [
        ("rating", [1, 1, 5], 1),
        ("stars", [1, 2, 3, 4, 5], 3),
        ("rating", [0.5, 1.5, 2, 4], 2),
        ("rating", [1, 4, 5, 10], 2),
        ("rating", [20, 60, 80, 100], 3),
        ("rating", [4, 5, 5], 3),
        ("rating", [1, 1, 1], 3),
        ("rating", [1, 2, 900], 3),
        ("score", [1, 4, 5, 5], 3),
        ("score", [1, 1, 2, 9], 4),
        ("quantity", [1, 4, 5, 5], 4),
    ],
)
def test_the_lower_part_of_a_scale_is_bad_and_a_small_count_is_not(name, values, liked):
    table = pd.DataFrame({"user": "u", "item": [f"i{n}" for n in range(len(values))], name: values})
    data = wr.Dataset(table)
    assert (len(data), data.report.events.bad_rating) == (liked, len(values) - liked)
    assert len(wr.Dataset(table, ratings="likes")) == len(values)


def test_ratings_that_are_mostly_low_are_a_question():
    with pytest.raises(wr.DataError, match="--ratings likes"):
        wr.Dataset(tastes().assign(rating=np.resize([1, 1, 1, 2, 5], 960)))


def test_later_tables_are_read_on_the_scale_of_the_fit():
    model = wr.Popular(validation=0).fit(tastes(rating=10))
    newer = model.update(rows(["u0", "u0"], ["punk1", "punk2"], 10**6, rating=[3, 5]))
    assert newer.rank({"u0": ["punk1", "punk2"]})["source"].tolist() == ["seen", "rejected"]


def test_a_papers_config_counts_every_rating_as_a_like(cli, tmp_path):
    HATED["one star"].to_csv(events := tmp_path / "e.csv", index=False)
    quick = "--set=epochs=1", "--validation=0", "--no-defend"
    assert cli("fit", events, "--config=rocse-paper", *quick, "--out", tmp_path / "m").status == 0
    assert wr.load(tmp_path / "m").graphs.seen.nnz == len(HATED["one star"])
