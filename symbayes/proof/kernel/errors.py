"""The exceptions that the kernel raises for an invalid step."""

from collections.abc import Iterator
from contextlib import contextmanager

from symbayes.expr import Expr, SymbayesError


class InvalidStepError(SymbayesError):
    """A step that the kernel rejects. The arguments are a message and the formulas for its `{}` fields.

    The message is formatted lazily, since a search discards most errors.
    """

    def __str__(self) -> str:
        message, *formulas = self.args
        return str(message.format(*formulas) if formulas else message)


class MissingConditionError(InvalidStepError):
    """The step would be valid if `condition` were among the assumptions."""

    def __init__(self, condition: Expr) -> None:
        super().__init__("the assumptions do not entail {}", condition)
        self.condition = condition


@contextmanager
def suppress_invalid_step() -> Iterator[None]:
    """Suppress `InvalidStepError`, except a `MissingConditionError`, which a further assumption would resolve."""
    try:
        yield
    except MissingConditionError:
        raise
    except InvalidStepError:
        return
