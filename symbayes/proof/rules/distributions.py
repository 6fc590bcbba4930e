"""Expand means, probabilities and entropies with the pmf or pdf of a variable."""

from symbayes import prover
from symbayes.analysis import Context
from symbayes.analysis.assumptions import Equation
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    NEGATED_RELATIONS,
    ONE,
    ZERO,
    Expr,
    Op,
    Sym,
    get_bound_variables,
    get_free_variables,
    get_rational,
    is_op,
    is_variable,
    make_conjunction,
    make_op,
    mul,
    substitute,
)
from symbayes.expr.views import as_density, as_moment, as_probability
from symbayes.proof.conditions.distributions import (
    ScalarDistribution,
    find_parametric_distribution,
    find_scalar_distribution,
    iter_assumed_distributions,
    restrict_support,
)
from symbayes.proof.conditions.ranges import parse_bounds
from symbayes.proof.kernel.ac_equality import DEFAULT_MEASURES
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import ComputedRule, StepKind
from symbayes.proof.spelling import choose_unused_symbol


def find_sole_distribution(expr: Expr, scope: LocalContext) -> ScalarDistribution | None:
    """Return the distribution of the only random variable in the mean, probability or entropy `expr`, or `None`."""
    subscript: Expr = EMPTY_CONJUNCTION
    match expr:
        case Op("expect", (body, conditions, subscript)):
            pass
        case Op("prob", (measure, targets, conditions)) if measure in DEFAULT_MEASURES:
            body = Op("tuple", targets.args)
        case Op("entropy", (Op(_, (body,)), conditions)) if conditions == EMPTY_CONJUNCTION:
            pass
        case _:
            return None
    candidates = dict.fromkeys((*scope.get_subscript_variables(subscript), *scope.get_random_variables(body)))
    variables = [candidate for candidate in candidates if candidate not in conditions.args]
    if len(variables) != 1 or not is_variable(variables[0]):
        return None
    parents = conditions.args
    if not all(map(is_variable, parents)):  # A mean may also be given a range of the variable itself.
        ranges = (
            parse_bounds(parents, variables[0]) if is_op(expr, "expect") and subscript == EMPTY_CONJUNCTION else None
        )
        if not ranges or any(relation == "eq" or scope.is_random(bound) for relation, bound in ranges):
            return None
        parents = ()
    return (
        find_scalar_distribution(variables[0], scope, parents, subscript)
        if _is_substitutable(body, variables[0], scope)
        else None
    )


def _is_substitutable(node: Expr, variable: Expr, scope: LocalContext) -> bool:
    """Return whether `variable` can be substituted in `node`: no definition or inner moment depends on it."""
    if node == variable:
        return True
    # In a sum over `i`, `X_i` denotes several variables.
    if set(get_bound_variables(node)) & set(get_free_variables(variable)):
        return False
    if is_op(node, "expect", "var", "std", "cov", "corr", "prob", "entropy") or scope.context.find_definition(node):
        return not scope.depends_on(node, variable)
    return all(_is_substitutable(operand, variable, scope) for operand in node.args)


def _expand_mean(expr: Expr, scope: LocalContext) -> Expr | None:
    if not is_op(expr, "expect") or (marginal_distribution := find_sole_distribution(expr, scope)) is None:
        return None
    moment, point = as_moment(expr), marginal_distribution.choose_point_symbol(scope)
    events = make_conjunction(*(item for item in moment.conditions.args if not is_variable(item)))
    body = mul(
        substitute(moment.body, {marginal_distribution.variable: point}), marginal_distribution.build_density(point)
    )
    if events == EMPTY_CONJUNCTION:
        return marginal_distribution.build_big_operator(
            point, body, marginal_distribution.lower, marginal_distribution.upper
        )
    endpoints = restrict_support(
        parse_bounds(events.args, marginal_distribution.variable) or (), marginal_distribution, scope
    )
    return endpoints and mul(
        ONE / make_op("prob", DEFAULT_MEASURES[0], events, EMPTY_CONJUNCTION),
        marginal_distribution.build_big_operator(point, body, *endpoints),
    )


def _expand_probability(expr: Expr, scope: LocalContext) -> Expr | None:
    marginal_distribution = find_sole_distribution(expr, scope) if is_op(expr, "prob") else None
    if (
        marginal_distribution is None
        or (comparisons := parse_bounds(as_probability(expr).targets.args, marginal_distribution.variable)) is None
    ):
        return None
    is_density = (
        not marginal_distribution.is_discrete
        and as_probability(expr).measure != DEFAULT_MEASURES[0]
        and any(kind == "eq" for kind, _ in comparisons)
    )
    if is_density and comparisons[1:]:
        return None
    if (endpoints := restrict_support(comparisons, marginal_distribution, scope)) is None:
        return ZERO
    if endpoints[0] == endpoints[1]:
        return (
            marginal_distribution.build_density(endpoints[0])
            if marginal_distribution.is_discrete or is_density
            else ZERO
        )
    point = marginal_distribution.choose_point_symbol(scope)
    return marginal_distribution.build_big_operator(point, marginal_distribution.build_density(point), *endpoints)


def _apply_complement_rule(expr: Expr, _: LocalContext) -> Expr | None:
    match expr:
        case Op("prob", (Sym("P") as measure, Op(_, (Op(relation, sides),)), conditions)) if (
            relation in NEGATED_RELATIONS
        ):
            return ONE - expr.with_args((measure, make_conjunction(Op(NEGATED_RELATIONS[relation], sides)), conditions))
    return None


def make_equivalent_events_rule(events: Expr) -> ComputedRule:
    """Return the rule that replaces the events of a probability with the equivalent `events`."""

    def replace_events(expr: Expr, scope: LocalContext) -> Expr | None:
        if not isinstance(expr, Op) or expr.name != "prob" or as_probability(expr).measure != DEFAULT_MEASURES[0]:
            return None
        measure, original_events, conditions = expr.args
        # Omit the distributions, under which both events may be impossible and so trivially equivalent.
        deterministic_context = Context(
            assumption for assumption in scope.context.assumptions if not is_op(assumption, "sim")
        )
        pairs = zip(original_events.args, events.args, strict=False)
        are_equivalent = len(original_events.args) == len(events.args) and all(
            prover.entails_condition(deterministic_context, make_op("iff", *pair)) for pair in pairs
        )
        return expr.with_args((measure, events, conditions)) if are_equivalent else None

    return ComputedRule("law-solve", replace_events, "Solve for the variable", (("P(2 X + 1 > 5) = P(X > 2)",),))


def _expand_entropy(expr: Expr, scope: LocalContext) -> Expr | None:
    """Expand an entropy to a sum if the support is finite, and else to a mean."""
    marginal_distribution = find_sole_distribution(expr, scope) if is_op(expr, "entropy") else None
    if marginal_distribution is None or expr.args[0].args != (marginal_distribution.variable,):
        return None
    if marginal_distribution.is_discrete and get_rational(marginal_distribution.upper) is not None:
        density = marginal_distribution.build_density(point := marginal_distribution.choose_point_symbol(scope))
        return -marginal_distribution.build_big_operator(
            point, mul(density, make_op("log", density)), marginal_distribution.lower, marginal_distribution.upper
        )
    return -make_op(
        "expect",
        make_op("log", marginal_distribution.build_density(marginal_distribution.variable)),
        EMPTY_CONJUNCTION,
        EMPTY_CONJUNCTION,
    )


def _expand_divergence(expr: Expr, scope: LocalContext) -> Expr | None:
    """Expand the divergence or cross-entropy of two parametric distributions with the same support."""
    if not is_op(expr, "kl", "cross_entropy"):
        return None
    distribution_exprs = [_resolve_distribution(side, scope) for side in expr.args]
    point = choose_unused_symbol(
        "xuyz",
        scope,
        *distribution_exprs,
        allowed_symbols={
            target for side in expr.args if is_op(side, "prob") for target in as_probability(side).targets.args
        },
    )
    first_distribution, second_distribution = (
        find_parametric_distribution(point, operand, scope) for operand in distribution_exprs
    )
    if (
        first_distribution is None
        or second_distribution is None
        or not first_distribution.parametric
        or not second_distribution.parametric
    ):
        return None
    if (first_distribution.lower, first_distribution.upper, first_distribution.is_discrete) != (
        second_distribution.lower,
        second_distribution.upper,
        second_distribution.is_discrete,
    ):
        return None
    scope.require_conditions(*first_distribution.parametric.requirements, *second_distribution.parametric.requirements)
    if first_distribution.is_discrete and get_rational(first_distribution.upper) is not None:
        point = choose_unused_symbol("kjmi", scope, *distribution_exprs)
        first_term, second_term = first_distribution.build_density(point), second_distribution.build_density(point)
        summation = first_distribution.build_big_operator(
            point,
            mul(first_term, make_op("log", first_term / second_term if is_op(expr, "kl") else second_term)),
            first_distribution.lower,
            first_distribution.upper,
        )
        return summation if is_op(expr, "kl") else -summation
    first_term, second_term = (
        make_op("log", operand.build_density(point)) for operand in (first_distribution, second_distribution)
    )
    subscript = make_op("sim", point, distribution_exprs[0], EMPTY_CONJUNCTION)
    return (
        make_op("expect", first_term - second_term, EMPTY_CONJUNCTION, subscript)
        if is_op(expr, "kl")
        else -make_op("expect", second_term, EMPTY_CONJUNCTION, subscript)
    )


def _resolve_distribution(side: Expr, scope: LocalContext) -> Expr:
    """Return the parametric distribution that `side`, an operand of a divergence, denotes."""
    for equation in scope.context.select_assumptions(Equation, includes_quantified=False):
        match equation.left, equation.right:
            case Op("prob", (measure, Op(_, (target,)), conditions)), Op("pdf", (point, distribution)) if (
                target == point
            ):
                if side == equation.left or (side == measure and conditions == EMPTY_CONJUNCTION):
                    return distribution
    if is_op(side, "pdf"):
        return as_density(side).distribution
    candidates = (
        distribution_expr
        for distribution_expr, parents in iter_assumed_distributions(side, scope)
        if not parents and not scope.get_random_variables(distribution_expr)
    )
    return next(candidates, None) or scope.context.expand_definitions(side)


def _condition_mean_on_parents(expr: Expr, scope: LocalContext) -> Expr | None:
    if not is_op(expr, "expect") or expr.args[1:] != (EMPTY_CONJUNCTION, EMPTY_CONJUNCTION):
        return None
    for variable in scope.get_random_variables(as_moment(expr).body):
        for distribution_expr, declared_parents in iter_assumed_distributions(variable, scope):
            parents = dict.fromkeys(
                candidate
                for tree in (*declared_parents, distribution_expr)
                for candidate in scope.get_random_variables(tree)
            )
            if parents and isinstance(expr, Op):
                inner_mean = expr.with_args((as_moment(expr).body, make_conjunction(*parents), EMPTY_CONJUNCTION))
                return expr.with_args((inner_mean, EMPTY_CONJUNCTION, EMPTY_CONJUNCTION))
    return None


_POISSON_ASSUMPTION, _EXPONENTIAL_ASSUMPTION = r"X \sim \mathrm{Poisson}(\lambda)", r"X \sim \mathrm{Exp}(\lambda)"

MEAN_RULE = ComputedRule(
    "law-mean",
    _expand_mean,
    "Definition of expectation",
    (
        (r"\mathbb{E}[X^2] = \sum_{k=0}^{1} k^2 p^k (1 - p)^{1 - k}", r"X \sim \mathrm{Bern}(p)"),
        (r"\mathbb{E}[X \mid X > 1] = \frac{3}{2}", r"X \sim \mathcal{U}(0, 2)"),
        (r"\mathbb{E}[X] = \int_a^b x \frac{1}{b - a} \, dx", r"X \sim \mathcal{U}(a, b)"),
    ),
    kind=StepKind.DEFINITION,
)
PROBABILITY_RULE = ComputedRule(
    "law-probability",
    _expand_probability,
    "Add up the probability of these values",
    (
        (r"P(1 < X \le 3) = \sum_{k=2}^{3} \frac{\lambda^k e^{-\lambda}}{k!}", _POISSON_ASSUMPTION),
        (r"P(X < 2) = \int_0^2 \lambda e^{-\lambda x} \, dx", _EXPONENTIAL_ASSUMPTION),
        (r"P(X < -1) = 0", _EXPONENTIAL_ASSUMPTION),
    ),
)
COMPLEMENT_RULE = ComputedRule(
    "law-opposite", _apply_complement_rule, "The complement", ((r"P(X > 1) = 1 - P(X \le 1)", _POISSON_ASSUMPTION),)
)
ENTROPY_RULE = ComputedRule(
    "law-entropy",
    _expand_entropy,
    "Definition of entropy",
    ((r"\mathrm{H}[X] = -\mathbb{E}[\log(\lambda e^{-\lambda X})]", _EXPONENTIAL_ASSUMPTION),),
    kind=StepKind.DEFINITION,
)
DIVERGENCE_RULE = ComputedRule(
    "law-divergence",
    _expand_divergence,
    "Definition of the KL divergence",
    ((r"\mathrm{KL}(\mathrm{Exp}(a) \| \mathrm{Exp}(b)) = \log \frac{a}{b} + \frac{b}{a} - 1", "a > 0", "b > 0"),),
    kind=StepKind.DEFINITION,
)
CONDITION_ON_PARENTS_RULE = ComputedRule(
    "law-parents",
    _condition_mean_on_parents,
    "Law of total expectation",
    (
        (
            r"\mathbb{E}[X] = \mathbb{E}[\mathbb{E}[X \mid Y]]",
            r"X \mid Y \sim \mathrm{Bin}(Y, p)",
            r"Y \sim \mathrm{Bin}(3, q)",
        ),
    ),
)

RULES = (
    MEAN_RULE,
    PROBABILITY_RULE,
    COMPLEMENT_RULE,
    ENTROPY_RULE,
    DIVERGENCE_RULE,
    CONDITION_ON_PARENTS_RULE,
    make_equivalent_events_rule(make_conjunction(make_op("gt", Sym("X"), 2))),
)
