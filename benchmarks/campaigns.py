"""What a push campaign gains, with the defence and without, and what the defence costs.

    python benchmarks/campaigns.py DATA movietweetings --model auto --kind push-popular
    python benchmarks/campaigns.py DATA movietweetings --model ridge --cost

Exposure is the share of real users, of those who lack the pushed item, who get it in their top 20.
Results go to results/campaigns.json.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from abuse import SHARE, read_log, read_published
from common import RESULTS, record
from log_tasks import TASKS

from winnowrec.data import Dataset, inject_noise
from winnowrec.data.datasets.noise import PUSH_KINDS
from winnowrec.models.registry import model_class

K, USERS = 20, 3000


def exposure(data: Dataset, kind: str, name: str, settings: dict[str, Any]) -> float:
    """Over a fixed sample of the real users."""
    noisy = inject_noise(data, kind, SHARE, seed=0)
    has_it = data.matrix[:, data.items.find(noisy.pushed)].sum(1) > 0
    real = np.flatnonzero((data.matrix.sum(1) > 0) & ~has_it)
    users = data.users.take(np.random.default_rng(0).permutation(real)[:USERS])
    lists = model_class(name)(**settings).fit(noisy.data).recommend(users.tolist(), K)
    return lists["item"].isin(noisy.pushed).sum() / len(users)


def ndcg(root: Path, log: str, name: str, settings: dict[str, Any]) -> float:
    """On the period that follows the untouched log."""
    task = TASKS[log]
    data, period = Dataset(task.file(root, task.past), order_col=task.order_col), task.period(root)
    fitted = model_class(name)(**settings).fit(data)
    return period.score(fitted.recommend(list(period.users), task.k))["ndcg"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("log", choices=[*TASKS, "filmtrust"])
    parser.add_argument("--model", nargs="+", default=["auto"])
    parser.add_argument("--kind", nargs="+", choices=PUSH_KINDS, default=PUSH_KINDS)
    parser.add_argument("--epochs", type=int, help="for the models that train by gradient")
    parser.add_argument("--cost", action="store_true", help="measure NDCG on the untouched log")
    parser.add_argument("--defended-only", action="store_true")
    options = parser.parse_args()
    root, log, path = options.data, options.log, RESULTS / "campaigns.json"
    settings = {"epochs": options.epochs} if options.epochs else {}
    sides = {"defended": settings}
    if not options.defended_only:
        sides["undefended"] = settings | {"defend": False}
    if options.cost:
        for name in options.model:
            figures = {side: ndcg(root, log, name, chosen) for side, chosen in sides.items()}
            record(path, f"{log}, {name}, ndcg", figures | settings)
        return
    is_timed = log != "filmtrust"
    data = (
        read_log(root, log) if is_timed else read_published(root, log, "ratings.txt", "trust.txt")
    )
    for name in options.model:
        for kind in options.kind:
            figures = {side: exposure(data, kind, name, chosen) for side, chosen in sides.items()}
            record(path, f"{log}, {name}, {kind}", figures | settings)


if __name__ == "__main__":
    main()
