"""What a request must pass before any route sees it: its host, token, size and form."""

import asyncio
import hmac
import ipaddress
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from winnowrec.server import schemas

NOT_JSON = "Send JSON, with the header `Content-Type: application/json`."
_OPEN = ("/", "/health", "/docs", "/openapi.json")  # They tell nothing of the model or its users.
_HOST = re.compile(r"\[(.*)\](?::\d*)?|([^:]*)(?::\d*)?")


def reply(content: Any, headers: Any = None) -> Response:
    return Response(to_json(content), 200, headers, "application/json")


def is_json(headers: Mapping[str, str]) -> bool:
    """A web page can send other types to any address without the browser asking first."""
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    return kind == "application/json" or (
        kind.startswith("application/") and kind.endswith("+json")
    )


def refusal(status: int, message: str, headers: Any = None) -> Response:
    """JSON in ASCII, since the message may quote text that UTF-8 cannot hold."""
    return Response(json.dumps({"error": message}), status, headers, "application/json")


@lru_cache(maxsize=16)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(repr=False)
class Guard:
    app: ASGIApp
    token: str | None
    without_query: Collection[tuple[str, str]]
    """The methods and paths that read nothing from a query."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        refused = self._refuse_caller(scope["path"], headers)
        if refused is None and (b"content-length" in headers or b"transfer-encoding" in headers):
            body = await _read_body(int(headers.get(b"content-length", 0)), receive)
            if isinstance(body, Response):
                refused = body
            elif body and scope["method"] == "GET":
                refused = refusal(422, "A GET takes no body. Use its query, or POST.")
            else:
                receive = _replaying(body, receive)
        route = scope["method"], scope["path"]
        if refused is None and scope["query_string"] and route in self.without_query:
            where = " Put its fields in the body." if scope["method"] == "POST" else ""
            refused = refusal(422, f"{' '.join(route)} takes no query.{where}")
        await (refused or self.app)(scope, receive, send)

    def _refuse_caller(self, path: str, headers: dict[bytes, bytes]) -> Response | None:
        if self.token is None:
            # A web page can point its own name at 127.0.0.1, but cannot change this header.
            host = _HOST.fullmatch(headers.get(b"host", b"localhost").decode("latin-1"))
            if host and is_loopback(host[1] or host[2] or ""):
                return None
            return refusal(
                403, "Without a token, the Host must be localhost or a loopback address."
            )
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        right = hmac.compare_digest(given.strip(), self.token.encode())
        if (
            path in _OPEN
            or path.startswith("/docs/static/")
            or (right and scheme.lower() == b"bearer")
        ):
            return None
        wanted = {"WWW-Authenticate": "Bearer"}
        return refusal(401, "Send the header `Authorization: Bearer TOKEN`.", wanted)


async def _read_body(declared: int, receive: Receive) -> bytes | Response:
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(schemas.BODY_SECONDS):
            while max(declared, len(body)) <= schemas.MAX_BODY_BYTES:
                if not more:
                    return bytes(body)
                message = await receive()
                if message["type"] == "http.disconnect":
                    return refusal(400, "The body was cut short.")
                body += message.get("body", b"")
                more = message.get("more_body", False)
    except TimeoutError:
        late = f"The body took more than {schemas.BODY_SECONDS:g} seconds."
        return refusal(408, late, {"Connection": "close"})
    return refusal(413, f"The body is over the limit of {schemas.MAX_BODY_BYTES:,} bytes.")


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
