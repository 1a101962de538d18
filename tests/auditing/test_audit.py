from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from winnowrec.auditing import audit, result, trial
from winnowrec.core.errors import SettingsError
from winnowrec.data import Dataset, inject_noise, synthetic

EVENTS = 'user,item,rating,note\n007,a,5,x\n7,a,0,no\n007,a,4,again\n=1+1,b,3,"p,q"\nNA,b,1,\n'
FOLLOWS = "user,friend,since\nNA,007,2020\n007,NA,2021\nNA,NA,2022\nNA,007,2023\n'=1+1,007,2024\n"


@pytest.fixture(scope="module")
def made():
    made = synthetic(users=500, items=400, interactions=12_000, ties=3000, noise=0.15)
    extra = [("newcomer", made.events["item"][0]), (made.events["user"][0], "rarity")]
    extra = pd.DataFrame(extra, columns=["user", "item"]).assign(timestamp=1_704_067_200)
    return made._replace(events=pd.concat([made.events, extra], ignore_index=True))


@pytest.fixture(scope="module")
def found(made):
    return audit(Dataset(made.events, made.social))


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
        assert list(table) == ["row", "user", end, "score", "suspect", "reason"]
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
    assert found.of_interactions.suspect[noisy.fake_interactions].all()
    assert found.social is None
    with pytest.raises(SettingsError, match="social"):
        found.cleaned_table("social")


def test_cleaning_drops_exactly_the_suspects(made, found):
    kept = made.events[~found.interactions["suspect"]].reset_index(drop=True)
    pd.testing.assert_frame_equal(found.cleaned_table(), kept)
    from_tables = Dataset(found.cleaned_table(), found.cleaned_table("social"))
    assert found.cleaned().fingerprint() == from_tables.fingerprint()
    assert len(from_tables.ties) == len(made.social) - found.summary.ties.suspects


def test_a_suspect_pair_loses_all_its_rows(files):
    found = audit(Dataset(*files, min_rating=1))
    first = np.array([True, False])
    ties = replace(found.of_ties, noise=first * 1.0, unknown=~first)
    assert len(found.cleaned_table("social")) == 3
    left = replace(found, of_ties=ties).cleaned_table("social")
    assert left["since"].tolist() in (["2024"], ["2020", "2021"])


def test_the_trial_chooses_its_suspects_without_the_held_out_rows(found, monkeypatch):
    judged, fits = [], []
    judge, learn = trial.judge_interactions, trial.Ridge.learn
    monkeypatch.setattr(
        trial, "judge_interactions", lambda m, *a, **k: judged.append(m) or judge(m, *a, **k)
    )
    monkeypatch.setattr(trial.Ridge, "learn", lambda *a: fits.append(a[1].matrix) or learn(*a))
    outcome = trial.try_dropping(found.data, 0)
    (whole, cleaned), wanted = fits, trial.Fold.split(found.data, 0.1).held
    assert wanted.nnz > 1000
    assert judged[0].multiply(wanted).nnz == whole.multiply(wanted).nnz == 0
    assert whole.nnz - cleaned.nnz == outcome.dropped > 0
    assert outcome.interval[0] < outcome.after - outcome.before < outcome.interval[1]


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
    assert trial.compare(np.full(40, 0.5), 0.5 + np.tile(change, 20), 1).verdict == verdict


def test_the_command_writes_everything_and_keeps_faults_apart(cli, files, tmp_path):
    done = cli("audit", files[0], "--social", files[1], "--min-rating", 1, "--out", tmp_path)
    assert done.status == 0
    assert "3 interactions: 0 suspect, 3 unknown" in done.out
    assert (files[0].read_text(), files[1].read_text()) == (EVENTS, FOLLOWS)
    rows = read(tmp_path / "interactions.csv")
    assert rows.values[:, :3].tolist() == [["1", "007", "a"], ["4", "'=1+1", "b"], ["5", "NA", "b"]]
    assert read(tmp_path / "social.csv").values[:, :3].tolist() == [
        ["1", "NA", "007"],
        ["2", "007", "NA"],
        ["5", "'=1+1", "007"],
    ]
    assert read(tmp_path / "faults.csv").values.tolist() == [
        ["events", "3", "007", "a", "duplicate", "1"],
        ["social", "3", "NA", "NA", "self-link", ""],
        ["social", "4", "NA", "007", "duplicate", "1"],
    ]
    assert read(tmp_path / "cleaned-events.csv")["note"].tolist() == ["x", "no", "p,q", ""]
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
    assert found.summary.faults == 2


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


def test_a_failed_save_leaves_the_earlier_files(found, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    (tmp_path / "interactions.csv").write_text("earlier")
    monkeypatch.setattr(result.Audit, "cleaned_table", fail)
    with pytest.raises(OSError, match="No space"):
        found.save(tmp_path)
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"interactions.csv": "earlier"}


def test_bad_arguments(made, found, files):
    with pytest.raises(SettingsError, match="takes a Dataset"):
        audit(made.events)
    with pytest.raises(SettingsError, match="seed"):
        audit(found.data, seed=-1)
    with pytest.raises(SettingsError, match="not a folder"):
        found.save(files[0])
