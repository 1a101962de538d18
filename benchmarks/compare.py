"""Accuracy, fit time and peak memory, beside tuned ALS and PyTorch Geometric's LightGCN.

python benchmarks/compare.py --data DIR [--sets douban-book ...] [--models auto als ...] [--time]

Each fit runs in a fresh process. Times are stored only with --time, which is for a quiet machine,
and which also draws accuracy against time.
"""

import argparse
import statistics
import tempfile
import time
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

from common import RESULTS, in_fresh_process, peak_gb, read_results, record, threads
from peers import as_recommender, fit_als, pyg_lightgcn, tune_als

import winnowrec as wr
from winnowrec.data import load_folder
from winnowrec.settings import read_config

PEER_EPOCHS, PEER_RATE = 3, 0.03  # the best rate of 0.003, 0.01 and 0.03 for so few, on validation
_LIKE_THE_PEER = {"dim": 50, "layers": 2, "batch_size": 2048, "start": "random"}
_TIMED_EPOCHS = {"epochs": 2, "validation": 0}
VARIANTS = {
    "auto-unhurried": {"model": "auto", "budget": 1e6},  # for a busy machine
    "ridge-untuned": {"model": "ridge", "validation": 0},
    "ridge-small": {"model": "ridge", "validation": 0, "rank": 32, "neighbours": 50}
    | {"friend_weight": 0},
    "lightgcn-epoch": {"model": "lightgcn", "learning_rate": PEER_RATE}
    | _LIKE_THE_PEER
    | _TIMED_EPOCHS,
    "dcdsr-epoch": read_config("dcdsr-douban-book") | _TIMED_EPOCHS,
}
MODELS = ["pyg", "als", *(name for name in VARIANTS if name != "auto-unhurried")]
MODELS += ["ridge", "lightgcn", "dcdsr", "auto"]
_TIMES = ("seconds", "epoch_seconds", "threads", "curve")


def accuracy(fitted: wr.Recommender, test: wr.Dataset) -> dict[str, Any]:
    result = wr.evaluate(fitted, test, 20, baseline=False)
    groups = result.by_activity([5, 15, 50])
    return {
        "recall@20": result["recall@20"],
        "ndcg@20": result["ndcg@20"],
        "ndcg@20_by_activity": dict(zip(groups["train_items"], groups["ndcg@20"], strict=True)),
        "users_by_activity": groups["users"].tolist(),
    }


def run_als(folder: Path, settings: list[float]) -> dict[str, Any]:
    train, test = load_folder(folder)
    import_module("implicit.cpu.als")
    started = time.perf_counter()
    vectors = fit_als(train.matrix, *settings)
    seconds = time.perf_counter() - started
    figures = accuracy(as_recommender(train, vectors), test)
    return figures | {"seconds": seconds, "peak_gb": peak_gb(), "settings": settings}


def run_pyg(folder: Path, device: str) -> dict[str, Any]:
    train, test = load_folder(folder)
    times, curve = [], []
    for seconds, vectors in islice(pyg_lightgcn(train, device, PEER_RATE), PEER_EPOCHS):
        figures = accuracy(as_recommender(train, vectors), test)
        times.append(seconds)
        curve.append([sum(times), figures["ndcg@20"]])
    timing = {"seconds": sum(times), "epoch_seconds": statistics.median(times), "curve": curve}
    return figures | timing | {"peak_gb": peak_gb()}


def run_ours(folder: Path, name: str, device: str) -> dict[str, Any]:
    """`name` is a model or one of `VARIANTS`; ending in `-alone`, it gets no social table."""
    train, test = load_folder(folder)
    if name.endswith("-alone"):
        name, train = name.removesuffix("-alone"), train.without_social()
    settings, epochs = dict(VARIANTS.get(name, {"model": name})), []
    model = wr.model(settings.pop("model"), device=device, **settings)
    started, used = time.perf_counter(), time.process_time()
    fitted = model.fit(train, callback=lambda row: epochs.append(row["seconds"]))
    figures = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - used}
    figures |= accuracy(fitted, test) | {"settings": fitted.info["settings"]}
    if epochs:
        figures["epoch_seconds"] = statistics.median(epochs)
        figures |= fitted.history.filter(like="_kept").to_dict("list")
        figures["epochs"] = fitted.info["settings"]["epochs"]
    with tempfile.TemporaryDirectory() as scratch:
        fitted.save(Path(scratch, "model"))
        figures["file_mb"] = Path(scratch, "model").stat().st_size / 1e6
    return figures | {"peak_gb": peak_gb(), "notes": fitted.info.get("notes", [])}


def tuned_als(folder: Path) -> dict[str, Any]:
    return tune_als(load_folder(folder)[0])


def run(folder: Path, name: str, options: argparse.Namespace) -> dict[str, Any]:
    if name == "pyg":
        return in_fresh_process(run_pyg, folder, options.device)
    if name != "als":
        return in_fresh_process(run_ours, folder, name, options.device)
    tuning = options.out / "als-tuning.json"
    if folder.name not in read_results(tuning):
        record(tuning, folder.name, in_fresh_process(tuned_als, folder))
    return in_fresh_process(run_als, folder, read_results(tuning)[folder.name]["settings"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds a folder for each data set")
    parser.add_argument("--sets", nargs="+", default=["douban-book"])
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--device", default="cpu", help="for our models and PyTorch Geometric")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args()
    for data in options.sets:
        kind = f"time-{options.device}" if options.time else "accuracy"
        path = options.out / f"{kind}-{data}.json"
        for name in options.models:
            figures = run(options.data / data, name, options) | {"threads": threads()}
            kept = {key: v for key, v in figures.items() if options.time or key not in _TIMES}
            record(path, name, kept)
        if options.time:
            from plot import draw

            draw(read_results(path), data, path.with_suffix(".png"))


if __name__ == "__main__":
    main()
