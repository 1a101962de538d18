"""A GPU against the CPU. The "cpu" cases keep these tests in working order without one."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from dense import normal, random_matrix, sparse
from literal import all_scores

import winnowrec as wr
from winnowrec.ops.contrast import anchored_info_nce, info_nce
from winnowrec.ops.propagation import Propagation, adjacency
from winnowrec.ops.ranking import margins, shared_margins, squared_norms
from winnowrec.ops.sampling import AbsentColumns
from winnowrec.ops.spectral import truncated_svd
from winnowrec.training import Fold, Run
from winnowrec.training.loop.trainer import Trainer
from winnowrec.training.run import choose_device

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
MODELS = {
    "lightgcn": wr.LightGCN(),
    "rocse": wr.RocSE(),
    "rocse-paper": wr.RocSE(denoiser="paper"),
    "dcdsr": wr.DCDSR(negatives=32),
    "dcdsr-paper": wr.DCDSR(denoiser="paper"),
}


def kernel_results(device):
    matrix = sparse(random_matrix(40, 30).to(device))
    table, values = normal(70, 8).to(device).requires_grad_(), matrix.values.clone()
    rows = torch.arange(90, device=device).remainder(70).chunk(3)
    outputs = {
        "product": matrix.with_values(values.requires_grad_()).normalised() @ table[40:],
        "propagation": Propagation(adjacency(matrix).normalised(), 3)(table),
        "margins": margins(table, *rows),
        "shared margins": shared_margins(table, *rows, 8),
        "norms": squared_norms(table, *rows),
        "info_nce": info_nce(*table.chunk(2), 0.2, group=16),
        "anchored": anchored_info_nce(*table[:60].chunk(3), 0.02),
    }
    results = {"svd": truncated_svd(matrix, 30)[1], "dots": matrix.dots(table, table[40:])}
    for name, output in outputs.items():
        gradients = torch.autograd.grad(output.sin().sum(), [table, values], materialize_grads=True)
        results[name] = torch.cat([part.flatten() for part in (output.detach(), *gradients)])
    return results


@devices
def test_kernels_agree_with_the_cpu(device):
    results = kernel_results(device)
    assert {result.device.type for result in results.values()} == {device}
    torch.testing.assert_close(
        results, kernel_results("cpu"), check_device=False, rtol=1e-3, atol=1e-3
    )


@devices
def test_negatives_are_drawn_on_the_device(device):
    matrix = random_matrix(40, 30).to(device)
    rows = torch.arange(40, device=device).repeat(50)
    columns = AbsentColumns(sparse(matrix)).draw(rows, torch.Generator(device).manual_seed(0))
    assert columns.device.type == device
    assert not matrix[rows, columns].any()


@needs_gpu
@pytest.mark.parametrize("name", MODELS)
def test_a_short_fit_is_as_good_as_the_cpus(name, small_data, small_files):
    """The devices draw other random numbers, so they agree as two seeds do."""
    fits = [MODELS[name].fit(small_data, dim=16, epochs=4, device=d) for d in ("cuda", "cpu")]
    on_gpu, on_cpu = (wr.evaluate(fitted, small_files / "test.csv") for fitted in fits)
    assert on_gpu["ndcg@20"] == pytest.approx(on_cpu["ndcg@20"], rel=0.2)
    assert fits[0].history["loss"][0] == pytest.approx(fits[1].history["loss"][0], abs=0.1)


@devices
def test_the_cpu_takes_up_a_checkpoint_of_the_device(device, small_data, tmp_path):
    model = wr.DCDSR(dim=8, epochs=2, denoiser="paper")
    wanted = model.fit(small_data, checkpoint=tmp_path, device=device)
    for other in ("cpu", device):
        fitted = model.fit(small_data, checkpoint=tmp_path, resume=True, device=other)
        np.testing.assert_allclose(all_scores(fitted), all_scores(wanted), atol=5e-3, rtol=5e-3)


@contextmanager
def no_waiting(device):
    """Fail when the host waits for the GPU or, on a CPU, runs an operation that would wait."""
    if device == "cuda":
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        yield
    waits = {"aten::item", "aten::nonzero", "aten::masked_select", "aten::_unique2"}
    calls = [event for event in profile.events() if event.name in waits]
    parents = {event.cpu_parent.name if event.cpu_parent else event.name for event in calls}
    assert parents <= {"aten::_fused_adam_"}  # which reads its step count on the CPU only


@devices
@pytest.mark.parametrize("name", MODELS)
def test_a_step_never_waits_for_the_device(name, device, small_data):
    model, run = MODELS[name].replace(dim=8), Run(choose_device(device))
    trainer = Trainer(model, Fold.whole(small_data), run, "final")
    trainer.train(1)
    batch = trainer.batches.draw()[0]
    with no_waiting(device):
        terms = trainer.step(batch)
    assert all(term.device.type == device and term.isfinite() for term in terms.values())


@devices
@pytest.mark.parametrize("wait", [lambda x: float(x.sum()), lambda x: x[x > 0]])
def test_waiting_would_be_noticed(wait, device):
    values = torch.ones(3, device=device)
    with pytest.raises((AssertionError, RuntimeError)), no_waiting(device):
        wait(values)


def test_an_absent_gpu_is_a_clear_error(small_data):
    with pytest.raises(wr.SettingsError, match="no device cuda:99"):
        wr.BPR(device="cuda:99").fit(small_data)
