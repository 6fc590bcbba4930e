"""Expectations, variances and covariances."""

from symbayes.expr import (
    EMPTY_CONJUNCTION,
    MOMENT_OPS,
    Expr,
    Op,
    Sym,
    get_base_symbol,
    get_free_symbols,
    is_op,
    is_variable,
    make_conjunction,
    mul,
    rewrite_bottom_up,
    substitute,
)
from symbayes.expr.arithmetic import MINUS_ONE
from symbayes.expr.views import as_indexed, as_moment, as_probability
from symbayes.proof.conditions.measures import build_average
from symbayes.proof.kernel.instantiation import erase_parameters
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.rule import ComputedRule, Rule, StepKind
from symbayes.proof.rules.probability import PARTITION_CONDITION, is_sample_space_partition
from symbayes.proof.rules.sums import MEAN_DEFINITION

_LINEARITY_REASON = "Linearity of expectation"
_BILINEARITY_REASON = "Covariance is linear in each argument"
_RANDOM_VECTOR_CONDITIONS = (r"\mathbf{x} \text{ random}", r"\mathbf{A} \text{ constant}")


def get_value_symbol(variable: Expr) -> Expr:
    """Return the symbol for a value of the random `variable`: `x_1` for `X_1`."""
    symbol = get_base_symbol(variable)
    return rewrite_bottom_up(
        variable, lambda node: symbol.with_base_name(symbol.base_name.lower()) if symbol and node == symbol else node
    )


def _expand_expectation(moment: Expr, scope: LocalContext) -> Expr | None:
    if not is_op(moment, "expect"):
        return None
    body, conditions, subscript = moment.args
    if subscript != EMPTY_CONJUNCTION:
        density = scope.find_subscript_density(subscript, body)
        if density is None or conditions != EMPTY_CONJUNCTION:
            return None
        targets = list(as_probability(density).targets.args)
        covers_all_variables = set(scope.get_random_variables(body)) <= set(targets)
        return build_average(targets, mul(density, body), scope) if covers_all_variables else None
    variables = scope.get_random_variables(body)
    values = list(map(get_value_symbol, variables))
    used_symbols = set(get_free_symbols(scope.context.expand_definitions(moment))) - set(
        map(get_base_symbol, variables)
    )
    is_simple = all(map(scope.is_random_variable, variables)) and not any(
        isinstance(index, Sym) for variable in variables for index in as_indexed(variable).indices
    )
    if (
        not variables
        or not is_simple
        or used_symbols & set(map(get_base_symbol, values))
        or scope.context.expand_definitions(body) != body
    ):
        return None
    condition_values = []
    for item in conditions.args:
        match item:
            case Op("eq", (variable, value)) if value == get_value_symbol(variable):
                condition_values.append(value)
            case _ if is_op(item, "eq") or scope.is_random(item):
                return None
            case _:
                condition_values.append(item)
    density = Op("prob", (Sym("p"), make_conjunction(*values), make_conjunction(*condition_values)))
    return build_average(
        values, mul(_substitute_values(body, dict(zip(variables, values, strict=True))), density), scope
    )


def _substitute_values(body: Expr, values: dict[Expr, Expr]) -> Expr:
    """Substitute `values` in `body`. An inner moment keeps its variables, and its condition `Y` becomes `Y = y`."""
    if isinstance(body, Op) and body.name in MOMENT_OPS:
        moment = as_moment(body)
        items = (Op("eq", (item, values[item])) if item in values else item for item in moment.conditions.args)
        return body.with_args((*moment.operands, make_conjunction(*items), moment.subscript))
    if isinstance(body, Op) and not is_variable(body):
        return body.with_args(tuple(_substitute_values(arg, values) for arg in body.args))
    return substitute(body, values)


_EXPECTATION_RULES = (
    ComputedRule(
        "expectation",
        _expand_expectation,
        "Definition of expectation",
        (
            (r"\mathbb{E}[X Y] = \sum_x \sum_y x y p(x, y)",),
            (r"\mathbb{E}[\mathbb{E}[X \mid Y]] = \sum_y \mathbb{E}[X \mid Y = y] p(y)",),
            (r"\mathbb{E}_{q(z)}[f(z)] = \sum_z q(z) f(z)",),
        ),
        kind=StepKind.DEFINITION,
    ),
    Rule("expect-constant", r"\mathbb{E}[c] = c", "The mean of a constant is that constant", any_shape="c"),
    Rule("expect-sum", r"\mathbb{E}[X + Y] = \mathbb{E}[X] + \mathbb{E}[Y]", _LINEARITY_REASON, any_shape="X Y"),
    Rule("expect-difference", r"\mathbb{E}[X - Y] = \mathbb{E}[X] - \mathbb{E}[Y]", _LINEARITY_REASON, any_shape="X Y"),
    Rule("expect-negate", r"\mathbb{E}[-X] = -\mathbb{E}[X]", _LINEARITY_REASON, any_shape="X"),
    Rule(
        "expect-known",
        r"\mathbb{E}[c X] = c \mathbb{E}[X]",
        "Take out ${c}$, which is known{given}",
        guard=lambda bindings, scope: scope.is_random(erase_parameters(bindings[Sym("c")])),
    ),
    Rule("expect-factor", r"\mathbb{E}[c X] = c \mathbb{E}[X]", _LINEARITY_REASON, any_shape="c X"),
    Rule("expect-factor-right", r"\mathbb{E}[X c] = \mathbb{E}[X] c", _LINEARITY_REASON, any_shape="c X"),
    Rule(
        "expect-series",
        r"\mathbb{E}\left[\sum_{i=m}^{n} X_i\right] = \sum_{i=m}^{n} \mathbb{E}[X_i]",
        _LINEARITY_REASON,
        any_shape="X",
    ),
    Rule("expect-transpose", r"\mathbb{E}[X^\top] = \mathbb{E}[X]^\top", _LINEARITY_REASON, any_shape="X"),
    Rule(
        "expect-trace",
        r"\mathbb{E}[\operatorname{tr}(X)] = \operatorname{tr}(\mathbb{E}[X])",
        _LINEARITY_REASON,
        any_shape="X",
    ),
    Rule(
        "indicator-power", r"\mathbb{E}[\mathbb{1}[A]^2] = \mathbb{E}[\mathbb{1}[A]]", "An indicator is its own square"
    ),
    Rule(
        "indicator-product",
        r"\mathbb{E}[\mathbb{1}[A] \mathbb{1}[B]] = \mathbb{E}[\mathbb{1}[A \cap B]]",
        "A product of indicators indicates that both happen",
    ),
    Rule("expect-indicator", r"\mathbb{E}[\mathbb{1}[A]] = P(A)", "The mean of an indicator is a probability"),
    Rule(
        "expect-independent",
        r"\mathbb{E}[X Y] = \mathbb{E}[X] \mathbb{E}[Y]",
        "${X}$ and ${Y}$ are independent{given}",
        given=r"X \perp Y",
    ),
    Rule(
        "expect-drop-condition",
        r"\mathbb{E}[X \mid Y] = \mathbb{E}[X]",
        "${X}$ is independent of ${Y}${given}",
        given=r"X \perp Y",
        any_shape="X",
    ),
    Rule(
        "tower",
        r"\mathbb{E}[\mathbb{E}[X \mid Y]] = \mathbb{E}[X]",
        "Law of total expectation",
        given=r"Y \text{ random}",
        proof=("expectation", "into-sums", "product", "marginal"),
        any_shape="X",
    ),
    Rule(
        "expect-partition",
        r"\mathbb{E}[X] = \sum_{k=1}^{N} \mathbb{E}[X \mid B_k] P(B_k)",
        "Law of total expectation",
        given=PARTITION_CONDITION,
        defined=r"P(B_k) > 0, \quad k = 1, \dots, N",
        guard=is_sample_space_partition,
    ),
    Rule(
        "expect-quadratic",
        r"\mathbb{E}[\mathbf{x}^\top \mathbf{A} \mathbf{x}] = "
        r"\operatorname{tr}(\mathbf{A} \mathbb{E}[\mathbf{x} \mathbf{x}^\top])",
        "A quadratic form is a trace, and the trace is linear",
        given=_RANDOM_VECTOR_CONDITIONS,
    ),
    Rule(
        "expect-dot",
        r"\mathbb{E}[\mathbf{x}^\top \mathbf{x}] = \operatorname{tr}(\mathbb{E}[\mathbf{x} \mathbf{x}^\top])",
        "A sum of squares is a trace, and the trace is linear",
        given=_RANDOM_VECTOR_CONDITIONS[0],
    ),
    Rule(
        "expect-complement",
        r"\mathbb{E}[X] = \mathbb{E}[X \mid A] P(A) + \mathbb{E}[X \mid A^c] P(A^c)",
        "Law of total expectation",
        defined=("P(A) > 0", "P(A^c) > 0"),
    ),
)

_VARIANCE_RULES = (
    Rule(
        "variance",
        r"\operatorname{Var}[X] = \mathbb{E}[(X - \mathbb{E}[X])^2]",
        "Definition of variance",
        kind=StepKind.DEFINITION,
    ),
    Rule(
        "covariance",
        r"\operatorname{Cov}[X, Y] = \mathbb{E}[(X - \mathbb{E}[X])(Y - \mathbb{E}[Y])]",
        "Definition of covariance",
        kind=StepKind.DEFINITION,
    ),
    Rule(
        "covariance-matrix",
        r"\operatorname{Var}[\mathbf{x}] = "
        r"\mathbb{E}[(\mathbf{x} - \mathbb{E}[\mathbf{x}])(\mathbf{x} - \mathbb{E}[\mathbf{x}])^\top]",
        "Definition of the covariance matrix",
        given=_RANDOM_VECTOR_CONDITIONS[0],
        kind=StepKind.DEFINITION,
    ),
    Rule(
        "standard-deviation",
        r"\operatorname{SD}[X] = \sqrt{\operatorname{Var}[X]}",
        "Definition of standard deviation",
        kind=StepKind.DEFINITION,
    ),
    Rule(
        "correlation",
        r"\operatorname{Corr}[X, Y] = "
        r"\frac{\operatorname{Cov}[X, Y]}{\sqrt{\operatorname{Var}[X] \operatorname{Var}[Y]}}",
        "Definition of correlation",
        kind=StepKind.DEFINITION,
    ),
    Rule(
        "variance-shortcut",
        r"\operatorname{Var}[X] = \mathbb{E}[X^2] - \mathbb{E}[X]^2",
        "A variance is the mean square minus the squared mean",
        proof=("variance", "expand", "linearity"),
    ),
    Rule(
        "second-moment",
        r"\mathbb{E}[X^2] = \operatorname{Var}[X] + \mathbb{E}[X]^2",
        "A mean square is the variance plus the squared mean",
    ),
    Rule(
        "second-moment-matrix",
        r"\mathbb{E}[\mathbf{x} \mathbf{x}^\top] = "
        r"\operatorname{Var}[\mathbf{x}] + \mathbb{E}[\mathbf{x}] \mathbb{E}[\mathbf{x}]^\top",
        "A second moment is the covariance plus the outer product of the mean",
        given=_RANDOM_VECTOR_CONDITIONS[0],
        proof=("variance", "expand", "linearity"),
    ),
    Rule(
        "covariance-shortcut",
        r"\operatorname{Cov}[X, Y] = \mathbb{E}[X Y] - \mathbb{E}[X] \mathbb{E}[Y]",
        "A covariance is the mean product minus the product of the means",
        proof=("variance", "expand", "linearity"),
    ),
    Rule(
        "product-moment",
        r"\mathbb{E}[X Y] = \operatorname{Cov}[X, Y] + \mathbb{E}[X] \mathbb{E}[Y]",
        "A mean product is the covariance plus the product of the means",
    ),
    Rule("variance-constant", r"\operatorname{Var}[c] = 0", "A constant has no variance", given=r"c \text{ constant}"),
    Rule(
        "variance-shift",
        r"\operatorname{Var}[X + c] = \operatorname{Var}[X]",
        "Adding a constant leaves a variance unchanged",
        proof=("variance", "linearity", "simplify"),
        any_shape="X c",
    ),
    Rule(
        "variance-scale",
        r"\operatorname{Var}[c X] = c^2 \operatorname{Var}[X]",
        "A constant factor comes out of a variance squared",
        proof=("variance", "linearity", "into-expectation"),
        guard=lambda bindings, _: bindings[Sym("c")] != MINUS_ONE,
    ),
    Rule(
        "variance-negate",
        r"\operatorname{Var}[-X] = \operatorname{Var}[X]",
        "A change of sign leaves a variance unchanged",
    ),
    Rule(
        "variance-linear-map",
        r"\operatorname{Var}[\mathbf{A} \mathbf{x}] = \mathbf{A} \operatorname{Var}[\mathbf{x}] \mathbf{A}^\top",
        "A constant matrix comes out of a covariance on both sides",
        given=_RANDOM_VECTOR_CONDITIONS,
        proof=("variance", "linearity", "expand"),
    ),
    Rule(
        "variance-sum",
        r"\operatorname{Var}[X + Y] = \operatorname{Var}[X] + \operatorname{Var}[Y] + 2 \operatorname{Cov}[X, Y]",
        "Variance of a sum",
        proof=("variance", "expand-centred", "expand", "linearity"),
    ),
    Rule(
        "variance-independent-sum",
        r"\operatorname{Var}[X + Y] = \operatorname{Var}[X] + \operatorname{Var}[Y]",
        "Variances of independent terms add",
        given=r"X \perp Y",
        proof=("variance-sum", "covariance-independent"),
    ),
    Rule(
        "variance-independent-series",
        r"\operatorname{Var}\left[\sum_{i=1}^{n} X_i\right] = \sum_{i=1}^{n} \operatorname{Var}[X_i]",
        "Variances of independent terms add",
        given=r"X_1, \dots, X_n \text{ independent}",
    ),
    Rule(
        "variance-series",
        r"\operatorname{Var}\left[\sum_{i=1}^{n} X_i\right] = "
        r"\sum_{i=1}^{n} \sum_{j=1}^{n} \operatorname{Cov}[X_i, X_j]",
        "The variance of a sum is the sum of all covariances",
    ),
    Rule(
        "total-variance",
        r"\operatorname{Var}[X] = \mathbb{E}[\operatorname{Var}[X \mid Y]] + \operatorname{Var}[\mathbb{E}[X \mid Y]]",
        "Law of total variance",
        given=r"Y \text{ random}",
        proof=("shortcut", "linearity", "tower"),
    ),
    Rule(
        "covariance-self",
        r"\operatorname{Cov}[X, X] = \operatorname{Var}[X]",
        "A variable's covariance with itself is its variance",
    ),
    Rule("covariance-constant", r"\operatorname{Cov}[c, X] = 0", "A constant has no covariance"),
    Rule(
        "covariance-sum",
        r"\operatorname{Cov}[X + Y, Z] = \operatorname{Cov}[X, Z] + \operatorname{Cov}[Y, Z]",
        _BILINEARITY_REASON,
        proof=("shortcut", "expand", "linearity"),
    ),
    Rule("covariance-negate", r"\operatorname{Cov}[-X, Y] = -\operatorname{Cov}[X, Y]", _BILINEARITY_REASON),
    Rule(
        "covariance-factor",
        r"\operatorname{Cov}[c X, Y] = c \operatorname{Cov}[X, Y]",
        _BILINEARITY_REASON,
        proof=("shortcut", "linearity"),
    ),
    Rule(
        "covariance-series",
        r"\operatorname{Cov}\left[\sum_{i=m}^{n} X_i, Y\right] = \sum_{i=m}^{n} \operatorname{Cov}[X_i, Y]",
        _BILINEARITY_REASON,
    ),
    Rule(
        "covariance-independent",
        r"\operatorname{Cov}[X, Y] = 0",
        "${X}$ and ${Y}$ are independent{given}, so uncorrelated",
        given=r"X \perp Y",
        proof=("shortcut", "independence"),
    ),
    Rule(
        "covariance-with-sum",
        r"\sum_{i=1}^{n} \operatorname{Cov}[X_i, X_j] = \operatorname{Var}[X_j]",
        "The ${X_i}$ are independent, so only the term with ${i = j}$ remains",
        given=(r"X_1, \dots, X_n \text{ independent}", r"j \in \{1, \dots, n\}"),
    ),
    Rule(
        "squared-deviations",
        r"\sum_{i=1}^{n} (x_i - m)^2 = \sum_{i=1}^{n} x_i^2 - n m^2",
        r"Expand the squares, and use ${\sum_{i=1}^{n} x_i = n m}$",
        given=MEAN_DEFINITION,
        proof=("expand", "split-sums", "out-of-sums", "sum-mean"),
    ),
)

_INEQUALITY_RULES = (
    Rule(
        "jensen-log",
        r"\log \mathbb{E}[X] \ge \mathbb{E}[\log X]",
        "Jensen's inequality: the logarithm is concave",
        defined="X > 0",
    ),
    Rule("jensen-exp", r"e^{\mathbb{E}[X]} \le \mathbb{E}[e^{X}]", "Jensen's inequality: the exponential is convex"),
    Rule(
        "jensen-square",
        r"\mathbb{E}[X]^2 \le \mathbb{E}[X^2]",
        "Jensen's inequality: the square is convex",
    ),
    Rule(
        "jensen-root",
        r"\sqrt{\mathbb{E}[X]} \ge \mathbb{E}[\sqrt{X}]",
        "Jensen's inequality: the root is concave",
        defined=r"X \ge 0",
    ),
    Rule("jensen-abs", r"|\mathbb{E}[X]| \le \mathbb{E}[|X|]", "Jensen's inequality: the absolute value is convex"),
    Rule(
        "jensen-reciprocal",
        r"\frac{1}{\mathbb{E}[X]} \le \mathbb{E}\left[\frac{1}{X}\right]",
        "Jensen's inequality: the reciprocal is convex",
        given="X > 0",
    ),
    Rule("markov", r"P(X \ge a) \le \frac{\mathbb{E}[X]}{a}", "Markov's inequality", given=(r"X \ge 0", "a > 0")),
    Rule("square-event", r"P(|X| \ge a) = P(X^2 \ge a^2)", "Square both sides of the event", given="a > 0"),
    Rule(
        "cauchy-schwarz",
        r"\mathbb{E}[X Y]^2 \le \mathbb{E}[X^2] \mathbb{E}[Y^2]",
        "Cauchy-Schwarz inequality",
    ),
)

RULES = (*_EXPECTATION_RULES, *_VARIANCE_RULES, *_INEQUALITY_RULES)
