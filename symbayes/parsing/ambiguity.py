"""Notation that has two plausible interpretations, and the record of which one the parser selected."""

from collections.abc import Collection
from enum import Enum, auto
from string import Template
from typing import NamedTuple

from symbayes.parsing.ambiguity_kinds import AmbiguityKind

type AmbiguityKey = tuple[AmbiguityKind, str]
"""The kind and the subject of an ambiguity. All occurrences with the same key are overridden together."""


class RefutationPolicy(Enum):
    """Whether a counterexample under the selected interpretation refutes the claim."""

    KEEP = auto()
    """The counterexample refutes the claim."""
    RETRY = auto()
    """The claim is refuted only if it does not hold under the alternative interpretation, which is equally common."""
    WITHDRAW = auto()
    """The claim is not refuted, because the alternative interpretation has no tree and cannot be checked."""


class Ambiguity(NamedTuple):
    """One resolved ambiguity. Pass its `key` in `overrides` to select the alternative interpretation."""

    kind: AmbiguityKind
    subject: str
    """The ambiguous symbol or function, or "" if all occurrences of `kind` are one ambiguity."""
    label: str
    """The value of the `$label` field in the descriptions, which is not part of `key`."""
    is_primary: bool
    """Whether the primary interpretation of `kind` is selected."""
    is_uncertain: bool
    """False if the formulas provide strong evidence for the selected interpretation."""
    refutation_policy: RefutationPolicy

    @property
    def key(self) -> AmbiguityKey:
        return self.kind, self.subject

    @property
    def selected(self) -> str:
        """The description of the selected interpretation."""
        return self._fill_template(self.kind.primary_template if self.is_primary else self.kind.secondary_template)

    @property
    def alternative(self) -> str:
        """The description of the other interpretation."""
        return self._fill_template(self.kind.secondary_template if self.is_primary else self.kind.primary_template)

    def _fill_template(self, template: str) -> str:
        return Template(template).substitute(subject=self.subject, label=self.label)


class AmbiguityResolver:
    """Select an interpretation for each ambiguity: its default, unless its key is in `overrides`."""

    def __init__(self, overrides: Collection[AmbiguityKey] = ()) -> None:
        self.overrides = overrides
        self.ambiguities: dict[AmbiguityKey, Ambiguity] = {}
        """The first `Ambiguity` that was recorded for each key."""

    def select_interpretation(
        self,
        kind: AmbiguityKind,
        default: bool,
        *,
        subject: str = "",
        label: str = "",
        is_uncertain: bool = True,
        retry: bool = False,
    ) -> bool:
        """Return whether the primary interpretation of `kind` is selected, which is `default` unless overridden.

        With `retry`, a claim that is refuted under an uncertain selection is also checked under the alternative.
        """
        key = kind, subject
        is_primary = default != (key in self.overrides)
        if key not in self.ambiguities:
            policy = RefutationPolicy.RETRY if retry and is_uncertain else RefutationPolicy.KEEP
            self.ambiguities[key] = Ambiguity(kind, subject, label, is_primary, is_uncertain, policy)
        return is_primary

    def record_unmodeled_ambiguity(self, kind: AmbiguityKind, *, label: str = "") -> None:
        """Record an ambiguity whose secondary interpretation cannot be expressed as a tree."""
        self.ambiguities.setdefault((kind, ""), Ambiguity(kind, "", label, True, True, RefutationPolicy.WITHDRAW))

    def is_primary_selected(self, kind: AmbiguityKind, subject: str) -> bool:
        """Return whether the primary interpretation of `kind` was selected at an earlier occurrence of `subject`."""
        earlier_ambiguity = self.ambiguities.get((kind, subject))
        return earlier_ambiguity is not None and earlier_ambiguity.is_primary
