"""Files that earlier releases wrote, brought up to date as they are opened.

Nothing outside this module knows of an earlier format.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]


def migrate(kind: str, version: int, header: Header, arrays: Arrays) -> None:
    """Change, in place, the content of a file of this kind and format into today's."""
    for step in _STEPS.get(kind, [])[version - 1 :]:
        step(header, arrays)


def _model_1_to_2(header: Header, arrays: Arrays) -> None:
    """Format 1 has the liked pairs in place of events, and another name for `activity_power`."""
    seen = header.pop("seen")["sparse"]
    arrays["events.indptr"] = arrays.pop(f"{seen}.indptr")
    arrays["events.item"] = arrays.pop(f"{seen}.indices")
    header |= {"events": [], "visitors": None, "period": None}
    for part in header["parts"]:
        part["activity_power"] = part.pop("tilt")


def _model_2_to_3(header: Header, arrays: Arrays) -> None:
    """Format 3 only adds columns of events, and fields of parts that have defaults."""


_STEPS: dict[str, list[Callable[[Header, Arrays], None]]] = {
    "model": [_model_1_to_2, _model_2_to_3],
}
