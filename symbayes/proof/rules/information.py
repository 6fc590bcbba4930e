"""Entropy, divergence and mutual information."""

from itertools import chain

from symbayes.expr import (
    EMPTY_CONJUNCTION,
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_free_variables,
    is_op,
    is_variable,
    make_conjunction,
    mul,
    serialize,
    walk,
)
from symbayes.expr.views import as_distributed, as_moment, as_probability
from symbayes.proof.conditions.measures import build_average
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import ComputedRule, Rule, StepKind
from symbayes.proof.rules.moments import get_value_symbol

_GIBBS_PROOF_ACTIONS = ("information", "log-invert", "split-sums", "jensen", "simplify", "marginal", "split-logs")
_DEFINITION_PROOF_ACTIONS = ("information", "align-logs", "conditional", "split-logs", "split-sums", "marginal")


def _build_density(targets: Expr, conditions: Expr = EMPTY_CONJUNCTION) -> Expr:
    return Op(
        "prob", (Sym("p"), *(make_conjunction(*map(get_value_symbol, side.args)) for side in (targets, conditions)))
    )


def _sort_variables(*sides: Expr) -> Expr:
    return make_conjunction(*sorted(make_conjunction(*sides).args, key=serialize))


def _build_log(value: Expr) -> Expr:
    return Op("log", (value,))


def _build_weighted_mean(weight: Expr, value: Expr, scope: LocalContext) -> Expr:
    variables = (item for node in walk(weight) if is_op(node, "prob") for item in as_probability(node).targets.args)
    if is_op(weight, "prob") and any(
        as_moment(node).subscript != EMPTY_CONJUNCTION for node in scope.nodes_by_op.get("expect", ())
    ):
        return _build_subscripted_mean(weight, value, scope)
    return build_average(list(dict.fromkeys(variables)), mul(weight, value), scope)


def _build_subscripted_mean(density: Expr, value: Expr, scope: LocalContext) -> Expr:
    """Return the mean of `value` under `density`, with the subscript that the problem uses for it."""
    subscripts = (
        as_moment(node).subscript
        for node in scope.nodes_by_op["expect"]
        if as_moment(node).subscript != EMPTY_CONJUNCTION
    )
    matching_subscripts = (
        subscript for subscript in subscripts if scope.find_subscript_density(subscript, value) == density
    )
    return Op("expect", (value, EMPTY_CONJUNCTION, next(matching_subscripts, density)))


def _are_variables(sides: tuple[Expr, ...], scope: LocalContext) -> bool:
    items = [item for side in sides for item in side.args]
    return len(set(items)) == len(items) and all(is_variable(item) and not _is_measure(item, scope) for item in items)


def _is_measure(variable: Expr, scope: LocalContext) -> bool:
    return variable in (Sym("p"), Sym("q")) or any(
        as_probability(node).measure == variable for node in scope.nodes_by_op.get("prob", ())
    )


def _find_densities(measures: tuple[Expr, ...], scope: LocalContext) -> list[Expr] | None:
    """Return each of `measures` as a density, or `None`. A `q` without arguments takes the variables of another
    density.
    """
    sibling_densities = (node for measure in measures for node in walk(measure) if is_op(node, "prob"))
    other_densities = (node for node in scope.nodes_by_op.get("prob", ()) if as_probability(node).measure in measures)
    subscripts = (as_moment(node).subscript for node in scope.nodes_by_op.get("expect", ()))
    sampled_targets = (
        make_conjunction(as_distributed(subscript).variable)
        for subscript in subscripts
        if is_op(subscript, "sim") and as_distributed(subscript).distribution in measures
    )
    targets = next(
        chain((as_probability(node).targets for node in (*sibling_densities, *other_densities)), sampled_targets),
        make_conjunction(Sym("x")),
    )
    densities = [
        Op("prob", (measure, targets, EMPTY_CONJUNCTION)) if is_variable(measure) else measure for measure in measures
    ]
    return (
        densities
        if all(
            is_op(node, "prob", "mul") and get_base_symbol(node) is None and get_free_variables(node)
            for node in densities
        )
        else None
    )


def _expand_entropy(node: Expr, scope: LocalContext) -> Expr | None:
    if not isinstance(node, Op) or node.name != "entropy" or (node.variant and scope.has_both_entropies):
        return None
    variables, conditions = node.args
    if _are_variables(node.args, scope):
        return -_build_weighted_mean(
            _build_density(_sort_variables(conditions, variables)),
            _build_log(_build_density(variables, conditions)),
            scope,
        )
    if (
        conditions == EMPTY_CONJUNCTION
        and len(variables.args) == 1
        and (densities := _find_densities(variables.args, scope))
    ):
        return -_build_weighted_mean(densities[0], _build_log(densities[0]), scope)
    return None


def _expand_mutual_information(node: Expr, scope: LocalContext) -> Expr | None:
    if not is_op(node, "mutual") or not _are_variables(node.args, scope):
        return None
    left, right, conditions = node.args
    ratio = _build_density(make_conjunction(left, right), conditions) / (
        _build_density(left, conditions) * _build_density(right, conditions)
    )
    return _build_weighted_mean(_build_density(_sort_variables(*node.args)), _build_log(ratio), scope)


def _expand_divergence(node: Expr, scope: LocalContext) -> Expr | None:
    densities = _find_densities(node.args, scope) if is_op(node, "kl") else None
    return _build_weighted_mean(densities[0], _build_log(densities[0] / densities[1]), scope) if densities else None


def _expand_cross_entropy(node: Expr, scope: LocalContext) -> Expr | None:
    densities = _find_densities(node.args, scope) if is_op(node, "cross_entropy") else None
    return -_build_weighted_mean(densities[0], _build_log(densities[1]), scope) if densities else None


_JENSEN_REASON = "Jensen's inequality: the logarithm is concave"

RULES = (
    ComputedRule(
        "entropy",
        _expand_entropy,
        "Definition of entropy",
        (
            (r"H(X, Y) = -\sum_x \sum_y p(x, y) \log p(x, y)",),
            (r"H(Y \mid X) = -\sum_x \sum_y p(x, y) \log p(y \mid x)",),
            (r"H(q) = -\sum_x q(x) \log q(x)",),
        ),
        kind=StepKind.DEFINITION,
    ),
    ComputedRule(
        "mutual-information",
        _expand_mutual_information,
        "Definition of mutual information",
        ((r"I(X; Y) = \sum_x \sum_y p(x, y) \log \frac{p(x, y)}{p(x) p(y)}",),),
        kind=StepKind.DEFINITION,
    ),
    ComputedRule(
        "divergence",
        _expand_divergence,
        "Definition of the KL divergence",
        (
            (r"D_{KL}(p \| q) = \sum_x p(x) \log \frac{p(x)}{q(x)}",),
            (r"D_{KL}(q(z) \| p(z \mid x)) = \sum_z q(z) \log \frac{q(z)}{p(z \mid x)}",),
        ),
        kind=StepKind.DEFINITION,
    ),
    ComputedRule(
        "cross-entropy",
        _expand_cross_entropy,
        "Definition of cross-entropy",
        ((r"H(p, q) = -\sum_x p(x) \log q(x)",),),
        kind=StepKind.DEFINITION,
    ),
    Rule("jensen-sum", r"\log \sum_a p(a) f(a) \ge \sum_a p(a) \log f(a)", _JENSEN_REASON, defined="f(a) > 0"),
    Rule(
        "jensen-integral",
        r"\log \int p(a) f(a) \, da \ge \int p(a) \log f(a) \, da",
        _JENSEN_REASON,
        defined="f(a) > 0",
        any_shape="a",
    ),
    Rule(
        "jensen-double-sum",
        r"\log \sum_a \sum_b p(a, b) f(a, b) \ge \sum_a \sum_b p(a, b) \log f(a, b)",
        _JENSEN_REASON,
        defined="f(a, b) > 0",
    ),
    Rule("entropy-chain", r"H(X, Y) = H(X) + H(Y \mid X)", "Chain rule for entropy", proof=_DEFINITION_PROOF_ACTIONS),
    Rule(
        "entropy-chain-given",
        r"H(X, Y \mid Z) = H(X \mid Z) + H(Y \mid X, Z)",
        "Chain rule for entropy",
        proof=_DEFINITION_PROOF_ACTIONS,
    ),
    Rule("entropy-independent", r"H(X \mid Y) = H(X)", "${X}$ is independent of ${Y}$", given=r"X \perp Y"),
    Rule(
        "entropy-independent-given",
        r"H(X \mid Y, Z) = H(X \mid Z)",
        "${X}$ is independent of ${Y}$ given ${Z}$",
        given=r"X \perp Y \mid Z",
    ),
    Rule(
        "mutual-entropy",
        r"I(X; Y) = H(X) - H(X \mid Y)",
        "Mutual information is the fall in entropy",
        proof=_DEFINITION_PROOF_ACTIONS,
    ),
    Rule(
        "mutual-entropy-given",
        r"I(X; Y \mid Z) = H(X \mid Z) - H(X \mid Y, Z)",
        "Mutual information is the fall in entropy",
        proof=_DEFINITION_PROOF_ACTIONS,
    ),
    Rule(
        "entropy-conditioned",
        r"H(X \mid Y) = H(X) - I(X; Y)",
        "Mutual information is the fall in entropy",
    ),
    Rule(
        "entropy-conditional",
        r"H(X \mid Y) = H(X, Y) - H(Y)",
        "Chain rule for entropy",
        proof=_DEFINITION_PROOF_ACTIONS,
    ),
    Rule(
        "cross-entropy-divergence",
        r"H(p, q) = H(p) + D_{KL}(p \| q)",
        "Cross-entropy is entropy plus divergence",
        proof=_DEFINITION_PROOF_ACTIONS,
    ),
    Rule("mutual-chain", r"I(X; Y, Z) = I(X; Y) + I(X; Z \mid Y)", "Chain rule for mutual information"),
    Rule(
        "mutual-markov",
        "I(X; Y) = I(X; Y, Z)",
        "Given ${Y}$, ${Z}$ says nothing more about ${X}$",
        given=r"X \perp Z \mid Y",
        proof=("entropy-chain", "entropy-independent"),
    ),
    Rule("mutual-independent", r"I(X; Y) = 0", "${X}$ and ${Y}$ are independent", given=r"X \perp Y"),
    Rule(
        "mutual-independent-given",
        r"I(X; Y \mid Z) = 0",
        "${X}$ and ${Y}$ are independent given ${Z}$",
        given=r"X \perp Y \mid Z",
    ),
    Rule("gibbs", r"D_{KL}(p \| q) \ge 0", "A KL divergence is never negative", proof=_GIBBS_PROOF_ACTIONS),
    Rule(
        "mutual-nonnegative",
        r"I(X; Y) \ge 0",
        "Mutual information is never negative",
        proof=_GIBBS_PROOF_ACTIONS,
    ),
    Rule("mutual-nonnegative-given", r"I(X; Y \mid Z) \ge 0", "Mutual information is never negative"),
)
