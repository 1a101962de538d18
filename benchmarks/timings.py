"""The CPU time of every feature, through the library, the command and the server.

    python benchmarks/timings.py [--inputs small large] [--only recommend rank ...] [--ways ...]
    python benchmarks/timings.py --inputs wide --only everyone --ways library --against OTHER/src

An input is one of the made-up ones in `INPUTS`, or a model file. With --against, another checkout
is timed too, and makes the models so that both can open them. Everything runs on one thread, and
the server precomputes no lists. A new feature needs one line in `FEATURES`.
"""

import argparse
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import RESULTS, cpu_seconds, in_fresh_process, read_results, record
from load_test import cpu_milliseconds, get, post, serving

import winnowrec as wr
from winnowrec.data import write_table

K, USERS, EVERYONE, SECONDS = 20, 300, 2000, 0.25
WAYS = ("library", "command", "server")
INPUTS = {  # users, items, events and ties
    "small": (1500, 1200, 30_000, 9000),
    "large": (15_000, 60_000, 400_000, 60_000),
    "wide": (150_000, 740_000, 4_000_000, 0),  # 670,000 of the items get an event
}


class Feature(NamedTuple):
    """Each way takes the fields of `Sample.case`: a lambda as `c`, and a command in braces."""

    name: str
    library: Callable[[Any, Any], object] | None
    command: str | None = None
    server: Callable[[Any], tuple[str, dict[str, Any]]] | None = None
    needs: str | None = None
    """A table of the made-up inputs, without which the feature is left out."""


def listing(
    name: str, flags: str, keywords: Callable[[Any], dict[str, Any]], needs: str | None = None
) -> Feature:
    """One user's list with some keywords."""
    return Feature(
        name,
        lambda m, c: m.recommend(c.user, K, **keywords(c)),
        f"recommend {{model}} --user {{user}} -k {K} {flags}",
        lambda c: ("/recommend", {"user": c.user, "k": K, **keywords(c)}),
        needs,
    )


def kept(c: Any) -> str:
    """A live file, with an earlier model beside it."""
    shutil.copyfile(c.model, f"{c.out}-live.previous")
    return shutil.copyfile(c.model, f"{c.out}-live")


FEATURES = [
    Feature("start", None, "--version"),
    Feature("load", lambda m, c: wr.load(c.model)),
    listing("recommend", "", lambda c: {}),
    listing("recommend, deny 100", "--deny {items_file}", lambda c: {"deny": c.items}),
    listing("recommend, allow 100", "--allow {items_file}", lambda c: {"allow": c.items}),
    listing("recommend, where", "--where price<20", lambda c: {"where": "price<20"}, "items"),
    listing("recommend, max-per", "--max-per brand=2", lambda c: {"max_per": "brand=2"}, "items"),
    listing("recommend, show", "--show title", lambda c: {"show": "title"}, "items"),
    listing("recommend, repeats", "--repeats", lambda c: {"repeats": True}),
    listing("recommend, again", "--again", lambda c: {"again": True}),
    listing(
        "recommend, reserve", "--reserve 2:price<20", lambda c: {"reserve": "2:price<20"}, "items"
    ),
    Feature(
        "recommend, new history",
        lambda m, c: m.recommend(k=K, history={"new": c.items[:10]}),
        f"recommend {{model}} --history {{history_file}} -k {K}",
        lambda c: ("/recommend", {"history": c.items[:10], "k": K}),
    ),
    Feature(
        "recommend, new friends",
        lambda m, c: m.recommend(k=K, friends={"new": [c.user]}),
        f"recommend {{model}} --friends {{friends_file}} -k {K}",
        lambda c: ("/recommend", {"friends": [c.user], "k": K}),
        "social",
    ),
    Feature(
        "recommend, attributes",
        lambda m, c: m.recommend(k=K, attributes={"age": 39, "country": "c1"}),
        f"recommend {{model}} --attributes age=39 --attributes country=c1 -k {K}",
        lambda c: ("/recommend", {"attributes": {"age": 39, "country": "c1"}, "k": K}),
        "users",
    ),
    Feature("everyone, 2,000 users", lambda m, c: m.recommend(m.users.labels[:EVERYONE], K)),
    Feature(
        "everyone, to a file", None, f"recommend {{model}} -k {K} --out {{out}}.csv", None, "social"
    ),
    Feature(
        "everyone, to SQLite",
        None,
        f"recommend {{model}} -k {K} --out sqlite:///{{out}}.db?table=t",
        None,
        "social",
    ),
    Feature(
        "rank, 100 items",
        lambda m, c: m.rank({c.user: c.items}),
        "rank {model} {pairs_file}",
        lambda c: ("/rank", {"user": c.user, "items": c.items}),
    ),
    Feature(
        "similar",
        lambda m, c: m.similar(c.item),
        "similar {model} --item {item}",
        lambda c: ("/similar", {"item": c.item}),
    ),
    Feature(
        "similar, together",
        lambda m, c: m.similar(c.item, together=True),
        "similar {model} --item {item} --together",
        lambda c: ("/similar", {"item": c.item, "together": True}),
    ),
    Feature(
        "audience",
        lambda m, c: m.audience(c.item),
        "audience {model} --item {item}",
        lambda c: ("/audience", {"item": c.item}),
    ),
    Feature(
        "people",
        lambda m, c: m.people(c.user),
        "people {model} --user {user}",
        lambda c: ("/people", {"user": c.user}),
        "social",
    ),
    Feature(
        "explain",
        lambda m, c: m.explain(c.user, c.item),
        "explain {model} --user {user} --item {item}",
        lambda c: ("/explain", {"user": c.user, "item": c.item}),
    ),
    Feature(
        "update, 5%",
        lambda m, c: m.update(c.later),
        "update {model} {later} --out {out}",
        None,
        "later",
    ),
    Feature(
        "update, 5% from SQLite",
        lambda m, c: m.update(f"sqlite:///{c.later.with_suffix('.db')}?table=later"),
        "update {model} sqlite:///{later.parent}/later.db?table=later --out {out}",
        None,
        "users",
    ),
    Feature(
        "update, first users table",
        lambda m, c: replace(m, user_table=None).update(users=c.users),
        needs="users",
    ),
    Feature(
        "update, users",
        lambda m, c: m.update(users=c.users),
        "update {model} --users {users} --out {out}",
        None,
        "users",
    ),
    Feature(
        "update, block",
        lambda m, c: m.update(block=[c.user]),
        "update {model} --block {pairs_file} --out {out}",
    ),
    Feature("forget", lambda m, c: m.forget(c.user), "forget {model} --user {user} --out {out}"),
    Feature("promote", lambda m, c: wr.promote(m, f"{c.out}-live"), "promote {model} {out}-live"),
    Feature("rollback", lambda m, c: wr.rollback(kept(c)), "rollback {out}-live"),
    Feature("console, search", None, None, lambda c: ("/console", {"q": c.item[-3:]})),
    Feature("console, customer", None, None, lambda c: ("/console", {"user": c.user})),
    Feature("console, product", None, None, lambda c: ("/console", {"item": c.item})),
    Feature(
        "evaluate", lambda m, c: wr.evaluate(m, c.later), "evaluate {model} {later}", None, "later"
    ),
    Feature(
        "audit",
        lambda m, c: wr.audit(wr.Dataset(c.events)),
        "audit {events} --out {out}-audit",
        None,
        "events",
    ),
]


def make(name: str, folder: Path) -> None:
    """Write a made-up input's tables and model. The latest 5% of the events are left out."""
    folder.mkdir(parents=True, exist_ok=True)
    made = wr.synthetic(*INPUTS[name], drift=name != "wide")
    if name == "wide":
        model = wr.Ridge(validation=0).fit(wr.Dataset(made.events[["user", "item"]]))
    else:
        cut = len(made.events) * 19 // 20
        tables = {"events": made.events[:cut], "later": made.events[cut:]}
        for table, rows in (tables | {"social": made.social, "items": made.items}).items():
            rows.to_csv(folder / f"{table}.csv", index=False)
        data = wr.Dataset(tables["events"], made.social, items=made.items)
        model = wr.Auto(validation=0).fit(data)
        if hasattr(model, "user_table"):  # which the other checkout may lack
            model = with_users(model, folder)
    model.save(folder / "model.winnow")


def with_users(model: Any, folder: Path) -> Any:
    """Add a table in which a country goes with a taste, and write the later events to SQLite."""
    rows = pd.read_csv(folder / "events.csv").merge(pd.read_csv(folder / "items.csv"))
    users = rows[["user", "category"]].value_counts().reset_index().drop_duplicates("user")
    users["country"] = [f"c{code}" for code in pd.factorize(users["category"])[0]]
    users["age"] = np.random.default_rng(0).integers(18, 80, len(users))
    users[["user", "country", "age"]].to_csv(folder / "users.csv", index=False)
    write_table(pd.read_csv(folder / "later.csv"), f"sqlite:///{folder}/later.db?table=later")
    return model.update(users=folder / "users.csv")


class Sample:
    """A model, and the users and items to ask it about."""

    def __init__(self, model: Path, scratch: Path) -> None:
        self.path, self.scratch = model, scratch
        made_up = model.parent.glob("*.csv") if model.name == "model.winnow" else ()
        self.tables = {path.stem: path for path in made_up}

    @cached_property
    def model(self) -> Any:
        return wr.load(self.path)

    @cached_property
    def cases(self) -> list[argparse.Namespace]:
        """Random users, each with 100 items that are drawn by popularity."""
        random, users, items = np.random.default_rng(0), self.model.users, self.model.items
        events = self.model.graphs.seen.indices
        return [
            self.case(user, items.labels[pd.unique(random.choice(events, 400))[:100]].tolist())
            for user in users.labels[random.permutation(len(users))[:USERS]].tolist()
        ]

    def case(self, user: str, items: list[str]) -> argparse.Namespace:
        files = {
            f"{name}_file": self.scratch / f"{name}.csv"
            for name in ("items", "pairs", "history", "friends")
        }
        fields = {"user": user, "item": items[0], "items": items, "out": self.scratch / "out"}
        return argparse.Namespace(**self.tables | files | fields, model=self.path)

    def write_files(self) -> None:
        """The first case's, for the commands."""
        c = self.cases[0]
        c.items_file.write_text("\n".join(c.items) + "\n")
        pd.DataFrame({"user": c.user, "item": c.items}).to_csv(c.pairs_file, index=False)
        pd.DataFrame({"user": "new", "item": c.items[:10]}).to_csv(c.history_file, index=False)
        pd.DataFrame({"user": ["new"], "friend": c.user}).to_csv(c.friends_file, index=False)


def library(names: list[str], cases: list[argparse.Namespace]) -> dict[str, float]:
    """The median call in a process that has been at work for a while."""
    warnings.simplefilter("ignore", wr.WinnowWarning)
    model, found = wr.load(cases[0].model), {}
    for case in cases[:3]:
        model.recommend(case.user)
    if start_loops := getattr(sys.modules.get("winnowrec.core.kernels"), "start_loops", None):
        start_loops()
        model.recommend(cases[0].user)
    for feature in (feature for feature in FEATURES if feature.name in names):
        seconds, start = [], time.process_time()
        for case in cases:
            seconds.append(cpu_seconds(feature.library, model, case))
            spent = time.process_time() - start
            if spent > (SECONDS if len(seconds) >= 3 else 8 * SECONDS):
                break
        found[feature.name] = 1000 * float(np.median(seconds))
    return found


def command(feature: Feature, sample: Sample) -> float:
    words = [word.format(**vars(sample.cases[0])) for word in shlex.split(feature.command)]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(
        [sys.executable, "-m", "winnowrec", *words], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"winnowrec {shlex.join(words)} failed: {done.stderr}")
    return 1000 * (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def server(features: list[Feature], sample: Sample, sources: list[Path]) -> list[dict[str, float]]:
    """The servers take turns, so that a busy moment slows all alike."""
    found: list[dict[str, float]] = [{} for _ in sources]
    with ExitStack() as stack:
        flags = "--precompute", "0", "--show-friends"
        servers = [stack.enter_context(serving(sample.path, *flags, source=s)) for s in sources]
        for feature in features:
            requests = [
                get(path, **body) if path == "/console" else post(body, path=path)
                for path, body in map(feature.server, sample.cases)
            ]
            rounds = [
                [cpu_milliseconds(*one, requests) for one in servers]
                for _ in range(9 if len(sources) > 1 else 1)
            ]
            for own, median in zip(found, np.median(rounds, axis=0), strict=True):
                own[feature.name] = float(median)
    return found


def run_from(source: Path, job: Callable[..., Any], *arguments: Any) -> Any:
    """Do a job in a fresh process, with the package in `source`."""
    os.environ["PYTHONPATH"] = str(source)
    sys.path.insert(0, str(source))  # which a new process inherits
    try:
        return in_fresh_process(job, *arguments)
    finally:
        sys.path.pop(0)


def measure(
    way: str, features: list[Feature], sample: Sample, sources: list[Path]
) -> list[dict[str, float]]:
    """For each source, the milliseconds of each feature."""
    if way == "server":
        return server(features, sample, sources)
    if way == "library":
        kept(sample.cases[0])
        names = [feature.name for feature in features]
        return [run_from(s, library, names, sample.cases) for s in sources]
    sample.write_files()
    found = []
    for source in sources:
        os.environ["PYTHONPATH"] = str(source)
        kept(sample.cases[0])
        found.append({feature.name: command(feature, sample) for feature in features})
    return found


def cell(ours: float, theirs: float | None = None) -> str:
    text = f"{ours:,.0f}" if ours >= 100 else f"{ours:.3g}"
    return text if theirs is None else f"{text} ({theirs / ours:.1f}x)"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--inputs", nargs="+", default=["small", "large"])
    parser.add_argument("--only", nargs="+", help="the features' names, or their first words")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--against", type=Path, help="the other checkout's src folder")
    parser.add_argument("--keep", type=Path, help="a folder for the inputs, which later runs reuse")
    parser.add_argument("--out", type=Path, default=RESULTS, help="not written with --against")
    options = parser.parse_args()
    os.environ.update({f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")})
    sources = [Path(wr.__file__).parents[1], *filter(None, [options.against])]
    chosen = [
        f for f in FEATURES if not options.only or {f.name, f.name.split(",")[0]} & {*options.only}
    ]
    columns, results = {}, options.out / "timings.json"
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.inputs:
            path = (
                (options.keep or Path(scratch)) / name / "model.winnow"
                if name in INPUTS
                else Path(name)
            )
            if name in INPUTS and not path.exists():
                run_from(sources[-1], make, name, path.parent)
            sample = Sample(path, Path(scratch))
            for way in options.ways:
                features = [
                    f for f in chosen if getattr(f, way) and f.needs in (None, *sample.tables)
                ]
                if features:
                    found, title = (
                        measure(way, features, sample, sources),
                        f"{Path(name).stem}, {way}",
                    )
                    columns[title] = {n: cell(*(own[n] for own in found)) for n in found[0]}
                    if name in INPUTS and not options.against:
                        record(results, title, read_results(results).get(title, {}) | found[0])
    table = pd.DataFrame(columns, [feature.name for feature in chosen]).dropna(how="all").fillna("")
    print("CPU milliseconds" + ", and how many times faster than the other" * bool(options.against))
    print(table.to_string())


if __name__ == "__main__":
    main()
