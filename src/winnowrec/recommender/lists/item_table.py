"""The catalogue in the order of a model's items: what `where`, `max_per` and `show` read."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from winnowrec.core.errors import SettingsError
from winnowrec.core.sparse import take_rows
from winnowrec.data.attributes import Kind, values_of
from winnowrec.data.catalogue import Catalogue, nearest
from winnowrec.data.ids import Ids, id_text
from winnowrec.recommender.lists.request import Caps

Value: TypeAlias = str | float | bool
Where: TypeAlias = str | Iterable[str] | Mapping[str, Value | Iterable[Value]]
"""Conditions such as `"genre=Drama"` and `"price<20"`, or a dict of each column's wanted values."""
MaxPer: TypeAlias = str | Iterable[str] | Mapping[str, int]
"""Limits such as `"brand=2"`, or a dict such as `{"brand": 2}`."""

_CONDITION = re.compile(r"(.+?)(!=|<=|>=|==?|<|>)(.*)", re.DOTALL)
_COMPARISONS = {"<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal}
_DATE = r"^\d{4}-\d\d(-\d\d)?"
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
    """The values as they are compared: numbers, or text in lower case."""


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
            keys = labels.cast(pa.float64()) if kind == Kind.NUMBER else pc.utf8_lower(labels)
            self._columns[name] = _Column(take_rows(matrix, self.rows), labels, keys)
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
            column = self._column(name)
            chosen = np.zeros(len(column.labels), bool)
            for value in values:
                chosen |= self._values_that(name, sign, value)
            if sign == "=":
                wanted[name] = wanted.get(name, False) | chosen
            else:
                kept &= (column.matrix @ chosen > 0) != (sign == "!=")
        for name, chosen in wanted.items():
            kept &= self._column(name).matrix @ chosen > 0
        return kept

    def _values_that(self, name: str, sign: str, value: str) -> np.ndarray:
        """Marks the values of a column that equal `value`, or that compare with it as asked."""
        column = self._column(name)
        key: str | float = value.lower()
        if self.catalogue.kinds[name] == Kind.NUMBER:
            try:
                key = float(value)
            except ValueError:
                raise SettingsError(f"Column {name!r} holds numbers, not {value!r}.") from None
        elif sign in _COMPARISONS:
            dated = pc.match_substring_regex(column.labels, _DATE).false_count == 0
            if not (dated and re.match(_DATE, value)):
                raise SettingsError(
                    f"{name}{sign}{value} cannot be tested: {sign} compares numbers, or dates "
                    f"written as 2024-01-31. {nearest('', column.labels[:13].to_pylist())}"
                )
        found = _COMPARISONS.get(sign, pc.equal)(column.keys, key)
        if sign not in _COMPARISONS and not found.true_count:
            sizes = np.bincount(column.matrix.indices, minlength=len(column.labels))
            common = column.labels.take(np.argsort(-sizes, kind="stable")[:_SUGGESTED_FROM])
            raise SettingsError(
                f"No item has {value[:80]!r} in column {name!r}. "
                + nearest(value[:80], common.to_pylist())
            )
        return found.to_numpy(zero_copy_only=False)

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
