"""How well the audit finds injected noise and, with --time, what it costs beside one ALS fit.

python benchmarks/audit.py --data DIR [--sets douban-book yelp ...] [--time]
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from common import rounded
from scipy.stats import rankdata

from winnowrec.auditing import TableSummary, audit
from winnowrec.cleanness import NoiseEstimate, judge_interactions
from winnowrec.cleanness.scores import SUSPECT_FROM
from winnowrec.data import Dataset, inject_noise, load_folder

SETS = ("douban-book", "yelp", "lastfm", "ml-1m")
SHARE, BOT_SHARE = 0.2, 0.02
RUNS = (("none", "none"), ("uniform", "ties-uniform"), ("popular", "ties-degree"))


def auc(score: np.ndarray, fake: np.ndarray) -> float:
    """The chance that a fake edge scores below a real one."""
    return float((rankdata(score)[~fake].mean() - ((~fake).sum() + 1) / 2) / fake.sum())


def common_friends(data: Dataset) -> np.ndarray:
    social, ties = data.social, data.ties
    blocks = np.array_split(np.arange(len(ties)), len(ties) // 20_000 + 1)
    shared = (social[ties.source[b]].multiply(social[ties.target[b]]).sum(axis=1) for b in blocks)
    return np.concatenate(list(shared))


def measure(judged: NoiseEstimate, fake: np.ndarray, **baselines: np.ndarray) -> dict[str, Any]:
    summary = TableSummary.of(judged)
    result = {
        "edges": summary.edges,
        "flagged": summary.suspects,
        "unknown": summary.unknown,
        "estimated_share": summary.noise_share,
        "true_share": fake.mean(),
        "estimated_precision": summary.precision,
    }
    if fake.any():
        result["precision"] = fake[judged.suspect].mean() if summary.suspects else None
        result["recall"] = judged.suspect[fake].mean()
        result["auc"] = auc(judged.score, fake)
        result |= {f"auc_{name}": auc(score, fake) for name, score in baselines.items()}
    return result


def measure_interactions(data: Dataset, judged: NoiseEstimate, fake: np.ndarray) -> dict[str, Any]:
    users, items = data.interactions.user, data.interactions.item
    result = measure(judged, fake, popularity=np.bincount(items)[items])
    flagged = np.unique(users[judged.by_bot >= SUSPECT_FROM])
    bots = np.setdiff1d(users[fake], users[~fake])
    found = np.intersect1d(flagged, bots)
    return result | {"accounts_flagged": len(flagged), "bots": len(bots), "bots_found": len(found)}


def quality(train: Dataset, test: Dataset, seed: int) -> dict[str, Any]:
    """Each run adds noise to both tables at once; the audit is told nothing of it."""
    results: dict[str, Any] = {"interactions": {}, "ties": {}}
    for kind, tie_kind in RUNS:
        data, fake, fake_ties = train, np.zeros(len(train), bool), np.zeros(1, bool)
        if kind != "none":
            data, fake, _ = inject_noise(data, kind, SHARE, seed=seed, avoid=[test])
            if data.ties is not None:
                data, _, fake_ties = inject_noise(data, tie_kind, SHARE, seed=seed)
        found = audit(data, trial=False)
        results["interactions"][kind] = measure_interactions(data, found.of_interactions, fake)
        if found.of_ties is not None:
            common = common_friends(data)
            results["ties"][tie_kind] = measure(found.of_ties, fake_ties, common_friends=common)
    data, fake, _ = inject_noise(train, "bots", BOT_SHARE, seed=seed, avoid=[test])
    judged = judge_interactions(data.matrix, data.social)
    results["interactions"]["bots"] = measure_interactions(data, judged, fake)
    return results


def timed(job: Callable[[], object]) -> dict[str, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    return {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}


def speed(train: Dataset, test: Dataset, seed: int) -> dict[str, Any]:
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    data = inject_noise(train, "uniform", SHARE, seed=seed, avoid=[test]).data
    threads = torch.get_num_threads()
    with threadpool_limits(1, "blas"):  # as `implicit` asks: it runs threads of its own
        model = AlternatingLeastSquares(128, 30, 5, num_threads=threads, random_state=0)
        als = timed(lambda: model.fit(sp.csr_matrix(data.matrix), show_progress=False))
    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            "scores": timed(lambda: audit(data, trial=False)),
            "with_trial_and_files": timed(lambda: audit(data).save(folder)),
        }
    for job in jobs.values():
        job["times_als"] = job["seconds"] / als["seconds"]
    return {"threads": threads, "als": als, **jobs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds a folder for each data set")
    parser.add_argument("--sets", nargs="+", help="default: all four, or the first with --time")
    parser.add_argument("--seed", type=int, default=2, help="of the injected noise")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    options = parser.parse_args()
    path = options.out / ("audit-time.json" if options.time else "audit.json")
    options.out.mkdir(parents=True, exist_ok=True)
    results = json.loads(path.read_text()) if path.exists() else {}
    for name in options.sets or (SETS[:1] if options.time else SETS):
        run = speed if options.time else quality
        figures = run(*load_folder(options.data / name), options.seed)
        results[name] = {"noise_seed": options.seed, **rounded(figures)}
        print(name, json.dumps(results[name]), flush=True)
        path.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
