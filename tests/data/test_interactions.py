from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from winnowrec.data import Interactions, Role

ROWS = st.lists(st.tuples(*(st.integers(0, n) for n in (3, 3, 2, 3))), max_size=14)
quick = settings(max_examples=80, derandomize=True, deadline=None)


def events(rows):
    user, item, time, role = np.array(rows, int).reshape(-1, 4).T
    return Interactions.of(user, item, (4, 4), time=np.where(time, time, np.nan), role=role)


def rows_of(found):
    columns = found.user, found.item, np.nan_to_num(found.time), found.column("role")
    return [tuple(map(int, row)) for row in zip(*columns, strict=True)]


@quick
@given(ROWS, ROWS)
def test_a_union_keeps_each_event_as_often_as_either_side_has_it(first, second):
    joined = events(first).union(events(second))
    assert Counter(rows_of(joined)) == Counter(first) | Counter(second)
    assert rows_of(joined.union(events(second))) == rows_of(joined)
    pairs = [row[:2] for row in rows_of(joined)]
    assert pairs == sorted(pairs)


@quick
@given(ROWS)
def test_the_matrix_and_the_pairs_hold_each_liked_pair_once(rows):
    opinions = sorted(row for row in rows if row[3] in (Role.TAKEN, Role.REJECTED))
    latest = {row[:2]: row[3] for row in opinions}  # by time, and then a rejection
    liked = {row[:2] for row in rows if row[3] <= Role.INTEREST}
    liked = sorted(pair for pair in liked if latest.get(pair) != Role.REJECTED)
    found = events(rows)
    assert list(zip(*found.matrix.nonzero(), strict=True)) == liked
    assert found.matrix.nnz == found.matrix.sum() == len(liked)
    assert [row[:2] for row in rows_of(found.pairs())] == liked


@quick
@given(ROWS, st.lists(st.integers(-1, 3), max_size=5))
def test_columns_travel_with_their_users(rows, users):
    expected = [(at, *row[1:]) for at, user in enumerate(users) for row in rows if row[0] == user]
    assert Counter(rows_of(events(rows).of_users(np.array(users, int)))) == Counter(expected)
