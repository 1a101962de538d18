"""CPU time and peak memory of reading a made-up log, each form in a process of its own.

python benchmarks/reading.py --rows 19000000 --forms plain
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

FORMS = ("plain", "iso-dates", "day-first-dates", "repeats", "shuffled-repeats")
MEASURE = """
import sys, time
from winnowrec.data import Dataset
start = time.process_time()
count = len(Dataset(sys.argv[1]))
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
print(f"{count:,} interactions, {time.process_time() - start:.1f} s, {peak / 1e6:.2f} GB")
"""


def write_log(path: Path, form: str, rows: int) -> None:
    """Users, items, ratings and times. In the forms with repeats, most rows repeat a pair."""
    rng = np.random.default_rng(0)
    users, items = (rows // 400, 300) if "repeats" in form else (rows // 50, rows // 28)
    times = rng.integers(1_600_000_000, 1_700_000_000, rows)
    time = pa.array(times if "shuffled" in form else np.sort(times))
    if "dates" in form:
        time = time.cast(pa.timestamp("s"))
        time = time if "iso" in form else pc.strftime(time, "%d/%m/%Y %H:%M:%S")
    columns = {
        "user": (rng.random(rows) ** 2 * users).astype(int),
        "item": (rng.random(rows) ** 3 * items).astype(int),
        "rating": rng.integers(1, 6, rows),
        "timestamp": time,
    }
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--against", help="The src folder of another version, to measure too.")
    options = parser.parse_args()
    versions = {"this version": os.environ}
    if options.against:
        versions[options.against] = {**os.environ, "PYTHONPATH": options.against}
    with TemporaryDirectory() as folder:
        for form in options.forms:
            write_log(path := Path(folder) / "events.csv", form, options.rows)
            for name, environment in versions.items():
                print(f"{form}, {name}: ", end="", flush=True)
                subprocess.run([sys.executable, "-c", MEASURE, path], env=environment, check=True)


if __name__ == "__main__":
    main()
