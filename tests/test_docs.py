"""The docs' examples run, their commands exist, and their links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command

import winnowrec as wr
from winnowrec.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
# These pages have the reader save a file first. Their own tests do that, and run every block.
OWN_TESTS = {
    "docs/research/new-model.md": "tests/models/test_new_model.py",
    "docs/research/study.md": "tests/study/test_running.py",
}
COMMANDS = get_command(app).commands


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", PAGES[page], re.S)


def command_lines(text):
    """The words after `winnowrec`, in shell blocks, indented blocks and inline code."""
    text = text.replace("\\\n", " ")
    code = [
        *"".join(re.findall(r"```sh\n(.*?)```", text, re.S)).splitlines(),
        *re.findall(r"^    (.*)", re.sub(r"```.*?```", "", text, flags=re.S), re.M),
        *re.findall(r"`(winnowrec [^`]*)`", text),
    ]
    found = (re.search(r"(?:^|\s)winnowrec (.*)", line) for line in code)
    return [shlex.split(match[1], comments=True) for match in found if match]


def flags_of(*commands):
    options = [option for command in commands for option in command.params]
    return {"--help", *(flag for option in options for flag in option.opts + option.secondary_opts)}


def unknown_words(text):
    unknown = []
    for name, *words in command_lines(text):
        if name in COMMANDS:
            flags = {word.split("=")[0] for word in words if word.startswith("-")}
            unknown += sorted(flags - flags_of(COMMANDS[name]))
        elif name != "COMMAND":
            unknown.append(name)
    return unknown


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The tutorial's bookshop: its tables, a model and the model's export."""
    folder, made = tmp_path_factory.mktemp("shop"), wr.synthetic(60, 50, 700, 150)
    events = made.events[["user", "item"]].sample(frac=1, random_state=0)
    users = dict(zip(events["user"].unique(), ["ann", "bo"], strict=False))
    books = dict(zip(events["item"].unique(), ["dune", "emma", "ulysses"], strict=False))
    events = events.replace({"user": users, "item": books})
    events["event"] = np.where(np.arange(len(events)) % 3, "purchase", "view")
    events["timestamp"] = pd.date_range("2024-01-01", periods=len(events), freq="2h")
    items = pd.DataFrame({"item": events["item"].unique()})
    items["title"] = "The " + items["item"]
    items["genre"] = np.where(items.index % 2, "Poetry", "Classics")
    items["publisher"] = [f"p{n % 4}" for n in items.index]
    items["price"] = 5 + items.index % 20
    tables = {
        "events": events[:-10],
        "today": events[-10:],
        "follows": made.social[["user", "friend"]].replace(users),
        "items": items,
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    data = wr.Dataset(folder / "events.csv", folder / "follows.csv", items=folder / "items.csv")
    model = wr.Ridge(validation=0).fit(data)
    model.save(folder / "shop.winnow")
    model.export(folder / "vectors")
    return folder


@pytest.fixture
def _in_the_shop(shop, tmp_path, monkeypatch):
    shutil.copytree(shop, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_in_the_shop")
@pytest.mark.parametrize("page", [p for p in PAGES if python_blocks(p) and p not in OWN_TESTS])
def test_python_examples_run(page):
    names = {}
    for number, block in enumerate(python_blocks(page), 1):
        exec(compile(block, f"{page}, example {number}", "exec"), names)


@pytest.mark.usefixtures("_in_the_shop")
def test_the_readmes_commands_run(cli):
    lines = re.findall(r"^    winnowrec (.*)", PAGES["README.md"], re.M)
    fit, recommend, audit = (cli(*shlex.split(line)) for line in lines)
    assert (fit.status, recommend.status, audit.status) == (0, 0, 0)
    assert recommend.out.count("ann,") == 5
    assert Path("audit/report.html").exists()


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_flags_exist(page):
    assert unknown_words(PAGES[page]) == []
    in_prose = set(re.findall(r"`(--[a-z-]+)", PAGES[page])) - {"--node-rank", "--rows"}
    assert in_prose <= flags_of(*COMMANDS.values())


def test_a_wrong_command_or_flag_is_noticed():
    text = (
        "```sh\ntorchrun --nnodes 2 \\\n  -m winnowrec fit a.csv --port 1  # --note\n```\n\n"
        "    winnowrec serve m --seed=1\n\nThen run `winnowrec train`."
    )
    assert unknown_words(text) == ["--port", "--seed", "train"]


@pytest.mark.parametrize("page", PAGES)
def test_links_within_the_project_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_nothing_advises_installing_winnowrec_by_name():
    """No such package is published, so that could fetch a stranger's."""
    root = Path(__file__).parents[1]
    for file in [*root.glob("*.md"), *root.glob("docs/**/*.md"), *root.glob("src/**/*.py")]:
        assert not re.search(r"winnowrec\[|install ['\"]?winnowrec", file.read_text("utf-8")), file
