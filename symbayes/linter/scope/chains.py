"""Parse a formula into chains of relations, each with its side conditions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from symbayes.analysis import Context
from symbayes.expr import RELATION_OPS, Expr, Op, ParseError, get_rational, is_op, is_variable, walk
from symbayes.expr.views import as_binary
from symbayes.linter.results import describe_error
from symbayes.linter.sentences import Formula
from symbayes.parsing import Ambiguity, AmbiguityKey, parse_document_formula

ORDER_RELATION_OPS = (
    "lt",
    "le",
    "gt",
    "ge",
    "ne",
    "succ",
    "succeq",
    "prec",
    "preceq",
    "subset",
    "subseteq",
    "supset",
    "supseteq",
)
_RELATION_SIGN_PATTERN = re.compile(
    r"[=<>≤≥≠≈∝∼]+|\\(?:leq?|geq?|leqslant|geqslant|neq?|approx|simeq|propto|sim|equiv|triangleq|coloneqq|leftarrow|gets)"
    r"(?![A-Za-z])"
)
_ROW_LABEL_PATTERN = re.compile(r"(?:\\text\w*\s*\{)?[A-Za-z ,.'()-]*\}\s*(?:\\\\|\\end|\Z)")
"""Matches plain English words at the end of a row."""
_JUSTIFICATION_PATTERN = re.compile(
    r"[^}]*(?:since|because|as |assum|indep|i\.?i\.?d|symm|zero|given|markov|hypoth|if |const)", re.I
)
_DELIMITER_OR_SIGN_PATTERN = re.compile(r"\\[{}]|[{}()\[\]]|" + _RELATION_SIGN_PATTERN.pattern)


class Chain(NamedTuple):
    relations: tuple[Op, ...]
    conditions: tuple[Expr, ...] = ()
    """The side conditions under which the chain is stated."""
    is_condition: bool = False
    """Whether the chain is itself a side condition of another chain."""


@dataclass(eq=False)
class ParsedFormula:
    formula: Formula
    context: Context
    expr: Expr
    ambiguities: tuple[Ambiguity, ...] = ()
    has_skipped_justification: bool = False
    """Whether the parser skipped text in the formula that may state an assumption."""

    @cached_property
    def chains(self) -> list[Chain]:
        return list(_iter_chains(self.expr))

    def reinterpret_sides(self, ambiguity_key: AmbiguityKey) -> dict[Expr, Expr]:
        """Map each relation side that changes when the ambiguity `ambiguity_key` is overridden to its new value."""
        reparsed_formula = parse_formula(self.formula, self.context, (ambiguity_key,))
        relation_by_offset = {
            relation.offset: relation
            for chain in reparsed_formula.chains
            for relation in chain.relations
            if not is_unread(relation)
        }
        pairs = (
            (relation, relation_by_offset[relation.offset])
            for chain in self.chains
            for relation in chain.relations
            if relation.offset in relation_by_offset
        )
        return {
            old_side: new_side
            for relation, alternative_relation in pairs
            for old_side, new_side in zip(relation.args, alternative_relation.args, strict=False)
            if old_side != new_side
        }


def parse_formula(formula: Formula, context: Context, overrides: tuple[AmbiguityKey, ...] = ()) -> ParsedFormula:
    """Parse `formula` under `context`. A parse error becomes an `unread` node instead of an exception."""
    text = formula.excerpt.text
    try:
        parse_result = parse_document_formula(
            text, context, macros=formula.macros, overrides=overrides, recover=not formula.is_assumption
        )
    except ParseError as error:
        return ParsedFormula(formula, context, _build_unread_expr(text, error.message, error.position))
    except Exception as error:  # An internal error on one formula must not abort the rest of the document.
        return ParsedFormula(formula, context, _build_unread_expr(text, describe_error(error), 0))
    has_skipped_justification = not all(
        _ROW_LABEL_PATTERN.match(text, offset) and not _JUSTIFICATION_PATTERN.match(text, offset)
        for offset in parse_result.remark_offsets
    )
    return ParsedFormula(formula, context, parse_result.expr, parse_result.ambiguities, has_skipped_justification)


def _build_unread_expr(text: str, message: str, offset: int) -> Expr:
    """Return an `unread` expression for `text`, with one relation for each relation sign outside delimiters."""
    placeholder = Op("unread", (), message, offset)
    relations, depth = [], 0
    for match in _DELIMITER_OR_SIGN_PATTERN.finditer(text):
        if _RELATION_SIGN_PATTERN.match(match[0]):
            relations += [Op("eq", (placeholder, placeholder), offset=match.start())] * (depth == 0)
        else:
            depth = max(0, depth + (1 if match[0][-1] in "{([" else -1))
    return Op("all", tuple(relations)) if relations else placeholder


def may_contain_relation(formula: Formula) -> bool:
    """Return whether `formula` may contain a relation.

    Most inline formulas, such as `$x$`, do not, and are not parsed.
    """
    text = formula.excerpt.text
    commands = re.findall(r"\\[A-Za-z]+", text)
    command_test_results = (
        name in formula.macros.macro_by_command or name.startswith((r"\in", r"\perp", r"\su", r"\text"))
        for name in commands
    )
    return (
        bool(_RELATION_SIGN_PATTERN.search(text)) or ":" in text[:4] or any(command_test_results) or not text.isascii()
    )


def find_unread_node(expr: Expr) -> Op | None:
    """Return the first `unread` node of `expr`, or `None`. Its spelling is the parser's error message."""
    return next((node for node in walk(expr) if isinstance(node, Op) and node.name == "unread"), None)


def is_unread(expr: Expr) -> bool:
    return find_unread_node(expr) is not None


def is_simple_bound(statement: Expr) -> bool:
    """Return whether `statement` only restricts the range of a variable, as `x > 0` and `i = 1, ..., n` do."""
    if is_op(statement, "in", "not_in"):
        return True
    is_order = is_op(statement, "lt", "le", "gt", "ge", "ne", "succ", "succeq")
    return is_order and all(
        is_variable(side) or get_rational(side) is not None or is_op(side, "infinity", "zeros")
        for side in statement.args
    )


def _iter_chains(expr: Expr, conditions: tuple[Expr, ...] = ()) -> Iterator[Chain]:
    match expr:
        case Op("all", subterms):
            for subterm in subterms:
                yield from _iter_chains(subterm, conditions)
        case Op("for", (statement, *qualifiers)):
            # "where a = 1/s" is a separate statement that stays in scope; "for x > 0" is not.
            definitions = [
                subterm
                for subterm in qualifiers
                if is_op(subterm, "eq", "define", "sim") and get_rational(subterm.args[1]) is None
            ]
            side_conditions = [
                subterm for subterm in qualifiers if subterm not in definitions and isinstance(subterm, Op)
            ]
            for subterm in definitions:
                yield from _iter_chains(subterm)
            usable_conditions = (
                subterm
                for subterm in side_conditions
                if not is_unread(subterm) and subterm.name in (*RELATION_OPS, "or", "and")
            )
            yield from _iter_chains(statement, (*conditions, *usable_conditions))
            yield from (Chain((subterm,), is_condition=True) for subterm in side_conditions)
        case Op("implies" | "iff"):
            yield from _iter_implication_chains((expr,), conditions)
        case Op("chain", subterms) if any(is_op(subterm, "implies", "iff") for subterm in subterms):
            yield from _iter_implication_chains(subterms, conditions)
        case Op("chain", (left_equation, Op("tends"), right_equation)) if is_op(left_equation, "eq") and is_op(
            right_equation, "eq"
        ):
            yield from _iter_implication_chains((Op("implies", (left_equation, right_equation)),), conditions)
        case Op("chain", subterms):
            yield Chain(tuple(subterm for subterm in subterms if isinstance(subterm, Op)), conditions)
        case Op():
            yield Chain((expr,), conditions)


def _iter_implication_chains(arrows: tuple[Expr, ...], conditions: tuple[Expr, ...]) -> Iterator[Chain]:
    """Yield the chains between the implication `arrows`, each of which may follow from the previous one."""
    for subterm in (as_binary(arrows[0]).left, *(as_binary(arrow).right for arrow in arrows)):
        yield from _iter_chains(subterm, conditions)
