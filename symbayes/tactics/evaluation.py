"""Evaluate derivatives, probabilities, moments and sums without a goal, as far as the assumptions allow."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from symbayes import prover
from symbayes.analysis import is_probabilistic
from symbayes.expr import (
    BINDER_OPS,
    EMPTY_CONJUNCTION,
    MOMENT_OPS,
    PROBABILISTIC_OPS,
    Expr,
    Num,
    Sym,
    contains_op,
    get_free_variables,
    get_rational,
    is_op,
    is_variable,
    make_number,
    rewrite_bottom_up,
    walk,
)
from symbayes.expr.views import as_moment, get_operand
from symbayes.proof import Derivation, Match
from symbayes.simplify import combine_fractions, simplify_expr
from symbayes.tactics.actions import expand_bodies, iter_unfoldings, substitute_known_values
from symbayes.tactics.algebra_steps import simplify_and_factor_expr, simplify_argument
from symbayes.tactics.goal_directed import condition_moment
from symbayes.tactics.messages import add_decimal_note, quote_expr
from symbayes.tactics.probability.enumeration import evaluate_by_enumeration
from symbayes.tactics.probability.execution import collect_probabilities, express_probabilities
from symbayes.tactics.registry import (
    LOG_RULE_NAMES,
    SEARCH_ACTIONS,
    SPLITTING_RULE_NAMES,
    apply_variance_shortcut,
    move_constants_out_of_sums,
)
from symbayes.tactics.search import search_known_form
from symbayes.tactics.tacticals import SearchAction, make_action, make_rewrite_tactic, sequence_tactics

MAX_EVALUATION_ROUNDS = 40
_SEARCH_BUDGET = 500


def _list_known_quantities(derivation: Derivation, *op_names: str) -> list[Expr]:
    """Return the quantities with one of the operators `op_names` whose values are assumed."""
    return [quantity for quantity, _ in derivation.scope.assumed_equations.values() if is_op(quantity, *op_names)]


def _list_assumed_subterms(derivation: Derivation, *op_names: str) -> list[Expr]:
    """Return the subterms of the assumptions with one of the operators `op_names`."""
    return [
        node for assumption in derivation.context.assumptions for node in walk(assumption) if is_op(node, *op_names)
    ]


def _express_in_known_probabilities(derivation: Derivation) -> Derivation:
    known_quantities = _list_known_quantities(derivation, "prob")
    return (
        express_probabilities(derivation, known_quantities)
        if known_quantities and collect_probabilities(derivation.current_expr)
        else None
    ) or derivation


def _search_known_quantities(derivation: Derivation) -> Derivation:
    """Search within `_SEARCH_BUDGET` for a formula in the known quantities, as the fallback for a
    moment or an entropy.
    """
    if not derivation.get_subterms(*set(PROBABILISTIC_OPS) - {"prob"}) or not (
        known_quantities := _list_known_quantities(derivation, *PROBABILISTIC_OPS)
    ):
        return derivation
    actions = {name: spec for name, spec in SEARCH_ACTIONS.items() if spec.is_theorem}
    if any(
        as_moment(moment).conditions != EMPTY_CONJUNCTION for moment in _list_assumed_subterms(derivation, *MOMENT_OPS)
    ):
        return next(condition_moment(derivation), derivation)
    return search_known_form(derivation, known_quantities, actions, _SEARCH_BUDGET) or derivation


def _should_expand_logarithm(match: Match) -> bool:
    """Return whether to apply `match`. A logarithm of constants only, such as `log(2 pi s)`, is more readable
    unexpanded.
    """
    return match.rule.name in ("log-quotient", "log-root", "log-one") or contains_op(
        match.original_subterm, "prod", "exp", "index"
    )


def _expand_log_likelihood(derivation: Derivation) -> Derivation:
    """Expand a log-likelihood to a sum. Other logarithms are not changed."""
    return (
        make_rewrite_tactic(*LOG_RULE_NAMES, reason="Expand the logarithm", match_filter=_should_expand_logarithm)(
            derivation
        )
        if "prod" in derivation.op_names
        else derivation
    )


def _expand_bodies(derivation: Derivation) -> Derivation:
    """Expand the bodies of expectations and sums. Expand a sum over data only if it contains a defined variable, such
    as a mean, that will simplify the result.
    """
    summed_subterms = [subterm for _, node, _ in derivation.get_subterms("sum") for subterm in walk(node)]
    expands_sums = not any(is_op(subterm, "index") for subterm in summed_subterms) or any(
        map(derivation.context.find_definition, summed_subterms)
    )
    return expand_bodies(derivation, ("expect", "sum") if expands_sums else ("expect",))


def _require_assumed_moment(op_name: str, action: SearchAction) -> SearchAction:
    """Return `action` restricted to problems with an assumption about the moment operator `op_name`."""
    return lambda derivation: action(derivation) if _list_assumed_subterms(derivation, op_name) else iter(())


def _use_raw_moments(derivation: Derivation) -> Derivation:
    """Express variances and covariances by raw moments, if the assumptions state raw moments and no variance."""
    has_raw_moments = any(
        is_op(as_moment(mean).body, "pow", "mul") for mean in _list_assumed_subterms(derivation, "expect")
    )
    return (
        apply_variance_shortcut(derivation)
        if has_raw_moments and not _list_assumed_subterms(derivation, "var")
        else derivation
    )


def _can_split_operator(match: Match) -> bool:
    """Return whether `match` may split its operator. The parts of an explicit integral or series may diverge."""
    is_abstract = contains_op(match.original_subterm, "index", "call", "pdf", *PROBABILISTIC_OPS)
    return is_abstract or not contains_op(match.original_subterm, "integral", "infinity")


_split_sums = make_rewrite_tactic(*SPLITTING_RULE_NAMES, match_filter=_can_split_operator)


def _evaluate_arithmetic(derivation: Derivation) -> Derivation:
    """Evaluate a numeric expression; the numerator and the denominator first, if neither is a number yet."""
    expr = derivation.current_expr
    if (value := _find_rational_value(expr)) is None or expr == (result := _make_numeral(value, expr)):
        return derivation
    if is_op(expr, "div") and all(get_rational(subterm) is None for subterm in expr.args):
        numerator, denominator = (
            _make_numeral(_find_rational_value(subterm) or Fraction(), expr) for subterm in expr.args
        )
        derivation = derivation.apply_algebra(numerator / denominator, "Work out the numerator and the denominator")
    if is_op(result, "div") and _has_decimals(expr):
        derivation = add_decimal_note(derivation, prover.find_numeric_value(result))
    return derivation if derivation.current_expr == result else derivation.apply_algebra(result, "Arithmetic")


def _find_rational_value(expr: Expr) -> Fraction | None:
    if get_free_variables(expr) or contains_op(expr, *BINDER_OPS, *PROBABILISTIC_OPS):
        return None
    percent_free_expr = rewrite_bottom_up(
        expr, lambda node: get_operand(node) / 100 if is_op(node, "percent") else node
    )
    return get_rational(combine_fractions(simplify_expr(percent_free_expr)))


def _has_decimals(expr: Expr) -> bool:
    return any((isinstance(node, Num) and node.decimal_digit_count) or is_op(node, "percent") for node in walk(expr))


def _make_numeral(value: Fraction, source: Expr) -> Expr:
    """Return `value` as a decimal if `source` has decimals and at most 8 digits suffice, and
    otherwise as a fraction.
    """
    if _has_decimals(source):
        decimal_digit_count = next(
            (
                decimal_digit_count
                for decimal_digit_count in range(9)
                if (value * 10**decimal_digit_count).denominator == 1
            ),
            None,
        )
        if decimal_digit_count is not None:
            return -Num(-value, decimal_digit_count) if value < 0 else Num(value, decimal_digit_count)
    return make_number(value)


def evaluate_derivatives(derivation: Derivation) -> Derivation:
    if not derivation.op_names & {"deriv", "hessian", "prime"}:
        return derivation
    from symbayes.tactics import differentiation

    return differentiation.differentiate_expr(derivation)


def _derive_closed_form(derivation: Derivation) -> Derivation:
    if not derivation.op_names & {*PROBABILISTIC_OPS, "sum", "integral"}:
        return derivation
    from symbayes.tactics import closed_forms

    return closed_forms.derive_closed_form(derivation)


def _derive_posterior(derivation: Derivation) -> Derivation:
    """Recognize a posterior as a named distribution before Bayes' rule rewrites it as a quotient."""
    return (
        _derive_closed_form(derivation)
        if _list_assumed_subterms(derivation, "pdf") and is_op(derivation.current_expr, "prob")
        else derivation
    )


def _substitute_compound_moments(derivation: Derivation) -> Derivation:
    """Substitute an assumed `Var[X + Y]` before a rule splits it. Simple moments are substituted later, in one step."""
    return substitute_known_values(
        derivation,
        lambda subterm: is_op(subterm, *MOMENT_OPS) and not all(map(is_variable, as_moment(subterm).operands)),
    )


def _rewrite_sums_as_means(derivation: Derivation) -> Derivation:
    """Rewrite a sum as a multiple of its mean, if the expression already contains that mean."""
    current_subterms = set(walk(derivation.current_expr))
    return make_rewrite_tactic("sum-mean", match_filter=lambda match: match.bindings[Sym("m")] in current_subterms)(
        derivation
    )


def _unfold_needed_definitions(derivation: Derivation) -> Iterator[Derivation]:
    """Yield the unfoldings of definitions. After the first step, unfold only if the variable is a number or a defined
    variable occurs under a moment or a sum.
    """
    enclosed_subterms = [
        subterm for _, node, _ in derivation.get_subterms(*PROBABILISTIC_OPS, "sum") for subterm in walk(node)
    ]
    for extended_derivation in iter_unfoldings(derivation):
        removed_variables = [
            variable
            for variable in get_free_variables(derivation.current_expr)
            if variable not in get_free_variables(extended_derivation.current_expr)
        ]
        is_number = bool(removed_variables) and not any(
            get_free_variables(derivation.context.expand_definitions(variable)) for variable in removed_variables
        )
        if is_number or not derivation.steps or any(map(derivation.context.find_definition, enclosed_subterms)):
            yield extended_derivation


def _evaluate_defined_moments(derivation: Derivation) -> Derivation:
    """Evaluate the moment of a defined variable within a larger expression as a single step."""
    for position, subterm, scope in derivation.get_subterms(*MOMENT_OPS):
        if position and all(map(scope.context.find_definition, as_moment(subterm).operands)):
            subderivation = evaluate_derivation(derivation.focus_subterm(position))
            if not is_probabilistic(subderivation.current_expr):
                return derivation.lift_steps(subderivation, position).group_steps(
                    derivation, quote_expr(subderivation.claim)
                )
    return derivation


EVALUATION_PASSES: tuple[SearchAction, ...] = (
    make_action(evaluate_by_enumeration),
    make_action(_derive_posterior),
    make_action(_express_in_known_probabilities),
    make_action(_substitute_compound_moments),
    make_action(_evaluate_defined_moments),
    SEARCH_ACTIONS["correlation"],
    SEARCH_ACTIONS["variance-affine"],
    make_action(make_rewrite_tactic("variance-independent-sum", "variance-independent-series")),
    make_action(make_rewrite_tactic("variance-sum")),
    SEARCH_ACTIONS["bilinearity"],
    SEARCH_ACTIONS["covariance-self"],
    SEARCH_ACTIONS["covariance-independent"],
    SEARCH_ACTIONS["squared-deviations"],
    SEARCH_ACTIONS["linearity"],
    SEARCH_ACTIONS["tower"],
    SEARCH_ACTIONS["indicator"],
    make_action(make_rewrite_tactic("expect-independent", "expect-drop-condition")),
    make_action(_derive_closed_form),
    _require_assumed_moment("var", make_action(make_rewrite_tactic("second-moment"))),
    _require_assumed_moment("cov", make_action(make_rewrite_tactic("product-moment"))),
    make_action(_use_raw_moments),
    _require_assumed_moment("var", SEARCH_ACTIONS["quadratic-form"]),
    SEARCH_ACTIONS["given"],
    make_action(_expand_log_likelihood),
    make_action(_expand_bodies),
    SEARCH_ACTIONS["marginal"],
    make_action(make_rewrite_tactic("sum-constant", "sum-constant-from-zero")),
    make_action(make_rewrite_tactic("sum-delta", "sum-delta-alone")),
    make_action(
        sequence_tactics(_split_sums, move_constants_out_of_sums, reason="Split the sum, and take out what is constant")
    ),
    make_action(_split_sums),
    make_action(move_constants_out_of_sums),
    make_action(_rewrite_sums_as_means),
    _unfold_needed_definitions,
    make_action(
        make_rewrite_tactic("sum-integers", "sum-squares", "sum-cubes", "sum-geometric", "sum-geometric-from-one")
    ),
    make_action(make_rewrite_tactic("series-geometric")),
    make_action(_search_known_quantities),
    make_action(simplify_argument),
    make_action(make_rewrite_tactic("log-exp")),
    make_action(_evaluate_arithmetic),
    make_action(simplify_and_factor_expr),
)
"""The evaluation passes, tried in this order after every step until none applies."""


def evaluate_derivation(derivation: Derivation, extra_passes: Sequence[SearchAction] = ()) -> Derivation:
    """Evaluate the current expression, trying `extra_passes` before `EVALUATION_PASSES`.

    A derivative keeps the form that `evaluate_derivatives` returns.
    """
    derivation, start = evaluate_derivatives(derivation), derivation
    is_finished = derivation is not start and not derivation.get_subterms(*PROBABILISTIC_OPS, "integral")
    passes = (
        (make_action(_evaluate_arithmetic),)
        if is_finished
        else (*extra_passes, *EVALUATION_PASSES, make_action(evaluate_derivatives))
    )
    visited_keys = {derivation.scope.get_canonical_key(derivation.current_expr)}
    for _ in range(MAX_EVALUATION_ROUNDS):
        candidates = (
            extended_derivation for evaluation_pass in passes for extended_derivation in evaluation_pass(derivation)
        )
        extended_derivation = next(
            (
                candidate
                for candidate in candidates
                if candidate.scope.get_canonical_key(candidate.current_expr) not in visited_keys
            ),
            None,
        )
        if extended_derivation is None:
            break
        derivation = extended_derivation
        visited_keys.add(derivation.scope.get_canonical_key(derivation.current_expr))
    return derivation
