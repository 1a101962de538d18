"""The contract that every model keeps, for the authors of new ones to run on theirs.

Each check takes a model, fits it on made-up data on the CPU, and raises `AssertionError` if the
model breaks the contract. None needs pytest.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from winnowrec.core.errors import DataError, WinnowWarning
from winnowrec.data import Dataset
from winnowrec.evaluation import evaluate
from winnowrec.recommender import Recommender, load
from winnowrec.training import Model, Trained

_COMMUNITIES, _MEMBERS, _SHELF, _LIKED = 5, 12, 16, 10
_MARGIN = 2.0  # times popularity's NDCG@10


def check_model(model: Model) -> None:
    """Run every check of the contract on a model.

    Args:
        model: The model, with the settings to check. The checks shorten its training.

    Raises:
        AssertionError: The model breaks the contract. The message says how.

    Example:
        >>> check_model(wr.LightGCN(dim=16))
    """
    for check in CHECKS:
        check(model)


def communities(directed: bool = False) -> tuple[Dataset, Dataset]:
    """Train and test sets of users who like their community's items, and know its members."""
    rng, events, ties = np.random.default_rng(0), [], []
    for user in range(_COMMUNITIES * _MEMBERS):
        group = user // _MEMBERS
        items = group * _SHELF + rng.choice(_SHELF, _LIKED, replace=False)
        events += [f"u{user} i{item}" for item in [*items, rng.integers(_COMMUNITIES * _SHELF)]]
        ties += [f"u{user} u{group * _MEMBERS + n}" for n in rng.choice(_MEMBERS, 3, replace=False)]
    return _dataset(events, ties, directed).split(0.2, by="user")


def learns_communities(model: Model) -> None:
    """Its NDCG@10 is twice popularity's, from the default start and from a random one."""
    train, test = communities()
    variants = {model.name: model}
    if isinstance(model, Trained):
        usual = model.replace(validation=0, batch_size=len(train) // 4)
        random = usual.replace(start="random", epochs=20)
        variants = {model.name: usual, f"{model.name}, from a random start,": random}
    for label, variant in variants.items():
        result = evaluate(variant.fit(train, device="cpu"), test, 10)
        score, popular = result["ndcg@10"], result.popular["ndcg@10"]
        _require(
            score >= _MARGIN * popular,
            f"{label} scores NDCG@10 {score:.3f} on plain communities, "
            f"and popularity {popular:.3f}.",
        )


def repeats_with_the_same_seed(model: Model) -> None:
    """Two fits give the same scores, to the last bit."""
    first, second = (_lists(_brief(model).fit(communities()[0], seed=5)) for _ in range(2))
    _require(first.equals(second), f"Two fits of {model.name} with one seed differ.")


def saves_and_loads(model: Model) -> None:
    """The file gives the same lists, and settings that make the same model again."""
    fitted = _brief(model).fit(communities()[0])
    with TemporaryDirectory() as folder:
        fitted.save(Path(folder, "model"))
        loaded = load(Path(folder, "model"))
        _require(_lists(loaded).equals(_lists(fitted)), f"Saving changes {model.name}'s lists.")
    settings = loaded.info["settings"]
    again = type(model)(**settings).model_dump(mode="json", include=set(settings))
    _require(again == settings, f"{model.name}'s saved settings do not make the same model.")


def copes_with_isolated_nodes(model: Model) -> None:
    """Users with no ties, users with only ties, one-way ties, and an island of one edge."""
    train = communities(directed=True)[0]
    events, ties = (
        [" ".join(pair) for pair in frame.to_numpy()]
        for frame in (train.to_frame(), train.social_frame())
    )
    events += ["loner i0", "hermit island"]
    ties += ["lurker u0", "u1 idol", "ghost spirit"]
    _check_lists(model, _dataset(events, ties, directed=True), "isolated nodes")


def fits_tiny_data(model: Model) -> None:
    """Six edges and fewer, with ties that are all filtered out or that leave no stranger."""
    six = ["a x", "a y", "b y", "b z", "c z", "c w"]
    cases = {
        "six edges": (six, ["a b", "b c"]),
        "ties that are all self-links": (six, ["a a"]),
        "users who all know each other": (six, ["a b", "b c", "a c"]),
        "a user who has every item": (["a x", "a y", "b y"], ["a b"]),
        "one edge": (["a x"], ["a b"]),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", WinnowWarning)
        for what, (events, ties) in cases.items():
            _check_lists(model, _dataset(events, ties), what)


def knows_if_it_needs_ties(model: Model) -> None:
    """Without a social table it fits, or refuses because it declares `needs_social`."""
    data = communities()[0].without_social()
    if not model.needs_social:
        _check_lists(model, data, "no social table")
        return
    try:
        _brief(model).fit(data)
    except DataError:
        return
    raise AssertionError(f"{model.name} declares needs_social, but fits without a social table.")


def accepts_its_search_space(model: Model) -> None:
    """Every value that a study would try is a valid setting."""
    for name, values in model.search_space.items():
        for value in values:
            model.replace(**{name: value})


def resumes_exactly(model: Model) -> None:
    """A fit that is interrupted in each stage, or that had finished, resumes to the same model.

    A model without epochs cannot be interrupted, so only its finished fit is resumed.
    """
    data = communities()[0]
    for settings in ({"validation": 0.1, "patience": 4}, {"validation": 0, "patience": None}):
        variant, epochs = _brief(model, epochs=4, **settings), _Epochs()
        unbroken = variant.fit(data, callback=epochs)
        with TemporaryDirectory() as folder:
            broken, fits = _Epochs(interrupt_at=3), list[Recommender]()
            while len(fits) < 2:  # the second fit resumes from the finished one's checkpoints
                with suppress(_Interrupt):
                    fits.append(variant.fit(data, checkpoint=folder, resume=True, callback=broken))
        _require(
            broken.starts == epochs.starts,
            f"A resumed fit of {model.name} starts again from its first epoch. Pass the `Run` "
            "that `learn` and `tune` are given on to the models that they train.",
        )
        for resumed in fits:
            _require(
                resumed.history.equals(unbroken.history)
                and _lists(resumed).equals(_lists(unbroken)),
                f"A resumed fit of {model.name} differs from an unbroken one. Keep what outlives "
                "an epoch in buffers, and rebuild the rest in `restore`.",
            )


CHECKS: tuple[Callable[[Model], None], ...] = (
    accepts_its_search_space,
    learns_communities,
    repeats_with_the_same_seed,
    saves_and_loads,
    copes_with_isolated_nodes,
    fits_tiny_data,
    knows_if_it_needs_ties,
    resumes_exactly,
)


class _Interrupt(KeyboardInterrupt):
    """A separate class, so that the check does not swallow a real Ctrl-C."""


@dataclass
class _Epochs:
    """A callback that counts the stages started, and interrupts each stage once at an epoch."""

    interrupt_at: int | None = None
    starts: int = 0
    interrupted: set[str] = field(default_factory=set)

    def __call__(self, row: dict[str, Any]) -> None:
        self.starts += row["epoch"] == 1
        if row["epoch"] == self.interrupt_at and row["stage"] not in self.interrupted:
            self.interrupted.add(row["stage"])
            raise _Interrupt


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise AssertionError(message)


def _dataset(events: list[str], ties: list[str], directed: bool = False) -> Dataset:
    return Dataset(
        pd.DataFrame(map(str.split, events), columns=["user", "item"]),
        pd.DataFrame(map(str.split, ties), columns=["user", "friend"]),
        directed=directed,
    )


def _brief(model: Model, **settings: object) -> Model:
    """The model with just a few steps of training, by those of the settings that it has."""
    short = {"epochs": 2, "batch_size": 256} | settings
    own = {name: value for name, value in short.items() if name in type(model).model_fields}
    return model.replace(device="cpu", **own)


def _lists(fitted: Recommender) -> pd.DataFrame:
    return fitted.recommend(k=len(fitted.items))


def _check_lists(model: Model, data: Dataset, what: str) -> None:
    """Each user's full list has every item that they lack, once, with a finite score."""
    try:
        lists = _lists(_brief(model).fit(data))
    except Exception as error:
        raise AssertionError(f"{model.name} fails on data with {what}: {error!r}") from error
    counts = data.matrix.toarray()
    np.add.at(counts, (data.users.find(lists["user"]), data.items.find(lists["item"])), 1)
    _require(
        bool((counts == 1).all() and np.isfinite(lists["score"]).all()),
        f"On data with {what}, {model.name} leaves out items or has scores that are not finite.",
    )
