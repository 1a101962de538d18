"""How made-up users choose: by communities of taste, which may drift over a year."""

import numpy as np

TASTES = (0.6, 0.2, 0.1)  # shares of a user's three communities; the rest follows popularity
_PERIODS = 26  # in a year
_EVERGREEN, _FADING = 0.15, 3  # the share of items that never fade; the others' life, in periods
_FOUNDERS = 0.6  # the share of users who are there from the start


class Communities:
    """Weighted members of equal-sized communities; member m belongs to m * count // members."""

    def __init__(self, weights: np.ndarray, count: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.of = np.arange(len(weights)) * count // len(weights)
        # Members repeated by weight make each draw one look-up, not a search.
        self.copies = np.ceil(8 * weights / weights.mean()).astype(np.int32)
        self.urn = np.repeat(np.arange(len(weights), dtype=np.int32), self.copies)
        bounds = np.searchsorted(self.of[self.urn], np.arange(count + 1))
        # One more community, numbered `count`, holds everyone.
        self.start = np.append(bounds[:-1], 0)
        self.size = np.append(np.diff(bounds), len(self.urn))

    def draw(self, tastes: np.ndarray, users: np.ndarray) -> np.ndarray:
        """For each user, a member of one of that user's communities."""
        taste = np.searchsorted(np.cumsum(TASTES), self.rng.random(len(users), np.float32))
        community = tastes[users, taste]
        return self.urn[self.start[community] + self.rng.integers(self.size[community])]

    def chance(self, tastes: np.ndarray, users: np.ndarray, members: np.ndarray) -> np.ndarray:
        """The probability that `draw` gives each user this member."""
        home = self.of[members]
        liking = sum(share * (tastes[users, n] == home) for n, share in enumerate(TASTES))
        anywhere = (1 - sum(TASTES)) / len(self.urn)
        return self.copies[members] * (liking / self.size[home] + anywhere)


class Drift:
    """A year in which items are released and fade, users join, and each changes taste once."""

    def __init__(
        self, appeal: np.ndarray, tastes: np.ndarray, count: int, rng: np.random.Generator
    ) -> None:
        self.rng, self.appeal, self.tastes, self.count = rng, appeal, tastes, count
        self.released = rng.uniform(-_FADING, _PERIODS - 1, len(appeal))
        self.evergreen = rng.random(len(appeal)) < _EVERGREEN
        late = rng.random(len(tastes)) > _FOUNDERS
        self.joined = late * rng.integers(_PERIODS, size=len(tastes))
        self.changed = rng.integers(_PERIODS, size=len(tastes))

    @property
    def presence(self) -> np.ndarray:
        """The share of the year for which each user is there."""
        return 1 - self.joined / _PERIODS

    def _period(self, period: int) -> tuple[Communities, np.ndarray]:
        """The items and the users' tastes in one period."""
        age = period - self.released
        life = np.where(self.evergreen, _FADING / _PERIODS, (age > 0) * np.exp(-abs(age) / _FADING))
        swapped = self.tastes[:, [2, 1, 0, 3]]
        tastes = np.where((period < self.changed)[:, None], swapped, self.tastes)
        return Communities(self.appeal * (life + 1e-6), self.count, self.rng), tastes

    def draw(self, users: np.ndarray) -> np.ndarray:
        """For each user, an item that they take at some time in the year."""
        periods, items = self.rng.integers(self.joined[users], _PERIODS), np.empty_like(users)
        for period in np.unique(periods):
            shelves, tastes = self._period(period)
            items[periods == period] = shelves.draw(tastes, users[periods == period])
        return items

    def when(self, users: np.ndarray, items: np.ndarray, real: np.ndarray) -> np.ndarray:
        """The share of the year at which each pair came about. Fake ones ignore the drift."""
        chosen, total = np.zeros(len(users)), np.zeros(len(users))
        for period in range(_PERIODS):  # a weighted draw among the periods, in one pass
            shelves, tastes = self._period(period)
            weight = np.where(real, shelves.chance(tastes, users, items), 1)
            weight *= period >= self.joined[users]
            total += weight
            chosen[self.rng.random(len(users)) * total < weight] = period
        return (chosen + self.rng.random(len(users))) / _PERIODS
