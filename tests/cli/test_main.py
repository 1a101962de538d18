"""How any command ends when the machine, rather than its input, is at fault."""

import errno
import io
import os
import signal
import stat
import subprocess
import sys

import pandas as pd
import pytest

import winnowrec as wr
from winnowrec.cli.main import main


@pytest.fixture
def model(tmp_path):
    rows = pd.DataFrame({"user": ["ann", "bo", "bo"], "item": ["tea", "tea", "緑茶"]})
    rows.to_csv(tmp_path / "events.csv", index=False)
    wr.model("popular", validation=0).fit(rows).save(tmp_path / "m")
    return tmp_path / "m"


def test_piped_output_is_utf_8_under_any_code_page(model, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    monkeypatch.setattr(sys, "argv", ["winnowrec", "recommend", str(model), "--user", "ann"])
    with pytest.raises(SystemExit) as stop:
        main()
    stream.flush()
    assert not stop.value.code
    assert "ann,緑茶," in stream.buffer.getvalue().decode()


def test_sigterm_leaves_no_temporary_file(cli, model, monkeypatch):
    before = set(model.parent.iterdir())
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    assert cli("recommend", model, "--out", model.with_name("lists.csv")).status == 143
    assert set(model.parent.iterdir()) == before


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "no room to write"),
        (MemoryError(), "not enough memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "not enough memory"),
    ],
)
def test_a_full_disk_or_memory_gets_a_message(cli, model, monkeypatch, error, message):
    def fail(_):
        raise error

    before = model.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    done = cli("update", model, model.with_name("events.csv"), "--out", model)
    assert (done.status, model.read_bytes()) == (2, before)
    assert message in done.err


def test_a_first_fit_is_as_private_as_its_events_and_a_refit_keeps_its_access(cli, model):
    (events := model.with_name("events.csv")).chmod(0o600)
    model.chmod(0o640)
    for out, mode in ((model.with_name("new"), 0o600), (model, 0o640)):
        assert cli("fit", events, "--model", "popular", "--out", out).status == 0
        assert stat.S_IMODE(out.stat().st_mode) == mode


@pytest.mark.parametrize(
    ("chosen", "wanted"),
    [({}, "3000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "active"}, "None")],
)
def test_importing_the_package_shortens_openmps_spin_unless_the_user_chose(chosen, wanted):
    environment = {k: v for k, v in os.environ.items() if k != "GOMP_SPINCOUNT"} | chosen
    script = "import os, winnowrec; print(os.environ.get('GOMP_SPINCOUNT'))"
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == (
        f"{wanted}\n"
    )
