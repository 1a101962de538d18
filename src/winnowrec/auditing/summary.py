"""The audit in a few figures."""

from dataclasses import dataclass

from winnowrec.auditing.reasons import counted
from winnowrec.auditing.trial import CleaningEffect
from winnowrec.cleanness import NoiseEstimate


@dataclass(frozen=True)
class TableSummary:
    """One table's distinct pairs. The estimates are None where nothing was judged or flagged."""

    edges: int
    suspects: int
    unknown: int
    noise_share: float | None
    """The estimated share of pairs that cannot be told from chance."""
    precision: float | None
    """The estimated share of the suspects that are such pairs."""

    @classmethod
    def of(cls, judged: NoiseEstimate) -> "TableSummary":
        flagged = judged.noise[judged.suspect]
        return cls(
            len(judged.score),
            len(flagged),
            int(judged.unknown.sum()),
            sum(judged.shares.values()) if judged.shares else None,
            float(flagged.mean()) if len(flagged) else None,
        )

    def line(self, noun: str) -> str:
        text = f"{counted(self.edges, noun)}: {self.suspects:,} suspect, {self.unknown:,} unknown"
        if self.noise_share is None:
            return f"{text}. Too few, or too little pattern, to judge by."
        text += f". About {self.noise_share:.1%} look like chance"
        if self.precision is not None:
            text += f"; up to {self.precision:.0%} of the flags are right"
        return text + "."


@dataclass(frozen=True)
class Summary:
    interactions: TableSummary
    ties: TableSummary | None
    bots: int
    faults: int
    trial: CleaningEffect

    def __str__(self) -> str:
        lines = [self.interactions.line("interaction")]
        if self.ties:
            lines.append(self.ties.line("tie"))
        lines.append(f"Accounts that look like bots: {self.bots:,}.")
        lines.append(f"Certain faults (duplicates, self-links): {self.faults:,}.")
        return "\n".join([*lines, str(self.trial)])
