"""The settings of the training loop, and what a fit with them costs."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

from winnowrec.ops.shards import process_count
from winnowrec.training.cost import Cost
from winnowrec.training.fold import Fold
from winnowrec.training.loop.batches import STEPS
from winnowrec.training.loop.graph import Graph
from winnowrec.training.model import Model
from winnowrec.training.settings import setting

_LARGE = 500_000  # interactions
_PATIENCE = {"spectral": 4, "random": 30}  # from a random start the score can dip for 17 epochs


def precision_setting() -> Any:
    """Declare `precision`, for a model that trains through `Propagation`."""
    return setting(16, "Bits of the floats in a CPU's largest products during training.")


def size_factor(fold: Fold) -> float:
    """The root of the number of rows, from 0.2 on small data to 1 on large data."""
    return min(1.0, max(0.2, (fold.matrix.nnz / _LARGE) ** 0.5))


class LoopSettings(Model):
    """What a network and the trainer read of a `Trained` model."""

    usual_epochs: ClassVar[int] = 10
    """Epochs without validation, when `epochs` is not set."""
    max_epochs: ClassVar[int] = 300
    """Epochs at most with validation, when `epochs` is not set."""
    tables: ClassVar[float] = 12
    """How many tables of nodes by `dim` a step holds at its peak, for the memory estimate."""
    passes: ClassVar[float] = 4
    """How many products with the graph a step costs, for the time estimate."""
    loss_settings: ClassVar[Mapping[str, Sequence[str]]] = {}
    """For the weight of a loss term, the settings that have no effect while it is zero."""

    dim: int = setting(64, "Length of the vectors.", ge=1, le=4096)
    epochs: int | None = setting(
        None, "With validation, the most epochs; without, exactly so many.", ge=1
    )
    batch_size: int | None = setting(
        None, f"Rows in a step. Unset, it grows with the data: {STEPS} steps an epoch.", ge=1
    )
    learning_rate: float = setting(0.02, "Adam's rate in the first epoch.", gt=0)
    decay: float = setting(1.0, "The rate is multiplied by this after each epoch.", gt=0, le=1)
    regularization: float = setting(1e-4, "Weight of the L2 penalty.", ge=0)
    penalize: Literal["batch", "table"] = setting(
        "batch", "Penalise half the squares of a batch's rows, as a mean, or all rows' squares."
    )
    start: Literal["spectral", "random"] = setting(
        "spectral", "Start from the data's singular vectors, or from Xavier's random numbers."
    )
    start_scale: float | None = setting(0.1, "Size of a spectral start's entries.", gt=0)
    start_iterations: int = setting(
        8, "Rounds that refine a spectral start. Few leave more directions mixed in.", ge=0, le=100
    )
    start_popularity: float = setting(
        0.0, "Weight of the items' popularity in a spectral start, beside its unit rows.", ge=0
    )
    patience: int | None = setting(
        None, "Stop after so many epochs with no gain. Unset: 4, or 30 from a random start.", ge=1
    )

    def network(self, graph: Graph) -> Any:
        """Its `Network`."""
        raise NotImplementedError

    @property
    def epochs_to_wait(self) -> int:
        return self.patience or _PATIENCE[self.start]

    def contrasted_rows(self) -> int:
        """How many rows of a batch the model compares with each other, if it has that many."""
        return 0

    def unused(self, fold: Fold) -> dict[str, str]:
        unused = super().unused(fold)
        if not self.validation:
            unused["patience"] = "validation=0"
        if self.start == "random":
            spectral = ("start_scale", "start_iterations", "start_popularity")
            unused |= dict.fromkeys(spectral, "start=random")
        for weight, names in {"regularization": ["penalize"], **self.loss_settings}.items():
            if getattr(self, weight) == 0:
                unused |= dict.fromkeys(names, f"{weight}=0")
        return unused

    def by_size(self) -> dict[str, float]:
        """The values on large data of the settings that `sized` fills in when they are unset."""
        return {"start_scale": 0.35}

    def sized(self, fold: Fold) -> Self:
        """The model with its unset `by_size` settings scaled by `size_factor`."""
        share = size_factor(fold)
        unset = {name: full for name, full in self.by_size().items() if getattr(self, name) is None}
        return self.replace(**{name: round(full * share, 4) for name, full in unset.items()})

    def cost(self, fold: Fold) -> Cost:
        users, items = fold.matrix.shape
        entries = 2 * fold.matrix.nnz + (0 if fold.social is None else fold.social.nnz)
        cells = (users + items) * self.dim
        memory = 4 * cells * max(5, self.tables / process_count()) + 55 * entries
        steps = fold.matrix.nnz / self.batch_size if self.batch_size else STEPS
        step = 1.2e-10 * self.passes * entries * self.dim + 4e-10 * self.tables * cells
        epochs = self.epochs or self.usual_epochs
        if self.validation:
            epochs = 2 * epochs + (0 if self.epochs else self.epochs_to_wait)
        return Cost(memory, epochs * steps * step / process_count())

    def advice(self, fold: Fold) -> str:
        spread = ", or more machines under torchrun" if self.splits_columns else ""
        return (
            f"Most of it grows with dim: try --set dim={max(1, self.dim // 4)}, "
            f"fewer rows (--min-count 5){spread}."
        )
