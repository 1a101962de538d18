"""Listening on a port, on loopback or with a token."""

import gc
import logging
import os
import re
import socket
from contextlib import ExitStack
from pathlib import Path

import uvicorn

from winnowrec.core.errors import SettingsError
from winnowrec.server.app import create_app
from winnowrec.server.connections import Connection
from winnowrec.server.feed import Feed
from winnowrec.server.guard import is_loopback
from winnowrec.server.trials import Trial
from winnowrec.server.watching import Watcher
from winnowrec.store import opened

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
    path: Path,
    host: str,
    port: int,
    token: str | None,
    show_friends: bool,
    precompute: int,
    store: str | None = None,
    keep_days: float | None = None,
    trial: Trial | None = None,
) -> None:
    """Serve the model until a signal stops the process. Requests under way are answered first."""
    if token is None and not is_loopback(host):
        raise SettingsError(
            f"Other machines could reach --host {host!r}, so it needs a token. Put one in "
            f"{TOKEN_VARIABLE}, or in a file named by --token-file."
        )
    if keep_days is not None and (store is None or not keep_days > 0):
        raise SettingsError("--keep-days takes a number above 0, and needs --store.")
    with ExitStack() as stack:
        if store:  # Updates in memory would note their counts, and name accounts.
            updates = logging.getLogger("winnowrec.recommender")
            stack.callback(updates.setLevel, updates.level)
            updates.setLevel(logging.WARNING)
        log_store = None if store is None else stack.enter_context(opened(store, create=True))
        files = [path, trial.path] if trial else [path]
        watchers = [Watcher(file, precompute, log_store) for file in files]
        feed = None if log_store is None else Feed(log_store, watchers, keep_days)
        tried = (trial, watchers[1]) if trial else None
        config = uvicorn.Config(
            create_app(watchers[0], token, show_friends, feed, tried),
            interface="asgi3",
            http=Connection,
            ws="none",
            lifespan="off",
            log_level="error",  # A warning for each bad request would let callers fill the disk.
            access_log=False,  # Addresses hold users' ids.
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=15,
        )
        listener = stack.enter_context(_listen(host, port))
        for watcher in watchers:
            stack.enter_context(watcher.running())
        if feed is not None:
            stack.enter_context(feed.running())
        name, port = listener.getsockname()[:2]
        address = f"[{name}]" if ":" in name else name
        log.info("Serving %r at http://%s:%d/docs", watchers[0].current.model, address, port)
        gc.freeze()  # or each full collection would stop every request, to walk the libraries
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        raise SettingsError(f"Cannot listen: {error}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    return listener
