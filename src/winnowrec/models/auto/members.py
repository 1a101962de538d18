"""The members of the blend that are only counted, and need no training."""

import numpy as np

from winnowrec.data import Role
from winnowrec.recommender import AnyPart, Bias, Friends
from winnowrec.recommender.parts import Attributes, FriendsLately, NextItems, OwnItems, Transitions
from winnowrec.training import Fold

Members = dict[str, list[AnyPart]]

RIDGE = "ridge"
POPULARITY = "popularity"
TRANSITIONS = "what follows what"
VIEWED = "viewed items"
FRIENDS = "friends' items"
ATTRIBUTES = "attributes"
REPEATS = "repeats"


def counted_members(fold: Fold) -> Members:
    """Those that the fold's tables and columns allow."""
    events, scales = fold.events, fold.scales
    ones = np.ones(events.n_items, np.float32)
    members: Members = {POPULARITY: [Bias(values=ones)]}
    if is_ordered(fold):
        members[TRANSITIONS] = [kind.of(events, scales) for kind in (Transitions, NextItems)]
    if np.isin(events.column("role"), (Role.INTEREST, Role.SHOWN)).any():
        members[VIEWED] = [OwnItems.of(events, scales)]
    if has_ties(fold):
        friends = FriendsLately.of(events, scales) if scales.timed else Friends(values=ones)
        members[FRIENDS] = [friends]
    if fold.attributes is not None and fold.attributes.matrix.nnz:
        matrix, names = fold.attributes
        members[ATTRIBUTES] = [Attributes(links=matrix.T.tocsr(), names=list(names))]
    return members


def has_ties(fold: Fold) -> bool:
    return fold.social is not None and fold.social.nnz > 0


def is_ordered(fold: Fold) -> bool:
    return fold.scales.timed or "order" in fold.events.columns
