"""A fitted model: rank, fold in, explain, save and load. Nothing here imports torch."""

from winnowrec.core.metrics import Lists
from winnowrec.recommender.explanation import Explanation
from winnowrec.recommender.fitted import Recommender, load
from winnowrec.recommender.graphs import Graphs
from winnowrec.recommender.parts import Bias, Factors, Friends, Neighbours, Part
from winnowrec.recommender.query import Query
from winnowrec.recommender.scorer import Scorer

__all__ = [
    "Bias",
    "Explanation",
    "Factors",
    "Friends",
    "Graphs",
    "Lists",
    "Neighbours",
    "Part",
    "Query",
    "Recommender",
    "Scorer",
    "load",
]
