"""The conditions under which an expression is defined, and how a condition on a subterm is lifted to the root."""

from collections.abc import Iterator, Sequence

from symbayes.analysis import is_probabilistic
from symbayes.distributions import find_distribution
from symbayes.expr import (
    BINDER_OPS,
    EMPTY_CONJUNCTION,
    MOMENT_OPS,
    ONE,
    ZERO,
    Expr,
    Num,
    Op,
    Position,
    add,
    contains_op,
    get_bound_variables,
    get_free_variables,
    get_operands,
    get_rational,
    get_subterm,
    is_op,
    is_rewritable,
    make_op,
    substitute,
    walk,
)
from symbayes.expr.arithmetic import get_factors, get_terms
from symbayes.expr.views import as_binary, as_moment, as_power, as_probability, get_operand
from symbayes.proof.conditions.distributions import find_scalar_distribution
from symbayes.proof.conditions.enumeration import FiniteEnumerator
from symbayes.proof.conditions.ranges import ValueRange, find_binder_range, find_root
from symbayes.proof.kernel.ac_equality import DEFAULT_MEASURES
from symbayes.proof.kernel.errors import InvalidStepError
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.positions import iter_subterms
from symbayes.simplify.checked import simplify_expr_checked

type _LocatedCondition = tuple[Expr, Position]


def find_new_conditions(original_expr: Expr, new_expr: Expr, scope: LocalContext) -> list[Expr]:
    """Return the conditions for `new_expr` to be defined, beyond the assumptions and the conditions for
    `original_expr`.

    Raise `InvalidStepError` if one of the new conditions is false.
    """
    required_conditions = list(_iter_conditions(new_expr, scope))
    if not required_conditions:
        return []
    logarithms = (node for node in walk(original_expr) if is_op(node, "log") and scope.is_scalar(node))
    conditions = (
        *(expr for expr, _ in _iter_conditions(original_expr, scope)),
        *(make_op("gt", get_operand(expr), ZERO) for expr in logarithms),
    )
    existing_keys = {
        scope.get_canonical_key(expr) for condition in conditions for expr in _iter_consequences(condition, scope)
    }
    new_conditions = (
        located_condition
        for located_condition in required_conditions
        if scope.get_canonical_key(located_condition[0]) not in existing_keys
    )
    return list(
        dict.fromkeys(
            lifted_condition
            for located_condition in new_conditions
            for lifted_condition in _lift_condition_to_root(new_expr, *located_condition, scope)
        )
    )


def check_definedness(expr: Expr, scope: LocalContext) -> None:
    """Raise `InvalidStepError` if `expr` is undefined under the assumptions of `scope`."""
    for condition, position in (*_iter_conditions(expr, scope), *_iter_conditioning_events(expr, scope)):
        try:
            _lift_condition_to_root(expr, condition, position, scope)
        except InvalidStepError as error:
            raise InvalidStepError("{} is undefined: {}", expr, error) from None


def filter_open_conditions(conditions: Sequence[Expr], scope: LocalContext) -> list[Expr]:
    """Return the `conditions` that the assumptions do not entail. Raise `InvalidStepError` if they contradict one."""
    open_conditions = [
        candidate for candidate in conditions if not (scope.entails(candidate) or _holds_termwise(candidate, scope))
    ]
    for condition in open_conditions:
        if scope.entails_negation(condition):
            scope.root.false_conditions[condition] = None
            raise InvalidStepError("it needs {}, which is false under the assumptions", condition)
    return open_conditions


def _holds_termwise(condition: Expr, scope: LocalContext) -> bool:
    """Return whether `condition`, such as `b + n - sum_i x_i > 0`, follows once `n` is moved inside the sum."""
    match condition:
        case Op("gt", (left, Num(0))):
            summands = get_terms(left)
        case _:
            return False
    for summand in summands:
        match get_operand(summand) if is_op(summand, "neg") else summand:
            case Op("sum", (_, body, Op("range", (Num(1), term_count)))) as summation:
                multiples = [term for term in summands if term_count in get_factors(term)]
                inner_terms = add(-body if is_op(summand, "neg") else body, *(term / term_count for term in multiples))
                outer_terms = add(*(term for term in summands if term is not summand and term not in multiples))
                is_nonnegative = scope.enter_operand(summation, 1).entails(make_op("ge", inner_terms, ZERO))
                return is_nonnegative and scope.entails(make_op("gt", outer_terms, ZERO))
    return False


def lift_condition(condition: Expr, node: Expr, operand_index: int, scope: LocalContext) -> list[Expr]:
    """Return the conditions on `node` that make `condition` hold in the operand at `operand_index`.

    Raise `InvalidStepError` if `condition` fails at a value that a bound or random variable takes.
    """
    if is_op(node, *MOMENT_OPS):
        return _lift_condition_over_distribution(condition, node, scope)
    if (
        not is_op(node, *BINDER_OPS)
        or operand_index != 1
        or set(get_bound_variables(node)).isdisjoint(get_free_variables(condition))
    ):
        return [condition]
    variable, _, domain, *restrictions = node.args
    if is_op(node, "at"):
        return filter_open_conditions([substitute(condition, {variable: domain})], scope)
    # Both operators are limits, so the body need not be defined at the point itself.
    if is_op(node, "between", "limit"):
        return []
    value_range = None if restrictions else find_binder_range(node, scope)
    open_conditions = _reduce_condition_over_range(condition, value_range, scope) if value_range else [condition]
    if not is_op(domain, "range", "set", "interval"):
        return open_conditions
    membership = make_op("in", variable, domain)
    return [
        Op("for", (*get_operands(residual_condition, "for"), membership))
        if variable in get_free_variables(residual_condition)
        else residual_condition
        for residual_condition in open_conditions
    ]


def _lift_condition_over_distribution(condition: Expr, moment: Expr, scope: LocalContext) -> list[Expr]:
    variables = scope.get_random_variables(condition)
    if as_moment(moment).conditions != EMPTY_CONJUNCTION or as_moment(moment).subscript != EMPTY_CONJUNCTION:
        return [condition]
    if enumerator := FiniteEnumerator.from_expr(condition, scope.context):
        if (probability := (enumerator.compute_distribution() or {}).get(False)) is None:
            return []
        if scope.entails(make_op("gt", probability, ZERO)):
            raise InvalidStepError("it needs {}, which is false with probability {}", condition, probability)
    if len(variables) != 1 or not (marginal_distribution := find_scalar_distribution(variables[0], scope)):
        return [condition]
    value_range = ValueRange(
        variables[0], marginal_distribution.lower, marginal_distribution.upper, marginal_distribution.is_discrete
    )
    return _reduce_condition_over_range(condition, value_range, scope)


def _reduce_condition_over_range(condition: Expr, value_range: ValueRange, scope: LocalContext) -> list[Expr]:
    """Return the conditions for `condition` to hold over `value_range`, except at isolated points of a continuous
    range.
    """
    if not is_op(condition, "ne", "gt", "ge") or is_probabilistic(condition):
        return [condition]
    if not value_range.is_discrete:
        if is_op(condition, "ne"):
            difference = as_binary(condition).left - as_binary(condition).right
            is_isolated = get_free_variables(difference) == [value_range.variable] or find_root(
                difference, value_range.variable, scope
            )
            return [] if is_isolated else [condition]
        condition = Op("ge", condition.args)
        if value_range.assume_membership(scope).entails(condition):
            return []
    if (point := value_range.find_counterexample(condition, scope)) is not None:
        raise InvalidStepError(
            "it needs {}, which is false at {}", condition, value_range.variable.equals(simplify_expr_checked(point))
        )
    return [condition]


def _lift_condition_to_root(root: Expr, condition: Expr, position: Position, scope: LocalContext) -> list[Expr]:
    conditions = filter_open_conditions([condition], scope.enter_subterm(root, position))
    for depth in reversed(range(len(position)) if conditions else ()):
        node, outer_scope = get_subterm(root, position[:depth]), scope.enter_subterm(root, position[:depth])
        conditions = [
            lifted_condition
            for inner_condition in conditions
            for lifted_condition in lift_condition(inner_condition, node, position[depth], outer_scope)
        ]
        if is_op(node, "deriv", "hessian"):  # The assumptions about the point itself apply only outside.
            conditions = filter_open_conditions(conditions, outer_scope)
    return conditions


def _iter_conditions(
    node: Expr, scope: LocalContext, position: Position = (), *, has_cofactor: bool = False
) -> Iterator[_LocatedCondition]:
    """Yield each definedness condition of `node`, with the position of its subterm.

    With `has_cofactor`, the argument of a logarithm may be 0, as in `0 log 0`.
    """
    if not node.args or is_op(node, "cases", "indicator"):
        return
    if is_op(node, "mul") and any(is_op(factor, "indicator") for factor in node.args):
        return
    yield from ((condition, position) for condition in _iter_node_conditions(node, scope, has_cofactor=has_cofactor))
    is_product = is_op(node, "mul") and sum(get_rational(factor) is None for factor in node.args) > 1
    for operand_index, child in enumerate(node.args):
        if is_rewritable(node, operand_index):
            yield from _iter_conditions(child, scope, (*position, operand_index), has_cofactor=is_product)


def _iter_node_conditions(node: Expr, scope: LocalContext, *, has_cofactor: bool) -> Iterator[Expr]:
    match node:
        case Op("div", (_, denominator)):
            yield from _iter_nonzero_conditions(denominator, scope)
        case Op("pow", (base, exponent)):
            power = get_rational(simplify_expr_checked(exponent) if is_op(exponent, "add") else exponent)
            if is_op(exponent, "neg") or (power is not None and power < 0):
                yield from _iter_nonzero_conditions(base, scope)
            if power is not None and power % 1 and scope.is_scalar(base):
                yield make_op("ge", base, ZERO)
        case Op("log" | "sqrt", (argument,)) if scope.is_scalar(argument) and not is_probabilistic(argument):
            if not get_rational(argument) or is_op(argument, "neg"):
                yield make_op("gt" if is_op(node, "log") and not has_cofactor else "ge", argument, ZERO)
        case Op("arcsin" | "arccos", (argument,)):
            yield make_op("ge", ONE - argument**2, ZERO)
        case Op("artanh", (argument,)):
            yield make_op("gt", ONE - argument**2, ZERO)
        case Op("logit", (argument,)):
            yield from (make_op("gt", argument, ZERO), make_op("lt", argument, ONE))
        case Op("log_base", (argument, base)) if not is_probabilistic(argument):
            yield from (
                make_op("ge" if has_cofactor else "gt", argument, ZERO),
                make_op("gt", base, ZERO),
                make_op("ne", base, ONE),
            )
        case Op("pdf", (_, distribution_expr)) if named_distribution := find_distribution(
            distribution_expr, scope.shapes
        ):
            yield from (condition for condition in named_distribution.requirements if is_op(condition, "gt"))


def _iter_nonzero_conditions(expr: Expr, scope: LocalContext) -> Iterator[Expr]:
    """Yield one condition for each factor of `expr` that could be 0, without its exponent."""
    if not scope.is_scalar(expr):
        yield make_op("invertible", expr)
        return
    factors = get_factors(expr)
    for factor in factors if all(map(scope.is_scalar, factors)) else [expr]:
        base = as_power(factor).base if is_op(factor, "pow") else factor
        base = get_operand(base) if is_op(base, "abs") else base
        if is_op(base, "sqrt"):
            yield make_op("gt", get_operand(base), ZERO)
        elif is_op(base, "det"):
            yield make_op("invertible", get_operand(base))
        elif not get_rational(base) and not is_op(base, "pi", "e"):
            yield make_op("gt" if is_op(base, "prob") else "ne", base, ZERO)


def _iter_consequences(condition: Expr, scope: LocalContext) -> Iterator[Expr]:
    """Yield `condition` and the conditions that follow from it by their form alone."""
    yield condition
    if is_op(condition, "gt"):
        yield Op("ge", condition.args)
        yield from _iter_nonzero_conditions(as_binary(condition).left, scope)


def _iter_conditioning_events(expr: Expr, scope: LocalContext) -> Iterator[_LocatedCondition]:
    """Yield, for each conditioning event in `expr`, the condition that its probability is positive.

    `X = x` is exempt, since it may denote a density.
    """
    for position, node, _ in iter_subterms(expr, scope):
        if not is_op(node, "prob", *MOMENT_OPS):
            continue
        event = as_probability(node).conditions if is_op(node, "prob") else as_moment(node).conditions
        if event.args and scope.is_event(event) and not contains_op(event, "eq"):
            yield make_op("gt", make_op("prob", DEFAULT_MEASURES[0], event, EMPTY_CONJUNCTION), ZERO), position
