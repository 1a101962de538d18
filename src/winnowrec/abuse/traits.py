"""Marks that cheaply made accounts tend to have. Many honest accounts have them too."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from winnowrec.abuse.activity import Activity
from winnowrec.abuse.overlap import Overlap
from winnowrec.abuse.wording import counted, duration
from winnowrec.core.sparse import entry_rows

_SHARES = (1 / 64, 1 / 16, 1 / 4)
_SAMPLE = 100_000


class Trait(NamedTuple):
    """A mark, and the pairs whose account has it."""

    words: str
    """Completes "These accounts ..."."""
    has: np.ndarray
    of_cover: bool = False
    """Whether it describes the account's other items, which may have been gathered for years."""
    conclusive: bool = False
    """Whether it is so rare among honest accounts that a run of them needs no other proof."""


def traits(log: Activity, alike: Overlap, social: csr_array | None) -> list[Trait]:
    """Each trait at several strengths, set so that given shares of this log's rows have it."""
    rows, life = log.rows[log.account], log.life[log.account]
    found = []
    for most in _limits(rows, _SHARES):
        found.append(Trait(f"have at most {counted(most, 'item')}", rows <= most))
    for longest in _limits(life, (*_SHARES, 1 / 8, 1 / 2)):
        found.append(Trait(f"were active for at most {duration(longest)}", life <= longest))
    found += _covers(log, alike)
    copied = (alike.shared >= 2) & (log.rows - alike.shared <= np.maximum(1, log.rows / 4))
    if copied[log.account].mean() < 1 / 8:  # it is ordinary where most people have the same items
        words = "have almost the same items as another account"
        found.append(Trait(words, copied[log.account], of_cover=True))
    only_here = (copied & (alike.shared >= 5))[log.account] & ~alike.in_twin
    found.append(Trait("are copies of accounts that lack the item", only_here, True, True))
    if social is not None:
        tied = np.append(entry_rows(social), social.indices)
        friends = np.bincount(tied, minlength=log.n_accounts)
        found.append(Trait("have no ties", friends[log.account] == 0))
    return found


def _covers(log: Activity, alike: Overlap) -> Iterator[Trait]:
    """Traits of the account's other items: all popular, or with nothing in common."""
    sizes = np.append(log.audience[log.item[log.rarest_first]], 0)
    start, rows = log.indptr[log.account], log.rows[log.account]
    is_rarest = log.rarest_first[start] == np.arange(len(log))
    rarest_other = np.where(rows > 1, sizes[start + is_rarest], log.n_accounts)
    for least in -_limits(-rarest_other[rows > 1], _SHARES[:2]):
        words = f"otherwise take only popular items (those with {least:,} accounts or more)"
        yield Trait(words, rarest_other >= least, True)
    popularity = log.mean(np.log(log.audience[log.item]))[log.account]
    echo = alike.echo[log.account]
    for share in (1 / 8, 1 / 2):
        obscure, lonely = (values <= _limits(values, (share,))[0] for values in (popularity, echo))
        yield Trait("have rare items that few others combine", obscure & lonely & (rows > 5), True)


def _limits(values: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    """The distinct values at or below which these shares of the known values lie."""
    some = values[:: len(values) // _SAMPLE + 1]
    some = some[np.isfinite(some)]
    return np.unique(np.quantile(some, shares, method="lower")) if len(some) else some
