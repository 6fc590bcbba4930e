"""Parse named distributions such as `N(m, v)`, and their densities such as `N(x | m, v)`."""

from typing import TYPE_CHECKING

from symbayes.expr import DISTRIBUTION_OPS, ONE, TWO, Expr, Num, Op, Sym, get_rational, is_op
from symbayes.expr.views import as_binary
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.brackets import MID_TOKEN
from symbayes.parsing.command_table import DISTRIBUTION_BY_LETTER, DISTRIBUTION_BY_WORD, OPAQUE_DISTRIBUTIONS
from symbayes.parsing.tokens import WORD_TOKEN

if TYPE_CHECKING:
    from symbayes.parsing.parser import Parser

_DISTRIBUTION_BY_LOWERCASE_NAME = {word.lower(): name for word, name in DISTRIBUTION_BY_WORD.items() if len(word) > 2}
_AMBIGUITY_BY_DISTRIBUTION = {
    "normal": AmbiguityKind.NORMAL_PARAMETER,
    "gamma_law": AmbiguityKind.RATE_PARAMETER,
    "exponential": AmbiguityKind.RATE_PARAMETER,
    "geometric": AmbiguityKind.GEOMETRIC_SUPPORT,
}
_PARAMETER_KEYWORDS = (
    # Distribution, keywords, parameter index, and the exponent that converts the value to the parameter.
    ("normal", "μ mean loc", 0, 1),
    ("normal", "σ² variance", 1, 1),
    ("normal", "σ sd std scale", 1, 2),
    ("normal", "precision", 1, -1),
    ("exponential", "λ rate", 0, 1),
    ("exponential", "μ mean scale", 0, -1),
    ("gamma_law", "α k shape", 0, 1),
    ("gamma_law", "λ rate", 1, 1),
    ("gamma_law", "θ scale", 1, -1),
    ("binomial", "n size", 0, 1),
    ("binomial", "p", 1, 1),
    # The name of each parameter in the operator table is a keyword too.
    *(
        (name, keyword, index, 1)
        for name, operator in DISTRIBUTION_OPS.items()
        for index, keyword in enumerate(operator.arguments.split())
        if len(keyword) > 1
    ),
)
_ALTERNATIVE_CONVENTION_LETTERS = {"normal": "στ", "gamma_law": "θ", "exponential": "θμβ"}
"""The letters that, as the last parameter, suggest the alternative convention."""


def parse_distribution(parser: Parser) -> Expr | None:
    """Parse the distribution or density at the cursor, or return `None` if the identifier names neither."""
    token, start = parser.peek_token(), parser.position
    symbol = token.symbol
    assert symbol is not None
    is_after_tilde = r"\sim" in parser.tokens[max(start - 2, 0) : start] and (
        parser.peek_token(-1) in (r"\sim", WORD_TOKEN)
    )
    if token == WORD_TOKEN:
        name = DISTRIBUTION_BY_WORD.get(symbol.base_name) or _DISTRIBUTION_BY_LOWERCASE_NAME.get(
            symbol.base_name.lower().replace("-", "").replace(" ", "")
        )
    elif is_after_tilde or symbol.base_name == "N" or (symbol.base_name == "U" and symbol.font == "cal"):
        name = DISTRIBUTION_BY_LETTER.get(symbol.base_name)
    else:
        return None
    opener = parser.find_scripts_end(start + 1)
    is_bracketed = opener < parser.end and parser.tokens[opener] in ("(", "[", r"\{")
    if name is None:
        is_named = symbol.base_name in OPAQUE_DISTRIBUTIONS or (
            is_after_tilde and (symbol.font == "cal" or token == WORD_TOKEN)
        )
        if not (is_named and is_bracketed):
            return None
        parser.position = opener
        points, parameters = parser.parse_bracket_content(lambda: _parse_parameters(parser))
        return _apply_density(points, Op("named_law", (symbol, *map(_remove_keyword, parameters))))
    if not is_after_tilde and (not is_bracketed or (symbol == Sym("N") and parser.has_usage("defined", symbol))):
        return None
    if (
        not is_after_tilde
        and symbol == Sym("N")
        and not (parser.tokens[opener] == "(" and parser.has_top_level_token(opener, ","))
    ):
        return None
    parser.position += 1
    scripts = parser.consume_scripts()
    if not is_bracketed and ("_" not in scripts or name not in ("chi_squared", "student_t")):
        parser.position = start
        return None
    # A script may denote a different distribution, such as the half-normal `N^+` or the inverse gamma.
    superscript, subscript = (
        "".join(parser.get_enclosed_tokens(scripts[sign])) if sign in scripts else "" for sign in "^_"
    )
    if superscript != ("2" if symbol.base_name == "χ" else "") or subscript.startswith(
        ("+", "-", "[", "(", ">", r"\ge")
    ):
        if not is_after_tilde:
            parser.position = start
            return None
        raise parser.make_error("this distribution is not supported with this superscript or subscript", token)
    if not is_bracketed:
        return Op(name, (parser.parse_script(scripts["_"], parser.parse_expression),))
    if parser.peek_token() == r"\{" and name == "uniform":
        values = parser.parse_atom()
        is_range = len(values.args) == 2 and values.args[0] != -values.args[1]
        return Op("discrete_uniform", values.args) if is_range else Op("named_law", (symbol, values))
    points, parameters = parser.parse_bracket_content(lambda: _parse_parameters(parser))
    if symbol.base_name == "Gamma" and len(parameters) == 1 and not points and not is_after_tilde:
        return Op("gamma", parameters)
    if symbol.base_name == "B" and (get_rational(parameters[-1]) or 0) > 1:
        name = "beta_law"
    distribution = _apply_keywords(name, parameters)
    if not distribution and is_op(parameters[-1], "eq"):
        # An unknown word may select another parameterization. For a normal distribution, so may an unknown letter.
        keyword = as_binary(parameters[-1]).left
        if name == "normal" or len(_get_keyword(keyword)) > 1:
            parser.resolver.record_unmodeled_ambiguity(AmbiguityKind.PARAMETER_KEYWORD, label=str(keyword))
    parameters = tuple(map(_remove_keyword, parameters))
    distribution = (
        distribution or _build_distribution(parser, name, parameters) or Op("named_law", (symbol, *parameters))
    )
    if (
        name == "beta_law"
        and not points
        and not is_after_tilde
        and parser.select_interpretation(AmbiguityKind.BETA_FUNCTION, False)
    ):
        return Op("beta", parameters)
    return _apply_density(points, distribution)


def _apply_density(points: tuple[Expr, ...], distribution: Op) -> Op:
    return (
        Op("pdf", (points[0] if len(points) == 1 else Op("tuple", points).T, distribution)) if points else distribution
    )


def _parse_parameters(parser: Parser) -> tuple[tuple[Expr, ...], tuple[Expr, ...]]:
    leading_items = parser.parse_items(parser.parse_relation)
    if parser.accept_token(MID_TOKEN, ";", ":"):
        return tuple(map(_remove_keyword, leading_items)), parser.parse_items(parser.parse_relation)
    return (), leading_items


def _remove_keyword(parameter: Expr) -> Expr:
    return as_binary(parameter).right if is_op(parameter, "eq") else parameter


def _apply_keywords(name: str, parameters: tuple[Expr, ...]) -> Op | None:
    """Return the distribution `name` with `parameters` assigned by keyword, as in `Exp(mean = 2)`, or `None`.

    `_PARAMETER_KEYWORDS` lists the recognized keywords.
    """
    values: dict[int, Expr] = {}
    has_decisive_keyword = False
    for position, parameter in enumerate(parameters):
        keyword = _get_keyword(as_binary(parameter).left) if is_op(parameter, "eq") else ""
        keyword_entry = next(
            (
                keyword_entry
                for keyword_entry in _PARAMETER_KEYWORDS
                if keyword_entry[0] == name and keyword in keyword_entry[1].split()
            ),
            None,
        )
        index, exponent = keyword_entry[2:] if keyword_entry else (position, 1)
        value = _remove_keyword(parameter)
        values[index] = value if exponent == 1 else ONE / value if exponent == -1 else value**exponent
        has_decisive_keyword |= keyword_entry is not None and (index != position or index == len(parameters) - 1)
    if not has_decisive_keyword or sorted(values) != list(range(len(DISTRIBUTION_OPS[name].arguments.split()))):
        return None
    return Op(name, tuple(values[index] for index in sorted(values)))


def _get_keyword(left_side: Expr) -> str:
    match left_side:
        case Op("pow", (base, Num(2))):
            return _get_keyword(base) + "²"
        case Op("mul", factors):
            return "".join(map(_get_keyword, factors))
    return left_side.base_name if isinstance(left_side, Sym) else ""


def _build_distribution(parser: Parser, name: str, parameters: tuple[Expr, ...]) -> Op | None:
    parameter_names = DISTRIBUTION_OPS[name].arguments.split()
    if name in ("dirichlet", "categorical", "multinomial") and (
        len(parameters) > len(parameter_names) or is_op(parameters[-1], "seq")
    ):
        scalar_count = len(parameter_names) - 1
        parameters = (*parameters[:scalar_count], Op("transpose", (Op("tuple", parameters[scalar_count:]),)))
    if len(parameters) != len(parameter_names):
        return None
    if (ambiguity_kind := _AMBIGUITY_BY_DISTRIBUTION.get(name)) is None:
        return Op(name, parameters)
    *leading_parameters, last_parameter = parameters
    if name == "normal" and (
        is_op(last_parameter, "pow", "identity")
        or any(isinstance(node, Sym) and node.is_capital for node in (last_parameter, *last_parameter.args))
    ):
        return Op(name, parameters)
    subject = name.removesuffix("_law")
    suggests_alternative = isinstance(
        last_parameter, Sym
    ) and last_parameter.base_name in _ALTERNATIVE_CONVENTION_LETTERS.get(name, "")
    if parser.select_interpretation(ambiguity_kind, True, subject=subject, retry=suggests_alternative):
        return Op(name, parameters)
    if name == "geometric":
        return Op("geometric_failures", parameters)
    return Op(name, (*leading_parameters, last_parameter**TWO if name == "normal" else ONE / last_parameter))
