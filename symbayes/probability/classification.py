"""The result of applying Bayes' rule to one observation."""

import math
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

from symbayes.analysis import Context
from symbayes.expr import ZERO, Expr, Num, Sym, SymbayesError, add, get_free_variables, get_rational, is_op, mul
from symbayes.expr.views import as_probability
from symbayes.printing import format_latex
from symbayes.probability.answers import Answer
from symbayes.probability.axes import Axes
from symbayes.probability.conversion import simplify_exact_expr
from symbayes.probability.symbolic import P, independent, p, partition
lazy from symbayes.probability.classifier import BayesClassifier
lazy from symbayes.probability.plots import Branch, plot_bars, plot_tree
lazy from symbayes.proof import Derivation

COLUMN_HEADERS = ("prior", "likelihood", "score (∝ posterior)", "posterior")
_MAX_DISPLAYED_FEATURES = 6
_TIE_TOLERANCE = 1e-12
"""Irrational values within this relative difference are tied."""


class Classification:
    """The quantities of Bayes' rule for one observation.

    `priors`, `likelihoods`, `scores` and `posteriors` map each class to an `Answer`. A score is the prior times the
    likelihood; the posterior is the score divided by `evidence`. If the classifier has a loss, `risks` maps each action
    to its expected loss.

    >>> classifier = sb.BayesClassifier.from_counts({"red": 60, "blue": 30}, {"red": 1, "blue": 3})
    >>> classifier.classify().posteriors
    {'red': 1/4, 'blue': 3/4}
    """

    def __init__(self, classifier: BayesClassifier, factors: list[list[Expr]]) -> None:
        self.classes = classifier.classes
        events = {label: _make_class_event(label) for label in self.classes}
        measure, variable = (p, Sym("x")) if classifier.likelihoods.is_density else (P, Sym("X"))
        priors, factors_by_class = classifier.priors, dict(zip(self.classes, factors, strict=True))
        if all(
            ZERO in map(simplify_exact_expr, (priors[c], *class_factors))
            for c, class_factors in factors_by_class.items()
        ):
            raise SymbayesError("the evidence is 0: no class can produce this observation, so it has no posterior")
        if len(factors[0]) > _MAX_DISPLAYED_FEATURES:
            factors_by_class = {c: [mul(*class_factors)] for c, class_factors in factors_by_class.items()}
        feature_count = len(factors_by_class[self.classes[0]])
        observed_variables = (
            [variable[index] for index in range(1, feature_count + 1)] if feature_count > 1 else [variable]
        )
        assumptions = [partition(*events.values()), *(P(events[c]).equals(priors[c]) for c in events)]
        for c, event in events.items():
            assumptions += [
                measure(feature | event).equals(value)
                for feature, value in zip(observed_variables, factors_by_class[c], strict=True)
            ]
            assumptions += (
                [independent(*observed_variables[:-1], observed_variables[-1] | event)] if feature_count > 1 else []
            )
        self.context = Context(assumptions)

        likelihood_queries = {
            c: measure(*observed_variables[:-1], observed_variables[-1] | event) for c, event in events.items()
        }
        posterior_queries = {
            c: P(event | observed_variables[0], *observed_variables[1:]) for c, event in events.items()
        }
        scores = {c: mul(priors[c], *class_factors) for c, class_factors in factors_by_class.items()}
        evidence = add(*scores.values())
        self.priors = {c: self._make_answer(P(events[c]), priors[c]) for c in events}
        self.likelihoods = {c: self._make_answer(likelihood_queries[c], mul(*factors_by_class[c])) for c in events}
        self.scores = {c: self._make_answer(P(events[c]) * likelihood_queries[c], scores[c]) for c in events}
        self.evidence = self._make_answer(measure(*observed_variables), evidence)
        self.posteriors = {c: self._make_answer(posterior_queries[c], scores[c] / evidence) for c in events}
        self.risks = {
            action: self._make_answer(
                add(*(simplify_exact_expr(cost * posterior_queries[c]) for c, cost in costs.items() if cost != ZERO)),
                add(*(cost * scores[c] for c, cost in costs.items())) / evidence,
            )
            for action, costs in (classifier.loss or {}).items()
        }

    def _make_answer(self, question: Expr, value: Expr) -> Answer:
        return Answer(question, self.context, value)

    @cached_property
    def best(self) -> tuple[Any, ...]:
        """The most probable classes, or the actions of least expected loss. More than one element means a tie."""
        options, sign = (self.risks, 1) if self.risks else (self.posteriors, -1)
        if variables := [variable for answer in options.values() for variable in get_free_variables(answer.result)]:
            raise SymbayesError(f"the decision depends on {variables[0]}: replace it with a number")
        rational_values = [get_rational(answer.result) for answer in options.values()]
        costs = [sign * (float(answer) if None in rational_values else answer.fraction) for answer in options.values()]
        tolerance = _TIE_TOLERANCE * abs(min(costs)) if None in rational_values else 0
        return tuple(option for option, cost in zip(options, costs, strict=True) if cost <= min(costs) + tolerance)

    @property
    def is_tie(self) -> bool:
        """Whether `best` has more than one element."""
        return len(self.best) > 1

    @property
    def decision(self) -> Any:
        """The only element of `best`. Raises `SymbayesError` on a tie."""
        if self.is_tie:
            raise SymbayesError(f"there is a tie between {' and '.join(map(str, self.best))}: choose one from `best`")
        return self.best[0]

    @property
    def derivation(self) -> Derivation:
        """The derivation of the highest posterior. Every other quantity has its own `derivation`."""
        posteriors = list(self.posteriors.values())
        is_symbolic = any(get_free_variables(answer.result) for answer in posteriors)
        return (posteriors[0] if is_symbolic else max(posteriors, key=float)).derivation

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the prior and the posterior of each class as bars on `ax`, and return the axes."""
        return plot_bars({"prior": self.priors, "posterior": self.posteriors}, ax)

    def plot_tree(self, ax: Axes | None = None) -> Axes:
        """Draw the probability tree of the classes and the observation on `ax`, and return the axes."""
        measure, observation, _ = as_probability(self.evidence.question)

        def build_branches(label: Hashable) -> list[Branch]:
            branches = [Branch(str(observation), self.likelihoods[label], self.scores[label], [])]
            if measure == Sym("P"):  # A density has no complement.
                complement = 1 - self.likelihoods[label]
                branches.append(Branch(f"not {observation}", complement, self.priors[label] * complement, []))
            return branches

        return plot_tree(
            [Branch(str(c), self.priors[c], self.priors[c], build_branches(c)) for c in self.classes], [], ax
        )

    def format_rows[Cell](self, format_expr: Callable[[Expr], Cell]) -> list[list[Cell]]:
        """Return the cells under `COLUMN_HEADERS` for each class. Counts are not reduced, and scores share a
        denominator.
        """
        columns = [[a.input_form for a in column.values()] for column in (self.priors, self.likelihoods)]
        columns += [
            _convert_to_common_denominator(list(self.scores.values())),
            [a.short_form for a in self.posteriors.values()],
        ]
        return [list(map(format_expr, row)) for row in zip(*columns, strict=True)]

    def format_summary(self, format_expr: Callable[[Expr], str] = str) -> list[str]:
        """Return the lines below the table: the evidence, the expected losses and the decision."""
        lines = [f"evidence: {format_expr(self.evidence.short_form)}"]
        lines += [f"expected loss of {action}: {format_expr(risk.short_form)}" for action, risk in self.risks.items()]
        try:
            return [*lines, f"tie: {', '.join(map(str, self.best))}" if self.is_tie else f"decision: {self.decision}"]
        except SymbayesError as error:
            return [*lines, str(error)]

    def __repr__(self) -> str:
        rows = [["class", *COLUMN_HEADERS]]
        rows += [[str(c), *cells] for c, cells in zip(self.classes, self.format_rows(str), strict=True)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows)
        return "\n".join((*table, *self.format_summary()))

    def _repr_latex_(self) -> str:
        def format_text(text: str) -> str:
            return format_latex(Sym(text, "text"))

        rows = [
            [
                format_text("class"),
                *map(format_text, COLUMN_HEADERS[:2]),
                r"\text{score} \propto \text{posterior}",
                format_text("posterior"),
            ]
        ]
        rows += [
            [format_text(str(c)), *cells] for c, cells in zip(self.classes, self.format_rows(format_latex), strict=True)
        ]
        table = r" \\ ".join(" & ".join(row) for row in rows).replace(r" \\ ", r" \\ \hline ", 1)
        notes = r" \\ ".join(map(format_text, self.format_summary()))
        return rf"$$\begin{{array}}{{lcccc}} {table} \end{{array}} \qquad \begin{{array}}{{l}} {notes} \end{{array}}$$"


def _make_class_event(label: Hashable) -> Expr:
    """Return the event for the class `label`: ω with a subscript for a non-negative integer, and otherwise text."""
    return Sym("ω")[label] if type(label) is int and label >= 0 else Sym(str(label), "text")


def _convert_to_common_denominator(answers: list[Answer]) -> list[Expr]:
    values = [get_rational(answer.result) for answer in answers]
    denominator = math.lcm(*(value.denominator for value in values if value is not None))
    if None in values or not 1 < denominator <= 1000 or not any(is_op(answer.result, "div") for answer in answers):
        return [answer.short_form for answer in answers]
    return [Num(answer.fraction * denominator) / denominator for answer in answers]
