"""Detect where a document redefines a function that has a conventional meaning, such as the sigmoid."""

import re
from collections.abc import Iterator
from functools import lru_cache

from symbayes.analysis import Context
from symbayes.expr import EMPTY_CONJUNCTION, Expr, Op, Sym, contains_op, is_op, is_variable, walk
from symbayes.expr.views import as_binary, as_call, get_operand
from symbayes.linter.scope.chains import ParsedFormula
from symbayes.linter.scope.facts import Fact, FactKind, FactStore
from symbayes.linter.scope.roles import REDEFINABLE_FUNCTIONS
from symbayes.linter.sentences import Sentence
from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.parsing.functions import CONVENTIONAL_FUNCTIONS

_BASE_NAME_BY_FUNCTION = {name: base_name for (base_name, _), (name, _) in CONVENTIONAL_FUNCTIONS.items()}
_PI_CALL_PATTERN = re.compile(r"(?<!2)(?<!2 )\\pi\s*(?:\\left)?\(")
_MAX_EVALUATED_NODES = 20_000


def iter_redefinitions(parsed_formula: ParsedFormula, sentence: Sentence, fact_store: FactStore) -> Iterator[Fact]:
    """Yield the active definition of each conventional function in `parsed_formula` that the document defines
    differently.

    If one active definition is the conventional one, the others are treated as identities of the same function.
    """
    for base_name in sorted(_get_conventional_base_names(parsed_formula)):
        definitions = fact_store.get_facts_before(fact_store.fact_count, sentence, FactKind.DEFINITION, [base_name])
        functions = [
            fact
            for fact in definitions
            if is_op(fact.subject, "call") and as_call(fact.subject).function == Sym(base_name)
        ]
        active_definitions = [
            fact for fact in functions if fact.sentence.section_index == sentence.section_index
        ] or functions
        if all(_differs_from_convention(fact.statement) for fact in active_definitions):
            yield from active_definitions[:1]


def overrides_builtin_function(equation: Expr, claim: Expr) -> bool:
    """Return whether `equation` redefines a built-in function, such as `erf`, that `claim` uses."""
    left = as_binary(equation).left
    is_used = isinstance(left, Op) and left.name in REDEFINABLE_FUNCTIONS and contains_op(claim, left.name)
    return is_used and is_variable(get_operand(left)) and _has_counterexample(equation)


def _get_conventional_base_names(parsed_formula: ParsedFormula) -> frozenset[str]:
    """Return the base names in `parsed_formula` that were parsed as conventional functions or constants before a
    parenthesis.
    """
    base_names = {
        _BASE_NAME_BY_FUNCTION.get(node.name)
        for node in walk(parsed_formula.expr)
        if isinstance(node, Op) and node.spelling == "letter"
    }
    return frozenset(filter(None, (*base_names, _PI_CALL_PATTERN.search(parsed_formula.formula.excerpt.text) and "π")))


def _differs_from_convention(definition: Expr) -> bool:
    """Return whether `definition` differs from the conventional function.

    If it does not, the built-in function is used, since more rules apply to that function.
    """
    call, body = definition.args
    function, *arguments = as_call(call)
    op_name, _ = CONVENTIONAL_FUNCTIONS.get((str(function), len(arguments)), ("", ""))
    if not op_name:
        return True
    if op_name == "corr":
        arguments += EMPTY_CONJUNCTION, EMPTY_CONJUNCTION
    return _has_counterexample(Op(op_name, tuple(arguments)).equals(body))


@lru_cache(maxsize=64)
def _has_counterexample(equation: Expr) -> bool:
    return find_counterexample(equation, Context(), budget=_MAX_EVALUATED_NODES).status is SearchStatus.FALSIFIED
