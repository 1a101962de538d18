"""The ids in a table's cells."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError
from winnowrec.data.ids import ids_text
from winnowrec.data.io.arrays import Column, Place, each, mask
from winnowrec.data.io.columns import listed
from winnowrec.data.io.limits import LIMITS, check_limit

_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|sum|average)( ?\(.*\)| rows?)?:?", re.IGNORECASE)


def read_id_cells(column: Column, place: Place, optional: bool = False) -> Column:
    """The ids as text. A missing one is null if it is `optional`, and else an error."""
    ids = each(ids_text, column)
    sizes = pc.binary_length(ids).fill_null(0).to_numpy()
    if sizes.max(initial=0) > LIMITS["bytes in an id"]:
        check_limit(place(int(sizes.argmax())), "bytes in an id", sizes.max())
    if sizes.all():
        return ids
    missing = mask(column.is_null(nan_is_null=True)) | mask(pc.equal(ids, ""))
    if len(inexact := np.flatnonzero((sizes == 0) & ~missing)):
        raise DataError(
            f"{place(inexact[0])}: {listed([column[inexact[0]].as_py()])} is not an exact id. "
            "Store ids as text or integers."
        )
    if not optional:
        at = int(missing.argmax())
        raise DataError(f"{place(at)}: the id is missing. Fill it in or delete the row.")
    return pc.if_else(missing, None, ids)


def holds_numbers(column: Column) -> bool:
    """Whether these ids came as numbers, so that results should hold integers."""
    kind = column.type
    return pa.types.is_integer(kind) or pa.types.is_decimal(kind) or kind in ("double", "null")


def refuse_totals(ids: Column, place: Place) -> None:
    """Refuse a last row whose id is a word such as `Total`, which no other row has."""
    final, last = ids[-1].as_py() or "", len(ids) - 1
    if _TOTAL.fullmatch(final) and 0 < pc.index(ids, final).as_py() == last:
        raise DataError(
            f"{place(last)}: {final!r} looks like a row of totals. "
            "Delete the line or, if it is data, move it further up."
        )
