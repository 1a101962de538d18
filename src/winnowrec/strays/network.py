"""A trained pair of perceptrons that tell real pairs from decoys."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

_FAR = 10  # standard deviations: beyond them, a feature says nothing new


class Network(NamedTuple):
    """Each learned from half of the examples, so that it can score the other half."""

    centre: np.ndarray
    spread: np.ndarray
    weights: Sequence[np.ndarray]
    """For each layer: two by inputs by outputs."""
    biases: Sequence[np.ndarray]

    def log_ratios(self, rows: np.ndarray, side: int) -> np.ndarray:
        """For each row and kind of decoy: log(density among such decoys / among real pairs)."""
        values = ((rows - self.centre) / self.spread).clip(-_FAR, _FAR)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (values * expit(values) if depth else values) @ weight[side] + bias[side]
        return (values[:, 1:] - values[:, :1]).clip(-20, 20)
