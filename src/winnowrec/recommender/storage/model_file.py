"""The model file: which arrays hold a recommender, and how they are narrowed without loss."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.archive import Arrays, read_archive, read_header, write_archive
from winnowrec.core.errors import ModelFileError
from winnowrec.core.files import PathLike
from winnowrec.core.sparse import LARGEST_HALF, aligned
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.ids import Ids
from winnowrec.data.interactions import Interactions
from winnowrec.recommender.features.history import DECAYS, FIRST_TYPE
from winnowrec.recommender.features.trends import FEATURES
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.parts import PARTS, Part
from winnowrec.recommender.parts.base import Weighting, has_shape
from winnowrec.recommender.scorer import Scorer
from winnowrec.recommender.snapshot import Snapshot
from winnowrec.strays.judge import Judge

FORMAT = 3
_MARKS = "discounted", "trusted", "unlisted"


def write_model(path: PathLike, model: Snapshot) -> None:
    scorer, graphs = model.scorer, model.graphs
    arrays: Arrays = {}
    for table in (model.catalogue, model.user_table):
        arrays |= {} if table is None else table.to_arrays()

    def put(name: str, value: Any) -> Any:
        """The value's entry in the header, its arrays going to `arrays`."""
        if isinstance(value, Weighting):
            return {"weighting": {n: put(f"{name}.{n}", v) for n, v in value._asdict().items()}}
        if isinstance(value, csr_array):
            arrays[f"{name}.indptr"] = value.indptr
            arrays[f"{name}.indices"] = value.indices.astype(np.min_scalar_type(value.shape[1]))
            if (value.data != 1).any():
                put(f"{name}.data", value.data)
            return {"sparse": name, "shape": [int(size) for size in value.shape]}
        if isinstance(value, np.ndarray):
            half = value.clip(-LARGEST_HALF, LARGEST_HALF).astype(np.float16)
            arrays[name] = half if np.array_equal(half, value) else value
            return {"dense": name}
        return value

    def put_part(number: int | str, part: Part) -> dict[str, Any]:
        entries = {f.name: put(f"{number}.{f.name}", getattr(part, f.name)) for f in fields(part)}
        return {"kind": type(part).__name__} | entries

    arrays |= {name: marks for name in _MARKS if (marks := getattr(graphs, name)) is not None}
    arrays |= graphs.judge.to_arrays() if graphs.judge else {}
    header = {
        "users": {"labels": model.users.labels.tolist(), "integer": model.users.integer},
        "items": {"labels": model.items.labels.tolist(), "integer": model.items.integer},
        "events": _put_events(graphs.events, arrays),
        "social": put("social", graphs.social),
        "distrust": put("distrust", graphs.distrust),
        "parts": [put_part(number, part) for number, part in enumerate(scorer.parts)],
        "visitors": scorer.visitors and put_part("visitors", scorer.visitors),
        "period": graphs.period,
        "info": model.info,
    }
    write_archive(path, "model", FORMAT, header, arrays, model.private)


def read_model(path: PathLike) -> tuple[Ids, Ids, Scorer, Any, Catalogue | None, Catalogue | None]:
    header, arrays = read_archive(path, "model", FORMAT)

    def get(entry: Any) -> Any:
        if isinstance(entry, list):
            return [str(name) for name in entry]
        if not isinstance(entry, dict):
            return entry if entry is None else _finite(entry)
        if "weighting" in entry:
            return Weighting(**{name: get(value) for name, value in entry["weighting"].items()})
        if "dense" in entry:
            return _finite(aligned(arrays.pop(entry["dense"])))
        name = entry["sparse"]
        indptr = arrays[f"{name}.indptr"]
        indices = arrays.pop(f"{name}.indices").astype(indptr.dtype)
        data = arrays.pop(f"{name}.data", np.ones(len(indices), np.float32)).astype(np.float32)
        matrix = csr_array((_finite(data), indices, indptr), tuple(entry["shape"]))
        matrix.check_format(full_check=True)  # SciPy trusts indices, and would read past an array
        return matrix

    def get_part(part: dict[str, Any]) -> Any:
        kind = PARTS[part.pop("kind")]
        return kind(**{name: get(entry) for name, entry in part.items()})

    try:
        users, items = Ids(**header["users"]), Ids(**header["items"])
        graphs = Graphs(
            _get_events(header["events"], arrays, len(users), len(items)),
            get(header["social"]),
            get(header["period"]),
            distrust=get(header["distrust"]),
            judge=Judge.from_arrays(arrays),
            **{name: arrays.get(name) for name in _MARKS},
        )
        visitors = header["visitors"] and get_part(header["visitors"])
        scorer = Scorer([get_part(part) for part in header["parts"]], graphs, visitors)
        _check_shapes(scorer)
        catalogue, user_table = (Catalogue.from_arrays(arrays, what) for what in ("item", "user"))
        return users, items, scorer, dict(header["info"]), catalogue, user_table
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise ModelFileError(f"{path} is damaged: its parts do not fit together.") from error


def read_info(path: PathLike) -> dict[str, Any]:
    """The `info` of the model in this file. It is empty if the file holds none."""
    return (read_header(path) or {}).get("info", {}) if Path(path).is_file() else {}


def previous_path(path: PathLike) -> Path:
    """Where `promote` keeps the model that it replaced in this file."""
    return Path(f"{Path(path).resolve()}.previous")


def _put_events(events: Interactions, arrays: Arrays) -> list[str]:
    arrays["events.indptr"] = events.indptr
    arrays["events.item"] = events.item.astype(np.min_scalar_type(events.n_items))
    for name, values in events.columns.items():
        arrays[f"events.columns.{name}"] = _narrowed(values)
    return list(events.columns)


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Floats in the smallest type that holds them exactly. Whole seconds fit in 32 bits."""
    with np.errstate(invalid="ignore", over="ignore"):
        for kind in (np.float16, np.uint32) if values.dtype.kind == "f" else ():
            if np.array_equal(narrow := values.astype(kind), values, equal_nan=True):
                return narrow
    return values


def _get_events(names: list[str], arrays: Arrays, users: int, items: int) -> Interactions:
    indptr, item = arrays["events.indptr"], arrays.pop("events.item").astype(np.int32)
    csr_array((item, item, indptr), (users, items)).check_format(full_check=True)
    columns = {name: arrays.pop(f"events.columns.{name}") for name in names}
    if any(values.shape != item.shape for values in columns.values()):
        raise ValueError("a column has the wrong length")
    wide = {n: v if v.dtype.kind == "i" else v.astype(np.float64) for n, v in columns.items()}
    return Interactions(indptr, item, items, wide)


def _finite(numbers: Any) -> Any:
    if not np.isfinite(numbers).all():
        raise ValueError("a number is not finite")
    return numbers


def _check_shapes(scorer: Scorer) -> None:
    graphs, (users, items) = scorer.graphs, scorer.graphs.shape
    parts = [*scorer.parts, *filter(None, [scorer.visitors])]
    marks = [marks for marks in (graphs.discounted, graphs.trusted) if marks is not None]
    checks = [
        users and items,
        *(m is None or has_shape(m, users, users) for m in (graphs.social, graphs.distrust)),
        graphs.unlisted is None or np.isin(graphs.unlisted, np.arange(items)).all(),
        *(mark.dtype == bool and mark.shape == (users,) for mark in marks),
        *(part.fits(users, items) for part in parts),
        *(_weights_fit(part, graphs) and _weights_fit(part.for_fresh, graphs) for part in parts),
    ]
    if not all(checks):
        raise ValueError("an array has the wrong shape")


def _weights_fit(part: Part, graphs: Graphs) -> bool:
    weights, trend = part.event_weights, part.trend
    if not graphs.period and (weights is not None or trend is not None or part.idle_power):
        return False
    return (
        (part.scale is None or part.scale.shape == (graphs.events.n_items,))
        and (trend is None or (trend.ndim == 1 and 0 < len(trend) <= len(FEATURES) + 1))
        and (weights is None or (len(weights) >= FIRST_TYPE and weights.shape[1:] == (DECAYS,)))
    )
