import subprocess
import sys
from importlib.util import find_spec

import pandas as pd
import pytest
from study.test_cluster import loopback_cluster  # noqa: F401

import winnowrec as wr

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")

# Every stage gets several blocks, and the job of each that reaches the cluster is printed.
HERE_AND_THERE = """
import runpy, sys
import winnowrec as wr
from winnowrec.core import cluster
from winnowrec.models.auto import model
from winnowrec.models.linear import links
from winnowrec.strays import judge
judge._BLOCK, links.DENSE_CELLS, links._BLOCK_CELLS, model._TASTE = 3000, 0, 30_000, 99
wr.fit(sys.argv[2], budget=1e6).save("here")
send = cluster.cluster_map
cluster.cluster_map = lambda *given: print("sent", given[2].__name__) or send(*given)
runpy.run_module("winnowrec", run_name="__main__")
"""


def test_a_cluster_fits_the_same_model(tmp_path, loopback_cluster):  # noqa: F811
    address, environment = loopback_cluster
    assert address.startswith("127.0.0.1:")
    wr.synthetic(700, 300, 9000, noise=0.3).events.to_csv(tmp_path / "events.csv", index=False)
    command = [sys.executable, "-c", HERE_AND_THERE, "fit", "events.csv", "--ray", address]
    command += ["--budget", "1e6", "--out", "there"]
    done = subprocess.run(
        command, env=environment, cwd=tmp_path, text=True, capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert {"sent score", "sent of_block", "sent scores_of"} <= {*done.stdout.splitlines()}
    here, there = (wr.load(tmp_path / name) for name in ("here", "there"))
    assert there.info["noise"] == here.info["noise"]
    pd.testing.assert_frame_equal(there.recommend(), here.recommend(), check_exact=True)


def test_an_address_that_cannot_be_one_is_refused():
    with pytest.raises(wr.SettingsError, match="no Ray cluster at 'nowhere'"):
        wr.fit(wr.synthetic(50, 40, 300, 0).events, ray="nowhere")
