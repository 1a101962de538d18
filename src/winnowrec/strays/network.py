"""A trained pair of perceptrons that tell real pairs from decoys."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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
            if depth:  # SiLU, by way of the function that NumPy has vectorised
                values *= (1 + np.tanh(values / 2)) / 2
            values = values @ weight[side] + bias[side]
        return (values[:, 1:] - values[:, :1]).clip(-20, 20)
