"""Stored runs by other code are reported when asked for, and never taken for new ones."""

import logging
import sys
from pathlib import Path

import numpy as np
import pytest
import study_models

import winnowrec as wr
from winnowrec.study import identity, loading, run_study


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


def test_runs_are_found_after_the_defaults_and_the_reader_have_changed(study, monkeypatch):
    keys = study({"sweep": {"salt": [1, 5]}}, tuning={"trials": 4}, noise={"levels": [0, 0.1]})
    first = run_study(keys, "out")

    class Blurred(study_models.Blurred):
        __module__, __qualname__ = "study_models", "Blurred"
        search_space = {"blur": [7.0, 8.0]}
        salt: int = 5
        added: bool = True

    read = loading._read
    monkeypatch.setattr(study_models, "Blurred", Blurred)
    monkeypatch.setattr(
        loading,
        "_read",
        lambda *given: loading.Tables((d := read(*given).rows).select(np.arange(len(d)) > 9)),
    )
    opened = run_study(keys, "elsewhere", store="out/runs", stored_only=True)
    assert opened.runs.equals(first.runs) and opened.trials.equals(first.trials)


@pytest.mark.parametrize("change", ["file", "option", "setting", "setting dropped"])
def test_another_jobs_run_is_not_reported(study, made, change):
    keys = study({"settings": {"blur": 3}})
    run_study(keys, "out")
    if change == "file":
        made.events[1:].to_csv("events.csv", index=False)
    keys["data"] |= {"test_share": 0.3} if change == "option" else {}
    keys["models"][0] |= {
        "setting": {"settings": {"blur": 4}},
        "setting dropped": {"settings": {}},
    }.get(change, {})
    assert run_study(keys, "out", stored_only=True).tally() == "1 run: 1 not run"


@pytest.mark.parametrize("edited", ["own/model.py", "own/sizes.py", "far_helper.py", "unused.py"])
def test_an_edit_to_a_module_that_the_model_imports_fits_it_again(study, here, monkeypatch, edited):
    Path("own").mkdir()
    model = "import study_models\nfrom .sizes import SIZE\nclass Mine(study_models.Blurred): pass\n"
    Path("own/model.py").write_text(model)
    Path("own/sizes.py").write_text("SIZE = 1\ndef later():\n    import far_helper, numpy\n")
    for name in ("far_helper.py", "unused.py"):
        Path(name).touch()
    monkeypatch.syspath_prepend(here)
    keys = study({"name": "own.model:Mine"})
    try:
        run_study(keys, "out")
        Path(edited).write_text(Path(edited).read_text() + "EDITED = True\n")
        identity._outside_digests.cache_clear()  # as in a new process
        assert ("1 fitted" in run_study(keys, "out").tally()) == (edited != "unused.py")
    finally:
        for name in ("own", "own.model", "own.sizes"):
            sys.modules.pop(name, None)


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
