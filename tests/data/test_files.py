"""Files as people download or export them. The advice in each refusal is followed too."""

import io
import re
import shlex
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.data import Dataset, read_ids, read_pairs, read_rows, write_table
from winnowrec.data.io.columns import Options

FILES = Path(__file__).parent / "files"
pytestmark = pytest.mark.filterwarnings("ignore:.*zero or negative")


@pytest.fixture
def file(tmp_path):
    def write(content, name="events.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def pairs(data):
    return list(zip(data.to_frame().user, data.to_frame().item, strict=True))


def advised(source):
    """The data, read with the first flags that the refusal spells out."""
    with pytest.raises(DataError) as refusal:
        Dataset(source)
    words = shlex.split(re.search(r"(--[a-z-]+ [^\s,.]+ ?)+", str(refusal.value))[0])
    flags = zip(words[::2], words[1::2], strict=True)
    return Dataset(source, **{flag[2:].replace("-", "_"): value for flag, value in flags})


@pytest.mark.parametrize(
    ("name", "likes", "columns"),
    [
        ("double-colon/ratings.dat", 3, "user item rating time"),
        ("json-array/events.json", 2, "user item"),
        ("parquet-folder/events.parquet", 4, "user item"),
        ("event-types/events.csv", 3, "user item event_type"),
        ("guests/retail.csv", 3, "CustomerID StockCode Quantity InvoiceDate InvoiceNo"),
        ("unused-columns/retail.csv", 2, "CustomerID StockCode Quantity InvoiceDate InvoiceNo"),
        ("unused-columns/reviews.json", 2, "reviewerID asin overall unixReviewTime"),
    ],
)
def test_files_that_need_no_flag(name, likes, columns):
    data = Dataset(FILES / name)
    assert (len(data), " ".join(data.report.events.columns.values())) == (likes, columns)
    assert len(data.source_table("events").frame) == data.report.events.rows


def test_the_report_shows_the_guess():
    report = "\n".join(Dataset(FILES / "guests/retail.csv", session_col="").report.lines())
    assert "item = 'StockCode' (e.g. 'S1')" in report
    assert "not used: 'InvoiceNo', 'Description', 'UnitPrice', 'Country'" in report
    assert "1 row skipped: no user" in report


def test_a_graph_with_comments():
    data = Dataset(FILES / "comments/events.csv", FILES / "comments/edges.txt", directed=True)
    assert (len(data.users), len(data.ties)) == (3, 3)


def test_advice_works_when_followed(file):
    assert len(advised(FILES / "stray-quotes/plays.tsv")) == 12
    assert pairs(advised(FILES / "latin-1/ratings.csv"))[-1] == ("2", "393ß000001")
    assert advised(FILES / "item-first/ratings.csv").items.labels[0] == "B0000TEST0"
    for encoding in ("utf-16", "utf-16-le"):
        assert pairs(advised(file("user\titem\nu1\té\n".encode(encoding)))) == [("u1", "é")]
    assert pairs(advised(file("1 2 3\n2 5\n3 4 5 6\n")))[-1] == ("3", "6")
    assert advised(file("user,item,date\n1,2,01/02/2024\n")).events.time[0] == 1706745600
    with pytest.raises(DataError, match="line 4, column 8"):
        Dataset(FILES / "short-row/retail.csv")


@pytest.mark.parametrize(
    "content",
    [
        "7\t2010-10-19T23:55:27Z\t30.2\t5\n8\t2010-10-18T22:17:43Z\t30.3\t6\n",
        "7,1287532527,1,5\n8,1287440263,1,6\n",
        "user,item,a,b\n7,2024-01-01,1,5\n8,2024-01-02,1,6\n8,2024-01-03,1,6\n",
    ],
)
def test_times_as_items_are_a_question(file, content):
    with pytest.raises(DataError, match="--item-col"):
        Dataset(file(content))
    assert pairs(Dataset(file(content), item_col="4")) == [("7", "5"), ("8", "6")]


def test_columns_of_a_table_without_a_header(file):
    data = Dataset(file("1,20,7,pv,1511544070\n1,21,7,buy,1511544071\n"))
    assert data.report.events.columns.keys() == {"user", "item", "event", "time"}
    assert Dataset(file("1,20,1511544070\n1,21,1511544071\n")).events.rating is None
    assert pairs(Dataset(file("isbn,member\n1,2\n3,4\n"), user_col="2", item_col="1"))[0] == (
        "2",
        "1",
    )
    reading = Dataset(file("x~1~5\ny~2~4\n"), user_col="2", item_col="1", sep="~").reading
    assert read_pairs(file("z~3~1\n"), "events", Options(), reading)[:2] == (["3"], ["z"])
    with pytest.raises(DataError, match="had the item first"):
        read_pairs(file("z~3\n"), "events", Options(), reading)


def test_the_form_of_a_file_is_remembered(file):
    latin, utf8 = (file("user;item\nu;é\n".encode(code), code) for code in ("cp1252", "utf-8"))
    reading = Dataset(latin, file("user,friend\nu,é\n"), encoding="cp1252", sep=";").reading
    for later in (latin, utf8):
        assert read_pairs(later, "events", Options(), reading).items == ["é"]
    reading = Dataset(file("1 2 3\n"), format="adjacency").reading
    for later in ("4 5 6\n", "user,item\n4,5\n4,6\n"):
        assert read_pairs(file(later), "events", Options(), reading).items == ["5", "6"]


def test_options_without_effect_are_refused(file):
    frame = pd.DataFrame({"user": [1], "item": [2]})
    for options in ({"sep": ";"}, {"date_format": "%Y"}, {"encoding": "x"}, {"sep": '"'}):
        with pytest.raises((DataError, SettingsError), match=f"--{next(iter(options))[:3]}"):
            Dataset(frame, **options)


def test_globs_and_folders(file, tmp_path):
    file("user,item\nu1,a\n", "part-0.csv")
    file("item;userID\nb;u1\n", "part-1.csv")
    file("", "_SUCCESS")
    for source in (tmp_path / "part-*.csv", tmp_path):
        assert pairs(Dataset(source)) == [("u1", "a"), ("u1", "b")]
    file("user,item\nu1,a\nu2,\n", "part-2.csv")
    with pytest.raises(DataError, match=r"part-2\.csv, line 3"):
        Dataset(tmp_path)
    table = pa.table({"user": [1, 2], "item": [3, 4], "event": ["view", "buy"]})
    pq.write_to_dataset(table, tmp_path / "lake", partition_cols=["event"])
    assert Dataset(tmp_path / "lake").fingerprint() == Dataset(table).fingerprint()


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Sales")
    for row in (
        ["March"],
        [],
        ["User", "SKU", "Date"],
        [7, "007", datetime(2024, 1, 2)],
        [8.0, 'a,"b'],
    ):
        sheet.append(row)
    book.save(tmp_path / "e.xlsx")
    with pytest.warns(WinnowWarning, match="read the sheet 'Sales', and not 'Sheet'"):
        data = Dataset(tmp_path / "e.xlsx")
    assert pairs(data) == [("7", "007"), ("8", 'a,"b')]
    np.testing.assert_array_equal(data.events.time, [1704153600, np.nan])


def test_matrices_and_lazy_frames():
    matrix = sparse.coo_matrix(([1, 0, 1], ([0, 1, 2], [1, 1, 0])))
    data = Dataset(matrix, sparse.csr_array(np.eye(3, k=1)))
    assert (pairs(data), len(data.ties), data.events.rating) == ([(0, 1), (2, 0)], 2, None)
    assert Dataset(matrix * 3).events.rating.tolist() == [3, 3]
    assert pairs(Dataset(pl.LazyFrame({"user": [0, 2], "item": [1, 0]}))) == pairs(data)


def test_ids_of_every_type():
    names = pl.DataFrame({"user": ["ann", "bo"], "item": ["20", "3"], "date": ["2 Jan 2024", None]})
    numbers = pa.array([Decimal(20), Decimal(3)], pa.decimal128(38, 9))
    for table in (
        names.cast(pl.Categorical),
        names.with_columns(tags=pl.Series([["a"], ["b", "c"]])),
        names.cast({"user": pl.Enum(["bo", "ann"])}),
        pa.table({"user": [b"ann", b"bo"], "item": numbers}),
    ):
        data = Dataset(table)
        assert [(user, str(item)) for user, item in pairs(data)] == [("ann", "20"), ("bo", "3")]
        assert len(data.source_table("events").frame) == 2
    assert pairs(Dataset({"user": [b"\xff\x00"], "item": [1]})) == [("ff00", 1)]


def test_an_integer_saved_as_a_decimal_is_no_second_id(file):
    content = "user,item\n" + "1,a\n2,a\n" * 60_000 + "1.0,b\n3.0,b\n"
    with pytest.warns(WinnowWarning, match=r"'1\.0' looks like an integer"):
        assert Dataset(file(content)).users.labels.tolist() == ["1", "2", "3"]
    with pytest.warns(WinnowWarning, match="count twice"):
        assert len(Dataset(file("user,item\nu,1\nu,1.0\nu,1.1\n")).items) == 3


@pytest.mark.parametrize("ids", [["'@a", "@a"], ["'+3", "+3"], ["'=a", "-b"]])
def test_apostrophes_of_another_program_are_text(file, tmp_path, ids):
    source = file("user,item\n" + "".join(f"{name},x\n" for name in ids))
    write_table(read_rows(source).frame, tmp_path / "copy.csv")
    for path in (source, tmp_path / "copy.csv"):
        assert sorted(Dataset(path).users.labels) == sorted(ids)


def test_a_pipe_gets_utf8_and_numbers_stay_numbers():
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", newline="\r\n")
    write_table(pd.DataFrame({"id": ["日本", "+4915112345", "+a"]}), pipe)
    assert pipe.buffer.getvalue().decode() == "id\n日本\n+4915112345\n'+a\n"


def test_lists_and_items_tables(file):
    assert read_ids(file("book\nfilm\n")) == ["book", "film"]
    assert read_ids(file("movieId\n1\n")) == ["1"]
    with pytest.raises(DataError, match="line 2: a double quote"):
        read_ids(file('a\n"b\nc\n12"\n'))
    films = read_rows(file('1::"Heat", Part 2::War|Drama\n2::Up::Kids\n'), "items")
    assert films.frame.to_numpy().tolist()[0] == ["1", '"Heat", Part 2', "War|Drama"]
    events = file("member,isbn\nu1,a\n")
    books = file("id,isbn,kind\n1,a,book\n", "items.csv")
    data = Dataset(events, items=books, user_col="member", item_col="isbn")
    assert data.catalogue.ids.labels.tolist() == ["a"]
