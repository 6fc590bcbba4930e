"""The state of one query: the ring, the theories, and the rules that the enabled theories have registered."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from symbayes.analysis import Context, ShapeInference
from symbayes.analysis.symbols import SymbolTable
from symbayes.expr import Op, walk
from symbayes.expr.budget import Budget
from symbayes.prover.assumptions import AssumptionStore
from symbayes.prover.decision.claims import ClaimSolver
from symbayes.prover.decision.equality import EqualitySolver
from symbayes.prover.decision.inequalities import InequalitySolver
from symbayes.prover.decision.optima import OptimumSolver
from symbayes.prover.decision.statements import StatementSolver
from symbayes.prover.normal_form import UndecidedError
from symbayes.prover.normalizer import Normalizer
from symbayes.prover.ring import MAX_PROVER_STEPS, Ring
from symbayes.prover.rules import RuleRegistry, Theory
from symbayes.prover.theories.convergence import ConvergenceTheory
from symbayes.prover.theories.derivatives import DerivativeTheory
from symbayes.prover.theories.distributions import DistributionTheory
from symbayes.prover.theories.entries import EntryTheory
from symbayes.prover.theories.equations import EquationSolver
from symbayes.prover.theories.expectation import ExpectationTheory
from symbayes.prover.theories.functions import FunctionTheory
from symbayes.prover.theories.independence import IndependenceTheory
from symbayes.prover.theories.information import InformationTheory
from symbayes.prover.theories.matrices import MatrixTheory
from symbayes.prover.theories.probability import ProbabilityTheory
from symbayes.prover.theories.series import SeriesTheory
from symbayes.prover.theories.signs import SignSolver
from symbayes.prover.theories.sums import SumTheory


class LogicLevel(IntEnum):
    """The set of enabled theories. Each level includes the theories of the lower levels."""

    ALGEBRA = 0
    """Derivatives, limits, probabilities and moments are opaque, and assumed equations are not used."""
    INDEPENDENCE = 1
    """Adds calculus, and independence of random variables."""
    FULL = 2
    """Adds probabilities, moments and entropies, and solves the assumed equations."""


class NormalizeOptions(NamedTuple):
    """Rewrites that are off by default. See `Prover.enable_options`."""

    expands_entries: bool = False
    """Whether dot products and traces are expanded to sums over entries."""
    aligns_ranges: bool = False
    """Whether ranges are shifted and split until they run from 1 to a size with no constant term."""
    assumes_logs_defined: bool = False
    """Whether `log x` is replaced by `log |x|`. The rewrite is valid where both sides of a claim are defined, but not
    between steps.
    """


class Prover:
    """The theories of one query about the formulas of `shapes`, with a budget of `max_steps` steps.

    A theory keeps references to the earlier theories that it uses. It accesses a later theory only through `rules` or,
    where the two are mutually recursive, through this object. Call `assumptions.assert_assumptions` before a query.
    """

    def __init__(
        self, context: Context, shapes: ShapeInference, logic: LogicLevel, max_steps: float = MAX_PROVER_STEPS
    ) -> None:
        self.context, self.shapes = context, shapes
        self.budget: Budget = Budget(max_steps, "the prover exceeded its step budget", UndecidedError)
        self.options: NormalizeOptions = NormalizeOptions()
        self.rules: RuleRegistry = RuleRegistry()

        self.ring: Ring = Ring(self)
        self.signs: SignSolver = SignSolver(self)
        self.functions: FunctionTheory = FunctionTheory(self)
        self.sums: SumTheory = SumTheory(self)
        self.matrices: MatrixTheory = MatrixTheory(self)
        self.entries: EntryTheory = EntryTheory(self)
        self.normalizer: Normalizer = Normalizer(self)
        self.assumptions: AssumptionStore = AssumptionStore(self)
        self.equality: EqualitySolver = EqualitySolver(self)
        self._enable_theories(logic)

    def _enable_theories(self, logic: LogicLevel) -> None:
        # The order determines the precedence of the rules.
        theories: list[Theory] = [
            self.functions,
            self.sums,
            self.matrices,
            self.entries,
            self.assumptions,
            self.equality,
        ]
        if logic >= LogicLevel.INDEPENDENCE:
            theories += [self.derivatives, self.series, self.convergence, self.independence]
        if logic is LogicLevel.FULL:
            theories += [self.expectation, self.probability, self.information, self.equations]
        for theory in theories:
            theory.register_rules()

    @contextmanager
    def enable_options(
        self, *, expands_entries: bool = False, aligns_ranges: bool = False, assumes_logs_defined: bool = False
    ) -> Iterator[None]:
        """Enable the options that are `True` inside the `with` block, in addition to the options already enabled.

        The options are state and not arguments, because the arithmetic operators of `NormalForm` also normalize.
        """
        previous_options = self.options
        self.options = NormalizeOptions(
            expands_entries or previous_options.expands_entries,
            aligns_ranges or previous_options.aligns_ranges,
            assumes_logs_defined or previous_options.assumes_logs_defined,
        )
        try:
            yield
        finally:
            self.options = previous_options

    @cached_property
    def nodes(self) -> list[Op]:
        """The operator nodes of the assumptions and of the query."""
        return [node for formula in self.shapes.formulas for node in walk(formula) if isinstance(node, Op)]

    @cached_property
    def symbol_table(self) -> SymbolTable:
        return SymbolTable(self.shapes)

    # The theories beyond `LogicLevel.ALGEBRA` are constructed on first use, since most queries are small and algebraic.

    @cached_property
    def derivatives(self) -> DerivativeTheory:
        return DerivativeTheory(self)

    @cached_property
    def series(self) -> SeriesTheory:
        return SeriesTheory(self)

    @cached_property
    def convergence(self) -> ConvergenceTheory:
        return ConvergenceTheory(self)

    @cached_property
    def independence(self) -> IndependenceTheory:
        return IndependenceTheory(self)

    @cached_property
    def expectation(self) -> ExpectationTheory:
        return ExpectationTheory(self)

    @cached_property
    def distributions(self) -> DistributionTheory:
        return DistributionTheory(self)

    @cached_property
    def probability(self) -> ProbabilityTheory:
        return ProbabilityTheory(self)

    @cached_property
    def information(self) -> InformationTheory:
        return InformationTheory(self)

    @cached_property
    def equations(self) -> EquationSolver:
        return EquationSolver(self)

    @cached_property
    def inequalities(self) -> InequalitySolver:
        return InequalitySolver(self)

    @cached_property
    def optima(self) -> OptimumSolver:
        return OptimumSolver(self)

    @cached_property
    def statements(self) -> StatementSolver:
        return StatementSolver(self)

    @cached_property
    def claims(self) -> ClaimSolver:
        return ClaimSolver(self)
