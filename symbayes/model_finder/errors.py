"""The exceptions that end an evaluation without a value."""

from symbayes.expr import SymbayesError


class NoValueError(SymbayesError):
    """The expression has no value in this model."""


class UndefinedError(NoValueError):
    """The expression is undefined, as at a division by zero, so this model neither supports nor refutes a claim."""


class ImpreciseError(NoValueError):
    """A numerical method did not converge in this model, but may converge in another model."""


class TieError(ImpreciseError):
    """The sides of a strict inequality are overlapping balls."""


class UndecidedError(NoValueError):
    """The expression is well defined, but the evaluator cannot compute it."""


class ShapeMismatchError(UndecidedError):
    """The shapes of two arrays do not agree in this model."""


class MissingOutcomeError(UndecidedError):
    """The indicator of an event was evaluated without an outcome of the sample space."""


class ViolatedAssumptionError(UndefinedError):
    """The values of a candidate counterexample do not satisfy an assumption."""


class UnconfirmedError(NoValueError):
    """The claim is false in a model, but the validator cannot confirm any counterexample to the claim."""


class ContradictionError(SymbayesError):
    """The assumptions certainly have no model."""


class DivergenceError(UndefinedError):
    """One side is finite and the other diverges."""


class NonConvergenceError(DivergenceError):
    """A sum, an integral or a limit certainly has no value, not even an infinite one."""


class OutOfRangeError(UndefinedError):
    """An index lies outside the bounds of its array."""
