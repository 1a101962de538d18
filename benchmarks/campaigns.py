"""What a push campaign gains, with the defence and without, and what the defence costs.

    python benchmarks/campaigns.py DATA movietweetings --model auto --kind push-popular
    python benchmarks/campaigns.py DATA movietweetings --model auto --kind small aged loose --update
    python benchmarks/campaigns.py DATA movietweetings --model auto --cost

Exposure is the share of real users, of those who lack the pushed item, who get it in their top 20.
Nothing proves the accounts of these three kinds fake, so only the caps can stop them:
`small` is 9 newcomers within a day, `aged` is real accounts, and `loose` is newcomers with
histories of any length. Results go to results/campaigns.json.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from abuse import SHARE, read_log, read_published
from common import RESULTS, record
from log_tasks import TASKS

from winnowrec.data import Dataset, inject_noise
from winnowrec.data.datasets.noise import PUSH_KINDS
from winnowrec.evaluation import evaluate
from winnowrec.models.registry import model_class

K, USERS, DAY = 20, 3000, 86_400
UNPROVEN = ("small", "aged", "loose")
_TARGETS = 3


def planted(data: Dataset, kind: str) -> tuple[pd.DataFrame, list[Any]]:
    """A campaign's rows, and the items that it pushes. An unproven kind is planted three times."""
    if kind in PUSH_KINDS:
        noisy = inject_noise(data, kind, SHARE, seed=0)
        rows = noisy.data.event_frame().drop(columns="role", errors="ignore")
        return rows[rows["user"].isin(noisy.fake_accounts)], list(noisy.pushed)
    real, rng, rows = data.event_frame(), np.random.default_rng(0), []
    audience, users = real["item"].value_counts(sort=False), real["user"].unique()
    pushed = rng.permutation(audience.index[audience <= audience.median()])[:_TARGETS]
    for item in pushed:
        for user in rng.permutation(users)[: 9 if kind == "small" else round(SHARE * len(users))]:
            cover = {"small": 3, "aged": 0, "loose": rng.integers(10)}[kind]
            name = user if kind == "aged" else 10**9 + len(rows)
            name = name if data.users.integer else str(name)
            rows += [(name, taken) for taken in (item, *rng.choice(real["item"], cover))]
    ago = rng.integers(DAY if kind == "small" else 3 * DAY, size=len(rows))
    table = pd.DataFrame(rows, columns=["user", "item"])
    table["timestamp"] = real["timestamp"].max() - ago
    return table.assign(rating=real["rating"].max() - 1) if "rating" in real else table, [*pushed]


def exposure(data: Dataset, kind: str, name: str, settings: dict[str, Any], update: bool) -> float:
    """Over a fixed sample of the real users, as a mean over the pushed items."""
    (rows, pushed), model = planted(data, kind), model_class(name)(**settings)
    real = data.event_frame().drop(columns="role", errors="ignore")
    if update:
        fitted = model.fit(data).update(rows)
    else:
        ties = None if data.ties is None else data.social_frame()
        fitted = model.fit(Dataset(pd.concat([real, rows]), ties, directed=data.directed))
    has_it = real["user"][real["item"].isin(pushed)]
    users = real["user"][~real["user"].isin([*has_it, *rows["user"]])].unique()
    users = np.random.default_rng(0).permutation(users)[:USERS]
    return fitted.recommend(users.tolist(), K)["item"].isin(pushed).sum() / len(users) / len(pushed)


def ndcg(data: Dataset, name: str, settings: dict[str, Any]) -> float:
    """On the last tenth of the untouched log."""
    train, test = data.split(0.1, by="time")
    fitted = model_class(name)(**settings).fit(train)
    return evaluate(fitted, test, K, baseline=False).everyone[f"ndcg@{K}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("log", choices=[*TASKS, "filmtrust"])
    parser.add_argument("--model", nargs="+", default=["auto"])
    parser.add_argument("--kind", nargs="+", choices=PUSH_KINDS + UNPROVEN, default=PUSH_KINDS)
    parser.add_argument("--epochs", type=int, help="for the models that train by gradient")
    parser.add_argument("--cost", action="store_true", help="measure NDCG on the untouched log")
    parser.add_argument("--update", action="store_true", help="add the campaign after the fit")
    parser.add_argument("--defended-only", action="store_true")
    options = parser.parse_args()
    root, log, path = options.data, options.log, RESULTS / "campaigns.json"
    settings = {"epochs": options.epochs} if options.epochs else {}
    sides = {"defended": settings}
    if not options.defended_only:
        sides["undefended"] = settings | {"defend": False}
    is_timed = log != "filmtrust"
    data = (
        read_log(root, log) if is_timed else read_published(root, log, "ratings.txt", "trust.txt")
    )
    for name in options.model:
        if options.cost:
            figures = {side: ndcg(data, name, chosen) for side, chosen in sides.items()}
            record(path, f"{log}, {name}, ndcg", figures | settings)
        for kind in [] if options.cost else options.kind:
            figures = {s: exposure(data, kind, name, sides[s], options.update) for s in sides}
            record(path, f"{log}, {name}, {kind}" + options.update * ", update", figures | settings)


if __name__ == "__main__":
    main()
