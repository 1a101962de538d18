"""The blend for the next event: what it learns from, and where it serves."""

import numpy as np
import pandas as pd
import pytest

import winnowrec as wr
from winnowrec.live import Live
from winnowrec.recommender.parts import Transitions, TwoSteps
from winnowrec.training import Fold
from winnowrec.training.next_events import cuts

pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")
START, ITEMS = 1_700_000_000, 60


def visits(users, count):
    """Each visit is three items in a row from a ring, and starts in the user's own third."""
    rng = np.random.default_rng(0)
    user = rng.permutation(count) % users
    first = user % 3 * 20 + rng.integers(20, size=count)
    rows = [
        (f"u{user[n]}", (first[n] + step) % ITEMS, START + 600 * n + 60 * step)
        for n in range(count)
        for step in range(3)
    ]
    return pd.DataFrame(rows, columns=["user", "item", "timestamp"])


def share_of_next_items(model):
    """Of the histories of two items in a row, the share whose list starts with the third."""
    history = {f"v{n}": [n, (n + 1) % ITEMS] for n in range(ITEMS)}
    lists = model.recommend(history=history, k=1)
    return (lists["item"] == (lists["user"].str[1:].astype(int) + 2) % ITEMS).mean()


@pytest.fixture(scope="module")
def model():
    return wr.Auto(budget=1e-6, denoise=False).fit(visits(500, 1500))


def test_an_example_holds_only_what_came_before_its_moment():
    table = visits(40, 300)
    data = wr.Dataset(table)
    fold, seen = Fold.split(data, 0.2, "time"), 0
    for cut, examples in cuts(fold):
        query = examples.before
        for row, user in enumerate(data.users.take(query.known)):
            own = table[table["user"] == user].reset_index()
            times = np.sort(query.events.of_users(np.array([row])).time)
            following, seen = own.iloc[len(times)], seen + 1
            assert len(times) and times.tolist() == own["timestamp"][: len(times)].tolist()
            held = set(data.items.take(examples.held[[row]].indices))
            assert following["item"] in held and held <= set(own["item"][len(times) :])
            assert fold.events.time.max() <= cut.events.time.max() < following["timestamp"]
    assert seen > 150


def test_a_history_gets_the_next_item_and_the_note_says_so(model):
    assert share_of_next_items(model) > 0.95
    assert "a second blend predicts the next one" in " ".join(model.info["notes"])


def test_times_do_not_hide_the_order_of_sessions():
    """Every session of the latest period is a stranger, so no known user can be validated."""
    assert share_of_next_items(wr.Auto(budget=1e-6).fit(visits(400, 400))) > 0.95


def test_the_second_blend_lasts_through_a_file_an_update_and_forgetting(model, tmp_path):
    model.save(tmp_path / "m")
    loaded, history = wr.load(tmp_path / "m"), {"v": [3, 4]}
    assert loaded.recommend(history=history).equals(model.recommend(history=history))
    rows = pd.DataFrame({"user": ["u1", "new"], "item": [99, 99], "timestamp": START + 10**6})
    changed = loaded.update(rows).forget(users=["u2"])
    assert changed.scorer.for_fresh is not changed.scorer and share_of_next_items(changed) > 0.95
    assert all(len(part.scale) == ITEMS + 1 for part in changed.scorer.for_fresh.parts)


def test_a_live_model_serves_stored_users_by_the_second_blend(model):
    users = np.arange(20)
    live, fresh = Live(model).model.scorer, model.scorer.for_fresh
    expected = fresh.scores(fresh.query(users))
    np.testing.assert_allclose(live.scores(live.query(users))[:, :ITEMS], expected, atol=1e-3)
    assert not np.allclose(model.scorer.scores(fresh.query(users)), expected, atol=1e-2)


def test_two_steps_are_the_square_of_one():
    fold = Fold.whole(wr.Dataset(visits(300, 300)))
    step = Transitions.of(fold.events, fold.scales).links.toarray()
    plain = np.linalg.matrix_power(step / step.sum(axis=1, keepdims=True), 2) * (1 - np.eye(ITEMS))
    found = TwoSteps.of(fold.events, fold.scales).links.toarray()
    np.testing.assert_allclose(found, plain, atol=1e-3)
