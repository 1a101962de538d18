"""What `explain` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from winnowrec.recommender.lists.reasons import Reason


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """One user's score for one item, and what led to it."""

    user: Any
    item: Any
    score: float
    source: str
    seen: bool
    """The user has taken or rejected the item, so their list leaves it out."""
    reasons: list[Reason]

    @property
    def exact(self) -> bool:
        """Whether every reason is a term of the score."""
        return all(reason.basis == "exact" for reason in self.reasons)

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.reasons, columns=list(Reason._fields), dtype=object)
        return frame.astype({"kind": str, "value": float, "basis": str, "has_item": "boolean"})

    def to_dict(self) -> dict[str, Any]:
        reasons = [reason._asdict() for reason in self.reasons]
        return vars(self) | {"exact": self.exact, "reasons": reasons}

    def note(self) -> str:
        text = f"Score {self.score:.4g} (source: {self.source}). The exact rows add up to it."
        if not self.exact:
            text += " Evidence rows support it, but are no share of it: their values are cosines."
        return text + " The user has this item already, so no list holds it." * self.seen

    def __repr__(self) -> str:
        return f"{self.to_frame()}\n{self.note()}"
