"""`begin`: a derivation that the user writes, with each line checked as it is added."""

from contextlib import suppress
from dataclasses import fields, replace

from symbayes.coercion import Assumptions, Formula, parse_with_assumptions
from symbayes.expr import Expr, LimitError, Op
from symbayes.expr.views import as_binary
from symbayes.model_finder import EvaluationOptions, list_proportionality_variables
from symbayes.parsing import is_statement
from symbayes.problems.errors import FalseTargetError, NoDerivationError
from symbayes.problems.validation import certify_conditions, check_problem, check_steps_in_models
from symbayes.proof import Derivation, InvalidStepError
from symbayes.proof.budget import start_budget
from symbayes.proof.conditions.certification import iter_innermost_steps
from symbayes.tactics.registry import SEARCH_ACTIONS
from symbayes.tactics.strategies import prove_relation
from symbayes.verification import Status, verify_expr


def begin(start: Formula, given: Assumptions = ()) -> CalcBuilder:
    """Start a `Derivation` at `start`, an expression or an equation to be solved, under the assumptions `given`.

    The methods `eq`, `le`, `ge`, `lt`, `gt` and `propto` take the next expression and an optional reason, and return
    the extended derivation; `iff` and `implies` take a statement. They raise `FalseTargetError` if the new line does
    not follow, and `NoDerivationError` if it cannot be checked.

    >>> sb.begin("(a + b)^2").eq("a^2 + 2 a b + b^2", "Expand").result
    a² + 2 a b + b²
    """
    (start_expr,), context, _ = parse_with_assumptions(start, given=given)
    derivation = Derivation.from_expr(start_expr, context)
    check_problem(derivation)
    return CalcBuilder.from_derivation(derivation)


def _validate_new_steps(derivation: Derivation, first_index: int) -> Derivation:
    """Return the certified `derivation`, after testing the steps that the search inserted from `first_index` on."""
    derivation = certify_conditions(derivation)
    steps = list(iter_innermost_steps(derivation.steps[first_index:]))
    if len(steps) > 1:  # A single step is the user's own relation, which has been tested.
        check_steps_in_models(derivation, steps)
    return derivation


class CalcBuilder(Derivation):
    """A derivation whose relation methods each return it with one more line, or raise with a counterexample."""

    @classmethod
    def from_derivation(cls, derivation: Derivation) -> CalcBuilder:
        return cls(**{field.name: getattr(derivation, field.name) for field in fields(derivation)})

    def eq(self, line: Formula, reason: str = "") -> CalcBuilder:
        return self._append_line("eq", line, reason)

    def le(self, line: Formula, reason: str = "") -> CalcBuilder:
        return self._append_line("le", line, reason)

    def ge(self, line: Formula, reason: str = "") -> CalcBuilder:
        return self._append_line("ge", line, reason)

    def lt(self, line: Formula, reason: str = "") -> CalcBuilder:
        return self._append_line("lt", line, reason)

    def gt(self, line: Formula, reason: str = "") -> CalcBuilder:
        return self._append_line("gt", line, reason)

    def propto(self, line: Formula, reason: str = "") -> CalcBuilder:
        return self._append_line("propto", line, reason)

    def iff(self, line: Formula, reason: str = "") -> CalcBuilder:
        return self._append_line("iff", line, reason)

    def implies(self, line: Formula, reason: str = "") -> CalcBuilder:
        return self._append_line("implies", line, reason)

    def _append_line(self, relation: str, line: Formula, reason: str) -> CalcBuilder:
        (expr,), _, _ = parse_with_assumptions(line, given=self.context)
        line_number = len(self.steps) + 2
        if {is_statement(self.current_expr), is_statement(expr)} != {relation in ("iff", "implies")}:
            expected_kind = "statements" if relation in ("iff", "implies") else "expressions"
            message = "line {}: `{}` relates two {}, but got {} and {}"
            raise InvalidStepError(message, line_number, relation, expected_kind, self.current_expr, expr)
        claim = Op(relation, (self.current_expr, expr))
        verdict = verify_expr(claim, self.context, self._get_options(claim))
        if verdict.status is Status.REFUTED:
            raise FalseTargetError(f"line {line_number} does not follow", verdict)
        builder = replace(self, scope=Derivation.from_expr(self.start, self.context, self.current_expr, expr).scope)
        with suppress(LimitError), start_budget():
            if (derived_proof := builder._prove_line(relation, expr, reason)) is not None:
                return CalcBuilder.from_derivation(_validate_new_steps(derived_proof, len(self.steps)))
        if not verdict:
            raise NoDerivationError(f"line {line_number} could not be checked: {verdict.reason}")
        return CalcBuilder.from_derivation(
            certify_conditions(builder.admit_tested_step(expr, reason or "Checked in models", relation))
        )

    def _get_options(self, claim: Expr) -> EvaluationOptions:
        """Return the verification options for `claim`. The first line determines the variable of a proportionality."""
        candidates = list_proportionality_variables(Op("propto", (self.start, as_binary(claim).right)))
        return (
            EvaluationOptions(variables=candidates[0])
            if isinstance(claim, Op) and claim.name == "propto" and len(candidates) == 1
            else EvaluationOptions()
        )

    def _prove_line(self, relation: str, expr: Expr, reason: str) -> Derivation | None:
        try:
            return self.apply_algebra(expr, reason or "By algebra", relation=relation)
        except InvalidStepError:
            proof = (
                None if is_statement(expr) else prove_relation(self.focus_subterm(()), expr, SEARCH_ACTIONS, relation)
            )
        if proof is None or not proof.steps or proof.relation != relation:
            return None
        extended_derivation = self.lift_steps(proof, ())
        return (
            extended_derivation.group_steps(self, reason, keeps_substeps=len(proof.steps) > 1)
            if reason
            else extended_derivation
        )
