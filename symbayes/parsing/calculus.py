"""Parse operators that bind a variable: sums, products, extrema, integrals, limits and evaluation bars."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from symbayes.analysis import add_integer, iter_statements
from symbayes.analysis.conventions import INDEX_BASE_NAMES, SUMMATION_INDEX_BASE_NAMES
from symbayes.expr import (
    ONE,
    UNSPECIFIED_DOMAIN,
    Expr,
    Num,
    Op,
    Sym,
    get_free_variables,
    get_operands,
    get_rational,
    is_op,
    is_variable,
    make_conjunction,
    mul,
    walk,
)
from symbayes.expr.views import as_binary, as_binder, as_derivative, as_indexed
from symbayes.parsing import identifiers
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.brackets import MID_TOKEN
from symbayes.parsing.command_table import BIG_OPERATORS
from symbayes.parsing.ellipsis import ELLIPSIS_NODE, expand_slice
from symbayes.parsing.events import to_event
from symbayes.parsing.layout import OPERAND_TERMINATORS
from symbayes.parsing.scope import parse_binder_body
from symbayes.parsing.tokens import DIFFERENTIAL_TOKEN, ROW_TOKEN
from symbayes.parsing.usage import is_simple_argument

if TYPE_CHECKING:
    from symbayes.parsing.parser import Parser

_COUNTER_SYMBOLS = frozenset(map(Sym, SUMMATION_INDEX_BASE_NAMES))
"""The symbols that take integer values when a subscript gives them a lower and an upper bound."""
_BinderRange = tuple[Expr, Expr, tuple[Expr, ...]]
"""A bound variable, its domain and the conditions on the variable."""


def _parse_with_bound_variables(parser: Parser, variables: list[Expr], parse: Callable[[], Expr]) -> Expr:
    """Return the result of `parse`, called while `variables` are in scope as bound variables."""
    parser.bound_variables += variables
    try:
        return parse()
    finally:
        del parser.bound_variables[len(parser.bound_variables) - len(variables) :]


def parse_big_operator(parser: Parser) -> Expr:
    """Parse a sum, a product, a union, an intersection or an extremum, with its scripts and its body."""
    if iterated_operator := _parse_iterated_operator(parser):
        return iterated_operator
    previous_token, sign = parser.peek_token(-1), parser.consume_token()
    op_name, scripts = BIG_OPERATORS[sign], parser.consume_scripts()
    is_extremum = "max" in op_name or "min" in op_name
    if "_" not in scripts and is_extremum and (result := _parse_extremum_of_items(parser, op_name, sign)):
        return result
    saved_free_variables = set(parser.free_variables)
    upper = parser.parse_script(scripts["^"], parser.parse_expression) if "^" in scripts else None
    limits = parser.parse_script(scripts["_"], lambda: _parse_limits(parser)) if "_" in scripts else []
    parser.free_variables = saved_free_variables | (parser.free_variables & set(get_free_variables(upper or ONE)))
    candidates = [
        op_name
        for limit in limits
        for op_name in get_free_variables(limit)[:2]
        if op_name not in parser.bound_variables
    ]
    variables = [
        op_name for limit in limits for op_name in _get_limit_variables(limit) if op_name not in parser.bound_variables
    ]
    body = _parse_with_bound_variables(
        parser, candidates, lambda: parse_binder_body(parser, op_name, variables, previous_token=previous_token)
    )
    ranges = _build_ranges(parser, limits, upper, body) if limits else _infer_range(parser, body, upper)
    if is_extremum and not any(is_op(limit, "in", "eq") for limit in limits):
        indices = {index for node in walk(body) if is_op(node, "index") for index in as_indexed(node).indices}
        indices |= _COUNTER_SYMBOLS
        ranges = [
            (
                symbol,
                domain if symbol in indices or domain == UNSPECIFIED_DOMAIN else Op("interval", domain.args),
                constraint,
            )
            for symbol, domain, constraint in ranges
        ]
    is_indexed = is_op(body, "index") and not getattr(as_indexed(body).base, "mark", "")
    if not ranges or (is_extremum and not limits and not is_indexed):
        raise parser.make_error("the bound variable of this operator cannot be inferred: name it in a subscript", sign)
    if op_name.startswith("arg") and len(ranges) > 1:
        conditions = tuple(constraint for _, _, constraints in ranges for constraint in constraints)
        conditions += tuple(
            Op("in", (variable, domain)) for variable, domain, _ in ranges if domain != UNSPECIFIED_DOMAIN
        )
        ranges = [(Op("tuple", tuple(variable for variable, _, _ in ranges)), UNSPECIFIED_DOMAIN, conditions)]
    body = to_event(body) if op_name in ("union_over", "intersection_over") else body
    for variable, domain, conditions in reversed(ranges):
        condition = [conditions[0] if len(conditions) == 1 else make_conjunction(*conditions)] if conditions else []
        body = Op(op_name, (variable, body, domain, *condition), _get_extremum_style(sign))
    return body


def _get_extremum_style(sign: str) -> str:
    """Return the style of the binder `sign`: a supremum or an infimum need not be attained."""
    return "sup" if sign in (r"\sup", r"\inf") else ""


def _get_limit_variables(limit: Expr) -> list[Expr]:
    """Return the variables that `limit`, one part of a subscript, may bind."""
    if is_op(limit, "eq", "in"):
        subject = as_binary(limit).left
        return get_free_variables(subject)[: None if is_op(subject, "tuple") else 1]
    if is_op(limit, "chain"):
        return [as_binary(relation).right for relation in limit.args[:-1]]
    return [limit] if is_variable(limit) else get_free_variables(limit)[:2]


def _parse_iterated_operator(parser: Parser) -> Expr | None:
    r"""Parse `\sum_{x_1} \cdots \sum_{x_n}` as one sum over `x_1, ..., x_n`, or return `None` for other notation.

    A variable that is listed twice is summed twice.
    """
    sign, position, positions = parser.peek_token(), parser.position, []
    while position < parser.end and (
        parser.tokens[position] == r"\dots" or parser.tokens[position : position + 2] == [sign, "_"]
    ):
        positions.append(position)
        position = parser.find_scripts_end(position + 1, "_")
    token_texts: list[str] = [parser.tokens[index] for index in positions]
    if token_texts.count(r"\dots") != 1 or token_texts[-1] != sign or parser.tokens[position] == "^" or "arg" in sign:
        return None
    listed_variables = [
        parser.parse_script(index + 2, parser.parse_relation) if parser.tokens[index] == sign else ELLIPSIS_NODE
        for index in positions
    ]
    if not all(is_variable(variable) or variable == ELLIPSIS_NODE for variable in listed_variables):
        return None
    *outer_variables, sequence = parser.fold_items("seq", list(dict.fromkeys(listed_variables)), sign)
    if not is_op(sequence, "seq"):
        return None
    if len(set(listed_variables)) < len(listed_variables):
        leading_variables = listed_variables[: listed_variables.index(ELLIPSIS_NODE)]
        lower, upper = as_binder(sequence).domain.args
        remaining_range = Op("range", (add_integer(lower, len(set(leading_variables)) - len(outer_variables)), upper))
        outer_variables, sequence = leading_variables, Op("seq", (*sequence.args[:2], remaining_range))
    parser.position = position
    body = _parse_with_bound_variables(parser, listed_variables, lambda: parser.parse_signed_operand(parser.parse_term))
    for variable in (Op("tuple", (sequence,)), *reversed(outer_variables)):
        body = Op(BIG_OPERATORS[sign], (variable, body, UNSPECIFIED_DOMAIN))
    return body


def _parse_extremum_of_items(parser: Parser, op_name: str, sign: str) -> Expr | None:
    r"""Parse the operand of `\max(a, b)` or `\inf\{x : F(x) > p\}`. Return `None` if no bracket follows."""
    if parser.peek_token() not in ("(", "[", r"\{", "{") or op_name.startswith("arg"):
        return None
    if parser.peek_token() == r"\{" and parser.has_top_level_token(parser.position, MID_TOKEN, ":"):
        variable, condition, domain = parser.parse_atom().args
        return Op(op_name, (variable, variable, domain, condition), _get_extremum_style(sign))
    items = parser.parse_bracket_content(parser.parse_items)
    if len(items) == 1 and not is_op(items[0], "seq") and (ranges := _infer_range(parser, items[0], None)):
        return Op(op_name, (ranges[0][0], items[0], UNSPECIFIED_DOMAIN), _get_extremum_style(sign))
    return Op(op_name.removesuffix("_over"), items)


def _parse_limits(parser: Parser) -> list[Expr]:
    r"""Parse the parts of a binder's subscript, such as `i=1, i \ne j`, `x, y` or `k = 1, ..., n`."""
    if parser.peek_token() in ("π", "e"):
        parser.usages.add(("stated", parser.peek_token().symbol))
    start, parts = parser.peek_token(), list[Expr]()
    while not parts or parser.accept_token(",", ":", ";", MID_TOKEN, ROW_TOKEN) or parser.is_at_factor():
        part = expand_slice(parser.parse_relation())
        is_listed = is_op(part, "eq") and not (parser.peek_token(1).symbol and parser.peek_token(2) in ("", ","))
        parts.append(parser.parse_enumeration(part, start) if is_listed else part)
    is_juxtaposed = len(parts) == 1 and is_op(parts[0], "mul") and all(map(is_variable, parts[0].args))
    return list(parts[0].args if is_juxtaposed else parser.fold_items("seq", parts, start))


def _build_ranges(parser: Parser, limits: list[Expr], upper: Expr | None, body: Expr) -> list[_BinderRange]:
    """Return the ranges that `limits` and the superscript `upper` define, or an empty list if they are unsupported."""
    ranges: list[_BinderRange] = []
    pending_variables: list[Expr] = []

    def add_range(variable: Expr, domain: Expr, *conditions: Expr) -> None:
        ranges.extend((pending_variable, domain, ()) for pending_variable in pending_variables)
        ranges.append((variable, domain, conditions))
        pending_variables.clear()

    default_domain = Op("range", (ONE, upper)) if upper else UNSPECIFIED_DOMAIN
    for limit in limits:
        ranged_variables = [variable for variable, _, _ in ranges]
        # In `i : y_i = 1` the second part constrains the bound variable and introduces no new one.
        is_condition = bool(limit.args) and not {*ranged_variables, *pending_variables}.isdisjoint(walk(limit.args[0]))
        match limit:
            case _ if is_variable(limit):
                pending_variables.append(limit)
            case Op("seq"):
                pending_variables.append(Op("tuple", (limit,)))
            case Op("eq", (variable, lower)) if is_variable(variable) and not is_condition and upper:
                add_range(variable, Op("range", (lower, upper)))
            case Op("eq", (Sym() as variable, Num() as lower)) if not is_condition:
                add_range(variable, UNSPECIFIED_DOMAIN, Op("ge", (variable, lower)))
            case Op("in", (variable, domain)) if (
                all(map(is_variable, get_operands(variable, "tuple"))) and not is_condition
            ):
                add_range(variable, domain)
            case Op("chain", (Op("le", (lower, variable)), Op("le", (_, upper_limit)))) if (
                is_variable(variable) and not ranged_variables
            ):
                add_range(variable, Op("range", (lower, upper_limit)))
            case Op(
                "chain", (Op("le" | "lt" as lower_op, (lower, variable)), Op("le" | "lt" as upper_op, (_, upper_limit)))
            ) if variable in _COUNTER_SYMBOLS and not ranged_variables and variable not in parser.bound_variables:
                add_range(
                    variable,
                    Op("range", (add_integer(lower, lower_op == "lt"), add_integer(upper_limit, -(upper_op == "lt")))),
                )
            case Op("chain" | "ne" | "lt" | "le" | "gt" | "ge" | "eq" | "not_in" | "in"):
                ranges.extend((variable, default_domain, ()) for variable in pending_variables)
                pending_variables.clear()
                relations = list(iter_statements(limit))
                sides = [as_binary(relations[0]).left, *(relation.args[-1] for relation in relations)]
                if not ranges:
                    variables = _find_constrained_variables(parser, sides, body)
                    is_bounded = len(sides) > 3 and get_rational(sides[0]) == 1 and not upper
                    ranges.extend(
                        (symbol, Op("range", (ONE, sides[-1])) if is_bounded else default_domain, ())
                        for symbol in variables
                    )
                    if is_bounded and is_op(relations[0], "le") and is_op(relations[-1], "le"):
                        relations = relations[1:-1]
                if not ranges:
                    return []
                ranges[-1] = (*ranges[-1][:2], (*ranges[-1][2], *relations))
            case _:
                return []
    return [*ranges, *((variable, default_domain, ()) for variable in pending_variables)]


def _find_constrained_variables(parser: Parser, sides: list[Expr], body: Expr) -> list[Expr]:
    """Return the variables that the comparison of `sides` binds.

    For `i < j`, these are `i`, and also `j` if it occurs in `body` and is otherwise unbound.
    """
    candidate_sides = sides[1:-1] if len(sides) > 2 else sides
    match candidate_sides[0]:
        case Op("index", (family, Sym() as index)) if (
            index not in parser.bound_variables and index not in parser.free_variables
        ):
            # `t_i < t` selects values of i if i also indexes another family.
            if any(
                is_op(variable, "index") and as_indexed(variable).base != family and index in variable.args
                for variable in get_free_variables(body)
            ):
                return [index]
    variables = [side for side in candidate_sides if is_variable(side) and side not in parser.bound_variables]
    if len(sides) == 2 and len(variables) == 2:
        second_variable = variables[1]
        is_unbound = (
            type(second_variable) is type(variables[0])
            and second_variable in get_free_variables(body)
            and second_variable not in parser.free_variables
        )
        if not is_unbound or not parser.select_interpretation(AmbiguityKind.INDEX_PAIRS, True):
            return variables[:1]
    return variables


def _infer_range(parser: Parser, body: Expr, upper: Expr | None) -> list[_BinderRange]:
    """Return the range of a binder without a subscript: the only unbound index in `body`, or no range."""
    indices = (
        index
        for variable in get_free_variables(body)
        if is_op(variable, "index")
        for index in as_indexed(variable).indices
    )
    unbound_indices = list(
        dict.fromkeys(index for index in indices if isinstance(index, Sym) and index not in parser.bound_variables)
    )
    if len(unbound_indices) != 1:
        return []
    return [(unbound_indices[0], Op("range", (ONE, upper)) if upper else UNSPECIFIED_DOMAIN, ())]


def _is_differential(parser: Parser, position: int) -> bool:
    token, next_token = parser.tokens[position], parser.tokens[position + 1]
    return position + 1 < parser.end and token in ("d", DIFFERENTIAL_TOKEN) and next_token.symbol is not None


def _find_differential(parser: Parser) -> int | None:
    """Return the position of the `dx` of the integral that begins at the cursor, or `None`."""
    nested_integral_count = 0
    for position in parser.iter_top_level_positions():
        token = parser.tokens[position]
        if token in OPERAND_TERMINATORS:
            break
        nested_integral_count += token == r"\int"
        if _is_differential(parser, position) and parser.tokens[position + 1] != "d":
            if not nested_integral_count:
                return position
            nested_integral_count -= 1
    return None


def parse_integral(parser: Parser) -> Expr:
    """Parse an integral. Its differential may precede or follow the integrand, or be in a numerator."""
    sign_position, sign, scripts = parser.position, parser.consume_token(), parser.consume_scripts()
    bounds = [parser.parse_script(scripts[side], parser.parse_relation) for side in "_^" if side in scripts]
    if list(scripts) == ["^"]:
        raise parser.make_error("this integral has an upper limit but no lower limit", sign)
    body: Expr
    start, differential_position = parser.position, _find_differential(parser)
    if differential_position is not None:
        parser.position = differential_position + 1
        variables = [_parse_integration_variable(parser)]
        while _is_differential(parser, parser.position) and not bounds and differential_position > start:
            parser.position += 1
            variables.append(_parse_integration_variable(parser))
        end_position = parser.position
        if parser.peek_token() == "/" and _is_integrand_divisor(parser, variables):
            numerator = (
                ONE
                if differential_position == start
                else _parse_with_bound_variables(
                    parser, variables, lambda: parser.parse_span(start, differential_position, parser.parse_sum)
                )
            )
            parser.position = end_position + 1
            body = Op(
                "div", (numerator, _parse_with_bound_variables(parser, variables, parser.parse_juxtaposition)), "slash"
            )
        elif differential_position == start:
            body = _parse_with_bound_variables(parser, variables, parser.parse_term) if parser.is_at_factor() else ONE
        else:
            end = differential_position - (parser.tokens[differential_position - 1] in (r"\cdot", r"\times"))
            body = _parse_with_bound_variables(
                parser, variables, lambda: parser.parse_span(start, end, parser.parse_sum)
            )
            parser.position = end_position
    elif parser.peek_token() == r"\frac" and _is_differential(parser, (numerator_end := parser.closers[start + 1]) - 2):
        variables = [parser.tokens[numerator_end - 1].symbol or ONE]

        def parse_quotient() -> Expr:
            numerator = (
                parser.parse_span(start + 2, numerator_end - 2, parser.parse_term)
                if numerator_end - 2 > start + 2
                else ONE
            )
            parser.position = numerator_end + 1
            quotient = numerator / parser.parse_bracket_content(parser.parse_expression)
            return (
                mul(quotient, parser.parse_term())
                if parser.is_at_factor() and parser.peek_token() != r"\int"
                else quotient
            )

        body = _parse_with_bound_variables(parser, variables, parse_quotient)
    elif len(bounds) == 1 and isinstance(bounds[0], Sym) and not bounds[0].is_capital:
        variables = [bounds[0]]
        body = _parse_with_bound_variables(parser, variables, parser.parse_term)
    else:
        raise parser.make_error("this integral has no differential: add one, such as dx", sign)
    bounds = [
        as_binary(bound).right if is_op(bound, "eq", "in") and as_binary(bound).left == variables[0] else bound
        for bound in bounds
    ]
    if (
        len(bounds) == 1 and parser.tokens[sign_position - 1] == r"\int" and bounds[0] != variables[0]
    ):  # As in `\iint_D`.
        if not is_op(bounds[0], "reals"):
            raise parser.make_error(
                "a region of integration for several variables is not supported: give each integral its own limits",
                sign,
            )
        bounds = [Op("reals")]
    if (
        not bounds
        and is_op(body, "integral")
        and is_op(as_binder(body).domain, "reals")
        and parser.tokens[start] == r"\int"
    ):
        bounds = [Op("reals")]
    is_unbounded = not bounds or bounds == variables[:1] or (len(bounds) == 1 and is_op(bounds[0], "reals"))
    for variable in variables:
        domain = (
            UNSPECIFIED_DOMAIN if is_unbounded else Op("interval", tuple(bounds)) if len(bounds) == 2 else bounds[0]
        )
        body = Op("integral", (variable, body, bounds[0] if bounds and is_op(bounds[0], "reals") else domain))
    return body


def _is_integrand_divisor(parser: Parser, variables: list[Expr]) -> bool:
    """Return whether the divisor after the slash at the cursor uses one of `variables`, as in `dx / (1 + x)`."""
    start = parser.position + 1 + (parser.peek_token(1) == r"\sqrt")
    divisor = parser.tokens[start : parser.closers.get(start, start) + 1]
    return any(token.symbol in variables for token in divisor)


def _parse_integration_variable(parser: Parser) -> Expr:
    start, variable = parser.peek_token(), identifiers.parse_identifier(parser)
    is_measure = parser.peek_token() == "(" and parser.position in parser.closers
    is_measure = is_measure and is_simple_argument(parser.tokens, parser.closers, parser.position)
    if not is_variable(variable) or parser.peek_token() in ("^", r"\dots") or is_measure:
        raise parser.make_error("a differential must consist of d and one variable, as in dx", start)
    return variable


def parse_limit(parser: Parser) -> Expr:
    sign, scripts = parser.consume_token(), parser.consume_scripts()
    if "_" not in scripts:
        raise parser.make_error("a limit needs a subscript such as x \\to 0", sign)

    def parse_limit_subscript() -> tuple[Expr, Expr]:
        variable, arrow = identifiers.parse_identifier(parser), parser.peek_token()
        if not parser.accept_token(r"\to", r"\downarrow", r"\uparrow"):
            raise parser.make_unexpected_token_error()
        remaining_tokens = parser.tokens[parser.position : parser.end]
        side_token_count = (
            4
            if remaining_tokens[-4:] in (["^", "{", "+", "}"], ["^", "{", "-", "}"])
            else remaining_tokens[-1:] in (["+"], ["-"])
        )
        side = {r"\downarrow": "+", r"\uparrow": "-"}.get(arrow) or (
            remaining_tokens[-1 - (side_token_count == 4)] if side_token_count else ""
        )
        end = parser.end
        point = parser.parse_span(parser.position, end - side_token_count, parser.parse_expression)
        parser.position = end
        return variable, Op("above" if side == "+" else "below", (point,)) if side else point

    saved_free_variables = set(parser.free_variables)
    variable, point = parser.parse_script(scripts["_"], parse_limit_subscript)
    parser.free_variables = saved_free_variables
    return Op(
        "limit",
        (
            variable,
            _parse_with_bound_variables(parser, [variable], lambda: parse_binder_body(parser, "limit", [variable])),
            point,
        ),
    )


def parse_evaluation(parser: Parser, body: Expr) -> Expr:
    """Parse the scripts of the evaluation bar after `body`, as in `...|_{x=a}` or `...|_a^b`."""
    if (result := parse_evaluation_bounds(parser, (body,))) is not None:
        return Op("between", result.args, "bar")
    bar = parser.consume_token()
    for assignment in parser.parse_bracket_content(lambda: parser.parse_items(parser.parse_relation)):
        variables = [as_derivative(node).variable for node in walk(body) if is_op(node, "deriv", "hessian")]
        if is_op(assignment, "eq") and is_variable((equation := as_binary(assignment)).left):
            body = Op("at", (equation.left, body, equation.right), "bar")
        elif len(set(variables)) == 1 and not is_op(assignment, "eq"):
            body = Op("at", (variables[0], body, assignment))
        else:
            raise parser.make_error(
                "the variable of this evaluation cannot be inferred: name it in the subscript, as in x = 0", bar
            )
    return body


def parse_evaluation_bounds(parser: Parser, items: tuple[Expr, ...]) -> Expr | None:
    """Parse the `_a^b` after the bracketed `items` as `F(b) - F(a)`. Return `None` if the scripts are not bounds."""
    start, scripts = parser.position, parser.consume_scripts()
    texts = {side: "".join(parser.get_enclosed_tokens(brace)) for side, brace in scripts.items()}
    is_power_of_entry = texts.get("^") in ("2", "T", r"\top") and set(texts.get("_") or "?") <= INDEX_BASE_NAMES
    if len(scripts) < 2 or len(items) != 1 or is_power_of_entry:
        parser.position = start
        return None
    bounds = [parser.parse_script(scripts[side], parser.parse_relation) for side in "_^"]
    named_variables = [as_binary(bound).left for bound in bounds if is_op(bound, "eq")]
    bounds = [as_binary(bound).right if is_op(bound, "eq") else bound for bound in bounds]
    body_variables = [
        variable for variable in get_free_variables(items[0]) if variable not in get_free_variables(mul(*bounds))
    ]
    integration_variables = [
        token.symbol
        for index, token in enumerate(parser.tokens)
        if token.symbol and index and parser.tokens[index - 1] in ("d", DIFFERENTIAL_TOKEN)
    ]
    candidates = (
        named_variables
        or [symbol for symbol in integration_variables if symbol in get_free_variables(items[0])]
        or (body_variables if len(body_variables) == 1 else [])
    )
    candidates = candidates or [variable for variable in body_variables if variable == Sym("x")]
    if not candidates:
        raise parser.make_error(
            "the variable of these bounds cannot be inferred: name it in the subscript, as in x = 0",
            parser.tokens[start],
        )
    return Op("between", (candidates[0], items[0], Op("interval", tuple(bounds))))
