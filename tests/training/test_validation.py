"""What is held out gives nothing away, and one weight for each event reaches everything."""

import numpy as np
import pandas as pd
import pytest

import winnowrec as wr
from winnowrec.models.auto.blend import Slot
from winnowrec.models.auto.choice import Period
from winnowrec.models.auto.examples import examples
from winnowrec.models.auto.members import POPULARITY, counted_members
from winnowrec.training import Fold, Run

USERS, ITEMS, EACH = 150, 400, 12
KINDS = {
    "pairs": [{}],
    "repeats": [{}, {}],
    "types": [{"event": "view"}, {"event": "purchase"}],
    "both": [{"event": kind} for kind in ("impression", "cart", "purchase", "purchase", "view")],
}


def random_log(kind, column):
    """Random pairs. All the rows of a pair share one moment, so none of them foretells another."""
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame({"user": np.repeat(np.arange(USERS), EACH)})
    pairs["item"] = rng.integers(ITEMS, size=len(pairs))
    if column:
        pairs[column] = 1_700_000_000 + rng.permutation(len(pairs))
    return pd.concat([pairs.assign(**cells) for cells in KINDS[kind]])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("column", "by"),
    [
        (None, "user"),
        (None, "random"),
        ("place", "order"),
        ("place", "user"),
        ("timestamp", "time"),
        ("timestamp", "order"),
        ("timestamp", "random"),
    ],
)
def test_data_with_no_signal_validates_at_chance(kind, column, by):
    """A random list scores about 0.02 here, and the best of a few lists twice that."""
    model = wr.Auto(budget=1e-6, validation_by=by, defend=False)
    data = wr.Dataset(random_log(kind, column), order_col="place" if column == "place" else None)
    assert model.fit(data).info["validation"]["score"] < 0.06


def test_viewed_items_are_not_buried_where_validation_cannot_judge_them():
    events = random_log("types", None)
    carts = pd.DataFrame({"user": range(USERS), "item": range(USERS), "event": "cart"})
    data = wr.Dataset(pd.concat([events[events["user"] != events["item"]], carts]))
    fitted = wr.Auto(budget=1e-6, defend=False).fit(data)
    assert "say nothing of viewed items" in " ".join(fitted.info["notes"])
    lists = fitted.recommend(k=1)
    assert (lists["user"] == lists["item"]).mean() > 0.9


def test_an_events_weight_reaches_the_models_the_blend_and_the_validation(small_data):
    halved = np.where(small_data.events.user % 2, 0.5, 1).astype(np.float32)
    plain = Fold.split(small_data, 0.1, "time")
    fold = Fold.whole(small_data, weights=halved).hold_out(0.1, "time")
    for some in (fold, fold.earlier()):
        assert np.array_equal(some.weighted.data, 1 - some.matrix.nonzero()[0] % 2 / 2)
    parts, share = wr.Ridge().learn(plain, Run()).parts, 1 - fold.validation.users % 2 / 2
    share /= np.mean(1 - fold.held.nonzero()[0] % 2 / 2)  # A hit is worth one on average.
    assert not np.array_equal(wr.Ridge().learn(fold, Run()).parts[0].items, parts[0].items)
    scores, evidence = [], []
    for some in (plain, fold):
        period = Period(some, counted_members(some, Run()))
        slots = [Slot(POPULARITY, 0, period.slots()[0].terms)]
        scores.append(some.validation.per_user(parts))
        found = examples(some.validation, period.members, slots, period.features, [])
        evidence.append(found.evidence.square())
    assert scores[0].any()
    np.testing.assert_allclose(scores[1], scores[0] * share, rtol=1e-5)
    np.testing.assert_allclose(evidence[1], evidence[0].numpy() * share, rtol=1e-5)
