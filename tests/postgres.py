"""A PostgreSQL cluster of a test's own, on the loopback address."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

INITDB, PASSWORD = os.environ.get("WINNOWREC_TEST_INITDB"), "made-up-password"


class Cluster:
    def __init__(self, folder):
        self._folder = folder
        self._as = {"user": "nobody"} if os.getuid() == 0 else {}  # It refuses to run as root.
        (folder / "password").write_text(PASSWORD)
        for path in (folder, folder / "password") if self._as else ():
            shutil.chown(path, "nobody")
        flags = (
            "--no-sync",
            "-Ushop",
            "-Ascram-sha-256",
            "--pwfile=password",
            "-EUTF8",
            "--no-locale",
        )
        subprocess.run([INITDB, *flags, "data"], check=True, cwd=folder, **self._as)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"postgresql://shop:{PASSWORD}@127.0.0.1:{self._port}/postgres"

    def start(self):
        flags = f"-p{self._port}", "-h127.0.0.1", "-k", "", "-Ddata", "-cfsync=off"
        program = Path(INITDB).with_name("postgres")
        self._process = subprocess.Popen([program, *flags], cwd=self._folder, **self._as)
        ready = [program.with_name("pg_isready"), "-q", *flags[:2]]
        deadline = time.monotonic() + 60
        while subprocess.run(ready).returncode:
            assert time.monotonic() < deadline, "PostgreSQL did not start"
            time.sleep(0.05)

    def kill(self):
        (main := psutil.Process(self._process.pid)).suspend()
        for process in [*main.children(), main]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
