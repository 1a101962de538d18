"""The evidence on each row, account and item, in plain words."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from winnowrec.abuse.arrays import per_row
from winnowrec.abuse.wording import counted, duration
from winnowrec.auditing.findings import BLOCKED, BOT, CHANCE, RATE, Findings, Flags
from winnowrec.cleanness.paths import two_hops
from winnowrec.cleanness.scores import MIN_USER_EDGES
from winnowrec.core.sparse import row_counts
from winnowrec.data import Dataset

_NOT_JUDGED = "Unknown: the table is too small, or has too little pattern, to judge by"
_WEAK = "Fits weakly, but not so badly as to be suspect"
_FITS = 0.7  # the score from which a row fits well
_BOT = "looks like a bot: it took items at random, in one hurried sitting"
_RATE = "acts faster than a person can"
_RARE_SHARE = 0.1  # the items called rare make up at most this share of the interactions
_MAX_COUNTED = 512  # what two lists share is not counted for a longer list


def interaction_reasons(data: Dataset, found: Findings) -> pd.Categorical:
    """A sentence for each interaction."""
    flags, user, item = found.interactions, data.interactions.user, data.interactions.item
    items, users = np.bincount(user)[user] - 1, np.bincount(item)[item] - 1
    random = flags.kind == CHANCE
    lonely = np.zeros(random.sum(), np.int64)
    if data.social is not None:
        with_item = _in_common(data.social, data.matrix.T.tocsr(), user[random], item[random])
        lonely = row_counts(data.social)[user[random]] * (with_item == 0)
    rare = users[random] * (users[random] < np.quantile(users, _RARE_SHARE))

    def misfit(items: int, few_users: int, friends: int) -> str:
        text = f"Fits the user's {items:,} other items no better than a random pick"
        if few_users:
            text += f"; the item is rare ({few_users:,} other users)"
        if friends:
            text += f"; no friend has it ({counted(friends, 'friend')})"
        return text

    reasons = _Sentences(len(user))
    reasons.describe(random, misfit, items[random], rare, lonely)
    reasons.of_accounts("The account", flags, found.accounts.group[user])
    return reasons.otherwise(
        (found.accounts.trusted[user], "The account is trusted"),
        (np.array(bool(flags.chance.not_judged)), _NOT_JUDGED),
        (found.accounts.broad[user], "The user's taste is too broad to judge by"),
        (items < MIN_USER_EDGES, "Unknown: the user has too few other items"),
        (flags.unknown, "Unknown: the item has too few other users"),
        (flags.score >= _FITS, "Fits the user's other items"),
    )


def tie_reasons(data: Dataset, found: Findings) -> pd.Categorical:
    """A sentence for each tie."""
    flags, ties, social, accounts = found.ties, data.ties, data.social, found.accounts
    assert flags is not None and ties is not None and social is not None
    random, mutual = flags.kind == CHANCE, csr_array(social.maximum(social.T))
    ends = ties.source[random], ties.target[random]

    def misfit(friends: int, items: int) -> str:
        shared = [counted(n, noun) for n, noun in ((friends, "friend"), (items, "item")) if n >= 0]
        return "No closer than two strangers" + bool(shared) * f": {' and '.join(shared)} in common"

    reasons = _Sentences(len(ties))
    reasons.describe(random, misfit, *(_in_common(g, g, *ends) for g in (mutual, data.matrix)))
    group = np.maximum(accounts.group[ties.source], accounts.group[ties.target])
    reasons.of_accounts("One of its accounts", flags, group)
    return reasons.otherwise(
        (
            accounts.trusted[ties.source] | accounts.trusted[ties.target],
            "One of its accounts is trusted",
        ),
        (np.array(bool(flags.chance.not_judged)), _NOT_JUDGED),
        (flags.unknown, "Unknown: one of the two has too few other friends and items"),
        (flags.score >= _FITS, "Fits their other friends and items"),
    )


def account_reasons(data: Dataset, found: Findings) -> list[str]:
    """What stands out about each account, or else that nothing does."""
    accounts, pairs, flags = found.accounts, data.interactions, found.interactions
    sizes, events, broad = np.diff(pairs.indptr).tolist(), data.events, accounts.broad
    first, last = (per_row(events.column("time"), events.indptr, how) for how in (np.fmin, np.fmax))
    random, unknown = (
        np.bincount(pairs.user[mask], minlength=len(sizes)).tolist()
        for mask in (flags.kind == CHANCE, flags.unknown)
    )

    def reason(account: int) -> str:
        size, evidence = sizes[account], found.abuse.evidence(account)
        if accounts.trusted[account]:
            return "It is on your list of trusted accounts."
        if accounts.kind[account] == BLOCKED:
            return "It is on your list of blocked accounts."
        if accounts.group[account]:
            return f"In group {accounts.group[account]}. {evidence}"
        if accounts.kind[account] == BOT:
            span = duration(last[account] - first[account])
            return f"Its {size:,} items look drawn at random, all within {span}."
        if accounts.kind[account] == RATE:
            return evidence
        if random[account]:
            verb = "looks like a random pick" if random[account] == 1 else "look like random picks"
            own = f"Of its {size:,} interactions, {random[account]:,} {verb}."
        elif broad[account]:
            own = f"Its {size:,} items show no one taste, which alone is no sign of abuse."
        elif unknown[account] == size:
            own = "Unknown: too little to judge its taste by."
        else:
            own = f"None of its {size:,} interactions is suspect."
        return f"{own} {evidence}".rstrip()

    return [reason(account) for account in range(len(sizes))]


def item_reasons(data: Dataset, found: Findings) -> list[str]:
    """Which groups aim at each item, and how much of its audience is flagged."""
    liked, flags = data.interactions.item, found.interactions
    counts = (
        np.bincount(liked[mask], minlength=len(data.items)).tolist()
        for mask in (slice(None), flags.kind > CHANCE, flags.kind == CHANCE)
    )

    def audience(size: int, flagged: int, random: int, rejections: int, capped: int) -> str:
        found = [f"{flagged:,} from flagged accounts"] * bool(flagged)
        found += [f"{random:,} like a random pick"] * bool(random)
        text = counted(size, "interaction")
        text += f": {', '.join(found) or 'none suspect'}." if found or not rejections else "."
        text += bool(rejections) * f" Flagged accounts gave it {counted(rejections, 'rejection')}."
        return text + bool(capped) * f" A fit caps {counted(capped, 'event')}, as part of a burst."

    rejections = np.bincount(found.rejections.item, minlength=len(data.items))
    reasons = [*map(audience, *counts, rejections.tolist(), found.capped.tolist())]
    for number, group in reversed(found.groups.items()):
        for verb, items in (("Pushed", group.pushed), ("Buried", group.buried)):
            for item in items:
                reasons[item] = f"{verb} by group {number}. {reasons[item]}"
    return reasons


def _in_common(
    left: csr_array, right: csr_array, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """How many columns `left[row]` and `right[column]` share, or -1 if the first is too long."""
    result, short = np.full(len(rows), -1), row_counts(left)[rows] <= _MAX_COUNTED
    result[short] = two_hops(left, right, rows[short], columns[short])[0]
    return result


class _Sentences:
    """One sentence for each edge. Each distinct sentence is built, and stored, once."""

    def __init__(self, count: int) -> None:
        self.codes = np.full(count, -1, np.int32)
        self.texts: dict[str, int] = {}

    def _code(self, text: str) -> int:
        return self.texts.setdefault(text, len(self.texts))

    def describe(self, mask: np.ndarray, words: Callable[..., str], *counts: np.ndarray) -> None:
        """Give the edges in `mask` the `words` for their counts."""
        distinct, which = np.unique(np.stack(counts, 1), axis=0, return_inverse=True)
        codes = np.array([self._code(words(*values)) for values in distinct.tolist()], np.int32)
        self.codes[mask] = codes[which.ravel()]

    def of_accounts(self, subject: str, flags: Flags, group: np.ndarray) -> None:
        """Describe the edges that are suspect because an account is flagged."""
        self.codes[flags.kind == BOT] = self._code(f"{subject} {_BOT}")
        self.codes[flags.kind == RATE] = self._code(f"{subject} {_RATE}")
        self.describe(group > 0, f"{subject} is in group {{}}".format, group[group > 0])
        self.codes[flags.kind == BLOCKED] = self._code(f"{subject} is blocked")

    def otherwise(self, *cases: tuple[np.ndarray, str]) -> pd.Categorical:
        """Give each remaining edge the text of its first true case."""
        for mask, text in (*cases, (np.array(True), _WEAK)):
            self.codes[mask & (self.codes < 0)] = self._code(text)
        return pd.Categorical.from_codes(self.codes, pd.Index(list(self.texts)))
