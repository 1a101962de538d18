"""The counts about an item in an event's place, against their plain definition."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from winnowrec.data import Dataset
from winnowrec.strays.evidence import Evidence
from winnowrec.strays.kernels import CLOSE, COLUMNS, NEAR, RING, WINDOW


def random_log(seed, rows=400):
    """A few users, some with more events than a window holds, and with repeats."""
    rng = np.random.default_rng(seed)
    table = {"user": rng.geometric(0.35, rows) % 9, "item": rng.integers(25, size=rows)}
    return pd.DataFrame(table | {"timestamp": 1_700_000_000 + rng.permutation(rows)})


def plain_counts(evidence, ties, place, candidate):
    user, item = evidence.user, evidence.item

    def window(at):
        return [p for p in np.flatnonzero(user == user[at]) if abs(p - at) <= WINDOW]

    holders = np.flatnonzero(item == candidate)
    others = holders[user[holders] != user[place]]
    counts = np.zeros((item.max() + 1, 3))
    for at in others:
        for near in window(at):
            distance, wide = abs(near - at), int(256 / np.sqrt(len(window(at))))
            counts[item[near]] += CLOSE[distance], NEAR[distance], wide
    counts /= np.sqrt((np.bincount(item)[:, None] + 2) * (len(others) + 2))
    context = [p for p in window(place) if p != place and item[p] != candidate]
    rings = [counts[[item[p] for p in context if RING[abs(p - place)] == r]] for r in range(3)]
    row = []
    for values in rings:
        size = max(len(values), 1)
        row += [*np.c_[values.sum(0) / size, (np.sqrt(values).sum(0) / size) ** 2].ravel()]
    own = holders[(user[holders] == user[place]) & (holders != place)] - place
    return [
        *row,
        *counts[item[context]].max(axis=0, initial=0),
        *map(len, rings),
        len(others),
        len(own),
        ties[user[place], np.unique(user[holders])].sum(),
        (-1 / own[own < 0]).max(initial=0),
        (1 / own[own > 0]).max(initial=0),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_the_kernel_counts_what_the_definition_says(seed):
    rng, events = np.random.default_rng(seed), Dataset(random_log(seed)).events
    size = events.shape[0], events.shape[0]
    ties = rng.random(size, np.float32) * (rng.random(size) < 0.4)
    np.fill_diagonal(ties, 0)
    evidence = Evidence(events, csr_array(ties))
    places = rng.integers(len(events), size=40)
    candidates = np.where(np.arange(40) % 2, evidence.item[places], rng.integers(25, size=40))
    plain = [plain_counts(evidence, ties, *pair) for pair in zip(places, candidates, strict=True)]
    found = evidence.features(places, candidates)[:, :COLUMNS]
    np.testing.assert_allclose(found, plain, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_an_event_does_not_vouch_for_itself(seed):
    """An item's counts in a place are the same whether or not the event there is of that item."""
    table = random_log(seed)
    before = Evidence(Dataset(table).events)
    after = Evidence(Dataset(table.assign(item=table["item"].mask(table.index == 399, 3))).events)
    (place,) = np.flatnonzero(before.item != after.item)
    asked = np.array([place]), after.item[[place]]
    alike = [*range(21, COLUMNS), -3, -2, -1]  # The others are scaled by the items' popularity.
    without, with_it = (evidence.features(*asked)[0] for evidence in (before, after))
    np.testing.assert_array_equal(with_it[alike], without[alike])
    np.testing.assert_allclose(with_it, without, rtol=0.05)


def test_the_order_of_rows_within_one_moment_says_nothing():
    table = random_log(0).assign(timestamp=lambda t: t["timestamp"] // 100 * 100)
    by_item = Evidence(Dataset(table).events)
    steps = np.diff(by_item.item)[np.diff(by_item.events.time[by_item.order]) == 0]
    assert 0.35 < (steps > 0).mean() < 0.65
