from itertools import count
from pathlib import Path
from urllib.parse import quote, quote_plus

import pandas as pd
import pytest
import sqlalchemy as sa
from postgres import PASSWORD
from timed import shop_log

import winnowrec as wr
from winnowrec.data import write_table
from winnowrec.data.io.reading import read_ids, read_rows

ODD = {"u1": "007", "u2": "7", "u3": "NA", "u4": "'; DROP TABLE orders; --", "u5": "=1+é😀"}
LOG = shop_log(600).replace({"user": ODD})
LOG["time"] = pd.to_datetime(LOG["time"], unit="s", utc=True)
NAME = 'My "lists"; 100% :x'
FIT = "--model", "itemknn", "--validation", 0, "--no-defend", "--out"
_numbers = count()


class Shop:
    def __init__(self, url):
        self.url = url
        self.engine = sa.create_engine(url.replace("ql:", "ql+psycopg:"), poolclass=sa.NullPool)

    def table(self, name):
        return f"{self.url}?table={quote(name)}"

    def run(self, statement):
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql(statement)

    def read(self, name):
        return pd.read_sql_table(name, self.engine)


@pytest.fixture(params=["sqlite", "postgresql"])
def shop(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = "sqlite:///shop.db"
    if request.param == "postgresql":
        server, name = request.getfixturevalue("cluster").url, f"shop{next(_numbers)}"
        Shop(server).run(f"CREATE DATABASE {name}")
        url = f"{server.rpartition('/')[0]}/{name}"
    LOG.to_sql("orders", (shop := Shop(url)).engine, index=False)
    return shop


def test_tables_come_from_a_database_and_lists_go_to_it(shop, cli):
    items = pd.DataFrame({"item": LOG["item"].unique(), "price": 2.5, "available": True})
    items.to_sql("items", shop.engine, index=False)
    orders, out = shop.table("orders"), shop.table(NAME)
    assert wr.Dataset(orders).fingerprint() == wr.Dataset(LOG).fingerprint()
    long = f"""{shop.url}?query=SELECT "user" FROM orders WHERE "user" = 'u9' {" " * 300}"""
    runs = [
        cli("fit", orders, "--items", shop.table("items"), *FIT, "m"),
        cli("forget", "m", "--users", long, "--out", "m"),
        *(cli("recommend", "m", "-k", k, "--show", "price", "--out", out) for k in (5, 2)),
    ]
    assert [done.status for done in runs] == [0] * 4, runs
    wanted, found = wr.load("m").recommend(k=2, show="price"), shop.read(NAME)
    assert found.values.tolist() == wanted.values.tolist()
    assert {*ODD.values()} <= {*read_ids(out, "user")} and "u9" not in {*found["user"]}
    assert PASSWORD not in str(runs) and PASSWORD.encode() not in Path("m").read_bytes()
    if "sqlite" in orders:  # The shop's file has not been switched to a write-ahead log.
        assert Path("shop.db").read_bytes()[18] == 1


def test_a_query_is_taken_as_typed_and_cannot_write(shop):
    query = "SELECT item, 1 + (3 & 1) AS n, ':a?' AS b FROM orders WHERE item LIKE 'i3%'"
    for text in (query, quote_plus(query)):
        frame = read_rows(f"{shop.url}?query={text}", "item").frame
        assert len(frame) == LOG["item"].str.startswith("i3").sum()
        assert frame.iloc[0, 1:].tolist() == [2, ":a?"]
    for query in ("DELETE FROM orders RETURNING *", "SELECT 1; COMMIT; DELETE FROM orders"):
        with pytest.raises(wr.DataError):
            wr.Dataset(f"{shop.url}?query={query}")
    assert len(shop.read("orders")) == len(LOG)


def test_a_failed_write_loses_nothing(shop):
    lists = pd.DataFrame({"user": [2**53 + 1], "item": [7], "rank": [1]})
    write_table(lists, shop.table("lists"))

    def interrupted():
        yield lists.assign(rank=2)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_table(interrupted(), shop.table("lists"))
    assert shop.read("lists").values.tolist() == [[str(2**53 + 1), "7", 1]]
    with pytest.raises(wr.DataError, match="It is unchanged"):
        write_table(lists, shop.table("orders"))
    assert len(shop.read("orders")) == len(LOG)


def test_mistakes_get_a_message_without_the_password(shop, cli):
    wrong = shop.table("orders").replace("shop:", "nobody:").replace("shop.db", "none.db")
    for words, message in [
        (["inspect", shop.url], "?table=NAME"),
        (["inspect", shop.table("order")], "order"),
        (["inspect", f"{shop.url}?query=SELECT * FROM orders WHERE 1 = 0"], "is empty"),
        (["inspect", shop.table("orders"), "--user-col", "who"], "table 'orders'"),
        (["inspect", wrong], "database"),
        (["inspect", wrong, wrong], "unexpected"),
        (["recommend", shop.table("orders")], "no model file"),
        (["fit", shop.table("orders"), *FIT, shop.table("model")], "cannot go to a database"),
    ]:
        done = cli(*words)
        assert done.status == 2 and message in done.err and PASSWORD not in done.err, done.err
    assert {path.name for path in Path().iterdir()} <= {"shop.db"}


def test_postgresqls_own_types_are_read(cluster):
    (shop := Shop(cluster.url)).run(
        'CREATE SCHEMA "Sales"; CREATE TABLE "Sales".t AS SELECT md5(n::text)::uuid AS user_id, '
        "9007199254740992::numeric(20) + n AS item_id, 4.5::numeric AS rating, "
        "date '2024-03-01' + n AS date, '{\"a\": [1]}'::jsonb AS extra, '::1'::inet AS address "
        "FROM generate_series(1, 3) n"
    )
    rows = wr.Dataset(f"{shop.table('t')}&schema=Sales&sslmode=disable").to_frame()
    first = rows["user"].iloc[0], str(rows["item"].iloc[0]), rows["rating"].iloc[0]
    assert first == ("c4ca4238-a0b9-2382-0dcc-509a6f75849b", "9007199254740993", 4.5)
