"""Time and peak memory of each stage on generated data of 1, 10 and 30 times Douban-Book's size.

python benchmarks/scaling.py [--sizes 1 10 30] [--stages dcdsr audit auto ranks] [--device cuda]
python benchmarks/scaling.py --stages auto --unit 20000 5000 1000000 0 --sizes 100

Each stage runs in a fresh process, from Parquet files. `ranks` starts `torchrun` on loopback.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common import RESULTS, in_fresh_process, peak_gb, record, threads

import winnowrec as wr

UNIT = {"users": 13_000, "items": 22_000, "interactions": 634_000, "ties": 85_000}
EPOCHS = 2
LISTED_USERS = 13_000
TORCHRUN = Path(__file__).parents[1] / "tests/training/scripts/local_torchrun.py"


class Stages(dict[str, Any]):
    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started, used = time.perf_counter(), time.process_time()
        yield
        self[name] = {
            "seconds": time.perf_counter() - started,
            "cpu_seconds": time.process_time() - used,
            "peak_gb_so_far": peak_gb(),
        }

    def load(self, folder: Path) -> wr.Dataset:
        with self.timing("load"):
            return wr.Dataset(folder / "events.parquet", next(folder.glob("social.*"), None))


def generate(folder: Path, sizes: list[int]) -> None:
    made = wr.synthetic(*sizes)
    made.events.to_parquet(folder / "events.parquet")
    if len(made.social):
        made.social.to_parquet(folder / "social.parquet")


def dcdsr(folder: Path, device: str) -> Stages:
    """A fit with the default settings, but for its number of epochs, and with no validation."""
    stages, epochs, model = Stages(), [], wr.DCDSR(epochs=EPOCHS, validation=0, device=device)
    data = stages.load(folder)
    with stages.timing("fit"):
        model.fit(data, callback=lambda row: epochs.append(row["seconds"]))
    return Stages(stages, epoch_seconds=min(epochs))


def audit(folder: Path, device: str) -> Stages:
    stages, run = Stages(), wr.audit
    data = stages.load(folder)
    with stages.timing("audit"):
        found = run(data, trial=False)
    with stages.timing("save"):
        found.save(folder / "audit")
    return stages


def auto(folder: Path, device: str) -> Stages:
    stages, model = Stages(), wr.Auto(device=device)
    data = stages.load(folder)
    with stages.timing("fit"):
        fitted = model.fit(data)
    with stages.timing("save"):
        fitted.save(folder / "model")
    info, users = fitted.info, data.users.labels[:LISTED_USERS]
    del fitted, data
    with stages.timing("reload"):
        fitted = wr.load(folder / "model")
    with stages.timing(f"top_20_for_{len(users)}_users"):
        fitted.recommend(users, k=20)
    size = (folder / "model").stat().st_size / 1e6
    return Stages(stages, file_mb=size, validation=info["validation"], notes=info["notes"])


def ranks(folder: Path, device: str) -> Stages:
    """A default DCDSR epoch in one process with one core, and in two with a core each."""
    stages, environment = Stages(), os.environ | {"OMP_NUM_THREADS": "1"}
    for count in (1, 2):
        command = [sys.executable, TORCHRUN, f"--nproc-per-node={count}", __file__]
        command += ["--as-rank", folder, "--device", device]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
        stages[str(count)] = json.loads(done.stdout)
    return Stages(stages, speed_up=stages["1"]["epoch_seconds"] / stages["2"]["epoch_seconds"])


STAGES = {job.__name__: job for job in (dcdsr, audit, auto, ranks)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=float, default=[1, 10, 30])
    parser.add_argument("--unit", nargs=4, type=int, default=UNIT.values(), metavar=tuple(UNIT))
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--as-rank", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_rank:
        figures = dcdsr(options.as_rank, options.device)
        if os.environ["RANK"] == "0":
            print(json.dumps(figures))
        return
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            sizes = [int(count * size) for count in options.unit]
            in_fresh_process(generate, Path(folder), sizes)
            for name in options.stages:
                figures = in_fresh_process(STAGES[name], Path(folder), options.device)
                about = dict(zip(UNIT, sizes, strict=True))
                about["threads"] = 1 if name == "ranks" else threads()
                path = options.out / f"scaling-{options.device}.json"
                record(path, f"{name} {size:g}x", about | figures)


if __name__ == "__main__":
    main()
