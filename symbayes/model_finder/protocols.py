"""Evaluation options, and the protocols that `model_finder.probability` implements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from symbayes.expr import Expr, Sym
from symbayes.model_finder.semantics.scalars import Value
lazy from symbayes.model_finder.semantics.model import Model, VariableKey


@dataclass(frozen=True)
class EvaluationOptions:
    """Choices for ambiguous notation that affect the value of a tree, but not how it is parsed."""

    variables: tuple[Expr, ...] = ()
    """The variables of `propto` and `const`. The default is the variables left of the conditioning bar in the first
    operand.
    """
    has_transposed_gradients: bool = False
    log_base: int | None = None
    """The base of `log`, of entropies and of divergences; natural by default."""
    random_symbols: tuple[Sym, ...] | None = None
    """The symbols that are random under E, Var and Cov. The default is the capital letters."""


class Table(NamedTuple):
    """A table in a counterexample, such as a joint distribution. Every cell is an expression."""

    header: tuple[Expr, ...]
    rows: tuple[tuple[Expr, ...], ...]


class ProbabilitySpace(Protocol):
    """The distributions and events of a model. Models that differ only in a proportionality variable share one."""

    @property
    def is_fixed(self) -> bool:
        """Whether the parts of this space that have been used are the same in every model."""

    def find_value(self, model: Model, key: VariableKey) -> Value | None:
        """Return the value of the free variable `key` if it belongs to a distribution, as `x` in `p(x)`, else `None`.

        The caller stores it in `model.values`. Sample it with `model.make_rng(key)`, which changes on resampling.
        """

    def find_domain(self, model: Model, variable: Expr, body: Expr) -> Value | None:
        """Return the set over which a binder's `variable` runs if it is a random variable's value, else `None`.

        Only an `DiscretizedSupport` result also applies to an integral with explicit bounds.
        """

    def find_sample_space(self, model: Model) -> Value | None:
        """Return the set in which the complement of an event is taken, or `None`."""

    def satisfies_assumptions(self, model: Model) -> bool:
        """Return whether all of `ProbabilisticAnalysis.assumptions` hold in `model`."""

    def find_neighbor(self, model: Model, step: int) -> ProbabilitySpace | None:
        """Return a copy with one weight or value perturbed, differently for each `step`, or `None` if all are fixed."""

    def iter_simpler_spaces(self, model: Model) -> Iterator[ProbabilitySpace]:
        """Yield spaces that are one step simpler. The caller checks the assumptions in each."""

    def build_tables(self, model: Model) -> Sequence[Table]:
        """Return the tables of distributions that are shown in a counterexample."""


class ProbabilisticAnalysis(Protocol):
    """The analysis of the random variables of one problem, implemented in `model_finder.probability`."""

    assumptions: Sequence[Expr]
    """The assumptions from which spaces are built. All other assumptions are ordinary constraints, even if they contain
    E or P.
    """
    implied_assumptions: Sequence[Expr]
    """Further ordinary assumptions, such as `0 <= p <= 1` for the parameter of a distribution."""
    support_sets: Sequence[Expr]
    """The symbols of sets that only denote all the values of a random variable."""
    interpretations: Sequence[str]
    """A description of each interpretation chosen for ambiguous notation."""
    spuriousness_reason: str
    """The reason why a counterexample may be spurious, or the empty string."""
    incompleteness_reason: str
    """The reason why passing in every space would be inconclusive, or the empty string."""

    def iter_edge_cases(self, model: Model) -> Iterator[Model]:
        """Yield models of the assumptions with degenerate distributions. `model` is generic and may be unsolved."""

    def build_space(self, model: Model) -> ProbabilitySpace:
        """Return a generic space for `model`.

        `UndefinedError` rejects this model; `UndecidedError` and `ContradictionError` reject all models.
        """
