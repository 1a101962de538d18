"""CPU time and peak memory of `auto` on a made-up drifting log, and on one ten times as large.

python benchmarks/log_scaling.py [--rows 200000]
"""

import argparse
import time
from pathlib import Path

from common import RESULTS, in_fresh_process, peak_gb, record

import winnowrec as wr


def fit(rows: int) -> dict[str, float]:
    made = wr.synthetic(rows // 20, rows // 40, rows, 0, drift=True)
    data, model = wr.Dataset(made.events), wr.Auto()
    started = time.process_time()
    model.fit(data)
    return {"cpu_seconds": time.process_time() - started, "peak_gb": peak_gb()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args()
    for rows in (options.rows, 10 * options.rows):
        record(options.out / "log-scaling.json", str(rows), in_fresh_process(fit, rows))


if __name__ == "__main__":
    main()
