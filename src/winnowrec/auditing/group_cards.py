"""What the report shows of each group: its items, its accounts and a picture of its timeline."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from winnowrec.abuse import Group
from winnowrec.auditing.tables import moment, titles
from winnowrec.core import charts
from winnowrec.data import Dataset

_MAX_GROUPS, _MAX_ITEMS, _MAX_ACCOUNTS = 30, 5, 6  # the rest are in groups.csv
_BINS, _DAY = 60, 86_400


@dataclass(frozen=True)
class Target:
    """An item that a group pushes or buries."""

    id: str
    title: str | None
    buried: bool
    own: int
    """The group's accounts that have a row on the item."""
    audience: int
    """All the accounts that have one."""


@dataclass(frozen=True)
class GroupCard:
    group: Group
    accounts: list[str]
    targets: list[Target]
    period: str
    chart: Markup


def group_cards(data: Dataset, groups: list[Group]) -> list[GroupCard]:
    """A card for each of the largest groups."""
    return [_card(data, group) for group in groups[:_MAX_GROUPS]]


def _card(data: Dataset, group: Group) -> GroupCard:
    events, aimed = data.events, np.concatenate([group.pushed, group.buried])
    own, on_target = np.isin(events.user, group.accounts), np.isin(events.item, aimed)
    first = events.first_of_pair & on_target
    by_group, by_all = (
        np.bincount(events.item[mask], minlength=events.n_items) for mask in (first & own, first)
    )
    shown = aimed[np.argsort(-by_group[aimed], kind="stable")[:_MAX_ITEMS]]
    targets = [
        Target(data.items.labels[item], title, item in group.buried, by_group[item], by_all[item])
        for item, title in zip(shown, titles(data, shown) or [None] * len(shown), strict=True)
    ]
    chart = Markup()
    if group.start is not None and len(aimed):
        title = "Rows on its item over time" if len(aimed) == 1 else "Rows on its items over time"
        chart = _timeline(title, data, own & on_target, ~own & on_target)
    elif group.start is not None:
        chart = _timeline("Its rows over time", data, own, np.zeros_like(own))
    elif targets:
        chart = _audiences(targets)
    accounts = data.users.labels[group.accounts[:_MAX_ACCOUNTS]].tolist()
    return GroupCard(group, accounts, targets, _period(data, group), chart)


def _period(data: Dataset, group: Group) -> str:
    start, end = (moment(data, time).partition(" ")[0] for time in (group.start, group.end))
    return start if start == end else f"{start} to {end}"


def _timeline(title: str, data: Dataset, own: np.ndarray, others: np.ndarray) -> Markup:
    """The group's events on top of everyone else's, across the whole log."""
    time = data.events.column("time")
    first, last = np.nanmin(time), np.nanmax(time)
    edges = np.linspace(first, max(last, first + 1), _BINS + 1)
    layers = [
        charts.Bars(label, style, np.histogram(time[mask], edges)[0].tolist())
        for label, style, mask in (
            ("everyone else", charts.BLUE, others),
            ("this group", charts.ORANGE, own),
        )
        if mask.any()
    ]
    length = 10 if last - first >= 4 * _DAY else 16  # a short log needs the time of day
    marks = {at: moment(data, round(at))[:length] for at in edges[[6, _BINS // 2, -7]].tolist()}
    return charts.histogram(title, "", edges.tolist(), layers, marks)


def _audiences(targets: list[Target]) -> Markup:
    layers = [
        charts.Bars("everyone else", charts.BLUE, [t.audience - t.own for t in targets]),
        charts.Bars("this group", charts.ORANGE, [t.own for t in targets]),
    ]
    labels = [target.title or target.id for target in targets]
    return charts.bar_chart("Who has its items (the data has no times)", "accounts", labels, layers)
