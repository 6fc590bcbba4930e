"""Lower the probabilities, densities and moments of a tree to means."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import cast

from symbayes.distributions import find_distribution
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    OPERATORS,
    Expr,
    Op,
    Sym,
    get_free_variables,
    get_operands,
    is_marginal_variable,
    is_op,
    is_variable,
    make_conjunction,
    walk,
)
from symbayes.expr.views import as_binary, as_binder, as_density, as_distributed, as_moment, as_probability
from symbayes.prover.domains import iter_flat_operands
from symbayes.prover.normal_form import Atom, NormalForm, UndecidedError
from symbayes.prover.scopes import Scope, is_capital
from symbayes.prover.theories.distributions import DENSITY_ARGUMENT, VariableDistribution
from symbayes.prover.theories.expectation import find_fixed_leaf
from symbayes.prover.theories.signs import NONNEGATIVE_SIGNS, get_bounds
lazy from symbayes.prover.engine import Prover
lazy from symbayes.prover.theories.existence import require_mean

_LOWERED_OPS = ("prob", "pdf", "expect", "var", "std", "cov", "corr")

Integrand = Callable[[Scope], NormalForm]
"""A function that normalizes the averaged expression in the scope of the variables that a subscript binds."""


class ProbabilityTheory:
    """Normalizes probabilities, densities and moments. Without this theory, these operators are opaque atoms."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.context, self.shapes, self.rules, self.ring = prover.context, prover.shapes, prover.rules, prover.ring
        self.signs, self.functions, self.sums = prover.signs, prover.functions, prover.sums
        self.matrices, self.normalizer, self.convergence = prover.matrices, prover.normalizer, prover.convergence
        self.independence, self.expectation = prover.independence, prover.expectation
        self.distributions = prover.distributions

    def register_rules(self) -> None:
        self.rules.operator_rules.update(dict.fromkeys(_LOWERED_OPS, self._normalize_probabilistic_op))
        self.rules.event_rules.append(self._normalize_random_event)
        self.rules.implicit_domain_rules.append(self._find_value_domain)
        self.rules.parameter_filters.append(self._is_implicit_parameter)

    def _normalize_probabilistic_op(self, expr: Op, scope: Scope) -> NormalForm | None:
        match expr:
            case Op("prob", (distribution_expr, targets, conditions)):
                measure, condition_weight = (
                    self._normalize_measure(distribution_expr, scope),
                    self._normalize_weight(conditions, scope, distribution_expr),
                )
                return self.expectation.compute_mean(
                    self._normalize_weight(targets, scope, distribution_expr) * condition_weight, measure
                ) / self.expectation.compute_mean(condition_weight, measure)
            case Op("expect" | "var" | "std" | "cov" | "corr"):
                result = self._normalize_moment(expr, scope)
            case Op("pdf", (point, distribution_expr)) if distribution := self.find_named_distribution(
                distribution_expr
            ):
                if (
                    distribution.support is None
                    and distribution.spec
                    and distribution.spec.key == "multivariate_normal"
                ):
                    return self._normalize_gaussian_density(point, distribution_expr, scope)
                result = self.distributions.find_density(
                    distribution, self.normalizer.normalize_expr(point, scope), scope
                )
            case _:
                return None
        if result is None:
            raise UndecidedError(f"this {expr.name} has no normal form")
        return result

    def _normalize_gaussian_density(self, point: Expr, distribution_expr: Expr, scope: Scope) -> NormalForm:
        mean_expr, covariance_expr = distribution_expr.args
        size, covariance = self.normalizer.get_shape(point)[0], self.normalizer.normalize_expr(covariance_expr, scope)
        deviation = self.normalizer.normalize_expr(point, scope) - self.normalizer.normalize_expr(mean_expr, scope)
        normalizing_constant = self.functions.power(
            2 * self.functions.pi, self.normalizer.normalize_expr(size)
        ) * self.matrices.det(covariance, size)
        return self.functions.exp(
            self.matrices.transpose(deviation) * self.matrices.inverse(covariance) * deviation / -2
        ) / self.functions.sqrt(normalizing_constant)

    def find_named_distribution(self, distribution_expr: Expr) -> VariableDistribution | None:
        """Return the distribution that `distribution_expr` denotes, such as `N(0, 1)`, or `None` if it is not in the
        table.
        """
        spec = find_distribution(distribution_expr, self.shapes)
        return (
            VariableDistribution(
                DENSITY_ARGUMENT, (), spec.density(DENSITY_ARGUMENT), spec.support, spec, distribution_expr
            )
            if spec
            else None
        )

    def _is_implicit_parameter(self, variable: Expr, expr: Expr) -> bool:
        """Return `False` if `variable` is random or `expr` is conditioned on it, since that dependence is explicit."""
        is_explicit = any(variable in side.args for side in expr.args[1:] if is_op(side, "and"))
        return not is_explicit and (
            not self.independence.is_random_variable(variable) or not self.distributions.assumed_distributions
        )

    def _normalize_measure(self, measure_expr: Expr, scope: Scope) -> NormalForm:
        return (
            self.expectation.default_measure
            if isinstance(measure_expr, Sym) and _is_default_measure(measure_expr)
            else self.normalizer.normalize_function(measure_expr, scope)
        )

    def _normalize_random_event(self, expr: Expr, scope: Scope) -> NormalForm | None:
        if isinstance(expr, Sym) and expr in self.prover.symbol_table.sample_spaces:
            return self.ring.one
        if is_op(expr, "union_over", "intersection_over") and len(expr.args) == 3:
            inner_scope, [index] = self.normalizer.enter_binder(cast(Op, expr), scope)
            member = self.normalizer.normalize_event(as_binder(expr).body, inner_scope)
            if is_op(expr, "intersection_over"):
                return self.sums.multiply_over_variable(member, index)
            atom = self.independence.randomize_outcomes(member).atom
            result = self.expectation.find_disjoint_family_index(atom) if atom and atom.tag == "event" else None
            are_disjoint = result is not None and result[1] == index.form
            return (
                self.sums.sum_over_variables(member, index)
                if are_disjoint
                else 1 - self.sums.multiply_over_variable(1 - member, index)
            )
        return None

    def make_event_indicator(self, event: Expr, scope: Scope | None = None) -> NormalForm:
        """Return the indicator of `event` as a function of the random variables."""
        form = self.normalizer.normalize_event(event, scope or self.normalizer.root_scope)
        if any(
            atom.kind == "mean" and self.independence.randomize_outcomes(atom.form) != atom.form
            for atom in form.collect_atoms()
        ):
            raise UndecidedError("an event depends on a conditional mean")
        result = self.independence.randomize_outcomes(form)
        is_deterministic = any(
            not self.independence.is_random(atom) for atom in result.iter_atoms() if atom.tag == "event"
        )
        if is_deterministic or (result.rational_value is None and result == form):
            raise UndecidedError("an event has no random variable")
        return result

    def _normalize_weight(self, side: Expr, scope: Scope, measure: Expr = EMPTY_CONJUNCTION) -> NormalForm:
        """Return the product of the indicators and the point masses of one `side` of a conditioning bar."""
        return self.ring.multiply_forms(
            self._normalize_weight_factor(item, scope, measure) for item in dict.fromkeys(iter_flat_operands(side))
        )

    def _normalize_weight_factor(self, item: Expr, scope: Scope, measure: Expr) -> NormalForm:
        if isinstance(item, Op) and item.name == "seq":
            inner_scope, [index] = self.normalizer.enter_binder(item, scope)
            return self.sums.multiply_over_variable(
                self._normalize_weight_factor(as_binder(item).body, inner_scope, measure), index
            )
        if is_variable(item) and not self.prover.symbol_table.is_event(item):
            return self.expectation.make_point_mass(
                self.independence.get_random_variable(item, scope), self.normalizer.normalize_expr(item, scope)
            )
        if is_op(item, "eq") and is_variable(variable := as_binary(item).left) and variable not in scope.values:
            # Before the bar, a capital P denotes a probability, which is 0 for a continuous variable.
            is_density = not is_capital(measure) or item not in self._probability_targets
            is_value = all(
                operand in scope.values or not self.independence.is_random_variable(operand)
                for operand in get_free_variables(as_binary(item).right)
            )
            if is_value and (is_density or not self.independence.is_random_variable(variable)):
                return self.expectation.make_point_mass(
                    self.independence.get_random_variable(variable, scope),
                    self.normalizer.normalize_expr(as_binary(item).right, scope),
                )
        is_event = is_variable(item) or (isinstance(item, Op) and OPERATORS[item.name].sort in ("set", "statement"))
        if not is_event or (is_op(item, "eq") and measure != EMPTY_CONJUNCTION and not is_capital(measure)):
            raise UndecidedError("the density of a function of a variable requires a Jacobian")
        return self.make_event_indicator(item, scope)

    @cached_property
    def _probability_targets(self) -> set[Expr]:
        nodes = (node for node in self.prover.nodes if node.name == "prob" and is_capital(as_probability(node).measure))
        return {item for node in nodes for item in iter_flat_operands(as_probability(node).targets)}

    def _find_value_domain(self, bound_variable: Expr, binder: Op, scope: Scope) -> NormalForm | None:
        """Return the values of the random variable over which `bound_variable` ranges in `binder`, or `None` if there
        is none.
        """
        probabilities = [node for node in walk(binder) if is_op(node, "prob")]
        items = [item for node in probabilities for side in as_probability(node).sides for item in side.args]
        equations = (item.args for item in items if is_op(item, "eq"))
        random_variables = [
            variable for variable, value in equations if value == bound_variable and is_variable(variable)
        ]
        if any(
            is_marginal_variable(bound_variable, formula) for formula in self.shapes.formulas
        ) and not self.prover.symbol_table.is_event(bound_variable):
            random_variables.insert(0, bound_variable)
        if random_variables and bound_variable not in random_variables[0].args and binder.name in ("sum", "integral"):
            domain = self.expectation.get_value_domain(
                cast(Atom, self.independence.get_random_variable(random_variables[0], scope).atom)
            )
            if (domain.kind in ("span", "continuum")) == (binder.name == "integral"):
                return domain
        distributions = (
            self.find_named_distribution(as_density(node).distribution)
            for node in walk(binder)
            if is_op(node, "pdf") and as_density(node).point == bound_variable
        )
        if binder.name == "integral" and any(
            distribution and distribution.support is not None for distribution in distributions
        ):
            return self.sums.real_line
        return None

    # Moments

    def _compute_expectation(self, body: NormalForm, weight: NormalForm) -> NormalForm:
        """Return the mean of `body`, a function of outcomes, times `weight`. A conditional mean in `body` requires a
        sum over values.
        """
        body = self.rules.apply_substitutions(body)
        for atom in (
            factor for mean in body.collect_atoms() if mean.kind == "mean" for factor in mean.args[0].iter_atoms()
        ):
            outcome = atom.args[1].atom if find_fixed_leaf(atom) else None
            if outcome and (leaf := self.independence.randomize_outcomes(outcome.form).atom) and leaf != outcome:
                if not self.independence.is_random_leaf(leaf) or not outcome.free_variables <= body.free_variables:
                    raise UndecidedError("a mean given a function of a variable")
                value = self.ring.make_variable(self.expectation.get_value_domain(leaf), leaf.shape)
                inner_body = self.ring.renormalize_form(body, {outcome: value.form}.get)
                if atom in weight.iter_atoms():  # The conditions already fix the variable.
                    fixed_weight = self.ring.renormalize_form(weight, {outcome: value.form}.get)
                    return self.sums.evaluate_at_point(
                        self._compute_expectation(inner_body, fixed_weight), value, outcome.form
                    )
                self._require_nonzero_mass(inner_body, value, self.expectation.default_measure)
                return self.sums.sum_over_variables(
                    self._compute_expectation(
                        inner_body, weight * self.expectation.make_point_mass(leaf.form, value.form)
                    ),
                    value,
                )
        means = [atom for atom in body.collect_atoms() if atom.kind == "mean"]
        if any(self.independence.randomize_outcomes(atom.form) != atom.form for atom in means):
            raise UndecidedError("a mean that is itself random")
        integrand = self.independence.randomize_outcomes(body) * weight
        if self.distributions.assumed_distributions:
            require_mean(self.prover, integrand)
        return self.expectation.compute_mean(integrand, self.expectation.default_measure)

    def _require_nonzero_mass(self, body: NormalForm, value: Atom, measure: NormalForm) -> None:
        """Raise `UndecidedError` if the mass of `value` may cancel against a denominator, since a mean ignores values
        with no mass.
        """
        for term in body.iter_summands():
            means = [
                (atom, exponent)
                for atom, exponent in term.factors
                if atom.kind == "mean" and atom.args[1] == measure and value in atom.free_variables
            ]
            if means and all(power < 0 and not self.signs.is_nonzero(atom.form) for atom, power in means):
                raise UndecidedError("the distribution may have no mass where the body is not zero")

    def sum_over_values(self, variables: Sequence[Expr], scope: Scope, body: Integrand) -> NormalForm:
        if not variables:
            return body(scope)
        if not is_variable(variables[0]) or self.prover.symbol_table.is_event(variables[0]):
            raise UndecidedError("a list of variables of unknown length")
        leaf = cast(Atom, self.independence.get_random_variable(variables[0], scope).atom)
        return self.sums.sum_function(
            self.expectation.get_value_domain(leaf),
            lambda value: self.sum_over_values(variables[1:], scope.with_bindings({variables[0]: value}), body),
            leaf.shape,
        )

    def _find_averaging_operator(self, expr: Op, scope: Scope) -> Callable[[Integrand], NormalForm] | None:
        """Return the function that averages an integrand under the conditions and the subscript of the moment `expr`,
        or `None`.
        """
        *operands, conditions, subscript = expr.args
        subscripts = [
            item for item in get_operands(subscript, "and") if not (isinstance(item, Sym) and _is_default_measure(item))
        ]
        if self.prover.symbol_table.abbreviations:
            return None
        random_variables = {
            variable
            for operand in operands
            for variable in get_free_variables(operand)
            if self.independence.is_random_variable(variable)
        }
        bound_variables = random_variables & scope.values.keys() - set(get_free_variables(conditions))
        random_variables -= {*conditions.args, *scope.values}
        if bound_variables and not subscripts:
            # In `sum_x p(x) (x - E[x])^2` the last x is the random variable. Next to another random variable, x may be
            # a value.
            return (
                None
                if random_variables
                else self._find_averaging_operator(expr, scope.remove_variables(bound_variables))
            )
        are_random_variables = all(
            is_variable(item) and item not in scope.values and self.independence.is_random_variable(item)
            for item in subscripts
        )
        if not subscripts or (are_random_variables and random_variables <= set(subscripts)):
            weight = self._normalize_weight(conditions, scope)
            return lambda body: (
                self._compute_expectation(body(scope), weight)
                / self.expectation.compute_mean(weight, self.expectation.default_measure)
            )
        density = self.find_density_expr(subscript, None) if conditions == EMPTY_CONJUNCTION else None
        if density is None:
            return None
        density_variables = (
            list(as_probability(density).targets.args) if is_op(density, "prob") else [as_density(density).point]
        )

        def apply_weight(body: Integrand, inner_scope: Scope) -> NormalForm:
            form = body(inner_scope)
            for value in filter(
                None, (inner_scope.values[variable].atom for variable in density_variables if is_op(density, "prob"))
            ):
                self._require_nonzero_mass(form, value, self._normalize_measure(as_probability(density).measure, scope))
            weighted_form = self.normalizer.normalize_expr(density, inner_scope) * form
            for value in filter(None, (inner_scope.values[variable].atom for variable in density_variables)):
                is_concrete = value.kind == "variable" and get_bounds(value.args[0]) is not None
                if is_concrete and not self.convergence.is_convergent(
                    weighted_form, value, self.ring.one, self.ring.one
                ):
                    raise UndecidedError("the mean may not exist")
            return weighted_form

        if any(map(is_capital, random_variables - set(density_variables))):
            return None
        if is_op(density, "pdf"):
            return lambda body: self.sum_over_support(
                density, scope, lambda inner_scope: apply_weight(body, inner_scope)
            )
        return lambda body: self.sum_over_values(
            density_variables, scope, lambda inner_scope: apply_weight(body, inner_scope)
        )

    def sum_over_support(self, density: Expr, scope: Scope, body: Integrand) -> NormalForm:
        distribution = self.find_named_distribution(as_density(density).distribution)
        if distribution is None or (domain := self.distributions.find_support(distribution, scope)) is None:
            raise UndecidedError("the support of the distribution is no range or interval")
        return self.sums.sum_function(
            domain, lambda value: body(scope.with_bindings({as_density(density).point: value}))
        )

    def find_density_expr(self, side: Expr, default_variables: tuple[Expr, ...] | None) -> Expr | None:
        """Return `side`, a subscript or an argument of a divergence, as a `prob` or a `pdf` of its
        variables, or `None`.
        """
        if is_op(side, "sim") and (distribution_view := as_distributed(side)).conditions == EMPTY_CONJUNCTION:
            variables = get_operands(distribution_view.variable, "tuple")
            result = self.find_density_expr(distribution_view.distribution, variables)
            return result if result is not None and get_density_variables(result) == variables else None
        if is_op(side, "prob", "pdf"):
            return side if all(map(is_variable, get_density_variables(side))) else None
        if find_distribution(side, self.shapes):
            return Op("pdf", (default_variables[0] if default_variables else Sym("x", mark="#"), side))
        if not is_variable(side):
            return None
        applications = {
            as_probability(node).sides
            for node in self.prover.nodes
            if node.name == "prob" and as_probability(node).measure == side
        }
        if default_variables is not None:
            return (
                Op("prob", (side, make_conjunction(*default_variables), EMPTY_CONJUNCTION))
                if all(sides[1] == EMPTY_CONJUNCTION for sides in applications)
                else None
            )
        if len(applications) == 1:
            return self.find_density_expr(Op("prob", (side, *applications.pop())), None)
        if not applications and any(is_marginal_variable(side, formula) for formula in self.shapes.formulas):
            return Op("prob", (Sym("p"), make_conjunction(side), EMPTY_CONJUNCTION))
        return None

    def _normalize_moment(self, expr: Op, scope: Scope) -> NormalForm | None:
        if (compute_average := self._find_averaging_operator(expr, scope)) is None:
            return None

        def compute_covariance(left: Expr, right: Expr) -> NormalForm:
            means = [compute_average(partial(self.normalizer.normalize_expr, side)) for side in (left, right)]
            product = compute_average(
                lambda inner_scope: (
                    self.normalizer.normalize_expr(left, inner_scope)
                    * self.matrices.transpose(self.normalizer.normalize_expr(right, inner_scope))
                )
            )
            result = product - means[0] * self.matrices.transpose(means[1])
            return self.signs.add_hint(result, lambda: NONNEGATIVE_SIGNS) if left == right else result

        operands = as_moment(expr).operands
        first_operand, last_operand = operands[0], operands[-1]
        if expr.name == "expect":
            return compute_average(partial(self.normalizer.normalize_expr, first_operand))
        if expr.name in ("var", "cov"):
            return compute_covariance(first_operand, last_operand)
        if not self.shapes.is_scalar(first_operand) or not self.shapes.is_scalar(last_operand):
            return None
        deviations = [self.functions.sqrt(compute_covariance(side, side)) for side in (first_operand, last_operand)]
        return (
            deviations[0]
            if expr.name == "std"
            else compute_covariance(first_operand, last_operand) / deviations[0] / deviations[1]
        )


def _is_default_measure(measure: Sym) -> bool:
    return measure.base_name in ("P", "p", "Pr") and not any(measure.key[2:])


def get_density_variables(density: Expr) -> tuple[Expr, ...]:
    return as_probability(density).targets.args if is_op(density, "prob") else density.args[:1]
