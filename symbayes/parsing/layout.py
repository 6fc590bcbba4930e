"""Resolve rows, columns and wide spaces into continuations, statement breaks and remarks."""

from itertools import takewhile

from symbayes.expr import Sym
from symbayes.parsing.brackets import CLOSER_BY_OPENER, CLOSER_TOKENS, match_brackets
from symbayes.parsing.command_table import (
    ARROW_SIGNS,
    CONDITION_WORDS,
    OTHERWISE_WORDS,
    PROBABILITY_WORDS,
    PROPERTY_BY_PHRASE,
    RELATION_SIGNS,
    STOP_WORDS,
)
from symbayes.parsing.tokens import (
    BEGIN_TOKEN,
    CELL_TOKEN,
    DIFFERENTIAL_TOKEN,
    END_TOKEN,
    ROW_TOKEN,
    WIDE_SPACE_TOKEN,
    WORD_TOKEN,
    Token,
    get_phrase,
    is_numeral,
    make_token,
)

BREAK_TOKEN = r"\break"
_STUDENT_T_SYMBOL = Sym("St", "text")
"""The symbol of the Student t distribution, which must not be parsed as the abbreviation "s.t."."""
SEPARATOR_TOKENS = frozenset((",", ";", ".", BREAK_TOKEN))
OPERAND_TERMINATORS = frozenset((*RELATION_SIGNS, *ARROW_SIGNS, *SEPARATOR_TOKENS))
_LAYOUT_TOKENS = frozenset((ROW_TOKEN, CELL_TOKEN, WIDE_SPACE_TOKEN))
_BINARY_SIGNS = frozenset(("+", "-", r"\pm", r"\cdot", r"\times", "*", "/", r"\cap", r"\cup"))
_INFIX_SIGNS = frozenset((*RELATION_SIGNS, *ARROW_SIGNS, *_BINARY_SIGNS))


def find_property(word: Token) -> str | None:
    """Return the property that `word`, a phrase such as "are mutually independent", names, or `None`."""
    words = [part for part in get_phrase(word).split() if part not in STOP_WORDS]
    words = words[:-1] if words[-1:] == ["given"] else words
    return PROPERTY_BY_PHRASE.get(" ".join(words[:-1] if words[1:] and words[-1] in ("event", "events") else words))


def is_condition_word(word: Token) -> bool:
    return word == r"\forall" or (
        get_phrase(word).removeprefix("and ") in CONDITION_WORDS and word.symbol != _STUDENT_T_SYMBOL
    )


def is_prose(word: Token) -> bool:
    """Return whether `word` joins or qualifies statements, rather than naming a quantity."""
    return word == WORD_TOKEN and (
        is_condition_word(word)
        or get_phrase(word) in ("and", "or", *OTHERWISE_WORDS, *PROBABILITY_WORDS)
        or bool(find_property(word))
    )


def resolve_layout(tokens: list[Token]) -> tuple[list[Token], list[int]]:
    """Return `tokens` with `BREAK_TOKEN` between statements and no other layout, and the offsets of skipped remarks."""
    remark_offsets: list[int] = []
    result: list[Token] = []
    has_statement = False
    for cells in _split_rows(_remove_layout_table(tokens)) if not _LAYOUT_TOKENS.isdisjoint(tokens) else [[tokens]]:
        row = [cell for cell in cells if cell]
        for column, cell in enumerate(row):
            if (
                result
                and (column or len(row) == 1)
                and _is_remark(cell, result[-1], has_statement, _is_in_equation(result))
            ):
                remark_offsets.append(cell[0].offset)
                break
            if cell == [r"\vdots"]:
                continue
            is_range = cell[0] == "(" and cell[-1] in (")", ",", ".") and has_statement and _has_relation(cell[1:])
            is_relation = (is_range or _has_relation(cell)) and cell[0] != DIFFERENTIAL_TOKEN
            if result and cell and cell[0] == result[-1] and cell[0] in _INFIX_SIGNS:
                cell = cell[1:]
            elif result and cell and result[-1] not in _INFIX_SIGNS:
                has_relation_ahead = is_relation or any(map(_has_relation, row[column + 1 : column + 2]))
                is_statement_start = cell is cells[0] or result[-1] in ",;"
                is_negative = cell[0] == "-" and (
                    (has_relation_ahead and is_statement_start) or _is_negative_bound(cell)
                )
                is_continuation = cell[0] in _INFIX_SIGNS and not is_negative
                if (
                    has_statement
                    and not is_continuation
                    and (has_relation_ahead or result[-1] in ",;." or is_prose(cell[0]))
                ):
                    result.append(make_token(BREAK_TOKEN, cell[0].offset))
                    has_statement = False
                elif cell[0] in _INFIX_SIGNS and result[-1] in ",;.":
                    result.pop()
            result += cell
            has_statement = has_statement or is_relation
    while result and result[-1] in (",", ".", ";", BREAK_TOKEN, *ARROW_SIGNS):
        result.pop()
    return result, remark_offsets


def _has_relation(cell: list[Token]) -> bool:
    depth = 0
    for token in cell:
        depth += (token in CLOSER_BY_OPENER) - (token in CLOSER_TOKENS)
        if depth <= 0 and (token in RELATION_SIGNS or (token == WORD_TOKEN and find_property(token))):
            return True
    return False


def _is_negative_bound(cell: list[Token]) -> bool:
    """Return whether `cell`, which begins with a minus sign, is a range such as `-1 < x < 1` or `-1 < x`."""
    signs = [token for token in cell if token in RELATION_SIGNS]
    is_single = len(signs) == 1 and len(cell) == 4 and is_numeral(cell[1]) and cell[3].symbol is not None
    return set(signs) <= {"<", r"\le"} and (len(signs) == 2 or is_single)


def _is_in_equation(tokens: list[Token]) -> bool:
    """Return whether the last statement in `tokens` is an equation, so that a property after it is a justification."""
    return "=" in list(takewhile(lambda token: token != BREAK_TOKEN, reversed(tokens)))


def _is_remark(cell: list[Token], previous_token: Token, has_statement: bool, is_equation: bool) -> bool:
    """Return whether `cell` is a label such as `(1)` or a textual justification after a complete row."""
    if previous_token in _INFIX_SIGNS:
        return False
    if cell[0] == r"\dots":  # An ellipsis that separates the formula from its label.
        label = [token for token in cell if token != r"\dots"]
        return has_statement and len(label) in (1, 3) and label[len(label) // 2].isdigit()
    first_token = cell[1] if cell[0] in "([" and len(cell) > 1 else cell[0]
    if cell[0] == "(" and len(cell) > 2 and cell[2] == ")" and (first_token[0].isdigit() or first_token == "*"):
        return len(cell) == 3 or cell[3:] in (["."], [","])
    if first_token in (r"\because", r"\checkmark"):
        return True
    if first_token != WORD_TOKEN or not has_statement:
        return False
    if is_prose(first_token):
        if len(cell) == 1:
            return bool(find_property(first_token)) and is_equation
        return not _has_relation(cell[1:-1] if cell[0] in "([" else cell[1:]) and get_phrase(first_token) != "and"
    is_identifier = (
        cell[0] == WORD_TOKEN and len(cell) > 1 and (cell[1] in _INFIX_SIGNS or cell[1] in ("(", "[", "_", "^"))
    )
    return not is_identifier or get_phrase(first_token).split()[:1] in (
        ["by"],
        ["since"],
        ["from"],
        ["using"],
        ["because"],
    )


def _split_rows(tokens: list[Token]) -> list[list[list[Token]]]:
    """Split `tokens` into rows of cells. Layout inside brackets is dropped, except in a matrix or `cases`."""
    closers = match_brackets(tokens)
    rows: list[list[list[Token]]] = [[[]]]
    bracket_end = table_end = -1
    for position, token in enumerate(tokens):
        if position in closers:
            bracket_end = max(bracket_end, closers[position])
            table_end = max(table_end, closers[position] if token == BEGIN_TOKEN else -1)
        if token not in _LAYOUT_TOKENS or (position < table_end and token != WIDE_SPACE_TOKEN):
            rows[-1][-1].append(token)
        elif position > bracket_end and token == ROW_TOKEN:
            rows.append([[]])
        elif position > bracket_end:
            rows[-1].append([])
    return rows


def _remove_layout_table(tokens: list[Token]) -> list[Token]:
    """Remove an `array` or `cases` environment that spans the entire formula and only aligns its statements."""
    body = tokens[tokens[:1] == [r"\{"] :]
    while body and body[-1] in ",.":
        body = body[:-1]
    is_table = body[:1] == [BEGIN_TOKEN] and body[1] in ("array", "cases") and body[-1] == END_TOKEN
    is_table = is_table and _has_relation(
        body[2 : 4 + len(list(takewhile(lambda token: token != CELL_TOKEN, body[2:])))]
    )
    return body[2:-1] if is_table and match_brackets(body).get(0) == len(body) - 1 else tokens
