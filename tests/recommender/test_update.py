import numpy as np
import pandas as pd
import pytest
from handmade import (
    assemble,
    by_user,
    communities,
    cooccurrence,
    dataset,
    dense_scores,
    every_part,
    spectral,
)

import winnowrec as wr
from winnowrec.core.errors import WinnowWarning
from winnowrec.data import synthetic
from winnowrec.recommender import Bias


@pytest.mark.parametrize("kind", [spectral, cooccurrence, "bpr", "lightgcn", "dcdsr"])
def test_new_users_items_and_ties_take_effect(kind):
    data = communities()
    if isinstance(kind, str):
        model = wr.model(kind, dim=8, epochs=15, validation=0).fit(data)
    else:
        model = assemble(data, [kind(data)])
    before = model.recommend()
    events = {"u0": ["d"], "u1": ["d"], "u2": ["d"], "n1": ["a", "b", "d"]}
    newer = model.update(events, {"n2": ["v0"]})
    found = newer.recommend(k=3)
    lists = by_user(found)
    assert lists["u4"][0] == "d"
    assert lists["n1"][0] == "c"
    assert "d" not in lists["u0"]
    assert newer.explain("u4", "d").score > newer.explain("v1", "d").score
    assert sorted(lists["n2"]) == ["x", "y", "z"]
    assert newer.recommend(history={"n3": ["d"]})["item"][0] in "abc"
    assert newer.info["updated"] == {"interactions": 6, "users": 2, "items": 1, "ties": 1}
    assert model.recommend().equals(before)


def test_known_rows_and_no_rows_change_nothing():
    model = every_part()
    pairs = model.graphs.seen.tocoo()
    known = pd.DataFrame({"user": model.users.take(pairs.row), "item": model.items.take(pairs.col)})
    for events in (known, known[:0], None):
        assert model.update(events).recommend().equals(model.recommend())


def test_every_kind_of_part_grows_and_survives_a_file(tmp_path):
    newer = every_part().update({"u1": ["new", "i9"], "n": ["new", "i2"]}, {"n": ["u3", "m"]})
    newer.save(tmp_path / "m")
    loaded = wr.load(tmp_path / "m")
    assert loaded.recommend().equals(newer.recommend())
    scores = loaded.scorer.scores(loaded.scorer.query(np.arange(32)))
    assert scores.shape == (32, 41)
    assert np.allclose(scores, dense_scores(loaded), atol=1e-3)


def test_popularity_is_counted_again():
    data = communities()
    model = assemble(data, [Bias(values=data.matrix.sum(axis=0))])
    newer = model.update({f"n{n}": ["d"] for n in range(7)})
    assert newer.recommend("u0", 1)[["item", "score"]].to_numpy().tolist() == [["d", 7]]


@pytest.mark.parametrize("directed", [False, True])
def test_ties_keep_the_direction_of_the_fit(directed):
    data = dataset({"u1": "a b", "u2": "b c", "u3": "a"}, ["u1 u2"], directed=directed)
    newer = assemble(data, [cooccurrence(data)]).update(social={"u3": ["u1", "u3"]})
    wanted = [[0, 1, 0], [0, 0, 0], [1, 0, 0]] if directed else [[0, 1, 1], [1, 0, 0], [1, 0, 0]]
    assert newer.graphs.social.toarray().tolist() == wanted


def test_an_island_of_new_users_and_items_is_harmless():
    newer = every_part().update({"n": ["p", "q"], "m": ["p"]})
    found = newer.recommend(["n", "m"], 100)
    assert len(found) == 40 + 41 and np.isfinite(found["score"]).all()


def test_many_updates_improve_the_lists_and_advise_a_refit():
    made = synthetic(300, 200, 8000, 600, noise=0)
    train, test = wr.Dataset(made.events).split(0.2)
    events = train.to_frame().sample(frac=1, random_state=0)
    half = len(events) // 2
    start = wr.Dataset(events[:half])
    model = first = assemble(start, [spectral(start, 12)])
    with pytest.warns(WinnowWarning, match="Fit it again"):
        for rows in np.array_split(np.arange(half, len(events)), 20):
            model = model.update(events.iloc[rows])
    refit = assemble(train, [spectral(train, 12)])
    stale, kept_up, best = (wr.evaluate(m, test, 20)["ndcg@20"] for m in (first, model, refit))
    assert stale < kept_up > 0.9 * best
    assert np.abs(model.scorer.item_vectors).max() < 3 * np.abs(first.scorer.item_vectors).max()


@pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")
def test_impressions_in_an_update_do_not_age_the_other_events():
    def log(count, start, event):
        at = np.arange(count)
        return pd.DataFrame(
            {"user": at % 23, "item": at % 31, "timestamp": start + 60 * at, "event": event}
        )

    model = wr.Ridge(validation=0).fit(log(300, 1_700_000_000, "buy"))
    bought, shown = log(30, 1_700_100_000, "buy"), log(600, 1_700_090_001, "impression")
    ages = [
        model.update(rows).graphs.scales.age(model.graphs.events)
        for rows in (bought, pd.concat([bought, shown]))
    ]
    assert ages[0].min() == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(ages[1], ages[0], atol=0.3)
