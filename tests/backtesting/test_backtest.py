from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from timed import shop_log

import winnowrec as wr
from winnowrec.backtesting import backtest
from winnowrec.backtesting.result import FILES
from winnowrec.data import write_table

TITLE = "<img src=x onerror=document.title=1> $x$ " + "w" * 60
KNN = wr.model("itemknn", validation=0)


@pytest.fixture(scope="module")
def made():
    return wr.synthetic(150, 120, 2500, 300, drift=True)


@pytest.fixture(scope="module")
def result(made):
    items = made.items.assign(title=TITLE + made.items["item"], available=False)
    return backtest(made.events, items=items, model={TITLE: KNN, "popular": "popular"}, k=10)


def test_a_period_is_a_plain_fit_and_evaluation(made, result):
    plain = wr.evaluate(KNN.fit(made.events[:2000]), made.events[2000:2250], 10)
    second = result.periods.query("period == 2").set_index(["group", "model"])
    for group, found in {"known": plain, **plain.groups}.items():
        assert second.at[(group, TITLE), "ndcg@10"] == pytest.approx(found["ndcg@10"])
        lately = found.baselines["popular_lately"]
        assert second.at[(group, "popular lately"), "recall@10"] == pytest.approx(
            lately["recall@10"]
        )
    interval = stats.ttest_1samp(plain.per_user["ndcg@10"], 0).confidence_interval()
    assert second.loc[("known", TITLE), ["low", "high"]].tolist() == pytest.approx(interval)


def test_later_rows_change_nothing_in_earlier_periods(made):
    """The last period gets other users and a rush on one rare item, so every count differs."""
    changed, models = made.events.copy(), {"knn": KNN, "counts": wr.Popular(validation=0)}
    changed.loc[2250:, "item"] = changed["item"][:1750].value_counts().index[-1]
    changed.loc[2250:, "user"] = np.resize(changed["user"].unique(), len(changed) - 2250)
    one, other = (
        backtest(events, model=models, k=10).periods.drop(columns="seconds")
        for events in (made.events, changed)
    )
    pd.testing.assert_frame_equal(one.query("period < 3"), other.query("period < 3"))
    assert not one.query("period == 3").equals(other.query("period == 3"))


def test_min_count_is_refused_since_later_rows_would_choose_who_is_in(made):
    with pytest.raises(wr.SettingsError, match="no min_count"):
        backtest(wr.Dataset(made.events, min_count=10), model=KNN)
    with pytest.raises(wr.SettingsError, match="no min_count"):
        backtest(made.events, model=KNN, min_count=10)


def test_a_stray_late_row_is_left_out_and_noted(made):
    stray = made.events[-1:].assign(timestamp=lambda rows: rows["timestamp"] + 86_400 * 200)
    clean, noisy = (
        backtest(events, model=KNN, days=14, periods=2)
        for events in (made.events, pd.concat([made.events, stray]))
    )
    assert noisy.summary.equals(clean.summary)
    assert "The last 1 of the events" in noisy.notes[0]


def test_the_summary_counts_each_user_once(made, result):
    row = result.summary.query("group == 'everyone' and model == @TITLE").iloc[0]
    each = result.periods.query("group == 'everyone' and model == @TITLE")
    assert each["users"].max() < row["users"] <= made.events["user"][1750:].nunique()
    assert row["low"] < row["ndcg@10"] < row["high"]
    assert result.names == [TITLE, "popular (model)", "popular", "popular lately"]
    assert np.allclose([shares.sum() for shares in result.results[0].spread.values()], 1)


def test_the_verdict_admits_a_loss(made):
    assert backtest(made.events, model="popular").verdict.startswith(
        "popular (model) loses to the best baseline, popular lately"
    )


def test_repeats_are_noted_or_counted(made):
    again = made.events[-600:-400].assign(timestamp=lambda rows: rows["timestamp"] + 86_400 * 365)
    table = pd.concat([made.events, again])
    assert "--repeats" in backtest(table, model=KNN, periods=1).notes[0]
    counted = backtest(table, model=KNN, periods=1, repeats=True).summary
    known = counted.query("group == 'known'").set_index("model")["ndcg@20"]
    assert known["own items"] > 2 * known["popular"]


def test_a_goal_and_an_order(made):
    table = made.events.drop(columns="timestamp").assign(step=range(2500))
    carts = table.assign(event="cart", step=table["step"] - 0.5)
    table = pd.concat([carts, table.assign(event="order")])
    result = backtest(table, model=KNN, periods=1, order_col="step", goal="order")
    assert result.periods["span"][0] == "last step"
    assert result.summary.set_index("model")["ndcg@20"]["own items"].tolist() == [1, 1]
    assert "(cart)" in next(iter(result.results[0].samples.values())).recent[0].name


def test_the_command_writes_what_the_library_finds(made, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(made.events, "events.csv")
    flags = "--model", "itemknn", "--set", "validation=0", "--days", 30, "--periods", 2
    done = cli("backtest", "events.csv", *flags, "--out", "out")
    assert done.status == 0, done.err
    assert {path.name for path in Path("out").iterdir()} == set(FILES)
    ours = backtest("events.csv", model=KNN, days=30, periods=2)
    assert pd.read_csv("out/summary.csv")["ndcg@20"].tolist() == pytest.approx(
        ours.summary["ndcg@20"].tolist()
    )
    assert ours.verdict in done.out
    assert ours.verdict in ours._repr_html_()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"periods": 0}, "--periods"),
        ({"days": float("nan")}, "--days"),
        ({"k": 0}, "k must"),
        ({"model": []}, "one model or more"),
        ({"model": ["ridge", "ridge"]}, "each once"),
        ({"model": wr.Popular}, "unfitted model"),
        ({"goal": "buy"}, "read already"),
        ({"out": __file__}, "not a folder"),
    ],
)
def test_bad_arguments_are_refused(made, keywords, message):
    with pytest.raises(wr.SettingsError, match=message):
        backtest(wr.Dataset(made.events), **keywords)


def test_a_log_of_only_new_items_is_refused(made):
    with pytest.raises(wr.DataError, match="No period has a row"):
        backtest(made.events.assign(item=range(2500)), model="popular")


def test_in_a_browser(browser, result, tmp_path):
    result.save(tmp_path)
    page = browser.new_page()
    errors, requests = [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert (page.locator("figure").count(), page.locator("img").count()) == (8, 0)
    assert page.locator(".sample ol li").first.inner_text().startswith(TITLE)
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert (errors, requests) == ([], [page.url])


def test_a_replay_shows_what_freshness_is_worth(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("winnowrec.live.model.FEWEST_FOR_UPDATE", 150)
    (log := shop_log(3000)).to_csv(tmp_path / "log.csv", index=False)
    flags = "--every", "1h", "--periods", 1, "--model", "ridge", "-k", 5, "--out", tmp_path / "out"
    assert cli("backtest", tmp_path / "log.csv", *flags, "--set", "validation=0").status == 0
    summary = pd.read_csv(tmp_path / "out/summary.csv").query("group == 'everyone'")
    ndcg = summary.set_index("model")["ndcg@5"]
    assert (
        ndcg["ridge"] > ndcg["ridge, frozen"]
        and "trending" in (tmp_path / "out/report.html").read_text()
    )

    scores, discounts = [], 1 / np.log2(np.arange(5) + 2)
    for start in range(2700, 3000, 60):  # An event comes each minute.
        past, step = log[:start], log[start : start + 60]
        counts = (0.5 ** ((start - past.index.to_series()) / 30)).groupby(past["item"]).sum()
        order = counts.sort_values(ascending=False).index
        for user, own in step.query("event == 'purchase'").groupby("user"):
            had = {*past[(past["user"] == user) & (past["event"] == "purchase")]["item"]}
            if wanted := {*own["item"]} & {*order} - had:
                hits = [item in wanted for item in order if item not in had][:5]
                scores.append(hits @ discounts / discounts[: len(wanted)].sum())
    assert ndcg["trending"] == pytest.approx(np.mean(scores))


@pytest.mark.parametrize("every", ["1", "0h", "hourly", "1M", "-1d", 3600])
def test_a_step_needs_a_number_and_a_unit(every):
    with pytest.raises(wr.SettingsError, match="30m"):
        wr.backtest(shop_log(100), every=every)
