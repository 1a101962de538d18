import os
import socket
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

import pandas as pd
import pytest

import winnowrec as wr
from winnowrec.core.errors import SettingsError
from winnowrec.models.bpr import BPR
from winnowrec.study import run_study, workers
from winnowrec.study.jobs import TuningJob

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")

HEAD = """
import sys, ray
started = ray.init(
    "local", num_cpus=1, num_gpus=0, resources={"TPU": 0}, include_dashboard=False,
    object_store_memory=80_000_000, _node_ip_address="127.0.0.1", _temp_dir=sys.argv[1],
    logging_level="ERROR",
)
print(started.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


@pytest.fixture
def loopback_cluster():
    """The address of a one-node cluster, and the environment that keeps Ray on loopback."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:  # short, for its sockets
        # Without this file Ray asks the cloud metadata addresses where it is, statistics or not.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = os.environ | {
            "HOME": home,
            "PYTHONPATH": f"{Path(__file__).parents[1]}{os.pathsep}{Path(wr.__file__).parents[1]}",
            "KILL_AT": "any",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or it looks for a route to a public address
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", HEAD, home], env=environment, **pipes) as head:
            yield head.stdout.readline().strip(), environment
            head.communicate(timeout=60)


def test_a_cluster_gives_the_same_results_and_outlives_a_worker(here, loopback_cluster):
    address, environment = loopback_cluster
    assert address.startswith("127.0.0.1:")
    Path("s.toml").write_text(
        """data = { events = "events.csv" }
        tuning = { trials = 3 }
        models = [
            { name = "study_models:Blurred", sweep = { salt = [7, 8] } },
            { name = "study_models:Blurred", label = "x", search = {}, settings.trouble = "die" },
        ]"""
    )
    command = [
        sys.executable,
        "-m",
        "winnowrec",
        "study",
        "s.toml",
        "--out",
        "far",
        "--ray",
        address,
    ]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert "4 runs: 3 fitted, 1 failed" in done.stderr
    assert done.returncode == 1
    far, near = pd.read_csv("far/runs.csv"), run_study("s.toml", "near").runs
    assert far["error"][3].startswith("WorkerCrashedError")
    assert far["key"][:3].tolist() == near["key"][:3].tolist()
    assert far["ndcg@20"][:3].tolist() == pytest.approx(near["ndcg@20"][:3].tolist())


def test_a_wrong_address_is_refused_at_once(study):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for address in ("", "local", f"127.0.0.1:{unheard.getsockname()[1]}"):
            with pytest.raises(SettingsError, match="no Ray cluster"):
                run_study(study(), "out", ray=address)


@pytest.mark.parametrize(
    ("device", "asked", "in_cluster", "reserved"),
    [
        ("auto", None, 4, 1),
        ("auto", 0.5, 4, 0.5),
        ("cuda", None, 0, 1),
        ("auto", 0, 4, 0),
        ("cpu", None, 4, 0),
        ("auto", None, 0, 0),
    ],
)
def test_a_fit_uses_only_a_gpu_that_it_reserved(device, asked, in_cluster, reserved, monkeypatch):
    ray = MagicMock()
    ray.cluster_resources.return_value = {"CPU": 2, "GPU": in_cluster}
    monkeypatch.setattr(workers, "joined", lambda address: nullcontext(ray))
    with workers.cluster("auto", 1, asked) as pool:
        pool.perform(TuningJob(BPR(device=device), None, ""))
    ray.remote.assert_called_once_with(num_cpus=1, num_gpus=reserved, max_retries=1)
    (job,) = ray.remote.return_value.return_value.remote.call_args.args
    assert job.model.device == (device if reserved else "cpu")


@pytest.mark.parametrize(("device", "gpus"), [("cuda", 0), ("cuda:1", None)])
def test_a_device_that_ray_cannot_give_is_refused(device, gpus):
    with pytest.raises(SettingsError, match=device):
        workers.check_devices({device}, gpus)
