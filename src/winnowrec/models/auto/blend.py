"""Each member's weight, as a power of the user's activity, by descent on a smoothed NDCG."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from winnowrec.recommender import AnyPart
from winnowrec.training.shortlist import Shortlist

_STEPS, _RATE, _HITS_A_STEP = 120, 0.04, 1024
_SOFTNESS = 0.2  # of a comparison of two scores, in the spread of the user's shortlist
_CUTOFF, _CUTOFF_SOFTNESS = 25, 6
_PRIOR = 0.3  # pulls weights and activity_powers to where they start, as if it were so many hits
_NEGLIGIBLE = 0.02  # a member with a smaller share of the spread is left out


class Share(NamedTuple):
    """For a user with n items, each part counts `weight * n ** -activity_power` times."""

    weights: list[float]
    activity_powers: list[float]
    influence: float
    """Roughly, the member's share of the spread of a typical user's best scores."""


Blend = dict[str, Share]
Members = Mapping[str, Sequence[AnyPart]]


def blended(members: Members, blend: Blend) -> list[AnyPart]:
    return [
        part.scaled(weight, activity_power)
        for name, share in blend.items()
        for part, weight, activity_power in zip(
            members[name], share.weights, share.activity_powers, strict=True
        )
    ]


def fit_blend(
    shortlist: Shortlist,
    scores: Mapping[str, Tensor],
    starts: Mapping[str, float],
    activity: Tensor,
    users: Tensor,
    seed: int,
) -> Blend:
    """The blend that ranks these `users`' shortlists best.

    Each member's scores are users by places by parts. The very first part keeps its scale, and
    only a member that starts at zero may end below it.
    """
    centre = activity.clamp(min=1).log().mean()
    sizes = (activity.clamp(min=1).log() - centre)[:, None]
    centred = [_centred(member, shortlist.open) for member in scores.values()]
    counts = [member.shape[2] for member in centred]
    totals = torch.stack([member.sum(dim=2) for member in centred], dim=2)
    of_members = *_spread_by_activity(totals, sizes), torch.tensor([starts[n] for n in scores])
    levels, slopes, start = (row.repeat_interleave(torch.tensor(counts)) for row in of_members)
    standard = torch.cat(centred, dim=2).mul_(torch.exp(-levels - slopes * sizes)[:, None])
    weights, activity_powers = _descend(shortlist, standard, sizes, start, users, seed)
    activity_powers += slopes
    scales = weights * torch.exp(activity_powers * centre - levels)
    influence = torch.stack([member.abs().mean() for member in weights.split(counts)])
    influence[1:] *= influence[1:] >= _NEGLIGIBLE * influence.sum()
    columns = (
        (scales / scales[0]).split(counts),
        (activity_powers - activity_powers[0]).split(counts),
    )
    shares = zip(scores, *columns, (influence / influence.sum()).tolist(), strict=True)
    return {name: Share(w.tolist(), t.tolist(), share) for name, w, t, share in shares if share}


def _centred(scores: Tensor, open: Tensor) -> Tensor:
    scores = scores * open[..., None]
    means = scores.sum(dim=1, keepdim=True) / open.sum(dim=1).clamp(min=1)[:, None, None]
    return scores.sub_(means).mul_(open[..., None])


def _spread_by_activity(scores: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """For each member, the line through the log of each user's spread against `sizes`."""
    spread = scores.square().mean(dim=1).sqrt()
    used = spread > 1e-6 * spread.max(dim=0).values
    logs, count = spread.clamp(min=1e-30).log() * used, used.sum(dim=0).clamp(min=1)
    mean_size, mean_log = (sizes * used).sum(dim=0) / count, logs.sum(dim=0) / count
    offsets = (sizes - mean_size) * used
    slopes = (offsets * logs).sum(dim=0) / (offsets.square().sum(dim=0) + 1)
    return mean_log - slopes * mean_size, slopes


def _descend(
    shortlist: Shortlist, scores: Tensor, sizes: Tensor, start: Tensor, users: Tensor, seed: int
) -> tuple[Tensor, Tensor]:
    rows, places = shortlist.hits[users].nonzero().unbind(dim=1)
    rows, random = users[rows], torch.Generator().manual_seed(seed)
    change = torch.zeros(2, len(start), requires_grad=True)
    free = (torch.arange(len(start)) > 0).float()
    optimiser = torch.optim.Adam([change], _RATE)
    lowest = torch.where(start > 0, -start, -torch.inf)
    for step in range(_STEPS if len(rows) else 0):
        some = torch.randperm(len(rows), generator=random)[:_HITS_A_STEP]
        row, place = rows[some], places[some]
        with torch.enable_grad():
            weights, activity_powers = change * free
            factors = (start + weights) * torch.exp(-activity_powers * sizes[row])
            gains = _smooth_gain((scores[row] @ factors[..., None])[..., 0], shortlist, row, place)
            (_PRIOR * change.square().sum() / len(rows) - gains).backward()
        optimiser.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
        optimiser.step()
        optimiser.zero_grad()
        change.data[0].clamp_(min=lowest)
    weights, activity_powers = change.detach() * free
    return start + weights, activity_powers


def _smooth_gain(scores: Tensor, shortlist: Shortlist, row: Tensor, place: Tensor) -> Tensor:
    """The mean discount of these hits, each weighted as NDCG does, with a soft rank."""
    spread = scores.square().mean(dim=1, keepdim=True).add(1e-12).sqrt()
    ahead = torch.sigmoid((scores - scores.gather(1, place[:, None])) / (_SOFTNESS * spread))
    rank = (ahead * shortlist.open[row]).sum(dim=1) - 0.5
    gains = torch.sigmoid((_CUTOFF - rank) / _CUTOFF_SOFTNESS) / torch.log2(rank + 2)
    hit_weights = 1 / shortlist.ideal[row]
    return gains @ hit_weights / hit_weights.sum()
