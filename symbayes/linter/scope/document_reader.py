"""Collect the facts and relations of a document in order, before any relation is checked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from symbayes.analysis import Context, is_probabilistic
from symbayes.expr import RELATION_OPS, Expr, Op, Sym, SymbayesError, is_op, walk
from symbayes.expr.views import as_call
from symbayes.linter.extraction import Source
from symbayes.linter.results import Note
from symbayes.linter.scope.chains import (
    Chain,
    ParsedFormula,
    find_unread_node,
    is_unread,
    may_contain_relation,
    parse_formula,
)
from symbayes.linter.scope.fact_extraction import extract_facts, iter_objectives, iter_parameter_constraints
from symbayes.linter.scope.facts import (
    NO_EXPIRY,
    Fact,
    FactKind,
    FactStore,
    get_base_names,
    get_binding_key,
    get_sequence_number,
    is_definable,
    is_trivial_value,
    select_latest_facts,
)
from symbayes.linter.scope.prose_declarations import Declaration, iter_declarations
from symbayes.linter.scope.redefinitions import iter_redefinitions
from symbayes.linter.scope.roles import RelationRole, classify_relation
from symbayes.linter.sentences import Formula, Sentence
from symbayes.parsing import is_statement, tokenize

_HYPOTHETICAL_PATTERN = re.compile(
    r"\b(?:if|when|whenever|unless|case|eg|example|otherwise|versus|against|(?:at|for)(?! (?:it|this|the \w+) has))\b"
    r"|とき|場合|时|때",
    re.I,
)
_CLAUSE_START_PATTERN = re.compile(
    r"[;:] (?=\w)|\b(?=then|hence|thus|therefore|we (?:have|get|obtain|find)|(?:gives|yields|shows|leads to)\b)", re.I
)
_OBJECTIVE_PATTERN = re.compile(r"\b(?:loss|objective|cost|error|posterior|likelihood|m(?:ini|axi)mi[sz]\w+)\b", re.I)
_MIN_OBJECTIVE_LENGTH = 15
_MAX_PARSE_CONTEXT_FACTS = 12


@dataclass(eq=False)
class RelationOccurrence:
    """A relation with its chain, formula and sentence."""

    relation: Op
    chain: Chain
    chain_index: int
    parsed_formula: ParsedFormula
    sentence: Sentence
    leading_text: str
    """The text of the clause before the formula."""
    line: int
    sequence_number: int
    """The number of facts before the chain."""
    role: RelationRole
    chain_facts: list[Fact]
    """The facts that `chain` states."""
    previous_fact: Fact | None
    """The preceding equation or inequality, from which the first relation of a chain may follow."""


class DocumentReader:
    """Build the fact store and the list of relation occurrences of `source`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.fact_store = FactStore()
        self.occurrences: list[RelationOccurrence] = []
        self.notes: list[Note] = []
        self.ignored_formulas: list[Formula] = []
        self._seen_keys: set[object] = set()
        self._previous_fact: Fact | None = None

    def read_sentences(self, sentences: Iterable[Sentence]) -> None:
        for sentence in sentences:
            if sentence.formulas:
                self._read_sentence(sentence)

    def _read_sentence(self, sentence: Sentence) -> None:
        parsed_by_index: dict[int, ParsedFormula] = {}

        def parse_isolated_formula(formula_index: int) -> ParsedFormula:
            if formula_index not in parsed_by_index:
                parsed_by_index[formula_index] = parse_formula(sentence.formulas[formula_index], Context())
            return parsed_by_index[formula_index]

        def get_formula(formula_index: int) -> Expr | None:
            expr = parse_isolated_formula(formula_index).expr
            return None if is_unread(expr) else expr

        self._add_declarations(list(iter_declarations(sentence.text, get_formula)), sentence)
        for formula_index, formula in sentence.formulas.items():
            self.ignored_formulas += [formula] * formula.is_ignored
            is_objective = len(formula.excerpt.text) > _MIN_OBJECTIVE_LENGTH and _OBJECTIVE_PATTERN.search(
                sentence.get_text_before(formula_index)
            )
            if formula.is_display or formula.is_assumption or is_objective or may_contain_relation(formula):
                parsed_formula = self._reparse_formula(parse_isolated_formula(formula_index), sentence)
                self._read_formula(
                    parsed_formula, sentence, _CLAUSE_START_PATTERN.split(sentence.get_text_before(formula_index))[-1]
                )

    def _add_declarations(self, prose_declarations: list[Declaration], sentence: Sentence) -> None:
        line = self._get_line_number(next(iter(sentence.formulas.values())), 0)
        last_sentence_index = sentence.index + 1 if re.match(r"\W*(?:if|when)\b", sentence.text, re.I) else NO_EXPIRY
        assumptions = [statement for declaration in prose_declarations for statement in declaration.statements]
        distribution_nodes = {
            node
            for assumption in assumptions
            if is_probabilistic(assumption) or is_op(assumption, "sim")
            for node in walk(assumption)
        }
        for assumption in assumptions:
            self.fact_store.add_fact(
                Fact(FactKind.DECLARATION, assumption, sentence, line, last_sentence_index=last_sentence_index)
            )
        for declaration in prose_declarations:
            # A description of `J(w)` applies to `J`, not to `w`.
            subjects = Op(
                "all",
                tuple(
                    as_call(subject).function if is_op(subject, "call") else subject for subject in declaration.subjects
                ),
            )
            if declaration.has_informal_constraint and not distribution_nodes.issuperset(declaration.subjects):
                self.fact_store.add_fact(Fact(FactKind.INFORMAL_DEFINITION, subjects, sentence, line))
            if declaration.negates_assumptions:
                self.fact_store.add_fact(Fact(FactKind.NEGATED_ASSUMPTION, subjects, sentence, line))

    def _get_line_number(self, formula: Formula, offset: int) -> int:
        return self.source.get_location(formula.excerpt.get_offset(offset))[0]

    def _reparse_formula(self, parsed_formula: ParsedFormula, sentence: Sentence) -> ParsedFormula:
        """Reparse `parsed_formula` under the earlier definitions and shapes, which disambiguate notation such as `f(1 -
        x)`.
        """
        fact_store, base_names = self.fact_store, get_base_names(parsed_formula.expr)
        kinds = (FactKind.DECLARATION, FactKind.DEFINITION)
        facts = [
            fact
            for kind in kinds
            for fact in fact_store.get_facts_before(fact_store.fact_count, sentence, kind, base_names)
        ]
        facts += iter_redefinitions(parsed_formula, sentence, fact_store)
        active_facts = select_latest_facts(sorted(facts, key=get_sequence_number, reverse=True))
        active_facts = [
            fact
            for fact in active_facts
            if fact.sentence.section_index == sentence.section_index or is_op(fact.subject, "call")
        ]
        return (
            parse_formula(
                parsed_formula.formula, Context(fact.statement for fact in active_facts[:_MAX_PARSE_CONTEXT_FACTS])
            )
            if active_facts
            else parsed_formula
        )

    def _read_formula(self, parsed_formula: ParsedFormula, sentence: Sentence, leading_text: str) -> None:
        formula, unread_node = parsed_formula.formula, find_unread_node(parsed_formula.expr)
        line = self._get_line_number(formula, 0)
        if formula.is_assumption and (unread_node or not is_statement(parsed_formula.expr)):
            error_message = (
                unread_node.spelling if unread_node else "it is an expression, not a statement such as x > 0"
            )
            self.notes.append(
                Note(self.source.path, line, f"this `symbayes: given` comment is not used: {error_message}")
            )
            return
        if unread_node or parsed_formula.has_skipped_justification:
            self.fact_store.add_fact(Fact(FactKind.UNPARSED, _collect_symbols(formula), sentence, line))
        for statement in iter_parameter_constraints(parsed_formula.expr):
            self.fact_store.add_fact(Fact(FactKind.DECLARATION, statement, sentence, line))
        for statement in iter_objectives(parsed_formula.expr):
            self.fact_store.add_fact(Fact(FactKind.OBJECTIVE, statement, sentence, line, parsed_formula))
        for chain in parsed_formula.chains:
            self._read_chain(
                self._resolve_continuation(chain, parsed_formula.formula.is_display, sentence),
                parsed_formula,
                sentence,
                leading_text,
            )

    def _read_chain(self, chain: Chain, parsed_formula: ParsedFormula, sentence: Sentence, leading_text: str) -> None:
        formula, sequence_number = parsed_formula.formula, self.fact_store.fact_count
        line = self._get_line_number(formula, chain.relations[0].offset)
        is_hypothetical = (
            not formula.is_display and not formula.is_assumption and bool(_HYPOTHETICAL_PATTERN.search(leading_text))
        )
        facts = []
        for kind, statement, first_right_side in (
            () if chain.is_condition else extract_facts(chain, self._is_new_variable)
        ):
            is_value = kind is not FactKind.DECLARATION and is_trivial_value(statement.args[-1])
            last_sentence_index = sentence.index if is_hypothetical and is_value else NO_EXPIRY
            facts.append(
                self.fact_store.add_fact(
                    Fact(
                        kind,
                        statement,
                        sentence,
                        line,
                        parsed_formula,
                        chain.conditions,
                        last_sentence_index,
                        first_right_side,
                    )
                )
            )
        for chain_index, relation in enumerate(chain.relations):
            if _is_reported_relation(relation, formula) and not formula.is_assumption:
                occurrence_fields = (
                    relation,
                    chain,
                    chain_index,
                    parsed_formula,
                    sentence,
                    leading_text,
                    self._get_line_number(formula, relation.offset),
                    sequence_number,
                )
                self.occurrences.append(
                    RelationOccurrence(
                        *occurrence_fields,
                        classify_relation(chain, chain_index, leading_text, self._is_new_variable),
                        facts,
                        self._previous_fact,
                    )
                )
        self._seen_keys.update(
            get_binding_key(node) for relation in chain.relations for node in walk(relation) if is_definable(node)
        )
        # An inline formula between two displays is usually a side remark, so it is not the premise of the next display.
        is_remark = (
            not formula.is_display and self._previous_fact and self._previous_fact.sentence.index >= sentence.index - 1
        )
        equations = [fact for fact in facts if fact.kind not in (FactKind.DECLARATION, FactKind.UNPARSED)]
        if equations and not is_remark:
            self._previous_fact = equations[0]

    def _is_new_variable(self, expr: Expr) -> bool:
        return is_definable(expr) and get_binding_key(expr) not in self._seen_keys

    def _resolve_continuation(self, chain: Chain, is_display: bool, sentence: Sentence) -> Chain:
        """Return `chain` with the right side of the previous relation as its left side, if it starts with a relation
        sign.

        An inline formula is continued only within one sentence.
        """
        first_relation = chain.relations[0]
        left = first_relation.args[0] if first_relation.args else first_relation
        if not (is_op(left, "unread") and getattr(left, "offset", None) == first_relation.offset):
            return chain
        recent_occurrences = [occurrence for occurrence in self.occurrences[-30:] if not occurrence.chain.is_condition]
        candidates = [
            occurrence for occurrence in recent_occurrences if occurrence.parsed_formula.formula.is_display
        ] or recent_occurrences
        if (last_occurrence := next(reversed(candidates), None)) is None or not (
            is_display or last_occurrence.sentence is sentence
        ):
            return chain
        return chain._replace(
            relations=(
                first_relation.with_args((last_occurrence.relation.args[1], *first_relation.args[1:])),
                *chain.relations[1:],
            )
        )


def _is_reported_relation(relation: Op, formula: Formula) -> bool:
    """Return whether `relation` appears in the report. Membership and limit arrows do not, but `i = 1, ..., n` does."""
    if relation.name == "in":
        return formula.excerpt.text[relation.offset : relation.offset + 1] == "="
    return relation.offset >= 0 and relation.name in (*RELATION_OPS, "sim") and relation.name not in ("not_in", "tends")


def _collect_symbols(formula: Formula) -> Expr:
    try:
        symbols = [token.symbol for token in tokenize(formula.excerpt.text, formula.macros) if token.symbol]
    except SymbayesError:
        symbols = [Sym(letter) for letter in re.findall(r"(?<![\\A-Za-z])[A-Za-z](?![A-Za-z])", formula.excerpt.text)]
    return Op("all", tuple(dict.fromkeys(symbols)))
