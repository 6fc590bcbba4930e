"""Print probabilities, moments and distributions."""

from collections.abc import Callable, Sequence

from symbayes.analysis.conventions import DENSITY_SUBSCRIPT_CAPITALS, NEVER_EVENT_CAPITALS
from symbayes.expr import EMPTY_CONJUNCTION, Expr, Op, Sym, get_base_symbol, is_op, walk
from symbayes.expr.views import as_binary, get_operand
from symbayes.parsing import command_table as table
from symbayes.parsing.events import is_event
from symbayes.printing.printer import (
    ATOM_PRECEDENCE,
    HIGHLIGHT_OP,
    POWER_PRECEDENCE,
    RELATION_PRECEDENCE,
    SUM_PRECEDENCE,
    LatexFragment,
    Printer,
    add_delimiters,
    format_script,
    get_first_spelling,
)


def print_events(printer: Printer, side: Expr) -> str:
    items = side.args if is_op(side, "and") else (side,)
    if isinstance(side, Op) and side.spelling == "chain":
        return printer(side)
    has_only_events = all(map(is_event_like, items))
    if len(items) > 1 and has_only_events and isinstance(side, Op) and side.spelling != "comma":
        return r" \cap ".join(printer(item, SUM_PRECEDENCE) for item in items)
    return printer.print_list(items)


def append_conditions(
    printer: Printer, text: str, conditions: Expr, print_items: Callable[[Printer, Expr], str] | None = None
) -> str:
    return (
        text
        if conditions == EMPTY_CONJUNCTION
        else rf"{text} \mid {(print_items or print_events)(printer, conditions)}"
    )


def print_variables(printer: Printer, side: Expr) -> str:
    return printer.print_list(side.args if is_op(side, "and") else (side,))


def print_probability(printer: Printer, expr: Op) -> LatexFragment:
    measure, targets, conditions = expr.args
    if expr.variant == "f" and (density := _print_density(printer, targets.args, conditions.args)):
        return LatexFragment(density, ATOM_PRECEDENCE)
    sign = printer.style.probability if measure == Sym("P") else printer(measure)
    brackets = printer.style.brackets or ("[]" if expr.spelling == "square" else "()")
    print_items = print_events if get_base_symbol(measure) == Sym("P") else print_variables
    return LatexFragment(
        sign
        + add_delimiters(append_conditions(printer, print_items(printer, targets), conditions, print_items), *brackets),
        ATOM_PRECEDENCE,
    )


def _print_density(printer: Printer, targets: Sequence[Expr], conditions: Sequence[Expr]) -> str | None:
    """Return `f_{X|Y}(x|y)`, or `None` unless each of `targets` gives the value of a variable that has no index."""

    def split_equation(item: Expr) -> tuple[Expr, Expr]:
        return (as_binary(item).left, as_binary(item).right) if is_op(item, "eq") else (item, item)

    def has_subscript_variables(items: Sequence[Expr]) -> bool:
        return all(
            isinstance(variable := split_equation(item)[0], Sym) and variable.base_name in DENSITY_SUBSCRIPT_CAPITALS
            for item in items
        )

    if not has_subscript_variables(targets):
        return None
    names, points = (printer.print_list([split_equation(item)[side] for item in targets]) for side in (0, 1))
    if conditions and has_subscript_variables(conditions):
        condition_names, condition_points = (
            printer.print_list([split_equation(item)[side] for item in conditions]) for side in (0, 1)
        )
        names, points = rf"{names} \mid {condition_names}", rf"{points} \mid {condition_points}"
    elif conditions:
        points = rf"{points} \mid {printer.print_list(conditions)}"
    return f"f_{format_script(names)}{add_delimiters(points)}"


def print_moment(printer: Printer, expr: Op) -> LatexFragment:
    *bodies, conditions, subscript = expr.args
    sign = (
        printer.style.expectation
        if expr.name == "expect"
        else rf"\operatorname{{{get_first_spelling(table.PROBABILISTIC_SPELLINGS[expr.name])}}}"
    )
    sign += "" if subscript == EMPTY_CONJUNCTION else f"_{format_script(print_variables(printer, subscript))}"
    return LatexFragment(
        sign
        + add_delimiters(append_conditions(printer, printer.print_list(bodies), conditions, print_variables), "[", "]"),
        ATOM_PRECEDENCE,
    )


def print_information_measure(printer: Printer, expr: Op) -> LatexFragment:
    *sides, conditions = expr.args
    content = append_conditions(
        printer, "; ".join(print_variables(printer, side) for side in sides), conditions, print_variables
    )
    has_capital = any(isinstance(node, Sym) and (node.is_capital or node.base_name in "pq") for node in walk(expr))
    sign = "I" if expr.name == "mutual" else expr.spelling or "H"
    return LatexFragment(sign + add_delimiters(content, *("()" if has_capital else "[]")), ATOM_PRECEDENCE)


def print_distribution(printer: Printer, expr: Op, point: str = "") -> LatexFragment:
    if expr.name == "chi_squared" and not point:
        return LatexFragment(rf"\chi^2_{printer.print_script(expr.args[0])}", POWER_PRECEDENCE)
    parameters = expr.args[expr.name == "named_law" :]
    sign = {"normal": r"\mathcal{N}", "uniform": r"\mathcal{U}"}.get(expr.name) or (
        printer(expr.args[0])
        if expr.name == "named_law"
        else rf"\mathrm{{{get_first_spelling(table.DISTRIBUTION_SPELLINGS[expr.name])}}}"
    )
    return LatexFragment(sign + add_delimiters(point + printer.print_list(parameters)), ATOM_PRECEDENCE)


def print_pdf(printer: Printer, expr: Op) -> LatexFragment:
    point, distribution = expr.args
    assert isinstance(distribution, Op)
    return print_distribution(printer, distribution, rf"{printer(point)} \mid ")


def print_indicator(printer: Printer, expr: Op) -> LatexFragment:
    event = print_events(printer, get_operand(expr))
    return LatexFragment(
        r"\mathbf{1}"
        + (f"_{format_script(event)}" if is_event_like(get_operand(expr)) else add_delimiters(event, "[", "]")),
        ATOM_PRECEDENCE,
    )


def is_event_like(item: Expr) -> bool:
    """Return whether `item` resembles an event. `X` is more often a variable, and a calligraphic letter a data set."""
    item = get_operand(item) if is_op(item, HIGHLIGHT_OP) else item
    symbol = get_base_symbol(item)
    return is_event(item) and not (symbol and (symbol.font == "cal" or symbol.base_name in NEVER_EVENT_CAPITALS))


def print_conditional_expr(printer: Printer, expr: Op) -> LatexFragment:
    subject, conditions = expr.args
    return LatexFragment(append_conditions(printer, printer(subject), conditions, print_variables), RELATION_PRECEDENCE)
