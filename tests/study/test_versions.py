"""Stored runs by other code are reported when asked for, and never taken for new ones."""

import logging
from pathlib import Path

import pytest
import study_models

import winnowrec as wr
from winnowrec.study import identity, run_study
from winnowrec.study.loading import DatasetLoader
from winnowrec.study.spec import DataEntry


def test_runs_by_other_code_are_marked_and_fitted_again(study, monkeypatch, caplog):
    keys = study({"name": "popular"})
    with monkeypatch.context() as earlier:
        earlier.setattr(identity, "_own_digest", lambda: "earlier")
        first = run_study(keys, "out")
    opened = run_study(keys, "out", stored_only=True)
    assert opened.tally() == "1 run: 1 from the store (1 by another version of the code)"
    assert opened.runs.equals(first.runs)
    assert "+earlier" in Path("out/report.html").read_text()
    with caplog.at_level(logging.INFO, "winnowrec"):
        assert run_study(keys, "out").tally() == "1 run: 1 fitted"
    assert "--stored-only" in caplog.text
    assert run_study(keys, "out", stored_only=True).tally() == "1 run: 1 from the store"
    assert len(list(Path("out/runs").glob("*.run"))) == 2


def test_an_outside_model_has_the_settings_that_the_release_gave_it():
    found = identity.released_identity(study_models.Blurred(blur=3))
    own = study_models.Blurred(blur=3).model_dump(include={"blur", "salt", "trouble"})
    assert found["settings"] == {"validation": 0.1, "validation_by": "user", "seed": 0, **own}
    assert identity.released_identity(wr.Popular(defend=False)) is None


def test_the_release_saw_bare_likes(made, here):
    likes = made.events.assign(rating=5)
    others = likes[:300].assign(timestamp=likes["timestamp"].max()), likes[:9].assign(user="cross")
    likes.to_csv("likes.csv", index=False)
    with Path("all.csv").open("w") as file:
        likes.to_csv(file, index=False)
        others[0].to_csv(file, index=False, header=False)
        others[1].assign(rating=1).to_csv(file, index=False, header=False)
    entry = DataEntry(events="all.csv", min_rating=4, split_by="user")
    train, _ = DatasetLoader([entry], here, None).released.split("all.csv", 0)
    assert train.fingerprint() == wr.Dataset("likes.csv").split(by="user")[0].fingerprint()


@pytest.mark.parametrize("split", ["random", "time"])
@pytest.mark.parametrize("given", [False, True], ids=["split here", "given"])
def test_validation_follows_the_test_split(study, split, given):
    data = {"events": "events.csv", "split_by": split}
    if given:
        for name, part in zip("ab", wr.Dataset("events.csv").split(by=split), strict=True):
            part.to_frame().to_csv(f"{name}.csv", index=False)
        data = {"events": "a.csv", "test": "b.csv"}
    keys = {"data": data, "noise": {"levels": 0.1}}
    results = run_study(study({"name": "popular"}, **keys), "out")
    train, test = wr.Dataset("events.csv").split(by=split)
    noisy = wr.inject_noise(train, "uniform", 0.1, seed=0, avoid=[test]).data
    plain = wr.Popular(validation_by="user" if split == "random" else "time").fit(noisy)
    assert results.runs["validation"][0] == plain.info["validation"]["score"]
    assert ("at random" in results.datasets[0].validation) == (split == "random")
