"""Format the reason template of a rule for one application. Untrusted."""

import re
from functools import cache

from symbayes import parsing, printing
from symbayes.expr import EMPTY_CONJUNCTION, Expr, Op, is_op, rewrite_bottom_up
from symbayes.proof.kernel.instantiation import instantiate_pattern
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import SHARED_CONDITIONS, Bindings
from symbayes.proof.spelling import apply_source_notation

_parse_formula_cached = cache(parsing.parse)


def format_reason(reason: str, bindings: Bindings, scope: LocalContext) -> str:
    """Return `reason` with the value of `x` for each `${x}$`, and the shared conditions for `{given}`."""

    def format_pattern(pattern: Expr) -> str:
        value = instantiate_pattern(rewrite_bottom_up(pattern, _add_ambient_conditions), bindings, scope)
        items = value.args if is_op(value, "and") and not scope.is_event(value) else (value,)
        return f"$({', '.join(map(printing.format_latex, items))})$" if items[1:] else format_expr(items[0])

    def format_expr(value: Expr) -> str:
        return f"${printing.format_latex(apply_source_notation(value, scope))}$"

    if "{given}" in reason:
        reason = reason.replace(
            "{given}",
            f" given {format_pattern(SHARED_CONDITIONS)}"
            if bindings.get(SHARED_CONDITIONS, EMPTY_CONJUNCTION) != EMPTY_CONJUNCTION
            else "",
        )
    return re.sub(r"\$\{([^$]*)\}\$", lambda match: format_pattern(_parse_formula_cached(match[1])), reason)


def _add_ambient_conditions(node: Expr) -> Expr:
    match node:
        case Op("prob", (measure, targets, conditions)):
            return Op("prob", (measure, targets, Op("and", (*conditions.args, SHARED_CONDITIONS))))
    return node
