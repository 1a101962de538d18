"""The commands that show a new user around: --help, models and demo."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import winnowrec as wr
from winnowrec.cli.commands.demo import _unused_folder
from winnowrec.models.registry import MODELS


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "winnowrec", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "pandas", "scipy", "pyarrow"}
    assert all(name in done.stdout for name in ("fit", "evaluate", "models", "demo"))


def test_models_lists_every_model_with_a_summary(cli):
    lines = {line.split()[0]: line.split() for line in cli("models").out.splitlines() if line}
    assert all(len(lines[name]) > 3 for name in MODELS)
    assert (lines["dcdsr"][1], "needed" in lines["rocse"]) == ("needed", False)
    assert any("dcdsr-yelp" in word for word in lines["Configs"])


def test_models_shows_each_setting_with_its_meaning_and_default(cli):
    lines = {line.split()[0]: line for line in cli("models", "DCDSR").out.splitlines() if line}
    for name, field in wr.DCDSR.model_fields.items():
        assert field.description in lines[name]
    assert lines["dim"].split()[1:4] == [str(wr.DCDSR().dim), ">=", "1,"]
    assert "none, rd, sd" in lines["ablation"]
    assert cli("models", "dcdrs").status == 2


def test_the_demo_runs_and_its_figures_can_be_checked(cli, tmp_path):
    done = cli("demo", "--out", tmp_path)
    assert done.status == 0
    assert "synthetic" in done.out
    assert done.out.rstrip().endswith(str(tmp_path / "audit" / "report.html"))
    assert (tmp_path / "audit" / "report.html").stat().st_size > 10_000
    lines = [line.split() for line in done.out.splitlines()]
    model = wr.load(tmp_path / "model.winnow")
    result = wr.evaluate(model, tmp_path / "test.csv").everyone
    ours, popular, lately = result.to_frame().loc["ndcg@20"]
    scores = [f"{score:.4f}" for score in (ours, popular, lately)]
    assert ["everyone", str(len(result.per_user)), *scores] in lines
    assert ours > 1.1 * lately > 2 * popular
    past, future = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("events", "test"))
    assert past["timestamp"].max() < future["timestamp"].min()
    reach = {line[0]: int(line[1]) for line in lines if line and line[0].endswith("defended")}
    assert reach["undefended"] > 10 * (reach["defended"] + 1)
    real = next(int(line[3]) for line in lines if line[:1] == ["undefended"])
    assert f"{reach['undefended'] / real:.0%} without the defence" in done.out
    users = pd.read_csv(tmp_path / "audit" / "users.csv")
    assert not users["suspect"][users["interactions"].idxmax()]
    for table, name in [("interactions", "interactions"), ("ties", "social")]:
        judged = pd.read_csv(tmp_path / "audit" / f"{name}.csv")
        *_, fake, stray, in_taste = counts = [
            [int(cell.replace(",", "")) for cell in line[-3:-1]]
            for line in lines
            if line[:1] == [table]
        ]
        assert list(map(sum, zip(*counts, strict=True))) == [len(judged), judged["suspect"].sum()]
        assert min(fake[1] / fake[0], stray[1] / stray[0]) > 3 * in_taste[1] / in_taste[0]


@pytest.mark.parametrize("out", [".", "events.csv"])
def test_the_demo_overwrites_nothing(out, cli, tmp_path):
    (tmp_path / "events.csv").write_text("mine")
    assert cli("demo", "--out", tmp_path / out).status == 2
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"events.csv": "mine"}


def test_a_second_demo_takes_the_next_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _unused_folder(None).mkdir()
    assert _unused_folder(None) == Path("winnowrec-demo-2")
