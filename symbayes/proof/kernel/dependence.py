"""Dependence analysis: which variables an expression depends on, and which are random."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from symbayes.analysis import is_probabilistic
from symbayes.analysis.assumptions import DistributedAs, Equation
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    MOMENT_OPS,
    ONE,
    OPERATORS,
    RELATION_OPS,
    Expr,
    Num,
    Op,
    Sym,
    get_base_symbol,
    get_bound_variables,
    get_free_variables,
    get_operands,
    is_op,
    is_variable,
    make_conjunction,
    substitute,
    walk,
)
from symbayes.expr.views import as_call, as_distributed, as_indexed, as_moment, as_probability
from symbayes.proof.kernel.ac_equality import DEFAULT_MEASURES, EqualityContext
from symbayes.prover.dependence import DependenceAnalysis


def _collect_indices(assumption: Expr) -> set[Expr]:
    """Return the indices of `assumption`, which holds for each of their values."""
    return {index for variable in get_free_variables(assumption) for index in as_indexed(variable).indices}


class DependenceContext(EqualityContext):
    """Answers dependence and randomness queries under the assumptions of a problem."""

    @cached_property
    def _variables_by_expr(self) -> dict[Expr, list[Expr]]:
        return {}

    def depends_on(self, expr: Expr, variable: Expr) -> bool:
        """Return whether `expr` may change with `variable`, through definitions, entries and equations too."""
        dependent_variables = self.get_dependent_variables(variable, is_differentiated=False)
        return any(
            self._has_overlap(self._get_variables(expr), dependent_variable, includes_families=False)
            for dependent_variable in dependent_variables
        )

    def varies_with(self, expr: Expr, variable: Expr) -> bool:
        """Return whether the derivative of `expr` with respect to `variable` may be nonzero.

        In addition to `depends_on`, a probability varies with the parameters of the assumed distributions, and an
        unindexed `w` that is passed to a function denotes all `w_j`.
        """
        return any(
            self.varies_explicitly_with(expr, dependent_variable)
            for dependent_variable in self.get_dependent_variables(variable)
        )

    def varies_explicitly_with(self, expr: Expr, variable: Expr) -> bool:
        """Return whether `expr` varies with `variable` while the variables that it constrains are held fixed."""
        parameters = self._parameters if is_probabilistic(self.context.expand_definitions(expr)) else ()
        return self._has_overlap((*self._get_variables(expr), *parameters), variable, includes_families=True)

    def get_dependent_variables(self, variable: Expr, *, is_differentiated: bool = True) -> list[Expr]:
        """Return `variable`, then the variables that equations among the assumptions make change with it."""
        members = get_operands(variable, "tuple")
        find_dependents = partial(
            self._constraint_analysis.list_dependent_variables, is_differentiated=is_differentiated
        )
        return list(
            dict.fromkeys(
                (
                    *members,
                    *(dependent_variable for member in members for dependent_variable in find_dependents(member)),
                )
            )
        )

    @cached_property
    def _constraint_analysis(self) -> DependenceAnalysis:
        if isinstance(self._outer_scope, DependenceContext):
            return self._outer_scope._constraint_analysis
        return DependenceAnalysis(self.context, _collect_indices)

    def _is_function_of_random_variable(self, variable: Expr) -> bool:
        """Return whether an equation makes `variable` a function of one random variable, as `a + X = 1` does."""
        return (
            sum(map(self.symbol_table.is_random, set(self._constraint_analysis.list_dependent_variables(variable))))
            == 1
        )

    def is_explicit_in(self, expr: Expr, *variables: Expr) -> bool:
        """Return whether `expr` depends on `variables` only where they occur, so that substitution is valid."""
        remaining_expr = substitute(expr, dict.fromkeys(variables, ONE))
        return not any(self.depends_on(remaining_expr, variable) for variable in variables)

    def _has_overlap(self, variables: Sequence[Expr], variable: Expr, includes_families: bool) -> bool:
        return any(
            self._are_overlapping(candidate, component, includes_families)
            for component in get_operands(variable, "tuple")
            for candidate in variables
        )

    def _get_variables(self, expr: Expr) -> list[Expr]:
        """Return the free variables of `expr`, including the `θ` of `p_θ(x)`."""
        if expr not in self._variables_by_expr:
            trees = (expr, self.context.expand_definitions(expr))
            measures = (as_probability(node).measure for tree in trees for node in walk(tree) if is_op(node, "prob"))
            indices = (index for measure in measures for index in as_indexed(measure).indices)
            self._variables_by_expr[expr] = [
                variable for tree in (*trees, *indices) for variable in get_free_variables(tree)
            ]
        return self._variables_by_expr[expr]

    @cached_property
    def _parameters(self) -> list[Expr]:
        """The variables on which an assumed distribution, probability or moment depends."""
        parameters: list[Expr] = []
        for assumption in self.root.context.classified_assumptions:
            match assumption:
                case DistributedAs(distribution=distribution):
                    parameters += self._get_variables(distribution)
                case Equation(left=left, right=right) if assumption.op_name == "eq" and is_probabilistic(left):
                    variables = (
                        variable for tree in (right, *assumption.quantifier) for variable in self._get_variables(tree)
                    )
                    parameters += [variable for variable in variables if variable not in get_free_variables(left)]
        return parameters

    def _are_overlapping(self, candidate: Expr, variable: Expr, includes_families: bool) -> bool:
        """Return whether `candidate` and `variable` may share a value. `x` and `x_0` do only if `x_0` is an entry of
        `x`.
        """
        if candidate == variable:
            return True
        candidate_symbol, variable_symbol = get_base_symbol(candidate), get_base_symbol(variable)
        if candidate_symbol is None or variable_symbol is None or candidate_symbol.unbolded != variable_symbol.unbolded:
            return False
        if candidate.args and variable.args:
            are_numbered = all(
                isinstance(index, Num) for index in (*as_indexed(candidate).indices, *as_indexed(variable).indices)
            )
            if (
                are_numbered
                and len(candidate.args) != len(variable.args)
                and all(map(self.is_scalar, (candidate, variable)))
            ):
                return False  # A scalar has no entries: `x_{14}` is not an entry of `x_1`.
            pairs = zip(as_indexed(candidate).indices, as_indexed(variable).indices, strict=False)
            return not any(
                isinstance(left_index, Num) and isinstance(right_index, Num) and left_index != right_index
                for left_index, right_index in pairs
            )
        if not candidate.args and not variable.args:
            return includes_families and self._is_call_argument(candidate_symbol.unbolded)
        array, symbol, member = (
            (variable_symbol, candidate_symbol, candidate)
            if candidate.args
            else (candidate_symbol, variable_symbol, variable)
        )
        if array_entry := self.shapes.find_entry(member):
            return isinstance(array_entry[0], Sym) and array.unbolded == array_entry[0].unbolded
        is_family = (
            includes_families and self._is_call_argument(array) and isinstance(as_indexed(member).indices[-1], Sym)
        )
        return not symbol.is_bold and (array.is_bold or is_family)

    def _is_call_argument(self, symbol: Sym) -> bool:
        return any(symbol in as_call(call).arguments for call in self.nodes_by_op.get("call", ()))

    def is_random(
        self, expr: Expr, conditioning_variables: Sequence[Expr] = (), subscript: Expr = EMPTY_CONJUNCTION
    ) -> bool:
        """Return whether `expr` is random in a moment with these `conditioning_variables` and this `subscript`."""
        averaged_variables = (
            variable for variable in self.get_subscript_variables(subscript) if variable not in conditioning_variables
        )
        is_averaged = any(
            self._has_overlap(self._get_variables(expr), variable, includes_families=True)
            for variable in averaged_variables
        )
        return is_averaged or any(
            random_variable not in conditioning_variables for random_variable in self.get_random_variables(expr)
        )

    def get_subscript_variables(self, subscript: Expr) -> list[Expr]:
        """Return the variables that a moment with this `subscript` averages over."""
        if subscript == EMPTY_CONJUNCTION:
            return []
        if is_op(subscript, "sim"):
            return list(get_operands(as_distributed(subscript).variable, "and"))
        candidates = (node for node in self.nodes_by_op.get("prob", ()) if as_probability(node).measure == subscript)
        densities = [subscript] if is_op(subscript, "prob") else list(candidates)
        if densities:
            return list(dict.fromkeys(item for density in densities for item in as_probability(density).targets.args))
        return [variable for item in get_operands(subscript, "and") for variable in get_free_variables(item)]

    def find_subscript_density(self, subscript: Expr, body: Expr) -> Expr | None:
        """Return the density that `subscript` denotes, or `None` unless it names a measure with known variables."""
        measure = as_distributed(subscript).distribution if is_op(subscript, "sim") else subscript
        if is_op(measure, "prob"):
            return measure
        variables = make_conjunction(*self.get_subscript_variables(subscript))
        for node in (*walk(body), *self.nodes):
            match node:
                case Op("prob", (candidate, targets, _)) if candidate == measure and self.are_ac_equal(
                    targets, variables
                ):
                    return node
        return (
            Op("prob", (measure, variables, EMPTY_CONJUNCTION))
            if measure != subscript and is_variable(measure)
            else None
        )

    def get_random_variables(self, expr: Expr) -> list[Expr]:
        """Return the random variables of which `expr` is a function. A moment is random only through its conditions."""
        return list(dict.fromkeys(self._iter_random_variables(self.context.expand_definitions(expr))))

    def _iter_random_variables(self, node: Expr) -> Iterator[Expr]:
        if is_variable(node):
            if (
                self.symbol_table.is_random(node)
                or node in self.symbol_table.abbreviations
                or self._is_function_of_random_variable(node)
            ):
                yield node
            subterms: Sequence[Expr] = as_indexed(node).indices
        elif is_op(node, "indicator") or node in self.symbol_table.abbreviations:
            yield from (
                variable
                for variable in get_free_variables(node)
                if self.symbol_table.is_event(variable) or node in self.symbol_table.abbreviations
            )
            subterms = node.args
        elif is_op(node, *MOMENT_OPS):
            moment = as_moment(node)
            subterms = [item for item in moment.conditions.args if not is_op(item, *RELATION_OPS)]
            subterms += moment.operands if moment.subscript != EMPTY_CONJUNCTION else ()
            averaged_variables = self.get_subscript_variables(moment.subscript)
            yield from (
                variable
                for subterm in subterms
                for variable in self._iter_random_variables(subterm)
                if variable not in averaged_variables
            )
            return
        elif is_op(node, "prob"):
            measure, targets, conditions = node.args
            items = (*(targets.args if measure != DEFAULT_MEASURES[0] else ()), *conditions.args)
            subterms = [item for item in items if not is_op(item, *RELATION_OPS)]
        else:
            subterms = () if is_op(node, "entropy", "mutual", "kl", "cross_entropy") else node.args
        bound_variables = get_bound_variables(node)
        yield from (
            variable
            for subterm in subterms
            for variable in self._iter_random_variables(subterm)
            if variable not in bound_variables
        )

    def is_random_variable(self, item: Expr) -> bool:
        """Return whether `item` is a random variable, rather than an event or a value."""
        symbol = get_base_symbol(item)
        return (
            symbol is not None and not self.is_event(item) and (self.symbol_table.is_random(item) or symbol.is_capital)
        )

    def is_event(self, item: Expr) -> bool:
        """Return whether `item`, an argument of a probability, is an event rather than the value of a variable."""
        if is_op(item, "and"):
            return all(map(self.is_event, item.args))
        if isinstance(item, Op) and not is_variable(item):
            return OPERATORS[item.name].sort in ("set", "statement")
        return self.symbol_table.is_event(item)
