"""The search actions by name, with their costs. The `proof` of a theorem lists some of these names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from symbayes.expr import is_op, replace_subterm, rewrite_bottom_up
from symbayes.expr.views import get_operand
from symbayes.proof import Derivation
from symbayes.simplify.expansion import flatten_fraction
from symbayes.tactics.actions import (
    distribute_bodies,
    expand_bodies,
    iter_unfoldings,
    marginalize_variables,
    substitute_known_values,
)
from symbayes.tactics.algebra_steps import add_algebra_step, add_fractions, simplify_current_expr
from symbayes.tactics.goal_directed import (
    align_log_arguments,
    condition_moment,
    drop_nonnegative_term,
    expand_centered_square,
    restrict_action_to_outside_logs,
    unfold_information,
)
from symbayes.tactics.tacticals import (
    SearchAction,
    make_action,
    make_rewrite_action,
    make_rewrite_tactic,
    merge_steps,
    sequence_tactics,
)


@dataclass(frozen=True)
class ActionSpec:
    """A search action with its cost. If `required_ops` lists operators, the expression must contain one of them."""

    action: SearchAction
    required_ops: str = ""
    cost: float = 1
    is_theorem: bool = False
    is_inequality: bool = False

    def __call__(self, derivation: Derivation) -> Iterator[Derivation]:
        is_relevant = not self.required_ops or not derivation.op_names.isdisjoint(self.required_ops.split())
        return self.action(derivation) if is_relevant else iter(())


ActionTable = Mapping[str, ActionSpec]


def _combine_logarithms(derivation: Derivation) -> Derivation:
    reason, reverse_reason = "Combine the logarithms", "Expand the logarithm"
    extended_derivation = make_rewrite_tactic(
        "<log-quotient", "<log-product", reason=reason, reverse_reason=reverse_reason
    )(derivation)
    expr = rewrite_bottom_up(
        extended_derivation.current_expr,
        lambda node: replace_subterm(node, (0,), flatten_fraction(get_operand(node))) if is_op(node, "log") else node,
    )
    if extended_derivation is derivation or expr == extended_derivation.current_expr:
        return extended_derivation
    return merge_steps(add_algebra_step(extended_derivation, expr), derivation, reason, reverse_reason)


def _invert_logarithm(derivation: Derivation) -> Iterator[Derivation]:
    for extended_derivation in make_rewrite_action("log-invert")(derivation):
        yield merge_steps(make_rewrite_tactic("sum-negate", "integral-negate")(extended_derivation), derivation)


apply_linearity = make_rewrite_tactic(
    *("expect-constant", "expect-sum", "expect-negate", "expect-known", "expect-factor", "expect-factor-right"),
    *("expect-series", "expect-transpose", "expect-trace"),
    reason="Linearity of expectation",
)
apply_affine_variance = make_rewrite_tactic(
    "variance-constant", "variance-shift", "variance-scale", "variance-negate", "variance-linear-map"
)
apply_variance_shortcut = make_rewrite_tactic(
    "variance-shortcut", "covariance-shortcut", reason="Shortcut formulas for variance and covariance"
)
apply_bilinearity = make_rewrite_tactic(
    *("covariance-constant", "covariance-sum", "covariance-negate", "covariance-factor", "covariance-series"),
    reason="Covariance is linear in each argument",
)
LOG_RULE_NAMES = ("log-quotient", "log-exp", "log-product", "log-prod", "log-power", "log-root", "log-one")
expand_logarithms = make_rewrite_tactic(
    *LOG_RULE_NAMES, reason="Expand the logarithm", reverse_reason="Combine the logarithms"
)
SPLITTING_RULE_NAMES = ("sum-split", "sum-negate", "integral-split", "integral-negate")
move_constants_out_of_sums = make_rewrite_tactic(
    *("sum-constant", "sum-constant-from-zero", "sum-factor", "sum-factor-right", "integral-factor"),
    reason="Take out what is constant",
    reverse_reason="Move the constants inside",
)
_SUM_OPS, _INFORMATION_OPS = "sum integral", "entropy mutual"
_JENSEN_VARIANTS = ("log", "sum", "integral", "double-sum", "exp", "root", "abs", "reciprocal")
_MARGINAL_VARIANTS = ("integral", "partition", "complement", "value", "classes", "2-parts", "3-parts", "4-parts")

SEARCH_ACTIONS = {
    "definitions": ActionSpec(iter_unfoldings),
    "given": ActionSpec(make_action(substitute_known_values), cost=0.9),
    "simplify": ActionSpec(make_action(simplify_current_expr)),
    "expand": ActionSpec(make_action(expand_bodies), f"expect {_SUM_OPS}"),
    "fractions": ActionSpec(make_action(add_fractions), "div", 1.4),
    "norm": ActionSpec(make_action(make_rewrite_tactic("norm-square")), "norm"),
    # Moments
    "expand-centred": ActionSpec(expand_centered_square, "expect", 0.6),
    "linearity": ActionSpec(make_action(apply_linearity), "expect", 0.9),
    "into-expectation": ActionSpec(
        make_action(make_rewrite_tactic("<expect-factor", "<expect-factor-right")), "expect", 1.1
    ),
    "join-expectations": ActionSpec(
        make_action(make_rewrite_tactic("<expect-sum", "<expect-difference")), "expect", 1.1
    ),
    "condition": ActionSpec(condition_moment, "expect var", is_theorem=True),
    "quadratic-form": ActionSpec(
        make_rewrite_action("expect-quadratic", "expect-dot", "second-moment-matrix"), "transpose", is_theorem=True
    ),
    "expectation": ActionSpec(make_action(make_rewrite_tactic("expectation")), "expect", 1.2),
    "variance": ActionSpec(
        make_action(make_rewrite_tactic("variance", "covariance-matrix", "covariance")), "var cov", 0.9
    ),
    "correlation": ActionSpec(make_action(make_rewrite_tactic("standard-deviation", "correlation")), "std corr"),
    "shortcut": ActionSpec(make_action(apply_variance_shortcut), "var cov", is_theorem=True),
    "second-moment": ActionSpec(make_rewrite_action("second-moment"), "expect", 1.4, is_theorem=True),
    "indicator": ActionSpec(
        make_action(make_rewrite_tactic("indicator-power", "indicator-product", "expect-indicator")), "indicator"
    ),
    "tower": ActionSpec(make_action(make_rewrite_tactic("tower")), "expect", is_theorem=True),
    "variance-affine": ActionSpec(make_action(apply_affine_variance), "var", is_theorem=True),
    "variance-sum": ActionSpec(make_rewrite_action("variance-sum", "variance-series"), "var", 1.1, is_theorem=True),
    "variance-independent": ActionSpec(
        make_rewrite_action("variance-independent-sum", "variance-independent-series"), "var", is_theorem=True
    ),
    "bilinearity": ActionSpec(make_action(apply_bilinearity), "cov", is_theorem=True),
    "covariance-self": ActionSpec(make_action(make_rewrite_tactic("covariance-self")), "cov"),
    "covariance-independent": ActionSpec(
        make_action(make_rewrite_tactic("covariance-independent", "covariance-with-sum")), "cov", is_theorem=True
    ),
    "independence": ActionSpec(make_rewrite_action("expect-independent", "expect-drop-condition"), "expect", 0.9),
    "expect-complement": ActionSpec(make_rewrite_action("<expect-complement"), "expect"),
    "squared-deviations": ActionSpec(make_rewrite_action("squared-deviations"), "sum", is_theorem=True),
    # Probabilities
    "conditional": ActionSpec(make_rewrite_action("<conditional"), "prob", 1.1),
    "unfold-conditional": ActionSpec(restrict_action_to_outside_logs(make_rewrite_action("conditional")), "prob", 1.1),
    "align-logs": ActionSpec(align_log_arguments, "log"),
    "product": ActionSpec(make_rewrite_action("<product", "<product-solved", "<chain"), "prob", 1.05),
    "factorise": ActionSpec(restrict_action_to_outside_logs(make_rewrite_action("product", "chain")), "prob", 1.05),
    "products": ActionSpec(make_action(make_rewrite_tactic("<product")), "prob", 1.05),
    "independent": ActionSpec(
        make_rewrite_action("independent-product", "<independent-product", "drop-condition", "independent-family"),
        "prob",
    ),
    "independence-as-given": ActionSpec(make_rewrite_action("independence"), "prob", 1.1),
    "marginal": ActionSpec(make_action(marginalize_variables), _SUM_OPS, 0.9),
    "additivity": ActionSpec(
        make_rewrite_action("<marginal", *(f"<marginal-{kind}" for kind in _MARGINAL_VARIANTS)), "prob"
    ),
    "partition": ActionSpec(make_rewrite_action("normalised-partition"), "sum"),
    "complement": ActionSpec(make_action(make_rewrite_tactic("complement")), "prob"),
    "union": ActionSpec(
        make_rewrite_action("disjoint-union", "union", "subset", "subset-union", "disjoint", "difference"), "prob"
    ),
    "intersection": ActionSpec(make_rewrite_action("intersection"), "prob", 1.2, is_inequality=True),
    "families": ActionSpec(
        make_rewrite_action("disjoint-family", "union-family", "intersection-family"), "union_over intersection_over"
    ),
    "remainder": ActionSpec(make_rewrite_action("union-split", "remainder"), "prob", 1.3),
    # Information
    "information": ActionSpec(make_action(unfold_information), f"{_INFORMATION_OPS} kl cross_entropy"),
    "entropy-chain": ActionSpec(
        make_rewrite_action("entropy-chain", "entropy-chain-given", "mutual-chain"), _INFORMATION_OPS, is_theorem=True
    ),
    "mutual-entropy": ActionSpec(
        make_rewrite_action("mutual-entropy", "mutual-entropy-given", "entropy-conditioned", "entropy-conditional"),
        _INFORMATION_OPS,
        is_theorem=True,
    ),
    "cross-entropy": ActionSpec(make_rewrite_action("cross-entropy-divergence"), "cross_entropy", is_theorem=True),
    "markov-chain": ActionSpec(make_rewrite_action("mutual-markov"), "mutual", is_theorem=True),
    "entropy-independent": ActionSpec(
        make_rewrite_action(
            "entropy-independent", "entropy-independent-given", "mutual-independent", "mutual-independent-given"
        ),
        _INFORMATION_OPS,
        is_theorem=True,
    ),
    # Logarithms and sums
    "split-logs": ActionSpec(make_action(expand_logarithms), "log"),
    "join-logs": ActionSpec(make_action(_combine_logarithms), "log", 1.1),
    "log-invert": ActionSpec(_invert_logarithm, "log", 1.2),
    "exponents": ActionSpec(
        make_action(make_rewrite_tactic("exp-log", "exp-prod", "<exp-sum", "prod-power")), "exp prod"
    ),
    "sigmoid-symmetry": ActionSpec(make_rewrite_action("sigmoid-symmetry"), "sigmoid"),
    "split-products": ActionSpec(make_action(make_rewrite_tactic("prod-constant", "prod-split")), "prod"),
    "split-sums": ActionSpec(
        make_action(sequence_tactics(distribute_bodies, make_rewrite_tactic(*SPLITTING_RULE_NAMES))), _SUM_OPS
    ),
    "join-sums": ActionSpec(
        make_action(
            make_rewrite_tactic(
                *(f"<{kind}-weighted-{sign}" for kind in _SUM_OPS.split() for sign in ("sum", "difference"))
            )
        ),
        _SUM_OPS,
        1.1,
    ),
    "out-of-sums": ActionSpec(make_action(move_constants_out_of_sums), _SUM_OPS),
    "sum-mean": ActionSpec(make_action(make_rewrite_tactic("sum-mean")), "sum", 0.9),
    "into-sums": ActionSpec(make_rewrite_action("<sum-factor", "<integral-factor"), _SUM_OPS, 1.2),
    "sums": ActionSpec(
        make_rewrite_action("sum-delta", "sum-delta-alone", "sum-swap", "sum-product", "<sum-product", "sum-first"),
        "sum",
        1.3,
    ),
    # Inequalities
    "drop": ActionSpec(drop_nonnegative_term, cost=1.3, is_inequality=True),
    "jensen": ActionSpec(
        make_rewrite_action(*(f"{direction}jensen-{kind}" for kind in _JENSEN_VARIANTS for direction in ("", "<"))),
        f"expect {_SUM_OPS}",
        is_inequality=True,
    ),
    "nonnegative": ActionSpec(
        make_rewrite_action("gibbs", "mutual-nonnegative", "mutual-nonnegative-given"),
        "kl mutual",
        is_theorem=True,
        is_inequality=True,
    ),
    "bounds": ActionSpec(
        make_rewrite_action("monotone-intersection", "at-most-one", "union-bound", "markov", "cauchy-schwarz"),
        cost=1.2,
        is_inequality=True,
    ),
    "log-bound": ActionSpec(make_rewrite_action("log-bound"), "log", 2.5, is_inequality=True),
    "square-event": ActionSpec(make_rewrite_action("square-event"), "prob", is_inequality=True),
}

_EXPANDING_ACTIONS = ("split-logs", "linearity", "split-sums", "marginal", "out-of-sums")
_COMBINING_ACTIONS = ("join-expectations", "join-sums", "join-logs", "simplify", "jensen")
LOG_ACTION_SEQUENCES = (
    ("information", *_EXPANDING_ACTIONS),
    ("information", "conditional", *_EXPANDING_ACTIONS),
    ("information", "align-logs", *_EXPANDING_ACTIONS),
    ("information", *_COMBINING_ACTIONS, "product", "linearity", "expectation", "simplify", "product", "marginal"),
)
"""Standard action sequences for means of logarithms: expand to the simplest terms, or combine to one logarithm."""
