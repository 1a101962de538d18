"""Scoring models that learned from different data on the same test rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from winnowrec.core.errors import DataError
from winnowrec.core.metrics import hit_table, ranking_metrics
from winnowrec.core.sparse import grown, ones_at, row_counts
from winnowrec.evaluation.result import Run
from winnowrec.evaluation.rows import scored_rows
from winnowrec.recommender.lists.request import Request


def on_shared_rows(runs: Sequence[Run]) -> list[pd.DataFrame]:
    """Each model's metrics by user, on the rows that one could list and that none has seen.

    A row whose item a model does not know is a miss for it.
    """
    test = runs[0].test
    shape = len(test.users), len(test.items)
    places = [test.items.find(run.model.items.labels) for run in runs]
    listable = []
    for run, place in zip(runs, places, strict=True):
        rows = scored_rows(run.model, test, run.repeats)
        own = rows.wanted.tocoo()
        listable.append(ones_at(test.users.find(rows.ids)[own.row], place[own.col], shape))
    pairs = csr_array(sum(listable)).tocoo()
    fair = np.ones(pairs.nnz, bool)
    for run, place, own in zip(runs, places, listable, strict=True):
        known = np.isin(pairs.col, place[run.model.graphs.seen.indices])
        fair &= ~known | (own[pairs.row, pairs.col] > 0)
    if not fair.any():
        raise DataError("No test row is new to both models and has an item that one of them knows.")
    wanted = ones_at(pairs.row[fair], pairs.col[fair], shape)
    users = np.flatnonzero(row_counts(wanted))
    wanted, labels = wanted[users], test.users.labels[users]
    frames = []
    for (model, _, ks, repeats), place in zip(runs, places, strict=True):
        depth = min(ks[-1], len(model.items))
        request = Request(
            model.audience_at(model.users.find(labels), labels), depth, repeats=repeats
        )
        lists = model.engine.recommend(request)[0]
        items = np.where(place < 0, shape[1], place)[lists.item]
        wider = grown(wanted, (len(users), shape[1] + depth))  # for the items that the test lacks
        hits = hit_table(lists._replace(item=items), wider, depth)
        scores = {k: ranking_metrics(hits, row_counts(wanted), k) for k in ks}
        frames.append(pd.DataFrame({f"{n}@{k}": v for k in ks for n, v in scores[k].items()}))
    return frames
