"""Putting another model into the live file, with all that has to last."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

from winnowrec.core.errors import ModelFileError, SettingsError, WinnowWarning
from winnowrec.core.files import PathLike, atomic_path, check_output
from winnowrec.core.locks import locked
from winnowrec.data import Dataset
from winnowrec.data.io.reading import Table
from winnowrec.evaluation.rows import read_test
from winnowrec.recommender import Recommender, load
from winnowrec.recommender.changes.lasting import with_erasures_of, with_stock_of, with_verdicts_of
from winnowrec.recommender.storage.model_file import previous_path, write_model
from winnowrec.releasing.checks import Check, checks, of_fit


@dataclass(frozen=True, repr=False)
class Promotion:
    """What `promote` decided. It is true if the live file was replaced, and prints its reasons."""

    promoted: bool
    checks: list[Check]
    """Each has a `name`, whether it `passed`, and a `reason`."""

    def __bool__(self) -> bool:
        return self.promoted

    def __repr__(self) -> str:
        lines = [f"{'ok' if c.passed else 'FAILED':8}{c.name:13}{c.reason}" for c in self.checks]
        head = ["The new model, with the live one's figures in brackets:"] * bool(lines)
        end = "Promoted." if self else "Refused: the live model stays. --force overrides this."
        return "\n".join([*head, *lines, end])


def promote(
    new: PathLike | Recommender,
    live: PathLike,
    *,
    test: Dataset | Table | None = None,
    force: bool = False,
) -> Promotion:
    """Replace the live model by a new one, if its data, accuracy and lists are sound.

    The live model's erasures, verdicts and later news of stock pass to the new one.

    Args:
        new: A model, or its file, which stays as it is.
        live: The served file. Its model is kept for `rollback`. If there is none yet, it is made.
        test: Events on which to compare the two. Without them, each one's validation counts.
        force: Replace it even if a check fails.

    Returns:
        The decision and its reasons.

    Example:
        >>> if not (result := wr.promote("next.winnow", "shop.winnow")):
        ...     print(result)
    """
    check_output(live, [] if isinstance(new, Recommender) else [new])
    model = new if isinstance(new, Recommender) else load(new)
    rows = None if test is None else read_test(model, test)
    with locked(live):
        if (old := _current(live, force)) is None:
            model.save(live)
            return Promotion(True, [])
        model = with_stock_of(with_verdicts_of(with_erasures_of(model, old.info), old.info), old)
        old = with_erasures_of(old, model.info)
        found = list(checks(model, old, rows))
        if not (force or all(check.passed for check in found)):
            return Promotion(False, found)
        if _fit_of(model) == _fit_of(old):  # A job that runs twice must not lose the way back.
            model.save(live)
        else:
            with atomic_path(previous_path(live)) as temporary:
                write_model(temporary, old)
                model.save(live)
    return Promotion(True, found)


def rollback(live: PathLike) -> Recommender:
    """Bring back the model that the last `promote` replaced.

    It gets the erasures, verdicts and stock of the one that it replaces.

    Args:
        live: The served file.

    Returns:
        The model that is now in it.

    Example:
        >>> wr.rollback("shop.winnow")
    """
    check_output(live)
    with locked(live):
        if not (previous := previous_path(live)).is_file():
            raise SettingsError(
                f"There is no earlier model of {live}. `promote` keeps one, for one rollback."
            )
        model = replace(load(previous), private=False)  # The live file has held its data before.
        if (old := _current(live, force=True)) is not None:
            model = with_stock_of(model, old)
        model.save(live)
        previous.unlink()
        return load(live)


def _current(live: PathLike, force: bool) -> Recommender | None:
    try:
        return load(live) if Path(live).exists() else None
    except ModelFileError as error:
        if not force:
            raise ModelFileError(f"{error} To replace it unchecked, add --force.") from None
        message = f"{error} Give its latest stock, erasures and verdicts again."
        warnings.warn(message, WinnowWarning, stacklevel=3)
        return None


def _fit_of(model: Recommender) -> list[object]:
    """What tells one fit from another, and stays the same through updates."""
    events = of_fit(model.graphs.events)
    about = [model.info.get(key) for key in ("model", "settings", "validation")]
    return [*about, len(events), int(events.item.sum())]
