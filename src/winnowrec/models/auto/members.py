"""The members of the blend. Each says when it applies, how it is learned, and where it starts."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from torch.nn.functional import normalize

from winnowrec.core.sparse import half_precision, row_sizes
from winnowrec.data import Role
from winnowrec.ops.spectral import truncated_svd
from winnowrec.recommender import Bias, Factors, Friends, Part
from winnowrec.recommender.parts import (
    Attributes,
    Due,
    FriendsLately,
    NextItems,
    OwnItems,
    Transitions,
    TwoSteps,
)
from winnowrec.training import Fold, Model, Run

_SHORT = 6  # items in the mean history
_RANK = 64


@dataclass(frozen=True)
class Member:
    """One of the simple models whose weighted sum `auto` is."""

    name: str

    personal: ClassVar[bool] = True
    """Whether it scores items differently for each user."""
    beyond_pairs: ClassVar[bool] = False
    """Whether it knows of more than pairs and ties, which is all that ridge knows."""
    essential: ClassVar[bool] = False
    """Whether it stays in a blend in which it has little influence."""
    on_trial: ClassVar[bool] = False
    """Whether the blend is learned without it too, and takes it only for a clear gain."""
    floor: ClassVar[float] = -math.inf
    """The least that descent may leave of a weight that starts above zero."""

    def applies(self, fold: Fold) -> bool:
        """Whether the fold has the tables and columns that it needs."""
        return True

    def learn(self, fold: Fold, run: Run) -> list[Part]:
        raise NotImplementedError

    def level(self, recent: bool, timed: bool) -> float:
        """The log of its weight before any evidence, from recent events or from lasting tastes."""
        return 0.0

    def is_validated(self, fold: Fold) -> bool:
        """Whether the fold's held-out rows can show what it is worth."""
        return True

    def fallback(self, fold: Fold) -> float:
        """The share of its starting weight that it gets where the chosen blend lacks it."""
        return 0.0


@dataclass(frozen=True)
class ModelMember(Member):
    """Ridge or a graph model, with its settings chosen."""

    model: Model
    variant: str = ""
    """As `Run.variant`."""

    def learn(self, fold: Fold, run: Run) -> list[Part]:
        fitted = self.model.learn(self.model.weighed(fold), replace(run, variant=self.variant))
        return [part.narrowed() for part in fitted.parts]


class Popularity(Member):
    personal, essential = False, True

    def learn(self, fold: Fold, run: Run) -> list[Part]:
        """The same for every item, since the blend's trend holds the counts."""
        return [Bias(values=np.ones(fold.events.n_items, np.float32))]

    def level(self, recent: bool, timed: bool) -> float:
        return -1.0 if timed else -3.0


class Sequences(Member):
    beyond_pairs = True

    def applies(self, fold: Fold) -> bool:
        return fold.is_ordered

    def learn(self, fold: Fold, run: Run) -> list[Part]:
        return [kind.of(fold.events, fold.scales) for kind in (Transitions, NextItems)]

    def level(self, recent: bool, timed: bool) -> float:
        return 0.0 if recent else -3.0


class Detours(Sequences):
    """Short histories give few direct links, so only there do the indirect ones add anything."""

    def applies(self, fold: Fold) -> bool:
        sizes = row_sizes(fold.matrix)
        return fold.is_ordered and sizes.sum() < _SHORT * np.count_nonzero(sizes)

    def learn(self, fold: Fold, run: Run) -> list[Part]:
        """Two steps along the transitions, and vectors of the company that each item keeps."""
        links = Transitions.of(fold.events, fold.scales).links
        if not links.nnz:
            return [TwoSteps.along(links)]
        directions, sizes, _ = truncated_svd((links + links.T).sqrt(), _RANK)
        vectors = half_precision(normalize(directions * sizes, eps=1e-4).numpy())
        return [TwoSteps.along(links), Factors(items=vectors, inputs=vectors.copy())]


class Viewed(Member):
    beyond_pairs = essential = True

    def applies(self, fold: Fold) -> bool:
        return bool(np.isin(fold.events.column("role"), (Role.INTEREST, Role.SHOWN)).any())

    def learn(self, fold: Fold, run: Run) -> list[Part]:
        return [OwnItems.of(fold.events, fold.scales)]

    def level(self, recent: bool, timed: bool) -> float:
        return 1.0

    def is_validated(self, fold: Fold) -> bool:
        return fold.holds_latest

    def fallback(self, fold: Fold) -> float:
        return 0.0 if self.is_validated(fold) else 1.0


class FriendsItems(Member):
    def applies(self, fold: Fold) -> bool:
        return fold.has_ties

    def learn(self, fold: Fold, run: Run) -> list[Part]:
        if fold.scales.timed:
            return [FriendsLately.of(fold.events, fold.scales)]
        return [Friends(values=np.ones(fold.events.n_items, np.float32))]

    def level(self, recent: bool, timed: bool) -> float:
        return -1.5


class ItemAttributes(Member):
    """It always keeps some weight, since nothing else orders the items that have no events."""

    beyond_pairs = essential = on_trial = True
    floor = 0.05

    def applies(self, fold: Fold) -> bool:
        return fold.attributes is not None and fold.attributes.matrix.nnz > 0

    def learn(self, fold: Fold, run: Run) -> list[Part]:
        assert fold.attributes is not None
        matrix, names = fold.attributes
        return [Attributes(links=matrix.T.tocsr(), names=list(names))]

    def level(self, recent: bool, timed: bool) -> float:
        return -1.5

    def fallback(self, fold: Fold) -> float:
        return 0.02


class Repeats(Member):
    """Only lists with repeats use it, so it is weighed last, beside the finished blend."""

    def learn(self, fold: Fold, run: Run) -> list[Part]:
        own = replace(OwnItems.of(fold.events, fold.scales), taken=True)
        return [own, Due.of(fold.events, fold.scales)] if fold.scales.timed else [own]

    def level(self, recent: bool, timed: bool) -> float:
        return 1.0


POPULARITY, REPEATS = Popularity("popularity"), Repeats("repeats")
COUNTED = (
    POPULARITY,
    Sequences("what follows what"),
    Detours("what follows at one remove"),
    Viewed("viewed items"),
    FriendsItems("friends' items"),
    ItemAttributes("attributes"),
)
"""The members that need no training."""

Members = dict[Member, list[Part]]
"""Each member's parts, as learned from one fold."""


def counted_members(fold: Fold, run: Run) -> Members:
    return {member: member.learn(fold, run) for member in COUNTED if member.applies(fold)}
