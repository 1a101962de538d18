"""Running every detector on a log, and joining what they find."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from winnowrec.abuse.activity import Activity
from winnowrec.abuse.campaigns import campaigns
from winnowrec.abuse.overlap import overlap
from winnowrec.abuse.praise import lockstep, variety
from winnowrec.abuse.rates import rates
from winnowrec.abuse.result import Abuse, Group
from winnowrec.abuse.rings import Circles, rings
from winnowrec.abuse.risk import signs
from winnowrec.abuse.traits import traits
from winnowrec.core.sparse import grown
from winnowrec.data.interactions import Interactions

_BASE_ODDS, _DOUBT_ODDS = -1, 3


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
        trusted: Accounts that are never flagged and get no risk, as positions or as a mask.

    Returns:
        Risks, flags and groups, all by position among the data set's users and items.

    Example:
        >>> data = inject_noise(Dataset(synthetic().events), "push-popular", 0.02, seed=0).data
        >>> found = assess(data.events, data.social)
        >>> [(len(group.accounts), len(group.pushed)) for group in found.groups]
        [(30, 1)]
    """
    log = Activity(events)
    if not len(log):
        risks = np.zeros(log.n_accounts, np.float32), np.zeros(log.n_items, np.float32)
        return Abuse(*risks, np.zeros(0, np.float32), risks[0] > 0, [], lambda _: "")
    judged = np.ones(log.n_accounts, bool)
    if trusted is not None and len(trusted):
        judged[np.asarray(trusted)] = False
    alike, varies, speed = overlap(log), variety(log), rates(log)
    circles = None if social is None else Circles(grown(social, (log.n_accounts, log.n_accounts)))

    runs = campaigns(log, traits(log, alike, None if circles is None else circles.ties), judged)
    doubts = [group for group in runs if _is_merely_new(log, group)]
    groups = [group for group in runs if group not in doubts]
    groups += lockstep(log, varies, alike, judged & (_places(log, groups) < 0))
    if circles is not None:
        groups += rings(log, circles, judged & (_places(log, groups) < 0))
    groups.sort(key=lambda group: -len(group.accounts))
    flagged = judged & ((_places(log, groups) >= 0) | speed.inhuman)

    found = signs(log, alike, varies, speed, circles)
    odds = _BASE_ODDS + _DOUBT_ODDS * (_places(log, doubts) >= 0)
    chance = expit(odds + sum(sign.odds for sign in found))
    risk = (judged * np.where(flagged, 0.9 + chance / 10, 0.499 * chance)).astype(np.float32)

    suspected = doubts + groups
    place = _places(log, suspected)

    def evidence(account: int) -> str:
        own = [suspected[place[account]].evidence] if place[account] >= 0 else []
        return " ".join(own + [sign.words(account) for sign in found if sign.notable[account]])

    pair_risk = risk[log.account[log.liked]]
    return Abuse(risk, _item_risk(log, risk, groups), pair_risk, flagged, groups, evidence)


def _places(log: Activity, groups: list[Group]) -> np.ndarray:
    """The position of each account's group, or -1."""
    place = np.full(log.n_accounts, -1)
    for at, group in enumerate(groups):
        place[group.accounts] = at
    return place


def _is_merely_new(log: Activity, group: Group) -> bool:
    """Whether most accounts did nothing but give one item a rating that is not extreme.

    All that is then known is that they are new and care for something rare, which is no abuse.
    """
    bare = group.accounts[log.rows[group.accounts] == 1]
    if log.rating is None or len(bare) < len(group.accounts) * 2 / 3:
        return False
    rating = log.rating[log.indptr[bare]]
    return bool(np.mean((rating > 0) & (rating < 1)) > 0.9)


def _item_risk(log: Activity, risk: np.ndarray, groups: list[Group]) -> np.ndarray:
    """The mean risk of an item's accounts. Only the groups' targets reach 0.5."""
    mean = np.bincount(log.item, risk[log.account], log.n_items) / (log.audience + 1)
    aimed = np.zeros(log.n_items, bool)
    for group in groups:
        aimed[group.pushed] = aimed[group.buried] = True
    return np.where(aimed, 0.5 + mean / 2, 0.499 * mean).astype(np.float32)
