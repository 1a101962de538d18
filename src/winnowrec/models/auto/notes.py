"""What validation showed, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from winnowrec.core.significance import paired_test
from winnowrec.models.auto.blend import Blend
from winnowrec.models.auto.fresh import Fresh
from winnowrec.recommender import Part, Query
from winnowrec.recommender.features.history import STEPS
from winnowrec.training import Fold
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


def noise_report(
    fold: Fold, with_it: np.ndarray | None, without: np.ndarray | None, kept: bool
) -> tuple[dict[str, Any], str]:
    """How noisy the data is and what denoising gained: for `info`, and in a sentence."""
    shares = {"events": fold.judge and fold.judge.share, "ties": fold.tie_noise or None}
    facts: dict[str, Any] = shares | {"denoised": fold.is_denoised and kept}
    found = " and ".join(
        f"{share:.0%} of the {name}" for name, share in shares.items() if share is not None
    )
    if not found:
        return facts, "The events are too few, or too random, to tell noise from taste."
    if not fold.is_denoised:
        return facts, f"About {found} look like noise, too little for denoising to matter."
    if with_it is None or without is None:
        return facts, f"About {found} look like noise, and count for less."
    facts |= {"with": float(with_it.mean()), "without": float(without.mean())}
    outcome = f"Giving them less weight {verdict(with_it, without)}"
    return facts, f"About {found} look like noise. {outcome}{', so they count fully' * (not kept)}."


def fresh_note(fresh: Fresh | None) -> list[str]:
    if fresh is None:
        return []
    return [
        "Where a user's latest events are known, as in a history, a second blend predicts the next "
        f"one: {METRIC} {fresh.ndcg.mean():.4f}, where the first has {fresh.lasting.mean():.4f}."
    ]


def blend_notes(
    influences: Mapping[str, float], alone: Mapping[str, np.ndarray], ndcg: np.ndarray, periods: int
) -> list[str]:
    """What the trained members score by themselves, and what was chosen."""
    scores = ", ".join(f"{name} {values.mean():.4f}" for name, values in alone.items())
    notes = [f"Alone, by validation {METRIC} for known users: {scores}."]
    ordered = sorted((entry for entry in influences.items() if entry[1]), key=lambda e: -e[1])
    if len(ordered) == 1:
        return [*notes, f"Chose {ordered[0][0]} alone."]
    shares = ", ".join(f"{name} ({share:.0%})" for name, share in ordered)
    over = f", with weights from {periods} periods" * (periods > 1)
    return [*notes, f"Chose a blend of {shares}{over}. It scores {ndcg.mean():.4f}."]


def event_type_weights(
    parts: Sequence[Part], blend: Blend, query: Query, names: Sequence[str]
) -> dict[str, float]:
    """What a recent event of each type counts for, beside 1 or -1 for the type that counts most.

    It is a mean over the parts, by their influence, and over the users' last few events.
    """
    history = query.described
    typed = history.types >= 0
    types, recent = history.types[typed], history.decays[typed, STEPS[2]]
    totals, counts = np.zeros(len(names)), np.bincount(types, recent, len(names))
    for part, share in zip(parts, blend, strict=True):
        if part.event_weights is not None:
            sums = np.bincount(
                types, recent * history.by_event(part.event_weights)[typed], len(names)
            )
            means = sums / np.maximum(counts, 1e-9)
            totals += share.influence * means / max(np.abs(means).max(initial=0), 1e-30)
    totals /= max(np.abs(totals).max(initial=0), 1e-30)
    return {
        names[at]: float(totals[at]) for at in np.argsort(-totals) if counts[at] and totals.any()
    }


def event_type_note(weights: Mapping[str, float]) -> list[str]:
    shown = ", ".join(f"{name!r} {weight:.2f}" for name, weight in list(weights.items())[:12])
    return [f"What a recent event counts for, by its type: {shown}."] * bool(weights)
