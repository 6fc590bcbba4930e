"""Derive means, variances, probabilities, entropies and divergences from a pmf or pdf."""

from collections.abc import Iterator
from functools import partial

from symbayes.expr import (
    CONVERSE_RELATIONS,
    EMPTY_CONJUNCTION,
    INEQUALITY_OPS,
    INFINITY,
    ONE,
    PROBABILISTIC_OPS,
    ZERO,
    Expr,
    Num,
    Op,
    Position,
    add,
    contains_op,
    is_op,
    make_conjunction,
    make_op,
    mul,
    replace_subterm,
    rewrite_bottom_up,
    substitute,
    walk,
)
from symbayes.expr.arithmetic import get_terms, remove_redundancy
from symbayes.expr.views import as_binary, as_moment, as_power, as_probability, get_operand
from symbayes.proof import Derivation, LocalContext, get_rule
from symbayes.proof.conditions.distributions import (
    ScalarDistribution,
    find_scalar_distribution,
    iter_assumed_distributions,
    restrict_support,
)
from symbayes.proof.conditions.ranges import count_integers, parse_bounds
from symbayes.proof.kernel.errors import suppress_invalid_step
from symbayes.proof.rules import distributions
from symbayes.simplify import simplify_expr
from symbayes.simplify.additions import EULER_NUMBER, distribute_negation, simplify_additions, simplify_additions_only
from symbayes.simplify.monomial import Monomial, has_free_variable, simplify_parameter
from symbayes.simplify.polynomial import (
    MAX_POLYNOMIAL_DEGREE,
    convert_to_factorial_basis,
    find_linear_coefficients,
    get_coefficients,
)
from symbayes.simplify.special_functions import fold_constants
from symbayes.tactics.closed_forms.big_operators import evaluate_big_operators
from symbayes.tactics.closed_forms.simplification import simplify_result
from symbayes.tactics.closed_forms.sites import group_steps, rewrite_or_reorder_expr
from symbayes.tactics.closed_forms.summation import MAX_LISTED_TERMS
from symbayes.tactics.messages import quote_expr
from symbayes.tactics.registry import apply_linearity, apply_variance_shortcut
from symbayes.tactics.tacticals import MAX_DETAILED_STEPS, Tactic, apply_computed_rule, merge_steps, repeat_tactics

_MAX_EVALUATION_ROUNDS = 30
_MAX_NUMERAL_VALUE = 10**6


def _has_distributions(subterm: Expr, scope: LocalContext) -> bool:
    random_variables = scope.get_random_variables(add(*as_moment(subterm).operands))
    has_distribution = (
        any(iter_assumed_distributions(variable, scope)) or find_scalar_distribution(variable, scope)
        for variable in random_variables
    )
    return bool(random_variables) and as_moment(subterm).subscript == EMPTY_CONJUNCTION and all(has_distribution)


def _evaluate_moment_as_step(derivation: Derivation) -> Derivation:
    """Evaluate one of several variances, or a nested mean that needs conditioning, as a single step."""
    has_several_variances = len(derivation.get_subterms("var")) > 1
    for position, subterm, scope in derivation.get_subterms("var", "expect"):
        needs_conditioning = distributions.CONDITION_ON_PARENTS_RULE.compute(subterm, scope) and not contains_op(
            as_moment(subterm).body, "expect"
        )
        needs_subderivation = has_several_variances if is_op(subterm, "var") else needs_conditioning
        if (
            position
            and needs_subderivation
            and not contains_op(
                (subderivation := evaluate_from_distributions(derivation.focus_subterm(position))).current_expr,
                *PROBABILISTIC_OPS,
            )
        ):
            reason = "From its law" if is_op(subterm, "var") else "By the law of total expectation"
            return derivation.lift_steps(subderivation, position).group_steps(
                derivation, f"{reason}, {quote_expr(subderivation.claim)}", distributions.MEAN_RULE.name
            )
    return derivation


def _apply_variance_shortcut(derivation: Derivation) -> Derivation:
    moments = derivation.get_subterms("var", "cov")
    is_applicable = moments and all(
        _has_distributions(subterm, scope) and scope.is_scalar(subterm) for _, subterm, scope in moments
    )
    return apply_variance_shortcut(derivation) if is_applicable else derivation


def _unfold_conditional_probability(derivation: Derivation) -> Derivation:
    """Unfold `P(A | B)` for two events about one variable."""
    for position, subterm, scope in derivation.get_subterms("prob"):
        measure, targets, conditions = subterm.args
        joint_probability = Op("prob", (measure, Op("and", targets.args + conditions.args), EMPTY_CONJUNCTION))
        distribution = (
            distributions.find_sole_distribution(joint_probability, scope) if conditions != EMPTY_CONJUNCTION else None
        )
        if distribution and parse_bounds(as_probability(joint_probability).targets.args, distribution.variable):
            return derivation.try_apply_rule(get_rule("conditional"), position) or derivation
    return derivation


def _solve_events(derivation: Derivation) -> Derivation:
    """Solve linear events for the variable: `2 X + 1 > 5` becomes `X > 2`."""
    for position, subterm, scope in derivation.get_subterms("prob"):
        events = scope.context.expand_definitions(as_probability(subterm).targets)
        distribution = distributions.find_sole_distribution(replace_subterm(subterm, (1,), events), scope)
        if distribution and parse_bounds(as_probability(subterm).targets.args, distribution.variable) is None:
            solved_events = make_conjunction(
                *(_solve_event(event, distribution.variable, scope) for event in events.args)
            )
            if parse_bounds(solved_events.args, distribution.variable) and (
                extended_derivation := derivation.try_apply_rule(
                    distributions.make_equivalent_events_rule(solved_events), position
                )
            ):
                return group_steps(extended_derivation, derivation, f"Solve for {quote_expr(distribution.variable)}")
    return derivation


def _solve_event(event: Expr, variable: Expr, scope: LocalContext) -> Expr:
    if not isinstance(event, Op) or event.name not in (*INEQUALITY_OPS, "eq"):
        return event
    if (
        linear_coefficients := find_linear_coefficients(as_binary(event).left - as_binary(event).right, variable)
    ) is None:
        return event
    is_decreasing = scope.entails(make_op("lt", linear_coefficients[0], ZERO))
    if not is_decreasing:
        scope.require_conditions(make_op("gt", linear_coefficients[0], ZERO))
    return make_op(
        CONVERSE_RELATIONS[event.name] if is_decreasing else event.name,
        variable,
        simplify_parameter(-linear_coefficients[1] / linear_coefficients[0]),
    )


def _apply_complement(derivation: Derivation) -> Derivation:
    """Use the complementary event where that gives a shorter sum."""
    for position, subterm, scope in derivation.get_subterms("prob"):
        if (
            len(as_probability(subterm).targets.args) != 1
            or (distribution := distributions.find_sole_distribution(subterm, scope)) is None
        ):
            continue
        event = as_probability(subterm).targets.args[0]
        is_two_sided = is_op(event, "gt", "ge") and is_op(as_binary(event).left, "abs")
        event_bounds = (
            parse_bounds([event], distribution.variable)
            if distribution.is_discrete and not is_op(event, "eq")
            else None
        )
        if (
            is_op(event, "ne")
            or is_two_sided
            or (
                event_bounds
                and _is_complement_shorter(restrict_support(event_bounds, distribution, scope), distribution)
            )
        ):
            return apply_computed_rule(derivation, distributions.COMPLEMENT_RULE, position)
    return derivation


def _is_complement_shorter(interval: tuple[Expr, Expr] | None, distribution: ScalarDistribution) -> bool:
    if interval is None or not contains_op(distribution.formula, "factorial", "binom"):
        return False
    inside_count = count_integers(*interval)
    outside_count = (
        count_integers(distribution.lower, interval[0])
        if interval[1] == distribution.upper
        else count_integers(interval[1], distribution.upper)
    )
    return (
        outside_count is not None and outside_count > 1 and (inside_count is None or outside_count - 1 < inside_count)
    )


def _unfold_information(derivation: Derivation) -> Derivation:
    for position, subterm, _ in derivation.get_subterms("entropy", "kl", "cross_entropy"):
        rule = distributions.ENTROPY_RULE if is_op(subterm, "entropy") else distributions.DIVERGENCE_RULE
        if extended_derivation := derivation.try_apply_rule(rule, position):
            reason = "Definition of cross-entropy" * is_op(subterm, "cross_entropy")
            return group_steps(
                extended_derivation, derivation, reason, _simplify_logarithms(extended_derivation.current_expr)
            )
    return derivation


def _simplify_logarithms(expr: Expr) -> Expr:
    return remove_redundancy(
        rewrite_bottom_up(expr, lambda node: simplify_additions(node) if is_op(node, "log") else node)
    )


def _expand_log_density(node: Expr, variable: Expr, scope: LocalContext) -> Expr:
    """Expand the logarithm of a density factor by factor, keeping its constant in one term."""
    if not isinstance(node, Op) or node.name != "log" or not has_free_variable(node, variable):
        return node
    product = Monomial.from_scalar(get_operand(node))
    kernel = product.select_dependent_factors(variable)
    scope.require_conditions(
        *(make_op("gt", base, ZERO) for base in kernel.powers if not has_free_variable(base, variable))
    )
    constant = product / kernel
    constant_term: Expr = node.with_args((constant.sorted_expr,))
    match constant.sorted_expr:
        case Op("div", (Num(1), Op("sqrt", radicand))):
            constant_term = -(ONE / 2 * node.with_args(radicand))
        case Op("div", (Num(1), denominator)):
            constant_term = -node.with_args((denominator,))
    logs = (power if base == EULER_NUMBER else power * node.with_args((base,)) for base, power in kernel.powers.items())
    return add(
        *(term for subterm in (constant_term, *logs) for term in get_terms(simplify_additions(subterm)) if term != ZERO)
    )


def _expand_logarithms(derivation: Derivation) -> Derivation:
    for position, subterm, scope in derivation.get_subterms("expect") if "log" in derivation.op_names else ():
        if (
            distribution := distributions.find_sole_distribution(subterm, scope)
        ) is not None and not _has_small_support(distribution):
            logs = rewrite_bottom_up(
                as_moment(subterm).body, partial(_expand_log_density, variable=distribution.variable, scope=scope)
            )
            body = remove_redundancy(
                add(*(summand for term in get_terms(logs) for summand in distribute_negation(term)))
            )
            if not scope.are_ac_equal(body, as_moment(subterm).body):
                return derivation.apply_algebra(body, "Expand the logarithm", (*position, 0))
    return derivation


def _rewrite_integrands(derivation: Derivation) -> Derivation:
    """Rewrite the body of an expectation as a sum of terms whose means can be evaluated directly."""
    for position, subterm, scope in derivation.get_subterms("expect"):
        if (distribution := distributions.find_sole_distribution(subterm, scope)) is None or _has_small_support(
            distribution
        ):
            continue
        for body, reason in _iter_integrand_forms(as_moment(subterm).body, distribution, scope):
            if not scope.are_ac_equal(body, as_moment(subterm).body):
                return derivation.apply_algebra(body, reason, (*position, 0))
    return derivation


def _has_small_support(distribution: ScalarDistribution) -> bool:
    return (
        distribution.is_discrete
        and (count := count_integers(distribution.lower, distribution.upper)) is not None
        and count <= MAX_LISTED_TERMS
    )


def _iter_integrand_forms(
    body: Expr, distribution: ScalarDistribution, scope: LocalContext
) -> Iterator[tuple[Expr, str]]:
    variable, key = distribution.variable, distribution.parametric.key if distribution.parametric else ""
    if is_op(body, "pow") and is_op(as_power(body).base, "pow", "exp", "mul", "div", "sqrt"):
        yield Monomial.from_scalar(body).sorted_expr, "Multiply the exponents"
    coefficients_by_degree = get_coefficients(body, variable)
    is_central = is_op(body, "pow") and is_op(as_power(body).base, "add") and variable in get_terms(as_power(body).base)
    if not coefficients_by_degree or is_op(body, "add") or (is_central and key in ("normal", "laplace")):
        return
    uses_factorial_moments = distribution.is_discrete and (
        distribution.upper == INFINITY or contains_op(distribution.formula, "binom")
    )
    step = (-1 if key == "negative_binomial_trials" else 1) * uses_factorial_moments
    pairs = convert_to_factorial_basis(body, variable, step)
    if len(pairs) > 1 and len(coefficients_by_degree) > 1:
        yield (
            _build_linear_combination(convert_to_factorial_basis(body, variable, 0)),
            "Expand the square" if is_op(body, "pow") and max(coefficients_by_degree) == 2 else "Multiply out",
        )
    if len(pairs) > 1:
        yield (expr := _build_linear_combination(pairs)), f"Write {quote_expr(body.equals(expr))}"
    elif step and max(coefficients_by_degree) > 1:
        yield _build_linear_combination(pairs), "Factor"


def _build_linear_combination(pairs: list[tuple[Expr, Expr]]) -> Expr:
    return remove_redundancy(add(*(mul(coefficient, base) for coefficient, base in pairs)))


def _apply_linearity(derivation: Derivation) -> Derivation:
    extended_derivation = apply_linearity(derivation)
    return (
        extended_derivation
        if extended_derivation is derivation
        else merge_steps(
            rewrite_or_reorder_expr(
                extended_derivation, simplify_expr(extended_derivation.current_expr, extended_derivation.context)
            ),
            derivation,
        )
    )


def _condition_on_parents(derivation: Derivation) -> Derivation:
    for position, subterm, scope in derivation.get_subterms("expect"):
        has_single_variable = len(scope.get_random_variables(as_moment(subterm).body)) == 1 and not contains_op(
            as_moment(subterm).body, "expect"
        )
        if (
            has_single_variable
            and not distributions.find_sole_distribution(subterm, scope)
            and (extended_derivation := derivation.try_apply_rule(distributions.CONDITION_ON_PARENTS_RULE, position))
        ):
            return extended_derivation
    return derivation


def _unfold_quantity(derivation: Derivation, distribution: ScalarDistribution) -> Derivation:
    """Unfold a mean or a probability to its defining sum or integral, with the density simplified."""
    extended_derivation = apply_computed_rule(
        derivation,
        distributions.MEAN_RULE if is_op(derivation.current_expr, "expect") else distributions.PROBABILITY_RULE,
    )
    if not (big_operators := extended_derivation.get_subterms("sum", "integral")):
        empty_reason = (
            "No value of the variable is in this range" if distribution.is_discrete else "This range has no probability"
        )
        return group_steps(
            extended_derivation,
            derivation,
            empty_reason
            if extended_derivation.current_expr == ZERO
            else f"Evaluate the {_get_density_name(distribution)}",
            simplify_additions_only(extended_derivation.current_expr),
        )
    position, (point, _, domain) = big_operators[0][0], big_operators[0][1].args
    body, reason = (
        _build_density(distribution, point),
        "Add up the masses" if distribution.is_discrete else "Integrate the density",
    )
    sides = [
        relation[0] for relation, _ in parse_bounds(derivation.current_expr.args[1].args, distribution.variable) or ()
    ]
    if len(set(sides)) < len(sides):
        reason = f"One event implies the other; {reason.lower()}"
    if is_op(derivation.current_expr, "expect"):
        body, reason = (
            remove_redundancy(
                mul(substitute(as_moment(derivation.current_expr).body, {distribution.variable: point}), body)
            ),
            "",
        )
    return group_steps(
        extended_derivation,
        derivation,
        reason,
        replace_subterm(
            extended_derivation.current_expr,
            position,
            distribution.build_big_operator(point, body, *simplify_additions(domain).args),
        ),
    )


def _build_density(distribution: ScalarDistribution, point: Expr) -> Expr:
    """Return the density at `point` with its numbers evaluated, unless a number would exceed `_MAX_NUMERAL_VALUE`."""
    simplified_density = simplify_additions(fold_constants(distribution.build_density(point)))
    has_large_numeral = any(
        isinstance(node, Num) and node.value > _MAX_NUMERAL_VALUE for node in walk(simplified_density)
    )
    return simplify_additions_only(distribution.build_density(point)) if has_large_numeral else simplified_density


def _get_density_name(distribution: ScalarDistribution) -> str:
    return "mass function" if distribution.is_discrete else "density"


def _list_unfoldable_quantities(derivation: Derivation) -> list[tuple[Position, Expr, ScalarDistribution]]:
    """Return the means and probabilities that can be unfolded, highest degree first."""
    quantities = [
        (position, subterm, distribution)
        for position, subterm, scope in derivation.get_subterms("expect", "prob")
        if (distribution := distributions.find_sole_distribution(subterm, scope))
        and (is_op(subterm, "expect") or parse_bounds(as_probability(subterm).targets.args, distribution.variable))
    ]
    return sorted(
        quantities,
        key=lambda item: -max(get_coefficients(item[1].args[0], item[2].variable), default=MAX_POLYNOMIAL_DEGREE),
    )


def _evaluate_quantity(derivation: Derivation) -> Derivation:
    """Evaluate one mean or probability. Inline the steps of the first such quantity if `MAX_DETAILED_STEPS` allows, and
    otherwise group them into a single step.
    """
    quantities = _list_unfoldable_quantities(derivation)
    for position, subterm, distribution in quantities:
        subderivation = None
        with suppress_invalid_step():
            subderivation = simplify_result(
                evaluate_big_operators(_unfold_quantity(derivation.focus_subterm(position), distribution))
            )
        if subderivation is None:
            continue
        extended_derivation = derivation.lift_steps(subderivation, position)
        while duplicate_position := next(
            (
                subterm_position
                for subterm_position, subterm_node, _ in extended_derivation.get_subterms()
                if subterm_node == subterm
            ),
            None,
        ):
            extended_derivation = extended_derivation.lift_steps(subderivation, duplicate_position)
        is_first = not any(
            step.rule in (distributions.MEAN_RULE.name, distributions.PROBABILITY_RULE.name)
            for step in derivation.steps
        )
        if is_first and (
            not position
            or (
                len(extended_derivation.steps) + len(quantities) <= MAX_DETAILED_STEPS + 1
                and "log" not in derivation.op_names
            )
        ):
            return extended_derivation
        fact = quote_expr(subderivation.claim)
        return extended_derivation.group_steps(
            derivation,
            f"From the {_get_density_name(distribution)}, {fact}" if is_first else f"In the same way, {fact}",
        )
    return derivation


def unfold_single_quantity(derivation: Derivation) -> Derivation:
    """Unfold the only mean or probability to its sum or integral. This is the fallback if no closed form was found."""
    quantities = _list_unfoldable_quantities(derivation := _unfold_information(derivation))
    return (
        derivation.lift_steps(
            _unfold_quantity(derivation.focus_subterm(quantities[0][0]), quantities[0][2]), quantities[0][0]
        )
        if len(quantities) == 1
        else derivation
    )


_EVALUATION_STAGES: tuple[Tactic, ...] = (
    _evaluate_moment_as_step,
    _apply_variance_shortcut,
    _unfold_conditional_probability,
    _solve_events,
    _apply_complement,
    _unfold_information,
    _expand_logarithms,
    _apply_linearity,
    _rewrite_integrands,
    _evaluate_quantity,
    _condition_on_parents,
)


def evaluate_from_distributions(derivation: Derivation) -> Derivation:
    """Evaluate every quantity that the assumed distributions determine."""
    start, derivation = derivation, repeat_tactics(derivation, *_EVALUATION_STAGES, max_repeats=_MAX_EVALUATION_ROUNDS)
    uses_distribution = any(step.rule.startswith("law-") for step in derivation.get_steps_since(start))
    if _list_unfoldable_quantities(derivation):
        return start
    if not derivation.get_subterms(*PROBABILISTIC_OPS):
        return simplify_result(evaluate_big_operators(derivation)) if uses_distribution else start
    return derivation if uses_distribution or _apply_variance_shortcut(start) is not start else start
