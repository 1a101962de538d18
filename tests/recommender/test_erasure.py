"""A forgotten user stays forgotten, through updates, new fits and stale copies."""

import time

import numpy as np
import pandas as pd
import pytest

import winnowrec as wr

pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")

START, GONE = 1_700_000_000, "zebediah@example.org"
TIES = pd.DataFrame({"user": ["u0", "u1", GONE], "friend": ["u1", "u2", "u3"]})


def log(timed, start=START):
    random = np.random.default_rng(0)
    users = random.choice([*(f"u{n}" for n in range(20)), GONE], 300)
    rows = pd.DataFrame({"user": users, "item": [f"i{n}" for n in random.integers(40, size=300)]})
    return rows.assign(timestamp=start + 60 * np.arange(300)) if timed else rows.drop_duplicates()


def fit(rows, ties=None):
    return wr.model("itemknn", validation=0).fit(wr.Dataset(rows, ties))


def items_of(model, user):
    events = model.graphs.events.of_users(model.users.find([user]))
    return model.items.take(events.item).tolist()


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("alone", [True, False], ids=["their rows alone", "with others"])
def test_the_same_update_again_does_not_bring_a_user_back(timed, alone, tmp_path, caplog):
    rows = log(timed)
    day = rows[200:][rows["user"][200:] == GONE] if alone else rows[200:]
    fit(rows[:200]).update(day).forget(GONE).save(tmp_path / "m")
    assert b"zebediah" not in (tmp_path / "m").read_bytes()
    with caplog.at_level("INFO", "winnowrec"):
        again = wr.load(tmp_path / "m").update(day)
    assert GONE not in again.users.labels
    assert f"forgotten users: events {(day['user'] == GONE).sum()}," in caplog.text
    assert GONE not in again.update(rows).users.labels


@pytest.mark.parametrize("timed", [True, False])
def test_later_activity_is_a_new_users(timed):
    rows = log(timed)
    later = pd.DataFrame({"user": [GONE], "item": ["i1"], "timestamp": [START + 10**6]})
    table = pd.concat([rows, later]) if timed else later[["user", "item"]]
    assert items_of(fit(rows).forget(GONE).update(table), GONE) == ["i1"]


def test_rows_that_were_on_their_way_at_the_erasure_are_skipped():
    rows = log(True, int(time.time()) - 86_400)
    assert GONE not in fit(rows[:200]).forget(GONE).update(rows[200:]).users.labels


def test_ties_that_come_again_are_skipped_and_a_new_one_is_not():
    model = fit(log(True), TIES).forget(GONE)
    assert GONE not in model.update(social=TIES).users.labels
    assert GONE in model.update(social={GONE: ["u7"]}).users.labels


def test_an_id_that_a_spreadsheet_rewrote_stays_forgotten():
    rows = log(True).assign(user=lambda table: pd.factorize(table["user"])[0])
    again = fit(rows).forget(7).update(rows.assign(user=rows["user"].astype(str) + ".0"))
    assert again.users.find(["7"]) == -1


@pytest.mark.parametrize("timed", [True, False])
def test_a_fit_over_the_same_file_learns_nothing_from_a_forgotten_user(timed, cli, tmp_path):
    rows, (events, ties, model) = log(timed), (tmp_path / n for n in ("e.csv", "s.csv", "m"))
    rows.to_csv(events, index=False)
    TIES.to_csv(ties, index=False)
    command = "fit", events, "--social", ties, "--model=itemknn", "--validation=0", "--out", model
    assert cli(*command).status == 0
    assert cli("forget", model, "--user", GONE, "--item", "i3", "--out", model).status == 0
    for _ in range(2):
        assert "Skipped what was forgotten" in cli(*command).err
    assert b"zebediah" not in model.read_bytes()
    wanted = fit(rows[(rows["user"] != GONE) & (rows["item"] != "i3")], TIES[:2])
    pd.testing.assert_frame_equal(wr.load(model).recommend(), wanted.recommend())


@pytest.mark.parametrize("timed", [True, False])
def test_a_stale_copy_that_is_saved_back_keeps_the_erasure(timed, cli, tmp_path):
    fit(log(timed), TIES).save(path := tmp_path / "m")
    stale = wr.load(path).forget("u5")
    assert cli("forget", path, "--user", GONE, "--item", "i3", "--out", path).status == 0
    stale.save(path)
    model = wr.load(path).update(log(timed))
    assert not {GONE, "u5"} & set(model.users.labels)
    assert "i3" not in model.items.labels


def test_a_model_that_is_fitted_in_python_and_saved_over_keeps_only_later_rows(tmp_path):
    rows = log(True)
    fit(rows[:200]).forget(GONE).save(path := tmp_path / "m")
    fit(rows).save(path)
    later = rows[200:].query("user == @GONE")["item"]
    assert sorted(items_of(wr.load(path), GONE)) == sorted(later)


def test_where_the_items_are_the_users_nobody_follows_a_forgotten_one_again():
    random = np.random.default_rng(0)
    pairs = [(f"p{a}", f"p{b}") for a, b in random.integers(30, size=(400, 2)) if a != b]
    rows = pd.DataFrame(pairs, columns=["user", "item"]).drop_duplicates()
    again = fit(rows).forget("p7").update(rows)
    assert "p7" not in {*again.users.labels, *again.items.labels}
