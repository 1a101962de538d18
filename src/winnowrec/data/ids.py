"""Opaque ids, held as text, and their positions."""

import re
import warnings
import zlib
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import WinnowWarning

_INTEGER = r"(?:0|-?[1-9][0-9]*)"
_WHOLE = re.compile(rf"({_INTEGER})(\.0+)?")
VISITOR = "session:"
"""Starts the id of an anonymous visitor, which their session's id ends."""
_EXACT = 2**53  # from here on, a float may be another whole number rounded


def id_text(value: Any) -> str | None:
    """The text of one id, or None if the value is not an id. 7, 7.0 and "7" are the same id."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        return str(int(value)) if abs(float(value)) < _EXACT and value == int(value) else None
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        return value.hex() if "\ufffd" in text else text
    if isinstance(value, Decimal) and value.is_finite():
        return str(int(value)) if value == int(value) else f"{value:f}".rstrip("0")
    if pd.api.types.is_scalar(value):
        return None if pd.isna(value) else str(value)
    return None if isinstance(value, list | dict | np.ndarray) else str(value)


def ids_text(column: pa.Array) -> pa.Array:
    """`id_text` of a whole column."""
    column = decoded(column)
    if pa.types.is_floating(column.type):
        numbers = column.to_numpy(zero_copy_only=False)
        exact = 2 ** (np.finfo(numbers.dtype).nmant + 1)
        whole = (np.abs(numbers) < exact) & (numbers == np.floor(numbers))
        column = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=~whole)
    if pa.types.is_integer(column.type) or is_text(column.type):
        return column.cast(pa.string())
    return pa.array([id_text(value) for value in column.to_pylist()], pa.string())


def decoded(column: pa.Array) -> pa.Array:
    """A categorical column as plain values."""
    if not pa.types.is_dictionary(column.type):
        return column
    values = column.dictionary
    # Arrow cannot take from the string views that Polars gives.
    return (values.cast(pa.string()) if is_text(values.type) else values).take(column.indices)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _all_integers(labels: pd.Index) -> bool:
    """Whether each label is exactly the text of an integer, which "007" is not, or a visitor's."""
    return bool((labels.str.fullmatch(_INTEGER) | labels.str.startswith(VISITOR)).all())


def _other_spelling(text: str | None) -> str | None:
    """7 for 7.0 and 7.0 for 7. A table with a gap in an integer column is often saved so."""
    if text is None or not (match := _WHOLE.fullmatch(text)):
        return None
    return match[1] if match[2] else text + ".0"


def session_hash(label: str) -> int:
    """What stands for a session's id among the events."""
    return zlib.crc32(whole_spelling(label).encode()) >> 1


def whole_spelling(text: str) -> str:
    """7 for 7.0, and any other id as it is."""
    return match[1] if "." in text and (match := _WHOLE.fullmatch(text)) else text


class Ids:
    """An ordered set of ids. `integer` says that the caller gave them, and gets them, as ints."""

    def __init__(self, labels: Sequence[str] | pd.Index, integer: bool = False) -> None:
        self.labels = pd.Index(labels, dtype=str)
        self.integer = integer

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"Ids({len(self):,} {'integers' if self.integer else 'texts'})"

    @cached_property
    def arrow(self) -> pa.Array:
        """`labels`, without a copy."""
        return pa.array(self.labels, pa.large_string())

    @cached_property
    def visitors(self) -> np.ndarray:
        """Marks the ids that are spelled as those of anonymous visitors."""
        return np.asarray(self.labels.str.startswith(VISITOR), bool)

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        return dict(zip(self.labels.tolist(), range(len(self)), strict=True))

    @cached_property
    def _values(self) -> np.ndarray:
        if not self.integer:
            return self.labels.to_numpy(dtype=object)
        numbers = [int(label) for label in self.labels.where(~self.visitors, "0").tolist()]
        fits = not numbers or -(2**63) <= min(numbers) <= max(numbers) < 2**63
        return np.array(numbers, dtype=np.int64 if fits else object)

    def find(self, values: Any) -> np.ndarray:
        """The position of each value, or -1 where it is unknown. "7.0" finds "7" and back."""
        values = values.tolist() if hasattr(values, "tolist") else list(values)
        position = self._positions.get
        texts = values if {*map(type, values)} == {str} else map(id_text, values)
        found = np.fromiter(map(position, texts, repeat(-1)), np.int64, len(values))
        for at in (found < 0).nonzero()[0].tolist():
            found[at] = position(_other_spelling(id_text(values[at])), -1)
        return found

    def spelled(self, labels: list[str]) -> list[str]:
        """The labels, with this set's own `7` in place of a `7.0` that finds it."""
        dotted = [label for label in labels if "." in label and label.endswith("0")]
        if not dotted:
            return labels
        found = zip(dotted, self.find(dotted).tolist(), strict=True)
        own = {label: self.labels[at] for label, at in found if at >= 0}
        return [own.get(label, label) for label in labels]

    def take(self, indices: Any) -> np.ndarray:
        """The ids at these positions, in the caller's type. With a visitor's, all are text."""
        at = np.asarray(indices, dtype=np.int64)
        if self.integer and self.visitors[at].any():
            return self.labels[at].to_numpy(dtype=object)
        return self._values[at]

    def select(self, mask: np.ndarray) -> "Ids":
        """The ids where `mask` is true, in the same order."""
        return self if mask.all() else Ids(self.labels[mask], self.integer)

    def union(self, other: "Ids") -> "Ids":
        """These ids at their positions, then those that only `other` has."""
        new = other.labels[self.find(other.labels) < 0]
        decimal = new.str.fullmatch(rf"{_INTEGER}\.0+")
        if decimal.any() and len(self) and _all_integers(self.labels):
            new = new.where(~decimal, new.str.replace(r"\.0+$", "", regex=True)).unique()
        integer = self.integer and _all_integers(new)
        if self.integer and len(self) and not integer:
            text = new[~new.str.fullmatch(_INTEGER) & ~new.str.startswith(VISITOR)][0]
            _warn(
                f"The id {text[:40]!r} is text, and the others were integers. From now on, "
                "results hold all of these ids as text."
            )
        return Ids(self.labels.append(new), integer)


def _warn(message: str) -> None:
    warnings.warn(message, WinnowWarning, stacklevel=3)


def _mended(labels: pa.Array) -> pa.Array | None:
    """Warn of ids that another program has rewritten. Gives 7 for 7.0 if those have to merge."""
    for pattern, cause in (
        (r"^\d[.,]\d+E\+\d\d$", "rounded, so ids may have merged"),
        (r"^[1-9]\d{0,2}([,\pZ]\d{3})+$", "wrote with separators, so it matches no other table"),
    ):
        if len(found := labels.filter(pc.match_substring_regex(labels, pattern))):
            _warn(f"The id {found[0].as_py()!r} looks like a number that a spreadsheet {cause}.")
    if not len(found := labels.filter(pc.match_substring_regex(labels, rf"^{_INTEGER}\.0+$"))):
        return None
    whole = pc.replace_substring_regex(labels, rf"^({_INTEGER})\.0+$", r"\1")
    twins = len(whole.unique()) < len(labels)
    merge = twins and pc.all(pc.match_substring_regex(whole, f"^{_INTEGER}$")).as_py()
    outcome = "It matches that integer in other tables."
    if merge:
        outcome = "Such ids are read as the integers that other rows hold."
    elif twins:
        outcome = "Some ids occur in both spellings and count twice, since other ids are text."
    _warn(f"The id {found[0].as_py()!r} looks like an integer saved as a decimal. {outcome}")
    return whole if merge else None


def encode(columns: Sequence[pa.ChunkedArray], integer: bool) -> tuple[Ids, list[np.ndarray]]:
    """The sorted ids of some text columns, and each column as positions among them, or -1.

    Numbers come first, by size, so the order depends on neither row order nor file format.
    """
    chunks = [chunk for column in columns for chunk in column.chunks]
    coded = pa.chunked_array(chunks, pa.string()).dictionary_encode().combine_chunks()
    labels, indices = coded.dictionary, coded.indices
    if (mended := _mended(labels)) is not None:
        again = mended.dictionary_encode()
        labels, indices = again.dictionary, again.indices.take(indices)
    size = pc.if_else(pc.ascii_is_decimal(labels), pc.binary_length(labels), 2**30)
    order = pc.sort_indices(
        pa.table({"size": size, "text": labels}), [("size", "ascending"), ("text", "ascending")]
    ).to_numpy()
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order))
    index = pd.Index(labels.take(order).to_pandas(), dtype=str)
    ends = np.cumsum([len(column) for column in columns])[:-1]
    codes = np.split(np.append(position, np.int32(-1))[indices.fill_null(-1).to_numpy()], ends)
    return Ids(index, integer and _all_integers(index)), codes
