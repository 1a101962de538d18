"""What validation showed, in words."""

from collections.abc import Mapping

import numpy as np

from winnowrec.core.significance import paired_test
from winnowrec.models.auto.choice import Choice
from winnowrec.training.validation import METRIC


def verdict(with_it: np.ndarray, without: np.ndarray) -> str:
    """Whether something helped, from each user's NDCG with and without it."""
    test = paired_test(with_it - without)
    word = "helped" if test.difference > 0 else "hurt"
    word = word if test.significant else "made no clear difference"
    return f"{word} ({with_it.mean():.4f} with, {without.mean():.4f} without)"


def friendship_note(with_them: np.ndarray, without: np.ndarray, activity: np.ndarray) -> str:
    note = f"The friendships {verdict(with_them, without)} in the ridge model."
    quiet = activity <= (few := int(np.quantile(activity, 0.25)))
    if quiet.mean() > 0.5:
        return note
    return f"{note} For users with at most {few} items they " + (
        f"{verdict(with_them[quiet], without[quiet])}."
    )


def choice_notes(choice: Choice, alone: Mapping[str, np.ndarray]) -> list[str]:
    scores = [f"{name} {ndcg.mean():.4f}" for name, ndcg in alone.items()]
    if choice.blend_score is not None:
        scores.append(f"their blend {choice.blend_score:.4f}")
    shares = [
        f"{name} ({'minus ' * (share.weights[0] < 0)}{share.influence:.0%})"
        for name, share in choice.blend.items()
    ]
    chosen = (
        f"a blend of {', '.join(shares)}" if shares[1:] else f"{next(iter(choice.blend))} alone"
    )
    return [f"Candidates, by validation {METRIC}: {', '.join(scores)}.", f"Chose {chosen}."]
