"""Select the sets of facts under which a relation is checked.

A relation that holds under any set follows from the document. Small sets are tried first, because one stale or
unmodeled fact invalidates every set that contains it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property, lru_cache

from symbayes.analysis import Context, is_probabilistic
from symbayes.analysis.assumptions import INDEPENDENCE_OPS, DensityEquation, classify_assumption
from symbayes.analysis.conventions import LOOP_INDEX_BASE_NAMES
from symbayes.expr import (
    BINDER_OPS,
    EMPTY_CONJUNCTION,
    MOMENT_OPS,
    Expr,
    Op,
    Sym,
    contains_op,
    get_base_symbol,
    get_free_symbols,
    get_rational,
    is_op,
    is_variable,
    normalize_bound_variables,
    serialize,
    walk,
)
from symbayes.expr.views import (
    as_binary,
    as_binder,
    as_call,
    as_derivative,
    as_distributed,
    as_indexed,
    as_probability,
    get_operand,
    split_quantifier,
)
from symbayes.linter.decision.notational_assumptions import infer_notational_assumptions
from symbayes.linter.scope.document_reader import RelationOccurrence
from symbayes.linter.scope.facts import (
    Fact,
    FactKind,
    FactStore,
    get_base_names,
    get_binding_key,
    get_sequence_number,
    is_index_variable,
    is_trivial_value,
    select_latest_facts,
)
from symbayes.linter.scope.premises import MAX_UNFOLD_DEPTH, PremiseSet, apply_rule
from symbayes.model_finder import EvaluationOptions, list_proportionality_variables

MAX_DEFINITIONS = 10
MAX_DECLARATIONS = 14
MAX_EQUATIONS = 5
_PROBABILISTIC_DECLARATION_OPS = ("sim", *INDEPENDENCE_OPS, "disjoint", "partition", "random")
_MATRIX_DECLARATION_OPS = ("succ", "succeq", "symmetric", "orthogonal", "diagonal", "idempotent")


class PremiseSelector:
    """Select premises for one relation from the preceding facts, and from the declarations and new definitions that
    directly follow the relation.
    """

    def __init__(self, fact_store: FactStore, occurrence: RelationOccurrence) -> None:
        self.fact_store, self.occurrence = fact_store, occurrence
        # Successive premise sets repeat most queries to the fact store.
        self.get_facts = cache(self._get_facts)
        self.get_defining_facts = cache(self._get_defining_facts)
        self.select_definitions = cache(self._select_definitions)
        self.select_declarations = cache(self._select_declarations)

    @cached_property
    def options(self) -> EvaluationOptions:
        """The check options. In a chain that starts with `p(w | t)`, every proportionality is in `w`."""
        occurrence = self.occurrence
        first_operand = as_binary(occurrence.chain.relations[0]).left
        if not occurrence.chain_index or not contains_op(occurrence.relation, "propto", "const"):
            return EvaluationOptions()
        is_density = is_op(get_operand(first_operand) if is_op(first_operand, "log") else first_operand, "prob")
        return (
            EvaluationOptions(variables=list_proportionality_variables(Op("propto", (first_operand, first_operand)))[0])
            if is_density
            else EvaluationOptions()
        )

    def _get_facts(self, kind: FactKind, base_names: frozenset[str]) -> list[Fact]:
        """Return the facts of `kind` about `base_names`, most relevant first."""
        occurrence = self.occurrence
        earlier_facts = self.fact_store.get_facts_before(
            occurrence.sequence_number, occurrence.sentence, kind, base_names
        )
        earlier_facts = [fact for fact in earlier_facts if not repeats_fact(occurrence.relation, fact)]
        later_facts = self.fact_store.get_facts_after(
            occurrence.sequence_number, occurrence.sentence.index + 1, kind, base_names
        )
        later_facts = [
            fact for fact in later_facts if fact not in occurrence.chain_facts and self._is_forward_reference(fact)
        ]
        return list(dict.fromkeys((*self.select_in_scope_facts(earlier_facts), *later_facts, *earlier_facts)))

    def _is_forward_reference(self, fact: Fact) -> bool:
        """Return whether the later `fact` applies to the relation, as a `where` clause does.

        A consequence of the relation does not apply.
        """
        if fact.kind in (FactKind.UNPARSED, FactKind.INFORMAL_DEFINITION, FactKind.NEGATED_ASSUMPTION):
            return True
        occurrence = self.occurrence
        if fact.kind in (FactKind.EQUATION, FactKind.INEQUALITY) or fact.parsed_formula is occurrence.parsed_formula:
            return False
        if any(fact.binding_key == chain_fact.binding_key for chain_fact in occurrence.chain_facts):
            return False
        text = fact.sentence.text.lower()
        if fact.sentence is occurrence.sentence:
            text = text.partition(occurrence.leading_text.lower())[2] if occurrence.leading_text else text
            return any(keyword in text for keyword in ("where", "with", "for ", "here")) or not text.isascii()
        return text.startswith(("here", "where", "with", "ここで", "ただし", "其中", "여기"))

    def select_in_scope_facts(self, facts: Iterable[Fact]) -> list[Fact]:
        """Return the `facts` that are in the same section as the relation, or come from a `symbayes: given` comment."""
        section_index = self.occurrence.sentence.section_index
        return [
            fact
            for fact in facts
            if fact.sentence.section_index == section_index
            or (fact.parsed_formula and fact.parsed_formula.formula.is_assumption)
        ]

    def get_facts_in_scope(self, kind: FactKind, base_names: Iterable[str]) -> list[Fact]:
        """Return the facts of `kind` in scope that are about any of `base_names`."""
        return self.select_in_scope_facts(self.get_facts(kind, frozenset(base_names)))

    def _get_defining_facts(self, node: Expr, kind: FactKind) -> list[Fact]:
        """Return the definitions or equations for `node`, latest first."""
        if kind is FactKind.EQUATION:
            facts = self.get_facts(kind, get_base_names(node)) if self.fact_store.may_match_equation(node) else []
            return [fact for fact in facts if apply_rule(fact, node) is not None]
        facts = self.get_facts(kind, frozenset([symbol.base_name])) if (symbol := get_base_symbol(node)) else []
        binding_key, parent_array = get_binding_key(node), _find_parent_array(node)
        call_key = (binding_key, "called") if node in get_unapplied_functions(self.occurrence.relation) else None
        matches = [
            fact
            for fact in facts
            if fact.binding_key in (binding_key, parent_array, call_key) or _defines_instance(fact.subject, node)
        ]
        return sorted(matches, key=lambda fact: fact.binding_key != binding_key)

    def _select_definitions(
        self, relation: Expr, *, unfold_all: bool, kinds: tuple[FactKind, ...], initial_facts: tuple[Fact, ...] = ()
    ) -> list[Fact]:
        """Return the facts that define subterms of `relation`: all if `unfold_all`, else only those in which its sides
        differ.
        """
        selected_facts = list(initial_facts)
        sides = [
            [side, *(fact.right_side for fact in selected_facts if _has_subject_occurrence(fact, side))]
            for side in relation.args[:2]
        ]
        if unfold_all:
            sides[0] += [
                as_distributed(fact.statement).distribution
                for fact in self.select_declarations((relation,))
                if is_op(fact.statement, "sim")
            ]
        for _ in range(MAX_UNFOLD_DEPTH):
            subterms_by_side = [_collect_definable_subterms(tuple(side)) for side in sides]
            previous_count = len(selected_facts)
            for side, side_subterms, opposite_subterms in zip(
                sides, subterms_by_side, subterms_by_side[::-1], strict=True
            ):
                for node, is_differentiated in side_subterms.items():
                    if len(selected_facts) >= MAX_DEFINITIONS or not (
                        unfold_all or is_differentiated or node not in opposite_subterms
                    ):
                        continue
                    matches = [
                        fact
                        for kind in kinds
                        for fact in self._select_usable_facts(node, kind, is_needed=node not in opposite_subterms)
                    ]
                    if matches and all(fact.binding_key != matches[0].binding_key for fact in selected_facts):
                        selected_facts.append(matches[0])
                    if matches and (body := matches[0].right_side) not in side and matches[0] in selected_facts:
                        side.append(body)
            if len(selected_facts) == previous_count:
                break
        return selected_facts

    def _select_usable_facts(self, node: Expr, kind: FactKind, *, is_needed: bool) -> list[Fact]:
        """Return at most one fact for `node`.

        Symbols are often reused after a heading, so earlier sections count only if `is_needed`.
        """
        if kind is FactKind.DEFINITION and not (is_variable(node) or is_op(node, "call")):
            return []
        if not (matches := self.get_defining_facts(node, kind)):
            return []
        nontrivial_facts = [fact for fact in matches if not is_trivial_value(fact.right_side)]
        matches = self.select_in_scope_facts(matches) or (nontrivial_facts if is_needed or is_op(node, "call") else [])
        if node in _get_event_variables(self.occurrence.relation):
            matches = [fact for fact in matches if fact in nontrivial_facts]
        return sorted(matches, key=lambda fact: fact.is_derived and kind is FactKind.DEFINITION)[:1]

    def _select_declarations(self, formulas: tuple[Expr, ...], *, include_out_of_scope: bool = False) -> list[Fact]:
        """Return the declarations of the variables in `formulas`, and of the parameters of their distributions."""
        combined_expr = Op("all", formulas)
        has_probabilistic_op = is_probabilistic(combined_expr) or is_op(formulas[0], "sim")
        matches: list[Fact] = []
        for _pass in range(2):
            symbols = _get_unbolded_symbols(combined_expr)
            for fact in select_latest_facts(self.get_facts(FactKind.DECLARATION, get_base_names(combined_expr))):
                statement, _ = split_quantifier(fact.statement)
                if fact in matches or not (
                    self.select_in_scope_facts([fact])
                    or (include_out_of_scope and is_op(statement, *_MATRIX_DECLARATION_OPS))
                ):
                    continue
                is_relevant = has_probabilistic_op or not (
                    is_op(statement, *_PROBABILISTIC_DECLARATION_OPS) or is_probabilistic(statement)
                )
                subjects = {symbol.unbolded for symbol in get_free_symbols(fact.subject)}
                if is_relevant and symbols & (
                    {symbol for symbol in subjects if not is_index_variable(symbol)} or subjects
                ):
                    matches.append(fact)
            if not (
                distribution_statements := [fact.statement for fact in matches if is_op(fact.statement, "sim", "for")]
            ):
                break
            combined_expr = Op("all", (*combined_expr.args, *distribution_statements))
        return matches[:MAX_DECLARATIONS]

    def select_constraints(self, formulas: Iterable[Expr]) -> list[Fact]:
        """Return the equations and inequalities in scope that constrain the variables of `formulas`."""
        combined_expr = Op("all", tuple(formulas))
        facts = [
            fact
            for kind in (FactKind.EQUATION, FactKind.INEQUALITY)
            for fact in self.get_facts(kind, get_base_names(combined_expr))
        ]
        facts = select_latest_facts(sorted(self.select_in_scope_facts(facts), key=get_sequence_number, reverse=True))
        return [
            fact
            for fact in facts
            if not fact.is_derived and get_base_names(fact.subject) <= get_base_names(combined_expr)
        ]

    def build_premises(
        self,
        relation: Expr,
        selected_facts: Iterable[Fact] = (),
        assumed_facts: Iterable[Fact] = (),
        *,
        include_out_of_scope: bool = False,
    ) -> PremiseSet:
        """Return the premise set of `selected_facts` and `assumed_facts`, with the declarations of their variables."""
        selected_facts, assumed_facts = list(selected_facts), list(assumed_facts)
        declaration_facts = self.select_declarations(
            (relation, *(fact.statement for fact in (*selected_facts, *assumed_facts))),
            include_out_of_scope=include_out_of_scope,
        )
        definitions = [fact for fact in selected_facts if fact.kind is FactKind.DEFINITION]
        rules = tuple(fact for fact in selected_facts if fact.kind is FactKind.EQUATION)
        # The distribution of a defined variable is a consequence, which models would have to reconcile with the
        # definition.
        defined_variables = {fact.subject for fact in definitions}
        declaration_facts = [
            fact
            for fact in declaration_facts
            if not (is_op(fact.statement, "sim", "random") and fact.subject in defined_variables)
        ]
        distribution_facts = self._select_density_declarations(
            Op("all", (relation, *(fact.statement for fact in definitions))), declaration_facts
        )
        assumptions = tuple(dict.fromkeys((*declaration_facts, *distribution_facts, *definitions, *assumed_facts)))
        conditions = self.occurrence.chain.conditions
        formulas = Op("all", (relation, *(fact.statement for fact in rules)))
        conditions += infer_notational_assumptions(
            formulas, Context((*(fact.assumption for fact in assumptions), *conditions))
        )
        return PremiseSet(assumptions, rules, conditions, self.options)

    def _select_density_declarations(self, formulas: Expr, declaration_facts: list[Fact]) -> list[Fact]:
        """Return a declaration `w ~ N(m, S)` for each equation `p(w) = N(w | m, S)`, if `formulas`
        contains a moment.
        """
        if not contains_op(formulas.args[0], *MOMENT_OPS) or contains_op(formulas, "prob"):
            return []
        matches: dict[Expr, Fact | None] = {
            fact.subject: None for fact in declaration_facts if is_op(fact.statement, "sim")
        }
        for fact in self.select_in_scope_facts(self.get_facts(FactKind.EQUATION, get_base_names(formulas))):
            match classify_assumption(fact.statement):
                case DensityEquation(variable=variable, distribution=distribution):
                    matches.setdefault(
                        variable,
                        _make_distribution_fact(fact, variable, distribution) if variable in walk(formulas) else None,
                    )
        return list(filter(None, matches.values()))

    def iter_premise_sets(self, relation: Expr) -> Iterator[PremiseSet]:
        """Yield the premise sets for `relation`, from the smallest to the largest."""
        both_kinds = (FactKind.DEFINITION, FactKind.EQUATION)
        sides = as_binary(relation)
        has_same_base_names = get_base_names(sides.left) == get_base_names(sides.right)
        if has_same_base_names:
            yield self.build_premises(relation)
        yield self.build_premises(
            relation, self.select_definitions(relation, unfold_all=False, kinds=(FactKind.DEFINITION,))
        )
        if contains_op(relation, "deriv"):
            # A partial derivative holds the other variables of the first definition constant, so they are not unfolded.
            yield self.build_premises(
                relation, self.select_definitions(relation, unfold_all=False, kinds=(FactKind.DEFINITION,))[:1]
            )
        yield self.build_premises(relation, self.select_definitions(relation, unfold_all=False, kinds=both_kinds))
        if not has_same_base_names:
            yield self.build_premises(relation)
        yield self.build_premises(
            relation,
            self.select_definitions(relation, unfold_all=True, kinds=(FactKind.DEFINITION,)),
            include_out_of_scope=True,
        )
        yield self.build_premises(relation, self.select_definitions(relation, unfold_all=True, kinds=both_kinds))

    def iter_restatement_premises(self, relation: Expr) -> Iterator[PremiseSet]:
        """Yield a premise set for each earlier definition or equation for the left side of `relation`."""
        left = as_binary(relation).left
        for fact in [
            fact
            for kind in (FactKind.DEFINITION, FactKind.EQUATION)
            for fact in self.get_defining_facts(left, kind)[:3]
        ]:
            for body in dict.fromkeys(filter(None, (fact.right_side, fact.first_right_side))):
                if body != left and fact.sequence_number < self.occurrence.sequence_number:
                    restated_fact = (
                        replace(fact, statement=fact.subject.equals(body)) if body != fact.right_side else fact
                    )
                    kinds = (FactKind.DEFINITION, FactKind.EQUATION)
                    yield replace(
                        self.build_premises(
                            relation,
                            self.select_definitions(
                                relation, unfold_all=False, kinds=kinds, initial_facts=(restated_fact,)
                            ),
                        ),
                        restated_fact=restated_fact,
                    )

    def add_out_of_scope_facts(self, relation: Expr, premises: PremiseSet) -> PremiseSet:
        """Return `premises` with the facts of earlier sections about the same variables, which the author may still
        assume.
        """
        base_names, used_keys = (
            get_base_names(premises.build_claim(relation)),
            {fact.binding_key for fact in premises.facts},
        )
        facts = select_latest_facts(
            fact for kind in (FactKind.DEFINITION, FactKind.DECLARATION) for fact in self.get_facts(kind, base_names)
        )
        out_of_scope_facts = [
            fact for fact in facts if not self.select_in_scope_facts([fact]) and fact.binding_key not in used_keys
        ]
        nontrivial_facts = [
            fact
            for fact in out_of_scope_facts
            if fact.kind is FactKind.DECLARATION or not is_trivial_value(fact.right_side)
        ]
        return replace(premises, assumptions=(*nontrivial_facts[:MAX_DEFINITIONS], *premises.assumptions))

    def build_full_premises(self, relation: Expr) -> PremiseSet:
        """Return a premise set that assumes every relevant fact in scope."""
        selected_facts = self.select_definitions(relation, unfold_all=True, kinds=(FactKind.DEFINITION,))
        constraint_facts = self.select_constraints([relation, *(fact.statement for fact in selected_facts)])[
            :MAX_EQUATIONS
        ]
        sides = as_binary(relation)
        combined_expr = sides.left.equals(Op("all", (sides.right, *(fact.statement for fact in constraint_facts))))
        return self.build_premises(
            relation,
            self.select_definitions(combined_expr, unfold_all=True, kinds=(FactKind.DEFINITION,)),
            constraint_facts,
        )


@lru_cache(maxsize=64)
def _make_distribution_fact(fact: Fact, variable: Expr, distribution: Expr) -> Fact:
    return replace(fact, kind=FactKind.DECLARATION, statement=Op("sim", (variable, distribution, EMPTY_CONJUNCTION)))


def repeats_fact(relation: Op, fact: Fact) -> bool:
    """Return whether `relation` repeats `fact`, in which case `fact` must not be its premise."""
    has_same_op = is_op(fact.statement, relation.name) or (is_op(fact.statement, "eq") and relation.name == "define")
    return (
        has_same_op
        and fact.base_names == get_base_names(relation)
        and {*map(normalize_bound_variables, fact.statement.args)} == {*map(normalize_bound_variables, relation.args)}
    )


@lru_cache(maxsize=64)
def get_unapplied_functions(expr: Expr) -> tuple[Expr, ...]:
    """Return the functions that `expr` differentiates or inverts without arguments, such as `f` in `df/dx`."""
    return tuple(node.args[0] for node in walk(expr) if is_op(node, "deriv", "inverse_call"))


@lru_cache(maxsize=64)
def _get_event_variables(relation: Expr) -> set[Expr]:
    """Return each variable `X` of an event `X = value` in the probabilities of `relation`."""
    items = (
        item
        for node in walk(relation)
        if is_op(node, "prob")
        for side in as_probability(node).sides
        for item in side.args
    )
    return {as_binary(item).left for item in items if is_op(item, "eq")}


def _get_unbolded_symbols(expr: Expr) -> set[Sym]:
    unbolded_symbols = {node.unbolded for node in walk(expr) if isinstance(node, Sym)}
    return unbolded_symbols | {
        symbol.with_base_name(symbol.base_name.upper())
        for symbol in unbolded_symbols
        if symbol.base_name.upper() in get_base_names(expr)
    }


def _has_subject_occurrence(fact: Fact, side: Expr) -> bool:
    return any(get_binding_key(node) == get_binding_key(fact.subject) for node in walk(side))


def _find_parent_array(node: Expr) -> Expr | None:
    """Return bold `w` if `node` is `w_j`, or `None`."""
    return base.bold if is_op(node, "index") and isinstance(base := as_indexed(node).base, Sym) else None


def _defines_instance(subject: Expr, node: Expr) -> bool:
    """Return whether a definition of `subject` applies to `node`: `a_i` to `a_1` or `a_{i+1}`, and
    `f(x)` to `f'(x)`.
    """
    if is_op(subject, "call") and is_op(node, "call"):
        function = as_call(node).function
        while is_op(function, "prime"):
            function = get_operand(function)
        defined_function = as_call(subject).function
        return get_binding_key(function) == get_binding_key(defined_function) or _defines_instance(
            defined_function, function
        )
    if not (is_op(subject, "index") and is_op(node, "index") and len(subject.args) == len(node.args)):
        return False
    pattern, instance = as_indexed(subject), as_indexed(node)
    pairs = zip(pattern.indices, instance.indices, strict=True)
    return pattern.base == instance.base and all(
        index == value or serialize(index) in LOOP_INDEX_BASE_NAMES for index, value in pairs
    )


@lru_cache(maxsize=64)
def _collect_definable_subterms(formulas: tuple[Expr, ...]) -> dict[Expr, bool]:
    """Map each subterm of `formulas` that an earlier fact may define to whether it occurs inside a derivative."""
    is_differentiated_by_node: dict[Expr, bool] = {}

    def visit_subterm(node: Expr, bound_variables: tuple[Expr, ...], is_differentiated: bool) -> None:
        if node in bound_variables or get_rational(node) is not None:
            return
        is_differentiated_by_node[node] = is_differentiated_by_node.get(node, False) or is_differentiated
        children = node.args[is_op(node, "index", "call", "prob") :]
        if is_op(node, "deriv", "hessian"):
            children, bound_variables, is_differentiated = (
                node.args[:1],
                (*bound_variables, as_derivative(node).variable),
                True,
            )
        elif is_op(node, *BINDER_OPS):
            bound_variables = (*bound_variables, as_binder(node).variable)
        for child in children:
            visit_subterm(child, bound_variables, is_differentiated)

    for formula in formulas:
        visit_subterm(formula, (), False)
    return is_differentiated_by_node
