from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from timed import shop_log

import winnowrec as wr
from winnowrec.data import synthetic

LOG = shop_log(900)
FIT = "fit", "events.csv", "--model", "itemknn", "--validation", 0, "--no-defend", "--out"


def verdicts(model):
    marks = model.graphs.trusted, model.graphs.discounted
    return [[] if mark is None else sorted(model.users.labels[mark]) for mark in marks]


def fit(log=LOG, **keywords):
    return wr.fit(log, model="itemknn", validation=0, **keywords)


def ids(name, *labels):
    Path(name).write_text("\n".join(labels))
    return name


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.to_csv("events.csv", index=False)


def test_verdicts_last_through_updates_fits_promotions_and_rollbacks(cli):
    assert cli(*FIT, "m", "--trust", ids("t", "u1"), "--block", ids("b", "u2")).status == 0
    done = cli("update", "m", "--block", ids("b", "u3", "later"), "--out", "m")
    assert "blocked accounts are not in the model: 'later'" in done.err
    assert cli(*FIT, "m").status == 0
    model = wr.load("m")
    assert verdicts(model) == [["u1"], ["u2", "u3"]]
    assert model.info["discounted"]["accounts"] == 2  # The fit itself left them out.
    assert "later" in verdicts(model.update({"later": ["i30"]}))[1]
    assert wr.promote(fit(LOG[5:]), "m") and verdicts(wr.load("m")) == [["u1"], ["u2", "u3"]]
    wr.load("m").update(trust=["u2"], block=["u1"]).save("m")
    assert verdicts(wr.rollback("m")) == [["u2"], ["u1", "u3"]]
    model.save("m")  # a stale copy
    assert verdicts(wr.load("m")) == [["u2"], ["u1", "u3"]]
    wr.load("m").forget(user="u3").save("m")
    assert b'"u3"' not in Path("m").read_bytes()


def test_a_blocked_account_counts_for_nobody_else():
    pushed = pd.concat([LOG, LOG[-60:].assign(user="shill", event="purchase")])
    users = LOG["user"].unique()
    usual, blocked, open_ = (
        model.recommend(users, 5)["item"]
        for model in (fit(), fit(pushed, block=["shill"]), fit(pushed))
    )
    assert blocked.equals(usual) and not open_.equals(usual)


def test_contradictions_are_refused():
    with pytest.raises(wr.DataError, match="both trusted and blocked: 'u1'"):
        fit(trust=["u1"], block=["u1", "u2"])
    with pytest.raises(wr.DataError, match="Every account"):
        fit().update(block="events.csv")


def test_an_audit_says_what_is_new_and_groups_keep_their_numbers(cli):
    shop = synthetic(600, 300, 9000, 0, noise=0).events[["user", "item", "timestamp"]]
    best = shop["item"].value_counts().index

    def audit(campaigns, *flags):
        tables = [shop]
        for name, (size, at) in campaigns.items():
            rows = [
                (f"={name}{n}", item) for n in range(size) for item in [*best[at : at + 3], name]
            ]
            times = shop["timestamp"].max() + 86_400 * at + np.arange(len(rows))
            tables.append(pd.DataFrame(rows, columns=["user", "item"]).assign(timestamp=times))
        pd.concat(tables).to_parquet("log.parquet")
        done = cli("audit", "log.parquet", "--no-trial", "--out", "audit", *flags)
        return done.out, pd.read_csv("audit/groups.csv"), pd.read_csv("audit/users.csv")

    out, groups, _ = audit({"a": (30, 0)})
    assert groups["group"].tolist() == [1] and "earlier" not in out
    fake = shop["user"].iloc[0]
    out, groups, users = audit({"a": (33, 0), "b": (50, 3)}, "--block", ids("b", fake))
    assert "53 accounts newly flagged, 0 no longer, and new groups: 2." in out
    assert groups[["group", "pushed", "new_accounts"]].values.tolist() == [
        [2, "b", 50],
        [1, "a", 3],
    ]
    assert users["new"].sum() == 53 and users.query("kind == 'blocked'")["user"].tolist() == [fake]
    assert users["reason"].str.startswith("In group 2").sum() == 50
    assert fake not in set(pd.read_parquet("audit/cleaned-events.parquet")["user"])
    page = Path("audit/report.html").read_text()
    assert (
        page.index("<b>Group 2</b>") < page.index("<b>Group 1</b>") and "53 accounts newly" in page
    )
    assert "no earlier audit" in cli("audit", "events.csv", "--since", ".", "--out", "x").err
