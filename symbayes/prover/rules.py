"""The extension points of the prover, at which each enabled theory registers its rules."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from symbayes.analysis import Shape
from symbayes.expr import Expr, Op, Sym
from symbayes.prover.normal_form import Atom, NormalForm
from symbayes.prover.scopes import Scope
lazy from symbayes.prover.theories.signs import Fact, SignSet

type AtomRule = Callable[[str, Sequence[NormalForm], Hashable, Shape], NormalForm | None]


class Theory(Protocol):
    def register_rules(self) -> None:
        """Enable the theory, by adding its rules to the registry of its prover."""


@dataclass(slots=True)
class RuleRegistry:
    """The rules of the enabled theories. A rule returns `None` if it does not apply, and the default is then used."""

    # Rules that are keyed by operator or by kind of atom.
    operator_rules: dict[str, Callable[[Op, Scope], NormalForm | None]] = field(default_factory=dict)
    """Each rule normalizes a node of the tree."""
    atom_rules: dict[str, AtomRule] = field(default_factory=dict)
    """Each rule simplifies an atom, given its kind, arguments, tag and shape. The rules run again after each
    substitution.
    """
    binder_rules: dict[str, Callable[[NormalForm, Sequence[Atom]], NormalForm]] = field(default_factory=dict)
    """Each rule simplifies a binder, given its body and its variables."""
    atom_sign_rules: dict[str, Callable[[Atom], SignSet]] = field(default_factory=dict)

    # Rules for `apply_first_rule`: a theory that registers later takes precedence.
    axiom_rules: list[Callable[[Atom], list[Fact] | None]] = field(default_factory=list)
    event_rules: list[Callable[[Expr, Scope], NormalForm | None]] = field(default_factory=list)
    """Each rule returns the indicator of an event."""
    implicit_domain_rules: list[Callable[[Expr, Op, Scope], NormalForm | None]] = field(default_factory=list)
    """Each rule returns the domain of a variable whose binder has no bounds."""
    closed_sum_rules: list[Callable[[NormalForm, Atom], NormalForm | None]] = field(default_factory=list)
    """Each rule evaluates the sum or integral of one term over a variable."""
    entry_definition_rules: list[Callable[[Atom, int], tuple[list[Sym], Expr] | None]] = field(default_factory=list)
    """Each rule returns the indices and the body that define the entries of an array, given the number
    of its indices.
    """

    # Rules that run in the order of registration.
    zero_tests: list[Callable[[NormalForm, int], bool]] = field(default_factory=list)
    """Each test tries to prove that a form is zero, with at most the given depth of further tests."""
    sum_checks: list[Callable[[NormalForm, NormalForm, list[Atom]], None]] = field(default_factory=list)
    """Each check raises `UndecidedError` if a sum in the input has no value, given its normal form,
    body and variables.
    """
    parameter_filters: list[Callable[[Expr, Expr], bool]] = field(default_factory=list)
    """Each filter returns whether a parameter of an assumed distribution is an implicit argument of a probability or a
    moment.
    """
    substitution_rules: list[Callable[[NormalForm], NormalForm]] = field(default_factory=list)
    """Each rule rewrites a form by the assumed equations, before the form is tested or converted to a fact."""
    pre_assertion_hooks: list[Callable[[], None]] = field(default_factory=list)
    post_assertion_hooks: list[Callable[[], None]] = field(default_factory=list)
    """The hooks run before and after the conversion of the assumptions to facts."""

    def apply_substitutions(self, form: NormalForm) -> NormalForm:
        for apply_rule in self.substitution_rules:
            form = apply_rule(form)
        return form


def apply_first_rule[*Args, Result](rules: Sequence[Callable[[*Args], Result | None]], *args: *Args) -> Result | None:
    """Return the result of the most recently registered of `rules` that applies to `args`, or `None`."""
    for rule in reversed(rules):
        if (result := rule(*args)) is not None:
            return result
    return None
