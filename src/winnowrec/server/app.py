"""The routes. Ids travel in the query or the body, since one may hold a slash."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.metadata import version
from typing import Any, TypeVar

import prometheus_client
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp

from winnowrec.core.errors import WinnowError
from winnowrec.recommender.edge.resolver import UnknownIdError
from winnowrec.server import schemas
from winnowrec.server.batches import Batcher
from winnowrec.server.examples import AFTER_TOKEN, with_examples
from winnowrec.server.guard import Guard, refusal, reply
from winnowrec.server.metrics import Measured, Metrics
from winnowrec.server.queries import parameters, read_query
from winnowrec.server.watching import Watcher

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Asker = TypeVar("Asker", bound=schemas.Person)
Handler = Callable[[Any], Awaitable[Response]]

_THREADS = 4  # More jobs than this wait their turn, which bounds memory.
_NO_OTHERS = "This server names no other users. --show-friends allows it."
_NO_FRIENDS = (
    "Requests name `friends`, who are skipped: their items would show. See --show-friends."
)


def create_app(watcher: Watcher, token: str | None = None, show_friends: bool = False) -> ASGIApp:
    """The routes, behind the guard and the metrics."""
    app, metrics, threads = _new_app(token), Metrics(watcher), ThreadPoolExecutor(_THREADS)

    def compute(job: Callable[..., Result], *arguments: Any) -> Awaitable[Result]:
        return asyncio.get_running_loop().run_in_executor(threads, job, *arguments)

    batcher: Batcher = Batcher(lambda requests: compute(watcher.current.recommend, requests))
    ranker: Batcher = Batcher(lambda requests: compute(watcher.current.rank_each, requests))

    def discreet(request: Asker) -> Asker:
        """The request without its friends, whose items a list would show, unless allowed."""
        if request.friends and not show_friends:
            warn_of_friends()
            request.friends = []
        return request

    warn_of_friends = cache(partial(log.warning, _NO_FRIENDS))  # once

    @_route(app, "/recommend", schemas.ListAnswer)
    async def recommend(request: schemas.ListRequest) -> Response:
        """The best items for a known user, or for anyone from their history and friends.

        A user of whom nothing is known gets popular items.
        """
        answer, precomputed = watcher.current.look_up(request) or await batcher.submit(
            discreet(request)
        )
        metrics.count_list(answer["source"], precomputed)
        return reply(answer)

    @_route(app, "/rank", schemas.RankAnswer)
    async def rank(request: schemas.RankRequest) -> Response:
        """Your own candidates, such as the results of a search, in the best order for a user."""
        return reply(await ranker.submit(discreet(request)))

    @_route(app, "/similar", schemas.SimilarAnswer)
    async def similar(request: schemas.SimilarRequest) -> Response:
        """The items most like an item or, with --show-friends, the users most like a user."""
        if (request.item is None) == (request.user is None):
            return refusal(422, "Give either `item` or `user`.")
        if request.user is not None and not show_friends:
            return refusal(403, _NO_OTHERS)
        return reply(await compute(watcher.current.similar, request))

    @_route(app, "/people", schemas.PeopleAnswer)
    async def people(request: schemas.PeopleRequest) -> Response:
        """Whom a user may know or want to follow. It needs --show-friends."""
        if not show_friends:
            return refusal(403, _NO_OTHERS)
        return reply(await compute(watcher.current.people, request))

    @_route(app, "/explain", schemas.ExplainAnswer)
    async def explain(request: schemas.ExplainRequest) -> Response:
        """What led to an item for a user. Friends are named only with --show-friends."""
        return reply(await compute(watcher.current.explain, discreet(request), show_friends))

    @app.get("/health")
    async def health() -> Response:
        """Answers while a model is in service."""
        return reply({"status": "ok"})

    @app.get("/model", response_model=schemas.ModelAnswer)
    async def model() -> Response:
        """The model in service: its name and size, when it was loaded, and if it is stale."""
        current = watcher.current
        about = {
            "model": current.model.info.get("model"),
            "users": len(current.model.users),
            "items": len(current.model.items),
            "precomputed": current.table.ready,
        }
        state = {key: getattr(watcher, key) for key in ("loaded_at", "loads", "stale")}
        return reply(about | state)

    @app.get("/metrics", response_class=PlainTextResponse, name="metrics")
    async def scrape() -> Response:
        """Prometheus metrics."""
        text = prometheus_client.generate_latest(metrics.registry)
        return Response(text, media_type="text/plain; version=0.0.4")

    async def described(request: Request) -> Response:
        is_open = token and request.scope["path"] != "/docs/examples.json"
        answers = None if is_open else watcher.current
        return reply(await compute(with_examples, spec, answers, show_friends))

    for path in ("/openapi.json", "/docs/examples.json"):  # The second needs the token, if any.
        app.router.routes.insert(0, Route(path, described))
    app.add_route("/docs", _docs_page, include_in_schema=False)
    spec = app.openapi()
    if token:
        spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        spec["security"] = [{"token": []}]
    without_query = {
        (method.upper(), path)
        for path, methods in spec["paths"].items()
        for method, operation in methods.items()
        if "parameters" not in operation
    }
    guarded = Guard(app, token, without_query)
    return Measured(guarded, metrics, {*spec["paths"], "/docs", "/openapi.json"})


def _new_app(token: str | None) -> FastAPI:
    about = (
        "A route takes its fields as a GET's query, or as a POST's JSON body of at most "
        f"{schemas.MAX_BODY_BYTES:,} bytes. An id is a string or an integer. A refusal has a 4xx "
        'status and the body `{"error": "..."}`.'
    )
    return FastAPIOffline(
        title="winnowrec",
        version=version("winnowrec"),
        description=about + (" Send the header `Authorization: Bearer TOKEN`." if token else ""),
        docs_url=None,
        redoc_url=None,
        static_url="/docs/static",
        redirect_slashes=False,
        responses={"4XX": {"model": schemas.Problem, "description": "A refusal"}},
        exception_handlers=dict.fromkeys(
            (WinnowError, HTTPException, RequestValidationError), _refuse
        ),
    )


async def _docs_page(_: Request) -> Response:
    page = get_swagger_ui_html(
        openapi_url="/openapi.json",
        title="winnowrec",
        swagger_js_url="/docs/static/swagger-ui-bundle.js",
        swagger_css_url="/docs/static/swagger-ui.css",
        swagger_favicon_url="/docs/static/favicon.png",
        swagger_ui_parameters={"validatorUrl": None},
    )
    return HTMLResponse(bytes(page.body).decode().replace("</body>", AFTER_TOKEN + "</body>"))


def _route(app: FastAPI, path: str, answer: type[BaseModel]) -> Callable[[Handler], None]:
    """Serve a handler's request from a POST's body, and from a GET's query."""

    def add(handler: Handler) -> None:
        schema = handler.__annotations__["request"]

        async def from_query(request: Request) -> Response:
            asked = read_query(schema, request.scope["query_string"])
            if issubclass(schema, schemas.Person) and not (
                asked.user or asked.history or asked.friends
            ):
                return refusal(422, "query.user: Give a user, a history or friends.")
            return await handler(asked)

        from_query.__name__, from_query.__doc__ = handler.__name__, handler.__doc__
        described = {"parameters": parameters(schema)}
        app.get(path, response_model=answer, openapi_extra=described)(from_query)
        app.post(path, response_model=answer)(handler)

    return add


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        if isinstance(first.get("input"), bytes):
            return refusal(415, "Send JSON, with the header `Content-Type: application/json`.")
        return refusal(422, _problem(error.errors()))
    return refusal(404 if isinstance(error, UnknownIdError) else 422, str(error))


def _problem(errors: Any) -> str:
    """The first field at fault. Of the forms that a field may take, the nearest one is cited."""
    place = errors[0]["loc"][:2]
    own = (error for error in errors[:20] if error["loc"][:2] == place)
    error = max(own, key=lambda error: len(error["loc"]))
    steps = [step for step in place if isinstance(step, str)]
    if "Event" in error["loc"][2:-1]:
        steps.append(error["loc"][error["loc"].index("Event", 2) + 1])
    message = "There is no such field" if error.get("type") == "extra_forbidden" else error["msg"]
    return f"{'.'.join(step[:40] for step in steps)}: {message}."
