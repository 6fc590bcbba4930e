"""Convert the assumptions of SymPy symbols to statements."""

from collections.abc import Callable, Iterator
from typing import Any

import sympy
from sympy.core.assumptions import assumptions as get_assumptions
from sympy.core.function import AppliedUndef

from symbayes.expr import ONE, TWO, ZERO, Expr, Op, Sym, SymbayesError, is_op, make_op
from symbayes.expr.origins import Origin
from symbayes.expr.views import get_operand
from symbayes.interop.importer import import_expr
from symbayes.interop.names import format_sympy_name, parse_sympy_name

type _StatementBuilder = Callable[[Expr], Expr]

_PREDICATE_GROUPS: tuple[dict[str, _StatementBuilder], ...] = (
    {
        "zero": lambda subject: subject.equals(ZERO),
        "positive": lambda subject: make_op("gt", subject, ZERO),
        "negative": lambda subject: make_op("lt", subject, ZERO),
        "nonnegative": lambda subject: make_op("ge", subject, ZERO),
        "nonpositive": lambda subject: make_op("le", subject, ZERO),
        "nonzero": lambda subject: make_op("ne", subject, ZERO),
    },
    {"integer": lambda subject: make_op("in", subject, Op("integers"))},
    {
        "even": lambda subject: make_op("mod", subject, TWO).equals(ZERO),
        "odd": lambda subject: make_op("mod", subject, TWO).equals(ONE),
    },
)
"""SymPy's predicates. In each group, the first predicate that holds implies all other predicates of the group that
hold.
"""


def iter_origins(value: Any) -> Iterator[Origin]:
    """Yield the origin of each symbol, function, family and matrix in the SymPy expression `value`."""
    families, matrices = value.atoms(sympy.Indexed), value.atoms(sympy.MatrixSymbol)
    labels = {family.base.label for family in families}
    for symbol in sympy.ordered(value.atoms(sympy.Symbol) - labels):
        variable = import_expr(symbol)
        yield Origin(
            variable, symbol, _convert_predicates(symbol, variable), symbol == sympy.Symbol(format_sympy_name(variable))
        )
    for family in sympy.ordered(families):
        variable = import_expr(family.base)
        member = Op("index", (*(variable.args or (variable,)), *map(Sym, "ijklmn"[: family.rank])))
        is_default = family.base == sympy.IndexedBase(format_sympy_name(variable))
        yield Origin(variable, family.base, _convert_predicates(family.base, member), is_default)
    for call in sympy.ordered(value.atoms(AppliedUndef)):
        if not hasattr(call, "operator"):
            variable = parse_sympy_name(call.name)
            assumptions = _convert_predicates(call, variable(*map(Sym, "xyzuvw"[: len(call.args)])))
            yield Origin(variable, call.func, assumptions, call.func == sympy.Function(format_sympy_name(variable)))
    for matrix in sympy.ordered(matrices):
        array = import_expr(matrix)
        variable = get_operand(array) if is_op(array, "transpose") else array
        sizes = [size for size in matrix.shape if size != 1] or [sympy.S.One]
        is_declared = not any(size.atoms(sympy.Dummy) for size in sizes)
        shape = (make_op("in", variable, Op("reals", tuple(map(import_expr, sizes)))),) if is_declared else ()
        yield Origin(variable, matrix, shape)


def _convert_predicates(symbol: Any, subject: Expr) -> tuple[Expr, ...]:
    """Return the SymPy assumptions of `symbol` as statements about `subject`. Raise `SymbayesError` if an assumption
    has no equivalent statement.
    """
    facts = get_assumptions(symbol)
    statements: dict[str, _StatementBuilder] = {}
    for group in _PREDICATE_GROUPS:
        if predicate := next((name for name in group if facts.get(name)), None):
            statements[predicate] = group[predicate]
    converted_assumptions = get_assumptions(sympy.Dummy(real=True, **dict.fromkeys(statements, True)))
    if lost_assumptions := [
        f"{name}={value}" for name, value in sorted(facts.items()) if converted_assumptions.get(name) != value
    ]:
        raise SymbayesError(
            f"the SymPy symbol {symbol} has the unsupported assumptions {', '.join(lost_assumptions)}; remove them"
        )
    return tuple(build_statement(subject) for build_statement in statements.values())
