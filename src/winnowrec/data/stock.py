"""Which column of an items table says whether an item can be had, and what its cells say."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from winnowrec.core.errors import DataError
from winnowrec.data.io.columns import Options, listed
from winnowrec.data.io.numbers import MISSING
from winnowrec.data.kinds import CODE_NAME, TEXT, bare_name

AVAILABLE = "available"
_PHRASES = {
    **dict.fromkeys(("instock", "available", "preorder", "backorder", "onbackorder"), True),
    **dict.fromkeys(("outofstock", "unavailable", "soldout", "discontinued"), False),
}
_ANSWERS = {
    **dict.fromkeys(("true", "yes", "y", "t"), True),
    **dict.fromkeys(("false", "no", "n", "f"), False),
}
_HINT = re.compile(r"stock|availab|inventor|onhand|soldout|discontinu|active$|^q(uanti)?ty$")
_OPPOSITE = re.compile(r"outof|soldout|^(is)?(un|not|inactive)|discontinu")
_ADVICE = "Name the column that retires items with --available-col, or '' for none."


def availability(
    where: str, columns: Mapping[str, pa.Array], labels: pa.Array, options: Options
) -> pa.Array | None:
    """Each row's "true" or "false", if a column says. A number is a count of stock."""
    if (name := _stock_column(where, columns, options)) is None:
        return None
    coded = columns[name].dictionary_encode()
    flags = {cell: _flag(name, cell) for cell in coded.dictionary.to_pylist()}
    for cell, flag in flags.items():
        if flag is None and cell.casefold() not in MISSING:
            item = labels[pc.index(columns[name], cell).as_py()].as_py()
            raise DataError(
                f"{where}, item {item!r}, column {name!r}: {listed([cell])} is neither true nor "
                "false. Write true or false, yes or no, or the number in stock."
                + f" {_ADVICE}"
                * (name != AVAILABLE)
            )
    return pa.array(flags.values(), pa.bool_()).cast(TEXT).take(coded.indices)


def _stock_column(where: str, columns: Mapping[str, pa.Array], options: Options) -> str | None:
    """A column is taken if it plainly tells of stock. One that only may is a question."""
    chosen = options.rules.get("available_col")
    if named := [name for name in columns if chosen and name.casefold() == chosen.casefold()]:
        return named[0]
    if options.available_col:
        raise DataError(
            f"{where} has no column {chosen!r} (--available-col). It has {listed(list(columns))}."
        )
    if AVAILABLE in columns or chosen == "":
        return AVAILABLE if AVAILABLE in columns else None
    sure, maybe = [], []
    for name, cells in columns.items():
        word, values = _word(bare_name(name)), cells.drop_null().unique()[:1000].to_pylist()
        spelled = any(_word(value) in ("instock", "outofstock", "soldout") for value in values)
        spelled = spelled and len(values) < 10
        if not (spelled or _HINT.search(word)) or CODE_NAME.search(name):
            continue
        flags = {_flag(name, value) for value in values if value.casefold() not in MISSING}
        plain = word.removeprefix("is") in {*_PHRASES, "stock", "availability", "inventory"}
        if flags and None not in flags and (spelled or plain) and "order" not in word:
            sure.append(name)
        elif False in flags:
            maybe.append(name)
    if len(sure) == 1 or not (sure or maybe):
        return next(iter(sure), None)
    raise DataError(f"{where}: {listed(sure or maybe)} may say which items are sold out. {_ADVICE}")


def _word(text: str) -> str:
    """`In stock?`, `in_stock` and `https://schema.org/InStock` are one word."""
    return re.sub(r"^http.*/|[\W_]+", "", text.casefold())


def _flag(name: str, cell: str) -> bool | None:
    if (word := _word(cell)) in _PHRASES:
        return _PHRASES[word]
    is_count = re.fullmatch(r"-?\d[\d,. ]*", cell)
    answer = bool(re.match(r"[^-]*[1-9]", cell)) if is_count else _ANSWERS.get(word)
    return None if answer is None else answer != bool(_OPPOSITE.search(_word(name)))
