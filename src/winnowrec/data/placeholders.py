"""Ids such as `NULL` and `guest`, which a log writes where it has no user or item."""

import warnings

import numpy as np
import pyarrow.compute as pc

from winnowrec.core.errors import WinnowWarning
from winnowrec.data.ids import Ids
from winnowrec.data.io.arrays import mask
from winnowrec.data.io.columns import listed

_WORDS = (
    r"(?i)^(-1|\\N|[0-]{32,}|[[:punct:] ]*(n[/.]?a|nan|null|nil|none|undefined|unknown|missing|"
    r"not.?set|guest|anon|anonymous)?(.?user)?[[:punct:] ]*)$"
)
_NULLS = ("NULL", "null", "NaN", "nan", "None", "\\N", "#N/A")


def stands_for_nothing(ids: Ids) -> np.ndarray:
    """Marks the ids that are words such as `NULL`."""
    return mask(pc.match_substring_regex(ids.arrow, _WORDS))


def find_placeholders(ids: Ids, rows: np.ndarray, zero: bool) -> list[str]:
    """The ids that stand for nobody, given the position of each row's id or -1.

    Ids are opaque, so such a word must also have far more rows than is usual. It must then be the
    busiest of all, or stand among ids that are codes. With `zero`, 0 counts if it dwarfs the rest.
    """
    is_word = stands_for_nothing(ids)
    is_zero = mask(pc.equal(ids.arrow, "0")) & zero
    if not (is_word | is_zero).any():
        return []
    count = np.bincount(rows + 1, minlength=len(ids) + 1)[1:]
    found, others = np.zeros(len(ids), bool), (count > 0) & ~is_word & ~is_zero
    if others.any():
        coded = mask(pc.match_substring_regex(ids.arrow, r"[\d@]"))[others].mean() > 0.9
        usual, most = np.median(count[others]), count[others].max()
        found = is_word & (count > max(2 * usual, 0 if coded else most))
        found |= is_zero & (count > 10 * most) & (others.sum() >= 5)
    if kept := [label for label in ids.labels[is_word & ~found & (count > 0)] if label in _NULLS]:
        message = f"The id {listed(kept)} looks like a missing value, but counts as one id."
        warnings.warn(message, WinnowWarning, stacklevel=2)
    return ids.labels[found].tolist()
