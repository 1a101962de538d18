"""What noise costs on real logs, and what denoising and signals win back.

    python benchmarks/noise.py DATA --tasks online-retail amazon-grocery --seeds 3
    python benchmarks/noise.py DATA --tasks online-retail --shares 0 0.15 0.3 0.6 --plot noise.png
    python benchmarks/noise.py DATA --signals
    python benchmarks/noise.py DATA --tasks online-retail --stability

Noise is added to a task's past, and lists are scored on its untouched future, as log_tasks.py
states. The methods are `denoised`, which is the default `auto`; `raw`, with `denoise=False`;
`likes`, which counts bad ratings too; and `als`, which is tuned again for each noisy log. Results
go to results/noise.json.
"""

import argparse
import time
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import log_rivals
import numpy as np
from common import RESULTS, read_results, record
from log_tasks import TASKS, Period, Task
from matplotlib.figure import Figure

import winnowrec as wr
from winnowrec.data import inject_noise

OUT = RESULTS / "noise.json"
_LINES = {
    "denoised": ("auto", "#1f6feb", "-"),
    "raw": ("auto without denoising", "#1f6feb", ":"),
    "als": ("implicit's ALS, tuned", "#8a8f98", "-"),
}
_LONG_READ = 60  # seconds


def fitted(data: wr.Dataset, period: Period, **settings: Any) -> dict[str, Any]:
    started = time.process_time()
    model = wr.Auto(**settings).fit(data)
    seconds = time.process_time() - started
    figures = period.score(model.recommend(list(period.users), period.task.k))
    return {"ndcg": figures["ndcg"], "fit_cpu_seconds": seconds, "noise": model.info.get("noise")}


def dataset(task: Task, root: Path, ratings: str | None = None) -> wr.Dataset:
    social = task.file(root, "trust")
    return wr.Dataset(task.file(root, task.past), social, directed=bool(social), ratings=ratings)


def with_noise(task: Task, root: Path, kind: str, share: float, seed: int, method: str) -> dict:
    period, future = task.period(root), wr.Dataset(task.file(root, task.future), ratings="likes")
    clean = dataset(task, root, "likes" if method in ("likes", "als") else None)
    data = inject_noise(clean, kind, share, seed=seed, avoid=[future]).data
    if method != "als":
        return fitted(data, period, denoise=method != "raw")
    rows = data.event_frame().astype({"user": str, "item": str})
    noisy = replace(period, past=rows)
    rival, settings = log_rivals.rivals(noisy)["als"]
    return {"ndcg": period.score(rival(noisy, **settings))["ndcg"], "settings": settings}


def signals(root: Path) -> None:
    """Games that were played for an hour, and articles that were read for a minute."""
    news = Task("logs/news").period(root)
    periods = {
        "steam": Task("steam", "train", "test").period(root),
        "news, long reads": replace(news, future=news.future[news.future["dwell"] >= _LONG_READ]),
    }
    for (name, period), asked in product(periods.items(), (None, "")):
        data = wr.Dataset(period.past, signal_col=asked)
        record(OUT, f"{name}, {'without' if asked == '' else 'with'} signals", fitted(data, period))


def stability(task: Task, root: Path) -> float:
    """The share of a top ten that two seeds have in common, over the future's known users."""
    data, users = dataset(task, root), task.period(root).users
    known = list(users[data.users.find(list(users)) >= 0])
    first, second = (wr.Auto(seed=seed).fit(data).recommend(known, 10) for seed in (0, 1))
    return len(first.merge(second, on=["user", "item"])) / len(first)


def plot(tasks: list[str], kind: str, shares: list[float], path: Path) -> None:
    results, figure = read_results(OUT), Figure((5.5 * len(tasks), 3.2), layout="constrained")
    for task, axes in zip(tasks, figure.subplots(1, len(tasks), squeeze=False)[0], strict=True):
        for method, (label, colour, style) in _LINES.items():
            scores = [results[_name(task, kind, share, 0, method)]["ndcg"] for share in shares]
            axes.plot(np.multiply(shares, 100), scores, style, marker="o", c=colour, label=label)
        axes.set(xlabel="Stray clicks added, % of the log", ylim=(0, 1.1 * axes.get_ylim()[1]))
        axes.set_title(task.replace("-", " ").title(), loc="left")
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("NDCG@20 in the next period")
    figure.axes[0].legend(frameon=False, loc="lower left")
    figure.savefig(path, dpi=110, metadata={"Software": None})


def _name(task: str, kind: str, share: float, seed: int, method: str) -> str:
    return f"{task}, {kind} {share:g}, seed {seed}, {method}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=[])
    parser.add_argument("--kinds", nargs="+", default=["strays"])
    parser.add_argument("--shares", nargs="+", type=float, default=[0.3])
    parser.add_argument("--seeds", type=int, default=1, help="how many draws of the noise")
    parser.add_argument("--methods", nargs="*", choices=[*_LINES, "likes"], default=list(_LINES))
    parser.add_argument("--signals", action="store_true")
    parser.add_argument("--stability", action="store_true")
    parser.add_argument("--plot", type=Path, help="draw the first seed's results to this file")
    options = parser.parse_args()
    if options.signals:
        signals(options.data)
    if options.stability:
        for task in options.tasks:
            record(OUT, f"{task}, stability", stability(TASKS[task], options.data))
        return
    runs = options.tasks, options.kinds, options.shares, range(options.seeds), options.methods
    for task, *run in product(*runs):
        record(OUT, _name(task, *run), with_noise(TASKS[task], options.data, *run))
    if options.plot:
        plot(options.tasks, options.kinds[0], options.shares, options.plot)


if __name__ == "__main__":
    main()
