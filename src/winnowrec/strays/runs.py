"""Strays that come in runs, as when a child has the phone, or that a few accounts make.

Amid other strays an event has little context to contradict it, so counting events one by one finds
too few. Here each user's events follow a hidden Markov chain of a calm and a noisy state.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

_STAYS, _NOISY_SHARES = (0.9, 0.98), (0.6, 0.95)
_ROUNDS, _START = 12, 0.1


class Runs(NamedTuple):
    stay: float
    """The chance that an event has the state of the one before. Otherwise that is drawn anew."""
    noisy: float
    """The chance that a drawn state is the noisy one."""
    calm_share: float
    noisy_share: float
    """These are the shares of strays in each state."""

    @property
    def share(self) -> float:
        return self.noisy * self.noisy_share + (1 - self.noisy) * self.calm_share

    def strays(self, odds: np.ndarray, user: np.ndarray) -> np.ndarray:
        """The probability that each event is a stray. A user's events are together, in order.

        `odds` says how much commoner each event's evidence is among strays than among the others.
        """
        state = self._states(odds, user)[0]
        calm, noisy = _stray(self.calm_share, odds), _stray(self.noisy_share, odds)
        return calm + state * (noisy - calm)

    def _states(self, odds: np.ndarray, user: np.ndarray) -> tuple[np.ndarray, float]:
        from winnowrec.strays.kernels import forward_backward  # Numba is slow to import.

        return forward_backward(odds, user, *map(float, self))


def likeliest_runs(odds: np.ndarray, user: np.ndarray) -> Runs:
    """The chain that best explains the events, by expectation maximisation from a few shapes."""
    found = {}
    for stay, noisy_share in product(_STAYS, _NOISY_SHARES):
        runs = Runs(stay, _START, _START / 4, noisy_share)
        for _ in range(_ROUNDS):
            state = runs._states(odds, user)[0].clip(1e-4, 1 - 1e-4)
            calm_share = np.average(_stray(runs.calm_share, odds), weights=1 - state)
            runs = runs._replace(noisy=float(state.mean()), calm_share=float(calm_share))
        found[runs] = runs._states(odds, user)[1]
    return max(found, key=found.__getitem__)


def _stray(share: float, odds: np.ndarray) -> np.ndarray:
    return share * odds / (1 - share + share * odds)
