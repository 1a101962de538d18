"""The users whom a model is asked to score."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from winnowrec.data.interactions import Interactions


@dataclass(frozen=True, eq=False)
class Query:
    """A block of users, known to the model or not."""

    known: np.ndarray
    """Each user's position in the model, or -1."""
    events: Interactions
    """These users' events."""
    friends: csr_array
    """These users by the model's users."""

    def __len__(self) -> int:
        return len(self.known)

    @property
    def history(self) -> csr_array:
        """These users by items, with a one for each item that they liked."""
        return self.events.matrix

    def select(self, rows: np.ndarray | slice) -> "Query":
        events = self.events.of_users(np.arange(len(self))[rows])
        return Query(self.known[rows], events, self.friends[rows])
