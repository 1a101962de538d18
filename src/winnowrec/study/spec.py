"""The study file: its keys, their types, and the checks that need neither data nor models."""

import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, get_type_hints

import numpy as np
import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from winnowrec.core.errors import SettingsError, TooLargeError
from winnowrec.core.files import PathLike
from winnowrec.core.metrics import ranking_metrics
from winnowrec.data import NOISE_KINDS
from winnowrec.data.datasets.noise import PUSH_KINDS
from winnowrec.data.io.columns import Options
from winnowrec.evaluation.sampled import PREFIX, sampled_metrics

_MAX_BYTES = 1 << 20
_OPTIONS: dict[str, Any] = {
    n: (t, None) for n, t in get_type_hints(Options).items() if n != "earlier"
}
READING = {*_OPTIONS, "min_count", "directed"}
_OF_OWN_FILES = {"social", "test", "items", "event_col", "order_col", "goal", "role"}
_OF_OWN_FILES |= {"sep", "encoding", "date_format"}


def _printable(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError("write one line of text")
    return text


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _no_repeats(values: list[Any]) -> list[Any]:
    for at, value in enumerate(values):
        if value in values[:at]:
            raise ValueError(f"{value!r} is there twice")
    return values


def _metric(text: str) -> str:
    nothing = np.zeros((0, 1), bool), np.zeros(0, int), 1
    known = [*ranking_metrics(*nothing), *(n.partition("@")[0] for n in sampled_metrics(*nothing))]
    match = re.fullmatch(r"(\w+)@[1-9][0-9]{0,5}", text)
    if not match or match[1] not in known:
        raise ValueError(f"write NAME@K, as in ndcg@20. The names are {', '.join(known)}")
    return text


Label = Annotated[str, Field(max_length=120), AfterValidator(_printable)]
Values = Annotated[list[Any], Field(min_length=1, max_length=1000), AfterValidator(_no_repeats)]
SeedList = Annotated[
    list[Annotated[int, Field(ge=0, lt=2**63)]],
    Field(min_length=1, max_length=1000),
    BeforeValidator(_listed),
]


class _Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                close = get_close_matches(str(key), cls.model_fields, n=1)
                hint = f"Did you mean {close[0]}? " if close else ""
                keys = ", ".join(cls.model_fields)
                raise ValueError(f"there is no key {key!r}. {hint}The keys are {keys}")
        return table


class Repeat(NamedTuple):
    split: int
    noise: int
    training: int


class Seeds(_Table):
    """Lists run side by side, one repeat to a place. A single seed holds for every repeat."""

    split: SeedList = [0]
    noise: SeedList = [0]
    training: SeedList = [0]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({len(self.split), len(self.noise), len(self.training)} - {1}) > 1:
            raise ValueError("lists of more than one seed must have the same length")
        _no_repeats(self.repeats)
        return self

    @property
    def repeats(self) -> list[Repeat]:
        lists = self.split, self.noise, self.training
        return [Repeat(*(s[n % len(s)] for s in lists)) for n in range(max(map(len, lists)))]


_Reading: Any = pydantic.create_model("_Reading", __base__=_Table, **_OPTIONS)


class DataEntry(_Reading):
    """A data set, with any of the reader's options."""

    label: Label = ""
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] | None = None
    folder: str | None = None
    events: str | None = None
    social: str | None = None
    test: str | None = None
    items: str | None = None
    test_share: float | None = Field(None, gt=0, lt=1)
    split_by: Literal["random", "user", "time"] | None = None
    min_count: int | None = Field(None, ge=1)
    min_count_once: int | None = Field(None, ge=1)
    directed: bool | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.name, self.folder, self.events))) != 1:
            raise ValueError("give one of name, folder and events")
        if not self.events and (given := self.model_fields_set & _OF_OWN_FILES):
            raise ValueError(f"{min(given)} goes with events")
        return self

    @property
    def title(self) -> str:
        return self.label or self.name or Path(self.folder or self.events or "").name or "data"


class Range(_Table):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 on a log scale")
        return self


Choices = Annotated[
    Annotated[Values, pydantic.Tag("")] | Annotated[Range, pydantic.Tag("range")],
    pydantic.Discriminator(lambda value: "range" if isinstance(value, dict | Range) else ""),
]


class ModelEntry(_Table):
    name: Label
    label: Label = ""
    config: str | None = None
    settings: dict[str, Any] = {}
    search: dict[str, Choices] | None = None
    sweep: dict[str, Values] = {}
    cross: bool = False
    data: Annotated[list[str], Field(min_length=1), BeforeValidator(_listed)] | None = None
    edge_scores: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.cross and len(self.sweep) != 2:
            raise ValueError("cross needs a sweep of exactly two settings")
        if both := self.settings.keys() & (self.search or {}).keys():
            raise ValueError(f"{min(both)} is both in settings and in search")
        return self

    @property
    def title(self) -> str:
        return self.label or self.name


class Noise(NamedTuple):
    kind: str = "none"
    level: float = 0.0

    def __str__(self) -> str:
        if not self.level:
            return "no added noise"
        what = "accounts" if self.kind in PUSH_KINDS else "noise"
        return f"{100 * self.level:g}% {self.kind} {what}"


class NoiseEntry(_Table):
    kind: str = "uniform"
    levels: Annotated[
        list[Annotated[float, Field(ge=0)]], Field(min_length=1), BeforeValidator(_listed)
    ]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind not in NOISE_KINDS:
            raise ValueError(f"kind is one of {', '.join(NOISE_KINDS)}; not {self.kind!r}")
        return self


class Tuning(_Table):
    trials: int = Field(ge=2, le=10_000)
    on: Literal["every-run", "first-seed", "clean-first-seed"] = "first-seed"


def _seed_table(value: Any) -> Any:
    return value if isinstance(value, dict) else {"noise": value, "training": value}


class Study(_Table):
    title: Label = "Study"
    metrics: Annotated[
        list[Annotated[str, AfterValidator(_metric)]],
        Field(min_length=1, max_length=100),
        AfterValidator(_no_repeats),
    ] = ["ndcg@20", "recall@20", "ndcg@10", "recall@10"]
    negatives: int = Field(100, ge=1)
    reference: str | None = None
    scores: bool = False
    seeds: Annotated[Seeds, BeforeValidator(_seed_table)] = Seeds()
    settings: dict[str, Any] = {}
    tuning: Tuning | None = None
    data: Annotated[list[DataEntry], Field(min_length=1), BeforeValidator(_listed)]
    noise: Annotated[list[NoiseEntry], BeforeValidator(_listed)] = []
    models: Annotated[list[ModelEntry], Field(min_length=1), BeforeValidator(_listed)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        titles = [entry.title for entry in self.data]
        if twice := [title for title in titles if titles.count(title) > 1]:
            raise ValueError(f"two data sets are called {twice[0]!r}. Give each its own label")
        taken = set()
        for entry in self.models:
            for title in entry.data or titles:
                if title not in titles:
                    raise ValueError(f"{entry.title}: no data set has the label {title!r}")
                if (title, entry.title) in taken:
                    raise ValueError(f"two models are called {entry.title!r}. Give each a label")
                taken.add((title, entry.title))
            if entry.search and not self.tuning:
                raise ValueError(f"{entry.title} has a search, which needs [tuning] with trials")
        if self.reference not in (None, *(entry.title for entry in self.models)):
            raise ValueError(f"reference: no model has the label {self.reference!r}")
        return self

    @property
    def noises(self) -> list[Noise]:
        """Level 0 is one condition, whatever its kind."""
        named = [Noise(e.kind, n) if n else Noise() for e in self.noise for n in e.levels]
        return list(dict.fromkeys(named)) or [Noise()]

    def cutoffs(self, sampled: bool) -> list[int]:
        """The values of K that one of the two protocols is asked for."""
        names = [name for name in self.metrics if name.startswith(PREFIX) == sampled]
        return sorted({int(name.partition("@")[2]) for name in names})


def read_study(source: PathLike | Mapping[str, Any]) -> Study:
    """Read and check a study, without reading its data or building its models.

    Args:
        source: A TOML file, or a dict with the same keys.

    Returns:
        The study, with its defaults filled in.

    Example:
        >>> read_study("study.toml").metrics
    """
    where = "The study" if isinstance(source, Mapping) else str(source)
    try:
        return Study.model_validate(dict(source) if isinstance(source, Mapping) else _toml(source))
    except pydantic.ValidationError as error:
        raise SettingsError("\n".join(_problem(where, e) for e in error.errors()[:10])) from None


def _toml(path: PathLike) -> dict[str, Any]:
    file = Path(path)
    if not file.is_file():
        raise SettingsError(f"There is no study file {path}.")
    if file.stat().st_size > _MAX_BYTES:
        raise TooLargeError(f"{path}: a study file has at most {_MAX_BYTES:,} bytes.")
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}.") from None


def _problem(where: str, error: Any) -> str:
    steps = (f" {step + 1}" if isinstance(step, int) else f", {step}" for step in error["loc"])
    place = "".join(step for step in steps if step != ", ")
    return f"{where}{place}: {error['msg'].removeprefix('Value error, ')}."
