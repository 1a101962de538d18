"""Prometheus metrics. No label holds a caller's text, so the number of series is fixed."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from winnowrec.server.feed import Feed
from winnowrec.server.watching import Watcher

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics(Collector):
    def __init__(self, watcher: Watcher, feed: Feed | None) -> None:
        self._watcher, self._feed = watcher, feed
        self.registry = registry = CollectorRegistry()
        requests = Counter(
            "winnowrec_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        seconds = Histogram(
            "winnowrec_request_seconds",
            "Time to answer.",
            ["route"],
            registry=registry,
            buckets=_SECONDS,
        )
        lists = Counter(
            "winnowrec_lists", "Lists served.", ["source", "precomputed"], registry=registry
        )
        # Finding a series by its labels takes longer than adding to it.
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self._lists = cache(lists.labels)
        ProcessCollector(registry=registry)
        registry.register(self)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)

    def count_list(self, source: str, precomputed: bool) -> None:
        self._lists(source, "true" if precomputed else "false").inc()

    def collect(self) -> Iterator[Metric]:
        watcher, current = self._watcher, self._watcher.current
        yield CounterMetricFamily("winnowrec_model_loads", "Model files loaded.", watcher.loads)
        yield CounterMetricFamily(
            "winnowrec_model_failures", "Model files refused.", watcher.failures
        )
        for name, meaning, value in (
            ("model_stale", "1 while the file is bad and an older model serves.", watcher.stale),
            ("model_loaded_timestamp_seconds", "When the model was loaded.", watcher.loaded_at),
            ("model_users", "Users in the model.", len(current.model.users)),
            ("model_items", "Items in the model.", len(current.model.items)),
            ("precomputed_users", "Users whose lists are ready.", current.table.ready),
        ):
            yield GaugeMetricFamily(f"winnowrec_{name}", meaning, float(value))
        if (feed := self._feed) is not None:
            yield CounterMetricFamily("winnowrec_events", "Events accepted.", feed.accepted)
            yield GaugeMetricFamily("winnowrec_store_up", "0 from a failure to a write.", feed.up)


@dataclass
class Measured:
    """Counts and times every request, refused ones too."""

    app: ASGIApp
    metrics: Metrics
    routes: Collection[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, noting)
        finally:
            route = scope["path"] if scope["path"] in self.routes else "other"
            self.metrics.count_request(route, status, time.perf_counter() - start)
