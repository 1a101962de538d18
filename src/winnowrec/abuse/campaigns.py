"""Campaigns: runs of similar accounts on one item that no honest cause explains."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from winnowrec.abuse.activity import Activity
from winnowrec.abuse.causes import is_explained, is_older
from winnowrec.abuse.groups import group_of
from winnowrec.abuse.result import MIN_GROUP, Group
from winnowrec.abuse.runs import Run, Scan, Streams
from winnowrec.abuse.traits import Trait
from winnowrec.abuse.wording import duration, percent

_FALSE_ALARMS = 0.01  # in a whole log, if every honest item keeps within HONEST_ODDS
_ROUNDS = 3


class _Finding(NamedTuple):
    accounts: np.ndarray
    strength: float
    words: str


def campaigns(log: Activity, traits: list[Trait], judged: np.ndarray) -> list[Group]:
    """Search, set aside what was found, and search again, since one campaign can hide another.

    Only the `judged` accounts are put in groups.
    """
    groups: list[Group] = []
    grouped = np.zeros(log.n_accounts, bool)
    least = math.log(len(log) * len(traits) / _FALSE_ALARMS)
    for _ in range(_ROUNDS):
        streams, found = Streams(log, ~grouped[log.account]), defaultdict(list)
        for trait in traits:
            scan = Scan(streams, trait, least)
            for run in scan.runs():
                if not is_explained(scan, run):
                    accounts = log.account[run.marked[~is_older(scan, run, run.marked)]]
                    finding = _Finding(accounts[judged[accounts]], run.strength, _words(scan, run))
                    found[run.side].append(finding)
        if not (new := list(_groups(streams, found))):
            break
        groups += new
        grouped[np.concatenate([group.accounts for group in new])] = True
    return groups


def _groups(streams: Streams, found: dict[int, list[_Finding]]) -> Iterator[Group]:
    """One group for each item, starting with the items that owe most to suspects.

    An item whose suspects are mostly in a group already is that group's cover or further target.
    """
    suspects = {
        side: np.unique(np.concatenate([finding.accounts for finding in findings]))
        for side, findings in found.items()
    }
    free = np.ones(streams.log.n_accounts, bool)
    for side in sorted(found, key=lambda side: (-len(suspects[side]) / streams.sizes[side], side)):
        accounts = suspects[side][free[suspects[side]]]
        if len(accounts) >= max(MIN_GROUP, len(suspects[side]) / 2):
            free[accounts] = False
            words = max(found[side], key=lambda finding: finding.strength).words
            yield group_of(streams.log, accounts, words, "campaign", side)


def _words(scan: Scan, run: Run) -> str:
    act = "rated the same item badly" if run.side % 2 else "took the same item"
    when = f" within {duration(run.end - run.begin)}" if math.isfinite(run.end) else ""
    count = "all" if len(run.marked) == len(run.pairs) else f"{len(run.marked):,}"
    return (
        f"Of {len(run.pairs):,} accounts that {act}{when}, {count} {scan.trait.words}. "
        f"For items in general, that share is {percent(scan.usual[run.side % 2])}."
    )
