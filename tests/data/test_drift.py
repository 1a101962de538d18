from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from winnowrec.data import synthetic
from winnowrec.data.datasets.communities import Communities


def test_the_default_events_are_those_of_the_release():
    released = pd.read_csv(Path(__file__).parents[1] / "released/0.1.0/events.csv")
    events, *rest = synthetic(users=120, items=100, interactions=1500, ties=500)
    assert events.to_numpy().tolist() == released.to_numpy().tolist()
    assert len(rest) == 5


@pytest.mark.parametrize("drift", [False, True])
def test_with_drift_the_latest_bestsellers_predict_the_next_ones(drift):
    events = synthetic(600, 500, 12_000, 0, drift=drift).events
    past, future = events[:10_800], events[10_800:]

    def share(rows):
        return future["item"].isin(rows["item"].value_counts().index[:20]).mean()

    assert len(events.drop_duplicates(["user", "item"])) == 12_000
    assert (share(past[-600:]) > 1.5 * share(past)) == drift
    assert ((~future["user"].isin(past["user"])).mean() > 0.05) == drift


@pytest.mark.parametrize("sizes", [(2, 2, 2, 0), (5, 40, 100, 5), (100, 3, 150, 20)])
def test_drifting_sizes_are_exact_even_when_dense(sizes):
    assert len(synthetic(*sizes, drift=True).events.drop_duplicates(["user", "item"])) == sizes[2]


def test_the_chance_of_an_item_is_how_often_it_is_drawn():
    rng, tastes = np.random.default_rng(0), np.array([[1, 2, 1, 4]])
    shelves = Communities(rng.lognormal(size=12), 4, rng)
    drawn = np.bincount(shelves.draw(tastes, np.zeros(100_000, int))) / 100_000
    assert shelves.chance(tastes, np.zeros(12, int), np.arange(12)) == pytest.approx(
        drawn, abs=0.005
    )


def test_the_catalogues_categories_follow_the_tastes():
    made = synthetic(400, 300, 8000, 0)
    assert made.items["item"].is_unique
    rows = made.events.merge(made.items)
    assert len(rows) == 8000
    favourite = rows.groupby(["user", "category"]).size().groupby("user").max().sum() / len(rows)
    assert favourite > 2.5 / made.items["category"].nunique()
