"""A scorer carried over to other graphs, with no training. Each part knows its own rule."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from winnowrec.data.interactions import Interactions
from winnowrec.recommender.features.trends import item_features, item_scale
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.parts import Part
from winnowrec.recommender.parts.context import Growth, Removal
from winnowrec.recommender.scorer import Scorer


def grown(scorer: Scorer, growth: Growth) -> Scorer:
    """The scorer on graphs that hold its own."""
    return _carried(scorer, growth.new, lambda part: part.updated(growth))


def shrunk(scorer: Scorer, removal: Removal) -> Scorer:
    """The scorer on what is left of its graphs."""
    return _carried(scorer, removal.new, lambda part: part.without(removal))


def _carried(scorer: Scorer, graphs: Graphs, change: Callable[[Part], Part]) -> Scorer:
    """Change each part, and take whatever is merely counted, such as trends, from the events."""
    features_of = cache(item_features)

    def renewed(part: Part, events: Interactions) -> Any:
        part = change(replace(part, scale=None))
        if graphs.scales is None:
            return part

        def scale(trend: np.ndarray | None) -> np.ndarray | None:
            return None if trend is None else item_scale(features_of(events, graphs.scales), trend)

        fresh = part.fresh and part.fresh._replace(scale=scale(part.fresh.trend))
        return replace(part.recounted(graphs), scale=scale(part.trend), fresh=fresh)

    visitors = scorer.visitors and renewed(scorer.visitors, graphs.counted.trusting())
    return Scorer([renewed(part, graphs.counted) for part in scorer.parts], graphs, visitors)
