"""Select the differentiation rule that moves a derivative one level inward."""

from collections.abc import Iterable, Iterator

from symbayes.expr import (
    ONE,
    Expr,
    Op,
    Position,
    get_operands,
    get_rational,
    get_subterm,
    is_op,
    is_variable,
    mul,
    rewrite_bottom_up,
)
from symbayes.expr.arithmetic import build_product, get_factors, is_divisor
from symbayes.expr.views import as_derivative, as_power, as_quotient, get_operand
from symbayes.proof import BodyBinding, Derivation, InvalidStepError, LocalContext, get_rule
from symbayes.proof.kernel.instantiation import instantiate_pattern
from symbayes.proof.rules.calculus import (
    FUNCTION_DERIVATIVES,
    FUNDAMENTAL_THEOREM_RULE,
    UNINTERPRETED_CHAIN_RULE,
    is_standalone_scalar,
)
from symbayes.proof.rules.matrix_calculus import (
    DERIVATIVE_BY_ENTRY_RULE,
    DIFFERENTIAL_RULE,
    ENTRYWISE_DERIVATIVES,
    is_dot_product,
    is_euclidean,
)
from symbayes.proof.spelling import apply_source_notation
from symbayes.simplify.normalization import transpose_expr
from symbayes.tactics.rewriting import try_rewrite_subterm

RuleCandidate = tuple[str, dict[str, Expr | BodyBinding]]
"""A rule name and the values of its metavariables. The metavariables in `FUNCTION_METAVARIABLES` are functions of the
variable.
"""
FUNCTION_METAVARIABLES = "fguvFG"


def apply_first_derivative_rule(derivation: Derivation, position: Position) -> Derivation | None:
    """Apply one rule to the derivative at `position`, or return `None` if no rule applies.

    The body of the derivative must be neither a sum nor a defined variable.
    """
    node = get_subterm(derivation.current_expr, position)
    scope = derivation.scope.enter_subterm(derivation.current_expr, (*position, 0))
    body, variable = node.args
    if (normalized_body := _normalize_body(body, variable, scope)) != body:
        rewritten_derivation = try_rewrite_subterm(derivation, normalized_body, "Write it as a product", (*position, 0))
        return (
            None if rewritten_derivation is derivation else apply_first_derivative_rule(rewritten_derivation, position)
        )
    candidates: Iterable[RuleCandidate] = (
        [("hessian", {"f": body})] if is_op(node, "hessian") else _iter_candidates(body, variable, scope)
    )
    for rule_name, values in candidates:
        try:
            return apply_derivative_rule(derivation, rule_name, position, variable, values)
        except InvalidStepError:
            continue
    computed_rules = (
        ()
        if is_variable(body)
        else (UNINTERPRETED_CHAIN_RULE, FUNDAMENTAL_THEOREM_RULE, DIFFERENTIAL_RULE, DERIVATIVE_BY_ENTRY_RULE)
    )
    return next(
        filter(None, (derivation.try_apply_rule(computed_rule, position) for computed_rule in computed_rules)), None
    )


def apply_derivative_rule(
    derivation: Derivation, rule_name: str, position: Position, variable: Expr, values: dict[str, Expr | BodyBinding]
) -> Derivation:
    """Apply the rule `rule_name` at `position`, and give the resulting derivatives the spelling of the original
    derivative.
    """
    rule, node, scope = (
        get_rule(rule_name),
        get_subterm(derivation.current_expr, position),
        derivation.scope.enter_subterm(derivation.current_expr, position),
    )
    bodies = {
        metavariable: BodyBinding((variable,), value)
        for metavariable, value in values.items()
        if metavariable in FUNCTION_METAVARIABLES and isinstance(value, Expr)
    }
    bindings = rule.make_bindings(x=variable, **{**values, **bodies})

    def copy_spelling(subterm: Expr) -> Expr:
        if not is_op(subterm, "deriv") or as_derivative(subterm).variable != variable or not isinstance(node, Op):
            return subterm
        is_jacobian = not scope.is_scalar(variable) and not scope.is_scalar(as_derivative(subterm).body)
        return Op("deriv", subterm.args, "partial" if is_jacobian else node.spelling)

    result = apply_source_notation(
        rewrite_bottom_up(instantiate_pattern(rule.pattern.sides[1], bindings, scope), copy_spelling), scope
    )
    return derivation.apply_rule(rule, bindings, position, replacement=result)


def _normalize_body(body: Expr, variable: Expr, scope: LocalContext) -> Expr:
    """Rewrite inner products and Euclidean norms in `body` to the form that the rule patterns match."""
    match body:
        case Op("inner", (left, right)):
            return left.T * right
        case Op("pow", (Op("norm", (array, _)) as norm, exponent)) if is_euclidean(norm, scope):
            return Op("norm", (array,)) ** exponent if ONE in scope.shapes.get_shape(array) else body
        case Op("norm", (array, _)) if is_euclidean(body, scope):
            return Op("norm", (array,))
        case Op("mul", (row, *remaining_factors)) if is_dot_product(body, scope) and not is_op(row, "transpose"):
            if not scope.is_scalar(variable):
                return mul(transpose_expr(row, scope).T, *remaining_factors)
    return body


def _iter_candidates(body: Expr, variable: Expr, scope: LocalContext) -> Iterator[RuleCandidate]:
    is_gradient = not scope.is_scalar(variable) and scope.shapes.get_shape(variable)[1] == ONE
    if scope.has_arrays and is_standalone_scalar(variable, scope):
        yield from _iter_matrix_candidates(body, scope)
    if is_gradient:
        yield from _iter_gradient_candidates(body, variable, scope)
    if scope.is_scalar(body):
        yield from _iter_scalar_candidates(body, variable, scope)


def _iter_scalar_candidates(body: Expr, variable: Expr, scope: LocalContext) -> Iterator[RuleCandidate]:
    def depends_on_variable(subterm: Expr) -> bool:
        return scope.varies_with(subterm, variable)

    match body:
        case Op(op_name, (argument,)) if op_name in FUNCTION_DERIVATIVES:
            yield f"derivative-{op_name}", {"f": argument}
        case Op("pow", (base, exponent)) if not depends_on_variable(exponent):
            if not (is_op(base, "norm") and get_rational(exponent) == 2):
                yield "derivative-power", {"f": base, "c": exponent}
        case Op("pow", (base, exponent)):
            yield (
                ("derivative-tower", {"f": base, "g": exponent})
                if depends_on_variable(base)
                else ("derivative-exponent", {"c": base, "f": exponent})
            )
        case Op("root" | "log_base" as op_name, (argument, constant)):
            yield f"derivative-{op_name.replace('_', '-')}", {"f": argument, "c": constant}
        case Op("max", (first_operand, second_operand)):
            yield "derivative-max", {"f": first_operand, "g": second_operand}
        case Op("pdf"):
            yield "derivative-by-logarithm", {"f": body}
        case Op("prod", (index, factor, domain)):
            yield "derivative-prod", {"i": index, "S": domain, "f": BodyBinding((index, variable), factor)}
        case Op("mul" | "div"):
            runs = scope.partition_factors(get_factors(body))[0]
            numerator = [mul(*run) for run in runs if not is_divisor(run[0])]
            denominator = mul(*(as_quotient(run[0]).denominator for run in runs if is_divisor(run[0])))
            if not numerator:
                if is_op(denominator, "pow"):
                    yield (
                        "derivative-reciprocal-power",
                        {"f": as_power(denominator).base, "c": as_power(denominator).exponent},
                    )
                yield "derivative-reciprocal", {"f": denominator}
            elif denominator != ONE:
                yield "derivative-quotient", {"f": mul(*numerator), "g": denominator}
            elif len(numerator) > 1:
                yield "derivative-product", {"f": numerator[0], "g": mul(*numerator[1:])}


def _iter_matrix_candidates(body: Expr, scope: LocalContext) -> Iterator[RuleCandidate]:
    match body:
        case Op("det", (matrix,)):
            yield "derivative-det", {"F": matrix}
        case Op("pow", (Op("norm", (vector,)), exponent)) if get_rational(exponent) == 2:
            yield "derivative-norm-squared", {"u": vector}
        case Op("pow", (matrix, exponent)) if get_rational(exponent) == -1:
            yield "derivative-inverse", {"F": matrix}
        case Op("mul" | "div") if not scope.is_scalar(body) or is_dot_product(body, scope):
            first_factor, *remaining_factors = get_factors(body)
            if first_factor == remaining_factors[-1].T and scope.is_scalar(body):
                matrix_binding: dict[str, Expr | BodyBinding] = (
                    {"A": mul(*remaining_factors[:-1])} if remaining_factors[:-1] else {}
                )
                yield (
                    "derivative-symmetric" if matrix_binding else "derivative-square",
                    {"u": remaining_factors[-1], **matrix_binding},
                )
            yield "derivative-matrix-product", {"F": first_factor, "G": build_product(remaining_factors)}


def _iter_gradient_candidates(body: Expr, variable: Expr, scope: LocalContext) -> Iterator[RuleCandidate]:
    match body:
        case Op("pow", (Op("norm", (vector,)), exponent)) if get_rational(exponent) == 2:
            yield "gradient-norm-squared", {"u": vector}
        case Op("norm", (vector,)):
            yield "gradient-norm", {"u": vector}
        case Op(op_name, (vector,)) if op_name in (*ENTRYWISE_DERIVATIVES, "log", "softmax") and not scope.is_scalar(
            vector
        ):
            yield f"jacobian-{op_name}", {"u": vector}
        case Op("hadamard", (left, right)):
            yield "jacobian-hadamard", {"u": left, "v": right}
        case Op("mul") if is_dot_product(body, scope):
            yield from _iter_dot_product_candidates(get_operands(body, "mul"), variable, scope)
        case Op("mul" | "div") if not scope.is_scalar(body):
            runs, arrays = scope.partition_factors(get_factors(body))
            scalar, vector = build_product(factor for run in runs for factor in run), mul(*arrays)
            if runs:
                yield "jacobian-direction", {"f": scalar, "c": vector}
                yield "jacobian-scaled", {"f": scalar, "u": vector}


def _iter_dot_product_candidates(
    operands: tuple[Expr, ...], variable: Expr, scope: LocalContext
) -> Iterator[RuleCandidate]:
    row, *middle_factors, column = operands
    if not is_op(row, "transpose"):
        return
    left = get_operand(row)
    if middle_factors:
        yield "gradient-linear-map", {"c": left, "A": mul(*middle_factors), "u": column}
    else:
        yield "gradient-linear", {"c": left, "u": column}
    yield "gradient-linear-left", {"u": left, "c": mul(*middle_factors, column)}
    if not middle_factors:
        yield ("gradient-square", {"u": left}) if left == column else ("gradient-dot", {"u": left, "v": column})
    elif left == column:
        yield "gradient-symmetric", {"u": left, "A": mul(*middle_factors)}
        yield "gradient-quadratic", {"u": left, "A": mul(*middle_factors)}
    else:
        yield "gradient-bilinear", {"u": left, "A": mul(*middle_factors), "v": column}
