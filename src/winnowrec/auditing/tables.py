"""The audit's tables of interactions, ties, accounts, items and groups."""

import numpy as np
import pandas as pd

from winnowrec.auditing import reasons
from winnowrec.auditing.cleaning import Cleaning
from winnowrec.auditing.findings import KINDS, Findings, Flags
from winnowrec.data import Dataset, Fate, Ids


def interaction_table(data: Dataset, found: Findings) -> pd.DataFrame:
    """A line for each liked pair, at its first row, and for each of `Findings.rejections`."""

    def lines(row: np.ndarray, user: np.ndarray, item: np.ndarray, **rest: object) -> pd.DataFrame:
        ids = {"user": _ids(data.users, user), "item": _ids(data.items, item)}
        return pd.DataFrame({"row": row, **ids, **rest})

    rows, pairs = np.flatnonzero(data.event_rows.fate == Fate.KEPT), data.interactions
    edge, against = data.event_rows.edge[rows], found.rejections
    verdicts = _verdicts(found.interactions, reasons.interaction_reasons(data, found), edge)
    table = lines(rows + 1, pairs.user[edge], pairs.item[edge], **verdicts)
    if not len(against):
        return table
    others = lines(against.column("row"), against.user, against.item).assign(
        score=1 - found.accounts.risk[against.user],
        suspect=True,
        reason="A bad rating or other rejection, by a flagged account",
        kind=_kinds(found.accounts.kind[against.user]),
    )
    table = pd.concat([table, others]).sort_values("row", kind="stable", ignore_index=True)
    return table.astype({"reason": "category"})


def tie_table(data: Dataset, found: Findings, social: Cleaning) -> pd.DataFrame:
    """A line for each direction that the source lists, with its ends in the source's order."""
    assert data.ties is not None
    rows = np.flatnonzero(np.isin(social.fates.fate, (Fate.KEPT, Fate.REVERSE)))
    edge = social.fates.edge[rows]
    user, friend = data.ties.source[edge], data.ties.target[edge]
    turned = social.users_at(rows) == friend
    return pd.DataFrame(
        {
            "row": rows + 1,
            "user": _ids(data.users, np.where(turned, friend, user)),
            "friend": _ids(data.users, np.where(turned, user, friend)),
            **_verdicts(social.flags, reasons.tie_reasons(data, found), edge),
        }
    )


def user_table(data: Dataset, found: Findings) -> pd.DataFrame:
    """A line for each account, the riskiest first."""
    accounts, count = found.accounts, len(data.users)
    table = _counts("user", data.users, data.interactions.user, found.interactions)
    if found.ties is not None and data.ties is not None:
        ends = np.stack([data.ties.source, data.ties.target])
        table["ties"] = np.bincount(ends.ravel(), minlength=count)
        table["suspect_ties"] = np.bincount(ends[:, found.ties.suspect].ravel(), minlength=count)
    table = table.assign(
        bot_probability=accounts.bot_probability,
        suspect=accounts.flagged,
        reason=reasons.account_reasons(data, found),
        risk=accounts.risk,
        kind=_kinds(accounts.kind),
        group=_numbers(accounts.group),
        suspect_rejections=np.diff(found.rejections.indptr),
    )
    return _riskiest_first(table.assign(new=found.new) if found.earlier else table)


def item_table(data: Dataset, found: Findings) -> pd.DataFrame:
    """A line for each item, the riskiest first. `group` is the largest group that aims at it."""
    group = np.zeros(len(data.items), np.int32)
    for number, aiming in reversed(found.groups.items()):
        group[aiming.pushed] = group[aiming.buried] = number
    table = _counts("item", data.items, data.interactions.item, found.interactions).assign(
        reason=reasons.item_reasons(data, found), risk=found.item_risk, group=_numbers(group)
    )
    if (names := titles(data, np.arange(len(data.items)))) is not None:
        table["title"] = names
    table["suspect_rejections"] = np.bincount(found.rejections.item, minlength=len(table))
    return _riskiest_first(table)


def group_table(data: Dataset, found: Findings) -> pd.DataFrame:
    """A line for each group, the largest first. `|` separates the ids in a cell."""
    lines = [
        (
            number,
            group.kind,
            len(group.accounts),
            "|".join(data.users.labels[group.accounts]),
            "|".join(data.items.labels[group.pushed]),
            "|".join(data.items.labels[group.buried]),
            moment(data, group.start),
            moment(data, group.end),
            group.evidence,
        )
        for number, group in found.groups.items()
    ]
    columns = "group", "kind", "size", "accounts", "pushed", "buried", "start", "end", "evidence"
    table, new = pd.DataFrame(lines, columns=columns), found.new
    counts = [int(new[group.accounts].sum()) for group in found.groups.values()]
    return table.assign(new_accounts=counts) if found.earlier else table


def titles(data: Dataset, items: np.ndarray) -> list[str | None] | None:
    """The titles of the items at these positions, if the items table has a column of titles."""
    catalogue = data.catalogue
    if catalogue is None or catalogue.title is None:
        return None
    return catalogue.cells(
        catalogue.title, catalogue.ids.find(data.items.labels[items])
    ).to_pylist()


def moment(data: Dataset, seconds: float | None) -> str:
    """A time as text: in UTC, or as the table's own number if its times are not dates."""
    if seconds is None:
        return ""
    if not data.reading.get("dated", True):
        return f"{seconds:.15g}"
    return str(np.datetime64(int(seconds), "s")).replace("T", " ")


def _ids(ids: Ids, positions: np.ndarray) -> pd.Index | np.ndarray:
    return ids.take(positions) if ids.integer else ids.labels.take(positions)


def _kinds(kind: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(kind, pd.Index(KINDS))


def _numbers(group: np.ndarray) -> pd.arrays.IntegerArray:
    return pd.arrays.IntegerArray(group, group == 0)


def _verdicts(flags: Flags, reason: pd.Categorical, edge: np.ndarray) -> dict[str, object]:
    return {
        "score": flags.score[edge],
        "suspect": flags.suspect[edge],
        "reason": reason[edge],
        "kind": _kinds(flags.kind[edge]),
    }


def _counts(name: str, ids: Ids, owner: np.ndarray, flags: Flags) -> pd.DataFrame:
    sizes = np.bincount(owner, minlength=len(ids))
    total = np.bincount(owner, flags.score, len(ids))
    return pd.DataFrame(
        {
            name: _ids(ids, np.arange(len(ids))),
            "interactions": sizes,
            "suspects": np.bincount(owner[flags.suspect], minlength=len(ids)),
            "unknown": np.bincount(owner[flags.unknown], minlength=len(ids)),
            "score": (total / np.where(sizes > 0, sizes, np.nan)).astype(np.float32),
        }
    )


def _riskiest_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[np.lexsort([table["score"], -table["risk"]])].reset_index(drop=True)
