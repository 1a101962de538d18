"""Recommendations from noisy interactions and friendships, and an audit of the noise.

Names are imported on first use, so that loading and serving a model never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from winnowrec.core.errors import *  # noqa: F403
from winnowrec.models.registry import MODELS

if TYPE_CHECKING:
    from winnowrec.auditing import audit as audit
    from winnowrec.backtesting import backtest as backtest
    from winnowrec.data import Dataset as Dataset
    from winnowrec.data.catalogue import Catalogue as Catalogue
    from winnowrec.evaluation import evaluate as evaluate
    from winnowrec.models.auto.model import Auto as Auto
    from winnowrec.models.dcdsr import DCDSR as DCDSR
    from winnowrec.models.fitting import fit as fit
    from winnowrec.models.linear.ridge import Ridge as Ridge
    from winnowrec.models.rocse import RocSE as RocSE
    from winnowrec.recommender import Recommender as Recommender
    from winnowrec.recommender import load as load
    from winnowrec.releasing import promote as promote
    from winnowrec.releasing import rollback as rollback
    from winnowrec.study import run_study as run_study

_HOMES = {
    "Dataset": "data",
    "inject_noise": "data",
    "load_public": "data",
    "synthetic": "data",
    "Recommender": "recommender",
    "load": "recommender",
    "evaluate": "evaluation",
    "promote": "releasing",
    "rollback": "releasing",
    "audit": "auditing",
    "backtest": "backtesting",
    "Catalogue": "data.catalogue",
    "run_study": "study",
    "model": "models.registry",
    "fit": "models.fitting",
    **{entry.class_name: f"models.{entry.module}" for entry in MODELS.values()},
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
