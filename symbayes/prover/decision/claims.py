"""Decide a user's claim, which applies only where its sides are defined and may omit a constant."""

from contextlib import suppress
from itertools import permutations

from symbayes.analysis import is_probabilistic
from symbayes.expr import (
    MOMENT_OPS,
    ZERO,
    Expr,
    Op,
    Sym,
    add,
    contains_op,
    get_base_symbol,
    get_free_variables,
    get_operands,
    is_op,
    substitute,
)
from symbayes.expr.views import as_binder, as_probability
from symbayes.prover.normal_form import Atom, NormalForm, UndecidedError
from symbayes.prover.normalizer import OPTIMUM_OPS, ORDER_RELATIONS
from symbayes.prover.scopes import get_symbol_and_role, may_overlap
from symbayes.prover.theories.independence import RANDOM_ROLE
from symbayes.prover.theories.regularity import has_uninterpreted_function
from symbayes.prover.theories.signs import Fact, get_bounds
from symbayes.prover.theories.univariate import has_signs
lazy from symbayes.prover.engine import Prover

SubjectVariables = tuple[Expr, ...]
"""The variables to which `propto` and `const` refer."""


class ClaimSolver:
    """Proves one relation of a user's claim, where both its sides are defined."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.context, self.shapes, self.ring, self.signs = prover.context, prover.shapes, prover.ring, prover.signs
        self.normalizer, self.assumptions, self.equality = prover.normalizer, prover.assumptions, prover.equality
        self.convergence, self.independence = prover.convergence, prover.independence
        self.distributions, self.probability = prover.distributions, prover.probability
        self.equations, self.inequalities, self.statements = prover.equations, prover.inequalities, prover.statements

    def prove_claim(self, relation: Expr, subject: SubjectVariables) -> bool:
        """Return whether `relation` is proved for all values or, failing that, for the values at
        which it is defined.
        """
        if contains_op(relation, "big_o", "little_o"):
            return False
        if self._prove_relation(relation, subject):
            return True
        definedness_facts = self.statements.list_definedness_facts(relation)
        if is_probabilistic(relation):
            # A fact about one outcome of a random variable does not hold under a mean.
            definedness_facts = [fact for fact in definedness_facts if not self._constrains_outcome(fact)]
        # An optimum is defined even if its body is undefined at some points, and a mean must be shown to exist.
        are_logs_defined = not contains_op(relation, *OPTIMUM_OPS) and not (
            self.distributions.assumed_distributions and contains_op(relation, *MOMENT_OPS)
        )
        has_logarithms = are_logs_defined and contains_op(relation, "log")
        if not definedness_facts and not has_logarithms:
            return False
        with (
            self.signs.assume_temporary_facts(*definedness_facts),
            self.prover.enable_options(assumes_logs_defined=has_logarithms),
        ):
            return self._prove_relation(relation, subject) and (
                not definedness_facts or self.inequalities.is_consistent()
            )

    def _constrains_outcome(self, fact: Fact) -> bool:
        return any(
            atom.kind != "mean" and self.independence.randomize_outcomes(atom.form) != atom.form
            for atom in fact.form.iter_atoms()
        )

    def _prove_relation(self, relation: Expr, subject: SubjectVariables) -> bool:
        if is_op(relation, "propto", "eq") and not self._are_supports_possible(relation):
            return False
        with suppress(UndecidedError):
            if is_op(relation, "propto"):
                ratio = self.equations.apply_solutions(self._normalize_ratio(*relation.args))
                is_constant_ratio = self._is_independent_of_subject(
                    ratio, subject
                ) or self._has_constant_exponent_difference(relation, subject)
                return not self.ring.is_identically_zero(ratio) and is_constant_ratio
            if _has_const(relation):
                return is_op(relation, "eq") and self._has_constant_difference(relation.args, subject)
        return not _has_const(relation) and (
            self.statements.prove_statement(relation) or self._prove_relation_by_analysis(relation)
        )

    def _prove_relation_by_analysis(self, relation: Expr) -> bool:
        """Return whether the comparison `relation` is proved by the methods that are too expensive for a side
        condition.
        """
        with suppress(UndecidedError):
            match relation:
                case Op("lt" | "eq" as op_name, (Op("sum" | "integral", (_, _, _)) as big_operator, Op("infinity"))):
                    return self._decide_convergence(big_operator, is_finite_claimed=op_name == "lt")
                case Op(op_name, _) if op_name in (*ORDER_RELATIONS, "ne") and (
                    facts := self.assumptions.convert_to_facts(relation, self.normalizer.root_scope)
                ):
                    return all(fact.signs and has_signs(self.prover, fact.form, fact.signs) for fact in facts)
        return False

    def _decide_convergence(self, big_operator: Op, is_finite_claimed: bool) -> bool:
        """Return whether the series or integral `big_operator` provably converges (if `is_finite_claimed`) or is
        provably infinite (otherwise).
        """
        scope, (variable, *other_variables) = self.normalizer.enter_binder(big_operator, self.normalizer.root_scope)
        body, bounds = self.normalizer.normalize_expr(as_binder(big_operator).body, scope), get_bounds(variable.args[0])
        if (
            other_variables
            or bounds is None
            or not self.convergence.is_strictly_ordered(*bounds)
            or has_uninterpreted_function(body, body.free_variables)
        ):
            return False
        if any(atom.is_binder or atom.kind == "mean" for atom in body.collect_atoms()) or body.has_arrays:
            return False
        if is_finite_claimed:
            return self.convergence.is_convergent(body, variable, self.ring.one, self.ring.one)
        return self.signs.is_positive(body) and self.convergence.is_divergent(body, variable, requires_nonzero=True)

    def _are_supports_possible(self, relation: Expr) -> bool:
        """Return `False` if `relation` gives a variable a named density whose support exceeds that of the variable.

        The sides are compared only where the assumptions hold, which would hide the truncation.
        """
        for density, named_density in permutations(relation.args):
            if not is_op(density, "prob") or not is_op(named_density, "pdf"):
                continue
            point, distribution_expr = named_density.args
            if point not in as_probability(density).targets.args:
                continue
            distribution = self.probability.find_named_distribution(distribution_expr)
            if (
                distribution is None
                or (support := self.distributions.find_support(distribution, self.normalizer.root_scope)) is None
            ):
                continue
            if outcome := self.normalizer.normalize_expr(point).atom:
                values = {outcome: self.ring.make_variable(support).form}
                if not self.signs.are_conditions_met(tuple(self.signs.get_facts(outcome)), values):
                    return False
        return True

    def _normalize_ratio(self, left: Expr, right: Expr) -> NormalForm:
        """Return `left / right`. Common factors cancel before expansion, because they cannot be matched inside expanded
        roots.
        """
        if self.shapes.has_arrays:
            return self.normalizer.normalize_expr(left) / self.normalizer.normalize_expr(right)
        numerator, denominator = self._list_factors(left), []
        for factor in self._list_factors(right):
            if factor in numerator and not self.ring.is_identically_zero(factor):
                numerator.remove(factor)
            else:
                denominator.append(factor)
        return self.ring.multiply_forms(numerator) / self.ring.multiply_forms(denominator)

    def _list_factors(self, expr: Expr) -> list[NormalForm]:
        match expr:
            case Op("div", (numerator, denominator)):
                return [*self._list_factors(numerator), 1 / self.normalizer.normalize_expr(denominator)]
            case Op("mul", operands):
                return [factor for operand in operands for factor in self._list_factors(operand)]
        return [self.normalizer.normalize_expr(expr)]

    def _has_constant_exponent_difference(self, relation: Expr, subject: SubjectVariables) -> bool:
        """Return whether `relation` compares two exponentials whose exponents differ by a constant in the vector
        `subject`.

        The difference is compared with its value at the zero vector, since sums in the exponents may cancel only
        entrywise.
        """
        match relation.args, subject:
            case (Op("exp", (left,)), Op("exp", (right,))), (Sym() as variable,) if variable.is_bold:
                difference = left - right
                is_unconstrained = not is_probabilistic(difference) and not self._is_constrained(variable)
                return is_unconstrained and self.statements.prove_equality(
                    difference, substitute(difference, {variable: ZERO * variable})
                )
        return False

    def _has_constant_difference(self, sides: tuple[Expr, ...], subject: SubjectVariables) -> bool:
        left, right = (add(*(term for term in get_operands(side, "add") if not is_op(term, "const"))) for side in sides)
        return not _has_const(left - right) and self._is_independent_of_subject(
            self.assumptions.normalize_difference(left, right, self.normalizer.root_scope), subject
        )

    def _is_independent_of_subject(self, form: NormalForm, subject: SubjectVariables) -> bool:
        """Return whether `form` does not depend on `subject`. If `subject` is empty, `form` must be a constant."""
        form = self.ring.canonicalize_form(self.equality.merge_exponentials(self.ring.canonicalize_form(form)))
        if not subject or form.has_arrays:
            return (
                not form.free_variables
                and not form.has_arrays
                and all(atom.kind != "mean" for atom in form.collect_atoms())
            )
        variables = [variable for item in subject for variable in get_free_variables(item)[:1]]
        if len(variables) < len(subject) or any(map(self._is_constrained, variables)):
            return False
        return not any(
            self._may_denote_variable(atom, variable) for atom in form.collect_atoms() for variable in variables
        )

    def _is_constrained(self, variable: Expr) -> bool:
        """Return whether an equation makes other variables depend on `variable`."""
        return bool(
            self.context.find_definition(variable) or self.assumptions.dependence.list_dependent_variables(variable)
        )

    def _may_denote_variable(self, atom: Atom, variable: Expr) -> bool:
        """Return whether `atom` may be the value of `variable`, or the event that `variable` denotes."""
        symbol, role = get_symbol_and_role(atom if atom.kind != "index" else atom.args[0].atom or atom)
        if symbol is None or role.endswith("family") != (atom.kind == "index"):
            return False
        if role.startswith(RANDOM_ROLE) and not self.prover.symbol_table.is_event(variable):
            return False
        indices = tuple(symbol if arg.rational_value is None else arg.rational_value for arg in atom.args[1:])
        is_random_variable = symbol != get_base_symbol(variable) and symbol == self.independence.get_canonical_symbol(
            get_base_symbol(variable) or symbol
        )
        return is_random_variable or may_overlap(symbol[indices] if indices else symbol, variable)


def _has_const(expr: Expr) -> bool:
    return contains_op(expr, "const")
