"""What an earlier audit found, so that groups keep their numbers and news stands out."""

from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from winnowrec.abuse import Group
from winnowrec.auditing.folder import holds_audit
from winnowrec.core.errors import SettingsError
from winnowrec.core.files import PathLike
from winnowrec.data import Ids
from winnowrec.data.io.reading import read_rows


class Earlier(NamedTuple):
    """By the positions of today's accounts."""

    flagged: np.ndarray
    group: np.ndarray
    last: int
    """The highest number that a group had."""

    @classmethod
    def read(cls, folder: PathLike, users: Ids) -> "Earlier":
        if not holds_audit(folder):
            raise SettingsError(f"{folder} holds no earlier audit: it needs that one's users.csv.")
        table = read_rows(Path(folder, "users.csv"), "user").frame
        table = table[table["suspect"].str.lower() == "true"]
        numbers = pd.to_numeric(table.reindex(columns=["group"])["group"], "coerce").fillna(0)
        at, group = users.find(table["user"]), np.zeros(len(users), int)
        group[at[at >= 0]] = numbers[at >= 0]
        return cls(np.isin(np.arange(len(users)), at), group, int(max(numbers, default=0)))


def numbered(groups: list[Group], earlier: Earlier | None) -> dict[int, Group]:
    """Each earlier number goes to the group that has most of its accounts. Others get new ones."""
    if earlier is None:
        return dict(enumerate(groups, 1))
    shared = [
        (-size, at, int(number))
        for at, group in enumerate(groups)
        for number, size in enumerate(np.bincount(earlier.group[group.accounts]))
        if number and size
    ]
    kept: dict[int, int] = {}
    for _, at, number in sorted(shared):
        if at not in kept and number not in kept.values():
            kept[at] = number
    fresh = count(earlier.last + 1)
    return {kept.get(at) or next(fresh): group for at, group in enumerate(groups)}
