"""Accounts whose interactions, taken together, follow no taste at all.

An edge is scored against its user's other edges, which are all random for a bot, so no single edge
stands out. A bot is found by the mean log density ratio of its edges, which is near zero.
"""

import numpy as np

MIN_ACCOUNT_EDGES = 10
_MIN_ACCOUNTS = 30
_BOT_VARIANCE, _BOT_EDGE_VARIANCE = 0.01, 0.5  # of evidence: between bots, and within one
_EDGE_VARIANCE = 3  # the same within a person's account
_SHIFT = 2  # people's mean evidence is skewed: log-normal after adding this
_ROUNDS = 50


def bot_probability(users: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """For each edge, the probability that its user takes items at random.

    `evidence` is each edge's log density ratio against uniform decoys. Its mean over an account
    is modelled as a mixture of bots, around zero, and people, fitted by EM.
    """
    sizes = np.bincount(users)
    judged = sizes >= MIN_ACCOUNT_EDGES
    result = np.zeros(len(sizes), np.float32)
    if judged.sum() < _MIN_ACCOUNTS:
        return result[users]
    means = np.maximum(np.bincount(users, evidence)[judged] / sizes[judged], 0)
    as_bot = _density(means, 0, _BOT_VARIANCE + _BOT_EDGE_VARIANCE / sizes[judged])
    logs, slope = np.log(means + _SHIFT), 1 / (means + _SHIFT)
    sampling = _EDGE_VARIANCE * np.mean(slope**2) / sizes[judged]
    bot = 0.5 * (means < np.median(means) / 4)
    for _ in range(_ROUNDS):
        centre = np.average(logs, weights=1 - bot)
        between = max(np.average((logs - centre) ** 2 - sampling, weights=1 - bot), 1e-3)
        as_person = (1 - bot.mean()) * _density(logs, centre, between + sampling) * slope
        bot = bot.mean() * as_bot / (bot.mean() * as_bot + as_person + 1e-300)
    result[judged] = bot
    return result[users]


def _density(values: np.ndarray, centre: float, variance: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (values - centre) ** 2 / variance) / np.sqrt(variance)
