"""Files that a release really wrote must open whole. `write.py` says how they were made."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import winnowrec as wr
from winnowrec.core.archive import read_archive
from winnowrec.study import loading
from winnowrec.training.checkpoints import FORMAT

HERE = Path(__file__).parent
RELEASES = ["0.1.0", "0.2.0"]
each_model = pytest.mark.parametrize(
    "path", sorted(HERE.glob("*/*.winnow")), ids=lambda path: f"{path.parent.name} {path.stem}"
)


def assert_same_lists(found, wanted):
    for column in ("user", "item", "rank", "source"):
        assert found[column].tolist() == wanted[column], column
    assert np.allclose(found["score"], wanted["score"], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("saved_again", [False, True], ids=["as written", "saved again"])
@each_model
def test_a_model_gives_the_lists_that_it_gave(path, saved_again, tmp_path):
    then = json.loads(path.with_suffix(".json").read_text())
    model = wr.load(path)
    if saved_again:
        model.save(tmp_path / "m")
        model = wr.load(tmp_path / "m")
    known, new = then["lists"]["known"], then["lists"]["new"]
    assert_same_lists(model.recommend(list(dict.fromkeys(known["user"])), k=5), known)
    if cheap := then["lists"].get("cheap"):
        asked = list(dict.fromkeys(known["user"]))
        assert_same_lists(model.recommend(asked, k=5, where="price<20"), cheap)
    request = {"history": {"new": then["history"]}, "friends": {"new": then["friends"]}}
    assert_same_lists(model.recommend(["new"], k=5, **request), new)
    model.info.get("reading", {}).pop("roles", None)  # which the migration adds
    assert {key: model.info[key] for key in then["info"]} == then["info"]


@each_model
def test_a_model_can_be_updated_and_explains_its_scores(path):
    then = json.loads(path.with_suffix(".json").read_text())
    model = wr.load(path)
    known = then["lists"]["known"]
    explained = model.explain(known["user"][0], known["item"][0])
    assert explained.score == pytest.approx(known["score"][0], rel=1e-4)
    rows = pd.DataFrame({"user": "new", "item": then["history"]})
    if path.stem not in ("auto", "dcdsr", "ridge"):
        rows = rows.assign(rating=5, **{} if path.stem == "rated" else {"event": "purchase"})
    grown = model.update(rows)
    listed = grown.recommend(["new"], k=5)
    assert listed["source"].tolist() != ["popular"] * 5
    assert len(set(listed["item"]) - set(then["history"])) == 5


def test_what_was_forgotten_stays_so():
    before, after = (wr.load(HERE / f"0.2.0/{name}.winnow") for name in ("updated", "forgotten"))
    assert "newcomer" in after.users.labels.tolist()
    assert (len(after.users), len(after.items)) == (len(before.users) - 1, len(before.items) - 1)


def resumed(folder, events, tmp_path, **settings):
    """The epochs that a fit trains when it finds a release's checkpoints, and its model."""
    items = {"items": folder.parent / "items.csv"} if folder.stem == "shop" else {}
    data, rows = wr.Dataset(events, folder.parent / "social.csv", **items), []
    copy = shutil.copytree(folder, tmp_path / "checkpoints")
    model = wr.DCDSR(**{"dim": 8, "epochs": 3} | settings)
    return rows, model.fit(data, checkpoint=copy, resume=True, callback=rows.append)


def with_repeats(events):
    return pd.concat([events, events[:50].assign(timestamp=events["timestamp"].max())])


@pytest.mark.parametrize(
    ("name", "table", "change"),
    [
        ("0.1.0/dcdsr", "events.csv", pd.DataFrame.copy),
        ("0.1.0/dcdsr", "events.csv", with_repeats),  # That release merged them away.
        ("0.2.0/dcdsr", "events.csv", pd.DataFrame.copy),
        ("0.2.0/shop", "shop.csv", pd.DataFrame.copy),
    ],
)
def test_a_checkpoint_resumes(name, table, change, tmp_path):
    folder = HERE / f"{name}.checkpoints"
    header, _ = read_archive(folder / "dcdsr-validation.winnow-stage", "checkpoint", FORMAT)
    rows, fitted = resumed(folder, change(pd.read_csv(folder.parent / table)), tmp_path)
    assert (rows[0]["stage"], rows[0]["epoch"]) == ("validation", 2)
    assert fitted.info["history"][:1] == header["state"]["history"]
    if folder.stem == "dcdsr":
        # It goes on as the release's unbroken fit did, up to the random draws of an epoch.
        unbroken = json.loads(folder.with_suffix(".json").read_text())["info"]["history"]
        assert rows[0]["loss"] == pytest.approx(unbroken[1]["loss"], rel=0.05)


@pytest.mark.parametrize(
    ("name", "table", "change", "settings"),
    [
        ("0.1.0/dcdsr", "events.csv", lambda events: events[1:], {}),
        ("0.2.0/dcdsr", "events.csv", with_repeats, {}),
        ("0.2.0/dcdsr", "events.csv", pd.DataFrame.copy, {"layers": 1}),
        ("0.2.0/shop", "shop.csv", lambda events: events.replace({"rating": {4: 5}}), {}),
    ],
)
def test_a_checkpoint_of_another_fit_is_not_resumed(name, table, change, settings, tmp_path):
    folder = HERE / f"{name}.checkpoints"
    rows, _ = resumed(folder, change(pd.read_csv(folder.parent / table)), tmp_path, **settings)
    assert rows[0]["epoch"] == 1


def assert_same_results(study, folder):
    scores = ["ndcg@10", "recall@10"]
    for found, name, columns in [
        (study.runs, "runs.csv", [*scores, "validation", "users", "key"]),
        (study.summary, "summary.csv", ["mean", "sd", "seeds"]),
        (study.trials, "trials.csv", ["trial", "validation"]),
        (study.per_user(), "per_user.parquet", scores),
    ]:
        wanted = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(folder / name)
        columns = ["data", "model", *columns]
        pd.testing.assert_frame_equal(found[columns], wanted[columns], check_dtype=False)


@pytest.mark.parametrize("release", RELEASES)
def test_a_study_opens_with_its_results_however_the_data_is_now_read(
    release, tmp_path, monkeypatch
):
    def fewer(*given):
        data = read(*given).rows
        return loading.Tables(data.select(np.arange(len(data)) > 9))

    read = loading._read
    monkeypatch.setattr(loading, "_read", fewer)
    out = shutil.copytree(HERE / release / "study", tmp_path / "study")
    for _ in range(2):
        study = wr.run_study(HERE / release / "study.toml", out, stored_only=True)
        assert_same_results(study, HERE / release / "study")
        (out / "runs.csv").unlink()


@pytest.mark.parametrize("release", RELEASES)
def test_the_store_alone_gives_the_runs_on_data_that_is_read_as_before(release, tmp_path):
    store = shutil.copytree(HERE / release / "study/runs", tmp_path / "runs")
    study = wr.run_study(HERE / release / "study.toml", tmp_path, store=store, stored_only=True)
    wanted = pd.read_csv(HERE / release / "study/runs.csv")
    found, wanted = (t.query("data != 'ratings.csv'")["key"].tolist() for t in (study.runs, wanted))
    assert found == wanted
