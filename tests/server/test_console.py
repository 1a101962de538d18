"""The console, in a browser and without one."""

from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from auditing.test_page import MARKUP
from starlette.testclient import TestClient

import winnowrec as wr
from winnowrec.server.app import create_app
from winnowrec.server.watching import Watcher

pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.core.errors.WinnowWarning")

TOKEN, ANN, ODD = "a-token-of-some-length", "user-0001", f"a&b=#/+% {MARKUP}"
TITLES = {f"item-{n:04}": f"{'Écharpe' if n % 2 else 'Kettle'} no. {n}" for n in range(1, 41)}
TITLES["item-0002"] = MARKUP
EVENTS = wr.synthetic(60, len(TITLES), 600, 100).events.replace({"user-0002": ODD})
USERS = EVENTS["user"].unique()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    items = pd.DataFrame({"item": [*TITLES], "title": [*TITLES.values()], "price": range(1, 41)})
    events = EVENTS.assign(event=np.resize(["view", "buy"], len(EVENTS)))
    path = tmp_path_factory.mktemp("console") / "shop.winnow"
    users = {"user": [ANN], "name": [f"Ann Lee {MARKUP}"], "country": ["Wales"]}
    wr.Ridge(validation=0).fit(wr.Dataset(events, items=items, users=users)).save(path)
    return path


def test_in_a_browser(browser, serving, path):
    flags = "--store", str(path.with_name("events.db")), "--trial", f"{path}=0.5"
    with serving(path, *flags, token=TOKEN) as server:
        http, page, errors, requests = server.http, browser.new_page(), [], []
        http.headers["Authorization"] = f"Bearer {TOKEN}"
        page.set_viewport_size({"width": 360, "height": 700})
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))

        def texts(selector):
            page.wait_for_selector(selector)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
            assert page.locator("img").count() == 0
            return page.locator(selector).all_inner_texts()

        def enter(selector, text):
            page.fill(selector, text)
            page.press(selector, "Enter")

        def titles(route, **fields):
            answer = http.post(route, json=fields).json()
            return [
                TITLES[e.get("item", e.get("id"))] for e in answer.get("items") or answer["similar"]
            ]

        page.goto(str(http.base_url))
        enter("#token", "not-the-token")
        page.wait_for_selector("text=That is not this server's token.")
        enter("#token", TOKEN)
        assert texts(".figure")[0] == http.get("/model").json()["version"]
        event = {"user": ODD, "item": "item-0002", "event": "view"}
        assert http.post("/events", json=event).status_code == 200
        assert texts("#arrivals a") == [ODD, MARKUP]

        enter("#search", "A&B")
        assert texts("#customers td a") == [ODD]
        page.click("#customers td a")
        history, listed = texts("#history a"), texts("#list b")
        assert history[0] == MARKUP
        assert sorted(history[1:]) == sorted(EVENTS["item"][EVENTS["user"] == ODD].map(TITLES))
        assert set(texts(".why a")) <= set(history)
        enter("[name=where]", "prize<9")
        assert "Did you mean 'price'?" in texts("#list .bad")[0]
        enter("[name=where]", "price<9")
        cheap = texts("#list b")
        page.reload()
        assert texts("#list b") == cheap != listed

        enter("#search", "11 écharpe")
        assert texts("#products a") == ["Écharpe no. 11"]
        page.click("#products a")
        similar = texts("#list b")
        assert sorted(texts("#history a")) == sorted(EVENTS["user"][EVENTS["item"] == "item-0011"])
        assert http.get("/clicks").json()["models"] == []
        assert listed == titles("/recommend", user=ODD)
        assert cheap == titles("/recommend", user=ODD, where="price<9")
        assert similar == titles("/similar", item="item-0011")

        lists = [http.get("/recommend", params={"user": user}).json() for user in USERS]
        clicks = [
            {"user": a["user"], "item": a["items"][0]["item"], "list": a["list"]} for a in lists
        ]
        http.post("/events", json={"events": clicks})
        page.click("text=Clicks")
        trial = http.get("/clicks").json()["trial"]
        assert f"{trial['low']:+.3f} to {trial['high']:+.3f}" in texts("#trial")[0]
        assert texts("#models td")[1:4] == ["/recommend", "62", "60"]

        assert (errors, page.title()) == ([], "Console · winnowrec")
        assert all(url.startswith(str(http.base_url)) and TOKEN not in url for url in requests)
        assert TOKEN not in server.log.read_text()


@pytest.mark.parametrize(
    ("token", "show_friends", "named"),
    [(None, False, False), (None, True, True), (TOKEN, False, True)],
)
def test_who_sees_customers(path, token, show_friends, named):
    http = TestClient(create_app(Watcher(path, 0), token, show_friends), "http://localhost")

    def view(**fields):
        answer = http.get(
            f"/console?{urlencode(fields)}", headers={"Authorization": f"Bearer {TOKEN}"}
        )
        return answer.json().get("html", answer.status_code)

    assert ("#user=user-" in view(q="ser-00")) == named
    assert ("#user=user-" in view(item="item-0011")) == named
    assert ("Time (UTC)" in view(user=ANN)) == ("Wales" in view(user=ANN)) == named
    assert (f"#user={ANN}" in view(q="ann lee")) == named and MARKUP not in view(user=ANN)
    assert "Because of" in view(user=ANN) and "Kettle no. 4" in view(q="kettle 4")
    assert ("no events for this id" in view(user="nobody")) == named
    assert "--store" in view() and "--store" in view(clicks="true")
    assert (view(item="nothing"), view(user=ANN, k=101), view(colour="red")) == (404, 422, 422)
    elsewhere = {"Host": "shop.example"}
    assert http.get("/console", headers=elsewhere).status_code == (401 if token else 403)
    assert http.get("/", headers=elsewhere).status_code == (200 if token else 403)


@pytest.mark.parametrize("token", [None, TOKEN])
def test_bare_follows_with_integer_ids(tmp_path, token):
    """There are no titles, times or types, and a search of the items would list people."""
    big = 2**53 + 1
    rows = [(big + a, big + b) for a in range(12) for b in range(12) if 0 < (b - a) % 12 < 4]
    model = wr.Ridge(validation=0).fit(wr.Dataset(pd.DataFrame(rows, columns=["user", "item"])))
    model.info["items_are_users"] = True
    model.save(tmp_path / "m")
    app = create_app(Watcher(tmp_path / "m", 0), token)
    http = TestClient(app, "http://localhost", headers={"Authorization": f"Bearer {TOKEN}"})
    customer, product, search = (
        http.get(f"/console?{query}").json()["html"]
        for query in (f"user={big}", f"item={big}", "q=9007")
    )
    assert f"#item={big + 4}" in customer and f"#item={big + 1}" in product
    assert (f"#item={big}" in search) == bool(token)
