import numpy as np
import pandas as pd
import pytest

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.data import NOISE_KINDS, Dataset, inject_noise, synthetic
from winnowrec.data.datasets.noise import PUSH_KINDS, TIMED_KINDS


def pairs(frame):
    return set(zip(frame.iloc[:, 0], frame.iloc[:, 1], strict=True))


@pytest.fixture(scope="module")
def made():
    return synthetic(400, 300, 8000, 2000)


@pytest.mark.parametrize("kind", ["uniform", "popular", "bots"])
def test_fakes_are_new_exact_and_marked(kind):
    cells = np.random.default_rng(0).permutation(400)
    frame = pd.DataFrame({"user": cells // 20, "item": cells % 20})
    train, test = Dataset(frame[:100]), Dataset(frame[100:120])
    before = test.fingerprint()
    noisy, fake, fake_ties = inject_noise(train, kind, 0.2, seed=1, avoid=[test])
    assert (len(pairs(noisy.to_frame())), fake.sum(), fake_ties) == (120, 20, None)
    assert pairs(noisy.to_frame()[~fake]) == pairs(frame[:100])
    assert not pairs(noisy.to_frame()[fake]) & pairs(frame[:120])
    np.testing.assert_array_equal(noisy.interactions.column("row") == 0, fake)
    assert (test.fingerprint(), noisy.users.integer) == (before, True)


def test_the_last_free_pairs_are_found_and_one_more_is_an_error():
    events = pd.DataFrame([(0, i) for i in range(6)] + [(u, 0) for u in range(1, 5)])
    data = Dataset(events, pd.DataFrame([(0, 1), (1, 2)]))
    assert len(inject_noise(data, "popular", 2, seed=0).data) == 30
    assert inject_noise(data, "ties-uniform", 4, seed=0).data.social.nnz == 20
    for kind, share in [("uniform", 2.1), ("ties-uniform", 4.5), ("ties-degree", 1)]:
        with pytest.raises(DataError, match="no room"):
            inject_noise(data, kind, share, seed=0)
    with pytest.raises(DataError, match="social table"):
        inject_noise(Dataset(events), "ties-degree", 0.1, seed=0)
    for kind, share in [("loud", 0.1), ("bots", -1), ("bots", np.nan)]:
        with pytest.raises(SettingsError):
            inject_noise(data, kind, share, seed=0)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(
    "kind", [kind for kind in NOISE_KINDS if kind not in PUSH_KINDS + TIMED_KINDS]
)
def test_noise_is_seeded_and_reads_back(made, kind, directed):
    data = Dataset(made.events, made.social, directed=directed)
    noisy, fake, fake_ties = inject_noise(data, kind, 0.25, seed=3)
    assert (fake.sum(), fake_ties.sum()) == ((0, 500) if "ties" in kind else (2000, 0))
    assert noisy.fingerprint() == inject_noise(data, kind, 0.25, seed=3).data.fingerprint()
    assert noisy.fingerprint() != inject_noise(data, kind, 0.25, seed=4).data.fingerprint()
    assert inject_noise(data, kind, 0, seed=3).data.fingerprint() == data.fingerprint()
    again = Dataset(noisy.to_frame(), noisy.social_frame(), directed=directed)
    assert (len(again), len(again.ties)) == (len(noisy), len(noisy.ties))
    assert pairs(noisy.social_frame()[~fake_ties]) == pairs(data.social_frame())


def test_matched_noise_follows_degree_and_bots_come_in_bursts(made):
    data = Dataset(made.events, made.social)

    def likeness(kind):
        noisy, fake, fake_ties = inject_noise(data, kind, 0.3, seed=0)
        graph, edges, fake = (
            (data.social, noisy.ties, fake_ties)
            if "ties" in kind
            else (data.matrix, noisy.interactions, fake)
        )
        degree = graph.sum(0)
        return degree[(edges.target if "ties" in kind else edges.item)[fake]].mean() / (
            degree @ degree / degree.sum()
        )

    assert likeness("uniform") < 0.6 and likeness("popular") > 0.8
    assert likeness("ties-uniform") < 0.85 and likeness("ties-degree") > 0.9
    noisy, fake, _ = inject_noise(data, "bots", 0.1, seed=0)
    assert noisy.interactions.user[fake].min() == len(data.users)
    assert noisy.to_frame()[fake].groupby("user").timestamp.agg(np.ptp).max() <= 600


@pytest.mark.parametrize("kind", PUSH_KINDS)
def test_a_campaign_adds_accounts_that_all_take_one_obscure_item(made, kind):
    events = made.events.assign(rating=np.arange(len(made.events)) % 3 + 3)
    data = Dataset(events, made.social)
    result = inject_noise(data, kind, 0.05, seed=1)
    noisy, fake, fake_ties = result
    rows, audience = noisy.to_frame()[fake], events.item.value_counts()
    pushes, cover = (rows[(rows.item == result.pushed[0]) == side] for side in (True, False))
    assert pairs(noisy.to_frame()[~fake]) == pairs(events) and not fake_ties.any()
    assert sorted(pushes.user) == sorted(result.fake_accounts) == sorted(set(rows.user))
    assert (len(pushes), set(pushes.rating), noisy.social.shape) == (20, {5}, (420, 420))
    assert audience[result.pushed[0]] <= audience.median()
    days = (events.timestamp.max() - rows.timestamp) / 86_400
    assert days.min() >= 0 and 0.8 < days.max() / (90 if "slow" in kind else 3) <= 1
    histories = cover.groupby("user").item.agg(frozenset)
    if "copied" in kind:
        real = events[events.item != result.pushed[0]].groupby("user").item.agg(frozenset)
        assert set(histories) <= set(real)
    else:
        size, head = {"random": (20, 300), "popular": (5, 30), "short": (3, 3)}[kind.split("-")[1]]
        assert histories.map(len).max() == size
        assert audience[cover.item].min() >= audience.iloc[:head].min()
    assert noisy.fingerprint() == inject_noise(data, kind, 0.05, seed=1).data.fingerprint()
    assert inject_noise(data, kind, 0, seed=1).data.fingerprint() == data.fingerprint()


@pytest.mark.parametrize("kind", TIMED_KINDS)
def test_timed_noise_is_seeded_marked_and_keeps_to_the_logs_clock(made, kind):
    events = made.events.assign(timestamp=made.events.timestamp // 60 * 60)
    train, test = Dataset(events).split(0.1, by="time")
    noisy = inject_noise(train, kind, 0.3, seed=0, avoid=[test])
    rows, real = noisy.data.event_frame(), train.event_frame()
    fakes = rows[noisy.fake_events]
    assert rows[~noisy.fake_events].values.tolist() == real.values.tolist()
    assert 0.27 < len(fakes) / len(real) <= 0.3 and not pairs(fakes) & pairs(test.to_frame())
    assert pairs(noisy.data.to_frame()[noisy.fake_interactions]) == pairs(fakes) - pairs(real)
    assert fakes.timestamp.between(real.timestamp.min(), real.timestamp.max()).all()
    assert not (fakes.timestamp % 60).any()
    assert set(fakes.user) - set(real.user) == set(noisy.fake_accounts)
    assert bool(noisy.fake_accounts) == (kind == "crawlers")
    prints = [inject_noise(train, kind, 0.3, seed=seed).data.fingerprint() for seed in (0, 0, 1)]
    assert prints[0] == prints[1] != prints[2]
    assert inject_noise(train, kind, 0, seed=0).data.fingerprint() == train.fingerprint()
    with pytest.raises(DataError, match="needs events with times"):
        inject_noise(Dataset(events[["user", "item"]]), kind, 0.1, seed=0)


def test_each_timed_kind_has_its_shape():
    """Row n is at hour n and has item n, so a made-up row shows where its parts came from."""
    n = np.arange(2000)
    start = 1_700_000_000
    data = Dataset(
        pd.DataFrame({"user": n // 10, "item": n, "timestamp": start + 3600 * n + n % 2})
    )

    def fakes(kind):
        noisy = inject_noise(data, kind, 0.5, seed=0)
        rows = noisy.data.event_frame()[noisy.fake_events].sort_values("timestamp")
        return rows.assign(hour=(rows.timestamp - start) // 3600)

    strays = fakes("strays")
    assert (strays.user == strays.hour // 10).all()
    assert (strays.item - strays.hour).agg(["min", "max"]).abs().between(95, 100).all()
    runs = fakes("runs")
    assert runs.groupby("hour").size().median() == 6 and runs.item.nunique() > len(runs) / 2
    shared = fakes("shared")
    assert shared.groupby(shared.item // 10).user.nunique().eq(1).all()
    assert (shared.user != shared.item // 10).all()
    crawlers = fakes("crawlers")
    assert (crawlers.item <= crawlers.hour).all()
    assert crawlers.groupby("user").timestamp.diff().max() <= 720
    played = fakes("autoplay")
    first = played[(played.timestamp - start) % 3600 < 338]
    assert first.groupby("hour").item.nunique().eq(1).all() and first.hour.duplicated().any()


def test_synthetic_tables(made):
    data = Dataset(made.events, made.social)
    assert (len(data.users), len(data), len(data.ties)) == (400, 8000, 2000)
    assert (made.fake_events.sum(), made.fake_ties.sum()) == (800, 200)
    assert made.events.equals(synthetic(400, 300, 8000, 2000).events)
    for degree in (data.matrix.sum(0), data.matrix.sum(1)):
        assert degree.max() > 4 * np.median(degree)
    shared = (data.matrix @ data.matrix.T).toarray()
    alike = shared / np.sqrt(np.outer(shared.diagonal(), shared.diagonal()))
    tied = alike[data.users.find(made.social.user), data.users.find(made.social.friend)]
    assert tied[~made.fake_ties].mean() > 1.3 * tied[made.fake_ties].mean()
    spans = made.events.groupby("user").timestamp.agg(np.ptp)
    assert made.fake_events[made.events.user == spans.idxmin()].all()


@pytest.mark.parametrize("sizes", [(2, 2, 2, 0), (5, 40, 100, 5), (100, 3, 150, 20)])
def test_synthetic_sizes_are_exact_even_when_dense(sizes):
    made = synthetic(*sizes)
    assert (len(pairs(made.events)), len(pairs(made.social))) == sizes[2:]
    with pytest.raises(SettingsError, match="over half"):
        synthetic(*sizes[:2], sizes[2] + 1, 0)
