"""Reduce an equation to smaller equations that imply it. A derivation step usually rewrites only one subterm."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from symbayes.expr import (
    BINDER_OPS,
    MOMENT_OPS,
    Expr,
    Op,
    add,
    contains_op,
    get_free_variables,
    get_operands,
    is_op,
    mul,
    walk,
)

MAX_SUBCLAIMS = 3
_EXPENSIVE_OPS = ("integral", "limit", "argmax", "argmin", "max_over", "min_over", "between")
_NON_CONGRUENT_OPS = ("index", "prob", "and", "range", "entropy", "mutual", "kl", "interval", "set", "deriv", "hessian")


def iter_differing_subterms(one: Expr, other: Expr) -> Iterator[tuple[Expr, Expr]]:
    """The two trees, then ever smaller parts of them that hold all that tells them apart."""
    yield one, other
    if isinstance(one, Op) and is_op(other, one.name) and len(one.args) == len(other.args):
        unequal = [pair for pair in zip(one.args, other.args, strict=True) if pair[0] != pair[1]]
        if len(unequal) == 1:
            yield from iter_differing_subterms(*unequal[0])


def is_expensive(expr: Expr) -> bool:
    return contains_op(expr, *_EXPENSIVE_OPS, "infinity")


def iter_subclaims(link: Op) -> Iterator[Op]:
    """Equations each of which implies the link, the smallest first."""
    if link.name == "eq" and link.args[0] != link.args[1]:
        found = list(islice(_iter_reductions(*link.args), 12))
        yield from (Op("eq", pair) for pair in found[::-1][:MAX_SUBCLAIMS])


def _iter_reductions(one: Expr, other: Expr) -> Iterator[tuple[Expr, Expr]]:
    while (
        reduced := _strip_common_operator(one, other)
        or _cancel_common_operands(one, other)
        or _strip_linear_operator(one, other)
    ):
        one, other = reduced
        yield reduced


def _strip_common_operator(one: Expr, other: Expr) -> tuple[Expr, Expr] | None:
    found = next(islice(iter_differing_subterms(one, other), 1, None), None)
    is_body = found is not None and found[0] == one.args[is_op(one, *BINDER_OPS)]
    if is_op(one, *BINDER_OPS, *MOMENT_OPS, "deriv", "hessian"):
        return found if is_body else None
    return (
        None if is_op(one, *_NON_CONGRUENT_OPS, "pdf", "cases", "matrix") or (is_op(one, "call") and is_body) else found
    )


def _cancel_common_operands(one: Expr, other: Expr) -> tuple[Expr, Expr] | None:
    left_terms, right_terms = Counter(get_operands(one, "add")), Counter(get_operands(other, "add"))
    if left_terms & right_terms and left_terms - right_terms and right_terms - left_terms:
        return add(*(left_terms - right_terms).elements()), add(*(right_terms - left_terms).elements())
    left, right = get_operands(one, "mul"), get_operands(other, "mul")
    if min(len(left), len(right)) > 1 and left[0] == right[0]:
        return mul(*left[1:]), mul(*right[1:])
    if min(len(left), len(right)) > 1 and left[-1] == right[-1]:
        return mul(*left[:-1]), mul(*right[:-1])
    return None


def _strip_linear_operator(one: Expr, other: Expr) -> tuple[Expr, Expr] | None:
    """Two combinations of integrals or sums over one domain are equal if the combinations of their bodies are."""
    frames = (node for node in walk(one) if is_op(node, "integral", "sum", "limit", "between"))
    frame = next(frames, None)
    if frame is None:
        return None
    left, right = _extract_linear_body(one, frame), _extract_linear_body(other, frame)
    return (left, right) if left is not None and right is not None else None


def _extract_linear_body(expr: Expr, frame: Expr) -> Expr | None:
    if not isinstance(expr, Op):
        return None
    if is_op(frame, expr.name) and (expr.args[0], *expr.args[2:]) == (frame.args[0], *frame.args[2:]):
        return expr.args[1]
    bodies = (
        [_extract_linear_body(arg, frame) for arg in expr.args] if expr.name in ("add", "neg", "mul", "div") else []
    )
    found = [position for position, body in enumerate(bodies) if body is not None]
    is_linear = len(found) == len(bodies) if expr.name in ("add", "neg") else len(found) == 1
    rest = [arg for position, arg in enumerate(expr.args) if position not in found]
    if (
        not found
        or not is_linear
        or (expr.name == "div" and found != [0])
        or any(frame.args[0] in get_free_variables(arg) for arg in rest)
    ):
        return None
    return expr.with_args(tuple(arg if body is None else body for arg, body in zip(expr.args, bodies, strict=True)))
