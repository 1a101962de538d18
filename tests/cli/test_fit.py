import json
import os
import signal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from literal import all_scores, events

import winnowrec as wr
from winnowrec.training.loop.trainer import Trainer

QUICK = ["--model", "lightgcn", "--set", "dim=8", "--set", "epochs=3"]


@pytest.fixture
def fit(cli, small_files, tmp_path, monkeypatch):
    """Fit the small events, in an empty folder, to the file `model`."""
    monkeypatch.chdir(tmp_path)
    return lambda *flags: cli("fit", small_files / "events.csv", "--out", "model", *flags)


def test_the_command_fits_what_python_fits(fit, small_files, tmp_path):
    done = fit(*QUICK, "--seed", 3, "--history-out", "history.csv")
    fitted, wanted = (
        wr.load("model"),
        wr.LightGCN(dim=8, epochs=3).fit(small_files / "events.csv", seed=3),
    )
    assert done.status == 0
    assert np.array_equal(all_scores(fitted), all_scores(wanted))
    measured = fitted.info["validation"]
    assert f"{measured['score']:.4f}, against {measured['popular_lately']:.4f} for pop" in done.out
    assert f"{measured['popular']:.4f} for popularity" in done.out
    assert f"Epochs: {fitted.info['settings']['epochs']}, the best of 3" in done.out
    assert "2,400 interactions" in done.err
    assert "Warning" not in done.err
    pd.testing.assert_frame_equal(pd.read_csv("history.csv"), wanted.history, check_dtype=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["history.csv", "model"]


def test_auto_is_the_default_and_its_notes_are_shown(fit):
    done = fit("--budget", 2)
    info = wr.load("model").info
    assert (done.status, info["model"], info["settings"]["budget"]) == (0, "auto", 2)
    assert info["notes"]
    assert all(line in done.out for line in info["notes"])


def test_items_trust_and_defend_reach_the_model(fit, tmp_path, monkeypatch):
    def flag_two(events, social, trusted):
        flagged = (np.arange(len(trusted)) < 2) & ~trusted
        return SimpleNamespace(flagged=flagged, groups=[], weights=None)

    monkeypatch.setattr("winnowrec.training.defence.assess", flag_two)
    (tmp_path / "items.csv").write_text("item,brand\nitem-0001,acme\nbrand-new,bolt\n")
    (tmp_path / "trusted.txt").write_text("user-0001\n")
    for flags, wanted in (([], 2), (["--trust", "trusted.txt"], 1), (["--no-defend"], 0)):
        assert fit("--model", "popular", "--items", "items.csv", *flags).status == 0
        model = wr.load("model")
        assert (model.info["discounted"] or {"accounts": 0})["accounts"] == wanted
    assert model.recommend("user-0001", where="brand=bolt")["item"].tolist() == ["brand-new"]


def test_no_metric_is_claimed_without_validation(fit):
    done = fit(*QUICK, "--validation", 0)
    assert "accuracy was not measured" in done.out
    assert "Epochs: 3." in done.out
    assert "ndcg" not in done.out + done.err


def test_a_model_no_better_than_popularity_gets_a_warning(fit):
    untrained = ["--set", "start=random", "--set", "learning_rate=1e-9", "--set", "epochs=1"]
    assert "no better than" in fit(*QUICK, *untrained).err
    done = fit("--model", "popular", "--history-out", "history.csv")
    assert "no better than" not in done.err
    assert "history.csv is not written" in done.err


def test_flags_beat_set_which_beats_the_file(fit, tmp_path):
    (tmp_path / "my.toml").write_text(
        'model = "bpr"\nseed = 1\ndim = 2\nepochs = 1\nvalidation = 0'
    )
    assert fit("--config", "my.toml", "--set", "seed=2", "--set", "dim=3", "--seed", 4).status == 0
    info = wr.load("model").info
    assert info["model"] == "bpr"
    assert [info["settings"][name] for name in ("seed", "dim", "epochs")] == [4, 3, 1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "dcdrs"], "Did you mean dcdsr?"),
        (["--model", "dcdsr"], "needs a social table"),
        (["--set", "dims=4"], "Did you mean dim?"),
        (["--set", "dim=0"], "dim=0"),
        (["--set", "dim"], "KEY=VALUE"),
        (["--set", "learning_rate=nan"], "finite"),
        (["--set", "learning_rate=1e30"], "Training diverged"),
        (["--budget", "5"], "no setting 'budget'"),
        (["--validation", "1"], "less than 1"),
        (["--device", "gpu"], "device='gpu'"),
        (["--config", "absent.toml"], "no config file"),
        (["--user-col", "member"], "member"),
        (["--social", "absent.csv"], "absent.csv"),
        (["--history-out", "model"], "same file"),
        (["--history-out", "history.xlsx"], "end its name in"),
    ],
)
def test_a_mistake_gets_one_error_and_leaves_the_old_model(flags, message, fit, tmp_path):
    (tmp_path / "model").write_text("the model before")
    done = fit(*QUICK, *flags)
    assert (done.status, done.out, done.err.count("Error: ")) == (2, "", 1)
    assert message in done.err
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"model": "the model before"}


@pytest.mark.parametrize("out", ["events.csv", "my.toml", ".", "events.csv/model"])
def test_a_bad_output_is_refused_before_training(out, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(Trainer, "train")
    events(u1="ab", u2="bc").to_csv("events.csv", index=False)
    (tmp_path / "my.toml").write_text("dim = 2")
    before = {path: path.read_text() for path in tmp_path.iterdir()}
    assert cli("fit", "events.csv", *QUICK, "--config", "my.toml", "--out", out).status == 2
    assert {path: path.read_text() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(("at", "message"), [(1, "starts afresh"), (2, "after epoch 1")])
def test_sigterm_stops_a_fit_politely(at, message, fit, monkeypatch):
    train_epoch, handler = Trainer._epoch, signal.getsignal(signal.SIGTERM)

    def doomed_epoch(trainer, epoch):
        if epoch == at:
            os.kill(os.getpid(), signal.SIGTERM)
        return train_epoch(trainer, epoch)

    monkeypatch.setattr(Trainer, "_epoch", doomed_epoch)
    done = fit(*QUICK)
    assert (done.status, done.out) == (143, "")
    assert "Repeat the command" in done.err
    assert signal.getsignal(signal.SIGTERM) == handler
    monkeypatch.setattr(Trainer, "_epoch", train_epoch)
    assert message in fit(*QUICK, "--resume").err


def test_evaluate_shows_what_python_measures(fit, cli, small_files):
    fit(*QUICK, "--validation", 0)
    test = small_files / "test.csv"
    result = wr.evaluate(wr.load("model"), test, [3, 7])
    facts = json.loads(cli("evaluate", "model", test, "-k7", "-k3", "--json", "--by-activity").out)
    assert (facts["metrics"], facts["popular"]) == (result.metrics, result.popular)
    assert (facts["rows"], facts["users"]) == (result.rows, len(result.per_user))
    assert facts["by_activity"] == result.by_activity().to_dict("records")
    done = cli("evaluate", "model", test, "-k7", "-k3", "--by-activity")
    lines = [line.split()[:3] for line in done.out.splitlines()]
    assert ["ndcg@7", f"{result['ndcg@7']:.4f}", f"{result.popular['ndcg@7']:.4f}"] in lines
    assert result.note() in done.out
    assert lines[-1][:2] == [str(facts["by_activity"][-1][key]) for key in ("train_items", "users")]


def test_evaluate_reads_any_columns_and_refuses_bad_input(fit, cli, small_files, tmp_path):
    fit("--model", "popular")
    test = small_files / "test.csv"
    pd.read_csv(test).set_axis(["who", "what", "when"], axis=1).to_csv(
        "odd.csv", sep=";", index=False
    )
    named = cli("evaluate", "model", "odd.csv", "--user-col", "who", "--item-col", "what")
    assert named.out == cli("evaluate", "model", test).out
    assert "recall@10" in named.out
    (tmp_path / "cut").write_bytes((tmp_path / "model").read_bytes()[:-9])
    for arguments, message in [
        (["cut", test], "cut short"),
        ([test, "model"], "not a winnowrec model"),
        (["model", test, "-k0"], "k must be"),
        (["model", small_files / "events.csv"], "No test row can be scored"),
    ]:
        done = cli("evaluate", *arguments)
        assert (done.status, done.out) == (2, "")
        assert message in done.err
