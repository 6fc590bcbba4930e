"""Derive the constraints on ordinary symbols that probabilistic assumptions imply, such as `0 <= p <= 1`."""

from collections.abc import Iterable, Iterator, Sequence

from symbayes.analysis import is_probabilistic
from symbayes.analysis.assumptions import Assumption
from symbayes.analysis.symbols import get_family, iter_quantities
from symbayes.distributions import DISTRIBUTION_SPECS, find_distribution
from symbayes.expr import (
    INFINITY,
    INTERVAL_OPS,
    MOMENT_OPS,
    ONE,
    PROBABILISTIC_OPS,
    TWO,
    UNSPECIFIED_DOMAIN,
    ZERO,
    Expr,
    Op,
    Sym,
    get_bound_variables,
    get_free_symbols,
    get_free_variables,
    is_op,
    is_variable,
    make_op,
    rewrite_bottom_up,
    substitute,
    walk,
)
from symbayes.expr.views import as_binary, as_binder, as_distributed, as_indexed, as_moment
from symbayes.model_finder.probability.analysis.declarations import (
    REAL_LINE,
    Declaration,
    is_discrete,
    is_mixture,
)
from symbayes.model_finder.probability.analysis.random_variables import RandomVariableTable
from symbayes.model_finder.probability.analysis.views import as_formula
from symbayes.model_finder.sampling.domains import list_restrictions


def iter_deterministic_nodes(expr: Expr) -> Iterator[Expr]:
    """Yield the nodes of `expr` that are not under an E or a P."""
    if not is_op(expr, *PROBABILISTIC_OPS):
        yield expr
        for operand in expr.args:
            yield from iter_deterministic_nodes(operand)


def _iter_quantified_statements(assumption: Assumption, statements: Iterable[Expr]) -> Iterator[Expr]:
    """Yield each of `statements`, quantified over those indices of `assumption` that occur in it."""
    for statement in statements:
        ranges = [
            condition
            for condition in assumption.quantifier
            if is_op(condition, "in") and as_binary(condition).left in get_free_symbols(statement)
        ]
        yield Op("for", (statement, *ranges)) if ranges else statement


class ImplicationCollector:
    """Derives implied constraints, so that the sampler can satisfy them."""

    def __init__(self, rv_table: RandomVariableTable) -> None:
        self.rv_table, self.shapes = rv_table, rv_table.shapes
        self.restrictions: list[Assumption] = []
        """The implied constraints on abstract variables that are used as parameters."""

    def collect_equation_constraints(self, equations: Sequence[Assumption]) -> list[Expr]:
        """Return the constraints that `equations` imply for their right sides."""
        return [
            constraint
            for assumption in equations
            for constraint in _iter_quantified_statements(
                assumption, self._iter_value_ranges(*assumption.statement.args)
            )
        ]

    def _iter_value_ranges(self, quantity: Expr, value: Expr) -> Iterator[Expr]:
        if is_probabilistic(value) or not get_free_variables(value) or self.rv_table.get_variables(value):
            return
        if (
            is_op(quantity, "prob")
            and not set(self.rv_table.get_variables(quantity)) & self.rv_table.continuous_families
        ):
            yield from (make_op("gt", value, ZERO), make_op("lt", value, ONE)) if is_variable(value) else ()
        elif is_op(quantity, "var", "std"):
            yield from self._iter_positivity_conditions(value)
        elif is_op(quantity, "expect") and is_variable(value):
            yield from (make_op("in", value, region) for region in self._iter_convex_ranges(as_moment(quantity).body))

    def _iter_convex_ranges(self, variable: Expr) -> Iterator[Expr]:
        """Yield the intervals with constant bounds to which the assumptions restrict `variable`, and so its mean."""
        for assumption in self.rv_table.symbol_table.context.assumptions:
            for region in (
                restriction.region
                for restriction in list_restrictions(assumption)
                if restriction.variable == variable and not restriction.conditions
            ):
                if is_op(region, *INTERVAL_OPS) and not get_free_variables(region):
                    yield region
                elif is_op(region, "set") and region.args and not get_free_variables(region):
                    yield make_op("interval", Op("min", region.args), Op("max", region.args))

    def _iter_positivity_conditions(self, variance: Expr) -> Iterator[Expr]:
        """Yield conditions on the symbols of `variance` under which `variance` is positive definite."""
        is_scalar = self.shapes.is_scalar
        match variance:
            case Op("pow", (base, exponent)) if exponent in (TWO, -ONE) and is_variable(base):
                yield from self._iter_positivity_conditions(base)
            case Op("mul" | "div", factors) if sum(not is_scalar(factor) for factor in factors) < 2 and (
                not is_scalar(variance) or all(is_op(factor, "pow") or not factor.args for factor in factors)
            ):
                yield from (condition for factor in factors for condition in self._iter_positivity_conditions(factor))
            case Op("matrix", rows):
                for i, row in enumerate(rows):
                    yield from self._iter_positivity_conditions(row.args[i])
                    transposed_pairs = ((rows[j].args[i], row.args[j]) for j in range(i))
                    yield from (
                        a.equals(b.T) for a, b in transposed_pairs if a != b and is_variable(a) and is_variable(b)
                    )
                yield make_op("succ", variance, ZERO)
            case _ if get_free_variables(variance) and not is_op(variance, "identity"):
                yield make_op("gt" if is_scalar(variance) else "succ", variance, ZERO)

    def _get_requirements(self, distribution: Expr) -> list[Expr]:
        if is_op(distribution, "normal"):
            _, variance = distribution.args
            return list(self._iter_positivity_conditions(variance))
        named_distribution = find_distribution(distribution, self.shapes)
        return (
            [requirement for requirement in named_distribution.requirements if get_free_variables(requirement)]
            if named_distribution
            else []
        )

    def collect_declaration_constraints(self, declarations: Sequence[Declaration]) -> list[Expr]:
        """Return the constraints on parameters and values that `declarations` and the claims imply."""
        constraints: list[Expr] = []
        families = [self.rv_table.find_variable(declaration.variable) for declaration in declarations]
        for declaration, family in zip(declarations, families, strict=True):
            constraints += _iter_quantified_statements(declaration, self._iter_parameter_conditions(declaration))
            if families.count(family) == 1:
                for symbol in self._get_value_symbols(declaration.variable):
                    constraints += self._iter_support_conditions(declaration.distribution, declaration.variable, symbol)
        for measure in self.rv_table.measures:
            if entry_sum := self.rv_table.measures.find_entry_sum(measure):
                index, _, region = entry_sum.args[:3]
                constraints += [
                    make_op("gt", measure[index], ZERO),
                    make_op("sum", index, measure[index], region).equals(1),
                ]
        return constraints + [
            requirement
            for claim in self.rv_table.symbol_table.claims
            for requirement in self._iter_claim_requirements(claim)
        ]

    def _iter_parameter_conditions(self, declaration: Declaration) -> Iterator[Expr]:
        rv_table, conditions, distribution = self.rv_table, declaration.parents, declaration.distribution
        values = {
            symbol for item in conditions.args if is_op(item, "eq") for symbol in iter_quantities(as_binary(item).right)
        }
        indices = {
            symbol
            for node in walk(declaration.statement)
            if is_op(node, "index")
            for symbol in as_indexed(node).indices
        }
        side_conditions = [
            condition
            for condition in declaration.quantifier
            if not (indices | values) & set(get_free_variables(condition))
        ]
        for requirement in (*self._get_requirements(distribution), *side_conditions):
            variables = rv_table.get_variables(requirement)
            if variables and all(map(rv_table.is_tabular, variables)):
                self.restrictions.append(Assumption(declaration.source, requirement, declaration.quantifier))
            elif not variables and not values & set(iter_quantities(requirement)):
                yield requirement
        if is_op(distribution, "formula") and not rv_table.get_variables(conditions) and len(distribution.args) == 3:
            point, density, region = distribution.args
            if is_op(density, "index"):
                yield make_op("for", make_op("gt", density, ZERO), make_op("in", point, region))
            if region == REAL_LINE and is_mixture(point, density):
                yield rewrite_bottom_up(density, lambda node: ONE if is_op(node, "pdf") else node).equals(1)
                yield from self._iter_claim_requirements(density)
            else:
                yield make_op(
                    "sum" if is_discrete(distribution) else "integral",
                    point,
                    density,
                    UNSPECIFIED_DOMAIN if self.shapes.get_rank(point) else region,
                ).equals(1)

    def _iter_claim_requirements(self, claim: Expr) -> Iterator[Expr]:
        """Yield the parameter requirements of the distributions in `claim`, such as `v > 0` for `N(x | m, v)`.

        The requirements of a claimed `X ~ D` are excluded, since they are part of the claim.
        """
        claimed_distributions = {
            as_distributed(node).distribution for node in iter_deterministic_nodes(claim) if is_op(node, "sim")
        }
        bound_variables = {variable for node in walk(claim) for variable in get_bound_variables(node)}
        for distribution in (
            node for node in walk(claim) if is_op(node, *DISTRIBUTION_SPECS) and node not in claimed_distributions
        ):
            requirements = (
                requirement
                for requirement in self._get_requirements(distribution)
                if not self.rv_table.get_variables(requirement)
            )
            yield from (
                requirement for requirement in requirements if bound_variables.isdisjoint(iter_quantities(requirement))
            )

    def _get_value_symbols(self, subject: Expr) -> list[Expr]:
        """Return the free symbols that a claim uses for a value of the variable `subject`."""
        rv_table, variable = self.rv_table, self.rv_table.find_variable(subject)
        claims = Op(
            "all",
            tuple(
                Op("all", claim.args[1:]) if is_op(claim, "sim") else claim for claim in rv_table.symbol_table.claims
            ),
        )
        free_symbols = list(iter_quantities(claims, includes_probabilistic=True))
        sides = (side for node in walk(claims) if is_op(node, "prob", *MOMENT_OPS) for side in node.args[-2:])
        items = (
            as_binder(item).body if is_op(item, "seq") else item
            for side in sides
            if is_op(side, "and")
            for item in side.args
        )
        occurring_symbols = {*iter_quantities(claims), *items}
        symbols = [
            symbol
            for symbol in free_symbols
            if variable and rv_table.variable_by_family.get(get_family(symbol)) == variable
        ]
        symbols = [
            symbol
            for symbol in symbols
            if symbol in occurring_symbols or get_family(symbol) not in rv_table.random_families
        ]
        symbols += [
            value
            for symbol, value in rv_table.symbol_table.value_equations
            if variable and rv_table.find_variable(symbol) == variable and value in free_symbols
        ]
        entries = (entry for symbol in iter_quantities(claims) if (entry := self.shapes.find_entry(symbol)))
        symbols += [array for array, *_ in entries if array == subject]
        ranges = (
            node
            for claim in rv_table.symbol_table.claims
            for node in iter_deterministic_nodes(claim)
            if is_op(node, "range")
        )
        symbols += [subject for region in ranges if subject in region.args]
        return [symbol for symbol in dict.fromkeys(symbols) if subject.args or not symbol.args]

    def _iter_support_conditions(self, distribution: Expr, subject: Expr, value_symbol: Expr) -> Iterator[Expr]:
        """Yield the conditions that restrict `value_symbol`, a value of `subject`, to the support of `distribution`."""
        named_distribution = find_distribution(distribution, self.shapes)
        if named_distribution and named_distribution.support is None:
            yield from named_distribution.get_support_conditions(value_symbol)
            return
        pairs = zip(as_indexed(subject).indices, as_indexed(value_symbol).indices, strict=False)
        indices: dict[Expr, Expr] = {
            subject_index: value_index for subject_index, value_index in pairs if isinstance(subject_index, Sym)
        }
        for region in (named_distribution.support,) if named_distribution else as_formula(distribution).regions:
            if (
                region in (None, REAL_LINE, UNSPECIFIED_DOMAIN)
                or not region
                or not self.rv_table.features.claimed_supports.keys().isdisjoint(walk(region))
            ):
                continue
            if (claimed_support := self.rv_table.features.claimed_supports.get(value_symbol)) and is_op(
                region, *INTERVAL_OPS
            ):
                region = _build_interval_hull(region, claimed_support)
            yield make_op("in", value_symbol, substitute(region, indices))


def _build_interval_hull(first: Expr, second: Expr) -> Expr:
    """Return the smallest open interval that contains the interiors of the intervals `first` and `second`."""
    lower_bounds, upper_bounds = zip(first.args, second.args, strict=True)
    lower = -INFINITY if -INFINITY in lower_bounds else Op("min", lower_bounds)
    return make_op("open_interval", lower, INFINITY if INFINITY in upper_bounds else Op("max", upper_bounds))
