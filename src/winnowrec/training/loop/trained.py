"""The base of the models that are trained by gradient steps."""

import numpy as np

from winnowrec.core.errors import NotSupportedError
from winnowrec.data import Dataset
from winnowrec.ops.state import standard_torch
from winnowrec.training.fold import Fold
from winnowrec.training.loop.settings import LoopSettings
from winnowrec.training.loop.trainer import Trainer
from winnowrec.training.model import Fitted, Model
from winnowrec.training.run import Run, choose_device


class Trained(LoopSettings):
    """Subclasses add their settings and implement `network`."""

    def learn(self, fold: Fold, run: Run) -> Fitted:
        model = self.sized(fold).replace(epochs=self.epochs or self.usual_epochs)
        trainer = Trainer(model, fold, run, "final")
        trainer.train(self.epochs or self.usual_epochs)
        return Fitted(model, [trainer.factors()], history=trainer.history)

    def tune(self, fold: Fold, run: Run) -> Fitted:
        trainer = Trainer(self, fold, run, "validation")
        trainer.train(self.epochs or self.max_epochs, self.epochs_to_wait)
        best = trainer.best
        model = trainer.model.replace(epochs=best.epoch)
        return Fitted(model, [trainer.best_factors()], best.score, trainer.history)


@standard_torch()
def edge_scores(model: Model, data: Dataset) -> np.ndarray:
    """Train a denoising model on all of `data`, and return its score for each interaction.

    Args:
        model: A `DCDSR` or a `RocSE`.
        data: The interactions to train on and to score.

    Returns:
        A score for each entry of `data.matrix`, in its order. Low means probably noise.

    Example:
        >>> scores = edge_scores(wr.RocSE(denoiser="paper", epochs=5), data)
    """
    refusal = NotSupportedError(f"{model.name} gives no scores to interactions.")
    if not isinstance(model, Trained):
        raise refusal
    fold = model.weighed(Fold.whole(data, model.seed))
    trainer = Trainer(model, fold, Run(choose_device(model.device)), "final")
    trainer.train(model.epochs or model.usual_epochs)
    if (scores := trainer.network.interaction_scores()) is None:
        raise refusal
    return trainer.graph.by_fold(scores)
