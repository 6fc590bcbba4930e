"""Instantiate a rule: check that the bindings of its pattern variables are valid, and substitute them."""

from symbayes.analysis import SCALAR_SHAPE
from symbayes.expr import (
    DISTRIBUTION_OPS,
    EMPTY_CONJUNCTION,
    ONE,
    ZERO,
    Expr,
    Op,
    Sym,
    contains_op,
    get_base_symbol,
    get_operands,
    get_symbols,
    is_op,
    is_variable,
    make_entry,
    substitute,
    walk,
)
from symbayes.expr.arithmetic import get_factors, is_divisor, remove_node_redundancy
from symbayes.expr.views import as_binary, as_quotient
from symbayes.proof.conditions.definedness import filter_open_conditions
from symbayes.proof.conditions.measures import is_operator_consistent
from symbayes.proof.kernel.ac_equality import DEFAULT_MEASURES
from symbayes.proof.kernel.errors import InvalidStepError
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import SHARED_CONDITIONS, SHARED_SUBSCRIPT, Bindings, BodyBinding, Rule
from symbayes.proof.spelling import apply_source_notation


def instantiate_pattern(pattern: Expr, bindings: Bindings, scope: LocalContext) -> Expr:
    """Return `pattern` with each variable replaced by its value in `bindings`."""
    if isinstance(pattern, Sym):
        value = bindings.get(pattern, EMPTY_CONJUNCTION if pattern in (SHARED_CONDITIONS, SHARED_SUBSCRIPT) else None)
        if not isinstance(value, Expr):
            raise InvalidStepError("the pattern variable {} is unbound", pattern)
        return value
    if not isinstance(pattern, Op) or not pattern.args:
        return pattern
    first_operand = pattern.args[0]
    if pattern.name in ("index", "call") and isinstance(first_operand, Sym):
        arguments = tuple(instantiate_pattern(arg, bindings, scope) for arg in pattern.args[1:])
        if isinstance(body := bindings.get(first_operand), BodyBinding):
            return _apply_body(body, arguments, scope)
        if first_operand not in bindings and first_operand.bold in bindings:
            return make_entry(instantiate_pattern(first_operand.bold, bindings, scope), *arguments)
    return remove_node_redundancy(
        pattern.with_args(tuple(instantiate_pattern(arg, bindings, scope) for arg in pattern.args))
    )


def _apply_body(body: BodyBinding, arguments: tuple[Expr, ...], scope: LocalContext) -> Expr:
    replacements = {
        parameter: argument
        for parameter, argument in zip(body.parameters, arguments, strict=True)
        if parameter != argument
    }
    if not scope.is_explicit_in(body.expr, *replacements):
        raise InvalidStepError("{} depends on its variable through a definition or an entry", body.expr)
    return substitute(body.expr, replacements)


def erase_parameters(value: Expr | BodyBinding) -> Expr:
    """Return `value` with its parameters replaced by 1, which leaves only its other dependencies."""
    return substitute(value.expr, dict.fromkeys(value.parameters, ONE)) if isinstance(value, BodyBinding) else value


def find_instantiation_error(rule: Rule, bindings: Bindings, scope: LocalContext) -> str:
    """Return why `bindings` are invalid for `rule`, or an empty string. Side conditions are not checked."""
    pattern = rule.pattern
    unbound_variables = (
        name for name in get_symbols(pattern.statement) if name not in bindings and name.bold not in bindings
    )
    if unbound_variable := next(unbound_variables, None):
        return f"the pattern variable {unbound_variable} is unbound"
    for variable, value in bindings.items():
        if not has_valid_sort(rule, variable, value, bindings, scope):
            return (
                f"the pattern variable {variable} cannot match"
                f" {value.expr if isinstance(value, BodyBinding) else value}"
            )
    for variable, binder_variable in (pair for side in pattern.binder_scopes for pair in side):
        if variable in bindings and is_captured(rule, binder_variable, variable, bindings, scope):
            captured_variable = instantiate_pattern(binder_variable, bindings, scope)
            return f"the pattern variable {variable} may not depend on {captured_variable}"
    for name, bound_variable in pattern.marginal_binders:
        if not is_operator_consistent(
            name, instantiated_variable := instantiate_pattern(bound_variable, bindings, scope), scope
        ):
            return f"the rule's {name} cannot range over the values of {instantiated_variable}"
    return "" if rule.guard is None or rule.guard(bindings, scope) else "its guard rejects these values"


def is_captured(rule: Rule, binder_variable: Expr, variable: Sym, bindings: Bindings, scope: LocalContext) -> bool:
    """Return whether the value of `variable` depends on `binder_variable` other than through its parameters."""
    bound_variable, value = instantiate_pattern(binder_variable, bindings, scope), bindings[variable]
    if (
        isinstance(value, BodyBinding)
        and bound_variable in value.parameters
        and _has_argument(rule, variable, binder_variable)
    ):
        return False
    return (scope.depends_on if binder_variable in rule.pattern.bound_variables else scope.varies_with)(
        erase_parameters(value), bound_variable
    )


def _has_argument(rule: Rule, variable: Sym, argument: Expr) -> bool:
    uses = (
        node
        for node in walk(rule.pattern.statement)
        if is_op(node, "index", "call") and get_base_symbol(node) == variable
    )
    return any(argument in use.args[1:] for use in uses)


def has_valid_sort(
    rule: Rule, variable: Sym, value: Expr | BodyBinding, bindings: Bindings, scope: LocalContext
) -> bool:
    """Return whether `value` has the sort of `variable`: measure, event, constant, scalar, vector or matrix."""
    pattern = rule.pattern
    expr = value.expr if isinstance(value, BodyBinding) else value
    if variable in pattern.measures:
        return pattern.allows_any_measure or expr in DEFAULT_MEASURES
    if variable in pattern.bound_variables and not all(map(is_variable, get_operands(expr, "tuple"))):
        return False
    if is_op(expr, "row", *DISTRIBUTION_OPS) or (variable in pattern.list_members and is_op(expr, "and")):
        return False
    if variable in pattern.count_variables and not _is_count(expr, scope):
        return False
    if variable in pattern.events and variable not in pattern.bound_variables and not scope.is_event(expr):
        return False
    if variable in pattern.random_variables - pattern.value_variables and not all(
        map(scope.is_random_variable, get_operands(expr, "and"))
    ):
        return False
    if variable in pattern.constants:
        conditions, subscript = (
            instantiate_pattern(subterm, bindings, scope) for subterm in (SHARED_CONDITIONS, SHARED_SUBSCRIPT)
        )
        if scope.is_random(erase_parameters(value), get_operands(conditions, "and"), subscript):
            return False
    if variable not in pattern.value_variables or variable.base_name in rule.any_shape.split():
        return True
    if not variable.is_bold:
        return scope.is_scalar(expr)
    shape = scope.shapes.get_shape(expr) if scope.has_arrays else SCALAR_SHAPE
    return shape != SCALAR_SHAPE and (variable.is_capital or shape[1] == ONE)


def _is_count(upper_bound: Expr, scope: LocalContext) -> bool:
    is_finite = not contains_op(upper_bound, "infinity")
    is_size = upper_bound in scope.shapes.sizes and upper_bound not in scope.bound_variables
    return is_finite and (is_size or scope.entails(Op("in", (upper_bound, Op("naturals")))))


def get_open_conditions(rule: Rule, bindings: Bindings, scope: LocalContext) -> list[Expr]:
    """Return the definedness conditions of `rule` that are not entailed. Raise `InvalidStepError` if one is false."""
    conditions = (
        apply_source_notation(instantiate_pattern(subterm, bindings, scope), scope)
        for subterm in rule.pattern.definedness_conditions
    )
    return filter_open_conditions(
        [subterm for condition in conditions for subterm in _split_positivity(condition)], scope
    )


def _split_positivity(condition: Expr) -> list[Expr]:
    """Split the positivity of a product or quotient of probabilities into the positivity of each."""
    if not is_op(condition, "gt") or as_binary(condition).right != ZERO:
        return [condition]
    factors = [
        as_quotient(factor).denominator if is_divisor(factor) else factor
        for factor in get_factors(as_binary(condition).left)
    ]
    return (
        [Op("gt", (factor, ZERO)) for factor in factors]
        if factors and all(is_op(factor, "prob") for factor in factors)
        else [condition]
    )
