import numpy as np
import pytest
from handmade import assemble, communities, cooccurrence, dataset, every_part, spectral

import winnowrec as wr
from winnowrec.core.errors import DataError, SettingsError
from winnowrec.recommender import Factors


@pytest.fixture
def data():
    """u1 has a and x. Several others have a and b, a friend among them. x never meets b."""
    histories = {"u1": "a x", "pal": "a b", "u3": "a b", "u4": "a b", "u5": "x y", "u6": "x y"}
    return dataset(histories, ["u1 pal", "u1 u5"])


def named(explanation, kind):
    return [reason for reason in explanation.reasons if reason.kind == kind]


@pytest.mark.parametrize(
    ("name", "basis"), [("lightgcn", "exact"), ("dcdsr", "exact"), ("bpr", "evidence")]
)
def test_the_right_item_leads_and_the_friend_is_named(data, name, basis):
    found = wr.model(name, dim=4, epochs=15, validation=0).fit(data).explain("u1", "b")
    assert (named(found, "item")[0].id, named(found, "item")[0].basis) == ("a", basis)
    assert [friend.id for friend in named(found, "friend") if friend.has_item] == ["pal"]


def test_a_worked_example(data):
    found = assemble(data, [cooccurrence(data)]).explain("u1", "b")
    assert found.reasons == [
        ("item", "a", pytest.approx(3 / np.sqrt(4 * 3)), "exact", None),
        ("friend", "pal", pytest.approx(1 / 2), "evidence", True),
    ]
    assert not found.exact and not found.seen
    assert "no share of it" in repr(found)


def test_vectors_with_no_rule_get_evidence(data):
    items = spectral(data).items
    found = assemble(data, [Factors(items=items, own=data.matrix @ items)]).explain("u1", "b")
    assert [(r.kind, r.id, r.basis) for r in found.reasons] == [
        ("own vector", None, "exact"),
        ("item", "a", "evidence"),
        ("friend", "pal", "evidence"),
    ]


@pytest.mark.filterwarnings("ignore::winnowrec.core.errors.WinnowWarning")
@pytest.mark.parametrize(
    ("user", "given"),
    [
        ("u6", {}),
        ("u6", {"history": {"u6": ["i1"]}, "friends": {"u6": ["u2"]}}),
        ("new", {"history": {"new": ["i1", "i2", "i3", "i4"]}}),
        ("new", {"friends": {"new": ["u1", "u2", "u3", "u4"]}}),
        ("new", {"history": {"new": ["i1"]}, "friends": {"new": ["u1", "u2", "u3"]}}),
        ("new", {}),
    ],
)
def test_exact_rows_add_up_to_the_listed_score(user, given):
    model = every_part()
    for row in model.recommend(user, 8, **given).itertuples():
        found = model.explain(user, row.item, 2, **given)
        table = found.to_frame()
        exact = table[table["basis"] == "exact"]
        assert exact["value"].sum() == pytest.approx(row.score, abs=1e-4)
        assert (found.score, found.source) == (pytest.approx(row.score, abs=1e-4), row.source)
        assert exact["kind"].value_counts().max() <= 2


def test_a_seen_item_is_explained_and_said_to_be_seen(data):
    assert "already" in assemble(data, [spectral(data)]).explain("u1", "a").note()


@pytest.mark.parametrize("part", [spectral, cooccurrence])
def test_similar_items_and_users_are_of_the_same_community(part):
    data = communities()
    model = assemble(data, [part(data)])
    items = model.similar(["a", "z"])
    assert items.groupby("item")["similar"].agg(set).to_dict() == {"a": {*"bc"}, "z": {*"xy"}}
    users = model.similar(user="u0", k=20)
    assert set(users["similar"]) == {"u1", "u2", "u3", "u4", "u5"}
    assert model.similar("a", deny=["b"])["similar"].tolist() == ["c"]
    assert model.similar(user="p").empty


def test_unknown_ids_are_named(data):
    model = assemble(data, [spectral(data)])
    with pytest.raises(DataError, match="no item 'nope'"):
        model.explain("u1", "nope")
    with pytest.raises(DataError, match="no user 'nobody'"):
        model.similar(user=["u1", "nobody"])
    with pytest.raises(SettingsError, match="either"):
        model.similar("a", user="u1")
