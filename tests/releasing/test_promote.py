import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from timed import shop_log, trending

import winnowrec as wr
from winnowrec.evaluation import compare
from winnowrec.recommender import Bias

LOG = shop_log(3300).assign(time=lambda log: 1_700_000_000 + 600 * log.index)
YESTERDAY, TODAY, TOMORROW = LOG[:2900], LOG[:3000], LOG[3000:]


def model(log):
    return trending(log, defend=False)


def failed(result):
    return {check.name for check in result.checks if not check.passed}


def shuffled(column):
    return TODAY.assign(**{column: np.random.default_rng(0).permutation(TODAY[column])})


def stock(when, **available):
    pd.DataFrame(available.items(), columns=["item", "available"]).to_csv("s.csv", index=False)
    os.utime("s.csv", (when, when))
    return {"items": "s.csv", "items_mode": "changes"}


def retired(path="live"):
    found = wr.load(path)
    return set(found.items.labels[found.catalogue.unavailable(found.items)])


@pytest.fixture(autouse=True)
def _live(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert wr.promote(model(YESTERDAY), "live")


@pytest.mark.parametrize(
    ("export", "check"),
    [
        (TODAY[:300], "size"),
        (TODAY[-1500:], "size"),
        (TODAY[:2650], "age"),
        (TODAY.drop(columns="time"), "age"),
        (TODAY.drop(range(1000, 1400)), "rows"),
        (TODAY.assign(user="x" + TODAY["user"]), "rows"),
        (shuffled("item"), "rows"),
        (shuffled("time"), "rows"),
    ],
)
def test_a_broken_export_is_refused_and_nothing_changes(cli, export, check):
    wr.fit(export, model="popular", validation=0, defend=False).save("new")
    before, done = Path("live").read_bytes(), cli("promote", "new", "live")
    assert done.status == 3 and f"FAILED  {check}" in done.out
    assert Path("live").read_bytes() == before and not Path("live.previous").exists()
    assert cli("promote", "new", "live", "--force").status == 0
    assert len(wr.load("live").graphs.events) == len(export)


def test_a_moving_window_passes_but_an_export_that_stood_still_does_not():
    model(LOG[:2000]).update(LOG[2000:2900]).save("live")
    assert failed(wr.promote(model(LOG[:2000]), "live")) == {"age"}
    assert wr.promote(model(LOG[1000:2850]), "live")


def test_a_worse_model_is_refused_on_test_rows_or_by_its_validation():
    new = model(TODAY)
    old_items = Bias(values=-np.arange(len(new.items), dtype=np.float32))
    bad = replace(new, scorer=new.scorer.with_parts([old_items]))
    assert "accuracy" in failed(wr.promote(bad, "live", test=TOMORROW))
    assert "accuracy" in failed(wr.promote(model(TODAY[:100]), "live", test=TOMORROW))
    assert wr.promote(new, "live", test=TOMORROW)

    def validated(score, popular, users):
        measured = {"score": score, "popular": popular, "users": users}
        return replace(new, info=new.info | {"validation": measured})

    validated(0.2, 0.1, 2000).save("live")
    assert failed(wr.promote(validated(0.25, 0.25, 2000), "live")) == {"accuracy"}
    assert wr.promote(validated(0.1, 0.05, 2000), "live")  # a harder period
    assert wr.promote(validated(0.05, 0.05, 5), "live")  # too few users to tell


def test_empty_lists_and_a_lost_items_table_are_refused():
    gone = pd.DataFrame({"item": TODAY["item"].unique()[3:], "available": False})
    assert failed(wr.promote(model(TODAY).update(items=gone), "live")) == {"lists"}
    model(YESTERDAY).update(items={"item": ["i2"], "genre": ["tea"]}).save("live")
    assert failed(wr.promote(model(TODAY), "live")) == {"items table"}


def test_rollback_goes_back_once_even_after_a_job_ran_twice(cli):
    before = wr.load("live").recommend()
    model(TODAY).save("new")
    Path("live").chmod(0o640)
    assert [cli("promote", "new", "live").status for _ in range(2)] == [0, 0]
    assert not wr.load("live").recommend().equals(before)
    assert cli("rollback", "live").status == 0
    assert wr.load("live").recommend().equals(before)
    assert Path("live").stat().st_mode & 0o777 == 0o640
    assert "no earlier model" in cli("rollback", "live").err
    assert cli("promote", "live", "live").status == 2


def test_erasures_last_and_reach_the_kept_model():
    wr.load("live").forget(user="u1").save("live")
    assert wr.promote(model(YESTERDAY[5:]), "live")
    wr.load("live").forget(user="u2", item="i30").save("live")
    for found in (wr.load("live"), wr.load("live.previous"), wr.rollback("live")):
        assert (found.users.find(["u1", "u2"]) < 0).all() and found.items.find(["i30"]) < 0


def test_the_latest_word_on_each_items_stock_holds():
    model(YESTERDAY).update(**stock(100, i30=False, i31=True, i32=True)).save("live")
    new = model(TODAY).update(**stock(200, i30=True, i31=False, i32=True))
    wr.load("live").update(**stock(300, i32=False)).save("live")
    assert wr.promote(new, "live") and retired() == {"i31", "i32"}
    wr.load("live").update(**stock(400, i32=True, unheard_of=False)).save("live")
    wr.rollback("live")
    assert retired() == {"i31", "unheard_of"}
    assert "i31" not in set(wr.load("live").recommend(k=50)["item"])


def test_a_damaged_live_file_is_replaced_only_on_request():
    assert wr.promote(model(TODAY), "live")
    Path("live").write_bytes(b"half")
    with pytest.raises(wr.ModelFileError, match="--force"):
        wr.promote(model(TODAY), "live")
    with pytest.warns(wr.WinnowWarning, match="damaged"):
        assert len(wr.rollback("live").graphs.events) == len(YESTERDAY)


def test_consecutive_models_are_compared_on_the_rows_that_neither_has_seen():
    models, test = [model(TODAY), model(LOG[:2500])], wr.Dataset(LOG[2900:])
    found = compare(*(wr.evaluate(one, test, 5) for one in models), "recall@5").iloc[0]
    bought = LOG[LOG["event"] == "purchase"]
    had = set(zip(*bought.loc[:2999, ["user", "item"]].to_numpy().T, strict=True))
    rows = bought.loc[3000:][bought.loc[3000:, "item"].isin(TODAY["item"])]
    rows = rows[[pair not in had for pair in zip(rows["user"], rows["item"], strict=True)]]
    wanted = rows.groupby("user")["item"].agg(set)
    with pytest.warns(wr.WinnowWarning, match="are new"):
        lists = [one.recommend(wanted.index, 5).groupby("user")["item"].agg(set) for one in models]
    recall = [np.mean([len(own[u] & w) / len(w) for u, w in wanted.items()]) for own in lists]
    assert found["users"] == len(wanted)
    assert found["difference"] == pytest.approx(recall[0] - recall[1]) and found["low"] > 0
