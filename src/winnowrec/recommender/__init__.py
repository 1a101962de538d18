"""A fitted model: rank, fold in, explain, save and load. Nothing here imports torch."""

from winnowrec.core.metrics import Lists
from winnowrec.recommender.explanation import Explanation
from winnowrec.recommender.fitted import Recommender, load
from winnowrec.recommender.parts import AnyPart, Bias, Factors, Friends, Neighbours
from winnowrec.recommender.query import Query
from winnowrec.recommender.scorer import Scorer

__all__ = [
    "AnyPart",
    "Bias",
    "Explanation",
    "Factors",
    "Friends",
    "Lists",
    "Neighbours",
    "Query",
    "Recommender",
    "Scorer",
    "load",
]
