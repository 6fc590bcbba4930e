"""Find the points where a normal form may fail to be smooth, continuous or finite."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from symbayes.prover.normal_form import Atom, NormalForm, RationalNumber
from symbayes.prover.ring import LEAF_KINDS, WRAPPER_KINDS
from symbayes.prover.theories.signs import NONNEGATIVE_SIGNS, NONZERO_SIGNS, POSITIVE_SIGNS, Fact, is_finite
lazy from symbayes.prover.engine import Prover

UNINTERPRETED_KINDS = ("call", "mean", "deriv", "depends")
"""The kinds of atom that have no formula. Such atoms are assumed to be smooth and integrable."""
_ANALYTIC_KINDS = frozenset(
    "exp sin cos arctan erf pi root pm alternating index entry item member prime dot trace det transpose unit basis "
    "ones diag hadamard softmax".split()
).union(LEAF_KINDS, WRAPPER_KINDS, UNINTERPRETED_KINDS)


class SingularityKind(Enum):
    KINK = auto()
    """The form is continuous, but may have no derivative."""
    JUMP = auto()
    """The form is locally bounded, but may be discontinuous."""
    POLE = auto()
    """The form may be unbounded or undefined."""


class Singularity(NamedTuple):
    kind: SingularityKind
    excluding_fact: Fact
    """The fact that excludes the singularity, or the false statement `0 != 0` if the location of the singularity is
    unknown.
    """
    variables: frozenset[Atom]
    """The variables on which the singularity depends."""


def iter_singularities(prover: Prover, form: NormalForm) -> Iterator[Singularity]:
    """Yield the singularities of `form`, at any depth, that the facts of `prover` do not exclude."""
    for term in form.iter_summands():
        for atom, power in term.factors:
            prover.budget.consume_cost(2)
            for kind, excluding_fact in _iter_singularity_candidates(prover, atom, power):
                if not prover.signs.entails_fact(excluding_fact):
                    yield Singularity(kind, excluding_fact, excluding_fact.form.free_variables or atom.free_variables)
            for argument in () if atom.kind in LEAF_KINDS else _list_arguments(prover, atom):
                yield from iter_singularities(prover, argument)


def iter_poles(prover: Prover, form: NormalForm, variable: Atom | None = None) -> Iterator[Fact]:
    """Yield the facts that are missing for `form` to be defined and locally bounded, as a function of `variable`."""
    for kind, excluding_fact, variables in iter_singularities(prover, form):
        if kind is SingularityKind.POLE and (variable is None or variable in variables):
            yield excluding_fact


def has_uninterpreted_function(form: NormalForm, variables: frozenset[Atom]) -> bool:
    """Return whether `form` applies a function with no formula to one of `variables`."""
    return any(atom.kind in UNINTERPRETED_KINDS and atom.free_variables & variables for atom in form.collect_atoms())


def _list_arguments(prover: Prover, atom: Atom) -> list[NormalForm]:
    """Return the arguments of `atom`; for a binder, its body and its limits."""
    if not atom.is_binder:
        return list(atom.args)
    domains = (domain for variable in prover.ring.get_bound_variables(atom) for domain in variable.args[0].iter_atoms())
    limits = (limit for domain in domains if domain.kind == "span" for limit in domain.args if is_finite(limit))
    return [atom.args[0], *limits]


def _iter_singularity_candidates(
    prover: Prover, atom: Atom, power: RationalNumber
) -> Iterator[tuple[SingularityKind, Fact]]:
    """Yield the singularities of `atom` to `power` that do not come from its arguments."""
    kink, jump, pole = SingularityKind
    unknown_location_fact = Fact(prover.ring.zero, NONZERO_SIGNS)
    if atom.kind in ("power", "wild"):
        base, exponent = atom.args[0], atom.args[1] * power
        if not prover.signs.is_integer(exponent):
            yield pole, Fact(base, NONNEGATIVE_SIGNS)
        if not prover.signs.is_integer(exponent) or not prover.signs.is_nonnegative(exponent):
            yield kink if prover.signs.is_positive(exponent) else pole, Fact(base, NONZERO_SIGNS)
        return
    base = atom.args[0] if atom.kind in ("root", "abs", *WRAPPER_KINDS) else atom.form
    if power.denominator != 1 and atom.kind != "abs":
        yield pole, Fact(base, NONNEGATIVE_SIGNS)
    if (power < 0 and atom.kind != "factorial") or power.denominator != 1:
        yield pole if power < 0 else kink, Fact(base, NONZERO_SIGNS)
    match atom.kind:
        case "abs":
            yield kink, Fact(base, NONZERO_SIGNS)
        case "indicator" | "floor":
            yield jump, Fact(atom.args[0], NONZERO_SIGNS) if atom.is_piecewise else unknown_location_fact
        case "log":
            yield pole, Fact(atom.args[0], POSITIVE_SIGNS)
        case "factorial" if power < 0:
            pass
        case "factorial" | "digamma" | "trigamma":
            yield pole, Fact(atom.args[0] + (atom.kind == "factorial"), POSITIVE_SIGNS)
        case "odd_power" if power > 0 and prover.signs.is_positive(atom.args[1]):
            yield pole, Fact(atom.args[0], NONNEGATIVE_SIGNS)
            yield kink, Fact(atom.args[0], NONZERO_SIGNS)
        case "arcsin" | "arccos":
            yield pole, Fact(1 - atom.args[0] ** 2, NONNEGATIVE_SIGNS)
            yield kink, Fact(1 - atom.args[0] ** 2, NONZERO_SIGNS)
        case "inverse":
            yield pole, Fact(atom.args[0], NONZERO_SIGNS)
        case "sum" | "prod" if all(is_finite(variable.args[0]) for variable in prover.ring.get_bound_variables(atom)):
            pass
        case kind if kind not in _ANALYTIC_KINDS:
            yield pole, unknown_location_fact
