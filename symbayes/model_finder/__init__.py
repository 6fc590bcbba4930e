"""Counterexample search: build models of the assumptions and evaluate claims in them."""

from symbayes.model_finder.exact_evaluation import evaluate_exact
from symbayes.model_finder.protocols import EvaluationOptions, Table
from symbayes.model_finder.search.counterexample import Counterexample
from symbayes.model_finder.search.finder import SearchResult, SearchStatus, find_counterexample
from symbayes.model_finder.search.proportionality import list_proportionality_variables

__all__ = [
    "Counterexample",
    "EvaluationOptions",
    "SearchResult",
    "SearchStatus",
    "Table",
    "evaluate_exact",
    "find_counterexample",
    "list_proportionality_variables",
]
