"""Check one relation under one premise set, and enumerate alternative interpretations of both."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from symbayes.analysis import Context, get_size_symbols
from symbayes.analysis.assumptions import INDEPENDENCE_OPS
from symbayes.expr import (
    BINDER_OPS,
    MOMENT_OPS,
    ONE,
    PROBABILISTIC_OPS,
    TWO,
    Expr,
    Op,
    Sym,
    add,
    contains_op,
    get_base_symbol,
    get_free_symbols,
    get_free_variables,
    get_operands,
    get_rational,
    get_symbols,
    is_op,
    mul,
    rewrite_bottom_up,
    walk,
)
from symbayes.linter.results import DiagnosticCode, RelationStatus
from symbayes.linter.scope.chains import is_simple_bound
from symbayes.linter.scope.document_reader import RelationOccurrence
from symbayes.linter.scope.facts import Fact, FactKind
from symbayes.linter.scope.premises import PremiseSet
from symbayes.model_finder import Counterexample, EvaluationOptions, SearchResult, SearchStatus, find_counterexample
from symbayes.parsing import Ambiguity, AmbiguityKind
from symbayes.verification.prover_callback import ProverCallback, make_prover_callback

MAX_EVALUATED_NODES = 40_000
"""The budget of one trial, in nodes evaluated."""
MAX_PROVER_STEPS = 12_000
"""That of algebra, in its steps."""
MAX_QUERIES_PER_RELATION = 32
"""For one link, near misses and other readings included."""
MAX_AMBIGUITY_OVERRIDES = 3
_ABSTRACTED_OPS = (
    *PROBABILISTIC_OPS,
    "pdf",
    "integral",
    "limit",
    "deriv",
    "max_over",
    "min_over",
    "argmax",
    "argmin",
    "between",
)
_ARRAY_OPS = ("transpose", "trace", "det", "identity", "matrix", "tuple", "norm", "succ")
_CONFIRMING_PROSE = {
    AmbiguityKind.RATE_PARAMETER: re.compile(r"\brate\b"),
    AmbiguityKind.NORMAL_PARAMETER: re.compile(r"\bvariance ⟦"),
}
"""The prose that confirms the primary interpretation of an ambiguity."""
_COLUMN_GRADIENT_PROSE = re.compile(r"\bentry ⟦|as column vectors|denominator layout")
_CONSTANT_SYMBOLS = (Sym("C"), Sym("c"), Sym("K"), Sym("C", mark="'"))
_GREEK_VARIANTS = {"ϵ": "ε", "ϕ": "φ", "ϑ": "θ", "ℓ": "l", "ϱ": "ρ"}


class Decision(NamedTuple):
    status: RelationStatus
    reason: str
    facts: tuple[Fact, ...] = ()
    code: DiagnosticCode | None = None
    counterexample: Counterexample | None = None
    fixes: tuple[Expr, ...] = ()
    holds_if: tuple[Expr, ...] = ()


class CheckResult(NamedTuple):
    relation: Op
    premises: PremiseSet
    claim: Expr
    search_result: SearchResult

    @property
    def proof_search(self) -> ProverCallback:
        return make_prover_callback(self.claim, self.premises.context, self.premises.options, MAX_PROVER_STEPS)

    @property
    def passed(self) -> bool:
        return self.search_result.status is SearchStatus.PASSED

    @property
    def falsified(self) -> bool:
        return self.search_result.status is SearchStatus.FALSIFIED


class CachedChecker:
    """Tries the claims of one link, each once, within one budget."""

    def __init__(self) -> None:
        self._cache: dict[tuple[Expr, Context, EvaluationOptions], SearchResult] = {}
        self._max_queries = MAX_QUERIES_PER_RELATION

    def extend_budget(self) -> None:
        """No alarm may stand because the budget ran out before another reading was tried."""
        self._max_queries = len(self._cache) + MAX_QUERIES_PER_RELATION

    @property
    def is_exhausted(self) -> bool:
        return len(self._cache) >= self._max_queries

    def check_relation(self, relation: Op, premises: PremiseSet) -> CheckResult:
        claim = premises.build_claim(relation)
        key = (claim, premises.context, premises.options)
        if key not in self._cache:
            if self.is_exhausted:
                return CheckResult(
                    relation,
                    premises,
                    claim,
                    SearchResult(SearchStatus.UNDECIDED, reason="the limit on checks per relation was reached"),
                )
            proof_search = make_prover_callback(*key, MAX_PROVER_STEPS)
            self._cache[key] = find_counterexample(
                *key, budget=MAX_EVALUATED_NODES, is_fast=relation.name == "eq", should_stop=proof_search
            )
        return CheckResult(relation, premises, claim, self._cache[key])

    def is_vacuous(self, success: CheckResult) -> bool:
        """Whether another right side does as well, as when both are zero or the equation to solve is an identity."""
        left, right = success.relation.args[:2]
        is_zero = get_rational(right) == 0 or is_op(right, "zeros")
        if success.relation.name != "eq" or (is_zero and not success.premises.obligation):
            return False
        return self.check_relation(Op("eq", (left, ONE if is_zero else TWO * right)), success.premises).passed


def iter_abstracted_premises(result: CheckResult) -> Iterator[PremiseSet]:
    """The setting with each expectation, integral or unknown function's value as a number of its own."""
    premises = result.premises
    equations = [given for given in premises.context.constraints if is_op(given, "eq")]
    nodes = list(walk(Op("all", (result.claim, *premises.context.assumptions))))
    if any(is_op(node, *_ARRAY_OPS) or getattr(node, "is_bold", False) for node in nodes):
        return

    def is_atom(node: Expr) -> bool:
        return is_op(node, *_ABSTRACTED_OPS) or (is_op(node, "call") and premises.context.find_definition(node) is None)

    def collect_atoms(expr: Expr) -> set[Expr]:
        return (
            {expr}
            if is_atom(expr)
            else set()
            if is_op(expr, *BINDER_OPS)
            else set().union(*map(collect_atoms, expr.args))
        )

    def abstract_atoms(expr: Expr) -> Expr:
        if is_atom(expr):
            return Sym(str(expr), "text")
        return (
            expr.with_args(tuple(map(abstract_atoms, expr.args)))
            if isinstance(expr, Op) and not is_op(expr, *BINDER_OPS)
            else expr
        )

    left, right = map(collect_atoms, result.claim.args[:2])
    if (left | right) and left ^ right <= set().union(*map(collect_atoms, equations)) and result.relation.name == "eq":
        kept = tuple(
            fact
            for fact in premises.assumptions
            if fact.kind is not FactKind.DECLARATION or is_simple_bound(fact.statement)
        )
        kept = tuple(fact for fact in kept if fact.kind is not FactKind.INEQUALITY)
        yield replace(premises, assumptions=kept, reinterpret=abstract_atoms, is_abstract=True)


def unify_measures(relation: Op, premises: PremiseSet) -> PremiseSet:
    """An independence is about `p`. Where a link has only another letter, as `q`, the author means that one."""
    laws = {node.args[0] for node in walk(relation) if is_op(node, "prob")}
    is_other = (
        len(laws) == 1
        and str(get_base_symbol(*laws)) not in "pP"
        and not contains_op(relation, *set(PROBABILISTIC_OPS) - {"prob"})
    )
    if not is_other or premises.reinterpret:
        return premises
    return replace(
        premises,
        reinterpret=_make_replacer(dict.fromkeys(laws, Sym("p"))),
        interpretation="its only measure symbol as the joint distribution",
    )


def iter_interpretations(relation: Op, premises: PremiseSet, occurrence: RelationOccurrence) -> Iterator[PremiseSet]:
    """The setting with one open reading taken the other way."""
    claim = premises.build_claim(relation)
    formulas = Op("all", (claim, *premises.context.assumptions))
    if (joint := unify_measures(relation, premises)) != premises and premises.context.get_assumptions_by_op(
        *INDEPENDENCE_OPS
    ):
        yield joint
    for twins, reading in _iter_aliases(formulas):
        yield replace(premises, reinterpret=_make_renamer(twins), interpretation=reading)
    sources = dict.fromkeys(
        (occurrence.parsed_formula, *(fact.parsed_formula for fact in premises.facts if fact.parsed_formula))
    )
    words = " ".join(
        (occurrence.sentence.previous_text, occurrence.sentence.text, *(fact.sentence.text for fact in premises.facts))
    )
    choices = (choice for source in sources for choice in source.ambiguities if choice.is_uncertain)
    alternatives = {choice.key: choice.alternative for choice in choices if not _is_confirmed_by_prose(choice, words)}
    for key, reading in list(alternatives.items())[:MAX_AMBIGUITY_OVERRIDES]:
        affected = (source for source in sources if any(choice.key == key for choice in source.ambiguities))
        sides = {old: new for source in affected for old, new in source.reinterpret_sides(key).items()}
        if any(node in sides for node in walk(formulas)):
            yield replace(premises, reinterpret=_make_replacer(sides), interpretation=reading, is_regrouping=True)
    if (nearer := rewrite_bottom_up(relation, _narrow_product_scope)) != relation:
        sides = dict(zip(relation.args, nearer.args, strict=True))
        yield replace(
            premises,
            reinterpret=_make_replacer(sides),
            interpretation="a product as ending at the last factor that contains its index",
            is_regrouping=True,
        )
    if all(get_operands(side, "add")[-1] in _CONSTANT_SYMBOLS for side in relation.args[:2]) and not contains_op(
        relation, "deriv"
    ):
        relaxed = {side: add(*side.args[:-1], Op("const")) for side in relation.args[:2] if is_op(side, "add")}
        yield replace(
            premises, reinterpret=_make_replacer(relaxed), interpretation="a final term C as an arbitrary constant"
        )
    for options, reading in _iter_convention_options(claim, formulas):
        is_excluded = options.has_transposed_gradients and _COLUMN_GRADIENT_PROSE.search(words)
        if not (is_excluded or (options.variables and premises.options.variables)):
            yield replace(premises, options=options, interpretation=reading)


def _is_confirmed_by_prose(ambiguity: Ambiguity, prose: str) -> bool:
    pattern = _CONFIRMING_PROSE.get(ambiguity.kind)
    return ambiguity.is_primary and pattern is not None and pattern.search(prose) is not None


def _narrow_product_scope(node: Expr) -> Expr:
    if not (isinstance(node, Op) and node.name == "prod" and is_op(node.args[1], "mul")):
        return node
    index, factors = node.args[0], list(node.args[1].args)
    count = max(
        (at for at, factor in enumerate(factors, 1) if index in get_free_variables(factor)), default=len(factors)
    )
    return mul(node.with_args((index, mul(*factors[:count]), *node.args[2:])), *factors[count:])


def _make_replacer(sides: dict[Expr, Expr]) -> Callable[[Expr], Expr]:
    def replace_subterms(expr: Expr) -> Expr:
        if expr in sides or not isinstance(expr, Op):
            return sides.get(expr, expr)
        return expr.with_args(tuple(map(replace_subterms, expr.args)))

    return replace_subterms


def _make_renamer(twins: dict[Expr, Expr]) -> Callable[[Expr], Expr]:
    def rename_symbol(node: Expr) -> Expr:
        return twins.get(node, node)

    def rename_except_entries(expr: Expr) -> Expr:
        """`w_j` is an entry of bold `w` already."""
        if not isinstance(expr, Op):
            return rename_symbol(expr)
        is_entry = is_op(expr, "index") and getattr(rename_symbol(expr.args[0]), "is_bold", True)
        return expr.with_args((*expr.args[:is_entry], *map(rename_except_entries, expr.args[is_entry:])))

    return rename_except_entries


def _iter_aliases(formulas: Expr) -> Iterator[tuple[dict[Expr, Expr], str]]:
    """One object in two spellings: with and without bold, or with two forms of a Greek letter."""
    found = get_symbols(formulas)
    whole = {name for name in get_free_variables(formulas) if isinstance(name, Sym)}
    twins: dict[Expr, Expr] = {name.unbolded: name for name in found if name.is_bold and name.unbolded in whole}
    twins |= {
        name: twin for name in found if (twin := name.with_base_name(_GREEK_VARIANTS.get(name.base_name, ""))) in found
    }
    if Sym("I") in whole:
        yield {Sym("I"): Op("identity")}, "I as the identity matrix"
    if twins:
        yield twins, "two spellings of a symbol as the same variable"


def _iter_convention_options(claim: Expr, formulas: Expr) -> Iterator[tuple[EvaluationOptions, str]]:
    nodes = list(walk(formulas))
    if any(is_op(node, "deriv") for node in nodes) and any(
        is_op(n, "transpose") or getattr(n, "is_bold", 0) for n in nodes
    ):
        yield EvaluationOptions(has_transposed_gradients=True), "gradients as rows"
    has_logarithm = any(is_op(node, "entropy", "kl", "mutual") or is_op(node, "log") for node in nodes)
    if has_logarithm and not all(map(get_free_variables, claim.args)):
        yield from ((EvaluationOptions(log_base=base), f"logarithms to base {base}") for base in (2, 10))
    averaged = [name for node in walk(claim) if is_op(node, *MOMENT_OPS) for name in get_free_symbols(node.args[0])]
    sizes = get_size_symbols(formulas)
    averaged = [name for name in dict.fromkeys(averaged) if name.base_name not in "ijk" and name not in sizes]
    if 1 < len(averaged) <= 6 and any(not name.is_capital or name.is_bold for name in averaged):
        likely = sorted(averaged, key=lambda name: name.base_name.lower() not in "xyzεϵtuw")
        for count in (1, 2):
            for random in list(combinations(likely, count))[:3]:
                yield EvaluationOptions(random_symbols=random), f"only {', '.join(map(str, random))} as random"
    if is_op(claim, "propto") or contains_op(claim, "const"):
        shared = {*get_free_variables(claim.args[0])} - {*get_size_symbols(formulas)}
        names = [name for name in get_free_variables(claim.args[1]) if name in shared and str(name) not in "MNDK"]
        yield from ((EvaluationOptions(variables=(name,)), f"constants as free of {name}") for name in names[:4])
