"""The audit's page. Its size is bounded: only the worst rows of each table are listed."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from winnowrec.auditing import Audit
from winnowrec.cleanness import NoiseEstimate
from winnowrec.core.html import render

_MAX_ROWS = 500
_BINS = 40
_BANDS = (1, 4, 10, 30, 100, 300)  # where each band of degrees starts


def audit_page(audit: Audit) -> str:
    """The report as one HTML document that loads nothing."""
    data, judged, ties = audit.data, audit.of_interactions, audit.of_ties
    edges, users, items = data.interactions, audit.users, audit.items
    per_user, per_item = np.bincount(edges.user), np.bincount(edges.item)
    busiest = np.sort(per_item)[-max(1, len(per_item) // 100) :]
    return render(
        "winnowrec.auditing",
        "audit.html",
        summary=audit.summary,
        data=data,
        health={
            "median_per_user": np.median(per_user[per_user > 0]),
            "median_per_item": np.median(per_item),
            "top_items": len(busiest),
            "top_share": busiest.sum() / len(data),
        },
        histogram=_histogram(judged),
        tie_histogram=None if ties is None else _histogram(ties),
        user_bands=_bands(per_user[edges.user], judged),
        item_bands=_bands(per_item[edges.item], judged),
        interactions=_worst(audit.interactions),
        ties=None if audit.social is None else _worst(audit.social),
        users=_listing(users[users["suspects"] > 0]),
        items=_listing(items[items["suspects"] > 0]),
        faults=_listing(audit.faults.assign(first_row=audit.faults["first_row"].fillna(0))),
    )


def _statuses(judged: NoiseEstimate) -> dict[str, np.ndarray]:
    suspect = judged.suspect
    return {"suspect": suspect, "fits": ~(suspect | judged.unknown), "unknown": judged.unknown}


def _histogram(judged: NoiseEstimate) -> list[dict[str, int]]:
    """For each bin of scores, its edges by status."""
    bins = np.minimum((judged.score * _BINS).astype(np.int8), _BINS - 1)
    counts = {
        name: np.bincount(bins[on], minlength=_BINS) for name, on in _statuses(judged).items()
    }
    return pd.DataFrame(counts).to_dict("records")


def _bands(degree: np.ndarray, judged: NoiseEstimate) -> list[dict[str, Any]]:
    """For each band of degrees that has edges, the share of them that have each status."""
    band, statuses = np.digitize(degree, _BANDS[1:]), _statuses(judged)
    labels = [f"{low} to {high - 1}" for low, high in pairwise(_BANDS)]
    return [
        {"label": label} | {name: on[band == n].mean() for name, on in statuses.items()}
        for n, label in enumerate([*labels, f"{_BANDS[-1]} or more"])
        if (band == n).any()
    ]


def _worst(table: pd.DataFrame) -> dict[str, Any]:
    return _listing(table[table["suspect"]].sort_values("score", kind="stable"))


def _listing(table: pd.DataFrame) -> dict[str, Any]:
    return {"rows": table.head(_MAX_ROWS).to_dict("records"), "total": len(table)}
