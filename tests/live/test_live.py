from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from handmade import every_part
from scipy.sparse import csr_array
from timed import START, shop_log, trending

import winnowrec as wr
from winnowrec.data import Interactions, Role
from winnowrec.live import Live, ignored
from winnowrec.recommender.edge.inputs import Inputs
from winnowrec.recommender.features.trends import FEATURES, item_features
from winnowrec.recommender.lists.request import Request

pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")
LOG = shop_log()
PAST, FUTURE = LOG[:6000], LOG[6000:]


@pytest.fixture(scope="module")
def base():
    return trending(PAST)


def send(live, events, at_once=50, renew=True):
    events = pd.DataFrame(events)
    for start in range(0, len(events), at_once):
        live.add(Inputs(live.base, {}).events(events[start : start + at_once]))
        if renew:
            live.renew()
    return live


def scores(model, user, k=10):
    audience = model.audience_at(model.users.find([user]), [user])
    lists, _ = model.engine.recommend(Request(audience, k))
    return dict(zip(model.items.take(lists.item).tolist(), lists.score.tolist(), strict=True))


def top(model, user, k=10):
    return list(scores(model, user, k))


@pytest.mark.parametrize("make", [lambda: trending(PAST), lambda: every_part(0)])
def test_without_events_the_lists_are_the_models(make):
    live = Live(model := make())
    for user in [*model.users.labels[:8], "nobody"]:
        assert scores(live.model, user, 500) == pytest.approx(scores(model, user, 500), rel=1e-4)


def test_a_renewal_in_steps_gives_the_same_lists_and_pauses_without_a_lock(base, monkeypatch):
    whole, pauses = send(Live(base), FUTURE, len(FUTURE)), []
    monkeypatch.setattr("winnowrec.live.model._STEP_EVENTS", 1)
    stepped = send(Live(base), FUTURE, len(FUTURE), renew=False)
    stepped.renew(lambda: pauses.append(stepped._adding.locked()))
    assert len(pauses) > 10 and not any(pauses)
    for user in ("u1", "u2", "nobody"):
        assert scores(stepped.model, user) == pytest.approx(scores(whole.model, user), rel=1e-4)


@pytest.mark.parametrize("user", ["u1", "a stranger"])
def test_an_event_changes_its_users_list_before_any_renewal(base, user):
    live = Live(base)
    best, others = top(live.model, user)[0], scores(live.model, "u2")
    send(live, {"user": [user], "item": [best]}, renew=False)
    told = base.recommend(history={user: [best]})
    assert top(live.model, user) == told["item"].tolist() and best not in top(live.model, user)
    assert scores(live.model, "u2") == others


def test_the_trends_are_those_that_an_update_counts():
    base = trending(PAST, defend=False)
    live, updated = send(Live(base), FUTURE), base.update(FUTURE)
    wanted = item_features(updated.graphs.counted, updated.graphs.scales)
    found = live._trends.features[live.model.items.find(updated.items.labels)]
    for column, name in enumerate(FEATURES):
        # Those who did not act keep the share that they had of "light users".
        allowed = 0.3 if name == "light users lately" else 0.02
        assert found[:, column] == pytest.approx(wanted[:, column], abs=allowed), name


def test_the_lists_are_nearly_those_of_an_update(base):
    live, updated = send(Live(base), FUTURE), base.update(FUTURE)
    users = [*FUTURE["user"].unique()[:40], "nobody"]
    shared = [
        np.mean([len({*top(model, u)} & {*top(updated, u)}) / 10 for u in users])
        for model in (live.model, base)
    ]
    assert shared[0] > 0.9 and shared[1] < 0.6
    assert {*top(live.model, "nobody")} - {*base.items.labels}


def test_new_items_get_nearly_the_vectors_that_an_update_gives_them():
    base = wr.Ridge(validation=0, rank=8).fit(PAST)
    kept = base.scorer.item_vectors.copy()
    live, updated = send(Live(base), FUTURE[:200]), base.update(FUTURE[:200])
    new = updated.items.labels[len(base.items) :]
    found, wanted = (m.scorer.item_vectors[m.items.find(new)] for m in (live.model, updated))
    assert len(new) > 2 and np.linalg.norm(found - wanted) < 0.3 * np.linalg.norm(wanted)
    assert np.array_equal(base.scorer.item_vectors, kept)


class Unreadable(csr_array):
    def __matmul__(self, other):
        raise AssertionError("The live model must keep what is counted from the whole log.")

    __rmatmul__ = __matmul__


def test_any_number_of_new_users_is_served(base):
    live = send(Live(base), {"user": [f"n{n}" for n in range(900)], "item": "i150"}, 900)
    assert all("i150" not in top(live.model, f"n{n}") for n in (0, 1, 899))
    assert top(live.model, "n0") == top(live.model, "n899") != top(live.model, "nobody")


def test_the_log_is_not_read_again(base, monkeypatch):
    live, sizes, made = Live(base), [], Interactions.__init__

    def counting(self, indptr, item, *rest, **named):
        sizes.append(len(item))
        made(self, indptr, item, *rest, **named)

    monkeypatch.setattr(Interactions, "__init__", counting)
    monkeypatch.setitem(
        vars(live.model.graphs.events), "matrix", Unreadable(live.model.graphs.seen)
    )
    send(live, FUTURE[:4], at_once=1)
    top(live.model, FUTURE["user"].iloc[0]), top(live.model, "nobody")
    assert 0 < max(sizes) < 100


ATTACKS = {
    "one item": lambda n, old: ("bot", old[0]),
    "many items": lambda n, old: ("bot", f"spam{n % 200}"),
    "new accounts": lambda n, old: (f"bot{n}", old[0]),
    "new accounts, new items": lambda n, old: (f"bot{n // 3}", f"spam{n % 3}"),
}


@pytest.mark.parametrize("at_once", [40, 1000])
@pytest.mark.parametrize("attack", ATTACKS.values(), ids=ATTACKS)
def test_a_flood_does_not_take_over_the_lists(base, attack, at_once):
    old = top(base, "nobody", 60)[-1:]
    flood = pd.DataFrame([attack(n, old) for n in range(1000)], columns=["user", "item"])
    before = top(base, "nobody")
    after = top(send(Live(base), flood, at_once).model, "nobody")
    assert len({*before} & {*after}) >= 7 and after[0] in before
    if flood["user"].nunique() > 1:
        undefended = send(Live(trending(PAST, defend=False)), flood, at_once)
        assert top(undefended.model, "nobody")[0] in set(flood["item"])


def test_discounted_accounts_and_forgotten_items_count_for_nobody(base):
    model = base.forget(item="i100")
    graphs = replace(model.graphs, discounted=np.arange(len(model.users)) < 30)
    live = Live(replace(model, scorer=replace(model.scorer, graphs=graphs)))
    users = model.users.labels[:60]
    send(live, {"user": users, "item": ["pushed"] * 30 + ["i100"] * 30})
    assert not {"pushed", "i100"} & {*top(live.model, "nobody", 1000)}
    assert "pushed" not in top(live.model, users[0], 1000)


def test_a_return_rejects_and_late_events_are_old(base):
    live, best = Live(base), top(base, "u1")[0]
    send(live, {"user": "u1", "item": best, "event": ["view"]})
    assert best in top(live.model, "u1", 1000)
    send(live, {"user": "u1", "item": best, "event": ["return"]})
    assert best not in top(live.model, "u1", 1000)
    send(live, {"user": [f"u{n}" for n in range(50)], "item": "stale", "time": START + 60})
    assert "stale" in top(live.model, "nobody", 1000)[20:]


def test_new_items_past_the_spare_positions_call_for_an_update(base):
    live = send(Live(base), {"user": "u1", "item": [f"n{n}" for n in range(200)]}, 200)
    assert not live.due
    send(live, {"user": "u2", "item": [f"m{n}" for n in range(400)]}, 400)
    assert live.due and len(top(live.model, "nobody")) == 10


@pytest.mark.parametrize("user", ["u1", "a stranger"])
def test_what_is_ignored_again_and_again_sinks(base, user):
    live, (best, score) = Live(base), next(iter(scores(base, user).items()))
    shown = {"user": [user], "item": [best], "event": ["impression"]}
    assert scores(send(live, shown).model, user)[best] == pytest.approx(score)
    assert scores(send(live, shown).model, user, 99)[best] == pytest.approx(score * ignored.USUAL)
    for _ in range(10):
        send(live, shown, renew=False)
    assert best not in top(live.model, user) and top(live.model, "u2") == top(base, "u2")
    audience = live.model.audience_at(base.users.find([user]), [user])
    explained = live.model.engine.explain(audience, base.items.find([best])[0], 5)
    assert explained.score == pytest.approx(score * ignored.USUAL**11, rel=1e-3)
    assert best in top(send(live, shown | {"event": ["view"]}).model, user)


@pytest.mark.parametrize("factor", [0.5, 0.9])
def test_how_far_it_sinks_is_learned_from_impressions(factor):
    random, item, role = np.random.default_rng(0), [], []
    for pair in range(3000):
        clicked = random.random(6) < 0.2 * factor ** np.arange(6)
        own = [Role.SHOWN] * (clicked.argmax() + 1) + [Role.TAKEN] if clicked.any() else [2] * 6
        item, role = item + [pair] * len(own), role + own
    events = Interactions.of(
        np.zeros(len(item), int), np.array(item), (1, 3000), role=np.array(role)
    )
    assert ignored.learned_factor(events) == pytest.approx(factor, abs=0.04)


@pytest.mark.parametrize("clock", [None, "order"])
def test_logs_without_times_are_followed_too(clock):
    made = wr.synthetic(60, 50, 700, 150)
    events = made.events[["user", "item"]].assign(**({"step": np.arange(700)} if clock else {}))
    data = wr.Dataset(events, made.social, order_col=clock and "step")
    live = Live(model := wr.Ridge(validation=0).fit(data))
    user = model.users.labels[0]
    best = top(model, user)[0]
    send(live, {"user": [user, "new", "new"], "item": [best, best, "novel"]}, renew=False)
    assert top(live.model, user) == model.recommend(history={user: [best]})["item"].tolist()
    assert (
        live.renew()
        and "novel" in top(live.model, "nobody", 100)
        and best not in top(live.model, "new")
    )
