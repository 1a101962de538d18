"""The rows that a model may learn from, and those that it is validated on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from winnowrec.cleanness import NoiseEstimate, judge_interactions, judge_ties
from winnowrec.core.sparse import with_data
from winnowrec.data import Dataset, Interactions, Role
from winnowrec.data.attributes import Features
from winnowrec.recommender import Query, Scorer
from winnowrec.recommender.features.history import halved
from winnowrec.recommender.features.scales import Scales
from winnowrec.training.holdout import By, held_events
from winnowrec.training.validation import Validation

if TYPE_CHECKING:
    from winnowrec.training.model import Cost

_MIN_HELD = 5  # with fewer held-out rows there is no validation
_MIN_WEIGHT = 0.05  # of an old interaction, so that an old item keeps its neighbours


@dataclass(frozen=True, eq=False)
class Fold:
    """Graphs by position. What is costly to derive is kept, for the models that share a fold."""

    events: Interactions
    social: csr_array | None = None
    """Users by users, as given: one-way if the ties are directed."""
    seed: int = 0
    held: csr_array | None = None
    """Users by items: what was taken in the validation rows."""
    by: By = "user"
    """How those rows were chosen."""
    weights: np.ndarray | None = None
    """What each entry of `matrix` counts for, where they do not all count alike."""
    period: float | None = None
    """How many events make one period of age. Unset, a tenth of them."""
    attributes: Features | None = None
    """The items' attributes, if there is a catalogue."""
    event_types: Sequence[str] = ()

    @property
    def matrix(self) -> csr_array:
        """Users by items, with a one for each item that a user liked."""
        return self.events.matrix

    @cached_property
    def weighted(self) -> csr_array:
        """`matrix` with `weights` in place of its ones."""
        return self.matrix if self.weights is None else with_data(self.matrix, self.weights)

    @classmethod
    def whole(
        cls, data: Dataset, seed: int = 0, share: float = 0.1, discounted: np.ndarray | None = None
    ) -> "Fold":
        """All events but those of `discounted` accounts, with periods of `share` of them."""
        events = data.events.without("row")
        if discounted is not None:
            events = events.select(~discounted[events.user])
        attributes = None if data.catalogue is None else data.catalogue.features(data.items)
        period = (share or 0.1) * len(events)
        return cls(
            events,
            data.social,
            seed,
            period=period,
            attributes=attributes,
            event_types=data.event_types,
        )

    @classmethod
    def split(cls, data: Dataset, share: float, by: By = "user", seed: int = 0) -> "Fold | None":
        """Hold out `share` of the data."""
        return cls.whole(data, seed, share).hold_out(share, by)

    def hold_out(self, share: float, by: By) -> "Fold | None":
        """This fold with `share` of its events held out. None if too few of those can be scored."""
        mask = held_events(self.events, share, by, self.seed)
        held = self.events.ones(mask & (self.events.column("role") == Role.TAKEN))
        fold = replace(self, events=self.events.select(~mask), held=held, by=by)
        return fold if fold.validation.wanted.nnz >= _MIN_HELD else None

    def earlier(self) -> "Fold | None":
        """The fold whose validation period comes just before this one's, if there is one."""
        assert self.period is not None
        share = self.period / len(self.events)
        if share >= 0.5 or not self.scales.timed:
            return None
        return replace(self, weights=None).hold_out(share, "time")

    @cached_property
    def base(self) -> Scorer:
        """A scorer without parts on the fold's events."""
        return Scorer([], self.events, self.social, self.period or len(self.events) / 10)

    @property
    def scales(self) -> Scales:
        assert self.base.scales is not None
        return self.base.scales

    @cached_property
    def validation(self) -> Validation:
        """For the users who have likes outside the validation rows."""
        assert self.held is not None
        return Validation(self.base, self.held, self.seed)

    @cached_property
    def newcomers(self) -> Validation | None:
        """For the users who first came in the validation period, if it is a period and has some."""
        validation = replace(self.validation, new_users=True)
        return validation if self.by == "time" and len(validation.users) else None

    @property
    def everyone(self) -> Query:
        return self.base.query(np.arange(self.matrix.shape[0]))

    def weighed(self, half_life: float | None, strength: float) -> "Fold":
        """This fold with weights that fall with an interaction's age and rise with its strength.

        `half_life` is a share of all events. A plain like has strength 1. It is higher for a good
        rating and for repeats, and lower for a mere view.
        """
        if not strength and not (half_life and self.scales.timed):
            return self
        likes = self.events.select(self.events.liked)
        starts, weights = np.flatnonzero(likes.first_of_pair), np.ones(self.matrix.nnz, np.float32)
        if half_life and self.base.period and self.scales.timed:
            ages = np.minimum.reduceat(self.scales.age(likes), starts)
            weights *= np.maximum(
                halved(ages, half_life * len(self.events) / self.base.period), _MIN_WEIGHT
            )
        if strength:
            rating = np.nan_to_num(np.fmax.reduceat(self.scales.rating(likes), starts))
            viewed = np.minimum.reduceat(likes.column("role"), starts) == Role.INTEREST
            repeats = 1 + np.log(np.diff(starts, append=len(likes)))
            weights *= (repeats * 2 ** (rating - viewed)) ** strength
        fold = replace(self, weights=weights / weights.mean())
        shared = vars(self).keys() & {"base", "validation", "interaction_trust", "tie_trust"}
        vars(fold).update({name: vars(self)[name] for name in shared})
        return fold

    @cached_property
    def mutual(self) -> csr_array | None:
        """Every tie in both directions."""
        if self.social is None:
            return None
        return csr_array(self.social.maximum(self.social.T)).sorted_indices()

    @cached_property
    def interaction_trust(self) -> np.ndarray:
        """For each entry of `matrix`, the out-of-fold probability that it is no noise."""
        return _trust(judge_interactions(self.matrix, self.social, seed=self.seed))

    @cached_property
    def tie_trust(self) -> np.ndarray:
        """The same for each entry of `mutual`."""
        return _trust(judge_ties(self.mutual, self.matrix, seed=self.seed))


def with_judging(cost: "Cost", fold: Fold, validated: bool, ties: bool) -> "Cost":
    """`cost`, and that of the out-of-fold judgements, whose memory is freed before training."""
    edges = fold.matrix.nnz + (fold.social.nnz if ties and fold.social is not None else 0)
    memory = 220 * edges + 2500 * sum(fold.matrix.shape)
    seconds = 2.2e-5 * edges * (2 if validated else 1)
    return cost._replace(memory=max(cost.memory, memory), seconds=cost.seconds + seconds)


def _trust(judged: NoiseEstimate) -> np.ndarray:
    return (1 - judged.noise).astype(np.float32)
