"""Models from outside the package, for the tests of studies."""

import os
import signal
import warnings

import numpy as np

from winnowrec.core.errors import WinnowWarning
from winnowrec.recommender import Bias
from winnowrec.training import Fitted, Model, setting

FITS = []
"""The stage and model of each fit in this process."""


class Blurred(Model):
    """Popularity with random error: the less blur, the better."""

    name = "blurred"
    search_space = {"blur": [0.0, 1.0, 3.0, 10.0, 30.0], "salt": [0, 1, 2]}

    blur: float = setting(100.0, "Size of the error.", ge=0)
    salt: int = setting(0, "Picks the error.")
    trouble: str = setting("", "raise, warn, or die at the environment's KILL_AT-th fit.")

    def learn(self, fold, run):
        FITS.append(("final" if fold.held is None else "validation", self))
        if self.trouble == "raise":
            raise RuntimeError("no <luck> | today")
        if self.trouble == "warn":
            warnings.warn("Mind the gap.", WinnowWarning, stacklevel=1)
        if self.trouble == "die" and os.environ.get("KILL_AT") in (str(len(FITS)), "any"):
            os.kill(os.getpid(), signal.SIGKILL)
        counts = np.bincount(fold.matrix.indices, minlength=fold.matrix.shape[1])
        error = np.random.default_rng([self.seed, self.salt]).normal(size=len(counts))
        values = (counts + self.blur * error).astype(np.float32)
        return Fitted(self, [Bias(values=values)], history=[{"top": values.max()}])
