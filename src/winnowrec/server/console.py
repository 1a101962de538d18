"""The console: an open page that holds no data, and the views that it asks for with the token."""

import asyncio
import secrets
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import Field, StrictBool, StrictInt
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from winnowrec.core.errors import WinnowError
from winnowrec.core.html import render
from winnowrec.recommender.edge.resolver import Resolver
from winnowrec.server import lookups, schemas
from winnowrec.server.answers import Answers
from winnowrec.server.feed import Feed
from winnowrec.server.guard import reply
from winnowrec.server.queries import read_query
from winnowrec.server.trials import Trial
from winnowrec.server.watching import Watcher
from winnowrec.store.rows import Row, StoreError

_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'nonce-{}'; "
    "connect-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
)
_ARRIVALS, _REASONS = 10, 3
_STEERING = {"k", "where", "max_per"}


class Address(schemas.Message):
    """What follows the `#` of a view's address. Without any field, it is the overview."""

    q: schemas.Text | None = Field(None, description="Words to search for.")
    user: schemas.Text | None = Field(None, description="The customer to show.")
    item: schemas.Text | None = Field(None, description="The product to show.")
    clicks: StrictBool = Field(False, description="Show the clicks.")
    k: StrictInt = Field(10, ge=1, le=100, description="The length of the list.")
    where: schemas.Texts = Field([], description="As for /recommend.")
    max_per: schemas.Texts = Field([], description="As for /recommend.")
    repeats: StrictBool = Field(False, description="As for /recommend.")


@dataclass
class Console:
    """It asks `Answers` itself, not the routes, so that no list is noted as served."""

    watcher: Watcher
    fresh: Callable[[object], Answers]
    feed: Feed | None
    trial: Trial | None
    show_friends: bool
    has_token: bool
    _threads: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(2))

    @property
    def names_users(self) -> bool:
        """A server without a token may stand behind a proxy, so loopback alone is not enough."""
        return self.has_token or self.show_friends

    async def page(self, _: Request) -> Response:
        nonce = secrets.token_hex(16)
        page = render("winnowrec.server", "console.html", nonce=nonce)
        return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY.format(nonce)})

    async def view(self, request: Request) -> Response:
        asked = read_query(Address, request.scope["query_string"])
        html = await asyncio.get_running_loop().run_in_executor(self._threads, self._html, asked)
        return reply({"html": html}, headers={"Cache-Control": "no-store"})

    def _html(self, asked: Address) -> str:
        if asked.user is not None:
            name, values = "customer", self._customer(asked.user, asked)
        elif asked.item is not None:
            name, values = "product", self._product(asked.item, asked)
        elif asked.q is not None:
            found = lookups.search(self.watcher.current.model, asked.q, self.names_users)
            name, values = "search", found
        elif asked.clicks:
            counted = self.feed and self.feed.clicks(self.trial and self.trial.name)
            name, values = "clicks", {"counted": counted}
        else:
            name, values = "overview", self._overview()
        shared = {"asked": asked, "names_users": self.names_users, "watcher": self.watcher}
        model = values.get("answers", self.watcher.current).model
        shared["about"] = lookups.describer(model.catalogue)
        shared["about_user"] = lookups.describer(model.user_table if self.names_users else None)
        return render("winnowrec.server", f"{name}.html", when=lookups.when, **shared, **values)

    def _customer(self, user: str, asked: Address) -> dict[str, Any]:
        answers = self.fresh(user)
        model, request = answers.model, asked.model_dump(include={"user", "repeats", *_STEERING})
        (listed,) = answers.recommend([schemas.ListRequest(**request)])
        answer: dict[str, Any] = {} if isinstance(listed, Exception) else listed.answer
        entries = answer.get("items", [])
        for entry in entries:
            why = schemas.ExplainRequest.model_construct(
                user=user, item=entry["item"], k=_REASONS, repeats=asked.repeats
            )
            entry["reasons"] = answers.explain(why, self.show_friends)["reasons"]
        known = model.audience_at(model.users.find([user]), [user]).known
        events = model.scorer.query(known).events
        return {
            "answers": answers,
            "answer": answer,
            "problem": listed if isinstance(listed, Exception) else None,
            "history": lookups.latest(model, events) if self.names_users else None,
        }

    def _product(self, item: str, asked: Address) -> dict[str, Any]:
        answers, entries, problem = self.watcher.current, [], None
        model, request = answers.model, asked.model_dump(include={"item", *_STEERING})
        (at,) = Resolver(model).positions("item", [item])
        try:
            entries = answers.similar(schemas.SimilarRequest(**request))["similar"]
        except WinnowError as error:
            problem = error
        events = model.graphs.events.select(model.graphs.events.item == at)
        return {
            "answers": answers,
            "entries": entries,
            "problem": problem,
            "holders": len(np.unique(events.user[events.liked])),
            "history": lookups.latest(model, events, True) if self.names_users else None,
        }

    def _overview(self) -> dict[str, Any]:
        last, arrivals = self.watcher.position, list[Row]()
        if self.feed and self.names_users:
            with suppress(StoreError):  # The page says that the store is down.
                arrivals = self.feed.store.read(max(0, last - _ARRIVALS), last)[::-1]
        return {"feed": self.feed, "arrivals": arrivals, "now": time.time()}
