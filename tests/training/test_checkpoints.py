import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
from literal import all_scores, events

import winnowrec as wr
from winnowrec.core.archive import read_archive
from winnowrec.training.checkpoints import FORMAT, remove_checkpoints

MODEL = wr.BPR(dim=4, epochs=3, validation=0)
FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.fixture(autouse=True)
def _a_checkpoint_every_epoch(monkeypatch):
    monkeypatch.setattr("winnowrec.training.loop.snapshots._OVERHEAD", np.inf)


def interrupt(model, data, folder, stage="final", epoch=2):
    """Press Ctrl-C at the end of this epoch, before its checkpoint is written."""

    def press(row):
        if (row["stage"], row["epoch"]) == (stage, epoch):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(data, checkpoint=folder, callback=press)


@pytest.mark.parametrize(
    ("model", "stage"),
    [
        (wr.BPR(decay=0.5), "validation"),
        (wr.RocSE(denoiser="paper"), "validation"),
        (wr.DCDSR(denoiser="paper"), "validation"),
        (wr.DCDSR(denoiser="paper"), "final"),
        (wr.DCDSR(validation=0), "final"),
        (wr.NGCF(), "validation"),  # has dropout, and vectors longer than dim
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_resumed_fit_equals_an_unbroken_one(model, stage, small_data, tmp_path):
    model = model.replace(dim=6, epochs=4, batch_size=1000, start="random", learning_rate=0.05)
    unbroken, resumed = [], []
    wanted = model.fit(small_data, callback=unbroken.append)
    interrupt(model, small_data, tmp_path, stage)
    fitted = model.fit(small_data, checkpoint=tmp_path, resume=True, callback=resumed.append)
    assert (resumed[0]["stage"], resumed[0]["epoch"]) == (stage, 2)
    assert [r["loss"] for r in resumed] == [r["loss"] for r in unbroken[-len(resumed) :]]
    assert fitted.info == wanted.info
    assert np.array_equal(all_scores(fitted), all_scores(wanted))


def test_a_finished_fit_resumes_without_training(small_data, tmp_path):
    rows, wanted = [], MODEL.fit(small_data, checkpoint=tmp_path, validation=0.1)
    again = MODEL.replace(validation=0.1).fit(
        small_data, checkpoint=tmp_path, resume=True, callback=rows.append
    )
    assert not rows
    assert np.array_equal(all_scores(again), all_scores(wanted))


def epochs_trained(model, data, folder, **keywords):
    rows = []
    model.fit(data, checkpoint=folder, callback=rows.append, **keywords)
    return [row["epoch"] for row in rows]


def test_matching_checkpoints_are_used_unless_refused(small_data, tmp_path):
    interrupt(MODEL, small_data, tmp_path)
    assert epochs_trained(MODEL, small_data, tmp_path) == [2, 3]
    assert epochs_trained(MODEL, small_data, tmp_path, resume=False) == [1, 2, 3]


@pytest.mark.parametrize("cause", ["data", "seed, dim", "model"])
def test_another_fits_checkpoints_wait_aside_for_it(cause, small_data, tmp_path, caplog):
    model, data = {
        "data": (MODEL, small_data.select(np.arange(len(small_data)) > 0)),
        "seed, dim": (MODEL.replace(dim=5, seed=1), small_data),
        "model": (wr.LightGCN(dim=4, epochs=3, validation=0), small_data),
    }[cause]
    interrupt(MODEL, small_data, tmp_path)
    with caplog.at_level(logging.INFO, "winnowrec"):
        assert epochs_trained(model, data, tmp_path, resume=True) == [1, 2, 3]
    assert f"a fit with other {cause} have moved" in caplog.text
    remove_checkpoints(tmp_path)
    assert epochs_trained(MODEL, small_data, tmp_path) == [2, 3]


def test_a_job_that_keeps_dying_keeps_a_bounded_number_and_says_so(small_data, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "winnowrec"):
        for seed in range(6):
            interrupt(MODEL.replace(seed=seed), small_data, tmp_path)
    kept = [read_archive(path, "checkpoint", FORMAT)[0] for path in tmp_path.rglob("*-stage")]
    assert sorted(header["identity"]["seed"] for header in kept) == [2, 3, 4, 5]
    assert caplog.text.count("Deleting") == 2


def test_a_cut_checkpoint_is_kept_and_does_not_block(small_data, tmp_path):
    interrupt(MODEL, small_data, tmp_path)
    (path,) = tmp_path.iterdir()
    path.write_bytes(cut := path.read_bytes()[:-10])
    assert epochs_trained(MODEL, small_data, tmp_path, resume=True) == [1, 2, 3]
    assert [path.read_bytes() for path in tmp_path.glob("*/*")] == [cut]


def test_a_half_written_file_is_ignored_and_a_users_file_is_kept(small_data, tmp_path, caplog):
    (tmp_path / ".0a1b.bpr-final.winnow-stage").write_text("cut")
    (tmp_path / "notes.txt").write_text("mine")
    with caplog.at_level(logging.INFO, "winnowrec"):
        MODEL.fit(small_data, checkpoint=tmp_path, resume=True)
    assert "starts afresh" in caplog.text
    remove_checkpoints(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_resume_needs_a_folder(small_data, tmp_path):
    with pytest.raises(wr.SettingsError, match="name the folder"):
        MODEL.fit(small_data, resume=True)
    (tmp_path / "file").touch()
    with pytest.raises(wr.SettingsError, match="in the way"):
        MODEL.fit(small_data, checkpoint=tmp_path / "file")


def test_a_checkpoint_of_format_1_still_resumes(tmp_path):
    """The file holds two of three epochs of the fit below. It names only the data and the
    settings given here, so that defaults are free to change. Never write it again."""
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    header, arrays = read_archive(tmp_path / "bpr-final.winnow-stage", "checkpoint", FORMAT)
    data, rows = events(u1="ab", u2="bc", u3="cd"), []
    fitted = MODEL.fit(data, checkpoint=tmp_path, resume=True, callback=rows.append)
    assert [row["epoch"] for row in rows] == [3]
    assert fitted.info["history"][:2] == header["state"]["history"]
    after = read_archive(tmp_path / "bpr-final.winnow-stage", "checkpoint", FORMAT)[1]
    assert after["adam.0.step"] == arrays["adam.0.step"] + 1
    moved = np.abs(after["network.table"] - arrays["network.table"]).max()
    assert 0 < moved < 2 * MODEL.learning_rate


def test_a_fit_keeps_the_defaults_that_it_began_with(small_data, tmp_path):
    interrupt(MODEL, small_data, tmp_path)

    class BPR(wr.BPR):
        __module__ = wr.BPR.__module__
        learning_rate: float = 0.5

    later = BPR(dim=4, epochs=3, validation=0)
    interrupt(later, small_data, tmp_path, epoch=3)
    rows = []
    fitted = later.fit(small_data, checkpoint=tmp_path, callback=rows.append)
    assert [row["epoch"] for row in rows] == [3]
    assert np.array_equal(all_scores(fitted), all_scores(MODEL.fit(small_data)))
    assert (
        later.fit(small_data, checkpoint=tmp_path, resume=False).info["settings"]["learning_rate"]
        == 0.5
    )


def test_a_setting_that_is_no_longer_given_is_not_taken_from_a_checkpoint(small_data, tmp_path):
    interrupt(MODEL.replace(learning_rate=0.5), small_data, tmp_path)
    assert epochs_trained(MODEL, small_data, tmp_path) == [1, 2, 3]
