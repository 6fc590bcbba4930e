"""The state that all models of equal sizes share: their random variables, and how formulas depend on them."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from flint import fmpq

from symbayes.expr import (
    EMPTY_CONJUNCTION,
    MOMENT_OPS,
    PROBABILISTIC_OPS,
    Expr,
    Op,
    Sym,
    get_symbols,
    is_op,
    serialize,
    walk,
)
from symbayes.expr.views import as_indexed, as_moment, as_probability
from symbayes.model_finder.errors import UndecidedError
from symbayes.model_finder.probability.analysis.measures import DEFAULT_MEASURE, canonicalize_measure
from symbayes.model_finder.probability.analysis.random_variables import RandomVariableTable
from symbayes.model_finder.probability.analysis.views import as_declaration
from symbayes.model_finder.probability.grounding.dependence import DependenceAnalysis, VaryingSymbols
from symbayes.model_finder.probability.grounding.instantiation import find_variable_key
from symbayes.model_finder.probability.grounding.joint import JointDistribution, NetworkNode
from symbayes.model_finder.probability.grounding.network import build_network_nodes
from symbayes.model_finder.semantics.model import Model, VariableKey


class GroundedProblem:
    """The random variables of a problem at fixed sizes, with a cache of analyses of its formulas."""

    def __init__(
        self, rv_table: RandomVariableTable, keys: Iterable[VariableKey], declarations: Sequence[Expr]
    ) -> None:
        self.rv_table, self._declarations = rv_table, tuple(declarations)
        self.keys = dict.fromkeys(
            sorted(keys, key=lambda key: [(len(serialize(component)), serialize(component)) for component in key])
        )
        """The keys of all random variables and events."""
        self.tabular_keys = [key for key in self.keys if rv_table.is_tabular((key[0], len(key) - 1))]
        self.random_symbols = VaryingSymbols(frozenset(rv_table.random_families))
        self.all_aliases = VaryingSymbols(frozenset(rv_table.variable_by_family) - rv_table.value_enumerations)
        self._dependency_cache: dict[tuple[Expr, ...], frozenset[Sym] | None] = {}
        self._cache: dict[Hashable, tuple[list[Sym], dict[tuple[Any, ...], Any]]] = {}

    def get_shared_result[Result](
        self, model: Model, tag: Hashable, formulas: tuple[Expr, ...], compute: Callable[[], Result]
    ) -> Result:
        """Return `compute()`, cached under `tag`.

        The result may depend on `model` only through the integer symbols in `formulas`.
        """
        entry = self._cache.get((tag, formulas))
        if entry is None:
            dependencies = frozenset().union(*map(model.analysis.variables.get_dependencies, formulas))
            entry = self._cache[tag, formulas] = (
                [symbol for symbol in self.rv_table.integer_symbols if symbol in dependencies],
                {},
            )
        integer_symbols, results = entry
        key = tuple(
            [str(value) if type(value) is fmpq else None for value in map(model.evaluate_expr, integer_symbols)]
        )
        if key not in results:
            results[key] = compute()
        return results[key]  # type: ignore[no-any-return]

    def analyze_dependence(
        self, model: Model, varying_symbols: VaryingSymbols, formulas: tuple[Expr, ...], events: tuple[Expr, ...] = ()
    ) -> DependenceAnalysis:
        """Return the dependence of `formulas` and `events` on the symbols in `varying_symbols`."""
        tag = (varying_symbols, len(formulas))
        return self.get_shared_result(
            model, tag, formulas + events, lambda: DependenceAnalysis(model, self, varying_symbols, formulas, events)
        )

    def find_dependencies(self, model: Model, formulas: tuple[Expr, ...]) -> frozenset[Sym] | None:
        """Return the symbols on which an expectation of `formulas` depends, or `None` if some may be implicit."""
        if formulas not in self._dependency_cache:
            combined_formula = Op(
                "all", (*map(self.rv_table.symbol_table.expand_definitions, formulas), *self._declarations)
            )
            # A measure symbol without arguments, as in `E_q` and `KL(q || p)`, implies the conditions of its other
            # uses.
            has_implicit_arguments = any(
                is_op(node, "kl", "cross_entropy", "entropy") or _has_subscript(node) for node in walk(combined_formula)
            )
            dependencies = model.analysis.variables.get_dependencies(
                Op("all", (*formulas, *get_symbols(combined_formula)))
            )
            self._dependency_cache[formulas] = None if has_implicit_arguments else dependencies
        return self._dependency_cache[formulas]

    def find_key(self, model: Model, variable: Expr) -> VariableKey | None:
        """Return the key of the random variable or event that `variable` denotes, or `None`."""
        symbol = as_indexed(variable).base if is_op(variable, "index") else variable
        if (
            not isinstance(symbol, Sym)
            or (symbol, len(as_indexed(variable).indices)) not in self.rv_table.variable_by_family
        ):
            return None
        key = find_variable_key(self.rv_table, model.get_key(variable))
        if key not in self.keys:
            raise UndecidedError(f"{variable} has an index outside the range that the claim uses")
        return key

    def get_variable_keys(self, model: Model, exprs: Sequence[Expr]) -> list[VariableKey]:
        """Return the keys of the random variables in `exprs`, including those under E and P."""

        def collect_keys() -> list[VariableKey]:
            probabilistic_nodes = (node for expr in exprs for node in walk(expr) if is_op(node, *PROBABILISTIC_OPS))
            probabilistic_operands = (arg for node in probabilistic_nodes for arg in node.args[is_op(node, "prob") :])
            return self.analyze_dependence(model, self.all_aliases, (), (*exprs, *probabilistic_operands)).variables

        return self.get_shared_result(model, "variables", tuple(exprs), collect_keys)

    def get_measure_key(self, model: Model, measure: Expr) -> VariableKey:
        canonical_measure = (
            DEFAULT_MEASURE
            if measure is DEFAULT_MEASURE
            else self.rv_table.measures.get(measure) or canonicalize_measure(measure)
        )
        is_numbered = canonical_measure.args and self.rv_table.shapes.labels.isdisjoint(
            node for subscript in as_indexed(canonical_measure).indices for node in walk(subscript)
        )
        return model.get_key(canonical_measure) if is_numbered else (canonical_measure,)

    def get_nodes(self, model: Model, measure: VariableKey) -> dict[VariableKey, NetworkNode]:
        def build_measure_nodes() -> dict[VariableKey, NetworkNode]:
            return build_network_nodes(
                model,
                self,
                [
                    declaration
                    for declaration in self._declarations
                    if self.get_measure_key(model, as_declaration(declaration).measure) == measure
                ],
            )

        return (
            self.get_shared_result(model, measure, self._declarations, build_measure_nodes)
            if self._declarations
            else {}
        )

    def is_normal_density(self, model: Model, probability: Op) -> bool:
        """Return whether the logarithm of `probability` is quadratic in its items."""
        items = tuple(item for side in as_probability(probability).sides for item in side.args)
        if any(map(self.rv_table.symbol_table.denotes_event, items)):
            return False
        joint = JointDistribution(
            nodes=self.get_nodes(model, self.get_measure_key(model, as_probability(probability).measure))
        )
        dependence = self.analyze_dependence(model, self.all_aliases, items)
        nodes = joint.get_ancestors(dependence.variables)
        keys = {*dependence.variables, *(key for node in nodes for key in node.parents.values())}
        may_be_coupled = sum(not node.parents for node in nodes) > 1
        is_linear = all(key in joint.nodes and joint.nodes[key].is_linear for key in keys)
        return dependence.is_affine and is_linear and not may_be_coupled

    def is_declared_normal_density(self, model: Model, probability: Op) -> bool:
        """Return whether `probability` is the density of one normal variable conditioned on exactly its parents."""
        measure, targets, conditions = probability.args
        keys = [self.find_key(model, item) for item in (*targets.args, *conditions.args)]
        node = (
            self.get_nodes(model, self.get_measure_key(model, measure)).get(keys[0] or ())
            if len(targets.args) == 1
            else None
        )
        if not node or len(node.keys) > 1 or set(keys[1:]) != set(node.parents.values()):
            return False
        return all(is_op(branch.distribution, "normal") for branch in node.branches)


def _has_subscript(node: Expr) -> bool:
    return is_op(node, *MOMENT_OPS) and as_moment(node).subscript != EMPTY_CONJUNCTION
