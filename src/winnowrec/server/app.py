"""The routes. Ids travel in the query or the body, since one may hold a slash."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

import anyio
import prometheus_client
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from winnowrec.core.errors import WinnowError
from winnowrec.recommender.requests import UnknownIdError
from winnowrec.server.answers import Answer
from winnowrec.server.guard import Guard, refusal, reply
from winnowrec.server.metrics import Measured, Metrics
from winnowrec.server.page import reference_page
from winnowrec.server.schemas import (
    LONGEST_ID,
    MAX_BODY_BYTES,
    MAX_K,
    ExplainAnswer,
    ExplainRequest,
    ListAnswer,
    ListRequest,
    Problem,
    SimilarAnswer,
)
from winnowrec.server.watching import Watcher

_RANKING_THREADS = 4  # more requests than this wait their turn, which bounds memory

_User = Query(min_length=1, max_length=LONGEST_ID, description="A user's id.")
_Item = Query(min_length=1, max_length=LONGEST_ID, description="An item's id.")
_K = Annotated[int, Query(ge=1, le=MAX_K, description="The most entries to return.")]


def create_app(watcher: Watcher, token: str | None = None, show_friends: bool = False) -> ASGIApp:
    """The routes, behind the guard and the metrics."""
    app = FastAPI(
        title="winnowrec",
        version=version("winnowrec"),
        description=f"A body is JSON of at most {MAX_BODY_BYTES:,} bytes. An id is a string or an "
        'integer. A refusal has a 4xx status and the body {"error": "..."}.'
        + " Send the header Authorization: Bearer TOKEN."
        * bool(token),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Problem, "description": "A refusal"}},
        exception_handlers=dict.fromkeys(
            (WinnowError, HTTPException, RequestValidationError), _refuse
        ),
    )
    metrics, threads = Metrics(watcher), anyio.CapacityLimiter(_RANKING_THREADS)

    async def compute(job: Callable[..., Answer], *arguments: Any) -> Answer:
        return await anyio.to_thread.run_sync(job, *arguments, limiter=threads)

    def served(answer: Answer, precomputed: bool = False) -> Response:
        metrics.lists.labels(answer["source"], "true" if precomputed else "false").inc()
        return reply(answer)

    @app.get("/health")
    async def health() -> Response:
        """Answers while a model is in service."""
        return reply({"status": "ok"})

    @app.get("/recommend", response_model=ListAnswer)
    async def recommend(user: Annotated[str, _User], k: _K = 10) -> Response:
        """The best unseen items for a known user. An unknown one gets popular items."""
        if answer := watcher.current.look_up(user, k):
            return served(answer, precomputed=True)
        return served(await compute(watcher.current.recommend, ListRequest(user=user, k=k)))

    @app.post("/recommend", response_model=ListAnswer)
    async def recommend_from(request: ListRequest) -> Response:
        """The best unseen items for any user, from their history and friends, with filters."""
        return served(await compute(watcher.current.recommend, request))

    @app.get("/similar", response_model=SimilarAnswer)
    async def similar(
        item: Annotated[str | None, _Item] = None,
        user: Annotated[str | None, _User] = None,
        k: _K = 10,
    ) -> Response:
        """The items most like an item or, with --show-friends, the users most like a user."""
        if (item is None) == (user is None):
            return refusal(422, "Give either `item` or `user`.")
        if user is not None and not show_friends:
            return refusal(403, "This server names no other users. --show-friends allows it.")
        what = "item" if user is None else "user"
        return reply(await compute(watcher.current.similar, what, item or user, k))

    @app.get("/explain", response_model=ExplainAnswer)
    async def explain(
        user: Annotated[str, _User], item: Annotated[str, _Item], k: _K = 5
    ) -> Response:
        """What led to an item for a known user. Friends are named only with --show-friends."""
        return await explain_from(ExplainRequest(user=user, item=item, k=k))

    @app.post("/explain", response_model=ExplainAnswer)
    async def explain_from(request: ExplainRequest) -> Response:
        """What led to an item for any user, from their history and friends."""
        return reply(await compute(watcher.current.explain, request, show_friends))

    @app.get("/model")
    async def model() -> Response:
        """The model in service: its name and size, when it was loaded, and if it is stale."""
        current = watcher.current
        about = {
            "model": current.model.info.get("model"),
            "users": len(current.model.users),
            "items": len(current.model.items),
            "precomputed": current.ready,
        }
        return reply(
            about | {key: getattr(watcher, key) for key in ("loaded_at", "loads", "stale")}
        )

    @app.get("/metrics", response_class=PlainTextResponse)
    async def scrape() -> Response:
        """Prometheus metrics."""
        text = prometheus_client.generate_latest(metrics.registry)
        return Response(text, media_type="text/plain; version=0.0.4")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return HTMLResponse(page)

    spec = app.openapi()
    if token:
        spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        spec["security"] = [{"token": []}]
    page = reference_page(spec)
    return Measured(Guard(app, token), metrics, {*spec["paths"], "/docs", "/openapi.json"})


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        if isinstance(first.get("input"), bytes):
            return refusal(415, "Send JSON, with the header `Content-Type: application/json`.")
        field = ".".join(step[:40] for step in first["loc"][:2] if isinstance(step, str))
        return refusal(422, f"{field}: {first['msg']}.")
    return refusal(404 if isinstance(error, UnknownIdError) else 422, str(error))
