import sys

import psutil
import pytest

from winnowrec.core import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/slurm/job/step",
            {
                "memory.max": "max",
                "slurm/job/memory.max": "9000",
                "slurm/job/memory.stat": "anon 2000\nfile 6000",
                "slurm/job/step/memory.max": "max",
            },
        ),
        ("0::/unit", {"unit/memory.high": "8000", "unit/memory.stat": "anon 1000"}),
        ("0::/", {"memory.max": "7000", "memory.stat": "anon 0"}),
        (
            "5:cpu:/other\n4:memory:/job",
            {
                "memory/memory.limit_in_bytes": str(2**63),
                "memory/job/memory.limit_in_bytes": "7500",
                "memory/job/memory.stat": "rss 1\ntotal_rss 500",
            },
        ),
    ],
    ids=["slurm", "systemd", "container", "version 1"],
)
def test_a_control_groups_limit_holds_at_any_depth(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    assert memory.available_memory() == 7000


def test_a_limit_on_the_process_holds():
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_DATA)
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 10**8, before[1]))
    try:
        assert 9e7 < memory.available_memory() < 1.1e8
    finally:
        process.rlimit(psutil.RLIMIT_DATA, before)
