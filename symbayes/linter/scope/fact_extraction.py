"""Extract the facts that a formula adds to the scope of later relations."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from symbayes.analysis.conventions import COVARIANCE_BASE_NAMES
from symbayes.expr import (
    DISTRIBUTION_OPS,
    EMPTY_CONJUNCTION,
    ZERO,
    Expr,
    Num,
    Op,
    Sym,
    count_nodes,
    get_base_symbol,
    get_free_variables,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.views import as_binary, as_binder, as_distributed
from symbayes.linter.scope.chains import ORDER_RELATION_OPS, Chain, is_simple_bound, is_unread
from symbayes.linter.scope.facts import FactKind, get_binding_key, is_definable
from symbayes.parsing import is_statement

_UNMODELED_RELATION_OPS = ("approx", "assign", "tends", "much_less", "much_greater")
_MIN_OBJECTIVE_NODE_COUNT = 9


class ExtractedFact(NamedTuple):
    kind: FactKind
    statement: Expr
    first_right_side: Expr | None = None


def extract_facts(chain: Chain, is_new_variable: Callable[[Expr], bool]) -> Iterator[ExtractedFact]:
    """Yield the facts that `chain` states. `is_new_variable` tests whether no earlier formula uses a variable."""
    for is_equal, group in groupby(chain.relations, lambda relation: relation.name in ("eq", "define")):
        relations = list(group)
        if is_equal:
            chain_operands = (as_binary(relations[0]).left, *(as_binary(relation).right for relation in relations))
            parsed_operands = [
                _add_density_argument(operand, chain_operands[0])
                for operand in chain_operands
                if not is_unread(operand)
            ]
            yield from _extract_equation_facts(parsed_operands, is_new_variable)
        else:
            yield from (
                _extract_relation_fact(relation)
                for relation in relations
                if not is_unread(relation) and is_statement(relation)
            )


def _add_density_argument(operand: Expr, first_operand: Expr) -> Expr:
    """Return `operand` as a density if it omits the argument, as in `q(z) = N(m, s)`."""
    match first_operand:
        case Op("prob", (_, Op("and", (variable,)), _)) if is_op(operand, *DISTRIBUTION_OPS) and is_variable(variable):
            return Op("pdf", (variable, operand))
    return operand


def _extract_relation_fact(relation: Op) -> ExtractedFact:
    if relation.name in (*ORDER_RELATION_OPS, "propto") and not is_simple_bound(relation):
        return ExtractedFact(FactKind.INEQUALITY, relation)
    match relation:
        case Op("sim", (Op("log", (variable,)), Op("normal", parameters), conditions)) if is_variable(variable):
            return ExtractedFact(FactKind.DECLARATION, Op("sim", (variable, Op("log_normal", parameters), conditions)))
    subject = relation.args[0]
    has_unsupported_distribution = relation.name == "sim" and (
        is_op(as_distributed(relation).distribution, "named_law")
        or not (is_variable(subject) or is_op(subject, "matrix"))
    )
    return (
        ExtractedFact(FactKind.UNPARSED, Op("all", (subject,)))
        if has_unsupported_distribution or relation.name in _UNMODELED_RELATION_OPS
        else ExtractedFact(FactKind.DECLARATION, relation)
    )


def _extract_equation_facts(
    chain_operands: list[Expr], is_new_variable: Callable[[Expr], bool]
) -> Iterator[ExtractedFact]:
    """Yield the facts of a chain of equalities.

    The first operand and each new variable are defined by the last operand that is neither.
    """
    if len(chain_operands) < 2:
        return
    defined_operands = [
        operand
        for index, operand in enumerate(chain_operands)
        if is_new_variable(operand) or (index == 0 and is_definable(operand))
    ]
    other_operands = [operand for operand in chain_operands if operand not in defined_operands] or [
        defined_operands.pop()
    ]
    body = other_operands[-1]
    for defined_operand in defined_operands:
        if is_op(body, "const"):
            yield ExtractedFact(FactKind.DECLARATION, Op("constant", (defined_operand,)))
        # "y = {y_1, ..., y_n}" only names the data.
        elif not (is_op(body, "set", "set_of") and not getattr(get_base_symbol(defined_operand), "is_capital", True)):
            yield ExtractedFact(
                FactKind.EQUATION if _is_circular_definition(defined_operand, body) else FactKind.DEFINITION,
                defined_operand.equals(body),
                other_operands[0],
            )
    match other_operands[0]:
        case Op("pdf", (variable, distribution)) if is_variable(variable) and variable not in walk(distribution):
            # An explicit density also declares the distribution of its variable, since its moments are often used next.
            yield ExtractedFact(FactKind.DECLARATION, Op("sim", (variable, distribution, EMPTY_CONJUNCTION)))
    if other_operands[0] != body:
        yield ExtractedFact(FactKind.EQUATION, other_operands[0].equals(body), other_operands[1])


def _is_circular_definition(subject: Expr, body: Expr) -> bool:
    return (
        any(get_binding_key(node) == get_binding_key(subject) for node in walk(body))
        if is_op(subject, "call")
        else subject in get_free_variables(body)
    )


def iter_objectives(expr: Expr) -> Iterator[Expr]:
    """Yield a synthetic definition of the objective function in `expr`, which a later formula may optimize."""
    bodies = [as_binder(node).body for node in walk(expr) if is_op(node, "argmax", "argmin", "max_over", "min_over")]
    for body in bodies[:1] or ([] if is_statement(expr) or is_unread(expr) else [expr]):
        if count_nodes(body) > _MIN_OBJECTIVE_NODE_COUNT:
            yield Sym("objective", "text").equals(body)


def iter_parameter_constraints(expr: Expr) -> Iterator[Expr]:
    """Yield the domain constraints on the distribution parameters in `expr`, which also apply to later relations."""
    for node in dict.fromkeys(walk(expr)):
        match node:
            case Op("normal", (_, Op("pow", (scale, Num(2))))) if is_variable(scale):
                yield Op("gt", (scale, ZERO))
            case Op("normal", (_, scale)) if is_variable(scale) and (symbol := get_base_symbol(scale)):
                if symbol.is_capital and (symbol.is_bold or symbol.base_name in COVARIANCE_BASE_NAMES):
                    yield Op("succ", (scale, ZERO))
            case Op("named_law", (Sym() as distribution_name, _, row_covariance, column_covariance)) if (
                distribution_name.base_name == "MN"
            ):
                yield from (
                    Op("succ", (scale, ZERO)) for scale in (row_covariance, column_covariance) if is_variable(scale)
                )
            case Op("poisson" | "exponential" | "gamma_law" | "beta_law" | "inverse_gamma", parameters):
                yield from (Op("gt", (parameter, ZERO)) for parameter in parameters if is_variable(parameter))
