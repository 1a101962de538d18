"""What every part can do. The rest of the package knows parts only by these methods."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from winnowrec.core.kernels import Product
from winnowrec.core.sparse import narrow_indices, row_sizes, scale_columns
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.parts.context import Growth, Removal, Shares
from winnowrec.recommender.query import Query

IDLE_OFFSET = 1 / 16


class Weighting(NamedTuple):
    """The fields of a `Part` that a blend sets."""

    weight: float
    rest_weight: float
    activity_power: float
    idle_power: float
    event_weights: np.ndarray | None
    trend: np.ndarray | None
    scale: np.ndarray | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Part:
    """One term of the score. The model file stores its fields by name.

    For a user with n items, whose latest event is `idle` periods old, the term counts

        weight * n ** -activity_power * (idle + 1/16) ** -idle_power

    times, and its score for each item is multiplied by that item's `scale`.
    """

    personal: ClassVar[bool] = True
    """Whether the term differs between users."""
    scores_new_items: ClassVar[bool] = False
    """Whether it can score an item that nobody has liked."""
    every_decay: ClassVar[bool] = False
    """Whether a blend can afford to weigh every kind of event with every decay."""

    weight: float = 1.0
    rest_weight: float = 1.0
    """A further factor for the share that no event gives, if the part `has_rest`."""
    activity_power: float = 0.0
    idle_power: float = 0.0
    event_weights: np.ndarray | None = None
    """What the user's events count for, as `History` applies it. Without it, each like is 1."""
    trend: np.ndarray | None = None
    """The weights of the item features that give `scale`, so that an update can renew it."""
    scale: np.ndarray | None = None
    fresh: Weighting | None = None
    """What takes the place of the fields above for a user whose latest events are known."""

    def __post_init__(self) -> None:
        """Hold numbers as ranking and the model file expect them, however a model made them."""
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                vars(self)[name] = value.astype(np.float32, copy=False)
            elif isinstance(value, np.generic):
                vars(self)[name] = value.item()
            elif issparse(value) and not (type(value) is csr_array and value.dtype == np.float32):
                vars(self)[name] = csr_array(value, dtype=np.float32)
            if issparse(value):
                vars(self)[name] = narrow_indices(vars(self)[name])

    # Scoring

    def strength(self, query: Query) -> np.ndarray:
        """How many times the term counts for each user."""
        strength = np.array([self.weight], np.float32).repeat(len(query))
        if self.activity_power:
            strength *= np.maximum(row_sizes(query.history), 1) ** -self.activity_power
        if self.idle_power:
            strength *= (query.described.idle + IDLE_OFFSET) ** -self.idle_power
        return strength

    def history(self, query: Query) -> csr_array:
        """These users by items: what each of their items counts for in this term."""
        if self.event_weights is None:
            return query.history
        return query.described.weighed(self.event_weights)

    def scores_at(self, query: Query, items: np.ndarray) -> np.ndarray:
        """The term at each user's own row of `items`."""
        raise NotImplementedError

    def explain(self, shares: Shares) -> None:
        """Add the term to the shares of whatever it comes from."""
        raise NotImplementedError

    @property
    def reads_history(self) -> bool:
        """Whether a user's items move their scores for other items, with no training."""
        return False

    @property
    def needs_training(self) -> bool:
        """Whether only the users who were in the fit get anything from it."""
        return False

    @property
    def for_repeats(self) -> bool:
        """Whether it counts only in lists with repeats."""
        return False

    def embedding(self, users: Query | None = None) -> np.ndarray | None:
        """Vectors that point alike for similar items or, given users, for similar users."""
        return None

    @property
    def sequels(self) -> csr_array | None:
        """Items by items: how strongly one follows the other, if the part knows."""
        return None

    # Blending

    @property
    def weighting(self) -> Weighting:
        return Weighting(*(getattr(self, name) for name in Weighting._fields))

    @property
    def for_fresh(self) -> Self:
        return replace(self, **self.fresh._asdict(), fresh=None) if self.fresh else self

    def scaled(self, weight: float, activity_power: float = 0.0) -> Self:
        return replace(
            self,
            weight=float(self.weight * weight),
            activity_power=float(self.activity_power + activity_power),
        )

    @property
    def weighs_events(self) -> bool:
        """Whether the term is linear in what the user's events count for, apart from a `rest`."""
        return False

    def scores_by_history(
        self, query: Query, histories: list[csr_array], items: np.ndarray
    ) -> np.ndarray:
        """Users by places by `histories`: `scores_at` with each as `history`, at strength 1.

        The histories have the same entries. If the part `has_rest`, that comes last.
        """
        raise NotImplementedError

    @property
    def has_rest(self) -> bool:
        """Whether a part that `weighs_events` has a share that no event gives."""
        return False

    def narrowed(self) -> Self:
        """The part rounded, in place, so that the file holds it in half the space."""
        return self

    # Changing and storing

    def updated(self, growth: Growth) -> Self:
        """The part for more events, users and items. The caller renews `scale`."""
        raise NotImplementedError

    def without(self, removal: Removal) -> Self:
        """The part for the users and items that stay. The caller renews `scale`."""
        raise NotImplementedError

    def recounted(self, graphs: Graphs) -> Self:
        """The part with whatever it merely counts taken from these events."""
        return self

    def fits(self, users: int, items: int) -> bool:
        """Whether the arrays of a part that was read from a file have the right shapes."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class DensePart(Part):
    """A term that is the dot product of a user's vector and an item's."""

    @property
    def table(self) -> np.ndarray:
        """The items' vectors before `scale`."""
        raise NotImplementedError

    @property
    def item_vectors(self) -> np.ndarray:
        return self.vectors_of(slice(None))

    def vectors_of(self, items: np.ndarray | slice) -> np.ndarray:
        """Some of `item_vectors`."""
        rows = self.table[items] if isinstance(items, slice) else self.table.take(items, axis=0)
        return rows if self.scale is None else rows * self.scale[items][..., None]

    def user_vectors(self, query: Query) -> np.ndarray:
        raise NotImplementedError

    def scores_at(self, query: Query, items: np.ndarray) -> np.ndarray:
        return (self.vectors_of(items) @ self.user_vectors(query)[..., None])[..., 0]


@dataclass(frozen=True, eq=False, kw_only=True)
class SparsePart(Part):
    """A term that is a sparse product: users vote for rows, and each row leads to items."""

    def votes(self, query: Query) -> csr_array:
        """These users by the rows: what each weighs."""
        raise NotImplementedError

    def rows(self, graphs: Graphs) -> csr_array:
        """The rows by items, before `item_factors`."""
        raise NotImplementedError

    @property
    def item_factors(self) -> np.ndarray | None:
        """What each item's score is multiplied by."""
        return self.scale

    def targets(self, graphs: Graphs) -> csr_array:
        """The rows by items, so that the term is `votes @ targets`."""
        rows, factors = self.rows(graphs), self.item_factors
        return rows if factors is None else scale_columns(rows, factors)

    def product(self, query: Query) -> Product:
        """These users' term."""
        return Product(self.votes(query), self.rows(query.graphs), self.item_factors)

    def scores_at(self, query: Query, items: np.ndarray) -> np.ndarray:
        scores, row = np.zeros(items.size, np.float32), np.arange(len(items)).repeat(items.shape[1])
        self.product(query).add_at(scores, row, items.ravel())
        return scores.reshape(items.shape)


def has_shape(matrix: object, *shape: int) -> bool:
    return isinstance(matrix, csr_array) and matrix.shape == shape
