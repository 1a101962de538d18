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
