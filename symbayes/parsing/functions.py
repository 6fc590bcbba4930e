"""Parse an identifier before a bracket as a product, a user-defined function or a conventional function."""

import re
from typing import TYPE_CHECKING

from symbayes.analysis.conventions import (
    APPLIED_BASE_NAMES,
    FUNCTION_BASE_NAMES,
    FUNCTIONAL_CAPITALS,
    SUMMATION_INDEX_BASE_NAMES,
)
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    ONE,
    TWO,
    UNSPECIFIED_DOMAIN,
    Expr,
    Num,
    Op,
    Sym,
    add,
    contains_op,
    get_base_symbol,
    get_rational,
    get_symbols,
    is_op,
    is_variable,
    make_conjunction,
    serialize,
)
from symbayes.expr.views import as_power
from symbayes.parsing import arrays, calculus, distributions, identifiers, probability
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.brackets import MID_TOKEN
from symbayes.parsing.command_table import FUNCTION_COMMANDS, LIST_FUNCTION_ARITIES, NUMBER_SET_BY_LETTER
from symbayes.parsing.derived_functions import apply_function
from symbayes.parsing.events import RANDOM_VARIABLES
from symbayes.parsing.scope import parse_function_operand
from symbayes.parsing.tokens import BEGIN_TOKEN, NAME_TOKEN, WORD_TOKEN, is_numeral, make_token
from symbayes.parsing.usage import get_family_key, is_simple_argument

if TYPE_CHECKING:
    from symbayes.parsing.parser import Parser

CONVENTIONAL_FUNCTIONS = {
    ("Γ", 1): ("gamma", "the gamma function"),
    ("B", 2): ("beta", "the beta function"),
    ("C", 2): ("binom", "a binomial coefficient"),
    ("ρ", 2): ("corr", "the correlation"),
    ("ψ", 1): ("digamma", "the digamma function"),
    ("Φ", 1): ("normal_cdf", "the standard normal distribution function"),
    ("σ", 1): ("sigmoid", "the logistic function"),
}
"""The operator and description of each letter and arity, unless an assumption defines the letter."""
_INVERSE_BY_FUNCTION = {
    "sin": "arcsin",
    "cos": "arccos",
    "tan": "arctan",
    "sinh": "arsinh",
    "cosh": "arcosh",
    "tanh": "artanh",
    "sigmoid": "logit",
    "logit": "sigmoid",
}
_NON_INVERTIBLE_FUNCTIONS = ("det", "trace", "diag", "rank")
_DERIVATIVE_ORDERS = tuple(map(Num, range(1, 10)))
_BINDER_SIGN_BY_SYMBOL = {Sym("Σ"): r"\sum", Sym("Π"): r"\prod"}
_CONSTANT_OP_BY_SYMBOL = {Sym("π"): "pi", Sym("e"): "e"}


def parse_identifier_atom(parser: Parser) -> Expr:
    """Parse an atom that begins with an identifier."""
    symbol = parser.peek_token().symbol
    assert symbol is not None
    if (symbol.font == "bb" and symbol.base_name in NUMBER_SET_BY_LETTER) or (
        symbol == Sym("N", "cal") and parser.peek_token(-1) == r"\in"
    ):
        return arrays.parse_number_set(parser)
    if symbol == Sym("C", "bb") and parser.peek_token(-1) == r"\in":
        raise parser.make_error("complex numbers are not supported")
    if result := distributions.parse_distribution(parser) or probability.parse_letter_operator(parser):
        return result
    if result := _parse_order_term(parser, symbol) or _parse_greek_binder(parser, symbol):
        return result
    if (
        symbol.font == "text"
        and parser.has_source_spelling(parser.peek_token(), r"\operatorname")
        and _is_before_operand(parser)
    ):
        parser.position += 1
        return symbol(parse_function_operand(parser, symbol.base_name))
    if result := _parse_order_statistic(parser, symbol):
        return result
    is_applied_delta = symbol == Sym("δ") and parser.peek_token(1) == "(" and not parser.has_usage("value", symbol)
    if is_applied_delta and r"\int" in parser.tokens[: parser.position]:
        raise parser.make_error("the Dirac delta function is not supported")
    subject = identifiers.parse_identifier(parser)
    if parser.peek_token() in ("(", "[", "'", "^") and (result := _parse_call(parser, subject, symbol)):
        return result
    match subject:
        case Sym() if subject in _CONSTANT_OP_BY_SYMBOL and _is_constant(parser, subject):
            return Op(_CONSTANT_OP_BY_SYMBOL[subject])
        case Op("index", (Sym("δ", font="") | Sym("I", font="" | "bold"), row, column)) if not parser.has_usage(
            "stated", symbol
        ):
            return Op("delta", (row, column))
    return arrays.resolve_identity(parser, subject) or arrays.resolve_bold_entry(parser, subject) or subject


def _is_before_operand(parser: Parser) -> bool:
    """Return whether the operator name at the cursor is applied without brackets to a following
    identifier or numeral.
    """
    next_token = parser.peek_token(1)
    return is_numeral(next_token) or (next_token.symbol is not None and next_token != WORD_TOKEN)


def _parse_order_term(parser: Parser, symbol: Sym) -> Expr | None:
    r"""Parse `O(n)`, `o_p(1)` or `\Theta(n)`, or return `None` for other notation."""
    if symbol.base_name not in ("O", "o", "Θ", "Ω") or symbol.is_bold or parser.has_usage("value", symbol):
        return None
    opener = parser.find_scripts_end(parser.position + 1, "_")
    subscript = "".join(parser.get_enclosed_tokens(parser.position + 2)) if parser.peek_token(1) == "_" else ""
    if parser.tokens[opener] != "(" or opener not in parser.closers or subscript not in ("", "p", "P", r"\prob"):
        return None
    if symbol.base_name in "ΘΩ":
        is_size = {"n", "N", "1"} & set(parser.get_enclosed_tokens(opener)) and not parser.has_top_level_token(
            opener, ",", "-"
        )
        if (
            not is_size
            or parser.has_usage("defined", symbol)
            or not parser.select_interpretation(AmbiguityKind.ORDER_OF_GROWTH, True, label=symbol.base_name)
        ):
            return None
    variant = Sym(symbol.base_name, accent=symbol.accent)
    variants = (variant[Sym("p")],) if subscript else (variant,) if variant not in (Sym("O"), Sym("o")) else ()
    parser.position = opener
    return Op(
        "little_o" if symbol.base_name == "o" else "big_o",
        (parser.parse_bracket_content(parser.parse_expression), *variants),
    )


def _parse_greek_binder(parser: Parser, symbol: Sym) -> Expr | None:
    """Parse a sum or a product that is written with a capital sigma or pi. Return `None` if `symbol` is a variable."""
    if symbol not in _BINDER_SIGN_BY_SYMBOL or parser.has_usage("array", symbol):
        return None
    subscript = parser.get_enclosed_tokens(parser.position + 2) if parser.peek_token(1) == "_" else []
    if not {"=", r"\in"} & set(subscript):
        operand = parser.find_scripts_end(parser.position + 1)
        indices = (
            parser.get_enclosed_tokens(operand + 2)
            if parser.tokens[operand + 1] == "_" and operand < parser.end
            else []
        )
        is_indexed = len(indices) == 1 and indices[0] in SUMMATION_INDEX_BASE_NAMES and subscript in ([], indices)
        is_scalar = (
            not parser.has_usage("matrices") and parser.tokens[operand] != NAME_TOKEN and parser.peek_token(1) != "^"
        )
        if not (is_indexed and is_scalar and indices[0].symbol not in parser.bound_variables):
            return None
        if not parser.select_interpretation(AmbiguityKind.GREEK_BINDER, True, subject=symbol.base_name, retry=True):
            return None
    parser.tokens[parser.position] = make_token(_BINDER_SIGN_BY_SYMBOL[symbol], parser.peek_token().offset)
    return calculus.parse_big_operator(parser)


def _parse_order_statistic(parser: Parser, symbol: Sym) -> Expr | None:
    """Parse `X_{(1)}` as the minimum of a sample and `X_{(n)}` as its maximum, or return `None`."""
    script = parser.get_enclosed_tokens(parser.position + 2) if parser.peek_token(1) == "_" else []
    if len(script) != 3 or script[0] != "(":
        return None
    if script[1] not in ("1", "n", "N"):
        raise parser.make_error("the only supported order statistics are X_{(1)} and X_{(n)}", script[1])
    parser.position = parser.closers[parser.position + 2] + 1
    index = Sym("i")
    domain = Op("range", (ONE, script[1].symbol)) if script[1].symbol else UNSPECIFIED_DOMAIN
    return Op("min_over" if script[1] == "1" else "max_over", (index, symbol[index], domain))


def _is_constant(parser: Parser, symbol: Sym) -> bool:
    if (
        symbol in parser.bound_variables
        or parser.has_usage("stated", symbol)
        or parser.get_enclosed_tokens(parser.position + 1) in (["T"], [r"\top"])
    ):
        return False
    if (
        symbol.base_name == "e"
        and parser.peek_token() == "^"
        and parser.get_enclosed_tokens(parser.position + 1) != ["2"]
    ):
        return True
    letter = symbol.base_name
    is_listed = (
        parser.position == 1
        and parser.peek_token() in ("=", ":=")
        and parser.peek_token(1) in ("(", "[", r"\{", BEGIN_TOKEN)
    )
    return parser.select_interpretation(
        AmbiguityKind.NAMED_CONSTANT,
        not (is_listed and parser.has_usage("value", get_family_key(symbol))),
        subject=letter,
        is_uncertain=letter == "e",
    )


def _parse_call(parser: Parser, subject: Expr, symbol: Sym) -> Expr | None:
    """Parse the application of `subject`, with any primes or power, to a bracket.

    Return `None` if the bracket is a factor and not an argument list.
    """
    if is_op(subject, "pow") and is_variable((power := as_power(subject)).base):
        if (
            get_rational(power.exponent) == -1
            and parser.peek_token() == "("
            and _is_inverse_function(parser, symbol, parser.position)
        ):
            return Op("inverse_call", (power.base, parser.parse_bracket_content(parser.parse_expression)))
        call = _parse_call(parser, power.base, symbol) if _is_argument_list(parser, parser.position) else None
        return call and call**power.exponent
    opener = parser.find_scripts_end(parser.position, "^'")
    if (
        not is_variable(subject)
        or parser.peek_token(opener - parser.position) not in ("(", "[")
        or opener not in parser.closers
    ):
        return None
    script = "".join(token for token in parser.tokens[parser.position : opener] if token not in ("^", "{", "}"))
    if script == "-1" and _is_inverse_function(parser, symbol, opener):
        parser.position = opener
        point = parser.parse_bracket_content(parser.parse_expression)
        is_logistic = subject == Sym("σ") and is_op(
            _find_conventional_function(parser, subject, (point,)) or point, "sigmoid"
        )
        return Op("logit", (point,)) if is_logistic else Op("inverse_call", (subject, point))
    if (power_match := re.fullmatch("('{1,9})([2-9])", script)) and identifiers.is_derivative(parser, symbol, opener):
        parser.position = opener
        point = parser.parse_bracket_content(parser.parse_expression)
        return _build_derivative_call(parser, subject, len(power_match[1]), (point,)) ** Num(int(power_match[2]))
    exponent = parser.position + 1
    is_symbolic = (
        re.fullmatch(r"[a-zN]([-+]1)?", script)
        and subject not in _CONSTANT_OP_BY_SYMBOL
        and (
            _is_argument_list(parser, opener)
            or parser.has_usage("defined", symbol)
            or parser.has_usage("called", symbol)
        )
    )
    is_power = (is_symbolic or (script.isdigit() and len(script) < 3)) and _is_scripted_call(parser, symbol, opener)
    if not (
        is_power
        or (set(script) == {"'"} and len(script) < 20 and identifiers.is_derivative(parser, symbol, opener))
        or (not script and _is_function_call(parser, subject, symbol, opener))
    ):
        return None
    parser.position = opener
    arguments = parser.parse_bracket_content(lambda: _parse_arguments(parser))
    if "'" in script:
        return _build_derivative_call(parser, subject, len(script), arguments)
    is_variance = script and subject == Sym("σ") and not parser.has_usage("called", symbol)
    call = _find_special_function(parser, subject, arguments)
    call = call or (None if is_variance else _find_conventional_function(parser, subject, arguments))
    call = call or Op("call", (subject, *arguments))
    may_be_iterate = is_op(call, "call") and len(arguments) == 1 and symbol.base_name in ("f", "g") and parser.is_claim
    if may_be_iterate and script not in ("", "2") and parser.has_usage("defined", symbol):
        parser.resolver.record_unmodeled_ambiguity(AmbiguityKind.FUNCTION_POWER)
    if may_be_iterate and script == "2":
        is_iterate = parser.select_interpretation(AmbiguityKind.FUNCTION_ITERATION, False, retry=True)
        return subject(call) if is_iterate else call**TWO
    return call ** parser.parse_script(exponent, parser.parse_expression) if script else call


def _is_inverse_function(parser: Parser, symbol: Sym, opener: int) -> bool:
    """Return whether `symbol` to the power -1, before the bracket at `opener`, is an inverse function."""
    is_function = _is_scripted_call(parser, symbol, opener) or parser.has_usage("defined", get_family_key(symbol))
    is_logistic = symbol == Sym("σ") and parser.has_usage("called", symbol)
    return (
        opener in parser.closers
        and (is_function or is_logistic)
        and not (symbol.is_capital and parser.has_usage("matrices"))
    )


def _is_argument_list(parser: Parser, opener: int) -> bool:
    has_closer = parser.tokens[opener] == "(" and opener in parser.closers
    return (
        has_closer
        and is_simple_argument(parser.tokens, parser.closers, opener)
        and parser.tokens[parser.closers[opener] + 1] != "^"
    )


def _is_scripted_call(parser: Parser, symbol: Sym, opener: int) -> bool:
    """Return whether `symbol` with a superscript is a call such as `f^2(x)`, not a product such as `a^2 (b + c)`."""
    is_function = parser.has_usage("defined", symbol) or (symbol.base_name in APPLIED_BASE_NAMES and not symbol.is_bold)
    has_arguments = _is_argument_list(parser, opener) and not symbol.is_bold and not parser.has_usage("array", symbol)
    return (
        has_arguments
        or (is_function and not parser.has_usage("value", symbol))
        or (parser.has_usage("defined", symbol) and parser.tokens[opener] == "(")
        or (symbol == Sym("Γ") and not parser.has_usage("matrices"))
    )


def _build_derivative_call(parser: Parser, function: Expr, order: int, arguments: tuple[Expr, ...]) -> Expr:
    point = arguments[0] if isinstance(arguments[0], Sym) else Sym("u")
    derivative: Expr | None = _find_conventional_function(parser, function, (point,)) if len(arguments) == 1 else None
    for _ in range(order):
        function, derivative = Op("prime", (function,)), derivative and Op("deriv", (derivative, point), "d")
    if derivative is None:
        return Op("call", (function, *arguments))
    return derivative if point == arguments[0] else Op("at", (point, derivative, arguments[0]))


def _is_function_call(parser: Parser, subject: Expr, symbol: Sym, opener: int) -> bool:
    """Return whether `subject` is applied to the bracket at `opener`, rather than multiplied by it."""
    tokens, end = parser.tokens, parser.closers[opener]
    key = get_family_key(symbol) if not isinstance(subject, Sym) or subject.label else symbol
    is_value, is_called = (
        subject in parser.bound_variables or parser.has_usage("value", key),
        parser.has_usage("called", key),
    )
    is_parenthesis = tokens[opener] == "("
    if parser.has_usage("defined", key) and (is_parenthesis or not is_value):
        return True
    if subject in _CONSTANT_OP_BY_SYMBOL and not parser.has_top_level_token(opener, ",", MID_TOKEN, ";"):
        default = is_called and parser.peek_token(-2) != "2"
    elif is_simple_argument(tokens, parser.closers, opener):
        is_factor = tokens[end + 1] in ("^", "'") and (is_value or parser.has_usage("array", symbol))
        if not is_factor and (is_parenthesis or not is_value):
            return True
        default = symbol.base_name in FUNCTION_BASE_NAMES
    elif not is_value and (
        subject == Sym("Γ") or (not is_parenthesis and symbol.base_name in FUNCTIONAL_CAPITALS and not symbol.is_bold)
    ):
        return True
    elif subject in parser.bound_variables or parser.has_usage("array", symbol) or not is_parenthesis:
        return False
    else:
        is_number = end == opener + 2 and tokens[opener + 1][0].isdigit()
        is_conventional = subject == Sym("σ") or (subject == Sym("Φ") and not _may_be_matrix_product(parser, opener))
        is_fraction = (
            tokens[opener + 1] == r"\frac" and len(list(parser.iter_top_level_positions(opener + 1, end))) == 3
        )
        is_conventional |= is_fraction and subject in (Sym("Φ"), Sym("K"))
        resembles_function = symbol.font == "text" or (symbol.base_name in FUNCTION_BASE_NAMES and not symbol.is_bold)
        default = (is_called and resembles_function) or (
            not is_value and (is_called or is_number or is_conventional or resembles_function)
        )
    is_uncertain = is_called == is_value
    return parser.select_interpretation(
        AmbiguityKind.FUNCTION_APPLICATION,
        default,
        subject=serialize(key),
        label=symbol.base_name,
        is_uncertain=is_uncertain,
        retry=True,
    )


def _may_be_matrix_product(parser: Parser, opener: int) -> bool:
    """Return whether the formulas suggest that the bracket at `opener` contains an array that a matrix multiplies.

    A matrix literal elsewhere in the formula is not evidence for a product, because its entries are scalars.
    """
    if not parser.has_usage("matrices"):
        return False
    has_array_symbols = any(
        token in (r"\top", "T") or (token.symbol and token.symbol.is_bold) for token in parser.tokens
    )
    return has_array_symbols or BEGIN_TOKEN not in parser.token_set or BEGIN_TOKEN in parser.get_enclosed_tokens(opener)


def _parse_arguments(parser: Parser) -> tuple[Expr, ...]:
    arguments = parser.parse_items(parser.parse_relation)
    while parser.accept_token(";", ":"):
        arguments += parser.parse_items(parser.parse_relation)
    if parser.accept_token(MID_TOKEN):
        return *arguments[:-1], Op("given", (arguments[-1], make_conjunction(*_parse_arguments(parser))))
    return arguments


def _find_special_function(parser: Parser, subject: Expr, arguments: tuple[Expr, ...]) -> Expr | None:
    r"""Return the tree of `\Gamma(s, x)`, `\psi^{(1)}(x)`, `\sigma(X)` and the like, or `None` for another call."""
    symbol = get_base_symbol(subject)
    if symbol is None or symbol.font or symbol.accent or symbol.label or contains_op(add(*arguments), "given", "seq"):
        return None
    order = subject.args[1] if len(subject.args) == 2 else None
    base_symbol, is_single = Sym(symbol.base_name), len(arguments) == 1
    if (
        symbol.mark == identifiers.UPPER_INDEX_MARK
        and is_single
        and order in _DERIVATIVE_ORDERS
        and parser.is_claim
        and parser.has_usage("called", base_symbol)
        and parser.select_interpretation(AmbiguityKind.DERIVATIVE_ORDER, True, retry=True)
    ):
        return _build_derivative_call(parser, base_symbol, _DERIVATIVE_ORDERS.index(order) + 1, arguments)
    if parser.has_usage("defined", base_symbol) or parser.has_usage("defined", get_family_key(base_symbol)):
        return None
    capitals = {argument_symbol for argument_symbol in get_symbols(arguments[0]) if argument_symbol.is_capital}
    first_symbol = get_base_symbol(arguments[0])
    is_random = (first_symbol in capitals or capitals <= RANDOM_VARIABLES) and not any(
        argument_symbol.is_bold for argument_symbol in capitals
    )
    has_moments = parser.has_usage("moments") or "E" in parser.token_set
    match symbol.base_name, order, arguments:
        case "σ", None, (variable,) if capitals and is_random and subject == base_symbol:
            result, description = Op("std", (variable, EMPTY_CONJUNCTION, EMPTY_CONJUNCTION)), "the standard deviation"
        case "D", None, (variable,) if capitals and capitals <= RANDOM_VARIABLES and has_moments:
            result, description = Op("var", (variable, EMPTY_CONJUNCTION, EMPTY_CONJUNCTION)), "the variance"
        case "Γ", None, (shape, _) if subject == base_symbol:
            result, description = (
                Op("mul", (Op("gamma", (shape,)), Op("gammaincc", arguments))),
                "the upper incomplete gamma function",
            )
        case "ψ", Num(value), (_,) if value == 1 and symbol.mark == identifiers.UPPER_INDEX_MARK:
            result, description = Op("trigamma", arguments), "the trigamma function"
        case _:
            return None
    # A standard deviation is constant, so inside a mean σ(X) is equally likely to be the logistic function.
    is_uncertain = is_op(result, "std") and parser.is_in_moment
    return (
        result
        if parser.select_interpretation(
            AmbiguityKind.SPECIAL_FUNCTION, True, subject=symbol.base_name, label=description, retry=is_uncertain
        )
        else None
    )


def _find_conventional_function(parser: Parser, subject: Expr, arguments: tuple[Expr, ...]) -> Op | None:
    if not isinstance(subject, Sym) or subject != Sym(subject.base_name) or parser.has_usage("defined", subject):
        return None
    name, description = CONVENTIONAL_FUNCTIONS.get((subject.base_name, len(arguments)), ("", ""))
    if not name or any(is_op(argument, "given", "seq") for argument in arguments):
        return None
    first_symbol = get_base_symbol(arguments[0])
    default = not (first_symbol and first_symbol.is_bold and name != "sigmoid") and (
        name != "binom" or not (parser.has_usage("moments") or first_symbol in RANDOM_VARIABLES)
    )
    if parser.select_interpretation(
        AmbiguityKind.CONVENTIONAL_FUNCTION,
        default,
        subject=subject.base_name,
        label=description,
        is_uncertain=name != "gamma",
    ):
        return Op(name, (*arguments, EMPTY_CONJUNCTION, EMPTY_CONJUNCTION) if name == "corr" else arguments, "letter")
    return None


def parse_elementary_function(parser: Parser) -> Expr:
    r"""Parse an elementary function such as `\log x`, `\tanh^2(ax)`, `\log_2 p(x)` or `\det A`."""
    sign = parser.consume_token()
    name, scripts = FUNCTION_COMMANDS[sign], parser.consume_scripts()
    if sign == r"\lg" and not parser.select_interpretation(AmbiguityKind.LG_BASE, True, retry=True):
        name = "log10"
    if "^" in scripts and parser.get_enclosed_tokens(scripts["^"])[:1] == ["("]:
        raise parser.make_error(
            "a superscript in parentheses is not supported on this function: write out the iterate or the derivative",
            sign,
        )
    power = parser.parse_script(scripts["^"], parser.parse_expression) if "^" in scripts else None
    if power is not None and get_rational(power) == -1 and name not in _NON_INVERTIBLE_FUNCTIONS:
        if name not in _INVERSE_BY_FUNCTION and parser.is_at_factor():
            raise parser.make_error("the inverse of this function is not supported", sign)
        name, power = (_INVERSE_BY_FUNCTION[name], None) if name in _INVERSE_BY_FUNCTION else (name, power)
    if name == "exp" and power is not None and not parser.is_at_factor():
        return Op("exp", (power,))
    if name in LIST_FUNCTION_ARITIES and (LIST_FUNCTION_ARITIES[name] or parser.peek_token() in ("(", "[", r"\{")):
        arguments = parser.parse_bracket_content(parser.parse_items)
        if LIST_FUNCTION_ARITIES[name] not in (0, len(arguments)):
            raise parser.make_error(
                f"{name} takes {LIST_FUNCTION_ARITIES[name]} arguments, but got {len(arguments)}", sign
            )
        return Op(name, arguments) if power is None else Op(name, arguments) ** power
    style = sign[1:] if sign in (r"\ln", r"\exp") else ""
    result = apply_function(name, parse_function_operand(parser, name), style=style)
    if "_" in scripts:
        base = parser.parse_script(scripts["_"], parser.parse_expression)
        if name == "softmax":
            return Op("entry", (result, base))
        if name != "log":
            raise parser.make_error(r"a subscript on a function is supported only for \log and softmax", sign)
        result = Op("log", result.args, "ln") if is_op(base, "e") else Op("log_base", (*result.args, base))
    return result if power is None else Op("pow", (result, power))
