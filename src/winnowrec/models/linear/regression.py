"""What `ridge` and `ease` share: the solver, the search, and how the solution is stored."""

from typing import ClassVar, Self

import numpy as np
import torch

from winnowrec.core.sparse import half_precision, row_counts, scale_columns
from winnowrec.models.linear.design import Design, row_range
from winnowrec.models.linear.filters import Filter, broad_count, default_shrink, log_popularity
from winnowrec.models.linear.links import compact, is_dense
from winnowrec.models.linear.search import Candidate, Terms, best_candidate
from winnowrec.models.linear.solver import remainder
from winnowrec.recommender import Factors, Neighbours, Part
from winnowrec.training import Cost, Fitted, Fold, Run, setting
from winnowrec.training.model import Weighted
from winnowrec.training.shortlist import Shortlist

RANK, EXACT_UP_TO = 128, 5000
_NEIGHBOURS, _MIN_NEIGHBOURS, _MAX_LINKS = 200, 50, 1 << 26


class Regression(Weighted):
    """Predicts each item from the others, as a low-rank part and each item's strongest links."""

    zero_diagonal: ClassVar[bool] = False

    shrink: float | None = setting(None, "Lambda, the L2 weight. Unset, it is chosen.", gt=0)
    rank: int | None = setting(RANK, "Columns of the stored low-rank part.", ge=1, le=4096)
    neighbours: int | None = setting(
        None,
        "Links stored for each item. Unset, 200, or fewer in a huge catalogue.",
        ge=1,
        le=10_000,
    )
    exact_up_to: int | None = setting(
        EXACT_UP_TO, "Solve exactly if there are no more users, or no more items, than this.", ge=0
    )

    def design(self, fold: Fold) -> Design:
        raise NotImplementedError

    def _filter(self, shrink: float) -> Filter:
        """The model's settings, with a default for each that is unset."""
        return Filter(self.shrink or shrink)

    def _neighbours(self, sources: int) -> int:
        return self.neighbours or min(_NEIGHBOURS, max(_MIN_NEIGHBOURS, _MAX_LINKS // sources))

    def _is_exact(self, users: int, sources: int, items: int, entries: int) -> bool:
        if self.exact_up_to is not None:
            return min(users, sources) <= self.exact_up_to
        return min(users, sources) <= EXACT_UP_TO and is_dense(sources, items, entries)

    def learn(self, fold: Fold, run: Run) -> Fitted:
        design = self.design(fold)
        neighbours = self._neighbours(design.sources)
        spectrum = values, vectors = design.spectrum(self.rank or RANK)
        chosen = self._filter(default_shrink(values, fold.matrix.nnz))
        logs, relative = log_popularity(fold.weighted)
        item_scale = (logs * chosen.popularity_power).exp()
        link_scale = item_scale * (relative * chosen.link_power).exp() * chosen.link_weight
        needed = None
        if run.validation_only:
            query = fold.validation.query
            needed = np.append(query.events.item, design.items + query.friends.indices)
        links, diagonal = remainder(
            design,
            spectrum,
            chosen.shrink,
            link_scale,
            neighbours,
            self._is_exact(*design.sizes),
            self.seed,
            needed,
        )
        items, sources, scale = design.items, design.sources, design.scale
        del design  # Its matrices would add to the fit's peak of memory.
        # Every filled row has as many links as any other, until `compact` drops the zeros.
        filled = np.flatnonzero(row_counts(links))
        links.data.reshape(len(filled), -1)[...] *= scale[filled, None]
        if self.zero_diagonal:
            boost = 1 / (1 - diagonal).clamp(min=1e-3)
            item_scale, links = item_scale * boost, scale_columns(links, boost.numpy())
        outputs = vectors[:items] * item_scale[:, None]
        outputs[:, : broad_count(len(values))] *= (relative * chosen.broad_power).exp()[:, None]
        vectors.mul_(values / (values + chosen.shrink)).mul_(torch.from_numpy(scale)[:, None])
        of_items, of_friends = np.split(half_precision(vectors.numpy()), [items])
        links, social = compact(links), sources > items
        parts: list[Part] = [
            Factors(
                items=half_precision(outputs.numpy()),
                inputs=of_items,
                friend_inputs=of_friends if social else None,
            ),
            Neighbours(links=row_range(links, 0, items)),
        ]
        if social:
            of_friends = row_range(links, items, sources)
            parts.append(Neighbours(links=of_friends, of_friends=True))
        return Fitted(self.replace(shrink=chosen.shrink, neighbours=neighbours), parts)

    def _candidate(self, fold: Fold, shortlist: Shortlist | None = None) -> Candidate:
        """The best filter for this model's design and rank, on a new or a given shortlist."""
        design = self.design(fold)
        spectrum = design.spectrum(self.rank or RANK, iterations=2)
        start = self._filter(default_shrink(spectrum[0], fold.matrix.nnz))
        free = {name for name in Filter._fields if getattr(self, name, 0) is None}
        if self._is_exact(*design.sizes):  # the search sees only the approximate links
            free.discard("link_weight")
        terms = Terms.of(design, spectrum, fold, start, self.zero_diagonal, shortlist)
        return best_candidate(*terms, start, free, fold)

    def search(self, fold: Fold, run: Run) -> Self:
        """The model with its unset settings chosen on validation."""
        return self.replace(shrink=self._candidate(fold).filter.shrink)

    def tune(self, fold: Fold, run: Run) -> Fitted:
        model = self.search(fold, run)
        parts = model.learn(fold, run).parts
        return Fitted(model, parts, fold.validation.score(parts))

    def cost(self, fold: Fold) -> Cost:
        users, items = fold.matrix.shape
        sources = items + users * (fold.social is not None and not self.zero_diagonal)
        entries = fold.matrix.nnz + (0 if fold.social is None else fold.social.nnz)
        side = min(users, sources) * self._is_exact(users, sources, items, entries)
        rank, links = min(self.rank or RANK, users), min(self._neighbours(sources), items)
        tables = sources * (12 * rank + 8 * links + 300) + users * 8 * rank
        dense = side or is_dense(sources, items, entries)
        solving = 1.5e-11 * side**3 + 1e-8 * rank * entries
        solving += sources * items * (3e-9 + 3e-11 * rank) if dense else 1.5e-6 * entries
        searching = min(2e-5 * entries, 20 + 4e-6 * entries)  # a large fit tries fewer settings
        seconds = 2 * solving + searching if self.validation else solving
        return Cost(4 * side**2 + tables + 50 * entries, seconds)

    def advice(self, fold: Fold) -> str:
        return "Try --set exact_up_to=0, a lower rank, fewer neighbours, or --min-count 5."
