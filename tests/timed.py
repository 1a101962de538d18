"""A small timed log of a shop, and a blend with trends that needs no training."""

from dataclasses import replace

import numpy as np
import pandas as pd

import winnowrec as wr
from winnowrec.recommender import Bias, Scorer
from winnowrec.recommender.features.history import DECAYS, FIRST_TYPE, LIKE, STEPS
from winnowrec.recommender.features.trends import FEATURES, item_features, item_scale
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.parts import Transitions

START = 1_700_000_000


def shop_log(count=6600, seed=0):
    """Items come and go, and each user keeps to the odd or the even ones."""
    random, at = np.random.default_rng(seed), np.arange(count)
    user = random.integers(0, 200 + at // 40)
    item = np.maximum(at // 100 + 20 - random.geometric(0.15, count), 0) * 2 + user % 2
    kinds = np.where(random.random(count) < 0.4, "view", "purchase")
    columns = {"user": [f"u{u}" for u in user], "item": [f"i{i}" for i in item], "event": kinds}
    return pd.DataFrame(columns | {"time": START + 60 * at})


def trending(log, defend=True):
    data = wr.Dataset(log)
    graphs = Graphs(data.events.without("row"), period=len(log) / 10)
    trend = np.zeros(len(FEATURES) + 1, np.float32)
    trend[[FEATURES.index(f"users, half-life {life}") for life in (0.0625, 0.25)]] = 0.5
    scale = item_scale(item_features(graphs.events, graphs.scales), trend)
    bias = Bias(values=np.ones(len(data.items)), trend=trend, scale=scale)
    weights = np.zeros((FIRST_TYPE, DECAYS))
    weights[LIKE, STEPS[1]] = 5
    links = Transitions.of(graphs.events, graphs.scales)
    links = replace(links, event_weights=weights, trend=trend, scale=scale)
    info = {"model": "blend", "reading": data.reading, "settings": {"defend": defend}}
    return wr.Recommender(data.users, data.items, Scorer([bias, links], graphs, bias), info)
