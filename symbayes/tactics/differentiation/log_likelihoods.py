"""Rewrite a log-likelihood as a sum that is easy to differentiate."""

from fractions import Fraction

from symbayes.expr import ONE, Expr, Op, Position, contains_op, get_subterm, is_op, is_rewritable, is_variable, walk
from symbayes.expr.arithmetic import remove_redundancy
from symbayes.expr.views import get_operand
from symbayes.proof import Derivation, LocalContext
from symbayes.proof.rules.densities import DENSITY_RULE
from symbayes.simplify.monomial import Monomial
from symbayes.simplify.normalization import normalize_expr
from symbayes.simplify.polynomial import add_monomials, split_monomials
from symbayes.tactics.rewriting import try_rewrite_subterm
from symbayes.tactics.tacticals import apply_tactic_to_subterms


def unfold_densities(derivation: Derivation, position: Position, variable: Expr) -> Derivation:
    """Unfold each named density that is under a logarithm at `position` and depends on `variable`."""
    logs = (
        node
        for node in walk(get_subterm(derivation.current_expr, position))
        if is_op(node, "log") and is_op(get_operand(node), "pdf")
    )
    dependent_logs = [node for node in logs if derivation.scope.varies_with(node, variable)]
    extended_derivation = apply_tactic_to_subterms(
        derivation, dependent_logs, lambda derivation, position: derivation.try_apply_rule(DENSITY_RULE, (*position, 0))
    )
    if extended_derivation is derivation:
        return derivation
    # The exponent of a multivariate normal contains unsimplified subterms such as `(c I)^{-1}` and `w - 0`.
    for exponential_position, exponential, scope in extended_derivation.get_subterms("exp"):
        if not all(map(scope.is_scalar, filter(is_variable, walk(exponential)))):
            extended_derivation = try_rewrite_subterm(
                extended_derivation, normalize_expr(get_operand(exponential), scope), "", (*exponential_position, 0)
            )
    return extended_derivation.reorder_result(remove_redundancy(extended_derivation.current_expr)).group_steps(
        derivation, DENSITY_RULE.reason, keeps_substeps=False
    )


def split_logarithms(derivation: Derivation, position: Position, variable: Expr) -> Derivation:
    """Split the logarithms of products at `position`: indexed products if there are any, and otherwise all products."""
    for splits_all_factors, reason in (
        (False, "The logarithm of a product is a sum of logarithms"),
        (True, "Take the logarithm of each factor, and bring exponents down"),
    ):
        new_expr = _LogarithmSplitter(variable, splits_all_factors=splits_all_factors).split_logarithms_recursively(
            get_subterm(derivation.current_expr, position),
            derivation.scope.enter_subterm(derivation.current_expr, position),
        )
        if (extended_derivation := try_rewrite_subterm(derivation, new_expr, reason, position)) is not derivation:
            return extended_derivation
    return derivation


def is_multiplicative(expr: Expr, variable: Expr, scope: LocalContext) -> bool:
    """Return whether `expr` is a product of indexed factors, exponentials or powers, which a logarithm simplifies."""
    powers = Monomial.from_expr(expr, scope).filter_factors(lambda base: scope.varies_with(base, variable)).degrees
    has_powers = len(powers) > 1 and max(powers.values()) > 1
    return has_powers or any(is_op(base, "prod", "exp", "pdf", "pow") for base in powers)


class _LogarithmSplitter:
    """A splitter of the logarithms of products that depend on `variable`. Unless `splits_all_factors`, it splits only
    indexed products.
    """

    def __init__(self, variable: Expr, *, splits_all_factors: bool) -> None:
        self.variable, self.splits_all_factors = variable, splits_all_factors

    def split_logarithms_recursively(self, expr: Expr, scope: LocalContext) -> Expr:
        if not isinstance(expr, Op) or not contains_op(expr, "log"):
            return expr
        if is_op(expr, "log") and self.should_split_logarithm(get_operand(expr), scope):
            return add_monomials(self.split_product(expr, get_operand(expr), scope), scope)
        split_operands = (
            self.split_logarithms_recursively(argument, scope.enter_operand(expr, operand_index))
            if is_rewritable(expr, operand_index)
            else argument
            for operand_index, argument in enumerate(expr.args)
        )
        new_expr = expr.with_args(tuple(split_operands))
        if new_expr == expr or not is_op(new_expr, "add", "mul", "neg"):
            return new_expr
        return add_monomials(split_monomials(new_expr, scope), scope)

    def should_split_logarithm(self, argument: Expr, scope: LocalContext) -> bool:
        powers = Monomial.from_expr(argument, scope).degrees
        dependent_bases = [base for base in powers if scope.varies_with(base, self.variable)]
        if not self.splits_all_factors:
            return any(is_op(base, "prod") for base in dependent_bases)
        is_reciprocal = any(powers[base] < 0 for base in dependent_bases)
        return len(dependent_bases) > 1 or is_reciprocal or is_multiplicative(argument, self.variable, scope)

    def split_product(self, log: Op, argument: Expr, scope: LocalContext) -> list[Monomial]:
        """Return the terms of `log(argument)`. Constant factors yield one term for the numerator and one for the
        denominator.
        """
        term = Monomial.from_expr(argument, scope)
        dependent_part = term.filter_factors(
            lambda base: is_op(base, "exp", "sqrt") or scope.varies_with(base, self.variable)
        )
        constant = term / dependent_part
        log_terms = [
            Monomial(power) * subterm
            for base, power in dependent_part.degrees.items()
            for subterm in self.split_factor(log, base, scope)
        ]
        for sign, side in ((1, constant * constant.denominator), (-1, constant.denominator)):
            if side != Monomial():
                log_terms.append(Monomial(Fraction(sign), {log.with_args((side.expr,)): ONE}))
        return log_terms

    def split_factor(self, log: Op, base: Expr, scope: LocalContext) -> list[Monomial]:
        match base:
            case Op("prod", (index, factor, *domain_args)):
                return [Monomial.from_expr(Op("sum", (index, log.with_args((factor,)), *domain_args)), scope)]
            case Op("exp", (exponent,)) if self.splits_all_factors:
                return split_monomials(exponent, scope)
            case Op("sqrt", (argument,)) if self.splits_all_factors:
                return [Monomial(Fraction(1, 2), {log.with_args((argument,)): ONE})]
            case Op("pow", (argument, exponent)) if self.splits_all_factors:
                return [
                    Monomial.from_expr(
                        exponent * self.split_logarithms_recursively(log.with_args((argument,)), scope), scope
                    )
                ]
        return [Monomial.from_expr(log.with_args((base,)), scope)]
