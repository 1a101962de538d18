"""Keeping text as text in a spreadsheet, in a way that our readers can undo.

A cell that could start a formula, and is no number, gets a leading apostrophe. White space at
either end, which the readers trim, is guarded by one too. A cell that already looks guarded gets
one more, so `escape` and `unescape` are exact inverses, and an ordinary `'tis` is left alone.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SPACE = r"\s\p{Z}\x0b\x1c-\x1f\x85"
_RISKY = rf"[=+\-@{_SPACE}]"
_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def holds(column: pa.Array, *marks: bytes) -> bool:
    """A fast look at a `string` column's bytes. False means that no cell holds any of `marks`."""
    _, offsets, buffer = column.buffers()
    if buffer is None or not len(column):
        return False
    start, end = np.frombuffer(offsets, np.int32)[[column.offset, column.offset + len(column)]]
    raw = buffer[start:end].to_pybytes()
    return any(mark in raw for mark in marks)


def escape(column: pa.Array) -> pa.Array:
    """Guard the cells of a text column."""
    if not pc.any(pc.match_substring_regex(column, rf"^'*{_RISKY}|[{_SPACE}]'*$")).as_py():
        return column
    guarded = pc.replace_substring_regex(column, rf"^('*{_RISKY})", r"'\1", max_replacements=1)
    guarded = pc.replace_substring_regex(guarded, rf"([{_SPACE}]'*)$", r"\1'")
    return pc.if_else(pc.match_substring_regex(column, _NUMBER), column, guarded)


def unescape(column: pa.Array) -> pa.Array:
    """Take the guards off the cells of a text column."""
    if not holds(column, b"'"):
        return column
    column = pc.replace_substring_regex(column, rf"([{_SPACE}]'*)'$", r"\1")
    return pc.replace_substring_regex(column, rf"^'('*{_RISKY})", r"\1", max_replacements=1)


def were_escaped(cells: pa.Array) -> bool:
    """Whether `escape` can have written these distinct cells. If not, an apostrophe is text."""
    bare = cells.filter(pc.match_substring_regex(cells, r"^[=+\-@]"))
    only_numbers = pc.all(pc.match_substring_regex(bare, _NUMBER), min_count=0).as_py()
    return only_numbers and len(unescape(cells).unique()) == len(cells)
