"""Validate a derivation before it is returned: certify its conditions, then test its steps in models."""

from collections.abc import Sequence

from symbayes import prover
from symbayes.analysis import Context, is_probabilistic
from symbayes.expr import INEQUALITY_OPS, NEGATED_RELATIONS, ZERO, Expr, Op, SymbayesError, get_free_variables, make_op
from symbayes.model_finder import EvaluationOptions, SearchResult, SearchStatus, find_counterexample
from symbayes.problems.errors import NoDerivationError
from symbayes.proof import Derivation, InvalidStepError
from symbayes.proof.conditions.certification import certify_derivation, check_start_expr, iter_innermost_steps
from symbayes.proof.kernel.inferences import Step

MAX_EVALUATED_NODES = 40_000
"""The budget of one search for a counterexample."""
_MAX_NODES_PER_CONDITION = 10_000


def check_problem(derivation: Derivation) -> None:
    """Raise `SymbayesError` if the assumptions contradict each other or leave the start of `derivation` undefined."""
    if prover.is_inconsistent(derivation.context):
        raise SymbayesError(
            f"the assumptions contradict each other: {', '.join(map(str, derivation.context.assumptions))}"
        )
    try:
        check_start_expr(derivation)
    except InvalidStepError as error:
        raise NoDerivationError(str(error)) from None


def certify_conditions(derivation: Derivation) -> Derivation:
    """Return `derivation` with all its conditions certified. Raise `NoDerivationError` if a condition is false."""
    try:
        certified_derivation = certify_derivation(derivation)
    except InvalidStepError as error:
        raise NoDerivationError(f"the derivation that was found is invalid: {error}") from None
    user_context = Context(
        assumption
        for assumption in certified_derivation.context.assumptions
        if assumption not in certified_derivation.assumed
    )
    for condition in certified_derivation.conditions:
        if _is_unsatisfiable(condition, user_context):
            raise NoDerivationError(f"the derivation needs {condition}, which holds in no model of the assumptions")
    return certified_derivation


def validate_derivation(derivation: Derivation) -> Derivation:
    """Return the certified `derivation`. Raise `NoDerivationError` if a model refutes a step or the result."""
    derivation = certify_conditions(derivation)
    check_steps_in_models(derivation, list(iter_innermost_steps(derivation.steps)))
    return derivation


def check_steps_in_models(derivation: Derivation, steps: Sequence[Step]) -> None:
    """Raise `NoDerivationError` if one of the consecutive `steps` of `derivation` fails where its conditions hold."""
    relations = [Op(step.relation, (step.before, step.expr)) for step in steps]
    is_proportional = any(step.relation == "propto" for step in steps)
    options = EvaluationOptions(variables=derivation.scope.proportionality_variables if is_proportional else ())
    context, conditions = derivation.context, derivation.conditions
    chain = Op("chain", tuple(relations)) if len(relations) > 1 else relations[0]
    result = search_counterexample(chain, context, options)
    if result.status is SearchStatus.FALSIFIED and conditions:
        result = search_counterexample(chain, context.with_assumptions(*conditions), options)
    if result.status is SearchStatus.CONTRADICTORY:
        raise SymbayesError(f"the assumptions contradict each other: {result.reason}")
    if result.status is SearchStatus.FALSIFIED:
        failed_relation = relations[(result.relation_number or 1) - 1]
        raise NoDerivationError(
            f"the derivation that was found is invalid: the step {failed_relation} fails in a model"
        )


def search_counterexample(claim: Expr, context: Context, options: EvaluationOptions | None = None) -> SearchResult:
    """Search for a counterexample to `claim`, until it has held in two generic models."""
    return find_counterexample(
        claim, context, options, budget=MAX_EVALUATED_NODES, is_fast=True, should_stop=lambda _: True
    )


def _is_unsatisfiable(condition: Expr, context: Context) -> bool:
    """Return whether the negation of `condition` holds in all models, and no model of `condition` can be built."""
    condition_variables = set(get_free_variables(context.expand_definitions(condition)))
    is_constrained = any(
        not condition_variables.isdisjoint(get_free_variables(assumption))
        for assumption in context.get_assumptions_by_op("eq", *INEQUALITY_OPS)
    )
    if (condition_variables and not is_constrained) or is_probabilistic(condition):
        return False
    match condition:
        case Op("invertible", (matrix,)):
            negated_condition = make_op("det", matrix).equals(ZERO)
        case Op(op_name, sides) if op_name in NEGATED_RELATIONS:
            negated_condition = Op(NEGATED_RELATIONS[op_name], sides)
        case _:
            return False
    if (
        find_counterexample(negated_condition, context, budget=_MAX_NODES_PER_CONDITION, is_fast=True).status
        is not SearchStatus.PASSED
    ):
        return False
    return not search_counterexample(condition, context.with_assumptions(condition)).model_count
