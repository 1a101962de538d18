"""How well DCDSR's Eq. 5 finds the noise that `audit.py` injects, under several readings of Eq. 4.

python benchmarks/own_scores.py --data DIR [--sets douban-book yelp]

The model has its paper's settings, but trains for six epochs of large steps.
"""

import argparse
from pathlib import Path

import numpy as np
from audit import SHARE, auc
from common import RESULTS, record

import winnowrec as wr
from winnowrec.data import inject_noise, load_folder
from winnowrec.ops.propagation import add_self_loops
from winnowrec.ops.state import standard_torch
from winnowrec.settings import read_config
from winnowrec.training import Fold, Run
from winnowrec.training.loop.trainer import Trainer

LARGE_STEPS = {"batch_size": 8192, "learning_rate": 0.05, "decay": 0.75, "epochs": 6}


@standard_torch()
def readings(model: wr.DCDSR, data: wr.Dataset, fake: np.ndarray) -> dict[str, float]:
    trainer = Trainer(model, Fold.whole(data), Run(), "final")
    trainer.train(model.epochs)
    network, graph = trainer.network, trainer.graph
    users, items = network.encode().split([graph.users, graph.items])
    kept = graph.social.select(network.edge_scores()[0] >= model.beta_s)
    enhanced = {
        "as printed": kept.normalised().multiply(users),
        "the user among their friends": add_self_loops(kept).normalised().multiply(users),
        "all friends": graph.social.normalised().multiply(users),
        "the user alone": users,
    }
    scores = {
        name: graph.by_fold(network.consistency(graph.interactions, vectors, items))
        for name, vectors in enhanced.items()
    }
    printed = scores["as printed"]
    befriended = graph.by_fold(kept.indptr.diff()[graph.interactions.rows] > 0)
    return {name: auc(score, fake) for name, score in scores.items()} | {
        "as printed, with a kept friend": auc(printed[befriended], fake[befriended]),
        "as printed, without one": auc(printed[~befriended], fake[~befriended]),
        "share of rows with a kept friend": befriended.mean(),
        "share of fakes dropped": (printed[fake] < model.beta_r).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds a folder for each data set")
    parser.add_argument("--sets", nargs="+", default=["douban-book", "yelp"])
    parser.add_argument("--seed", type=int, default=2, help="of the injected noise")
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args()
    for name in options.sets:
        settings = dict(read_config(f"dcdsr-{name}")) | LARGE_STEPS
        train, test = load_folder(options.data / name, ratings=settings.pop("ratings"))
        model = wr.model(settings.pop("model"), **settings)
        for kind in ("uniform", "popular"):
            data, fake, _ = inject_noise(train, kind, SHARE, seed=options.seed, avoid=[test])
            record(options.out / "own-scores.json", f"{name}, {kind}", readings(model, data, fake))


if __name__ == "__main__":
    main()
