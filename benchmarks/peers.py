"""`implicit`'s ALS and PyTorch Geometric's LightGCN, as recommenders that we can evaluate."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from common import threads
from threadpoolctl import threadpool_limits

from winnowrec.data import Dataset
from winnowrec.recommender import Factors, Graphs, Recommender, Scorer

_MAX_FITS, _STEP = 20, 2.5
_WIDEST_CLIMB = 256  # factors; twice as many are slow, and tried only at the end
_MOVES = [(1, _STEP, _STEP), (1, _STEP, 1), (1, 1, _STEP), (2, 1, 1)]


def as_recommender(data: Dataset, vectors: Factors) -> Recommender:
    return Recommender(
        data.users, data.items, Scorer([vectors], Graphs(data.events)), {"model": "peer"}
    )


def fit_als(matrix: sp.csr_array, factors: int, regularization: float, alpha: float) -> Factors:
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):  # as `implicit` asks: it runs threads of its own
        model = AlternatingLeastSquares(
            int(factors), regularization, alpha, num_threads=threads(), random_state=0
        )
        model.fit(sp.csr_matrix(matrix), show_progress=False)
    return Factors(items=model.item_factors, own=model.user_factors)


def tune_als(train: Dataset) -> dict[str, Any]:
    """Climb over factors, regularization and alpha, on the validation rows that our models use."""
    from winnowrec.training import Fold

    fold, scores = Fold.split(train, 0.1), {}

    def score(point: tuple[float, ...]) -> float:
        if point not in scores and len(scores) < _MAX_FITS and 16 <= point[0] <= _WIDEST_CLIMB:
            scores[point] = fold.validation.score([fit_als(fold.matrix, *point)])
        return scores.get(point, 0)

    best, before = (128.0, 100.0, 10.0), None
    while best != before:
        before = best
        for move in [np.power(move, sign) for move in np.array(_MOVES) for sign in (1, -1)]:
            while score(best) < score(point := tuple((best * move).round(3).tolist())):
                best = point
    if best[0] == _WIDEST_CLIMB:
        wider = (2 * best[0], *best[1:])
        scores[wider] = fold.validation.score([fit_als(fold.matrix, *wider)])
        best = max(best, wider, key=score)
    return {"settings": best, "validation": scores[best], "fits": len(scores)}


def pyg_lightgcn(
    train: Dataset, device: str, rate: float, dim: int = 50, layers: int = 2, batch: int = 2048
) -> Iterator[tuple[float, Factors]]:
    """After each epoch, its seconds and the vectors. The graph is pre-normalised CSR."""
    import torch
    from torch_geometric.nn import LightGCN

    torch.manual_seed(0)
    matrix, (users, items) = train.matrix, train.matrix.shape
    joined = sp.block_array([[None, matrix], [matrix.T, None]], format="csr")
    roots = sp.diags_array(np.maximum(joined.sum(axis=1), 1) ** -0.5)
    joined = sp.csr_array(roots @ joined @ roots, dtype=np.float32).sorted_indices()
    graph = torch.sparse_csr_tensor(
        joined.indptr, joined.indices, joined.data, joined.shape, check_invariants=True
    ).to(device)
    model = LightGCN(users + items, dim, layers, normalize=False).to(device)
    optimiser = torch.optim.Adam(model.parameters(), rate)
    edges = torch.from_numpy(np.stack(matrix.nonzero())).long().to(device)
    edges[1] += users
    while True:
        started = time.perf_counter()
        for rows in torch.randperm(edges.shape[1], device=device).split(batch):
            liked = edges[:, rows]
            other = torch.stack([liked[0], torch.randint_like(liked[1], users, users + items)])
            pairs = torch.cat([liked, other], dim=1)
            loss = model.recommendation_loss(*model(graph, pairs).chunk(2), node_id=pairs.unique())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        loss.item()  # waits for a GPU
        seconds = time.perf_counter() - started
        vectors = model.get_embedding(graph).detach().cpu().numpy()
        yield seconds, Factors(items=vectors[users:], own=vectors[:users])
