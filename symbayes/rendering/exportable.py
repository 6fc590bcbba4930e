"""Classify exportable objects.

Each kind is detected by an attribute, so that rendering a formula does not import the prover.
"""

from typing import Any, Literal

from symbayes.expr import Expr
lazy from symbayes.proof import Derivation

ExportKind = Literal["list", "derivation", "verdict", "classification", "entry", "formula"]
_KIND_BY_ATTRIBUTE: dict[str, ExportKind] = {
    "steps": "derivation",
    "wrong_link": "verdict",
    "risks": "classification",
    "problem": "entry",
}


def get_export_kind(obj: object) -> ExportKind:
    if isinstance(obj, list | tuple):
        return "list"
    return next((kind for attribute, kind in _KIND_BY_ATTRIBUTE.items() if hasattr(obj, attribute)), "formula")


def resolve_exportable_object(obj: Any) -> Any:
    """Return what is rendered for `obj`: the statement of an answer, distribution or experiment, or the derivation of
    an entry.
    """
    if hasattr(obj, "_statement_"):
        return obj._statement_()
    return obj.derive() if get_export_kind(obj) == "entry" else obj


def get_user_assumptions(derivation: Derivation) -> list[Expr]:
    """Return the assumptions of `derivation`, without the definitions and conditions that its steps introduced."""
    return [
        assumption
        for assumption in derivation.context.assumptions
        if assumption not in (*derivation.names, *derivation.assumed)
    ]
