import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

import winnowrec as wr
from winnowrec.core.errors import WinnowWarning
from winnowrec.data import write_table
from winnowrec.study import run_study
from winnowrec.study.results import FILES

ROOT = Path(__file__).parents[2]
POPULAR = {"name": "popular"}
NOISE = {"levels": [0, 0.3]}


def test_the_examples_in_the_docs(here, cli, capsys):
    page = (ROOT / "docs/research/study.md").read_text()
    Path("study.toml").write_text(re.findall(r"```toml\n(.*?)```", page, re.S)[0])
    result = cli("study", "study.toml", "--out", "results")
    assert result.status == 0, result.err
    assert "20 runs:" in result.err
    assert "events.csv, 20% uniform noise" in result.out
    assert {path.name for path in Path("results").iterdir()} == {*FILES, "runs"}
    assert all(f"`{name}`" in page for name in FILES)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(code, names)
    assert names["results"].tally() == "20 runs: 20 from the store"
    assert names["results"].trials.groupby("model").size().to_dict() == {"bpr": 3, "LightGCN": 3}


def test_a_run_is_a_plain_fit_with_three_separate_seeds(study):
    settings = {"dim": 8, "epochs": 3}
    metrics = ["ndcg@5", "sampled_capped_recall@3"]
    seeds = {"split": 1, "noise": 2, "training": 3}
    keys = {"seeds": seeds, "noise": {"kind": "popular", "levels": 0.2}, "metrics": metrics}
    results = run_study(study({"name": "bpr", "settings": settings}, **keys, negatives=9), "out")
    train, test = wr.Dataset("events.csv").split(0.2, seed=1)
    noisy = wr.inject_noise(train, "popular", 0.2, seed=2, avoid=[test]).data
    fitted = wr.BPR(**settings, seed=3).fit(noisy)
    run, expected = results.runs.iloc[0], wr.evaluate(fitted, test, k=5)
    assert run["ndcg@5"] == expected["ndcg@5"]
    sampled = wr.evaluation.evaluate_sampled(fitted, test, negatives=9, seed=1)
    assert run[metrics[1]] == sampled[metrics[1]]
    assert noisy.fingerprint().startswith(run["fingerprint"])
    assert json.loads(run["settings"]) == fitted.info["settings"]
    assert results.outcomes[0].record.facts["history"] == fitted.info["history"]
    stored = pd.read_parquet("out/per_user.parquet")
    assert stored[["user", "ndcg@5"]].equals(expected.per_user[["user", "ndcg@5"]])


def test_statistics_follow_from_the_per_user_rows(study):
    results = run_study(study(POPULAR, {"label": "B"}, seeds=[0, 1, 2], noise=NOISE), "out")
    runs = results.runs.query("model == 'B'").set_index(["level", "training_seed"])["ndcg@20"]
    row = results.summary.query("model == 'B' and level > 0 and metric == 'ndcg@20'").iloc[0]
    assert (row["mean"], row["sd"]) == pytest.approx((runs[0.3].mean(), runs[0.3].std()))
    lost = results.degradation.query("model == 'B' and metric == 'ndcg@20'").iloc[0]
    assert lost["change"] == pytest.approx((runs[0.3] / runs[0.0] - 1).mean())

    users = results.per_user().query("level == 0").pivot_table("ndcg@20", "user", "model")
    plain = stats.ttest_rel(users["B"], users["popular"])
    test = results.comparisons.query("level == 0 and metric == 'ndcg@20'").iloc[0]
    assert len(results.comparisons) == 8
    assert (test["low"], test["high"]) == pytest.approx(plain.confidence_interval(1 - 0.05 / 8))
    assert plain.pvalue <= test["p"] <= 8.001 * plain.pvalue < 0.05
    assert re.search(r"\| B \| \S+ ± \S+ ↓", Path("out/tables.md").read_text())


def test_test_rows_change_nothing_but_the_metrics(study):
    train, test = wr.Dataset("events.csv").split(0.3)
    write_table(train.to_frame(), "train.csv")
    found = []
    for half in (0, 1):
        write_table(test.to_frame()[half::2], "test.csv")
        keys = {"data": {"events": "train.csv", "test": "test.csv"}, "tuning": {"trials": 3}}
        model = {"name": "bpr", "settings": {"dim": 8, "epochs": 6}}
        found.append(run_study(study(model, **keys), f"out-{half}"))
    first, second = (results.outcomes[0].record.facts for results in found)
    assert found[0].trials.equals(found[1].trials)
    for name in ("chosen", "validation", "history"):
        assert first[name] == second[name]
    assert first["metrics"]["ndcg@20"] != second["metrics"]["ndcg@20"]


def test_only_what_changed_is_fitted_again(study, made):
    def fitted(*models, **keys):
        return sum(outcome.fresh for outcome in run_study(study(*models, **keys), "out").outcomes)

    assert fitted({}, POPULAR) == 2
    assert fitted({"label": "renamed", "settings": {"blur": 100}}, POPULAR) == 0
    assert fitted({"settings": {"blur": 2}}, POPULAR) == 1
    assert fitted(seeds=[0, 1]) == 1
    assert fitted(seeds={"split": 1}) == 1
    assert fitted(metrics=["ndcg@7"]) == 1
    assert [fitted(noise=NOISE, seeds={"noise": seed}) for seed in (0, 1, 1)] == [1, 1, 0]
    assert [fitted(metrics=["sampled_ndcg@3"], negatives=n) for n in (5, 6, 6)] == [1, 1, 0]
    write_table(made.events[::-1], "events.csv")
    assert fitted({}, POPULAR) == 0
    write_table(made.events[1:], "events.csv")
    assert fitted({}, POPULAR) == 2


def test_an_edited_model_is_fitted_again(study, here, monkeypatch):
    monkeypatch.syspath_prepend(here)
    fresh = []
    for text in ("first", "first", "edited"):
        monkeypatch.delitem(sys.modules, "mine", raising=False)
        Path("mine.py").write_text(f"import winnowrec\nclass Mine(winnowrec.Popular): '{text}'")
        fresh.append(run_study(study({"name": "mine:Mine"}), "out").outcomes[0].fresh)
    assert fresh == [True, False, True]


def test_numpy_numbers_in_a_history_are_stored(study):
    untuned = study({"settings": {"validation": 0}})
    fresh, stored = (run_study(untuned, "out").outcomes[0] for _ in range(2))
    assert fresh.record.facts["history"][0]["top"] > 0
    assert (stored.fresh, stored.record.facts) == (False, fresh.record.facts)


def test_a_damaged_run_is_fitted_again(study):
    first = run_study(study(), "out", store="shared")
    (file,) = Path("shared").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.warns(WinnowWarning, match="damaged"):
        second = run_study(study(), "other", store="shared")
    assert second.outcomes[0].fresh
    assert first.summary.equals(second.summary)


def test_a_failing_run_does_not_stop_the_others(here, cli):
    Path("s.toml").write_text(
        """data = { events = "events.csv" }
        noise = { levels = [0, 900] }
        models = [
            { name = "study_models:Blurred", label = "bad", settings = { trouble = "raise" } },
            { name = "study_models:Blurred", label = "odd", settings = { trouble = "warn" } },
        ]"""
    )
    result = cli("study", "s.toml", "--out", "out")
    assert (result.status, "4 runs: 1 fitted, 3 failed" in result.err) == (1, True)
    errors = pd.read_csv("out/runs.csv")["error"]
    assert errors[0] == "RuntimeError: no <luck> | today"
    assert errors[2:].str.contains("no room").all()
    assert "Mind the gap." in Path("out/report.html").read_text()


def test_stored_only_reports_without_fitting(study, fits):
    tuned = study({}, POPULAR, tuning={"trials": 2})
    assert run_study(tuned, "out", stored_only=True).tally() == "2 runs: 2 not run"
    run_study(study(POPULAR), "out")
    assert run_study(tuned, "out", stored_only=True).tally().endswith("1 from the store, 1 not run")
    assert not fits


@pytest.mark.parametrize(("kill_at", "trials_left"), [(4, 3), (10, 0)])
def test_a_killed_study_loses_one_fit(study, fits, kill_at, trials_left):
    """There are 6 trials, then 3 runs that each learn twice."""
    keys = study({"settings": {"trouble": "die"}}, tuning={"trials": 6}, seeds=[0, 1, 2])
    code = f"from winnowrec.study import run_study; run_study({keys!r}, 'out')"
    paths = os.pathsep.join([str(ROOT / "tests"), str(Path(wr.__file__).parents[1])])
    environment = os.environ | {"KILL_AT": str(kill_at), "PYTHONPATH": paths}
    assert subprocess.run([sys.executable, "-c", code], env=environment).returncode == -9
    resumed = run_study(keys, "out")
    finals = [model.seed for stage, model in fits if stage == "final"]
    assert finals == ([0, 1, 2] if trials_left else [2, 1])  # the run that died goes last
    assert len(fits) == trials_left + 2 * len(finals)
    assert not list(Path("out/runs").glob("*.started"))
    unbroken = run_study(keys, "unbroken")
    assert resumed.trials.equals(unbroken.trials)
    assert resumed.summary.equals(unbroken.summary)


@pytest.mark.parametrize(
    ("on", "searches"), [("every-run", 6), ("first-seed", 4), ("clean-first-seed", 2)]
)
def test_choices_are_reused_but_never_across_splits(study, on, searches):
    seeds = {"split": [0, 0, 1], "training": [0, 1, 2]}
    results = run_study(study(tuning={"trials": 4, "on": on}, seeds=seeds, noise=NOISE), "out")
    assert len(results.trials) == 4 * searches
    for run in results.runs.itertuples():
        trials = results.trials.query(f"split_seed == {run.split_seed}")
        if on != "clean-first-seed":
            trials = trials.query(f"level == {run.level}")
        if on == "every-run":
            trials = trials.query(f"training_seed == {run.training_seed}")
        winner = json.loads(trials.loc[trials["validation"].idxmax(), "settings"])
        assert winner.items() <= json.loads(run.settings).items()
        assert winner["blur"] < 100


def test_each_model_gets_the_same_number_of_distinct_trials(study):
    models = [
        {"label": "usual"},
        {"label": "range", "search": {"blur": {"low": 0, "high": 1}}},
        {"label": "whole", "search": {"salt": {"low": 1, "high": 99, "log": True}}},
        {"label": "small", "settings": {"blur": 1}},
        {"label": "flaky", "search": {"trouble": ["raise", "warn"]}},
        {"label": "off", "search": {}},
    ]
    results = run_study(study(*models, tuning={"trials": 12}), "out")
    counts = results.trials.groupby("model")["settings"].nunique().to_dict()
    assert counts == {"usual": 12, "range": 12, "whole": 12, "small": 3, "flaky": 3}
    assert len(results.trials) == sum(counts.values())
    assert (results.trials["error"] != "").sum() == 1
    assert not results.failures


def test_sweeps_change_one_setting_or_cross_two(study):
    sweep = {"blur": [0, 5], "salt": [1, 2, 3]}
    models = {"label": "each", "sweep": sweep}, {"label": "both", "sweep": sweep, "cross": True}
    results = run_study(study(*models), "out")
    assert results.runs.groupby("model").size().to_dict() == {"each": 6, "both": 7}
    settings = results.runs.set_index("variant")["settings"]
    assert {"blur": 100, "salt": 3}.items() <= json.loads(settings["salt=3"]).items()
    assert {"blur": 5, "salt": 2}.items() <= json.loads(settings["blur=5, salt=2"]).items()
    assert len(results.comparisons) == 4


def test_scores_of_real_and_injected_rows(study):
    results = run_study(study(POPULAR, noise=NOISE, scores=True), "out")
    train, test = wr.Dataset("events.csv").split()
    noisy, fake, _ = wr.inject_noise(train, "uniform", 0.3, seed=0, avoid=[test])
    counts = noisy.to_frame().groupby("item")["user"].transform("size")
    pairs = stats.mannwhitneyu(counts[~fake], counts[fake]).statistic
    (row,) = results.scores.to_dict("records")
    assert row["auc"] == pytest.approx(pairs / fake.sum() / (~fake).sum())
    assert (row["real_50"], row["fake_50"]) == (counts[~fake].median(), counts[fake].median())


def test_a_model_can_give_its_own_edge_scores(study):
    settings = {"dim": 8, "epochs": 2, "denoiser": "paper"}
    model = {"name": "rocse", "settings": settings, "edge_scores": True}
    results = run_study(study(model, noise={"levels": 0.3}), "out")
    assert not results.failures
    (row,) = results.scores.to_dict("records")
    assert row["score"] == "edge"
    assert 0 <= row["fake_50"] < row["real_50"] <= 1


def test_the_winner_is_tested_against_the_runner_up(study):
    twins = [{"label": name, "settings": {"blur": 0.5, "salt": n}} for n, name in enumerate("AB")]
    results = run_study(study({"label": "poor"}, *twins, metrics=["ndcg@20"]), "out")
    users = results.per_user().pivot_table("ndcg@20", "user", "model")
    best, second, _ = users.mean().sort_values(ascending=False).index
    lead = results.leads.iloc[0]
    assert (lead["model"], lead["other"]) == (best, second)
    assert lead["p"] == pytest.approx(stats.ttest_rel(users[best], users[second]).pvalue)
    assert lead["p"] > 0.05
    tables = Path("out/tables.md").read_text()
    assert re.findall(r"\| (\w+) \| \*\*", tables) == ["A", "B"]
    assert f"| ndcg@20 | {best} | {second} | no |" in tables
    assert "| events.csv | 20% at random | at random | 120 |" in tables
    assert re.search(r"caption\{Accuracy.*Bold marks.*uparrow", Path("out/tables.tex").read_text())


def test_a_campaign_is_measured_by_its_exposure(study):
    model = POPULAR | {"settings": {"defend": False}}
    noise = {"kind": "push-short", "levels": [0, 0.02, 0.5]}
    exposure = run_study(study(model, noise=noise), "out").runs["exposure"]
    assert pd.isna(exposure[0])
    assert exposure[1] == 0
    assert exposure[2] > 0.8
    assert "push-short: exposure" in Path("out/report.html").read_text()


@pytest.mark.parametrize("reference", ["sharp", "dull"])
def test_a_pair_of_models_gets_one_answer_and_it_comes_first(study, reference):
    blurs = {"sharp": 0.0, "dull": 8.0, "blind": 100.0}
    models = [{"label": label, "settings": {"blur": blur}} for label, blur in blurs.items()]
    results = run_study(study(*models, reference=reference), "out")
    leads = results.leads.set_index(["model", "other", "metric"])
    shared = 0
    for row in results.comparisons.itertuples():
        for pair, sign in (((row.model, reference), 1), ((reference, row.model), -1)):
            if (key := (*pair, row.metric)) in leads.index:
                lead, shared = leads.loc[key], shared + 1
                assert (lead["p"], sign * lead["difference"]) == (row.p, row.difference)
                assert sorted([sign * lead["low"], sign * lead["high"]]) == [row.low, row.high]
    assert shared >= 4
    headings = re.findall(r"^## (.*)", Path("out/tables.md").read_text(), re.MULTILINE)
    assert headings[:2] == ["The best against the runner-up", "Accuracy"]
