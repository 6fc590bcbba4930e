"""The parametric distributions. Parameters are numbers, LaTeX or symbols; an ambiguous one requires a keyword."""

from typing import Literal

from symbayes.analysis import Context, ShapeInference, is_anonymous_size
from symbayes.coercion import Formula
from symbayes.distributions import DistributionFormulas, find_distribution
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    INFINITY,
    ONE,
    Expr,
    Num,
    Op,
    Sym,
    SymbayesError,
    get_free_symbols,
    get_free_variables,
    get_symbols,
    make_op,
    walk,
)
from symbayes.parsing import parse
from symbayes.probability.conversion import convert_to_exact_expr, decide_statement, is_scalar, simplify_exact_expr
from symbayes.probability.distribution import Distribution
from symbayes.probability.sources import VariableSource
from symbayes.probability.symbolic import symbol


class ParametricDistribution(Distribution):
    """A distribution of a standard parametric family."""

    def __init__(
        self, operator: str, name: Formula, source: VariableSource | None = None, **parameters: Formula
    ) -> None:
        """`parameters` are in the order of the arguments of `operator`; error messages refer to them by keyword."""
        distribution = make_op(operator, *(_convert_parameter(keyword, value) for keyword, value in parameters.items()))
        used_names = {node.base_name.upper() for node in walk(distribution) if isinstance(node, Sym)}
        variable = symbol(next((letter for letter in "XYZ" if letter not in used_names), "X") if name is None else name)
        formulas = find_distribution(distribution, ShapeInference(Context(), distribution))
        assert formulas is not None
        if formulas.spec.is_multivariate and isinstance(variable, Sym):
            variable = Sym(variable.base_name.lower(), "bold", *variable.key[2:])
        if variable in get_free_variables(distribution):
            raise SymbayesError(f"{variable} is both the variable and a parameter: choose another `name`")
        _validate_parameters(formulas, list(parameters))
        assumptions = (
            make_op("sim", variable, distribution, EMPTY_CONJUNCTION),
            *_get_deviation_assumptions(distribution),
        )
        self.has_default_name = name is None
        super().__init__(
            variable,
            formulas,
            assumptions,
            source or (None if name is None else VariableSource(assumptions, variable, assumptions)),
        )


def _get_deviation_assumptions(distribution: Op) -> list[Expr]:
    """Return `s > 0` if the variance of `distribution` is `s^2`, since `s` is then the standard deviation."""
    match distribution:
        case Op("normal" | "log_normal", (_, Op("pow", (Sym() as deviation, Num(2))))) if not deviation.is_bold:
            return [make_op("gt", deviation, 0)]
    return []


def _convert_parameter(keyword: str, value: Formula) -> Expr:
    try:
        converted_value = convert_to_exact_expr(value)
    except SymbayesError as error:
        raise SymbayesError(f"{keyword}: {error}") from None
    if converted_value in (INFINITY, -INFINITY):
        raise SymbayesError(f"{keyword} must be finite")
    return converted_value


def _validate_parameters(formulas: DistributionFormulas, keywords: list[str]) -> None:
    spec = formulas.spec
    placeholders = [parse(parameter) for parameter in spec.parameters]
    shapes = ShapeInference(Context(), *formulas.arguments)
    parameters = list(zip(keywords, placeholders, formulas.arguments, strict=True))
    for keyword, placeholder, value in parameters:
        is_array = isinstance(placeholder, Sym) and placeholder.is_bold
        if is_array == shapes.is_scalar(value):
            raise SymbayesError(
                f"{keyword} of the {spec.title} distribution must be"
                f" {'a list or a bold symbol' if is_array else 'a number'}, not {value}"
            )
    generic_formulas = DistributionFormulas(formulas.key, tuple(placeholders), Sym("K") if formulas.length else None)
    for rule, requirement in zip(generic_formulas.requirements, formulas.requirements, strict=True):
        if decide_statement(requirement) is False:
            used_symbols = {free_symbol.unbolded for free_symbol in get_free_symbols(rule)}
            descriptions = (
                f"{keyword} = {value}"
                for keyword, placeholder, value in parameters
                if get_symbols(placeholder)[0].unbolded in used_symbols
            )
            raise SymbayesError(
                f"invalid {' and '.join(descriptions)}:"
                f" the {spec.title} law on {', '.join(map(str, placeholders))} needs {rule}"
            )


def _select_parameter(*positional_arguments: Formula, **choices: Formula) -> tuple[str, Expr]:
    """Return the keyword and the value of the one alternative in `choices` that is set. `positional_arguments` must be
    empty.
    """
    if positional_arguments:
        suggestions = " or ".join(f"{keyword}={positional_arguments[0]!r}" for keyword in choices)
        raise SymbayesError(f"the positional argument {positional_arguments[0]!r} is ambiguous: write {suggestions}")
    passed_values = {keyword: value for keyword, value in choices.items() if value is not None}
    if len(passed_values) != 1:
        raise SymbayesError(f"pass exactly one of {', '.join(f'{keyword}=' for keyword in choices)}")
    [(keyword, value)] = passed_values.items()
    converted_value = _convert_parameter(keyword, value)
    if is_scalar(converted_value) and decide_statement(make_op("gt", converted_value, 0)) is False:
        raise SymbayesError(f"invalid {keyword} = {converted_value}: it must be positive")
    return keyword, converted_value


def _resolve_variance(*positional_arguments: Formula, **choices: Formula) -> Expr:
    keyword, value = _select_parameter(*positional_arguments, **choices)
    return (
        simplify_exact_expr(value**2)
        if keyword == "sd"
        else simplify_exact_expr(ONE / value)
        if keyword == "precision"
        else value
    )


def _resolve_rate(*positional_arguments: Formula, rate: Formula, scale: Formula) -> Expr:
    keyword, value = _select_parameter(*positional_arguments, rate=rate, scale=scale)
    return value if keyword == "rate" else simplify_exact_expr(ONE / value)


def _select_operator(counts: str, **operators: str) -> str:
    if counts not in operators:
        raise SymbayesError(f"counts must be {' or '.join(map(repr, operators))}, not {counts!r}")
    return operators[counts]


class Bernoulli(ParametricDistribution):
    """The Bernoulli distribution: 1 with probability `p`, and otherwise 0.

    >>> sb.Bernoulli("p").mean()
    p
    """

    def __init__(self, p: Formula, *, name: Formula = None) -> None:
        super().__init__("bernoulli", name, p=p)


class Binomial(ParametricDistribution):
    """The number of successes in `n` independent trials, each with success probability `p`.

    >>> sb.Binomial(4, "1/2").pmf(2)
    3/8
    """

    def __init__(self, n: Formula, p: Formula, *, name: Formula = None) -> None:
        super().__init__("binomial", name, n=n, p=p)


class Poisson(ParametricDistribution):
    """The Poisson distribution with mean `rate`.

    >>> sb.Poisson(3).variance()
    3
    """

    def __init__(self, rate: Formula, *, name: Formula = None) -> None:
        super().__init__("poisson", name, rate=rate)


class Geometric(ParametricDistribution):
    """The number of trials up to and including the first success, each with success probability `p`.

    With `counts="failures"`, it is the number of failures before that success.

    >>> sb.Geometric("1/6").mean(), sb.Geometric("1/6", counts="failures").mean()
    (6, 5)
    """

    def __init__(self, p: Formula, *, counts: Literal["trials", "failures"] = "trials", name: Formula = None) -> None:
        super().__init__(_select_operator(counts, trials="geometric", failures="geometric_failures"), name, p=p)


class NegativeBinomial(ParametricDistribution):
    """The number of failures before the `r`-th success, in independent trials with success probability `p`.

    With `counts="trials"`, it is the number of trials up to and including that success.

    >>> sb.NegativeBinomial(3, "1/4").mean()
    9
    """

    def __init__(
        self, r: Formula, p: Formula, *, counts: Literal["trials", "failures"] = "failures", name: Formula = None
    ) -> None:
        operator = _select_operator(counts, trials="negative_binomial_trials", failures="negative_binomial")
        super().__init__(operator, name, r=r, p=p)


class Hypergeometric(ParametricDistribution):
    """The number of successes in `draws` draws without replacement from a `population` with `successes` successes.

    >>> sb.Hypergeometric(population=5, successes=3, draws=2).pmf(2)
    3/10
    """

    def __init__(self, population: Formula, successes: Formula, draws: Formula, *, name: Formula = None) -> None:
        super().__init__("hypergeometric", name, population=population, successes=successes, draws=draws)


class DiscreteUniform(ParametricDistribution):
    """The uniform distribution on the integers from `a` to `b` inclusive.

    >>> sb.DiscreteUniform(1, 6).mean()
    7/2
    """

    def __init__(self, a: Formula, b: Formula, *, name: Formula = None) -> None:
        super().__init__("discrete_uniform", name, a=a, b=b)


class Categorical(ParametricDistribution):
    """The distribution on 1 to K with the K `probabilities`. For named outcomes, use `Experiment`.

    >>> sb.Categorical([0.2, 0.3, 0.5]).pmf(2)
    0.3
    """

    def __init__(self, probabilities: Formula, *, name: Formula = None) -> None:
        super().__init__("categorical", name, probabilities=probabilities)


class Multinomial(ParametricDistribution):
    """The vector of category counts in `n` independent trials with the category `probabilities`.

    >>> sb.Multinomial(4, ["1/4", "3/4"]).mean()
    (1, 3)ᵀ
    """

    def __init__(self, n: Formula, probabilities: Formula, *, name: Formula = None) -> None:
        super().__init__("multinomial", name, n=n, probabilities=probabilities)


class Uniform(ParametricDistribution):
    """The uniform distribution on the real interval from `a` to `b`.

    >>> sb.Uniform(0, 4).cdf(1)
    1/4
    """

    def __init__(self, a: Formula = 0, b: Formula = 1, *, name: Formula = None) -> None:
        super().__init__("uniform", name, a=a, b=b)


class Normal(ParametricDistribution):
    """The normal distribution with `mean` and exactly one of the keywords `variance`, `sd` and `precision`.

    >>> sb.Normal(1, sd=2).variance()
    4
    """

    def __init__(
        self,
        mean: Formula,
        *positional: Formula,
        variance: Formula = None,
        sd: Formula = None,
        precision: Formula = None,
        name: Formula = None,
    ) -> None:
        resolved_variance = _resolve_variance(*positional, variance=variance, sd=sd, precision=precision)
        super().__init__("normal", name, mean=mean, variance=resolved_variance)


class MultivariateNormal(ParametricDistribution):
    """The multivariate normal distribution with `mean` and either `covariance` or `precision`.

    A scalar `covariance` or `precision` denotes that multiple of the identity matrix.

    >>> sb.MultivariateNormal([1, 2], [[2, 1], [1, 2]]).mean()
    (1, 2)ᵀ
    """

    def __init__(
        self, mean: Formula, covariance: Formula = None, *, precision: Formula = None, name: Formula = None
    ) -> None:
        keyword, matrix = _select_parameter(covariance=covariance, precision=precision)
        mean_vector = _convert_parameter("mean", mean)
        matrix = matrix if keyword == "covariance" else simplify_exact_expr(matrix**-1)
        shapes = ShapeInference(Context(), mean_vector, matrix)
        if shapes.is_scalar(matrix):
            size = shapes.get_shape(mean_vector)[0]
            matrix = Op("mul", (matrix, make_op("identity") if is_anonymous_size(size) else make_op("identity", size)))
        super().__init__("normal", name, mean=mean_vector, covariance=matrix)


class ChiSquared(ParametricDistribution):
    """The sum of `df` squared independent standard normal variables.

    >>> sb.ChiSquared(3).variance()
    6
    """

    def __init__(self, df: Formula, *, name: Formula = None) -> None:
        super().__init__("chi_squared", name, df=df)


class Exponential(ParametricDistribution):
    """The exponential distribution with exactly one of the keywords `rate` and `scale`. The scale is the mean.

    >>> sb.Exponential(rate=2).mean(), sb.Exponential(scale=2).mean()
    (½, 2)
    """

    def __init__(self, *positional: Formula, rate: Formula = None, scale: Formula = None, name: Formula = None) -> None:
        super().__init__("exponential", name, rate=_resolve_rate(*positional, rate=rate, scale=scale))


class Gamma(ParametricDistribution):
    """The gamma distribution with `shape` and exactly one of the keywords `rate` and `scale`.

    >>> sb.Gamma(2, rate=3).mean()
    2/3
    """

    def __init__(
        self, shape: Formula, *positional: Formula, rate: Formula = None, scale: Formula = None, name: Formula = None
    ) -> None:
        super().__init__("gamma_law", name, shape=shape, rate=_resolve_rate(*positional, rate=rate, scale=scale))


class InverseGamma(ParametricDistribution):
    """The reciprocal of a gamma variable with `shape` whose rate is `scale`.

    >>> sb.InverseGamma(3, 4).mean()
    2
    """

    def __init__(self, shape: Formula, scale: Formula, *, name: Formula = None) -> None:
        super().__init__("inverse_gamma", name, shape=shape, scale=scale)


class Beta(ParametricDistribution):
    """The beta distribution on the interval from 0 to 1, with mean `a / (a + b)`.

    >>> sb.Beta(2, 3).mean()
    2/5
    """

    def __init__(self, a: Formula, b: Formula, *, name: Formula = None) -> None:
        super().__init__("beta_law", name, a=a, b=b)


class Dirichlet(ParametricDistribution):
    """The Dirichlet distribution on probability vectors, with the vector of `concentrations`.

    >>> sb.Dirichlet([1, 3]).mean()
    (1/4, 3/4)ᵀ
    """

    def __init__(self, concentrations: Formula, *, name: Formula = None) -> None:
        super().__init__("dirichlet", name, concentrations=concentrations)


class StudentT(ParametricDistribution):
    """Student's t distribution with location 0 and `df` degrees of freedom.

    >>> sb.StudentT(4).variance()
    2
    """

    def __init__(self, df: Formula, *, name: Formula = None) -> None:
        super().__init__("student_t", name, df=df)


class Laplace(ParametricDistribution):
    """The Laplace distribution, whose density is proportional to `exp(-|x - location| / scale)`.

    >>> sb.Laplace(0, 3).variance()
    18
    """

    def __init__(self, location: Formula, scale: Formula, *, name: Formula = None) -> None:
        super().__init__("laplace", name, location=location, scale=scale)


class Cauchy(ParametricDistribution):
    """The Cauchy distribution with median `location` and interquartile range `2 * scale`. It has no mean.

    >>> sb.Cauchy(0, 1).median()
    0.0
    """

    def __init__(self, location: Formula, scale: Formula, *, name: Formula = None) -> None:
        super().__init__("cauchy", name, location=location, scale=scale)


class LogNormal(ParametricDistribution):
    """The distribution of a variable whose logarithm is normal with mean `mu` and either `variance` or `sd`.

    >>> sb.LogNormal(0, variance=4).mean()
    exp(2) ≈ 7.38906
    """

    def __init__(
        self, mu: Formula, *positional: Formula, variance: Formula = None, sd: Formula = None, name: Formula = None
    ) -> None:
        super().__init__("log_normal", name, mu=mu, variance=_resolve_variance(*positional, variance=variance, sd=sd))
