"""Parse derivatives written as a fraction, with a slash or with a nabla."""

from typing import TYPE_CHECKING

from symbayes.expr import (
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_free_variables,
    get_operands,
    get_rational,
    is_op,
    is_variable,
    make_fresh_symbol,
    walk,
)
from symbayes.expr.views import as_call, as_power, get_operand
from symbayes.parsing import identifiers
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.command_table import MULTIPLICATION_SIGNS
from symbayes.parsing.tokens import DIFFERENTIAL_TOKEN

if TYPE_CHECKING:
    from symbayes.parsing.parser import Parser

MAX_DERIVATIVE_ORDER = 20


def parse_derivative_fraction(parser: Parser) -> Expr | None:
    """Parse the fraction at the cursor as a derivative, or return `None` if it is not one."""
    numerator_start = parser.position + 1
    denominator_start = parser.closers[numerator_start] + 1
    signs = (r"\partial", "d", DIFFERENTIAL_TOKEN)
    sign, denominator = parser.tokens[numerator_start + 1], parser.get_enclosed_tokens(denominator_start)
    if parser.peek_token() != r"\frac" or sign not in signs or len(denominator) < 2 or denominator[0] not in signs:
        return None
    if sign == "d" and (
        (denominator[1].symbol is None and denominator[1] not in ("(", r"\log", r"\ln"))
        or parser.tokens[numerator_start + 2] in "_+-"
    ):
        return None

    if symbolic_derivative := _parse_symbolic_order(parser, numerator_start, denominator_start):
        return symbolic_derivative

    def parse_numerator() -> tuple[int, Expr | None]:
        parser.position += 1
        order = get_rational(parser.parse_bracket_content(parser.parse_expression)) if parser.accept_token("^") else 1
        if order not in range(1, MAX_DERIVATIVE_ORDER + 1):
            raise parser.make_error(
                f"the order of a derivative must be an integer from 1 to {MAX_DERIVATIVE_ORDER}", sign
            )
        return int(order or 1), parser.parse_sum() if parser.peek_token() else None

    def parse_denominator() -> list[Expr]:
        factors = []
        while parser.accept_token(*signs):
            order = (
                get_rational(parser.parse_bracket_content(parser.parse_expression)) if parser.accept_token("^") else 1
            )
            factors += [
                parser.parse_postfix_operators(identifiers.parse_identifier(parser))
                if parser.peek_token().symbol
                else parser.parse_factor()
            ] * int(order or 1)
        return factors

    parser.position = numerator_start
    (order, body), variables = (
        parser.parse_bracket_content(parse_numerator),
        parser.parse_bracket_content(parse_denominator),
    )
    if len(variables) < order:
        powers = [
            (as_power(factor).base, int(get_rational(as_power(factor).exponent) or 1))
            if is_op(factor, "pow")
            else (factor, 1)
            for factor in variables
        ]
        variables = [base for base, count in powers for _ in range(min(count, MAX_DERIVATIVE_ORDER + 1))]
    if len(variables) != order:
        raise parser.make_error("the numerator and the denominator of this derivative have different orders", sign)
    result = _parse_operand(parser) if body is None else body
    if isinstance(body, Sym) and parser.peek_token() == "(" and parser.get_closer_position() == parser.position + 2:
        # `dF/dx (x)` is the derivative at x.
        result = (
            body(parser.parse_bracket_content(parser.parse_expression))
            if parser.peek_token(1).symbol in variables
            else result
        )
    if order == 2 and variables[1] == Op("transpose", (variables[0],)):
        return Op("hessian", (result, variables[0]))
    for variable in reversed(variables):
        result = _build_derivative(parser, result, variable, "partial" if sign == r"\partial" else "d")
    return result


def _parse_symbolic_order(parser: Parser, numerator_start: int, denominator_start: int) -> Expr | None:
    """Parse `d^n/dx^n`, or return `None` if the order is absent or a numeral."""
    order = parser.get_enclosed_tokens(numerator_start + 3) if parser.tokens[numerator_start + 2] == "^" else []
    denominator = parser.get_enclosed_tokens(denominator_start)
    if (
        not any(token.symbol for token in order)
        or denominator[2:] != ["^", "{", *order, "}"]
        or not denominator[1].symbol
    ):
        return None
    count, start, end = (
        parser.parse_script(numerator_start + 3, parser.parse_expression),
        parser.closers[numerator_start + 3] + 1,
        parser.closers[numerator_start],
    )
    body = parser.parse_span(start, end, parser.parse_sum) if start < end else None
    parser.position = parser.closers[denominator_start] + 1
    return Op("nth_deriv", (body or _parse_operand(parser), denominator[1].symbol, count))


def parse_slash_derivative(parser: Parser) -> Expr | None:
    """Parse `dy/dx` or `d/dx` at the cursor, or return `None` for other notation."""
    sign, start = parser.peek_token(), parser.position
    slash_position = start + 1
    if parser.peek_token(1).symbol:
        slash_position = parser.find_scripts_end(start + 2)
    slash_position = (
        parser.closers[slash_position] + 1
        if parser.tokens[slash_position] == "(" and slash_position in parser.closers
        else slash_position
    )
    if (
        slash_position + 2 >= parser.end
        or parser.tokens[slash_position : slash_position + 2] != ["/", sign]
        or not parser.tokens[slash_position + 2].symbol
    ):
        return None
    body = parser.parse_span(start + 1, slash_position, parser.parse_factor) if slash_position > start + 1 else None
    parser.position = slash_position + 2
    variable = parser.parse_postfix_operators(identifiers.parse_identifier(parser))
    return _build_derivative(
        parser, body or _parse_operand(parser), variable, "partial" if sign == r"\partial" else "d"
    )


def _build_derivative(parser: Parser, body: Expr, variable: Expr, style: str) -> Expr:
    """Return the derivative of `body` with respect to `variable`.

    `variable` may also be a transpose, or a power or a logarithm, to which the chain rule is applied.
    """
    if is_variable(variable):
        return Op("deriv", (body, variable), style)
    if is_op(variable, "transpose") and is_variable(get_operand(variable)):
        is_field = any(isinstance(term, Op) and term.name == "deriv" for term in get_operands(body, "add"))
        derivative = Op("deriv", (body, get_operand(variable)), style)
        return derivative if is_field else Op("transpose", (derivative,))
    free_variables = get_free_variables(variable)
    symbol = get_base_symbol(free_variables[0]) if free_variables else None
    is_array = symbol and (symbol.is_bold or (symbol.is_capital and parser.has_usage("matrices")))
    if len(free_variables) != 1 or is_array or not is_op(variable, "pow", "log"):
        raise parser.make_error("a derivative must be with respect to a variable, a power of one or its logarithm")
    return Op(
        "div",
        (Op("deriv", (body, free_variables[0]), style), Op("deriv", (variable, free_variables[0]), style)),
        "chain rule",
    )


def _parse_operand(parser: Parser) -> Expr:
    """Parse the operand of a derivative: the rest of the term, or only its leading group or function call."""
    start = parser.position
    is_bracketed = parser.peek_token() in ("(", "[", r"\{") and parser.tokens[parser.get_closer_position() + 1] not in (
        "^",
        "'",
        "(",
    )
    first_factor = parser.parse_signed_operand(parser.parse_factor)
    if (
        not parser.is_at_factor()
        and parser.peek_token() != "/"
        and (parser.peek_token() not in MULTIPLICATION_SIGNS or _is_operand_end(parser))
    ):
        return first_factor
    is_separate_factor = (is_op(first_factor, "transpose") and is_op(get_operand(first_factor), "call")) or (
        parser.peek_token().is_spaced and is_op(first_factor, "log", "call")
    )
    is_unambiguous = get_rational(first_factor) is not None or (
        is_op(first_factor, "transpose") and not is_separate_factor
    )
    if is_unambiguous or parser.select_interpretation(
        AmbiguityKind.DERIVATIVE_SCOPE, not (is_bracketed or is_separate_factor), retry=True
    ):
        parser.position = start
        return parser.parse_signed_operand(lambda: parser.parse_term(lambda _: _is_operand_end(parser)))
    return first_factor


def _is_operand_end(parser: Parser) -> bool:
    """Return whether the cursor is at a multiplication sign that ends the operand of a derivative."""
    return parser.peek_token() in MULTIPLICATION_SIGNS and parser.select_interpretation(
        AmbiguityKind.DERIVATIVE_END, True, retry=True
    )


def parse_gradient(parser: Parser) -> Expr:
    r"""Parse an expression that begins with `\nabla` or `\partial`."""
    if result := parse_slash_derivative(parser):
        return result
    is_squared = (
        parser.peek_token() == r"\nabla"
        and "^" in parser.tokens[parser.position : parser.find_scripts_end(parser.position + 1)]
    )
    result = _parse_nabla(parser)
    if is_squared and parser.select_interpretation(AmbiguityKind.NABLA_AS_LAPLACIAN, False, retry=True):
        return Op("trace", (result,))
    return result


def _parse_nabla(parser: Parser) -> Expr:
    sign, scripts = parser.consume_token(), parser.consume_scripts()
    if "^" in scripts and parser.get_enclosed_tokens(scripts["^"]) != ["2"]:
        raise parser.make_error(
            r"the only supported superscript on \nabla or \partial is 2: write a higher derivative as a fraction", sign
        )
    name, style = "hessian" if "^" in scripts else "deriv", sign[1:]
    if "_" in scripts:
        variable = parser.parse_script(scripts["_"], parser.parse_expression)
        if variable in (Sym("i"), Sym("j"), Sym("k")):
            raise parser.make_error(
                r"the subscript of this derivative is an index: write the variable, as in \partial_{x_i}", sign
            )
        body = _parse_operand(parser)
        return (
            Op(name, (body, variable), style) if name == "hessian" else _build_derivative(parser, body, variable, style)
        )
    if sign == r"\partial":
        raise parser.make_error(
            r"this partial derivative has no variable: write it as a subscript, as in \partial_x", sign
        )
    body = parser.parse_atom()
    calls = [node for node in walk(body) if is_op(node, "call")]
    if calls == [body] and len(body.args) == 2 and not is_variable(body.args[1]):
        point = make_fresh_symbol(
            Sym("u", "bold" if any(isinstance(node, Sym) and node.is_bold for node in walk(body)) else ""),
            set(walk(body)),
        )
        return Op("at", (point, Op(name, (body.args[0](point), point), style), body.args[1]))
    points = as_call(body).arguments if calls == [body] else ()
    if len(points) > 1 and all(isinstance(point, Sym) and not point.is_bold for point in points):
        partials = [Op("deriv", (body, point), "partial") for point in points]
        rows = (
            [Op("deriv", (partial, point), "partial") for point in points] if name == "hessian" else [partial]
            for partial in partials
        )
        return Op("matrix", tuple(Op("row", tuple(row)) for row in rows))
    variables = {argument: None for call in calls for argument in as_call(call).arguments} or {
        name: None
        for name in get_free_variables(body)
        if (symbol := get_base_symbol(name)) and symbol.is_bold and not symbol.is_capital
    }
    if len(variables) != 1 or not is_variable(variable := next(iter(variables))):
        raise parser.make_error(
            r"the variable of this gradient cannot be inferred: write it as a subscript, as in \nabla_x", sign
        )
    return Op(name, (body if calls else parser.parse_postfix_operators(body), variable), style)
