"""The model file: which arrays hold a recommender, and how they are narrowed without loss."""

from dataclasses import fields
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from winnowrec.core.archive import Arrays, read_archive, write_archive
from winnowrec.core.errors import ModelFileError
from winnowrec.core.files import PathLike
from winnowrec.core.sparse import LARGEST_HALF
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.ids import Ids
from winnowrec.data.interactions import Interactions
from winnowrec.recommender.features.history import DECAYS, FIRST_TYPE
from winnowrec.recommender.features.trends import FEATURES
from winnowrec.recommender.parts import (
    AnyPart,
    Attributes,
    Bias,
    Factors,
    Friends,
    FriendsLately,
    Neighbours,
    NextItems,
    OwnItems,
    Transitions,
)
from winnowrec.recommender.scorer import Scorer

FORMAT = 2
_KINDS = (
    Factors,
    Bias,
    Friends,
    Neighbours,
    Transitions,
    NextItems,
    OwnItems,
    FriendsLately,
    Attributes,
)
_PARTS: dict[str, Any] = {kind.__name__: kind for kind in _KINDS}
_MARKS = "discounted", "trusted", "unlisted"
_RENAMED = {"tilt": "activity_power"}  # the fields that format 1 names otherwise


def write_model(
    path: PathLike, users: Ids, items: Ids, scorer: Scorer, info: Any, catalogue: Catalogue | None
) -> None:
    arrays: Arrays = {} if catalogue is None else catalogue.to_arrays()

    def put(name: str, value: Any) -> Any:
        """The value's entry in the header, its arrays going to `arrays`."""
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

    def put_part(number: int | str, part: AnyPart) -> dict[str, Any]:
        entries = {f.name: put(f"{number}.{f.name}", getattr(part, f.name)) for f in fields(part)}
        return {"kind": type(part).__name__} | entries

    arrays |= {name: marks for name in _MARKS if (marks := getattr(scorer, name)) is not None}
    header = {
        "users": {"labels": users.labels.tolist(), "integer": users.integer},
        "items": {"labels": items.labels.tolist(), "integer": items.integer},
        "events": _put_events(scorer.events, arrays),
        "social": put("social", scorer.social),
        "parts": [put_part(number, part) for number, part in enumerate(scorer.parts)],
        "visitors": scorer.visitors and put_part("visitors", scorer.visitors),
        "period": scorer.period,
        "info": info,
    }
    write_archive(path, "model", FORMAT, header, arrays)


def read_model(path: PathLike) -> tuple[Ids, Ids, Scorer, Any, Catalogue | None]:
    header, arrays = read_archive(path, "model", FORMAT)

    def get(entry: Any) -> Any:
        if isinstance(entry, list):
            return [str(name) for name in entry]
        if not isinstance(entry, dict):
            return entry if entry is None else _finite(entry)
        if "dense" in entry:
            return _finite(arrays.pop(entry["dense"]).astype(np.float32, copy=False))
        name = entry["sparse"]
        indptr = arrays[f"{name}.indptr"]
        indices = arrays.pop(f"{name}.indices").astype(indptr.dtype)
        data = arrays.pop(f"{name}.data", np.ones(len(indices), np.float32)).astype(np.float32)
        matrix = csr_array((_finite(data), indices, indptr), tuple(entry["shape"]))
        matrix.check_format(full_check=True)  # SciPy trusts indices, and would read past an array
        return matrix

    def get_part(part: dict[str, Any]) -> Any:
        kind = _PARTS[part.pop("kind")]
        return kind(**{_RENAMED.get(name, name): get(entry) for name, entry in part.items()})

    try:
        users, items = Ids(**header["users"]), Ids(**header["items"])
        if "seen" in header:  # format 1 has pairs alone
            events = Interactions.from_matrix(get(header["seen"]))
        else:
            events = _get_events(header["events"], arrays, len(users), len(items))
        scorer = Scorer(
            [get_part(part) for part in header["parts"]],
            events,
            get(header["social"]),
            get(header.get("period")),
            header.get("visitors") and get_part(header["visitors"]),
            **{name: arrays.get(name) for name in _MARKS},
        )
        _check_shapes(scorer, len(users), len(items))
        catalogue = Catalogue.from_arrays(arrays) if "catalogue" in arrays else None
        return users, items, scorer, dict(header["info"]), catalogue
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise ModelFileError(f"{path} is damaged: its parts do not fit together.") from error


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


def _check_shapes(scorer: Scorer, users: int, items: int) -> None:
    parts = [*scorer.parts, *filter(None, [scorer.visitors])]
    marks = [marks for marks in (scorer.discounted, scorer.trusted) if marks is not None]
    checks = [
        users and items and _fits(scorer.seen, users, items),
        scorer.social is None or _fits(scorer.social, users, users),
        scorer.unlisted is None or np.isin(scorer.unlisted, np.arange(items)).all(),
        *(mark.dtype == bool and mark.shape == (users,) for mark in marks),
        *(_part_fits(part, users, items) and _weights_fit(part, scorer) for part in parts),
    ]
    if not all(checks):
        raise ValueError("an array has the wrong shape")


def _weights_fit(part: AnyPart, scorer: Scorer) -> bool:
    weights, trend = part.event_weights, part.trend
    if not scorer.period and (weights is not None or trend is not None or part.idle_power):
        return False
    return (
        (part.scale is None or part.scale.shape == (scorer.events.n_items,))
        and (trend is None or (trend.ndim == 1 and 0 < len(trend) <= len(FEATURES) + 1))
        and (weights is None or (len(weights) >= FIRST_TYPE and weights.shape[1:] == (DECAYS,)))
    )


def _fits(matrix: Any, *shape: int) -> bool:
    return isinstance(matrix, csr_array) and matrix.shape == shape


def _part_fits(part: AnyPart, users: int, items: int) -> bool:
    if isinstance(part, Factors):
        heights = [(part.inputs, items), (part.own, users), (part.friend_inputs, users)]
        width = part.items.shape[1]
        tables = [(part.items, items), *heights]
        return all(table is None or table.shape == (height, width) for table, height in tables)
    if isinstance(part, Attributes):
        return _fits(part.links, len(part.names), items)
    if isinstance(part, Neighbours):
        return _fits(part.links, users if part.of_friends else items, items)
    return part.values.shape == (items,)
