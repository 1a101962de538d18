import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from postgres import INITDB, Cluster

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-first-run"]

# Tests are tiny and run side by side, where threads only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("seeded")


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command in this process: `cli("fit", path, ...)` gives status, out and err."""
    from winnowrec.cli.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["winnowrec", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Result(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def small_files(tmp_path_factory):
    """A folder with events.csv, test.csv and social.csv: 150 users in communities. Read only."""
    from winnowrec.data import Dataset, synthetic, write_table

    folder, made = tmp_path_factory.mktemp("small"), synthetic(150, 160, 3000, 600)
    train, test = Dataset(made.events).split(0.2)
    tables = {"events": train.to_frame(), "test": test.to_frame(), "social": made.social}
    for name, table in tables.items():
        write_table(table, folder / f"{name}.csv")
    return folder


@pytest.fixture(scope="session")
def small_data(small_files):
    from winnowrec.data import Dataset

    return Dataset(small_files / "events.csv", small_files / "social.csv")


@pytest.fixture(scope="module")
def cluster():
    if not INITDB:
        pytest.skip("WINNOWREC_TEST_INITDB names no initdb of PostgreSQL")
    with tempfile.TemporaryDirectory() as folder:
        (cluster := Cluster(Path(folder))).start()
        yield cluster
        cluster.kill()


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=FLAGS)
