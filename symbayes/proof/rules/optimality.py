"""Rules that rewrite "x is an optimum" to equations, and rules that solve those equations.

An argmin ranges over the values that the assumptions allow.
"""

from collections.abc import Callable, Iterator
from functools import partial

from symbayes import prover
from symbayes.analysis import Context
from symbayes.expr import (
    ONE,
    ZERO,
    Expr,
    Num,
    Op,
    Sym,
    add,
    get_base_symbol,
    get_free_symbols,
    get_free_variables,
    get_operands,
    get_symbols,
    is_op,
    make_entry,
    make_fresh_symbol,
    make_op,
    replace_subterm,
    substitute,
)
from symbayes.expr.arithmetic import remove_redundancy
from symbayes.expr.views import as_binary, as_binder, as_indexed
from symbayes.proof.conditions.convexity import Curvature, compute_curvature, has_open_domain, is_smooth
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import Bindings, BodyBinding, ComputedRule, Rule
from symbayes.proof.rules.calculus import D_DX_LATEX, DF_DX_LATEX

CURVATURE_BY_OPTIMUM_OP = {"argmin": Curvature.CONVEX, "argmax": Curvature.CONCAVE}
OBJECTIVE_POSITION = (1, 1)
"""The position of the objective in the claim that a point is optimal."""
_MULTIPLIER_BASE_NAMES = "λμνηκρτ"


def _build_stationarity_equations(claim: Expr, scope: LocalContext, *, requires_convexity: bool) -> Expr | None:
    """Return the equations of a stationary point, with a Lagrange multiplier for each constraint, or `None`."""
    if not (
        is_op(claim, "in")
        and isinstance(optimum := as_binary(claim).right, Op)
        and optimum.name in CURVATURE_BY_OPTIMUM_OP
    ):
        return None
    variable, objective, domain, *_ = optimum.args
    constraints = get_constraints(optimum)
    if (
        as_binary(claim).left != variable
        or not is_op(domain, "whole")
        or not all(is_op(operand, "eq") for operand in constraints)
    ):
        return None
    differences = list(map(_get_difference, constraints))
    if not all(
        scope.shapes.get_shape(difference)[1] == ONE and _is_separable(difference, variable, scope)
        for difference in differences
    ):
        return None
    if not all(
        is_regular(operand, variable, scope, requires_convexity=requires_convexity)
        for operand in (objective, *differences)
    ):
        return None
    is_linear = all(compute_curvature(difference, variable, scope) is Curvature.AFFINE for difference in differences)
    if requires_convexity and not (
        is_linear and CURVATURE_BY_OPTIMUM_OP[optimum.name] in compute_curvature(objective, variable, scope)
    ):
        return None
    if not is_linear and not (len(differences) == 1 and _is_quadratic_level_set(constraints[0], variable, scope)):
        return None
    lagrangian = build_lagrangian(optimum, scope)
    equations = [
        make_op("eq", _build_derivative(lagrangian, component, scope), ZERO)
        for component in get_operands(variable, "tuple")
    ]
    return Op("all", (*equations, *constraints)) if len(equations) + len(constraints) > 1 else equations[0]


def _build_derivative(body: Expr, variable: Expr, scope: LocalContext) -> Expr:
    """Return the derivative that must be 0. For a symmetric matrix, that is the symmetric part of the gradient."""
    if scope.is_scalar(variable):
        return make_op("deriv", body, variable, spelling="partial")
    gradient = make_op("deriv", body, variable, spelling="nabla")
    rows, columns = scope.shapes.get_shape(variable)
    return gradient + gradient.T if rows == columns and scope.entails(make_op("symmetric", variable)) else gradient


def _get_free_indices(expr: Expr) -> list[Expr]:
    """Return the free indices of `expr`. An indexed constraint denotes one constraint for each of their values."""
    variables = get_free_variables(expr)
    return list(
        dict.fromkeys(index for symbol in variables for index in as_indexed(symbol).indices if index in variables)
    )


def _is_separable(difference: Expr, variable: Expr, scope: LocalContext) -> bool:
    """Return whether only one instance of the indexed constraint involves `variable`, as for a row and its entry."""
    members = [
        symbol
        for symbol in get_free_variables(scope.context.expand_definitions(difference))
        if scope.varies_with(symbol, variable)
    ]
    return all(
        is_op(variable, "index")
        and index in variable.args
        and member.args[variable.args.index(index) :][:1] == (index,)
        for index in _get_free_indices(difference)
        for member in members
    )


def _is_quadratic_level_set(constraint: Expr, variable: Expr, scope: LocalContext) -> bool:
    """Return whether `constraint` sets a quadratic form to a positive constant, where its gradient cannot be 0."""
    form, constant = constraint.args
    scaled_form = substitute(
        scope.context.expand_definitions(form),
        {component: 2 * component for component in get_operands(variable, "tuple")},
    )
    is_positive = not scope.varies_with(constant, variable) and scope.entails(make_op("gt", constant, ZERO))
    return is_positive and prover.are_equal(scaled_form, 4 * scope.context.expand_definitions(form), scope.context)


def get_constraints(optimum: Expr) -> list[Expr]:
    return [operand for condition in as_binder(optimum).conditions for operand in get_operands(condition, "and")]


def _get_difference(constraint: Expr) -> Expr:
    left, right = constraint.args
    return left if right == ZERO else left - right


def build_lagrangian(optimum: Expr, scope: LocalContext) -> Expr:
    """Return the objective of `optimum` minus a fresh multiplier times each constraint.

    A vector constraint has a vector multiplier.
    """
    used_symbols = {symbol.unbolded for symbol in scope.get_used_symbols(optimum)}
    penalties: list[Expr] = []
    for difference in map(_get_difference, get_constraints(optimum)):
        used_symbols.add(
            symbol := make_fresh_symbol(Sym(_MULTIPLIER_BASE_NAMES[0]), used_symbols, _MULTIPLIER_BASE_NAMES)
        )
        multiplier: Expr = symbol if scope.is_scalar(difference) else symbol.bold
        multiplier = multiplier[tuple(indices)] if (indices := _get_free_indices(difference)) else multiplier
        penalties.append(-((multiplier if scope.is_scalar(difference) else multiplier.T) * difference))
    return add(as_binder(optimum).body, *penalties)


def is_regular(objective: Expr, variable: Expr, scope: LocalContext, *, requires_convexity: bool) -> bool:
    """Return whether `objective` is smooth on an open domain, which must also be convex if
    `requires_convexity` is set.
    """
    is_open = has_open_domain(variable, scope, requires_convexity=requires_convexity)
    return is_open and is_smooth(objective, variable, scope, requires_entire_domain=requires_convexity)


def get_multipliers(optimum: Expr, scope: LocalContext) -> list[Expr]:
    return [
        symbol
        for symbol in get_free_variables(build_lagrangian(optimum, scope))
        if get_base_symbol(symbol) not in get_symbols(optimum)
    ]


def _has_convex_domain(bindings: Bindings, scope: LocalContext) -> bool:
    body = bindings[Sym("f")]
    return isinstance(body, BodyBinding) and is_regular(body.expr, body.parameters[0], scope, requires_convexity=True)


def _split_gradient_equation(equation: Expr, scope: LocalContext, index: Expr) -> Expr | None:
    match equation:
        case Op("eq", (Op("deriv", (body, vector)), Num(0))) if scope.shapes.ranks.get(vector) == 1:
            if scope.is_scalar(body) and index not in get_free_symbols(body):
                return make_op("deriv", body, make_entry(vector, index), spelling="partial").equals(ZERO)
    return None


def make_entrywise_rule(index: Expr) -> ComputedRule:
    """Return the rule from a zero gradient to a zero partial derivative, which holds for every value of `index`."""
    square = r"\lVert \mathbf{x} \rVert^2"
    example = rf"\nabla_{{\mathbf{{x}}}} {square} = 0 \implies \frac{{\partial}}{{\partial x_i}} {square} = 0"
    reason = "A gradient vanishes when each of its entries does"
    return ComputedRule("gradient-entries", partial(_split_gradient_equation, index=index), reason, ((example,),))


def _substitute_equation(system: Expr, scope: LocalContext, equation_index: int) -> Expr | None:
    """Substitute the equation of `system` at `equation_index` into the others, or return `None` if nothing changes."""
    if not isinstance(system, Op) or system.name != "all" or equation_index >= len(system.args):
        return None
    definition_context = Context([system.args[equation_index]])
    equations = (
        operand if index == equation_index else definition_context.expand_definitions(operand)
        for index, operand in enumerate(system.args)
    )
    substituted_system = system.with_args(tuple(equations))
    return None if substituted_system == system else substituted_system


def make_elimination_rule(equation_index: int) -> ComputedRule:
    example = (r"x = 2 y, \quad x + y = 3 \iff x = 2 y, \quad 2 y + y = 3",)
    return ComputedRule(
        "substitute", partial(_substitute_equation, equation_index=equation_index), "Substitute", (example,)
    )


def _iter_second_order_rules(goal: str, sign: str, definiteness_relation: str) -> Iterator[Rule]:
    scalar, vector = rf"x \in \arg\{goal}_x f(x)", rf"\mathbf{{x}} \in \arg\{goal}_{{\mathbf{{x}}}} f(\mathbf{{x}})"
    reason = f"Set the derivative to zero: the second derivative shows that this gives the {goal}imum"
    make_rule = partial(Rule, reason=reason, guard=_has_convex_domain)
    yield make_rule(
        f"{goal}-second-derivative",
        rf"{scalar} \iff {DF_DX_LATEX} = 0",
        given=rf"{D_DX_LATEX} \left({DF_DX_LATEX}\right) {sign} 0",
    )
    yield make_rule(
        f"{goal}-hessian",
        rf"{vector} \iff \nabla_{{\mathbf{{x}}}} f(\mathbf{{x}}) = 0",
        given=rf"\nabla^2_{{\mathbf{{x}}}} f(\mathbf{{x}}) {definiteness_relation} 0",
    )
    yield make_rule(
        f"{goal}-sign-change",
        rf"{scalar} \iff {DF_DX_LATEX} = 0",
        given=("g(x) > 0", rf"{D_DX_LATEX} \left(g(x) {DF_DX_LATEX}\right) {sign} 0"),
    )


def _transform_objective(claim: Expr, scope: LocalContext, sign: str, transform: Callable[[Expr], Expr]) -> Expr | None:
    if not (is_op(claim, "in") and is_op(as_binary(claim).right, *CURVATURE_BY_OPTIMUM_OP)):
        return None
    objective = as_binder(as_binary(claim).right).body
    has_sign = scope.entails(make_op(sign, scope.context.expand_definitions(objective), ZERO))
    return replace_subterm(claim, OBJECTIVE_POSITION, transform(objective)) if has_sign else None


def _drop_constant_terms(claim: Expr, scope: LocalContext) -> Expr | None:
    if not (is_op(claim, "in") and is_op(as_binary(claim).right, *CURVATURE_BY_OPTIMUM_OP)):
        return None
    variable, objective, *_ = as_binary(claim).right.args

    def drop_constants(expr: Expr) -> Expr:
        varying_indices = [index for index, operand in enumerate(expr.args) if scope.varies_with(operand, variable)]
        if is_op(expr, "add"):
            return add(*(drop_constants(expr.args[index]) for index in varying_indices))
        is_linear = (is_op(expr, "sum") and varying_indices == [1]) or (
            is_op(expr, "mul", "neg") and len(varying_indices) == 1
        )
        return (
            replace_subterm(expr, (varying_indices[0],), drop_constants(expr.args[varying_indices[0]]))
            if is_linear
            else expr
        )

    return (
        None
        if drop_constants(objective) == objective
        else replace_subterm(claim, OBJECTIVE_POSITION, remove_redundancy(drop_constants(objective)))
    )


def _reverse_optimum(claim: Expr, scope: LocalContext, factor: Expr) -> Expr | None:
    match claim:
        case Op("in", (point, Op("argmax", (variable, objective, *other_operands)))) if not scope.varies_with(
            factor, variable
        ):
            if scope.entails(make_op("lt", factor, ZERO)):
                return make_op(
                    "in", point, make_op("argmin", variable, Op("mul", (factor, objective)), *other_operands)
                )
    return None


def make_reversal_rule(factor: Expr) -> ComputedRule:
    example = (r"x \in \arg\max_x (-x^2) \iff x \in \arg\min_x x^2",)
    reason = "A negative factor turns a maximum into a minimum"
    return ComputedRule("optimum-reverse", partial(_reverse_optimum, factor=factor), reason, (example,))


DROP_CONSTANTS_RULE = ComputedRule(
    "optimum-drop-constants",
    _drop_constant_terms,
    "Drop the constant terms",
    ((r"x \in \arg\min_x \sum_{i=1}^n (a_i + x^2) \iff x \in \arg\min_x \sum_{i=1}^n x^2",),),
)
LOG_OBJECTIVE_RULE = ComputedRule(
    "optimum-log",
    partial(_transform_objective, sign="gt", transform=partial(make_op, "log")),
    "Take the logarithm, which is increasing",
    ((r"x \in \arg\max_x e^{-x^2} \iff x \in \arg\max_x \log e^{-x^2}",),),
)
SQUARE_OBJECTIVE_RULE = ComputedRule(
    "optimum-square",
    partial(_transform_objective, sign="ge", transform=lambda objective: objective**2),
    "Square it, which keeps the order of non-negative numbers",
    ((r"x \in \arg\min_x |x - a| \iff x \in \arg\min_x |x - a|^2",),),
)
CONVEX_OPTIMUM_RULE = ComputedRule(
    "optimum-convex",
    partial(_build_stationarity_equations, requires_convexity=True),
    "The optima of a convex problem are its stationary points",
    ((rf"x \in \arg\min_x (x - a)^2 \iff {D_DX_LATEX} (x - a)^2 = 0",),),
)
INTERIOR_OPTIMUM_RULE = ComputedRule(
    "optimum-stationary",
    partial(_build_stationarity_equations, requires_convexity=False),
    "An optimum inside the domain is a stationary point",
    ((rf"x \in \arg\min_x (x^2 - 1)^2 \implies {D_DX_LATEX} (x^2 - 1)^2 = 0",),),
    relation="implies",
)

RULES = (
    LOG_OBJECTIVE_RULE,
    SQUARE_OBJECTIVE_RULE,
    DROP_CONSTANTS_RULE,
    make_reversal_rule(-ONE),
    CONVEX_OPTIMUM_RULE,
    INTERIOR_OPTIMUM_RULE,
    *_iter_second_order_rules("min", r"\ge", r"\succeq"),
    *_iter_second_order_rules("max", r"\le", r"\preceq"),
    make_entrywise_rule(Sym("i")),
    make_elimination_rule(0),
    Rule("equation-difference", r"a = b \iff a - b = 0", "Move everything to one side", any_shape="a b"),
    Rule("equation-scale", r"a = 0 \iff c \, a = 0", "Multiply by ${c}$", defined=r"c \ne 0", any_shape="a"),
    Rule(
        "equation-scale-left",
        r"\mathbf{B} = 0 \iff \mathbf{A} \mathbf{B} = 0",
        "Multiply on the left by an invertible matrix",
        defined=r"\mathbf{A} \text{ is invertible}",
    ),
    Rule(
        "equation-scale-right",
        r"\mathbf{B} = 0 \iff \mathbf{B} \mathbf{A} = 0",
        "Multiply on the right by an invertible matrix",
        defined=r"\mathbf{A} \text{ is invertible}",
    ),
    Rule("equation-divide", r"c \, a = b \iff a = \frac{b}{c}", "Divide by ${c}$", defined=r"c \ne 0", any_shape="a b"),
    # In the next two rules `b` is nonzero, so each side implies that `c` is nonzero and nothing is assumed about an
    # unknown.
    Rule("equation-divide-nonzero", r"c \, a = b \iff a = \frac{b}{c}", "Divide by ${c}$", given=r"b \ne 0"),
    Rule("equation-multiply-nonzero", r"\frac{b}{c} = a \iff a \, c = b", "Multiply by ${c}$", given=r"b \ne 0"),
    Rule(
        "equation-left-inverse",
        r"\mathbf{A} \mathbf{X} = \mathbf{B} \iff \mathbf{X} = \mathbf{A}^{-1} \mathbf{B}",
        "Multiply on the left by the inverse",
        defined=r"\mathbf{A} \text{ is invertible}",
    ),
    Rule(
        "equation-right-inverse",
        r"\mathbf{X} \mathbf{A} = \mathbf{B} \iff \mathbf{X} = \mathbf{B} \mathbf{A}^{-1}",
        "Multiply on the right by the inverse",
        defined=r"\mathbf{A} \text{ is invertible}",
    ),
    Rule("equation-root", r"x^2 = a \iff x = \sqrt{a}", "Take the positive root", given="x > 0", defined=r"a \ge 0"),
    Rule(
        "equation-power",
        r"x^c = a \iff x = a^{1/c}",
        "Take the positive root",
        given="x > 0",
        defined=(r"c \ne 0", r"a \ge 0"),
    ),
    Rule(
        "equation-quadratic",
        r"a x^2 + b x = c \iff x = \frac{\sqrt{b^2 + 4 a c} - b}{2 a}",
        "Take the positive root of the quadratic",
        given=("x > 0", "a > 0", r"c \ge 0"),
    ),
    Rule("equation-log", r"\log x = a \iff x = e^a", "Exponentiate"),
    Rule("equation-exp", r"e^x = a \iff x = \log a", "Take logarithms", defined="a > 0"),
    Rule("equation-sqrt", r"\sqrt{x} = a \iff x = a^2", "Square both sides", given=r"a \ge 0"),
    Rule("equation-sigmoid", r"\sigma(x) = a \iff x = \log \frac{a}{1 - a}", "Invert the sigmoid", defined="0 < a < 1"),
)
