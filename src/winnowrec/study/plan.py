"""A study's models, checked and built for each data set before anything is read or fitted."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from winnowrec.core.errors import SettingsError, TooLargeError
from winnowrec.models.registry import model_class
from winnowrec.settings import read_config
from winnowrec.study.spec import DataEntry, ModelEntry, Noise, Range, Repeat, Study
from winnowrec.training import Model, Trained

MAX_RUNS = 100_000

Space = dict[str, list[Any] | Range]
Point = tuple[tuple[str, Any], ...]
"""The settings that one step of a sweep changes; none for the model itself."""


def point_text(point: Point) -> str:
    return ", ".join(f"{name}={value}" for name, value in point)


@dataclass(frozen=True, eq=False)
class ModelSetup:
    """One of the study's models, as it is set for one data set."""

    entry: ModelEntry
    model: Model
    space: Space
    """Empty if the model is not tuned."""


class Condition(NamedTuple):
    """What fixes the rows that a run trains and is tested on."""

    data: str
    split_seed: int
    noise: Noise
    noise_seed: int

    @classmethod
    def of(cls, data: str, noise: Noise, repeat: Repeat) -> "Condition":
        return cls(data, repeat.split, noise, repeat.noise if noise.level else 0)


class Cell(NamedTuple):
    """One run."""

    condition: Condition
    seed: int
    setup: ModelSetup
    point: Point = ()

    def __str__(self) -> str:
        name = self.setup.entry.title + (f" ({point_text(self.point)})" if self.point else "")
        return f"{name} on {self.condition.data}, {self.condition.noise}, seed {self.seed}"


def plan(study: Study, folder: Path, device: str | None = None) -> list[Cell]:
    """Every run, those with the same rows and seed side by side. Configs are under `folder`."""
    classes = [model_class(entry.name) for entry in study.models]
    for name in study.settings:
        if not any(name in kind.model_fields for kind in classes):
            raise SettingsError(f"[settings] has {name!r}, which none of the models takes.")
    steps = sum(1 + _point_count(entry) for entry in study.models)
    if (most := steps * len(study.data) * len(study.noises) * len(study.seeds.repeats)) > MAX_RUNS:
        raise TooLargeError(f"The study has up to {most:,} runs. The limit is {MAX_RUNS:,}.")
    cells = []
    for data in study.data:
        setups = [
            _setup(study, entry, kind, data, folder, device)
            for entry, kind in zip(study.models, classes, strict=True)
            if entry.data is None or data.title in entry.data
        ]
        for noise, repeat in itertools.product(study.noises, study.seeds.repeats):
            condition = Condition.of(data.title, noise, repeat)
            cells += [
                Cell(condition, repeat.training, setup, point)
                for setup in setups
                for point in [(), *_points(setup.entry)]
            ]
    return list(dict.fromkeys(cells))


def tuned_on(study: Study, cell: Cell) -> Cell:
    """The cell on whose validation rows this one's settings are chosen.

    Choices never cross splits, as one split's validation rows are test rows of another.
    """
    assert study.tuning is not None
    if study.tuning.on == "every-run":
        return cell._replace(point=())
    data, split_seed, noise, _ = cell.condition
    first = next(repeat for repeat in study.seeds.repeats if repeat.split == split_seed)
    noise = Noise() if study.tuning.on == "clean-first-seed" else noise
    return Cell(Condition.of(data, noise, first), first.training, cell.setup)


def _point_count(entry: ModelEntry) -> int:
    sizes = [len(values) for values in entry.sweep.values()]
    return math.prod(sizes) if entry.cross else sum(sizes)


def _points(entry: ModelEntry) -> list[Point]:
    axes = [[(name, value) for value in values] for name, values in entry.sweep.items()]
    return list(itertools.product(*axes)) if entry.cross else [(p,) for a in axes for p in a]


def _setup(
    study: Study,
    entry: ModelEntry,
    kind: type[Model],
    data: DataEntry,
    folder: Path,
    device: str | None,
) -> ModelSetup:
    try:
        shared = {k: v for k, v in study.settings.items() if k in kind.model_fields}
        if "seed" in {**shared, **entry.settings, **entry.sweep, **(entry.search or {})}:
            raise SettingsError("seed is no setting here. Use the study's seeds.")
        fixed = _config(entry, kind, data, folder) | shared | entry.settings
        model = kind(**fixed | ({"device": device} if device else {}))
        space = _space(entry, model, fixed) if study.tuning else {}
        for point in _points(entry):
            model.replace(**dict(point))
        if any(isinstance(v, list | dict) for values in entry.sweep.values() for v in values):
            raise SettingsError("A sweep takes numbers, text, true or false.")
        if entry.edge_scores and not isinstance(model, Trained):
            raise SettingsError(f"{model.name} has no edge scores of its own.")
    except SettingsError as error:
        raise SettingsError(f"Model {entry.title}: {error}") from None
    return ModelSetup(entry, model, space)


def _config(entry: ModelEntry, kind: type[Model], data: DataEntry, folder: Path) -> dict[str, Any]:
    if entry.config is None:
        return {}
    name = entry.config.replace("{data}", data.name or data.title)
    settings = dict(read_config(str(folder / name) if name.lower().endswith(".toml") else name))
    settings.pop("ratings", None)  # A study says that of its data, for all of its models.
    if not issubclass(kind, model_class(meant := settings.pop("model", entry.name))):
        raise SettingsError(f"The config {name} is for {meant}, not {entry.name}.")
    return settings


def _space(entry: ModelEntry, model: Model, fixed: dict[str, Any]) -> Space:
    """The entry's own space, or else the model's without the settings that the study fixes."""
    usual: Space = {k: list(v) for k, v in model.search_space.items() if k not in fixed}
    space = usual if entry.search is None else entry.search
    if space and not model.validation:
        raise SettingsError("Tuning needs validation rows. Set validation above 0, or search = {}.")
    if barred := space.keys() & {"validation", "validation_by", "device"}:
        raise SettingsError(f"{min(barred)} cannot be searched: all trials must share it.")
    for name, choices in space.items():
        ends = [choices.low, choices.high] if isinstance(choices, Range) else choices
        typed = [getattr(model.replace(**{name: value}), name) for value in ends]
        if isinstance(choices, Range):  # as the setting's type, so that 0 to 1 can be a real range
            space = space | {name: Range(low=typed[0], high=typed[1], log=choices.log)}
    return space
