import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from handmade import assemble, by_user, communities, cooccurrence, dataset, dense_scores, every_part
from scipy.sparse import coo_matrix

import winnowrec as wr
from winnowrec.core.archive import read_archive, write_archive
from winnowrec.core.errors import ModelFileError
from winnowrec.recommender import Bias, Factors, Neighbours
from winnowrec.recommender.storage import exporting
from winnowrec.recommender.storage.model_file import FORMAT

HERE = Path(__file__).parent


@pytest.fixture
def saved(tmp_path):
    every_part().save(tmp_path / "m.winnow")
    return tmp_path / "m.winnow"


def test_a_file_of_format_1_still_gives_its_lists():
    model = wr.load(HERE / "format-1.winnow")
    kinds = {type(part).__name__ for part in model.scorer.parts}
    assert kinds == {"Factors", "Neighbours", "Bias", "Friends"}
    found, wanted = model.recommend(k=3), pd.read_csv(HERE / "format-1.csv")
    assert by_user(found) == by_user(wanted)
    assert np.allclose(found["score"], wanted["score"], atol=1e-4)


def test_a_fit_on_everything_recommends_in_a_fresh_process_without_torch(tmp_path):
    model = wr.model("lightgcn", epochs=2, validation=0).fit(dataset({"u1": "a b", "u2": "b c"}))
    assert model.info["validation"] is None
    model.save(tmp_path / "m")
    script = (
        "import pickle, sys, winnowrec as wr\n"
        "from winnowrec.cli.main import app\n"
        "pickle.load = pickle.loads = pickle.Unpickler = None\n"
        "m = wr.load('m'); m.similar('a'); m.explain('u1', 'c'); m.update({'n': 'a'}).export('e')\n"
        "app(['recommend', 'm'], standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    rows = [line.split(",")[:2] for line in done.stdout.decode().splitlines()]
    assert rows == [["user", "item"], ["u1", "c"], ["u2", "a"]]


def test_parts_take_numbers_of_any_type(tmp_path):
    data, items = communities(), np.random.default_rng(0).normal(size=(6, 2))
    parts = [
        Factors(items=items, inputs=items, weight=np.float32(0.5)),
        Neighbours(links=coo_matrix(np.ones((6, 6), int))),
        Bias(values=np.arange(6)),
    ]
    model = assemble(data, parts)
    model.save(tmp_path / "m")
    assert wr.load(tmp_path / "m").recommend().equals(model.recommend())


def test_ids_come_back_as_they_went_in(tmp_path):
    big = "9007199254740993"
    (tmp_path / "e.csv").write_text(f"user,item\n10,007\n10,7\n40,NA\n{big},043942089X\n")
    wr.model("popular", validation=0).fit(tmp_path / "e.csv").save(tmp_path / "m")
    lists = by_user(wr.load(tmp_path / "m").recommend())
    assert {user: set(items) for user, items in lists.items()} == {
        "10": {"NA", "043942089X"},
        "40": {"007", "7", "043942089X"},
        big: {"007", "7", "NA"},
    }


def test_a_file_cut_or_changed_anywhere_is_refused(saved):
    whole = saved.read_bytes()
    start = 8 + int.from_bytes(whole[:8], "little")
    for size in [0, 4, 8, *range(9, len(whole), 499), len(whole) - 1]:
        saved.write_bytes(whole[:size])
        with pytest.raises(ModelFileError, match="cut short"):
            wr.load(saved)
    for at in [*range(0, start - 8, 13), *range(start, len(whole), 211)]:
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        with pytest.raises(ModelFileError):
            wr.load(saved)


@pytest.mark.parametrize(
    ("kind", "version", "message"),
    [("model", FORMAT + 1, "newer winnowrec"), ("other", 1, "not a model")],
)
def test_a_newer_or_other_file_is_named(saved, kind, version, message):
    write_archive(saved, kind, version, *read_archive(saved, "model", FORMAT))
    with pytest.raises(ModelFileError, match=message):
        wr.load(saved)


@pytest.mark.parametrize(
    "damage",
    [
        lambda header, arrays: header["users"]["labels"].pop(),
        lambda header, arrays: header["parts"][0].update(kind="Unknown"),
        lambda header, arrays: header["parts"][0].update(weight="1"),
        lambda header, arrays: header["parts"][1].update(links=None),
        lambda header, arrays: header.update(info=None),
        lambda header, arrays: arrays["events.item"].fill(200),
        lambda header, arrays: arrays["0.items"].fill(np.nan),
    ],
)
def test_parts_that_do_not_fit_are_refused_though_the_checksum_holds(saved, damage):
    header, arrays = read_archive(saved, "model", FORMAT)
    damage(header, arrays)
    write_archive(saved, "model", 1, header, arrays)
    with pytest.raises(ModelFileError, match="damaged"):
        wr.load(saved)


def exported_scores(folder):
    """Users by items, by the formula of docs/how-to/export.md."""
    about = json.loads((folder / "export.json").read_text())
    tables = [pd.read_parquet(folder / name) for name in ("users.parquet", "items.parquet")]
    sides = []
    for table in tables:
        sparse = np.zeros((len(table), about["sparse_dimension"]))
        if about["sparse_dimension"]:
            for row, entry in zip(sparse, table.itertuples(), strict=True):
                row[entry.sparse_indices] = entry.sparse_values
        sides.append(
            np.hstack([np.stack(table["vector"]), sparse]) if about["dimension"] else sparse
        )
    scores = sides[0] @ sides[1].T
    return pd.DataFrame(scores, index=tables[0]["user"], columns=tables[1]["item"]), about


def test_exported_vectors_of_a_graph_model_give_its_scores(tmp_path):
    data = dataset({"u1": "a b", "u2": "b c", "u3": "c d"})
    model = wr.model("lightgcn", dim=8, epochs=2, validation=0).fit(data)
    model.export(tmp_path)
    scores, about = exported_scores(tmp_path)
    assert (about["dimension"], about["score"]) == (8, "dot(user.vector, item.vector)")
    for row in model.recommend().itertuples():
        assert scores.loc[row.user, row.item] == pytest.approx(row.score, abs=1e-5)
    assert pd.read_parquet(tmp_path / "seen.parquet").equals(data.to_frame())


@pytest.mark.parametrize("sparse_only", [False, True])
def test_the_sparse_part_is_exported_with_its_formula(tmp_path, monkeypatch, sparse_only):
    monkeypatch.setattr(exporting, "_BLOCK_CELLS", 64 * 7)
    data = communities()
    model = assemble(data, [cooccurrence(data)]) if sparse_only else every_part()
    model.export(tmp_path)
    scores, about = exported_scores(tmp_path)
    assert "sparse_indices" in about["score"]
    assert np.allclose(scores, dense_scores(model), atol=1e-4)


def test_a_failed_export_leaves_the_old_one(tmp_path, monkeypatch):
    data = communities()
    assemble(data, [Bias(values=np.ones(6, np.float32))]).export(tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def full_disk(matrix):
        raise OSError("No space left on device")

    monkeypatch.setattr(exporting, "entry_rows", full_disk)  # the last of the tables
    with pytest.raises(OSError, match="No space"):
        every_part().export(tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
