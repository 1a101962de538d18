"""Histories given as lists of items or of records."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from winnowrec.core.errors import DataError
from winnowrec.data.ids import id_text
from winnowrec.data.io.columns import listed
from winnowrec.data.pairs import Pairs
from winnowrec.data.values import event_columns

Entry: TypeAlias = str | int | Mapping[str, object]
"""An item, or a record with `item` and any of `time`, `event`, `rating` and the signals."""

_FIELDS = {"time": "times", "event": "types", "rating": "ratings"}


def history_pairs(
    entries: Mapping[str, Iterable[Entry]], reading: Mapping[str, Any] | None
) -> Pairs:
    """Each user's entries as events. `row` holds an entry's place in its list, from 1."""
    users, items, rows, records = [], [], [], []
    fields = [*_FIELDS, *(names := (reading or {}).get("signals", []))]
    for user, own in entries.items():
        for row, entry in enumerate(own, 1):
            record = entry if isinstance(entry, Mapping) else {"item": entry}
            if extra := [key for key in record if key != "item" and key not in fields]:
                raise DataError(
                    f"A record of a history has 'item' and any of {listed(fields)}; "
                    f"not {listed(extra)}."
                )
            if not (item := id_text(record.get("item"))):
                raise DataError(f"{listed([entry])} is not an id, so it names no item.")
            users.append(user)
            items.append(item)
            rows.append(row)
            records.append(record)
    raw = {word: [record.get(key) for record in records] for key, word in _FIELDS.items()}
    raw = {word: cells for word, cells in raw.items() if any(c is not None for c in cells)}
    signals = {n: [r.get(n) for r in records] for n in names if any(n in r for r in records)}
    columns = event_columns(reading, **raw, signals=signals) if raw or signals else {}
    return Pairs.of(users, items, row=np.array(rows, np.int32), **columns)
