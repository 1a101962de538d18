"""Choosing a linear model's filter on validation rows, with no solve for each candidate.

A score is `x V diag(g / (g + shrink)) V^T + slope * x (G - V diag(g) V^T)`. Its terms are computed
once for a shortlist of items, with the directions summed in a few bands. Any filter's scores are
then a weighted sum of those terms, so gradient descent can choose the filter.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from winnowrec.core.significance import beats
from winnowrec.core.sparse import entry_rows, scale_columns, sizes_of
from winnowrec.models.linear.design import Design, shared
from winnowrec.models.linear.filters import Filter, broad_count, log_popularity, slope
from winnowrec.models.linear.links import dense_product, largest
from winnowrec.ops.descent import minimise
from winnowrec.ops.sampling import batches
from winnowrec.training import Fold
from winnowrec.training.shortlist import Shortlist

_PLACES, _BLOCK = 150, 128
_PRODUCTS = 4e9  # multiplications allowed in the sparse products; large data gets fewer users
_FEW_REACHED = 0.08  # of all users; a step to one of them costs several times its share of all
_MIN_USERS, _MIN_HITS, _MANY_HITS = 640, 30, 2000
_BANDS = (0, 1, 3, 8, 16, 32, 64, 128, 256)  # the direction at which each starts
_STEPS, _RATE, _HITS_A_STEP, _SOFTNESS = 50, 0.2, 512, 0.1
_UNITS = Filter(1.0, 0.15, 0.15, 0.15, 0.5)  # comparable changes; the first and last are in logs
_PRIOR = 0.15  # pulls the filter to its start, as if by so many hits for each unit


class Candidate(NamedTuple):
    filter: Filter
    ndcg: np.ndarray
    shortlist: Shortlist


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of the shortlisted scores. Each tensor starts with users by places."""

    bands: Tensor
    """`x V V^T` for each band of directions."""
    remainder: Tensor
    """`x (G - V diag(g) V^T)`."""
    popularity: Tensor
    """The items' relative `log_popularity`."""
    own: tuple[Tensor, Tensor] | None
    """For a zero diagonal, `bands` and `remainder` with the item itself as x."""
    values: Tensor
    """The eigenvalues g."""
    band_values: Tensor
    broad: Tensor
    """1 for each band of broad directions."""

    @classmethod
    def of(
        cls,
        design: Design,
        spectrum: tuple[Tensor, Tensor],
        fold: Fold,
        start: Filter,
        zero_diagonal: bool,
        shortlist: Shortlist | None,
    ) -> tuple[Self, Shortlist]:
        """The terms at the given shortlist, or else at the best items under `start`."""
        (values, vectors), validation = spectrum, fold.validation
        count = max(_MIN_USERS, int(_PRODUCTS / fold.matrix.nnz))
        query, of_items = validation.query.select(slice(count)), vectors[: design.items]
        inputs = query.history
        if design.sources > design.items:
            inputs = sp.csr_array(sp.hstack([query.history, query.friends], format="csr"))
        inputs = scale_columns(inputs, design.scale)
        projected, popularity = shared(inputs).multiply(vectors), log_popularity(fold.weighted)[1]

        broad, directions = broad_count(len(values)), torch.arange(len(values))
        starts = torch.tensor(sorted({broad, *(at for at in _BANDS if at < len(values))}))
        members = (torch.bucketize(directions, starts, right=True)[:, None] - 1).eq(
            torch.arange(len(starts))
        )
        sums = torch.cat([members, values[:, None]], dim=1)  # each band, then `diag(g)`

        line, item_scale = slope(values, start.shrink), (popularity * start.popularity_power).exp()
        curve = values / (values + start.shrink) - values * line
        if zero_diagonal:
            own, gram = of_items.square() @ sums, design.gram_diagonal()
            item_scale = item_scale * _boost(gram * line + of_items.square() @ curve)
        excluded, absent = query.excluded, torch.from_numpy(validation.absent)
        items, opens, spectral, walked = [], [], [], []
        for some in (slice(at, at + _BLOCK) for at in range(0, len(query), _BLOCK)):
            walks = _walks(design, inputs[some])
            if shortlist is None:
                first = torch.addmm(walks, projected[some] * curve, of_items.T, beta=line.item())
                first.mul_(item_scale).index_fill_(1, absent, -torch.inf)
                first[entry_rows(excluded[some]), excluded[some].indices] = -torch.inf
                top = largest(first, _PLACES)
                opens.append(first.gather(1, top).isfinite())
            else:
                top = shortlist.items[some]
            items.append(top)
            spectral.append(of_items[top] @ (projected[some, :, None] * sums))
            walked.append(walks.gather(1, top))
        top, terms = torch.cat(items), torch.cat(spectral)
        return cls(
            terms[..., :-1].contiguous(),
            torch.cat(walked) - terms[..., -1],
            popularity[top],
            (own[top, :-1], (gram - own[:, -1])[top]) if zero_diagonal else None,
            values,
            values @ members.float() / members.sum(dim=0),
            (starts < broad).float(),
        ), shortlist or Shortlist.of(top, torch.cat(opens), validation.wanted[:count])

    def scores(self, settings: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """These users' scores under the values of a `Filter`, up to a constant factor."""
        shrink, popularity_power, broad_power, link_power, link_weight = settings
        gains, line = self.band_values / (self.band_values + shrink), slope(self.values, shrink)
        bands, popularity = self.bands[rows], self.popularity[rows]
        broad, fine = (bands @ (gains * torch.stack([self.broad, 1 - self.broad])).T).unbind(2)
        links = self.remainder[rows] * (line * link_weight) * (popularity * link_power).exp()
        scores = broad * (popularity * broad_power).exp() + fine + links
        if self.own is not None:
            scores = scores * _boost(self.own[0][rows] @ gains + self.own[1][rows] * line)
        return scores * (popularity * popularity_power).exp()


def best_candidate(
    terms: Terms, shortlist: Shortlist, start: Filter, free: Collection[str], fold: Fold
) -> Candidate:
    """The best filter that differs from `start` in the `free` settings, if it beats it.

    The lead must be clear, unless many rows were held out at random.
    """
    origin, random = torch.tensor(start), torch.Generator().manual_seed(fold.seed)
    units = torch.tensor(_UNITS) * torch.tensor([name in free for name in Filter._fields])
    in_logs = torch.tensor([name in ("shrink", "link_weight") for name in Filter._fields])
    rows, places = shortlist.hits.nonzero().unbind(dim=1)

    steps = batches(torch.arange(len(rows)), _HITS_A_STEP, random)

    change = torch.zeros(len(start), requires_grad=True)

    def moved() -> Tensor:
        step = change * units
        return torch.where(in_logs, origin * step.exp(), (origin + step).clamp(-1, 1))

    def loss() -> Tensor:
        some = next(steps)
        scores = terms.scores(moved(), rows[some])
        gain = shortlist.smooth_ndcg(scores, rows[some], places[some], _SOFTNESS)
        return _PRIOR * change.square().sum() / len(rows) - gain

    holder = Candidate(start, shortlist.ndcg(terms.scores(origin)), shortlist)
    if not free or len(rows) < _MIN_HITS:
        return holder
    minimise(loss, [change], _STEPS, _RATE, beta2=0.999)
    settings = moved().detach()
    found = zip(Filter._fields, settings.tolist(), strict=True)
    chosen = start._replace(
        **{name: float(f"{value:.3g}") for name, value in found if name in free}
    )
    ndcg = shortlist.ndcg(terms.scores(settings))
    errors = 1 if fold.holds_latest or len(rows) < _MANY_HITS else 0
    return Candidate(chosen, ndcg, shortlist) if beats(ndcg, holder.ndcg, errors) else holder


def _walks(design: Design, inputs: sp.csr_array) -> Tensor:
    """`x G` for a few users' rows x. Where they reach few other users, only those are followed."""
    reached = sizes_of(design.transpose, inputs.indices).sum() / inputs.shape[0]
    if reached < _FEW_REACHED * design.matrix.shape[0]:
        return dense_product(inputs @ design.transpose, design.of_items)
    return design.to_items.multiply(dense_product(inputs, design.transpose).T).T


def _boost(diagonal: Tensor) -> Tensor:
    """What turns a ridge solution with this diagonal into the one with a zero diagonal."""
    return 1 / (1 - diagonal).clamp(min=0.05)
