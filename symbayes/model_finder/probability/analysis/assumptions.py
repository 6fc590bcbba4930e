"""Decide how each assumption of a probabilistic problem is enforced.

Every assumption gets exactly one `EnforcementMethod`. An assumption that is neither realized by the space nor evaluated
in full by the validator is listed in `AssumptionGroups.unenforced_assumptions`, and then no counterexample is reported.
"""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto

from symbayes.analysis import Context, find_listed_entries, is_probabilistic
from symbayes.analysis.assumptions import (
    Assumption,
    BoundAssumption,
    DistributedAs,
    Equation,
    Independence,
    Membership,
    classify_assumption,
)
from symbayes.analysis.conventions import LOOP_INDEX_BASE_NAMES
from symbayes.analysis.symbols import get_family, is_class_label, iter_list_items, iter_quantities
from symbayes.expr import (
    MOMENT_OPS,
    PROBABILISTIC_OPS,
    Expr,
    Op,
    Sym,
    contains_op,
    get_bound_variables,
    get_free_symbols,
    get_free_variables,
    is_op,
    is_variable,
    make_op,
    walk,
)
from symbayes.expr.views import as_binary, as_binder, as_indexed, as_moment, as_probability
from symbayes.model_finder.probability.analysis.declarations import (
    Declaration,
    extract_declarations,
    flatten_quantifier,
    is_index_range,
    propagate_densities_to_data_points,
    propagate_iid_declarations,
)
from symbayes.model_finder.probability.analysis.implications import ImplicationCollector, iter_deterministic_nodes
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE
from symbayes.model_finder.probability.analysis.random_variables import RandomVariableTable

_WEIGHT_SOLVER_OPS = ("prob", *MOMENT_OPS)
"""The quantities that the weight solver can set to an assumed value."""
_AVERAGING_OPS = (*MOMENT_OPS, "entropy", "mutual", "kl", "cross_entropy")


class EnforcementMethod(Enum):
    """The method by which a model is made to satisfy an assumption."""

    DECLARATION = auto()
    """The assumption declares a distribution, which becomes a node of the network."""
    INDEPENDENCE = auto()
    """The factorization or the weight solver realizes the assumption."""
    RESTRICTION = auto()
    """The assumption holds at every outcome of the tables."""
    EQUATION = auto()
    """The weight solver realizes the assumption."""
    CHECK = auto()
    """A space in which the assumption is false is rejected."""
    REDUNDANT = auto()
    """The assumption only restates what the notation means."""
    ORDINARY = auto()
    """The assumption has one truth value per model. The sampler satisfies it and the validator evaluates it."""
    UNIVERSAL = auto()
    """The sampler satisfies the assumption at the current random values, and the validator checks all values."""
    POINTWISE = auto()
    """The sampler satisfies the assumption at the current random values, and no other value is checked."""
    UNSUPPORTED = auto()
    """No space is known to satisfy the assumption."""


_SAMPLER_ENFORCEMENTS = (EnforcementMethod.ORDINARY, EnforcementMethod.UNIVERSAL, EnforcementMethod.POINTWISE)
_INCOMPLETE_ENFORCEMENTS = (EnforcementMethod.POINTWISE, EnforcementMethod.UNSUPPORTED)


def iter_probabilistic_terms(expr: Expr) -> Iterator[Op]:
    """Yield the outermost subterms of `expr` that have a probabilistic operator."""
    if isinstance(expr, Op) and expr.name in PROBABILISTIC_OPS:
        yield expr
    else:
        for operand in expr.args:
            yield from iter_probabilistic_terms(operand)


class AssumptionGroups:
    """The assumptions of `context`, grouped by enforcement method. Records the declared variables in `rv_table`."""

    def __init__(self, rv_table: RandomVariableTable, context: Context) -> None:
        self.rv_table, self._symbol_table = rv_table, rv_table.symbol_table
        assumptions = list(map(flatten_quantifier, context.classified_assumptions))
        self.declarations = _collect_declarations(rv_table, assumptions)
        for declaration in self.declarations:
            rv_table.declared_families.update(rv_table.get_variables(declaration.variable))
        rv_table.add_measure_variables()
        rv_table.add_value_aliases(
            {symbol for assumption in assumptions for symbol in _get_constrained_symbols(assumption)}
        )
        defining_assumptions = {definition.assumption for definition in context.definitions}
        self._enforcements = [
            self._assign_enforcement(assumption, is_definition=assumption.source in defining_assumptions)
            for assumption in assumptions
        ]
        self.handled_assumptions = [
            assumption.source
            for assumption, enforcement in self._enforcements
            if enforcement not in _SAMPLER_ENFORCEMENTS
        ]
        """The assumptions that the sampler must skip."""
        self.unenforced_assumptions = self._select_assumptions(*_INCOMPLETE_ENFORCEMENTS)
        """The assumptions that a model may violate. A claim may pass without them, but cannot be refuted."""
        self.independences = self._select_assumptions(EnforcementMethod.INDEPENDENCE)
        self.equations = self._select_assumptions(EnforcementMethod.EQUATION)
        self.checks = self._select_assumptions(EnforcementMethod.CHECK)
        self.universal_assumptions = self._select_assumptions(EnforcementMethod.UNIVERSAL)
        collector = ImplicationCollector(rv_table)
        self.implied_constraints = collector.collect_declaration_constraints(self.declarations)
        """The constraints on ordinary symbols that follow from the assumptions, for the sampler."""
        self.implied_constraints += collector.collect_equation_constraints(self.equations)
        self.restrictions = self._select_assumptions(EnforcementMethod.RESTRICTION) + collector.restrictions
        self._add_class_partitions()

    def _select_assumptions(self, *enforcements: EnforcementMethod) -> list[Assumption]:
        return [assumption for assumption, enforcement in self._enforcements if enforcement in enforcements]

    def _assign_enforcement(
        self, assumption: Assumption, *, is_definition: bool
    ) -> tuple[Assumption, EnforcementMethod]:
        """Return `assumption`, with definitions expanded if a space evaluates it, and its enforcement method."""
        declarations = [declaration for declaration in self.declarations if declaration.source == assumption.source]
        if declarations and not isinstance(assumption, Independence):
            is_realized = all(map(self._has_realizable_parents, declarations))
            return assumption, EnforcementMethod.DECLARATION if is_realized else EnforcementMethod.UNSUPPORTED
        if is_definition or self._has_continuous_quantifier(assumption):
            # The sampler reports that such a quantifier is satisfied at one point only.
            return assumption, EnforcementMethod.ORDINARY
        statement = self._symbol_table.expand_abbreviations(self._symbol_table.expand_definitions(assumption.statement))
        expanded_assumption = replace(
            classify_assumption(statement), source=assumption.source, quantifier=assumption.quantifier
        )
        return expanded_assumption, self._select_enforcement(expanded_assumption)

    def _has_realizable_parents(self, declaration: Declaration) -> bool:
        """Return whether the network can express the conditions of `declaration`, unlike those of `Y | X^2 ~ D`.

        A function of variables is realized only if the distribution depends on those variables.
        """
        rv_table, symbol_table = self.rv_table, self._symbol_table
        functions = (
            parent
            for parent in iter_list_items(map(symbol_table.expand_definitions, declaration.parents.args))
            if not (rv_table.find_variable(parent) or symbol_table.denotes_event(parent))
        )
        variables = {variable for function in functions for variable in rv_table.get_variables(function)}
        return not variables or variables.issubset(rv_table.get_variables(declaration.distribution))

    def _has_continuous_quantifier(self, assumption: Assumption) -> bool:
        conditions = (condition for condition in assumption.quantifier if not is_index_range(condition))
        pairs = (*self._symbol_table.value_equations, *self.rv_table.comparisons)
        return any(
            any(variable in pair for pair in pairs) or self.rv_table.find_variable(variable)
            for condition in conditions
            for variable in iter_quantities(condition)
        )

    def _select_enforcement(self, assumption: Assumption) -> EnforcementMethod:
        if isinstance(assumption, Independence):
            return EnforcementMethod.INDEPENDENCE
        if isinstance(assumption, DistributedAs):
            return (
                EnforcementMethod.REDUNDANT
                if self._is_redundant_declaration(assumption)
                else EnforcementMethod.UNSUPPORTED
            )
        if assumption.op_name == "random":
            return EnforcementMethod.REDUNDANT
        variables = self.rv_table.get_variables(assumption.statement)
        if not variables:
            return EnforcementMethod.ORDINARY
        if all(map(self.rv_table.is_tabular, variables)):
            return self._select_tabular_enforcement(assumption)
        return self._select_network_enforcement(assumption)

    def _select_tabular_enforcement(self, assumption: Assumption) -> EnforcementMethod:
        """Return the enforcement method of `assumption`, all of whose random variables are tabular."""
        statement = assumption.statement
        if assumption.op_name == "ne" and all(map(self._symbol_table.denotes_event, statement.args)):
            return EnforcementMethod.CHECK  # Two unequal events differ at some outcome, not at every one.
        if is_probabilistic(statement):
            if not isinstance(assumption, Equation):
                return EnforcementMethod.CHECK
            if _is_weight_equation(assumption):
                return EnforcementMethod.EQUATION
            return (
                EnforcementMethod.UNIVERSAL if self._get_free_value_symbols(statement) else EnforcementMethod.ORDINARY
            )
        if self._is_support_membership(assumption):
            return EnforcementMethod.REDUNDANT
        if _is_shape_declaration(assumption):
            return EnforcementMethod.ORDINARY
        if assumption.op_name in ("symmetric", "succ", "succeq"):
            # Tables of matrices are sampled entry by entry, and almost never have these properties.
            return EnforcementMethod.POINTWISE if self._has_random_capital(statement) else EnforcementMethod.ORDINARY
        return EnforcementMethod.RESTRICTION

    def _select_network_enforcement(self, assumption: Assumption) -> EnforcementMethod:
        """Return the enforcement method of `assumption`, which has a variable with a declared distribution."""
        statement = assumption.statement
        if is_probabilistic(statement):
            # Holding at the current values suffices for a claim about those values, but not for an expectation.
            is_averaged = any(contains_op(claim, *_AVERAGING_OPS) for claim in self._symbol_table.claims)
            is_pointwise = self._has_random_capital(statement) or (
                is_averaged and self._get_free_value_symbols(statement)
            )
            return EnforcementMethod.POINTWISE if is_pointwise else EnforcementMethod.ORDINARY
        if assumption.op_name == "eq" and any(map(self.rv_table.find_variable, statement.args)):
            return EnforcementMethod.POINTWISE
        if (
            not self._has_random_capital(statement)
            or self._is_support_membership(assumption)
            or _is_shape_declaration(assumption)
        ):
            return EnforcementMethod.ORDINARY
        return (
            EnforcementMethod.UNIVERSAL
            if isinstance(assumption, BoundAssumption | Membership)
            else EnforcementMethod.POINTWISE
        )

    def _get_free_value_symbols(self, statement: Expr) -> list[Expr]:
        """Return the symbols that `statement` evaluates at the current value of a random variable."""
        symbols = list(iter_quantities(statement))
        for term in iter_probabilistic_terms(statement):
            sides = as_probability(term).sides if term.name == "prob" else ()
            sides += (as_moment(term).conditions,) if term.name in MOMENT_OPS else ()
            items = iter_list_items(item for side in sides for item in side.args)
            symbols += (
                as_binary(item).right if is_op(item, "eq") else item
                for item in items
                if not self._is_variable_equation(item)
            )
        bound_variables = {symbol for node in walk(statement) for symbol in get_bound_variables(node)}
        return [
            symbol
            for symbol in symbols
            if self.rv_table.find_variable(symbol)
            and symbol not in bound_variables
            and not self._symbol_table.is_event(symbol)
        ]

    def _is_variable_equation(self, item: Expr) -> bool:
        """Return whether `item` is an event such as `X = Y`, whose right side is not a value."""
        return is_op(item, "eq") and self._symbol_table.is_random(as_binary(item).right)

    def _has_random_capital(self, statement: Expr) -> bool:
        """Return whether `statement` has a free uppercase random variable. A lowercase symbol denotes one value."""
        return any(
            self._symbol_table.is_random(symbol) and get_family(symbol)[0].is_capital
            for symbol in self._get_free_value_symbols(statement)
        )

    def _is_support_membership(self, assumption: Assumption) -> bool:
        """Return whether `assumption` is `X ∈ ℝ` or `X ∈ 𝒳`, which restricts nothing."""
        return isinstance(assumption, Membership) and (
            assumption.domain == Op("reals") or assumption.domain in self.rv_table.value_sets
        )

    def _is_redundant_declaration(self, assumption: DistributedAs) -> bool:
        """Return whether `assumption`, such as `x ~ p`, only restates what the notation already means."""
        rv_table, distribution = self.rv_table, assumption.distribution
        variables = rv_table.get_variables(assumption.variable)
        if is_op(distribution, "prob"):
            measure, targets, conditions = distribution.args
            return (
                rv_table.get_variables(targets) == variables
                and set(conditions.args) == set(assumption.parents)
                and rv_table.measures[measure] == DEFAULT_MEASURE
            )
        if not is_variable(distribution):
            return False
        if rv_table.measures.get(distribution) == DEFAULT_MEASURE:
            return all(
                set(rv_table.get_variables(as_probability(probability).targets)) & set(variables)
                for probability in rv_table.measures.get_probabilities(distribution)
            )
        return rv_table.nodes.count(distribution) == 1

    def _add_class_partitions(self) -> None:
        """Add a partition restriction for each family of class labels that is summed over."""
        restricted_families = {
            get_family(variable)
            for assumption in self.restrictions
            for variable in iter_quantities(assumption.statement)
        }
        for summation in (as_binder(node) for node in self.rv_table.nodes if is_op(node, "sum")):
            for variable in iter_quantities(summation.body, includes_probabilistic=True):
                is_class = self._symbol_table.is_event(variable) and is_class_label(get_family(variable))
                if (
                    is_class
                    and as_indexed(variable).indices == (summation.variable,)
                    and get_family(variable) not in restricted_families
                ):
                    restricted_families.add(get_family(variable))
                    self.restrictions.append(
                        classify_assumption(make_op("partition", Op("and", (variable,)), Sym("Ω")))
                    )


def _collect_declarations(rv_table: RandomVariableTable, assumptions: list[Assumption]) -> list[Declaration]:
    """Return the distributions that `assumptions` declare, directly or for i.i.d. variables and data points."""
    declarations: list[Declaration] = []
    densities: list[Declaration] = []
    for assumption in assumptions:
        declarations += (extracted_declarations := extract_declarations(rv_table, assumption))
        densities += extracted_declarations if isinstance(assumption, Equation) else ()
    independences = [assumption for assumption in assumptions if isinstance(assumption, Independence)]
    declarations += propagate_iid_declarations(rv_table, declarations, independences)
    return declarations + propagate_densities_to_data_points(rv_table, densities, declarations)


def _is_shape_declaration(assumption: Assumption) -> bool:
    """Return whether `assumption` only states the shape, the entries or the constancy of a symbol."""
    is_shape = isinstance(assumption, Membership) and is_op(assumption.domain, "reals")
    return is_shape or assumption.op_name == "constant" or bool(find_listed_entries(assumption.statement))


def _is_weight_equation(equation: Equation) -> bool:
    """Return whether the weight solver, rather than the sampler, should satisfy `equation`."""
    statement, left, right = equation.statement, equation.left, equation.right
    if not all(term.name in _WEIGHT_SOLVER_OPS for term in iter_probabilistic_terms(statement)):
        return False
    if any(get_bound_variables(node) and is_probabilistic(node) for node in iter_deterministic_nodes(statement)):
        return False
    if is_op(left, "corr") and is_variable(right):
        return False  # A correlation is rarely rational.
    # A family of weights such as `π_k` must also sum to 1.
    is_weight_family = is_op(right, "index") and any(map(get_free_variables, as_indexed(right).indices))
    return not (is_op(left, "prob") and is_weight_family)


def _get_constrained_symbols(assumption: Assumption) -> list[Sym]:
    """Return the symbols that `assumption` constrains. The `k` of `P(X = k) = P(Y = k)` is not constrained."""
    if isinstance(assumption, Independence | DistributedAs):
        return []
    symbols = get_free_symbols(assumption.statement)
    if not is_probabilistic(assumption.statement):
        return symbols
    constants = [
        symbol
        for symbol in symbols
        if symbol.base_name not in LOOP_INDEX_BASE_NAMES and not _is_regressor(symbol, assumption)
    ]
    return constants + [symbol for condition in assumption.quantifier for symbol in get_free_symbols(condition)]


def _is_regressor(symbol: Sym, assumption: Assumption) -> bool:
    """Return whether `assumption` gives a conditional mean as a function of `symbol`, as `E[Y | X = x] = 2x` does."""
    if not (isinstance(assumption, Equation) and assumption.op_name == "eq" and is_op(assumption.left, *MOMENT_OPS)):
        return False
    condition = symbol.with_base_name(symbol.base_name.upper()).equals(symbol)
    return condition in as_moment(assumption.left).conditions.args and symbol in get_free_symbols(assumption.right)
