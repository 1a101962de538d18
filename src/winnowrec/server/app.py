"""The routes. Ids travel in the query or the body, since one may hold a slash."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from hashlib import blake2b
from importlib.metadata import version
from operator import itemgetter
from random import getrandbits
from typing import Any, TypeVar

import prometheus_client
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from winnowrec.core.errors import WinnowError
from winnowrec.recommender.edge.resolver import UnknownIdError
from winnowrec.server import schemas
from winnowrec.server.answers import Answer, Answers
from winnowrec.server.batches import Batcher
from winnowrec.server.console import Console
from winnowrec.server.examples import AFTER_TOKEN, with_examples
from winnowrec.server.feed import Feed
from winnowrec.server.guard import NOT_JSON, Guard, is_json, refusal, reply
from winnowrec.server.metrics import Measured, Metrics
from winnowrec.server.queries import parameters, read_body, read_query
from winnowrec.server.store_routes import add_store_routes
from winnowrec.server.trials import Trial
from winnowrec.server.watching import Watcher
from winnowrec.store.rows import StoreError

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Asker = TypeVar("Asker", bound=schemas.Person)
Handler = Callable[[Any], Awaitable[Response]]

_THREADS = 4  # More jobs than this wait their turn, which bounds memory.
_FEW_CANDIDATES = 4000
_REFUSED = WinnowError, HTTPException, RequestValidationError
_NO_OTHERS = "This server names no other users. --show-friends allows it."
_NO_FRIENDS = (
    "Requests name `friends`, who are skipped: their items would show. See --show-friends."
)


def create_app(
    watcher: Watcher,
    token: str | None = None,
    show_friends: bool = False,
    feed: Feed | None = None,
    trial: tuple[Trial, Watcher] | None = None,
) -> ASGIApp:
    """The routes, behind the guard and the metrics."""
    app, metrics, threads = _new_app(token), Metrics(watcher, feed), ThreadPoolExecutor(_THREADS)
    app.state.direct = {}
    sides = [watcher, *(trial[1:] if trial else ())]

    def compute(job: Callable[..., Result], *arguments: Any) -> Awaitable[Result]:
        return asyncio.get_running_loop().run_in_executor(threads, job, *arguments)

    def together(method: Callable, side: Watcher, requests: list[Any]) -> list[Any]:
        """Each request's outcome, beside what gave it."""
        answers = side.fresh([request.user for request in requests])
        found = method(answers, requests)
        return [one if isinstance(one, Exception) else (answers, one) for one in found]

    async def rank_all(side: Watcher, requests: list[Any]) -> list[Any]:
        """A few candidates are ordered here, which is quicker than handing them to a thread."""
        plain = all(request.model_fields_set <= {"user", "items"} for request in requests)
        if plain and sum(len(request.items) for request in requests) <= _FEW_CANDIDATES:
            return together(Answers.rank_each, side, requests)
        return await compute(together, Answers.rank_each, side, requests)

    listers: list[Batcher] = [
        Batcher(partial(compute, together, Answers.recommend, side)) for side in sides
    ]
    rankers: list[Batcher] = [Batcher(partial(rank_all, side)) for side in sides]

    def side_of(user: object) -> int:
        return int(trial is not None and user is not None and trial[0].holds(user))

    def fresh(user: object) -> Answers:
        return sides[side_of(user)].fresh([user])

    def served(
        route: str, answers: Answers, answer: Answer, user: object = None, start: int = 0
    ) -> Response:
        """The answer with a list id. With a store each showing has its own, and is noted."""
        entries, key = ("similar", "id") if route == "/similar" else ("items", "item")
        items = [*map(itemgetter(key), answer[entries])]
        answer["model"] = answers.version
        if feed is None:
            answer["list"] = blake2b(to_json([answers.version, items]), digest_size=8).hexdigest()
        else:
            now, label = time.time(), None if user is None else str(user).replace("\0", "")
            answer["list"] = name = f"{int(now * 1000):x}{getrandbits(64):016x}"
            joined, tried = trial[0].name if trial and label else None, bool(side_of(user))
            feed.note(name, now, route, answers.version, joined, tried, label, start, items)
        return reply(answer)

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

        A user without any gets the list of their segment, or else popular items.
        """
        if start := request.offset:
            request.k += start
        side = side_of(request.user)
        if ready := (answers := sides[side].current).look_up(request):
            answer, precomputed = ready
        else:
            answers, (answer, precomputed) = await listers[side].submit(discreet(request))
        metrics.count_list(answer["source"], precomputed)
        del answer["items"][:start]
        return served("/recommend", answers, answer, request.user, start)

    @_route(app, "/rank", schemas.RankAnswer)
    async def rank(request: schemas.RankRequest) -> Response:
        """Your own candidates, such as the results of a search, in the best order for a user."""
        answers, answer = await rankers[side_of(request.user)].submit(discreet(request))
        return served("/rank", answers, answer, request.user)

    @_route(app, "/similar", schemas.SimilarAnswer)
    async def similar(request: schemas.SimilarRequest) -> Response:
        """The items most like an item or, with --show-friends, the users most like a user."""
        if (request.item is None) == (request.user is None):
            return refusal(422, "Give either `item` or `user`.")
        if request.user is not None and not show_friends:
            return refusal(403, _NO_OTHERS)
        answers = watcher.current
        return served("/similar", answers, await compute(answers.similar, request))

    @_route(app, "/people", schemas.PeopleAnswer)
    async def people(request: schemas.PeopleRequest) -> Response:
        """Whom a user may know or want to follow. It needs --show-friends."""
        if not show_friends:
            return refusal(403, _NO_OTHERS)
        return reply(await compute(watcher.current.people, request))

    @_route(app, "/audience", schemas.AudienceAnswer)
    async def audience(request: schemas.AudienceRequest) -> Response:
        """The users who are likeliest to take an item. It needs --show-friends."""
        if not show_friends:
            return refusal(403, _NO_OTHERS)
        return reply(await compute(watcher.current.audience, request))

    @_route(app, "/explain", schemas.ExplainAnswer)
    async def explain(request: schemas.ExplainRequest) -> Response:
        """What led to an item for a user. Friends are named only with --show-friends."""
        return reply(
            await compute(lambda: fresh(request.user).explain(discreet(request), show_friends))
        )

    add_store_routes(app, watcher, feed, trial[0] if trial else None)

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
            "version": current.version,
            "events": watcher.position,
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
    console = Console(watcher, fresh, feed, trial[0] if trial else None, show_friends, bool(token))
    app.add_route("/", console.page, include_in_schema=False)
    app.add_route("/console", console.view, include_in_schema=False)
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
    guarded = Guard(partial(_directly, app, app.state.direct), token, without_query)
    return Measured(guarded, metrics, {*spec["paths"], "/", "/console", "/docs", "/openapi.json"})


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
        exception_handlers=dict.fromkeys(_REFUSED, _refuse),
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

        async def serve(request: Request) -> Response:
            if request.method != "POST":
                return await handler(read_query(schema, request.scope["query_string"]))
            if not is_json(request.headers):
                return refusal(415, NOT_JSON)
            return await handler(read_body(schema, await request.body()))

        serve.__name__, serve.__doc__ = handler.__name__, handler.__doc__
        described = {"parameters": parameters(schema)}
        app.get(path, response_model=answer, openapi_extra=described)(serve)
        app.post(path, response_model=answer)(handler)
        app.state.direct |= {("GET", path): serve, ("POST", path): serve}

    return add


async def _directly(
    app: FastAPI,
    handlers: dict[tuple[str, str], Handler],
    scope: Scope,
    receive: Receive,
    send: Send,
) -> None:
    """FastAPI only describes the busy routes, since its steps would take as long as an answer."""
    if (handler := handlers.get((scope["method"], scope["path"]))) is None:
        return await app(scope, receive, send)
    request = Request(scope, receive)
    try:
        response = await handler(request)
    except _REFUSED as error:
        response = await _refuse(request, error)
    return await response(scope, receive, send)


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return refusal(422, _problem(error.errors()))
    if isinstance(error, StoreError):  # Its text is for the log: it names the database's host.
        return refusal(503, "The store cannot be used now. Try again.", {"Retry-After": "1"})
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
