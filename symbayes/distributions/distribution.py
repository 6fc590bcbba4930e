"""A named distribution with its parameters substituted into the formulas of its table row."""

from dataclasses import dataclass
from functools import cache

from symbayes.analysis import IndexRange, ShapeInference, is_anonymous_size, iter_statements
from symbayes.distributions.table import DISTRIBUTION_SPECS, DistributionSpec
from symbayes.expr import (
    DISTRIBUTION_OPS,
    EMPTY_CONJUNCTION,
    INFINITY,
    ONE,
    UNSPECIFIED_DOMAIN,
    ZERO,
    Expr,
    Num,
    Op,
    Sym,
    SymbayesError,
    get_free_variables,
    is_op,
    make_fresh_symbol,
    make_op,
    rewrite_bottom_up,
    substitute,
    walk,
)
from symbayes.expr.views import as_binary
from symbayes.parsing import parse

_POINT_SYMBOL, _MGF_ARGUMENT_SYMBOL, _LENGTH_SYMBOL, _INDEX_SYMBOL = Sym("x"), Sym("t"), Sym("K"), Sym("k")


@cache
def _parse_formula(key: str, text: str) -> Expr:
    return parse(text, given=DISTRIBUTION_SPECS[key].requirements)


@cache
def _parse_support(key: str) -> Expr:
    interval = as_binary(_parse_formula(key, rf"x \in {DISTRIBUTION_SPECS[key].support}")).right
    return Op("range", interval.args) if DISTRIBUTION_SPECS[key].is_discrete else interval


@dataclass(frozen=True)
class DistributionFormulas:
    """The formulas of a named distribution at specific parameters. A formula is `None` if the table has none."""

    key: str
    """The key of the distribution in `DISTRIBUTION_SPECS`."""
    arguments: tuple[Expr, ...]
    length: Expr | None = None
    """The length of a vector parameter, if known. Otherwise sums over its entries have no limits."""

    @property
    def spec(self) -> DistributionSpec:
        return DISTRIBUTION_SPECS[self.key]

    @property
    def is_discrete(self) -> bool:
        return self.spec.is_discrete

    @property
    def requirements(self) -> tuple[Expr, ...]:
        """The conditions on the parameters. A free index is universally quantified."""
        statements = (
            self._instantiate_formula(item)
            for text in self.spec.requirements
            for item in iter_statements(_parse_formula(self.key, text))
        )
        return tuple(item for item in statements if not is_op(as_binary(item).right, "reals"))

    @property
    def support(self) -> Expr | None:
        """A `range` or an interval; `whole` if the category count is unknown; `None` for a multivariate
        distribution.
        """
        return None if self.spec.is_multivariate else self._instantiate_formula(_parse_support(self.key))

    def get_support_conditions(self, point: Expr) -> tuple[Expr, ...]:
        """Return the statements whose conjunction is that `point` lies in the support."""
        if (support := self.support) is not None:
            return (make_op("in", point, support),)
        return self._instantiate_statements(self.spec.support, point)

    def density(self, point: Expr) -> Expr:
        """Return the pmf or pdf at a `point` of the support."""
        return self._instantiate_formula(_parse_formula(self.key, self.spec.density), point)

    def extended_density(self, point: Expr) -> Expr:
        """Return the pmf or pdf at any `point`: 0 outside the support."""
        if self.spec.support in ("", r"(-\infty, \infty)"):
            return self.density(point)
        support_conditions = tuple(self._quantify_entries(item, point) for item in self.get_support_conditions(point))
        return make_op("cases", self.density(point), Op("and", support_conditions), ZERO, EMPTY_CONJUNCTION)

    def _quantify_entries(self, condition: Expr, point: Expr) -> Expr:
        """Return a `condition` on `x_k` as an equivalent statement about all entries, with no free index."""
        problem_variables = {
            variable for item in (point, *self.arguments, self.length or ONE) for variable in get_free_variables(item)
        }
        indices = [
            variable
            for variable in get_free_variables(condition)
            if isinstance(variable, Sym) and variable not in problem_variables
        ]
        if not self.spec.is_multivariate or not indices:
            return condition
        entries = UNSPECIFIED_DOMAIN if self.length is None else make_op("range", ONE, self.length)
        return make_op("prod", indices[0], make_op("indicator", condition), entries).equals(ONE)

    def cdf(self, point: Expr) -> Expr | None:
        """Return P(X <= `point`), for a point of the support below its upper bound."""
        return self._instantiate_column("cdf", point)

    def survival_function(self, point: Expr) -> Expr | None:
        """Return P(X > `point`), for a point of the support below its upper bound."""
        cdf = self.cdf(point)
        return self._instantiate_column("survival_function", point) or (None if cdf is None else ONE - cdf)

    def extended_cdf(self, point: Expr) -> Expr | None:
        """Return P(X <= `point`) at any real point."""
        return self._extend_beyond_support(self.cdf(self._floor_if_discrete(point)), point, ZERO, ONE)

    def extended_survival_function(self, point: Expr) -> Expr | None:
        """Return P(X > `point`) at any real point."""
        return self._extend_beyond_support(self.survival_function(self._floor_if_discrete(point)), point, ONE, ZERO)

    @property
    def mean(self) -> Expr | None:
        return self._instantiate_column("mean")

    @property
    def variance(self) -> Expr | None:
        return self._instantiate_column("variance")

    @property
    def mode(self) -> Expr | None:
        return self._instantiate_column("mode")

    @property
    def entropy(self) -> Expr | None:
        """The entropy in nats."""
        return self._instantiate_column("entropy")

    @property
    def scale(self) -> Expr | None:
        """The scale parameter, in a location-scale family."""
        return self._instantiate_column("scale")

    def mgf(self, argument: Expr) -> Expr | None:
        return self._instantiate_column("mgf", argument)

    def moment(self, order: Expr) -> Expr | None:
        """Return E[X^`order`]; for a discrete distribution, the expectation of `binom(X, order)`."""
        return self._instantiate_column("moment", order)

    def get_conditions(self, column: str, argument: Expr = _MGF_ARGUMENT_SYMBOL) -> tuple[Expr, ...]:
        """Return the validity conditions of the formula in `column`, in addition to `requirements`.

        `column` is "mean", "variance", "mode", "moment" or "mgf".
        """
        return self._instantiate_statements(dict(self.spec.conditions).get(column, ""), argument)

    def _instantiate_statements(self, text: str, point: Expr) -> tuple[Expr, ...]:
        return tuple(
            self._instantiate_formula(_parse_formula(self.key, item), point) for item in text.split(";") if item
        )

    def _instantiate_column(self, column: str, point: Expr = _POINT_SYMBOL) -> Expr | None:
        text: str = getattr(self.spec, column)
        return self._instantiate_formula(_parse_formula(self.key, text), point) if text else None

    def _floor_if_discrete(self, point: Expr) -> Expr:
        return make_op("floor", point) if self.is_discrete else point

    def _extend_beyond_support(
        self, value_inside: Expr | None, point: Expr, value_below: Expr, value_above: Expr
    ) -> Expr | None:
        support = self.support
        if value_inside is None or support is None or support == UNSPECIFIED_DOMAIN:
            return None
        lower, upper = support.args
        branches: tuple[Expr, ...] = (
            () if lower == -INFINITY else (value_below, make_op("lt" if self.is_discrete else "le", point, lower))
        )
        branches += () if upper == INFINITY else (value_above, make_op("ge", point, upper))
        return make_op("cases", *branches, value_inside, EMPTY_CONJUNCTION) if branches else value_inside

    def _instantiate_formula(self, formula: Expr, point: Expr = _POINT_SYMBOL) -> Expr:
        parameters = (_parse_formula(self.key, variable) for variable in self.spec.parameters)
        values = dict(zip(parameters, self.arguments, strict=True))
        for variable in (_POINT_SYMBOL, _MGF_ARGUMENT_SYMBOL):
            values[variable.bold if self.spec.is_multivariate else variable] = _to_column_vector(point)
        if _INDEX_SYMBOL not in values and _INDEX_SYMBOL in get_free_variables(formula):
            values[_INDEX_SYMBOL] = make_fresh_symbol(
                _INDEX_SYMBOL, {node for value in values.values() for node in walk(value)}
            )
        if self.length is not None:
            values[_LENGTH_SYMBOL] = self.length
        else:
            entries = make_op("range", ONE, _LENGTH_SYMBOL)
            formula = rewrite_bottom_up(formula, lambda node: UNSPECIFIED_DOMAIN if node == entries else node)
        return substitute(formula, values)


def find_distribution(expr: Expr, shapes: ShapeInference | None = None) -> DistributionFormulas | None:
    """Return the distribution that `expr`, such as `normal(0, 1)`, denotes, or `None` if it is not in the table.

    `shapes` identifies a multivariate normal and the length of a vector. If `shapes` is `None`, both are inferred from
    fonts and listed entries.
    """
    if not isinstance(expr, Op) or expr.name not in DISTRIBUTION_SPECS:
        return None
    expected_parameters = DISTRIBUTION_OPS[expr.name].arguments.split()
    if len(expr.args) != len(expected_parameters):
        raise SymbayesError(
            f"the {DISTRIBUTION_SPECS[expr.name].title} distribution takes {len(expected_parameters)}"
            f" parameters: {', '.join(expected_parameters)}"
        )
    arguments = tuple(map(_to_column_vector, expr.args))
    if expr.name == "normal":
        is_vector = not all(map(shapes.is_scalar, expr.args)) if shapes else any(map(_has_array_notation, expr.args))
        return DistributionFormulas("multivariate_normal" if is_vector else "normal", arguments)
    return DistributionFormulas(
        expr.name,
        arguments,
        _find_length(arguments[-1], shapes) if DISTRIBUTION_SPECS[expr.name].has_vector_parameter else None,
    )


def _to_column_vector(value: Expr) -> Expr:
    return value.T if is_op(value, "tuple") else value


def _has_array_notation(value: Expr) -> bool:
    """Return whether `value` contains an array that no transpose, norm or trace could reduce to a scalar."""
    if is_op(value, "mul") and any(is_op(factor, "transpose") for factor in value.args[:-1]):
        last_arrays = [factor for factor in value.args if _has_array_notation(factor)][-1:]
        return not any(
            isinstance(node, Sym) and node.is_bold and not node.is_capital
            for factor in last_arrays
            for node in walk(factor)
        )
    if is_op(value, "add", "mul", "neg", "div", "pow", "index", "transpose"):
        return any(map(_has_array_notation, value.args))
    return value.is_bold if isinstance(value, Sym) else is_op(value, "tuple", "matrix", "identity", "diag", "zeros")


def _find_length(vector: Expr, shapes: ShapeInference | None) -> Expr | None:
    match vector:
        case Op("transpose", (Op("tuple", (Op("seq", (_, _, Op("range", bounds))),)),)):
            return IndexRange(*bounds).length
        case Op("transpose", (Op("tuple", items),)) if not any(is_op(item, "seq") for item in items):
            return Num(len(items))
    rows = shapes.get_shape(vector)[0] if shapes else ONE
    return None if rows == ONE or is_anonymous_size(rows) else rows
