"""Items tables: kinds of columns, untidy rows, features, merging and storage."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.data import Ids
from winnowrec.data.catalogue import Catalogue

TABLE = """item,title,genres,brand,price,zip,maker_id,available
a,Red Wool Hat,hats|winter,acme,9.5,007,1,yes
b,Blue Wool Scarf | long,winter,acme,20,007,1,0
c,Red Silk Tie,,zeta,20,120,2,
d,帽子,hats,zeta,,120,2,true
"""


@pytest.fixture
def catalogue(tmp_path):
    (tmp_path / "items.csv").write_text(TABLE, encoding="utf-8")
    return Catalogue.read(tmp_path / "items.csv")


def cells(catalogue):
    return {name: column.to_pylist() for name, column in catalogue.columns.items()}


def test_kinds_are_found(catalogue):
    kinds = ["text", "tags", "category", "number", "category", "category", "control"]
    assert list(catalogue.kinds.values()) == kinds
    assert catalogue.title == "title"
    assert "genres (tags, 1 empty)" in catalogue.summary()
    assert catalogue.unavailable(Ids(["b", "c", "x", "a"])).tolist() == [True, False, False, False]


def test_features_are_unit_rows_of_inverse_frequencies(catalogue):
    matrix, names = catalogue.features(Ids(["c", "unknown", "a"]))
    held = [set(names[row.nonzero()[0]]) for row in matrix.toarray()]
    assert held[0] == {"title=red", "brand=zeta", "price=20", "zip=120", "maker_id=2"}
    assert held[1] == set() and {"title=wool", "genres=hats", "genres=winter"} < held[2]
    assert np.allclose(np.linalg.norm(matrix.toarray(), axis=1), [1, 0, 1])
    tags = Catalogue.read({"item": list("abcde"), "tags": ["x|y", "x|y", "x", "x|z", "w"]})
    weights = np.log([5 / 4, 5 / 2])
    row = tags.features(Ids(["a"])).matrix.toarray()[0]
    assert np.allclose(row, weights / np.linalg.norm(weights))


def test_near_numbers_share_a_range():
    table = Catalogue.read({"item": list(range(100)), "price": np.arange(100) + 0.5})
    matrix, names = table.features(table.ids)
    assert names[0] == "price=0.5 to 9.5"
    assert matrix.indices.tolist() == np.repeat(np.arange(10), 10).tolist()


def test_lists_and_bars_are_the_same():
    lists = pa.table({"item": [1, 2, 3, 4], "tags": [["x", None, "y"], [], None, ["y"]]})
    bars = pd.DataFrame({"item": [4, 3, 2, 1], "tags": ["y", None, "", "x|y"]})
    assert cells(Catalogue.read(lists)) == {"tags": ["x|y", None, None, "y"]}
    assert Catalogue.read(lists).fingerprint() == Catalogue.read(bars).fingerprint()


def test_repeated_ids_keep_every_value():
    rows = {
        "item": ["a", "b", "a", "a", "c"],
        "tag": ["x", "x", "y", "x", None],
        "available": ["yes", "no", "no", None, None],
    }
    with pytest.warns(WinnowWarning, match="1 of 3 items have several rows: 'a'"):
        table = Catalogue.read(rows)
    assert cells(table) == {"tag": ["x|y", "x", None], "available": ["true", "false", None]}


def test_faults_are_named(catalogue):
    with pytest.warns(WinnowWarning, match="skipped 1 of 2 rows"):
        assert len(Catalogue.read({"item": ["a", None], "tag": ["x", "y"]})) == 1
    with pytest.raises(DataError, match="item 'b', column 'available': 'soon'"):
        Catalogue.read({"item": ["a", "b"], "available": ["1", "soon"]})
    with pytest.warns(WinnowWarning, match="no id in common"):
        catalogue.check_overlap(Ids(["1", "2"]))
    with pytest.raises(SettingsError, match="Did you mean 'genres'"):
        catalogue.column_named("genre")


def test_a_newer_table_changes_only_its_filled_cells(catalogue):
    newer = {"item": ["b", "e"], "brand": [None, "new"], "available": [1, 0], "size": ["S", "M"]}
    merged = cells(catalogue.merged(Catalogue.read(newer)))
    assert merged["brand"] == ["acme", "acme", "zeta", "zeta", "new"]
    assert merged["available"] == ["true", "true", None, "true", "false"]
    assert merged["size"] == [None, "S", None, None, "M"]


def test_arrays_hold_the_table(catalogue):
    for table in (catalogue, catalogue.without(list("abcd"))):
        back = Catalogue.from_arrays(table.to_arrays())
        assert (cells(back), back.kinds) == (cells(table), table.kinds)
        assert back.features(Ids(["a"])).matrix.shape[0] == 1
    with pytest.raises(ValueError, match="cannot be read"):
        Catalogue.from_arrays({"catalogue": catalogue.to_arrays()["catalogue"][:200]})
