"""The facts that a document has stated, and which of them are in scope at a given position."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property, lru_cache
from itertools import takewhile
from operator import attrgetter

from symbayes.analysis.conventions import INDEX_BASE_NAMES, LOOP_INDEX_BASE_NAMES
from symbayes.expr import Expr, Op, Sym, get_base_symbol, get_free_variables, get_rational, is_op, is_variable, walk
from symbayes.expr.views import as_binary, as_call, as_indexed, as_probability, split_quantifier
from symbayes.linter.scope.chains import ParsedFormula
from symbayes.linter.sentences import Sentence

MAX_FACTS_PER_LOOKUP = 16
"""The maximum number of facts per kind and base name in one lookup. It makes the cost per relation independent of the
page length.
"""
NO_EXPIRY = 10**9
get_sequence_number = attrgetter("sequence_number")


class FactKind(IntEnum):
    DECLARATION = auto()
    """A range, a shape, a distribution or a property."""
    DEFINITION = auto()
    """An equation that defines a variable or a function."""
    EQUATION = auto()
    """A formula for anything else, such as `E[X]`, a derivative, or one side of a constraint."""
    INEQUALITY = auto()
    OBJECTIVE = auto()
    """An expression that is not a statement, or is minimized or maximized, bound to a synthetic symbol."""
    UNPARSED = auto()
    """A statement about the fact's variables that was not parsed."""
    INFORMAL_DEFINITION = auto()
    """Prose that relates the fact's variables to others, such as "the sample mean". A formal definition supersedes the
    prose.
    """
    NEGATED_ASSUMPTION = auto()
    """Prose that negates a property of the fact's variables that could otherwise be assumed."""


@dataclass(eq=False)
class Fact:
    """A statement of the document, with its location and scope."""

    kind: FactKind
    statement: Expr
    sentence: Sentence
    line: int
    parsed_formula: ParsedFormula | None = None
    conditions: tuple[Expr, ...] = ()
    last_sentence_index: int = NO_EXPIRY
    """The index of the last sentence in which the fact is in scope."""
    first_right_side: Expr | None = None
    """The second operand of the chain from which this fact was extracted."""
    sequence_number: int = 0
    is_derived: bool = False
    """Whether the fact was verified from earlier facts, and is therefore redundant as a premise."""

    @cached_property
    def base_names(self) -> frozenset[str]:
        return get_base_names(self.statement)

    @cached_property
    def assumption(self) -> Expr:
        relevant_conditions = [part for part in self.conditions if self.base_names & get_base_names(part)]
        return Op("for", (self.statement, *relevant_conditions)) if relevant_conditions else self.statement

    @property
    def right_side(self) -> Expr:
        """The right side of a definition or an equation."""
        return as_binary(self.statement).right

    @cached_property
    def subject(self) -> Expr:
        statement, _ = split_quantifier(self.statement)
        return next((side for side in statement.args if get_free_variables(side)), statement)

    @cached_property
    def binding_key(self) -> object:
        """The key by which a later fact shadows this one."""
        if self.kind is FactKind.DEFINITION:
            return get_binding_key(self.subject)
        if self.kind is FactKind.DECLARATION and isinstance(self.statement, Op):
            statement, _ = split_quantifier(self.statement)
            side_index = statement.args.index(self.subject) if self.subject in statement.args else 0
            return getattr(statement, "name", ""), side_index, get_binding_key(self.subject), statement.args[2:]
        return self.subject if self.kind is FactKind.EQUATION else self.statement


@lru_cache(maxsize=8192)
def get_base_names(expr: Expr) -> frozenset[str]:
    """Return the base names in `expr`, without the indices `i`, `j` and `k`, and with `X` for each `p(x)`.

    Fonts and accents are ignored, because authors use them inconsistently.
    """
    base_names: set[str] = set()
    indices: set[str] = set()
    for node in walk(expr):
        if isinstance(node, Sym):
            base_names.add(node.base_name)
        elif is_op(node, "index"):
            indices.update(index.base_name for index in as_indexed(node).indices if isinstance(index, Sym))
        elif is_op(node, "prob"):
            base_names.update(
                symbol.base_name.upper()
                for side in as_probability(node).sides
                for item in side.args
                if (symbol := get_base_symbol(item))
            )
    return frozenset(base_names - (indices & LOOP_INDEX_BASE_NAMES))


def get_binding_key(subject: Expr) -> object:
    """Return the shadowing key of `subject`.

    `f_i(x)` and `f_k(y)` have the same key; `f_1`, `f_X` and `f` have distinct keys.
    """
    if is_op(subject, "call"):
        return get_binding_key(as_call(subject).function), "called"
    if is_op(subject, "index"):
        base, *indices = as_indexed(subject)
        return base, *("·" if is_index_variable(index) else index for index in indices)
    return subject


def is_index_variable(index: Expr) -> bool:
    return isinstance(index, Sym) and index.base_name in INDEX_BASE_NAMES and not index.font


def compute_integer_difference(left: Expr, right: Expr) -> int:
    """Return `left - right` as an integer if the two differ only by a constant, and otherwise 0."""

    def flatten_terms(side: Expr) -> list[Expr]:
        return [term for part in side.args for term in flatten_terms(part)] if is_op(side, "add") else [side]

    symbolic_terms = [[term for term in flatten_terms(side) if get_rational(term) is None] for side in (left, right)]
    constants = [sum(get_rational(term) or 0 for term in flatten_terms(side)) for side in (left, right)]
    return int(constants[0] - constants[1]) if symbolic_terms[0] == symbolic_terms[1] else 0


def is_trivial_value(expr: Expr) -> bool:
    """Return whether `expr` is a number or a variable. An equation with such a value usually selects a case."""
    return is_variable(expr) or not get_free_variables(expr)


def is_definable(expr: Expr) -> bool:
    """Return whether `expr` is a variable, or a function applied to distinct variables."""
    if not is_op(expr, "call"):
        return is_variable(expr)
    function, *arguments = as_call(expr)
    parameters: list[Expr] = []
    for argument in arguments:
        match argument:
            case Op("given", (target, conditions)):
                parameters += target, *conditions.args
            case _:
                parameters.append(argument)
    return is_variable(function) and all(map(is_variable, parameters)) and len(set(parameters)) == len(parameters)


class FactStore:
    """The facts of a document in order, indexed by kind and base name."""

    def __init__(self) -> None:
        self.facts: list[Fact] = []
        self.last_redefinition = 0
        """During checking, the sequence number of the last definition that disagrees with an earlier one."""
        self._left_side_signatures: set[object] = set()
        self._facts_by_key: dict[tuple[FactKind, str], list[Fact]] = {}

    @property
    def fact_count(self) -> int:
        return len(self.facts)

    def add_fact(self, fact: Fact) -> Fact:
        fact.sequence_number = self.fact_count
        self.facts.append(fact)
        base_names = fact.base_names
        if fact.kind is FactKind.EQUATION:
            left = as_binary(fact.statement).left
            self._left_side_signatures.update(map(_get_signature, (left, *left.args[:1])))
        if fact.kind is FactKind.DEFINITION and (symbol := get_base_symbol(fact.subject)):
            base_names = frozenset([symbol.base_name])
        for base_name in base_names:
            self._facts_by_key.setdefault((fact.kind, base_name), []).append(fact)
        return fact

    def may_match_equation(self, node: Expr) -> bool:
        """Return `False` if no equation has a left side with the operator and arity of `node`, so that no search is
        needed.
        """
        return isinstance(node, Op) and _get_signature(node) in self._left_side_signatures

    def get_recent_facts(self, sequence_number: int) -> list[Fact]:
        """Return the last facts before `sequence_number`, of any kind, latest first."""
        return self.facts[max(0, sequence_number - 2 * MAX_FACTS_PER_LOOKUP) : sequence_number][::-1]

    def get_facts_before(
        self, sequence_number: int, sentence: Sentence, kind: FactKind, base_names: Iterable[str]
    ) -> list[Fact]:
        """Return the facts about `base_names` before `sequence_number` that are in scope in `sentence`, latest first.

        Shadowed facts are included.
        """
        matches = {
            fact
            for bucket, split_index in self._bisect_buckets(sequence_number, kind, base_names)
            for fact in bucket[max(0, split_index - MAX_FACTS_PER_LOOKUP) : split_index]
        }
        return sorted(
            (fact for fact in matches if fact.last_sentence_index >= sentence.index),
            key=get_sequence_number,
            reverse=True,
        )

    def get_facts_after(
        self, sequence_number: int, last_sentence_index: int, kind: FactKind, base_names: Iterable[str]
    ) -> list[Fact]:
        """Return the facts about `base_names` from `sequence_number` to the end of sentence `last_sentence_index`,
        earliest first.
        """
        matches: set[Fact] = set()
        for bucket, split_index in self._bisect_buckets(sequence_number, kind, base_names):
            matches.update(
                takewhile(
                    lambda fact: fact.sentence.index <= last_sentence_index,
                    bucket[split_index : split_index + MAX_FACTS_PER_LOOKUP],
                )
            )
        return sorted(matches, key=get_sequence_number)

    def _bisect_buckets(
        self, sequence_number: int, kind: FactKind, base_names: Iterable[str]
    ) -> list[tuple[list[Fact], int]]:
        buckets = (self._facts_by_key.get((kind, base_name)) for base_name in base_names)
        return [(bucket, bisect_left(bucket, sequence_number, key=get_sequence_number)) for bucket in buckets if bucket]


def _get_signature(expr: Expr) -> object:
    return (expr.name, len(expr.args)) if isinstance(expr, Op) else None


def select_latest_facts(facts: Iterable[Fact]) -> list[Fact]:
    """Return the first of `facts` for each kind and binding key. `facts` must be ordered latest first."""
    fact_by_key: dict[object, Fact] = {}
    for fact in facts:
        fact_by_key.setdefault((fact.kind, fact.binding_key), fact)
    return list(fact_by_key.values())
