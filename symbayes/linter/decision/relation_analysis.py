"""The checks of one relation under each selection of premises, and their results."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache

from symbayes.analysis import Context, get_size_symbols, is_probabilistic
from symbayes.expr import (
    MOMENT_OPS,
    Expr,
    Num,
    Op,
    Sym,
    SymbayesError,
    contains_op,
    get_base_symbol,
    get_free_symbols,
    get_operands,
    get_symbols,
    is_op,
    is_variable,
    rewrite_bottom_up,
    substitute,
    walk,
)
from symbayes.linter.decision.checker import CachedChecker, CheckResult, Decision, iter_abstracted_premises
from symbayes.linter.decision.obligations import get_unknown, is_recurrence, iter_obligation_premises
from symbayes.linter.results import RelationStatus
from symbayes.linter.scope.chains import is_simple_bound
from symbayes.linter.scope.document_reader import RelationOccurrence
from symbayes.linter.scope.facts import FactKind, FactStore, get_base_names, is_definable
from symbayes.linter.scope.premise_selector import PremiseSelector, get_unapplied_functions, repeats_fact
from symbayes.linter.scope.premises import PremiseSet
from symbayes.linter.scope.roles import RelationRole


class RelationAnalysis:
    def __init__(
        self,
        fact_store: FactStore,
        occurrence: RelationOccurrence,
        earlier_decisions: dict[RelationOccurrence, Decision],
    ) -> None:
        self.occurrence, self.earlier_decisions = occurrence, earlier_decisions
        self.relation = (
            Op("eq", occurrence.relation.args) if occurrence.relation.name == "define" else occurrence.relation
        )
        self.selector, self.checker = PremiseSelector(fact_store, occurrence), CachedChecker()
        self.claim_results: list[CheckResult] = []
        """Trials of the link as a claim."""
        self.restatement_results: list[CheckResult] = []
        """Trials in which its left side stands for an earlier formula."""
        self.consequence_results: list[CheckResult] = []
        """Trials in which the equation before it is assumed."""
        self.obligation_results: list[CheckResult] = []
        """Trials of what something earlier demands of its right side."""
        self.introduces_variables = False
        """Whether a trial was passed over because the right side has names that the left does not depend on."""

    @property
    def results(self) -> list[CheckResult]:
        return [*self.claim_results, *self.restatement_results, *self.obligation_results, *self.consequence_results]

    @property
    def failures(self) -> list[CheckResult]:
        return [trial for trial in self.results if trial.falsified]

    @property
    def previous_status(self) -> RelationStatus | None:
        """That of the link which ends where this one begins."""
        before = next(reversed(self.earlier_decisions), None)
        return (
            self.earlier_decisions[before].status
            if before and before.relation.args[1] == self.relation.args[0]
            else None
        )

    def is_claim_result(self, trial: CheckResult) -> bool:
        """Whether it tries the link for all values, rather than as the consequence of an equation."""
        return all(trial is not other for other in (*self.consequence_results, *self.obligation_results))

    @property
    def is_definition(self) -> bool:
        return (
            self.occurrence.role is RelationRole.DEFINITION
            and not self.occurrence.chain_index
            and self.relation.name != "sim"
        )

    @property
    def is_redefinition(self) -> bool:
        """Whether it gives a second formula to a plain name that has one in this section."""
        name = self.relation.args[0]
        earlier_decisions = (
            self.selector.get_defining_facts(name, FactKind.DEFINITION)
            if self.is_definition and is_variable(name)
            else []
        )
        return any(
            fact.sequence_number < self.occurrence.sequence_number
            for fact in self.selector.select_in_scope_facts(earlier_decisions)
        )

    @cached_property
    def full_context_result(self) -> CheckResult:
        """The trial with all that bears on the link."""
        return self.checker.check_relation(self.relation, self.selector.build_full_premises(self.relation))

    def iter_checks(self) -> Iterator[CheckResult]:
        """Holds each trial as it is asked for."""
        relation, selector = self.relation, self.selector
        if not self.is_definition:
            yield from self._run_checks(selector.iter_premise_sets(relation), self.claim_results)
        if self.occurrence.chain_index == 0:
            yield from self._run_checks(selector.iter_restatement_premises(relation), self.restatement_results)
            yield from self._iter_obligation_checks()
            yield from self._run_checks(self._iter_consequence_premises(), self.consequence_results)
        may_help = not self.claim_results or any(trial.falsified for trial in self.claim_results)
        if (
            may_help
            and not self.is_definition
            and self.occurrence.parsed_formula.formula.is_display
            and selector.select_constraints([relation])
        ):
            yield from self._run_checks([selector.build_full_premises(relation)], self.claim_results)
        yield from self._iter_fallback_checks()

    def _iter_obligation_checks(self) -> Iterator[CheckResult]:
        for setting in iter_obligation_premises(self.selector, self.relation):
            source = setting.facts[-1].statement
            asked = Op("all", (source, *setting.context.assumptions, self.relation.args[0]))
            if len(get_base_names(self.relation.args[1]) - get_base_names(asked)) < 2:
                self.obligation_results.append(self.checker.check_relation(self.relation, setting))
                yield self.obligation_results[-1]

    def _iter_fallback_checks(self) -> Iterator[CheckResult]:
        """Where models could not decide, less is asked of them."""
        for record in (self.claim_results, self.restatement_results, self.consequence_results):
            for trial in [trial for trial in record[:2] if not trial.falsified]:
                yield from self._run_checks(iter_abstracted_premises(trial), record)
        if self.claim_results and not any(trial.falsified for trial in self.claim_results):
            bare = self.checker.check_relation(
                self.relation, PremiseSet(conditions=self.occurrence.chain.conditions, options=self.selector.options)
            )
            is_closed = len(set(get_side_dependencies(self.relation, Context()))) == 1
            self.claim_results += [bare] * (
                is_closed
                and not any(
                    fact.kind is FactKind.DECLARATION and not is_simple_bound(fact.statement)
                    for fact in self.claim_results[0].premises.facts
                )
            )
            yield bare

    def _run_checks(self, settings: Iterable[PremiseSet], record: list[CheckResult]) -> Iterator[CheckResult]:
        has_derivative = contains_op(self.relation, "deriv")
        for setting in _iter_distinct_premises(settings):
            claim, givens = setting.build_claim(self.relation), set(setting.context.assumptions)
            alike = [(trial, set(trial.premises.context.assumptions)) for trial in record if trial.claim == claim]
            # Fewer givens cannot save a link that failed, and more cannot help models that could not cope.
            # A definition is the exception: it changes what a derivative means.
            is_same = [
                givens == other if has_derivative else givens <= other if trial.falsified else givens >= other
                for trial, other in alike
            ]
            if any(is_same):
                continue
            if self._is_checkable(claim, setting) and not (
                has_derivative and _has_unstated_dependence(claim, setting.context)
            ):
                record.append(self.checker.check_relation(self.relation, setting))
                yield record[-1]

    def _is_checkable(self, claim: Expr, setting: PremiseSet) -> bool:
        """Not if a name of which nothing is known is a side or a function on one side, or too many are new."""
        known = {symbol.base_name for given in setting.context.assumptions for symbol in get_free_symbols(given)}
        for side, other in (claim.args[:2], claim.args[1::-1]):
            if is_definable(side) and get_free_symbols(side)[0].base_name not in known | get_base_names(other):
                return False
        left, right = get_side_dependencies(claim, setting.context)
        calls = Counter(node for node in walk(claim) if is_op(node, "call"))
        lone = {
            name.base_name for call, count in calls.items() if count == 1 and (name := get_base_symbol(call))
        } - known
        if any(letter.lower() in left ^ right for letter in lone):
            self.introduces_variables = True
            return False
        allowed = 0 if setting.restated_fact else 2 if self.occurrence.chain_index or self.relation.name != "eq" else 1
        self.introduces_variables |= len(right - left) > allowed
        return len(right - left) <= allowed

    def _iter_consequence_premises(self) -> Iterator[PremiseSet]:
        """An equation may be the one before it, rearranged."""
        occurrence, relation, previous = self.occurrence, self.relation, self.occurrence.previous_fact
        if previous is None or previous.sentence.index < occurrence.sentence.index - 3 or relation.name == "sim":
            return
        base_names, previous_base_names = get_base_names(relation), previous.base_names
        if (
            len(base_names & previous_base_names) * 2 <= len(base_names)
            or previous.statement.args[0] == relation.args[0]
        ):
            return
        if (
            repeats_fact(relation, previous)
            or occurrence.relation.name == "define"
            or not self.selector.select_in_scope_facts([previous])
        ):
            return
        if (
            self.is_definition
            and isinstance(relation.args[1], Num)
            and not occurrence.parsed_formula.formula.is_display
        ):
            return
        if self.is_definition and (
            not get_base_names(relation.args[0]) <= previous_base_names or is_recurrence(previous, relation.args[0])
        ):
            return
        both = previous.statement.equals(relation)
        chosen = self.selector.select_definitions(both, unfold_all=False, kinds=(FactKind.DEFINITION,))
        chosen = [fact for fact in chosen if fact is not previous and fact.subject != relation.args[0]]
        setting = self.selector.build_premises(relation, (), [previous])
        yield setting
        if unknowns := _map_solutions_to_unknowns(both):
            yield replace(
                setting,
                reinterpret=lambda expr: rewrite_bottom_up(expr, lambda node: unknowns.get(node, node)),
                interpretation="a marked solution, such as x̂ or x*, as its unknown x",
            )
        yield self.selector.build_premises(relation, chosen, [previous])


def _iter_distinct_premises(settings: Iterable[PremiseSet]) -> Iterator[PremiseSet]:
    seen: set[PremiseSet] = set()
    for setting in settings:
        if setting not in seen:
            seen.add(setting)
            yield setting


def _map_solutions_to_unknowns(expr: Expr) -> dict[Expr, Expr]:
    """The unknown for each name that is that of a solution."""
    found = get_symbols(expr)
    return {name: unknown for name in found if (unknown := get_unknown(name)) != name and unknown in found}


@lru_cache(maxsize=256)
def get_side_dependencies(claim: Expr, context: Context) -> tuple[frozenset[str], frozenset[str]]:
    """The letters on which each side depends, once definitions are unfolded and laws are known."""

    def get_dependencies(expr: Expr) -> frozenset[str]:
        with suppress(SymbayesError):
            expr = context.expand_definitions(expr)
        bare = [
            d
            for d in context.definitions
            if is_op(d.target, "call") and d.target.args[0] in get_unapplied_functions(expr)
        ]
        expr = substitute(expr, {definition.target.args[0]: definition.body for definition in bare})
        settled = {*sizes, *map(get_base_symbol, _iter_distribution_variables(expr))}
        return frozenset(name.base_name.lower() for name in get_free_symbols(expr) if name not in settled)

    sizes = {*context.sizes, *get_size_symbols(claim)}

    left, right = map(get_dependencies, claim.args[:2])
    ties = [
        get_dependencies(given)
        for given in context.constraints
        if not is_op(given, "constant", "random") and not _is_sign_constraint(given)
    ]
    kept = [d for d in context.definitions if isinstance(d.target, Sym) and d.target.base_name.lower() in left | right]
    ties += [
        get_dependencies(definition.body) | get_base_names(definition.target)
        for definition in kept
        if is_probabilistic(claim)
    ]
    for tied in ties * 2:
        left, right = (side | tied if side & tied else side for side in (left, right))
    return left, right


def _iter_distribution_variables(expr: Expr) -> Iterator[Expr]:
    """The names of laws, and the variables that the subscript of an expectation binds."""
    for node in walk(expr):
        if is_op(node, *MOMENT_OPS):
            yield from (name for part in walk(node.args[-1]) if is_op(part, "sim") for name in part.args[:2])
        elif is_op(node, "kl", "cross_entropy", "entropy"):
            yield from (
                name
                for side in node.args
                for name in get_operands(side, "and")
                if str(get_base_symbol(name))[0] in "pq"
            )


def get_introduced_base_names(trial: CheckResult) -> frozenset[str]:
    """What the right side brings that the left does not depend on. One edit removes one name at most."""
    left, right = get_side_dependencies(trial.claim, trial.premises.context)
    return right - left


def _has_unstated_dependence(claim: Expr, context: Context) -> bool:
    """With `y = f(a)` and nothing on `a`, the derivative of `y` by `w` would come out as 0, and so would both sides."""
    for body, variable in (node.args for node in walk(claim) if is_op(node, "deriv")):
        if is_op(body, "index") and context.find_definition(body.args[0]) and not context.find_definition(body):
            return True
        with suppress(SymbayesError):
            expanded = context.expand_definitions(body)
            if (
                expanded != body
                and not get_base_names(variable) <= get_base_names(expanded)
                and get_free_symbols(expanded)
            ):
                return True
    return False


def _is_sign_constraint(given: Expr) -> bool:
    return is_op(given, "gt", "ge", "lt", "le", "ne") and not all(map(get_free_symbols, given.args))
