"""The probabilistic part of a model: joint tables for abstract events and variables, and named distributions.

Each subpackage or module imports only those listed before it:

- `analysis`: the random variables and assumptions of a problem, analysed once.
- `distributions`: the distribution of one variable at numeric parameter values.
- `grounding`: the joint tables and the network of distributions, once for each choice of sizes.
- `space`: the supports and weights of one model.
- `integration`: the sum or integral that evaluates each E and P.
- `semantics`: the evaluators of the probabilistic operators.
- `construction`: sampling, shrinking and formatting of spaces that satisfy the assumptions.
- `targeted`: degenerate tables, singular couplings and heavy tails, for the targeted search phase.
- `problem`: the entry point that the rest of `model_finder` calls.
"""

from symbayes.model_finder.probability.problem import ProbabilisticProblem

__all__ = ["ProbabilisticProblem"]
