"""Split a claim into relations that can each be evaluated in one model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symbayes.analysis import Context, is_probabilistic
from symbayes.expr import (
    DISTRIBUTION_OPS,
    INFINITY,
    ONE,
    RELATION_OPS,
    STATEMENT_OPS,
    UNSPECIFIED_DOMAIN,
    ZERO,
    Expr,
    Op,
    Sym,
    add,
    contains_op,
    get_free_variables,
    get_operands,
    is_op,
    make_op,
    rewrite_bottom_up,
    walk,
)
from symbayes.expr.views import as_binder, as_power, get_operand

_COMPOSED_OPS = {
    **{("eq", other_op): other_op for other_op in ("eq", "lt", "le", "gt", "ge", "propto", "approx")},
    **{(other_op, "eq"): other_op for other_op in ("lt", "le", "gt", "ge", "propto")},
    **{(weak_op, weak_op): weak_op for weak_op in ("lt", "le", "gt", "ge", "propto")},
    **{
        pair: strict_op
        for strict_op, weak_op in (("lt", "le"), ("gt", "ge"))
        for pair in ((strict_op, weak_op), (weak_op, strict_op))
    },
}
"""The operator between the outer operands of two consecutive relations."""
_STEP_SYMBOLS = tuple(map(Sym, "hεϵδη"))
"""The symbols that are assumed to tend to 0 in an asymptotic expansion."""


class Relation(NamedTuple):
    """One relation `left op right` of a claim."""

    op: str
    """A name in `TEST_BY_RELATION`; "const" for equality up to a constant term, or "holds" for the statement `left`."""
    left: Expr
    right: Expr
    note: str = ""
    """A description of `left` and `right` if they are not the sides in the source."""
    required_equal_sizes: tuple[tuple[Expr, Expr], ...] = ()
    """Declared sizes that must be equal for the shapes to agree."""

    @property
    def is_up_to_constant(self) -> bool:
        return self.op in ("propto", "const")


class Subclaim(NamedTuple):
    """A part of a claim that is searched separately, under its own assumptions."""

    first_relation_number: int
    claim: Expr
    context: Context
    is_numbered: bool = True
    """Whether the subclaim's relations are numbered as relations of the claim. It is false in the conclusion of an
    implication.
    """


def is_statement(expr: Expr) -> bool:
    return is_op(expr, "and", "or", "not", *STATEMENT_OPS)


def is_infinity(expr: Expr) -> bool:
    """Return whether `expr` is literally infinity, of either sign."""
    return is_op(get_operand(expr) if is_op(expr, "neg") else expr, "infinity")


def iter_subclaims(claim: Expr, context: Context, first_relation_number: int = 1) -> Iterator[Subclaim]:
    """Yield the subclaims of `claim`, numbering relations from `first_relation_number`.

    Premises and conditions become assumptions, because a random model never satisfies an equation.
    """
    match claim:
        case Op("for" | "all", (Op("tends", (body, value)), Op("tends", (variable, point)))) if (
            variable in get_free_variables(body)
        ):
            yield Subclaim(first_relation_number, Op("eq", (Op("limit", (variable, body, point)), value)), context)
        case Op("for", (statement, *conditions)):
            yield from iter_subclaims(
                statement, context.with_assumptions(*filter(is_statement, conditions)), first_relation_number
            )
        case Op("implies" | "iff" as connective, sides):
            for premise, conclusion in (sides, sides[::-1]) if connective == "iff" else (sides,):
                for subclaim in iter_subclaims(conclusion, context.with_assumptions(*get_operands(premise, "and"))):
                    yield subclaim._replace(first_relation_number=first_relation_number, is_numbered=False)
        case Op("all" | "chain" as op_name, conjuncts) if op_name == "all" or any(
            is_op(item, "implies", "iff") for item in conjuncts
        ):
            for conjunct in conjuncts:
                yield from iter_subclaims(conjunct, context, first_relation_number)
                first_relation_number += len(get_operands(conjunct, "chain"))
        case _:
            yield Subclaim(first_relation_number, claim, context)


def list_relations(claim: Expr) -> list[Relation]:
    """Return the relations of the chain `claim`. Relations between antiderivatives are differentiated."""
    statements = get_operands(claim, "chain")
    relations = [
        _build_relation(statement.name, *statement.args)
        if isinstance(statement, Op) and statement.name in RELATION_OPS
        else Relation("holds", statement, statement)
        for statement in statements
    ]
    variable = _find_antiderivative_variable(claim, relations)
    if variable is None:
        return relations
    note = f"the derivatives of the two sides with respect to {variable}"
    return [
        Relation(
            "eq",
            _differentiate_antiderivative(relation.left, variable),
            _differentiate_antiderivative(relation.right, variable),
            note,
        )
        for relation in relations
    ]


def _build_relation(relation_op: str, left: Expr, right: Expr) -> Relation:
    relation_op = "eq" if relation_op == "define" else relation_op
    if relation_op == "eq" and (
        relation := _find_distribution_relation(left, right) or _find_remainder_relation(left, right)
    ):
        return relation
    op_names = {node.name for side in (left, right) for node in walk(side) if type(node) is Op}
    left, right = (
        rewrite_bottom_up(side, _cancel_derivative_of_integral) if "integral" in op_names else side
        for side in (left, right)
    )
    if "const" not in op_names:
        return Relation(relation_op, left, right)
    terms = [term for side in (left, right) for term in get_operands(side, "add") if contains_op(term, "const")]
    if relation_op == "eq" and all(is_op(get_operand(term) if is_op(term, "neg") else term, "const") for term in terms):
        return Relation("const", left, right)
    if relation_op in ("eq", "propto") and all(map(_has_only_constant_factors, (left, right))):
        return Relation(
            "propto", rewrite_bottom_up(left, _drop_constant_factor), rewrite_bottom_up(right, _drop_constant_factor)
        )
    return Relation("unclear", left, right)


def _find_distribution_relation(left: Expr, right: Expr) -> Relation | None:
    """Interpret `p(x + y) = N(m, v)`, a density without an argument, as `x + y ~ N(m, v)`. Else return `None`."""
    match left:
        case Op("prob", (Sym("p"), Op("and", (item,)), conditions)) if is_op(
            right, *DISTRIBUTION_OPS
        ) and not is_statement(item):
            distributed_as = Op("sim", (item, right, conditions))
            return Relation("holds", distributed_as, distributed_as)
    return None


def _find_remainder_relation(left: Expr, right: Expr) -> Relation | None:
    """Interpret an expansion such as `f(x + h) = f(x) + O(h)` as a limit at `h = 0`. Else return `None`."""
    *terms, last_term = get_operands(right, "add")
    step_symbols = (
        get_free_variables(last_term)
        if terms and is_op(last_term, "big_o", "little_o") and len(last_term.args) == 1
        else []
    )
    if (
        len(step_symbols) != 1
        or step_symbols[0] not in _STEP_SYMBOLS
        or contains_op(add(left, *terms), "big_o", "little_o")
    ):
        return None
    order = get_operand(last_term)
    remainder_ratio = make_op(
        "limit", step_symbols[0], (left - Op("add", tuple(terms))) / order, make_op("above", ZERO)
    )
    note = f"the remainder divided by {order} as {step_symbols[0]} tends to 0, and its bound"
    return (
        Relation("lt", abs(remainder_ratio), INFINITY, note)
        if is_op(last_term, "big_o")
        else Relation("eq", remainder_ratio, ZERO, note)
    )


def _has_only_constant_factors(side: Expr) -> bool:
    """Return whether each `const` in `side` is a factor, or a term in the exponent of a factor."""
    for factor in get_operands(side, "mul"):
        is_power = is_op(factor, "exp") or (is_op(factor, "pow") and is_op(as_power(factor).base, "e"))
        terms = get_operands(factor.args[-1], "add") if is_power else (factor,)
        if any(contains_op(term, "const") and not is_op(term, "const") for term in terms):
            return False
    return True


def _drop_constant_factor(node: Expr) -> Expr:
    return ONE if is_op(node, "const") else node


def _cancel_derivative_of_integral(node: Expr) -> Expr:
    match node:
        case Op("deriv", (Op("integral", (variable, body, region)), derivative_variable)) if (
            region == UNSPECIFIED_DOMAIN and derivative_variable == variable
        ):
            return body
    return node


def _find_antiderivative_variable(claim: Expr, relations: Sequence[Relation]) -> Expr | None:
    """Return the variable of an indefinite integral that is a term and whose variable also occurs free, or `None`."""
    if not contains_op(claim, "integral") or is_probabilistic(claim):
        return None
    if any(relation.op not in ("eq", "const") for relation in relations):
        return None
    variables = (
        as_binder(term).variable
        for relation in relations
        for side in relation[1:3]
        for term in _iter_indefinite_integrals(side)
    )
    return next((variable for variable in variables if variable in get_free_variables(claim)), None)


def _iter_indefinite_integrals(expr: Expr) -> Iterator[Expr]:
    """Yield the integrals without bounds in which `expr` is linear."""
    match expr:
        case Op("integral", (_, _, region)) if region == UNSPECIFIED_DOMAIN:
            yield expr
        case Op("add" | "neg", terms):
            yield from (integral for term in terms for integral in _iter_indefinite_integrals(term))
        case Op("mul" | "div" as op_name, factors):
            for index, factor in enumerate(factors[:1] if op_name == "div" else factors):
                cofactor_variables = get_free_variables(Op("mul", factors[:index] + factors[index + 1 :]))
                yield from (
                    integral
                    for integral in _iter_indefinite_integrals(factor)
                    if as_binder(integral).variable not in cofactor_variables
                )


def _differentiate_antiderivative(expr: Expr, variable: Expr) -> Expr:
    def has_integral(subterm: Expr) -> bool:
        return any(as_binder(integral).variable == variable for integral in _iter_indefinite_integrals(subterm))

    if not isinstance(expr, Op) or not has_integral(expr):
        return Op("deriv", (Op("add", (expr,)), variable))
    if expr.name == "integral":
        return as_binder(expr).body
    is_sum = expr.name in ("add", "neg")
    return expr.with_args(
        tuple(_differentiate_antiderivative(arg, variable) if is_sum or has_integral(arg) else arg for arg in expr.args)
    )


def find_transitive_relation(relations: Sequence[Relation]) -> Relation | None:
    """Return the relation that `relations` imply between their first and last operands, or `None`."""
    relation_op: str | None = relations[0].op
    for relation in relations[1:]:
        relation_op = _COMPOSED_OPS.get((relation_op or "", relation.op))
    if len(relations) < 2 or relation_op is None:
        return None
    return Relation(
        relation_op, relations[0].left, relations[-1].right, "the first and the last expression of the chain"
    )
