"""Parse formulas together with their assumptions, so that each symbol has one interpretation throughout."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from symbayes.analysis import Context
from symbayes.expr import (
    STATEMENT_OPS,
    Expr,
    Op,
    ParseError,
    SymbayesError,
    get_symbols,
    is_op,
    rewrite_bottom_up,
    walk,
)
from symbayes.expr.limits import DEPTH_ERROR_MESSAGE, MAX_DEPTH, is_too_deep, raise_recursion_limit
from symbayes.parsing.ambiguity import Ambiguity, AmbiguityKey, AmbiguityResolver
from symbayes.parsing.ambiguity_kinds import AmbiguityKind
from symbayes.parsing.brackets import match_brackets, resolve_bars
from symbayes.parsing.commands import is_command, tokenize
from symbayes.parsing.connectives import resolve_connectives, resolve_if_then
from symbayes.parsing.ellipsis import ELLIPSIS_NODE
from symbayes.parsing.layout import resolve_layout
from symbayes.parsing.macros import MacroTable
from symbayes.parsing.numerals import join_numerals
from symbayes.parsing.punctuation import normalize_punctuation
from symbayes.parsing.resolution import resolve_sort_dependent_notation
from symbayes.parsing.row_vectors import resolve_row_vectors
from symbayes.parsing.statements import StatementParser
from symbayes.parsing.tokens import Token
from symbayes.parsing.usage import SymbolUsage, collect_context_usages, collect_token_usages, find_short_words

_JUSTIFICATION_PATTERN = re.compile(
    r"(?i)(\W|\\[a-z]+)*(\d|$|by\b|since|because|from|using|as\b|def|.*(rule|law|theorem|lemma|linearity|because))"
)
"""Matches the start of a remark that is a label or a justification, and so does not restrict the claim."""
EMPTY_CONTEXT = Context()


class ParsedFormula(NamedTuple):
    """One formula of a document, with the ambiguities that were resolved in it."""

    expr: Expr
    ambiguities: tuple[Ambiguity, ...]
    remark_offsets: tuple[int, ...] = ()
    """The source offsets of skipped labels and textual justifications."""


class ParseResult(NamedTuple):
    """Formulas that were parsed together, their assumptions, and the ambiguities that were resolved in them."""

    formulas: tuple[Expr, ...]
    context: Context
    ambiguities: tuple[Ambiguity, ...]


class _TokenizedFormula:
    """The tokens of one formula. `is_claim` is set if the formula is neither an assumption nor part of a document."""

    def __init__(
        self,
        text: str,
        macros: MacroTable,
        words: Collection[str],
        resolver: AmbiguityResolver,
        *,
        is_assumption: bool,
        is_claim: bool,
    ) -> None:
        self.text, self.resolver, self.is_assumption, self.is_claim = text, resolver, is_assumption, is_claim
        tokens = resolve_if_then(join_numerals(_strip_math_delimiters(tokenize(text, macros, words)), text, resolver))
        layout_tokens, self.remark_offsets = resolve_layout(resolve_bars(tokens))
        self.tokens = resolve_connectives(
            normalize_punctuation(layout_tokens, text, resolver), text, resolver, is_claim=is_claim
        )
        self.closers = match_brackets(self.tokens)
        if is_assumption and self.remark_offsets:
            raise ParseError(
                "an assumption cannot contain these words: remove them, or state them as a formula",
                text,
                self.remark_offsets[0],
            )
        if is_claim and not all(
            _JUSTIFICATION_PATTERN.match(text[offset : offset + 80]) for offset in self.remark_offsets
        ):
            resolver.record_unmodeled_ambiguity(AmbiguityKind.TRAILING_REMARK)

    def parse_tree(self, usages: set[SymbolUsage], *, recover: bool = False) -> Expr:
        parser = StatementParser(self.text, self.tokens, self.closers, usages, self.resolver)
        parser.is_assumption, parser.is_claim, parser.allows_recovery = self.is_assumption, self.is_claim, recover
        try:
            expr = parser.parse_formula()
        except RecursionError:
            raise parser.make_error(DEPTH_ERROR_MESSAGE) from None
        if len(self.tokens) > MAX_DEPTH and is_too_deep(expr):
            raise ParseError(DEPTH_ERROR_MESSAGE, self.text, 0)
        if (r"\dots" in self.tokens or r"\vdots" in self.tokens) and ELLIPSIS_NODE in walk(expr):
            ellipsis_token = next(token for token in self.tokens if token.endswith("dots"))
            if not recover:
                raise parser.make_error(
                    "this ellipsis is not part of a sum, a product or a list: write the terms around it", ellipsis_token
                )
            expr = rewrite_bottom_up(
                expr,
                lambda node: (
                    Op("unread", (), "this ellipsis is not part of a sum, a product or a list", ellipsis_token.offset)
                    if node == ELLIPSIS_NODE
                    else node
                ),
            )
        return expr


def _strip_math_delimiters(tokens: list[Token]) -> list[Token]:
    """Return `tokens` without enclosing math delimiters such as `$`."""
    while len(tokens) > 1 and (tokens[0], tokens[-1]) in (("$", "$"), (r"\[", r"\]"), (r"\(", r"\)")):
        tokens = tokens[1:-1]
    return tokens


@raise_recursion_limit()
def parse_document_formula(
    text: str,
    context: Context = EMPTY_CONTEXT,
    *,
    macros: MacroTable | None = None,
    overrides: Collection[AmbiguityKey] = (),
    recover: bool = False,
) -> ParsedFormula:
    """Parse one formula of a document. With `recover`, an operand that fails to parse becomes an `unread` node.

    `overrides` lists the keys of the ambiguities whose alternative interpretation is selected.
    """
    resolver = AmbiguityResolver(overrides)
    tokenized_formula = _TokenizedFormula(
        text, macros or MacroTable(), find_short_words([text]), resolver, is_assumption=False, is_claim=False
    )
    usages = collect_token_usages(
        tokenized_formula.tokens, tokenized_formula.closers, is_assumption=False
    ) | collect_context_usages(context)
    if recover:  # In a document, `f(x) = ...` may be the definition of f.
        usages |= {
            usage
            for usage in collect_token_usages(tokenized_formula.tokens, tokenized_formula.closers, True)
            if usage[0] == "defined"
        }
    (expr,) = resolve_sort_dependent_notation(
        [tokenized_formula.parse_tree(usages, recover=recover)], context.assumptions, resolver
    )
    return ParsedFormula(expr, tuple(resolver.ambiguities.values()), tuple(tokenized_formula.remark_offsets))


@raise_recursion_limit()
def parse_formulas(
    formulas: Sequence[str | Expr],
    assumptions: Iterable[str | Expr] | Context = (),
    overrides: Collection[AmbiguityKey] = (),
) -> ParseResult:
    """Parse `formulas` and `assumptions`, each of which is LaTeX or already a tree.

    `overrides` lists the keys of the ambiguities whose alternative interpretation is selected.
    """
    if isinstance(assumptions, Context) and not any(isinstance(formula, str) for formula in formulas):
        return ParseResult(tuple(formula for formula in formulas if isinstance(formula, Expr)), assumptions, ())
    assumption_items = list(assumptions.assumptions if isinstance(assumptions, Context) else assumptions)
    macros, resolver = MacroTable(), AmbiguityResolver(overrides)
    texts = [item for item in (*assumption_items, *formulas) if isinstance(item, str)]
    for text in texts:
        _reject_control_characters(text)
    parsed_symbols = (symbol for item in assumption_items if isinstance(item, Expr) for symbol in get_symbols(item))
    words = find_short_words(texts) | {symbol.base_name for symbol in parsed_symbols if len(symbol.base_name) == 3}
    items = [
        _TokenizedFormula(
            item,
            macros,
            words,
            resolver,
            is_assumption=index < len(assumption_items),
            is_claim=index >= len(assumption_items),
        )
        if isinstance(item, str)
        else item
        for index, item in enumerate((*assumption_items, *formulas))
    ]
    usages = collect_context_usages(Context(item for item in assumption_items if isinstance(item, Expr)))
    for item in items:
        if isinstance(item, _TokenizedFormula):
            usages |= collect_token_usages(item.tokens, item.closers, item.is_assumption)
    trees = resolve_sort_dependent_notation(
        [item.parse_tree(usages) if isinstance(item, _TokenizedFormula) else item for item in items], (), resolver
    )
    for assumption, tree in zip(assumption_items, trees, strict=False):
        if not is_statement(tree):
            raise SymbayesError(f"an assumption must be a statement such as x > 0, but got the expression {assumption}")
    if texts and formulas:
        trees = resolve_row_vectors(trees, len(assumption_items), resolver)
    return ParseResult(
        tuple(trees[len(assumption_items) :]),
        Context(trees[: len(assumption_items)]),
        tuple(resolver.ambiguities.values()),
    )


def _reject_control_characters(text: str) -> None:
    r"""Raise `ParseError` if a command in `text`, such as `\theta`, was converted to a control character."""
    for match in re.finditer("([\a\b\f\n\r\t\v])([a-zA-Z]+)", text):
        command = "\\" + "abfnrtv"["\a\b\f\n\r\t\v".index(match[1])] + match[2]
        if is_command(command) and (match[1] != "\n" or len(match[2]) > 1):
            raise ParseError(
                f'Python converted the start of {command} to a control character: write a raw string, r"..."',
                text,
                match.start(),
            )


def is_statement(expr: Expr) -> bool:
    """Return whether `expr` is a statement, as opposed to a value or an event."""
    if is_op(expr, "and", "or", "not", "all"):
        return (bool(expr.args) or is_op(expr, "all")) and all(map(is_statement, expr.args))
    return is_op(expr, *STATEMENT_OPS)


def parse(text: str | Expr, given: Iterable[str | Expr] | Context = ()) -> Expr:
    """Parse the formula `text` under the assumptions `given`."""
    return parse_formulas([text], given).formulas[0]


def parse_context(assumptions: Iterable[str | Expr] | Context) -> Context:
    """Parse `assumptions` into a `Context`."""
    return parse_formulas([], assumptions).context
