"""Filters for each user, distrust, and tables whose items are the users."""

import numpy as np
import pandas as pd
import pytest
from literal import events

import winnowrec as wr

pytestmark = pytest.mark.filterwarnings("ignore::winnowrec.WinnowWarning")

ROWS = events(a="xy", b="xy", c="yz", d="xz")


def fit(*tables, **reading):
    return wr.fit(*tables, model="itemknn", validation=0, **reading)


@pytest.mark.parametrize("column", ["email", "who", "Kunde"])
def test_a_filter_with_users_under_another_name_is_a_question(column):
    model, allow = (
        fit(events(a="x", b="x", c="xyz")),
        pd.DataFrame({column: [*"ab"], "item": [*"yz"]}),
    )
    with pytest.raises(wr.DataError, match=f"--user-col '{column}'"):
        model.recommend([*"ab"], allow=allow)
    assert model.recommend([*"ab"], allow=allow, user_col=column)["item"].tolist() == [*"yz"]
    assert len(model.recommend([*"ab"], allow=allow, user_col="")) == 4


def suggested(model):
    return set(map("".join, model.people()[["user", "friend"]].to_numpy()))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("by_update", [False, True])
def test_neither_side_of_a_distrust_is_suggested(directed, by_update, tmp_path):
    ties = pd.DataFrame({"user": [*"acada"], "friend": [*"cbdbb"], "trust": [1, 1, 1, 1, -1]})
    model = fit(ROWS, ties[:4], directed=directed)
    assert {"ab", "ba"} <= suggested(model)
    model = model.update(social=ties[4:]) if by_update else fit(ROWS, ties, directed=directed)
    model.forget("c").save(tmp_path / "m")
    assert not {"ab", "ba"} & (suggested(model) | suggested(wr.load(tmp_path / "m")))


def test_a_later_distrust_ends_a_tie():
    model = fit(ROWS, {"user": [*"ac"], "friend": [*"bd"]})
    model = model.update(social={"user": ["b"], "friend": ["a"], "trust": [-1]})
    assert model.graphs.count_ties(directed=False) == 1
    assert "ab" not in suggested(model)


def pairs(users, items, count, form, selves):
    ends = np.random.default_rng(0).integers((users, items), size=(count, 2))
    ends = ends if selves else ends[ends[:, 0] != ends[:, 1]]
    return pd.DataFrame([[form.format(n) for n in pair] for pair in ends], columns=["user", "item"])


@pytest.mark.parametrize("form", ["p{}", "{}", "member-{}@example.org"])
def test_few_people_who_follow_many_are_not_listed_for_themselves(form):
    model = fit(pairs(30, 300, 3000, form, selves=False))
    lists = model.recommend(k=300)
    assert model.info["items_are_users"]
    assert not (lists["user"] == lists["item"]).any()


@pytest.mark.parametrize("form", ["A{}", "id_{}"])
def test_forgetting_a_user_keeps_the_unrelated_item_of_the_same_code(form):
    model = fit(pairs(40, 30, 500, form, selves=True))
    assert form.format(7) in model.forget(form.format(7)).items.labels


def test_shared_codes_without_evidence_are_a_question_whose_answer_lasts(cli, tmp_path):
    pairs(30, 30, 40, "A{}", selves=False).to_csv(table := tmp_path / "e.csv", index=False)
    command = "fit", table, "--model=popular", "--out", tmp_path / "m"
    assert "--no-items-are-users" in cli(*command).err
    for flag, same in (("--items-are-users", True), ("--no-items-are-users", False)):
        assert cli(*command, flag).status == 0
        model = wr.load(tmp_path / "m").update(pairs(30, 30, 900, "A{}", selves=same))
        assert model.items_are_users == same
