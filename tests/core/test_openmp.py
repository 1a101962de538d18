import os
import time

import psutil
import pytest
import torch
from threadpoolctl import ThreadpoolController

from winnowrec.core import openmp


def test_after_an_early_import_of_torch_an_idle_team_outnumbers_the_cores(monkeypatch):
    if not ThreadpoolController().select(prefix="libgomp").lib_controllers:
        pytest.skip(f"torch {torch.__version__} does not use GNU OpenMP here")

    def threads():
        return {thread.id for thread in psutil.Process().threads()}

    def wait_for(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    monkeypatch.setattr(openmp, "_TOO_LATE", True)
    before = threads()
    with openmp.brief_spinning():
        wait_for(lambda: len(threads() - before) > len(os.sched_getaffinity(0)))
    wait_for(lambda: not threads() - before)
