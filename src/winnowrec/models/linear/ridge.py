"""Ridge regression of each item on a user's other items and friends, normalised by degree.

With `X = Du^-a [R, S] D^-b`, a user with the row r scores `r D^-b X^T X (X^T X + shrink)^-1 Di^c`.
The leading directions of that matrix and its links may each favour popular items more or less.
"""

from typing import Self

from winnowrec.core.significance import beats
from winnowrec.models.linear.design import Design
from winnowrec.models.linear.filters import Filter
from winnowrec.models.linear.regression import RANK, Regression
from winnowrec.training import Cost, Fold, Run, setting

# For each unset setting: its first value, and series of values that are tried while NDCG rises.
_PATHS: dict[str, tuple[float, list[tuple[float, ...]]]] = {
    "friend_weight": (0.0, [(0.5, 0.8), (0.25,)]),
    "item_power": (0.2, [(0.35, 0.5), (0.05,)]),
    "user_power": (0.25, [(0.1,), (0.4,)]),
    "rank": (RANK, [(256, 512), (512,)]),
    "exact_up_to": (0, []),  # the filter is tuned for the approximate links, and does best on them
}
# Among rows held out at random, popular items should nearly always count for less than that.
_RANDOM_PATHS = _PATHS | {"item_power": (0.35, [(0.2, 0.05), (0.5,)])}
_DEFAULTS = {"friend_weight": 0.4, "item_power": 0.3, "user_power": 0.25}  # without validation
_POPULARITY_OFFSET = -0.2  # the default popularity power minus the item power
LARGE = 5_000_000  # likes, from which a fit makes only the comparisons that often matter
_ROWS_A_DIRECTION, _MAX_TABLE = 1000, 1 << 25  # a higher rank is tried only within both


class Ridge(Regression):
    """Degree-normalised ridge regression on items and friends. It tunes itself."""

    name = "ridge"

    rank: int | None = setting(
        None, "Columns of the stored low-rank part. Unset, 128, or up to 512.", ge=1, le=4096
    )
    exact_up_to: int | None = setting(
        None, "Solve exactly up to so many users or items. Unset, 0 if tuned, else 5000.", ge=0
    )
    user_power: float | None = setting(None, "a: how much less busy users count.", ge=0, le=1)
    item_power: float | None = setting(None, "b: how much less popular items count.", ge=0, le=1)
    popularity_power: float | None = setting(
        None, "c: how much popular items are favoured in the lists.", ge=-1, le=1
    )
    broad_power: float | None = setting(
        None, "Added to c for the 32 leading directions, the broad tastes.", ge=-1, le=1
    )
    link_power: float | None = setting(None, "Added to c for the links.", ge=-1, le=1)
    link_weight: float | None = setting(None, "The links' weight; the directions have 1.", gt=0)
    friend_weight: float | None = setting(
        None, "What a friend says about a user, where an item says 1.", ge=0, le=100
    )

    denoise: bool = setting(False, "Weigh each interaction by the audit's trust in it.")

    def weighed(self, fold: Fold) -> Fold:
        weighed = super().weighed(fold)
        return weighed.times(fold.interaction_trust) if self.denoise else weighed

    def cost(self, fold: Fold) -> Cost:
        cost = super().cost(fold)
        return cost.with_judging(fold, self.validation > 0, ties=False) if self.denoise else cost

    def unused(self, fold: Fold) -> dict[str, str]:
        alone = {"friend_weight": "no social table"} if fold.social is None else {}
        return super().unused(fold) | alone

    def _value(self, name: str) -> float:
        value = getattr(self, name)
        return _DEFAULTS[name] if value is None else value

    def design(self, fold: Fold) -> Design:
        powers = self._value("user_power"), self._value("item_power")
        return Design.of(fold.weighted, *powers, fold.social, self._value("friend_weight"))

    def _filter(self, shrink: float) -> Filter:
        default = Filter(shrink, round(self._value("item_power") + _POPULARITY_OFFSET, 4))
        return default._replace(**self.model_dump(include={*Filter._fields}, exclude_none=True))

    def search(self, fold: Fold, run: Run) -> Self:
        tried = _PATHS if fold.holds_latest else _RANDOM_PATHS
        unset = [name for name in tried if getattr(self, name) is None]
        model = self.replace(**{name: tried[name][0] for name in unset})
        # One period is weak evidence, and settings that follow its accidents make lists jump.
        best, errors = model._candidate(fold), 2 if fold.by == "time" else 0.5
        for name in unset:
            start, paths = tried[name]
            for path in paths:
                for value in path if getattr(model, name) == start else ():
                    if run.seconds_left < 0 or not _can_help(name, value, fold):
                        break
                    other = model.replace(**{name: value})
                    # Friends bring other items to the top, so they need a shortlist of their own.
                    befriended = other.friend_weight and not model.friend_weight
                    candidate = other._candidate(fold, None if befriended else best.shortlist)
                    if not beats(candidate.ndcg, best.ndcg, errors):
                        break
                    model, best = other, candidate
        return model.replace(**best.filter._asdict())


def _can_help(name: str, value: float, fold: Fold) -> bool:
    if name.endswith("_power"):  # On a period they seldom win, and each costs a spectrum.
        return fold.by != "time" or fold.matrix.nnz < LARGE
    if name == "rank":
        users, items = fold.matrix.shape
        return value <= min(fold.matrix.nnz / _ROWS_A_DIRECTION, _MAX_TABLE / max(users, items))
    return name != "friend_weight" or fold.has_ties
