"""Listening on a port, on loopback or with a token."""

import logging
import os
import re
import socket
from pathlib import Path

import uvicorn

from winnowrec.core.errors import SettingsError
from winnowrec.server.app import create_app
from winnowrec.server.connections import Connection
from winnowrec.server.guard import is_loopback
from winnowrec.server.watching import Watcher

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "WINNOWREC_TOKEN"
_TOKEN = re.compile(r"[!-~]{16,1024}")


def read_token(file: Path | None) -> str | None:
    """The token of a file, or else of the environment. A command line shows to other users."""
    if file is None and TOKEN_VARIABLE not in os.environ:
        return None
    text = os.environ[TOKEN_VARIABLE] if file is None else file.read_text("utf-8-sig", "replace")
    if not _TOKEN.fullmatch(token := text.strip()):
        raise SettingsError(
            f"The token in {file or TOKEN_VARIABLE} must be 16 to 1,024 ASCII characters with no "
            "spaces. `openssl rand -hex 32` makes one."
        )
    return token


def serve(
    path: Path, host: str, port: int, token: str | None, show_friends: bool, precompute: int
) -> None:
    """Serve the model until a signal stops the process. Requests under way are answered first."""
    if token is None and not is_loopback(host):
        raise SettingsError(
            f"Other machines could reach --host {host!r}, so it needs a token. Put one in "
            f"{TOKEN_VARIABLE}, or in a file named by --token-file."
        )
    watcher = Watcher(path, precompute)
    config = uvicorn.Config(
        create_app(watcher, token, show_friends),
        interface="asgi3",
        http=Connection,
        ws="none",
        lifespan="off",
        log_level="error",  # A warning for each malformed request would let callers fill the disk.
        access_log=False,  # Addresses hold users' ids.
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=15,
    )
    with _listen(host, port) as listener, watcher.running():
        name, port = listener.getsockname()[:2]
        address = f"[{name}]" if ":" in name else name
        log.info("Serving %r at http://%s:%d/docs", watcher.current.model, address, port)
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        raise SettingsError(f"Cannot listen: {error}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    return listener
