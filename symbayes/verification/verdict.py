"""The result of verifying a claim, with its evidence."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from symbayes.analysis import Context
from symbayes.expr import Expr
from symbayes.expr.limits import raise_recursion_limit
from symbayes.model_finder import Counterexample, EvaluationOptions, SearchResult
from symbayes.printing import format_latex
from symbayes.verification import repairs


class Status(StrEnum):
    """The outcome of `verify`. Each member equals its lowercase name.

    `PROVED`: exact algebra confirms the claim. `TESTED`: a search found no counterexample. `REFUTED`: there is a
    counterexample, or the shapes are inconsistent. `UNKNOWN`: the claim was not decided.

    >>> sb.verify("x + x = 2 x").status is sb.Status.PROVED
    True
    """

    PROVED = "proved"
    TESTED = "tested"
    REFUTED = "refuted"
    UNKNOWN = "unknown"


@dataclass(frozen=True, repr=False)
class Verdict:
    """The result of `verify`. It is truthy if the claim is proved or tested.

    `status` is a `Status`, `claim` the parsed claim, and `reason` a phrase that explains the status. `readings` lists
    the interpretation selected for each ambiguous notation. The evidence for a refuted claim is computed on first
    access.

    >>> verdict = sb.verify("(a + b)^2 = a^2 + 2 a b + b^2 = a^2 + b^2")
    >>> bool(verdict), verdict.wrong_link
    (False, 2)
    """

    status: Status
    claim: Expr
    context: Context
    search_result: SearchResult
    reason: str = ""
    """A phrase that states how the claim was proved or tested, why it is unknown, or which shapes are inconsistent."""
    readings: tuple[str, ...] = ()
    """The selected interpretation of each ambiguous notation."""
    options: EvaluationOptions = field(default_factory=EvaluationOptions)
    other_interpretations: tuple[Expr, ...] = ()
    """The trees of a refuted claim, each with the alternative interpretation of one ambiguity."""

    def __bool__(self) -> bool:
        return self.status in (Status.PROVED, Status.TESTED)

    @property
    def wrong_link(self) -> int | None:
        """The 1-based index of the first false relation of a chain, or `None` unless the claim is refuted."""
        return self.search_result.relation_number if self.status is Status.REFUTED else None

    @property
    def counterexample(self) -> Counterexample | None:
        """The counterexample, or `None` if the claim is not refuted or its shapes are inconsistent at every size."""
        with raise_recursion_limit():
            return self.search_result.counterexample if self.status is Status.REFUTED else None

    @cached_property
    def fix_exprs(self) -> tuple[Expr, ...]:
        """The expression trees of the claims in `fixes`."""
        if self.status is not Status.REFUTED:
            return ()
        return repairs.find_fixes(
            self.claim, self.context, self.search_result, self.options, self.other_interpretations
        )

    @cached_property
    def missing_assumptions(self) -> tuple[Expr, ...]:
        """The expression trees of the assumptions in `holds_if`."""
        if self.status is not Status.REFUTED:
            return ()
        return repairs.find_missing_assumptions(self.claim, self.context, self.options)

    @property
    def fixes(self) -> list[str]:
        """Variants of the claim with one small edit that hold, as LaTeX. A chain is cut where it stops holding."""
        return [format_latex(claim) for claim in self.fix_exprs]

    @property
    def holds_if(self) -> list[str]:
        """Additional assumptions, as LaTeX, any one of which makes the claim hold."""
        return [format_latex(assumption) for assumption in self.missing_assumptions]

    def __str__(self) -> str:
        from symbayes.rendering import export

        return str(export(self, "text"))

    __repr__ = __str__

    def _repr_markdown_(self) -> str:
        from symbayes.rendering import render_notebook_markdown

        return render_notebook_markdown(self)
