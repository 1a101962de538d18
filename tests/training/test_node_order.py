import numpy as np
import pytest
from literal import all_scores
from scipy.sparse import csr_array

import winnowrec as wr
from winnowrec.training.loop import node_order


@pytest.fixture(autouse=True)
def _as_if_large(monkeypatch):
    monkeypatch.setattr(node_order, "CLUSTERED_FROM", 0)


def test_a_community_comes_together_and_no_node_is_lost():
    rng = np.random.default_rng(0)
    matrix = (np.arange(2000)[:, None] % 5 == np.arange(1500) % 5) & (
        rng.random((2000, 1500)) < 0.1
    )
    matrix[0] = matrix[:, 0] = False
    for side in np.split(node_order.node_order(csr_array(matrix.astype(np.float32))), [2000]):
        assert np.array_equal(np.sort(side), np.arange(len(side)))
        assert (np.diff(side % 5) == 0).mean() > 0.9


def test_a_model_in_that_order_scores_the_right_items(small_data):
    scores = all_scores(wr.LightGCN(dim=16, epochs=2, validation=0).fit(small_data))
    seen = small_data.matrix.toarray() > 0
    assert scores[seen].mean() > scores[~seen].mean() + scores.std()
