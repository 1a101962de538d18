"""Bought together, buy again, audiences and reserved places."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit

import winnowrec as wr
from winnowrec.core.errors import DataError, SettingsError
from winnowrec.recommender import Scorer
from winnowrec.recommender.lists.audiences import coming_likes
from winnowrec.recommender.parts import Due, due
from winnowrec.server import schemas
from winnowrec.server.answers import Answers

DAY = 86_400
pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")


def quick(name, *tables, **keywords):
    return wr.model(name, validation=0, defend=False).fit(wr.Dataset(*tables, **keywords))


@pytest.mark.parametrize("by", ["session", "timestamp"])
def test_together_lists_what_shares_a_basket_and_not_a_buyer(by):
    baskets = [["tea", "milk"], ["green tea", "lemon"], ["green tea", "lemon"]]
    rows = [(u, i, 1_700_000_000 + n) for u in range(9) for n, b in enumerate(baskets) for i in b]
    model = quick("itemknn", pd.DataFrame(rows, columns=["user", "item", by]))
    assert model.similar("tea", together=True)["similar"].tolist() == ["milk"]
    assert model.similar("tea", together=True, deny=["milk"]).empty
    with pytest.raises(SettingsError, match="--together"):
        model.similar(user=0, together=True)


def test_without_baskets_histories_stand_in():
    model = quick("popular", {"user": [1, 1, 2, 2, 3, 3], "item": list("ababcd")})
    assert model.similar("a", together=True)["similar"].tolist() == ["b"]


@pytest.fixture(scope="module")
def grocer():
    """Everyone shops every other day, and buys each of their goods every 24 days."""
    random, rows = np.random.default_rng(0), []
    for user in range(60):
        for item, phase in zip(random.choice(40, 12, False), range(0, 24, 2), strict=True):
            rows += [(user, item, 1_600_000_000 + day * DAY) for day in range(phase, 144, 24)]
    return pd.DataFrame(rows, columns=["user", "item", "timestamp"])


def test_what_was_bought_longest_ago_is_due_first(grocer):
    graphs = quick("popular", grocer).graphs
    scorer = Scorer([Due.of(graphs.events, graphs.scales)], graphs)
    chances = scorer.scores(scorer.query(np.arange(60), repeats=True))
    last = grocer.groupby(["user", "item"])["timestamp"].max()
    own, days = chances[*last.index.to_frame().to_numpy().T], (last.max() - last) / DAY
    assert own[days >= 20].min() > 0.5 > own[days <= 8].max()
    assert not scorer.scores(scorer.query(np.arange(60))).any()


@pytest.mark.parametrize("name", ["auto", "popular"])
def test_what_is_due_is_listed_through_the_file_and_every_change(grocer, tmp_path, name):
    tried = grocer[::20].assign(item=np.arange(len(grocer[::20])) % 7 + 50)  # for validation
    settings = {"budget": 1, "denoise": False} if name == "auto" else {}
    grocer = pd.concat([grocer, tried])
    wr.model(name, defend=False, **settings).fit(grocer).save(tmp_path / "m")
    later = grocer[:1].assign(item=99, timestamp=grocer["timestamp"].max())
    model = wr.load(tmp_path / "m").update(later).forget(user=59)
    assert any(isinstance(part, Due) for part in model.scorer.parts)
    lists = model.recommend(range(1, 59), 30, again=True)
    last = grocer.groupby(["user", "item"], as_index=False)["timestamp"].max()
    both = lists.merge(last)
    assert len(both) == len(lists) == last["user"].between(1, 58).sum()
    assert ((last["timestamp"].max() - both["timestamp"])[both["rank"] == 1] > 12 * DAY).all()
    found = model.explain(1, lists["item"][0], 99, repeats=True)
    assert found.score == pytest.approx(lists["score"][0], rel=1e-4)


def test_again_lists_only_what_was_bought_and_kept():
    kinds = ["buy", "buy", "view", "buy", "return", "buy", "buy"]
    model = quick("itemknn", {"user": [*"uuuuuvv"], "item": [*"abcddae"], "event": kinds})

    def listed(**keywords):
        lists = model.recommend(["u", "v", "stranger"], again=True, **keywords)
        return sorted(lists["user"] + lists["item"])

    assert listed() == ["ua", "ub", "va", "ve"]
    assert listed(allow={"u": ["b", "e"]}, deny=["a"]) == ["ub", "ve"]
    assert "strangere" in listed(history={"stranger": ["e"]})


def test_an_audience_is_by_taste_and_activity_among_those_who_can_be_offered_it(cli, tmp_path):
    likes = {"has": "ax", "busy": "abcd", "light": "a", "other": "efghi", "": "ab", "against": "ab"}
    rows = [(user, item, "buy", "s") for user, own in likes.items() for item in own]
    table = pd.DataFrame(
        [*rows, ("against", "x", "dislike", "s")], columns=["user", "item", "event", "session"]
    )
    model = quick("itemknn", table)
    found = model.audience("x")
    assert found["user"].tolist() == ["busy", "light", "other"]
    ranked = model.rank({"busy": ["x"]})["score"][0]
    assert found["score"][0] == pytest.approx(2 * ranked)
    assert "has" in model.audience("x", repeats=True)["user"].tolist()
    assert model.audience(["x", "e"], 1, deny=["busy"])["item"].tolist() == ["x", "e"]
    with pytest.raises(DataError, match="no item 'y'"):
        model.audience("y")
    model.save(tmp_path / "m")
    assert "x,busy,1," in cli("audience", tmp_path / "m", "--item", "x").out
    answer = Answers(model, 0).audience(schemas.AudienceRequest(item="x"))
    assert [entry["user"] for entry in answer["users"]] == found["user"].tolist()


@pytest.mark.parametrize("rests", [True, False])
def test_the_log_says_whether_a_user_who_was_just_here_comes_again_soon(rests):
    """Each buys five new items on a visit. That comes every 20 days, or daily for a while."""
    rows = []
    for user in range(200):
        days = range(user % 20, 100, 20) if rests else range(user // 2, min(100, user // 2 + 9))
        rows += [(user, 5 * day + n, 1_600_000_000 + day * DAY) for day in days for n in range(5)]
    table = pd.DataFrame(rows, columns=["user", "item", "timestamp"])
    rates = coming_likes(quick("popular", table).graphs, repeats=False)
    idle = (table["timestamp"].max() - table.groupby("user")["timestamp"].max()) / DAY
    just, earlier = rates[idle < 3].mean(), rates[idle.between(15, 20)].mean()
    assert earlier > 2 * just if rests else just > 2 * earlier


def test_what_is_due_is_the_optimum_of_the_plain_regression():
    random = np.random.default_rng(0)
    table, group = random.normal(size=(300, len(due._START))), random.integers(7, size=300)
    labels = random.random(300) < expit(table[:, 1] + group - 3)
    whole = np.hstack([table, np.eye(7)[group]])
    pulls = np.repeat([due._PRIOR, due._USER_PRIOR], [table.shape[1], 7])

    def loss(weights):
        logits, moved = whole @ weights, weights - np.pad(due._START, (0, 7))
        return (np.logaddexp(0, logits) - labels * logits).sum() + pulls @ moved**2 / 2

    best = minimize(loss, np.zeros(whole.shape[1])).x[:-7]
    np.testing.assert_allclose(due._regression(table, labels, group), best, atol=1e-3)


@pytest.fixture(scope="module")
def cinema():
    """Films of two genres come out all the time. Those from 100 on have no events yet."""
    random, rows = np.random.default_rng(0), []
    for day in range(10, 100):
        for user in random.choice(80, 12, False):
            film = day - random.integers(10)
            rows.append((user, film - (film + user) % 2, 1_600_000_000 + day * DAY))
    films = np.arange(110)
    genre = np.where(films >= 108, "odd", np.array(["drama", "comedy"])[films % 2])
    items = pd.DataFrame({"item": films, "genre": genre, "price": films % 7})
    return pd.DataFrame(rows, columns=["user", "item", "timestamp"]), items


@pytest.fixture(scope="module")
def steered(cinema):
    return quick("auto", cinema[0], items=cinema[1])


@given(st.integers(0, 79), st.integers(1, 30), st.integers(0, 100), st.integers(1, 6))
def test_reserved_places_are_those_of_a_plain_merge(steered, user, k, percent, price):
    every = steered.recommend(user, 200, reserve="0:new")["item"].tolist()
    cheap = set(steered.recommend(user, 200, where=f"price<{price}")["item"])
    wanted = []
    while len(wanted) < k:
        short = len(cheap & {*wanted}) < (percent * (len(wanted) + 1) + 50) // 100
        left = [item for item in every if item not in wanted]
        wanted.append(next((item for item in left if short and item in cheap), left[0]))
    found = steered.recommend([user, 0], k, reserve=f"{percent}%:price<{price}")
    assert found[found["user"] == user]["item"].tolist() == wanted


def test_filters_and_caps_win_over_a_reserve(steered):
    lists = steered.recommend(k=6, reserve="6:genre=odd", max_per="genre=1", deny=[108])
    assert lists.groupby("user").size().eq(3).all()
    assert lists.query("rank == 1")["item"].eq(109).all()


def test_new_items_get_a_place_for_those_whom_they_suit_until_they_had_a_chance(cinema):
    steered = quick("auto", cinema[0], items=(films := cinema[1].drop(columns="price")))
    watched = cinema[0]["item"]

    def new(model, **keywords):
        lists = model.recommend(k=10, **keywords)
        return lists[~lists["item"].isin(watched)]

    placed = new(steered)
    assert placed["user"].nunique() == 80
    assert (placed["item"] % 2 == placed["user"] % 2).all()
    assert len(new(steered, reserve="0:new")) < len(placed) / 2
    assert new(steered, users="stranger").empty
    assert len(new(steered, users="stranger", reserve="2:new")) == 2
    shown = pd.DataFrame({"user": range(100), "item": 100, "event": "impression"})
    later = steered.update(shown).update({0: [101]})
    assert not {100, 101} & {*later.items.take(np.flatnonzero(later.engine.shelves.new))}
    stock = pd.DataFrame({"item": range(200, 400), "genre": "drama"})
    assert steered.update(items=pd.concat([films, stock])).engine.usual_reserve is None


@pytest.mark.parametrize("rule", ["promo=yes", "2", "2:old", "-1:new", "11:new", "101%:new", 2])
def test_a_bad_rule_is_refused(steered, rule):
    with pytest.raises(SettingsError, match="--reserve"):
        steered.recommend(0, reserve=rule)


def test_the_server_and_the_command_give_the_same_lists(steered, cli, tmp_path):
    answers = Answers(steered, 80)
    while answers.table.fill():
        pass
    best = steered.recommend(1, 1)["item"].tolist()
    bodies = [{}, {"deny": best}, {"again": True}, {"reserve": "3:price<2"}, {"reserve": "0:new"}]
    asked = [(user, body) for body in bodies for user in (1, 2)]
    found = answers.recommend([schemas.ListRequest(user=user, **body) for user, body in asked])
    for (user, body), listed in zip(asked, found, strict=True):
        items = [entry["item"] for entry in listed.answer["items"]]
        assert items == steered.recommend(user, **body)["item"].tolist()
    steered.save(tmp_path / "m")
    flags = "--user", 1, "-k", 1, "--reserve", "1:genre=odd"
    assert cli("recommend", tmp_path / "m", *flags).out.split()[1][:5] in ("1,108", "1,109")
