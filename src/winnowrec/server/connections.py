"""Limits on connections, so that idle and half-sent ones cannot shut other callers out."""

import asyncio
import sys
import time
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from winnowrec.server import schemas

HEAD_SECONDS = 10.0  # to send a request's line and headers, or to take an answer
MAX_HEAD_BYTES = 1 << 16
_MAX_REQUEST_BYTES = 16 * schemas.MAX_BODY_BYTES  # A refused body is read and dropped, up to this.
_SPARE_FILES = 64  # for the model file, imports and the event loop


def _max_connections() -> int:
    if sys.platform == "win32":  # Sockets do not count as files there.
        return 10_000
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(10_000, max(files - _SPARE_FILES, files // 2)) if files > 0 else 10_000


class Connection(HttpToolsProtocol):
    """Uvicorn's connection, dropped if its caller keeps the server waiting or sends too much.

    When connections run out, the one that has waited longest for its caller makes room.
    """

    _most: ClassVar[int] = _max_connections()
    _waiting: ClassVar[dict["Connection", float]] = {}
    """When each connection that waits for its caller is to be dropped, longest waiting first."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._received, self._in_head = 0, True
        self._wait(HEAD_SECONDS)
        self._timer = self.loop.call_later(HEAD_SECONDS, self._check_time)
        if len(self.connections) > self._most:
            next(iter(self._waiting))._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._waiting.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)
        if self._in_head and self._received > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The address and headers are too long. Use POST for long lists.")
        elif self._received > _MAX_REQUEST_BYTES:
            self._drop()

    def on_headers_complete(self) -> None:
        self._in_head = False
        self._wait(schemas.BODY_SECONDS + 1)  # The guard's refusal of a late body comes first.
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._received, self._in_head = 0, True
        if not self.cycle.response_complete and not self.flow.write_paused:
            self._waiting.pop(self, None)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline:
            self._wait(HEAD_SECONDS)
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._wait(HEAD_SECONDS)
        super().pause_writing()

    def _wait(self, seconds: float) -> None:
        self._waiting.pop(self, None)
        if self in self.connections:
            self._waiting[self] = time.monotonic() + seconds

    def _check_time(self) -> None:
        """One timer for each connection, which is cheaper than one for each request."""
        now = time.monotonic()
        if (left := self._waiting.get(self, now + HEAD_SECONDS) - now) <= 0:
            self._drop()
        else:
            self._timer = self.loop.call_later(left, self._check_time)

    def _drop(self) -> None:
        self._waiting.pop(self, None)
        self.connections.discard(self)
        self.transport.abort()
