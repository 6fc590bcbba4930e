"""Derive the stationarity equations from the claim that a point is an optimum, and justify the step."""

from collections.abc import Mapping

from symbayes.expr import (
    ONE,
    ZERO,
    Expr,
    Op,
    SymbayesError,
    get_free_variables,
    is_op,
    is_variable,
    make_entry,
    make_op,
    walk,
)
from symbayes.expr.views import as_binary, as_binder, as_derivative
from symbayes.proof import BodyBinding, Derivation, InvalidStepError, Step, StepKind, get_rule
from symbayes.proof.conditions.convexity import compute_curvature, iter_domain_constraints
from symbayes.proof.rules.optimality import (
    CONVEX_OPTIMUM_RULE,
    CURVATURE_BY_OPTIMUM_OP,
    INTERIOR_OPTIMUM_RULE,
    get_constraints,
    get_multipliers,
    make_entrywise_rule,
)
from symbayes.simplify.layout import has_derivative
from symbayes.simplify.normalization import expand_terms
from symbayes.simplify.polynomial import add_monomials, compute_common_denominator, compute_common_factor
from symbayes.tactics.differentiation.derivatives import differentiate_expr
from symbayes.tactics.differentiation.rule_selection import apply_derivative_rule
from symbayes.tactics.messages import format_list, is_quotable, quote_expr
from symbayes.tactics.optimization.systems import rename_sum_indices
from symbayes.tactics.registry import apply_linearity
from symbayes.tactics.rewriting import list_equations, try_rewrite_subterm

_SECOND_ORDER_CONDITIONS = {
    ("minimum", "second derivative"): {"gt": "positive", "ge": "never negative"},
    ("maximum", "second derivative"): {"lt": "negative", "le": "never positive"},
    ("minimum", "Hessian"): {"succ": "positive definite", "succeq": "positive semidefinite"},
    ("maximum", "Hessian"): {"prec": "negative definite", "preceq": "negative semidefinite"},
}
"""The relations to 0 that establish each kind of optimum, the strict one first."""
_CURVATURE_NAMES = {"minimum": "convex", "maximum": "concave"}


def derive_stationarity_equations(derivation: Derivation, indices: Mapping[Expr, Expr]) -> Derivation:
    """Derive the stationarity equations and evaluate their derivatives. Vectors in `indices` are treated entrywise."""
    optimum = as_binary(derivation.current_expr).right
    variable = as_binder(optimum).variable
    if (
        is_variable(variable)
        and derivation.scope.shapes.get_shape(variable)[1] == ONE
        and not (indices or get_constraints(optimum))
    ):
        return _SingleVariableProblem(derivation).derive_stationarity_equations()
    extended_derivation = zero_equations = _equate_derivatives_to_zero(derivation, indices)
    for position, _ in list_equations(zero_equations):
        extended_derivation = extended_derivation.lift_steps(
            _differentiate_objective(extended_derivation.focus_subterm((*position, 0))), (*position, 0)
        )
    return _group_differentiation(extended_derivation, zero_equations)


def _get_optimum(derivation: Derivation) -> Op:
    """Return the last `argmin` or `argmax` node of `derivation`."""
    exprs = (derivation.start, *(step.expr for step in derivation.steps))
    return [
        node for expr in exprs for node in expr.args if isinstance(node, Op) and node.name in CURVATURE_BY_OPTIMUM_OP
    ][-1]


def get_extremum_kind(derivation: Derivation) -> str:
    """Return "minimum" or "maximum", according to the last optimum in `derivation`."""
    return "minimum" if _get_optimum(derivation).name == "argmin" else "maximum"


def _equate_derivatives_to_zero(derivation: Derivation, indices: Mapping[Expr, Expr]) -> Derivation:
    """Equate the derivatives to zero: as an equivalence if the objective is convex, else as a necessary condition."""
    convex_derivation, action_text = (
        derivation.try_apply_rule(CONVEX_OPTIMUM_RULE, ()),
        _describe_stationarity(derivation, indices),
    )
    extended_derivation = convex_derivation or _apply_necessary_condition(derivation)
    for position, equation in list_equations(extended_derivation):
        if is_op(as_binary(equation).left, "deriv") and (
            index := indices.get(as_derivative(as_binary(equation).left).variable)
        ):
            extended_derivation = (
                extended_derivation.try_apply_rule(make_entrywise_rule(index), position) or extended_derivation
            )
    if indices:
        extended_derivation = extended_derivation.reorder_result(
            rename_sum_indices(extended_derivation.current_expr, derivation)
        )
    extremum_kind = get_extremum_kind(derivation)
    justification = (
        f", which finds the {extremum_kind} because the objective is {_CURVATURE_NAMES[extremum_kind]}"
        if convex_derivation
        else f", as must hold at a {extremum_kind}"
    )
    return extended_derivation.group_steps(derivation, action_text + justification, keeps_substeps=False)


def _apply_necessary_condition(derivation: Derivation) -> Derivation:
    optimum, extremum_kind = _get_optimum(derivation), get_extremum_kind(derivation)
    variable, objective, *_ = optimum.args
    if (
        not get_constraints(optimum)
        and compute_curvature(objective, variable, derivation.scope) is CURVATURE_BY_OPTIMUM_OP[optimum.name].negated
    ):
        curvature_name = next(word for other_kind, word in _CURVATURE_NAMES.items() if other_kind != extremum_kind)
        raise SymbayesError(
            f"{objective} is {curvature_name} in {variable}, so there is no {extremum_kind} inside the domain"
        )
    if extended_derivation := derivation.try_apply_rule(INTERIOR_OPTIMUM_RULE, ()):
        return extended_derivation.add_note(
            f"If a {extremum_kind} exists inside the domain, it satisfies the last line."
        )
    failure_causes = [
        "the objective is not known to be smooth",
        "the assumptions do not restrict the variable to an open set",
    ]
    failure_causes += ["a constraint is neither linear nor a quadratic form set to a positive constant"] * bool(
        get_constraints(optimum)
    )
    raise SymbayesError(
        f"the {extremum_kind} of {objective} need not be a stationary point: {', or '.join(failure_causes)}"
    )


def _describe_stationarity(derivation: Derivation, indices: Mapping[Expr, Expr]) -> str:
    optimum = _get_optimum(derivation)
    variable, constraints = as_binder(optimum).variable, get_constraints(optimum)
    if constraints:
        weights = format_list(map(quote_expr, get_multipliers(optimum, derivation.scope)))
        return (
            f"Set the derivatives of the Lagrangian to zero, with {weights} as multiplier{'s' * bool(constraints[1:])}"
        )
    if indices:
        entries = format_list(quote_expr(make_entry(*pair)) for pair in indices.items())
        return f"Set the derivative by each {entries} to zero"
    if is_op(variable, "tuple"):
        return "Set each derivative to zero"
    if derivation.scope.is_scalar(variable):
        return "Set the derivative to zero"
    is_symmetric = derivation.scope.shapes.get_shape(variable)[1] != ONE and derivation.scope.entails(
        make_op("symmetric", variable)
    )
    return f"Set {'the symmetric part of ' * is_symmetric}the gradient to zero"


def _differentiate_objective(derivation: Derivation) -> Derivation:
    derivation = differentiate_expr(derivation, is_final=False)
    if unevaluated_derivatives := [node for node in walk(derivation.current_expr) if is_op(node, "deriv")]:
        raise SymbayesError(
            f"no differentiation rule applies to {unevaluated_derivatives[-1]}: the objective may not be smooth"
        )
    return derivation


def _group_differentiation(derivation: Derivation, start: Derivation) -> Derivation:
    """Group the steps after `start` into one, whose reason quotes the derivatives of defined variables."""
    steps: tuple[Step, ...] = derivation.get_steps_since(start)
    facts = [quote_expr(step.quoted_claim) for step in steps if step.quoted_claim is not None]
    uses_chain_rule = any(step.kind is StepKind.CHAIN_RULE for step in steps)
    reason = (
        "Differentiate" + " by the chain rule" * uses_chain_rule + (f", with {format_list(facts)}" if facts else "")
    )
    return derivation.group_steps(start, reason, "differentiate")


class _SingleVariableProblem:
    """An unconstrained problem in one scalar or vector, where the second derivative may classify the optimum."""

    def __init__(self, derivation: Derivation) -> None:
        self.derivation, self.extremum_kind = derivation, get_extremum_kind(derivation)
        self.variable, self.objective, _ = _get_optimum(derivation).args
        self.is_scalar = derivation.scope.is_scalar(self.variable)
        self.first_label, self.second_label = (
            ("derivative", "second derivative") if self.is_scalar else ("gradient", "Hessian")
        )
        self.first_derivative = self.build_derivative(self.objective)
        # Steps that are valid under the second derivative are also valid outside it, so the first and the second
        # derivative share the steps of `gradient`.
        self.gradient = _differentiate_objective(
            Derivation(self.build_derivative(self.first_derivative), derivation.scope).focus_subterm((0,))
        )

    def build_derivative(self, body: Expr) -> Expr:
        is_only_variable = get_free_variables(self.objective) == [self.variable]
        return make_op(
            "deriv",
            body,
            self.variable,
            spelling="nabla" if not self.is_scalar else "d" if is_only_variable else "partial",
        )

    def derive_stationarity_equations(self) -> Derivation:
        if not self.derivation.scope.varies_with(self.gradient.current_expr, self.variable):
            raise SymbayesError(
                f"the objective is linear in {self.variable}, so no single point is its {self.extremum_kind}"
            )
        second_derivation = self.derive_second_derivative()
        zero_equations = (
            self.try_curvature_test(second_derivation)
            or self.try_sign_change_test()
            or self.apply_convexity_rules(second_derivation.current_expr)
        )
        zero_equations = zero_equations.reorder_result(self.first_derivative.equals(ZERO))
        return _group_differentiation(zero_equations.lift_steps(self.gradient, (0,)), zero_equations)

    def derive_second_derivative(self) -> Derivation:
        start = (
            self.build_derivative(self.first_derivative)
            if self.is_scalar
            else make_op("hessian", self.objective, self.variable)
        )
        lemma = second_derivation = Derivation(start, self.derivation.scope, title=f"The {self.second_label}")
        if not self.is_scalar:
            second_derivation = apply_derivative_rule(
                second_derivation, "hessian", (), self.variable, {"f": self.objective}
            )
        reason = "Put in the first derivative" if self.is_scalar else "The Hessian is the Jacobian of the gradient"
        second_derivation = second_derivation.lift_steps(self.gradient, (0,)).group_steps(
            lemma, reason, keeps_substeps=False
        )
        second_derivation = differentiate_expr(second_derivation, is_final=False)
        return apply_linearity(second_derivation) if second_derivation.get_subterms("expect") else second_derivation

    def try_curvature_test(self, second_derivation: Derivation) -> Derivation | None:
        for sign, sign_text in _SECOND_ORDER_CONDITIONS[self.extremum_kind, self.second_label].items():
            if self.derivation.scope.entails(make_op(sign, second_derivation.current_expr, ZERO)):
                value_text = (
                    f"{quote_expr(second_derivation.current_expr)} "
                    if is_quotable(second_derivation.current_expr)
                    else ""
                )
                justification = f"the {self.second_label} {value_text}is {sign_text}"
                return self.try_rule(
                    "second-derivative" if self.is_scalar else "hessian", justification, second_derivation
                )
        return None

    def try_sign_change_test(self) -> Derivation | None:
        """Try to prove the optimum from the fact that a positive multiple of a monotone function changes sign at most
        once.
        """
        scope = self.derivation.scope
        if not self.is_scalar:
            return None
        terms = expand_terms(self.gradient.current_expr, scope, lambda subterm: is_op(subterm, "sum"))
        denominator = compute_common_denominator(terms)
        factor = (denominator / compute_common_factor([term * denominator for term in terms])).filter_factors(
            lambda base: scope.varies_with(base, self.variable) and scope.entails(make_op("gt", base, ZERO))
        )
        if not factor.powers:
            return None
        title = (
            f"The derivative times {quote_expr(factor.expr)} {'rises' if self.extremum_kind == 'minimum' else 'falls'}"
        )
        lemma = Derivation(self.build_derivative(Op("mul", (factor.expr, self.first_derivative))), scope, title=title)
        scaled_derivation = try_rewrite_subterm(
            lemma.lift_steps(self.gradient, (0, 1)), add_monomials((term * factor for term in terms), scope), "", (0,)
        )
        scaled_derivation = differentiate_expr(
            scaled_derivation.group_steps(lemma, "Put in the derivative, and multiply out", keeps_substeps=False)
        )
        direction_text = "from negative to positive" if self.extremum_kind == "minimum" else "from positive to negative"
        return self.try_rule(
            "sign-change",
            f"it can change sign only {direction_text}",
            scaled_derivation,
            g=BodyBinding((self.variable,), factor.expr),
        )

    def apply_convexity_rules(self, second_derivative: Expr) -> Derivation:
        """Apply the convexity rules. If they fail and `second_derivative` is constant, add a note with the sign that
        would prove an optimum.
        """
        extended_derivation, scope = _equate_derivatives_to_zero(self.derivation, {}), self.derivation.scope
        is_conclusive = extended_derivation.relation != "implies" or has_derivative(second_derivative)
        if (
            is_conclusive
            or scope.varies_with(second_derivative, self.variable)
            or any(iter_domain_constraints(self.variable, scope))
        ):
            return extended_derivation
        opposite_signs = next(
            signs
            for key, signs in _SECOND_ORDER_CONDITIONS.items()
            if key[0] != self.extremum_kind and key[1] == self.second_label
        )
        relation, description = next(iter(opposite_signs.items()))
        if scope.entails(make_op(relation, second_derivative, ZERO)):
            raise SymbayesError(
                f"there is no {self.extremum_kind}: the {self.second_label} {second_derivative} is {description}"
            )
        sign_text = next(iter(_SECOND_ORDER_CONDITIONS[self.extremum_kind, self.second_label].values()))
        return extended_derivation.add_note(
            f"It does exist if the {self.second_label} {quote_expr(second_derivative)} is {sign_text}."
        )

    def try_rule(
        self, rule_suffix: str, justification: str, lemma: Derivation, **metavariables: BodyBinding
    ) -> Derivation | None:
        rule = get_rule(f"{self.extremum_kind[:3]}-{rule_suffix}")
        bindings = rule.make_bindings(x=self.variable, f=BodyBinding((self.variable,), self.objective), **metavariables)
        try:
            extended_derivation = self.derivation.apply_rule(rule, bindings, lemmas=[lemma])
        except InvalidStepError:
            return None
        return extended_derivation.group_steps(
            self.derivation,
            f"Set the {self.first_label} to zero, which finds the {self.extremum_kind} because {justification}",
            keeps_substeps=False,
        )
