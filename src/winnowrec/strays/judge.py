"""A trained score for events, which a model keeps so that an update can score new ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from winnowrec.core.cluster import map_stage
from winnowrec.core.sparse import half_precision, stable_order
from winnowrec.strays.decoys import Examples
from winnowrec.strays.evidence import Evidence
from winnowrec.strays.mixture import Mixture
from winnowrec.strays.network import Network
from winnowrec.strays.runs import Runs, likeliest_runs

NOISY_FROM = 0.07
"""Below this estimated share of strays a log counts as clean."""
MAX_SHARE = 0.6
"""Above it, the events are too random to judge."""
MIN_TRUST = 0.05
"""A doubt lowers an event's weight, and never removes it."""
_BLOCK, _CACHED = 1 << 17, 2048  # events described at a time, and put through the network
_ENOUGH = 2000  # new events, from which their own share of strays can be estimated
_SAMPLE, _MORE = 100_000, 1.3  # events searched for runs, and how many more strays those must show
_SURGE = 0.25  # a lower share among new events may only mean that tastes have moved on


@dataclass(frozen=True, eq=False)
class Judge:
    """Tells events from decoys: other items in their places, drawn evenly or by popularity."""

    units: np.ndarray
    """A small value of each feature, below which its logarithm flattens out."""
    network: Network
    shares: np.ndarray
    """The estimated share of each kind of stray among the events that it was trained on."""
    runs: Runs | None = None
    """How the strays cluster, if that shows clearly more of them than `shares` has."""

    @property
    def share(self) -> float:
        return self.runs.share if self.runs else float(self.shares.sum())

    def with_runs(self, evidence: Evidence, rng: np.random.Generator) -> Self:
        """The judge with any runs that a sample of the users shows."""
        drawn = rng.random(evidence.events.shape[0]) * len(evidence.user) < _SAMPLE
        if not len(places := np.flatnonzero(drawn[evidence.user])):
            return self
        runs = likeliest_runs(self.mixture(evidence, places).odds, evidence.user[places])
        clear = max(NOISY_FROM, _MORE * self.share) <= runs.share <= MAX_SHARE
        return replace(self, runs=runs) if clear else self

    def mixture(self, evidence: Evidence, places: np.ndarray) -> Mixture:
        """The events at these ascending places, as a mixture of strays and others."""
        mixture = Mixture.of(self.log_ratios(evidence, places), self.shares)
        if self.runs is None:
            return mixture
        return mixture.with_noise(self.runs.strays(mixture.odds, evidence.user[places]), self.share)

    def log_ratios(self, evidence: Evidence, places: np.ndarray) -> np.ndarray:
        """For the event at each place, how much more it looks like each kind of decoy."""
        ratios = np.empty((len(places), len(self.shares)), np.float32)
        # In this order, an item's context is counted once for each block.
        by_item = stable_order(evidence.item[places])
        blocks = np.split(by_item, range(_BLOCK, len(places), _BLOCK))

        def score(some: np.ndarray) -> np.ndarray:
            return self._ratios(evidence.features(some, evidence.item[some]))

        evidence.features(places[:0], places[:0])  # which builds what the blocks share
        for block, found in zip(blocks, map_stage(score, [places[b] for b in blocks]), strict=True):
            ratios[block] = found
        return ratios

    def _ratios(self, features: np.ndarray) -> np.ndarray:
        pieces = []
        for some in np.split(features, range(_CACHED, len(features), _CACHED)):
            inputs = np.log1p(some / self.units)
            pieces.append(self.network.log_ratios(inputs, 0) + self.network.log_ratios(inputs, 1))
        return np.concatenate(pieces) / 2

    def trust(self, evidence: Evidence, new: np.ndarray | None = None) -> np.ndarray:
        """For each event, the probability that it is no stray. One that is no like gets 1.

        If `new` marks some events, only they are scored. They may be noisier than the fit's were.
        """
        trust, judge = np.ones(len(evidence.events), np.float32), self
        if new is not None and new.sum() < _ENOUGH and self.share < NOISY_FROM:
            return trust
        order = evidence.order
        places = (
            np.arange(len(order), dtype=np.int32) if new is None else np.flatnonzero(new[order])
        )
        if new is not None and len(places) >= _ENOUGH:
            examples = Examples.drawn(evidence, places, np.random.default_rng(0))
            own = examples.shares(self._ratios(examples.features))
            if max(self.share, _SURGE) < own.sum() <= MAX_SHARE:
                judge = replace(self, shares=own, runs=None)
        if judge.share >= NOISY_FROM:
            mixture = judge.mixture(evidence, places)
            _, stray = (mixture.tempered() if new is not None else mixture).weigh()
            trust[order[places]] = np.maximum(1 - stray, MIN_TRUST)
        return half_precision(trust)

    def to_arrays(self) -> dict[str, np.ndarray]:
        centre, spread, weights, biases = self.network
        arrays = [self.units, self.shares, centre, spread, *weights, *biases]
        runs = {"stray_runs": np.array(self.runs)} if self.runs else {}
        return runs | {f"judge.{number}": array for number, array in enumerate(arrays)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self | None:
        count = sum(name.startswith("judge.") for name in arrays)
        if not count:
            return None
        units, shares, centre, spread, *layers = (
            arrays[f"judge.{number}"] for number in range(count)
        )
        network = Network(centre, spread, layers[: len(layers) // 2], layers[len(layers) // 2 :])
        runs = Runs(*arrays["stray_runs"].tolist()) if "stray_runs" in arrays else None
        return cls(units, network, shares, runs)
