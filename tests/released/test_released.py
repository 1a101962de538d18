"""Files that a release really wrote must open whole. `write.py` says how they were made."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import winnowrec as wr
from winnowrec.core.archive import read_archive
from winnowrec.training.checkpoints import FORMAT

RELEASE = Path(__file__).with_name("0.1.0")
STUDIED = ["popular", "bpr", "dcdsr", "ridge", "auto"]


def assert_same_lists(found, wanted):
    for column in ("user", "item", "rank", "source"):
        assert found[column].tolist() == wanted[column], column
    assert np.allclose(found["score"], wanted["score"], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("saved_again", [False, True], ids=["as written", "saved again"])
@pytest.mark.parametrize("name", ["auto", "dcdsr", "ridge"])
def test_a_model_gives_the_lists_that_it_gave(name, saved_again, tmp_path):
    then = json.loads((RELEASE / f"{name}.json").read_text())
    model = wr.load(RELEASE / f"{name}.winnow")
    if saved_again:
        model.save(tmp_path / "m")
        model = wr.load(tmp_path / "m")
    known, new = then["lists"]["known"], then["lists"]["new"]
    assert_same_lists(model.recommend(list(dict.fromkeys(known["user"])), k=5), known)
    request = {"history": {"new": then["history"]}, "friends": {"new": then["friends"]}}
    assert_same_lists(model.recommend(["new"], k=5, **request), new)
    assert {key: model.info[key] for key in then["info"]} == then["info"]


@pytest.mark.parametrize("name", ["auto", "dcdsr", "ridge"])
def test_a_model_can_be_updated_and_explains_its_scores(name):
    then = json.loads((RELEASE / f"{name}.json").read_text())
    model = wr.load(RELEASE / f"{name}.winnow")
    known = then["lists"]["known"]
    explained = model.explain(known["user"][0], known["item"][0])
    assert explained.score == pytest.approx(known["score"][0], rel=1e-4)
    grown = model.update(pd.DataFrame({"user": "new", "item": then["history"]}))
    listed = grown.recommend(["new"], k=5)
    assert listed["source"].tolist() != ["popular"] * 5
    assert len(set(listed["item"]) - set(then["history"])) == 5


@pytest.mark.parametrize("repeats", [0, 50])
def test_a_checkpoint_resumes(repeats, tmp_path):
    """The release merged later repeats away, so it wrote the same file with them as without."""
    events = pd.read_csv(RELEASE / "events.csv")
    events = pd.concat([events, events[:repeats].assign(timestamp=events["timestamp"].max())])
    folder = shutil.copytree(RELEASE / "dcdsr.checkpoints", tmp_path / "checkpoints")
    header, _ = read_archive(folder / "dcdsr-validation.winnow-stage", "checkpoint", FORMAT)
    data, rows = wr.Dataset(events, RELEASE / "social.csv"), []
    model = wr.DCDSR(dim=8, epochs=3)
    fitted = model.fit(data, checkpoint=folder, resume=True, callback=rows.append)
    assert (rows[0]["stage"], rows[0]["epoch"]) == ("validation", 2)
    assert fitted.info["history"][:1] == header["state"]["history"]
    # It goes on as the release's unbroken fit did, up to the random draws of an epoch.
    unbroken = json.loads((RELEASE / "dcdsr.json").read_text())["info"]["history"]
    assert rows[0]["loss"] == pytest.approx(unbroken[1]["loss"], rel=0.05)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = shutil.copytree(RELEASE / "study", tmp_path_factory.mktemp("released") / "study")
    return wr.run_study(RELEASE / "study.toml", out, stored_only=True)


@pytest.mark.parametrize("name", STUDIED)
def test_a_study_opens_with_its_results(study, name):
    def rows(table, columns):
        return table.loc[table["model"] == name, columns].reset_index(drop=True)

    scores = ["ndcg@10", "recall@10"]
    for found, wanted, columns in [
        (study.runs, pd.read_csv(RELEASE / "study/runs.csv"), [*scores, "validation", "users"]),
        (study.summary, pd.read_csv(RELEASE / "study/summary.csv"), ["mean", "sd", "seeds"]),
        (study.trials, pd.read_csv(RELEASE / "study/trials.csv"), ["trial", "validation"]),
        (study.per_user(), pd.read_parquet(RELEASE / "study/per_user.parquet"), scores),
    ]:
        pd.testing.assert_frame_equal(
            rows(found, columns), rows(wanted, columns), check_dtype=False
        )
    assert len(rows(study.runs, scores).dropna()) == 2
