"""Limits on connections, so that idle and half-sent ones cannot shut other callers out."""

import asyncio
import re
import sys
import time
from typing import Any, ClassVar, cast

import httptools
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from winnowrec.server import schemas

HEAD_SECONDS = 10.0  # to send a request's line and headers, or to take an answer
MAX_HEAD_BYTES = 1 << 16
_MAX_REQUEST_BYTES = 16 * schemas.MAX_BODY_BYTES  # A refused body is read and dropped, up to this.
_ANSWER_SECONDS = 300.0  # for the server to answer. Uvicorn then closes an idle connection.
_UPGRADE = re.compile(rb"\r\nupgrade:[^\r]*", re.IGNORECASE)
_TOO_LONG = (
    b"HTTP/1.1 400 Bad Request\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n"
    b"The address and headers are too long. Use POST for long lists."
)
_SPARE_FILES = 64  # for the model file, imports and the event loop


def _max_connections() -> int:
    if sys.platform == "win32":  # Sockets do not count as files there.
        return 10_000
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(10_000, max(files - _SPARE_FILES, files // 2)) if files > 0 else 10_000


class _Pairing:
    """A transport that sends an answer's head with its body, since each write is a system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held = transport, b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._held:
            self._send(data)
        else:
            self._held = data
            asyncio.get_running_loop().call_soon(self._send)  # if no body follows

    def close(self) -> None:
        self._send()
        self._transport.close()

    def _send(self, more: bytes = b"") -> None:
        held, self._held = self._held, b""
        if held and not self._transport.is_closing():
            self._transport.write(held + more)


class Connection(asyncio.Protocol):
    """Stands before uvicorn's protocol, and drops a caller who is too slow or sends too much.

    Uvicorn has no such limits. Only asyncio's calls pass between the two, so this class parses for
    itself where each request's head and body end. When connections run out, the one that has been
    quiet for longest makes room.
    """

    _most: ClassVar[int] = _max_connections()
    _deadlines: ClassVar[dict["Connection", float]] = {}
    """When each connection is to be dropped, the longest quiet first."""

    def __init__(self, **from_uvicorn: Any) -> None:
        self._http = AutoHTTPProtocol(**from_uvicorn)
        self._parser = httptools.HttpRequestParser(self)
        self._unsent, self._received, self._heads, self._in_head = b"", 0, 0, True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, _Pairing(cast(asyncio.Transport, transport)))
        self._http.connection_made(self._transport)
        self._deadlines[self] = time.monotonic() + HEAD_SECONDS
        self._check_time()
        if len(self._deadlines) > self._most:
            next(iter(self._deadlines))._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._deadlines.pop(self, None)
        self._http.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """Pass the data on, but a head only once it is whole."""
        heads, whole, in_head = self._heads, self._unsent + data, self._in_head
        if in_head and heads and not self._unsent:
            self._allow(HEAD_SECONDS)
        self._unsent, self._received = b"", self._received + len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            # Leaving the offer out declines it. Uvicorn would otherwise lose the body.
            head, end, body = whole.partition(b"\r\n\r\n")
            if in_head and _UPGRADE.search(head):
                self._parser, self._in_head = httptools.HttpRequestParser(self), True
                return self.data_received(_UPGRADE.sub(b"", head) + end + body)
        except httptools.HttpParserError:
            pass  # Uvicorn answers it.
        else:
            if in_head and self._heads == heads:
                self._unsent = whole
        if len(self._unsent) > MAX_HEAD_BYTES:
            self._transport.write(_TOO_LONG)
            self._transport.close()
        elif self._received > _MAX_REQUEST_BYTES:
            self._drop()
        elif not self._unsent:
            self._http.data_received(whole)
        return None

    def on_headers_complete(self) -> None:
        self._heads, self._in_head = self._heads + 1, False
        self._allow(schemas.BODY_SECONDS + 1)  # The guard's refusal of a late body comes first.

    def on_message_complete(self) -> None:
        self._received, self._in_head = 0, True
        self._allow(_ANSWER_SECONDS)

    def pause_writing(self) -> None:
        self._allow(HEAD_SECONDS)
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._allow(HEAD_SECONDS)
        self._http.resume_writing()

    def _allow(self, seconds: float) -> None:
        if self._deadlines.pop(self, None):
            self._deadlines[self] = time.monotonic() + seconds

    def _check_time(self) -> None:
        """One timer for each connection, which is cheaper than one for each request."""
        if (left := self._deadlines.get(self, 0) - time.monotonic()) <= 0:
            self._drop()
        else:
            loop = asyncio.get_running_loop()
            self._timer: asyncio.Handle = loop.call_later(min(left, HEAD_SECONDS), self._check_time)

    def _drop(self) -> None:
        self._deadlines.pop(self, None)
        self._transport.abort()
