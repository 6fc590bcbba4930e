"""Matrix calculus. A gradient has the shape of its variable; a Jacobian has a row for each entry of the function."""

from symbayes import parsing
from symbayes.expr import ONE, Expr, Op, Sym, add, get_rational, is_op, make_op, mul, substitute
from symbayes.expr.arithmetic import build_product, get_factors, get_terms
from symbayes.expr.views import as_derivative, as_power
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import ComputedRule, Rule
from symbayes.proof.rules.calculus import D_DX_LATEX, FUNCTION_DERIVATIVES

_LATEX_MACROS = {
    "@D": r"\frac{\partial}{\partial \mathbf{x}}",
    "@Ju": r"\frac{\partial @u}{\partial \mathbf{x}}",
    "@Jv": r"\frac{\partial @v}{\partial \mathbf{x}}",
    "@Df": r"\frac{\partial f(\mathbf{x})}{\partial \mathbf{x}}",
    "@dF": r"\frac{\partial @F}{\partial x}",
    "@dG": r"\frac{\partial @G}{\partial x}",
    "@u": r"\mathbf{u}(\mathbf{x})",
    "@v": r"\mathbf{v}(\mathbf{x})",
    "@F": r"\mathbf{F}(x)",
    "@G": r"\mathbf{G}(x)",
    "@A": r"\mathbf{A}",
    "@X": r"\mathbf{X}",
    "@U": r"\mathbf{u}(x)",
    "@c": r"\mathbf{c}",
    "@x": r"\mathbf{x}",
}
"""Abbreviations for the LaTeX of the rules in this module."""

ENTRYWISE_DERIVATIVES = {
    "exp": (r"\exp(#)", r"\exp(#)"),
    "sin": (r"\sin(#)", r"\cos(#)"),
    "cos": (r"\cos(#)", r"-\sin(#)"),
    "tanh": (r"\tanh(#)", r"\mathbf{1} - \tanh(#) \odot \tanh(#)"),
    "sigmoid": (r"\sigma(#)", r"\sigma(#) \odot (\mathbf{1} - \sigma(#))"),
    "softplus": (r"\operatorname{softplus}(#)", r"\sigma(#)"),
}
"""Functions that act on each entry of an array `#`, with the array of their derivatives."""


def _expand_macros(text: str) -> str:
    for macro in sorted(_LATEX_MACROS, key=len, reverse=True):
        text = text.replace(macro, _LATEX_MACROS[macro])
    return text


def _make_rule(name: str, formula: str, reason: str, assumption: str = "") -> Rule:
    return Rule(name, _expand_macros(formula), reason, given=_expand_macros(assumption) or ())


def _differentiate_scalar_by_entry(expr: Expr, scope: LocalContext) -> Expr | None:
    match expr:
        case Op("deriv", (body, variable)) if scope.is_scalar(body) and (entry := scope.shapes.find_entry(variable)):
            array, indices = entry
            return make_op("entry", make_op("deriv", body, array, spelling="nabla"), *indices)
    return None


def _differentiate_linear_layer(expr: Expr, scope: LocalContext) -> Expr | None:
    if not (isinstance(expr, Op) and expr.name == "deriv" and scope.is_scalar(as_derivative(expr).body)):
        return None
    body, matrix = expr.args
    inner_scope = scope.enter_operand(expr, 0)
    for definition in inner_scope.context.definitions:
        varying_terms = [term for term in get_terms(definition.body) if inner_scope.varies_with(term, matrix)]
        if (
            definition.parameters
            or len(varying_terms) != 1
            or not is_op(varying_terms[0], "mul")
            or varying_terms[0].args[0] != matrix
        ):
            continue
        layer_gradient = make_op("deriv", body, definition.target, spelling=expr.spelling)
        right = mul(*varying_terms[0].args[1:])
        is_vector = scope.shapes.get_shape(right)[1] == ONE != scope.shapes.get_shape(right)[0]
        if (
            is_vector
            and not inner_scope.varies_with(right, matrix)
            and not inner_scope.enter_operand(layer_gradient, 0).varies_with(body, matrix)
        ):
            return layer_gradient * right.T
    return None


def _compute_gradient(expr: Expr, scope: LocalContext) -> Expr | None:
    """Return the gradient of a trace, determinant, squared norm or scalar-valued product of arrays, or `None`."""
    if (
        not is_op(expr, "deriv")
        or scope.is_scalar(as_derivative(expr).variable)
        or not scope.is_scalar(as_derivative(expr).body)
    ):
        return None
    body, variable = expr.args
    inner_scope = scope.enter_operand(expr, 0)
    match body:
        case Op("trace", (matrix,)):
            gradient_terms = _backpropagate_adjoint(matrix, make_op("identity"), variable, inner_scope)
        case Op("det", (matrix,)):
            gradient_terms = _backpropagate_adjoint(matrix, body * _build_inverse(matrix).T, variable, inner_scope)
        case Op("pow", (Op("norm", (array, *_)), exponent)) if get_rational(exponent) == 2:
            gradient_terms = (
                _backpropagate_adjoint(array, 2 * array, variable, inner_scope)
                if is_euclidean(as_power(body).base, scope)
                else None
            )
        case Op("mul", _) if is_dot_product(body, scope):
            gradient_terms = _backpropagate_adjoint(body, ONE, variable, inner_scope)
        case _:
            return None
    return None if gradient_terms is None else add(*gradient_terms)


def is_dot_product(expr: Expr, scope: LocalContext) -> bool:
    """Return whether `expr` is a single scalar-valued product of arrays, such as `x^T A y`."""
    scalar_groups, arrays = scope.partition_factors(get_factors(expr))
    return not arrays and len(scalar_groups) == 1 and len(scalar_groups[0]) > 1


def is_euclidean(norm: Expr, scope: LocalContext) -> bool:
    """Return whether the square of `norm` is the sum of the squared entries. The 2-norm of a matrix is not."""
    array, *order = norm.args
    return (
        not order
        or is_op(order[0], "frobenius")
        or (get_rational(order[0]) == 2 and ONE in scope.shapes.get_shape(array))
    )


def _backpropagate_adjoint(array: Expr, adjoint: Expr, variable: Expr, scope: LocalContext) -> list[Expr] | None:
    """Return the terms of the gradient of `tr(adjoint^T array)` with `adjoint` held fixed, or `None` if unsupported."""
    if not scope.varies_with(array, variable):
        return []
    if array == variable:
        return [adjoint]
    operand_adjoints: list[tuple[Expr, Expr]]
    match array:
        case Op("add", summands):
            operand_adjoints = [(expr, adjoint) for expr in summands]
        case Op("neg", (inner_array,)):
            operand_adjoints = [(inner_array, -adjoint)]
        case Op("transpose", (inner_array,)):
            operand_adjoints = [(inner_array, adjoint.T)]
        case Op("pow", (inner_array, exponent)) if get_rational(exponent) == -1 and not scope.is_scalar(inner_array):
            operand_adjoints = [(inner_array, -mul(array.T, adjoint, array.T))]
        case Op("pow", (inner_array, exponent)) if get_rational(exponent) in (2, 3, 4) and not scope.is_scalar(
            inner_array
        ):
            operand_adjoints = [(mul(*[inner_array] * int(get_rational(exponent) or 0)), adjoint)]
        case Op("hadamard", (left, right)):
            operand_adjoints = [
                (left, make_op("hadamard", adjoint, right)),
                (right, make_op("hadamard", adjoint, left)),
            ]
        case Op(name, (inner_array,)) if name in ENTRYWISE_DERIVATIVES and not scope.is_scalar(inner_array):
            operand_adjoints = [
                (inner_array, make_op("hadamard", adjoint, _build_entrywise_derivative(name, inner_array)))
            ]
        case Op("mul" | "div", _):
            scalar_groups, arrays = scope.partition_factors(get_factors(array))
            arrays = arrays or list(scalar_groups.pop())
            scalars = [factor for scalar_group in scalar_groups for factor in scalar_group]
            if any(scope.varies_with(factor, variable) for factor in scalars):
                return None
            transposed_factors = [factor.T for factor in arrays]
            operand_adjoints = [
                (
                    factor,
                    mul(
                        build_product(scalars),
                        *transposed_factors[:index][::-1],
                        adjoint,
                        *transposed_factors[:index:-1],
                    ),
                )
                for index, factor in enumerate(arrays)
            ]
        case _:
            body = scope.context.unfold_definition(array)
            return None if body is None else _backpropagate_adjoint(body, adjoint, variable, scope)
    gradient_terms = [
        _backpropagate_adjoint(operand, operand_adjoint, variable, scope)
        for operand, operand_adjoint in operand_adjoints
    ]
    return (
        None if None in gradient_terms else [term for operand_terms in gradient_terms for term in operand_terms or ()]
    )


def _build_entrywise_derivative(op_name: str, array: Expr) -> Expr:
    return substitute(
        parsing.parse(ENTRYWISE_DERIVATIVES[op_name][1].replace("#", r"\mathbf{u}")), {Sym("u", "bold"): array}
    )


def _build_inverse(matrix: Expr) -> Expr:
    return matrix ** (-ONE)


def _make_examples(*formulas: str, assumption: str = "") -> tuple[tuple[str, ...], ...]:
    return tuple(
        (_expand_macros(formula), *([_expand_macros(assumption)] if assumption else [])) for formula in formulas
    )


DERIVATIVE_BY_ENTRY_RULE = ComputedRule(
    "derivative-by-entry",
    _differentiate_scalar_by_entry,
    "A derivative by an entry is that entry of the gradient",
    _make_examples(r"\frac{\partial}{\partial x_i} \lVert @x \rVert^2 = (\nabla_{@x} \lVert @x \rVert^2)_i"),
)
LINEAR_LAYER_CHAIN_RULE = ComputedRule(
    "chain-rule-layer",
    _differentiate_linear_layer,
    "Chain rule through a linear layer",
    _make_examples(
        r"\nabla_{@X} \lVert @x \rVert^2 = (\nabla_{@x} \lVert @x \rVert^2) @c^\top", assumption="@x = @X @c"
    ),
)
DIFFERENTIAL_RULE = ComputedRule(
    "gradient-differential",
    _compute_gradient,
    "Read the gradient off the differential",
    _make_examples(
        r"\nabla_{@X} \operatorname{tr}(@A @X) = @A^\top",
        r"\nabla_{@X} \operatorname{tr}(@X^2) = 2 @X^\top",
        r"\nabla_{@X} \operatorname{tr}(@A (@X \odot @X)) = 2 @A^\top \odot @X",
        r"\nabla_{@X} \det @X = \det(@X) @X^{-\top}",
        r"\nabla_{@X} \lVert @A @X \rVert_F^2 = 2 @A^\top @A @X",
        r"\nabla_{@X} @c^\top @X^{-1} @x = -@X^{-\top} @c @x^\top @X^{-\top}",
        r"\nabla_{@X} @c^\top \exp(@X @x) = (@c \odot \exp(@X @x)) @x^\top",
    ),
)

RULES = (
    DERIVATIVE_BY_ENTRY_RULE,
    LINEAR_LAYER_CHAIN_RULE,
    DIFFERENTIAL_RULE,
    _make_rule("gradient-linear", r"@D (@c^\top @u) = (@Ju)^\top @c", "Gradient of a linear form"),
    _make_rule("gradient-linear-map", r"@D (@c^\top @A @u) = (@Ju)^\top @A^\top @c", "Gradient of a linear form"),
    _make_rule("gradient-linear-left", r"@D (@u^\top @c) = (@Ju)^\top @c", "Gradient of a linear form"),
    _make_rule("gradient-dot", r"@D (@u^\top @v) = (@Ju)^\top @v + (@Jv)^\top @u", "Product rule for a dot product"),
    _make_rule("gradient-square", r"@D (@u^\top @u) = 2 (@Ju)^\top @u", "Gradient of a sum of squares"),
    _make_rule(
        "gradient-quadratic", r"@D (@u^\top @A @u) = (@Ju)^\top (@A + @A^\top) @u", "Gradient of a quadratic form"
    ),
    _make_rule(
        "gradient-symmetric",
        r"@D (@u^\top @A @u) = 2 (@Ju)^\top @A @u",
        "Gradient of a quadratic form whose matrix is symmetric",
        assumption=r"@A^\top = @A",
    ),
    _make_rule(
        "gradient-bilinear",
        r"@D (@u^\top @A @v) = (@Ju)^\top @A @v + (@Jv)^\top @A^\top @u",
        "Product rule for a bilinear form",
    ),
    _make_rule("gradient-norm-squared", r"@D \lVert @u \rVert^2 = 2 (@Ju)^\top @u", "Gradient of a squared norm"),
    _make_rule(
        "gradient-norm", r"@D \lVert @u \rVert = \frac{1}{\lVert @u \rVert} (@Ju)^\top @u", "Gradient of a norm"
    ),
    _make_rule("jacobian-scaled", r"@D (f(@x) @u) = f(@x) @Ju + @u (@Df)^\top", "Product rule"),
    _make_rule("jacobian-direction", r"@D (f(@x) @c) = @c (@Df)^\top", "Jacobian of a multiple of a fixed vector"),
    _make_rule(
        "jacobian-hadamard",
        r"@D (@u \odot @v) = \operatorname{diag}(@v) @Ju + \operatorname{diag}(@u) @Jv",
        "Product rule, entry by entry",
    ),
    _make_rule(
        "jacobian-softmax",
        r"@D \operatorname{softmax}(@u) = (\operatorname{diag}(\operatorname{softmax}(@u))"
        r" - \operatorname{softmax}(@u) \operatorname{softmax}(@u)^\top) @Ju",
        "Jacobian of the softmax",
    ),
    _make_rule("jacobian-log", r"@D \log(@u) = \operatorname{diag}(@u)^{-1} @Ju", "The logarithm acts entry by entry"),
    *(
        _make_rule(
            f"jacobian-{name}",
            rf"@D {value} = \operatorname{{diag}}({derivative}) @Ju".replace("#", "@u"),
            f"The Jacobian of {FUNCTION_DERIVATIVES[name][0]}, which acts entry by entry, is diagonal",
        )
        for name, (value, derivative) in ENTRYWISE_DERIVATIVES.items()
    ),
    _make_rule("hessian", r"\nabla^2_{@x} f(@x) = @D (@Df)", "The Hessian is the Jacobian of the gradient"),
    Rule(
        "derivative-matrix-product",
        _expand_macros(rf"{D_DX_LATEX} (@F @G) = \left(@dF\right) @G + @F @dG"),
        "Product rule, keeping the order of the factors",
        any_shape="F G",
    ),
    _make_rule(
        "derivative-inverse",
        rf"{D_DX_LATEX} @F^{{-1}} = -@F^{{-1}} \left(@dF\right) @F^{{-1}}",
        "Derivative of an inverse",
    ),
    Rule(
        "derivative-det",
        _expand_macros(rf"{D_DX_LATEX} \det(@F) = \det(@F) \operatorname{{tr}}(@F^{{-1}} @dF)"),
        "Jacobi's formula",
        defined=_expand_macros(r"@F \text{ is invertible}"),
    ),
    _make_rule(
        "derivative-square",
        rf"{D_DX_LATEX} (@U^\top @U) = 2 @U^\top \frac{{\partial @U}}{{\partial x}}",
        "Derivative of a sum of squares",
    ),
    _make_rule(
        "derivative-symmetric",
        rf"{D_DX_LATEX} (@U^\top @A @U) = 2 @U^\top @A \frac{{\partial @U}}{{\partial x}}",
        "Derivative of a quadratic form whose matrix is symmetric",
        assumption=r"@A^\top = @A",
    ),
    _make_rule(
        "derivative-norm-squared",
        rf"{D_DX_LATEX} \lVert @U \rVert^2 = 2 @U^\top \frac{{\partial @U}}{{\partial x}}",
        "Derivative of a squared norm",
    ),
)
