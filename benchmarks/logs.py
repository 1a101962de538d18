"""Accuracy in the following period, on real logs. log_tasks.py states the protocol.

    python benchmarks/logs.py DATA --model auto
    python benchmarks/logs.py DATA --rivals

DATA holds the tasks' folders. Results go to results/logs-MODEL.json and results/logs-rivals.json.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import log_rivals
from common import RESULTS, record
from log_tasks import TASKS, Task


def run_model(
    name: str, task: Task, root: Path, items: Path | None, ratings: str | None
) -> dict[str, Any]:
    """Fit with default settings, and score the lists that `recommend` gives."""
    import winnowrec as wr
    from winnowrec.models.registry import model_class

    period, model, social = task.period(root), model_class(name)(), task.file(root, "trust")
    reading = {"goal": task.goal, "order_col": task.order_col, "items": items, "ratings": ratings}
    reading = {key: value for key, value in reading.items() if value}
    data = wr.Dataset(task.file(root, task.past), social, directed=bool(social), **reading)
    asking: dict[str, Any] = {"repeats": True} if task.repeats else {}
    if task.new_items:
        asking["allow"] = list(period.items)
    started = time.process_time()
    fitted = model.fit(data)
    seconds = time.process_time() - started
    wider = replace(period, any_item=True)
    lists = fitted.recommend(list(wider.users), task.k, **asking)
    figures = period.score(lists) | {"ndcg_counting_new_items": wider.score(lists)["ndcg"]}
    if validation := fitted.info["validation"]:
        figures["validation"] = validation["score"]
        figures["validation_over_test"] = validation["score"] / max(figures["ndcg"], 1e-9)
    return figures | {"fit_cpu_seconds": seconds}


def run_rivals(task: Task, root: Path) -> dict[str, Any]:
    period = task.period(root)
    if task.new_items:
        return {"tag cosine": period.score(log_rivals.tag_cosine(period, task.read(root, "items")))}
    figures = {}
    for name, (rival, settings) in log_rivals.rivals(period).items():
        started = time.process_time()
        lists = rival(period, **settings)
        seconds = time.process_time() - started
        figures[name] = period.score(lists) | {"cpu_seconds": seconds, "settings": settings}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--rivals", action="store_true", help="run the rivals instead of a model")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--items", choices=["with", "without", "both"], default="both")
    parser.add_argument("--ratings", help="likes: count bad ratings too, as the protocol does")
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder for the results")
    options = parser.parse_args()
    for name in options.tasks:
        task = TASKS[name]
        if options.rivals:
            record(options.out / "logs-rivals.json", name, run_rivals(task, options.data))
            continue
        out, items = options.out / f"logs-{options.model}.json", task.file(options.data, "items")
        run = partial(run_model, options.model, task, options.data, ratings=options.ratings)
        name += f", ratings as {options.ratings}" if options.ratings else ""
        if options.items != "with" and not task.new_items:
            record(out, name, run(None))
        if options.items != "without" and items:
            record(out, f"{name} with items", run(items))


if __name__ == "__main__":
    main()
