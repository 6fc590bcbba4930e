"""Rewrites to equivalent formulas that use fewer operators, or operators that are evaluated more efficiently."""

from itertools import chain

from symbayes.analysis import Shape, ShapeInference, is_anonymous_size
from symbayes.expr import (
    BINDER_OPS,
    CONVERSE_RELATIONS,
    EMPTY_CONJUNCTION,
    INEQUALITY_OPS,
    INFINITY,
    INTERVAL_OPS,
    ONE,
    OPERATORS,
    UNSPECIFIED_DOMAIN,
    ZERO,
    Expr,
    Num,
    Op,
    Sym,
    get_free_symbols,
    get_free_variables,
    get_operands,
    is_op,
    make_conjunction,
    make_op,
    mul,
    rewrite_bottom_up,
    substitute,
    walk,
)
from symbayes.numeric.products import flatten_product

_NEUTRAL_ELEMENTS = {
    "sum": ZERO,
    "prod": ONE,
    "max_over": -INFINITY,
    "argmax": -INFINITY,
    "min_over": INFINITY,
    "argmin": INFINITY,
}
EQUATION_TOLERANCE = Sym("#equation tolerance")
"""An equation at the root of the formula holds if its sides agree to this relative tolerance."""
UNIT_SUM_TOLERANCE = Sym("#total tolerance")
"""A sum of floats equals 1 if it is within this tolerance, as for a point on the simplex."""
_NARY_OP_BY_BINDER = {"sum": "add", "prod": "mul", "max_over": "max", "min_over": "min"}
_BOUND_RELATIONS_BY_OP = INTERVAL_OPS | {"range": INTERVAL_OPS["interval"]}
_NUMBER_SETS = {
    "reals": make_op("interval", -INFINITY, INFINITY),
    "positive_reals": make_op("open_interval", ZERO, INFINITY),
    "nonnegative_reals": make_op("interval", ZERO, INFINITY),
    "naturals": make_op("range", ZERO, INFINITY),
    "integers": make_op("range", -INFINITY, INFINITY),
}


def rewrite_for_evaluation(expr: Expr, shapes: ShapeInference) -> Expr:
    """Rewrite `expr` to the operators that the compiler supports."""

    def rewrite_node(node: Expr) -> Expr:
        rewritten_node = _find_rewrite(node, shapes)
        return node if rewritten_node is None else rewrite_bottom_up(rewritten_node, rewrite_node)

    expr = _add_equation_tolerance(expr)
    return rewrite_bottom_up(
        rewrite_bottom_up(rewrite_bottom_up(expr, rewrite_node), _swap_sum_and_integral), _guard_branches
    )


def _swap_sum_and_integral(node: Expr) -> Expr:
    """Move the finite sum of a mixture outside an integral, so that each term is split only at its own peak."""
    if not is_op(node, "integral"):
        return node
    variable, body, domain = node.args
    for mixture in get_operands(body, "mul"):
        match mixture:
            case Op("sum", (index, term, Op("range", bounds) as values)) if INFINITY not in bounds:
                subterms = (subterm for subterm in walk(term) if is_op(subterm, "add", "exp", *INEQUALITY_OPS))
                has_index_dependent_peak = any(
                    {index, variable} <= set(get_free_symbols(subterm)) for subterm in subterms
                )
                if (
                    has_index_dependent_peak
                    and variable not in get_free_variables(values)
                    and index not in get_free_variables(node)
                ):
                    integrand = mul(*(term if subterm is mixture else subterm for subterm in get_operands(body, "mul")))
                    return make_op(
                        "sum", index, _swap_sum_and_integral(make_op("integral", variable, integrand, domain)), values
                    )
    return node


def _add_equation_tolerance(statement: Expr) -> Expr:
    """Give each equation at the root of `statement` a relative tolerance. If one side is 0, the terms set the scale."""
    match statement:
        case Op("chain" | "all", subterms):
            return statement.with_args(tuple(map(_add_equation_tolerance, subterms)))
        case Op("eq", (left, right)) if not any(map(_is_set, statement.args)):
            sides = [side for side in (left, right) if side != ZERO and not is_op(side, "zeros")] or [ZERO]
            scales = sides if len(sides) == 2 else get_operands(sides[0], "add")
            difference = left - right if len(sides) == 2 else sides[0]
            max_magnitude = make_op("max", *(make_op("max", abs(scale)) for scale in scales))
            is_within_tolerance = make_op("lt", make_op("max", abs(difference)), EQUATION_TOLERANCE * max_magnitude)
            return make_op("or", is_within_tolerance, statement)
    return statement


def _is_set(expr: Expr) -> bool:
    return isinstance(expr, Op) and OPERATORS[expr.name].sort in ("set", "statement")


def _guard_branches(node: Expr) -> Expr:
    """Make the sums and integrals in each branch of `node` empty where that branch is not taken.

    Every branch is evaluated for the entire batch.
    """

    def guard_ranges(subterm: Expr, is_taken: Expr) -> Expr:
        match subterm:
            case Op("sum" | "prod" | "integral" as name, (variable, body, Op(kind, (lower, upper)))):
                lower = make_op("cases", lower, is_taken, ZERO if name == "integral" else ONE, EMPTY_CONJUNCTION)
                return make_op(
                    name,
                    variable,
                    body,
                    make_op(kind, lower, make_op("cases", upper, is_taken, ZERO, EMPTY_CONJUNCTION)),
                )
            case Op(name, args) if name not in BINDER_OPS:
                return subterm.with_args(tuple(guard_ranges(arg, is_taken) for arg in args))
        return subterm

    if not is_op(node, "cases"):
        return node
    conditions = node.args[1::2]
    guards = (
        make_conjunction(*(~earlier_condition for earlier_condition in conditions[:case_index]), condition)
        for case_index, condition in enumerate(conditions)
    )
    return make_op(
        "cases",
        *chain.from_iterable(zip(map(guard_ranges, node.args[::2], guards, strict=False), conditions, strict=True)),
    )


def _find_rewrite(node: Expr, shapes: ShapeInference) -> Expr | None:
    match node:
        case Op(name) if name in _NUMBER_SETS and not node.args:
            return _NUMBER_SETS[name]
        case Op("in", (member, domain)):
            return expand_membership(member, domain)
        case Op("eq", (Op("sum") as total, Num(1))):
            return make_op("le", abs(total - ONE), UNIT_SUM_TOLERANCE)
        case Op("not_in", (member, domain)):
            return ~make_op("in", member, domain)
        case Op("for", (body, *conditions)):
            return make_op("cases", body, make_conjunction(*conditions))
        case Op("log_base", (x, base)):
            return make_op("log", x) / make_op("log", base)
        case Op("pow", (Op("e"), exponent)):
            return make_op("exp", exponent)
        case Op("pow", (Op("norm", (array,)), Num(2))):
            return make_op("inner", array, array)
        case Op("diag", items) if len(items) > 1 or is_op(items[0], "seq"):
            return make_op("diag", make_op("tuple", *items)) if all(map(shapes.is_scalar, items)) else None
        case Op("integral", (variable, body, domain)) if domain == UNSPECIFIED_DOMAIN:
            return make_op("integral", variable, body, _NUMBER_SETS["reals"])
        case Op(name, (variable, body, domain, condition)) if name in _NEUTRAL_ELEMENTS:
            return make_op(
                name, variable, make_op("cases", body, condition, _NEUTRAL_ELEMENTS[name], EMPTY_CONJUNCTION), domain
            )
        case Op(name, (variable, body, Op("set", items))) if name in _NARY_OP_BY_BINDER and items:
            return make_op(_NARY_OP_BY_BINDER[name], *(substitute(body, {variable: item}) for item in items))
        case Op("prod", (variable, Op("mul", (*other_factors, Op("exp", (power,)))), values)) if shapes.is_scalar(
            power
        ):
            return make_op("prod", variable, mul(*other_factors), values) * make_op(
                "exp", make_op("sum", variable, power, values)
            )
        case Op("sum", (variable, body, Op("range", (_, upper_bound)) as values)) if upper_bound != INFINITY:
            return _convert_to_matrix_product(variable, body, values, shapes)
    return None


def expand_membership(member: Expr, domain: Expr) -> Expr | None:
    """Return the statement that `member` is in `domain` as comparisons, or `None` for an unsupported `domain`."""
    match domain:
        case Op(name, (lower, upper)) if name in _BOUND_RELATIONS_BY_OP:
            lower_relation, upper_relation = (
                CONVERSE_RELATIONS[_BOUND_RELATIONS_BY_OP[name][0]],
                _BOUND_RELATIONS_BY_OP[name][1],
            )
            integrality = [member.equals(make_op("floor", member))] if name == "range" else []
            return make_conjunction(
                make_op(lower_relation, lower, member), make_op(upper_relation, member, upper), *integrality
            )
        case Op("set", items):
            return make_op("or", *map(member.equals, items))
        case Op("and" | "or" | "not" as name, subterms):
            return make_op(name, *(make_op("in", member, subterm) for subterm in subterms))
    return None


def _convert_to_matrix_product(index: Expr, body: Expr, values: Expr, shapes: ShapeInference) -> Expr | None:
    """Rewrite `sum_n c_n u_n v_n^T` as `U diag(c) V^T`, which uses BLAS and matches least squares, or return `None`."""
    if (
        shapes.is_scalar(body)
        or len(get_operands(body, "add")) > 1
        or not all(_is_size(bound, shapes) for bound in values.args)
    ):
        return None

    def stack_columns(item: Expr) -> Expr:
        return make_op("tuple", make_op("seq", index, item, values))

    scalars, factors = flatten_product(body, shapes)
    varying_scalars = [scalar for scalar in scalars if index in get_free_variables(scalar)]
    constant_scalars = [scalar for scalar in scalars if scalar not in varying_scalars]
    if not all(index in get_free_variables(matrix_factor.expr) for matrix_factor in factors):
        return None
    match [_classify_shape(shapes.get_shape(matrix_factor.expr)) for matrix_factor in factors]:
        case ["column"] if varying_scalars:
            return mul(*constant_scalars, stack_columns(factors[0].expr), stack_columns(mul(*varying_scalars)).T)
        case ["column", "row"]:
            weights = [make_op("diag", stack_columns(mul(*varying_scalars)))] if varying_scalars else []
            return mul(
                *constant_scalars, stack_columns(factors[0].expr), *weights, stack_columns(factors[1].transposed.expr).T
            )
    return None


def _classify_shape(shape: Shape) -> str:
    return "row" if shape[0] == ONE else "column" if shape[1] == ONE else "matrix"


def _is_size(bound: Expr, shapes: ShapeInference) -> bool:
    return all(variable in shapes.sizes or is_anonymous_size(variable) for variable in get_free_variables(bound))
