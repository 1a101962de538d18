"""The events that came after a model's own, and the ids that they brought."""

from collections import defaultdict

import numpy as np

from winnowrec.data.ids import Ids, whole_spelling
from winnowrec.data.interactions import Interactions


class SpareIds(Ids):
    """Some ids, and then spare positions, which `place` gives to new ones for good."""

    def __init__(self, ids: Ids, spare: int) -> None:
        super().__init__(ids.labels.append(Ids([f"\0{n}" for n in range(spare)]).labels))
        self.integer, self.used = ids.integer, len(ids)
        self._positions = dict(zip(ids.labels.tolist(), range(len(ids)), strict=True))
        self._values = np.append(ids.take(range(len(ids))).astype(object), [None] * spare)

    def place(self, labels: list[str]) -> np.ndarray:
        """The position of each id. It is -1 for a new one once no position is left."""
        found = self.find(labels)
        for at in np.flatnonzero(found < 0)[: len(self) - self.used].tolist():
            label = whole_spelling(labels[at]) if self.integer else labels[at]
            whole = self.integer and label.isascii() and label.isdigit() and label[0] != "0"
            self._values[self.used] = int(label) if whole else label
            self._positions[label] = found[at] = self.used
            self.used += 1
        return found


class Recent:
    """Columns that grow, with each user's rows. One thread appends, while any others read.

    A user has their position in the model or, if they are new to it, a number from -2 downwards.
    """

    def __init__(self, stored: Interactions, users: Ids) -> None:
        self._stored, self._users, self._strangers = stored, users, dict[str, int]()
        self._rows: dict[int, list[int]] = defaultdict(list)
        kinds = {name: values.dtype for name, values in stored.columns.items() if name != "undated"}
        kinds |= {"role": np.dtype(np.int8), "weight": np.dtype(np.float32)}
        self.names = [*(kinds := kinds | {"update": np.dtype(np.int32)})]
        self._columns = {name: np.empty(0, kind) for name, kind in kinds.items()}
        self._columns |= {"user": np.empty(0, np.int64), "item": np.empty(0, np.int32)}
        self.count = 0

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name][: self.count]

    def find(self, labels: list[str], known: np.ndarray, add: bool = False) -> np.ndarray:
        """`known`, with the number of each new user in place of -1."""
        codes, strangers = known.copy(), self._strangers
        for at in (known < 0).nonzero()[0].tolist():
            label = whole_spelling(str(labels[at]))
            codes[at] = (
                strangers.setdefault(label, -2 - len(strangers))
                if add
                else strangers.get(label, -1)
            )
        return codes

    def append(self, columns: dict[str, np.ndarray]) -> None:
        start, stop = self.count, self.count + len(columns["user"])
        for name, values in self._columns.items():
            self._columns[name] = values if stop <= len(values) else np.resize(values, 2 * stop)
            self._columns[name][start:stop] = columns[name]
        self.count = stop
        for row, user in enumerate(columns["user"].tolist(), start):
            self._rows[user].append(row)

    def of_users(self, users: np.ndarray, before: float = np.inf) -> Interactions:
        """These users' stored events and their recent ones, or only the rows `before` one."""
        stored = self._stored.of_users(np.maximum(users, -1))
        rows = [self._rows.get(user, [])[:] for user in users.tolist()]
        if not any(rows):
            return stored
        at = np.array([row for own in rows for row in own])
        user = np.arange(len(users), dtype=np.int32).repeat([len(own) for own in rows])
        at, user = at[at < before], user[at < before]

        def both(own: np.ndarray, name: str) -> np.ndarray:
            return np.concatenate([own, self._columns[name][at]])

        columns = {name: both(stored.column(name), name) for name in self.names}
        user, item = np.concatenate([stored.user, user]), both(stored.item, "item")
        return Interactions.of(user, item, stored.shape, **columns)
