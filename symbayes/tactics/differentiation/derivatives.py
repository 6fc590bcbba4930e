"""Evaluate derivatives from the outside in, one textbook rule per step."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from symbayes.expr import (
    ONE,
    TWO,
    Expr,
    LimitError,
    Op,
    Position,
    count_nodes,
    get_base_symbol,
    get_subterm,
    is_op,
    is_variable,
    make_op,
    walk,
)
from symbayes.expr.arithmetic import get_factors
from symbayes.expr.views import as_call, as_derivative, as_power, as_quotient
from symbayes.proof import ComputedRule, Derivation, Step, StepKind
from symbayes.proof.rules.calculus import (
    FUNCTION_DERIVATIVES,
    IMPLICIT_DERIVATIVE_RULE,
    INDEXED_DERIVATIVE_RULE,
    LINEARITY_RULE,
    POINT_EVALUATION_RULE,
    UNINTERPRETED_CHAIN_RULE,
)
from symbayes.proof.rules.densities import ASSUMED_DISTRIBUTION_RULE
from symbayes.proof.rules.matrix_calculus import DIFFERENTIAL_RULE, LINEAR_LAYER_CHAIN_RULE
from symbayes.proof.spelling import apply_source_notation
from symbayes.simplify.layout import has_derivative
from symbayes.tactics.definitions import fold_definition, fold_named_fractions
from symbayes.tactics.differentiation.log_likelihoods import split_logarithms, unfold_densities
from symbayes.tactics.differentiation.matrix_form import convert_to_matrix_form, uses_entries
from symbayes.tactics.differentiation.rule_selection import apply_first_derivative_rule
from symbayes.tactics.differentiation.simplification import collapse_deltas, simplify_derivative
from symbayes.tactics.messages import MAX_QUOTED_NODE_COUNT, format_list, is_quotable, join_reasons, quote_expr
from symbayes.tactics.rewriting import normalize_and_group_steps, normalize_current_expr, try_rewrite_subterm
from symbayes.tactics.tacticals import MIN_EXPLANATORY_STEPS, PositionTactic, apply_tactic_to_subterms, repeat_tactics

MAX_DERIVATIVE_NODE_COUNT = 3_000
_OUTER_FUNCTION_NAMES = {
    "power": "the power",
    "reciprocal": "the reciprocal",
    "reciprocal-power": "the power",
    "exponent": "the exponential",
}
_REASON_SUBJECTS = {"reciprocal": "the reciprocal", "log-base": "the logarithm"}
_MATRIX_GRADIENT_REASONS = {
    "trace": r"Gradient of a trace, by $\nabla_X \operatorname{tr}(A X) = A^\top$ at each occurrence",
    "det": "Jacobi's formula for the gradient of a determinant",
    "pow": "Gradient of a squared norm, with the chain rule",
    "mul": r"Gradient of a product, by $\nabla_X (a^\top X b) = a b^\top$ and the chain rule",
}
_PREPARATORY_RULE_NAMES = ("definition", LINEAR_LAYER_CHAIN_RULE.name)
_CHAIN_RULE_NAMES = (UNINTERPRETED_CHAIN_RULE.name, LINEAR_LAYER_CHAIN_RULE.name, "gradient-norm-squared")
_CHAIN_RULE_PREFIX = "Chain rule, through "


def differentiate_expr(derivation: Derivation, *, is_final: bool = True) -> Derivation:
    """Evaluate and simplify every derivative in the current expression, as far as the rules apply.

    If `is_final`, the result is optimized for readability. Otherwise the result keeps the form that is easiest to
    process further.
    """
    if not is_final:
        return (
            derivation
            if (extended_derivation := _evaluate_derivatives(derivation)) is derivation
            else simplify_derivative(extended_derivation, is_final=False)
        )
    start = derivation
    if is_op(derivation.current_expr, "deriv") and uses_entries(
        derivation, as_derivative(derivation.current_expr).variable
    ):
        derivation = (
            convert_to_matrix_form(derivation, (0,), as_derivative(derivation.current_expr).variable) or derivation
        )
    extended_derivation = _evaluate_derivatives(derivation)
    if len(extended_derivation.steps) < len(start.steps) + MIN_EXPLANATORY_STEPS:
        extended_derivation = _evaluate_derivatives(derivation, is_detailed=True)
    if extended_derivation is start:
        return start
    if unevaluated_derivatives := _collect_innermost_derivatives(extended_derivation):
        return extended_derivation.add_note(
            f"No differentiation rule applies to {format_list(map(quote_expr, unevaluated_derivatives))}."
        )
    return simplify_derivative(fold_named_fractions(extended_derivation))


def _evaluate_derivatives(derivation: Derivation, *, is_detailed: bool = False) -> Derivation:
    """Apply rules until none applies. If `is_detailed`, the derivative of a linear function is a separate step."""
    extended_derivation = repeat_tactics(derivation, partial(_apply_next_rule, is_detailed=is_detailed))
    return derivation if extended_derivation is derivation else collapse_deltas(extended_derivation)


def _collect_innermost_derivatives(derivation: Derivation) -> list[Expr]:
    """Return the derivatives that contain no other derivative."""
    nodes = derivation.get_subterms("deriv", "hessian")
    return [node for _, node, _ in nodes if not has_derivative(as_derivative(node).body)]


def _make_rule_tactic(computed_rule: ComputedRule) -> PositionTactic:
    return lambda derivation, position: derivation.try_apply_rule(computed_rule, position)


def _make_body_tactic(prepare_body: Callable[[Derivation, Position, Expr], Derivation]) -> PositionTactic:
    return lambda derivation, position: prepare_body(
        derivation, (*position, 0), as_derivative(get_subterm(derivation.current_expr, position)).variable
    )


def _apply_next_rule(derivation: Derivation, *, is_detailed: bool) -> Derivation:
    """Add one step that applies the first applicable kind of rule to every innermost derivative."""
    if count_nodes(derivation.current_expr) > MAX_DERIVATIVE_NODE_COUNT:
        raise LimitError(
            f"the derivative exceeds {MAX_DERIVATIVE_NODE_COUNT:,} nodes: name its subexpressions in `given`"
        )
    for position, call, scope in derivation.get_subterms("call"):
        if is_op(as_call(call).function, "prime") and has_derivative(body := scope.context.expand_definitions(call)):
            return derivation.apply_definition(
                body, f"Definition of {quote_expr(get_base_symbol(call) or call)}", position
            )
    pending_derivatives = _collect_innermost_derivatives(derivation)
    if not pending_derivatives:
        return normalize_and_group_steps(
            derivation.try_apply_rule(POINT_EVALUATION_RULE) or derivation, derivation, POINT_EVALUATION_RULE.reason
        )
    probability_nodes = [node for derivative in pending_derivatives for node in walk(derivative) if is_op(node, "prob")]
    if (
        after_substitution := apply_tactic_to_subterms(
            derivation, probability_nodes, _make_rule_tactic(ASSUMED_DISTRIBUTION_RULE)
        )
    ) is not derivation:
        return after_substitution.group_steps(derivation, ASSUMED_DISTRIBUTION_RULE.reason, keeps_substeps=False)
    if hessians := [node for node in pending_derivatives if is_op(node, "hessian")]:
        extended_derivation = _evaluate_inner_derivative(
            apply_tactic_to_subterms(derivation, hessians, apply_first_derivative_rule)
        )
        return extended_derivation.group_steps(derivation, "The Hessian is the Jacobian of the gradient")
    if (inner_derivation := _evaluate_inner_derivative(derivation)) is not derivation:
        return inner_derivation
    for prepare_body in (unfold_densities, split_logarithms):
        if (
            after_preparation := apply_tactic_to_subterms(
                derivation, pending_derivatives, _make_body_tactic(prepare_body)
            )
        ) is not derivation:
            return after_preparation.group_steps(derivation, after_preparation.steps[-1].reason, keeps_substeps=False)
    after_linearity = apply_tactic_to_subterms(derivation, pending_derivatives, _make_rule_tactic(LINEARITY_RULE))
    if after_linearity is not derivation and (
        len(_collect_innermost_derivatives(after_linearity)) != len(pending_derivatives)
        or any(_has_additive_body(node, derivation) for node in pending_derivatives)
    ):
        return normalize_and_group_steps(
            after_linearity, derivation, _describe_linearity(pending_derivatives, derivation, after_linearity)
        )
    if is_detailed and after_linearity is not derivation:
        return normalize_and_group_steps(after_linearity, derivation, "Take out the constant factor")
    if (
        is_detailed
        and (after_trace_rewrite := apply_tactic_to_subterms(derivation, pending_derivatives, _rewrite_norm_as_trace))
        is not derivation
    ):
        return after_trace_rewrite
    if (
        after_chain_rule := apply_tactic_to_subterms(
            after_linearity, _collect_innermost_derivatives(after_linearity), _make_rule_tactic(LINEAR_LAYER_CHAIN_RULE)
        )
    ) is not after_linearity:
        return normalize_and_group_steps(
            after_chain_rule,
            derivation,
            _CHAIN_RULE_PREFIX
            + quote_expr(as_derivative(_collect_innermost_derivatives(after_chain_rule)[0]).variable),
        ).annotate_last_step(StepKind.CHAIN_RULE)
    if (
        after_rules := _apply_derivative_rules(after_linearity, derivation, is_detailed=is_detailed)
    ) is not after_linearity:
        return after_rules
    if (after_definitions := _differentiate_definitions(after_linearity)) is not after_linearity:
        return (
            after_definitions
            if after_linearity is derivation
            else normalize_and_group_steps(after_linearity, derivation, "Take out the constant factor")
        )
    if (
        after_member_rule := apply_tactic_to_subterms(
            after_linearity, _collect_innermost_derivatives(after_linearity), _make_rule_tactic(INDEXED_DERIVATIVE_RULE)
        )
    ) is not after_linearity:
        return normalize_and_group_steps(
            after_member_rule,
            derivation,
            _describe_member_derivative(_collect_innermost_derivatives(after_linearity)[0], after_linearity),
        )
    if (
        after_implicit_rule := apply_tactic_to_subterms(
            after_linearity,
            _collect_innermost_derivatives(after_linearity),
            _make_rule_tactic(IMPLICIT_DERIVATIVE_RULE),
        )
    ) is not after_linearity:
        return normalize_and_group_steps(after_implicit_rule, derivation, IMPLICIT_DERIVATIVE_RULE.reason)
    return normalize_and_group_steps(after_linearity, derivation, "Take out the constant factor")


def _evaluate_inner_derivative(derivation: Derivation) -> Derivation:
    """Fully evaluate the inner derivative of a second derivative."""
    for position, node, _ in derivation.get_subterms("deriv", "hessian"):
        if has_derivative(as_derivative(node).body):
            inner_derivation = differentiate_expr(derivation.focus_subterm((*position, 0)), is_final=False)
            if inner_derivation.steps:
                return derivation.lift_steps(inner_derivation, (*position, 0)).group_steps(
                    derivation, "Work out the inner derivative"
                )
    return derivation


def _rewrite_norm_as_trace(derivation: Derivation, position: Position) -> Derivation | None:
    """Rewrite a squared norm as a dot product or a trace, if it is differentiated by a matrix."""
    match get_subterm(derivation.current_expr, position).args:
        case [Op("pow", (Op("norm", (array, *_)), exponent)), variable] if (
            exponent == TWO and ONE not in derivation.scope.shapes.get_shape(variable)
        ):
            is_vector = ONE in derivation.scope.shapes.get_shape(array)
            replacement = apply_source_notation(
                array.T * array if is_vector else make_op("trace", array.T * array), derivation.scope
            )
            return try_rewrite_subterm(
                derivation,
                replacement,
                f"Write the squared norm as a {'dot product' if is_vector else 'trace'}",
                (*position, 0),
            )
    return None


def _has_additive_body(derivative: Expr, derivation: Derivation) -> bool:
    body, variable = derivative.args
    dependent_factors = [factor for factor in get_factors(body) if derivation.scope.varies_with(factor, variable)]
    return len(dependent_factors) == 1 and is_op(dependent_factors[0], "add", "sum", "expect")


def _describe_linearity(pending_derivatives: list[Expr], old_derivation: Derivation, new_derivation: Derivation) -> str:
    body, variable = pending_derivatives[0].args
    if has_derivative(new_derivation.current_expr):
        return "Differentiate inside the expectation" if is_op(body, "expect") else LINEARITY_RULE.reason
    subject = quote_expr(body) if is_quotable(body) and not pending_derivatives[1:] else "What is left to differentiate"
    verb = (
        "is linear in"
        if any(old_derivation.scope.varies_with(as_derivative(node).body, variable) for node in pending_derivatives)
        else "does not depend on"
    )
    return f"{subject} {verb} {quote_expr(variable)}"


def _describe_member_derivative(derivative: Expr, derivation: Derivation) -> str:
    member, variable = derivative.args
    if len(member.args) != 2 or not derivation.scope.is_scalar(variable):
        return f"{quote_expr(member)} depends on {quote_expr(variable)} only if they are the same"
    return f"{quote_expr(derivative)} is 1 if {quote_expr(member.args[1].equals(variable.args[1]))} and 0 otherwise"


class _RuleDescription(NamedTuple):
    reason: str
    cites_chain_rule: bool = False
    function_name: str = ""
    """The name of the function that `reason` describes. `reason` is omitted if a chain rule cites the same function."""
    is_outer_function: bool = False
    """Whether to cite the chain rule through `function_name` instead of `reason`."""


def _apply_derivative_rules(derivation: Derivation, start: Derivation, *, is_detailed: bool) -> Derivation:
    """Apply one rule to each innermost derivative, then linearity to the derivatives that the chain rule introduces."""
    descriptions: list[_RuleDescription] = []

    def differentiate_subterm(derivation: Derivation, position: Position) -> Derivation | None:
        if (
            _has_defined_body(derivation, position)
            or (extended_derivation := apply_first_derivative_rule(derivation, position)) is None
        ):
            return None
        descriptions.append(
            _describe_rule(extended_derivation.steps[-1], *get_subterm(derivation.current_expr, position).args)
        )
        return extended_derivation

    old_derivatives = _collect_innermost_derivatives(derivation)
    after_rules = apply_tactic_to_subterms(derivation, old_derivatives, differentiate_subterm)
    if after_rules is derivation:
        return derivation
    new_derivatives = [node for node in _collect_innermost_derivatives(after_rules) if node not in old_derivatives]
    after_linearity = apply_tactic_to_subterms(
        after_rules,
        [node for node in new_derivatives if not is_detailed or is_variable(as_derivative(node).body)],
        _make_rule_tactic(LINEARITY_RULE),
    )
    outer_function_names = [description.function_name for description in descriptions if description.is_outer_function]
    other_descriptions = [
        description for description in descriptions if description.function_name not in outer_function_names
    ]
    reasons = [_CHAIN_RULE_PREFIX + format_list(outer_function_names)] if outer_function_names else []
    reasons += [description.reason for description in other_descriptions]
    is_chain_rule = bool(outer_function_names) or other_descriptions[0].cites_chain_rule
    grouped_derivation = normalize_and_group_steps(after_linearity, start, join_reasons(reasons))
    return grouped_derivation.annotate_last_step(StepKind.CHAIN_RULE if is_chain_rule else None)


def _describe_rule(step: Step, body: Expr, variable: Expr) -> _RuleDescription:
    """Describe `step` by its reason, unless naming the chain rule or the matrix function is more informative."""
    if step.rule == DIFFERENTIAL_RULE.name and isinstance(body, Op):
        return _RuleDescription(_MATRIX_GRADIENT_REASONS[body.name], cites_chain_rule=body.name == "pow")
    if step.rule == UNINTERPRETED_CHAIN_RULE.name and variable in body.args:
        return _RuleDescription(f"Write the derivative of {quote_expr(as_call(body).function)} with a prime")
    rule_suffix = step.rule.removeprefix("derivative-")
    function_name = (
        FUNCTION_DERIVATIVES[rule_suffix][0]
        if rule_suffix in FUNCTION_DERIVATIVES
        else _OUTER_FUNCTION_NAMES.get(rule_suffix)
    )
    inner_expr = as_quotient(body).denominator if is_op(body, "div") else body
    is_member_derivative = variable.args[:1] in (
        subterm.args[:1] for subterm in inner_expr.args if is_op(subterm, "index")
    )
    if function_name is None or variable in (inner_expr, *inner_expr.args) or is_member_derivative:
        subject = (
            FUNCTION_DERIVATIVES[rule_suffix][0]
            if rule_suffix in FUNCTION_DERIVATIVES
            else _REASON_SUBJECTS.get(rule_suffix, "")
        )
        return _RuleDescription(step.reason, step.rule in _CHAIN_RULE_NAMES, subject)
    is_square = is_op(body, "pow") and as_power(body).exponent == TWO
    return _RuleDescription(
        step.reason, function_name="the square" if is_square else function_name, is_outer_function=True
    )


def _has_defined_body(derivation: Derivation, position: Position) -> bool:
    node = get_subterm(derivation.current_expr, position)
    return (
        derivation.scope.enter_subterm(derivation.current_expr, (*position, 0)).context.find_definition(
            as_derivative(node).body
        )
        is not None
    )


def _differentiate_definitions(derivation: Derivation) -> Derivation:
    """Differentiate defined variables in subderivations, which are inlined if there is no other derivative."""
    defined_symbols: list[Expr] = []
    claims: list[Expr] = []

    def differentiate_subterm(derivation: Derivation, position: Position) -> Derivation | None:
        if not _has_defined_body(derivation, position):
            return None
        subderivation = derivation.focus_subterm(position)
        occurrence = as_derivative(subderivation.start).body
        subderivation = _evaluate_derivatives(subderivation.unfold_definition((0,)) or subderivation)
        subderivation = (
            subderivation
            if (folded_derivation := fold_definition(subderivation, occurrence)) is subderivation
            else simplify_derivative(folded_derivation)
        )
        defined_symbols.append(get_base_symbol(occurrence) or occurrence)
        claims.append(subderivation.claim)
        return derivation.lift_steps(subderivation, position)

    pending_derivatives = _collect_innermost_derivatives(derivation)
    extended_derivation = apply_tactic_to_subterms(derivation, pending_derivatives, differentiate_subterm)
    is_only_derivative = len(pending_derivatives) == 1 and all(
        step.rule in _PREPARATORY_RULE_NAMES for step in derivation.steps
    )
    if extended_derivation is derivation or is_only_derivative:
        return extended_derivation
    source_text = "its definition" if len(set(defined_symbols)) == 1 else "their definitions"
    reason = f"Differentiate {format_list(map(quote_expr, defined_symbols))} from {source_text}"
    is_quoted = len(set(claims)) == 1 and count_nodes(claims[0]) <= 2 * MAX_QUOTED_NODE_COUNT
    if is_quoted:
        reason = f"From its definition, {quote_expr(claims[0])}"
    grouped_derivation = normalize_current_expr(extended_derivation).group_steps(
        derivation, reason, "derivative-by-definition"
    )
    return grouped_derivation.annotate_last_step(quoted_claim=claims[0] if is_quoted else None)
