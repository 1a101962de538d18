"""Made-up tables with long tails, communities and known noise."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from winnowrec.core.errors import SettingsError
from winnowrec.core.sparse import key_pairs, pair_keys
from winnowrec.data.datasets.communities import TASTES, Communities, Drift
from winnowrec.data.datasets.noise import BURST_SECONDS
from winnowrec.data.datasets.products import made_up_catalogue
from winnowrec.data.datasets.sampling import distinct, new_pairs
from winnowrec.data.io.limits import check_limit
from winnowrec.data.splits import generator

_START, _YEAR = 1_704_067_200, 365 * 86_400  # times fall in 2024
_BOT_SHARE = 0.15  # of the fake interactions


class _Tables(NamedTuple):
    events: pd.DataFrame
    social: pd.DataFrame
    fake_events: np.ndarray
    fake_ties: np.ndarray
    stray_events: np.ndarray
    stray_ties: np.ndarray


class Synthetic(_Tables):
    """Made-up tables, and which of their rows are fake.

    Attributes:
        events: `user`, `item` and `timestamp`, in order of time.
        social: `user` and `friend`.
        items: `item`, `title`, `category`, `brand`, `price` and `available`.
        fake_events: For each row of `events`, whether it is fake.
        fake_ties: The same for `social`.
        stray_events: Real rows that followed popularity to an item outside their user's tastes.
        stray_ties: Real ties between people of whom neither belongs to a community of the other.
    """

    _catalogue: Callable[[], pd.DataFrame]

    @cached_property
    def items(self) -> pd.DataFrame:
        return self._catalogue()


def synthetic(
    users: int = 1500,
    items: int = 1200,
    interactions: int = 30_000,
    ties: int = 9000,
    noise: float = 0.1,
    seed: int = 0,
    *,
    drift: bool = False,
) -> Synthetic:
    """Generate a year of events, a social table and a catalogue, with known noise.

    Each user mixes three communities of items, and befriends people of those communities. Fake
    rows ignore taste; some of the fake interactions come from a few bots, in bursts.

    Args:
        users: The number of users.
        items: The number of items.
        interactions: The exact number of distinct pairs of a user and an item.
        ties: The exact number of mutual ties.
        noise: The share of the interactions, and of the ties, that is fake.
        seed: The same seed gives the same tables.
        drift: Let items be released and fade, users join, and tastes change. Without it, the
            times of real rows are random.

    Returns:
        The tables, and masks of their fake rows.

    Example:
        ```python
        made = synthetic(drift=True)
        data = Dataset(made.events, made.social, items=made.items)
        ```
    """
    if min(users, items) < 2 or interactions < 1 or ties < 0 or not 0 <= noise < 1:
        raise SettingsError(
            "Synthetic data needs 2 users, 2 items, an interaction, and noise from 0 to below 1."
        )
    if interactions > users * items // 2 or ties > users * (users - 1) // 4:
        raise SettingsError("That would fill over half of all pairs. Ask for more users or items.")
    check_limit("Synthetic data", "rows", max(users, items, interactions, ties))
    rng = generator(seed, "synthetic")
    fakes, fake_ties = round(noise * interactions), round(noise * ties)
    burst = min(3 * interactions // users + 10, items // 2)
    bots = min(int(_BOT_SHARE * fakes) // burst, users // 50)
    people = users - bots
    count = min(max(4, round(people**0.5 / 2.5)), people, items)

    activity = rng.lognormal(0, 0.9, people)
    crowd = Communities(activity**0.7, count, rng)
    appeal = rng.lognormal(0, 1.2, items)
    shelves = Communities(appeal, count, rng)
    # The second taste is a neighbouring community, so that communities overlap as genres do.
    near = (crowd.of + rng.choice([-1, 1], people)) % count
    tastes = np.stack([crowd.of, near, rng.integers(count, size=people), np.full(people, count)], 1)
    year = Drift(appeal, tastes, count, rng) if drift else None
    if year:
        activity = activity * np.sqrt(year.presence)

    def active(total: int, least: int = 0) -> np.ndarray:
        least = min(least, total // people)
        counts = least + rng.multinomial(total - least * people, activity / activity.sum())
        return np.repeat(np.arange(people, dtype=np.int32), counts)

    def add(sources: np.ndarray, draw: Callable, taken: np.ndarray, social: bool) -> np.ndarray:
        pools = np.arange(users), np.arange(users if social else items)
        keys = new_pairs(sources, draw, taken, pools, rng, mutual=social)
        assert keys is not None  # at most half of the pairs are asked for
        return keys

    nothing = np.empty(0, np.int64)
    choose = year.draw if year else partial(shelves.draw, tastes)
    real = add(active(interactions - fakes, 3), choose, nothing, False)
    fakers = np.append(active(fakes - bots * burst), np.repeat(np.arange(people, users), burst))
    fake = add(fakers, lambda u: rng.integers(items, size=len(u)), real, False)
    user, item = key_pairs(np.concatenate([real, fake]))
    time = rng.integers(_YEAR, size=interactions)
    by_bot = user >= people
    if year:
        is_real = np.flatnonzero(~by_bot) < len(real)
        time[~by_bot] = _YEAR * year.when(user[~by_bot], item[~by_bot], is_real)
    start = rng.integers(_YEAR - BURST_SECONDS, size=bots)
    time[by_bot] = start[user[by_bot] - people] + time[by_bot] % BURST_SECONDS
    order = np.argsort(time * interactions + np.arange(interactions))
    user_names, item_names = _names("user", users, rng), _names("item", items, rng)
    events = pa.table(
        {
            "user": user_names.take(user[order]),
            "item": item_names.take(item[order]),
            "timestamp": _START + time[order],
        }
    )

    selves = pair_keys(np.arange(users), np.arange(users))
    friendly = rng.choice(crowd.urn, ties - fake_ties)
    true = add(friendly, lambda u: crowd.draw(tastes, u), selves, True)
    taken = distinct(np.concatenate([selves, true]))
    strangers = rng.integers(users, size=fake_ties)
    false = add(strangers, lambda u: rng.integers(users, size=len(u)), taken, True)
    shuffle = rng.permutation(ties)
    ends = rng.permuted(np.stack(key_pairs(np.concatenate([true, false])[shuffle])), axis=0)
    social = pa.table({"user": user_names.take(ends[0]), "friend": user_names.take(ends[1])})

    def foreign(who: np.ndarray, community: np.ndarray) -> np.ndarray:
        return np.all([tastes[who, taste] != community for taste in range(len(TASTES))], axis=0)

    stray_events, stray_ties = np.zeros(interactions, bool), np.zeros(ties, bool)
    # In a crowded table a real row can fall to a bot, which has no tastes of its own.
    owner, one, other = (np.minimum(who, people - 1) for who in (user, *key_pairs(true)))
    stray_events[: len(real)] = foreign(owner, shelves.of[item])[: len(real)]
    stray_ties[: len(true)] = foreign(one, crowd.of[other]) & foreign(other, crowd.of[one])
    made = Synthetic(
        *(events.to_pandas(), social.to_pandas()),
        *(order >= len(real), shuffle >= len(true)),
        *(stray_events[order], stray_ties[shuffle]),
    )
    made._catalogue = partial(made_up_catalogue, item_names, shelves.of, generator(seed, "items"))
    return made


def _names(prefix: str, count: int, rng: np.random.Generator) -> pa.Array:
    """Shuffled, so that an id tells nothing of community or of being a bot."""
    width = max(4, len(str(count)))
    return pa.array([f"{prefix}-{n:0{width}}" for n in (rng.permutation(count) + 1).tolist()])
