"""The audit's tables: rows, certain faults, and the roll-ups by user and item."""

import numpy as np
import pandas as pd

from winnowrec.auditing.reasons import counted, interaction_reasons, tie_reasons
from winnowrec.cleanness import NoiseEstimate
from winnowrec.cleanness.accounts import MIN_ACCOUNT_EDGES
from winnowrec.cleanness.scores import SUSPECT_FROM
from winnowrec.data import Dataset, Fate, Ids, RowFates

FAULTS = {Fate.DUPLICATE: "duplicate", Fate.SELF_LINK: "self-link"}
_SPANS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def interaction_table(data: Dataset, judged: NoiseEstimate) -> pd.DataFrame:
    rows = np.flatnonzero(data.event_rows.fate == Fate.KEPT)
    edge = data.event_rows.edge[rows]
    return pd.DataFrame(
        {
            "row": rows + 1,
            "user": _ids(data.users, data.interactions.user[edge]),
            "item": _ids(data.items, data.interactions.item[edge]),
            "score": judged.score[edge],
            "suspect": judged.suspect[edge],
            "reason": interaction_reasons(judged)[edge],
        }
    )


def tie_table(data: Dataset, judged: NoiseEstimate) -> pd.DataFrame:
    """A line for each direction that the source lists, with its ends in the source's order."""
    fates, ties, source = data.tie_rows, data.ties, data.source_table("social")
    assert fates is not None and ties is not None
    rows = np.flatnonzero(np.isin(fates.fate, (Fate.KEPT, Fate.REVERSE)))
    edge = fates.edge[rows]
    user, friend = ties.source[edge], ties.target[edge]
    codes, listed = pd.factorize(source.frame[source.id_columns[0]].iloc[rows])
    turned = data.users.find(listed)[codes] == friend
    return pd.DataFrame(
        {
            "row": rows + 1,
            "user": _ids(data.users, np.where(turned, friend, user)),
            "friend": _ids(data.users, np.where(turned, user, friend)),
            "score": judged.score[edge],
            "suspect": judged.suspect[edge],
            "reason": tie_reasons(judged)[edge],
        }
    )


def fault_table(data: Dataset, kind: str, fates: RowFates) -> pd.DataFrame:
    rows = np.flatnonzero(np.isin(fates.fate, list(FAULTS)))
    ends = [np.empty(0, object)] * 2
    if len(rows):
        source = data.source_table(kind)
        ends = [source.frame[name].iloc[rows].to_numpy(object) for name in source.id_columns]
    kept = np.flatnonzero(fates.fate == Fate.KEPT)
    first = np.zeros(len(kept) + 1, np.int64)  # the spare place serves the edge -1
    first[fates.edge[kept]] = kept + 1
    return pd.DataFrame(
        {
            "table": kind,
            "row": rows + 1,
            "user": ends[0],
            "target": ends[1],
            "fault": pd.Series(fates.fate[rows]).map(FAULTS).astype(str),
            "first_row": pd.arrays.IntegerArray(first[fates.edge[rows]], fates.edge[rows] < 0),
        }
    )


def user_table(data: Dataset, judged: NoiseEstimate, ties: NoiseEstimate | None) -> pd.DataFrame:
    users, count = data.interactions.user, len(data.users)
    table = _roll_up("user", data.users, users, judged)
    if ties is not None and data.ties is not None:
        ends = np.stack([data.ties.source, data.ties.target])
        table["ties"] = np.bincount(ends.ravel(), minlength=count)
        table["suspect_ties"] = np.bincount(ends[:, ties.suspect].ravel(), minlength=count)
    bot = np.zeros(count, np.float32)
    bot[users] = judged.by_bot
    few = (table["interactions"] < MIN_ACCOUNT_EDGES) | (not judged.evidence)
    reason = np.where(few, "Unknown: too little to judge the account by", "").astype(object)
    bots, starts = np.flatnonzero(bot >= SUSPECT_FROM), data.matrix.indptr
    for user in bots:
        own = slice(starts[user], starts[user + 1])
        reason[user] = f"Its {own.stop - own.start:,} items look drawn at random"
        if data.interactions.time is not None:
            reason[user] += _within(float(np.ptp(data.interactions.time[own])))
    table = table.assign(bot_probability=bot, suspect=bot >= SUSPECT_FROM, reason=reason)
    return _worst_first(table, bot * table["suspect"].to_numpy())


def item_table(data: Dataset, judged: NoiseEstimate) -> pd.DataFrame:
    return _worst_first(_roll_up("item", data.items, data.interactions.item, judged))


def _ids(ids: Ids, positions: np.ndarray) -> pd.Index | np.ndarray:
    return ids.take(positions) if ids.integer else ids.labels.take(positions)


def _roll_up(name: str, ids: Ids, owner: np.ndarray, judged: NoiseEstimate) -> pd.DataFrame:
    sizes = np.bincount(owner, minlength=len(ids))
    total = np.bincount(owner, judged.score, len(ids))
    return pd.DataFrame(
        {
            name: _ids(ids, np.arange(len(ids))),
            "interactions": sizes,
            "suspects": np.bincount(owner[judged.suspect], minlength=len(ids)),
            "unknown": np.bincount(owner[judged.unknown], minlength=len(ids)),
            "score": (total / np.where(sizes > 0, sizes, np.nan)).astype(np.float32),
        }
    )


def _worst_first(table: pd.DataFrame, *before: np.ndarray) -> pd.DataFrame:
    # Ten clean rows are added to everyone, so that 1 suspect of 1 does not outrank 40 of 50.
    share = table["suspects"] / (table["interactions"] + 10)
    order = np.lexsort([table["score"], -share, *(-key for key in before)])
    return table.iloc[order].reset_index(drop=True)


def _within(seconds: float) -> str:
    if not np.isfinite(seconds):
        return ""
    unit, size = next((span for span in _SPANS if seconds >= 2 * span[1]), _SPANS[-1])
    return f", all within {counted(max(1, int(np.ceil(seconds / size))), unit)}"
