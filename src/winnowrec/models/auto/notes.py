"""What validation showed, in words."""

from collections.abc import Mapping

import numpy as np

from winnowrec.core.significance import paired_test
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


def blend_notes(
    influences: Mapping[str, float], alone: Mapping[str, np.ndarray], ndcg: np.ndarray, periods: int
) -> list[str]:
    """What the trained members score by themselves, and what was chosen."""
    scores = ", ".join(f"{name} {values.mean():.4f}" for name, values in alone.items())
    notes = [f"Alone, by validation {METRIC} for known users: {scores}."]
    if len(influences) == 1:
        return [*notes, f"Chose {next(iter(influences))} alone."]
    ordered = sorted(influences.items(), key=lambda entry: -entry[1])
    shares = ", ".join(f"{name} ({share:.0%})" for name, share in ordered)
    over = f", with weights from {periods} periods" * (periods > 1)
    return [*notes, f"Chose a blend of {shares}{over}. It scores {ndcg.mean():.4f}."]
