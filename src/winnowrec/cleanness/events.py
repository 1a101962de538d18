"""Training the score for events: real ones against decoys in the same places."""

import numpy as np

from winnowrec.cleanness.classifier import cross_fitted
from winnowrec.ops.state import standard_torch
from winnowrec.strays.decoys import Examples
from winnowrec.strays.evidence import Evidence
from winnowrec.strays.judge import MAX_SHARE, Judge

MIN_EVENTS = 4000
"""With fewer, the network could learn single users and items by heart."""


def train_judge(evidence: Evidence, seed: int = 0) -> Judge | None:
    """The judge of a log's events. None if the log is too small or too random to have a pattern."""
    count, rng = len(evidence.item), np.random.default_rng([seed, 2])
    if count < MIN_EVENTS:
        return None
    examples = Examples.drawn(evidence, np.arange(count), rng)
    units = 0.03 * examples.features.mean(axis=0) + np.float32(1e-6)
    columns = list(np.log1p(examples.features / units).T)
    with standard_torch():
        network, ratios = cross_fitted(columns, examples.kind, rng)
    judge = Judge(units, network, examples.shares(ratios))
    return judge if judge.share <= MAX_SHARE else None
