"""How well the audit finds injected noise and real abuse, and what it costs beside one ALS fit.

python benchmarks/audit.py --data DIR [--sets yelp:uniform ...]       injected noise
python benchmarks/audit.py --data DIR --real                          labelled and untouched logs
python benchmarks/audit.py --data DIR --time

Every figure is read from the audit's own output tables.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from common import rounded
from scipy.stats import rankdata

from winnowrec.auditing import Audit, audit
from winnowrec.data import Dataset, inject_noise, load_folder

SETS = ("douban-book", "yelp", "lastfm", "ml-1m")
LABELLED = ("amazon-spam", "yelpchi")
LOGS = (
    "ml-100k",
    "movietweetings",
    "amazon-grocery",
    "online-retail",
    "ciao",
    "retailrocket",
    "taobao",
)
SHARE, BOT_SHARE = 0.2, 0.02
TIE_NOISE = {"none": None, "uniform": "ties-uniform", "popular": "ties-degree", "bots": None}
Figures = dict[str, Any]


def auc(score: np.ndarray, fake: np.ndarray) -> float:
    """The chance that a fake scores below a real one."""
    return float((rankdata(score)[~fake].mean() - ((~fake).sum() + 1) / 2) / fake.sum())


def common_friends(data: Dataset) -> np.ndarray:
    social, ties = data.social, data.ties
    blocks = np.array_split(np.arange(len(ties)), len(ties) // 20_000 + 1)
    shared = (social[ties.source[b]].multiply(social[ties.target[b]]).sum(axis=1) for b in blocks)
    return np.concatenate(list(shared))


def measure(score: pd.Series, suspect: pd.Series, fake: np.ndarray, **baselines: Any) -> Figures:
    result = {"count": len(score), "flagged": int(suspect.sum())}
    if fake.any():
        result["precision"] = fake[suspect].mean() if suspect.any() else None
        result["recall"] = suspect[fake].mean()
        result["auc"] = auc(score, fake)
        result |= {f"auc_{name}": auc(values, fake) for name, values in baselines.items()}
    return result


def measure_rows(table: pd.DataFrame, fake: np.ndarray, **baselines: Any) -> Figures:
    return measure(table["score"], table["suspect"], fake, **baselines)


def measure_interactions(found: Audit, fake: np.ndarray) -> Figures:
    rows, flagged = found.interactions, found.users["user"][found.users["suspect"]]
    bots = set(rows["user"][fake]) - set(rows["user"][~fake])
    return measure_rows(rows, fake, popularity=rows.groupby("item")["row"].transform("size")) | {
        "estimated_share": found.summary.interactions.noise_share,
        "accounts_flagged": len(flagged),
        "bots": len(bots),
        "bots_found": int(flagged.isin(bots).sum()),
    }


def injected(folder: Path, name: str, seed: int) -> Figures:
    """One kind of noise, added to both tables at once. The audit is told nothing of it."""
    name, _, kind = name.partition(":")
    train, test = load_folder(folder / name)
    data = train.with_events(train.interactions)  # row n of the tables is then interaction n
    fake, fake_ties = np.zeros(len(data), bool), np.zeros(1, bool)
    if kind != "none":
        share = BOT_SHARE if kind == "bots" else SHARE
        data, fake, _ = inject_noise(data, kind, share, seed=seed, avoid=[test])
    if TIE_NOISE[kind] and data.ties is not None:
        data, _, fake_ties = inject_noise(data, TIE_NOISE[kind], SHARE, seed=seed)
    found = audit(data, trial=False)
    results = {"noise_seed": seed, "interactions": measure_interactions(found, fake)}
    if found.social is not None:
        results["ties"] = measure_rows(found.social, fake_ties, common_friends=common_friends(data))
    return results


def real(folder: Path, name: str, seed: int) -> Figures:
    """Labelled accounts or rows, or else the accounts that are flagged on an untouched log."""
    if name in LABELLED:
        found = audit(Dataset(folder / "labelled" / name / "events.csv.gz"), trial=False)
        labels = pd.read_csv(folder / "labelled" / name / "labels.csv.gz", dtype=str)
        if "item" in labels:
            rows = found.interactions.astype({"user": str, "item": str}).merge(labels)
            return measure_rows(rows, (rows["spam"] == "1").to_numpy())
        users = found.users.astype({"user": str}).merge(labels)
        return measure(-users["risk"], users["suspect"], (users["spam"] == "1").to_numpy())
    log, _, cut = name.partition(":")
    parts = [folder / "logs" / log / f"{part}.csv.gz" for part in ("past", "future", "trust")]
    events = pd.concat(map(pd.read_csv, parts[:2]))
    if cut:
        events = events[events["item"].isin(events["item"].value_counts().index[: int(cut)])]
    ties = parts[2] if parts[2].exists() else None
    summary = audit(Dataset(events, ties, directed=bool(ties)), trial=False).summary
    return {
        "accounts": summary.accounts,
        "flagged": summary.flagged,
        "bots": summary.bots,
        "suspect_share": summary.interactions.suspects / summary.interactions.edges,
    }


def cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def speed(folder: Path, name: str, seed: int) -> Figures:
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    train, test = load_folder(folder / name)
    data = inject_noise(train, "uniform", SHARE, seed=seed, avoid=[test]).data
    threads = torch.get_num_threads()
    with threadpool_limits(1, "blas"):  # as `implicit` asks: it runs threads of its own
        model = AlternatingLeastSquares(128, 30, 5, num_threads=threads, random_state=0)
        als = cpu_seconds(lambda: model.fit(sp.csr_matrix(data.matrix), show_progress=False))
    with tempfile.TemporaryDirectory() as out:
        whole = cpu_seconds(lambda: audit(data).save(out))
    return {
        "threads": threads,
        "als_cpu_seconds": als,
        "cpu_seconds": whole,
        "times_als": whole / als,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, help="holds a folder for each data set")
    parser.add_argument("--sets", nargs="+", help="SET:NOISE or, with --real, LOG[:ITEMS]")
    parser.add_argument("--seed", type=int, default=2, help="of the injected noise")
    parser.add_argument("--real", action="store_true")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    options = parser.parse_args()
    run, sets, file = injected, [f"{s}:{kind}" for s in SETS for kind in TIE_NOISE], "audit.json"
    if options.real:
        run, sets, file = real, [*LABELLED, "ml-100k:30", *LOGS], "audit-real.json"
    elif options.time:
        run, sets, file = speed, [SETS[0]], "audit-time.json"
    path = options.out / file
    options.out.mkdir(parents=True, exist_ok=True)
    results = json.loads(path.read_text()) if path.exists() else {}
    for name in options.sets or sets:
        results[name] = rounded(run(options.data, name, options.seed))
        print(name, json.dumps(results[name]), flush=True)
        path.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
