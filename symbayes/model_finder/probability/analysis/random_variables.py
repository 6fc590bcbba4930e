"""The random variables of a problem, and the symbols that refer to each."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from symbayes.analysis import SymbolTable, is_probabilistic
from symbayes.analysis.assumptions import Equation, Membership
from symbayes.analysis.symbols import (
    Family,
    get_capital_family,
    get_family,
    is_density,
    iter_list_items,
    iter_quantities,
    iter_value_equations,
)
from symbayes.distributions import DISTRIBUTION_SPECS
from symbayes.expr import (
    BINDER_OPS,
    DISTRIBUTION_OPS,
    EMPTY_CONJUNCTION,
    INEQUALITY_OPS,
    PROBABILISTIC_OPS,
    Expr,
    Num,
    Op,
    Sym,
    get_free_variables,
    is_op,
    is_variable,
    walk,
)
from symbayes.expr.views import (
    as_binder,
    as_density,
    as_distributed,
    as_indexed,
    as_probability,
)
from symbayes.model_finder.probability.analysis.features import ProblemFeatures
from symbayes.model_finder.probability.analysis.measures import MeasureTable, UnnormalizedMeasure
from symbayes.model_finder.probability.analysis.views import get_targets


class RandomVariableTable:
    """Maps each symbol of a problem to the random variable that it denotes, and records how the variables are used."""

    def __init__(
        self,
        symbol_table: SymbolTable,
        assumed_distributions: Sequence[Expr],
        unnormalized_measures: Mapping[Expr, UnnormalizedMeasure],
    ) -> None:
        self.assumed_distributions = assumed_distributions
        """The distributions chosen for otherwise unconstrained densities, which a counterexample must display."""
        self.unnormalized_measures = unnormalized_measures
        """The definition of each unnormalized density, by its measure symbol."""
        self.symbol_table, self.shapes, self.nodes = symbol_table, symbol_table.shapes, symbol_table.nodes

        self.measures = MeasureTable(self.nodes, self.shapes)

        self.derived_values: dict[Expr, Expr] = {}
        """Maps each symbol such as the `z` of `P(X + Y = z)` to the expression of which it is a value."""
        self.random_families = {**symbol_table.random_families, **symbol_table.events}
        self.variable_by_family: dict[Family, Family] = {
            family: family
            for family in (*symbol_table.events, *symbol_table.random_families, *symbol_table.marginal_variables)
            if not self._is_parameter(family)
        }
        """Maps each symbol to the random variable that it denotes: `x` to `X`, and `y'` to `y`."""
        self.value_aliases: set[Family] = set()
        """The symbols for further values of a variable, which stay fixed when the variable varies."""
        self.value_enumerations: set[Family] = set()
        """The aliases that enumerate the support of their variable, as `x_i` does in `sum_i p(x_i)`."""
        self.entrywise_arrays: set[Family] = set()
        """The arrays whose entries are separate random variables."""
        self.declared_families: set[Family] = set()
        """The variables that have a declared distribution, named or given by a formula. The others are tabular."""

        self._merge_array_entries()
        self._merge_aliases()
        self.features = ProblemFeatures(self)

    def find_variable(self, symbol: Expr) -> Family | None:
        """Return the random variable that `symbol` denotes, or `None`."""
        return (
            self.variable_by_family.get(
                self.symbol_table.get_owner_family(symbol), self.variable_by_family.get(get_family(symbol))
            )
            if is_variable(symbol)
            else None
        )

    def get_variables(self, expr: Expr) -> list[Family]:
        """Return the random variables on which `expr` depends, including those under E and P."""
        symbols = iter_quantities(self.symbol_table.expand_definitions(expr), includes_probabilistic=True)
        return list(dict.fromkeys(filter(None, map(self.find_variable, symbols))))

    def is_binding_subscript(self, subscript: Expr) -> bool:
        """Return whether the `subscript` of an E specifies which variables vary.

        The subscripts of `E_θ` and `E_D` are only annotations.
        """
        if is_op(subscript, "and", "tuple", "mul"):
            return any(map(self.is_binding_subscript, subscript.args))
        if not is_variable(subscript):
            return is_op(subscript, "prob", "pdf", "sim", "given", *DISTRIBUTION_OPS)
        variable = self.find_variable(subscript)
        is_target = variable in self.symbol_table.targets or any(
            self.variable_by_family[family] == variable
            for family in self.random_families
            if family in self.variable_by_family
        )
        return subscript in self.measures or (variable is not None and (is_target or subscript != Sym("θ")))

    def is_tabular(self, variable: Family | None) -> bool:
        """Return whether `variable` is a column of a joint table, because it has no declared distribution."""
        return variable is not None and variable not in self.declared_families

    def _is_parameter(self, family: Family) -> bool:
        """Return whether `family` occurs only as a condition that annotates a distribution parameter or a size."""
        if family in self.symbol_table.events or family in self.symbol_table.targets:
            return False
        if family in self.symbol_table.random_families:
            return False
        distributions = (node for node in self.nodes if is_op(node, *DISTRIBUTION_OPS))
        densities = (
            equation.right
            for equation in self.symbol_table.context.select_assumptions(Equation)
            if is_op(equation.left, "prob") and not is_probabilistic(equation.right)
        )
        sources = (*distributions, *densities)
        return family[0] in self.shapes.sizes or any(
            get_family(node) == family for source in sources for node in iter_quantities(source)
        )

    def _merge_array_entries(self) -> None:
        declared_families = {
            get_family(as_distributed(node).variable)
            for node in self.nodes
            if is_op(node, "sim") and is_variable(as_distributed(node).variable)
        }
        for member in (
            node for node in self.nodes if is_op(node, "index") and get_family(node) in self.variable_by_family
        ):
            if (entry := self.shapes.find_entry(member)) and (
                array := get_family(entry[0])
            ) in self.variable_by_family | dict.fromkeys(self.entrywise_arrays):
                if array in declared_families and get_family(member) not in declared_families:
                    del self.variable_by_family[get_family(member)]
                elif array not in declared_families:
                    self.variable_by_family.pop(array, None)
                    self.entrywise_arrays.add(array)
                    if array in self.random_families:
                        self.random_families[get_family(member)] = None

    def _merge_aliases(self) -> None:
        for symbol, index_count in list(self.variable_by_family):
            capital_family = get_capital_family((symbol, index_count))
            if (
                capital_family in self.variable_by_family
                and capital_family not in self.symbol_table.events
                and self._get_rank(capital_family) == self._get_rank((symbol, index_count))
            ):
                self.variable_by_family[symbol, index_count] = capital_family
        for family in list(self.variable_by_family):
            symbol, index_count = family
            base_family = (Sym(symbol.base_name, symbol.font), index_count)
            is_variant = symbol.mark not in ("", "()") or symbol.label in ("old", "new") or symbol.accent == "hat"
            capital_family = get_capital_family(base_family)
            base_family = base_family if base_family in self.variable_by_family else capital_family
            if (
                is_variant
                and family not in self.random_families
                and base_family in self.variable_by_family
                and not self._are_in_same_probability(family, base_family)
            ):
                self._add_value_alias(family, self.variable_by_family[base_family])
            elif (
                index_count == 1
                and not symbol.is_capital
                and family not in self.random_families
                and self._is_value_enumeration(family)
            ):
                unindexed_family = self.variable_by_family.get((capital_family[0], 0)) or self.variable_by_family.get(
                    (symbol, 0)
                )
                self._add_value_alias(
                    family, unindexed_family or self.variable_by_family.setdefault((symbol, 0), (symbol, 0))
                )
                self.value_enumerations.add(family)

    def add_value_aliases(self, constrained_symbols: set[Sym]) -> None:
        """Make the `k` of `P(X = k)` an alias for a value of `X`.

        Skip indices, sizes and the members of `constrained_symbols`.
        """
        indices = {index for node in self.nodes if is_op(node, "index") for index in as_indexed(node).indices}
        for subject, value in self.symbol_table.value_equations:
            variable = self.find_variable(subject)
            is_free = isinstance(value, Sym) and value not in (*constrained_symbols, *indices, *self.shapes.sizes)
            if variable is None and is_free and self.find_variable(value) is None and self.get_variables(subject):
                self.derived_values[value] = subject
            if (
                variable is None
                or not self.is_tabular(variable)
                or not is_variable(value)
                or get_family(value) in self.variable_by_family
            ):
                continue
            symbol, index_count = get_family(value)
            if symbol in constrained_symbols or value in indices or symbol in self.shapes.sizes:
                continue
            if index_count == variable[1]:
                self._add_value_alias((symbol, index_count), variable)
            elif (index_count, variable[1]) == (1, 0):
                self._add_value_alias((symbol, index_count), variable)
                self.value_enumerations.add((symbol, index_count))

    def _add_value_alias(self, family: Family, variable: Family) -> None:
        self.variable_by_family[family] = variable
        self.value_aliases.add(family)

    def _get_rank(self, family: Family) -> int:
        return self.shapes.get_rank(Op("index", (family[0], *[Sym("i")] * family[1])) if family[1] else family[0])

    def _get_items(self, node: Op) -> list[Expr]:
        return [item for side in as_probability(node).sides for item in side.args]

    def _are_in_same_probability(self, family: Family, other_family: Family) -> bool:
        """Return whether `family` and `other_family` are items of one probability, and so distinct variables."""
        return any(
            {family, other_family} <= set(map(get_family, filter(is_variable, self._get_items(probability))))
            for probability in self.symbol_table.probabilities
        )

    def _is_value_enumeration(self, family: Family) -> bool:
        """Return whether the members of `family` are summed over under a probability, and never share one."""
        for node in self.symbol_table.probabilities:
            members = [
                item
                for item in self._get_items(node)
                if any(get_family(member) == family for member in iter_list_items([item]) if is_variable(member))
            ]
            if len(members) > 1 or any(is_op(item, "seq") for item in members):
                return False
        for index, body, *_ in (node.args for node in self.nodes if is_op(node, "sum")):
            if any(
                is_op(factor, "prob") and family[0][index] in as_probability(factor).targets.args
                for factor in iter_factors(body)
            ):
                return True
        return False

    @cached_property
    def binders(self) -> list[tuple[Op, Family]]:
        candidates = (
            (node, self.find_variable(self.get_binder_subject(node)))
            for node in self.nodes
            if isinstance(node, Op) and node.name in BINDER_OPS
        )
        return [(node, variable) for node, variable in candidates if variable and node.name != "seq"]

    @cached_property
    def continuous_families(self) -> set[Family]:
        """The tabular variables that have densities: those integrated over, or compared with a
        continuous distribution.
        """
        integrated_families = {variable for node, variable in self.binders if node.name == "integral"}
        for node in self.nodes:
            if is_op(node, "pdf") and _is_continuous(as_density(node).distribution):
                integrated_families.update(self.get_variables(as_density(node).point))
            elif is_op(node, "kl", "cross_entropy") and any(map(_is_continuous, node.args)):
                integrated_families.update(self.variable_by_family.values())
            elif is_density(node):
                integrated_families.update(self.get_variables(get_targets(node)))
        summed_families = {variable for node, variable in self.binders if node.name == "sum"}
        return {variable for variable in integrated_families - summed_families if self.is_tabular(variable)}

    @cached_property
    def value_sets(self) -> dict[Expr, Expr]:
        """Maps each set symbol, such as the `𝒳` of `sum_{x ∈ 𝒳}` or `X ∈ 𝒳`, to the variable whose support it is."""
        pairs = [(as_binder(node).domain, self.get_binder_subject(node)) for node, _ in self.binders]
        pairs += [
            (membership.domain, membership.member)
            for membership in self.symbol_table.context.select_assumptions(Membership, includes_quantified=False)
            if self.find_variable(membership.member)
        ]
        alphabets = (node for node in self.nodes if isinstance(node, Sym) and node.font == "cal")
        pairs += [
            (alphabet, Sym(alphabet.base_name))
            for alphabet in alphabets
            if abs(alphabet) in self.nodes and self.find_variable(Sym(alphabet.base_name))
        ]
        return {
            region: variable
            for region, variable in pairs
            if isinstance(region, Sym)
            and (region, 0) not in self.variable_by_family
            and self.symbol_table.expand_definitions(region) == region
            if region.font in ("cal", "text") or region.base_name in ("Ω", get_family(variable)[0].base_name.upper())
        }

    def get_binder_subject(self, binder: Expr) -> Expr:
        """Return the random variable over whose values `binder` ranges, or the empty conjunction if there is none."""
        variable = as_binder(binder).variable
        if self.find_variable(variable) and get_family(variable) not in self.value_enumerations:
            return variable
        return next(
            (left for left, right in iter_value_equations(as_binder(binder).body) if right == variable),
            EMPTY_CONJUNCTION,
        )

    @cached_property
    def comparisons(self) -> list[tuple[Expr, ...]]:
        """The two sides of each inequality under an E or a P, and each variable paired with the bounds
        of its integral.
        """
        probabilistic_subterms = (
            subterm for node in self.nodes if is_op(node, *PROBABILISTIC_OPS) for subterm in walk(node)
        )
        pairs = [subterm.args for subterm in probabilistic_subterms if is_op(subterm, *INEQUALITY_OPS)]
        interval_binders = (node for node, _ in self.binders if is_op(as_binder(node).domain, "interval"))
        return list(
            dict.fromkeys(
                (
                    *pairs,
                    *(
                        (as_binder(node).variable, bound)
                        for node in interval_binders
                        for bound in as_binder(node).domain.args
                    ),
                )
            )
        )

    @cached_property
    def index_symbols(self) -> list[Sym]:
        """The symbols that determine which members of indexed families occur."""
        subterms = [
            subterm
            for node in self.nodes
            if is_op(node, "index") and get_family(node) in self.variable_by_family
            for subterm in as_indexed(node).indices
        ]
        subterms += [bound for node in self.nodes if is_op(node, "range") for bound in node.args] if subterms else []
        return self._get_parameter_symbols(subterms)

    @cached_property
    def integer_symbols(self) -> list[Sym]:
        """The index symbols, and the symbols in the exponents of random expressions."""
        powers = (node.args for node in self.nodes if is_op(node, "pow", "binom"))
        exponents = [
            exponent for base, exponent in powers if not isinstance(exponent, Num) and self.get_variables(base)
        ]
        return list(dict.fromkeys(self.index_symbols + self._get_parameter_symbols(exponents)))

    def _get_parameter_symbols(self, subterms: list[Expr]) -> list[Sym]:
        symbols = (
            symbol
            for subterm in dict.fromkeys(subterms)
            for symbol in get_free_variables(subterm)
            if isinstance(symbol, Sym)
        )
        return [
            symbol
            for symbol in dict.fromkeys(symbols)
            if symbol not in self.shapes.labels and (symbol in self.shapes.sizes or not self.find_variable(symbol))
        ]

    @cached_property
    def random_sizes(self) -> set[Sym]:
        """The sizes that are random, as in a sum of `N` terms."""
        return {size for size in self.shapes.sizes if (size, 0) in self.variable_by_family}

    def add_measure_variables(self) -> None:
        """Add a variable for measures that occur without arguments, and register measure parameters as variables."""
        if (
            any(
                not self.measures.get_probabilities(measure) and not self.measures.find_entry_sum(measure)
                for measure in self.measures
            )
            and not self.variable_by_family
        ):
            fresh_symbol = next(symbol for symbol in map(Sym, "xzuξ") if symbol not in self.nodes)
            self.variable_by_family[fresh_symbol, 0] = (fresh_symbol, 0)
        for measure in self.measures:
            self.variable_by_family |= {
                get_family(symbol): get_family(symbol)
                for symbol in self.measures.get_parameters(measure)
                if get_family(symbol) not in self.variable_by_family
            }


def iter_factors(expr: Expr) -> Iterator[Expr]:
    """Yield the factors of `expr`, including those of numerators and of the bodies of sums and integrals."""
    if is_op(expr, "mul", "neg"):
        for subterm in expr.args:
            yield from iter_factors(subterm)
    elif is_op(expr, "div", "sum", "integral"):
        yield from iter_factors(expr.args[not is_op(expr, "div")])
    else:
        yield expr


def _is_continuous(distribution: Expr) -> bool:
    return (
        isinstance(distribution, Op)
        and distribution.name in DISTRIBUTION_SPECS
        and not DISTRIBUTION_SPECS[distribution.name].is_discrete
    )
