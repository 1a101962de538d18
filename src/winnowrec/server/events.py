"""From the body of `POST /events` to rows for the store. One bad event refuses them all."""

import json
import time
from collections.abc import Mapping
from functools import lru_cache
from math import isnan
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from winnowrec.core.errors import DataError
from winnowrec.data.ids import VISITOR, session_hash, whole_spelling
from winnowrec.data.interactions import Role
from winnowrec.data.io.columns import listed
from winnowrec.data.values import event_columns
from winnowrec.server import schemas
from winnowrec.store.rows import Row, key_of


class Reader:
    """Checks events by the rules of one model."""

    def __init__(self, reading: Mapping[str, Any] | None) -> None:
        self._reading = reading or {}
        self._is_like = lru_cache(1024)(self._is_like_now)

    def _is_like_now(self, event: str | None, rating: float | None) -> bool:
        columns = event_columns(self._reading, types=[event], ratings=[rating])
        return bool(columns.get("role", [Role.TAKEN])[0] <= Role.INTEREST)

    def rows(self, body: bytes) -> list[Row]:
        events, now, rows = _events(body), time.time(), list[Row]()
        for event, moment in zip(events, self._times(events), strict=True):
            session = None if event.session is None else whole_spelling(str(event.session))
            user, item = (
                f"{VISITOR}{session}" if event.user is None else str(event.user),
                str(event.item),
            )
            kind = None if event.event is None else str(event.event)
            try:
                if event.user is None and session is None:
                    raise DataError("It needs a user, or the session of an anonymous visitor.")
                if "\0" in f"{user}{item}{kind}{event.list}":
                    raise DataError("Its text holds a NUL character.")
                source = event.list if self._is_like(kind, event.rating) else None
                signals = self._signals(event.model_extra) if event.model_extra else None
            except DataError as error:
                raise DataError(f"Event {len(rows) + 1}: {error} No event was kept.") from None
            key = None if event.id is None else key_of(user, event.id)
            now += 1e-6  # so that those without times keep their order
            row = Row(user, item, now, moment, kind, event.rating, signals, key, source)
            rows.append(row if session is None else row._replace(session=session_hash(session)))
        return rows

    def _signals(self, given: dict[str, Any]) -> str:
        if odd := [name[:40] for name in given if name not in self._reading.get("signals", ())]:
            raise DataError(f"There is no field or signal {listed(odd[:1])}.")
        return json.dumps(given)

    def _times(self, events: list[schemas.Posted]) -> list[Any]:
        """Seconds since 1970. Plain numbers skip the reader of dates, which is slow to start."""
        times: list[Any] = [event.time for event in events]
        rest, dated = times.copy(), self._reading.get("dated")
        for at, given in enumerate(times if dated else ()):
            if isinstance(given, int | float) and (1e9 < given < 4e9 or 1e12 < given < 4e12):
                times[at], rest[at] = given / (1000 if given > 1e12 else 1), None
        for at, found in enumerate(event_columns(self._reading, times=rest).get("time", ())):
            if rest[at] is not None and isnan(found):
                raise DataError(f"Event {at + 1}: {listed([rest[at]])} is no plausible time.")
            times[at] = times[at] if rest[at] is None else float(found)
        return times


def _events(body: bytes) -> list[schemas.Posted]:
    try:
        given = from_json(body)
    except ValueError as error:
        raise DataError(f"The body is not JSON: {error}.") from None
    if not isinstance(given, dict) or "events" not in given:
        given = {"events": given if isinstance(given, list) else [given]}
    try:
        return schemas.Events.model_validate(given).events
    except ValidationError as error:
        first = error.errors()[0]
        name, *steps = first["loc"]
        where = f"Event {int(steps[0]) + 1}" if steps else str(name)[:40]
        where += "".join(f", {str(field)[:40]}" for field in steps[1:2])
        raise DataError(f"{where}: {first['msg']}. No event was kept.") from None
