"""Accounts that act together, in the audit's tables."""

import numpy as np
import pandas as pd
import pytest

import winnowrec as wr
from winnowrec.auditing import audit
from winnowrec.core.errors import WinnowWarning
from winnowrec.data import Dataset


def test_a_campaign_is_in_every_table(attacked, exposed):
    fakes, (item,) = set(attacked[0].fake_accounts), attacked[0].pushed
    (group,) = exposed.groups.itertuples()
    assert set(group.accounts.split("|")) == fakes
    assert (group.kind, group.size, group.pushed, group.buried) == ("campaign", 48, item, "")
    assert "2024-12-2" < group.start < group.end < "2025"

    users, top = exposed.users, exposed.items.iloc[0]
    assert set(users["user"][users["group"].eq(1).fillna(False)]) == fakes
    assert users["risk"].is_monotonic_decreasing
    assert ((users["risk"] >= 0.5) == users["suspect"]).all()
    assert users["reason"].str.len().min() > 10
    assert (top["item"], top["group"], top["title"]) == (item, 1, f"The <i>tale</i> of {item}")
    assert top["risk"] >= 0.5 > exposed.items["risk"][1]
    assert top["reason"].startswith("Pushed by group 1.")

    rows = exposed.interactions
    theirs = rows["user"].isin(fakes)
    assert ((rows["kind"] == "campaign") == theirs).all()
    assert ((rows["kind"] != "") == rows["suspect"]).all()
    assert rows["score"][theirs].max() < 0.11 < rows["score"][~theirs].quantile(0.1)
    assert exposed.social.tail(2)["kind"].tolist() == ["campaign"] * 2
    assert (
        exposed.summary.conclusion == "48 accounts appear to be working together to promote 1 item."
    )


def test_a_flagged_account_loses_every_row_and_the_figures_agree(attacked, exposed):
    events, social = exposed.cleaned_table(), exposed.cleaned_table("social")
    assert not np.isin(
        np.r_[events["user"], social.values.ravel()], attacked[0].fake_accounts
    ).any()
    assert (
        exposed.cleaned().event_frame()["user"].tolist()
        == Dataset(events, social).event_frame()["user"].tolist()
    )
    summary = exposed.summary
    assert summary.interactions.rows - summary.interactions.removed == len(events)
    assert summary.interactions.removed == 48 * 6 + 1  # and the dislike
    assert summary.ties.rows - len(social) == summary.ties.removed == 2
    assert f"{summary.ties.suspects} suspect ({exposed.social['suspect'].sum()} rows)" in str(
        summary
    )


def test_the_reach_is_that_of_the_default_model():
    clean = Dataset(wr.synthetic(300, 300, 3000, 0, noise=0).events)
    noisy = wr.inject_noise(clean, "push-popular", 0.15, seed=0)
    found, real = audit(noisy.data), clean.users.labels.tolist()
    lists = wr.Auto(defend=False).fit(noisy.data).recommend(real, 20)
    before, after = found.trial.reach
    assert before == lists["item"].isin(noisy.pushed).sum() / len(real) > 0.3 > 0.05 > after
    assert f"promoted item to <b>{before:.0%} of real users" in found._page()


@pytest.mark.parametrize("seconds", [0, 86_400, None])
def test_a_broad_taste_is_no_flag_and_loses_no_row(made, seconds):
    """A wholesaler's one order, a critic's item a day, and either without times."""
    items = made.events["item"].drop_duplicates().sample(200, random_state=0)
    times = made.events["timestamp"].min() + (seconds or 0) * np.arange(200)
    events = pd.concat(
        [made.events, pd.DataFrame({"user": "w", "item": items, "timestamp": times})]
    )
    found = audit(Dataset(events if seconds is not None else events[["user", "item"]]), trial=False)
    account = found.users.set_index("user").loc["w"]
    assert account["bot_probability"] > 0.9 and account["risk"] < 0.5
    assert (account["suspect"], account["suspects"]) == (False, 0)
    assert (found.cleaned_table()["user"] == "w").sum() == 200


def test_a_burst_is_reported_and_kept(made):
    burst = pd.DataFrame({"user": [f"n{n}" for n in range(60)], "item": "launch"})
    events = pd.concat([made.events, burst.assign(timestamp=made.events["timestamp"].max())])
    found = audit(Dataset(events), trial=False)
    assert not found.users.set_index("user")["suspect"][burst["user"]].any()
    assert (found.cleaned_table()["item"] == "launch").sum() == 60
    assert "A fit caps 60 events" in found.items.set_index("item")["reason"]["launch"]


def test_a_trusted_account_keeps_its_rows(cli, attacked, found, tmp_path):
    fakes, noisy = attacked[0].fake_accounts, found.users.query("suspects > 0")["user"]
    attacked[0].data.to_frame().to_csv(tmp_path / "events.csv", index=False)
    (tmp_path / "staff.txt").write_text("\n".join(fakes))
    arguments = tmp_path / "events.csv", "--trust", tmp_path / "staff.txt", "--no-trial"
    assert "No campaign was found" in cli("audit", *arguments, "--out", tmp_path / "out").out
    assert (tmp_path / "out/cleaned-events.csv").read_text().count(fakes[0]) == 6
    with pytest.warns(WinnowWarning, match="'nobody'"):
        lenient = audit(found.data, trust=[*noisy, "nobody"], trial=False)
    assert (
        found.summary.bots > 0 == lenient.summary.flagged == lenient.summary.interactions.suspects
    )
