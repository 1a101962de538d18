"""The catalogue in the order of a model's items: what `where`, `max_per` and `show` read."""

import re
import warnings
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from winnowrec.core.errors import DataError, SettingsError, WinnowWarning
from winnowrec.core.sparse import take_rows
from winnowrec.data import kinds
from winnowrec.data.attributes import values_of
from winnowrec.data.catalogue import Catalogue, nearest
from winnowrec.data.ids import Ids, id_text
from winnowrec.data.io.arrays import mask
from winnowrec.data.kinds import TEXT, Kind
from winnowrec.recommender.lists.request import Caps

Value: TypeAlias = str | float | bool
Where: TypeAlias = str | Iterable[str] | Mapping[str, Value | Iterable[Value]]
"""Conditions such as `"genre=Drama"` and `"price<20"`, or a dict of each column's wanted values."""
MaxPer: TypeAlias = str | Iterable[str] | Mapping[str, int]
"""Limits such as `"brand=2"`, or a dict such as `{"brand": 2}`."""

_CONDITION = re.compile(r"(.+?)(!=|<=|>=|==?|<|>)(.*)", re.DOTALL)
_REMEMBERED = 32
_SUGGESTED_FROM = 2000  # of a column's commonest values


class _Condition(NamedTuple):
    column: str
    sign: str
    values: tuple[str, ...]


class _Column(NamedTuple):
    matrix: csr_array
    """The model's items by the column's values."""
    labels: pa.Array
    keys: pa.Array
    """The values as text is compared."""
    measures: np.ndarray | None
    """The values as numbers or seconds, if the column holds numbers or times."""


class ItemTable:
    """Answers questions about the attributes of a model's items, by their positions."""

    def __init__(self, catalogue: Catalogue, items: Ids) -> None:
        self.catalogue, self.items, self.rows = catalogue, items, catalogue.ids.find(items.labels)
        self._columns: dict[str, _Column] = {}
        self._failing: dict[tuple[_Condition, ...], np.ndarray] = {}
        self._groups: dict[tuple[str, ...], tuple[csr_array, csr_array]] = {}

    def _column(self, name: str) -> _Column:
        if name not in self._columns:
            kind = self.catalogue.kinds[name]
            matrix, labels = values_of(self.catalogue.columns[name], kind)
            measures = kinds.measures(labels, kind) if kind in (Kind.NUMBER, Kind.TIME) else None
            matrix = take_rows(matrix, self.rows)
            self._columns[name] = _Column(matrix, labels, kinds.folded(labels), measures)
        return self._columns[name]

    def features(self) -> csr_array:
        """Items by attributes, in rows of unit length."""
        return self.catalogue.features(self.items).matrix

    def cells(self, items: np.ndarray, show: str | Iterable[str]) -> dict[str, pa.Array]:
        """Each named column, at the items with these positions. One at -1 has empty cells."""
        names = map(self.catalogue.column_named, _several(show))
        rows = np.where(items >= 0, self.rows[items], -1)
        return {name: self.catalogue.cells(name, rows) for name in names}

    def failing(self, where: Where) -> np.ndarray:
        """The positions of the items that fail a condition. Recent answers are remembered."""
        conditions = _conditions(where)
        if (found := self._failing.get(conditions)) is None:
            found = np.flatnonzero(~self._matching(conditions))
            self._failing = _remembering(self._failing, conditions, found)
        return found

    def _matching(self, conditions: tuple[_Condition, ...]) -> np.ndarray:
        """Marks the items that meet every condition. Of a column's wanted values, one is enough."""
        kept = np.ones(len(self.rows), bool)
        wanted: dict[str, np.ndarray] = {}
        for given, sign, values in conditions:
            name = self.catalogue.column_named(given)
            found = np.zeros(len(self.rows), bool)
            for value in values:
                found |= self._items_that(name, sign, value)
            if sign == "=":
                wanted[name] = wanted.get(name, False) | found
            else:
                kept &= found != (sign == "!=")
        return np.all([kept, *wanted.values()], axis=0)

    def _items_that(self, name: str, sign: str, value: str) -> np.ndarray:
        """Marks the items that have `value`, or one that compares with it as asked."""
        column, kind = self._column(name), self.catalogue.kinds[name]
        key = kinds.folded(pa.array([value], TEXT))[0].as_py()
        found, equality = mask(pc.equal(column.keys, key)), sign in ("=", "!=")
        if column.measures is not None and not (
            equality and np.isnan(column.measures[found]).any()
        ):
            found = _compared(name, kind, column.measures, sign, value)
        elif not equality:
            doubt = kinds.typed(name, self.catalogue.columns[name]).doubt
            raise SettingsError(
                f"{name}{sign}{value} cannot be tested: {sign} compares numbers or times, and "
                f"column {name!r} {doubt or f'has the type {kind}.'} "
                + nearest("", column.labels[:13].to_pylist())
            )
        elif kind == Kind.CATEGORY:  # `Jazz` is also a part of `Music > Jazz` and of `Jazz, live`.
            rows, parts = kinds.split(pc.replace_substring_regex(column.keys, "[,;]| > ", "|"))
            found[rows[mask(pc.equal(parts, key))]] = True
        elif kind == Kind.TAGS and not found.any():
            if len(tags := [tag.strip() for tag in value.split("&") if tag.strip()]) > 1:
                return np.all([self._items_that(name, sign, tag) for tag in tags], axis=0)
            if re.search("[,;|]", value):
                raise SettingsError(
                    f"Column {name!r} holds tags, and {value[:80]!r} is not one. Write "
                    f"{name}{sign}a&b for both of two tags, or repeat the condition for each."
                )
        if equality and not found.any() and (sign == "=" or column.measures is None):
            sizes = np.bincount(column.matrix.indices, minlength=len(column.labels))
            common = column.labels.take(np.argsort(-sizes, kind="stable")[:_SUGGESTED_FROM])
            hint = nearest(value[:80], common.to_pylist())
            message = f"No item has {value[:80]!r} in column {name!r}. {hint}"
            if sign == "=":
                raise SettingsError(message)
            if hint.startswith("Did you mean"):
                warnings.warn(message, WinnowWarning, stacklevel=2)
        return column.matrix @ found > 0

    def caps(self, max_per: MaxPer) -> Caps | None:
        """The limits on how many items of a list may share a value."""
        limits: dict[str, int] = {}
        for given, limit in _limits(max_per):
            name = self.catalogue.column_named(given)
            limits[name] = min(limit, limits.get(name, limit))
        if not limits:
            return None
        names = tuple(sorted(limits))
        matrices = [self._column(name).matrix for name in names]
        if (groups := self._groups.get(names)) is None:
            of_items = csr_array(hstack(matrices, format="csr"))
            groups = of_items, of_items.T.tocsr()
            self._groups = _remembering(self._groups, names, groups)
        widths = [matrix.shape[1] for matrix in matrices]
        return Caps(*groups, np.repeat([limits[name] for name in names], widths))


def _compared(name: str, kind: Kind, measures: np.ndarray, sign: str, value: str) -> np.ndarray:
    """Marks the numbers or times that meet a condition. A day, month or year counts as a whole."""
    text = pa.array([value], TEXT)
    try:
        if kind == Kind.NUMBER and (number := kinds.plain_numbers(_unpadded(text))) is not None:
            first = last = float(number[0].as_py())
        else:
            first = kinds.seconds(text, {})[0]
            times = measures if kind == Kind.TIME else kinds.counted_seconds(measures)
            if times is None or np.isnan(first):
                raise DataError("write a number such as 9.99, or a date such as 2024-01-31.")
            unit = {4: "Y", 7: "M"}.get(len(value), "D") if ":" not in value else None
            measures, last = times, first
            if unit:
                end = np.datetime64(int(first), "s").astype(f"datetime64[{unit}]") + 1
                last = end.astype("datetime64[s]").astype(np.int64) - 1e-3
    except DataError as error:
        problem = str(error).partition(" Add --")[0]
        raise SettingsError(
            f"Column {name!r} holds {kind}s, and {value[:80]!r} is not a clear one: {problem}"
        ) from None
    tests = {"<": measures < first, "<=": measures <= last}
    tests |= {">": measures > last, ">=": measures >= first}
    return tests.get(sign, tests[">="] & tests["<="])


def _unpadded(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, r"^0+(\d)", r"\1")


def _remembering(answers: dict, key: object, answer: object) -> dict:
    """A new dict of the latest answers. Threads that read the old one are not disturbed."""
    return dict([*answers.items(), (key, answer)][-_REMEMBERED:])


def _several(given: object) -> list:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _conditions(where: Where) -> tuple[_Condition, ...]:
    if isinstance(where, Mapping):
        return tuple(_Condition(n, "=", tuple(map(_text, _several(v)))) for n, v in where.items())
    found = []
    for condition in _several(where):
        if not isinstance(condition, str) or not (match := _CONDITION.fullmatch(condition)):
            raise SettingsError(
                f"--where takes COLUMN=VALUE, or !=, <, <=, > or >= in place of =; "
                f"not {condition!r}."
            )
        name, sign, value = (piece.strip() for piece in match.groups())
        found.append(_Condition(name, "=" if sign == "==" else sign, (value,)))
    return tuple(found)


def values_by_column(given: Where) -> list[tuple[str, str]]:
    """The columns and values in a dict, or in texts such as `country=France`."""
    if isinstance(given, Mapping):
        pairs = [(name, one) for name, own in given.items() for one in _several(own)]
        return [(name, "" if value is None else _text(value)) for name, value in pairs]
    for text in (texts := _several(given)):
        if not isinstance(text, str) or "=" not in text:
            raise SettingsError(f"--attributes takes COLUMN=VALUE, not {str(text)[:80]!r}.")
    return [(name.strip(), value.strip()) for name, value in (t.split("=", 1) for t in texts)]


def _text(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return (id_text(value) or str(value)).strip()


def _limits(max_per: MaxPer) -> list[tuple[str, int]]:
    if isinstance(max_per, Mapping):
        given = [(name, str(limit)) for name, limit in max_per.items()]
    else:
        given = [str(text).rpartition("=")[::2] for text in _several(max_per)]
    for name, limit in given:
        if not name or not re.fullmatch(r"[1-9][0-9]{0,8}", limit.strip()):
            text = f"{name}={limit}" if name else limit
            raise SettingsError(f"--max-per takes COLUMN=N, where N is 1 or more; not {text!r}.")
    return [(str(name).strip(), int(limit)) for name, limit in given]
