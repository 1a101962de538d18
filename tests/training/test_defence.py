import numpy as np
import pandas as pd
import pytest

import winnowrec as wr
from winnowrec.data import inject_noise, synthetic


@pytest.fixture(scope="module")
def pushed():
    clean = wr.Dataset(synthetic(1500, 900, 15000, 0, noise=0).events)
    return clean, inject_noise(clean, "push-popular", 0.05, seed=0).data


def exposure(model, clean, noisy):
    """The share of real users who get the item that the fake accounts all took."""
    rows = noisy.to_frame()
    item = rows[~rows["user"].isin(clean.to_frame()["user"])]["item"].mode()[0]
    lists = model.recommend(clean.to_frame()["user"].unique(), 20)
    return (lists["item"] == item).sum() / len(clean.users)


def test_a_campaign_is_discounted_unless_switched_off_or_trusted(pushed):
    clean, noisy = pushed
    ridge, fakes = wr.Ridge(validation=0, rank=16), noisy.users.labels[len(clean.users) :]
    defended, usual = ridge.fit(noisy), exposure(ridge.fit(clean), clean, noisy)
    assert defended.info["discounted"]["accounts"] == len(fakes)
    assert exposure(defended, clean, noisy) == pytest.approx(usual, abs=0.005)
    assert len(defended.recommend(fakes[:1].tolist(), 5)) == 5
    for model in (ridge.fit(noisy, defend=False), ridge.fit(noisy, trust=fakes.tolist())):
        assert model.info["discounted"] is None
        assert exposure(model, clean, noisy) > usual + 0.03


@pytest.fixture(scope="module")
def shop():
    return synthetic(600, 300, 9000, 0, noise=0).events


def visits(shop, accounts, items, days=0):
    rows = [(f"n{n}", item) for n in range(accounts) for item in items(n)]
    times = shop["timestamp"].max() + days * 86_400 + np.arange(len(rows))
    return pd.DataFrame(rows, columns=["user", "item"]).assign(timestamp=times)


@pytest.mark.parametrize("by", ["fit", "update"])
def test_a_burst_is_capped_and_its_accounts_keep_their_own_lists(shop, by):
    item = shop["item"].value_counts().index[30]
    burst, ridge = visits(shop, 100, lambda _: [item]), wr.Ridge(validation=0, rank=16)
    model = ridge.fit(pd.concat([shop, burst])) if by == "fit" else ridge.fit(shop).update(burst)
    events = model.graphs.events
    assert model.graphs.discounted is None
    assert events.weight[np.isin(events.user, model.users.find(burst["user"]))].max() < 0.3
    own, visitor = model.recommend(["n0"], 10), model.recommend(["v"], 10, history={"v": [item]})
    np.testing.assert_allclose(own["score"], visitor["score"], rtol=1e-5)
    usual = ridge.fit(shop).recommend(["v"], 10, history={"v": [item]})
    assert len(set(own["item"]) & set(usual["item"])) >= 7


@pytest.mark.parametrize("by", ["fit", "update"])
def test_a_capped_burst_does_not_top_the_popular_list(shop, by, tmp_path):
    item = shop["item"].value_counts().index[100]
    burst, tops = visits(shop, 300, lambda _: [item]), []
    for defend in (True, False):
        popular = wr.model("popular", validation=0, defend=defend)
        popular.fit(pd.concat([shop, burst]) if by == "fit" else shop).save(tmp_path / "m")
        model = wr.load(tmp_path / "m").update(burst).forget(shop["user"][0])
        assert np.array_equal(model.scorer.parts[0].values, model.graphs.support)
        tops.append(model.recommend(history={"v": [shop["item"][0]]}, k=10)["item"].tolist())
    assert item not in tops[0]
    assert item in tops[1]


@pytest.mark.parametrize("name", ["ridge", "itemknn"])
def test_an_update_moves_an_item_by_the_weight_of_its_burst(shop, name):
    counts = shop["item"].value_counts().index
    item, rng = counts[200], np.random.default_rng(0)
    burst = visits(shop, 150, lambda _: [item, counts[rng.integers(5)]])
    scores = []
    for defend in (True, False):
        model = wr.model(name, validation=0, defend=defend).fit(shop)
        new = model.update(burst)
        assert new.graphs.discounted is None
        like = new.similar(counts[0], 300).set_index("similar")["score"]
        scores.append(like.get(item, 0))
    assert scores[0] < 0.6 * scores[1]


@pytest.mark.parametrize("by", ["fit", "update"])
def test_accounts_that_go_on_to_behave_normally_count_again(shop, by):
    best, rng = shop["item"].value_counts().index, np.random.default_rng(0)
    first, knn = (
        visits(shop, 40, lambda _: [*best[:3], "launch"]),
        wr.model("itemknn", validation=0),
    )
    later = visits(shop, 40, lambda n: rng.choice(shop["item"], 2 + n % 20), days=30)
    model = knn.fit(pd.concat([shop, first])) if by == "fit" else knn.fit(shop).update(first)
    assert model.graphs.discounted.sum() == 40
    assert model.update(later).graphs.discounted is None
    trusting = model.update(trust=first["user"].unique().tolist()).graphs
    assert trusting.discounted is None
