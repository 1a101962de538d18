"""Every model by name. A model's module is imported only when it is asked for."""

from difflib import get_close_matches
from importlib import import_module
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, NamedTuple

from winnowrec.core.errors import SettingsError

if TYPE_CHECKING:
    from winnowrec.training.model import Model

PLUGINS = "winnowrec.models"
"""The entry-point group under which other packages offer their models."""


class Entry(NamedTuple):
    module: str
    class_name: str


MODELS = {
    "auto": Entry("auto.model", "Auto"),
    "popular": Entry("popular", "Popular"),
    "itemknn": Entry("linear.itemknn", "ItemKNN"),
    "ease": Entry("linear.ease", "EASE"),
    "ridge": Entry("linear.ridge", "Ridge"),
    "gfcf": Entry("linear.gfcf", "GFCF"),
    "bpr": Entry("bpr", "BPR"),
    "ngcf": Entry("ngcf", "NGCF"),
    "lightgcn": Entry("lightgcn", "LightGCN"),
    "sgl": Entry("sgl", "SGL"),
    "ncl": Entry("ncl", "NCL"),
    "simgcl": Entry("simgcl", "SimGCL"),
    "xsimgcl": Entry("xsimgcl", "XSimGCL"),
    "tce": Entry("tce", "TCE"),
    "deca": Entry("deca", "DeCA"),
    "rocse": Entry("rocse", "RocSE"),
    "diffnet": Entry("diffnet", "DiffNet"),
    "diffnetpp": Entry("diffnetpp", "DiffNetPP"),
    "mhcn": Entry("mhcn", "MHCN"),
    "s2mhcn": Entry("s2mhcn", "S2MHCN"),
    "sept": Entry("sept", "SEPT"),
    "design": Entry("design", "DESIGN"),
    "dcrec": Entry("dcrec", "DcRec"),
    "dsl": Entry("dsl", "DSL"),
    "gdmsr": Entry("gdmsr", "GDMSR"),
    "dcdsr": Entry("dcdsr", "DCDSR"),
}


def model_names() -> list[str]:
    """The built-in models, then those of installed packages."""
    return list(dict.fromkeys([*MODELS, *sorted(entry_points(group=PLUGINS).names)]))


def model_class(name: str) -> "type[Model]":
    """The class of a model, by its name or as `module:Class`."""
    if entry := MODELS.get(name.lower()):
        return getattr(import_module(f"winnowrec.models.{entry.module}"), entry.class_name)
    if name in (plugins := entry_points(group=PLUGINS)).names:
        return _checked(plugins[name].load(), name)
    if ":" in name:
        module, _, attribute = name.partition(":")
        try:
            return _checked(getattr(import_module(module), attribute), name)
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise SettingsError(f"Cannot import the model {name}: {error}.") from error
    close = get_close_matches(name.lower(), model_names(), n=1)
    hint = f"Did you mean {close[0]}?" if close else f"The models are {', '.join(model_names())}."
    raise SettingsError(f"There is no model {name!r}. {hint}")


def _checked(found: object, name: str) -> "type[Model]":
    from winnowrec.training.model import Model

    if not (isinstance(found, type) and issubclass(found, Model)):
        raise SettingsError(f"{name} is not a subclass of winnowrec.training.Model")
    return found


def model(name: str, /, **settings: object) -> "Model":
    """Make a model by its name.

    Args:
        name: A name that `winnowrec models` lists, or `module:Class` for a model of your own.
        **settings: The model's settings, as `winnowrec models NAME` lists them.

    Returns:
        The model, ready for `fit`.

    Raises:
        SettingsError: There is no such model or setting, or a value is out of bounds.

    Example:
        >>> fitted = wr.model("lightgcn", dim=32).fit("events.csv")
    """
    return model_class(name)(**settings)
