"""The tables that the report's script sorts and searches. Each has a limit, to bound the page."""

from typing import Any

import numpy as np
import pandas as pd

from winnowrec.auditing.findings import Findings
from winnowrec.auditing.summary import Summary
from winnowrec.data import Dataset

MAX_IDS = 50_000
"""The accounts, and the items, that the page holds: the riskiest."""
MAX_ROWS = 100_000
"""The interactions that it holds: the suspects, then those of the riskiest accounts."""
_MAX_OTHERS = 10_000  # suspect ties, and faults
_IDS = ("user", "item", "friend", "target")


def listings(
    data: Dataset, found: Findings, summary: Summary, frames: dict[str, pd.DataFrame]
) -> dict[str, Any]:
    """Each table by columns. A text is stored once, and a cell holds its position in `texts`."""
    users, items, faults = frames["users"], frames["items"], frames["faults"]
    faults = faults.assign(first_row=faults["first_row"].fillna(0))
    interactions = _interactions(data, found, frames["interactions"])
    tables = {
        "accounts": (users.head(MAX_IDS), len(users)),
        "items": (items.head(MAX_IDS), len(items)),
        "interactions": (interactions, int(frames["interactions"]["suspect"].sum())),
        "faults": (faults.head(_MAX_OTHERS), len(faults)),
    }
    if summary.ties:
        tables["ties"] = (_ties(data, frames["social"]), summary.ties.suspects)
    texts: dict[str, int] = {}
    encoded = {name: _encoded(frame, total, texts) for name, (frame, total) in tables.items()}
    return {"tables": encoded, "texts": list(texts)}


def _interactions(data: Dataset, found: Findings, table: pd.DataFrame) -> pd.DataFrame:
    user = data.users.find(table["user"])
    suspect, risk = table["suspect"], found.accounts.risk[user]
    order = np.lexsort([user, np.where(suspect, table["score"], -risk), ~suspect])
    return table.drop(columns="suspect").iloc[order[:MAX_ROWS]]


def _ties(data: Dataset, table: pd.DataFrame) -> pd.DataFrame:
    """The suspect ties, each once although the table may list both of its directions."""
    assert data.tie_rows is not None
    table = table[table["suspect"]].drop(columns="suspect")
    first = np.unique(data.tie_rows.edge[table["row"] - 1], return_index=True)[1]
    return table.iloc[first].sort_values("score", kind="stable").head(_MAX_OTHERS)


def _encoded(frame: pd.DataFrame, total: int, texts: dict[str, int]) -> dict[str, Any]:
    numbers, words = {}, {}
    unused = ["unknown", "bot_probability", "suspect", "ties", *["score"] * ("risk" in frame)]
    for name, column in frame.drop(columns=unused, errors="ignore").items():
        if name not in _IDS and pd.api.types.is_numeric_dtype(column):
            values = column.fillna(0).to_numpy()
            scaled = np.floor(1000 * values) if name in ("score", "risk") else values
            numbers[name] = scaled.astype(np.int64).tolist()
        else:  # an id goes as text, since JavaScript would round a long number
            codes, distinct = pd.factorize(column)
            places = [texts.setdefault(str(text), len(texts)) for text in (*distinct, "")]
            words[name] = np.array(places)[codes].tolist()
    return {"count": len(frame), "total": total, "numbers": numbers, "words": words}
