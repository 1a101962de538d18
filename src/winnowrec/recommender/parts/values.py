"""What the parts that hold one number for each item share."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from winnowrec.recommender.parts.base import Part
from winnowrec.recommender.parts.context import Growth, Removal


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemValues(Part):
    """Numbers that follow the items' popularity, if that is all they depended on."""

    values: np.ndarray
    fitted_values: np.ndarray | None = None
    """`values` as the fit left them, once an update has changed them."""

    def updated(self, growth: Growth) -> Self:
        if self.trend is None and np.array_equal(self.values, growth.old.support):
            return replace(self, values=growth.new.support)
        after = growth.fitted.popularity + (growth.new.support - growth.fitted.support)
        values = self.values if self.fitted_values is None else self.fitted_values
        before = growth.fitted.popularity[: len(values)]
        counts, group = np.unique(before, return_inverse=True)
        means = np.bincount(group, values) / np.bincount(group)
        result = np.interp(after, counts, means).astype(np.float32)
        follows = len(counts) < len(values) and np.allclose(means[group], values, 1e-3, 0)
        stays = after[: len(values)] == before if follows else np.ones(len(values), bool)
        result[: len(values)][stays] = values[stays]
        return replace(self, values=result, fitted_values=values)

    def without(self, removal: Removal) -> Self:
        if self.trend is None and np.array_equal(self.values, removal.old.support):
            return replace(self, values=removal.new.support)
        items, fitted = removal.items, self.fitted_values
        fitted = None if fitted is None else fitted[items[items < len(fitted)]]
        return replace(self, values=self.values[items], fitted_values=fitted)

    def fits(self, users: int, items: int) -> bool:
        fitted = self.values if self.fitted_values is None else self.fitted_values
        return self.values.shape == (items,) and fitted.ndim == 1 and len(fitted) <= items
