"""Experiments with finitely many outcomes: coins, dice, urns, any table, and their products."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import product
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from symbayes.analysis import Context
from symbayes.coercion import Formula
from symbayes.expr import (
    ONE,
    OPERATORS,
    ZERO,
    Expr,
    LimitError,
    Num,
    Op,
    Sym,
    SymbayesError,
    add,
    get_free_variables,
    get_rational,
    is_variable,
    make_conjunction,
    make_fresh_symbol,
    make_op,
    mul,
    to_expr,
    walk,
)
from symbayes.expr.views import BinderView, as_binder, as_bounds
from symbayes.numeric.arguments import reject_masked_entries
from symbayes.probability.answers import Answer
from symbayes.probability.axes import Axes
from symbayes.probability.conversion import convert_to_exact_expr, decide_statement, simplify_exact_expr
from symbayes.probability.events import Event
from symbayes.probability.sources import SourceByVariable, VariableSource, merge_sources
from symbayes.probability.symbolic import (
    E,
    P,
    Sum,
    Var,
    convert_to_formula,
    family,
    independent,
    make_conditional_probability,
    symbol,
    symbols,
)
from symbayes.probability.variables import Variable, convert_outcome
from symbayes.proof import Derivation
from symbayes.proof.conditions.enumeration import (
    FiniteEnumerator,
    OutcomeValue,
    is_normalized,
    make_literal,
    parse_literal,
)
from symbayes.simplify import simplify_expr
from symbayes.tactics.evaluation import evaluate_derivation
lazy from symbayes.probability.plots import Branch, plot_tree

MAX_OUTCOME_COUNT = 1000
"""The maximum number of outcomes in one table. A product stores its tables separately, so it has no limit."""
MAX_REPEAT_COUNT = 1000
_MAX_LISTED_REPEAT_COUNT = 3
"""The maximum number of repetitions that are printed without an ellipsis."""


class FiniteVariable(Variable):
    """One variable of an experiment."""

    def __init__(
        self, name: Expr, values: Sequence[OutcomeValue], model: Hashable, assumptions: Iterable[Expr]
    ) -> None:
        super().__init__(name, {name: VariableSource(model, name, tuple(assumptions))})
        self.values = tuple(values)

    def _convert_value(self, value: object) -> Expr:
        converted_value = convert_outcome(value)
        if isinstance(label := parse_literal(converted_value), str) and label not in self.values:
            raise SymbayesError(f"{self.symbol} is never {label!r}: its values are {', '.join(map(str, self.values))}")
        return converted_value

    def where(self, test: Callable[[Any], object]) -> Event:
        """Return the event that the value satisfies `test`, as in `die.where(lambda face: face % 2 == 0)`."""
        return self.among(*filter(test, self.values))


class IndependenceResult(NamedTuple):
    """The result of an independence test: truthy if `joint`, P(A and B), equals `product`, P(A) P(B)."""

    joint: Answer
    product: Answer

    def __bool__(self) -> bool:
        return self.joint == self.product

    def __repr__(self) -> str:
        verdict = "independent" if self else "not independent"
        return f"{verdict}: {self.joint.question} = {self.joint}, and {self.product.question} = {self.product}"


class Experiment(FiniteVariable):
    """A random experiment with finitely many outcomes.

    `outcomes` maps each outcome to its weight, or lists equally likely outcomes. Weights are exact or symbolic
    probabilities, or integer counts. Tuples as outcomes define the joint table of several variables, named as in
    `name="X Y"`.

    `a * b` combines two independent experiments, and `a ** n` repeats one. An experiment with one variable can be used
    as that variable: `die == 3`, `die > 4`.

    `givens` holds the assumptions that define the experiment, for `derive` and `verify`. Unpack an experiment to get
    its variables.

    >>> weather = sb.Experiment({"rain": 0.3, "dry": 0.7})
    >>> weather.probability("rain")
    0.3
    """

    def __init__(self, outcomes: Mapping[Any, Any] | Iterable[Any], name: str = "X") -> None:
        outcomes = _convert_to_weights(outcomes)
        rows = [tuple(map(_convert_outcome, key if isinstance(key, tuple) else (key,))) for key in outcomes]
        column_symbols = symbols(name)
        if len(set(column_symbols)) < len(column_symbols) or any(len(row) != len(column_symbols) for row in rows):
            raise SymbayesError(
                f"each outcome needs one value for each name in name={name!r}, and the names must differ"
            )
        if len(set(rows)) < len(rows):
            raise SymbayesError("an outcome is listed twice")
        self._set_table(column_symbols, dict(zip(rows, normalize_weights(outcomes), strict=True)))

    def _set_table(self, column_symbols: Sequence[Expr], table: Mapping[tuple[OutcomeValue, ...], Expr]) -> None:
        if len(table) > MAX_OUTCOME_COUNT:
            raise LimitError(
                f"the table has {len(table):,} outcomes and the limit is {MAX_OUTCOME_COUNT:,}:"
                " build it as a product of experiments"
            )
        self.givens, model = tuple(_iter_table_assumptions(column_symbols, table)), object()
        """The assumptions that define the experiment, for `derive` and `verify`."""
        columns = zip(column_symbols, zip(*table, strict=True), strict=True)
        self.variables = tuple(FiniteVariable(n, list(dict.fromkeys(c)), model, self.givens) for n, c in columns)
        self._table: Mapping[tuple[OutcomeValue, ...], Expr] | None = table
        self._items = tuple(column_symbols)

    @staticmethod
    def _build_product(
        variables: Iterable[FiniteVariable], givens: Iterable[Expr], items: Iterable[Expr]
    ) -> Experiment:
        experiment = object.__new__(Experiment)
        experiment.variables, experiment.givens, experiment._items, experiment._table = (
            tuple(variables),
            tuple(givens),
            tuple(items),
            None,
        )
        return experiment

    @property
    def _only_variable(self) -> FiniteVariable:
        if len(self.variables) > 1:
            raise SymbayesError("this experiment has several variables: select one from its `variables`")
        return self.variables[0]

    @property
    def symbol(self) -> Expr:
        return self._only_variable.symbol

    @property
    def sources(self) -> SourceByVariable:
        return {variable.symbol: variable.sources[variable.symbol] for variable in self.variables}

    @property
    def values(self) -> tuple[OutcomeValue, ...]:  # type: ignore[override]
        return self._only_variable.values

    @property
    def total(self) -> Variable:
        """The sum of the experiment's variables."""
        sums = (Op("sum", item.args, "dots") if not is_variable(item) else item for item in self._items)
        return Variable(add(*sums), self.sources)

    def count(self, value: object) -> Variable:
        """Return the number of the experiment's variables that equal `value`, as a random variable."""
        converted_value = self.variables[0]._convert_value(value) if len(self._items) == 1 else convert_outcome(value)
        terms = (
            make_op("indicator", item.equals(converted_value))
            if is_variable(item)
            else _count_members(as_binder(item), converted_value)
            for item in self._items
        )
        return Variable(add(*terms), self.sources)

    def __iter__(self) -> Iterator[FiniteVariable]:
        return iter(self.variables)

    def __mul__(self, other: Formula) -> Any:
        if not isinstance(other, Experiment):
            return Variable(self.symbol, self.sources) * other
        if shared_symbols := {v.symbol for v in self.variables} & {v.symbol for v in other.variables}:
            raise SymbayesError(
                f"both experiments have a variable {min(map(str, shared_symbols))}:"
                f" give one another name, or use `** 2`"
            )
        independence = make_op(
            "perp", make_conjunction(*self._items), make_conjunction(*other._items), make_conjunction()
        )
        assumptions = (*self.givens, *other.givens, independence)
        return self._build_product((*self.variables, *other.variables), assumptions, (*self._items, *other._items))

    def __pow__(self, repeat_count: Formula) -> Any:
        if not isinstance(repeat_count, Integral) or not 1 <= int(repeat_count) <= MAX_REPEAT_COUNT:
            raise SymbayesError(
                f"the number of repetitions must be an integer from 1 to {MAX_REPEAT_COUNT}, not {repeat_count!r}"
            )
        if self._table is None or len(self.variables) > 1 or not isinstance(self.symbol, Sym):
            raise SymbayesError("only an experiment with one variable, whose name has no index, can be repeated")
        members = family(self.symbol, repeat_count)
        index, member, values = members.args
        assumptions = _iter_table_assumptions([member], self._table, make_op("in", index, values))
        model = self.sources[self.symbol].model
        variables = [
            FiniteVariable(self.symbol[index], self.values, model, self.givens)
            for index in range(1, int(repeat_count) + 1)
        ]
        items = (
            [variable.symbol for variable in variables] if 1 < len(variables) <= _MAX_LISTED_REPEAT_COUNT else [members]
        )
        return self._build_product(variables, (*assumptions, independent(*items)), items)

    def probability(self, *events: Formula, given: Formula = None) -> Answer:
        """Return the probability that all `events` occur, conditional on `given`.

        If the experiment has one variable, an event may also be an outcome or a set of outcomes: `"head"`, `{2, 4, 6}`.
        """
        *trees, condition_expr = self._resolve_formulas([self._convert_event(item) for item in (*events, given)])
        question = make_conditional_probability(trees, condition_expr)
        _, event, condition = question.args
        value = self._compute_probability(make_conjunction(event, condition))
        if condition.args:
            if (evidence := self._compute_probability(condition)) == ZERO:
                raise SymbayesError(f"cannot condition on {condition}: its probability is 0")
            value /= evidence
        return self._make_answer(question, value)

    def _resolve_formulas(self, items: Sequence[Formula]) -> list[Formula]:
        """Return `items` as formulas. Raise an error if one has a variable of another experiment with a conflicting
        name.

        The variables of an identical experiment are accepted in place of this one's, since the answers are equal.
        """
        trees, sources = merge_sources(items)
        own_sources = self.sources
        replacements: dict[Hashable, Hashable] = {}
        for variable, source in sources.items():
            if (expected_source := own_sources.get(source.name)) is None and variable == source.name:
                continue
            is_identical = (
                expected_source is not None
                and variable == source.name
                and source.assumptions == expected_source.assumptions
            )
            if (
                not expected_source
                or not is_identical
                or replacements.setdefault(expected_source.model, source.model) != source.model
            ):
                raise SymbayesError(
                    f"{source.name} is a variable of another experiment: combine the two as a * b, with different names"
                )
        return trees

    def _convert_event(self, item: Formula) -> Formula:
        if isinstance(item, set | frozenset | list | range):
            return self.among(*sorted(item, key=lambda value: (isinstance(value, str), _convert_outcome(value))))
        is_outcome = isinstance(item, str) and len(self.variables) == 1 and item in self.values
        return self.equals(item) if is_outcome or (isinstance(item, Real) and not isinstance(item, bool)) else item

    def marginal(self, quantity: Formula = None, given: Formula = None) -> dict[OutcomeValue, Answer]:
        """Return the probability of each value of the variable or formula `quantity`, conditional on `given`."""
        quantity, given = self._resolve_formulas([quantity, given])
        quantity_expr = self._convert_quantity(quantity)
        masses = self._compute_masses(quantity_expr)
        values = list(masses) if any(isinstance(value, str) for value in masses) else sorted(masses)
        if given is None:
            return {
                value: self._make_answer(P(quantity_expr.equals(make_literal(value))), masses[value])
                for value in values
            }
        return {value: self.probability(quantity_expr.equals(make_literal(value)), given=given) for value in values}

    def mean(self, quantity: Formula = None) -> Answer:
        """Return the mean of `quantity`, by default the experiment's only variable."""
        quantity_expr = self._convert_quantity(quantity)
        return self._make_answer(E(quantity_expr), self._compute_moment(quantity_expr, 1))

    def variance(self, quantity: Formula = None) -> Answer:
        """Return the variance of `quantity`, by default the experiment's only variable."""
        quantity_expr = self._convert_quantity(quantity)
        return self._make_answer(
            Var(quantity_expr), self._compute_moment(quantity_expr, 2) - self._compute_moment(quantity_expr, 1) ** 2
        )

    def independent(self, first: Formula, second: Formula) -> IndependenceResult:
        """Test whether the events or variables `first` and `second` are independent.

        For variables, the result refers to the first dependent pair of values, or to the last pair if there is none.
        """
        sides = map(
            self._list_events, self._resolve_formulas([self._convert_event(first), self._convert_event(second)])
        )
        for first_event, second_event in product(*sides):
            product_answer = self._make_answer(
                P(first_event) * P(second_event),
                self._compute_probability(make_conjunction(first_event))
                * self._compute_probability(make_conjunction(second_event)),
            )
            if not (result := IndependenceResult(self.probability(first_event, second_event), product_answer)):
                break
        return result

    def plot_tree(self, ax: Axes | None = None) -> Axes:
        """Draw the probability tree on `ax`, and return the axes.

        It has one level per variable, with conditional probabilities on the branches and joint probabilities at the
        leaves.
        """

        def iter_branches(path: tuple[Expr, ...], remaining_variables: Sequence[FiniteVariable]) -> Iterator[Branch]:
            for value in remaining_variables[0].values if remaining_variables else ():
                event = remaining_variables[0].symbol.equals(make_literal(value))
                if (joint := self.probability(*path, event)) != 0:
                    weight = self.probability(event, given=make_conjunction(*path)) if path else joint
                    yield Branch(str(value), weight, joint, iter_branches((*path, event), remaining_variables[1:]))

        return plot_tree(iter_branches((), self.variables), [variable.symbol for variable in self.variables], ax)

    def __repr__(self) -> str:
        if self._table is None:
            return f"experiment on {', '.join(map(str, self._items))}"
        return "\n".join(map(str, self.givens))

    def _repr_latex_(self) -> str:
        return self._statement_()._repr_latex_()

    def _statement_(self) -> Expr:
        return make_op("all", *self.givens) if len(self.givens) > 1 else self.givens[0]

    def _convert_quantity(self, quantity: Formula) -> Expr:
        return self.symbol if quantity is None else convert_to_formula(*self._resolve_formulas([quantity]))

    def _list_events(self, item: Formula) -> list[Expr]:
        quantity_expr = convert_to_formula(item)
        masses = self._compute_masses(quantity_expr)
        return (
            [quantity_expr]
            if all(isinstance(v, bool) for v in masses)
            else [quantity_expr.equals(make_literal(v)) for v in masses]
        )

    def _compute_masses(self, quantity_expr: Expr) -> dict[OutcomeValue, Expr]:
        enumerator = FiniteEnumerator.from_expr(quantity_expr, Context(self.givens))
        if enumerator is None or (masses := enumerator.compute_distribution()) is None:
            variables = {variable.symbol for variable in self.variables}
            unknown_variables = [
                free_variable
                for free_variable in get_free_variables(quantity_expr)
                if free_variable not in variables and parse_literal(free_variable) is None
            ]
            cause = (
                f"{unknown_variables[0]} is not a variable of this experiment"
                if unknown_variables
                else "it is not an event or a rational number"
            )
            raise SymbayesError(f"cannot evaluate {quantity_expr} in every outcome: {cause}")
        return masses

    def _compute_probability(self, event: Expr) -> Expr:
        known_nodes = {
            part for variable in self.variables for part in (variable.symbol, *map(make_literal, variable.values))
        }
        if unknown_outcomes := [
            node for node in walk(event) if isinstance(parse_literal(node), str) and node not in known_nodes
        ]:
            raise SymbayesError(f"{unknown_outcomes[0]} is not an outcome of this experiment")
        for item in event.args:
            if not (isinstance(item, Op) and OPERATORS[item.name].sort in ("statement", "set")):
                raise SymbayesError(f"{item} is not an event: compare it with a value")
        return self._compute_masses(event).get(True, ZERO)

    def _compute_moment(self, quantity_expr: Expr, order: int) -> Expr:
        masses = self._compute_masses(quantity_expr)
        if any(isinstance(value, str) for value in masses):
            raise SymbayesError(f"the values of {quantity_expr} are not numbers, so it has no mean or variance")
        return add(*(make_literal(Fraction(value) ** order) * weight for value, weight in masses.items()))

    def _make_answer(self, question: Expr, value: Expr) -> Answer:
        context = Context(self.givens)
        return Answer(
            question,
            context,
            value,
            build_derivation=lambda: evaluate_derivation(Derivation.from_expr(question, context)),
        )


class Coin(Experiment):
    """An experiment whose variable `name` is "head" with probability `p`, and otherwise "tail".

    >>> flips = sb.Coin() ** 3
    >>> flips.probability(flips.count("head") == 2)
    3/8
    """

    def __init__(self, p: Formula = Fraction(1, 2), name: str = "C") -> None:
        head_probability = convert_to_exact_expr(p)
        if (
            isinstance(p, list | tuple)
            or decide_statement(
                make_conjunction(make_op("le", ZERO, head_probability), make_op("le", head_probability, ONE))
            )
            is False
        ):
            raise SymbayesError(f"p must be a number between 0 and 1, not {head_probability}")
        self._set_table(
            [symbol(name)], {("head",): head_probability, ("tail",): simplify_exact_expr(ONE - head_probability)}
        )


class Die(Experiment):
    """An experiment whose variable `name` is uniform on the integers from 1 to `sides`.

    >>> sb.Die().probability({2, 4, 6})
    ½
    """

    def __init__(self, sides: int = 6, name: str = "D") -> None:
        if not isinstance(sides, Integral) or not 1 <= sides <= MAX_OUTCOME_COUNT:
            raise SymbayesError(f"sides must be an integer from 1 to {MAX_OUTCOME_COUNT:,}, not {sides!r}")
        super().__init__(range(1, int(sides) + 1), name)


class Urn(Experiment):
    """An experiment of `draws` draws without replacement from `balls`, which maps each kind to its count.

    The variables are `name` with the indices 1 to `draws`. For draws with replacement, use `Urn(balls) ** draws`.

    >>> urn = sb.Urn({"red": 3, "blue": 2}, draws=2)
    >>> first, second = urn
    >>> urn.probability(first == "red", given=second == "blue")
    3/4
    """

    def __init__(self, balls: Mapping[Any, int] | Iterable[Any], draws: int = 1, name: str = "U") -> None:
        counts = {_convert_outcome(kind): ball_count for kind, ball_count in _convert_to_weights(balls).items()}
        if not all(isinstance(ball_count, Integral) and int(ball_count) >= 0 for ball_count in counts.values()):
            raise SymbayesError(f"balls must map each kind to a non-negative integer, not {balls!r}")
        counts = {kind: int(ball_count) for kind, ball_count in counts.items()}  # NumPy's integers overflow.
        if not isinstance(draws, Integral) or not 1 <= int(draws) <= sum(counts.values()):
            raise SymbayesError(f"cannot draw {draws!r} from {sum(counts.values())} balls")
        paths: dict[tuple[OutcomeValue, ...], list[Expr]] = {(): []}
        for drawn_count in range(draws):
            paths = {
                (*path, kind): [*factors, to_expr(remaining_count) / (sum(counts.values()) - drawn_count)]
                for path, factors in paths.items()
                for kind, ball_count in counts.items()
                if (remaining_count := ball_count - path.count(kind))
            }
            if len(paths) > MAX_OUTCOME_COUNT:
                raise LimitError(
                    f"these draws have more than {MAX_OUTCOME_COUNT:,} outcomes: use Hypergeometric for the counts"
                )
        draw_variables = [symbol(name)[index] for index in range(1, int(draws) + 1)] if draws > 1 else [symbol(name)]
        self._set_table(draw_variables, {path: mul(*factors) for path, factors in paths.items()})


def _count_members(members: BinderView, value: Expr) -> Expr:
    """Return the number of the sequence's `members` that equal `value`, as a sum of indicators."""
    return Sum(make_op("indicator", members.body.equals(value)), members.variable, *as_bounds(members.domain))


def normalize_weights(weights: Mapping[Any, Any]) -> list[Expr]:
    """Return `weights` as probabilities: integer counts and symbolic weights are divided by their sum."""
    exact_weights = [convert_to_exact_expr(weight) for weight in weights.values()]
    for key, weight in zip(weights, exact_weights, strict=True):
        rational_weight = get_rational(weight)
        if (
            rational_weight < 0
            if rational_weight is not None
            else not get_free_variables(weight) and decide_statement(make_op("lt", weight, ZERO))
        ):
            raise SymbayesError(f"the weight of {key!r} is negative")
    if is_normalized(exact_weights):
        return exact_weights
    total = simplify_expr(add(*exact_weights))
    if total == ZERO or not (
        get_free_variables(total) or all(isinstance(w, Num) and not w.decimal_digit_count for w in exact_weights)
    ):
        raise SymbayesError(f"the probabilities add up to {total}, not to 1")
    return [weight / total for weight in exact_weights]


def _convert_to_weights(outcomes: Mapping[Any, Any] | Iterable[Any]) -> Mapping[Any, Any]:
    """Return `outcomes` as a mapping to weights. In a list, the weight of an outcome is its number of occurrences."""
    reject_masked_entries("outcomes", outcomes)
    if isinstance(outcomes, Iterable) and not isinstance(outcomes, Mapping):
        outcomes = Counter(tuple(item) if isinstance(item, list | np.ndarray) else item for item in outcomes)
    if not isinstance(outcomes, Mapping) or not outcomes:
        raise SymbayesError(f"expected a list of outcomes or a table of their weights, not {outcomes!r}")
    return outcomes


def _convert_outcome(value: object) -> OutcomeValue:
    if (converted_value := parse_literal(convert_outcome(value))) is None:
        raise SymbayesError(f"an outcome must be a rational number or a string, not {value!r}")
    return converted_value


def _iter_table_assumptions(
    variables: Sequence[Expr], table: Mapping[tuple[OutcomeValue, ...], Expr], *conditions: Expr
) -> Iterator[Expr]:
    """Yield one assumption per outcome of `table`, or a single one if it is uniform on consecutive integers."""
    rows = {tuple(map(make_literal, row)): weight for row, weight in table.items()}
    (first_value, *_), weights = next(iter(table)), set(table.values())
    is_range = isinstance(first_value, int) and list(table) == [(first_value + step,) for step in range(len(table))]
    if is_range and len(weights) == 1 and len(table) > 2:
        value = make_fresh_symbol(Sym("j"), {node for part in (*variables, *weights) for node in walk(part)})
        conditions = (make_op("in", value, make_op("range", next(iter(rows))[0], next(reversed(rows))[0])), *conditions)
        rows = {(value,): weights.pop()}
    for row, weight in rows.items():
        statement = P(*(variable.equals(value) for variable, value in zip(variables, row, strict=True))).equals(weight)
        yield make_op("for", statement, *conditions) if conditions else statement
