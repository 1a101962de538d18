import subprocess
import sys
from importlib.util import find_spec

import pandas as pd
import pytest
from handmade import every_part
from study.test_cluster import loopback_cluster  # noqa: F401

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")

IN_SMALL_BLOCKS = """
import runpy
from winnowrec.recommender.edge import frames
frames._BLOCK_ROWS = 70
runpy.run_module("winnowrec", run_name="__main__")
"""


def test_a_cluster_gives_the_same_lists_in_the_same_order(tmp_path, loopback_cluster):  # noqa: F811
    address, environment = loopback_cluster
    assert address.startswith("127.0.0.1:")
    model, path, out = every_part(), tmp_path / "m", tmp_path / "lists.parquet"
    model.save(path)
    command = [sys.executable, "-c", IN_SMALL_BLOCKS, "recommend", path, "--ray", address]
    subprocess.run([*command, "--out", out], env=environment, check=True, timeout=300)
    pd.testing.assert_frame_equal(pd.read_parquet(out), model.recommend(), check_dtype=False)
