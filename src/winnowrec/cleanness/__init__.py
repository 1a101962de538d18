"""How likely each edge is to be noise, judged by evidence that leaves the edge out."""

from winnowrec.cleanness.scores import (
    EdgeScores,
    NoiseEstimate,
    judge_interactions,
    judge_ties,
    score_edges,
)

__all__ = ["EdgeScores", "NoiseEstimate", "judge_interactions", "judge_ties", "score_edges"]
