import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from timed import shop_log, trending

import winnowrec as wr
from winnowrec.store import clicks, opened, schema
from winnowrec.store.rows import Row, Served, StoreError, key_of

LOG = shop_log(900)
NOW = 1_800_000_000.0


def rows_of(log):
    return [Row(user, item, NOW, float(time), event) for user, item, event, time in log.to_numpy()]


def everything(store):
    return [Row(*row) for row in store.read(0, store.state().last)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events.db"


@pytest.fixture
def store(path):
    with opened(path, create=True) as store:
        yield store


def test_ids_stay_text_and_the_files_are_private(store, tmp_path):
    rows = [Row(text, text, NOW) for text in ("007", "7", "1e3", "NULL", "'; DROP --", "é\n😀")]
    store.append(rows)
    assert everything(store) == rows
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}


def test_an_id_counts_once_for_each_user(store):
    ann, bo = (Row(user, "dune", NOW, key=key_of(user, 1)) for user in ("ann", "bo"))
    assert store.append([ann, ann, bo])[1] == [ann, None, bo]
    assert store.append([bo])[1] == [None] and everything(store) == [ann, bo]


def test_a_full_disk_keeps_none_of_a_batch(store):
    store.append([Row("ann", "dune", NOW)])
    with store.database.transaction() as connection:  # The pool holds this one connection.
        connection.exec_driver_sql("PRAGMA max_page_count = 20")
    with pytest.raises(StoreError, match="disk is full") as refusal:
        store.append([Row("secret" * 100, "dune", NOW)] * 500)
    assert len(everything(store)) == store.state().last == 1 and "secret" not in str(refusal.value)


@pytest.mark.parametrize("number", range(1, len(schema.MIGRATIONS) + 2))
def test_a_store_of_each_format_opens(path, number):
    """A server wrote the first, and each later one is that store as it was then migrated."""
    shutil.copyfile(Path(__file__).with_name(f"format-{number}.db"), path)
    with opened(path) as store:
        rows = everything(store)
        assert [(row.user, row.event, row.place) for row in rows] == [
            ("007", "view", None),
            ("u1", "purchase", 2),
            ("u1", "ignored", None),
        ]
        assert (rows[0].item, rows[0].time, rows[0].rating) == ("é", 1711359000, 4.5)
        assert store.append([Row("007", "é", NOW, key=key_of("007", "first"))])[1] == [None]
        assert [(m["lists"], m["places"]) for m in clicks.by_model(store)] == [(1, {2: 1})]
        assert store.erased()["forgotten_items"] == ["i3"]
        with opened(path.with_name("new.db"), create=True):
            pass
    # An added column is spaced differently.
    tables = "SELECT name, replace(replace(replace(sql, ' ', ''), char(9), ''), char(10), '')"
    tables += " FROM sqlite_master ORDER BY name"
    with (
        closing(sqlite3.connect(path)) as old,
        closing(sqlite3.connect(path.with_name("new.db"))) as new,
    ):
        assert old.execute(tables).fetchall() == new.execute(tables).fetchall(), "add a migration"


def test_migrations_run_once_and_wholly_or_not_at_all(store, path, monkeypatch):
    def step(text):
        return lambda connection: connection.exec_driver_sql(text)

    store.append([Row("ann", "dune", NOW)])
    add = step("ALTER TABLE winnowrec_events ADD COLUMN more TEXT")
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, add, step("nonsense")])
    with pytest.raises(StoreError, match="syntax"), opened(path):
        pass
    schema.MIGRATIONS.pop()
    for _ in range(2):
        with opened(path) as migrated:
            assert len(everything(migrated)) == 1
    schema.MIGRATIONS.pop()
    with pytest.raises(StoreError, match="newer winnowrec"), opened(path):
        pass


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@127.0.0.1:1/shop",
        "postgresql://127.0.0.1:1/shop?password=hunter2",
        "postgresql://ann:x@hunter2@127.0.0.1:1/shop",
        "postgresql://ann:hunter2/shop",
        "postgresql:/ann:hunter2@127.0.0.1:1/shop",
        "mysql://ann:hunter2@127.0.0.1:1/shop",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_no_message_holds_a_password(url, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trending(LOG).save("m")
    result = cli("update", "m", "--store", url, "--out", "m")
    assert result.status == 2 and "hunter2" not in result.err + result.out


def test_a_wrong_path_is_refused_and_nothing_is_made(cli, tmp_path):
    trending(LOG).save(model := tmp_path / "m")
    before = model.read_bytes()
    assert "no store" in cli("update", model, "--store", tmp_path / "typo", "--out", model).err
    assert "not a database" in cli("serve", model, "--store", model).err
    assert [file.name for file in tmp_path.iterdir()] == ["m"] and model.read_bytes() == before


def test_each_event_is_taken_once(store, path, cli, tmp_path):
    trending(LOG[:800]).save(model := tmp_path / "m")
    for rows in (LOG[800:850], LOG[850:], LOG[:0]):
        store.append(rows_of(rows))
        assert cli("update", model, "--store", path, "--out", model).status == 0
    wanted = trending(LOG[:800]).update(LOG[800:]).recommend(LOG["user"][-20:])
    assert wr.load(model).recommend(LOG["user"][-20:]).equals(wanted)
    assert len(wr.load(model).graphs.events) == len(LOG)
    assert str(tmp_path).encode() not in model.read_bytes()


def test_a_fit_joins_the_store_to_a_file_that_overlaps_it(store, path, cli, tmp_path):
    LOG[:850].to_csv(file := tmp_path / "log.csv", index=False)
    store.append([*rows_of(LOG[800:]), Row("new", "novel", NOW)])
    assert (
        cli("fit", file, "--store", path, "--model", "popular", "--out", tmp_path / "m").status == 0
    )
    for model in (wr.load(tmp_path / "m"), wr.fit(file, store=path, model="popular")):
        assert len(model.graphs.events) == len(model.update(store=path).graphs.events) == 901
    store.append([Row("new", "novel", NOW + 1)])
    assert len(model.update(store=path).graphs.events) == 902


def test_a_type_that_the_model_lacks_is_skipped_with_a_warning(store, path):
    store.append([Row("ann", "i1", NOW, event="poke"), Row("bo", "i1", NOW, event="cart")])
    with pytest.warns(wr.WinnowWarning, match="poke"):
        assert trending(LOG).update(store=path).users.find(["ann", "bo"]).clip(max=0).tolist() == [
            -1,
            0,
        ]


def test_forgetting_leaves_no_trace_and_lasts(store, path, cli, tmp_path):
    trending(LOG).save(model := tmp_path / "m")
    store.note(
        [Served("a", NOW, "/recommend", "v", None, False, u, 0, '["i2", "gone"]') for u in ["u2"]]
    )
    store.note([Served("b", NOW, "/recommend", "v", None, False, "mallory", 0, "[]")])
    store.append([Row("mallory", "i1", NOW), Row("u2", "gone", NOW), Row("u2", "i1", NOW)])
    gone = "--user", "mallory", "--user", "u1", "--item", "gone"
    assert cli("forget", model, *gone, "--store", path, "--out", model).status == 0
    assert everything(store) == [Row("u2", "i1", NOW)]
    assert not any(b"mallory" in file.read_bytes() for file in tmp_path.iterdir())
    assert store.append([Row("u2", "gone", NOW, list="a")])[1][0].place is None
    for other in (trending(LOG).update(store=path), wr.fit(LOG, store=path, model="popular")):
        assert (other.users.find(["u1"])[0], other.items.find(["gone"])[0]) == (-1, -1)


def test_only_old_rows_that_a_model_has_are_dropped_and_never_silently(store, path):
    store.append([Row("u1", f"n{day}", NOW + day) for day in range(6)])
    assert store.drop_events(NOW + 5, until=2) and not store.drop_events(NOW + 5, until=2)
    assert store.drop_events(NOW + 3, until=6) and len(everything(store)) == 3
    with pytest.warns(wr.WinnowWarning, match="dropped its events up to number 3"):
        trending(LOG).update(store=path)


def test_after_a_restore_new_events_pass_what_a_model_took(store):
    assert store.append([Row("ann", "dune", NOW)], floor=50)[0] == 50
    assert len(store.read(50, store.state().last)) == 1


def test_a_trials_interval_holds_although_users_differ():
    """Some users see and click far more than others, so one over clicks would be too narrow."""
    random, held = np.random.default_rng(0), 0

    def side(lift):
        lists = random.geometric(0.05, 150)
        return np.stack([lists, random.binomial(lists, random.beta(1, 4, 150) * lift)], 1)

    for _ in range(300):
        found = clicks.compared(side(0.5), side(1))
        held += found["low"] < 0.1 < found["high"]
    assert 0.91 < held / 300 < 0.98
    assert clicks.compared(side(1)[:5], side(1))["low"] is None


def test_sqlalchemy_is_imported_only_for_a_store_and_torch_never():
    code = (
        "import sys, winnowrec.server.running; assert not {'sqlalchemy', 'torch'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
