"""Metrics, protocols and significance."""

from winnowrec.evaluation.full import evaluate
from winnowrec.evaluation.result import Evaluation
from winnowrec.evaluation.sampled import evaluate_sampled
from winnowrec.evaluation.significance import compare

__all__ = ["Evaluation", "compare", "evaluate", "evaluate_sampled"]
