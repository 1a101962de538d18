"""The routes that need a store: events in, and clicks out."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import FastAPI, Request, Response

from winnowrec.server import schemas
from winnowrec.server.batches import Batcher
from winnowrec.server.feed import Feed
from winnowrec.server.guard import NOT_JSON, is_json, refusal, reply
from winnowrec.server.trials import Trial
from winnowrec.server.watching import Watcher

_REST_SECONDS = 0.02  # after a commit while lists are wanted, so that more events share the next
_NO_STORE = "This server keeps no events. Start it with --store FILE."


def add_store_routes(
    app: FastAPI, watcher: Watcher, feed: Feed | None, trial: Trial | None
) -> None:
    # Threads of their own, so that a database that hangs holds up no list.
    writer, counter, waiting = ThreadPoolExecutor(1), ThreadPoolExecutor(1), 0

    def write(batches: list[Any]) -> Any:
        assert feed is not None
        return asyncio.get_running_loop().run_in_executor(writer, feed.write, batches)

    batcher: Batcher = Batcher(write, lambda: _REST_SECONDS if feed and feed.listing else 0)
    form = schemas.Events.model_json_schema()
    form["properties"]["events"]["items"] = form.pop("$defs")["Posted"]
    body = {"required": True, "content": {"application/json": {"schema": form}}}

    @app.post("/events", response_model=schemas.EventsAnswer, openapi_extra={"requestBody": body})
    async def events(request: Request) -> Response:
        """Keep one event, or a batch. It needs --store. Once answered, they survive a crash."""
        nonlocal waiting
        if feed is None:
            return refusal(403, _NO_STORE)
        if not is_json(request.headers):
            return refusal(415, NOT_JSON)
        if waiting >= schemas.MAX_WAITING:
            return refusal(429, "Events come faster than they can be kept.", {"Retry-After": "1"})
        rows = watcher.reader.rows(await request.body())
        waiting += len(rows)
        try:
            accepted = await batcher.submit(rows) if rows else 0
        finally:
            waiting -= len(rows)
        return reply({"accepted": accepted, "repeated": len(rows) - accepted})

    app.state.direct["POST", "/events"] = events

    @app.get("/clicks", response_model=schemas.ClicksAnswer)
    async def clicks() -> Response:
        """Clicks by model and place, and the result of a trial. It needs --store."""
        if feed is None:
            return refusal(403, _NO_STORE)
        name = trial and trial.name
        return reply(await asyncio.get_running_loop().run_in_executor(counter, feed.clicks, name))
