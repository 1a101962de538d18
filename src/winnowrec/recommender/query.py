"""The users whom a model is asked to score."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from winnowrec.data.interactions import Interactions, Role
from winnowrec.recommender.features.history import History
from winnowrec.recommender.features.scales import Scales


@dataclass(frozen=True, eq=False)
class Query:
    """A block of users, known to the model or not."""

    known: np.ndarray
    """Each user's position in the model, or -1."""
    events: Interactions
    """These users' events."""
    friends: csr_array
    """These users by the model's users."""
    scales: Scales | None = None
    """The model's, if it weighs histories."""
    repeats: bool = False
    """Whether lists may hold what a user has already taken."""
    denied: csr_array | None = None
    """These users by items, with an entry for each item that the user must not get."""
    allowed: csr_array | None = None
    """These users by items. A user who has entries gets only those items."""

    def __len__(self) -> int:
        return len(self.known)

    @property
    def history(self) -> csr_array:
        """These users by items, with a one for each item that they liked."""
        return self.events.matrix

    @cached_property
    def described(self) -> History:
        """The events with their kinds and decays, which every part shares."""
        assert self.scales is not None
        return History.of(self.events, self.scales)

    @property
    def excluded(self) -> csr_array:
        """These users by items, with an entry for each item that their list must not hold."""
        if "role" in self.events.columns or self.repeats:
            role = self.events.column("role")
            own = self.events.ones(
                (role == Role.REJECTED) | ((role == Role.TAKEN) & (not self.repeats))
            )
        else:
            own = self.history
        return own if self.denied is None else own.maximum(self.denied)

    def select(self, rows: np.ndarray | slice) -> "Query":
        denied, allowed = (None if m is None else m[rows] for m in (self.denied, self.allowed))
        events = self.events.of_users(np.arange(len(self))[rows])
        friends, known = self.friends[rows], self.known[rows]
        return replace(
            self, known=known, events=events, friends=friends, denied=denied, allowed=allowed
        )
