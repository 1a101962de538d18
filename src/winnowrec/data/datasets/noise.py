"""Adding known fake edges to a data set, to measure what they cost and whether they are found."""

import math
from collections.abc import Iterable, Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from winnowrec.core.errors import DataError, SettingsError
from winnowrec.core.sparse import key_pairs, pair_keys
from winnowrec.data.dataset import Dataset
from winnowrec.data.datasets.campaigns import COVERS, campaign, obscure_item
from winnowrec.data.datasets.sampling import distinct, new_pairs
from winnowrec.data.datasets.timed_noise import TIMED_KINDS, timed_noise
from winnowrec.data.edges import Edges
from winnowrec.data.ids import Ids
from winnowrec.data.interactions import Interactions
from winnowrec.data.io.limits import check_limit
from winnowrec.data.splits import generator

PUSH_KINDS = tuple(f"push-{cover}{pace}" for pace in ("", "-slow") for cover in COVERS)
NOISE_KINDS = (
    "uniform",
    "popular",
    "bots",
    "ties-uniform",
    "ties-degree",
    *PUSH_KINDS,
    *TIMED_KINDS,
)
BURST_SECONDS = 600


class _Masks(NamedTuple):
    data: Dataset
    fake_interactions: np.ndarray
    fake_ties: np.ndarray | None


class Noisy(_Masks):
    """A data set with noise. It unpacks as `data, fake_interactions, fake_ties`.

    Attributes:
        data: The real rows and the fake ones.
        fake_interactions: For each of `data.interactions`, whether it is fake.
        fake_ties: For each of `data.ties`, whether it is fake. None without a social table.
        fake_events: For each of `data.events`, whether it was added. An interaction is fake
            if all its likes were.
        fake_accounts: The ids of the accounts that were added.
        pushed: The ids of the items that a campaign pushes.
    """

    fake_events: np.ndarray
    fake_accounts: Sequence[str | int] = ()
    pushed: Sequence[str | int] = ()


def inject_noise(
    data: Dataset, kind: str, share: float, *, seed: int, avoid: Iterable[Dataset] = ()
) -> Noisy:
    """Add fake interactions, ties or accounts to a data set.

    Every id keeps its position, and new accounts come after the real users.

    Args:
        data: The data set, which is left as it is.
        kind: `uniform` or `popular` gives real users items that are drawn evenly or by popularity.
            `bots` adds accounts that take items at random. `ties-uniform` or `ties-degree` adds
            ties. `push-random`, `push-popular`, `push-short` or `push-copied` adds accounts that
            all take one obscure item in the log's last three days. As cover they take random
            items, 5 of the 30 most popular, the 3 most popular, or a real user's history. With
            `-slow` after its name, a campaign takes 90 days. For timed logs, `strays` adds clicks
            on items that are popular at the time, and `runs` adds those six at once. `shared`
            gives accounts a second user, `crawlers` adds accounts that walk the catalogue, and
            `autoplay` adds short runs of items after real likes.
        share: Exactly `round(share * count)` are added, where the count is that of the real
            interactions, of the real ties or, for a campaign, of the users with an interaction.
            The kinds for timed logs count events. They may repeat a real pair, and they leave out
            what `avoid` has without drawing again.
        seed: The same seed gives the same noise.
        avoid: Data sets, such as a test set, whose pairs and user ids no fake may repeat.

    Returns:
        The new data set, and what in it is fake.

    Example:
        >>> noisy = inject_noise(Dataset(synthetic().events), "push-popular", 0.02, seed=0)
        >>> len(noisy.fake_accounts), len(noisy.pushed)
        (30, 1)
    """
    if kind not in NOISE_KINDS:
        raise SettingsError(f"Noise is one of {', '.join(NOISE_KINDS)}; not {kind!r}.")
    if not (math.isfinite(share) and share >= 0):
        raise SettingsError(f"The share of noise must be 0 or more, not {share}.")
    rng, avoid = generator(seed, "noise"), list(avoid)
    add = _with_campaign if kind in PUSH_KINDS else _with_edges
    add = _with_timed if kind in TIMED_KINDS else add
    noisy = add(data, kind, share, avoid, rng)
    added = np.arange(len(data.users), len(noisy.data.users))
    noisy.fake_accounts = noisy.data.users.take(added).tolist()
    return noisy


def _with_campaign(
    data: Dataset, kind: str, share: float, avoid: list[Dataset], rng: np.random.Generator
) -> Noisy:
    real = data.interactions
    check_limit(f"A noise share of {share}", "rows", round((1 + share) * len(real)))
    accounts = round(share * len(distinct(real.user)))
    if not accounts:
        return _with_events(data, data.users, real.select(np.zeros(len(real), bool)))
    pushed = obscure_item(real, rng)
    fakes = campaign(data.events, accounts, pushed, kind.split("-")[1], kind.endswith("-slow"), rng)
    noisy = _with_events(data, _more_users(data, accounts, avoid), fakes)
    noisy.pushed = data.items.take([pushed]).tolist()
    return noisy


def _with_timed(
    data: Dataset, kind: str, share: float, avoid: list[Dataset], rng: np.random.Generator
) -> Noisy:
    wanted = round(share * len(data.events))
    check_limit(f"A noise share of {share}", "rows", wanted + len(data.events))
    fakes = timed_noise(data.events, kind, wanted, rng)
    for other in avoid:
        users, items = data.users.find(other.users.labels), data.items.find(other.items.labels)
        theirs = other.events.only().reindexed(users, items, fakes.shape)
        fakes = fakes.select(~fakes.shares_pair_with(theirs))
    return _with_events(data, _more_users(data, fakes.shape[0] - len(data.users), avoid), fakes)


def _with_edges(
    data: Dataset, kind: str, share: float, avoid: list[Dataset], rng: np.random.Generator
) -> Noisy:
    real = data.ties if kind.startswith("ties") else data.interactions
    if real is None:
        raise DataError(f"Noise of kind {kind!r} needs a social table.")
    wanted = round(share * len(real))
    check_limit(f"A noise share of {share}", "rows", wanted + len(real))
    users, keys = data.users, np.empty(0, np.int64)
    if wanted:
        if isinstance(real, Edges):
            drawn = _fake_ties(data, real, kind, wanted, avoid, rng)
        elif kind == "bots":
            users, drawn = _bots(data, wanted, avoid, rng)
        else:
            drawn = _fake_interactions(data, kind, wanted, avoid, rng)
        if drawn is None:
            raise DataError(f"There is no room for {wanted:,} new pairs. Lower the share of noise.")
        keys = drawn
    if isinstance(real, Edges):
        at = np.searchsorted(pair_keys(real.source, real.target), keys)
        source, target = key_pairs(keys)
        ends = np.insert(real.source, at, source), np.insert(real.target, at, target)
        noisy = _rebuilt(data, users, data.events, Edges(*ends, np.insert(real.row, at, 0)))
        fake_ties = np.insert(np.zeros(len(real), bool), at, True)
        result = Noisy(noisy, np.zeros(len(data), bool), fake_ties)
        result.fake_events = np.zeros(len(data.events), bool)
        return result
    fakes = _fakes(real, keys, (len(users), len(data.items)), rng, bursts=kind == "bots")
    return _with_events(data, users, fakes)


def _with_events(data: Dataset, users: Ids, fakes: Interactions) -> Noisy:
    real, fakes = data.events, fakes.select(~data.events.holds(fakes))
    marked = real.with_columns(fake=np.zeros(len(real), bool))
    marked = marked.joined(fakes.with_columns(fake=np.ones(len(fakes), bool)))
    noisy = _rebuilt(data, users, marked.without("fake"), data.ties)
    fake_ties = None if data.ties is None else np.zeros(len(data.ties), bool)
    result = Noisy(noisy, marked.pairs().columns["fake"], fake_ties)
    result.fake_events = marked.columns["fake"]
    return result


def _rebuilt(data: Dataset, users: Ids, events: Interactions, ties: Edges | None) -> Dataset:
    return Dataset.from_edges(users, data.items, events, ties, data.directed, like=data)


def _more_users(data: Dataset, accounts: int, avoid: list[Dataset]) -> Ids:
    used = {label for other in (data, *avoid) for label in other.users.labels.tolist()}
    names = (str(n) if data.users.integer else f"bot-{n:04}" for n in count(1))
    return data.users.union(Ids(list(islice((n for n in names if n not in used), accounts))))


def keys_in(data: Dataset, other: Dataset, social: bool = False) -> np.ndarray:
    """The key of each of `other`'s interactions or ties by `data`'s ids; -1 for an unknown id."""
    user = data.users.find(other.users.labels)
    if not social:
        source = user[other.interactions.user]
        target = data.items.find(other.items.labels)[other.interactions.item]
    elif other.ties is None:
        return np.empty(0, np.int64)
    else:
        source, target = user[other.ties.source], user[other.ties.target]
    keys = pair_keys(source, target)
    keys[(source < 0) | (target < 0)] = -1
    return keys


def _taken(data: Dataset, avoid: list[Dataset], social: bool) -> np.ndarray:
    keys = [keys_in(data, other, social) for other in (data, *avoid)]
    keys = [k[k >= 0] for k in keys]
    if social:
        for other, own in zip((data, *avoid), keys.copy(), strict=True):
            if not (data.directed and other.directed):
                keys.append(pair_keys(*key_pairs(own)[::-1]))
        everyone = np.arange(len(data.users))
        keys.append(pair_keys(everyone, everyone))
    else:
        keys.append(pair_keys(data.events.user, data.events.item))  # also those that are no likes
    return distinct(np.concatenate(keys))


def _fake_interactions(
    data: Dataset, kind: str, wanted: int, avoid: list[Dataset], rng: np.random.Generator
) -> np.ndarray | None:
    """Each fake borrows the user of a real interaction, so active users get more of them."""
    real = data.interactions
    users = rng.choice(real.user, wanted, replace=wanted > len(real))
    pools = distinct(real.user), distinct(real.item)
    items = real.item if kind == "popular" else pools[1]
    taken = _taken(data, avoid, social=False)
    return new_pairs(users, lambda users: rng.choice(items, len(users)), taken, pools, rng)


def _fake_ties(
    data: Dataset,
    real: Edges,
    kind: str,
    wanted: int,
    avoid: list[Dataset],
    rng: np.random.Generator,
) -> np.ndarray | None:
    if kind == "ties-uniform":
        sources = targets = np.arange(len(data.users))
    elif data.directed:
        sources, targets = real.source, real.target
    else:
        sources = targets = np.concatenate([real.source, real.target])
    return new_pairs(
        rng.choice(sources, wanted),
        lambda users: rng.choice(targets, len(users)),
        _taken(data, avoid, social=True),
        (distinct(sources), distinct(targets)),
        rng,
        mutual=not data.directed,
    )


def _bots(
    data: Dataset, wanted: int, avoid: list[Dataset], rng: np.random.Generator
) -> tuple[Ids, np.ndarray | None]:
    """New accounts, about twice as active as the average user, that take items at random."""
    items = distinct(data.interactions.item)
    average = len(data) / len(distinct(data.interactions.user))
    size = max(1, min(round(2 * average), len(items) // 2))
    bots = len(data.users) + np.arange(math.ceil(wanted / size))
    weights = rng.uniform(0.5, 1.5, len(bots))
    sources = np.append(bots, rng.choice(bots, wanted - len(bots), p=weights / weights.sum()))
    nothing = np.empty(0, np.int64)
    keys = new_pairs(
        sources, lambda bots: rng.choice(items, len(bots)), nothing, (bots, items), rng
    )
    return _more_users(data, len(bots), avoid), keys


def _fakes(
    real: Interactions,
    keys: np.ndarray,
    shape: tuple[int, int],
    rng: np.random.Generator,
    bursts: bool,
) -> Interactions:
    """The fake pairs, each with the columns of a real pair, so that those do not give it away."""
    user, item = key_pairs(keys)
    first = np.searchsorted(real.user, user)
    own = np.searchsorted(real.user, user, side="right") - first
    donor = np.where(
        own > 0, first + rng.integers(np.maximum(own, 1)), rng.integers(len(real), size=len(keys))
    )
    columns = {name: values[donor] for name, values in real.without("row").columns.items()}
    if bursts and real.time is not None:
        start = columns["time"][np.searchsorted(user, user)]
        span = min(BURST_SECONDS, (np.fmax.reduce(real.time) - np.fmin.reduce(real.time)) / 100)
        columns["time"] = start + np.floor(rng.uniform(0, span, len(keys)))
    return Interactions.of(user, item, shape, **columns)
