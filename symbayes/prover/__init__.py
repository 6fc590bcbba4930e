"""Exact normal forms, and the decision procedures that use them.

A `NormalForm` is a sum of products of atoms. Each query of `api` builds an `engine.Prover`, which holds one `Ring` of
atoms and one object per theory. The theories of the query's `LogicLevel` add their rules to a `rules.RuleRegistry`,
which the ring and the normalizer read. `are_equal` enables the algebraic theories only; `entails_condition` and
`prove_claim` also enable calculus, probability and the assumed equations.

To add a theory, write a class with a `register_rules` method, and construct and enable it in `engine`.
"""

from symbayes.prover.api import (
    LimitPoint,
    are_equal,
    classify_convergence,
    entails_condition,
    find_closed_form,
    find_eventual_sign,
    find_limit,
    find_numeric_value,
    find_poles,
    is_inconsistent,
    prove_claim,
)

__all__ = [
    "LimitPoint",
    "are_equal",
    "classify_convergence",
    "entails_condition",
    "find_closed_form",
    "find_eventual_sign",
    "find_limit",
    "find_numeric_value",
    "find_poles",
    "is_inconsistent",
    "prove_claim",
]
