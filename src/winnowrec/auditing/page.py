"""The audit's report: one HTML page that loads nothing."""

from itertools import pairwise

import numpy as np
import pandas as pd
from markupsafe import Markup

from winnowrec.auditing.findings import Findings, Flags
from winnowrec.auditing.folder import file_names
from winnowrec.auditing.group_cards import group_cards
from winnowrec.auditing.listings import listings
from winnowrec.auditing.summary import Summary
from winnowrec.auditing.trial import K
from winnowrec.core import charts
from winnowrec.core.html import render
from winnowrec.data import Dataset

_BINS = 40
_BANDS = (1, 4, 10, 30, 100, 300)  # where each band of counts starts
_KIND_NAMES = {
    "chance": "Looks random",
    "bot": "Bot",
    "rate": "Too fast",
    "campaign": "Campaign",
    "lockstep": "Lockstep",
    "blocked": "Blocked",
}


def audit_page(
    data: Dataset, found: Findings, summary: Summary, frames: dict[str, pd.DataFrame]
) -> str:
    """The report as one HTML document. `frames` holds the audit's tables, by name."""
    user, item = data.interactions.user, data.interactions.item
    per_account, per_item = np.bincount(user), np.bincount(item)
    figures = [
        _histogram(f"Scores of the {name}", flags)
        for name, flags in (("interactions", found.interactions), ("ties", found.ties))
        if flags is not None and not flags.chance.not_judged
    ]
    if not found.interactions.chance.not_judged:
        figures += [
            _bands(
                "Interactions, by the account's number of items",
                per_account[user],
                found.interactions,
            ),
            _bands(
                "Interactions, by the item's number of accounts", per_item[item], found.interactions
            ),
        ]
    return render(
        "winnowrec.auditing",
        "audit.html",
        summary=summary,
        data=data,
        files=file_names(data),
        kind_names=_KIND_NAMES,
        list_length=K,
        groups=group_cards(data, found.abuse.groups),
        numbers=list(found.groups),
        listings=listings(data, found, summary, frames),
        typical={
            "account": int(np.median(per_account[per_account > 0])),
            "item": int(np.median(per_item[per_item > 0])),
            "top_share": np.sort(per_item)[-max(1, len(per_item) // 100) :].sum() / len(data),
        },
        charts=figures,
    )


def _statuses(flags: Flags) -> list[tuple[str, int, np.ndarray]]:
    return [
        ("suspect", charts.ORANGE, flags.suspect),
        ("not suspect", charts.BLUE, ~(flags.suspect | flags.unknown)),
        ("unknown, and kept", charts.GREY, flags.unknown),
    ]


def _histogram(title: str, flags: Flags) -> Markup:
    edges = np.linspace(0, 1, _BINS + 1)
    layers = [
        charts.Bars(label, style, np.histogram(flags.score[mask], edges)[0].tolist())
        for label, style, mask in _statuses(flags)
    ]
    return charts.histogram(title, "score: 0 is probably noise", edges.tolist(), layers)


def _bands(title: str, counts: np.ndarray, flags: Flags) -> Markup:
    """For each band of counts that has interactions, the share of them with each status."""
    band = np.digitize(counts, _BANDS[1:])
    names = [*(f"{low} to {high - 1}" for low, high in pairwise(_BANDS)), f"{_BANDS[-1]} or more"]
    sizes = np.bincount(band)
    filled = np.flatnonzero(sizes)
    layers = [
        charts.Bars(label, style, (np.bincount(band, mask)[filled] / sizes[filled]).tolist())
        for label, style, mask in _statuses(flags)
    ]
    return charts.bar_chart(title, "", [names[at] for at in filled], layers, ".0%")
