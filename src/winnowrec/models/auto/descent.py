"""Learning a blend's weights from examples, by gradient descent on a softmax loss."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from winnowrec.models.auto.blend import Blend, Share, Slot
from winnowrec.models.auto.examples import Examples
from winnowrec.models.auto.loss import EXPONENTS, add_gradients
from winnowrec.models.auto.members import Member
from winnowrec.models.auto.terms import WHOLE
from winnowrec.ops.descent import minimise
from winnowrec.ops.sampling import batches
from winnowrec.recommender.features.history import AGES, LIKE, RATING, REJECTION, STEPS
from winnowrec.recommender.features.trends import AGE, FEATURES
from winnowrec.recommender.features.trends import RATING as MEAN_RATING

_RATE, _BATCH = 0.08, 256
_POLISH = 0.3  # of the rate, for the last descent
_NEGLIGIBLE = 0.02  # a member with less influence is left out
_MIN_STEPS, _MAX_STEPS = 60, 150
_PRIOR = 25  # how hard the weights are pulled to their start, in units of `Examples.evidence`
_PULLS = {"levels": 0.3, "link": 0.3}  # beside 1 for the others, and an aim's for the trends
_STEEPNESS = 10.0  # at the start: a member's best scores lie well into the arcsinh's log part
_RECENT = {(LIKE, decay): 0.3 for decay in (0, STEPS[1], STEPS[2], AGES[2])} | {WHOLE: 0.3}
_LASTING = {(LIKE, 0): 1.0, WHOLE: 1.0}
_LATELY = [FEATURES.index(f"users, half-life {half_life}") for half_life in (0.25, 1)]
_FLEETING = [FEATURES.index(name) for name in ("regulars just now", "just released")]
_MIN_SIZE = 0.2  # of a term beside its plain part; a rarer term is not scaled up further


class Aim(NamedTuple):
    """What a blend is to predict, as settings of its loss."""

    q: float = 0.4
    """That of the generalised cross-entropy. Near 0 it is the plain one, and the higher it is, the
    more the loss looks at the top of the lists alone."""
    trend_pulls: tuple[float, float] = 3, 3
    """How hard each slot's own trend is held to its start, and the trend that they share."""
    age: float = 1.0
    """How freely the weight of an item's age may move."""
    tempering: float = 0.0
    """The power of `Examples.tempered`."""
    fleeting: bool = False
    """Whether the features count that say something only for minutes."""


HELD_ROWS = Aim()
NEXT_PERIOD = Aim(trend_pulls=(24, 6), age=0.3, tempering=0.3)
"""A period has few hit items however many users it has, so their traits are easily overlearned."""
NEW_USERS = Aim(0.3)
NEXT_EVENT = Aim(0.1, fleeting=True)


class Blender(nn.Module):
    """A blend's score for shortlisted items, as a function of its weights.

    The score is `sum over slots of exp(level + powers @ user + trend @ item) * (weights @ terms)`.
    Every parameter is a change from a sensible start, in standard units, and is pulled back to
    zero the more, the fewer examples there are.
    """

    def __init__(
        self, examples: Examples, slots: Sequence[Slot], recent: bool, aim: Aim = HELD_ROWS
    ) -> None:
        """Start the weights at their usual values.

        Args:
            examples: They show the usual size of each score and feature.
            slots: What is blended. One that is a whole member only gets a weight.
            recent: Whether to start from recent events and trends, or from lasting tastes.
            aim: What the examples' targets are.
        """
        super().__init__()
        self.slots, self.sizes = slots, [len(slot.terms) for slot in slots]
        self.q, (own, shared) = aim.q, aim.trend_pulls
        self.pulls = _PULLS | {"trend": own, "shared_trend": shared}
        self.slot_of = torch.repeat_interleave(torch.tensor(self.sizes))
        listed = examples.features.mT[examples.log_counts == 0]
        self.item_mean, self.item_unit = _standard(listed, 0.3)
        self.item_unit[AGE] *= aim.age
        self.item_unit[_FLEETING] *= aim.fleeting
        self.user_mean, self.user_unit = _standard(examples.users, 0.3)
        self.term_unit = _term_units(examples, slots)
        self.active, self.free = (
            torch.ones(len(slots)),
            torch.tensor([float(slot.part >= 0) for slot in slots]),
        )
        self.start = self._start(recent)
        self.change = nn.ParameterDict({n: torch.zeros_like(v) for n, v in self.start.items()})

    def _start(self, recent: bool) -> dict[str, Tensor]:
        slots, timed = self.slots, recent and bool(self.item_unit[_LATELY[0]])
        weights = []
        for slot in slots:
            start = _RECENT if recent and (LIKE, STEPS[1]) in slot.terms else _LASTING
            weights += [start.get(term, 0.0) for term in slot.terms]
        popular = torch.tensor([not slot.member.personal for slot in slots])
        trend, powers = torch.zeros(len(FEATURES), len(slots)), torch.zeros(2, len(slots))
        if timed:
            trend[_LATELY] = torch.where(popular, 0.45, 0.15)
        else:
            trend[FEATURES.index("users")] = 0.8 * popular
        powers[0] = -0.3 * recent * (torch.tensor(self.sizes) > 1)
        levels = torch.tensor([slot.member.level(recent, timed) for slot in slots])
        return {
            "weights": torch.tensor(weights),
            "levels": levels,
            "powers": powers,
            "trend": trend,
            "shared_trend": torch.zeros(len(FEATURES), 1),
            "link": torch.tensor([_STEEPNESS, 1.0]).log(),
        }

    def values(self) -> tuple[Tensor, ...]:
        """The terms' weights, each slot's level, powers and trend, and the link's two factors."""
        start, change = self.start, self.change
        weights = (start["weights"] + change["weights"]) * self.term_unit
        trend = (change["trend"] + change["shared_trend"]) * self.item_unit[:, None]
        trend = (start["trend"] + trend) * self.free
        powers = (start["powers"] + change["powers"] * self.user_unit[:, None]) * self.free
        levels = start["levels"] + change["levels"] - self.item_mean @ trend
        weights, levels = weights * self.active[self.slot_of], levels - self.user_mean @ powers
        link = (start["link"] + change["link"]).exp()
        return weights, levels, powers.T.contiguous(), trend.T.contiguous(), link

    def forward(self, examples: Examples) -> Tensor:
        """Users by slots by places."""
        weights, levels, powers, trend, _ = self.values()
        by_slot = nn.functional.one_hot(self.slot_of).T * weights
        exponents = trend @ examples.features + (examples.users @ powers.T + levels)[..., None]
        return by_slot @ examples.scores * exponents.clamp(*EXPONENTS).exp()

    def loss(self, examples: Examples, rows: Tensor) -> Tensor:
        """The generalised cross-entropy of some users' held-out items, under a softmax over all.

        The logit is an arcsinh of the score, which changes no ranking. It makes the members add
        up as chances do. Unlike the plain cross-entropy, this one is bounded, so held-out items
        that no list could have reached have little say.
        """
        values = self.values()
        given = tuple(value.detach().numpy() for value in values)
        gradients = tuple(map(np.zeros_like, given))
        loss = add_gradients(
            rows.numpy(), examples.arrays, self.slot_of.numpy(), self.q, given, gradients
        )
        # This is zero, and brings the loop's gradients to the parameters.
        flat, slopes = torch.cat([v.ravel() for v in values]), np.concatenate(gradients, axis=None)
        tangent = (flat - flat.detach()) @ torch.from_numpy(slopes)
        steepest = math.exp(5 * self.q)  # so the slope is the plain loss's at a chance of exp(-5)
        return (loss + tangent) * (steepest / max(float(examples.evidence[rows].sum()), 1e-9))

    def penalty(self) -> Tensor:
        terms = [self.pulls.get(n, 1) * value.square().sum() for n, value in self.change.items()]
        return _PRIOR * torch.stack(terms).sum()

    def descend(self, examples: Examples, rows: Tensor, seed: int, rate: float = 1.0) -> None:
        """Learn from these rows of the examples. More evidence gets more steps."""
        random = torch.Generator().manual_seed(seed)
        evidence = float(examples.evidence[rows].sum())
        floors = torch.tensor([slot.member.floor for slot in self.slots])[self.slot_of]
        floor = torch.where(self.start["weights"] > 0, floors, -torch.inf)
        kinds = torch.tensor([kind for slot in self.slots for kind, _ in slot.terms])
        floor[kinds == RATING], ceiling = 0, torch.where(kinds == REJECTION, 0, torch.inf)
        steps = min(_MAX_STEPS, _MIN_STEPS + int(evidence / 25)) if len(rows) else 0
        each = batches(rows, _BATCH, random)

        def loss() -> Tensor:
            return self.loss(examples, next(each)) + self.penalty() / evidence

        def project() -> None:
            self.change["weights"].clamp_(floor - self.start["weights"], ceiling)
            for name in ("trend", "shared_trend"):  # a bad rating must not lift an item
                self.change[name][MEAN_RATING].clamp_(min=0)

        minimise(loss, self.parameters(), steps, rate * _RATE, project=project)

    def polish(self, examples: Examples, rows: Tensor, seed: int) -> None:
        """Drop the members with little influence, and then learn from these rows, more gently."""
        influence, slots = self.influence(examples), self.slots
        for at, slot in enumerate(slots):
            total = sum(
                influence[n] for n, other in enumerate(slots) if other.member == slot.member
            )
            self.active[at] = bool(total >= _NEGLIGIBLE or slot.member.essential)
        self.descend(examples, rows, seed, _POLISH)

    @torch.no_grad()
    def influence(self, examples: Examples) -> Tensor:
        """Each slot's mean share of the spread of a user's scores over their shortlist."""
        examples = examples.select(torch.arange(min(500, len(examples))))
        near = (examples.log_counts == 0)[..., None]
        scores = self(examples).mT * near
        scores -= scores.sum(dim=1, keepdim=True) / near.sum(dim=1, keepdim=True).clamp(min=1)
        spread = (scores * near).norm(dim=1)
        return (spread / spread.sum(dim=1, keepdim=True).clamp(min=1e-30)).mean(dim=0)

    @torch.no_grad()
    def blend(self, examples: Examples) -> Blend:
        weights, levels, powers, trend, _ = self.values()
        trends = torch.cat([trend, levels[:, None]], dim=1).numpy()
        columns = weights.split(self.sizes), (-powers).tolist(), trends, self.influence(examples)
        return [
            Share(slot, weights.numpy(), activity, idle, trend, float(influence))
            for slot, active, weights, (activity, idle), trend, influence in zip(
                self.slots, self.active, *columns, strict=True
            )
            if active
        ]


def _standard(values: Tensor, smallest: float) -> tuple[Tensor, Tensor]:
    """Each column's mean, and one over its deviation, or zero if it is constant."""
    deviation = values.double().std(dim=0, correction=0).to(values.dtype)
    return values.mean(dim=0), (deviation > 1e-4) / deviation.clamp(min=smallest)


def _term_units(examples: Examples, slots: Sequence[Slot]) -> Tensor:
    """What brings each member's best scores to about 1, and each term to the size of its part."""

    def size(scores: Tensor) -> Tensor:
        tops = torch.maximum(scores.amax(dim=2), -scores.amin(dim=2))
        return tops.sum(dim=0) / (tops > 0).sum(dim=0).clamp(min=1)

    by_slot = examples.scores.split([len(slot.terms) for slot in slots], dim=1)
    totals: dict[Member, Tensor] = {}
    for slot, scores in zip(slots, by_slot, strict=True):
        totals[slot.member] = totals.get(slot.member, 0) + scores[:, :1]
    units = []
    for slot, scores in zip(slots, by_slot, strict=True):
        sizes, whole = size(scores), torch.tensor([term == WHOLE for term in slot.terms])
        ratios = sizes[0] / sizes.clamp(min=max(_MIN_SIZE * float(sizes[0]), 1e-30))
        total = float(size(totals[slot.member]))
        units.append(torch.where(whole, 1, ratios) / total if total > 1e-9 else 0 * sizes)
    return torch.cat(units)
