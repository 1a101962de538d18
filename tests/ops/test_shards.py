"""What needs no second process. tests/training/test_processes.py has the rest."""

import pytest
import torch
from dense import normal
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

import winnowrec as wr
from winnowrec.ops.shards import Shard
from winnowrec.training.run import choose_device


@given(st.integers(8, 40), st.integers(1, 8))
def test_the_shards_tile_the_table_evenly(width, count):
    table = normal(3, width)
    pieces = [Shard(width, rank, count).cut(table) for rank in range(count)]
    assert torch.equal(torch.cat(pieces, 1), table)
    assert {piece.shape[1] for piece in pieces} <= {width // count, width // count + 1}


def test_one_process_keeps_tables_of_any_width_whole():
    shard, table = Shard(4), normal(3, 12)
    for method in (shard.cut, shard.total, shard.whole, shard.agree):
        assert torch.equal(method(table), table)
    table[0] = 0
    torch.testing.assert_close(shard.unit(table), normalize(table))


@pytest.fixture
def torchrun(monkeypatch):
    """The second of two processes on a machine with two GPUs."""
    variables = {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)


def failing(error):
    def fail(*_):
        raise error

    return fail


def test_processes_are_refused_one_named_gpu(torchrun, monkeypatch):
    assert choose_device("cuda") == torch.device("cuda", 1)
    with pytest.raises(wr.SettingsError, match=r"one GPU\. Use --device cuda,"):
        choose_device("cuda:0")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
    assert choose_device("cuda:0") == torch.device("cuda", 0)


def test_a_build_without_nccl_is_named(torchrun, monkeypatch):
    monkeypatch.setattr("torch.distributed.is_nccl_available", lambda: False)
    with pytest.raises(wr.NotSupportedError, match="needs NCCL"):
        Shard.join(8, torch.device("cuda", 1))


@pytest.mark.parametrize("kind", [RuntimeError, ValueError])
def test_a_failed_start_gives_its_cause(kind, torchrun, monkeypatch):
    monkeypatch.setattr("torch.distributed.init_process_group", failing(kind("no MASTER_ADDR")))
    with pytest.raises(wr.WinnowError, match="could not connect to each other: no MASTER_ADDR"):
        Shard.join(8, torch.device("cpu"))


def test_a_failed_exchange_gives_its_cause(monkeypatch):
    error = RuntimeError("Duplicate GPU detected\nException raised from init at x.cpp\nframe #0")
    monkeypatch.setattr("torch.distributed.all_reduce", failing(error))
    with pytest.raises(wr.WinnowError, match=r"data: Duplicate GPU detected\. If one"):
        Shard(8, 0, 2).total(torch.ones(1))
    monkeypatch.setattr("torch.distributed.all_reduce", failing(torch.OutOfMemoryError("full")))
    with pytest.raises(torch.OutOfMemoryError):
        Shard(8, 0, 2).total(torch.ones(1))
