"""Replace a density with its assumed distribution, and a parametric density with its formula."""

from symbayes.analysis import iter_statements
from symbayes.analysis.assumptions import Equation
from symbayes.distributions import find_distribution
from symbayes.expr import (
    DISTRIBUTION_OPS,
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_free_variables,
    is_op,
    make_op,
    substitute,
)
from symbayes.proof.conditions.distributions import iter_assumed_distributions
from symbayes.proof.kernel.ac_equality import DEFAULT_MEASURES
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import ComputedRule


def _expand_density(expr: Expr, scope: LocalContext) -> Expr | None:
    if not is_op(expr, "pdf"):
        return None
    point, distribution_expr = expr.args
    if (parametric := find_distribution(distribution_expr, scope.shapes)) is None:
        return None
    formula = parametric.density(point)
    holds_everywhere = formula == parametric.extended_density(point)
    return formula if holds_everywhere or all(map(scope.entails, parametric.get_support_conditions(point))) else None


def _substitute_distribution(expr: Expr, scope: LocalContext) -> Expr | None:
    match expr:
        case Op("prob", (measure, Op(_, (point,)), conditions)) if measure in DEFAULT_MEASURES:
            conditioning_variables = set(conditions.args)
        case _:
            return None
    for distribution, parents in iter_assumed_distributions(point, scope):
        # A distribution with a random parameter is conditional, even if it is written without a bar.
        required_variables, allowed_variables = (
            scope.get_random_variables(distribution),
            get_free_variables(distribution),
        )
        if is_op(distribution, *DISTRIBUTION_OPS) and {*parents, *required_variables} <= conditioning_variables <= {
            *parents,
            *allowed_variables,
        }:
            return make_op("pdf", point, distribution)
    for equation in scope.context.select_assumptions(Equation):
        match equation.statement:
            # A formula for p(x) holds for every argument, so for the data point x_i too.
            case Op("eq", (Op("prob", (_, Op(_, (Sym() as argument,)), _)), _)) if argument == get_base_symbol(point):
                density, formula, *support = (
                    substitute(tree, {argument: point})
                    for tree in (equation.left, equation.right, *equation.quantifier)
                )
                constraints = (constraint for restriction in support for constraint in iter_statements(restriction))
                if scope.are_ac_equal(density, expr) and all(map(scope.entails, constraints)):
                    return formula
    return None


ASSUMED_DISTRIBUTION_RULE = ComputedRule(
    "stated-law",
    _substitute_distribution,
    "Put in the law that is given",
    ((r"p(x) = \mathrm{Poisson}(x \mid \lambda)", r"x \sim \mathrm{Poisson}(\lambda)"),),
)
DENSITY_RULE = ComputedRule(
    "density",
    _expand_density,
    "Write out the density",
    (
        (r"\mathcal{N}(x \mid \mu, v) = \frac{1}{\sqrt{2 \pi v}} \exp\left(-\frac{(x - \mu)^2}{2 v}\right)", "v > 0"),
        (r"\mathrm{Exp}(x \mid \lambda) = \lambda e^{-\lambda x}", r"\lambda > 0", "x > 0"),
    ),
)

RULES = (DENSITY_RULE, ASSUMED_DISTRIBUTION_RULE)
