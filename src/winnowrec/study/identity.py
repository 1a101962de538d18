"""What a stored run depends on: the model, its settings and the code. Also as 0.1.0 wrote them."""

import hashlib
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from winnowrec.core.released import RELEASED_MODULES, released_settings
from winnowrec.models.registry import model_class
from winnowrec.training import Model, Trained

_PACKAGE = Path(__file__).parents[1]
_NO_EFFECT = {"cli", "server", "auditing", "backtesting"}  # packages that no run depends on


def model_identity(model: Model) -> dict[str, Any]:
    kind = type(model)
    return {
        "model": _path(kind),
        "settings": model.model_dump(mode="json", exclude={"device"}),
        "code": [f"{version('winnowrec')}+{_own_digest()}", *_outside_digests(kind)],
    }


def released_identity(model: Model) -> dict[str, Any] | None:
    """`model_identity` in release 0.1.0, or None if the model has a setting that was not in it.

    That release had other module paths and defaults, and named the code by its version alone.
    """
    kind, settings = type(model), model.model_dump(mode="json", exclude={"device"})
    base = _built_in_base(kind)
    defaults = released_settings(base.name, {}) or {}
    added = base.model_fields.keys() - defaults.keys() - {"device"}
    if added & model.model_fields_set:
        return None
    for name in added:
        settings.pop(name, None)
    for name, value in defaults.items():
        theirs, own = base.model_fields.get(name), kind.model_fields.get(name)
        inherited = theirs is None or (own is not None and own.default == theirs.default)
        if inherited and name not in model.model_fields_set:
            settings[name] = value
    return {
        "model": RELEASED_MODULES[base.name] if kind is base else _path(kind),
        "settings": settings,
        "code": ["0.1.0", *_outside_digests(kind)],
    }


def _built_in_base(kind: type[Model]) -> type[Model]:
    """The released model that this one is or extends, or else one with the same shared settings."""
    for base in kind.__mro__:
        name = vars(base).get("name")
        if name in RELEASED_MODULES and base is model_class(name):
            return base
    return model_class("bpr" if issubclass(kind, Trained) else "popular")


def _path(kind: type[Model]) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


@cache
def _own_digest() -> str:
    files = sorted(_PACKAGE.rglob("*.py"), key=lambda file: file.as_posix())
    return _digest(f for f in files if f.relative_to(_PACKAGE).parts[0] not in _NO_EFFECT)[:12]


@cache
def _outside_digests(kind: type[Model]) -> list[str]:
    """A digest of each file outside winnowrec that defines the model or a base of it."""
    names = [base.__module__ for base in kind.__mro__ if issubclass(base, Model)]
    modules = [sys.modules.get(name) for name in names if name.partition(".")[0] != "winnowrec"]
    files = filter(None, (getattr(module, "__file__", None) for module in modules))
    return [_digest([Path(file)]) for file in files]


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
