"""The prover as a callback for the model finder."""

from collections.abc import Callable, Sequence

from symbayes.analysis import Context
from symbayes.expr import Expr
from symbayes.model_finder import EvaluationOptions
from symbayes.prover import prove_claim
from symbayes.prover.ring import MAX_PROVER_STEPS

ProverCallback = Callable[[Sequence[Expr]], bool]
"""A function that returns whether a claim is proved, given the variables on which its constants do not depend."""


def make_prover_callback(
    claim: Expr, context: Context, options: EvaluationOptions, budget: int = MAX_PROVER_STEPS
) -> ProverCallback:
    """Return a callback that tries to prove `claim` within `budget`, and fails for non-default `options`."""
    return lambda variables: options == EvaluationOptions() and prove_claim(claim, context, variables, budget=budget)
