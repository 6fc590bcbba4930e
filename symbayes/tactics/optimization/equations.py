"""Solve an equation in textbook steps: cancel, split sums, clear denominators, collect, and divide."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import permutations

from symbayes import prover
from symbayes.expr import ONE, ZERO, Expr, Op, count_nodes, get_rational, is_op, make_op, mul, replace_subterm, walk
from symbayes.expr.views import as_binary, as_moment, as_power, get_operand
from symbayes.proof import Derivation, InvalidStepError, get_rule
from symbayes.proof.spelling import apply_source_notation
from symbayes.simplify.monomial import Monomial
from symbayes.simplify.normalization import combine_powers, expand_terms, factor_terms, normalize_expr
from symbayes.simplify.polynomial import (
    add_monomials,
    collect_monomials,
    compute_common_denominator,
    compute_common_factor,
    split_monomials,
)
from symbayes.tactics.definitions import fold_named_constants, rewrite_with_definitions, unfold_definitions
from symbayes.tactics.differentiation.known_values import substitute_assumed_value
from symbayes.tactics.messages import is_quotable, quote_expr
from symbayes.tactics.registry import apply_linearity
from symbayes.tactics.rewriting import normalize_and_group_steps, try_rewrite_subterm

MAX_SOLVER_STEPS = 12
_INVERSE_RULE_NAMES = {
    "log": "equation-log",
    "exp": "equation-exp",
    "sqrt": "equation-sqrt",
    "sigmoid": "equation-sigmoid",
}


def solve_equation(derivation: Derivation, unknown: Expr, multipliers: Sequence[Expr] = ()) -> Derivation | None:
    """Transform the current equation to `unknown = value`, or return `None` if the solver fails.

    The Lagrange `multipliers` do not occur in the user's problem, so side conditions on them are avoided where
    possible.
    """
    derivation = unfold_definitions(derivation, get_unknown_variable(unknown))
    for _ in range(MAX_SOLVER_STEPS):
        solver = _EquationSolver(derivation, unknown, multipliers)
        if solver.left == unknown and not solver.depends_on_unknown(solver.right):
            return derivation
        try:
            extended_derivation = next(
                (result for tactic in _SOLVER_TACTICS if (result := tactic(solver)) and result is not derivation), None
            )
        except InvalidStepError:
            return None
        if extended_derivation is None:
            return None
        derivation = extended_derivation
    return None


def get_unknown_variable(unknown: Expr) -> Expr:
    """Return the variable of `unknown`, which is a variable or a power of one, such as a variance."""
    return as_power(unknown).base if is_op(unknown, "pow") else unknown


def rearrange_equation(
    derivation: Derivation, left: Expr, right: Expr, reason: str, scalings: Sequence[tuple[str, Expr]] = ()
) -> Derivation:
    """Transform the current equation to `left = right` in one step.

    `left - right` must equal the current difference of sides after applying `scalings`, pairs of a rule name and a
    factor.
    """
    start, difference_rule = derivation, get_rule("equation-difference")
    if (left, right) == derivation.current_expr.args:
        return derivation
    sides = as_binary(derivation.current_expr)
    if sides.right != ZERO:
        derivation = derivation.apply_rule(difference_rule, difference_rule.make_bindings(a=sides.left, b=sides.right))
    for rule_name, factor in scalings:
        rule, operand = get_rule(rule_name), as_binary(derivation.current_expr).left
        metavariables = {"c": factor, "a": operand} if rule_name == "equation-scale" else {"A": factor, "B": operand}
        derivation = derivation.apply_rule(rule, rule.make_bindings(**metavariables))
    derivation = derivation.apply_algebra(left if right == ZERO else left - right, reason, (0,))
    if right != ZERO:
        derivation = derivation.apply_rule(
            difference_rule,
            difference_rule.make_bindings(a=left, b=right),
            is_backward=True,
            replacement=left.equals(right),
        )
    return derivation.group_steps(start, reason, "rearrange", keeps_substeps=False)


def cancel_common_factor(derivation: Derivation, unknown: Expr) -> Derivation:
    """Divide an equation whose right side is 0 by the common factor of its terms."""
    return _EquationSolver(derivation, unknown).cancel_factor() or derivation


def move_negative_term(derivation: Derivation) -> Derivation:
    """Transform `a - b = 0` to `a = b`."""
    terms = split_monomials(as_binary(derivation.current_expr).left, derivation.scope)
    if as_binary(derivation.current_expr).right != ZERO or sorted(term.coefficient > 0 for term in terms) != [
        False,
        True,
    ]:
        return derivation
    negative_term, positive_term = sorted(terms, key=lambda term: term.coefficient)
    return rearrange_equation(
        derivation, positive_term.expr, (-negative_term).expr, f"Add {quote_expr((-negative_term).expr)} to both sides"
    )


class _EquationSolver:
    """The current equation of a derivation, with the tactics that isolate `unknown`."""

    def __init__(self, derivation: Derivation, unknown: Expr, multipliers: Sequence[Expr] = ()) -> None:
        self.derivation, self.unknown, self.multipliers, self.scope = derivation, unknown, multipliers, derivation.scope
        self.left, self.right = derivation.current_expr.args
        self.terms = [
            *split_monomials(self.left, self.scope),
            *(-term for term in split_monomials(self.right, self.scope)),
        ]

    def depends_on_unknown(self, expr: Expr) -> bool:
        return self.scope.varies_with(expr, get_unknown_variable(self.unknown))

    def expand_term(self, term: Monomial) -> list[Monomial]:
        return expand_terms(term.expr, self.scope, self.depends_on_unknown, trailing_vector=self.unknown)

    def add_terms(self, terms: Iterable[Monomial]) -> Expr:
        """Add `terms`, writing the unknown after its coefficient in each."""
        ordered_terms = (term / (unknown_power := term.select_base(self.unknown)) * unknown_power for term in terms)
        return add_monomials(ordered_terms, self.scope)

    def is_nonzero(self, expr: Expr) -> bool:
        return self.scope.entails(make_op("ne", expr, ZERO))

    def has_multiplier(self, factor: Monomial) -> bool:
        return any(self.scope.varies_with(factor.expr, multiplier) for multiplier in self.multipliers)

    def scale_sides(self, factor: Monomial, reason: str) -> Derivation:
        sides = (split_monomials(side, self.scope) for side in self.derivation.current_expr.args)
        left, right = (self.add_terms(combine_powers(term * factor, self.scope) for term in side) for side in sides)
        return rearrange_equation(self.derivation, left, right, reason, [("equation-scale", factor.expr)])

    def cancel_factor(self) -> Derivation | None:
        """Cancel a factor common to all terms, if it is nonzero or is the only cofactor of the unknown."""
        if self.right != ZERO or not self.terms:
            return None
        if self.terms[1:] and any(map(self.depends_on_unknown, compute_common_denominator(self.terms).powers)):
            return None
        common_factor = compute_common_factor(self.terms)
        numerator = common_factor.filter_factors(lambda base: common_factor.degrees[base] > 0)
        retained_factors = numerator.filter_factors(lambda base: not self.is_nonzero(base))
        if not self.terms[1:] and not self.terms[0].arrays:
            retained_factors = (
                retained_factors.filter_factors(self.depends_on_unknown)
                if retained_factors.filter_factors(self.depends_on_unknown).powers
                else numerator.filter_factors(self.depends_on_unknown)
            )
        factor = common_factor / retained_factors
        if not factor.powers and abs(factor.coefficient) == 1:
            return None
        return self.scale_sides(factor**-1, _describe_division(factor))

    def cancel_matrix(self) -> Derivation | None:
        """Cancel an invertible matrix that is the first or the last factor of every term."""
        for end_index, side in ((0, "left"), (-1, "right")):
            outer_factors = {term.arrays[end_index] if len(term.arrays) > 1 else None for term in self.terms}
            inverses = [
                term.arrays[end_index]
                for term in self.terms
                if term.arrays and _find_inverted_matrix(term.arrays[end_index]) == self.unknown
            ]
            matrix = inverses[0] if inverses else outer_factors.pop() if len(outer_factors) == 1 else None
            if matrix is None or not (
                _find_inverted_matrix(matrix) or (not self.depends_on_unknown(matrix) and self.is_invertible(matrix))
            ):
                continue
            inverse = _find_inverted_matrix(matrix) or matrix ** (-ONE)
            products = (mul(*(inverse, term.expr)[:: end_index or 1]) for term in self.terms)
            new_expr = add_monomials((Monomial.from_expr(subterm, self.scope) for subterm in products), self.scope)
            reason = f"Multiply on the {side} by {quote_expr(inverse)}"
            return rearrange_equation(self.derivation, new_expr, ZERO, reason, [(f"equation-scale-{side}", inverse)])
        return None

    def is_invertible(self, matrix: Expr) -> bool:
        return len(set(self.scope.shapes.get_shape(matrix))) == 1 and self.scope.entails(make_op("invertible", matrix))

    def split_expectations(self) -> Derivation | None:
        if not any(self.depends_on_unknown(node) for _, node, _ in self.derivation.get_subterms("expect")):
            return None
        extended_derivation = self.derivation
        for position, node, scope in reversed(extended_derivation.get_subterms("expect")):
            expanded_body = add_monomials(expand_terms(as_moment(node).body, scope, self.depends_on_unknown), scope)
            extended_derivation = try_rewrite_subterm(extended_derivation, expanded_body, "", (*position, 0))
        return normalize_and_group_steps(
            apply_linearity(extended_derivation), self.derivation, "Linearity of expectation"
        )

    def split_sums(self) -> Derivation | None:
        """Move the unknown out of each sum."""

        def has_unknown_in_sum(expr: Expr) -> bool:
            return any(is_op(node, "sum") and self.depends_on_unknown(node) for node in walk(expr))

        if not has_unknown_in_sum(self.derivation.current_expr):
            return None
        new_expr = self.add_terms(
            subterm
            for term in self.terms
            for subterm in (self.expand_term(term) if has_unknown_in_sum(term.expr) else [term])
        )
        reason = f"Split the sum, and take {quote_expr(get_unknown_variable(self.unknown))} out of it"
        return None if has_unknown_in_sum(new_expr) else rearrange_equation(self.derivation, new_expr, ZERO, reason)

    def expand_fractions(self) -> Derivation | None:
        """Expand each group that contains a fraction with the unknown in its denominator."""

        def has_unknown_in_denominator(subterm: Expr) -> bool:
            return is_op(subterm, "add") and any(
                self.depends_on_unknown(term.denominator.expr) for term in split_monomials(subterm, self.scope)
            )

        if not any(
            power > 0 and has_unknown_in_denominator(base)
            for term in self.terms
            for base, power in term.degrees.items()
        ):
            return None
        new_expr = self.add_terms(
            subterm
            for term in self.terms
            for subterm in expand_terms(term.expr, self.scope, has_unknown_in_denominator)
        )
        return rearrange_equation(self.derivation, new_expr, ZERO, "Multiply out")

    def match_denominators(self) -> Derivation | None:
        """Rewrite a denominator `1 + e^{-u}` as `1 + e^u` if another term has the latter."""
        groups = [
            base
            for base in compute_common_denominator(self.terms).powers
            if is_op(base, "add") and self.depends_on_unknown(base)
        ]
        for old_denominator, new_denominator in permutations(groups, 2):
            for exponential_term in (subterm for subterm in new_denominator.args if is_op(subterm, "exp")):
                if not is_op(get_operand(exponential_term), "neg") and prover.are_equal(
                    old_denominator * exponential_term, new_denominator, self.scope.facts
                ):
                    ratio = Monomial.from_expr(old_denominator * exponential_term / new_denominator, self.scope)
                    terms = (term * ratio if term.degrees.get(old_denominator) == -1 else term for term in self.terms)
                    reason = f"Multiply above and below the line by {quote_expr(exponential_term)}"
                    return rearrange_equation(
                        self.derivation, normalize_expr(self.add_terms(terms), self.scope), ZERO, reason
                    )
        return None

    def clear_multiplier(self) -> Derivation | None:
        """Multiply by a denominator that contains a Lagrange multiplier."""
        term = Monomial.from_expr(self.left, self.scope)
        denominator = term.denominator.filter_factors(self.depends_on_unknown)
        numerator = (term * denominator).expr
        if not self.has_multiplier(denominator) or term.arrays or not self.is_nonzero(numerator):
            return None
        fraction = try_rewrite_subterm(self.derivation, (numerator / denominator.expr).equals(self.right), "")
        extended_derivation = _apply_equation_rule(
            fraction, "equation-multiply-nonzero", b=numerator, c=denominator.expr, a=self.right
        )
        return extended_derivation.group_steps(
            self.derivation, f"Multiply by {quote_expr(denominator.expr)}", keeps_substeps=False
        )

    def clear_denominators(self) -> Derivation | None:
        denominator = compute_common_denominator(self.terms)
        dependent_terms = [term for term in self.terms if self.depends_on_unknown(term.expr)]
        is_needed = any(map(self.depends_on_unknown, denominator.powers)) or (
            len(dependent_terms) > 1 and denominator.powers and not dependent_terms[0].arrays
        )
        return self.scale_sides(denominator, f"Multiply by {quote_expr(denominator.expr)}") if is_needed else None

    def clear_exponential(self) -> Derivation | None:
        """Reduce two exponentials of the unknown to one."""
        dependent_parts = [term.filter_factors(self.depends_on_unknown) for term in self.terms]
        if (
            len(dependent_parts) != 2
            or dependent_parts[0] == dependent_parts[1]
            or not all(is_op(dependent_part.expr, "exp") for dependent_part in dependent_parts)
        ):
            return None
        rates = [split_monomials(get_operand(dependent_part.expr), self.scope) for dependent_part in dependent_parts]
        shift = [-term for term in min(rates, key=lambda rate: rate[0].coefficient)]

        def build_exponential(rate: list[Monomial]) -> Monomial:
            power = next(iter(dependent_parts[0].powers))
            return Monomial.from_expr(
                normalize_expr(replace_subterm(power, (0,), add_monomials(rate, self.scope)), self.scope), self.scope
            )

        new_expr = self.add_terms(
            term / dependent_part * build_exponential(rate + shift)
            for term, dependent_part, rate in zip(self.terms, dependent_parts, rates, strict=True)
        )
        factor = build_exponential(shift).expr
        return rearrange_equation(
            self.derivation, new_expr, ZERO, f"Multiply by {quote_expr(factor)}", [("equation-scale", factor)]
        )

    def expand_and_separate_terms(self) -> Derivation | None:
        """Expand the groups that contain the unknown, and move the terms without it to the right side."""
        if self.find_cofactors():
            return None
        collected_terms = collect_monomials(
            (subterm for term in self.terms for subterm in self.expand_term(term)), self.scope
        )
        left = self.expand_terms_if_canceling([term for term in collected_terms if self.depends_on_unknown(term.expr)])
        right = self.expand_terms_if_canceling(
            [-term for term in collected_terms if not self.depends_on_unknown(term.expr)]
        )
        if not left:
            return None
        is_negated = _has_negative_leading_term(left)
        reason = self.describe_moved_terms(left if is_negated else [-term for term in right])
        if any(term not in self.terms for term in (*left, *(-term for term in right))):
            suffix = f", and move the terms without {quote_expr(self.unknown)} to the other side"
            reason = "Multiply out" + suffix * bool(right)
        new_left, new_right = (self.add_terms(-term if is_negated else term for term in side) for side in (left, right))
        return rearrange_equation(self.derivation, new_left, new_right, reason, [("equation-scale", -ONE)] * is_negated)

    def describe_moved_terms(self, moved_terms: list[Monomial]) -> str:
        if len(moved_terms) != 1 or self.right != ZERO or not is_quotable(moved_terms[0].expr):
            return f"Gather the terms in {quote_expr(self.unknown)} on one side"
        if moved_terms[0].coefficient < 0:
            return f"Add {quote_expr(self.add_terms([-moved_terms[0]]))} to both sides"
        return f"Subtract {quote_expr(self.add_terms(moved_terms))} from both sides"

    def expand_terms_if_canceling(self, terms: list[Monomial]) -> list[Monomial]:
        """Return `terms` fully expanded if some of the expanded terms cancel, and otherwise `terms` unchanged."""
        expanded_terms = [subterm for term in terms for subterm in expand_terms(term.expr, self.scope, lambda _: True)]
        collected_terms = collect_monomials(expanded_terms, self.scope)
        return collected_terms if len(collected_terms) < len(expanded_terms) else terms

    def find_cofactors(self) -> tuple[Monomial, tuple[Expr, ...]] | None:
        """Return the factors before and after the unknown on the left side, or `None` unless the unknown occurs in
        exactly one factor.
        """
        term = Monomial.from_expr(self.left, self.scope)
        dependent_part = term.filter_factors(self.depends_on_unknown)
        array_positions = [
            array_index for array_index, array in enumerate(term.arrays) if self.depends_on_unknown(array)
        ]
        if self.depends_on_unknown(self.right) or len(dependent_part.powers) + len(array_positions) != 1:
            return None
        if not array_positions:
            return None if is_op(dependent_part.expr, "add", "mul") or term.arrays else (term / dependent_part, ())
        left_factors, (array, *right_factors) = term.arrays[: array_positions[0]], term.arrays[array_positions[0] :]
        return (replace(term, arrays=left_factors), tuple(right_factors)) if array == self.unknown else None

    def collect_unknown_terms(self) -> Derivation | None:
        terms = split_monomials(self.left, self.scope)
        if len(terms) < 2 or self.depends_on_unknown(self.right):
            return None
        if all(is_op(term.filter_factors(self.depends_on_unknown).expr, "log") for term in terms):
            return self.combine_logarithms(terms)
        dependent_part = terms[0].filter_factors(self.depends_on_unknown)
        if any(term.filter_factors(self.depends_on_unknown) != dependent_part for term in terms):
            return self.select_positive_root(terms)
        if dependent_part.powers:
            coefficient_sum = add_monomials(
                self.expand_terms_if_canceling([term / dependent_part for term in terms]), self.scope
            )
            new_expr = mul(coefficient_sum, dependent_part.expr)
        elif all(term.arrays[-1:] == (self.unknown,) for term in terms):
            new_expr = mul(
                self.build_matrix_coefficient([replace(term, arrays=term.arrays[:-1]) for term in terms]), self.unknown
            )
        elif all(term.arrays[:1] == (self.unknown,) for term in terms):
            new_expr = mul(
                self.unknown, self.build_matrix_coefficient([replace(term, arrays=term.arrays[1:]) for term in terms])
            )
        else:
            return None
        return try_rewrite_subterm(
            self.derivation, new_expr.equals(self.right), f"Collect the terms in {quote_expr(self.unknown)}"
        )

    def build_matrix_coefficient(self, terms: list[Monomial]) -> Expr:
        identity = (
            (apply_source_notation(make_op("identity"), self.scope),) if any(term.arrays for term in terms) else ()
        )
        return add_monomials((replace(term, arrays=term.arrays or identity) for term in terms), self.scope)

    def combine_logarithms(self, terms: list[Monomial]) -> Derivation | None:
        logs = [term.filter_factors(self.depends_on_unknown).expr for term in terms]
        weights = [term / term.filter_factors(self.depends_on_unknown) for term in terms]
        if len(terms) != 2 or weights[0] != -weights[1] or not isinstance(logs[0], Op):
            return None
        new_expr = weights[0] * Monomial.from_expr(
            logs[0].with_args((get_operand(logs[0]) / get_operand(logs[1]),)), self.scope
        )
        return try_rewrite_subterm(self.derivation, new_expr.expr.equals(self.right), "Join the logarithms")

    def select_positive_root(self, terms: list[Monomial]) -> Derivation | None:
        """Solve a quadratic equation whose negative root the assumptions exclude."""
        terms_by_power = [
            [term for term in terms if term.filter_factors(self.depends_on_unknown).expr == power]
            for power in (self.unknown**2, self.unknown)
        ]
        if not all(terms_by_power) or sum(map(len, terms_by_power)) < len(terms):
            return None
        a, b = (
            add_monomials((term / term.filter_factors(self.depends_on_unknown) for term in power_terms), self.scope)
            for power_terms in terms_by_power
        )
        collected_derivation = try_rewrite_subterm(
            self.derivation, (a * self.unknown**2 + b * self.unknown).equals(self.right), ""
        )
        extended_derivation = _apply_equation_rule(
            collected_derivation, "equation-quadratic", x=self.unknown, a=a, b=b, c=self.right
        )
        return extended_derivation.group_steps(
            self.derivation, extended_derivation.steps[-1].reason, keeps_substeps=False
        )

    def divide_by_coefficient(self) -> Derivation | None:
        if (cofactors := self.find_cofactors()) is None or (scalar := replace(cofactors[0], arrays=())) == Monomial():
            return None
        dependent_factor = (Monomial.from_expr(self.left, self.scope) / scalar).expr
        terms = split_monomials(self.right, self.scope)
        single_fraction = (Monomial.from_expr(factor_terms(terms, self.scope), self.scope) / scalar).expr
        termwise_quotient = add_monomials((term / scalar for term in terms), self.scope)
        value = normalize_expr(min(single_fraction, termwise_quotient, key=count_nodes), self.scope)
        is_implied = (
            self.has_multiplier(scalar) and self.scope.is_scalar(dependent_factor) and self.is_nonzero(self.right)
        )
        rule_name = "equation-divide-nonzero" if is_implied else "equation-divide"
        extended_derivation = _apply_equation_rule(
            self.derivation, rule_name, dependent_factor.equals(value), c=scalar.expr, a=dependent_factor, b=self.right
        )
        return extended_derivation.group_steps(self.derivation, _describe_division(scalar), keeps_substeps=False)

    def multiply_by_inverse(self) -> Derivation | None:
        if (cofactors := self.find_cofactors()) is None or not (cofactors[0].arrays or cofactors[1]):
            return None
        left_factors, right_factors = cofactors[0].arrays, cofactors[1]
        side, matrix, dependent_factor = (
            ("left", mul(*left_factors), mul(self.unknown, *right_factors))
            if left_factors
            else ("right", mul(*right_factors), self.unknown)
        )
        if len(set(self.scope.shapes.get_shape(matrix))) > 1:
            return None
        reason = f"Multiply by the inverse of {quote_expr(matrix)}"
        if self.scope.entails(make_op("succ", matrix, ZERO)):
            reason = f"{quote_expr(matrix)} is positive definite, so it is invertible and the solution is unique"
        extended_derivation = _apply_equation_rule(
            self.derivation, f"equation-{side}-inverse", A=matrix, X=dependent_factor, B=self.right
        )
        return extended_derivation.group_steps(self.derivation, reason, keeps_substeps=False)

    def invert_function(self) -> Derivation | None:
        """Apply the inverse of the function that encloses the unknown."""
        if self.find_cofactors() is None or not isinstance(self.left, Op) or self.left == self.unknown:
            return None
        op_name, (argument, *remaining_operands) = self.left.name, self.left.args
        if op_name in _INVERSE_RULE_NAMES:
            return _apply_equation_rule(self.derivation, _INVERSE_RULE_NAMES[op_name], x=argument, a=self.right)
        if op_name != "pow" or self.depends_on_unknown(remaining_operands[0]):
            return None
        if get_rational(remaining_operands[0]) == 2:
            return _apply_equation_rule(self.derivation, "equation-root", x=argument, a=self.right)
        return _apply_equation_rule(
            self.derivation, "equation-power", x=argument, c=remaining_operands[0], a=self.right
        )

    def substitute_values(self) -> Derivation:
        return substitute_assumed_value(self.derivation)

    def fold_definitions(self) -> Derivation | None:
        new_expr = fold_named_constants(self.derivation, get_unknown_variable(self.unknown))
        if new_expr == self.derivation.current_expr:
            return None
        return rewrite_with_definitions(
            self.derivation,
            Op("eq", tuple(self.add_terms(split_monomials(side, self.scope)) for side in new_expr.args)),
        )


def _apply_equation_rule(
    derivation: Derivation, rule_name: str, result: Expr | None = None, **metavariables: Expr
) -> Derivation:
    """Apply the rule `rule_name` to the current equation. Rewrite the new equation as `result`, or normalize it if
    `result` is `None`.
    """
    rule = get_rule(rule_name)
    extended_derivation = derivation.apply_rule(rule, rule.make_bindings(**metavariables))
    return try_rewrite_subterm(
        extended_derivation, result or normalize_expr(extended_derivation.current_expr, derivation.scope), ""
    ).group_steps(derivation, rule.reason, keeps_substeps=False)


def _has_negative_leading_term(terms: Sequence[Monomial]) -> bool:
    """Return whether the leading term of `terms` is negative. A term with exactly one sum or mean is the leading term,
    since a sum of squares dominates.
    """

    def count_sums(term: Monomial) -> int:
        factors = {**term.degrees, **dict.fromkeys(term.arrays, Fraction(1))}
        return sum(int(power) for base, power in factors.items() if is_op(base, "sum", "expect"))

    leading = min(terms, key=lambda term: abs(count_sums(term) - 1))
    return leading.coefficient < 0 and (
        len(leading.powers) + len(leading.arrays) > 1 or all(term.coefficient < 0 for term in terms)
    )


def _describe_division(factor: Monomial) -> str:
    if factor == -Monomial():
        return "Change the signs"
    is_divisor_simpler = (factor**-1).denominator.powers or factor.denominator == Monomial()
    return (
        f"Divide by {quote_expr(factor.expr)}" if is_divisor_simpler else f"Multiply by {quote_expr((factor**-1).expr)}"
    )


def _find_inverted_matrix(matrix: Expr) -> Expr | None:
    """Return `A` if `matrix` is `A^{-1}`, and otherwise `None`."""
    return as_power(matrix).base if is_op(matrix, "pow") and get_rational(as_power(matrix).exponent) == -1 else None


_SOLVER_TACTICS = (
    _EquationSolver.cancel_factor,
    _EquationSolver.substitute_values,
    _EquationSolver.fold_definitions,
    _EquationSolver.cancel_matrix,
    _EquationSolver.split_expectations,
    _EquationSolver.split_sums,
    _EquationSolver.expand_fractions,
    _EquationSolver.match_denominators,
    _EquationSolver.clear_multiplier,
    _EquationSolver.clear_denominators,
    _EquationSolver.clear_exponential,
    _EquationSolver.divide_by_coefficient,
    _EquationSolver.multiply_by_inverse,
    _EquationSolver.invert_function,
    _EquationSolver.expand_and_separate_terms,
    _EquationSolver.collect_unknown_terms,
)
"""The solver tactics, tried in this order after every step."""
