"""Ridge regression of each item on a user's other items and friends, normalised by degree.

With `X = Du^-a [R, S] D^-b`, a user with the row r scores `r D^-b X^T X (X^T X + shrink)^-1 Di^c`.
"""

import time
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import torch

from winnowrec.core.significance import beats
from winnowrec.core.sparse import half_precision, scale_columns, scale_rows
from winnowrec.models.linear.design import Design
from winnowrec.models.linear.links import DENSE_CELLS, compact
from winnowrec.models.linear.search import (
    Candidate,
    best_candidate,
    default_shrink,
    popularity_scale,
)
from winnowrec.models.linear.solver import solve
from winnowrec.recommender import AnyPart, Factors, Neighbours
from winnowrec.training import Cost, Fitted, Fold, Model, Run, setting
from winnowrec.training.fold import with_judging

# For each unset setting: its first value, and series of values that are tried while NDCG rises.
_PATHS: dict[str, tuple[float, list[tuple[float, ...]]]] = {
    "friend_weight": (0.0, [(0.5, 0.8), (0.25,)]),
    "item_power": (0.2, [(0.35, 0.5), (0.05,)]),
    "user_power": (0.25, [(0.1,), (0.4,)]),
}
_DEFAULTS = {"friend_weight": 0.4, "item_power": 0.3, "user_power": 0.25}  # without validation
_OFFSETS = (-0.2, -0.3, -0.1, 0.0, 0.1)  # popularity power minus item power


class Regression(Model):
    """What `ridge` and `ease` share: the solver, and how its solution is stored."""

    zero_diagonal: ClassVar[bool] = False

    shrink: float | None = setting(None, "Lambda, the L2 weight. Unset, it is chosen.", gt=0)
    rank: int = setting(128, "Columns of the stored low-rank part.", ge=1, le=4096)
    neighbours: int = setting(200, "Links stored for each item, beside that part.", ge=1, le=10_000)
    exact_up_to: int = setting(
        5000, "Solve exactly if there are no more users, or no more items, than this.", ge=0
    )

    def design(self, fold: Fold) -> Design:
        raise NotImplementedError

    def output_power(self) -> float:
        return 0.0

    def learn(self, fold: Fold, run: Run) -> Fitted:
        design = self.design(fold)
        spectrum = design.spectrum(self.rank, self.seed)
        shrink = self.shrink or default_shrink(spectrum[0], fold.matrix.nnz)
        item_scale = popularity_scale(fold.weighted, self.output_power())
        exact = min(design.matrix.shape) <= self.exact_up_to
        found = solve(design, spectrum, shrink, item_scale, self.neighbours, exact, self.seed)
        outputs, links = found.outputs.numpy(), scale_rows(found.links, design.scale)
        if self.zero_diagonal:
            boost = (1 / (1 - found.diagonal).clamp(min=1e-3)).numpy()
            outputs, links = outputs * boost[:, None], scale_columns(links, boost)
        inputs = half_precision(found.inputs.mul_(torch.from_numpy(design.scale)[:, None]).numpy())
        of_items, of_friends = np.split(inputs, [design.items])
        social = design.sources > design.items
        parts: list[AnyPart] = [
            Factors(
                items=half_precision(outputs),
                inputs=of_items,
                friend_inputs=of_friends if social else None,
            ),
            Neighbours(links=compact(links[: design.items])),
        ]
        if social:
            parts.append(Neighbours(links=compact(links[design.items :]), of_friends=True))
        return Fitted(self.replace(shrink=shrink), parts)

    def search(self, fold: Fold, run: Run) -> Self:
        """The model with its open settings chosen on validation."""
        raise NotImplementedError

    def tune(self, fold: Fold, run: Run) -> Fitted:
        model = self.search(fold, run)
        parts = model.learn(fold, run).parts
        return Fitted(model, parts, fold.validation.score(parts))

    def cost(self, fold: Fold) -> Cost:
        users, items = fold.matrix.shape
        sources = items + users * (fold.social is not None and not self.zero_diagonal)
        entries = fold.matrix.nnz + (0 if fold.social is None else fold.social.nnz)
        side = min(users, sources) if min(users, items) <= self.exact_up_to else 0
        side = min(side, self.exact_up_to)
        rank, links = min(self.rank, users), min(self.neighbours, items)
        memory = 4 * side**2 + sources * (24 * rank + 24 * links + 3000) + 70 * entries
        dense = side or sources * items <= DENSE_CELLS
        solving = 1.5e-11 * side**3 + 1e-8 * rank * entries
        solving += sources * items * (6e-9 + 3e-11 * rank) if dense else 8e-6 * entries
        return Cost(memory, 2 * solving + 2.5e-5 * entries if self.validation else solving)

    def advice(self, fold: Fold) -> str:
        return "Try --set exact_up_to=0, a lower rank, fewer neighbours, or --min-count 5."


class Ridge(Regression):
    """Degree-normalised ridge regression on items and friends. It tunes itself."""

    name = "ridge"

    user_power: float | None = setting(None, "a: how much less busy users count.", ge=0, le=1)
    item_power: float | None = setting(None, "b: how much less popular items count.", ge=0, le=1)
    popularity_power: float | None = setting(
        None, "c: how much popular items are favoured in the lists.", ge=-1, le=1
    )
    friend_weight: float | None = setting(
        None, "What a friend says about a user, where an item says 1.", ge=0, le=100
    )

    denoise: bool = setting(False, "Weigh each interaction by the audit's trust in it.")

    def learn(self, fold: Fold, run: Run) -> Fitted:
        if self.denoise:
            fold = replace(fold, weights=fold.weighted.data * fold.interaction_trust)
        return super().learn(fold, run)

    def cost(self, fold: Fold) -> Cost:
        cost = super().cost(fold)
        return with_judging(cost, fold, self.validation > 0, ties=False) if self.denoise else cost

    def _value(self, name: str) -> float:
        value = getattr(self, name)
        return _DEFAULTS[name] if value is None else value

    def design(self, fold: Fold) -> Design:
        powers = self._value("user_power"), self._value("item_power")
        return Design.of(fold.weighted, *powers, fold.social, self._value("friend_weight"))

    def _powers(self) -> list[float]:
        if self.popularity_power is not None:
            return [self.popularity_power]
        return [round(self._value("item_power") + offset, 4) for offset in _OFFSETS]

    def output_power(self) -> float:
        return self._powers()[0]

    def _candidate(self, fold: Fold) -> Candidate:
        return best_candidate(
            self.design(fold), fold, self.shrink, self._powers(), False, self.seed
        )

    def search(self, fold: Fold, run: Run) -> Self:
        opened = [name for name in _PATHS if getattr(self, name) is None]
        model = self.replace(**{name: _PATHS[name][0] for name in opened})
        best = model._candidate(fold)
        for name in opened:
            if name == "friend_weight" and (fold.social is None or not fold.social.nnz):
                continue
            start, paths = _PATHS[name]
            for path in paths:
                for value in path if getattr(model, name) == start else ():
                    if time.monotonic() > run.deadline:
                        break
                    candidate = (other := model.replace(**{name: value}))._candidate(fold)
                    if not beats(candidate.ndcg, best.ndcg, 0.5):
                        break
                    model, best = other, candidate
        return model.replace(shrink=best.shrink, popularity_power=best.popularity_power)
