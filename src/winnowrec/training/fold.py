"""The rows that a model may learn from, and those that it is validated on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import with_data
from winnowrec.data import Dataset, Interactions
from winnowrec.data.attributes import Features
from winnowrec.recommender import Graphs, Query
from winnowrec.recommender.changes.judging import with_trust
from winnowrec.recommender.features.scales import Scales
from winnowrec.strays.judge import Judge
from winnowrec.training.holdout import By, held_events
from winnowrec.training.validation import Validation
from winnowrec.training.weights import (
    counted_events,
    emphasis,
    held_weights,
    interaction_trust,
    multiplied,
    tie_trust,
)

_MIN_HELD = 5  # with fewer held-out rows there is no validation


@dataclass(frozen=True, eq=False)
class Fold:
    """Graphs by position. What is costly to derive is kept, for the models that share a fold."""

    events: Interactions
    """With their weights, where they do not all count alike."""
    social: csr_array | None = None
    """Users by users, as given: one-way if the ties are directed. A doubted tie is under 1."""
    seed: int = 0
    held: csr_array | None = None
    """Users by items: what was taken in the validation rows, and its weight."""
    unit: float = 1.0
    """As `Validation.unit`."""
    later: Interactions | None = None
    """The validation rows themselves, if they are the latest period."""
    by: By = "user"
    """How those rows were chosen."""
    period: float | None = None
    """How many events make one period of age. Unset, a tenth of them."""
    attributes: Features | None = None
    """The items' attributes, if there is a catalogue."""
    event_types: Sequence[str] = ()
    judge: Judge | None = None
    """What has given the events their `trust`, or found them clean."""
    tie_noise: float = 0.0
    """The estimated share of noise among the ties, if they were judged."""

    @property
    def matrix(self) -> csr_array:
        """Users by items, with a one for each item that a user liked."""
        return self.events.matrix

    @cached_property
    def weighted(self) -> csr_array:
        """`matrix` with each pair's weight in place of its ones."""
        return self.events.heaviest(self.events.liked) if self.has_weights else self.matrix

    @property
    def has_weights(self) -> bool:
        return self.events.has_weights

    @property
    def has_ties(self) -> bool:
        return self.social is not None and self.social.nnz > 0

    @property
    def is_ordered(self) -> bool:
        return self.scales.timed or "order" in self.events.columns

    @property
    def holds_latest(self) -> bool:
        """Whether the validation rows came after the others."""
        return self.by in ("time", "order")

    @classmethod
    def whole(
        cls,
        data: Dataset,
        seed: int = 0,
        share: float = 0.1,
        discounted: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> "Fold":
        """All events but those of `discounted` accounts, with periods of `share` of them."""
        events = counted_events(data.events.without("row").weighted(weights), discounted)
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
        rest = self.events.select(~mask)
        if self.judge is not None and "trust" in rest.columns:
            rest = with_trust(rest, self.social, self.judge)
        held, unit = held_weights(self.events, mask, rest, self.scales)
        later = self.events.select(mask) if by == "time" else None
        fold = replace(self, events=rest, held=held, unit=unit, later=later, by=by)
        return fold if fold.validation.wanted.nnz >= _MIN_HELD else None

    @property
    def is_denoised(self) -> bool:
        """Whether some events or ties count less because they look like noise."""
        doubted_ties = self.social is not None and bool((self.social.data < 1).any())
        return "trust" in self.events.columns or doubted_ties

    def raw(self) -> "Fold":
        """This fold with every event and tie trusted. Its held-out rows keep their weights."""
        if not self.is_denoised:
            return self
        social = None if self.social is None else self.social.sign()
        return replace(self, events=self.events.trusting(), social=social)

    def earlier(self) -> "Fold | None":
        """The fold whose validation period comes just before this one's, if there is one."""
        assert self.period is not None
        share = self.period / len(self.events)
        if share >= 0.5 or not self.scales.timed:
            return None
        return self.hold_out(share, "time")

    @cached_property
    def graphs(self) -> Graphs:
        return Graphs(self.events, self.social, self.period or len(self.events) / 10)

    @property
    def scales(self) -> Scales:
        assert self.graphs.scales is not None
        return self.graphs.scales

    @cached_property
    def validation(self) -> Validation:
        """For the users who have likes outside the validation rows."""
        assert self.held is not None
        return Validation(
            self.graphs, self.held, self.seed, viewed=self.holds_latest, unit=self.unit
        )

    @cached_property
    def newcomers(self) -> Validation | None:
        """For the users who first came in the validation period, if it is a period and has some."""
        # A newcomer's first rows have no context to be judged by, so each counts fully.
        held = with_data(self.validation.held, np.ones(self.validation.held.nnz, np.float32))
        validation = replace(self.validation, held=held, unit=1.0, new_users=True)
        return validation if self.by == "time" and len(validation.users) else None

    @property
    def everyone(self) -> Query:
        return Query.everyone(self.graphs)

    def weighed(self, half_life: float | None, strength: float) -> "Fold":
        """This fold with the `emphasis` of a model's settings. `half_life` is a share of events."""
        periods = None
        if half_life and self.graphs.period and self.scales.timed:
            periods = half_life * len(self.events) / self.graphs.period
        if not strength and not periods:
            return self
        return self.times(emphasis(self.events, self.scales, periods, strength))

    def times(self, factors: np.ndarray) -> "Fold":
        """This fold with its weights times a factor for each entry of `matrix`.

        The validation stays as it is, so that models with different factors can be compared.
        """
        fold = replace(self, events=multiplied(self.events, factors))
        shared = vars(self).keys() & {"graphs", "validation", "interaction_trust", "tie_trust"}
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
        return interaction_trust(self.events, self.social, self.seed)

    @cached_property
    def tie_trust(self) -> np.ndarray:
        """The same for each entry of `mutual`."""
        return tie_trust(self.mutual, self.events, self.seed)
