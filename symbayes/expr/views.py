"""Named fields for the arguments of an `Op`, in place of positional access: `as_binder(node).body`.

A view is the tuple of the node's arguments, so it can also be unpacked. It does not check the operator: test that
first, with `is_op` or `match`.
"""

from operator import itemgetter
from typing import Any

from symbayes.expr.nodes import Expr, is_op

type Exprs = tuple[Expr, ...]


def _make_field(index: int | slice) -> Any:
    return property(itemgetter(index))


class BinaryView(tuple[Expr, ...]):
    """A relation, or another operator with a left and a right operand."""

    __slots__ = ()
    left: Expr = _make_field(0)
    right: Expr = _make_field(1)


def as_binary(expr: Expr) -> BinaryView:
    return BinaryView(expr.args)


class BinderView(tuple[Expr, ...]):
    """An operator of `BINDER_OPS`. `variable` is bound in `body` and in `conditions`, but not in `domain`."""

    __slots__ = ()
    variable: Expr = _make_field(0)
    body: Expr = _make_field(1)
    domain: Expr = _make_field(2)
    conditions: Exprs = _make_field(slice(3, None))


def as_binder(expr: Expr) -> BinderView:
    return BinderView(expr.args)


class PowerView(tuple[Expr, ...]):
    """A `pow` node."""

    __slots__ = ()
    base: Expr = _make_field(0)
    exponent: Expr = _make_field(1)


def as_power(expr: Expr) -> PowerView:
    return PowerView(expr.args)


class QuotientView(tuple[Expr, ...]):
    """A `div` node."""

    __slots__ = ()
    numerator: Expr = _make_field(0)
    denominator: Expr = _make_field(1)


def as_quotient(expr: Expr) -> QuotientView:
    return QuotientView(expr.args)


class CallView(tuple[Expr, ...]):
    """A `call` or `inverse_call` node."""

    __slots__ = ()
    function: Expr = _make_field(0)
    arguments: Exprs = _make_field(slice(1, None))


def as_call(expr: Expr) -> CallView:
    return CallView(expr.args)


class IndexedView(tuple[Expr, ...]):
    """An `index` or `entry` node. A symbol without a subscript has no `indices`."""

    __slots__ = ()
    base: Expr = _make_field(0)
    indices: Exprs = _make_field(slice(1, None))


def as_indexed(expr: Expr) -> IndexedView:
    return IndexedView(expr.args)


class DerivativeView(tuple[Expr, ...]):
    """A `deriv`, `hessian` or `nth_deriv` node."""

    __slots__ = ()
    body: Expr = _make_field(0)
    variable: Expr = _make_field(1)


def as_derivative(expr: Expr) -> DerivativeView:
    return DerivativeView(expr.args)


class BoundsView(tuple[Expr, ...]):
    """A `range` or an interval."""

    __slots__ = ()
    lower: Expr = _make_field(0)
    upper: Expr = _make_field(1)


def as_bounds(expr: Expr) -> BoundsView:
    return BoundsView(expr.args)


class ProbabilityView(tuple[Expr, ...]):
    """A `prob` node. `targets` and `conditions` are the conjunctions on the two `sides` of the bar."""

    __slots__ = ()
    measure: Expr = _make_field(0)
    targets: Expr = _make_field(1)
    conditions: Expr = _make_field(2)
    sides: Exprs = _make_field(slice(1, None))


def as_probability(expr: Expr) -> ProbabilityView:
    return ProbabilityView(expr.args)


class MomentView(tuple[Expr, ...]):
    """An operator of `MOMENT_OPS`. `body` is the first of `operands`; a covariance or correlation has two."""

    __slots__ = ()
    body: Expr = _make_field(0)
    operands: Exprs = _make_field(slice(None, -2))
    conditions: Expr = _make_field(-2)
    subscript: Expr = _make_field(-1)


def as_moment(expr: Expr) -> MomentView:
    return MomentView(expr.args)


class DensityView(tuple[Expr, ...]):
    """A `pdf` node, such as `N(x | m, v)`."""

    __slots__ = ()
    point: Expr = _make_field(0)
    distribution: Expr = _make_field(1)


def as_density(expr: Expr) -> DensityView:
    return DensityView(expr.args)


class DistributedView(tuple[Expr, ...]):
    """A `sim` node: `variable | conditions ~ distribution`."""

    __slots__ = ()
    variable: Expr = _make_field(0)
    distribution: Expr = _make_field(1)
    conditions: Expr = _make_field(2)


def as_distributed(expr: Expr) -> DistributedView:
    return DistributedView(expr.args)


class IndependenceView(tuple[Expr, ...]):
    """A statement of independence. `perp` has two conjunctions as `sides`, and the other operators have one."""

    __slots__ = ()
    sides: Exprs = _make_field(slice(None, -1))
    conditions: Expr = _make_field(-1)


def as_independence(expr: Expr) -> IndependenceView:
    return IndependenceView(expr.args)


class QuantifiedView(tuple[Expr, ...]):
    """A `for` node: `statement` holds wherever `conditions` do."""

    __slots__ = ()
    statement: Expr = _make_field(0)
    conditions: Exprs = _make_field(slice(1, None))


def as_quantified(expr: Expr) -> QuantifiedView:
    return QuantifiedView(expr.args)


def get_operand(expr: Expr) -> Expr:
    """Return the argument of the unary operator `expr`, such as a negation, a transpose or a logarithm."""
    return expr.args[0]


def split_quantifier(statement: Expr) -> tuple[Expr, Exprs]:
    """Return `statement` without its `for` quantifier, and the quantifier's conditions, if any."""
    return (statement.args[0], statement.args[1:]) if is_op(statement, "for") else (statement, ())
