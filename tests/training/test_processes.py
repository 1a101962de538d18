"""What only real processes can show: signals, hash seeds, peak memory and torchrun."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from literal import all_scores

import winnowrec as wr

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and /proc")

SCRIPTS = Path(__file__).with_name("scripts")
TORCHRUN, DOOMED = SCRIPTS / "local_torchrun.py", SCRIPTS / "doomed.py"
SMALL = {"dim": 9, "epochs": 2, "batch_size": 600, "device": "cpu"}  # 9 columns split unevenly
TOGETHER = {
    "bpr": ("bpr", SMALL),
    "simgcl": ("simgcl", SMALL | {"regularization": 0.01}),
    "rocse": ("rocse", SMALL | {"contrast_group": 50}),  # three groups, split unevenly
    "rocse-paper": ("rocse", SMALL | {"denoiser": "paper", "threshold": 0.8}),
    "dcdsr": ("dcdsr", SMALL | {"contrast_group": 50, "negatives": 7, "layer_zero": False}),
    "dcdsr-rp": ("dcdsr", SMALL | {"ablation": "rp", "contrast_group": 100}),
    "dcdsr-paper": ("dcdsr", SMALL | {"denoiser": "paper", "beta_s": 0.7, "beta_r": 0.8}),
}


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )


def assert_close(fitted, wanted):
    scores = all_scores(wanted)
    np.testing.assert_allclose(all_scores(fitted), scores, atol=2e-3 * np.abs(scores).max())
    pd.testing.assert_frame_equal(fitted.history, wanted.history, rtol=0, atol=2e-3)


@pytest.fixture
def fit(small_files):
    settings = [f"--set={key}={value}" for key, value in (SMALL | {"epochs": 4}).items()]
    tables = [small_files / "events.csv", "--social", small_files / "social.csv"]
    return ["fit", *tables, "--model=dcdsr", *settings]


def test_ctrl_c_then_a_kill_then_resume_gives_the_same_file(fit, cli, tmp_path):
    """The processes differ in their hash seeds too, which must change nothing."""
    out = tmp_path / "model"
    out.write_text("the model before")
    first = python(DOOMED, "SIGINT", 3, *fit, "--out", out, PYTHONHASHSEED="1")
    assert first.returncode == 130
    assert "Repeat the command" in first.stderr
    assert "Traceback" not in first.stderr
    second = python(DOOMED, "SIGKILL", 2, *fit, "--out", out, "--resume", PYTHONHASHSEED="2")
    assert second.returncode == -signal.SIGKILL
    assert "Resuming dcdsr-validation" in second.stderr
    assert out.read_text() == "the model before"
    assert "Resuming dcdsr-validation" in cli(*fit, "--out", out, "--resume").err
    assert list(tmp_path.iterdir()) == [out]
    cli(*fit, "--out", tmp_path / "unbroken")
    cli(*fit, "--out", tmp_path / "reseeded", "--seed", 8)
    assert out.read_bytes() == (tmp_path / "unbroken").read_bytes()
    assert not np.allclose(*(all_scores(wr.load(path)) for path in (out, tmp_path / "reseeded")))


def test_memory_follows_the_edges_not_the_users_squared():
    done = python(SCRIPTS / "ring.py")
    assert done.returncode == 0, done.stderr
    assert 1e7 < int(done.stdout) < 1e9


@pytest.fixture(scope="module")
def job(small_files, tmp_path_factory):
    out = tmp_path_factory.mktemp("job")
    done = python(TORCHRUN, SCRIPTS / "fit_together.py", small_files, out, json.dumps(TOGETHER))
    assert done.returncode == 0, done.stderr
    return out


@pytest.mark.parametrize("label", TOGETHER)
def test_two_processes_match_one(label, job, small_data):
    name, settings = TOGETHER[label]
    alone = wr.model(name, **settings).fit(small_data)
    assert_close(wr.load(job / f"{label}-0"), alone)
    assert (job / f"{label}-0").read_bytes() == (job / f"{label}-1").read_bytes()
    if "paper" in label:
        assert 0 < alone.history["interactions_kept"].min() < 1


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("data", "differ in their data"),
        ("settings", "differ in their settings"),
        ("narrow", "too few for 2 processes"),
        ("popular", "trains in one process"),
    ],
)
def test_every_process_refuses_a_job_that_cannot_work(label, message, job):
    assert all(message in (job / f"{label}-{rank}.txt").read_text() for rank in (0, 1))


def test_no_thread_of_the_backend_is_left_to_abort_the_exit(job):
    assert "gloo" not in (job / "threads-0.txt").read_text()


def test_a_killed_process_ends_the_job_which_then_resumes(fit, cli, tmp_path):
    out, alone = tmp_path / "model", tmp_path / "alone"
    killed = python(TORCHRUN, DOOMED, "SIGKILL", 3, *fit, "--out", out)
    assert killed.returncode != 0
    assert "to go on" in killed.stderr
    assert not out.exists()

    copy = Path(f"{alone}.checkpoints")
    copy.mkdir()
    for stage in Path(f"{out}.checkpoints").iterdir():
        (copy / stage.name).write_bytes(stage.read_bytes())
    assert "Resuming" in cli(*fit, "--out", alone, "--resume").err

    resumed = python(TORCHRUN, "-m", "winnowrec", *fit, "--out", out, "--resume")
    assert resumed.returncode == 0, resumed.stderr
    assert resumed.stdout.count("Fitted dcdsr") == 1
    assert resumed.stderr.count("Resuming") == resumed.stderr.count("events.csv:") == 1
    assert sorted(tmp_path.iterdir()) == [alone, out]
    cli(*fit, "--out", tmp_path / "unbroken")
    for path in (out, alone):
        assert_close(wr.load(path), wr.load(tmp_path / "unbroken"))
