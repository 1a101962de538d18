"""Declaring a model's settings, and checking the values that a user gives them."""

import warnings
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, ClassVar, Self

import pydantic

from winnowrec.core.errors import SettingsError, WinnowWarning


class Settings(pydantic.BaseModel):
    """A name and validated settings, which never change."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: ClassVar[str]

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

    def warn_of_unused(self, unused: Mapping[str, str]) -> None:
        """Warn of each of these settings that is not at its default, with what switches it off."""
        for name, cause in unused.items():
            if (value := getattr(self, name)) != type(self).model_fields[name].default:
                message = f"The setting {name}={value} has no effect with {cause}."
                warnings.warn(message, WinnowWarning, stacklevel=3)


def setting(default: Any, meaning: str, **limits: Any) -> Any:
    """Declare a setting, with its bounds as pydantic's `gt`, `ge`, `lt` and `le`."""
    return pydantic.Field(default, description=meaning, **limits)


def default(parent: type[Settings], name: str, value: Any) -> Any:
    """A setting of `parent` with another default. Its meaning and bounds stay."""
    inherited = parent.model_fields[name]
    keys, bounds = ("gt", "ge", "lt", "le"), inherited.metadata
    limits = {key: getattr(bound, key) for bound in bounds for key in keys if hasattr(bound, key)}
    return setting(value, inherited.description or "", **limits)
