"""Format the texts of reasons and notes."""

from collections.abc import Iterable, Sequence

from symbayes.expr import Expr, Op, count_nodes, get_free_variables, is_op, make_op
from symbayes.expr.views import as_binary
from symbayes.printing import format_latex
from symbayes.proof import Derivation

MAX_QUOTED_NODE_COUNT = 16
_PROPER_NOUNS = ("Bayes", "Jensen", "Markov", "Cauchy")


def quote_expr(expr: Expr) -> str:
    """Return `expr` as inline LaTeX."""
    return f"${format_latex(expr)}$"


def is_quotable(expr: Expr) -> bool:
    """Return whether `expr` is small enough to be quoted in a reason."""
    return count_nodes(expr) <= MAX_QUOTED_NODE_COUNT


def format_list(items: Iterable[str]) -> str:
    """Join the distinct `items` as "a, b and c"."""
    *leading_items, last_item = dict.fromkeys(items)
    return f"{', '.join(leading_items)} and {last_item}" if leading_items else last_item


def format_bounds(bounds: Sequence[Expr]) -> str:
    """Format `bounds` as a list, merging `p > 0` and `p < 1` into `0 < p < 1`."""
    bounds = [
        make_op("gt", *bound.args[::-1])
        if is_op(bound, "lt") and not get_free_variables(as_binary(bound).left)
        else bound
        for bound in bounds
    ]
    lower_bounds = {as_binary(bound).left: bound for bound in bounds if is_op(bound, "gt")}
    chains = {
        bound: Op("chain", (make_op("lt", *lower_bounds[as_binary(bound).left].args[::-1]), bound))
        for bound in bounds
        if is_op(bound, "lt") and as_binary(bound).left in lower_bounds
    }
    merged_bounds = [lower_bounds[as_binary(bound).left] for bound in chains]
    return format_list(quote_expr(chains.get(bound, bound)) for bound in bounds if bound not in merged_bounds)


def join_reasons(reasons: Sequence[str]) -> str:
    """Join `reasons` into one sentence, omitting duplicates and those that differ only by a prime."""
    first_reason, *later_reasons = reversed({text.replace("'$", "$"): text for text in reversed(reasons)}.values())
    return "; ".join(
        (
            first_reason,
            *(text if text.startswith(_PROPER_NOUNS) else text[0].lower() + text[1:] for text in later_reasons),
        )
    )


def add_decimal_note(derivation: Derivation, value: float | None) -> Derivation:
    """Add a note with the approximate `value`, unless it is `None` or needs scientific notation."""
    is_in_range = value is not None and 0.001 <= abs(value) < 1000
    return derivation.add_note(f"That is about ${value:.4g}$.") if is_in_range else derivation
