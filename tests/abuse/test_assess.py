"""Known abuse planted in made-up logs, and honest look-alikes that must stay unflagged."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse import csr_array

from winnowrec.abuse import assess, capped
from winnowrec.abuse.arrays import best_stretches, commonest
from winnowrec.core.sparse import grown, ones_at
from winnowrec.data import Dataset, Interactions, Role, inject_noise, synthetic
from winnowrec.data.datasets.noise import PUSH_KINDS

DAY, USERS, ITEMS, FAKES = 86_400, 1500, 1200, 40
NEW_ITEM = ITEMS
NEWCOMERS = USERS + np.arange(FAKES)


@pytest.fixture(scope="module")
def data():
    made = synthetic(USERS, ITEMS)
    return Dataset(made.events, made.social)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def by_popularity(data):
    return np.argsort(-data.matrix.sum(0), kind="stable")


def plus(events, users, items, days=(-3, 0), **columns):
    """The events and these rows, at random times so many days after the log's end."""
    users, items = (np.ravel(side) for side in np.broadcast_arrays(users, items))
    if events.time is not None:
        offsets = np.random.default_rng(len(events)).uniform(*days, len(users))
        columns["time"] = np.floor(np.nanmax(events.time) + DAY * offsets)
    columns = {name: np.broadcast_to(values, len(users)) for name, values in columns.items()}
    shape = max(events.shape[0], users.max() + 1), max(events.n_items, items.max() + 1)
    return events.union(Interactions.of(users, items, shape, **columns))


def favourites(by_popularity, rng, accounts=FAKES):
    return np.array([rng.choice(by_popularity[:30], 5, replace=False) for _ in range(accounts)])


def rated(events, rng):
    rating = rng.choice([1.0, 2, 3, 4, 5], len(events), p=[0.05, 0.1, 0.2, 0.3, 0.35])
    return Interactions.of(events.user, events.item, events.shape, time=events.time, rating=rating)


def flagged(result):
    return set(np.flatnonzero(result.flagged))


def scripted(events, by_popularity, rng):
    """The events with a campaign: each newcomer takes five best sellers and the new item."""
    items = np.c_[favourites(by_popularity, rng), np.full(FAKES, NEW_ITEM)]
    return plus(events, NEWCOMERS[:, None], items)


def pull(events, result, item):
    """What the accounts of an item count for, together."""
    weights = events.weighted(result.weights).heaviest(events.liked)
    return weights[:, [item]].sum()


def test_ordinary_data_has_no_flags_and_the_result_is_repeatable(data, rng):
    for events in (data.events, data.events.only(), rated(data.events, rng)):
        result = assess(events, data.social)
        assert not result.groups and not result.flagged.any()
        for risk, size in (
            (result.account_risk, len(data.users)),
            (result.item_risk, len(data.items)),
            (result.pair_risk, events.matrix.nnz),
        ):
            assert len(risk) == size and 0 <= risk.min() < risk.max() < 0.5
        np.testing.assert_array_equal(result.pair_risk, assess(events, data.social).pair_risk)


@pytest.mark.parametrize("kind", PUSH_KINDS)
def test_every_kind_of_campaign_is_found(data, kind):
    noisy = inject_noise(data, kind, 0.02, seed=0)
    result, fakes = assess(noisy.data.events), noisy.data.users.find(noisy.fake_accounts)
    (group,) = result.groups
    assert set(fakes) <= set(group.accounts) == flagged(result)
    assert len(group.accounts) <= len(fakes) + 3
    assert noisy.data.items.take(group.pushed).tolist() == noisy.pushed and not len(group.buried)
    assert np.flatnonzero(result.item_risk >= 0.5).tolist() == group.pushed.tolist()
    assert result.pair_risk[noisy.fake_interactions].min() >= 0.5
    assert group.start < group.end <= data.events.time.max()
    assert result.evidence(fakes[0]).startswith(group.evidence)


@pytest.mark.parametrize("kind", ["push-popular", "push-short", "push-copied"])
def test_campaigns_are_found_without_times(data, kind):
    noisy = inject_noise(data, kind, 0.04, seed=0)
    (group,) = assess(noisy.data.events.only()).groups
    assert np.isin(noisy.data.users.find(noisy.fake_accounts), group.accounts).mean() > 0.9
    assert (group.start, group.end) == (None, None)


def test_a_campaign_after_the_end_of_the_log_on_an_unknown_item(data, by_popularity, rng):
    items = np.c_[favourites(by_popularity, rng), np.full(FAKES, NEW_ITEM)]
    (group,) = assess(plus(data.events, NEWCOMERS[:, None], items, days=(0, 1))).groups
    assert (set(group.accounts), group.pushed.tolist()) == (set(NEWCOMERS), [NEW_ITEM])
    assert "Of 40 accounts that took the same item within" in group.evidence


def test_the_lowest_ratings_bury_an_item(data, by_popularity, rng):
    role = np.int8(Role.REJECTED)
    events = plus(rated(data.events, rng), NEWCOMERS, by_popularity[0], role=role, rating=1.0)
    result = assess(events)
    (group,) = result.groups
    assert (group.buried.tolist(), group.pushed.tolist()) == ([by_popularity[0]], [])
    assert flagged(result) == set(NEWCOMERS) and len(result.pair_risk) == len(data)
    for role in (Role.SHOWN, Role.REJECTED):  # newcomers may all send back a faulty product
        assert not assess(plus(data.events, NEWCOMERS, NEW_ITEM, role=np.int8(role))).groups


def test_two_campaigns_stay_apart_and_each_has_all_its_targets(data, by_popularity, rng):
    cover = favourites(by_popularity, rng)
    events = plus(data.events, NEWCOMERS[:, None], np.c_[cover, np.full(FAKES, NEW_ITEM)])
    targets = by_popularity[-3:]
    events = plus(events, FAKES + NEWCOMERS[:, None], np.c_[cover, np.tile(targets, (FAKES, 1))])
    found = {frozenset(group.pushed): set(group.accounts) for group in assess(events).groups}
    assert found == {
        frozenset([NEW_ITEM]): set(NEWCOMERS),
        frozenset(targets): set(NEWCOMERS + FAKES),
    }


@pytest.mark.parametrize("ratings", [False, True])
@pytest.mark.parametrize(
    ("count", "best_seller", "others"),
    [
        (200, True, (0, 4)),
        (60, True, (0, 1)),
        (15, False, (0, 1)),
        (200, False, (2, 3)),
        (90, False, (0, 12)),
    ],
)
def test_a_burst_of_newcomers_is_capped_on_its_item_and_nobody_is_flagged(
    data, by_popularity, rng, count, best_seller, others, ratings
):
    item, newcomers = by_popularity[0] if best_seller else NEW_ITEM, USERS + np.arange(count)
    browsing = np.repeat(newcomers, rng.integers(*others, count))
    items = np.append(np.full(count, item), rng.choice(data.events.item, len(browsing)))
    events = plus(data.events, np.append(newcomers, browsing), items, days=(-1, 0))
    events = rated(events, rng) if ratings else events
    result, theirs = assess(events), events.user >= USERS
    assert not result.flagged.any()
    assert result.weights[theirs & (events.item == item)].mean() < (0.7 if best_seller else 0.3)
    elsewhere = result.weights[theirs & (events.item != item)]
    assert elsewhere.sum() >= 0.95 * len(elsewhere)
    assert result.weights[~theirs].mean() > 0.99


def test_a_release_that_draws_old_accounts_too_counts_fully(data, rng):
    takers = np.append(USERS + np.arange(100), rng.choice(USERS, 100, replace=False))
    events = plus(data.events, takers, NEW_ITEM)
    result = assess(events)
    assert not result.flagged.any() and pull(events, result, NEW_ITEM) == 200


@pytest.mark.parametrize("accounts", [NEWCOMERS[:8], np.arange(8), np.arange(60)])
def test_few_or_old_accounts_cannot_revive_an_item(data, accounts):
    early = np.bincount(data.events.item, data.events.time < np.median(data.events.time))
    item = np.flatnonzero((early == 3) & (data.matrix.sum(0) == 3))[0]
    events = plus(data.events, accounts, item)
    result = assess(events)
    assert not result.flagged.any() and 3 + 2 <= pull(events, result, item) < 3 + 3


def test_an_item_with_only_old_rejections_is_no_new_release(data):
    events = plus(data.events, 0, NEW_ITEM, days=(-300, -290), role=np.int8(Role.REJECTED))
    events = plus(events, np.arange(1, 20), NEW_ITEM, days=(-1, 0))
    assert pull(events, assess(events), NEW_ITEM) == pytest.approx(2)


def test_the_caps_work_on_a_window_alone(rng):
    """Accounts 0 to 99 browse. Then come a repeater, a crawler, and 50 newcomers on item 2000."""
    user = np.r_[np.repeat(np.arange(100), 5), [100] * 1000, [101] * 1000, 102 + np.arange(50)]
    item = np.r_[rng.integers(50, size=500), [7] * 1000, np.arange(1000), [2000] * 50]
    likes = Interactions.of(user, item, (152, 2001))
    weights = capped(likes.user, likes.item, new=likes.user >= 102)
    total = np.bincount(likes.user, weights)
    assert (weights[likes.user < 100] == 1).all() and weights[likes.user == 100].max() == 1
    assert [total[100], total[101], total[102:].sum()] == pytest.approx([11, 100, 2], rel=1e-4)
    assert (capped(likes.user, likes.item, new=likes.user >= 0)[likes.user < 100] == 1).all()
    assert not len(capped(user[:0], item[:0], user[:0] > 0))


def test_a_wave_of_newcomers_who_take_the_best_sellers_is_honest(data, by_popularity, rng):
    items = favourites(by_popularity, rng, 200)
    assert not assess(plus(data.events, USERS + np.arange(200)[:, None], items)).flagged.any()


def test_fans_who_keep_to_a_few_rare_items_are_honest(data):
    fans, items = NEWCOMERS[:, None], NEW_ITEM + np.arange(5)
    assert not assess(plus(data.events, fans, items, days=(-300, 0))).flagged.any()
    assert not assess(plus(data.events.only(), fans, items)).flagged.any()
    assert not assess(plus(data.events, fans, items)).flagged.any()


def test_one_rating_from_each_newcomer_is_flagged_only_if_it_is_extreme(data, rng):
    events = rated(data.events, rng)
    many = USERS + np.arange(100)
    assert flagged(assess(plus(events, many, NEW_ITEM, rating=5.0))) == set(many)
    assert not assess(plus(events, many[:15], NEW_ITEM, rating=5.0)).flagged.any()
    assert flagged(assess(plus(events, NEWCOMERS, NEW_ITEM, rating=1.0))) == set(NEWCOMERS)
    assert not assess(plus(events, NEWCOMERS, NEW_ITEM, rating=2.0)).flagged.any()
    mild = assess(plus(events, NEWCOMERS, NEW_ITEM, rating=4.0))
    assert not mild.flagged.any() and "took the same item" in mild.evidence(USERS)
    assert mild.account_risk[NEWCOMERS].min() > mild.account_risk[:USERS].max()


def test_trusted_accounts_are_never_flagged_or_capped(data, by_popularity, rng):
    events = scripted(data.events, by_popularity, rng)
    result = assess(events, trusted=NEWCOMERS[:5].tolist())
    assert flagged(result) == set(result.groups[0].accounts) == set(NEWCOMERS[5:])
    assert not result.account_risk[NEWCOMERS[:5]].any()
    result = assess(events, trusted=np.arange(USERS + FAKES) >= USERS)
    assert not result.groups and pull(events, result, NEW_ITEM) == FAKES
    assert flagged(assess(events, trusted=[])) == set(NEWCOMERS)


def test_lockstep_needs_uniform_praise_as_well_as_shared_items(data, rng):
    events = rated(data.events, rng).only("rating")
    items = NEW_ITEM + np.array([rng.choice(25, 12, replace=False) for _ in NEWCOMERS])
    (group,) = assess(plus(events, NEWCOMERS[:, None], items, rating=5.0)).groups
    assert (group.kind, set(group.accounts)) == ("lockstep", set(NEWCOMERS))
    assert set(group.pushed) == set(items.ravel())
    fans = plus(events, NEWCOMERS[:, None], items, rating=rng.choice(events.rating, items.size))
    assert not assess(fans).flagged.any()


@pytest.mark.parametrize("items", [1, 3, 8])
def test_a_class_of_new_students_is_no_ring(data, rng, items):
    size, (one, other) = USERS + FAKES, np.nonzero(~np.eye(FAKES, dtype=bool))
    social = grown(data.social, (size, size)) + ones_at(USERS + one, USERS + other, (size, size))
    taken = rng.choice(data.events.item, (FAKES, items))
    assert not assess(plus(data.events, NEWCOMERS[:, None], taken, (-20, 0)), social).flagged.any()


@pytest.mark.parametrize("lower", [0.001, 0.1])
def test_top_marks_are_no_lockstep_where_nearly_all_marks_are(rng, lower):
    """Of three genres, only the first ever gets a lower mark."""
    user = np.repeat(np.arange(300), 10)
    item = user % 3 * 20 + rng.integers(20, size=3000)
    rating = np.where(
        (user % 3 == 0) & (rng.random(3000) < lower) | (user == 0) & (item < 9), 1.0, 5
    )
    assert not assess(Interactions.of(user, item, (300, 60), rating=rating)).flagged.any()


def test_an_inhuman_rate_is_flagged_and_a_large_basket_is_not(data):
    items = np.arange(ITEMS)
    result = assess(plus(data.events, USERS, items, days=(-1 / 24, 0)))
    assert flagged(result) == {USERS} and "separate times in one hour" in result.evidence(USERS)
    assert not assess(plus(data.events, USERS, items, days=(0, 0))).flagged.any()


def test_an_item_that_everyone_has_and_an_account_that_everyone_follows():
    """Comparing all pairs of these accounts would take ten billion steps."""
    everyone = np.arange(100_000)
    items = np.c_[np.zeros_like(everyone), 1 + everyone % 997].ravel()
    events = Interactions.of(np.repeat(everyone, 2), items, (len(everyone), 998))
    social = ones_at(everyone[1:], 0 * everyone[1:], (len(everyone), len(everyone)))
    assert not assess(events, csr_array(social + social.T)).flagged.any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_small_and_ragged_tables_give_no_flags(seed):
    rng = np.random.default_rng(seed)
    shape, size = tuple(rng.integers(1, 60, 2).tolist()), rng.choice([0, 1, 5, 600])

    def column(values):
        holes = rng.random(size) < rng.choice([0, 0.3, 1])
        return np.where(holes, np.nan, values) if rng.random() < 0.8 else None

    events = Interactions.of(
        *(rng.integers(count, size=size) for count in shape),
        shape,
        time=column(rng.integers(rng.choice([1, 10**9]), size=size) - 1e8),
        rating=column(rng.integers(rng.choice([1, 5]), size=size)),
        role=rng.integers(4, size=size, dtype=np.int8) if seed % 2 else None,
    )
    social = ones_at(*rng.integers(shape[0], size=(2, seed)), (shape[0], shape[0]))
    result = assess(events, social if seed % 3 else None)
    risks = np.concatenate([result.account_risk, result.item_risk, result.pair_risk])
    assert len(risks) == sum(shape) + events.matrix.nnz and ((risks >= 0) & (risks < 0.5)).all()
    assert not any("nan" in result.evidence(account) for account in range(shape[0]))


def test_missing_times_and_repeats_do_not_hide_a_campaign(data, by_popularity, rng):
    events = plus(scripted(data.events, by_popularity, rng), NEWCOMERS, NEW_ITEM)
    time = np.where(rng.random(len(events)) < 0.2, np.nan, events.time)
    result = assess(Interactions.of(events.user, events.item, events.shape, time=time))
    assert flagged(result) == set(NEWCOMERS)


def test_group_reductions_agree_with_plain_loops(rng):
    indptr = np.append(0, np.cumsum(rng.integers(1, 12, 200)))
    level = rng.normal(0, 5, indptr[-1]).cumsum()
    start, stop = best_stretches(level, indptr)
    for (low, high), a, b in zip(pairwise(indptr), start, stop, strict=True):
        best = max(level[j] - level[i] for i in range(low, high) for j in range(i, high))
        assert low <= a <= b < high and level[b] - level[a] == pytest.approx(best)
    owner, value = rng.integers(50, size=200), rng.integers(4, size=200)
    plain = [list(value[owner == o]) for o in range(52)]
    plain = [max(values, key=lambda v: (values.count(v), v), default=-1) for values in plain]
    assert commonest(owner, value, 52).tolist() == plain
