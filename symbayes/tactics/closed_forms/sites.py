"""A sum or an integral within its enclosing term, and the kinds of step that rewrite it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from symbayes.expr import (
    ONE,
    ZERO,
    Expr,
    Op,
    Position,
    Sym,
    add,
    contains_op,
    get_free_variables,
    get_subterm,
    is_op,
    iter_subterms,
    make_op,
    mul,
    replace_subterm,
    rewrite_bottom_up,
    substitute,
)
from symbayes.expr.arithmetic import remove_redundancy
from symbayes.expr.views import as_binder, get_operand
from symbayes.proof import ComputedRule, Derivation, InvalidStepError, LocalContext, Rule
from symbayes.proof.kernel.instantiation import instantiate_pattern
from symbayes.proof.kernel.positions import replace_and_flatten_subterm
from symbayes.proof.spelling import choose_unused_symbol
from symbayes.simplify import simplify_expr
from symbayes.simplify.additions import BIG_OPERATORS, EULER_NUMBER, simplify_additions
from symbayes.simplify.cost import get_cost
from symbayes.simplify.monomial import Monomial, has_free_variable
from symbayes.simplify.polynomial import convert_to_factorial_basis, select_polynomial
from symbayes.tactics.tacticals import apply_computed_rule


def rewrite_or_reorder_expr(derivation: Derivation, expr: Expr, reason: str = "Simplify") -> Derivation:
    """Add an algebra step to `expr`, or only reorder if `expr` equals the current expression up to operand order."""
    if derivation.scope.are_ac_equal(derivation.current_expr, expr):
        return derivation.reorder_result(expr) if derivation.steps and derivation.current_expr != expr else derivation
    return derivation.apply_algebra(expr, reason)


def group_steps(
    extended_derivation: Derivation, start: Derivation, reason: str = "", expr: Expr | None = None
) -> Derivation:
    """Group the steps after `start` into one that ends at `expr`, named after the first step that is not algebra."""
    new_steps = extended_derivation.get_steps_since(start)
    main_step = next((step for step in new_steps if step.rule != "algebra"), new_steps[0])
    # An expression that exceeds the prover's limits, such as 0.999^10000, is left unsimplified.
    with suppress(InvalidStepError):
        extended_derivation = (
            extended_derivation if expr is None else rewrite_or_reorder_expr(extended_derivation, expr)
        )
    return extended_derivation.group_steps(start, reason or main_step.reason, main_step.rule, keeps_substeps=False)


def move_constants_out(expr: Expr) -> Expr:
    """Rewrite each body as one product, with a single constant in front of each sum or integral."""

    def rewrite_node(node: Expr) -> Expr:
        if isinstance(node, Op) and node.name in BIG_OPERATORS:
            variable, body, domain = node.args
            body = simplify_additions(body)
            body = body if is_op(body, "add") else Monomial.from_scalar(body).sorted_expr
            if node.name == "integral" and is_op(body, "neg"):
                return -node.with_args((variable, get_operand(body), simplify_additions(domain)))
            return node.with_args((variable, body, simplify_additions(domain)))
        return (
            Monomial.from_scalar(node).sorted_expr
            if is_op(node, "mul", "div", "neg") and contains_op(node, *BIG_OPERATORS)
            else node
        )

    return remove_redundancy(rewrite_bottom_up(expr, rewrite_node))


@dataclass(frozen=True)
class OperatorSite:
    """The sum, integral or evaluation bar at `position`, a factor of the term that `derivation` is focused on."""

    derivation: Derivation
    position: Position

    @cached_property
    def node(self) -> Op:
        node = get_subterm(self.derivation.current_expr, self.position)
        assert isinstance(node, Op)
        return node

    @property
    def variable(self) -> Expr:
        return as_binder(self.node).variable

    @property
    def body(self) -> Expr:
        return as_binder(self.node).body

    @property
    def bounds(self) -> tuple[Expr, ...]:
        return as_binder(self.node).domain.args

    @property
    def scope(self) -> LocalContext:
        return self.derivation.scope

    @cached_property
    def product(self) -> Monomial:
        return Monomial.from_scalar(simplify_additions(self.body))

    @cached_property
    def kernel(self) -> Monomial:
        """The factors of the body that contain the variable."""
        return self.product.select_dependent_factors(self.variable)

    @cached_property
    def polynomial(self) -> Monomial:
        return select_polynomial(self.kernel, self.variable)

    def make_fresh_variable(self, base_names: str) -> Sym:
        return choose_unused_symbol(base_names, self.scope, self.derivation.current_expr)

    def build_with_body(self, body: Expr) -> Expr:
        return self.node.with_args((self.variable, body, as_binder(self.node).domain))

    def multiply_by_cofactor(self, factor: Expr, replacement: Expr) -> Expr:
        """Return the term with `factor * replacement` substituted for the operator, and its constants collected."""
        constant = (
            Monomial.from_scalar(replace_and_flatten_subterm(self.derivation.current_expr, self.position, ONE))
            * Monomial.from_scalar(factor)
        ).sorted_expr
        return remove_redundancy(mul(constant, replacement))

    def rewrite_body(self, body: Expr, reason: str) -> Derivation:
        return self.derivation.apply_algebra(body, reason, (*self.position, 1))

    def apply_computed_rule(self, computed_rule: ComputedRule, reason: str = "") -> Derivation:
        extended_derivation = apply_computed_rule(self.derivation, computed_rule, self.position)
        return group_steps(
            extended_derivation, self.derivation, reason, move_constants_out(extended_derivation.current_expr)
        )

    def find_constant_factor(self, kernel: Expr) -> Expr | None:
        """Return the body divided by `kernel`, or `None` if that depends on the variable."""
        ratio = self.product / Monomial.from_scalar(kernel)
        constant = ratio.sorted_expr
        if (
            not any(map(get_free_variables, ratio.select_dependent_factors(self.variable).powers))
            and EULER_NUMBER not in ratio.select_dependent_factors(self.variable).powers
        ):
            # Powers of numbers, such as 4^k / 2^{2k}, may cancel although their bases differ. The proof kernel checks
            # the cancellation.
            constant = simplify_additions(substitute(constant, {self.variable: ZERO}))
        return None if has_free_variable(constant, self.variable) else constant

    def reduce_to_kernel(self, kernel: Expr, reason: str = "") -> OperatorSite | None:
        """Move every factor except `kernel` out of the body, or return `None` if those factors depend
        on the variable.
        """
        if (constant := self.find_constant_factor(kernel)) is None:
            return None
        expr = self.multiply_by_cofactor(constant, big_operator := self.build_with_body(kernel))
        operator_name = "sum" if self.node.name == "sum" else "integral"
        reason = reason or (f"Take what is constant out of the {operator_name}" if constant != ONE else _REGROUP_REASON)
        derivation = rewrite_or_reorder_expr(self.derivation, expr, reason)
        return OperatorSite(
            derivation,
            next(
                (position for position, node in iter_subterms(derivation.current_expr) if node == big_operator),
                self.position,
            ),
        )

    def apply_rule(self, rule: Rule, reason: str = "", **values: Expr) -> Derivation | None:
        """Reduce the body to that of `rule`, and apply `rule` with `values`. `reason` describes the reduction."""
        bindings = {
            metavariable: values.get(metavariable.base_name, self.variable) for metavariable in rule.pattern.variables
        }
        source, target = (instantiate_pattern(side, bindings, self.scope) for side in rule.pattern.sides)
        if (
            reduced_site := self.reduce_to_kernel(
                rewrite_bottom_up(simplify_additions(as_binder(source).body), _simplify_exponent), reason
            )
        ) is None:
            return None
        self.scope.require_conditions(
            *(instantiate_pattern(assumption, bindings, self.scope) for assumption in rule.pattern.side_conditions)
        )
        self.scope.require_conditions(
            *(
                make_op("ge", count, ZERO)
                for metavariable, count in bindings.items()
                if metavariable in rule.pattern.count_variables
            )
        )
        focused_derivation, is_sum = (
            reduced_site.derivation.focus_subterm(reduced_site.position),
            self.node.name == "sum",
        )
        value = rewrite_or_reorder_expr(focused_derivation, source).apply_rule(rule, bindings)
        extended_derivation = reduced_site.derivation.lift_steps(
            group_steps(
                value, focused_derivation, expr=simplify_expr(target) if is_sum else simplify_additions(target)
            ),
            reduced_site.position,
        )
        return group_steps(
            extended_derivation,
            reduced_site.derivation,
            expr=ZERO if target == ZERO else move_constants_out(extended_derivation.current_expr),
        )

    def split_terms(self, term_pairs: Iterable[tuple[Expr, Expr]], reason: str) -> Derivation:
        """Split the operator into one operator for each pair of a coefficient and a body in `term_pairs`."""
        parts = add(
            *(move_constants_out(mul(coefficient, self.build_with_body(body))) for coefficient, body in term_pairs)
        )
        constant = (self.product / self.kernel).sorted_expr
        return self.derivation.apply_algebra(self.multiply_by_cofactor(constant, parts), reason)

    def split_polynomial(self, step: int, reason: str) -> Derivation | None:
        """Split into one operator for each power, or each falling factorial, of the polynomial factor."""
        pairs, cofactor = (
            convert_to_factorial_basis(self.polynomial.sorted_expr, self.variable, step),
            self.kernel / self.polynomial,
        )
        # A higher moment reduces to lower moments, so an integral lists the lower degrees first.
        pairs = pairs[::-1] if self.node.name == "integral" else pairs
        if len(pairs) < 2:
            return None
        return self.split_terms(
            ((coefficient, (Monomial.from_scalar(base) * cofactor).sorted_expr) for coefficient, base in pairs), reason
        )


def _simplify_exponent(node: Expr) -> Expr:
    has_simple_exponent = isinstance(node, Op) and node.name == "exp" and not contains_op(node, "add", "pow")
    return (
        replace_subterm(
            node, (0,), min(get_operand(node), Monomial.from_scalar(get_operand(node)).sorted_expr, key=get_cost)
        )
        if has_simple_exponent
        else node
    )


_REGROUP_REASON = "Collect the powers"
EvaluationMethod = Callable[[OperatorSite], Derivation | None]
