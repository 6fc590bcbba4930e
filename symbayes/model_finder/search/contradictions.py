"""Detect contradictory assumptions by eliminating variables from their linear forms."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from symbayes.analysis import ShapeInference
from symbayes.analysis.assumptions import BoundAssumption
from symbayes.expr import INTERVAL_OPS, ONE, Expr, Op, contains_op, get_rational, is_op
from symbayes.expr.views import as_power
from symbayes.model_finder.search.relations import is_infinity

MAX_INEQUALITY_COUNT = 300
_NONNEGATIVE_OPS = ("abs", "sqrt", "norm", "exp")
_BOUND_RELATIONS_BY_OP = INTERVAL_OPS | {"range": INTERVAL_OPS["interval"]}

LinearForm = dict[Expr, Fraction]
"""The coefficient of each nonlinear subterm. The coefficient of `ONE` is the constant term."""


class _Inequality(NamedTuple):
    """`form >= 0`, or `form > 0` if `is_strict`, with the assumptions from which it follows."""

    form: LinearForm
    is_strict: bool
    sources: tuple[Expr, ...]


def find_contradiction(shapes: ShapeInference) -> tuple[Expr, ...]:
    """Return a set of assumptions that cannot all hold, or an empty tuple if none is found."""
    assumptions = [
        assumption for assumption in shapes.context.assumptions if not contains_op(assumption, "pm", "const")
    ]
    system = [inequality for assumption in assumptions for inequality in _iter_inequalities(assumption, (assumption,))]
    atoms = list(dict.fromkeys(atom for inequality in system for atom in inequality.form if atom != ONE))
    for atom in atoms:
        if atom in shapes.sizes:
            system += _iter_inequalities(Op("ge", (atom, ONE)), ())
        elif is_op(atom, *_NONNEGATIVE_OPS) or (
            is_op(atom, "pow") and (get_rational(as_power(atom).exponent) or 1) % 2 == 0
        ):
            system += [_Inequality({atom: Fraction(1)}, is_op(atom, "exp"), ())] if shapes.is_scalar(atom) else []
    if sources := _find_infeasible_sources(system, atoms):
        return sources
    for bound in shapes.context.select_assumptions(BoundAssumption, includes_quantified=False):
        if bound.op_name != "ne":
            continue
        branches = (Op(strict_op, (bound.left, bound.right)) for strict_op in ("lt", "gt"))
        branch_sources = [
            _find_infeasible_sources([*system, *_iter_inequalities(branch, (bound.source,))], atoms)
            for branch in branches
        ]
        if all(branch_sources):
            return tuple(dict.fromkeys(branch_sources[0] + branch_sources[1]))
    return ()


def _iter_inequalities(assumption: Expr, sources: tuple[Expr, ...]) -> Iterator[_Inequality]:
    match assumption:
        case Op("ge" | "gt" | "eq" | "define" as relation_op, (left, right)) if not any(
            map(is_infinity, assumption.args)
        ):
            yield _Inequality(_to_linear_form(left - right), relation_op == "gt", sources)
            if relation_op in ("eq", "define"):
                yield _Inequality(_to_linear_form(right - left), False, sources)
        case Op("le" | "lt" as relation_op, (left, right)):
            yield from _iter_inequalities(Op("ge" if relation_op == "le" else "gt", (right, left)), sources)
        case Op("in", (member, Op(set_op, bounds))) if set_op in _BOUND_RELATIONS_BY_OP:
            for bound_op, bound in zip(_BOUND_RELATIONS_BY_OP[set_op], bounds, strict=True):
                yield from _iter_inequalities(Op(bound_op, (member, bound)), sources)
        case Op("in", (member, Op("naturals" | "positive_reals" | "nonnegative_reals" as set_op))):
            yield _Inequality(_to_linear_form(member), set_op == "positive_reals", sources)


def _to_linear_form(expr: Expr) -> LinearForm:
    if (value := get_rational(expr)) is not None:
        return {ONE: value}
    match expr:
        case Op("add", terms):
            return _combine_linear_forms([(Fraction(1), _to_linear_form(term)) for term in terms])
        case Op("neg", (operand,)):
            return _combine_linear_forms([(Fraction(-1), _to_linear_form(operand))])
        case Op("mul", (first_factor, *other_factors)) if (scale := get_rational(first_factor)) is not None:
            return _combine_linear_forms(
                [
                    (
                        scale,
                        _to_linear_form(
                            other_factors[0] if len(other_factors) == 1 else Op("mul", tuple(other_factors))
                        ),
                    )
                ]
            )
        case Op("div", (numerator, denominator)) if scale := get_rational(denominator):
            return _combine_linear_forms([(1 / scale, _to_linear_form(numerator))])
    return {expr: Fraction(1)}


def _combine_linear_forms(scaled_forms: Sequence[tuple[Fraction, LinearForm]]) -> LinearForm:
    total: LinearForm = {}
    for scale, form in scaled_forms:
        for atom, coefficient in form.items():
            total[atom] = total.get(atom, 0) + scale * coefficient
    return {atom: coefficient for atom, coefficient in total.items() if coefficient}


def _find_infeasible_sources(system: list[_Inequality], atoms: Sequence[Expr]) -> tuple[Expr, ...]:
    """Eliminate `atoms` from `system` by Fourier-Motzkin, and return the sources of a false constant inequality.

    Dropping inequalities beyond `MAX_INEQUALITY_COUNT` can only miss a contradiction.
    """
    for atom in atoms:
        lower_bounds = [inequality for inequality in system if inequality.form.get(atom, 0) > 0]
        upper_bounds = [inequality for inequality in system if inequality.form.get(atom, 0) < 0]
        system = [inequality for inequality in system if atom not in inequality.form]
        for lower, upper in (
            (lower, upper) for lower in lower_bounds for upper in upper_bounds if len(system) < MAX_INEQUALITY_COUNT
        ):
            form = _combine_linear_forms([(-upper.form[atom], lower.form), (lower.form[atom], upper.form)])
            system.append(
                _Inequality(
                    form, lower.is_strict or upper.is_strict, tuple(dict.fromkeys(lower.sources + upper.sources))
                )
            )
    constants = ((inequality, inequality.form.get(ONE, 0)) for inequality in system if inequality.form.keys() <= {ONE})
    violated_sources = [
        inequality.sources for inequality, value in constants if value < 0 or (inequality.is_strict and value == 0)
    ]
    return min(violated_sources, key=len, default=())
