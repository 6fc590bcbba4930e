"""Parse matrices, piecewise definitions, norms, entries and sets."""

from typing import TYPE_CHECKING

from symbayes.analysis.conventions import INDICATOR_SUBSCRIPT_CAPITALS, INTEGER_BASE_NAMES
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    INFINITY,
    ONE,
    TWO,
    UNSPECIFIED_DOMAIN,
    Expr,
    Num,
    Op,
    Sym,
    contains_op,
    get_base_symbol,
    get_operands,
    get_rational,
    get_symbols,
    is_op,
    is_variable,
    make_conjunction,
    walk,
)
from symbayes.expr.views import as_binary, as_indexed, get_operand
from symbayes.parsing import identifiers, probability
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.brackets import MID_TOKEN
from symbayes.parsing.command_table import (
    CASES_ENVIRONMENTS,
    NUMBER_SET_BY_LETTER,
    OTHERWISE_WORDS,
    PROBABILITY_WORDS,
    RELATION_SIGNS,
)
from symbayes.parsing.ellipsis import ELLIPSIS_NODE
from symbayes.parsing.layout import is_condition_word
from symbayes.parsing.tokens import CELL_TOKEN, NAME_TOKEN, ROW_TOKEN, get_phrase

if TYPE_CHECKING:
    from symbayes.parsing.parser import Parser

_PROBABILITY_CASE_OP = "drawn"
_SET_SIGNS = (r"\in", r"\notin", r"\subset", r"\subseteq", r"\cup", r"\cap", r"\setminus")


def _find_cell_spans(parser: Parser) -> list[list[tuple[int, int]]]:
    """Return the token span of each cell of the environment at the cursor, by row, and advance past the environment."""
    end = parser.get_closer_position()
    rows: list[list[tuple[int, int]]] = [[]]
    start = parser.position + 2
    for position in (*parser.iter_top_level_positions(start, end), end):
        if position == end or parser.tokens[position] in (CELL_TOKEN, ROW_TOKEN):
            stop = position
            while stop > start and parser.tokens[stop - 1] in (",", ".", ";"):
                stop -= 1
            rows[-1].append((start, stop))
            rows += [[]] * (parser.tokens[position] == ROW_TOKEN)
            start = position + 1
    parser.position = end + 1
    return [row for row in rows if any(cell_start < cell_end for cell_start, cell_end in row)]


def parse_environment(parser: Parser) -> Expr:
    """Parse the matrix or `cases` environment at the cursor."""
    start_token, environment_name = parser.peek_token(), parser.peek_token(1)
    if environment_name in CASES_ENVIRONMENTS:
        return _parse_cases(parser)
    cells = _find_cell_spans(parser)
    end_position = parser.position
    is_ellipsis_row = [any(parser.tokens[cell_start] == r"\vdots" for cell_start, _ in row) for row in cells]
    rows: list[list[Expr]] = [
        [ELLIPSIS_NODE] if is_ellipsis else [parser.parse_span(*cell, parser.parse_expression) for cell in row]
        for row, is_ellipsis in zip(cells, is_ellipsis_row, strict=True)
    ]
    parser.position = end_position
    if len({len(row) for row, is_ellipsis in zip(rows, is_ellipsis_row, strict=True) if not is_ellipsis}) != 1:
        raise parser.make_error("the rows of this matrix have different numbers of entries", start_token)
    if any(ELLIPSIS_NODE in row for row in rows):
        row_exprs = [
            row[0] if len(row) == 1 else Op("tuple", parser.fold_items("seq", row, start_token)) for row in rows
        ]
        if environment_name in ("vmatrix", "Vmatrix"):
            raise parser.make_error(
                r"a determinant with an ellipsis is not supported between bars: write \det of a matrix", start_token
            )
        if len(rows) == 1:
            return row_exprs[0]
        items = parser.fold_items("seq", row_exprs, start_token)
        has_rows = any(is_op(node, "transpose", "tuple") for item in items for node in walk(item))
        return Op("tuple", tuple(map(_transpose_item, items)) if has_rows else items).T
    if (
        len(rows) == 2
        and len(rows[0]) == 1
        and environment_name == "pmatrix"
        and not parser.token_set & {r"\top", NAME_TOKEN, CELL_TOKEN}
        and parser.select_interpretation(AmbiguityKind.STACKED_PAIR, "!" in parser.token_set, retry=True)
    ):
        return Op("binom", (rows[0][0], rows[1][0]))
    matrix = Op(
        "matrix", tuple(Op("row", tuple(row)) for row in rows), "round" if environment_name == "pmatrix" else ""
    )
    return (
        Op("det", (matrix,), "bars")
        if environment_name == "vmatrix"
        else Op("norm", (matrix,))
        if environment_name == "Vmatrix"
        else matrix
    )


def resolve_listed_array(parser: Parser, opener: int, items: tuple[Expr, ...]) -> Expr | None:
    r"""Return the array that `items` denote, as in `[[1, 2], [3, 4]]` or `[a \quad b]`, or `None`.

    `opener` is the position of the bracket that encloses `items`.
    """
    if parser.tokens[opener] == "[" == parser.peek_token(opener + 1 - parser.position) and len(items) > 1:
        has_only_rows = all(is_op(item, "tuple") and len(item.args) == len(items[0].args) for item in items)
        if has_only_rows and not any(contains_op(item, "seq") for item in items):
            return Op("matrix", tuple(Op("row", item.args) for item in items))
    if (
        len(items) > 1
        or not is_op(items[0], "mul")
        or parser.tokens[opener] not in "(["
        or not parser.has_usage("matrices")
    ):
        return None
    space_count = sum(
        parser.tokens[index].is_spaced for index in parser.iter_top_level_positions(opener + 2, parser.closers[opener])
    )
    if space_count != len(items[0].args) - 1:
        return None
    default = all(is_variable(item) for item in items[0].args) and not any(
        symbol.is_bold or symbol.is_capital for symbol in get_symbols(items[0])
    )
    return (
        Op("tuple", items[0].args)
        if parser.select_interpretation(AmbiguityKind.SPACED_ROW, default, retry=True)
        else None
    )


def _transpose_item(item: Expr) -> Expr:
    if isinstance(item, Op) and item.name == "seq":
        variable, body, domain = item.args
        return item.with_args((variable, _transpose_item(body), domain))
    return get_operand(item) if is_op(item, "transpose") else item.T


def parse_braced_cases(parser: Parser) -> Expr:
    r"""Parse a piecewise definition of the form `\left\{ \begin{array} ... \right.`."""
    parser.position += 1
    return _parse_cases(parser)


def _parse_cases(parser: Parser) -> Expr:
    def parse_condition() -> Expr:
        while parser.accept_token(",", ":", CELL_TOKEN) or (
            is_condition_word(parser.peek_token()) and parser.consume_token()
        ):
            pass
        if get_phrase(parser.peek_token()).removeprefix("if ") in OTHERWISE_WORDS:
            parser.position += 1
            return EMPTY_CONJUNCTION
        if get_phrase(parser.peek_token()) in PROBABILITY_WORDS and parser.consume_token():
            return Op(_PROBABILITY_CASE_OP, (parser.parse_expression(),))
        items = [parser.parse_enumeration(parser.parse_event(), start)]
        while parser.accept_token(",") or (is_condition_word(parser.peek_token()) and parser.consume_token()):
            items.append(parser.parse_enumeration(parser.parse_event(), start))
        if not all(is_op(item, "or", "and", *RELATION_SIGNS.values()) for item in items):
            raise parser.make_error('the condition of a case must be a relation such as x > 0, or "otherwise"')
        return items[0] if len(items) == 1 else make_conjunction(*items)

    def parse_case() -> tuple[Expr, Expr]:
        parser.accept_token(CELL_TOKEN)
        return parser.parse_expression(), parse_condition()

    opener, start, rows = parser.position, parser.peek_token(), _find_cell_spans(parser)
    end_position = parser.position
    parts = [part for row in rows for part in parser.parse_span(row[0][0], row[-1][1], parse_case)]
    if any(is_op(part, _PROBABILITY_CASE_OP) for part in parts):
        parts[1::2] = _build_random_conditions(parser, opener, parts[::2], parts[1::2])
    parser.position = end_position
    if not parts:
        raise parser.make_error("this cases environment has no rows")
    return Op("cases", tuple(parts))


def _build_random_conditions(parser: Parser, opener: int, values: list[Expr], cases: list[Expr]) -> list[Expr]:
    """Return the conditions for `cases` marked "with probability p". A new categorical variable selects the row."""
    sign_position = parser.find_scripts_end(1)
    probabilities = [get_operand(case) for case in cases if is_op(case, _PROBABILITY_CASE_OP)]
    if cases[-1] == EMPTY_CONJUNCTION:
        probabilities.append(Op("add", (ONE, *(-value for value in probabilities))))
    is_entire_side = parser.tokens[sign_position] in ("=", ":=") and parser.tokens[sign_position + 1 : opener] in (
        [],
        [r"\{"],
    )
    # Reject random values: no notation could state that the selector is independent of them.
    is_random = any(isinstance(node, Sym) and node.is_capital for value in values for node in walk(value))
    if not is_entire_side or is_random or len(probabilities) != len(cases):
        raise parser.make_error(
            'cases "with probability" must be the entire right side of X = ..., with a non-random '
            "value and a probability in each row",
            parser.tokens[opener],
        )
    subject = parser.parse_span(0, sign_position, lambda: identifiers.parse_identifier(parser))
    symbol = get_base_symbol(subject)
    assert symbol is not None
    family = Sym("Z", label="".join(symbol.key))
    row = family[as_indexed(subject).indices] if is_op(subject, "index") else family
    parser.implied_statements.append(
        Op("sim", (row, Op("categorical", (Op("tuple", tuple(probabilities)).T,)), EMPTY_CONJUNCTION))
    )
    return [*(row.equals(number) for number in range(1, len(cases))), EMPTY_CONJUNCTION]


def build_listed_set(items: tuple[Expr, ...]) -> Op:
    """Return a range if `items` is `1, ..., n`, and otherwise the set of `items`."""
    match items:
        case (Op("seq", (variable, item, Op("range") as integer_range)),) if variable == item:
            return integer_range
    return Op("set", items)


def parse_set_notation(parser: Parser, previous_token: str) -> Expr | None:
    """Parse the curly brackets at the cursor as a set. Return `None` if the brackets only group an expression.

    `previous_token` is the token before the opening bracket.
    """
    start = parser.position
    if parser.get_closer_position() == start + 1:
        parser.position += 2
        return Op("set")
    if parser.has_top_level_token(start, MID_TOKEN, ":"):

        def parse_set_builder() -> Expr:
            subject = parser.parse_relation()
            variable, domain = subject.args if is_op(subject, "in") else (subject, UNSPECIFIED_DOMAIN)
            if not is_variable(variable):
                raise parser.make_error(r"a set builder must begin with one variable, as in \{x : x > 0\}")
            conditions = parser.parse_conditions()
            return Op("set_of", (variable, conditions.args[0] if len(conditions.args) == 1 else conditions, domain))

        return parser.parse_bracket_content(parse_set_builder)
    if parser.has_top_level_token(start, *RELATION_SIGNS):
        events = parser.parse_bracket_content(parser.parse_event_list)
        return events.args[0] if len(events.args) == 1 else events
    end_position = parser.get_closer_position() + 1
    is_family = "=" in parser.tokens[end_position : parser.find_scripts_end(end_position)]
    next_token = parser.tokens[end_position] if end_position < parser.end else ""
    is_singleton = (
        previous_token == "="
        and not next_token
        and not parser.token_set.isdisjoint(_SET_SIGNS)
        and end_position - start < 5
    )
    if not (
        parser.has_top_level_token(start, ",")
        or previous_token in _SET_SIGNS
        or next_token in _SET_SIGNS
        or is_singleton
        or is_family
    ):
        return None
    items = parser.parse_bracket_content(parser.parse_items)
    if is_family:
        scripts = parser.consume_scripts()
        limit = (
            parser.parse_script(
                scripts["_"], lambda: parser.parse_enumeration(parser.parse_relation(), parser.peek_token())
            )
            if "_" in scripts
            else EMPTY_CONJUNCTION
        )
        if is_op(limit, "eq") and "^" in scripts:
            variable, lower = limit.args
            limit = Op(
                "in", (variable, Op("range", (lower, parser.parse_script(scripts["^"], parser.parse_expression))))
            )
        if not (is_op(limit, "in") and is_op(as_binary(limit).right, "range") and len(items) == 1):
            raise parser.make_error(
                r"an indexed set needs one element and an integer range, as in \{x_i\}_{i=1}^n",
                parser.tokens[end_position],
            )
        variable, domain = limit.args
        items = (Op("seq", (variable, items[0], domain)),)
    return build_listed_set(items)


def parse_number_set(parser: Parser) -> Expr:
    r"""Parse a number set such as `\mathbb{R}^{n \times m}` or `\mathbb{Z}_+`."""
    sign = parser.consume_token()
    op_name, scripts = NUMBER_SET_BY_LETTER[sign.symbol.base_name if sign.symbol else "R"], parser.consume_scripts()
    marks = [
        text
        for brace in scripts.values()
        if (text := "".join(parser.get_enclosed_tokens(brace))) in _LOWER_BOUND_BY_SCRIPT
    ]
    sizes: tuple[Expr, ...] = ()
    if "^" in scripts and "".join(parser.get_enclosed_tokens(scripts["^"])) not in _LOWER_BOUND_BY_SCRIPT:
        sizes = parser.parse_script(scripts["^"], lambda: _parse_dimensions(parser))
    excludes_zero = op_name != "naturals" and "*" in marks
    if excludes_zero or (sizes and (op_name != "reals" or marks)) or len(scripts) > len(marks) + bool(sizes):
        raise parser.make_error(
            r"this number set is not supported with these scripts: use \mathbb{R}^n, \mathbb{R}_+, "
            r"\mathbb{Z}_+ or the like",
            sign,
        )
    if not marks:
        return Op(op_name, sizes)
    if op_name == "reals":
        is_positive = (
            parser.select_interpretation(AmbiguityKind.POSITIVE_REALS, True)
            if marks == ["+"]
            else _LOWER_BOUND_BY_SCRIPT[marks[0]]
        )
        return Op("positive_reals" if is_positive else "nonnegative_reals")
    return Op("range", (Num(_LOWER_BOUND_BY_SCRIPT[marks[0]]), INFINITY))


_LOWER_BOUND_BY_SCRIPT = {"+": 1, "++": 1, ">0": 1, "*": 1, r"\ge0": 0, "0": 0}


def _parse_dimensions(parser: Parser) -> tuple[Expr, ...]:
    separator_position = next(
        (index for index in parser.iter_top_level_positions() if parser.tokens[index] in (r"\times", ",")), None
    )
    if separator_position is None:
        return (parser.parse_expression(),)
    row_count = parser.parse_span(parser.position, separator_position, parser.parse_expression)
    parser.position += 1
    if r"\times" in parser.tokens[parser.position : parser.end]:
        raise parser.make_error("arrays of more than two dimensions are not supported")
    return row_count, parser.parse_expression()


def resolve_identity(parser: Parser, subject: Expr) -> Expr | None:
    """Return the identity matrix if `subject` denotes it, or `None`."""
    symbol = get_base_symbol(subject)
    if symbol is None or symbol.unbolded != Sym("I") or parser.has_usage("stated", symbol) or len(subject.args) > 2:
        return None
    size = as_indexed(subject).indices
    if size and is_op(size[0], "mul"):
        size = size[0].args[:1]
    if not symbol.is_bold:
        default = parser.has_usage("matrices") or parser.has_matrix_notation
        if subject in parser.bound_variables or not parser.select_interpretation(
            AmbiguityKind.IDENTITY_MATRIX, default, is_uncertain=parser.is_claim and not default, retry=True
        ):
            return None
    return Op("identity", size, "" if symbol.is_bold else "plain")


def resolve_bold_entry(parser: Parser, subject: Expr) -> Expr | None:
    """Return `subject` as a matrix entry if it is a bold capital with two index letters, or `None`.

    That notation denotes an entry more often than a block.
    """
    match subject:
        case Op("index", (Sym() as matrix, Sym(row) as i, Sym(column) as j)) if matrix.is_bold and matrix.is_capital:
            if set(row + column) <= INTEGER_BASE_NAMES and parser.select_interpretation(AmbiguityKind.BOLD_ENTRY, True):
                return Op("index", (matrix.unbolded, i, j))
    return None


def parse_constant_array(parser: Parser) -> Expr:
    """Parse a 0 or 1 that is bold or has a size subscript, as a constant array or an indicator."""
    is_ones, start = parser.peek_token() in (r"\ones", "1"), parser.position
    bracket = start + 2 if parser.peek_token(1) == "_" else start + 1
    if is_ones and (
        parser.has_top_level_token(bracket, *RELATION_SIGNS)
        or probability.has_interval_subscript(parser)
        or parser.peek_token(3) == r"\{"
        or parser.peek_token(3) in INDICATOR_SUBSCRIPT_CAPITALS
    ):
        return probability.parse_indicator(parser)
    parser.position += 1
    size = parser.parse_bracket_content(lambda: _parse_dimensions(parser)) if parser.accept_token("_") else ()
    size = size[0].args if size and is_op(size[0], "mul") else size
    if len(size) > 1:
        return Op("ones", size[:1]) * Op("ones", size[1:2]).T if is_ones else Op("zeros")
    return Op("ones" if is_ones else "zeros", size)


def parse_norm(parser: Parser) -> Expr:
    array, scripts = parser.parse_bracket_content(parser.parse_expression), parser.consume_scripts()
    order: list[Expr] = []
    if "_" in scripts:
        first_token = parser.tokens[scripts["_"] + 1]
        is_frobenius = first_token.symbol is not None and first_token.symbol.base_name in ("F", "Fro", "fro")
        order = [Op("frobenius") if is_frobenius else parser.parse_script(scripts["_"], parser.parse_expression)]
        if not (is_frobenius or get_rational(order[0]) is not None or order[0] in (INFINITY, Sym("p"), Sym("q"))):
            raise parser.make_error(r"the order of a norm must be a number, p, q, \infty or F", first_token)
    elif parser.is_claim and _is_bold_matrix(get_operands(array, "mul")[-1]):
        order = [TWO] if parser.select_interpretation(AmbiguityKind.MATRIX_NORM, False, retry=True) else []
    result = Op("norm", (array, *order))
    return Op("pow", (result, parser.parse_script(scripts["^"], parser.parse_expression))) if "^" in scripts else result


def _is_bold_matrix(expr: Expr) -> bool:
    return is_op(expr, "identity") or (isinstance(expr, Sym) and expr.is_bold and expr.is_capital)


def parse_angle_brackets(parser: Parser) -> Expr:
    """Parse angle brackets as an inner product or an expectation."""
    start, items = parser.peek_token(), parser.parse_bracket_content(parser.parse_items)
    if len(items) > 2:
        raise parser.make_error(
            "angle brackets must contain two operands (an inner product) or one (an expectation)", start
        )
    if len(items) == 2:
        return Op("inner", items)
    return Op(
        "expect",
        (
            items[0],
            EMPTY_CONJUNCTION,
            parser.parse_bracket_content(parser.parse_expression) if parser.accept_token("_") else EMPTY_CONJUNCTION,
        ),
    )


def parse_entry(parser: Parser, base: Expr) -> Expr:
    """Parse the subscript after `base`, a group or a call, which usually selects an entry."""
    start = parser.peek_token()
    if parser.get_enclosed_tokens(parser.position) == ["+"]:
        parser.position += 3
        return Op("relu", (base,))
    if is_op(base, "abs") and parser.get_enclosed_tokens(parser.position) in (["1"], ["2"], [r"\infty"]):
        return Op("norm", (get_operand(base), parser.parse_bracket_content(parser.parse_expression)))
    if not isinstance(base, Sym | Op) or parser.has_top_level_token(parser.position, *RELATION_SIGNS):
        raise parser.make_error("a subscript after a bracket must be an index, not a relation", start)
    indices = parser.parse_bracket_content(lambda: identifiers.parse_indices(parser))
    if len(indices) > 2 or any(
        is_op(index, "mul", "range") or (isinstance(index, Sym) and index.font) for index in indices
    ):
        raise parser.make_error("a subscript after a bracket must be one or two plain indices", start)
    return Op("entry", (base, *indices))
