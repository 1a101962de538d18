"""Joins the evidence of chance and of abuse into one verdict for each row and account."""

import logging
from dataclasses import dataclass

import numpy as np

from winnowrec.abuse import Abuse, Group, assess
from winnowrec.auditing.earlier import Earlier, numbered
from winnowrec.cleanness import NoiseEstimate, judge_interactions, judge_ties
from winnowrec.cleanness.events import by_best_event
from winnowrec.cleanness.scores import MIN_USER_EDGES, SUSPECT_FROM
from winnowrec.data import Dataset, Interactions, Role

log = logging.getLogger(__name__)

KINDS = ("", "chance", "bot", "rate", "campaign", "lockstep", "blocked")
"""The kinds of noise. Arrays of kinds hold positions in this tuple, so 0 means not suspect."""
CHANCE, BOT, RATE, BLOCKED = map(KINDS.index, ("chance", "bot", "rate", "blocked"))

_BELOW_FLAG = 0.499  # the highest risk of an account or item that is not suspect
_TIE_BREAK = 0.01  # the weight of the raw score, which orders rows whose probability is 0 or 1
_PRIOR_ROWS = 10  # clean rows added to each count, so that 1 suspect of 1 ranks below 40 of 50


@dataclass(frozen=True, eq=False)
class Flags:
    """The verdict on each interaction, or on each tie."""

    score: np.ndarray
    """From 0 to 1. Low means probably noise, of any kind."""
    kind: np.ndarray
    chance: NoiseEstimate
    """The evidence of chance alone."""

    @property
    def suspect(self) -> np.ndarray:
        return self.kind > 0

    def dropped(self, with_chance: bool) -> np.ndarray:
        """What cleaning removes. Looking random is enough only where the trial showed harm."""
        return self.suspect if with_chance else self.kind > CHANCE

    @property
    def unknown(self) -> np.ndarray:
        return self.chance.unknown & ~self.suspect


@dataclass(frozen=True, eq=False)
class Accounts:
    """The verdict on each account."""

    kind: np.ndarray
    risk: np.ndarray
    """At least 0.5 exactly where the account is flagged."""
    bot_probability: np.ndarray
    group: np.ndarray
    """The number of the account's group, from 1, or 0."""
    trusted: np.ndarray

    @property
    def flagged(self) -> np.ndarray:
        return self.kind > 0

    @property
    def broad(self) -> np.ndarray:
        """Marks the accounts that show no taste, so that none of their rows can be singled out."""
        return self.bot_probability >= SUSPECT_FROM


@dataclass(frozen=True, eq=False)
class Findings:
    """Everything that the audit decided, by position in the data set."""

    interactions: Flags
    ties: Flags | None
    accounts: Accounts
    item_risk: np.ndarray
    abuse: Abuse
    rejections: Interactions
    """The flagged accounts' bad ratings and other rejections, with which they may bury an item."""
    capped: np.ndarray
    """For each item, how many of its events count for less in a fit."""
    groups: dict[int, Group]
    """By their numbers, the largest first."""
    earlier: Earlier | None

    @property
    def new(self) -> np.ndarray:
        """Marks the flagged accounts that were not flagged earlier, nor blocked by the user."""
        known = self.accounts.kind == BLOCKED
        return self.accounts.flagged & ~(known | self.earlier.flagged if self.earlier else known)


def find(
    data: Dataset,
    trusted: np.ndarray,
    blocked: np.ndarray,
    hidden: np.ndarray,
    seed: int,
    earlier: Earlier | None,
) -> Findings:
    """Judge every row and account. The `hidden` interactions vouch for no other row."""
    pairs = data.interactions
    log.info("Looking for accounts that act together")
    abuse = assess(data.events, data.social, trusted)
    log.info("Scoring the interactions")
    chance = judge_interactions(data.matrix, data.social, seed=seed, hidden=hidden)
    chance = by_best_event(chance, data.events, data.social, hidden, seed)
    groups = numbered(abuse.groups, earlier)
    accounts = _accounts(pairs.user, chance, abuse, groups, trusted, blocked)
    interactions = _interactions(pairs.user, chance, accounts, abuse)
    ties = None
    if data.ties is not None:
        log.info("Scoring the ties")
        graph = data.ties.matrix(len(data.users), len(data.users))
        of_ties = judge_ties(graph, pairs.select(~hidden).matrix, seed=seed)
        ties = _ties(data.ties.source, data.ties.target, of_ties, accounts)
    by_noise = _suspect_share(pairs.item, interactions.suspect, len(data.items))
    events, item_risk = data.events, np.maximum(abuse.item_risk, by_noise)
    against = events.select(accounts.flagged[events.user] & (events.role == Role.REJECTED))
    capped = np.bincount(
        events.item[events.weighted(abuse.weights).weight < 1], None, events.n_items
    )
    return Findings(
        interactions, ties, accounts, item_risk, abuse, against, capped, groups, earlier
    )


def _accounts(
    user: np.ndarray,
    chance: NoiseEstimate,
    abuse: Abuse,
    groups: dict[int, Group],
    trusted: np.ndarray,
    blocked: np.ndarray,
) -> Accounts:
    bot, group = np.zeros(len(trusted), np.float32), np.zeros(len(trusted), np.int32)
    bot[user] = chance.by_bot
    is_bot = (bot >= SUSPECT_FROM) & abuse.hurried  # a person can have a broad taste too
    kind = np.select([is_bot, abuse.flagged], [BOT, RATE]).astype(np.int8)
    for number, found in groups.items():
        kind[found.accounts], group[found.accounts] = KINDS.index(found.kind), number
    doubt = np.maximum(_BELOW_FLAG * bot, _suspect_share(user, chance.suspect, len(trusted)))
    risk = np.maximum(abuse.account_risk, np.where(is_bot, bot, doubt * ~trusted))
    kind[blocked], risk[blocked] = BLOCKED, 1
    return Accounts(kind, risk, bot, group, trusted)


def _interactions(
    user: np.ndarray, chance: NoiseEstimate, accounts: Accounts, abuse: Abuse
) -> Flags:
    """A row is genuine if it is no random pick and its account is genuine."""
    genuine, trusted = _not_chance(chance), accounts.trusted[user]
    # A newcomer's few rows say nothing about each other, so they get the table's average.
    genuine[np.bincount(user)[user] <= MIN_USER_EDGES] = genuine.mean()
    genuine[trusted] = 1
    kind = accounts.kind[user]
    kind[(kind == 0) & chance.suspect & ~trusted & ~accounts.broad[user]] = CHANCE
    genuine[kind == BLOCKED] = 0
    return Flags(genuine * (1 - abuse.pair_risk), kind, chance)


def _ties(
    source: np.ndarray, target: np.ndarray, chance: NoiseEstimate, accounts: Accounts
) -> Flags:
    """A tie is suspect if it looks random, or if either of its accounts is flagged."""
    genuine, trusted = _not_chance(chance), accounts.trusted[source] | accounts.trusted[target]
    genuine[trusted] = 1
    kind = np.maximum(accounts.kind[source], accounts.kind[target])
    risk = np.maximum(accounts.risk[source], accounts.risk[target]) * (kind > 0)
    kind[(kind == 0) & chance.suspect & ~trusted] = CHANCE
    return Flags(genuine * (1 - risk), kind, chance)


def _not_chance(chance: NoiseEstimate) -> np.ndarray:
    """The probability that each edge is no random pair. 0.5 in a table that was not judged."""
    if chance.not_judged:
        return np.full(len(chance.score), 0.5, np.float32)
    return ((1 - _TIE_BREAK) * (1 - chance.noise) + _TIE_BREAK * chance.score).astype(np.float32)


def _suspect_share(owner: np.ndarray, suspect: np.ndarray, count: int) -> np.ndarray:
    """A risk below the flag, from the share of each owner's rows that is suspect."""
    share = np.bincount(owner, suspect, count) / (np.bincount(owner, minlength=count) + _PRIOR_ROWS)
    return (_BELOW_FLAG * share).astype(np.float32)
