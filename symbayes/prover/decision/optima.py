"""Decide claims about `argmax` and `argmin`."""

from collections.abc import Iterator

from symbayes.analysis import SCALAR_SHAPE
from symbayes.expr import UNSPECIFIED_DOMAIN, Expr, Op, get_free_variables, is_variable, make_op
from symbayes.expr.views import as_binder
from symbayes.prover.definedness import iter_definedness_conditions
from symbayes.prover.normal_form import Atom, NormalForm
from symbayes.prover.scopes import Scope
from symbayes.prover.theories.regularity import iter_poles
from symbayes.prover.theories.signs import NEGATIVE_SIGNS, NONNEGATIVE_SIGNS, Fact
lazy from symbayes.prover.engine import Prover


class OptimumSolver:
    """Proves the location of an optimum."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.ring, self.signs, self.functions, self.sums = prover.ring, prover.signs, prover.functions, prover.sums
        self.entries, self.normalizer, self.assumptions = prover.entries, prover.normalizer, prover.assumptions
        self.equality, self.derivatives, self.equations = prover.equality, prover.derivatives, prover.equations

    def is_optimum(self, optimum: Op, candidate_expr: Expr) -> bool:
        """Return whether `optimum` is exactly the point `candidate_expr`, or the same set if `candidate_expr` is also
        an optimum.
        """
        bound_variable, _, domain, *conditions = optimum.args
        if not is_variable(bound_variable):
            return False
        variable = self.ring.make_unknown(self.normalizer.get_shape(bound_variable))
        scope = Scope({bound_variable: variable.form})
        constraints = Op(
            "all",
            (
                *conditions,
                *[make_op("in", bound_variable, domain)] * (domain != UNSPECIFIED_DOMAIN),
                *self.assumptions.list_constraints(bound_variable),
            ),
        )
        if isinstance(candidate_expr, Op) and candidate_expr.name in ("argmax", "argmin"):
            with self.signs.assume_temporary_facts(
                *(self.assumptions.convert_to_facts(constraints, scope, allows_weakening=True) or ())
            ):
                other_variable, _, other_domain, *other_conditions = candidate_expr.args
                has_same_domain = (other_variable, other_domain, other_conditions) == (
                    bound_variable,
                    domain,
                    conditions,
                )
                has_same_domain = has_same_domain and self.assumptions.describe_feasible_set(
                    optimum, scope
                ) == self.assumptions.describe_feasible_set(candidate_expr, scope)
                return has_same_domain and self._have_same_maximizers(
                    self._normalize_objective(optimum, scope),
                    self._normalize_objective(candidate_expr, scope),
                    variable,
                )
        definedness_conditions = [
            condition
            for condition in iter_definedness_conditions(as_binder(optimum).body, enters_binders=True)
            if bound_variable in get_free_variables(condition)
        ]
        if variable.shape != SCALAR_SHAPE:
            return (
                not definedness_conditions
                and not constraints.args
                and self._is_concave_maximum(
                    self._normalize_objective(optimum, scope), variable, self.normalizer.normalize_expr(candidate_expr)
                )
            )
        bound_facts = self.assumptions.convert_to_facts(constraints, scope)
        definedness_facts = self.assumptions.convert_to_facts(Op("all", tuple(definedness_conditions)), scope)
        if (
            bound_facts is None
            or definedness_facts is None
            or not all(_is_linear_bound(fact, variable) for fact in bound_facts)
        ):
            return False
        bound_facts += [fact for fact in definedness_facts if _is_linear_bound(fact, variable)]
        if not self.signs.are_conditions_met(
            tuple(bound_facts), {variable: self.normalizer.normalize_expr(candidate_expr)}
        ):
            return False
        with self.signs.assume_temporary_facts(*bound_facts):
            objective = self._normalize_objective(optimum, Scope({bound_variable: variable.form}))
            is_defined = all(
                map(
                    self.signs.entails_fact,
                    self.assumptions.convert_to_facts(
                        Op("all", tuple(definedness_conditions)), Scope({bound_variable: variable.form})
                    )
                    or (),
                )
            )
            # The derivative must be positive below the point and negative above it, on the entire interval.
            derivative_ratio = self.ring.canonicalize_form(
                self.derivatives.differentiate_by_scalar(objective, variable)
                / (self.normalizer.normalize_expr(candidate_expr) - variable.form)
            )
            is_continuous = not any(iter_poles(self.prover, objective, variable))
            return (
                is_defined
                and is_continuous
                and self.signs.is_positive(self.equations.apply_solutions(derivative_ratio))
            )

    def _normalize_objective(self, optimum: Op, scope: Scope) -> NormalForm:
        return self.normalizer.normalize_expr(as_binder(optimum).body, scope) * (1 if optimum.name == "argmax" else -1)

    def _is_concave_maximum(self, objective: NormalForm, variable: Atom, point: NormalForm) -> bool:
        """Return whether `objective` is a strictly concave quadratic whose gradient is zero at `point`."""
        gradient = self.derivatives.differentiate_form(objective, variable)
        hessian = self.derivatives.differentiate_form(gradient, variable)
        is_concave = (
            variable not in hessian.free_variables and self.entries.infer_definiteness(hessian) == NEGATIVE_SIGNS
        )
        return is_concave and self.equality.is_zero(self.sums.evaluate_at_point(gradient, variable, point))

    def _have_same_maximizers(self, left_objective: NormalForm, right_objective: NormalForm, variable: Atom) -> bool:
        """Return whether `left_objective`, or its logarithm, is an increasing affine function of `right_objective`, or
        of its logarithm.
        """
        for left in self._iter_monotone_transforms(left_objective, variable):
            for right in self._iter_monotone_transforms(right_objective, variable):
                varying_parts = [
                    self.ring.add(term for term in side.iter_summands() if variable in term.free_variables)
                    for side in (left, right)
                ]
                if (
                    all(varying_parts)
                    and variable
                    not in (scale := self.ring.canonicalize_form(varying_parts[0] / varying_parts[1])).free_variables
                    and self.signs.is_positive(scale)
                ):
                    return True
        return False

    def _iter_monotone_transforms(self, objective: NormalForm, variable: Atom) -> Iterator[NormalForm]:
        yield objective
        number, powers = self.ring.factorize_form(objective)
        constant = self.ring.make_monomial(
            ((atom, power) for atom, power in powers.items() if variable not in atom.free_variables), number or 1
        )
        if number and self.signs.is_positive(constant) and self.signs.is_nonnegative(objective):
            yield self.functions.log(objective)


def _is_linear_bound(fact: Fact, variable: Atom) -> bool:
    return bool(fact.signs and fact.signs <= NONNEGATIVE_SIGNS and fact.form.match_linear(variable))
