import errno
import os
import stat
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import winnowrec as wr
from winnowrec.core import files
from winnowrec.core.archive import read_archive, write_archive
from winnowrec.core.errors import SettingsError, WinnowWarning
from winnowrec.core.files import atomic_path, atomic_paths, check_output
from winnowrec.core.locks import locked

resource = pytest.importorskip("resource")


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def write(path, text="new", private=False):
    with atomic_path(path, private) as temporary:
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
    (left,) = filter(Path.is_dir, tmp_path.iterdir())
    assert stat.S_IMODE(left.stat().st_mode) == 0o700
    write(tmp_path / next_name)
    assert [path.name for path in tmp_path.iterdir()] == [next_name]


def test_a_live_writers_file_is_not_swept_away(tmp_path):
    script = "import sys; from winnowrec.core.locks import locked\nwith locked(sys.argv[1]): pass"
    with atomic_path(tmp_path / "a") as temporary:
        temporary.write_text("whole")
        subprocess.run([sys.executable, "-c", script, tmp_path / "b"], check=True)
    assert (tmp_path / "a").read_text() == "whole"


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_file_and_its_new_folder_are_private(tmp_path):
    write_archive(tmp_path / "new/model", "model", 1, {}, {})
    assert (mode_of(tmp_path / "new"), mode_of(tmp_path / "new/model")) == (0o700, 0o600)


@pytest.mark.parametrize(
    ("mode", "private"), [(0o664, False), (0o644, False), (0o400, False), (0o640, True)]
)
def test_a_replaced_file_keeps_its_owner_and_mode(tmp_path, mode, private):
    path = with_mode(tmp_path / "out", mode)
    owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), os.getgid())
    os.chown(path, *owner)
    write(path, private=private)
    assert (path.stat().st_uid, path.stat().st_gid, mode_of(path)) == (*owner, mode)


@pytest.mark.parametrize("on", ["file", "folder"])
def test_a_replaced_file_keeps_its_access_list_and_gains_none(tmp_path, on):
    # The owner writes, the account 1234 reads, and the group and the others have nothing.
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    path = with_mode(tmp_path / "out", 0o640)
    try:
        place, name = (path, "access") if on == "file" else (tmp_path, "default")
        os.setxattr(place, f"system.posix_acl_{name}", acl)
    except (OSError, AttributeError):
        pytest.skip("there are no access lists here")
    write(path)
    found = [os.getxattr(path, name) for name in os.listxattr(path) if "acl" in name]
    assert (found, mode_of(path)) == ([acl] if on == "file" else [], 0o640)


@pytest.mark.parametrize(
    "way", ["update", "fit", "glob", "folder", "closed folder", "split", "load"]
)
def test_a_public_model_does_not_publish_a_private_files_rows(tmp_path, way):
    (parts := tmp_path / "parts").mkdir()
    rows = wr.synthetic(users=30, items=20, interactions=200, ties=10).events
    rows.to_parquet(table := parts / "a.parquet")
    wr.Ridge(rank=4).fit(table).save(path := tmp_path / "m")
    path.chmod(0o644)
    wr.load(path).update(table).save(path)
    assert mode_of(path) == 0o644
    parts.chmod(0o700) if way == "closed folder" else table.chmod(0o600)
    if way == "update":
        model = wr.load(path).update(table)
    elif way == "load":
        wr.load(path).save(tmp_path / "private")
        model = wr.load(tmp_path / "private")
    else:
        data = wr.Dataset(
            {"glob": parts / "*.parquet", "folder": parts, "closed folder": parts}.get(way, table)
        )
        model = wr.Popular().fit(data.split()[0] if way == "split" else data)
    with pytest.warns(WinnowWarning, match="Every account could read"):
        model.save(path)
    assert mode_of(path) == 0o600


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_without_locks_each_writer_still_publishes_a_whole_file(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    def slow():
        with atomic_path(path) as temporary, temporary.open("w", 1) as file:
            file.write("half\n")
            begun.set()
            other_done.wait(60)
            file.write("and half\n")

    monkeypatch.setattr("fcntl.flock", refuse)
    path, begun, other_done = tmp_path / "out", threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(slow)
        assert begun.wait(60)
        write(path, "quick")
        seen = path.read_text()
        other_done.set()
        job.result()
    assert (seen, path.read_text()) == ("quick", "half\nand half\n")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("call", ["unlink", "rmdir"])
def test_writing_goes_on_where_scratch_cannot_be_removed(tmp_path, monkeypatch, call):
    """As on FUSE and NFS, while a file is open."""

    def busy(*_, **__):
        raise OSError(errno.EBUSY, "Device or resource busy")

    with monkeypatch.context() as stubborn:
        stubborn.setattr(os, call, busy)
        for text in "abc":
            write(tmp_path / "out", text)
    assert (tmp_path / "out").read_text() == "c"


KILLED_AT_A_RENAME = """
import os, sys
from winnowrec.core.files import atomic_paths
left, replace = int(sys.argv[1]), os.replace
def counted(*paths):
    global left
    if (left := left - 1) < 0:
        os._exit(9)
    replace(*paths)
os.replace = counted
with atomic_paths(sys.argv[2:]) as files:
    for file in files:
        file.write_text("new")
"""


@pytest.mark.parametrize("before", ["old", None])
def test_files_that_belong_together_are_all_old_or_all_new_after_a_kill(tmp_path, before):
    outcomes = []
    for renames in range(7):
        (folder := tmp_path / str(renames)).mkdir()
        paths = [folder / "a", folder / "b"]
        for path in [folder / "mine", *(paths if before else [])]:
            with_mode(path, 0o640)
        subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, str(renames), *paths])
        (text,) = {path.read_text() if path.exists() else None for path in paths}
        outcomes.append(text)
        with atomic_paths(paths) as temporaries:
            for temporary in temporaries:
                temporary.write_text("next")
        found = {
            p.name: p.read_text() for p in folder.iterdir() if p.is_file() and not p.is_symlink()
        }
        assert {n: t for n, t in found.items() if n[0] != "."} == {
            "a": "next",
            "b": "next",
            "mine": "old",
        }
        assert mode_of(paths[0]) == (0o640 if before else 0o600)
    assert outcomes == [before] * 4 + ["new"] * 3


def test_files_that_belong_together_are_written_where_there_are_no_links(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "symlink", refuse)
    paths = [with_mode(tmp_path / name, 0o640) for name in "ab"]
    with atomic_paths(paths) as temporaries:
        for temporary in temporaries:
            temporary.write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "new", "b": "new"}


@pytest.mark.parametrize("name", ["model", "link"])
def test_a_file_that_is_mounted_alone_is_refused_before_the_work(tmp_path, monkeypatch, name):
    (tmp_path / "link").symlink_to(path := with_mode(tmp_path / "model", 0o644))
    check_output(tmp_path / name)
    mounts = [SimpleNamespace(mountpoint=str(path.resolve()))]
    monkeypatch.setattr("psutil.disk_partitions", lambda _: mounts)
    with pytest.raises(SettingsError, match="Mount its folder"):
        check_output(tmp_path / name)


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
