"""The errors for a well-formed problem that has no derivation, and the evidence in their messages."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from symbayes.analysis import Context
from symbayes.expr import PROBABILISTIC_OPS, Expr, SymbayesError, get_rational, is_op, make_number, walk
from symbayes.expr.views import as_indexed, as_probability
from symbayes.printing import format_latex
from symbayes.proof import Derivation
from symbayes.proof.conditions.continuity import iter_discontinuous_subterms
from symbayes.verification import Verdict, verify_expr


class FalseTargetError(SymbayesError):
    """The target of a derivation is false. `summary` says which claim fails, and `verdict` has the counterexample.

    >>> try:
    ...     sb.derive("(a + b)^2", to="a^2 + b^2")
    ... except sb.FalseTargetError as error:
    ...     print(error.verdict.status)
    refuted
    """

    def __init__(self, summary: str, verdict: Verdict) -> None:
        super().__init__(summary, verdict)
        self.summary, self.verdict = summary, verdict

    def __str__(self) -> str:
        return f"{self.summary}\n{self.verdict}"


class NoDerivationError(SymbayesError):
    """No derivation was found, for the reason `cause`. `partial` has the steps that the search did find, or is `None`.

    >>> try:
    ...     sb.derive("P(A)", in_terms_of=["P(B)"])
    ... except sb.NoDerivationError as error:
    ...     print(error.partial)
    None
    """

    def __init__(self, cause: str, partial: Derivation | None = None) -> None:
        super().__init__(cause)
        self.cause, self.partial = cause, partial if partial and partial.steps else None

    def __str__(self) -> str:
        return f"{self.cause}. Partial derivation:\n{self.partial}" if self.partial else self.cause


def build_inexpressible_error(derivation: Derivation, known_quantities: Sequence[Expr]) -> NoDerivationError:
    """Return the error for a start that could not be expressed in terms of `known_quantities`."""
    start, quantities_text, hint = (
        derivation.start,
        ", ".join(map(str, known_quantities)),
        _build_partition_hint(derivation),
    )
    values = [quantity.equals(make_number(Fraction(1, 2 ** _count_targets(quantity)))) for quantity in known_quantities]
    if evidence := _describe_two_values(start, derivation.context.with_assumptions(*values)):
        example_text = ", ".join(map(str, values))
        return NoDerivationError(
            f"{start} is not determined by {quantities_text}: with {example_text}, {evidence}{hint}"
        )
    return NoDerivationError(f"no formula for {start} in terms of {quantities_text} was found{hint}")


def build_unevaluated_error(derivation: Derivation) -> NoDerivationError:
    """Return the error for a start that no evaluation pass changes."""
    start = derivation.start
    if is_op(start, *PROBABILISTIC_OPS) and (evidence := _describe_two_values(start, derivation.context)):
        return NoDerivationError(f"the assumptions do not determine {start}: {evidence}")
    cause = next(_iter_failure_causes(derivation), "pass a target as `to`, or quantities as `in_terms_of`")
    return NoDerivationError(f"no rule evaluates {start}: {cause}")


def _iter_failure_causes(derivation: Derivation) -> Iterator[str]:
    """Yield the reasons why a rule that has the form of the start of `derivation` does not apply to it."""
    scope = derivation.scope
    for condition in scope.false_conditions:
        yield f"a matching rule needs {condition}, which is false under the assumptions"
    for _, derivative, _ in derivation.get_subterms("deriv"):
        body, variable = derivative.args
        for dependent_variable in scope.get_dependent_variables(variable)[1:]:
            if scope.varies_explicitly_with(body, dependent_variable):
                yield f"an assumed equation makes {dependent_variable} depend on {variable}"
        for discontinuity in iter_discontinuous_subterms(body, variable, scope):
            yield f"{discontinuity} may be discontinuous in {variable}"


def _build_partition_hint(derivation: Derivation) -> str:
    members = (
        as_indexed(node).base
        for node in derivation.scope.nodes_by_op.get("index", ())
        if derivation.scope.is_event(node)
    )
    if (
        derivation.context.get_assumptions_by_op("partition")
        or (base_text := next(map(format_latex, members), None)) is None
    ):
        return ""
    partition = rf"{base_text}_1, \dots, {base_text}_K \text{{ partition }} \Omega"
    return f". If exactly one {base_text}_k occurs, add the assumption `{partition}`"


def _count_targets(quantity: Expr) -> int:
    """Return the number of targets of the probability `quantity`, or 1 for any other expression."""
    return len(as_probability(quantity).targets.args) if is_op(quantity, "prob") else 1


def _describe_two_values(quantity: Expr, context: Context) -> str:
    """Describe two values that `quantity` takes in models of `context`, or return an empty string if none are found."""
    items = [
        item
        for node in walk(quantity)
        if is_op(node, "prob")
        for side in as_probability(node).sides
        for item in side.args
    ]
    if any(is_op(node, "sim", "pdf") for assumption in context.assumptions for node in walk(assumption)):
        items = []  # Under a parametric distribution, a density varies with its point and is still determined.
    values: list[Expr] = [make_number(Fraction(-7, 3))]
    for _ in range(2):
        counterexample = verify_expr(quantity.equals(values[-1]), context).counterexample
        if counterexample is None or counterexample.left is None or get_rational(counterexample.left) is None:
            return ""
        # The value may differ only because a parameter differs.
        if not all(variable in items for variable, _ in counterexample.values):
            return ""
        values.append(counterexample.left)
    return f"both {values[1]} and {values[2]} are possible"
