"""What a user is shown again and again, and ignores, sinks in their lists."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.sparse import entry_rows, with_data
from winnowrec.data.interactions import Interactions, Role
from winnowrec.recommender import Query, Scorer
from winnowrec.recommender.lists.ranking import score_pairs
from winnowrec.recommender.parts import OwnItems

USUAL = 0.8
"""What an item keeps of its score for each further showing, if the log does not say."""
_FACTORS = np.linspace(0.3, 0.98, 69)
_SPREAD = 0.1  # of the factor around `USUAL`, before any evidence


def _showings(events: Interactions) -> np.ndarray:
    """For each event, how many showings of its pair in a row end with it."""
    shown, at = events.column("role") == Role.SHOWN, np.arange(len(events))
    begins = np.where(shown, np.where(events.first_of_pair, at, 0), at + 1)
    return at + 1 - np.maximum.accumulate(begins)


def learned_factor(events: Interactions) -> float:
    """By how much each ignored showing lowers the chance that the next one is taken up."""
    showings = _showings(events)
    taken = np.roll((events.column("role") <= Role.INTEREST) & ~events.first_of_pair, -1)
    shown, hits = (np.bincount(showings, weights)[1:] for weights in (None, taken))
    if not hits.any():
        return USUAL
    # The likelihood of how the hits spread over the first, second and later showings.
    steps, logs = np.arange(len(shown)), np.log(_FACTORS)
    fit = hits @ steps * logs - hits.sum() * np.log(np.exp(logs[:, None] * steps) @ shown)
    return float(_FACTORS[np.argmax(fit - ((_FACTORS - USUAL) / _SPREAD) ** 2 / 2)])


@dataclass(frozen=True, eq=False, kw_only=True)
class Ignored(OwnItems):
    """Takes from another scorer's score, leaving `factor` of it for each showing after the first.

    Only the showings since the user last did something with the item count.
    """

    scorer: Scorer
    factor: float

    def history(self, query: Query) -> csr_array:
        events = query.events
        again = _showings(events) - 1
        at = np.roll(events.first_of_pair, -1) & (again > 0)
        pairs = events.ones(at)
        if not pairs.nnz:
            return pairs
        scores = score_pairs(self.scorer, query, entry_rows(pairs), pairs.indices)
        lost = np.maximum(scores, 0) * (self.factor ** again[at] - 1)
        return with_data(pairs, lost.astype(np.float32))
