"""What a shop steers lists with: attributes, filters for each user, caps, repeats and `rank`."""

import io
import sys
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from handmade import assemble, by_user, communities, cooccurrence, dataset, every_part, spectral
from hypothesis import given
from hypothesis import strategies as st

import winnowrec as wr
from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.data.catalogue import Catalogue

ITEMS = pd.DataFrame(
    {
        "item": [f"i{n}" for n in range(39)],  # i39 has no row
        "title": [f"The book of {n}" for n in range(39)],
        "brand": [None if n % 13 == 0 else "big" if n % 4 else f"b{n % 3}" for n in range(39)],
        "genres": [
            "|".join(g for g, m in (("x", 2), ("y", 3), ("z", 5)) if n % m) for n in range(39)
        ],
        "price": np.arange(39) * 1.5,
        "added": [f"2024-{n % 12 + 1:02}-15" for n in range(39)],
    }
)
MODEL = replace(every_part(), catalogue=Catalogue.read(ITEMS))
EVERYTHING = by_user(MODEL.recommend(k=40))


def first(k, wanted, lists=EVERYTHING):
    found = {user: [i for i in items if i in set(wanted)][:k] for user, items in lists.items()}
    return {user: items for user, items in found.items() if items}


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("brand=BIG", "brand == 'big'"),
        ({"brand": ["b0", "b1"]}, "brand in ['b0', 'b1']"),
        (["brand=b0", "brand=b1", "price >= 9"], "brand in ['b0', 'b1'] and price >= 9"),
        (["genres=x", "price<30"], "genres.str.contains('x') and price < 30"),
        ({"price": 3}, "price == 3"),
        ("added>=2024-10", "added >= '2024-10-01'"),
        ("added>2024-10", "added > '2024-10-31'"),
        ({"title": "The book of 7"}, "item == 'i7'"),
    ],
)
def test_where_filters_inside_the_ranking(where, query):
    assert by_user(MODEL.recommend(k=3, where=where)) == first(3, ITEMS.query(query)["item"])


def test_an_item_without_the_attribute_is_unequal_to_every_value():
    wanted = [*ITEMS.query("brand != 'big'")["item"], "i39"]
    assert by_user(MODEL.recommend(k=40, where="brand!=big")) == first(40, wanted)


def greedy(items, k, limits):
    cells, counts, found = ITEMS.set_index("item").fillna(""), Counter(), []
    for item in items:
        own = [
            (column, value)
            for column in limits
            for value in (cells[column].get(item) or "").split("|")
            if value
        ]
        if len(found) < k and all(counts[key] < limits[key[0]] for key in own):
            found.append(item)
            counts.update(own)
    return found


@given(
    st.integers(1, 12),
    st.dictionaries(st.sampled_from(["brand", "genres"]), st.integers(1, 3), min_size=1),
)
def test_max_per_is_the_greedy_choice_from_the_whole_ranking(k, limits):
    expected = {user: greedy(items, k, limits) for user, items in EVERYTHING.items()}
    assert by_user(MODEL.recommend(k=k, max_per=limits)) == expected


def test_max_per_reaches_far_down_for_an_open_group():
    brands = pd.DataFrame({"item": EVERYTHING["u0"], "brand": "one"})
    brands.loc[len(brands) - 1, "brand"] = "other"
    model = replace(MODEL, catalogue=Catalogue.read(brands))
    found = model.recommend("u0", 3, max_per="brand=1")
    assert found["item"].tolist() == [EVERYTHING["u0"][0], EVERYTHING["u0"][-1]]
    assert found["rank"].tolist() == [1, 2]


def test_similar_takes_the_same_controls():
    whole = MODEL.similar("i1", 40)["similar"].tolist()
    found = MODEL.similar("i1", 4, where="price>3", max_per={"brand": 1}, show="price")
    dear = set(ITEMS.query("price > 3")["item"])
    assert found["similar"].tolist() == greedy([i for i in whole if i in dear], 4, {"brand": 1})
    assert found["price"].tolist() == [int(item[1:]) * 1.5 for item in found["similar"]]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"where": "bran=big"}, "no column 'bran'. Did you mean 'brand'"),
        ({"where": "brand=bog"}, "'bog' in column 'brand'. Did you mean 'big'"),
        ({"where": "brand"}, "COLUMN=VALUE"),
        ({"where": "price<cheap"}, "holds numbers"),
        ({"where": "brand<3"}, "compares numbers"),
        ({"max_per": {"brand": 0}}, "COLUMN=N"),
        ({"max_per": "brand"}, "COLUMN=N"),
        ({"show": ["titel"]}, "Did you mean 'title'"),
        ({"repeats": "no"}, "True or False"),
        ({"users": {"u1": ["i1"]}}, "not as a dict"),
    ],
)
def test_mistakes_are_refused_before_any_list(keywords, message):
    with pytest.raises(SettingsError, match=message):
        MODEL.recommend_blocks(**keywords)


def test_nothing_given_is_ignored():
    with pytest.raises(TypeError, match="exclude"):
        MODEL.recommend("u1", exclude=["i3"])
    with pytest.raises(SettingsError, match="--where needs an items table"):
        every_part().recommend("u1", where="brand=big")
    with pytest.raises(SettingsError, match="Only recommend"):
        MODEL.similar("i1", deny={"u1": ["i3"]})
    with pytest.raises(DataError, match="not an id"):
        MODEL.recommend("u1", deny=[("u1", "i3")])
    with pytest.warns(WinnowWarning, match="--min-rating had no effect"):
        MODEL.recommend("u1", min_rating=4)


@pytest.mark.parametrize("form", ["dict", "frame", "columns", "file"])
def test_filters_for_each_user(form, tmp_path):
    def shaped(rows, name):
        frame = pd.DataFrame([(u, i) for u in rows for i in rows[u]], columns=["user", "item"])
        frame.assign(rating=0).to_csv(tmp_path / name, index=False)
        return {
            "dict": rows,
            "frame": frame,
            "columns": frame.to_dict("list"),
            "file": tmp_path / name,
        }[form]

    one, two, three = (EVERYTHING[user] for user in ("u1", "u2", "u3"))
    allow = shaped({"u2": [two[9], two[5], two[0]], "u4": ["gone"]}, "allow.csv")
    deny = shaped({"u1": one[:1], "u2": two[:1]}, "deny.csv")
    with pytest.warns(WinnowWarning, match="1 of 4 items in the allow list are unknown"):
        found = by_user(MODEL.recommend(["u1", "u2", "u3", "u4"], 3, allow=allow, deny=deny))
    assert found == {"u1": one[1:4], "u2": [two[5], two[9]], "u3": three[:3]}


def test_an_empty_allow_list_of_one_user_gives_them_nothing():
    assert list(by_user(MODEL.recommend(["u1", "u2"], allow={"u1": []}))) == ["u2"]


def test_repeats_let_lists_hold_what_a_user_has():
    data = communities()
    model = assemble(data, [spectral(data)])
    assert by_user(model.recommend("u0", allow=["a", "b"])) == {}
    assert set(by_user(model.recommend("u0", 3, repeats=True))["u0"]) == {"a", "b", "c"}


def test_rank_orders_candidates_and_marks_the_others():
    top, own = EVERYTHING["u1"], "i1"
    model = MODEL.update(items={"item": [top[0]], "available": [False]})
    history = {"u1": [{"item": top[1], "rating": -1}]}
    candidates = {"u1": ["new", top[1], top[0], top[7], own, top[3], top[3]], "guest": ["i1"]}
    with pytest.warns(WinnowWarning, match="'guest'"):
        found = model.rank(candidates, history=history, show="price")
    assert list(found.columns) == ["user", "item", "rank", "score", "source", "price"]
    assert found["rank"].tolist() == [1, 2, 3, 4, 5, 6, 1]
    assert dict(zip(found["item"][:6], found["source"], strict=False)) == {
        top[3]: "history",
        top[7]: "history",
        own: "seen",
        "new": "unknown",
        top[0]: "unavailable",
        top[1]: "rejected",
    }
    scores = MODEL.recommend("u1", 40, repeats=True).set_index("item")["score"]
    assert np.allclose(found["score"][:3], scores[found["item"][:3]], atol=1e-5)
    assert found["score"][:3].is_monotonic_decreasing and found["score"][3:6].isna().all()
    assert found["source"].iloc[-1] == "popular" and pd.isna(found["price"][3])


def test_the_recipe_for_a_vector_database_gives_the_models_lists(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/how-to/export.md").read_text()
    monkeypatch.chdir(tmp_path)
    MODEL.save("shop.winnow")
    MODEL.export("vectors")
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    assert by_user(names["lists"]) == by_user(MODEL.recommend())


def test_available_retires_an_item_and_brings_it_back(tmp_path):
    best = EVERYTHING["u1"][0]
    MODEL.update(items={"item": [best], "available": ["no"]}).save(tmp_path / "m")
    model = wr.load(tmp_path / "m").update({"u2": [best]}, items={"item": [best], "price": [1]})
    with warnings.catch_warnings(action="ignore"):
        lists = model.recommend(["u1", "guest"], 40, friends={"pal": ["u2"]}, repeats=True)
    assert best not in {*lists["item"], *model.similar(list(ITEMS["item"]), 40)["similar"]}
    back = model.update(items={"item": [best], "available": ["yes"]})
    assert back.recommend("u1", 1, allow=[best], show="price")["price"].tolist() == [1]


def test_an_items_table_brings_new_items():
    model = MODEL.update(items={"item": ["i1", "fresh"], "brand": ["solo", "solo"]})
    assert by_user(model.recommend("u1", where="brand=solo")) == {"u1": ["fresh"]}
    with pytest.warns(WinnowWarning, match="no id in common with the model"):
        MODEL.update(items={"item": ["1", "2"], "brand": ["solo", "solo"]})


def test_a_column_named_like_a_result_keeps_both():
    model = replace(MODEL, catalogue=Catalogue.read({"item": ["i1"], "score": [7]}))
    assert list(model.recommend("u1", show="score").columns)[3:] == [
        "score",
        "source",
        "item_score",
    ]


@pytest.mark.filterwarnings("ignore::winnowrec.core.errors.WinnowWarning")
def test_the_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    every_part().save("m")
    ITEMS.to_csv("items.csv", index=False)
    (tmp_path / "pairs.csv").write_text("user,item\nu1,new\nu1,i1\n")

    def table(*arguments):
        result = cli(*arguments)
        assert result.status == 0, result.err
        return pd.read_csv(io.StringIO(result.out))

    assert "title (text)" in cli("update", "m", "--items", "items.csv", "--out", "m").err
    flags = "--where", "price<40", "--max-per", "brand=1", "--show", "brand", "--repeats"
    expected = MODEL.recommend(where="price<40", max_per="brand=1", repeats=True)
    assert by_user(table("recommend", "m", *flags)) == by_user(expected)
    assert table("rank", "m", "pairs.csv")["source"].tolist() == ["seen", "unknown"]
    people = table("people", "m", "--user", "u1", "-k", "2")
    assert list(people.columns) == ["user", "friend", "rank", "score"] and len(people) == 2
    assert cli("recommend", "m", "--where", "brand=bog").status == 2
    assert cli("update", "m", "--out", "m").status == 2


def test_titles_stay_text(cli, tmp_path, monkeypatch):
    data = dataset({"u": "a", "v": "a b"})
    titles = Catalogue.read({"item": ["b"], "title": ["=1\x1b[2J\nx[b]"], "<i>": ["y"]})
    model = replace(assemble(data, [cooccurrence(data)]), catalogue=titles)
    model.save(tmp_path / "m")
    assert "&lt;i&gt;" in model._repr_html_() and "<i>" not in model._repr_html_()
    assert "\"'=1" in cli("recommend", tmp_path / "m", "--show", "title").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert r"=1\x1b[2J\nx[b]" in cli("recommend", tmp_path / "m").out
