"""Parse probabilities, moments, entropies and indicators."""

import re
from itertools import takewhile
from typing import TYPE_CHECKING

from symbayes.analysis.conventions import (
    DENSITY_SUBSCRIPT_CAPITALS,
    DETERMINISTIC_ARGUMENT_BASE_NAMES,
    EVENT_CAPITALS,
    LATIN_RANDOM_CAPITALS,
    MEASURE_BASE_NAMES,
    NEVER_EVENT_CAPITALS,
)
from symbayes.expr import (
    DISTRIBUTION_OPS,
    EMPTY_CONJUNCTION,
    INEQUALITY_OPS,
    RELATION_OPS,
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_free_variables,
    is_op,
    is_variable,
    make_conjunction,
    mul,
)
from symbayes.expr.views import as_binary, as_indexed
from symbayes.parsing import identifiers
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.brackets import MID_TOKEN, PARALLEL_TOKEN
from symbayes.parsing.command_table import FUNCTION_COMMANDS, RELATION_SIGNS
from symbayes.parsing.events import is_event, resolve_probability_item, to_event
from symbayes.parsing.layout import OPERAND_TERMINATORS
from symbayes.parsing.tokens import make_symbol_token
from symbayes.parsing.usage import get_family_key, is_simple_argument

if TYPE_CHECKING:
    from symbayes.parsing.parser import Parser

MOMENT_OP_BY_SIGN = {rf"\{name}": name for name in ("expect", "var", "std", "cov", "corr")}
_JOINT_TARGETS_PATTERN = re.compile(r"(?i:p|\\prob)\([A-Z]{2}")
"""Matches a probability of juxtaposed capitals, which shows that the author lists variables without commas."""
_OPENER_TOKENS = ("(", "[", r"\{", "{")


def parse_letter_operator(parser: Parser) -> Expr | None:
    """Parse an operator written as an ordinary letter, such as `P(A)`, `E[X]` or `H(X)`, or return `None`."""
    symbol, start = parser.peek_token().symbol, parser.position
    if symbol is None or symbol.base_name not in "PpQqEVHhIDfF" or symbol.font == "text":
        return None
    opener = parser.find_scripts_end(start + 1)
    if opener >= parser.end or parser.tokens[opener] not in _OPENER_TOKENS[:3] or opener not in parser.closers:
        if symbol == Sym("E") and _is_unbracketed_expectation(parser, opener):
            return parse_moment(parser)
        return parse_indicator(parser) if symbol.base_name == "I" and _has_event_subscript(parser, symbol) else None
    letter, inner_tokens = symbol.base_name, parser.get_enclosed_tokens(opener)
    has_capital = any(
        token.symbol and (token.symbol.is_capital or parser.has_usage("random", token.symbol)) for token in inner_tokens
    )
    if parser.has_top_level_token(opener, PARALLEL_TOKEN) or (letter == "D" and r"\kl" in parser.tokens[start:opener]):
        return parse_divergence(parser) if letter in "DH" else None
    if letter == "I" and (parser.has_top_level_token(opener, *RELATION_SIGNS) or has_interval_subscript(parser)):
        return parse_indicator(parser)
    if (
        symbol == Sym("I")
        and opener == start + 1
        and inner_tokens[:1] in (["A"], ["B"], ["E"])
        and _is_event_indicator(parser, opener)
    ):
        return parse_indicator(parser)
    if letter in "pfF" and (result := _parse_subscripted_density(parser, opener)):
        return result
    if symbol.is_bold and (
        letter not in "PE"
        or (
            not parser.has_top_level_token(opener, *RELATION_SIGNS)
            and parser.tokens[opener] != "["
            and not _is_bold_operator(parser, opener)
        )
    ):
        return None
    is_defined = parser.has_usage("defined", symbol) and parser.tokens[opener] == "(" and not has_capital
    if parser.has_usage("array", symbol) or (is_defined and letter not in MEASURE_BASE_NAMES):
        return None
    if letter in MEASURE_BASE_NAMES:
        return parse_probability(parser) if _is_probability(parser, symbol, opener) else None
    is_square_bracket, is_value = parser.tokens[opener] != "(", parser.has_usage("value", symbol)
    if symbol.accent or (any(token in ("'", "^") for token in parser.tokens[start + 1 : opener]) and letter != "E"):
        return None
    if letter == "E":
        has_simple_argument = is_simple_argument(
            parser.tokens, parser.closers, opener
        ) and not parser.has_top_level_token(opener, MID_TOKEN)
        default = is_square_bracket or (
            not is_value and (has_capital or not has_simple_argument or parser.has_usage("moments"))
        )
        default = default and (
            is_square_bracket
            or not parser.has_top_level_token(opener, ",")
            or parser.has_top_level_token(opener, MID_TOKEN)
        )
        is_unambiguous = is_square_bracket or has_capital
        return (
            parse_moment(parser)
            if parser.select_interpretation(
                AmbiguityKind.E_AS_EXPECTATION, default, is_uncertain=not is_unambiguous, retry=True
            )
            else None
        )
    if letter == "V" and opener == start + 1 and not is_value and not parser.has_top_level_token(opener, ","):
        default = is_square_bracket or (has_capital and not parser.has_usage("matrices"))
        is_variance = parser.select_interpretation(AmbiguityKind.V_AS_VARIANCE, default, retry=not is_square_bracket)
        return parse_moment(parser) if is_variance else None
    if letter == "I" and (
        parser.has_top_level_token(opener, ";")
        or ((has_capital or is_square_bracket) and parser.has_top_level_token(opener, ","))
    ):
        return _parse_information_measure(parser)
    if letter in "Hh" and opener == start + 1 and not is_value:
        has_distribution_argument = inner_tokens[:1] in (["p"], ["q"]) and not parser.has_usage(
            "stated", inner_tokens[0].symbol
        )
        is_function = not parser.has_top_level_token(opener, MID_TOKEN) and (
            parser.is_in_moment
            or parser.has_usage("at points", symbol)
            or (
                parser.has_top_level_token(opener, ",")
                and parser.has_top_level_token(opener, *DETERMINISTIC_ARGUMENT_BASE_NAMES)
            )
        )
        default = (
            (has_capital and not parser.has_usage("matrices") and not is_function)
            or is_square_bracket
            or symbol.font == "bb"
            or (letter == "H" and (has_distribution_argument or parser.has_top_level_token(opener, MID_TOKEN)))
        )
        if parser.select_interpretation(
            AmbiguityKind.H_AS_ENTROPY, default, subject=letter, is_uncertain=letter == "h"
        ):
            return _parse_information_measure(parser)
    return None


def _is_event_indicator(parser: Parser, opener: int) -> bool:
    """Return whether the `I` before the bracket at `opener` is an indicator, not a mutual information or a matrix."""
    if (
        parser.has_top_level_token(opener, ",", ";", "+", "-")
        or parser.has_usage("matrices")
        or parser.has_usage("defined", Sym("I"))
    ):
        return False
    default = parser.token_set.isdisjoint((r"\log", r"\ln"))
    return parser.select_interpretation(AmbiguityKind.INDICATOR_CALL, default, retry=True)


def _is_bold_operator(parser: Parser, opener: int) -> bool:
    """Return whether a bold `P` or `E` before the bracket at `opener` is an operator.

    It is an operator if the bracket contains a capital and the formula has no other array.
    """
    has_arrays = any(
        token.symbol and token.symbol.is_bold and token.symbol.base_name not in "PE" for token in parser.tokens
    )
    has_capital = any(token.symbol and token.symbol.is_capital for token in parser.get_enclosed_tokens(opener))
    return has_capital and not has_arrays and not parser.has_usage("matrices")


def has_interval_subscript(parser: Parser) -> bool:
    """Return whether the token at the cursor has an interval as its subscript, as an indicator does."""
    return (
        parser.peek_token(1) == "_"
        and parser.peek_token(3) in ("(", "[")
        and parser.has_top_level_token(parser.position + 3, ",")
    )


def _has_event_subscript(parser: Parser, symbol: Sym) -> bool:
    """Return whether the cursor is at `I_{X > a}`, or at `I_A` where `A` is not a dimension."""
    if parser.peek_token(1) != "_":
        return False
    if parser.peek_token(3) == r"\{" or parser.has_top_level_token(parser.position + 2, *RELATION_SIGNS):
        return True
    may_be_event = parser.peek_token(3) in EVENT_CAPITALS and not symbol.is_bold
    return may_be_event and parser.select_interpretation(AmbiguityKind.INDICATOR_SUBSCRIPT, True)


def _is_unbracketed_expectation(parser: Parser, scripts_end: int) -> bool:
    r"""Return whether the `E` at the cursor is an expectation without brackets, as in `E X` or `E_q \log p`.

    `scripts_end` is the position after the scripts of the `E`.
    """
    next_token = parser.tokens[scripts_end if scripts_end < parser.end else -1]
    takes_operand = next_token in (r"\log", r"\ln", r"\sum", r"\lvert", r"\lVert") or next_token in NEVER_EVENT_CAPITALS
    takes_operand |= r"\sim" in parser.tokens[parser.position : scripts_end]
    if (
        not takes_operand
        and scripts_end == parser.position + 1
        and parser.has_usage("moments")
        and not parser.has_usage("matrices")
    ):
        operand = takewhile(lambda token: token not in OPERAND_TERMINATORS, parser.tokens[scripts_end : parser.end][:8])
        is_factor = next_token.symbol is not None or next_token in (r"\sqrt", r"\frac", *FUNCTION_COMMANDS)
        takes_operand = is_factor and any(token in LATIN_RANDOM_CAPITALS for token in operand)
    return (
        takes_operand
        and not parser.has_usage("stated", Sym("E"))
        and parser.select_interpretation(AmbiguityKind.E_AS_EXPECTATION, True)
    )


def _is_probability(parser: Parser, symbol: Sym, opener: int) -> bool:
    """Return whether `symbol`, a p or q before the bracket at `opener`, denotes a probability or a density."""
    scripts = parser.tokens[parser.position + 1 : opener]
    inner_tokens = parser.get_enclosed_tokens(opener)
    has_simple_argument = is_simple_argument(parser.tokens, parser.closers, opener)
    is_event = parser.has_top_level_token(opener, r"\cap", r"\cup", *RELATION_SIGNS)
    is_squared = re.search(r"\^\{[2-9]\}", "".join(scripts)) and (
        is_event or (has_simple_argument and "," not in inner_tokens)
    )
    if "^" in scripts and not (
        is_squared or "*" in scripts or "(" in scripts or parser.has_top_level_token(opener, MID_TOKEN)
    ):
        return False
    # The EM objective Q(θ | θ_old) also has a bar, but a proposal Q(θ' | θ) is a distribution.
    is_em_objective = (
        symbol.base_name == "Q"
        and sum(token.symbol is not None and token.symbol.base_name == "θ" for token in inner_tokens) == 2
    )
    if is_event or (
        parser.has_top_level_token(opener, MID_TOKEN)
        and not (is_em_objective and "'" not in inner_tokens and "*" not in inner_tokens)
    ):
        return True
    if not symbol.is_capital and not parser.has_top_level_token(opener, ",", ";"):
        # A p applied to numerals is a single function, not the marginal density of its argument.
        if parser.has_usage("at numbers", symbol) or (
            parser.has_usage("called", symbol) and not has_simple_argument and inner_tokens[:1] != ["1"]
        ):
            return not parser.has_usage("at numbers", symbol) and not parser.has_usage("value", symbol)
        return has_simple_argument and not (
            parser.has_usage("stated", symbol) and parser.tokens[parser.closers[opener] + 1] == "^"
        )
    if symbol.base_name == "Q" and not any(token.symbol and token.symbol.is_capital for token in inner_tokens):
        return parser.select_interpretation(
            AmbiguityKind.MEASURE_Q, r"\kl" in parser.token_set or parser.has_usage("called", Sym("P"))
        )
    is_value = parser.has_usage("value", get_family_key(symbol) if "_" in scripts else symbol)
    # A transposed bracket is a matrix, and `P(1 + r)` a multiple of a principal.
    is_factor = parser.get_enclosed_tokens(parser.closers[opener] + 2) in (["T"], [r"\top"]) or inner_tokens[:1] == [
        "I"
    ]
    is_factor = is_factor or (inner_tokens[:1] == ["1"] and not parser.has_usage("called", symbol))
    return has_simple_argument or not ((is_value or is_factor) and parser.has_top_level_token(opener, "+", "-"))


def _parse_subscripted_density(parser: Parser, opener: int) -> Expr | None:
    r"""Parse `f_X(x)` or `p_{X|Y}(x|y)` as a density and `F_X(x)` as `P(X \le x)`, or return `None`."""
    start, letter = parser.position, parser.peek_token()
    if parser.peek_token(1) != "_" or parser.closers[start + 2] + 1 != opener or letter not in ("p", "f", "F"):
        return None
    subscript = parser.get_enclosed_tokens(start + 2)
    if not subscript or not all(
        token in (",", MID_TOKEN) or (token.symbol and token.symbol.base_name in DENSITY_SUBSCRIPT_CAPITALS)
        for token in subscript
    ):
        return None
    if not parser.select_interpretation(AmbiguityKind.SUBSCRIPTED_DENSITY, True, subject=letter, is_uncertain=False):
        return None
    parser.position = opener
    points = parser.parse_bracket_content(
        lambda: (
            parser.parse_items(),
            parser.parse_items(parser.parse_relation) if parser.accept_token(MID_TOKEN, ";", ":") else (),
        )
    )
    bar_index = next((index for index, token in enumerate(subscript) if token == MID_TOKEN), len(subscript))
    variables = [
        [token.symbol for token in side if token.symbol] for side in (subscript[:bar_index], subscript[bar_index:])
    ]
    if len(variables[0]) != len(points[0]) or (variables[1] and len(variables[1]) != len(points[1])):
        parser.position = start
        return None
    # As in E[log f_X(X)], which does not refer to an event X = X.
    is_applied_to_subscript = letter != "F" and tuple(variables[0]) == points[0]
    if not is_applied_to_subscript and any(
        variable in variables[0] for point in points[0] for variable in get_free_variables(point)
    ):
        raise parser.make_error(
            "a density or distribution function of X cannot be applied to an expression in X "
            "itself: use a lowercase argument",
            letter,
        )
    events = (Op("le" if letter == "F" else "eq", pair) for pair in zip(variables[0], points[0], strict=True))
    targets = make_conjunction(*points[0] if is_applied_to_subscript else events)
    pairs = zip(variables[1], points[1], strict=False)
    conditions = [
        point if is_op(point, "eq") or point == variable else Op("eq", (variable, point)) for variable, point in pairs
    ]
    return Op(
        "prob",
        (Sym("P" if letter == "F" else "p"), targets, make_conjunction(*conditions or points[1])),
        "f" if letter == "f" else "",
    )


def parse_probability(parser: Parser) -> Expr:
    measure: Expr = Sym("P")
    if parser.peek_token().symbol and not parser.peek_token().symbol.is_bold:  # type: ignore[union-attr]
        measure = identifiers.parse_identifier(parser)
    else:
        parser.position += 1
        if parser.accept_token("_"):
            measure = Op("index", (measure, *parser.parse_bracket_content(parser.parse_items)))
    measure, power = measure.args if is_op(measure, "pow") else (measure, None)
    if parser.peek_token() == "^" and parser.peek_token(2).isdigit() and parser.consume_token():
        power = parser.parse_bracket_content(parser.parse_expression)
    is_primed = parser.accept_token("'")
    if parser.peek_token() not in _OPENER_TOKENS:
        raise parser.make_error("the event of a probability must be in brackets, as in P(A)")
    opener = parser.peek_token()

    def parse_sides() -> tuple[Op, Op]:
        targets = parser.parse_event_list()
        if parser.peek_token(2) in LATIN_RANDOM_CAPITALS:
            parser.is_in_probability = bool(_JOINT_TARGETS_PATTERN.search("".join(parser.tokens)))
        conditions = parser.parse_conditions()
        while parser.peek_token() in (";", ":", MID_TOKEN):
            conditions = make_conjunction(conditions, parser.parse_conditions())
        return targets, conditions

    was_in_probability, parser.is_in_probability = parser.is_in_probability, True
    try:
        result = Op("prob", (measure, *parser.parse_bracket_content(parse_sides)), "square" if opener == "[" else "")
    finally:
        parser.is_in_probability = was_in_probability
    result = _resolve_primed_probability(parser, result) if is_primed else result
    return result if power is None else result**power


def _resolve_primed_probability(parser: Parser, probability: Op) -> Op:
    """Return `probability`, written as `p'(x)`, as the derivative of a density or as a second distribution."""
    measure, targets, conditions = probability.args
    symbol = get_base_symbol(measure)
    assert symbol is not None
    has_derivative = not symbol.is_capital and len(targets.args) == 1 and isinstance(targets.args[0], Sym)
    if has_derivative and parser.select_interpretation(AmbiguityKind.PRIMED_DENSITY, not conditions.args):
        return Op("deriv", (probability, targets.args[0]), "d")
    primed_measure = (
        Op("index", (symbol.with_added_mark("'"), *as_indexed(measure).indices))
        if measure.args
        else symbol.with_added_mark("'")
    )
    return probability.with_args((primed_measure, targets, conditions))


def parse_moment(parser: Parser) -> Expr:
    was_in_moment, parser.is_in_moment = parser.is_in_moment, True
    try:
        return _parse_moment(parser)
    finally:
        parser.is_in_moment = was_in_moment


def _parse_moment(parser: Parser) -> Expr:
    sign = parser.consume_token()
    op_name = MOMENT_OP_BY_SIGN.get(sign) or ("expect" if sign.symbol and sign.symbol.base_name == "E" else "var")
    scripts = parser.consume_scripts()
    subscript = (
        parser.parse_script(scripts["_"], lambda: _parse_moment_subscript(parser))
        if "_" in scripts
        else EMPTY_CONJUNCTION
    )
    if parser.peek_token() in _OPENER_TOKENS:
        is_parenthesis = parser.peek_token() == "("
        has_semicolon = parser.has_top_level_token(parser.position, ";") and not parser.has_top_level_token(
            parser.position, MID_TOKEN
        )
        bodies, conditions = parser.parse_bracket_content(lambda: (parser.parse_items(), parser.parse_conditions()))
        is_restricted = has_semicolon and op_name == "expect" and all(map(_is_restriction, conditions.args))
        if is_restricted and parser.select_interpretation(AmbiguityKind.RESTRICTED_EXPECTATION, True):
            event = conditions.args[0] if len(conditions.args) == 1 else conditions
            bodies, conditions = (mul(bodies[0], Op("indicator", (event,))), *bodies[1:]), EMPTY_CONJUNCTION
        exponent = parser.get_enclosed_tokens(parser.position + 1) if parser.peek_token() == "^" else []
        is_sum = is_op(bodies[0], "add")
        has_factor = (
            is_parenthesis and is_sum and (parser.peek_token() == "(" or parser.peek_token() in NEVER_EVENT_CAPITALS)
        )
        has_power = bool(exponent) and (
            _is_difference(bodies[0]) or (is_parenthesis and (is_sum or is_op(bodies[0], "mul")))
        )
        default = is_parenthesis and is_sum and not parser.peek_token().symbol
        is_ambiguous = op_name == "expect" and not conditions.args and (has_factor or has_power)
        if is_ambiguous and parser.select_interpretation(AmbiguityKind.EXPECTATION_POWER, default, retry=True):
            first_factor = parser.parse_postfix_operators(bodies[0])
            bodies = (
                first_factor * parser.parse_factor() if parser.peek_token() == "(" or has_factor else first_factor,
            )
    else:
        bodies, conditions = (_parse_unbracketed_operand(parser),), EMPTY_CONJUNCTION
    if op_name == "cov" and len(bodies) == 1:
        op_name = "var"
    if len(bodies) != (arity := 2 if op_name in ("cov", "corr") else 1):
        raise parser.make_error(f"this operator takes {arity} argument{'s' * (arity > 1)}, but got {len(bodies)}", sign)
    result = Op(op_name, (*bodies, conditions, subscript))
    return Op("pow", (result, parser.parse_script(scripts["^"], parser.parse_expression))) if "^" in scripts else result


def _is_difference(body: Expr) -> bool:
    """Return whether `body` is a difference. Such a body often has mean 0, so a following square may
    apply to `body`.
    """
    return is_op(body, "add") and len(body.args) == 2 and is_op(body.args[1], "neg")


def _is_restriction(item: Expr) -> bool:
    """Return whether `item`, after the semicolon of an expectation, is an event and not a parameter."""
    subject = get_base_symbol(as_binary(item).left if is_op(item, *RELATION_OPS) else item)
    is_latin_capital = subject is not None and subject.is_capital and subject.base_name.isascii()
    return is_op(item, *INEQUALITY_OPS, "and", "or", "not") or (
        is_latin_capital and (is_event(item) or bool(item.args))
    )


def _parse_unbracketed_operand(parser: Parser) -> Expr:
    start, factors = parser.peek_token(), [parser.parse_factor()]
    while parser.is_at_factor() and parser.peek_token() not in MOMENT_OP_BY_SIGN and parser.peek_token() != "E":
        factors.append(parser.parse_factor())
    operand = parser.build_product(factors, "", start)
    if (
        parser.peek_token() in (r"\cdot", "/")
        and parser.peek_token(1) in NEVER_EVENT_CAPITALS
        and parser.select_interpretation(AmbiguityKind.EXPECTATION_SCOPE, True, retry=True)
    ):
        return operand / parser.parse_factor() if parser.consume_token() == "/" else operand * parser.parse_factor()
    return operand


def _parse_moment_subscript(parser: Parser) -> Expr:
    def parse_subscript_item() -> Expr:
        items = parser.parse_items()
        subject = items[0] if len(items) == 1 else make_conjunction(*items)
        if parser.accept_token(r"\sim"):
            if isinstance(subject, Sym):
                _fill_placeholder(parser, subject)
            return Op("sim", (subject, parser.parse_expression(), EMPTY_CONJUNCTION))
        return Op("given", (subject, parser.parse_event_list())) if parser.accept_token(MID_TOKEN) else subject

    parts = [parse_subscript_item()]
    while parser.accept_token(","):
        parts.append(parse_subscript_item())
    return parts[0] if len(parts) == 1 else make_conjunction(*parts)


def _fill_placeholder(parser: Parser, variable: Sym) -> None:
    r"""Replace the dot of the distribution `p(\cdot | s)` at the cursor by `variable`, which has that distribution."""
    opener = parser.find_scripts_end(parser.position + 1)
    if parser.tokens[opener : opener + 2] == ["(", r"\cdot"] and parser.tokens[opener + 2] in (MID_TOKEN, ";", ")"):
        parser.tokens[opener + 1] = make_symbol_token(variable, parser.tokens[opener + 1].offset)


def _parse_information_measure(parser: Parser) -> Expr:
    sign = parser.consume_token()
    parser.consume_scripts()

    def parse_variable() -> Expr:
        item = parser.parse_relation()
        return (
            resolve_probability_item(parser, item) if is_op(item, "mul") and all(map(is_variable, item.args)) else item
        )

    def parse_entropy() -> Expr:
        variables = parser.parse_items(parse_variable)
        if len(variables) == 2 and all(_is_distribution(variable) for variable in variables):
            return Op("cross_entropy", variables)
        return Op(
            "entropy",
            (
                make_conjunction(*variables),
                make_conjunction(*parser.parse_items(parse_variable))
                if parser.accept_token(MID_TOKEN)
                else EMPTY_CONJUNCTION,
            ),
        )

    def parse_mutual_information() -> Expr:
        leading_items = parser.parse_items(parse_variable)
        if len(leading_items) > 2 and parser.peek_token() != ";":
            raise parser.make_error(
                "the two sides of a mutual information must be separated by a semicolon, as in I(X; Y, Z)", sign
            )
        left, right = (
            (leading_items, parser.parse_items(parse_variable))
            if parser.accept_token(";")
            else (leading_items[:1], leading_items[1:])
        )
        return Op(
            "mutual",
            (
                make_conjunction(*left),
                make_conjunction(*right),
                make_conjunction(*parser.parse_items(parse_variable))
                if parser.accept_token(MID_TOKEN)
                else EMPTY_CONJUNCTION,
            ),
        )

    result = parser.parse_bracket_content(
        parse_entropy if sign.symbol and sign.symbol.base_name in "Hh" else parse_mutual_information
    )
    # A lowercase h denotes differential entropy, which may be negative.
    return Op("entropy", result.args, "h") if sign == "h" and is_op(result, "entropy") else result


def _is_distribution(expr: Expr) -> bool:
    symbol = get_base_symbol(expr)
    return is_op(expr, "prob", "pdf", *DISTRIBUTION_OPS) or (
        is_variable(expr) and symbol is not None and symbol.base_name in MEASURE_BASE_NAMES
    )


def parse_divergence(parser: Parser) -> Expr:
    sign = parser.consume_token()
    subscript = parser.consume_scripts().get("_")
    if subscript and parser.get_enclosed_tokens(subscript) not in ([r"\kl"], ["K", "L"]):
        raise parser.make_error("the only supported divergence is the Kullback-Leibler divergence", sign)
    if parser.peek_token() not in _OPENER_TOKENS:
        raise parser.make_error(r"the two distributions of a divergence must be in brackets, as in KL(p \| q)")

    def parse_sides() -> tuple[Expr, Expr]:
        left = parser.parse_expression()
        if not parser.accept_token(PARALLEL_TOKEN, ",", MID_TOKEN, ";"):
            raise parser.make_unexpected_token_error()
        return left, parser.parse_expression()

    return Op("kl", parser.parse_bracket_content(parse_sides))


def parse_indicator(parser: Parser) -> Expr:
    opener = parser.find_scripts_end(parser.position + 1)
    if parser.has_top_level_token(opener, ";") and not parser.has_top_level_token(
        opener, "<", ">", r"\le", r"\ge", r"\in"
    ):
        return _parse_information_measure(parser)  # A blackboard bold I denotes mutual information here.
    parser.position += 1
    return parse_indicator_argument(parser)


def parse_indicator_argument(parser: Parser) -> Expr:
    """Parse the event of an indicator whose sign has been consumed."""
    if parser.accept_token("_"):
        event = to_event(parser.parse_bracket_content(parser.parse_event))
        if (
            parser.peek_token() == "("
            and parser.position in parser.closers
            and is_simple_argument(parser.tokens, parser.closers, parser.position)
            and not (isinstance(event, Op) and event.name in ("and", *RELATION_SIGNS.values()))
        ):
            event = Op("in", (parser.parse_bracket_content(parser.parse_expression), event))
        return Op("indicator", (event,))
    if parser.peek_token() not in _OPENER_TOKENS:
        return Op("ones" if parser.peek_token() == "^" and parser.peek_token(2) in ("T", r"\top") else "identity")
    items = parser.parse_bracket_content(parser.parse_event_list).args
    return Op("indicator", (items[0] if len(items) == 1 else make_conjunction(*items),))
