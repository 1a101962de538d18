"""The accounts that the user has called genuine or fake. The latest word on each holds."""

import time
import warnings
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from winnowrec.core.errors import DataError, WinnowWarning
from winnowrec.data.ids import Ids
from winnowrec.data.interactions import Interactions
from winnowrec.data.io.columns import listed
from winnowrec.recommender.changes.erasures import Erasures

_NONE = Erasures({"verdict": {}})  # With one salt, all models' records are searched in one pass.


class Verdicts(NamedTuple):
    """Records in the form of the erasures, so they name nobody. The times are the verdicts'."""

    trusted: Erasures = _NONE
    blocked: Erasures = _NONE

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> "Verdicts":
        return cls(*map(Erasures, info.get("verdicts", ())))

    @property
    def entry(self) -> dict[str, Any]:
        """For a model's `info`."""
        return {} if self == Verdicts() else {"verdicts": [record.by_salt for record in self]}

    def plus(self, trust: Sequence[str], block: Sequence[str], users: Ids, of: str) -> "Verdicts":
        """With these accounts too. One that is not among `users` has its verdict when it comes."""
        if both := sorted({*trust} & {*block}):
            raise DataError(f"These accounts are both trusted and blocked: {listed(both)}.")
        for name, labels in zip(self._fields, (trust, block), strict=True):
            if unknown := list(compress(labels, users.find(labels) < 0)):
                message = f"These {name} accounts are not in the {of}: {listed(unknown)}."
                warnings.warn(message, WinnowWarning, stacklevel=4)
        return Verdicts(
            self.trusted.plus(trust, time.time()), self.blocked.plus(block, time.time())
        )

    def merged(self, other: "Verdicts") -> "Verdicts":
        return Verdicts(self.trusted.merged(other.trusted), self.blocked.merged(other.blocked))

    def marks(self, users: Ids, events: Interactions) -> tuple[np.ndarray, np.ndarray]:
        """Which of these users are trusted, and which are blocked."""
        if self == Verdicts():
            return np.zeros(len(users), bool), np.zeros(len(users), bool)
        trusted, blocked = (record.until(users.labels.tolist()) for record in self)
        if (blocked > trusted)[events.user[events.liked]].all():
            raise DataError("Every account with an interaction is blocked. Check the --block file.")
        return trusted > blocked, blocked > trusted
