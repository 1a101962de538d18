"""docs/research/new-model.md, run as its reader would run it."""

import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

import winnowrec as wr
from winnowrec import testing
from winnowrec.models.registry import MODELS

DOCS = Path(__file__).parents[2] / "docs/research"
PAGE = (DOCS / "new-model.md").read_text()
SOURCE, USE, COMMAND, PLUGIN, CONTRACT, COUNTS = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def folder(tmp_path, small_files, monkeypatch):
    shutil.copytree(small_files, tmp_path, dirs_exist_ok=True)
    (tmp_path / "friendly.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("friendly", None)


def test_it_trains_in_python(folder):
    names = {}
    exec(USE, names)
    result = wr.evaluate(names["fitted"], names["test"])
    assert result["ndcg@20"] > result.popular["ndcg@20"]
    assert (names["fitted"].history["pull"] > 0).all()


def test_it_trains_from_the_command_and_its_file_needs_no_source(folder, cli):
    path, program, *arguments = shlex.split(COMMAND)
    assert (path, program) == ("PYTHONPATH=.", "winnowrec")
    assert cli(*arguments).status == 0
    (folder / "friendly.py").unlink()
    del sys.modules["friendly"]
    assert wr.load("m.winnow").info["model"] == "friendly"
    assert cli("recommend", "m.winnow").status == 0


def test_an_installed_package_offers_it_by_name(folder, cli):
    ((group, entries),) = tomllib.loads(PLUGIN)["project"]["entry-points"].items()
    installed = folder / "friendly-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: friendly\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(f"[{group}]\nfriendly = {entries['friendly']}\n")
    assert wr.model("friendly", pull=0.5).pull == 0.5
    assert "friendly" in cli("models").out


def test_it_keeps_the_contract(folder):
    exec(CONTRACT, {})


def test_the_model_without_steps_keeps_the_contract_and_serves_new_users(folder):
    names = {}
    exec(COUNTS, names)
    testing.check_model(names["Together"]())
    train = testing.communities()[0]
    lists = names["Together"]().fit(train).recommend(history={"new": ["i0", "i1"]}, k=5)
    assert all(int(item[1:]) < 16 for item in lists["item"])  # the first community's items
    assert len(lists) == 5


def test_the_page_of_models_lists_them_all():
    assert set(re.findall(r"^\| `(\w+)` \|", (DOCS / "models.md").read_text(), re.M)) == set(MODELS)
