"""Giving events their trust, in a fit and in an update."""

import numpy as np
from scipy.sparse import csr_array

from winnowrec.data.interactions import Interactions
from winnowrec.recommender.features.scales import Scales
from winnowrec.strays.evidence import Evidence
from winnowrec.strays.judge import Judge


def evidence_of(events: Interactions, social: csr_array | None) -> Evidence:
    if events.rating is None and not events.signals:
        return Evidence(events, social)
    return Evidence(events, social, Scales.of(events.without("time"), 1).grade(events))


def with_trust(events: Interactions, social: csr_array | None, judge: Judge) -> Interactions:
    """The events with the column `trust`, for which they alone are the evidence."""
    return events.with_columns(trust=judge.trust(evidence_of(events, social)))


def with_updates_judged(
    events: Interactions, social: csr_array | None, judge: Judge
) -> Interactions:
    """A model's events, with those that updates brought judged by all that is known now."""
    new = events.column("update") > 0
    trust = np.where(new, judge.trust(evidence_of(events, social), new), events.column("trust"))
    return events.without("trust") if (trust == 1).all() else events.with_columns(trust=trust)
