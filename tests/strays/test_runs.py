"""The chain of calm and noisy states, against a sum over all its paths."""

from itertools import product

import numpy as np
import pytest

from winnowrec.strays.runs import Runs, likeliest_runs


def by_all_paths(runs, odds):
    """For one user, each event's probability of being a stray."""
    shares, drawn = np.array(runs[2:]), np.array([1 - runs.noisy, runs.noisy])
    moves = runs.stay * np.eye(2) + (1 - runs.stay) * drawn
    total, strays = 0, np.zeros(len(odds))
    for path in map(np.array, product((0, 1), repeat=len(odds))):
        evidence = 1 - shares[path] + shares[path] * odds
        weight = drawn[path[0]] * moves[path[:-1], path[1:]].prod() * evidence.prod()
        total, strays = total + weight, strays + weight * shares[path] * odds / evidence
    return strays / total


@pytest.mark.parametrize("seed", range(5))
def test_the_probabilities_are_those_of_all_paths(seed):
    random = np.random.default_rng(seed)
    runs, user = Runs(*random.uniform(0.02, 0.98, 4)), np.repeat([0, 1, 4, 5], [7, 1, 3, 6])
    odds = random.lognormal(0, 2, len(user)).astype(np.float32)
    wanted = np.concatenate([by_all_paths(runs, odds[user == one]) for one in np.unique(user)])
    np.testing.assert_allclose(runs.strays(odds, user), wanted, atol=1e-5)


@pytest.mark.parametrize("share", [0, 0.1, 0.3])
def test_the_share_of_strays_in_runs_is_recovered(share):
    random = np.random.default_rng(0)
    stray = (random.random(2000) < share).repeat(10)
    odds = np.exp(random.normal(stray - 0.5)).astype(np.float32)  # the ratio of the two densities
    runs = likeliest_runs(odds, np.arange(len(odds)) // 100)
    assert runs.share == pytest.approx(share, abs=0.025)
