"""Report that a claim holds only because a decimal in it is rounded."""

from dataclasses import replace

from symbayes.expr import Expr, Num, Op, get_operands, is_op, make_number, rewrite_bottom_up
from symbayes.expr.views import get_operand
from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.model_finder.search.rounding import list_rounding_units
from symbayes.verification.verdict import Status, Verdict


def report_rounding(verdict: Verdict) -> Verdict:
    """Return the tested `verdict` with the exact value of each rounded numeral in its reason.

    The status becomes `unknown` if a side of an equation rounds to the numeral but varies with its variables.
    """
    notes = []
    for relation in get_operands(verdict.claim, "chain"):
        if not is_op(relation, "eq", "approx"):
            continue
        is_approximate = is_op(relation, "approx")
        sides = (relation.args, relation.args[::-1])
        match next((pair for pair in sides if any(list_rounding_units(pair[1], is_approximate))), None):
            case (quantity, numeral):
                exact_result = find_counterexample(
                    quantity.equals(rewrite_bottom_up(numeral, _convert_to_fraction)), verdict.context, verdict.options
                )
                if not exact_result.counterexample or (value := exact_result.counterexample.left) is None:
                    continue
                if (
                    find_counterexample(quantity.equals(value), verdict.context, verdict.options).status
                    is not SearchStatus.FALSIFIED
                ):
                    notes.append(f"{numeral} is {value} rounded")
                elif not is_approximate:
                    reason = f"{quantity} rounds to {numeral} but is not constant: it can be {value}"
                    return replace(verdict, status=Status.UNKNOWN, reason=reason)
    return replace(verdict, reason="; ".join([*notes, verdict.reason])) if notes else verdict


def _convert_to_fraction(node: Expr) -> Expr:
    """Return a decimal or a percentage `node` as a fraction, which is never treated as rounded."""
    if isinstance(node, Num) and node.decimal_digit_count:
        return make_number(node.value)
    return Op("div", (get_operand(node), Num(100))) if is_op(node, "percent") else node
