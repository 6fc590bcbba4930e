"""Rewrite rules, the kernel that checks each step, and `Derivation`, an immutable chain of checked steps."""

from symbayes.proof.derivation import Derivation
from symbayes.proof.kernel.errors import InvalidStepError, MissingConditionError
from symbayes.proof.kernel.inferences import Step
from symbayes.proof.kernel.local_context import LocalContext
from symbayes.proof.kernel.positions import iter_subterms
from symbayes.proof.kernel.rule import Bindings, BodyBinding, ComputedRule, Rule, StepKind
from symbayes.proof.matching import Match
from symbayes.proof.rules import get_rule, load_rule_sets

__all__ = [
    "Bindings",
    "BodyBinding",
    "ComputedRule",
    "Derivation",
    "InvalidStepError",
    "LocalContext",
    "Match",
    "MissingConditionError",
    "Rule",
    "Step",
    "StepKind",
    "get_rule",
    "iter_subterms",
    "load_rule_sets",
]
