"""Do 16 large steps an epoch lose accuracy against the papers' batches of 2,048?

python benchmarks/batches.py --data DIR [--sets douban-book gowalla]

Both are scored on validation rows at their best epoch, with 64 dimensions and `auto`'s settings.
"""

import argparse
from pathlib import Path

import torch
from common import RESULTS, record

import winnowrec as wr
from winnowrec.data import load_folder
from winnowrec.models.denoising import QUICK
from winnowrec.training import Fold, Run

SETTINGS = {
    "default": {},
    # The rate falls with the root of the batch, and faster by epoch, as an epoch has more steps.
    "batches of 2048": {"batch_size": 2048, "learning_rate": 0.007, "decay": 0.6, "epochs": 4},
}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds a folder for each data set")
    parser.add_argument("--sets", nargs="+", default=["douban-book", "gowalla"])
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args()
    for name in options.sets:
        fold = Fold.split(load_folder(options.data / name)[0], 0.1)
        model = (wr.RocSE if fold.social is None else wr.DCDSR)(dim=64, **QUICK)
        for label, settings in SETTINGS.items():
            tuned = model.replace(**settings).tune(fold, Run())
            curve = [row["ndcg@20"] for row in tuned.history]
            figures = {"model": model.name, "ndcg@20": tuned.score, "by_epoch": curve}
            record(options.out / "batches.json", f"{name}, {label}", figures)


if __name__ == "__main__":
    main()
