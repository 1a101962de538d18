"""`make check-oldest` runs this file with the oldest dependencies. Deprecations are errors."""

import numpy as np
import pytest
from literal import all_scores, events, listed, ties

import winnowrec as wr
from winnowrec.models.registry import MODELS


@pytest.mark.parametrize("name", MODELS)
def test_every_model_fits_six_edges(name, tmp_path):
    events(u1="ab", u2="bc", u3="cd").to_csv(tmp_path / "events.csv", index=False)
    data = wr.Dataset(tmp_path / "events.csv", ties("u1>u2", "u2>u3"))
    wr.model(name).fit(data).save(tmp_path / "model")
    fitted = wr.load(tmp_path / "model")
    assert np.isfinite(all_scores(fitted)).all()
    assert sorted(listed(fitted, "u1")) == ["c", "d"]
    assert wr.evaluate(fitted, events(u1="c"))["recall@10"] == 1


def test_the_command_runs(cli, tmp_path):
    events(u1="ab", u2="bc", u3="cd").to_parquet(tmp_path / "events.parquet")
    assert cli("fit", tmp_path / "events.parquet", "--out", tmp_path / "model").status == 0
    assert "u1,c," in cli("recommend", tmp_path / "model").out
    assert "--validation" in cli("fit", "--help").out
