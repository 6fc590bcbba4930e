"""The signature of every operator and named distribution: what each argument of an `Op` is."""

from typing import Literal, NamedTuple

Sort = Literal["scalar", "value", "array", "set", "statement", "distribution", "part"]
"""`scalar` is always a number; `value` takes its shape from its arguments; a `part` only occurs inside another node."""


class OperatorSpec(NamedTuple):
    """The sort of an operator's result, the names of its arguments, and a description."""

    sort: Sort
    arguments: str
    description: str


def _make_operators(sort: Sort, *rows: tuple[str, str, str]) -> dict[str, OperatorSpec]:
    return {
        name: OperatorSpec(sort, arguments, description)
        for names, arguments, description in rows
        for name in names.split()
    }


def _make_symmetric_map(*pairs: str) -> dict[str, str]:
    return {left: right for pair in pairs for left, right in (pair.split(), pair.split()[::-1])}


def get_interval_op(is_lower_open: bool, is_upper_open: bool) -> str:
    return tuple(INTERVAL_OPS)[is_lower_open + 2 * is_upper_open]


ELEMENTWISE_OPS = _make_operators(
    "value",
    ("exp log sqrt abs sign floor ceil", "x", "`log` is natural; `abs` of a matrix is read as `det`"),
    ("sin cos tan cot sec csc sinh cosh tanh arcsin arccos arctan artanh", "x", "circular and hyperbolic functions"),
    ("factorial double_factorial gamma digamma trigamma erf erfc", "x", "special functions"),
    ("normal_cdf sigmoid logit softplus relu", "x", "the usual functions of these names"),
)

# The first argument is bound in the second and in the optional fourth, a condition; the third is outside its scope.
BINDER_OPS = {
    **_make_operators(
        "value",
        ("sum prod", "variable body domain [condition]", "over a `range`, a set, or `whole`: all its values"),
        ("integral", "variable body domain", "over an oriented `interval`, a set, or `whole`: no limits written"),
        ("limit", "variable body point", "the point may be wrapped in `above` or `below`"),
        ("max_over min_over argmax argmin", "variable body domain [condition]", "the variable may be a `tuple`"),
        ("at", "variable body value", "the body, derivatives first, evaluated at the value"),
        ("between", "variable body interval", "the body at the upper end minus the body at the lower end"),
    ),
    **_make_operators(
        "set",
        ("union_over intersection_over", "variable body domain [condition]", "of a family of sets or events"),
        ("set_of", "variable statement domain", "the members of the domain of which the statement holds"),
    ),
    **_make_operators(
        "part", ("seq", "variable item range", "`x_1, ..., x_n`: its items are spliced into the parent's list")
    ),
}

DISTRIBUTION_OPS = _make_operators(
    "distribution",
    ("bernoulli", "p", "1 with probability p, else 0"),
    ("binomial", "n p", "successes in n trials"),
    ("poisson", "rate", "counts"),
    ("geometric", "p", "trials up to and including the first success"),
    ("geometric_failures", "p", "failures before the first success"),
    ("negative_binomial", "r p", "failures before the r-th success"),
    ("negative_binomial_trials", "r p", "trials up to and including the r-th success"),
    ("hypergeometric", "population successes draws", "successes in draws without replacement"),
    ("discrete_uniform", "a b", "the integers from a to b"),
    ("categorical", "probabilities", "1 to K, from a vector"),
    ("multinomial", "n probabilities", "a vector of counts"),
    ("uniform", "a b", "on an interval"),
    ("normal", "mean variance", "multivariate when the mean is a vector or the variance a matrix"),
    ("chi_squared", "k", "with k degrees of freedom"),
    ("exponential", "rate", "waiting time"),
    ("gamma_law", "shape rate", "the gamma distribution"),
    ("inverse_gamma", "shape scale", "the reciprocal of a gamma variable"),
    ("beta_law", "a b", "the beta distribution"),
    ("dirichlet", "concentrations", "on the simplex"),
    ("student_t", "nu", "with nu degrees of freedom"),
    ("laplace", "location scale", "double exponential"),
    ("cauchy", "location scale", "has no mean"),
    ("log_normal", "mu variance", "its logarithm is normal with these parameters"),
    ("named_law", "name parameters...", "a distribution outside this table; nothing is known of it"),
)

RELATION_OPS = _make_operators(
    "statement",
    ("eq ne lt le gt ge", "left right", "of numbers, arrays or sets; inside a probability, an event"),
    ("approx", "left right", "checked only against a rounded numeral"),
    ("propto", "left right", "equal up to a factor that is free of the variable of interest"),
    ("define assign", "left right", "`:=` and its variants; an update with an arrow"),
    ("tends", "left right", "a limit written with an arrow"),
    ("much_less much_greater", "left right", "informal; never checked"),
    ("in not_in subset subseteq supset supseteq", "left right", "`subset` allows equality, as most authors do"),
    ("succ succeq prec preceq", "left right", "the difference is symmetric and (semi)definite"),
)

OPERATORS: dict[str, OperatorSpec] = {
    **ELEMENTWISE_OPS,
    **BINDER_OPS,
    **DISTRIBUTION_OPS,
    **RELATION_OPS,
    **_make_operators(
        "value",
        ("add", "terms...", "`a - b` is `add(a, neg(b))`; a nested `add` was written in brackets"),
        ("mul", "factors...", "in order: the matrix product where factors are arrays"),
        ("neg pm", "x", "`pm` is one of the two signs, and `neg(pm(x))` the opposite one"),
        ("div", "numerator denominator", "by a scalar"),
        ("pow", "base exponent", "of a square matrix too, so the inverse is `pow(A, neg(1))`"),
        ("index", "name indices...", "a member of a family, or an entry: `ShapeInference.find_entry` tells which"),
        ("call", "function arguments...", "the function is a name, an `index` or a `prime`"),
        ("inverse_call", "function value", "the point at which the function takes the value"),
        ("cases", "value condition ...", "the first pair whose condition holds; `EMPTY_CONJUNCTION` is otherwise"),
        ("deriv", "body variable", "by a name or an entry; by an array it is the gradient, or the Jacobian"),
        ("nth_deriv", "body variable order", "a derivative by a scalar, of an order that is not a numeral"),
        ("cross", "left right", "the cross product of vectors"),
        ("hessian", "body variable", "second derivatives by a vector"),
        ("expect", "body conditions subscript", "`subscript` is a distribution, a density, a variable or a `sim`"),
        ("var std", "body conditions subscript", "`var` of a vector is its covariance matrix"),
        ("cov corr", "left right conditions subscript", "of vectors, the cross-covariance matrix"),
    ),
    **_make_operators(
        "scalar",
        ("pi e infinity", "", "constants"),
        ("const", "", "`+ const`: whatever does not depend on the variable of interest"),
        ("big_o little_o", "x [symbol]", "a term known only by its order; `symbol` is a variant such as `o_p` or Θ"),
        ("percent", "numeral", "a hundredth of it"),
        ("root log_base", "x degree_or_base", "the real root; the logarithm to a base"),
        ("binom beta mod", "a b", "binomial coefficient, beta function, remainder"),
        ("gammainc gammaincc", "a x", "the regularised lower and upper incomplete gamma functions"),
        ("betainc", "a b x", "the regularised incomplete beta function"),
        ("max min", "items...", "of a list"),
        ("gcd lcm", "items...", "greatest common divisor and least common multiple, of integers"),
        ("delta", "i j", "Kronecker's delta"),
        ("indicator", "event", "1 where an event or statement holds, else 0"),
        ("trace det rank", "matrix", "of a matrix"),
        ("norm", "array [order]", "Euclidean or Frobenius; the order is a number, `infinity` or `frobenius`"),
        ("inner", "left right", "the dot product"),
        ("entry", "array indices...", "of a compound array, such as `(AB)_{ij}`"),
        ("prob", "measure targets conditions", "`P`, `p` or `q` of two `and` lists of events and of variables' values"),
        ("pdf", "point distribution", "the density or mass of a named distribution: `N(x | m, v)`"),
        ("entropy", "variables conditions", "two `and` lists; the only variable may be a distribution or a density"),
        ("mutual", "left right conditions", "mutual information, of three `and` lists"),
        ("kl cross_entropy", "left right", "each side is a distribution's name, a named distribution or a density"),
    ),
    **_make_operators(
        "array",
        ("matrix", "rows...", "each a `row`; entries may be blocks"),
        ("tuple", "items...", "a row vector, so a column is `transpose(tuple(...))`"),
        ("transpose pinv vec softmax", "array", "`pinv` is the pseudo-inverse; `vec` stacks columns"),
        ("diag", "items...", "a diagonal matrix from a vector or a list; of a matrix, its diagonal"),
        ("hadamard kronecker", "left right", "elementwise and Kronecker products"),
        ("identity ones zeros", "[size]", "without a size, whatever conforms"),
    ),
    **_make_operators(
        "set",
        ("and or", "items...", "intersection and union of events or sets; of statements too"),
        ("not", "item", "complement or negation"),
        ("difference symmetric_difference product_set", "left right", "of sets"),
        ("set", "items...", "listed members; none for the empty set"),
        ("range", "lower upper", "the integers from lower to upper, which may be `infinity`"),
        ("interval open_interval left_open right_open", "lower upper", "real intervals"),
        ("reals", "sizes...", "scalars, vectors of one size, or matrices of two"),
        ("naturals integers positive_reals nonnegative_reals", "", "`naturals` begin at 0"),
        ("whole", "", "no domain was written"),
    ),
    **_make_operators(
        "statement",
        ("chain", "relations...", "two or more relations, each beginning where the last one ended"),
        ("all", "statements...", "statements listed side by side"),
        ("for", "statement conditions...", "`f(x) = ..., x > 0`: holds wherever the conditions do"),
        ("implies iff", "left right", "between statements"),
        (
            "sim",
            "variable distribution conditions",
            "`X | Y ~ distribution`, which may be a `prob` or a measure symbol",
        ),
        ("perp", "left right conditions", "independence, of three `and` lists"),
        ("independent pairwise_independent iid disjoint", "items conditions", "of the items of an `and` list"),
        ("partition", "parts whole", "the items of an `and` list are disjoint and make up the whole"),
        ("symmetric invertible orthogonal diagonal idempotent full_rank", "matrix", "`full_rank` is of the columns"),
        ("convex concave constant random", "name", "properties, declared in words"),
    ),
    **_make_operators(
        "part",
        ("row", "entries...", "of a `matrix`"),
        ("prime", "function", "the derivative of a function of one argument"),
        ("above below", "point", "the side from which a limit is taken"),
        ("unread", "", "a member of a document's formula that could not be parsed; see its `spelling` and `offset`"),
        ("frobenius", "", "the order of a norm"),
        ("given", "item conditions", "`A | B` in Python, and the bar among a call's arguments"),
    ),
}

STATEMENT_OPS = tuple(name for name, operator in OPERATORS.items() if operator.sort == "statement")
INEQUALITY_OPS = ("lt", "le", "gt", "ge")
CONVERSE_RELATIONS = _make_symmetric_map("eq eq", "ne ne", "lt gt", "le ge", "prec succ", "preceq succeq")
"""For each relation, the one that holds with the sides exchanged."""
NEGATED_RELATIONS = _make_symmetric_map("eq ne", "lt ge", "le gt")
"""For each relation, the one that holds exactly when it does not."""
INTERVAL_OPS = {
    "interval": ("ge", "le"),
    "left_open": ("gt", "le"),
    "right_open": ("ge", "lt"),
    "open_interval": ("gt", "lt"),
}
"""For each kind of interval, the relations of a member to the lower bound and to the upper bound."""
PERIODIC_OPS = ("sin", "cos", "tan", "floor", "ceil", "mod")
"""The operators that can make a term oscillate or be discontinuous infinitely often."""
MOMENT_OPS = ("expect", "var", "std", "cov", "corr")
PROBABILISTIC_OPS = (*MOMENT_OPS, "prob", "entropy", "mutual", "kl", "cross_entropy")
"""The operators whose value depends on a joint distribution."""
