"""Evaluate every sum and integral of an expression."""

from symbayes.expr import INFINITY, ONE, Expr, Op, Position, Sym, contains_op, get_subterm, is_op, walk
from symbayes.expr.arithmetic import get_terms
from symbayes.expr.views import as_binder
from symbayes.proof import Derivation, InvalidStepError
from symbayes.proof.conditions.ranges import count_integers
from symbayes.proof.kernel.errors import suppress_invalid_step
from symbayes.proof.rules.densities import DENSITY_RULE
from symbayes.simplify.additions import BIG_OPERATORS
from symbayes.simplify.monomial import Monomial, has_free_variable
from symbayes.tactics.closed_forms import integration, summation
from symbayes.tactics.closed_forms.simplification import simplify_result
from symbayes.tactics.closed_forms.sites import OperatorSite
from symbayes.tactics.messages import join_reasons

_MAX_EVALUATION_ROUNDS = 24
_OPAQUE_OPS = ("index", "call", "prob", "expect", "var", "cov", "delta", "entry", "deriv", "transpose", "prod")


def is_explicit_operator(node: Expr) -> bool:
    """Return whether `node` is a sum or an integral with bounds whose body is an explicit formula in its variable."""
    match node:
        case Op("sum" | "integral", (Sym() as variable, body, Op("range" | "interval", (lower_bound, _)))):
            opaque_subterms = (subterm for subterm in walk(body) if is_op(subterm, *_OPAQUE_OPS))
            is_short = (
                is_op(node, "sum")
                and contains_op(body, "entry")
                and count_integers(*as_binder(node).domain.args) is not None
            )
            return (is_short or not any(has_free_variable(subterm, variable) for subterm in opaque_subterms)) and (
                is_op(node, "integral") or lower_bound != -INFINITY
            )
    return is_op(node, "between")


def _unfold_density(site: OperatorSite) -> Derivation | None:
    densities = site.derivation.get_subterms("pdf")
    return site.derivation.try_apply_rule(DENSITY_RULE, densities[0][0]) if densities else None


def _split_addition(site: OperatorSite) -> Derivation | None:
    """Split the operator over a factor that is an addition but not a polynomial."""
    for base, power in (site.kernel / site.polynomial).powers.items():
        if is_op(base, "add") and power == ONE:
            cofactor = site.kernel / Monomial.from_scalar(base)
            monomials = [Monomial.from_scalar(term) for term in get_terms(base)]
            dependent_parts = [monomial.select_dependent_factors(site.variable) for monomial in monomials]
            pairs = (
                ((monomial / subterm).sorted_expr, (subterm * cofactor).sorted_expr)
                for monomial, subterm in zip(monomials, dependent_parts, strict=True)
            )
            return site.split_terms(pairs, f"Split the {site.node.name}")
    return None


def _find_enclosing_term(expr: Expr, position: Position) -> Position:
    while position and (
        is_op(parent := get_subterm(expr, position[:-1]), "mul", "neg") or (is_op(parent, "div") and not position[-1])
    ):
        position = position[:-1]
    return position


def _apply_first_method(derivation: Derivation, position: Position) -> Derivation:
    term_position = _find_enclosing_term(derivation.current_expr, position)
    site = OperatorSite(derivation.focus_subterm(term_position), position[len(term_position) :])
    if site.node.name == "between":
        return derivation.lift_steps(integration.evaluate_at_bounds(site), term_position)
    for method in (
        _unfold_density,
        *(summation.SUMMATION_METHODS if site.node.name == "sum" else integration.INTEGRATION_METHODS),
        _split_addition,
    ):
        with suppress_invalid_step():
            if (extended_derivation := method(site)) is not None and extended_derivation.steps:
                return derivation.lift_steps(extended_derivation, term_position)
    raise InvalidStepError("no method evaluates {}", site.node)


def _evaluate_operator_as_step(derivation: Derivation, position: Position, depth: int) -> Derivation:
    """Evaluate the operator at `position` in a subderivation, and add the result as a single step with substeps."""
    term_position = _find_enclosing_term(derivation.current_expr, position)
    term_position = (
        term_position
        if sum(is_op(node, *BIG_OPERATORS) for node in walk(get_subterm(derivation.current_expr, term_position))) == 1
        else position
    )
    subderivation = evaluate_big_operators(derivation.focus_subterm(term_position), depth + 1)
    main_reasons = [step.reason for step in subderivation.steps if step.rule not in _AUXILIARY_RULE_NAMES] or [
        subderivation.steps[-1].reason
    ]
    subderivation = simplify_result(subderivation) if len(subderivation.steps) > 2 else subderivation
    # Lift through the enclosing addition, whose parentheses disappear if this term is 0.
    parent_position = term_position[:-1]
    return derivation.lift_steps(
        derivation.focus_subterm(parent_position).lift_steps(subderivation, term_position[-1:]), parent_position
    ).group_steps(derivation, join_reasons(main_reasons[-2:]), "total")


_AUXILIARY_RULE_NAMES = ("algebra", "drop-zero", "shift-index", "substitution", "improper-bracket")


def evaluate_big_operators(derivation: Derivation, depth: int = 0) -> Derivation:
    """Evaluate all sums and integrals. Raise the kernel's error if one has no closed form."""
    has_multiple_operators = False
    for _ in range(_MAX_EVALUATION_ROUNDS if depth < 4 else 0):
        innermost_operators = [
            (position, node)
            for position, node, _ in derivation.get_subterms(*BIG_OPERATORS)
            if not contains_op(as_binder(node).body, *BIG_OPERATORS)
        ]
        if not innermost_operators:
            return derivation
        if not all(is_explicit_operator(node) for _, node in innermost_operators):
            break
        position, node = min(innermost_operators, key=lambda occurrence: not is_op(occurrence[1], "between"))
        has_multiple_operators |= sum(not is_op(candidate, "between") for _, candidate in innermost_operators) > 1
        if not has_multiple_operators or is_op(node, "between"):
            derivation = _apply_first_method(derivation, position)
            continue
        previous_derivation, derivation = derivation, _evaluate_operator_as_step(derivation, position, depth)
        if (
            previous_derivation.steps
            and previous_derivation.steps[-1].rule == "total"
            and previous_derivation.steps[-1].reason == derivation.steps[-1].reason
        ):
            derivation = derivation.group_steps(
                previous_derivation.truncate_steps(-1), derivation.steps[-1].reason, "total"
            )
    raise InvalidStepError("no closed form of {} was found", derivation.start)
