"""Weighed histories, trends and transitions, against plain loops over the events."""

import numpy as np
import pytest

from winnowrec.data import Interactions, Role
from winnowrec.recommender.features import history, trends
from winnowrec.recommender.features.history import History
from winnowrec.recommender.features.scales import Scales
from winnowrec.recommender.features.trends import FEATURES, item_features, users_lately
from winnowrec.recommender.parts import transitions

USERS, ITEMS, PERIOD = 6, 8, 20


def random_events(seed, count=90, moments=40):
    rng = np.random.default_rng(seed)
    return Interactions.of(
        rng.integers(USERS - 1, size=count),
        rng.integers(ITEMS, size=count),
        (USERS, ITEMS),
        time=np.sort(rng.choice(moments, count, replace=moments < count)).astype(float),
        rating=rng.integers(1, 6, count).astype(float),
        event=rng.integers(-1, 3, count).astype(np.int8),
        role=rng.choice(4, count, p=[0.5, 0.3, 0.1, 0.1]).astype(np.int8),
    )


def later_than(values, value):
    """Values that are equal count half."""
    return (values > value).sum() + (values == value).sum() / 2


@pytest.mark.parametrize("seed", range(4))
def test_event_weights_follow_their_definition(seed):
    events = random_events(seed)
    user, item, time, kind = events.user, events.item, events.time, events.columns["event"]
    weights = np.random.default_rng(seed).normal(size=(6, history.DECAYS)).astype(np.float32)
    after = [(user == user[e]) & (item == item[e]) & (np.arange(90) > e) for e in range(90)]
    repeats = np.array([(later & events.liked).sum() for later in after]) * events.liked
    rating = np.array([1 - 2 * later_than(events.rating, r) / 90 for r in events.rating])
    acted, rejected = events.columns["role"] != Role.SHOWN, events.role == Role.REJECTED
    against = events.ones(rejected).toarray()[user, item] > 0
    holds = (events.role == events.columns["role"]) & ~against
    expected = np.zeros(events.shape)
    for e in range(90):
        steps = later_than(time[(user == user[e]) & acted], time[e]) - acted[e] / 2
        age = later_than(time, time[e]) / PERIOD
        halvings = [0, *(steps / history.STEP_HALF_LIVES), *(age / history.AGE_HALF_LIVES)]
        own = rating[(user == user[e]) & (repeats == 0) & (holds | rejected)]
        above = rating[e] - own.sum() / (len(own) + 2)
        kinds = [
            events.liked[e] and not repeats[e],
            repeats[e] ** -0.5 if repeats[e] else 0,
            0 if repeats[e] else above * holds[e] + min(above, 0) * rejected[e],
            rejected[e],
            *(
                holds[e] and kind[e] == code and code not in kind[after[e] & holds]
                for code in (0, 1)
            ),
        ]
        expected[user[e], item[e]] += np.array(kinds) @ weights @ 0.5 ** np.array(halvings)
    found = History.of(events, Scales.of(events, PERIOD)).weighed(weights)
    np.testing.assert_allclose(found.toarray(), expected, atol=1e-4)


def test_ages_ignore_the_unit_of_time_and_a_wild_date():
    events = random_events(0)
    wild = np.where(events.time == events.time.max(), 4e9, events.time * 86400)
    other = Interactions(events.indptr, events.item, ITEMS, {"time": wild})
    ages = [Scales.of(some, PERIOD).age(some) for some in (events, other)]
    np.testing.assert_allclose(*ages)


def test_transitions_follow_their_definition():
    events = random_events(1, moments=500)
    scales, counts, totals = Scales.of(events, PERIOD), np.zeros((ITEMS, ITEMS)), np.zeros(ITEMS)
    recency = 0.5 ** (scales.age(events) / 4)
    for user in range(USERS):
        own = sorted(np.flatnonzero((events.user == user) & events.liked), key=events.time.take)
        for place, first in enumerate(own):
            totals[events.item[first]] += recency[first]
            for step, second in enumerate(own[place + 1 :][:4], 1):
                counts[events.item[first], events.item[second]] += recency[first] / step**0.5
    np.fill_diagonal(counts, 0)
    expected = (counts + 0.3 * counts.T) / np.outer((totals + 2) ** 0.75, (totals + 2) ** 0.5)
    found = transitions.transition_links(events, scales, 4, 0.3).toarray()
    np.testing.assert_allclose(found, expected, rtol=2e-3)


def test_a_user_counts_once_in_a_trend_however_often_they_repeat():
    user, item = np.array([0] * 37 + [1, 2, 3]), np.array([0] * 37 + [1, 1, 2])
    events = Interactions.of(user, item, (4, 3), time=np.r_[np.arange(1, 38), 38, 39, 0.0])
    features = dict(zip(FEATURES, item_features(events, Scales.of(events, 10)).T, strict=True))
    np.testing.assert_allclose(np.expm1(features["users"]), [1, 2, 1], rtol=1e-6)
    lately = np.expm1(features["users, half-life 1"])
    np.testing.assert_allclose(lately, [0.5**0.25, 0.5**0.15 + 0.5**0.05, 0.5**3.95], rtol=1e-5)
    assert users_lately(events).tolist() == [1, 2, 0]


@pytest.mark.parametrize("seed", range(3))
def test_features_do_not_depend_on_the_blocks_in_which_users_are_counted(seed, monkeypatch):
    events = random_events(seed)
    whole = item_features(events, scales := Scales.of(events, PERIOD))
    monkeypatch.setattr(trends, "_BLOCK", 7)
    np.testing.assert_allclose(item_features(events, scales), whole, atol=1e-5)


def test_an_item_is_just_released_only_on_the_word_of_a_regular_who_takes_few():
    old = [(user, 0, time) for time in range(1000) for user in (time % 3,)]
    by_regular, by_newcomer = [(0, 1, 1000)], [(3, 2, 1000)]
    flood = [(1, item, 1000) for item in range(3, 103)]
    user, item, time = np.array(old + by_regular + by_newcomer + flood).T
    events = Interactions.of(user, item, (4, 103), time=time.astype(float))
    released = item_features(events, Scales.of(events, 20_000))[:, FEATURES.index("just released")]
    assert released[1] > 1 and released[2] == 0 and released[3:].max() < released[1] / 5
