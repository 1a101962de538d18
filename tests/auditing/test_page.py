import shutil

import pandas as pd
import pytest

from winnowrec.auditing import audit
from winnowrec.auditing.page import audit_page
from winnowrec.data import Dataset, synthetic

MARKUP = "</td></script><img src=x onerror=document.title='run'>{{7*7}}"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-first-run"]


@pytest.fixture(scope="module")
def found():
    made = synthetic(users=500, items=400, interactions=12_000, ties=3000, noise=0.15)
    odd = pd.DataFrame({"user": [MARKUP, "007", "x" * 900] * 2, "item": "a", "timestamp": 1})
    events = pd.concat([made.events.assign(item="<b>" + made.events["item"]), odd])
    return audit(Dataset(events, made.social))


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=FLAGS)


def test_the_page_is_bounded_and_escaped(found):
    page = audit_page(found)
    assert found.summary.interactions.suspects > 500
    assert f"500 of {found.summary.interactions.suspects:,} are listed" in page
    assert len(page) < 400_000
    assert "<img" not in page
    assert "x" * 200 not in page


def test_a_table_too_small_to_judge_still_gets_a_page():
    page = audit_page(audit(Dataset(pd.DataFrame({"user": ["ann"], "item": ["a"]}))))
    assert "Not judged" in page
    assert "Not tried" in page
    assert "Suspect ties" not in page


def test_in_a_browser(found, browser, tmp_path):
    found.save(tmp_path)
    page, errors, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert found.trial.verdict in page.inner_text("#verdict").lower()
    assert page.locator("svg").count() == 4

    worst = found.interactions.query("suspect").sort_values("score", kind="stable").head(500)
    shown, item = page.locator("tbody tr:visible"), worst["item"].iloc[0]
    assert shown.count() == 500
    page.fill("#search", item.upper())
    assert shown.count() == (worst["item"] == item).sum()
    assert shown.first.locator("td").nth(2).inner_text() == item

    page.fill("#search", "duplicate")
    page.get_by_role("button", name="Certain faults (3)").click()
    assert shown.locator("td:nth-child(3)").all_inner_texts()[:2] == [MARKUP, "007"]
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert page.title() == "Noise audit · winnowrec"
    assert (errors, requests) == ([], [page.url])
