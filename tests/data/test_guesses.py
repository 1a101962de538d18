"""A column, a type or an id is taken only on evidence. Otherwise a question has the answer."""

import json
import re
import shlex
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.data import Dataset, Ids, Role, event_columns, read_pairs, read_rows, write_table
from winnowrec.data.io.columns import Options
from winnowrec.data.io.reading import filter_columns


@pytest.fixture
def file(tmp_path):
    def write(*lines, name="events.csv"):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


def pairs(data):
    return list(zip(data.to_frame().user, data.to_frame().item, strict=True))


def first_hint(source):
    """The first flags with values that the refusal spells out, as keywords."""
    with pytest.raises(DataError) as refusal:
        Dataset(source)
    found = re.search(r"(--[a-z-]+ ('[^']*'|\d+) ?)+", str(refusal.value))
    words = shlex.split(found[0]) if found else []
    return {f[2:].replace("-", "_"): v for f, v in zip(words[::2], words[1::2], strict=True)}


@pytest.mark.parametrize(
    ("lines", "flag"),
    [
        (["email,product_id,source", "a@x.org,p1,google", "b@x.org,p2,web"], "--user-col"),
        (["user,url,target", "1,/a,_blank", "2,/b,_self"], "--item-col"),
        (
            [
                "session,client,item",
                *(f"s{n},{'ios' * (n % 2) or 'web'},{n % 7}" for n in range(100)),
            ],
            "--user-col",
        ),
        (["user,item_id,title", *(f"u{n % 9},{n},t{n % 7}" for n in range(100))], "--item-col"),
    ],
)
def test_a_name_alone_makes_no_user_or_item(file, lines, flag):
    with pytest.raises(DataError, match=flag):
        Dataset(file(*lines))


@pytest.mark.parametrize(
    ("table", "answer"),
    [
        ("item_id,product_id,customer_id 1,p7,ann 2,p8,ann 3,p7,bo", {"item_col": "product_id"}),
        ("customer,item,sku ann,1,p7 ann,2,p8 bo,1,p8 bo,2,p9", {"item_col": "sku"}),
        ("mail,client,item a@x.org,web,1 b@x.org,web,2 c@x.org,ios,1", {"user_col": "mail"}),
        (
            "user,item,time,created_at 1,a,35,2024-01-01 1,b,600,2024-01-05",
            {"time_col": "created_at"},
        ),
        ("user,item,timestamp,date 1,a,12.5,2024-01-01 1,b,3,2024-01-05", {"time_col": "date"}),
        ("user,item,time 1,a,35 1,b,600 2,a,12", {"time_col": ""}),
        ("user,item,weight 1,ebook,0 2,chair,4.5", {"rating_col": ""}),
        ("user,item,score 1,a,-3 2,a,-3 1,b,8 3,b,8", {"rating_col": ""}),
        ("user,item,rating 1,a,4.3 2,a,4.3 1,b,3.9 3,b,3.9", {"rating_col": ""}),
    ],
)
def test_values_that_contradict_a_name_are_a_question(file, table, answer):
    source = file(*table.split())
    assert first_hint(source) == answer
    ((name, column),) = answer.items()
    data = Dataset(source, **answer)
    assert data.report.events.columns.get(name.removesuffix("_col"), "") == column
    assert data.events.liked.all()
    assert len(read_pairs(source, "events", Options(), data.reading).events) == len(data.events)


def test_weight_beside_quantity_is_a_question(file):
    source = file("user,item,weight,quantity", "1,ebook,0,1", "2,chair,4.5,-1")
    with pytest.raises(DataError, match=r"'weight' or 'quantity'\. Choose with --rating-col"):
        Dataset(source)


@pytest.mark.parametrize(
    "table",
    [
        "user,item,artist 1,s1,x 2,s1,x 2,s2,x 3,s3,y",
        "user,item,username,email 1,a,ann,a@x.org 2,a,bo,b@x.org",
        "user,item,weight 1,a,3 2,a,9 2,b,3",
        "user,item,status,state 1,a,paid,Ohio 2,a,shipped,Utah",
        "user,item,time " + " ".join(f"{n % 3},i{n},{n}" for n in range(10)),
    ],
)
def test_values_that_agree_need_no_flag(file, table):
    assert len(Dataset(file(*table.split()))) == len(table.split()) - 1


def test_a_type_of_unknown_meaning_is_no_like_until_it_is_given_a_role(file):
    types = ["purchase", "view", "Refund Issued", "payment_failed", "unfollow", "preview"]
    source = file("user,item,event", *(f"a,{n},{name}" for n, name in enumerate(types)))
    with pytest.warns(WinnowWarning, match="'unfollow' count as no likes"):
        data = Dataset(source)
    assert (pairs(data), data.report.events.unknown_type) == ([("a", "0"), ("a", "1")], 4)
    told = ["PREVIEW=interest", "Refund Issued=rejected", "payment_failed=shown", "unfollow=shown"]
    data = Dataset(source, role=told)
    assert data.events.column("role").tolist() == [0, 1, 3, 2, 2, 1]
    later = read_pairs(source, "events", Options(), json.loads(json.dumps(data.reading)))
    assert later.events.column("role").tolist() == [0, 1, 3, 2, 2, 1]
    for wrong in ("previw=interest", "preview=like", "preview"):
        with pytest.raises(SettingsError, match="--role"):
            Dataset(source, role=wrong)


def test_an_unknown_type_is_the_goal_only_if_alone_or_named(file):
    assert len(Dataset(file("user,item,action", "a,1,listen", "a,2,listen"))) == 2
    source = file("user,item,action", "a,1,unsubscribe", "a,2,impression")
    with pytest.raises(DataError, match="--goal"):
        Dataset(source)
    assert pairs(Dataset(source, goal="unsubscribe")) == [("a", "1")]


@pytest.mark.parametrize("name", ["event", "type"])
def test_too_many_types_are_refused(file, name):
    rows = (f"a,i{n},t{n}" for n in range(99))
    with pytest.raises(DataError, match="over 100 different values"):
        Dataset(file(f"user,item,{name}", *rows, "b,x,refund", "b,y,purchase"))


@pytest.mark.filterwarnings("ignore:.*meaning is unknown")
@pytest.mark.parametrize(
    ("name", "sold", "undone"),
    [
        ("status", "completed", "cancelled"),
        ("Payment State", "ok", "CARD_DECLINED"),
        ("outcome", "kept", "Returned"),
        ("is_refunded", "no", "yes"),
    ],
)
def test_cancelled_orders_are_a_question(file, name, sold, undone):
    source = file(f"user,item,{name}", f"a,1,{sold}", f"a,2,{undone}")
    assert first_hint(source) == {"event_col": name}
    assert pairs(Dataset(source, event_col=name, goal=sold)) == [("a", "1")]
    assert len(Dataset(source, event_col="")) == 2


def test_a_date_of_cancelling_is_a_question(file):
    source = file("user,item,cancelled_at", "a,1,", "a,2,2024-01-05")
    with pytest.raises(DataError, match="Delete those rows"):
        Dataset(source)
    assert len(Dataset(file("user,item,cancelled_at", "a,1,", "a,2,"))) == 2


def test_a_cancelled_order_is_found_at_the_end_of_a_long_table():
    frame = pd.DataFrame({"user": np.arange(70_000) % 9, "item": 1, "status": "paid"})
    frame.loc[69_999, "status"] = "refunded"
    with pytest.raises(DataError, match="--event-col 'status'"):
        Dataset(frame)


@pytest.mark.parametrize("types", [None, ["buy", "view"]])
def test_types_mean_the_same_in_every_form(file, types):
    fitted = pd.DataFrame({"user": 1, "item": [1, 2]})
    reading = Dataset(fitted.assign(event=types) if types else fitted).reading
    given = ["view", None, "purchase", "return", "impression"]
    expected = [Role.INTEREST, Role.TAKEN, Role.TAKEN, Role.REJECTED, Role.SHOWN]
    frame = pd.DataFrame({"user": 1, "item": range(5), "event": given})
    for table in (frame, file(frame.to_csv(index=False))):
        events = read_pairs(table, "events", Options(), reading, strict=True).events
        assert events.column("role").tolist() == expected
    assert event_columns(reading, types=given)["role"].tolist() == expected


def log(busy, rows, others=("701", "702", "703", "704", "705", "706")):
    users = [busy] * rows + [name for name in others for _ in range(3)]
    return pd.DataFrame({"user": users, "item": [f"i{n}" for n in range(len(users))]})


@pytest.mark.parametrize(
    "word",
    ["NA", "NULL", "N/A", "undefined", "(not set)", "Guest", "-1", "0", str(uuid.UUID(int=0))],
)
def test_an_id_for_nobody_is_no_user(word):
    with pytest.warns(WinnowWarning, match="stands for no user"):
        data = Dataset(log(word, 40))
    assert (len(data.users), len(data), data.report.events.no_user) == (6, 18, 40)
    assert f"read as missing: {word!r}" in "\n".join(data.report.lines())
    with pytest.warns(WinnowWarning, match="stands for no user"):
        assert word not in read_pairs(log(word, 1), "events", Options(), data.reading).users


def test_such_an_id_needs_evidence_in_the_rows():
    names = ("ann", "bo", "cy", "di", "ed")
    for table in (log("NA", 4, names), log("guest", 3), log("0", 20), log("李", 40)):
        assert len(Dataset(table)) == len(table)
    with pytest.warns(WinnowWarning, match="stands for no user"):
        assert len(Dataset(log("anonymous", 20, names))) == 15
    assert read_pairs(log("guest", 40), "events", Options()).users[0] == "guest"


def test_an_id_for_nothing_is_no_item_and_no_friend():
    with pytest.warns(WinnowWarning, match="stands for no item"):
        data = Dataset(log("(not set)", 9), user_col="item", item_col="user")
    assert (len(data.items), data.report.events.no_item) == (6, 9)
    ties = pd.DataFrame({"user": range(701, 707), "friend": ["NULL"] * 5 + ["701"]})
    with pytest.warns(WinnowWarning, match="stands for no user"):
        data = Dataset(log("700", 3), ties)
    assert (len(data.users), len(data.ties), data.report.social.no_user) == (7, 1, 5)


@pytest.mark.parametrize("sep", ["\t", ",", ";"])
def test_a_stray_quote_does_not_make_spaces_the_separator(file, sep):
    items = ["red hens", '"7 inch', "grey owls", "blue moths", "red hens", "grey owls"]
    source = file(*(sep.join([f"p{n}", item, "3"]) for n, item in enumerate(items)))
    with pytest.raises(DataError, match=r"line 2: a double quote.*--format unquoted"):
        Dataset(source)
    assert Dataset(source, format="unquoted").to_frame().item.tolist() == items


def test_a_hint_for_a_file_without_a_header_works_or_is_absent(file):
    source = file("1000,13-01-2015,oat milk", "1001,14-02-2015,plums")
    data = Dataset(source, **first_hint(source))
    assert pairs(data) == [("1000", "oat milk"), ("1001", "plums")]
    assert data.events.time[0] == 1421107200
    source = file(*(f"{n},{500 + n % 4},{n * 7 % 9}" for n in range(20)))
    assert first_hint(source) == {"user_col": "2", "item_col": "3"}
    for rows in (
        [
            "1\tU5\t11/13/2019 9:05 AM\tN1 N2\tN3-0 N4-1",
            "2\tU6\t11/14/2019 1:15 PM\tN2 N5\tN3-1 N6-0",
        ],
        ["u1,11 12 13,5", "u2,12 14,1"],
        ["7\t2010-10-19\t30.2\t55", "8\t2010-10-18\t30.3\t66"],
    ):
        assert first_hint(file(*rows)) == {}


def test_times_in_several_units():
    seconds = 1_704_068_587 + np.arange(40) * 86_400
    frame = pd.DataFrame({"user": 1, "item": range(40)})
    for units in ([1] * 30 + [1000] * 10, [1] * 5 + [10**6] * 20 + [1000] * 15):
        assert Dataset(frame.assign(ts=seconds * units)).events.time.tolist() == seconds.tolist()
    with pytest.raises(DataError, match=r"row 26.*in one way"):
        Dataset(frame.assign(ts=[*seconds[:25], *range(45_300, 45_315)]))


@pytest.mark.filterwarnings("ignore:.*zero or negative")
def test_a_parquet_folder_reads_as_its_parts_do(tmp_path):
    parts = [
        {"user": [1], "item": [1], "rating": [5]},
        {"user": [2], "item": ["b"], "rating": [4.5]},
        {"user": [3], "item": [1], "rating": [3], "event": ["dislike"]},
    ]
    for number, part in enumerate(parts):
        pq.write_table(pa.table(part), tmp_path / f"{number}.parquet")
    for source in (tmp_path, tmp_path / "*.parquet"):
        data = Dataset(source)
        assert (pairs(data), data.events.rating.tolist()) == ([(1, "1"), (2, "b")], [5, 4.5, 3])


def test_the_names_of_parquet_folders_are_exact_ids(tmp_path):
    for name in ("item=007", "item=7", "item=a%2Fb", "_temporary"):
        (tmp_path / name).mkdir()
        pq.write_table(pa.table({"user": [1]}), tmp_path / name / "0.parquet")
    assert sorted(Dataset(tmp_path).items.labels) == ["007", "7", "a/b"]


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet"])
def test_uuids_come_back_as_they_went_in(tmp_path, name):
    ids = [uuid.UUID(int=2**100 + 7), uuid.UUID(bytes=b"plain ASCII text")]
    typed = pa.ExtensionArray.from_storage(
        pa.uuid(), pa.array([i.bytes for i in ids], pa.binary(16))
    )
    pq.write_table(pa.table({"user": typed, "item": [1, 2]}), tmp_path / "in.parquet")
    for source in (pd.DataFrame({"user": ids, "item": [1, 2]}), tmp_path / "in.parquet"):
        write_table(read_rows(source).frame, tmp_path / name)
        for table in (source, tmp_path / name):
            assert Dataset(table).users.labels.tolist() == [str(i) for i in ids]


def test_times_with_a_zone_need_no_zone_database():
    time = pa.array([1704153600], pa.timestamp("s", "Missing/Zone"))
    data = Dataset(pa.table({"user": [1], "item": [2], "date": time, "seen": time}))
    assert data.events.time.tolist() == [1704153600]
    assert data.report.events.samples["time"] == "2024-01-02 00:00:00Z"


def test_a_filter_is_for_each_user_or_a_question(file):
    users = Ids(["u4", "u5"])
    assert filter_columns(file("sku,why", "a,gone"), Options(), users) == (None, "sku")
    assert filter_columns(file("customer,item", "x,a"), Options(), users) == ("customer", "item")
    for cell in ("u4", "new@x.org"):
        source = file("who,item", f"{cell},a")
        with pytest.raises(DataError, match="--user-col 'who'"):
            filter_columns(source, Options(), users)
        for answer in ("who", ""):
            assert filter_columns(source, Options(user_col=answer), users)[0] == (answer or None)
