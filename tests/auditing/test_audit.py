import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from winnowrec.auditing import audit, findings, result, trial
from winnowrec.core.errors import SettingsError
from winnowrec.data import Dataset, Interactions, inject_noise, synthetic
from winnowrec.recommender import Graphs, Scorer
from winnowrec.recommender.lists.ranking import rank
from winnowrec.training import Fold, Run

EVENTS = 'user,item,rating,note\n007,a,5,x\n7,a,0,no\n007,a,4,again\n=1+1,b,3,"p,q"\nNA,b,1,\n'
FOLLOWS = "user,friend,since\nNA,007,2020\n007,NA,2021\nNA,NA,2022\nNA,007,2020\n'=1+1,007,2024\n"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "events.csv").write_text(EVENTS)
    (tmp_path / "follows.csv").write_text(FOLLOWS)
    return tmp_path / "events.csv", tmp_path / "follows.csv"


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_every_row_is_reported_at_its_source_row(made, found):
    for table, source, fake, end in (
        (found.interactions, made.events, np.append(made.fake_events, [False] * 2), "item"),
        (found.social, made.social, made.fake_ties, "friend"),
    ):
        assert list(table) == ["row", "user", end, "score", "suspect", "reason", "kind"]
        assert table["row"].tolist() == list(range(1, len(source) + 1))
        assert table[["user", end]].values.tolist() == source[["user", end]].values.tolist()
        assert table["score"][fake].mean() < table["score"][~fake].mean() - 0.2
        assert fake[table["suspect"]].mean() > 2.5 * fake.mean()
        reasons = table["reason"][table["suspect"]]
        assert reasons.str.contains("random pick|strangers|bot").all()


def test_a_reason_quotes_true_counts(made, found):
    rows = found.interactions[found.interactions["reason"].str.contains("no friend has it")]
    assert len(rows) > 20
    both = pd.concat([made.social, made.social.set_axis(["friend", "user"], axis=1)])
    for row in rows.head(20).itertuples():
        friends = both["friend"][both["user"] == row.user]
        assert f"user's {(made.events['user'] == row.user).sum() - 1} other items" in row.reason
        assert f"({len(friends)} friend" in row.reason
        assert row.item not in made.events["item"][made.events["user"].isin(friends)].tolist()


def test_a_new_user_and_a_rare_item_are_unknown(found):
    last = found.interactions.tail(2)
    assert not last["suspect"].any()
    assert last["reason"].tolist() == [
        "Unknown: the user has too few other items",
        "Unknown: the item has too few other users",
    ]


def test_roll_ups_add_up(found):
    for table, key in ((found.users, "user"), (found.items, "item")):
        table, groups = table[table["interactions"] > 0], found.interactions.groupby(key)
        assert table["suspects"].tolist() == groups["suspect"].sum()[table[key]].tolist()
        np.testing.assert_allclose(table["score"], groups["score"].mean()[table[key]], rtol=1e-5)
    assert found.users["suspect_ties"].sum() == 2 * found.summary.ties.suspects


def test_bots_come_first_without_a_social_table():
    clean = synthetic(users=500, items=400, interactions=15_000, ties=0, noise=0)
    noisy = inject_noise(Dataset(clean.events), "bots", 0.04, seed=1)
    found = audit(noisy.data, trial=False)
    bots = found.users["user"].str.startswith("bot")
    assert bots.head(bots.sum()).all()
    assert found.users["suspect"][bots].all()
    assert found.users["suspect"][~bots].sum() <= 2
    assert "minutes" in found.users["reason"][0]
    assert found.findings.interactions.suspect[noisy.fake_interactions].all()
    assert set(found.users["kind"][bots]) == {"bot"}
    assert found.users["risk"][bots].min() >= 0.6
    assert found.social is None
    with pytest.raises(SettingsError, match="social"):
        found.cleaned_table("social")


@pytest.mark.parametrize("verdict", ["helped", "did not help", "hurt", "not tried"])
def test_cleaning_and_its_advice_follow_the_trial(made, found, verdict):
    found, helped = replace(found, trial=replace(found.trial, verdict=verdict)), verdict == "helped"
    for name, source, judged in (
        ("events", made.events, found.interactions),
        ("social", made.social, found.social),
    ):
        assert {"chance", "bot"} <= set(judged["kind"])
        dropped = judged["kind"].isin(["bot", "chance"] if helped else ["bot"])
        pd.testing.assert_frame_equal(
            found.cleaned_table(name), source[~dropped].reset_index(drop=True)
        )
        assert found.summary.tables[name].removed == dropped.sum()
    from_tables = Dataset(found.cleaned_table(), found.cleaned_table("social"))
    assert found.cleaned().fingerprint() == from_tables.fingerprint()
    page = found._page()
    assert ("Train other tools on the cleaned" in page) == helped != ("Keep training as" in page)


def test_a_shop_without_fakes_loses_no_sale():
    events = synthetic(users=500, items=400, interactions=12_000, ties=0, noise=0).events
    found = audit(Dataset(events))
    assert found.summary.interactions.suspects > 100 and not found.trial.helped
    assert len(found.cleaned_table()) == len(events) and "Nothing was removed" in found._page()


def test_words_agree_with_scores_and_the_page_with_the_terminal(found, exposed):
    for table in (found.interactions, found.social, exposed.interactions):
        weak, well = (
            table["score"][table["reason"].str.match(w)] for w in ("Fits weak", "Fits the")
        )
        assert weak.max() < well[~table["suspect"]].min()
    shares = re.findall(r"About ([\d.]+%)", str(found))
    assert len(shares) == 2 and shares == re.findall(r"About ([\d.]+%)", found._page())


def test_a_suspect_pair_loses_all_its_rows(made):
    events = made.events.drop(columns="timestamp")
    found, twice = (audit(Dataset(pd.concat([events] * n)), trial=False) for n in (1, 2))
    pd.testing.assert_series_equal(twice.interactions["kind"], found.interactions["kind"])
    twice, once = (replace(a, trial=trial.CleaningEffect("helped")) for a in (twice, found))
    assert len(twice.cleaned_table()) == 2 * len(once.cleaned_table())
    assert twice.summary.faults == 0


@pytest.mark.parametrize(
    ("table", "duplicates"),
    [
        ("event,timestamp view,1 purchase,2 purchase,9 purchase,9", [[4, 3]]),
        ("rating 1 5 5", []),
        ("timestamp,colour 1,red 1,blue 1,blue 1,red", [[3, 2], [4, 1]]),
        ("event,timestamp buy,3 dislike,2 dislike,2", [[3, 2]]),
    ],
)
def test_a_duplicate_equals_an_earlier_row_in_every_cell_and_has_a_time(
    tmp_path, table, duplicates
):
    header, *rows = table.split()
    (tmp_path / "in.csv").write_text(
        "\n".join([f"user,item,{header}", *(f"a,x,{r}" for r in rows)])
    )
    found = audit(Dataset(tmp_path / "in.csv"))
    assert found.faults[["row", "first_row"]].values.tolist() == duplicates
    assert len(found.cleaned_table()) == len(rows) - len(duplicates)


def test_cells_that_hold_lists_are_compared_too():
    events = pd.DataFrame({"user": "a", "item": "x", "timestamp": 1, "tags": [[1], [2], [1]]})
    assert audit(Dataset(events)).faults["row"].tolist() == [3]


def test_a_mostly_random_table_is_not_judged_and_loses_nothing():
    events = synthetic(users=300, items=300, interactions=8000, ties=0, noise=0.7).events
    found = audit(Dataset(events[["user", "item"]]))
    assert "not judged, because too many of them look like random pairs" in str(found)
    assert "0 suspect" not in str(found)
    assert len(found.cleaned_table()) == len(events)


def test_the_trial_tries_the_delivered_data_on_rows_that_vouched_for_nothing(found, monkeypatch):
    hidden, fits, judge, design = [], [], findings.judge_interactions, trial.Ridge.design
    monkeypatch.setattr(
        findings, "judge_interactions", lambda *a, **k: hidden.append(k["hidden"]) or judge(*a, **k)
    )
    monkeypatch.setattr(trial.Ridge, "design", lambda *a: fits.append(a[1]) or design(*a))
    again, pairs = audit(found.data), found.data.interactions
    (held,), (whole, cleaned), suspect = hidden, fits, again.findings.interactions.suspect
    assert held.sum() > 500
    flagged = again.findings.accounts.flagged[pairs.user]
    assert (whole.matrix != pairs.select(~held & ~flagged).matrix).nnz == 0
    assert (cleaned.matrix != pairs.select(~held & ~suspect).matrix).nnz == 0
    assert whole.social.nnz - cleaned.social.nnz == 2 * again.trial.dropped_ties > 0
    assert again.trial.dropped == (suspect & ~flagged).sum()
    assert again.trial == found.trial
    assert (
        again.trial.interval[0] < again.trial.after - again.trial.before < again.trial.interval[1]
    )


def test_the_trials_model_is_ridge_where_the_rank_is_full():
    dense = np.random.default_rng(0).random((200, 40)) < 0.2
    pairs, users = Interactions.from_matrix(sp.csr_array(dense)), np.arange(200)
    scorer = Scorer(
        trial.Ridge(popularity_power=0.1).learn(Fold(pairs), Run()).parts, Graphs(pairs)
    )
    quick, full = trial._lists(pairs, None, users, 0), rank(scorer, scorer.query(users), trial.K)
    np.testing.assert_allclose(quick.score, full.score, atol=2e-3)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ([0.1, 0.2], "helped"),
        ([-0.1, -0.2], "hurt"),
        ([0.1, -0.09], "did not help"),
        ([0, 0], "did not help"),
    ],
)
def test_verdicts(change, verdict):
    assert trial.compare(np.full(40, 0.5), 0.5 + np.tile(change, 20)).verdict == verdict


def test_the_command_writes_everything_and_keeps_faults_apart(cli, files, tmp_path):
    done = cli("audit", files[0], "--social", files[1], "--min-rating", 1, "--out", tmp_path)
    assert done.status == 0
    assert "3 interactions: not judged, because there are fewer than 200" in done.out
    assert (files[0].read_text(), files[1].read_text()) == (EVENTS, FOLLOWS)
    rows = read(tmp_path / "interactions.csv")
    assert rows.values[:, :3].tolist() == [["1", "007", "a"], ["4", "'=1+1", "b"], ["5", "NA", "b"]]
    assert read(tmp_path / "social.csv").values[:, :3].tolist() == [
        ["1", "NA", "007"],
        ["2", "007", "NA"],
        ["5", "'=1+1", "007"],
    ]
    assert read(tmp_path / "faults.csv").values.tolist() == [
        ["social", "3", "NA", "NA", "self-link", ""],
        ["social", "4", "NA", "007", "duplicate", "1"],
    ]
    assert read(tmp_path / "cleaned-events.csv")["note"].tolist() == ["x", "no", "again", "p,q", ""]
    assert read(tmp_path / "cleaned-social.csv")["since"].tolist() == ["2020", "2021", "2024"]
    assert all(
        (tmp_path / name).stat().st_size for name in ("users.csv", "items.csv", "report.html")
    )


def test_parquet_keeps_its_types_and_a_bare_file_stays_bare(tmp_path):
    events = pd.DataFrame({"user": [2**53 + 1, 7], "item": [1, 2], "price": [0.5, None]})
    events.to_parquet(tmp_path / "in.parquet")
    (tmp_path / "trust.txt").write_text(f"{2**53 + 1} 7\n")
    found = audit(Dataset(tmp_path / "in.parquet", tmp_path / "trust.txt"))
    found.save(tmp_path / "out")
    assert found.social[["user", "friend"]].values.tolist() == [[2**53 + 1, 7]]
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/cleaned-events.parquet"), events)
    assert (tmp_path / "out/cleaned-social.csv").read_text() == f"{2**53 + 1},7\n"


def test_a_social_table_of_self_links_only(files, tmp_path):
    files[1].write_text("user,friend\nNA,NA\n")
    with pytest.warns(match="No tie"):
        found = audit(Dataset(*files, min_rating=1))
    found.save(tmp_path / "out")
    assert read(tmp_path / "out/social.csv").empty
    assert found.summary.faults == 1


@pytest.mark.parametrize("name", ["social.csv", "cleaned-events.csv", "report.html"])
def test_an_input_is_never_overwritten(cli, files, tmp_path, name):
    (tmp_path / name).symlink_to(files[1])
    done = cli("audit", files[0], "--social", files[1], "--out", tmp_path)
    assert done.status == 2
    assert "overwrite its input" in done.err
    assert "Scoring" not in done.err
    with pytest.raises(SettingsError, match="overwrite"):
        audit(Dataset(*files, min_rating=1)).save(tmp_path)
    assert files[1].read_text() == FOLLOWS
    assert len(list(tmp_path.iterdir())) == 3


def test_a_folder_holds_one_audit_and_loses_no_file_of_the_users(files, tmp_path):
    out, data = tmp_path / "out", Dataset(files[0], min_rating=1)
    audit(Dataset(*files, min_rating=1)).save(out)
    data.to_frame().to_parquet(tmp_path / "in.parquet")
    written = audit(Dataset(tmp_path / "in.parquet")).save(out)
    assert set(out.iterdir()) == set(written)

    (out / "social.csv").write_text(FOLLOWS)
    audit(data).save(out)
    (out / "items.csv").write_text("item,title\na,Mine\n")
    with pytest.raises(SettingsError, match="which no audit wrote"):
        audit(data).save(out)
    assert (out / "social.csv").read_text() == FOLLOWS
    assert "Mine" in (out / "items.csv").read_text()


@pytest.mark.parametrize("name", ["report.html", "cleaned-events.csv"])
def test_a_file_of_the_users_with_an_audits_name_is_not_replaced(files, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(SettingsError, match="which no audit wrote"):
        audit(Dataset(files[0], min_rating=1)).save(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_a_users_copy_of_a_cleaned_table_outlives_the_next_audit(files, tmp_path):
    found, copy = audit(Dataset(files[0], min_rating=1)), tmp_path / "out/cleaned-events.parquet"
    found.save(copy.parent)
    found.cleaned_table().to_parquet(copy)
    found.save(copy.parent)
    assert copy.exists()


def test_the_files_are_as_private_as_the_input(files, tmp_path):
    files[0].chmod(0o600)
    written = audit(Dataset(*files, min_rating=1)).save(tmp_path / "out")
    assert {path.stat().st_mode & 0o777 for path in written} == {0o600}


def test_a_notebook_shows_the_summary(found):
    assert found.summary.conclusion in found._repr_html_()


def test_a_failed_save_leaves_the_earlier_files(found, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    (tmp_path / "interactions.csv").write_text(earlier := "row,user,item,score,suspect,reason")
    monkeypatch.setattr(result.Audit, "cleaned_table", fail)
    with pytest.raises(OSError, match="No space"):
        found.save(tmp_path)
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"interactions.csv": earlier}


def test_bad_arguments(made, found, files):
    with pytest.raises(SettingsError, match="takes a Dataset"):
        audit(made.events)
    with pytest.raises(SettingsError, match="seed"):
        audit(found.data, seed=-1)
    with pytest.raises(SettingsError, match="not a folder"):
        found.save(files[0])
