"""The base of every model: validated settings, and the steps of a fit."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch

from winnowrec.core.cluster import stages_on
from winnowrec.core.errors import DataError, NotSupportedError, SettingsError
from winnowrec.core.files import PathLike
from winnowrec.core.memory import check_memory, size_text
from winnowrec.data import Dataset
from winnowrec.data.io.reading import Table
from winnowrec.ops.shards import is_leader, process_count
from winnowrec.ops.state import standard_torch
from winnowrec.recommender import Bias, Graphs, Part, Recommender, Scorer
from winnowrec.recommender.changes.repeats import with_repeats
from winnowrec.recommender.changes.segmenting import with_user_table
from winnowrec.recommender.changes.updating import with_catalogue
from winnowrec.recommender.edge.inputs import IdFilter
from winnowrec.recommender.lists.selves import decide_items_are_users
from winnowrec.training.checkpoints import Checkpoints, changed_settings, resumable
from winnowrec.training.cost import Cost
from winnowrec.training.defence import Defence, defence
from winnowrec.training.fold import Fold
from winnowrec.training.holdout import natural_holdout
from winnowrec.training.report import validation_report
from winnowrec.training.run import Callback, Run, choose_device
from winnowrec.training.settings import Settings, setting

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    """What a model made of one fold."""

    model: "Model"
    """The model, with whatever was chosen on validation now fixed."""
    parts: Sequence[Part]
    score: float | None = None
    """On the fold's held-out rows."""
    history: list[dict[str, float]] = field(default_factory=list)
    report: dict[str, Any] = field(default_factory=dict)
    """More for the model's `info`. Lines under "notes" are shown to the user."""
    refit: "Learn | None" = None
    """Learns what validation chose from every row, where that is more than `model.learn`."""
    visitors: Bias | None = None
    """What the model learned to offer users without items. Unset, they get what is popular now."""
    raw: bool = False
    """Whether it was learned with every event and tie trusted, whatever the fold said."""
    visitor_score: float | None = None
    """The score of `visitors` on the fold's new users."""


Learn = Callable[[Fold, Run], Fitted]


class Model(Settings):
    """A recommender's settings. Subclasses declare theirs as fields and implement `learn`."""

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
    validation_by: Literal["auto", "time", "order", "user", "random"] = setting(
        "auto",
        "Hold out the latest rows, each user's last, some of each user's, or any. "
        "auto takes the first of these that the data allows.",
    )
    defend: bool = setting(True, "Discount the accounts that look like abuse.")
    seed: int = setting(0, "Fixes every random draw.", ge=0, lt=2**63)
    device: str = setting("auto", "auto, cpu, cuda or cuda:N.", pattern=r"^(auto|cpu|cuda(:\d+)?)$")

    def prepared(self, whole: Fold) -> Fold:
        """The fold of all rows, from which the validation folds are then cut."""
        return whole

    def weighed(self, fold: Fold) -> Fold:
        """The fold with the weights that this model's settings give its interactions."""
        return fold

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
        data: Dataset | Table,
        *,
        trust: IdFilter | None = None,
        block: IdFilter | None = None,
        checkpoint: PathLike | None = None,
        resume: bool | None = None,
        callback: Callback | None = None,
        ray: str | None = None,
        **settings: object,
    ) -> Recommender:
        """Choose what is open on validation rows, then learn from all of `data`.

        Args:
            data: A `Dataset`, or a path or table of events.
            trust: Accounts that are never to be discounted: a list of ids, or a file of them.
            block: Accounts that are always to be discounted, in the same forms.
            checkpoint: A folder for the state of training, from which a stopped fit goes on.
            resume: False starts afresh, even if the folder has this fit's checkpoints.
            callback: Gets each epoch's row of the history.
            ray: The address of a Ray cluster, which then does the stages that work in blocks.
            **settings: Settings that override the model's own.

        Returns:
            The fitted model, which needs neither the data nor torch.

        Example:
            ```python
            model = wr.Auto().fit("events.csv", trust=["buyer-17"])
            ```
        """
        data = data if isinstance(data, Dataset) else Dataset(data)
        asked = self.replace(**settings)
        model = asked if resume is False else resumable(asked, data, checkpoint)
        same_ids = decide_items_are_users(data)
        with standard_torch(), stages_on(ray):
            defended = defence(data, trust, model.defend, block)
            whole = Fold.whole(
                data, model.seed, model.validation, defended.discounted, defended.weights
            )
            device = choose_device(model.device)
            model._check(whole, device)
            model.warn_of_unused(model.unused(whole))
            run = Run(
                device, model._checkpoints(asked, data, defended, checkpoint, resume), callback
            )
            whole = model.prepared(whole)
            refit, info = model._choose(data, whole, run)
            final = refit(model.weighed(whole), run)
        about = {
            "model": model.name,
            "settings": final.model.model_dump(mode="json", exclude={"device"}),
            "winnowrec": version("winnowrec"),
            "directed": data.directed,
            "items_are_users": same_ids,
            "reading": data.reading,
            "discounted": defended.counts,
            **defended.verdicts.entry,
            "validation": None,
            "history": final.history,
        }
        graphs = _graphs(data, defended, replace(whole.raw(), judge=None) if final.raw else whole)
        scorer = Scorer(final.parts, graphs, final.visitors)
        return _recommender(data, with_repeats(scorer), about | final.report | info)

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
        if cost.wall_seconds >= 1:
            where = "" if device.type == "cpu" else " on CPUs alone"
            log.info(
                "Estimate for %s: about %s%s, and %s of memory beside the data.",
                *(self.name, cost.duration, where, size_text(cost.memory)),
            )

    def _checkpoints(
        self,
        asked: "Model",
        data: Dataset,
        defended: Defence,
        folder: PathLike | None,
        resume: bool | None,
    ) -> Checkpoints | None:
        if folder is None:
            if resume:
                raise SettingsError("To resume, name the folder of the fit's checkpoints.")
            return None
        identity: dict[str, Any] = {"data": data.fingerprint(), "model": self.name}
        identity["trust"] = (
            None if defended.trusted is None else np.flatnonzero(defended.trusted).tolist()
        )
        if defended.blocked is not None:
            identity["block"] = np.flatnonzero(defended.blocked).tolist()
        identity |= self.model_dump(mode="json", exclude={"device"})
        checkpoints = Checkpoints(Path(folder), identity, changed_settings(asked), data)
        if is_leader():
            checkpoints.start(resume)
        return checkpoints

    def _choose(self, data: Dataset, whole: Fold, run: Run) -> tuple[Learn, dict[str, Any]]:
        """How to learn from every row with the choices fixed, and what validation showed."""
        if not self.validation or (fold := self.validation_fold(data, whole)) is None:
            return self.learn, {}
        tuned = self.tune(self.weighed(fold), run)
        assert tuned.score is not None
        measured = validation_report(fold, tuned.score, tuned.visitor_score)
        info = {"validation": measured, "history": tuned.history} | tuned.report
        return tuned.refit or tuned.model.learn, info

    def validation_fold(self, data: Dataset, whole: Fold) -> Fold | None:
        if self.validation_by != "auto":
            fold, problem = whole.hold_out(self.validation, self.validation_by), None
        else:
            by, problem = natural_holdout(data, self.validation)
            if (fold := whole.hold_out(self.validation, by)) is None and by != "user":
                problem = "too few users with earlier rows took a known item in the latest ones"
                fold = whole.hold_out(self.validation, "order") if by == "time" else None
                fold = fold or whole.hold_out(self.validation, "user")
        if fold is None:
            log.info("There are too few rows to hold any out, so nothing is validated.")
        elif problem:
            log.info("Validation is not on the latest period, since %s.", problem)
        return fold


class Weighted(Model):
    """A model that can weigh interactions by their age and strength."""

    half_life: float | None = setting(
        None, "An interaction counts half once this share of all rows has come after it.", gt=0
    )
    strength: float = setting(
        0.0, "How much more a good rating or a repeat counts, and a mere view less.", ge=0, le=2
    )

    def weighed(self, fold: Fold) -> Fold:
        return fold.weighed(self.half_life, self.strength)

    def unused(self, fold: Fold) -> dict[str, str]:
        untimed = {} if fold.scales.timed else {"half_life": "data that has no times"}
        return super().unused(fold) | untimed


def _graphs(data: Dataset, defended: Defence, learned: Fold) -> Graphs:
    """All events and ties, with the weights that they had in the fold that was learned from."""
    events = data.events.without("row").weighted(defended.weights)
    discounted, trusted = defended[:2]
    if "trust" in learned.events.columns:
        trust = np.ones(len(events), np.float32)
        counted = ... if discounted is None else ~discounted[events.user]
        trust[counted] = learned.events.columns["trust"]
        events = events.with_columns(trust=trust)
    distrust = data.distrust and data.distrust.placed(data.users, data.users).matrix
    social, period, judge = learned.social, learned.period, learned.judge
    return Graphs(events, social, period, discounted, trusted, distrust=distrust, judge=judge)


def _recommender(data: Dataset, scorer: Scorer, info: dict[str, Any]) -> Recommender:
    """The fitted model, which also has the catalogue's items that no event names."""
    items, catalogue = data.items, data.catalogue
    if catalogue is not None:
        items, graphs = items.union(catalogue.ids), scorer.graphs
        wider = replace(graphs, events=replace(graphs.events, n_items=len(items)))
        scorer = with_catalogue(scorer, wider, items, catalogue)
    model = Recommender(data.users, items, scorer, info, catalogue, private=data.private)
    return with_user_table(model, data.user_table)
