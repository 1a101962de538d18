import csv
import io

import numpy as np
import pandas as pd
import pytest

from winnowrec.core.errors import SettingsError
from winnowrec.data import Dataset, read_ids, read_rows, write_table

IDS = [
    "=1+1",
    "+a",
    "-b",
    "@c",
    "\td",
    "\re",
    "'=f",
    "''",
    "'tis",
    "-5",
    "'-5",
    " g ",
    "h;=1",
    "NA",
]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.parquet", "t.jsonl"])
def test_any_id_comes_back_unchanged(tmp_path, name):
    rng = np.random.default_rng(0)
    letters = list("'\"=+-@ \t\r\n,;|a5.é\u00a0\u2003\x1f\\")
    ids = IDS + ["".join(rng.choice(letters, rng.integers(1, 5))) for _ in range(3000)]
    ids = IDS + [i for i in ids if not {"\r", "\n"} & set(i)]  # those look like a stray quote's
    frame = pd.DataFrame({"user": ids, "item": ids[::-1], "=note": ids})
    write_table([frame[:0], frame[:9], frame[9:]], tmp_path / name)
    assert read_rows(tmp_path / name).frame.to_dict("list") == frame.to_dict("list")
    assert Dataset(tmp_path / name).fingerprint() == Dataset(frame).fingerprint()
    write_table(frame[["item"]], tmp_path / name)
    assert read_ids(tmp_path / name) == list(dict.fromkeys(frame.item))


def test_no_cell_is_a_formula_and_numbers_stay_numbers():
    stream = io.StringIO(newline="")
    write_table(pd.DataFrame({"=id": pd.Categorical(IDS), "score": -0.25}), stream)
    header, *rows = csv.reader(io.StringIO(stream.getvalue(), newline=""))
    assert header == ["'=id", "score"]
    assert [cell for cell, _ in rows if cell[0] in "=+-@\t\r"] == ["-5"]
    assert {score for _, score in rows} == {"-0.25"}
    assert '"h;=1"' in stream.getvalue()


def test_cells_of_other_types():
    stream = io.StringIO()
    columns = {
        "a": [np.nan, 0.1],
        "b": [True, False],
        "c": [None, ["x"]],
        "d": [1, "=x"],
        "e": None,
    }
    write_table(pd.DataFrame(columns), stream, header=False)
    assert stream.getvalue() == ',true,,1,\n0.1,false,"[""x""]",\'=x,\n'


def test_an_empty_table_keeps_its_columns(tmp_path):
    for name in ("t.csv", "t.parquet"):
        write_table(pd.DataFrame({"user": [], "item": []}), tmp_path / name)
        assert read_rows(tmp_path / name).frame.shape == (0, 2)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def blocks():
        yield pd.DataFrame({"a": [1]})
        raise KeyboardInterrupt

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(blocks(), tmp_path / "t.csv")
    with pytest.raises(SettingsError, match="end its name"):
        write_table(blocks(), tmp_path / "t.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
