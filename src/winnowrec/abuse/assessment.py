"""Running every detector on a log, and joining what they find."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from winnowrec.abuse.activity import Activity
from winnowrec.abuse.campaigns import campaigns
from winnowrec.abuse.caps import FREE_ACCOUNTS, capped_log
from winnowrec.abuse.overlap import overlap
from winnowrec.abuse.praise import lockstep, variety
from winnowrec.abuse.rates import rates
from winnowrec.abuse.result import Abuse, Group
from winnowrec.abuse.risk import signs
from winnowrec.abuse.traits import traits
from winnowrec.core.sparse import row_entries
from winnowrec.data.interactions import Interactions

_BASE_ODDS, _DOUBT_ODDS = -1, 3
_DAY = 86_400


def assess(
    events: Interactions,
    social: csr_array | None = None,
    trusted: np.ndarray | Sequence[int] | None = None,
) -> Abuse:
    """Find the accounts that are probably not genuine, and the groups in which they act.

    Times, ratings and ties are used where they exist. The same input gives the same result.

    Args:
        events: Every event, as in `Dataset.events`.
        social: Accounts by accounts, with an entry for each tie, as in `Dataset.social`.
        trusted: Accounts that are never flagged or capped, as positions or as a mask.

    Returns:
        Risks, flags, groups and weights, all by position among the data set's users and items.

    Example:
        >>> data = inject_noise(Dataset(synthetic().events), "push-popular", 0.02, seed=0).data
        >>> found = assess(data.events, data.social)
        >>> [(len(group.accounts), len(group.pushed)) for group in found.groups]
        [(30, 1)]
    """
    log = Activity(events)
    if not len(log):
        risks = np.zeros(log.n_accounts, np.float32), np.zeros(log.n_items, np.float32)
        nobody = np.zeros(log.n_accounts, bool)
        return Abuse(*risks, np.zeros(0, np.float32), nobody, nobody, [], lambda _: "")
    judged = np.ones(log.n_accounts, bool)
    if trusted is not None and len(trusted):
        judged[np.asarray(trusted)] = False
    alike, varies, speed = overlap(log), variety(log), rates(log)
    groups, doubts = campaigns(log, traits(log, alike, social), judged)
    groups += lockstep(log, varies, alike, judged & (_places(log, groups) < 0))
    groups.sort(key=lambda group: -len(group.accounts))
    flagged = judged & ((_places(log, groups) >= 0) | speed.inhuman)

    found = signs(log, alike, varies, speed)
    odds = _BASE_ODDS + _DOUBT_ODDS * (_places(log, doubts) >= 0)
    chance = expit(odds + sum(sign.odds for sign in found))
    risk = (judged * np.where(flagged, 0.9 + chance / 10, 0.499 * chance)).astype(np.float32)

    suspected = doubts + groups
    place = _places(log, suspected)

    def evidence(account: int) -> str:
        own = [suspected[place[account]].evidence] if place[account] >= 0 else []
        return " ".join(own + [sign.words(account) for sign in found if sign.notable[account]])

    pair_risk = risk[log.account[log.liked]]
    weights = _weights(events, log, doubts, judged & ~flagged)
    hurried = judged & speed.hurried & (log.life <= _DAY)
    item_risk = _item_risk(log, risk, groups)
    return Abuse(risk, item_risk, pair_risk, flagged, hurried, groups, evidence, weights)


def _places(log: Activity, groups: list[Group]) -> np.ndarray:
    """The position of each account's group, or -1."""
    place = np.full(log.n_accounts, -1)
    for at, group in enumerate(groups):
        place[group.accounts] = at
    return place


def _weights(
    events: Interactions, log: Activity, doubts: list[Group], free: np.ndarray
) -> np.ndarray | None:
    """The caps on the `free` accounts. A doubted run may at most double its items' audience."""
    weights = capped_log(events, events.liked & free[events.user], log.first)
    for group in doubts:
        own = row_entries(events.indptr, group.accounts)[0]
        own = own[np.isin(events.item[own], [*group.pushed, *group.buried])]
        count = np.bincount(log.item[row_entries(log.indptr, group.accounts)[0]], None, log.n_items)
        share = (FREE_ACCOUNTS + log.audience - count) / np.maximum(count, 1)
        weights[own] = np.minimum(weights[own], share[events.item[own]])
    return weights if (weights < 1).any() else None


def _item_risk(log: Activity, risk: np.ndarray, groups: list[Group]) -> np.ndarray:
    """The mean risk of an item's accounts. Only the groups' targets reach 0.5."""
    mean = np.bincount(log.item, risk[log.account], log.n_items) / (log.audience + 1)
    aimed = np.zeros(log.n_items, bool)
    for group in groups:
        aimed[group.pushed] = aimed[group.buried] = True
    return np.where(aimed, 0.5 + mean / 2, 0.499 * mean).astype(np.float32)
