"""The search for counterexamples among edge cases, for a claim that passed the generic models and has no proof.

Each strategy yields models of the assumptions. `search` evaluates the claim in them, and validates any failure.

- `target`: what the strategies share about one relation.
- `lines`: one variable at a time, at special values, at roots, on a grid and at critical points.
- `structures`: degenerate arrays and families, and extreme sizes.
- `minimization`: the least slack of an inequality in several variables.
- `accuracy`: differences that hide below the usual precision.
- `coverage`: why passing may say too little.
"""

from symbayes.model_finder.targeted.search import search_edge_cases

__all__ = ["search_edge_cases"]
