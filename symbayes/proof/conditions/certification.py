"""Checks on an entire derivation, which no single step can make.

A step holds where both its expressions are defined. So a chain is vacuous unless every expression in it is defined and
its conditions are jointly satisfiable.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from symbayes import prover
from symbayes.analysis import Context, is_probabilistic
from symbayes.expr import (
    MOMENT_OPS,
    UNSPECIFIED_DOMAIN,
    Expr,
    contains_op,
    get_bound_variables,
    get_free_variables,
    is_op,
    make_op,
    walk,
)
from symbayes.expr.views import as_derivative
from symbayes.proof.conditions.definedness import check_definedness
from symbayes.proof.conditions.distributions import check_supports
from symbayes.proof.conditions.existence import compute_existence
from symbayes.proof.conditions.ranges import find_binder_range
from symbayes.proof.conditions.supports import check_parameter_ranges, iter_assumed_bounds, iter_support_bounds
from symbayes.proof.derivation import Derivation
from symbayes.proof.kernel.errors import InvalidStepError
from symbayes.proof.kernel.inferences import Step
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.positions import iter_subterms
from symbayes.proof.rules.posteriors import BAYES_RULE, JOINT_DENSITY_RULE
from symbayes.prover.finiteness import FINITE_RESULT, UNKNOWN_RESULT, Finiteness, FinitenessStatus
from symbayes.simplify.checked import classify_convergence

POSTERIOR_RULE_NAMES = (BAYES_RULE.name, JOINT_DENSITY_RULE.name)
MEANS_NOTE = "This assumes that the means exist."
INTERCHANGE_NOTE = "This assumes that the means exist and may be differentiated under the expectation."
CONVERGENCE_NOTE = "This assumes that the sums and integrals converge."
REORDERING_NOTE = "This assumes that the sums and integrals converge absolutely."
_REORDERING_RULE_NAMES = ("sum-swap", "sum-product", "expect-series", "covariance-series")


def check_start_expr(derivation: Derivation) -> None:
    """Raise `InvalidStepError`, with the cause, if the first expression of `derivation` is undefined."""
    start, scope = derivation.start, derivation.scope
    check_definedness(start, scope)
    check_parameter_ranges(scope)
    for _, node, inner_scope in iter_subterms(start, scope):
        if is_op(node, "deriv") and as_derivative(node).variable in scope.shapes.sizes:
            raise InvalidStepError(
                "cannot differentiate with respect to {}: it is a dimension or a summation bound",
                as_derivative(node).variable,
            )
        for variable in get_bound_variables(node) if is_op(node, "sum", "prod", "integral") else ():
            for dependent_variable in scope.get_dependent_variables(variable, is_differentiated=False)[1:]:
                if dependent_variable in get_free_variables(node):
                    raise InvalidStepError(
                        "an assumed equation makes {} depend on the bound variable {}: solve it for {}",
                        dependent_variable,
                        variable,
                        dependent_variable,
                    )
        if is_op(node, *MOMENT_OPS, "prob", "entropy"):
            check_supports(node, inner_scope)
    list(_iter_convergence_results([start], scope))


def certify_derivation(derivation: Derivation) -> Derivation:
    """Return `derivation` with a condition or a note for each mean, series and integral not proved finite.

    Raise `InvalidStepError` if one is known to diverge, or if the conditions contradict the assumptions.
    """
    expressions = dict.fromkeys((derivation.start, *(step.expr for step in iter_innermost_steps(derivation.steps))))
    scope = derivation.scope.add_assumptions(*derivation.conditions) if derivation.conditions else derivation.scope
    if derivation.conditions and prover.is_inconsistent(scope.context):
        conditions = ", ".join(map(str, derivation.conditions))
        raise InvalidStepError("the steps need {}, which contradicts the assumptions", conditions)
    for expr in list(expressions)[1:]:
        check_definedness(expr, derivation.scope)
    added_assumptions = list(_iter_dropped_bounds(derivation))
    unproved_nodes: list[Expr] = []
    free_variables = set(get_free_variables(derivation.start)) | {
        variable for assumption in scope.context.assumptions for variable in get_free_variables(assumption)
    }
    for node, result in _iter_convergence_results(list(expressions), scope):
        is_printable = all(
            free_variables.issuperset(get_free_variables(condition_expr)) and not scope.is_random(condition_expr)
            for condition_expr in result.conditions
        )
        for condition in result.conditions if is_printable else ():
            if not scope.add_assumptions(*added_assumptions).entails(condition):
                added_assumptions.append(condition)
        if result.status is FinitenessStatus.UNKNOWN or not is_printable:
            unproved_nodes.append(node)
    notes = _iter_notes(unproved_nodes, derivation, expressions)
    derivation = derivation.add_assumptions(*added_assumptions) if added_assumptions else derivation
    return replace(derivation, notes=tuple(dict.fromkeys((*derivation.notes, *notes))))


def _iter_notes(unproved_nodes: Sequence[Expr], derivation: Derivation, expressions: Iterable[Expr]) -> Iterator[str]:
    """Yield the note for each mean, series and integral in `unproved_nodes`, which were not shown to be finite."""
    if not unproved_nodes:
        return
    is_interchanged = any(map(_has_derivative_in_mean, expressions))
    is_reordered = any(step.rule in _REORDERING_RULE_NAMES for step in iter_innermost_steps(derivation.steps))
    for node in unproved_nodes:
        if is_op(node, *MOMENT_OPS):
            yield INTERCHANGE_NOTE if is_interchanged else MEANS_NOTE
        else:
            yield REORDERING_NOTE if is_reordered else CONVERGENCE_NOTE


def iter_innermost_steps(steps: Sequence[Step]) -> Iterator[Step]:
    """Yield the leaves of the step tree in order: each step, or its substeps if it has any."""
    for step in steps:
        yield from iter_innermost_steps(step.substeps) if step.substeps else (step,)


def _iter_dropped_bounds(derivation: Derivation) -> Iterator[Expr]:
    """Yield the bounds on the variable of a posterior density that the last expression no longer shows."""
    scope, current_expr = derivation.scope, derivation.current_expr
    joint_density = next(
        (step.expr for step in iter_innermost_steps(derivation.steps) if step.rule in POSTERIOR_RULE_NAMES), None
    )
    if joint_density is None or is_probabilistic(current_expr):
        return
    variable = scope.proportionality_variables[0]

    def iter_bounds(expr: Expr) -> Iterator[Expr]:
        densities = (node for node in walk(expr) if is_op(node, "pdf"))
        return (bound for density in densities for bound in iter_support_bounds(density, variable, scope))

    # The inclusion of an end point in the support does not affect a density.
    present_bounds = {frozenset(node.args) for node in (*walk(current_expr), *iter_bounds(current_expr))}
    required_bounds = (*iter_bounds(joint_density), *iter_assumed_bounds(variable, scope))
    if prover.is_inconsistent(Context(required_bounds)):
        bounds = ", ".join(map(str, required_bounds))
        raise InvalidStepError("no value of {} satisfies {}, so the data are impossible", variable, bounds)
    yield from (bound for bound in required_bounds if frozenset(bound.args) not in present_bounds)


def _has_derivative_in_mean(expr: Expr) -> bool:
    return any(is_op(node, "expect") and contains_op(node, "deriv") for node in walk(expr))


def _iter_convergence_results(expressions: Sequence[Expr], scope: LocalContext) -> Iterator[tuple[Expr, Finiteness]]:
    """Yield each distinct mean, series and integral with its convergence. Raise `InvalidStepError` if one diverges."""
    visited_nodes: set[Expr] = set()
    for expr in expressions:
        for _, node, inner_scope in (
            iter_subterms(expr, scope) if contains_op(expr, *MOMENT_OPS, "integral", "infinity") else ()
        ):
            if is_op(node, *MOMENT_OPS, "sum", "integral") and node not in visited_nodes:
                visited_nodes.add(node)
                result = _compute_node_convergence(node, inner_scope)
                if result.status is FinitenessStatus.DIVERGENT:
                    raise InvalidStepError(
                        "{} does not exist: it diverges" if is_op(node, *MOMENT_OPS) else "{} diverges", node
                    )
                if result.status is FinitenessStatus.SINGULAR:
                    raise InvalidStepError("{} is not known to exist: a divisor may be 0 in its range", node)
                yield node, result


def _compute_node_convergence(node: Expr, scope: LocalContext) -> Finiteness:
    is_explicit_mean = is_op(node, "expect") and not contains_op(node, "index", "call")
    has_inner_mean = is_explicit_mean and contains_op(node, "integral", "between", "sum")
    if contains_op(node, "deriv", "hessian") or has_inner_mean:
        return FINITE_RESULT  # The later expression in which the inner operator is evaluated is checked instead.
    if is_op(node, *MOMENT_OPS):
        return compute_existence(node, scope)
    variable, body, domain, *restrictions = node.args
    if domain == UNSPECIFIED_DOMAIN or (is_op(node, "sum") and not contains_op(domain, "infinity")):
        return FINITE_RESULT
    if not is_op(domain, "range", "interval") or restrictions:
        return UNKNOWN_RESULT
    if is_op(domain, "interval") and (values := find_binder_range(node, scope)):  # An integral may run backwards.
        node = make_op("integral", variable, body, make_op("interval", values.lower, values.upper))
    return classify_convergence(node, scope.facts)
