"""How well `winnowrec.abuse.assess` finds abuse, and how often it flags honest accounts.

    python benchmarks/abuse.py DATA [labelled] [untouched] [campaigns] [surges] [cost]

DATA holds the data sets' folders. Results go to results/abuse.json.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import RESULTS, record
from scipy.stats import mannwhitneyu

from winnowrec.abuse import assess
from winnowrec.data import Dataset, Interactions, inject_noise, load_folder, synthetic
from winnowrec.data.datasets.noise import PUSH_KINDS

ATTACKED = ("movietweetings", "amazon-grocery", "online-retail", "ciao")
LOGS = (*ATTACKED, "ml-100k", "retailrocket", "taobao", "news")
SHARE, SEEDS, DAY = 0.02, 5, 86_400


def read_log(root: Path, name: str) -> Dataset:
    ties = root / "logs" / name / "trust.csv.gz"
    return Dataset(ties.with_name("past.csv.gz"), ties if ties.exists() else None, directed=True)


def read_published(root: Path, name: str, events: str, ties: str) -> Dataset:
    return Dataset(root / "published" / name / events, root / "published" / name / ties)


def read_lastfm(root: Path) -> Dataset:
    return read_published(root, "lastfm", "user_artists.dat", "user_friends.dat")


def auc(risk: np.ndarray, spam: np.ndarray) -> float:
    return mannwhitneyu(risk[spam], risk[~spam]).statistic / (spam.sum() * (~spam).sum())


def labelled(root: Path) -> dict[str, Any]:
    figures = {}
    for name in ("amazon-spam", "yelpchi"):
        data = Dataset(root / "labelled" / name / "events.csv.gz")
        labels = pd.read_csv(root / "labelled" / name / "labels.csv.gz")
        account, spam = data.users.find(labels["user"]), labels["spam"].to_numpy() == 1
        for suffix, events in (("", data.events), (", no ratings", data.events.without("rating"))):
            result = assess(events)  # a row has its account's risk
            right = (result.flagged[account] & spam).sum()
            figures[name + suffix] = {
                "auc": auc(result.account_risk[account], spam),
                "flags": int(result.flagged[account].sum()),
                "caught": right / spam.sum(),
                "right": right / max(result.flagged[account].sum(), 1),
            }
    return figures


def _untouched_sets(root: Path) -> Iterator[tuple[str, Dataset]]:
    for name in LOGS:
        yield name, read_log(root, name)
    films = pd.concat(map(pd.read_csv, sorted((root / "logs" / "ml-100k").glob("*.csv.gz"))))
    top = films["item"].value_counts().index[:30]
    yield "ml-100k, 30 films", Dataset(films[films["item"].isin(top)])
    tweets = pd.read_csv(root / "logs" / "movietweetings" / "past.csv.gz")
    yield "movietweetings, no ratings", Dataset(tweets.drop(columns="rating"))
    yield "lastfm", read_lastfm(root)
    yield "filmtrust", read_published(root, "filmtrust", "ratings.txt", "trust.txt")
    for name in ("yelp", "douban-book", "ml-1m", "gowalla", "yelp2018"):
        yield name, load_folder(root / name)[0]
    for name in ("amazon-beauty", "citeulike"):
        yield name, Dataset(root / name / "train.csv.gz")
    made = synthetic()
    yield "synthetic", Dataset(made.events, made.social)


def untouched(root: Path) -> dict[str, Any]:
    figures = {}
    for name, data in _untouched_sets(root):
        result = assess(data.events, data.social)
        flagged, weights = result.flagged, data.events.weighted(result.weights).weight
        figures[name] = {"accounts": len(flagged), "flagged": int(flagged.sum())}
        figures[name] |= {"capped": np.mean(weights < 1), "weight_lost": 1 - float(weights.mean())}
    return figures


def campaigns(root: Path) -> dict[str, Any]:
    """Ties are left out, since the fakes have none and that alone would give them away."""
    figures: dict[str, Any] = {}
    for name in (*ATTACKED, "ml-100k", "lastfm"):
        data = read_lastfm(root) if name == "lastfm" else read_log(root, name)
        figures[name] = {}
        for kind in PUSH_KINDS:
            if kind.endswith("slow") and data.events.time is None:
                continue
            noisy = (inject_noise(data, kind, SHARE, seed=seed).data for seed in range(SEEDS))
            flags = np.array([assess(attacked.events).flagged for attacked in noisy])
            real, fake = flags[:, : len(data.users)], flags[:, len(data.users) :]
            figures[name][kind] = {
                "caught": fake.mean(),
                "least_caught": fake.mean(1).min(),
                "most_real_flagged": int(real.sum(1).max()),
            }
    return figures


def surges(root: Path) -> dict[str, Any]:
    """A new item draws 2% more accounts in three days, and some old ones. Is it capped?"""
    figures: dict[str, Any] = {}
    for name in ATTACKED:
        events, rng = read_log(root, name).events, np.random.default_rng(0)
        (accounts, items), figures[name] = events.shape, {}
        new = accounts + np.arange(round(SHARE * accounts))
        for old in (0, 0.1, 0.25, 1):
            user = np.append(new, rng.choice(accounts, round(old * len(new)), replace=False))
            when = np.nanmax(events.time) - np.floor(rng.uniform(0, 3 * DAY, len(user)))
            surge = Interactions.of(user, 0 * user + items, (new[-1] + 1, items + 1), time=when)
            result = assess(both := events.union(surge))
            figures[name][f"{old} old for each new"] = {
                "flagged": result.flagged[new].mean(),
                "weight": float(both.weighted(result.weights).weight[both.item == items].mean()),
            }
    return figures


def cost(_: Path) -> dict[str, Any]:
    """Made-up logs with a campaign, an item that everyone has and an account that all follow."""
    figures = {}
    for rows in (250_000, 1_000_000, 4_000_000):
        made = synthetic(rows // 20, rows // 40, rows, rows // 10)
        everyone = pd.DataFrame({"user": made.events["user"].unique()})
        events = pd.concat([made.events, made.events.drop_duplicates("user").assign(item="hit")])
        data = Dataset(events, pd.concat([made.social, everyone.assign(friend="star")]))
        attacked = inject_noise(data, "push-popular", SHARE, seed=0).data
        for name, table in ((f"{rows}", data), (f"{rows}, with a campaign", attacked)):
            events, social, started = table.events, table.social, time.process_time()
            flagged = int(assess(events, social).flagged.sum())
            figures[name] = {"cpu_seconds": time.process_time() - started, "flagged": flagged}
    return figures


def main() -> None:
    parts = {part.__name__: part for part in (labelled, untouched, campaigns, surges, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        record(RESULTS / "abuse.json", name, parts[name](options.data))


if __name__ == "__main__":
    main()
