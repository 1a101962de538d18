"""What the rest of a log says about an item in the place of one of its events."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.kernels import positions
from winnowrec.core.sparse import firsts, order_within, pair_keys, stable_order
from winnowrec.data.interactions import Interactions, Role

_SPANS = (1 / 500, 1 / 50, 1 / 10)  # of the log, in which an item's popularity is counted
_AROUND = 10  # events on either side, whose usual popularity is a feature
_CLOCKS = ("order", "time")


@dataclass(frozen=True, eq=False)
class Evidence:
    """A log's likes, each user's in the order in which they happened. A *place* is one of them."""

    events: Interactions
    social: csr_array | None = None
    grades: np.ndarray | None = None
    """For each event, how strong its rating and signals are, or NaN."""

    @cached_property
    def order(self) -> np.ndarray:
        """The event at each place. Those of one moment are in an order that means nothing."""
        events, liked = self.events, np.flatnonzero(self.events.liked)
        mixed = np.random.default_rng(0).integers(1 << 31, size=len(liked), dtype=np.int32)
        clocks = [
            np.nan_to_num(events.columns[n][liked], nan=-np.inf)
            for n in _CLOCKS
            if n in events.columns
        ]
        return liked[order_within(events.user[liked], [mixed, *clocks])].astype(np.int32)

    @cached_property
    def user(self) -> np.ndarray:
        return self.events.user[self.order]

    @cached_property
    def item(self) -> np.ndarray:
        return self.events.item[self.order].astype(np.int32, copy=False)

    @cached_property
    def moment(self) -> np.ndarray | None:
        """For each place, how many of the log's likes came before it. None without times."""
        if self.events.time is None:
            return None
        time = np.nan_to_num(self.events.time[self.order], nan=-np.inf)
        by_time, moment = np.argsort(time), np.empty(len(time), np.int32)
        starts = np.flatnonzero(firsts(time[by_time])).astype(np.int32)
        sizes = np.diff(starts, append=np.int32(len(time)))
        moment[by_time] = np.repeat(starts + sizes // 2, sizes)
        return moment

    @cached_property
    def _arrays(self) -> tuple[tuple, tuple, tuple]:
        users, items = self.events.shape
        starts = np.searchsorted(self.user, np.arange(users + 1, dtype=self.user.dtype))
        held = stable_order(self.item)
        item_starts = np.append(0, np.cumsum(np.bincount(self.item, minlength=items)))
        scale = ((np.diff(item_starts) + 2.0) ** -0.5).astype(np.float32)
        ties = csr_array((users, users), dtype=np.float32) if self.social is None else self.social
        friends = ties.indptr.astype(np.int64), ties.indices.astype(np.int32), ties.data
        return (starts, self.user, positions(self.item)), (item_starts, held, scale), friends

    @cached_property
    def _timeline(self) -> np.ndarray:
        return np.sort(pair_keys(self.item, self.moment))  # type: ignore[arg-type]

    @cached_property
    def _fame(self) -> np.ndarray:
        """The running sum, over the places, of the log of each item's number of likes."""
        return np.append(0, np.cumsum(np.log(np.bincount(self.item)[self.item])))

    def features(self, places: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """A row of counts for each candidate in its place. None of them reads the event there."""
        from winnowrec.strays.kernels import COLUMNS, count_evidence  # Numba is slow to import.

        order = np.argsort(pair_keys(candidates, places))
        places, candidates = places[order].astype(np.int64), candidates[order].astype(np.int64)
        counted, (users, items) = np.zeros((len(order), COLUMNS), np.float32), self.events.shape
        scratch = np.zeros((items, 4), np.int32), np.zeros(users, bool)
        count_evidence(counted, scratch, *self._arrays, places, candidates)
        counted[:, :21] /= np.sqrt(counted[:, 24:25] + 2)
        columns = [*self._of_places(places), *self._lately(places, candidates)]
        rows = np.empty((len(order), COLUMNS + len(columns)), np.float32)
        rows[order, :COLUMNS], rows[order, COLUMNS:] = counted, np.array(columns, np.float32).T
        return rows

    def repeated(self, places: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Marks the candidates that the user also likes in another place."""
        users, row = np.unique(self.user[places], return_inverse=True)
        events, keys = self.events.of_users(users), pair_keys(row, candidates)
        own = pair_keys(events.user, events.item)[events.liked]
        count = np.searchsorted(own, keys, "right") - np.searchsorted(own, keys)
        return count > (candidates == self.item[places])

    def _of_places(self, places: np.ndarray) -> list[np.ndarray]:
        """The user's activity, how popular their items are here, and the event's kind and grade."""
        starts, fame, event = self._arrays[0][0], self._fame, self.order[places]
        start, stop = starts[self.user[places]], starts[self.user[places] + 1]
        first, last = np.maximum(start, places - _AROUND), np.minimum(stop, places + _AROUND + 1)
        around = fame[last] - fame[first] - (fame[places + 1] - fame[places])
        around = np.exp((around + fame[-1] / len(self.item)) / (last - first))
        grades = np.zeros(len(places)) if self.grades is None else np.nan_to_num(self.grades[event])
        role = self.events.columns.get("role")
        viewed = np.zeros(len(places)) if role is None else role[event] == Role.INTEREST
        return [stop - start, around, viewed, 1 + grades]

    def _lately(self, places: np.ndarray, candidates: np.ndarray) -> list[np.ndarray]:
        """How many other likes the candidate had in a short, a middling and a long span."""
        if self.moment is None:
            return [np.zeros(len(places))] * len(_SPANS)
        order = np.argsort(pair_keys(candidates, moment := self.moment[places]))  # for the searches
        moment, items = moment[order], candidates[order]
        found = np.empty((len(_SPANS), len(places)), np.int64)
        for row, span in zip(found, (int(s * len(self.item)) for s in _SPANS), strict=True):
            first = np.searchsorted(self._timeline, pair_keys(items, (moment - span).clip(0)))
            row[order] = np.searchsorted(self._timeline, pair_keys(items, moment + span), "right")
            row[order] -= first
        return list(found - (candidates == self.item[places]))
