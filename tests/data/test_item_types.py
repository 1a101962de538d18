"""Items tables as shops export them: their columns' types, and the filters that follow them."""

import warnings

import numpy as np
import pytest

import winnowrec as wr
from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.core.migrations import migrate
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.io.columns import Options
from winnowrec.data.kinds import Kind
from winnowrec.recommender.lists.item_table import ItemTable

IDS = "abcdefghij"


def table(name, cells, **options):
    return Catalogue.read({"item": list(IDS[: len(cells)]), name: cells}, Options(**options))


def kept(catalogue, where):
    failing = ItemTable(catalogue, catalogue.ids).failing(where)
    return "".join(np.delete(catalogue.ids.labels, failing))


def retired(catalogue):
    return "".join(catalogue.ids.labels[catalogue.unavailable(catalogue.ids)])


@pytest.mark.parametrize(
    ("name", "cells", "kind", "where", "expected"),
    [
        ("genre", ["Horror, Comedy", "Horror", "Drama"], "tags", "genre!=Horror", "c"),
        ("genre", ["Crime;Horror", "Art;Crime", "War"], "tags", "genre!=crime", "c"),
        ("genre", ["Pop/Rock", "Rock", "Jazz"], "tags", "genre=rock", "ab"),
        ("genre", ['["Caf\\u00e9", "A, B"]', "[]", '["A"]'], "tags", "genre=café", "a"),
        ("genre", ["['x', \"it's\"]", "['x']", "{y,z}"], "tags", "genre=it's", "a"),
        ("Tags", ["live, vinyl"] * 3, "tags", "tags=vinyl", "abc"),
        ("class:token_seq", ["live", "jazz live", "jazz"], "tags", "class=live", "ab"),
        ("tags", ["live|cd", "live", "cd|R&B|live"], "tags", "tags=live & cd", "ac"),
        ("tags", ["live|cd", "live", "cd|R&B|live"], "tags", "tags=R&B", "c"),
        ("tags", ["x|y", "x", "y|z"], "tags", ["tags=x&y", "tags=z"], "ac"),
        ("genre", ["Drama", "Drama"], "category", "genre!=Horror", "ab"),
        ("stars", ["1", "2"], "number", "stars!=5", "ab"),
        ("title", ["Dune, Part Two", "Dune", "Emma"], "text", "title=Dune", "b"),
        ("blurb", ["Warm, soft and made of wool", "Light, and easy to wash"], "text", [], "ab"),
        ("brand", ["Acme, Inc.", "Zed, Inc."] * 2, "category", "brand=acme,  inc.", "ac"),
        ("shelf", ["Music > Jazz", "Music > Pop"] * 2, "category", "shelf!=jazz", "bd"),
        ("version", ["1.10", "1.20", "2.10"], "category", "version=1.10", "a"),
        ("firmware", ["1.1", "1.10", "1.9"], "category", "firmware=1.10", "b"),
        ("build", ["1.2.3", "1.2.10", "2.1.1"], "category", "build=1.2.3", "a"),
        ("size", ["32/34", "34/32", "32"], "category", "size=32/34", "a"),
        ("rel", ["2024/01/31", "2024/02/15"], "time", "rel<=2024-01-31", "a"),
        ("rel", ["Wednesday, 25 September 2024", "1 May 2024"], "time", "rel>2024-06", "a"),
        ("zip", ["02134", "2134", "10001"], "category", "zip=2134", "b"),
        ("price", ["9.5", "9.50", "12"], "number", "price=9.5", "ab"),
        ("price", ["$2.54", "$1,034.87", "$9"], "number", "price<10", "ac"),
        ("price", ["$1,299", "$899"], "number", "price>$1,000", "a"),
        ("price", ["2,54", "34,87", "N/A"], "number", "price<10", "a"),
        ("price", ["1.299,00 €", "9,90\xa0€", "1 050,5 €"], "number", "price>1000", "ac"),
        ("cost", ["CHF 1'200.50", "CHF 8.00"], "number", "cost<=8", "b"),
        ("rel", ["2024-01-31 10:00", "2024-02-05 10:00"], "time", "rel<=2024-01-31", "a"),
        ("rel", ["2024-01-31 10:00", "2024-02-05 10:00"], "time", "rel>2024-01-31", "b"),
        ("rel", ["31/01/2024", "05/02/2024"], "time", "rel=2024-02", "b"),
        ("rel", ["Jan 5, 1965", "Mar 1, 2099"], "time", "rel>2024", "b"),
        ("rel", ["1815-12-23", "1965-08-01"], "time", "rel<1900-01-01", "a"),
        ("added_at", ["1706695200", "1707127200"], "time", "added_at=2024-01-31", "a"),
        ("launch", ["20240131", "20240205"], "number", "launch>=2024-02-01", "b"),
        (
            "at",
            ["2024-04-22T10:30:00Z", "2024-04-22T12:00:00Z", "2024-04-22T08:00:00-05:00"],
            "time",
            "at>=2024-04-22T13:00:00+02:00",
            "bc",
        ),
    ],
)
def test_filters_follow_the_type(name, cells, kind, where, expected):
    catalogue = table(name, cells)
    for each in (catalogue, Catalogue.from_arrays(catalogue.to_arrays())):
        assert (each.kinds[name], kept(each, where)) == (kind, expected)
        assert each.features(each.ids).matrix.shape[0] == len(cells)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1,299", "899"], "thousands or decimals"),
        (["$5", "€6"], "several units"),
        (["01/02/2024", "03/04/2024"], "day or the month first"),
    ],
)
def test_an_ambiguous_column_is_not_compared(cells, cause):
    with pytest.warns(WinnowWarning, match=cause):
        catalogue = table("x", cells)
    with pytest.raises(SettingsError, match=cause):
        kept(catalogue, "x<10")


def test_doubts_have_answers():
    dates = table("x", ["01/02/2024", "03/04/2024"], date_format="%d/%m/%Y")
    assert kept(dates, "x=2024-02-01") == "a"
    with pytest.warns(WinnowWarning, match="also 'Ask'"):
        prices = table("price", ["1", "2", "3", "40", "Ask"])
    with pytest.warns(WinnowWarning, match="also 'from 5', '#DIV/0!'"):
        assert kept(table("x", [*"12345678", "from 5", "#DIV/0!"]), "x>6") == "gh"
    assert (kept(prices, "price<10"), kept(prices, "price=ask")) == ("abc", "e")
    with pytest.warns(WinnowWarning, match="Did you mean 'Horror'"):
        assert kept(table("genre", ["Horror"]), "genre!=Horor") == "a"
    with pytest.raises(SettingsError, match="a&b"):
        kept(table("tags", ["x|y", "z"]), "tags!=x,y")


@pytest.mark.parametrize(
    "cells", [["Ace", "ACE", "ace ", "Tor"], ["Le  Chat", "le chat", "LE\xa0CHAT", "Léa"]]
)
def test_caps_ignore_case_and_spacing(cells):
    catalogue = table("brand", cells)
    groups = ItemTable(catalogue, catalogue.ids).caps("brand=1")[0]
    assert groups.indices.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("rows", [["a,x,$1", "b,y,$2", "Total,,$3"], ["a,x,1", "Sum:,,1", "b,y,2"]])
def test_a_row_of_totals_is_no_item(rows, tmp_path):
    (tmp_path / "items.csv").write_text("\n".join(["item,brand,price", *rows]))
    with pytest.warns(WinnowWarning, match="totals"):
        assert kept(Catalogue.read(tmp_path / "items.csv"), "price>0") == "ab"


@pytest.mark.parametrize("stock", [["3", "0", "0", "0"], ["no", "yes", None, "no"]])
def test_a_product_is_available_if_any_variant_is(stock):
    with pytest.warns(WinnowWarning, match="available if any row is"):
        assert retired(Catalogue.read({"item": list("aabb"), "available": stock})) == "b"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("In stock?", ["1", "0"]),
        ("Stock", ["1,200.0", "-2"]),
        ("sold_out", [False, True]),
        ("state", ["in_stock", "https://schema.org/OutOfStock"]),
    ],
)
def test_stock_under_another_name_retires(name, cells):
    assert retired(table(name, cells)) == "b"
    assert retired(table(name, cells, available_col="")) == ""


@pytest.mark.parametrize("name", ["Variant Inventory Qty", "is_active"])
def test_what_may_be_stock_is_a_question(name):
    with pytest.raises(DataError, match="--available-col"):
        table(name, ["1", "0"])
    assert retired(table(name, ["1", "0"], available_col=name)) == "b"


def shop(ids=IDS, **columns):
    return Catalogue.read({"item": list(ids), "genre": ["x|y"] * len(ids), **columns})


def test_a_full_table_replaces_and_changes_do_not():
    old, new = shop(badge=["sale"] * 10), shop(IDS[:9], badge=[None] * 8 + ["sale"])
    full, changed = old.merged(new), old.merged(new, "changes")
    assert (retired(full), kept(full, ["badge=sale", "genre=x"])) == ("j", "ij")
    assert (retired(changed), kept(changed, "badge=sale")) == ("", IDS)
    assert retired(full.merged(old)) == ""
    sold_out = old.merged(table("available", ["no", "yes"]))
    assert retired(sold_out) == retired(sold_out.merged(old)) == "a"


def test_a_partial_table_never_retires_the_shop():
    old = shop(badge=["sale"] * 10)
    assert retired(old.merged(shop("ab", badge=["new", None]))) == ""
    assert retired(old.merged(table("available", ["yes"] * 9))) == ""
    assert kept(old.merged(table("Genre", ["Big cats, Dogs"])), "genre=dogs") == "a"
    with pytest.raises(DataError, match="--items-mode full"):
        old.merged(shop(IDS[:7], badge=["sale"] * 7))
    assert retired(old.merged(shop("abcd", badge=["sale"] * 4), "full")) == "efghij"


def test_a_table_of_format_2_gets_its_types():
    raw = {"genre": ["Horror, Comedy", "Horror", "War"], "price": ["$2", "$30", "$4"]}
    columns = {name: table("title", cells).columns["title"] for name, cells in raw.items()}
    ids = table("title", ["x"] * 3).ids
    arrays = Catalogue(ids, columns, dict.fromkeys(raw, Kind.CATEGORY)).to_arrays()
    migrate("model", 2, 3, {"parts": [], "info": {}}, arrays)
    assert kept(Catalogue.from_arrays(arrays), ["genre=horror", "price<10"]) == "a"


@pytest.mark.parametrize("name", ["Handle", "Artikelnummer"])
def test_flags_name_the_columns_and_the_model_remembers_them(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"u{u},{IDS[(u + step) % 10]}" for u in range(30) for step in range(3)]
    (tmp_path / "events.csv").write_text("\n".join(["user,item", *rows]))
    lines = [f"{name},price,Lager", *(f"{item},$5,{n}" for n, item in enumerate(IDS))]
    (tmp_path / "items.csv").write_text("\n".join(lines))
    (tmp_path / "fewer.csv").write_text("\n".join(lines[:8]))
    tables = "events.csv", "--items", "items.csv"
    assert "--items-id-col" in cli("inspect", *tables).err
    tables += "--items-id-col", name, "--available-col", "lager"
    assert ["price", "number", "0", "'5'"] in map(
        str.split, cli("inspect", *tables).out.split("\n")
    )
    with warnings.catch_warnings(action="ignore"):
        assert cli("fit", *tables, "--model", "popular", "--out", "m").status == 0
    update = "update", "m", "--items", "fewer.csv", "--out", "m"
    assert "--items-mode" in cli(*update).err
    assert cli(*update, "--items-mode", "full").status == 0
    assert set(wr.load("m").recommend(k=10)["item"]) == set("bcdefg")
