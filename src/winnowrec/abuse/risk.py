"""A risk for every account, from signs that are each too weak for a flag."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from winnowrec.abuse.activity import Activity
from winnowrec.abuse.overlap import Overlap
from winnowrec.abuse.praise import Variety
from winnowrec.abuse.rates import Rates
from winnowrec.abuse.wording import counted, duration, percent


class Sign(NamedTuple):
    """What one kind of evidence adds to each account's log odds, and how to say it."""

    odds: np.ndarray
    notable: np.ndarray
    words: Callable[[int], str]


def signs(log: Activity, alike: Overlap, varies: Variety, speed: Rates) -> list[Sign]:
    """The strongest kinds first."""
    return [
        Sign(
            2 * np.log(np.maximum(speed.peak / max(2 * speed.busy, 30), 1)),
            speed.peak > max(2 * speed.busy, 30),
            lambda a: (
                f"It acted {speed.peak[a]:,} separate times in one hour, where 99% of accounts "
                f"never exceed {speed.busy:,.0f}."
            ),
        ),
        Sign(
            2 * log.company(alike.echo, log.rows @ alike.echo / len(log)) - 1,
            (alike.shared >= 5) & (alike.shared >= 0.75 * log.rows),
            lambda a: f"One other account has {alike.shared[a]:,.0f} of its {log.rows[a]:,} items.",
        ),
        *_rating_signs(log, varies),
        *_standing_signs(log),
    ]


def _rating_signs(log: Activity, varies: Variety) -> Iterator[Sign]:
    if log.rating is None:
        return
    yield Sign(
        -2 * np.log(np.clip(varies.near * varies.far, 1e-3, 2)),
        varies.near < 0.5,
        lambda a: (
            f"The ratings of the accounts that share its items vary {percent(varies.near[a])} as "
            "much as is usual."
        ),
    )
    known = ~np.isnan(log.rating)
    rating = np.where(known, log.rating, 0)
    extreme = log.mean(known & ((rating == 0) | (rating == 1)))
    yield Sign(
        extreme / 4,
        (extreme == 1) & (log.rows >= 5),
        lambda a: f"All its {log.rows[a]:,} ratings are the highest or the lowest.",
    )
    total, count = (np.bincount(log.item, v, log.n_items)[log.item] - v for v in (rating, known))
    others = (total + rating.sum() / known.sum()) / (count + 1)
    deviation = log.mean(known * np.abs(rating - others))
    yield Sign(
        deviation,
        deviation >= 0.4,
        lambda a: (
            f"Its ratings differ from other people's by {percent(deviation[a])} of the scale."
        ),
    )


def _standing_signs(log: Activity) -> Iterator[Sign]:
    """An account that has done much, for long and until lately, was costly to fake."""
    rows = np.maximum(log.rows, 1)
    yield Sign(-0.6 * np.log(rows), log.rows == 1, lambda _: "It has only one item.")
    if not log.span:
        return
    unit = log.span / 100
    life, idle = np.log1p(log.life / unit), np.log1p((np.nanmax(log.last) - log.last) / unit)
    odds = 0.15 * np.minimum(idle, 5) - 0.6 * life
    yield Sign(
        np.where(np.isnan(odds), np.nanmean(odds), odds),
        (log.life < unit) & (log.rows > 1),
        lambda a: f"All its {counted(log.rows[a], 'item')} came within {duration(log.life[a])}.",
    )
