"""`recommend`, `evaluate`, the command and the server give the same lists."""

import io

import numpy as np
import pandas as pd
import pytest

import winnowrec as wr
from winnowrec.server import schemas
from winnowrec.server.answers import Answers

pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")

K = 6
ITEMS = [f"i{n}" for n in range(40)]
FILTERS = [
    {},
    {"repeats": True},
    {"deny": ITEMS[::3]},
    {"allow": ITEMS[::2], "deny": ITEMS[:6]},
    {"where": ["price<25"]},
    {"max_per": ["brand=1"], "repeats": True},
    {"where": ["brand!=b0"], "max_per": ["brand=2"], "deny": ITEMS[:3]},
]


def shop(people_as_items):
    """Users of every source: with items, with only items of their own, with only friends."""
    random = np.random.default_rng(0)
    users = ITEMS[:30] if people_as_items else [f"u{n}" for n in range(30)]
    rows = pd.DataFrame(
        {
            "user": random.choice(users[:26], 500),
            "item": random.choice(ITEMS[:38], 500, p=np.arange(38, 0, -1) / 741),
            "event": random.choice(["view", "purchase", "return"], 500, p=[0.3, 0.65, 0.05]),
            "timestamp": 1_700_000_000 + np.arange(500) * 600,
        }
    )
    loner = {"user": users[26], "item": ITEMS[38], "event": "purchase"}
    rows.loc[[10, 20, 450], list(loner)] = list(loner.values())
    rows.loc[460, ["user", "event"]] = users[27], "purchase"
    rows.loc[470, ["user", "item", "event"]] = (
        ITEMS[30] if people_as_items else "new",
        "i1",
        "purchase",
    )
    ties = pd.DataFrame(
        {"user": [users[27], users[27], users[1]], "friend": [*users[:2], users[2]]}
    )
    items = pd.DataFrame(
        {"item": ITEMS, "price": range(40), "brand": [f"b{n % 8}" for n in range(40)]}
    )
    items["available"] = np.arange(40) != 4
    return wr.Dataset(rows[:400], ties, items=items), rows[400:]


@pytest.fixture(scope="module", params=[("ridge", False), ("auto", False), ("itemknn", True)])
def fitted(request):
    name, people_as_items = request.param
    past, future = shop(people_as_items)
    return wr.model(name).fit(past, validation=0), future


def lists_of(frame):
    return {user: rows["item"].tolist() for user, rows in frame.groupby("user")}


@pytest.mark.parametrize("rules", FILTERS, ids=str)
@pytest.mark.parametrize("precompute", [0, 100])
def test_the_server_gives_the_lists_of_the_library(fitted, rules, precompute):
    model, _ = fitted
    known = model.users.labels.tolist()
    history = {"visitor": ["i1", "i7"], "both": ["i2"], known[0]: ["i9"]}
    friends = {"social": known[:2], "both": known[1:3]}
    users = [*known, "stranger", "visitor", "both", "social"]
    frames = [
        model.recommend([user], K, **given, **rules)
        for user in users
        for given in [
            {
                n: {user: d[user]}
                for n, d in (("history", history), ("friends", friends))
                if user in d
            }
        ]
    ]
    assert len({frame["source"][0] for frame in frames}) == 5
    answers = Answers(model, precompute)
    while answers.table.fill():
        pass
    requests = [
        schemas.ListRequest(
            user=u, k=K, history=history.get(u, []), friends=friends.get(u, []), **rules
        )
        for u in users
    ]
    for frame, (answer, _) in zip(frames, answers.recommend(requests), strict=True):
        assert [entry["item"] for entry in answer["items"]] == frame["item"].tolist()
        assert [entry["score"] for entry in answer["items"]] == frame["score"].tolist()
        assert answer["source"] == frame["source"][0]


@pytest.mark.parametrize("repeats", [False, True])
def test_evaluate_scores_the_lists_that_recommend_gives(fitted, repeats):
    model, future = fitted
    result = wr.evaluate(model, future, K, repeats=repeats).everyone
    lists = model.recommend(result.per_user["user"].tolist(), K, repeats=repeats)
    listings = np.bincount(model.items.find(lists["item"]), minlength=len(model.items))
    assert result.listings.tolist() == listings.tolist()
    bought = future[future["event"] == "purchase"].groupby("user")["item"].agg(set)
    hits = [bool(bought[user] & set(lists_of(lists)[user])) for user in result.per_user["user"]]
    assert result.per_user[f"hit_rate@{K}"].tolist() == hits


def test_users_who_only_buy_their_own_item_again_are_scored_on_it():
    days = pd.date_range("2024-01-01", periods=6).repeat(20)
    users = np.tile(np.arange(20), 6)
    rows = pd.DataFrame({"user": [f"u{n}" for n in users], "item": [f"i{n}" for n in users]})
    past, future = wr.Dataset(rows.assign(timestamp=days)).split("2024-01-06")
    assert wr.evaluate(wr.Ridge().fit(past), future, 1, repeats=True)["hit_rate@1"] == 1


def test_the_command_gives_the_lists_of_the_library(fitted, tmp_path, cli):
    model, _ = fitted
    model.save(tmp_path / "m")
    out = cli("recommend", tmp_path / "m", "-k", K, "--max-per", "brand=1", "--repeats")
    wanted = model.recommend(k=K, max_per="brand=1", repeats=True)
    assert lists_of(pd.read_csv(io.StringIO(out.out))) == lists_of(wanted)
