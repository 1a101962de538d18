"""Honest causes of a run: a real success, a wave of sign-ups, favourites, or a closed community."""

import math

import numpy as np

from winnowrec.abuse.runs import CAMPAIGN_ODDS, HONEST_ODDS, Run, Scan, evidence
from winnowrec.core.sparse import row_entries

# For each marked account. Newcomers can swamp an honest item for days, but hardly for months.
_MAX_WITNESSES, _MAX_SLOW_WITNESSES = 0.1, 0.25
_CLOSED, _MANY_ITEMS = 0.8, 10
_ROWS_READ = 50  # for each marked account, which keeps the cost linear
_PRIOR_ROWS = 10


def is_explained(scan: Scan, run: Run) -> bool:
    """Whether any of the honest causes accounts for the run."""
    if not scan.trait.conclusive and _is_success(scan, run):
        return True
    log = scan.streams.log
    accounts = log.account[run.marked]
    sample = accounts[:: math.ceil(log.rows[accounts].mean() / _ROWS_READ)]
    own, scale = row_entries(log.indptr, sample)[0], len(accounts) / len(sample)
    return _is_wave(scan, run, own, scale) or _is_one_of_many(scan, run, own, scale)


def is_older(scan: Scan, run: Run, pairs: np.ndarray) -> np.ndarray:
    """Whether these pairs' accounts began long before those that make up the run."""
    log = scan.streams.log
    timed = run.marked[np.isfinite(log.time[run.marked])]
    if not len(timed) or scan.trait.conclusive:
        return np.zeros(len(pairs), bool)
    early, late = np.quantile(log.time[timed], [0.05, 0.95])
    age = np.quantile(log.time[timed] - log.first[log.account[timed]], 0.25)
    margin = max(6 * age, (late - early) / 5)
    if not scan.trait.of_cover:
        margin = min(margin, log.span / 10)
    return log.first[log.account[pairs]] < early - margin


def _traffic(scan: Scan, run: Run) -> tuple[int, int]:
    """How many pairs the whole log has during a run: without the trait, and with it."""
    low, high = scan.streams.window(run)
    marked = int(scan.in_time[high] - scan.in_time[low])
    return high - low - marked, marked


def _is_success(scan: Scan, run: Run) -> bool:
    """Whether the item also drew more witnesses than it usually does, as a real success would.

    A witness is an account that lacks the trait, or that is older than the run's accounts.
    """
    streams, allowed = scan.streams, _MAX_WITNESSES
    witness = ~scan.trait.has[run.pairs] | is_older(scan, run, run.pairs)
    if not _is_sudden(scan, run):
        allowed = np.clip((1 / scan.usual[0] - 1) / CAMPAIGN_ODDS, allowed, _MAX_SLOW_WITNESSES)
    start, stop = (streams.place(side, 0) for side in (run.side, run.side + 1))
    before_and_after = stop - start - (scan.in_streams[stop] - scan.in_streams[start])
    before_and_after -= len(run.pairs) - len(run.marked)
    plain = _traffic(scan, run)[0]
    plain_outside = len(streams.by_time) - int(scan.in_time[-1]) - plain
    expected = before_and_after * plain / max(plain_outside, plain, 1) / (1 - scan.usual[0])
    return bool(witness.sum() - expected - 2 * math.sqrt(expected) > allowed * len(run.marked))


def _is_sudden(scan: Scan, run: Run) -> bool:
    """Whether the bulk of the run came within a tenth of the log's time."""
    log = scan.streams.log
    return bool(np.ptp(np.quantile(log.time[run.marked], [0.05, 0.95])) <= log.span / 10)


def _is_wave(scan: Scan, run: Run, own: np.ndarray, scale: float) -> bool:
    """Whether the trait was as common among all other accounts at that time.

    `own` holds the pairs of a sample of the marked accounts, each standing for `scale` accounts.
    A wave of sign-ups does not explain why it would take over an old item.
    """
    streams, count = scan.streams, len(run.marked)
    if math.isfinite(run.end) and count >= HONEST_ODDS * (streams.sizes[run.side] - count):
        debut = streams.time[streams.pairs[streams.place(run.side, 0)]]
        if debut < run.begin - max(run.end - run.begin, streams.log.span / 50):
            return False
    time = streams.time[own]
    plain, marked = _traffic(scan, run)
    marked -= scale * np.sum((time >= run.begin) & (time <= run.end) & scan.trait.has[own])
    others = max(marked, 0)
    share = (others + _PRIOR_ROWS * scan.usual[0]) / (others + plain + _PRIOR_ROWS)
    return bool(evidence(count, len(run.pairs), share) < scan.least)


def _is_one_of_many(scan: Scan, run: Run, own: np.ndarray, scale: float) -> bool:
    """Whether the item gained no more from such accounts than the other items that they have.

    Newcomers who all start with the best sellers push none of them. Nor does a community that
    keeps to its own items, unless it takes them all at once.
    """
    streams, side = scan.streams, scan.streams.log.side[own]
    others, counts = np.unique(side[side != run.side], return_counts=True)
    if not len(others):
        return False
    gain = len(run.marked) / (streams.sizes[run.side] - len(run.marked) + 1)
    taken = 1 + scale * (counts - 1)
    if gain >= HONEST_ODDS:
        rest = streams.sizes[others] - taken
        # A large campaign can also outnumber the real audience of a few best sellers.
        many = scale * counts.sum() >= _MANY_ITEMS * len(run.marked)
        theirs = counts @ ((rest + 1 < taken) & (many | (rest < streams.log.typical_audience)))
        return not _is_sudden(scan, run) and bool(theirs > _CLOSED * counts.sum())
    before, after = (scan.in_streams[streams.place(others, end)] for end in streams.window(run))
    taken = np.maximum(taken, after - before)
    rest = np.maximum(streams.sizes[others] - taken, 0) + 1
    return bool(gain < HONEST_ODDS * (counts @ taken) / (counts @ rest))
