"""Print sets, relations and statements."""

from itertools import pairwise

from symbayes.analysis import add_integer
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    INFINITY,
    UNSPECIFIED_DOMAIN,
    Expr,
    Op,
    Sym,
    contains_op,
    get_operands,
    get_rational,
    is_op,
    rewrite_bottom_up,
    substitute,
)
from symbayes.expr.views import as_binary, as_binder, as_independence, get_operand
from symbayes.parsing import command_table as table
from symbayes.parsing.events import POSITIVE_TEST_EVENT
from symbayes.printing.printer import (
    ATOM_PRECEDENCE,
    INTERSECTION_PRECEDENCE,
    POWER_PRECEDENCE,
    PREFIX_PRECEDENCE,
    PRODUCT_PRECEDENCE,
    RELATION_PRECEDENCE,
    STATEMENT_PRECEDENCE,
    SUM_PRECEDENCE,
    UNION_PRECEDENCE,
    LatexFragment,
    Printer,
    add_delimiters,
    format_script,
)
from symbayes.printing.probability import append_conditions, is_event_like, print_events, print_variables


def print_set_operation(printer: Printer, expr: Op) -> LatexFragment:
    if expr.spelling == "chain":
        return print_chain(printer, expr)
    if len(expr.args) < 2:
        return printer.print_fragment(expr.args[0]) if expr.args else LatexFragment(r"\Omega", ATOM_PRECEDENCE)
    if expr.spelling == "word":
        alternatives = (r" \text{ and } ".join(map(printer, get_operands(item, "and"))) for item in expr.args)
        return LatexFragment(r" \text{ or } ".join(alternatives), STATEMENT_PRECEDENCE)
    sign, precedence = (r" \cap ", INTERSECTION_PRECEDENCE) if expr.name == "and" else (r" \cup ", UNION_PRECEDENCE)
    return LatexFragment(sign.join(printer(item, SUM_PRECEDENCE) for item in expr.args), precedence)


def print_complement(printer: Printer, expr: Op) -> LatexFragment:
    if get_operand(expr) == POSITIVE_TEST_EVENT:
        return LatexFragment(r"\text{−}", ATOM_PRECEDENCE)
    if expr.spelling == "bar":
        return LatexFragment(rf"\overline{{{printer(get_operand(expr))}}}", ATOM_PRECEDENCE)
    if expr.spelling == "neg" or not is_event_like(get_operand(expr)):
        return LatexFragment(rf"\neg {printer(get_operand(expr), POWER_PRECEDENCE)}", POWER_PRECEDENCE)
    return printer.print_superscript(get_operand(expr), "c")


def print_sequence(printer: Printer, expr: Op) -> LatexFragment:
    variable, item, domain = expr.args
    lower, upper = domain.args
    is_simple = upper != INFINITY and (is_op(item, "index") or item == variable)
    leading_indices = [lower] if is_simple else [lower, add_integer(lower, 1)]
    terms = [_simplify_indices(substitute(item, {variable: value})) for value in (*leading_indices, upper)]
    return LatexFragment(
        ", ".join([*map(printer, terms[:-1]), r"\dots", *[printer(terms[-1])] * (upper != INFINITY)]),
        RELATION_PRECEDENCE,
    )


def print_range(printer: Printer, expr: Op) -> LatexFragment:
    counter = Sym("k")
    return LatexFragment(add_delimiters(printer(Op("seq", (counter, counter, expr))), r"\{", r"\}"), ATOM_PRECEDENCE)


def print_set(printer: Printer, expr: Op) -> LatexFragment:
    match expr.args:
        case (Op("seq", (variable, item, Op("range", (lower, upper)))),) if contains_op(item, "seq"):
            # An ellipsis would repeat the inner sequence three times.
            limits = f"_{{{printer(variable)}={printer(lower)}}}^{printer.print_script(upper)}"
            return LatexFragment(add_delimiters(printer(item), r"\{", r"\}") + limits, POWER_PRECEDENCE)
    return LatexFragment(
        add_delimiters(printer.print_list(expr.args), r"\{", r"\}") if expr.args else r"\emptyset", ATOM_PRECEDENCE
    )


def print_set_builder(printer: Printer, expr: Op) -> LatexFragment:
    return LatexFragment(
        printer.fill_template(
            r"\{#1 : #2\}" if as_binder(expr).domain == UNSPECIFIED_DOMAIN else r"\{#1 \in #3 : #2\}", expr.args
        ),
        ATOM_PRECEDENCE,
    )


def print_reals(printer: Printer, expr: Op) -> LatexFragment:
    sizes = r" \times ".join(printer(size, PRODUCT_PRECEDENCE) for size in expr.args)
    return LatexFragment(r"\mathbb{R}" + (f"^{format_script(sizes)}" if sizes else ""), ATOM_PRECEDENCE)


def print_cases(printer: Printer, expr: Op) -> LatexFragment:
    conditions = (
        r"\text{otherwise}" if condition == EMPTY_CONJUNCTION else rf"\text{{if }} {print_events(printer, condition)}"
        for condition in expr.args[1::2]
    )
    rows = r" \\ ".join(
        f"{printer(value)} & {condition_text}" for value, condition_text in zip(expr.args[::2], conditions, strict=True)
    )
    return LatexFragment(rf"\begin{{cases}} {rows} \end{{cases}}", PREFIX_PRECEDENCE)


def print_relation(printer: Printer, expr: Op) -> LatexFragment:
    return print_chain(printer, Op("chain", (expr,)))


def print_chain(printer: Printer, expr: Op) -> LatexFragment:
    is_between_statements = is_op(expr.args[0], *table.ARROW_SPELLINGS)
    precedence = STATEMENT_PRECEDENCE if is_between_statements else UNION_PRECEDENCE
    text = printer(as_binary(expr.args[0]).left, precedence)
    for relation in expr.args:
        assert isinstance(relation, Op)
        text += f" {table.SIGN_BY_OPERATOR[relation.name]} {printer(as_binary(relation).right, precedence)}"
    return LatexFragment(text, STATEMENT_PRECEDENCE if is_between_statements else RELATION_PRECEDENCE)


def print_statements(printer: Printer, expr: Op) -> LatexFragment:
    text = printer(expr.args[0] if expr.args else EMPTY_CONJUNCTION)
    for index, (previous_item, item) in enumerate(pairwise(expr.args)):
        if expr.name == "for":
            # After a comma, `0 < a, b < 1` would bound both variables on both sides.
            is_shared = (
                all(is_op(bound, "lt", "le") for bound in (previous_item, item))
                and as_binary(previous_item).right != as_binary(item).left
            )
            is_shared = (
                is_shared
                and get_rational(as_binary(previous_item).left) is not None
                and isinstance(as_binary(item).left, Sym)
            )
            separator = r" \quad \text{for } " if not index else r" \text{ and } " if is_shared else ", "
        else:
            # After a comma, anything but an equation may be parsed as a condition.
            is_equation = is_op(item.args[0] if is_op(item, "chain", "for") else item, "eq", "define")
            separator = (
                r"; \quad "
                if is_op(previous_item, "for")
                else r", \quad "
                if is_equation
                else r" \quad \text{and} \quad "
            )
        text += separator + printer(item)
    return LatexFragment(text, STATEMENT_PRECEDENCE)


def print_distribution_statement(printer: Printer, expr: Op) -> LatexFragment:
    variable, distribution, conditions = expr.args
    subject = append_conditions(printer, print_variables(printer, variable), conditions, print_variables)
    return LatexFragment(rf"{subject} \sim {printer(distribution)}", RELATION_PRECEDENCE)


def print_independence(printer: Printer, expr: Op) -> LatexFragment:
    def print_side(side: Expr) -> str:
        if len(side.args) > 1:
            return add_delimiters(printer.print_list(side.args))
        (item,) = side.args
        return printer(item) if is_op(item, "seq") else printer(item, SUM_PRECEDENCE)

    independence = as_independence(expr)
    text = r" \perp ".join(map(print_side, independence.sides))
    return LatexFragment(
        append_conditions(printer, text, independence.conditions, print_variables), RELATION_PRECEDENCE
    )


def print_property(printer: Printer, expr: Op) -> LatexFragment:
    words = table.PROPERTY_SPELLINGS[expr.name].partition("|")[0]
    subject, *other_arguments = expr.args
    if expr.name == "partition":
        return LatexFragment(
            rf"{print_variables(printer, subject)} \text{{ {words} }} {printer(other_arguments[0])}",
            RELATION_PRECEDENCE,
        )
    suffix = (
        rf" given }} {print_variables(printer, other_arguments[0])}"
        if other_arguments and other_arguments[0] != EMPTY_CONJUNCTION
        else "}"
    )
    return LatexFragment(rf"{print_variables(printer, subject)} \text{{ {words}{suffix}", RELATION_PRECEDENCE)


def _simplify_indices(expr: Expr) -> Expr:
    return rewrite_bottom_up(expr, lambda node: add_integer(node, 0) if is_op(node, "add") else node)
