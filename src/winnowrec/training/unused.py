"""Tells the user of the settings that they gave, and that have no effect."""

import warnings
from collections.abc import Mapping

from pydantic import BaseModel

from winnowrec.core.errors import WinnowWarning


def warn_of_unused(model: BaseModel, unused: Mapping[str, str]) -> None:
    """Warn once for each of the `unused` settings that is not at its default.

    Args:
        model: The model about to be fitted.
        unused: For each setting that has no effect, what switches it off, as "validation=0".
    """
    fields = type(model).model_fields
    for name, cause in unused.items():
        if (value := getattr(model, name)) != fields[name].default:
            message = f"The setting {name}={value} has no effect with {cause}."
            warnings.warn(message, WinnowWarning, stacklevel=3)
