import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from winnowrec.study import run_study
from winnowrec.study.markup import Section, Strong, Table, latex, markdown

LABEL = r"=<img src=x onerror=document.title=1>{{7*7}} | [a](b) \input{x} 100% $_"


@pytest.fixture
def written(study):
    model = {"name": "bpr", "label": LABEL, "sweep": {"dim": [2, 4]}, "settings": {"epochs": 2}}
    keys = {"title": LABEL, "metrics": ["ndcg@5"], "scores": True, "noise": {"levels": [0, 0.2]}}
    data = {"events": "events.csv", "label": LABEL}
    return run_study(study(model, {"name": "popular"}, **keys, data=data), "out")


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(r"ab_*`|\<>[]()!&#;~$:/ ").map(lambda text: f"a{text}b"), st.booleans())
def test_any_cell_stays_text_in_markdown(text, strong):
    cell = Strong(text) if strong else text
    page = markdown("t", [Section("s", "n", [Table("t", ["one", "two"], [[cell, "2"]])])])
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(page)
    *_, parsed, last = (token.children for token in tokens if token.type == "inline")
    assert "".join(token.content for token in parsed if token.type == "text") == text
    assert last[0].content == "2"


def test_a_cell_stays_text_in_latex():
    rows = [["[x] a&b_c\n\\input{y}^~%#$", Strong("0.1 ± 0.2 ↑")]]
    lines = latex([Section("s", "n\n\\bad", [Table("50%", ["m", "v"], rows)])]).splitlines()
    assert r"\caption{s: 50\%. n \textbackslash{}bad}" in lines
    assert (
        r"{[}x{]} a\&b\_c \textbackslash{}input\{y\}\textasciicircum{}\textasciitilde{}\%\#\$ & "
        r"\textbf{0.1 $\pm$ 0.2 $\uparrow$} \\"
    ) in lines


def test_labels_stay_text_in_every_file(written):
    with Path("out/summary.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["model"] == f"'{LABEL}"
    assert r"\input{x}" not in Path("out/tables.tex").read_text()
    assert "<img" not in MarkdownIt().enable("table").render(Path("out/tables.md").read_text())
    assert "<img" not in Path("out/report.html").read_text()


def test_in_a_browser(browser, written, here):
    page = browser.new_page()
    errors, requests = [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((here / "out/report.html").as_uri())
    assert page.title() == f"{LABEL} · winnowrec"
    assert LABEL in page.locator("tbody td").all_inner_texts()
    for title in ("Learning", "Robustness", "Sensitivity", "Real and injected"):
        assert page.locator(f"section:has(h2:has-text('{title}')) figure").count() == 2
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert (errors, requests) == ([], [page.url])
