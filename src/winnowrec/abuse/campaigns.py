"""Campaigns: runs of similar accounts on one item, with proof that they are not genuine."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from winnowrec.abuse.activity import Activity
from winnowrec.abuse.causes import is_older, is_one_of_many, proof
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
    conclusive: bool


def campaigns(
    log: Activity, traits: list[Trait], judged: np.ndarray
) -> tuple[list[Group], list[Group]]:
    """The campaigns among the `judged` accounts, and the runs that lack a proof.

    What is found is set aside and the search repeated, since one campaign can hide another.
    """
    proven: list[Group] = []
    doubted: list[Group] = []
    grouped = np.zeros(log.n_accounts, bool)
    least = math.log(len(log) * len(traits) / _FALSE_ALARMS)
    for _ in range(_ROUNDS):
        streams, found = Streams(log, ~grouped[log.account]), defaultdict(list)
        for trait in traits:
            scan = Scan(streams, trait, least)
            for run in scan.runs():
                if not is_one_of_many(scan, run):
                    accounts = log.account[run.marked[~is_older(scan, run, run.marked)]]
                    facts = run.strength, _words(scan, run), trait.conclusive
                    found[run.side].append(_Finding(accounts[judged[accounts]], *facts))
        before = len(proven)
        for side, group in _groups(streams, found):
            grouped[group.accounts] = True
            copies = [finding.words for finding in found[side] if finding.conclusive]
            fakes, words = proof(log, group, side, least)
            if copies:
                proven.append(replace(group, evidence=copies[0]))
            elif len(fakes) >= MIN_GROUP:
                proven.append(group_of(log, fakes, f"{group.evidence} {words}", "campaign", side))
            else:
                doubted.append(group)
        if len(proven) == before:
            break
        del streams, scan  # before the next are made
    return proven, doubted


def _groups(streams: Streams, found: dict[int, list[_Finding]]) -> Iterator[tuple[int, Group]]:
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
            yield side, group_of(streams.log, accounts, words, "campaign", side)


def _words(scan: Scan, run: Run) -> str:
    act = "rated the same item badly" if run.side % 2 else "took the same item"
    when = f" within {duration(run.end - run.begin)}" if math.isfinite(run.end) else ""
    count = "all" if len(run.marked) == len(run.pairs) else f"{len(run.marked):,}"
    return (
        f"Of {len(run.pairs):,} accounts that {act}{when}, {count} {scan.trait.words}. "
        f"For items in general, that share is {percent(scan.usual[run.side % 2])}."
    )
