import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from handmade import assemble, by_user, communities, cooccurrence, dataset, every_part, spectral

import winnowrec as wr
from winnowrec.data import read_rows


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = communities()
    assemble(data, [spectral(data), cooccurrence(data)]).save("m")
    Path("history.csv").write_text("user,item\nn1,a\nn1,b\nn1,gone\n")
    Path("friends.csv").write_text("user,friend\nn2,v0\n")


def table(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out), dtype=str, keep_default_na=False)


@pytest.mark.filterwarnings("always::winnowrec.core.errors.WinnowWarning")
def test_recommend_for_known_and_new_users(cli):
    Path("allow.txt").write_text("c\nx\ny\nz\n")
    Path("deny.csv").write_text("item,why\nx,sold out\n")
    given = "--history history.csv --friends friends.csv --allow allow.txt --deny deny.csv -k 1"
    result = cli("recommend", "m", "--user", "u1", "--user", "n3", *given.split())
    assert table(result).drop(columns="score").to_numpy().tolist() == [
        ["u1", "c", "1", "model"],
        ["n3", "c", "1", "popular"],
        ["n1", "c", "1", "history"],
        ["n2", "y", "1", "friends"],
    ]
    assert "1 of 3 items in the history are unknown" in result.err


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffc\r\n\r\nx\r\n",
        "c\nitem\nx\n",
        "Item ID;why\nc;gone\nx;gone\n",
        "Sold out\nDate,today\n\nitem,why\nc,gone\nx,gone\n",
    ],
)
@pytest.mark.filterwarnings("ignore::winnowrec.core.errors.WinnowWarning")
def test_a_deny_list_holds_however_it_was_saved(cli, text):
    Path("deny.csv").write_bytes(text.encode())
    assert set(table(cli("recommend", "m", "--user", "u1", "--deny", "deny.csv"))["item"]) == {
        *"yz"
    }


def test_a_file_holds_what_a_pipe_gets(cli):
    piped = cli("recommend", "m")
    assert piped.out.startswith("user,item,rank,score,source\n")
    assert cli("recommend", "m", "--out", "l.csv").out == ""
    assert Path("l.csv").read_text() == piped.out
    cli("recommend", "m", "--out", "l.parquet")
    assert pd.read_parquet("l.parquet").equals(wr.load("m").recommend())


def test_empty_inputs_give_a_header_and_never_everyone(cli):
    Path("none.csv").write_text("user,item\n")
    Path("none.txt").write_text("")
    for flags in (["--history", "none.csv"], ["--allow", "none.txt"]):
        assert cli("recommend", "m", *flags).out == "user,item,rank,score,source\n"


def test_ids_are_no_formulas_and_read_back(cli):
    data = dataset({"=1+1": "@a -5", "u": "@a +b"})
    assemble(data, [cooccurrence(data)]).save("m")
    cli("recommend", "m", "--out", "l.csv")
    assert [line[:10] for line in Path("l.csv").read_text().splitlines()[1:]] == [
        "'=1+1,'+b,",
        "u,-5,1,0.7",
    ]
    assert by_user(read_rows("l.csv").frame) == {"=1+1": ["+b"], "u": ["-5"]}


def test_a_terminal_gets_a_table_of_bounded_length(cli, monkeypatch):
    every_part().save("m")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    result = cli("recommend", "m", "-k", 30)
    assert "," not in result.out and result.out.count("model") == 500
    assert "first 500 rows" in result.err


def test_a_closed_pipe_ends_the_command_quietly():
    every_part(users=300, items=300).save("m")
    command = [sys.executable, "-m", "winnowrec", "recommend", "m", "-k", "200"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"user,")
        process.stdout.close()
        assert process.stderr.read() == b""


def test_similar_explain_and_export(cli):
    assert set(table(cli("similar", "m", "--item", "a"))["similar"]) == {"b", "c"}
    assert table(cli("similar", "m", "--user", "u1", "-k", 1))["similar"][0].startswith("u")
    result = cli("explain", "m", "--user", "u1", "--item", "c")
    assert table(result)[["kind", "basis", "has_item"]].drop_duplicates().to_numpy().tolist() == [
        ["item", "exact", ""],
        ["friend", "evidence", "yes"],
    ]
    assert "exact rows add up" in result.err
    new = cli("explain", "m", "--user", "n2", "--item", "z", "--friends", "friends.csv", "--json")
    assert json.loads(new.out)["reasons"][0]["id"] == "v0"
    assert cli("export", "m", "--out", "vectors").status == 0
    assert len(pd.read_parquet("vectors/items.parquet")) == 6


def test_update_in_place(cli):
    result = cli("update", "m", "history.csv", "--social", "friends.csv", "--out", "m")
    assert "interactions 3, users 2, items 1, ties 1" in result.err
    found = table(cli("recommend", "m", "--user", "n1", "-k", 1))
    assert found[["item", "source"]].to_numpy().tolist() == [["c", "model"]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recommend absent", "no model file"),
        ("recommend history.csv", "not a winnowrec model"),
        ("recommend m --out m", "also an input"),
        ("recommend m --out l.xlsx", "end its name"),
        ("recommend m --history history.csv --out history.csv", "also an input"),
        ("recommend m --history bad.csv --out friends.csv", "line 3"),
        ("recommend m --deny absent", "does not exist"),
        ("recommend m -k 0", "-k"),
        ("similar m", "either"),
        ("similar m --item nope", "no item 'nope'"),
        ("explain m --user u1 --item nope", "no item 'nope'"),
        ("update m bad.csv --out m", "line 3"),
        ("update m history.csv --out history.csv", "also an input"),
        ("export m --out history.csv", "not a folder"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_no_file(cli, line, message):
    Path("bad.csv").write_text("user,item\nn1,a\nn1,\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = cli(*line.split())
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
