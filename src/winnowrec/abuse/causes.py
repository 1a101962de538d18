"""What speaks for the accounts of a run, and what shows that they are not genuine."""

import math

import numpy as np

from winnowrec.abuse.activity import Activity
from winnowrec.abuse.result import Group
from winnowrec.abuse.runs import HONEST_ODDS, Run, Scan, evidence, raised
from winnowrec.abuse.wording import percent
from winnowrec.core.sparse import row_entries

_CLOSED, _MANY_ITEMS = 0.8, 10
_ROWS_READ = 50  # for each marked account, which keeps the cost linear
_NEARLY_ALL, _MIN_COVER = 0.75, 3


def proof(log: Activity, group: Group, side: int, least: float) -> tuple[np.ndarray, str]:
    """The accounts that follow a script, and the evidence. None do if they are merely new.

    People who come for an item go on to take few or many others, and differ in their ratings. A
    script takes a set number of items as cover, or gives the same extreme rating every time.
    """
    accounts, rows = group.accounts, log.rows[group.accounts]
    size = np.bincount(rows).argmax()
    takers = np.unique(log.item[row_entries(log.indptr, accounts)[0]], return_counts=True)[1]
    fixed = np.count_nonzero(takers >= _NEARLY_ALL * len(rows))
    if size - len(group.pushed) - len(group.buried) >= _MIN_COVER or size > fixed > 1:
        chance = max(np.mean(log.rows[log.rows >= size] == size), 1 / 4)
        same = int(np.sum(rows == size))
        if same >= _NEARLY_ALL * len(rows) and evidence(same, len(rows), chance) >= least / 2:
            return accounts[abs(rows - size) <= 1], f"{same:,} have exactly {size} items each."
    if log.rating is None:
        return accounts[:0], ""
    extreme, peers = log.rating == 1 - side % 2, np.flatnonzero(log.item == side // 2)
    own = np.isin(log.account[peers], accounts)
    time = log.time[peers]  # the other small accounts that rated it meanwhile count too
    apart = (time < np.min(time[own])) | (time > np.max(time[own]))
    peers = peers[own | (~apart & (log.rows[log.account[peers]] <= np.median(rows)))]
    count, usual = int(extreme[peers].sum()), extreme.mean()
    strength = evidence(count, len(peers), raised(usual, HONEST_ODDS))
    if count < _NEARLY_ALL * len(peers) or strength < least:
        return accounts[:0], ""
    mark = "lowest" if side % 2 else "highest"
    words = f"{count:,} gave it the {mark} rating, which is {percent(usual)} of all ratings."
    return np.intersect1d(accounts, log.account[peers[extreme[peers]]]), words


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


def _is_sudden(scan: Scan, run: Run) -> bool:
    """Whether the bulk of the run came within a tenth of the log's time."""
    log = scan.streams.log
    return bool(np.ptp(np.quantile(log.time[run.marked], [0.05, 0.95])) <= log.span / 10)


def is_one_of_many(scan: Scan, run: Run) -> bool:
    """Whether the item gained no more from such accounts than the other items that they have.

    Newcomers who all start with the best sellers push none of them. Nor does a community that
    keeps to its own items, unless it takes them all at once.
    """
    streams, log = scan.streams, scan.streams.log
    accounts = log.account[run.marked]
    sample = accounts[:: math.ceil(log.rows[accounts].mean() / _ROWS_READ)]
    side, scale = log.side[row_entries(log.indptr, sample)[0]], len(accounts) / len(sample)
    others, counts = np.unique(side[side != run.side], return_counts=True)
    if not len(others):
        return False
    gain = len(run.marked) / (streams.sizes[run.side] - len(run.marked) + 1)
    taken = 1 + scale * (counts - 1)
    if gain >= HONEST_ODDS:
        rest = streams.sizes[others] - taken
        # A large campaign can also outnumber the real audience of a few best sellers.
        many = scale * counts.sum() >= _MANY_ITEMS * len(run.marked)
        theirs = counts @ ((rest + 1 < taken) & (many | (rest < log.typical_audience)))
        return not _is_sudden(scan, run) and bool(theirs > _CLOSED * counts.sum())
    before, after = (scan.in_streams[streams.place(others, end)] for end in streams.window(run))
    taken = np.maximum(taken, after - before)
    rest = np.maximum(streams.sizes[others] - taken, 0) + 1
    return bool(gain < HONEST_ODDS * (counts @ taken) / (counts @ rest))
