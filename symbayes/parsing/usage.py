"""Collect the usages of each symbol in the formulas and their context, from which the parser resolves ambiguities."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from symbayes.analysis import Context
from symbayes.analysis.conventions import (
    ARGUMENT_BASE_NAMES,
    GENERIC_FUNCTION_BASE_NAMES,
    INVERTIBLE_FUNCTION_BASE_NAMES,
)
from symbayes.expr import INEQUALITY_OPS, Expr, Op, Sym, get_base_symbol, is_op, is_variable, walk
from symbayes.expr.views import as_call
from symbayes.parsing.brackets import MID_TOKEN, PARALLEL_TOKEN
from symbayes.parsing.command_table import CASES_ENVIRONMENTS, CONFUSION_MATRIX_ACRONYMS, RELATION_SIGNS
from symbayes.parsing.tokens import BEGIN_TOKEN, WORD_TOKEN, Token

SymbolUsage = tuple[str, Sym | None]
"""A kind of usage and its symbol, or `None` for a property of the formulas as a whole.

`value`: occurs as a value. `called`: applied to simple arguments.
`defined`: an assumption defines it as a function. `stated`: the subject of an assumption.
`array`, `random`: declared as such. `at numbers`, `at points`: applied to a numeral, or to a variable such as `x`.
`numeric`: compared, averaged or distributed, so not an event. `one index`, `several indices`: subscripted so.
`matrices`, `moments`: the formulas contain transposes, or variances.
"""

_ARGUMENT_SEPARATORS = frozenset((",", ";", MID_TOKEN, PARALLEL_TOKEN))
_NUMERIC_SIGNS = frozenset(("<", ">", r"\le", r"\ge", r"\sim"))
_MOMENT_SIGNS = frozenset(("E", r"\expect", r"\var", r"\cov"))
_TYPED_UNION_PATTERN = re.compile(r"[A-D](U[A-D])+|[EFG](U[EFG])+")
_SHORT_EVENT_PATTERN = re.compile(
    r"(?:P|\\Pr|\{P\}) ?(?:\\left)?[(\[](?:[^()]*(?:\||\\mid ))? ?([A-Za-z]{3}) ?(?=[)\]|,^]|\\(?:mid|right|c[au]p))"
)


def is_letter_u_union(letters: str) -> bool:
    """Return whether `letters` are events joined by the letter U as a union sign, as in `AUB`, and not a word."""
    return _TYPED_UNION_PATTERN.fullmatch(letters) is not None


def find_short_words(texts: Sequence[str]) -> set[str]:
    """Return the sequences of two or three letters that are one identifier throughout `texts`, such as `RED` in
    `P(RED)`.
    """
    text = "\n".join(texts)
    acronyms = CONFUSION_MATRIX_ACRONYMS.intersection(re.findall(r"\b[TF][PN]R?\b", text))
    events = {
        word
        for word in _SHORT_EVENT_PATTERN.findall(text)
        if re.search("[aeiouyEIOU]", word) and word not in "CDEF UVWX xyz not" and not is_letter_u_union(word)
    }
    return events | acronyms if len(acronyms) > 1 else events


def get_family_key(symbol: Sym) -> Sym:
    """Return the usage key of `symbol` with a subscript, since `p_i(x)` implies nothing about `p` without one."""
    return symbol.with_added_mark("_")


def find_scripts_end(tokens: list[Token], closers: dict[int, int], position: int, scripts: str = "_^'") -> int:
    """Return the position after the subscripts, superscripts and primes that begin at `position`."""
    while position < len(tokens) and tokens[position] and tokens[position] in scripts:
        position = position + 1 if tokens[position] == "'" else closers.get(position + 1, position) + 1
    return position


def iter_top_level_positions(tokens: list[Token], closers: dict[int, int], start: int, end: int) -> Iterable[int]:
    """Yield the positions from `start` to `end` that are outside nested brackets."""
    while start < end:
        yield start
        start = closers.get(start, start) + 1


def is_simple_argument(tokens: list[Token], closers: dict[int, int], opener: int) -> bool:
    """Return whether the bracket at `opener` holds a single identifier or a list, which is never a factor."""
    end = closers[opener]
    if tokens[opener + 1].symbol and find_scripts_end(tokens, closers, opener + 2, "_'") == end:
        return True
    return any(
        tokens[index] in _ARGUMENT_SEPARATORS for index in iter_top_level_positions(tokens, closers, opener + 1, end)
    )


def collect_token_usages(tokens: list[Token], closers: dict[int, int], is_assumption: bool) -> set[SymbolUsage]:
    """Return the usages in `tokens`, which are those of an assumption if `is_assumption` is set."""
    usages: set[SymbolUsage] = set()
    for position, token in enumerate(tokens):
        symbol = token.symbol
        if symbol is None:
            if token in (r"\top", r"\trace", r"\det") or (
                token == BEGIN_TOKEN and tokens[position + 1] not in CASES_ENVIRONMENTS
            ):
                usages.add(("matrices", None))
            elif token in (r"\var", r"\cov", r"\expect"):
                usages.add(("moments", None))
            continue
        if symbol.base_name == "T" and tokens[position - 2 : position] == ["^", "{"] and tokens[position + 1] == "}":
            is_limit = position > 6 and "=" in tokens[position - 6 : position] and tokens[position - 3] == "}"
            usages.add(("value", symbol) if is_limit else ("matrices", None))
            continue
        if symbol.base_name == "T" and tokens[position - 3 : position + 2] == ["^", "{", "-", token, "}"]:
            base_end = position - 4
            base_start = next((opener for opener, closer in closers.items() if closer == base_end), base_end)
            if _may_be_matrix_product(tokens[base_start : base_end + 1]):
                continue  # The T of an inverse transpose such as `A^{-T}` or `(AB)^{-T}` is not a value.
        if token in GENERIC_FUNCTION_BASE_NAMES and tokens[position - 2 : position + 2] == ["_", "{", token, "}"]:
            continue  # The f of `C_f` is a label, not a value.
        scripts_end = find_scripts_end(tokens, closers, position + 1, "_'")
        if (
            tokens[scripts_end : scripts_end + 6] == ["^", "{", "-", "1", "}", "("]
            and (
                symbol.base_name in INVERTIBLE_FUNCTION_BASE_NAMES
                or (token == "σ" and tokens[scripts_end + 7 : scripts_end + 8] == [")"])
            )
            and not symbol.is_bold
        ):
            usages.add(("called", symbol))
            continue
        key = get_family_key(symbol) if "_" in tokens[position + 1 : position + 2] else symbol
        if symbol.is_capital and _has_numeric_use(tokens, position, scripts_end):
            usages.add(("numeric", symbol))
        if scripts_end == position + 5 and key != symbol and tokens[position + 3].symbol:
            usages.add(("one index", symbol))
        elif scripts_end > position + 5 and key != symbol and {"+", "-"}.isdisjoint(tokens[position:scripts_end]):
            usages.add(("several indices", symbol))
        if token == "E" and tokens[scripts_end : scripts_end + 1] in (["X"], ["Y"], ["Z"]):
            usages.add(("moments", None))
            continue
        if scripts_end < len(tokens) and tokens[scripts_end] in ("(", "[") and scripts_end in closers:
            end = closers[scripts_end]
            if is_simple_argument(tokens, closers, scripts_end):
                usages.add(("called", key))
                if end == scripts_end + 2 and tokens[scripts_end + 1] in ARGUMENT_BASE_NAMES:
                    usages.add(("at points", key))
                if is_assumption and position == 0 and tokens[end + 1 : end + 2] in (["="], [":="]):
                    usages.add(("defined", key))
            elif end == scripts_end + 2 and tokens[scripts_end + 1][0].isdigit():
                usages.add(("at numbers", symbol))
            continue
        usages.add(("value", key))
        previous_tokens = tokens[max(position - 2, 0) : position]
        if key == Sym("π") and (
            previous_tokens == ["1", "-"]
            or (previous_tokens == [WORD_TOKEN, "("] and tokens[position + 1 :][:1] == [")"])
        ):
            usages.add(("stated", key))  # A probability, as in 1 - π or Bern(π).
        if token == "e" and (
            previous_tokens[-1:] == [MID_TOKEN] or previous_tokens in (["p", "("], ["P", "("], ["E", "="])
        ):
            usages.update(
                [("stated", symbol)] if tokens[position + 1 : position + 2] in ([")"], [","], [MID_TOKEN]) else []
            )
        if is_assumption and _is_entire_operand(tokens, position):
            usages.add(("stated", symbol))
            next_tokens = tokens[position + 1 : position + 4]
            if next_tokens[:1] == [r"\succ"] or (next_tokens[:1] == [r"\in"] and next_tokens[2:] == ["^"]):
                usages.update((("array", symbol), ("matrices", None)))
            elif next_tokens[:1] in ([r"\sim"], [MID_TOKEN]):
                usages.add(("random", symbol))
    return usages


def _has_numeric_use(tokens: list[Token], position: int, scripts_end: int) -> bool:
    """Return whether the identifier from `position` to `scripts_end` is compared, has a distribution, or begins the
    operand of a moment.
    """
    previous_tokens, next_tokens = tokens[max(position - 2, 0) : position], tokens[scripts_end : scripts_end + 2]
    if len(next_tokens) == 2 and (
        next_tokens[0] in _NUMERIC_SIGNS or (next_tokens[0] == "=" and next_tokens[1].isdigit())
    ):
        return True
    return len(previous_tokens) == 2 and previous_tokens[0] in _MOMENT_SIGNS and previous_tokens[1] in ("(", "[")


def _is_entire_operand(tokens: list[Token], position: int) -> bool:
    neighbors = (*tokens[max(position - 1, 0) : position], *tokens[position + 1 : position + 2])
    is_right_side = position > 0 and tokens[position - 1] == "="
    return not is_right_side and all(
        neighbor in RELATION_SIGNS or neighbor in (",", MID_TOKEN) for neighbor in neighbors
    )


def collect_context_usages(context: Context) -> set[SymbolUsage]:
    """Return the usages in the assumptions of `context`."""
    usages = set[SymbolUsage]().union(*map(_collect_assumption_usages, context.assumptions))
    return usages | {
        ("defined", _get_usage_key(as_call(definition.target).function))
        for definition in context.definitions
        if is_op(definition.target, "call")
    }


def _get_usage_key(variable: Expr) -> Sym | None:
    symbol = get_base_symbol(variable)
    if symbol is None or not (symbol.label or is_op(variable, "index")):
        return symbol and Sym(symbol.base_name, symbol.font, symbol.accent)
    return get_family_key(Sym(symbol.base_name, symbol.font, symbol.accent))


@lru_cache(maxsize=4096)
def _collect_assumption_usages(assumption: Expr) -> frozenset[SymbolUsage]:
    usages: set[SymbolUsage] = set()
    pending_nodes = [assumption]
    while pending_nodes:
        node = pending_nodes.pop()
        if is_variable(node):
            usages.add(("value", _get_usage_key(node)))
        elif is_op(node, "call"):
            usages.add(("called", _get_usage_key(as_call(node).function)))
        elif is_op(node, "expect", "var", "sim", *INEQUALITY_OPS) and is_variable(node.args[0]):
            usages.add(("numeric", get_base_symbol(node.args[0])))
        pending_nodes += node.args[is_op(node, "index", "call", "prob") :]
    if any(is_op(node, "transpose", "trace", "det", "identity") for node in walk(assumption)):
        usages.add(("matrices", None))
    match assumption:
        case Op("in", (subject, Op("reals", (_, *_)))) | Op("succ" | "succeq" | "symmetric", (subject, *_)):
            usages.update(
                (("array", get_base_symbol(subject)), ("stated", get_base_symbol(subject)), ("matrices", None))
            )
        case Op("convex" | "concave", (Sym() as function,)):
            usages = {("called", function), ("defined", function)}
        case Op("sim" | "random", (subject, *_)):
            usages.update((("random", get_base_symbol(subject)), ("stated", get_base_symbol(subject))))
        case Op(name, sides):
            usages.update(("stated", side) for side in sides[: 1 if name == "eq" else 2] if isinstance(side, Sym))
    return frozenset(usages)


def _may_be_matrix_product(tokens: Sequence[Token]) -> bool:
    """Return whether `tokens` have symbols, all of them capital or bold, and no sum, unlike `(1 + R)`."""
    symbols = [token.symbol for token in tokens if token.symbol]
    return bool(symbols) and "+" not in tokens and all(symbol.is_capital or symbol.is_bold for symbol in symbols)
