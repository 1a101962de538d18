"""The base of every model: validated settings, and the steps of a fit."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import pydantic
import torch

from winnowrec.core.errors import DataError, NotSupportedError, SettingsError
from winnowrec.core.files import PathLike
from winnowrec.core.memory import check_memory, size_text
from winnowrec.data import Dataset
from winnowrec.ops.shards import is_leader, process_count
from winnowrec.recommender import AnyPart, Recommender, Scorer
from winnowrec.training.checkpoints import Checkpoints
from winnowrec.training.fold import Fold
from winnowrec.training.run import Callback, Run, choose_device
from winnowrec.training.validation import METRIC

log = logging.getLogger(__name__)


def setting(default: Any, meaning: str, **limits: Any) -> Any:
    """Declare a setting, with its bounds as pydantic's `gt`, `ge`, `lt` and `le`."""
    return pydantic.Field(default, description=meaning, **limits)


def default(parent: "type[Model]", name: str, value: Any) -> Any:
    """A setting of `parent` with another default. Its meaning and bounds stay."""
    inherited = parent.model_fields[name]
    limits = {key: limit for bound in inherited.metadata for key, limit in _bounds(bound).items()}
    return setting(value, inherited.description or "", **limits)


def _bounds(bound: Any) -> dict[str, Any]:
    return {key: getattr(bound, key) for key in ("gt", "ge", "lt", "le") if hasattr(bound, key)}


class Cost(NamedTuple):
    """A rough estimate: bytes beyond the data's own, and seconds on one CPU core."""

    memory: float
    seconds: float

    @property
    def wall_seconds(self) -> float:
        return self.seconds / torch.get_num_threads() ** 0.75


@dataclass(frozen=True)
class Fitted:
    """What a model made of one fold."""

    model: "Model"
    """The model, with whatever was chosen on validation now fixed."""
    parts: Sequence[AnyPart]
    score: float | None = None
    """On the fold's held-out rows."""
    history: list[dict[str, float]] = field(default_factory=list)
    report: dict[str, Any] = field(default_factory=dict)
    """More for the model's `info`. Lines under "notes" are shown to the user."""
    refit: "Learn | None" = None
    """Learns what validation chose from every row, where that is more than `model.learn`."""


Learn = Callable[[Fold, Run], Fitted]


class Model(pydantic.BaseModel):
    """A recommender's settings. Subclasses declare theirs as fields and implement `learn`."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: ClassVar[str]
    needs_social: ClassVar[bool] = False
    without_social: ClassVar[str] = "auto"
    """The model to suggest when a social table is needed and absent."""
    splits_columns: ClassVar[bool] = False
    """Whether several processes can train it together."""
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {}
    """The values that a study tries for the settings that matter most."""

    validation: float = setting(
        0.1, "Share of rows held out to choose epochs and settings.", ge=0, lt=1
    )
    validation_by: Literal["user", "random", "time"] = setting(
        "user", "Hold out some of each user's rows, any rows, or the latest."
    )
    seed: int = setting(0, "Fixes every random draw.", ge=0, lt=2**63)
    device: str = setting("auto", "auto, cpu, cuda or cuda:N.", pattern=r"^(auto|cpu|cuda(:\d+)?)$")

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except pydantic.ValidationError as error:
            raise SettingsError(" ".join(map(self._problem, error.errors()))) from None

    @classmethod
    def _problem(cls, error: Any) -> str:
        if not error["loc"]:
            return f"{cls.name}: {error['msg'].removeprefix('Value error, ')}."
        name = str(error["loc"][0])
        if error["type"] != "extra_forbidden":
            return f"{name}={error['input']!r}: {error['msg']}."
        close = get_close_matches(name, cls.model_fields, n=1)
        hint = f"Did you mean {close[0]}? " if close else ""
        return f"{cls.name} has no setting {name!r}. {hint}It has {', '.join(cls.model_fields)}."

    def replace(self, **settings: Any) -> Self:
        """A copy with these settings changed."""
        return type(self)(
            **{name: getattr(self, name) for name in self.model_fields_set} | settings
        )

    def learn(self, fold: Fold, run: Run) -> Fitted:
        """Learn from the fold's rows with exactly these settings."""
        raise NotImplementedError

    def tune(self, fold: Fold, run: Run) -> Fitted:
        """Learn from the fold's rows, choosing what is left open on its held-out rows."""
        parts = self.learn(fold, run).parts
        return Fitted(self, parts, fold.validation.score(parts))

    def cost(self, fold: Fold) -> Cost:
        """What a whole fit, with its validation, will take."""
        return Cost(16 * fold.matrix.nnz, 0)

    def advice(self, fold: Fold) -> str:
        """What would fit in memory, when this model does not."""
        return "Keep fewer users and items, for example with --min-count 5."

    def unused(self, fold: Fold) -> dict[str, str]:
        """The settings that have no effect on this fit, each with what switches it off."""
        return {} if self.validation else {"validation_by": "validation=0"}

    def fit(
        self,
        data: Any,
        *,
        checkpoint: PathLike | None = None,
        resume: bool = False,
        callback: Callback | None = None,
        **settings: Any,
    ) -> Recommender:
        """Choose what is open on validation rows, then learn from all of `data`.

        `data` is a `Dataset`, or a path or table of events. Training states go to the folder
        `checkpoint`, from which `resume` goes on. `settings` override the model's own.
        """
        model = self.replace(**settings)
        data = data if isinstance(data, Dataset) else Dataset(data)
        whole, device = Fold.whole(data, model.seed), choose_device(model.device)
        model._check(whole, device)
        run = Run(device, model._checkpoints(data, checkpoint, resume), callback)
        with torch.inference_mode(False), torch.no_grad():
            refit, info = model._choose(data, run)
            final = refit(whole, run)
        about = {
            "model": model.name,
            "settings": final.model.model_dump(mode="json", exclude={"device"}),
            "winnowrec": version("winnowrec"),
            "directed": data.directed,
            "validation": None,
            "history": final.history,
        }
        scorer = Scorer(final.parts, data.events.without("row"), data.social)
        return Recommender(data.users, data.items, scorer, about | final.report | info)

    def _check(self, fold: Fold, device: torch.device) -> None:
        if self.needs_social and fold.social is None:
            raise DataError(
                f"{self.name} needs a social table (--social FILE). Without one, use "
                f"--model {self.without_social}."
            )
        if process_count() > 1 and not self.splits_columns:
            raise NotSupportedError(
                f"{self.name} trains in one process. Under torchrun, use dcdsr, rocse, simgcl, "
                "lightgcn or bpr."
            )
        cost = self.cost(fold)
        check_memory(cost.memory, self.name, self.advice(fold))
        if (seconds := cost.wall_seconds) >= 1:
            where = "" if device.type == "cpu" else " on CPUs alone"
            log.info(
                "Estimate for %s: about %s%s, and %s of memory beside the data.",
                *(self.name, _duration(seconds), where, size_text(cost.memory)),
            )

    def _checkpoints(
        self, data: Dataset, folder: PathLike | None, resume: bool
    ) -> Checkpoints | None:
        if folder is None:
            if resume:
                raise SettingsError("To resume, name the folder of the fit's checkpoints.")
            return None
        identity = {"data": data.fingerprint(), "model": self.name}
        identity |= self.model_dump(mode="json", exclude={"device"})
        checkpoints = Checkpoints(Path(folder), identity)
        if is_leader():
            checkpoints.start(resume)
        return checkpoints

    def _choose(self, data: Dataset, run: Run) -> tuple[Learn, dict[str, Any]]:
        """How to learn from every row with the choices fixed, and what validation showed."""
        if not self.validation:
            return self.learn, {}
        fold = Fold.split(data, self.validation, self.validation_by, self.seed)
        if fold is None:
            log.info("There are too few rows to hold any out, so nothing is validated.")
            return self.learn, {}
        tuned, validation = self.tune(fold, run), fold.validation
        measured = {
            "metric": METRIC,
            "score": tuned.score,
            "popular": validation.popular,
            "users": len(validation.users),
            "rows": int(validation.wanted.nnz),
        }
        info = {"validation": measured, "history": tuned.history} | tuned.report
        return tuned.refit or tuned.model.learn, info


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds / 5) * 5} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"
