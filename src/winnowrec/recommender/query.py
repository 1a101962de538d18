"""The users whom a model is asked to score."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import empty_rows, take_rows
from winnowrec.data.interactions import Interactions, Role
from winnowrec.recommender.features.history import History
from winnowrec.recommender.graphs import Graphs


@dataclass(frozen=True, eq=False)
class Query:
    """A block of users, known to the model or not."""

    graphs: Graphs
    """The model's."""
    known: np.ndarray
    """Each user's position in the model, or -1."""
    events: Interactions
    """These users' events."""
    friends: csr_array
    """These users by the model's users."""
    repeats: bool = False
    """Whether lists may hold what a user has already taken."""
    segments: csr_array | None = None
    """These users by the segments that their attributes put them in, where that matters."""

    @classmethod
    def of(
        cls,
        graphs: Graphs,
        users: np.ndarray,
        repeats: bool = False,
        events: Interactions | None = None,
    ) -> Self:
        """The users at these positions, with their stored events or else these.

        One at -1 has no stored events and no friends.
        """
        users = np.asarray(users, np.int64)
        social = graphs.social
        friends = (
            empty_rows(len(users), graphs.shape[0]) if social is None else take_rows(social, users)
        )
        if events is None:
            events = graphs.events.of_users(users)
            if "matrix" in vars(graphs.events):  # Its rows are cheaper to take than to make again.
                vars(events)["matrix"] = take_rows(graphs.seen, users)
        return cls(graphs, users, events, friends, repeats)

    @classmethod
    def everyone(cls, graphs: Graphs) -> Self:
        return cls.of(graphs, np.arange(graphs.shape[0]))

    def __len__(self) -> int:
        return len(self.known)

    @property
    def history(self) -> csr_array:
        """These users by items, with a one for each item that they liked."""
        return self.events.matrix

    @cached_property
    def described(self) -> History:
        """The events with their kinds and decays, which every part shares."""
        assert self.graphs.scales is not None
        return History.of(self.events, self.graphs.scales)

    @property
    def excluded(self) -> csr_array:
        """These users by items, with an entry for each of their own that no list may hold."""
        if "role" not in self.events.columns and not self.repeats:
            return self.history
        role = self.events.role
        return self.events.ones((role == Role.REJECTED) | (role == Role.TAKEN) & (not self.repeats))

    def select(self, rows: np.ndarray | slice) -> Self:
        if isinstance(rows, slice) and len(range(len(self))[rows]) == len(self):
            return self
        at = np.arange(len(self))[rows]
        events, friends = self.events.of_users(at), take_rows(self.friends, at)
        segments = None if self.segments is None else take_rows(self.segments, at)
        return replace(
            self, known=self.known[at], events=events, friends=friends, segments=segments
        )
