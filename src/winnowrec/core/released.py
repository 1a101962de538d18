"""The models of release 0.1.0, whose checkpoints and study runs are identified by its defaults."""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

_MODELS = json.loads(files(__package__).joinpath("released.json").read_text())

RELEASED_MODULES: dict[str, str] = {name: model["class"] for name, model in _MODELS.items()}
"""Where each model's class was, as `module:Class`."""


def released_settings(name: str, explicit: Mapping[str, Any]) -> dict[str, Any] | None:
    """Every setting but the device, as 0.1.0 filled them in around the `explicit` ones.

    None if that release lacked the model or one of these settings.
    """
    explicit = {key: value for key, value in explicit.items() if key != "device"}
    if name not in _MODELS or not explicit.keys() <= _MODELS[name]["defaults"].keys():
        return None
    return _MODELS[name]["defaults"] | explicit
