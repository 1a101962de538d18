import pandas as pd
import pytest

from winnowrec.auditing import audit, listings
from winnowrec.data import Dataset

MARKUP = "</td></script><img src=x onerror=document.title='run'>{{7*7}}"


@pytest.fixture
def show(browser, tmp_path):
    """Open an audit's page. It must then load nothing, raise no error and fit a phone."""
    page, errors, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def opened(found):
        (tmp_path / "report.html").write_text(found._page(), encoding="utf-8")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield opened
    page.set_viewport_size({"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.title() == "Data audit · winnowrec"
    assert (errors, requests) == ([], [page.url.partition("#")[0]])


def column(page, place, label):
    return page.locator(f'{place} td[data-label="{label}"]').all_inner_texts()


def follow(page, link=None):
    """Click a link, or else go back, and wait until the page has followed its new address."""
    page.evaluate("void (moved = new Promise((done) => addEventListener('hashchange', done)))")
    page.click(link) if link else page.go_back()
    page.evaluate("moved.then(() => 0)")


def test_a_table_too_small_to_judge_gets_a_page_that_says_why():
    page = audit(Dataset(pd.DataFrame({"user": ["ann"], "item": ["a"]})))._page()
    assert "because there are fewer than 200 of them" in page
    assert "Nothing was removed" in page
    assert "<h3>Suspect ties" not in page


def test_the_page_opens_with_a_conclusion_and_shows_the_campaign(attacked, exposed, show):
    page, (item,) = show(exposed), attacked[0].pushed
    assert exposed.summary.conclusion in page.inner_text("#conclusion")
    for name in ("groups.csv", "cleaned-events.csv", "cleaned-social.csv"):
        assert name in page.inner_text("#steps")
    assert f"The <i>tale</i> of {item}" in page.inner_text(".group")
    assert page.locator(".group svg[aria-label*='over time']").count() == 1
    assert f"Suspect ties ({exposed.summary.ties.suspects})" in page.inner_text("#tabs")
    assert f"{len(exposed.cleaned_table()):,}" in page.inner_text("#removed .total")

    follow(page, "text=Show all 48")
    assert column(page, "#listing", "Flag") == ["Campaign"] * 48
    follow(page, ".targets .link")
    assert f"Item {item}" in page.inner_text("#found h3")
    page.fill("#search", f"the <i>tale</i> of {item}")
    assert "Pushed by group 1" in page.inner_text("#found")


def test_tables_sort_over_all_their_rows(found, show):
    page = show(found)
    for descending in (True, False):
        page.locator("#listing th", has_text="Interactions").click()
        expected = sorted(found.users["interactions"], reverse=descending)[:10]
        assert column(page, "#listing", "Interactions") == [*map(str, expected)]
    bot = found.users.iloc[0]
    page.fill("#search", bot["user"])
    page.locator("#found .more").first.click()
    assert f"Showing 30 of {bot['interactions']}. All" in page.inner_text("#found")


def test_ids_are_matched_exactly_and_shown_whole_as_text(show):
    users = ["10", "110", "010", "9007199254740993", MARKUP, "x" * 900]
    page = show(audit(Dataset(pd.DataFrame({"user": users, "item": [*"abcde", MARKUP]}))))
    for user, item in zip(users[:5], "abcde", strict=True):
        page.fill("#search", user)
        assert column(page, "#found", "Item") == [item]
    assert column(page, "#found", "Account") == ["x" * 900]
    page.fill("#search", "1")
    assert "No account or item has exactly this id" in page.inner_text("#found")
    page.fill("#search", "x" * 900)


def test_titles_match_in_part_and_each_look_up_has_an_address(show):
    events = pd.DataFrame({"user": ["7", "a&b=#1 +%", "7"], "item": ["1", "7", "2"]})
    items = pd.DataFrame({"item": [*"127"], "title": ["Dune", "Dune Messiah", "Emma"]})
    page = show(audit(Dataset(events, items=items, items_are_users=False)))

    def headings():
        return page.locator("#found h3").all_inner_texts()

    page.locator("#search").press_sequentially("une")
    assert sorted(column(page, "#found", "Title")) == ["Dune", "Dune Messiah"]
    page.fill("#search", "MESS")
    assert headings() == ["Item 2: Dune Messiah"]
    follow(page)
    assert page.is_visible("#listing") and not headings()
    follow(page, "#listing >> text=a&b")
    assert headings() == ["Account a&b=#1 +%"]
    follow(page, "#found td .link")
    assert headings() == ["Item 7: Emma"] and page.url.endswith("#item=7")
    follow(page)
    assert headings() == ["Account a&b=#1 +%"]
    shared = page.context.browser.new_page()
    shared.goto(page.url.partition("#")[0] + "#account=7")
    assert shared.locator("#found h3").all_inner_texts() == ["Account 7"]


@pytest.mark.parametrize(("marks", "min_rating"), [(10, 6), (5, None)])
def test_the_ratings_that_caused_a_flag_are_shown(made, show, marks, min_rating):
    real, film = made.events[:4000], made.events["item"][0]
    real = real.assign(rating=marks - real.index % (marks // 2 + 1))
    fakes = pd.DataFrame({"user": [f"f{n}" for n in range(150)], "item": film, "rating": 1})
    events = pd.concat([real, fakes.assign(timestamp=real["timestamp"].max())])
    page = show(audit(Dataset(events, min_rating=min_rating), trial=False))
    page.fill("#search", film)
    assert "Flagged accounts gave it 150 rejections" in page.inner_text("#found")
    assert "none suspect" not in page.inner_text("#found")
    page.fill("#search", "f7")
    assert (column(page, "#found", "Row"), column(page, "#found", "Item")) == (["4008"], [film])


def test_what_the_page_leaves_out_is_said(found, show, monkeypatch):
    monkeypatch.setattr(listings, "MAX_IDS", 50)
    monkeypatch.setattr(listings, "MAX_ROWS", 20)
    page = show(found)
    page.fill("#search", found.users["user"][60])
    assert "the 50 riskiest of 501 accounts; all are in users.csv" in page.inner_text("#found")
    page.fill("#search", found.users["user"][0])
    assert "This page holds only" in page.inner_text("#found")
    assert "All are in interactions.csv" in page.inner_text("#found")
