"""The record by which forgotten users stay forgotten. It holds salted digests, and no id."""

import hashlib
import json
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from winnowrec.data.catalogue import Catalogue
from winnowrec.data.ids import whole_spelling
from winnowrec.data.interactions import Interactions

ERASED = "erased"
"""The key of `info` that holds the record."""

_LIVE_SECONDS = 31 * 86_400  # a log whose last event is so recent is taken to follow the clock


@dataclass(frozen=True)
class Erasures:
    """For each salt, digests of ids, each with the time up to which that user's rows are erased."""

    by_salt: Mapping[str, Mapping[str, float]]

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> Self:
        return cls(info.get(ERASED, {}))

    def __bool__(self) -> bool:
        return bool(self.by_salt)

    def plus(self, labels: Iterable[str], now: float | None) -> "Erasures":
        """The record with these users too. `now` is the time of the log's latest event."""
        salt, until = next(iter(self.by_salt), secrets.token_hex(16)), now or 0.0
        if 0 <= time.time() - until < _LIVE_SECONDS:  # rows may still be on their way
            until = time.time()
        added = {_digest(salt, label): until for label in labels}
        return self.merged(Erasures({salt: added})) if added else self

    def merged(self, other: "Erasures") -> "Erasures":
        both = {salt: dict(users) for salt, users in self.by_salt.items()}
        for salt, users in other.by_salt.items():
            own = both.setdefault(salt, {})
            own |= {digest: max(until, own.get(digest, until)) for digest, until in users.items()}
        return Erasures(both)

    def beyond(self, other: "Erasures") -> "Erasures":
        """The erasures that `other` lacks."""
        found = {
            salt: {
                d: t for d, t in users.items() if other.by_salt.get(salt, {}).get(d, -np.inf) < t
            }
            for salt, users in self.by_salt.items()
        }
        return Erasures({salt: users for salt, users in found.items() if users})

    def until(self, labels: Sequence[str]) -> np.ndarray:
        """For each id, the time up to which its rows are erased, or minus infinity."""
        found = np.full(len(labels), -np.inf)
        for salt, users in self.by_salt.items():
            found = np.maximum(found, [users.get(_digest(salt, one), -np.inf) for one in labels])
        return found

    def left_of(self, table: Catalogue) -> Catalogue:
        """A users table without the erased users. Its rows have no times, so all are earlier."""
        labels = table.ids.labels
        return table.without(labels[np.isfinite(self.until(labels.tolist()))].tolist())

    def covers(
        self, users: Sequence[str], items: Sequence[str] | None, events: Interactions
    ) -> np.ndarray:
        """Marks the erased users' events that are not known to be later than their erasure.

        With `items`, which are users too, an event is covered by either of its ends.
        """
        until = self.until(users)[events.user]
        if items is not None:
            until = np.maximum(until, self.until(items)[events.item])
        return np.isfinite(until) & ~(events.column("time") > until)


def share_label(user: str, items: Iterable[str]) -> str:
    """What stands, in place of an id, for a user's rows of one table that had no times."""
    return json.dumps([user, *sorted(items)])


def _digest(salt: str, label: str) -> str:
    text = whole_spelling(label).encode(errors="surrogatepass")
    return hashlib.blake2b(text, digest_size=12, key=salt.encode()).hexdigest()
