"""Ids and final vectors as Parquet, for a vector database."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import csr_array, hstack

from winnowrec.core.files import PathLike, atomic_paths
from winnowrec.core.sparse import entry_rows
from winnowrec.data.ids import Ids
from winnowrec.recommender.lists.request import Request
from winnowrec.recommender.lists.routing import SOURCES
from winnowrec.recommender.query import Query
from winnowrec.recommender.snapshot import Snapshot

FILES = ("users.parquet", "items.parquet", "seen.parquet", "export.json")
_DENSE = "dot(user.vector, item.vector)"
_SPARSE = "dot(user.sparse_values, item.sparse_values) over the sparse_indices that both have"
_BLOCK_CELLS = 1 << 21


def export(model: Snapshot, folder: PathLike, repeats: bool = False) -> list[Path]:
    """Write `FILES`. They are all replaced together, or none is."""
    paths = [Path(folder) / name for name in FILES]
    scorer, sparse = model.scorer, model.scorer.sparse_parts
    of_items = [part.targets(model.graphs).T.tocsr() for part in sparse]
    width = scorer.vectors_of(slice(0)).shape[1]
    step = max(1, _BLOCK_CELLS // max(64, width))
    user_ids, item_ids = _id_array(model.users), _id_array(model.items)

    for_visitors = scorer.for_visitors.item_vectors[:, 0]

    def blocks() -> Iterator[tuple[pa.Array, Request, Query, np.ndarray]]:
        for rows in scorer.blocks(len(user_ids), step):
            audience = model.audience_at(np.arange(rows.start, rows.stop))
            yield user_ids[rows], Request(audience, 1), *model.router.resolve(audience, repeats)

    def users() -> Iterator[dict[str, pa.Array]]:
        for ids, _, query, source in blocks():
            about = {"user": ids, "source": pa.array(SOURCES).take(source)}
            yield about | _vectors(scorer.user_vectors(query), [p.votes(query) for p in sparse])

    def items() -> Iterator[dict[str, pa.Array]]:
        for rows in scorer.blocks(len(item_ids), step):
            about = {
                "item": item_ids[rows],
                "popularity": pa.array(model.graphs.popularity[rows]),
                "visitor_score": pa.array(for_visitors[rows]),
                "listed": pa.array(~np.isin(np.arange(rows.start, rows.stop), scorer.hidden)),
            }
            yield about | _vectors(scorer.vectors_of(rows), [terms[rows] for terms in of_items])

    def seen() -> Iterator[dict[str, pa.Array]]:
        for ids, request, query, _ in blocks():
            some = model.engine.filters_for(request).denying(query.excluded).denied
            assert some is not None
            yield {"user": ids.take(entry_rows(some)), "item": item_ids.take(some.indices)}

    about = {
        "model": model.info.get("model"),
        "users": len(user_ids),
        "items": len(item_ids),
        "dimension": width,
        "sparse_dimension": sum(terms.shape[1] for terms in of_items),
        "score": " + ".join([_DENSE] * bool(width) + [_SPARSE] * bool(sparse)),
    }
    with atomic_paths(paths, model.private) as (*tables, description):
        for path, table in zip(tables, (users(), items(), seen()), strict=True):
            _write(path, table)
        description.write_text(json.dumps(about, indent=1) + "\n")
    return paths


def _id_array(ids: Ids) -> pa.Array:
    values = ids.take(np.arange(len(ids)))
    return (
        pa.array(values) if values.dtype != object else pa.array(ids.labels.tolist(), pa.string())
    )


def _vectors(dense: np.ndarray, sparse: list[csr_array]) -> dict[str, pa.Array]:
    columns = {}
    if dense.shape[1]:
        flat = np.ascontiguousarray(dense, np.float32).ravel()
        columns["vector"] = pa.FixedSizeListArray.from_arrays(flat, dense.shape[1])
    if sparse:
        terms = hstack(sparse, format="csr").sorted_indices()
        starts = terms.indptr.astype(np.int32)
        columns["sparse_indices"] = pa.ListArray.from_arrays(starts, terms.indices.astype(np.int32))
        columns["sparse_values"] = pa.ListArray.from_arrays(starts, terms.data.astype(np.float32))
    return columns


def _write(path: Path, blocks: Iterable[dict[str, pa.Array]]) -> None:
    tables = map(pa.table, blocks)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
