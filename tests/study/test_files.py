from pathlib import Path

import pandas as pd
import pytest

from winnowrec.data import Dataset, PublicData, load_folder, write_table
from winnowrec.study import loading, read_study
from winnowrec.study.loading import DatasetLoader
from winnowrec.study.plan import plan, point_text

STUDIES = Path(__file__).parents[2] / "studies"
DATA = 'data = { events = "events.csv" }\n'
BPR = 'models = { name = "bpr" }\n'


def model(text):
    return f"{DATA}[[models]]\n{text}"


@pytest.mark.parametrize("path", sorted(STUDIES.rglob("*.toml")), ids=lambda path: path.stem)
def test_each_ready_study_names_real_models_and_settings(path):
    study = read_study(path)
    cells = plan(study, path.parent)
    assert {cell.setup.entry.title for cell in cells} == {m.title for m in study.models}
    assert all(entry.name in loading.CATALOGUE for entry in study.data)


@pytest.mark.parametrize("path", sorted(STUDIES.glob("*.toml")), ids=lambda path: path.stem)
def test_each_run_of_a_ready_study_is_recorded(path):
    runs = pd.read_csv(STUDIES / "results" / f"{path.stem}.csv", keep_default_na=False)
    recorded = set(runs[["data", "noise", "level", "model", "variant"]].itertuples(index=False))
    assert recorded == {
        (condition.data, *condition.noise, setup.entry.title, point_text(point))
        for condition, _, setup, point in plan(read_study(path), path.parent)
    }


MISTAKES = [
    ("[[models", "not TOML"),
    (BPR, "data: Field required"),
    (DATA + BPR + "seed = 1", "Did you mean seeds?"),
    (DATA + BPR + "seeds = [1, 1]", "twice"),
    (DATA + BPR + "seeds = { split = [0, 1], noise = [0, 1, 2] }", "same length"),
    (DATA + BPR + 'metrics = ["ndcg"]', "metrics 1: write NAME@K"),
    (DATA + BPR + 'reference = "BPR"', "no model has the label"),
    (DATA + BPR + "settings = { layers = 2 }", "none of the models"),
    (DATA + BPR + "noise = { levels = [nan] }", "noise 1, levels 1"),
    (DATA + BPR + 'noise = { kind = "pink", levels = 1 }', "not 'pink'"),
    (DATA + BPR + 'noise = { kind = "ties-degree", levels = 1 }', "no social table"),
    (DATA + 'models = [{ name = "bpr" }, { name = "bpr" }]', "two models"),
    (model('name = "lightgnc"'), "Did you mean lightgcn?"),
    (model('name = "dcdsr"'), "needs a social table"),
    (model('name = "bpr"\nlabel = "a\\nb"'), "one line"),
    (model('name = "bpr"\ndata = "other"'), "no data set has the label"),
    (model('name = "bpr"\nsettings = { dims = 2 }'), "Did you mean dim?"),
    (model('name = "bpr"\nsettings = { seed = 2 }'), "study's seeds"),
    (model('name = "bpr"\nsweep = { dim = [8, 0] }'), "dim=0"),
    (model('name = "bpr"\nsweep = { dim = [8] }\ncross = true'), "exactly two"),
    (model('name = "bpr"\nsearch = { dim = [8] }'), "needs [tuning]"),
    (model('name = "bpr"\nsearch.dim = { low = 0, high = 9 }\n[tuning]\ntrials = 2'), "dim=0"),
    (model('name = "bpr"\nsearch.dim = { low = 9, high = 1 }\n[tuning]\ntrials = 2'), "below high"),
    (model('name = "bpr"\nsearch.validation = [0.2]\n[tuning]\ntrials = 2'), "cannot be searched"),
    (model('name = "bpr"\nsettings.validation = 0\n[tuning]\ntrials = 2'), "needs validation"),
    (model('name = "bpr"\nconfig = "none.toml"'), "no config file"),
    (model('name = "popular"\nedge_scores = true'), "no edge scores"),
    (model(f'name = "bpr"\nsweep.dim = {[*range(1, 999)]}\nsweep.epochs = {[*range(1, 999)]}'
           "\ncross = true"), "limit is 100,000"),
    (BPR + 'data = { name = "yelp" }', "add --data DIR"),
    (BPR + 'data = { name = "yelp", folder = "." }', "give one of"),
    (BPR + 'data = [{ events = "events.csv" }, { events = "gone.csv" }]', "gone.csv"),
    (BPR + 'data = { events = "out/runs.csv" }', "runs.csv"),
]  # fmt: skip


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[m for _, m in MISTAKES])
def test_a_mistake_is_named_before_anything_is_fitted(here, cli, text, message):
    Path("s.toml").write_text(text)
    result = cli("study", "s.toml", "--out", "out")
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert not Path("out").exists()


def test_an_input_is_never_overwritten(here, cli):
    Path("events.csv").rename("scores.csv")
    Path("s.toml").write_text(BPR + 'data = { events = "scores.csv" }')
    assert "also an input" in cli("study", "s.toml", "--out", ".").err


def test_paths_are_relative_to_a_file_saved_on_windows(here, cli):
    text = '\ufeffdata = { events = "../events.csv" }\r\nmodels = { name = "popular" }\r\n'
    Path("deep").mkdir()
    Path("deep/s.toml").write_bytes(text.encode())
    assert cli("study", "deep/s.toml", "--out", "out").status == 0


def test_settings_override_shared_ones_and_those_a_config(here):
    Path("for-books.toml").write_text('model = "bpr"\ndim = 1\nepochs = 1\nlearning_rate = 0.5')
    entry = {"name": "bpr", "config": "for-{data}.toml", "settings": {"dim": 3}}
    keys = {"data": {"name": "books"}, "settings": {"dim": 2, "epochs": 2}, "tuning": {"trials": 2}}
    bpr, _ = plan(read_study(keys | {"models": [entry, {"name": "popular"}]}), here)
    fitted = bpr.setup.model
    assert (fitted.dim, fitted.epochs, fitted.learning_rate) == (3, 2, 0.5)
    assert set(bpr.setup.space) == set(fitted.search_space) - {"learning_rate"}
    with pytest.raises(ValueError, match="is for bpr, not popular"):
        plan(read_study(keys | {"models": [entry, entry | {"name": "popular"}]}), here)


def split(entry, seed=0, local=None):
    entries = read_study({"data": entry, "models": {"name": "bpr"}}).data
    return DatasetLoader(entries, Path(), local).split(entries[0].title, seed)


def prints(parts):
    return [part.fingerprint() for part in parts]


def test_a_folder_gives_its_own_split_or_a_seeded_one(here, made):
    write_table(made.events, "local/lastfm/ratings.csv")
    write_table(made.social, "local/lastfm/trust.csv")
    train, test = load_folder("local/lastfm", seed=4)
    assert prints(split({"name": "lastfm"}, 4, Path("local"))) == prints([train, test])

    for name, part in (("train", train), ("test", test)):
        write_table(part.to_frame(), f"fixed/{name}.csv")
    assert prints(split({"folder": "fixed"}, 9)) == prints(load_folder("fixed"))
    again = split({"folder": "fixed", "test_share": 0.1}, 9)
    assert prints(again) == prints(Dataset(made.events).split(0.1, seed=9))


def test_a_download_is_filtered_and_split_by_the_study(made, monkeypatch):
    events = made.events.assign(rating=made.events.index % 5 + 1)
    public = PublicData(
        *Dataset(events, made.social, directed=True, ratings="likes").split(), "credit", "terms"
    )
    monkeypatch.setattr(loading, "load_public", lambda name: public)
    expected = Dataset(events[events.rating >= 3], made.social, directed=True).split(seed=2)
    assert prints(split({"name": "filmtrust", "min_rating": 3}, 2)) == prints(expected)
    assert prints(split({"name": "douban-book"}, 2)) == prints(public[:2])


def test_one_pass_keeps_more_than_the_core(here):
    Path("few.csv").write_text("user,item\nu,a\nu,b\nv,a\nv,b\nw,a\nw,c\n")
    sizes = [
        sum(map(len, split({"events": "few.csv", key: 2})))
        for key in ("min_count_once", "min_count")
    ]
    assert sizes == [5, 4]


def test_a_data_set_takes_every_option_of_the_reader(here):
    Path("log.csv").write_text("user,item,event\nu,a,purchase\nu,b,zap\nv,a,zap\nv,b,purchase\n")
    keys = {"events": "log.csv", "role": ["zap=interest"], "goal": "purchase"}
    (entry,) = read_study({"data": keys, "models": {"name": "popular"}}).data
    assert len(DatasetLoader([entry], Path(), None).tables("log.csv").rows) == 4
