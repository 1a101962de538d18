import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from winnowrec.data import Dataset

CHANGES = {
    "events": {
        "user": "zed",
        "item": "z",
        "rating": 4,
        "timestamp": 1_800_000_000,
        "order": 99,
        "event": "view",
    },
    "social": {"user": "zed", "friend": "zed"},
    "items": {"item": "z", "brand": "Bolt", "price": 2},
}


def tables():
    events = {"user": [*"aabbcc"], "item": [*"pqqrrp"], "rating": 5, "event": "purchase"}
    events |= {"timestamp": range(1_700_000_000, 1_700_000_006), "order": range(6)}
    return {
        "events": pd.DataFrame(events),
        "social": pd.DataFrame({"user": [*"abc"], "friend": [*"bca"]}),
        "items": pd.DataFrame({"item": [*"pqr"], "brand": "Ace", "price": 1}),
    }


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    st.sampled_from([(table, column) for table in CHANGES for column in CHANGES[table]]),
    st.integers(0, 2),
    st.sets(st.sampled_from(["rating", "timestamp", "order", "event"])),
)
def test_a_fingerprint_changes_when_any_one_column_does(place, row, absent):
    (table, column), frames = place, tables()
    frames["events"] = frames["events"].drop(columns=[*absent - {column}])
    named = {"order_col": "order"} if "order" in frames["events"] else {}
    before = Dataset(**frames, **named).fingerprint()
    assert Dataset(**frames | {"events": frames["events"][::-1]}, **named).fingerprint() == before
    frames[table] = frames[table].copy()
    frames[table].loc[row, column] = CHANGES[table][column]
    assert Dataset(**frames, **named).fingerprint() != before


def test_the_goal_the_types_names_and_the_direction_of_ties_count():
    frames = tables()
    frames["events"].loc[:2, "event"] = "view"
    one_way = pd.DataFrame({"user": ["a"], "friend": ["b"]})
    others = [
        {},
        {"goal": "view"},
        {"events": frames["events"].replace("view", "visit")},
        {"social": None},
        {"social": one_way},
        {"social": one_way, "directed": True},
        {"social": one_way.set_axis(["friend", "user"], axis=1), "directed": True},
        {"items": None},
    ]
    assert len({Dataset(**frames | other).fingerprint() for other in others}) == len(others)
