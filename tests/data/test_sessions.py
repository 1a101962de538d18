import io

import numpy as np
import pandas as pd
import pytest

import winnowrec as wr
from winnowrec.core.errors import DataError

LOG = "user,item,basket_id\n1,a,7\n1,b,7\n1,c,8\n2,a,9\n2,c,\n,a,10\n,d,10\n,b,\n,c,NULL\n"


def written(tmp_path, text):
    (path := tmp_path / "log.csv").write_text(text)
    return path


def test_a_row_with_a_session_and_no_user_is_a_visitor(tmp_path):
    data = wr.Dataset(written(tmp_path, LOG))
    assert data.users.labels.tolist() == ["1", "2", "session:10"]
    assert (data.report.events.anonymous, data.report.events.no_user) == (2, 2)
    session = data.event_frame()["session"]
    assert session.factorize()[0].tolist() == [0, 0, 1, 2, -1, 3, 3]
    assert wr.Dataset(written(tmp_path, LOG), session_col="").users.labels.tolist() == ["1", "2"]


def test_a_placeholder_is_a_visitor_for_each_session():
    users = ["guest"] * 8 + ["u1", "u2", "u3"]
    table = {"user": users, "item": list("abcdefghabc"), "session": [1] * 4 + [2] * 4 + [3, 4, 5]}
    with pytest.warns(wr.WinnowWarning, match="anonymous visitors"):
        data = wr.Dataset(table)
    assert data.users.labels.tolist() == ["session:1", "session:2", "u1", "u2", "u3"]


@pytest.mark.parametrize(
    ("header", "keywords"),
    [
        ("Session ID,item,qty", {}),
        ("trip,item,x", {"session_col": "trip"}),
        ("order_id,sku,qty", {}),
    ],
)
def test_without_users_the_sessions_are_the_users(tmp_path, header, keywords):
    data = wr.Dataset(path := written(tmp_path, f"{header}\ns1,a,1\ns1,b,2\ns2,a,1\n"), **keywords)
    assert data.users.labels.tolist() == ["s1", "s2"]
    model = wr.model("popular", validation=0).fit(data).update(path, **keywords)
    assert model.recommend()[["user", "item"]].to_numpy().tolist() == [["s2", "b"]]


def test_sessions_do_not_silently_stand_in_for_people(tmp_path):
    for header in ("order_id,buyer_ref,sku", "session_id,member,sku"):
        with pytest.raises(DataError, match="--user-col"):
            wr.Dataset(written(tmp_path, f"{header}\n1,x,a\n1,x,b\n"))
    model = wr.model("popular", validation=0).fit(written(tmp_path, LOG))
    with pytest.raises(DataError, match="--user-col"):
        model.update(written(tmp_path, "basket_id,item\n1,d\n"))


def test_a_column_that_only_has_such_a_name_is_passed_over():
    for name, cells in (("order", [1, 2]), ("session", [0.5, 1.5])):
        data = wr.Dataset({"user": ["u", "v"], "item": ["a", "b"], name: cells})
        assert "session" not in data.events.columns


def test_sessions_last_through_update_forget_and_the_file(tmp_path):
    log = pd.read_csv(io.StringIO(LOG))  # The gaps make both columns floats.
    wr.model("itemknn", validation=0).fit(log).save(tmp_path / "m")
    later = written(tmp_path, "user,item,basket_id\n1,d,8\n,b,11\n")
    model = wr.load(tmp_path / "m").update(later).update({2: ["b"]}).forget("session:10")
    assert model.users.labels.tolist() == ["1", "2", "session:11"]
    own = model.graphs.events.of_users(np.array([0]))
    assert pd.factorize(own.columns["session"])[0].tolist() == [0, 0, 1, 1]
    lists = model.recommend()
    assert (lists["user"].dtype, lists["user"].tolist()) == (np.int64, [2])
    assert set(model.recommend("session:11")["user"]) == {"session:11"}
