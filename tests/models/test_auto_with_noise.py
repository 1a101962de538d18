"""How `auto` finds stray events, weighs them, and reads signals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from handmade import browsing, by_user
from scipy.stats import mannwhitneyu

import winnowrec as wr
from winnowrec.models.auto.members import COUNTED
from winnowrec.recommender import Scorer
from winnowrec.recommender.changes.judging import evidence_of
from winnowrec.training import Fold, Run
from winnowrec.training.denoising import denoised

pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")


def fit(table, **settings):
    return wr.Auto(budget=1e-6, **settings).fit(table.drop(columns="stray", errors="ignore"))


def trust_of(model, table):
    """For each row of the table, the trust that the model has in its event."""
    events = model.graphs.events
    own = {"user": model.users.take(events.user), "item": model.items.take(events.item)}
    own = pd.DataFrame(
        own | {"timestamp": events.time, "trust": events.column("trust").astype(float)}
    )
    return table.merge(own.groupby(["user", "item", "timestamp"]).mean().reset_index())


def auc(rows):
    real, stray = (rows.loc[rows["stray"] == kind, "trust"] for kind in (False, True))
    return mannwhitneyu(real, stray).statistic / len(real) / len(stray)


@pytest.fixture(scope="module")
def noisy():
    return fit(browsing(strays=0.4))


@pytest.fixture(scope="module")
def clean():
    return fit(browsing())


def test_strays_count_less_and_the_fit_says_how_many_there_are(noisy):
    rows = trust_of(noisy, browsing(strays=0.4))
    assert auc(rows) > 0.9 and rows["trust"].min() > 0
    noise = noisy.info["noise"]
    assert noise["denoised"] and 0.15 < noise["events"] < 0.35
    assert f"About {noise['events']:.0%} of the events look like noise" in noisy.info["notes"][-1]
    assert f"{noise['with']:.4f} with, {noise['without']:.4f} without" in noisy.info["notes"][-1]


def test_strays_in_runs_are_found_and_a_saved_model_judges_them_alike(tmp_path):
    table, random = browsing().assign(stray=False), np.random.default_rng(0)
    runs = table.sample(len(table) // 48, random_state=0).assign(stray=True)
    runs = runs.loc[runs.index.repeat(12)]
    table = pd.concat([table, runs.assign(item=random.choice(table["item"], len(runs)))])
    model = fit(table)
    judge, rows = model.graphs.judge, trust_of(model, table)
    assert judge.shares.sum() < 0.07 < model.info["noise"]["events"] < 0.25
    trust = rows.groupby("stray")["trust"].mean()
    assert trust[True] < 0.55 and trust[False] > 0.95
    model.save(tmp_path / "model")
    assert wr.load(tmp_path / "model").graphs.judge.runs == judge.runs


def test_the_note_is_about_the_model_that_was_kept(monkeypatch):
    scores = np.zeros(100), np.linspace(0.1, 0.2, 100)
    monkeypatch.setattr("winnowrec.models.auto.model._with_and_without", lambda *_: scores)
    model = fit(browsing(strays=0.4))
    assert "hurt" in model.info["notes"][-1] and "so they count fully" in model.info["notes"][-1]
    assert not model.info["noise"]["denoised"] and "trust" not in model.graphs.events.columns


def test_the_audit_shows_the_score_that_the_fit_uses(noisy):
    table = browsing(strays=0.4)
    found = wr.audit(wr.Dataset(table.drop(columns="stray")), trial=False).interactions
    trust = trust_of(noisy, table).groupby(["user", "item"])["trust"].max().reset_index()
    both = found.merge(trust)
    assert len(both) == len(found) and both["score"].corr(both["trust"]) > 0.9


def test_a_clean_log_gets_the_lists_that_it_would_without_denoising(clean):
    assert clean.info["noise"]["events"] < 0.03 and not clean.info["noise"]["denoised"]
    assert "too little for denoising to matter" in clean.info["notes"][-1]
    assert clean.recommend(k=5).equals(fit(browsing(), denoise=False).recommend(k=5))


def test_the_members_learn_less_from_strays():
    def off_the_shelf(fold):
        """For ridge and the order, the share of the squared scores that far shelves get."""
        ridge = wr.Ridge(validation=0).learn(fold, Run()).parts
        (order,) = (member for member in COUNTED if member.name == "what follows what")
        shelves = data.items.take(np.arange(300)) // 12
        far = (shelves - data.users.take(np.arange(250))[:, None] + 3) % 25 > 9
        for parts in (ridge, order.learn(fold, Run())):
            scorer = Scorer(parts, fold.graphs)
            scores = scorer.scores(scorer.query(np.arange(250))) ** 2
            yield (scores * far).sum() / scores.sum()

    data = wr.Dataset(browsing(strays=0.4).drop(columns="stray"))
    fold = denoised(Fold.whole(data, 0))
    for less, raw in zip(off_the_shelf(fold), off_the_shelf(fold.raw()), strict=True):
        assert less < 0.6 * raw


def test_rare_items_do_not_inflate_the_score_of_a_noisy_log():
    table = browsing(strays=0.4).drop(columns="stray")
    rare = table.nlargest(1500, "timestamp").assign(item=np.arange(1000, 2500))
    events = wr.Dataset(pd.concat([table, rare])).events
    fold = Fold(events.with_columns(trust=np.ones(len(events)))).hold_out(0.3, "time")
    plain = replace(fold.validation, held=fold.held.sign(), unit=1.0)
    parts = wr.Ridge(validation=0).learn(fold, Run()).parts
    assert fold.validation.score(parts) == pytest.approx(plain.score(parts), rel=0.02)
    assert fold.unit < 0.7


def test_held_out_events_do_not_vouch_for_the_earlier_ones():
    whole = denoised(Fold.whole(wr.Dataset(browsing(strays=0.4).drop(columns="stray")), 0))
    fold = whole.hold_out(0.2, "time")
    late = whole.events.time > fold.events.time.max()
    alone = Fold(whole.events.select(~late), judge=whole.judge)
    from_all = whole.events.columns["trust"][~late]
    assert not np.array_equal(fold.events.columns["trust"], from_all)
    np.testing.assert_array_equal(
        fold.events.columns["trust"], whole.judge.trust(evidence_of(alone.events, None))
    )


@pytest.mark.parametrize("name", ["noisy", "clean"])
def test_an_update_scores_its_events_even_after_a_clean_fit(name, request, tmp_path):
    request.getfixturevalue(name).save(tmp_path / "m")
    model, new = wr.load(tmp_path / "m"), browsing(100, 0.8, seed=1, start=1000)
    updated = model.update(new.drop(columns="stray"))
    assert auc(trust_of(updated, new)) > 0.8
    old = browsing(strays=0.4 * (name == "noisy"))
    assert trust_of(updated, old)["trust"].tolist() == trust_of(model, old)["trust"].tolist()


def test_trust_survives_a_file_and_forgetting(noisy, tmp_path):
    noisy.save(tmp_path / "m")
    loaded, table = wr.load(tmp_path / "m"), browsing(strays=0.4)
    assert loaded.recommend(k=5).equals(noisy.recommend(k=5))
    smaller = loaded.forget(users=[0])
    assert smaller.graphs.judge is not None
    expected = trust_of(noisy, table).query("user != 0").reset_index(drop=True)
    assert trust_of(smaller, table).equals(expected)


def test_two_seeds_give_nearly_the_same_lists(noisy):
    first, second = (by_user(m.recommend(k=10)) for m in (noisy, fit(browsing(strays=0.4), seed=1)))
    assert np.mean([len({*first[user]} & {*second[user]}) for user in first]) > 8.5


def test_random_ties_count_less_than_those_of_like_minds():
    rng, users = np.random.default_rng(0), np.repeat(np.arange(500), 8)
    alike = np.arange(len(users)) % 8 < 5
    friends = np.where(
        alike, (users + 25 * rng.integers(1, 20, len(users))) % 500, rng.permutation(users)
    )
    ties = pd.DataFrame({"user": users, "friend": friends}).query("user != friend")
    data = wr.Dataset(browsing(500).drop(columns="stray"), ties)
    fold = denoised(Fold.whole(data, 0))
    edges = fold.social.tocoo()
    same = (data.users.take(edges.row) - data.users.take(edges.col)) % 25 == 0
    assert fold.is_denoised and 0.1 < fold.tie_noise < 0.5
    assert edges.data[same].mean() > 0.95 and 0 < edges.data[~same].mean() < 0.65


@pytest.fixture(scope="module")
def reading():
    """Each user stays on the items of one shelf, and only glances at those of another."""
    rng, rows = np.random.default_rng(0), []
    for user in range(300):
        loved, glanced = rng.choice(12, 2, replace=False)
        rows += [(user, 20 * loved + n, 60 + n) for n in rng.choice(20, 9, replace=False)]
        rows += [(user, 20 * glanced + n, n / 10) for n in rng.choice(20, 9, replace=False)]
    return pd.DataFrame(rows, columns=["user", "item", "dwell"])


def test_a_signal_with_a_usual_name_grades_events_and_bans_nothing(reading):
    model = fit(reading)
    loved = reading.query("dwell > 9").groupby("user")["item"].first() // 20
    lists = model.recommend(k=5)
    assert (lists["item"] // 20 == lists["user"].map(loved)).mean() > 0.9
    for dwell, shelf in (([70, 70, 0, 0], 0), ([0, 0, 70, 70], 1)):
        history = pd.DataFrame({"user": "new", "item": [1, 2, 21, 22], "dwell": dwell})
        listed = model.recommend(history=history, k=36)["item"] // 20
        assert set(listed[:5]) == {shelf} and 1 - shelf in set(listed)
        records = history.drop(columns="user").to_dict("records")
        assert (model.recommend(history={"new": records}, k=36)["item"] // 20).equals(listed)


def test_signals_are_named_found_or_left_out(reading):
    def signals(table, **options):
        return list(wr.Dataset(table, **options).to_frame().columns[2:])

    table = reading.assign(love=1.5, scroll="far")
    assert signals(table) == ["dwell"]
    assert signals(table, signal_col=["love", "dwell"]) == ["love", "dwell"]
    assert signals(table, signal_col="") == []
    with pytest.raises(wr.DataError, match="no free column 'hours'"):
        signals(table, signal_col="hours")
    with pytest.raises(wr.DataError, match="far"):
        signals(table, signal_col="scroll")
