"""Forgetting users and items."""

import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from handmade import (
    assemble,
    communities,
    cooccurrence,
    dataset,
    dense_scores,
    every_part,
    spectral,
)

import winnowrec as wr
from winnowrec.core.errors import DataError, WinnowWarning
from winnowrec.data import synthetic
from winnowrec.recommender.parts import Attributes


@pytest.fixture(scope="module")
def shop():
    """A default fit on timed events, ties and an items table, with one user who stands out."""
    made = synthetic(80, 60, 1200, 200)
    user = made.events["user"].iloc[0]
    events, social = (table.replace(user, "zebediah") for table in (made.events, made.social))
    secret = events[events["user"] == "zebediah"].head(2).assign(item=["private", "rare"])
    labels = [*events["item"].unique(), "rare"]
    items = {"item": labels, "tag": [f"t{n % 5}" for n in range(len(labels))]}
    data = wr.Dataset(pd.concat([events, secret]), social, items=items)
    return wr.Auto().fit(data, trust=["zebediah"])


def test_nothing_of_a_user_is_left_in_the_file(shop, tmp_path):
    shop.save(tmp_path / "before")
    shop.forget("zebediah").save(tmp_path / "after")
    for word in (b"zebediah", b"private"):
        assert word in (tmp_path / "before").read_bytes()
        assert word not in (tmp_path / "after").read_bytes()
    model = wr.load(tmp_path / "after")
    own = shop.scorer.query(shop.users.find(["zebediah"]))
    assert len(model.graphs.events) == len(shop.graphs.events) - len(own.events)
    assert model.graphs.social.nnz == shop.graphs.social.nnz - 2 * own.friends.nnz
    assert "rare" in model.items.labels and len(model.recommend(k=3, repeats=True)) == 3 * len(
        model.users
    )
    assert "zebediah" not in repr(model.info)


def test_others_keep_their_scores_and_a_lone_item_loses_what_was_learned():
    model = every_part().update(
        {"loner": ["i1", "lone"]}, items={"item": ["lone", "i1"], "a": [1, 1]}
    )
    assert model.scorer.parts[0].items[-1].any()
    after = model.forget(["loner", "u3"])
    assert not after.scorer.parts[0].items[-1].any()
    assert not after.scorer.parts[1].links[[-1]].nnz + after.scorer.parts[1].links[:, [-1]].nnz
    users, items = model.users.find(after.users.labels), model.items.find(after.items.labels)[:-1]
    strangers = model.graphs.social[users][:, model.users.find(["u3"])].toarray()[:, 0] == 0
    before = dense_scores(model)[users][:, items]
    assert np.allclose(dense_scores(after)[strangers, :-1], before[strangers], atol=1e-5)


def test_a_forgotten_item_stays_gone(shop, tmp_path):
    item = shop.items.labels[shop.graphs.popularity.argmax()]
    shop.forget(item=item).save(tmp_path / "m")
    model = wr.load(tmp_path / "m").update(
        {"new": [item, "rare"]}, items={"item": [item, "rare"], "available": [True, True]}
    )
    assert item not in model.items.labels and item not in model.catalogue.ids.labels
    assert item not in set(model.recommend(k=100, repeats=True)["item"])
    assert model.rank({"new": [item]})["source"].tolist() == ["unknown"]
    assert model.forget(item=item).info["forgotten_items"] == [item]


def test_where_the_items_are_the_users_a_user_leaves_as_both():
    data = dataset({"ann": "bo cy", "bo": "ann cy", "cy": "ann"})
    model = assemble(data, [cooccurrence(data)]).forget("ann")
    assert "ann" not in [*model.users.labels, *model.items.labels] and "ann" not in repr(model.info)


def test_a_new_item_is_recommended_and_explained_by_its_attributes(shop):
    features = shop.catalogue.features(shop.items)
    part = Attributes(links=features.matrix.T.tocsr(), names=list(features.names))
    model = replace(shop, scorer=shop.scorer.with_parts([part])).forget(item="rare")
    liked = model.catalogue.to_frame().query("tag == 't1'")["item"].iloc[0]
    model = model.update(items={"item": [liked, "fresh"], "tag": ["solo", "solo"]})
    assert model.recommend(history={"new": [liked]}, k=1)["item"].tolist() == ["fresh"]
    reason = model.explain("new", "fresh", history={"new": [liked]}).reasons[0]
    assert (reason.kind, reason.id) == ("attribute", "tag=solo")
    assert model.similar("fresh", 1)["similar"].tolist() == [liked]


def test_unknown_ids_do_not_block_the_others():
    model = every_part()
    with pytest.warns(WinnowWarning, match="1 of the 2 users: 'nobody'"):
        assert len(model.forget(users=["u1", "nobody"]).users) == len(model.users) - 1
    with pytest.raises(DataError, match="no interaction"):
        model.forget(model.users.labels)


def test_commands_that_change_one_file_all_land_and_keep_it_private(cli, tmp_path, monkeypatch):
    from winnowrec.cli import lists

    monkeypatch.chdir(tmp_path)
    data = communities()
    assemble(data, [spectral(data), cooccurrence(data)]).save("m")
    Path("m").chmod(0o600)
    jobs = [
        threading.Thread(
            target=lists.rewrite,
            args=(Path("m"), Path("m"), lambda model, n=n: model.update({f"new{n}": ["a"]})),
        )
        for n in range(4)
    ]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    Path("erase.txt").write_text("u0\nu1\n")
    flags = "--users", "erase.txt", "--user", "v0", "--item", "z"
    assert "Removed: users 3, items 1" in cli("forget", "m", *flags, "--out", "n").err
    users = set(wr.load("n").users.labels)
    assert {f"new{n}" for n in range(4)} <= users and not {"u0", "u1", "v0"} & users
    assert cli("recommend", "n", "--out", "lists.csv").status == 0
    assert cli("export", "n", "--out", "vectors").status == 0
    for path in ("n", "lists.csv", "vectors/seen.parquet"):
        assert Path(path).stat().st_mode & 0o777 == 0o600
    assert cli("forget", "m", "--out", "m").status == 2
