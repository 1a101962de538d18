"""Accounts that act faster than a person can."""

from typing import NamedTuple

import numpy as np

from winnowrec.abuse.activity import Activity
from winnowrec.core.sparse import firsts

_HOUR, _MAX_PER_HOUR = 3600, 300
_TIMES_THE_BUSIEST, _MIN_HURRIED = 5, 10


class Rates(NamedTuple):
    """How fast each account is at its fastest."""

    peak: np.ndarray
    """The most separate seconds of one clock hour in which it acted. A basket counts once."""
    busy: float
    """The peak that 99% of the accounts keep within."""
    hurried: np.ndarray
    """Whether the peak is far above that of nine accounts in ten."""

    @property
    def inhuman(self) -> np.ndarray:
        return self.peak >= max(_MAX_PER_HOUR, _TIMES_THE_BUSIEST * self.busy)


def rates(log: Activity) -> Rates:
    time, peak = log.events.column("time"), np.zeros(log.n_accounts, np.int64)
    if not (known := np.isfinite(time)).any():
        return Rates(peak, 1, peak > 0)
    stride = _HOUR << 20  # 119 years, which leaves room for the account in 64 bits
    keys = log.events.user[known].astype(np.int64) * stride + time[known].astype(np.int64) % stride
    keys.sort()
    hours = keys[firsts(keys)] // _HOUR
    starts = np.flatnonzero(firsts(hours))
    np.maximum.at(peak, hours[starts] >> 20, np.diff(starts, append=len(hours)))
    brisk, busy = np.quantile(peak[peak > 0], [0.9, 0.99], method="lower")
    return Rates(peak, float(busy), peak >= max(_MIN_HURRIED, _TIMES_THE_BUSIEST * brisk))
