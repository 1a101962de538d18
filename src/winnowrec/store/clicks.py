"""What became of the served lists: clicks by model and place, and the result of a trial."""

from typing import Any

import numpy as np
import sqlalchemy as sa
from scipy.special import stdtrit

from winnowrec.store.log import Store
from winnowrec.store.schema import EVENTS, LISTS

FEWEST_USERS = 20  # on each side of a trial, for an interval

# A view and then a purchase of one entry of a list are one click.
_CLICKS = (
    sa.select(EVENTS.c.list, sa.func.max(EVENTS.c.place).label("place"))
    .where(EVENTS.c.list.is_not(None))
    .group_by(EVENTS.c.list, EVENTS.c.item)
    .subquery()
)


def _counts(store: Store, *by: Any, where: Any = True) -> tuple[dict, dict]:
    """The lists for each value of some columns, and their clicks for each place."""
    count, place = sa.func.count(), _CLICKS.c.place
    lists = sa.select(*by, count).where(where).group_by(*by)
    clicks = sa.select(*by, place, count).join_from(LISTS, _CLICKS, _CLICKS.c.list == LISTS.c.id)
    places: dict[tuple, dict] = {}
    with store.database.transaction() as connection:
        for *key, at, number in connection.execute(clicks.where(where).group_by(*by, place)):
            places.setdefault(tuple(key), {})[at] = number
        return {tuple(key): number for *key, number in connection.execute(lists)}, places


def by_model(store: Store) -> list[dict[str, Any]]:
    """For each version of a model and each route: its lists, their clicks, and those by place."""
    lists, clicks = _counts(store, LISTS.c.model, LISTS.c.route)
    found = []
    for (model, route), count in sorted(lists.items()):
        own = clicks.get((model, route), {})
        places = {place: own[place] for place in sorted(filter(None, own))}
        found.append(
            {"model": model, "route": route, "lists": count, "clicks": sum(own.values())}
            | {"places": places}
        )
    return found


def of_trial(store: Store, name: str) -> dict[str, Any]:
    lists, clicks = _counts(store, LISTS.c.tried, LISTS.c.user, where=LISTS.c.trial == name)
    rows = [(key[0], count, sum(clicks.get(key, {}).values())) for key, count in lists.items()]
    table = np.array(rows, float).reshape(-1, 3)
    return {"name": name} | compared(*(table[table[:, 0] == side, 1:] for side in (0, 1)))


def compared(main: np.ndarray, trial: np.ndarray) -> dict[str, Any]:
    """The trial's clicks per list less the main model's, with a 95% interval.

    Each side has a row for each user: their lists and their clicks. Users were split, not lists,
    so the error of a side's ratio comes from the spread between its users, by the delta method.
    """
    found: dict[str, Any] = dict.fromkeys(("main", "trial", "difference", "low", "high"))
    variance = 0.0
    for name, side in (("main", main), ("trial", trial)):
        lists, clicks = map(int, side.sum(axis=0))
        rate, users = clicks / max(1, lists), len(side)
        found[name] = {"users": users, "lists": lists, "clicks": clicks, "clicks_per_list": rate}
        residuals = (side[:, 1] - rate * side[:, 0]) / max(1, lists)
        variance += float(residuals @ residuals) * users / max(1, users - 1)
    if fewest := min(len(main), len(trial)):
        lead = found["trial"]["clicks_per_list"] - found["main"]["clicks_per_list"]
        found["difference"] = lead
        if fewest >= FEWEST_USERS and found["main"]["clicks"] + found["trial"]["clicks"]:
            margin = float(stdtrit(fewest - 1, 0.975)) * variance**0.5
            found |= {"low": lead - margin, "high": lead + margin}
    return found
