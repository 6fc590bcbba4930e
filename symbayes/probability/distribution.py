"""A random variable with a known distribution, queried exactly or on arrays."""

from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from symbayes.analysis import Context
from symbayes.analysis.assumptions import DistributedAs
from symbayes.coercion import Formula
from symbayes.distributions import DistributionFormulas
from symbayes.expr import (
    EMPTY_CONJUNCTION,
    INFINITY,
    ONE,
    ZERO,
    Expr,
    Op,
    Sym,
    SymbayesError,
    add,
    get_free_variables,
    get_rational,
    is_op,
    make_conjunction,
    make_fresh_symbol,
    make_op,
    substitute,
    walk,
)
from symbayes.expr.views import as_bounds, as_probability
from symbayes.numeric import Function, lambdify
from symbayes.numeric.arguments import convert_argument
from symbayes.numeric.frames import Array
from symbayes.probability import sampling
from symbayes.probability.answers import Answer
from symbayes.probability.axes import Axes
from symbayes.probability.conversion import convert_to_exact_expr, decide_statement, simplify_exact_expr
from symbayes.probability.intervals import Interval, IntervalSolver, intersect_intervals
from symbayes.probability.sources import SourceByVariable, SourcedFormula, VariableSource, merge_sources
from symbayes.probability.symbolic import E, P, Var, make_conditional_probability, p
from symbayes.probability.variables import Variable
lazy from symbayes.probability.conjugate import Posterior, compute_posterior
lazy from symbayes.probability.plots import plot_cdf, plot_density, plot_distribution
lazy from symbayes.problems import derive, maximize
lazy from symbayes.proof import Derivation

_MAX_SUMMED_MASSES = 400
"""An exact probability sums up to this many masses; a longer range uses the special function of the CDF."""
_KEYS_WITH_ENDPOINT_DENSITY = ("gamma_law", "chi_squared", "beta_law")
_KEYS_WITHOUT_MGF = ("student_t", "cauchy", "log_normal", "inverse_gamma")


class Distribution(Variable):
    """The base class of all distributions. An instance is also a random variable with that distribution.

    A method called with a number or a symbol returns an `Answer`; with a NumPy array, it returns an array of floats.

    The constructor of each subclass takes a `name` for the variable, by default X. It raises `SymbayesError` for
    invalid parameters, which may be numbers, LaTeX or symbols. `givens` holds the assumptions that define the variable,
    for `derive` and `verify`.

    >>> X = sb.Binomial(4, "1/2")
    >>> X.probability(X < 2), X.pmf([0, 1])
    (5/16, array([0.0625, 0.25  ]))
    """

    _parameter_sources: SourceByVariable

    def __new__(cls, *parameters: Any, **named_parameters: Any) -> Self:
        instance = super().__new__(cls)
        values = [value for value in (*parameters, *named_parameters.values()) if isinstance(value, SourcedFormula)]
        instance._parameter_sources = merge_sources(values)[1]
        if conflicting_names := [
            source.name for variable, source in instance._parameter_sources.items() if variable != source.name
        ]:
            raise SymbayesError(
                f"two variables among the parameters are both called {conflicting_names[0]}: pass one a `name`"
            )
        return instance

    def __init__(
        self, name: Expr, formulas: DistributionFormulas, givens: Sequence[Expr], source: VariableSource | None = None
    ) -> None:
        """Create a new variable unless `source` is passed. `_parameter_sources` holds the random parameters."""
        self._source = source or VariableSource(object(), name, tuple(givens))
        super().__init__(name, {name: self._source})
        self.formulas = formulas
        self.givens = tuple(givens)
        """The assumptions that define the variable, for `derive` and `verify`."""
        self._context = Context(givens)
        self._compiled_functions: dict[str, Function] = {}

    @property
    def is_discrete(self) -> bool:
        """Whether the distribution has a probability mass function."""
        return self.formulas.is_discrete

    @property
    def support(self) -> Expr:
        """The set of possible values; for a vector, the statement that characterizes them."""
        support = self.formulas.support
        return (
            make_conjunction(*self.formulas.get_support_conditions(self._point))
            if support is None
            else simplify_exact_expr(support)
        )

    def __repr__(self) -> str:
        return str(self.givens[0])

    def _repr_latex_(self) -> str:
        return self._statement_()._repr_latex_()

    def _statement_(self) -> Expr:
        return self.givens[0]

    def density(self, x: Formula) -> Any:
        """Return the probability mass or density at `x`, which is 0 outside the support."""
        return self._evaluate_at_point(
            "density", x, lambda point: (P if self.is_discrete else p)(self.equals(point)), self._build_density
        )

    def pmf(self, x: Formula) -> Any:
        """Return the probability mass at `x`. The distribution must be discrete."""
        if not self.is_discrete:
            raise SymbayesError(
                f"{self.symbol} is continuous, so it has a pdf, and each single value has probability 0"
            )
        return self.density(x)

    def pdf(self, x: Formula) -> Any:
        """Return the probability density at `x`. The distribution must be continuous."""
        if self.is_discrete:
            raise SymbayesError(f"{self.symbol} is discrete, so it has a pmf and no pdf")
        return self.density(x)

    def log_density(self, x: Formula) -> Any:
        """Return the natural logarithm of `density(x)`."""
        return self._evaluate_at_point(
            "log_density",
            x,
            lambda point: make_op("log", self.density(point).question),
            lambda point: make_op("log", self._build_density(point)),
        )

    def cdf(self, x: Formula) -> Any:
        """Return P(X <= x)."""
        return self._compute_cumulative_probability("le", x, self.formulas.extended_cdf)

    def tail(self, x: Formula) -> Any:
        """Return P(X > x), with full relative accuracy for small values."""
        return self._compute_cumulative_probability("gt", x, self.formulas.extended_survival_function)

    def mgf(self, t: Formula = None) -> Any:
        """Return E[exp(t X)], which is infinite where it diverges. By default `t` is a symbol."""
        t = Sym("t", "bold" * self._is_vector) if t is None else t
        return self._evaluate_at_point(
            "mgf",
            t,
            lambda point: E(make_op("exp", (point.T if self._is_vector else point) * self.symbol)),
            self._build_mgf,
        )

    def probability(self, *events: Formula, given: Formula = None) -> Answer:
        """Return the probability that all `events` occur, conditional on `given`.

        An event is a combination of bounds on the variable, such as `(2 < X) & (X <= 5)`, or the same in LaTeX.
        """
        *trees, condition = self._resolve_events([*events, given])
        question = make_conditional_probability(trees, condition)
        _, event, condition = question.args
        value, stable_value = self._compute_probability(make_conjunction(event, condition))
        if condition.args:
            evidence, stable_evidence = self._compute_probability(condition)
            if simplify_exact_expr(evidence) == ZERO:
                raise SymbayesError(f"cannot condition on {condition}: its probability is 0")
            value, stable_value = value / evidence, stable_value / stable_evidence
        return Answer(question, self._context, value, stable_value=stable_value)

    def _resolve_formulas(self, items: Sequence[Formula]) -> tuple[list[Formula], SourceByVariable]:
        """Return `items` as formulas, and the variables in them that are neither this one nor its parameters."""
        known_sources = {**self._parameter_sources, **self.sources}
        sources = merge_sources(items)[1]
        is_single_variable = len(sources) == 1 and all(
            item is None or isinstance(item, SourcedFormula) for item in items
        )
        if is_single_variable and all(source.assumptions == self.givens for source in sources.values()):
            known_sources = {
                **known_sources,
                **sources,
            }  # An identical variable gives the same answer if it is the only one.
        trees, sources = merge_sources(items, known_sources)
        return trees, {variable: source for variable, source in sources.items() if variable not in known_sources}

    def _resolve_events(self, events: Sequence[Formula]) -> list[Formula]:
        trees, other_sources = self._resolve_formulas(events)
        for source in other_sources.values():
            raise SymbayesError(
                f"the event depends on {source.assumptions[0]}, which is a different variable from {self}, and their"
                " joint distribution is unknown"
            )
        return trees

    def mean(self, quantity: Formula = None) -> Answer:
        """Return the mean of the variable, or of `quantity`, a formula in it such as `X**2`."""
        return self._compute_statistic("mean", E(self.symbol)) if quantity is None else self._derive_moment(E, quantity)

    def variance(self, quantity: Formula = None) -> Answer:
        """Return the variance of the variable or of the formula `quantity`; for a vector, the covariance matrix."""
        return (
            self._compute_statistic("variance", Var(self.symbol))
            if quantity is None
            else self._derive_moment(Var, quantity)
        )

    def _derive_moment(self, moment: Callable[[Formula], Expr], quantity: Formula) -> Answer:
        """Derive `moment` of `quantity`. Other variables keep their distributions, with no assumed independence."""
        (tree,), other_sources = self._resolve_formulas([quantity])
        question, context = moment(tree), self._context
        for variable, source in other_sources.items():
            context = context.with_assumptions(
                *(substitute(assumption, {source.name: variable}) for assumption in source.assumptions)
            )
        derivation = derive(question, given=context)
        unevaluated_nodes = (
            node for node in walk(derivation.result) if is_op(node, "expect", "var", "cov") or node in other_sources
        )
        if (remainder := next(unevaluated_nodes, None)) is not None:
            known_distributions = (
                ", ".join(
                    str(assumption.source)
                    for assumption in context.select_assumptions(DistributedAs, includes_quantified=False)
                )
                or self
            )
            raise SymbayesError(f"{remainder} could not be derived from {known_distributions} alone")
        value = (
            make_op("cases", derivation.result, make_conjunction(*derivation.assumed))
            if derivation.assumed
            else derivation.result
        )
        return self._check_existence(Answer(question, context, value, build_derivation=lambda: derivation))

    def _check_existence(self, answer: Answer) -> Answer:
        """Evaluate a sum or an integral in `answer` eagerly, so that divergence raises an error at the call."""
        if answer.requires_quadrature and not get_free_variables(answer.result):
            try:
                np.asarray(answer)
            except SymbayesError as error:
                raise SymbayesError(f"{answer.question} does not exist, or cannot be computed: {error}") from None
        return answer

    def median(self) -> float:
        """Return the smallest median, in floating point."""
        return float(self.quantile(0.5))

    def mode(self) -> Answer:
        """Return a value at which the mass or density is largest."""
        question = make_op(
            "argmax", self._point, self.density(self._point).question, self.formulas.support or make_op("whole")
        )
        return self._compute_statistic(
            "mode", question, None if self.is_discrete or self._is_vector else self._maximize_density
        )

    def _maximize_density(self) -> Derivation:
        endpoints = zip(("gt", "lt"), self.support.args, strict=True)
        bounds = [
            make_op(relation, self._point, bound) for relation, bound in endpoints if bound not in (-INFINITY, INFINITY)
        ]
        assumptions = [
            *bounds,
            *(
                constraint
                for constraint in (*self.formulas.requirements, *self.givens)
                if _is_parameter_bound(constraint)
            ),
        ]
        return maximize(simplify_exact_expr(self.formulas.density(self._point)), wrt=self._point, given=assumptions)

    def entropy(self) -> Answer:
        """Return the entropy in nats."""
        density = self.formulas.density
        value = self.formulas.entropy or -self._integrate_over_support(
            lambda x: density(x) * make_op("log", density(x))
        )
        return Answer(make_op("entropy", make_conjunction(self.symbol), EMPTY_CONJUNCTION), self._context, value)

    def quantile(self, level: float | Array) -> Any:
        """Return the smallest x with P(X <= x) >= `level`, in floating point."""
        self._require_numeric_parameters("a quantile")
        return sampling.compute_quantiles(self, convert_argument("level", level).astype(float))[()]

    def sample(self, size: int | tuple[int, ...] = (), seed: int | np.random.Generator | None = None) -> Any:
        """Return random draws of shape `size` from a generator seeded with `seed`. NumPy's global state is not used."""
        self._require_numeric_parameters("sampling")
        if not all(isinstance(n, Integral) and n >= 0 for n in (size if isinstance(size, tuple) else [size])):
            raise SymbayesError(f"size must be a non-negative integer or a tuple of them, not {size!r}")
        try:
            rng = np.random.default_rng(seed)
        except TypeError, ValueError:
            raise SymbayesError(f"seed must be a non-negative integer or a NumPy generator, not {seed!r}") from None
        return sampling.draw_samples(self, size, rng)

    def update(self, likelihood: Distribution, observed: Any) -> Posterior:
        """Return the posterior of this prior after `observed`, one or more independent draws from `likelihood`."""
        return compute_posterior(self, likelihood, observed)

    def plot(self, event: Formula = None, ax: Sequence[Axes] | None = None) -> Sequence[Axes]:
        """Draw the density and the CDF on the pair of axes `ax`, with `event` shaded, and return the axes."""
        return plot_distribution(self, event, ax)

    def plot_density(self, event: Formula = None, ax: Axes | None = None) -> Axes:
        """Draw the mass or density on `ax`, with `event` shaded, and return the axes."""
        return plot_density(self, event, ax)

    def plot_cdf(self, event: Formula = None, ax: Axes | None = None) -> Axes:
        """Draw the CDF on `ax`, with `event` shaded, and return the axes."""
        return plot_cdf(self, event, ax)

    def solve_event(self, event: Formula) -> list[Interval]:
        """Return the disjoint intervals of the support on which `event` holds."""
        support = self._get_ordered_support()
        intervals = IntervalSolver(self.symbol, self.is_discrete).solve_event(
            as_probability(make_conditional_probability(self._resolve_events([event]), None)).targets
        )
        return [
            overlap
            for interval in intervals
            for overlap in intersect_intervals(interval, Interval(*map(simplify_exact_expr, support.args)))
        ]

    @property
    def _is_vector(self) -> bool:
        return self.formulas.support is None

    @cached_property
    def _point(self) -> Sym:
        """A fresh symbol for a value of the variable."""
        used_symbols = {
            node.unbolded for assumption in self.givens for node in walk(assumption) if isinstance(node, Sym)
        }
        point = make_fresh_symbol(Sym("x"), used_symbols, "xuvz")
        return point.bold if self._is_vector else point

    def _get_ordered_support(self) -> Expr:
        if (support := self.formulas.support) is None or not support.args:
            raise SymbayesError(f"{self.symbol} has no CDF: its values are not ordered scalars")
        return support

    def _require_numeric_parameters(self, purpose: str) -> None:
        if variables := [variable for argument in self.formulas.arguments for variable in get_free_variables(argument)]:
            raise SymbayesError(f"{purpose} requires numeric parameters, but {self} has the symbol {variables[0]}")

    def _evaluate_at_point(
        self, key: str, x: Formula, question: Callable[[Expr], Expr], value: Callable[[Expr], Expr]
    ) -> Any:
        if not self._is_batch(x):
            point = convert_to_exact_expr(x)
            answer = Answer(question(point), self._context, value(point))
            return self._check_existence(answer) if key == "mgf" else answer
        self._require_numeric_parameters("evaluation on an array")
        if key not in self._compiled_functions:
            self._compiled_functions[key] = lambdify([self._point], value(self._point))
        return self._compiled_functions[key](x)

    def _is_batch(self, x: Formula) -> bool:
        is_listed = isinstance(x, list | tuple | range) and np.ndim(np.asarray(x, dtype=object)) > self._is_vector
        return is_listed or isinstance(x, np.ndarray)

    def _build_density(self, point: Expr) -> Expr:
        """Return the density at `point`. At an endpoint that the support excludes, return its limit, as SciPy does."""
        support = self.formulas.support
        if support is not None and is_op(support, "open_interval") and self.formulas.key in _KEYS_WITH_ENDPOINT_DENSITY:
            support_condition = make_op(
                "in",
                point,
                make_op("right_open" if as_bounds(support).upper == INFINITY else "interval", *support.args),
            )
            return make_op("cases", self.formulas.density(point), support_condition, ZERO, EMPTY_CONJUNCTION)
        return self.formulas.extended_density(point)

    def _compute_cumulative_probability(
        self, relation: str, x: Formula, extended_function: Callable[[Expr], Expr | None]
    ) -> Any:
        self._get_ordered_support()
        if not self._is_batch(x) and not get_free_variables(convert_to_exact_expr(x)):
            return self.probability(make_op(relation, self.symbol, convert_to_exact_expr(x)))
        return self._evaluate_at_point(
            relation,
            x,
            lambda point: P(make_op(relation, self.symbol, point)),
            lambda point: extended_function(point) or ZERO,
        )

    def _compute_probability(self, event: Expr) -> tuple[Expr, Expr]:
        """Return the probability of `event` in its conventional form, and in a form that is accurate in both tails."""
        parts = [self._compute_interval_probability(*interval) for interval in self.solve_event(event)]
        return add(*(part[0] for part in parts)), add(*(part[1] for part in parts))

    def _compute_interval_probability(self, lower: Expr, upper: Expr) -> tuple[Expr, Expr]:
        def evaluate_at_bound(
            extended_function: Callable[[Expr], Expr | None], point: Expr, at_negative_infinity: Expr, at_infinity: Expr
        ) -> Expr:
            return (
                at_negative_infinity
                if point == -INFINITY
                else at_infinity
                if point == INFINITY
                else extended_function(point) or ZERO
            )

        if lower == upper:
            mass = self._build_density(lower) if self.is_discrete else ZERO
            return mass, mass
        bounds = (lower - ONE if self.is_discrete and lower != -INFINITY else lower, upper)
        lower_cdf, upper_cdf = (evaluate_at_bound(self.formulas.extended_cdf, bound, ZERO, ONE) for bound in bounds)
        lower_survival, upper_survival = (
            evaluate_at_bound(self.formulas.extended_survival_function, bound, ONE, ZERO) for bound in bounds
        )
        value = lower_survival if upper == INFINITY else upper_cdf - lower_cdf
        stable_value = make_op(
            "cases",
            lower_survival - upper_survival,
            make_op("gt", lower_cdf, ONE / 2),
            upper_cdf - lower_cdf,
            EMPTY_CONJUNCTION,
        )
        if self.is_discrete:
            value = self._sum_masses(lower, upper) or value
        if lower != -INFINITY and upper != INFINITY and not decide_statement(is_ordered := make_op("le", lower, upper)):
            return make_op("cases", value, is_ordered, ZERO, EMPTY_CONJUNCTION), make_op(
                "cases", stable_value, is_ordered, ZERO, EMPTY_CONJUNCTION
            )
        return value, stable_value

    def _sum_masses(self, lower: Expr, upper: Expr) -> Expr | None:
        """Return the sum of the masses from `lower` to `upper`, possibly by its complement, or `None`."""
        if get_rational(upper) is None and (support := self.formulas.support) and upper == as_bounds(support).upper:
            complement = self._sum_masses(
                simplify_exact_expr(as_bounds(support).lower), simplify_exact_expr(lower - ONE)
            )
            return complement and ONE - complement
        first_point, last_point = get_rational(lower), get_rational(upper)
        if first_point is None or last_point is None or last_point - first_point > _MAX_SUMMED_MASSES:
            return None
        if last_point - first_point < 12:
            return add(
                *(
                    self.formulas.density(convert_to_exact_expr(point))
                    for point in range(int(first_point), int(last_point) + 1)
                )
            )
        return make_op("sum", self._point, self.formulas.density(self._point), make_op("range", lower, upper))

    def _integrate_over_support(self, body: Callable[[Expr], Expr], *other_exprs: Expr) -> Expr:
        """Return the sum or the integral of `body` over the support, with a variable that is not in `other_exprs`."""
        if (support := self.formulas.support) is None:
            raise SymbayesError(f"this quantity is not implemented for the {self.formulas.spec.title} distribution")
        domain = support if self.is_discrete else Op("interval", support.args)
        x = make_fresh_symbol(
            self._point, {node for part in (*self.givens, *other_exprs) for node in walk(part)}, "xuvz"
        )
        return make_op("sum" if self.is_discrete else "integral", x, body(x), domain)

    def _build_mgf(self, t: Expr) -> Expr:
        value, support = self.formulas.mgf(t), self.formulas.support
        if value is None:
            if self.formulas.key in _KEYS_WITHOUT_MGF:
                raise SymbayesError(f"the {self.formulas.spec.title} distribution has no moment generating function")
            return self._integrate_over_support(lambda x: make_op("exp", t * x) * self.formulas.density(x), t)
        if not (conditions := self.formulas.get_conditions("mgf", t)):
            return value
        is_bounded = support is not None and INFINITY not in support.args
        return make_op(
            "cases", value, make_conjunction(*conditions), ONE if is_bounded else INFINITY, EMPTY_CONJUNCTION
        )

    def _compute_statistic(
        self, statistic: str, question: Expr, build_derivation: Callable[[], Derivation] | None = None
    ) -> Answer:
        value: Expr | None = getattr(self.formulas, statistic)
        truths = {
            condition: decide_statement(condition, self._context)
            for condition in self.formulas.get_conditions(statistic)
        }
        conditions = [condition for condition, truth in truths.items() if not truth]
        if value is None or False in truths.values():
            requirement = f": that requires {' and '.join(map(str, conditions))}" if conditions else ""
            raise SymbayesError(f"{self} has no {statistic}{requirement}")
        value = make_op("cases", value, make_conjunction(*conditions)) if conditions else value
        answer = Answer(question, self._context, value, build_derivation=build_derivation)
        return answer if statistic == "mode" else self._check_existence(answer)


def _is_parameter_bound(statement: Expr) -> bool:
    return is_op(statement, "lt", "le", "gt", "ge") and bool(get_free_variables(statement))
