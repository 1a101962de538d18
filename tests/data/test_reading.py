import gzip
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from winnowrec.core.errors import DataError, SettingsError, TooLargeError, WinnowWarning
from winnowrec.data import Dataset, read_ids, read_pairs, read_rows, write_table
from winnowrec.data.io import text
from winnowrec.data.io.columns import Options
from winnowrec.data.io.limits import LIMITS

PAIRS = [("u1", "a"), ("u1", "b"), ("u2", "a")]


@pytest.fixture
def file(tmp_path):
    def write(content, name="events.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def pairs(data):
    return list(zip(data.to_frame().user, data.to_frame().item, strict=True))


@pytest.mark.parametrize(
    "content",
    [
        "user,item\nu1,a\nu1,b\nu2,a",
        "\ufeffuser,item\r\nu1,a\r\nu1,b\r\nu2,a\r\n\r\n",
        "user,item\ru1,a\ru1,b\ru2,a\r",
        "User ID;Item ID\nu1;a\nu1;b\nu2;a\n",
        "sep=;\nuser;item\nu1;a\nu1;b\nu2;a\n",
        "Sales, March\n\nuserID\titemID\nu1\ta\n\t\nu1\tb\n  \nu2\ta\n",
        "Sales,,\n,,\nitem,user,\na,u1,\nb,u1,\n,,\na,u2,\n",
        '"user", "item"\n"u1", "a"\n u1 , b\n"u2", "a"\n',
        'user,note,item\nu1,"two\nlines",a\nu1,5" disk,b\nu2,,a\n',
        "user,item\nu1,a,\nu1,b,\nu2,a,\n",
        "user,item,\nu1,a\nu1,b\nu2,a\n",
        "u1::a::5\nu1::b::3\nu2::a::4\n",
        "% bip unweighted\n% 3 2 2\nu1 a\nu1 b \nu2 a\n",
        "# Nodes: 4, Edges: 3\n# FromNodeId\tToNodeId\nu1\ta\n# a\tnote\nu1\tb\n#end\nu2\ta\n",
        "# item user\na u1\nb u1\na u2\n",
        "#item,user\na,u1\nb,u1\na,u2\n",
        "#\titem\tuser\n1\ta\tu1\n2\tb\tu1\n3\ta\tu2\n",
        "%%MatrixMarket matrix coordinate pattern general\n2 2 3\nu1 a\nu1 b\nu2 a\n",
        "\ufeffuser,item\nu1,a\nu1,b\n\ufeffuser,item\nu2,a\n",
        'user,item,"a long\nname"\nu1,a,"Good, and\nyes, cheap, too"\nu1,b,\nu2,a,\n',
        "user,item\nu1,a\nu1,b\nuser,item\nu2,a\n",
        "user_id:token\titem_id:token\nu1\ta\nu1\tb\nu2\ta\n",
        ",user,item\n0,u1,a\n1,u1,b\n2,u2,a\n",
        "u1,a\nu1,b\nu2,a\n",
        "u1;a;4,5\nu1;b;3,5\nu2;a;2,5\n",
        "Sales report\nuser, item\nu1, a\nu1, b\nu2, a\n",
        "\ufeffu1,a\nu1,b\nu2,a\n",
        "Export\nu1|a\nu1|b\nu2|a\n",
        "# some pairs\nu1 a 5\nu1   b 4 \n  u2 a 3\n",
    ],
)
def test_layouts_give_the_same_data(file, content):
    data = Dataset(file(content))
    assert pairs(data) == PAIRS
    assert data.interactions.column("row").tolist() == [1, 2, 3]
    assert len(data.source_table("events").frame) == 3
    assert pairs(Dataset(file(gzip.compress(content.encode()), "events.txt.gz"))) == PAIRS


def test_naming_two_columns_is_enough_in_every_form(file, tmp_path):
    frame = pd.DataFrame(PAIRS, columns=["member", "isbn"])
    frame.to_parquet(tmp_path / "e.parquet")
    forms = [
        file("\ufeffmember,isbn\r\nu1,a\r\nu1,b\r\nu2,a\r\n\r\n"),
        file(frame.to_json(orient="records", lines=True) + "\n", "e.jsonl"),
        tmp_path / "e.parquet",
        frame,
        frame.astype("category"),
        frame.astype(object),
        pl.from_pandas(frame),
        pa.table(frame),
    ]
    for form in forms:
        data = Dataset(form, user_col="member", item_col="isbn")
        assert (len(data.users), len(data.items), pairs(data)) == (2, 2, PAIRS)
        assert data.source_table("events").frame.to_numpy().tolist() == frame.to_numpy().tolist()
        with pytest.raises(DataError, match="--user-col and --item-col"):
            Dataset(form)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item\nu1,a\nu1,b\nu2,a\nu3,\n", "events.csv, line 5, column 'item'"),
        ('T\n\nuser,item,n\nu1,a,"x\ny"\n\nu3\n', "line 7, column 2: the row has 1 cell,"),
        ("no,user,item\n#1,u1,a\n#2,u1 b\n", "line 3, column 3: the row has 2 cells"),
        ('user,item\nu1,"a\nb"\n', "line 2: a double quote"),
        ("user,item\nu1,a\nu2,b\0\n", "line 3: a zero byte"),
        ("user,item,note\nu1,a,x\nu2,a,,\n", "line 3, column 4"),
        ('user,item,n\nu1,a,x\nu1,"b,x\nu2,c,x\nu3,12",x\n', "line 3: a double quote"),
        ('user,n,item\nu1,"x,a\nu2,12",b\nu3,x,c\n', "line 2: a double quote"),
        ('user,item,n\nu1,a,"x\nu2,b,"y"\nu3,c,z\n', "line 2: a double quote"),
        ('user,item\nu1,"a\nu2,b\n', "line 2: a double quote"),
        ("user,item\nu1,a\nu2,b,c\n", "line 3, column 3"),
        ('user,item,n\nu1,a,"open\nu2,b,x\n', "line 2: a double quote"),
        ("user,item,rating\nu1,a,1\nu2,b,good\n", "line 3, column 'rating': 'good'"),
        ("user,item,rating\nu1,a,inf\n", "not finite"),
        ('user,item,rating\nu1,a,"1,234"\n', "ambiguous"),
        (
            "user\titem\tweight\nu1\ta\t987\nu1\tb\t1.234\n",
            "line 3, column 'weight': '1.234' is am",
        ),
        ("user,item,rating\nu1,a,1\nu2,a,2\nTotal,2,3\n", "line 4, column 'user': 'Total'"),
        ("user,item\n(id),(id)\n1,2\n1,3\n", "line 2: '(id)', '(id)' looks like units"),
        ("user,item\nwho,what\n1,2\n1,3\n2,3\n", "looks like units"),
        ("user,user_id,item\n1,2,3\n", "'user' or 'user_id'. Choose with --user-col"),
        ("col1,col2\n1,2\n3,4\n", "--format no-header"),
        ("member,isbn,2024\n1,2,3\n3,4,5\n", "--format no-header"),
        ("user\nu1\n", "has one column"),
        ("1 2 3\n2 5\n3 4 5 6\n", "--format adjacency"),
        ("", "is empty"),
        ("user,item\n\n", "is empty"),
        ("user,item\nu1,a\n".encode("utf-16"), "--encoding utf-16"),
        ("user,item\nu1,a\nu2,café\n".encode("cp1252"), "line 3: not UTF-8"),
    ],
)
def test_bad_text_is_named(file, content, message):
    with pytest.raises(DataError, match=re.escape(message)):
        Dataset(file(content))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("e.xlsx", b"PK", "not a whole Excel workbook"),
        ("e.parquet", b"PAR1 cut short", "not a whole Parquet"),
        ("e.csv.gz", gzip.compress(b"user,item\n1,2\n", mtime=0)[:-6], "not a whole gzip"),
        ("e.jsonl", '{"user": 1, "item": 2}\n\n{"user": 1,\n', "line 3, column"),
        ("e.jsonl", '{"user": 1, "item": 2}\n{"user": 1}\n', "line 2, column 'item'"),
        ("e.jsonl", '{"user": 1, "item": [2]}\n', "not an exact id"),
        ("e.jsonl", '{"user": 1, "item": "\\ud800"}\n', "not valid text"),
        ("e.json", '[{"user": 1, "item": 2}, 3]', "row 2: the array must hold"),
    ],
)
def test_bad_files_are_named(file, name, content, message):
    with pytest.raises(DataError, match=message):
        Dataset(file(content, name))


def test_bad_arguments(file, tmp_path):
    good = file("user,item\nu1,a\n")
    for source, options, message in [
        (tmp_path / "none.csv", {}, "does not exist"),
        (tmp_path, {}, "is a folder"),
        (7, {}, "must be a path"),
        (good, {"item_col": "isbn"}, "no column 'isbn'"),
        (good, {"min_rating": 3}, "no rating column"),
        (good, {"format": "xml"}, "--format is one of"),
        (good, {"user_col": "user", "item_col": "user"}, "two parts"),
        (good, {"min_count": 2}, "No interaction is left"),
        (pd.DataFrame({"item": [1.0, None], "user": [1, 2]}), {}, "row 2, column 'item'"),
        (pd.DataFrame({"user": [2.0**53], "item": [1]}), {}, "not an exact id"),
    ]:
        with pytest.raises((DataError, SettingsError), match=message):
            Dataset(source, **options)


@pytest.mark.parametrize(
    ("limit", "amount"),
    [("bytes", 200), ("rows", 50), ("columns", 1), ("bytes in a line", 16), ("bytes in an id", 8)],
)
def test_limits(file, monkeypatch, limit, amount):
    content = "user,item\n" + "u1,a\n" * 100 + "u2," + "b" * 20 + "\n"
    monkeypatch.setitem(LIMITS, limit, amount)
    with pytest.raises(TooLargeError, match=f"{amount} {limit}"):
        Dataset(file(gzip.compress(content.encode()), "e.csv.gz"))


def test_lines_are_counted_across_blocks(file, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    lines = ["title", "user,item", *(f"u{n},i{n}" for n in range(90))]
    lines[20:20], lines[60:60] = [""], ["  "]
    data = Dataset(file("\n".join(lines)))
    assert sorted(pairs(data)) == sorted((f"u{n}", f"i{n}") for n in range(90))
    assert (data.report.events.empty_rows, data.report.events.title_lines) == (2, 1)
    for at in (40, 80):
        with pytest.raises(DataError, match=f"line {at + 1},"):
            Dataset(file("\n".join([*lines[:at], "u,", *lines[at:]])))


def test_files_without_a_header(file):
    words = file("ann,dune\nbo,emma\n")
    with pytest.raises(DataError, match="--format no-header"):
        Dataset(words)
    assert pairs(Dataset(words, format="no-header")) == [("ann", "dune"), ("bo", "emma")]
    data = Dataset(file("1 10 4 900\n2 20 5 800\n"), user_col="2", item_col="1", time_col="4")
    assert data.to_frame().to_numpy().tolist() == [["10", "1", 4, 900], ["20", "2", 5, 800]]
    assert not data.source_table("events").header
    assert pairs(Dataset(pd.DataFrame(PAIRS))) == PAIRS
    assert pairs(Dataset(file("1 2 3,5\n1 3 4,5\n"))) == [("1", "2"), ("1", "3")]
    assert len(read_pairs(file("user1,user2\nuser2,user3\n"), "social", Options()).events) == 2


def test_adjacency_lists(file):
    data = Dataset(file("1 2 3\r\n5\n\n2 3\n"), file("1 2\n", "ties.txt"), format="adjacency")
    assert pairs(data) == [("1", "2"), ("1", "3"), ("2", "3")]
    assert (len(data.ties), data.report.events.empty_rows) == (1, 2)


def test_ids_are_opaque_in_every_format(file, tmp_path):
    users, items = ["10", "40", "9007199254740993", "10"], ["007", "7", "NA", "043942089X"]
    data = Dataset(file("user,item\n" + "".join(map("{},{}\n".format, users, items))))
    assert (len(data.users), len(data.items)) == (3, 4)
    assert sorted(pairs(data)) == sorted(zip(users, items, strict=True))
    frame = pd.DataFrame({"user": list(map(int, users)), "item": items})
    for name in ("e.parquet", "e.jsonl", "e.tsv"):
        write_table(frame[::-1], tmp_path / name)
        assert Dataset(tmp_path / name).fingerprint() == data.fingerprint()
    assert Dataset(frame).users.take([0, 2]).tolist() == [10, 9007199254740993]
    mixed = [{"user": 7, "item": "2024-01-01"}, {"user": "7", "item": "2024-01-02", "x": [1]}]
    data = Dataset(file("\n".join(map(json.dumps, mixed)), "e.jsonl"))
    assert pairs(data) == [("7", "2024-01-01"), ("7", "2024-01-02")]


@pytest.mark.parametrize("damaged", ["9.78044E+12", "7.0", "12 345"])
def test_ids_damaged_by_a_spreadsheet_get_a_warning(file, damaged):
    with pytest.warns(WinnowWarning, match=re.escape(damaged)):
        assert pairs(Dataset(file(f"user,item\nu1,{damaged}\n"))) == [("u1", damaged)]


def test_ratings_as_people_write_them(file):
    data = Dataset(file("user;item;rating\n1;1;4,5\n1;2;TRUE\n1;3;\n1;4;１.25\n"), ratings="likes")
    np.testing.assert_array_equal(data.interactions.rating, [4.5, 1, np.nan, 1.25])
    assert data.report.events.unrated == 1
    assert Dataset(file("user,item,label\n1,1,EMI\n"), rating_col="").interactions.rating is None


def test_rows_keep_every_column_as_it_was(file):
    rows = read_rows(file("Title\nnote,Item,User,price\nNA,007,u1,1.50\n\n,b,u2,\n"), "events")
    assert rows.frame.to_numpy().tolist() == [["NA", "007", "u1", "1.50"], ["", "b", "u2", ""]]
    assert (rows.id_columns, rows.header) == (("User", "Item"), True)


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("", []),
        ("item\n", []),
        ("Sold out\nDate,today\n\nitem,why\nc,gone\nx,gone\n", ["c", "x"]),
        ("007\n\nNA\n007\n", ["007", "NA"]),
        ("\ufeffItem ID\r\na\r\nb\r\n", ["a", "b"]),
        ('The Hobbit\nWar, and Peace\n"a""b"\n', ["The Hobbit", "War, and Peace", 'a"b']),
        ("title,item\nDune,'=1\n", ["=1"]),
    ],
)
def test_lists_of_ids(file, content, ids):
    assert read_ids(file(content)) == ids


def test_a_list_with_unnamed_columns_is_refused(file):
    with pytest.raises(DataError, match="several columns"):
        read_ids(file("isbn,title\n1,Dune\n"))


def test_pairs_follow_the_usual_rules(file):
    events = file("user,item,rating\nz,b,5\nz,a,1\nz,b,4\ny,b,4\n")
    users, items, kept = read_pairs(events, "events", Options(min_rating=3))
    assert (users, items, kept.matrix.toarray().tolist()) == (
        ["z", "y"],
        ["b", "a"],
        [[1, 0], [1, 0]],
    )
    users, friends, ties = read_pairs(file("source,target\nz,a\nz,z\na,z\n"), "social", Options())
    assert (users, friends, ties.item.tolist()) == (["z", "a"], ["a", "z"], [0, 1])
    assert not len(read_pairs(file("user,item\n"), "events", Options()).events)


@pytest.mark.parametrize("seed", range(12))
def test_random_text_keeps_its_rows_and_a_short_row_is_named_by_its_line(file, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(text, "BLOCK_BYTES", int(rng.integers(60, 300)))
    sep, end = [",", "\t", ";"][seed % 3], ["\n", "\r\n"][seed % 2]
    notes = ["", "x", '5" disk', f'"a{sep} b"', f'"two{end}{end}lines"', '"say ""hi"""']
    rows = [f"u{n}{sep}{rng.choice(notes)}{sep}i{n}" for n in range(60)]
    rows = [row + rng.choice(["", "", end, f"{end} ", f"{end}# note"]) for row in rows]
    rows.insert(0, f"\ufeffuser{sep}note{sep}item")
    assert sorted(pairs(Dataset(file(end.join(rows))))) == sorted(
        (f"u{n}", f"i{n}") for n in range(60)
    )
    at = int(rng.integers(1, 62))
    line = end.join(rows[:at]).count(end) + 2
    for bad in (f"u{sep}x", f"u{sep}x{sep}"):
        with pytest.raises(DataError, match=f"line {line},"):
            Dataset(file(end.join([*rows[:at], bad, *rows[at:]])))
