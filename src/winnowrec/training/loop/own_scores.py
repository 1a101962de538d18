"""The scores that a denoising model gives to the interactions that it was trained on."""

import numpy as np

from winnowrec.core.errors import NotSupportedError
from winnowrec.data import Dataset
from winnowrec.ops.state import standard_torch
from winnowrec.training.fold import Fold
from winnowrec.training.loop.trained import Trained
from winnowrec.training.loop.trainer import Trainer
from winnowrec.training.model import Model
from winnowrec.training.run import Run, choose_device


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
