import errno
import os
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from winnowrec.core import files
from winnowrec.core.archive import read_archive, write_archive
from winnowrec.core.errors import SettingsError
from winnowrec.core.files import atomic_path
from winnowrec.core.locks import locked

resource = pytest.importorskip("resource")


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def write(path, text="new", like=None):
    with atomic_path(path, like) as temporary:
        temporary.write_text(text)


def with_mode(path, mode):
    path.write_text("old")
    path.chmod(mode)
    return path


def test_changes_made_under_the_lock_all_land(tmp_path):
    write(path := tmp_path / "count", "0")

    def add_one(_):
        with locked(path):
            count = int(path.read_text())
            time.sleep(0.002)
            write(path, str(count + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(24)))
    assert path.read_text() == "24"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("next_name", ["a.csv", "b.csv"])
def test_what_a_killed_writer_left_goes_at_the_next_write_nearby(tmp_path, next_name):
    script = (
        "import os, sys; from winnowrec.core.files import atomic_path\n"
        "with atomic_path(sys.argv[1]) as t: t.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "a.csv"]).returncode == 9
    (left,) = tmp_path.iterdir()
    assert stat.S_IMODE(left.stat().st_mode) == 0o700
    write(tmp_path / next_name)
    assert [path.name for path in tmp_path.iterdir()] == [next_name]


def test_a_live_writers_file_is_not_swept_away(tmp_path):
    script = "import sys; from winnowrec.core.locks import locked\nwith locked(sys.argv[1]): pass"
    with atomic_path(tmp_path / "a") as temporary:
        temporary.write_text("whole")
        subprocess.run([sys.executable, "-c", script, tmp_path / "b"], check=True)
    assert (tmp_path / "a").read_text() == "whole"


@pytest.mark.parametrize(
    ("sources", "replaced", "wanted"),
    [
        ([], None, 0o644),
        ([], 0o664, 0o664),
        ([0o600], None, 0o600),
        ([0o400], None, 0o600),
        ([0o666], None, 0o644),
        ([0o644, 0o640], None, 0o640),
        ([0o600], 0o644, 0o600),
        ([0o644], 0o600, 0o600),
    ],
)
def test_an_output_is_no_more_open_than_its_sources(tmp_path, sources, replaced, wanted):
    like = [with_mode(tmp_path / str(at), mode) for at, mode in enumerate(sources)]
    if replaced:
        with_mode(tmp_path / "out", replaced)
    write_archive(tmp_path / "out", "model", 1, {}, {}, like=[None, {"a": "table"}, *like])
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == wanted


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("out", ["source", "new"])
def test_root_leaves_the_file_with_its_owner(tmp_path, out):
    os.chown(source := with_mode(tmp_path / "source", 0o640), 1234, 5678)
    write(tmp_path / out, like=source)
    status = (tmp_path / out).stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (1234, 5678, 0o640)


def test_a_replace_waits_for_a_reader_and_then_gives_up_harmlessly(tmp_path, monkeypatch):
    refusals, replace = [3], Path.replace

    def as_on_windows(self, target):
        if refusals[0]:
            refusals[0] -= 1
            raise PermissionError(errno.EACCES, "The file is in use")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    write(path := tmp_path / "held", "first")
    refusals[0] = 10**6
    monkeypatch.setattr(files, "_REPLACE_SECONDS", 0)
    with pytest.raises(SettingsError, match="holds it open"):
        write(path, "second")
    assert path.read_text() == "first"


def test_a_write_that_runs_out_of_room_names_the_file_and_keeps_the_old_one(tmp_path):
    write_archive(path := tmp_path / "m", "model", 1, "old", {})
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, before[1]))
    try:
        with pytest.raises(OSError) as raised:
            write_archive(path, "model", 1, "new", {"big": np.zeros(1 << 18)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (raised.value.errno, raised.value.filename) == (errno.EFBIG, str(path))
    assert read_archive(path, "model", 1)[0] == "old"
    assert list(tmp_path.iterdir()) == [path]
