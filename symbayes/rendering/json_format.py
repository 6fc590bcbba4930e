"""Serialize a formula, a derivation or a verdict as JSON. Formulas are LaTeX strings."""

import json
from typing import Any

from symbayes.coercion import parse
from symbayes.rendering.exportable import get_export_kind, get_user_assumptions, resolve_exportable_object
from symbayes.rendering.inline_builder import InlineBuilder
from symbayes.rendering.options import RenderOptions
lazy from symbayes.model_finder import Counterexample
lazy from symbayes.probability import Classification
lazy from symbayes.proof import Derivation, Step
lazy from symbayes.verification import Verdict


def render_json(obj: object, options: RenderOptions) -> str:
    return json.dumps(JsonSerializer(options).serialize_object(obj), indent=2, ensure_ascii=False) + "\n"


class JsonSerializer(InlineBuilder):
    def serialize_object(self, obj: Any) -> Any:
        obj = resolve_exportable_object(obj)
        match get_export_kind(obj):
            case "list":
                return list(map(self.serialize_object, obj))
            case "derivation":
                return self._serialize_derivation(obj)
            case "verdict":
                return self._serialize_verdict(obj)
            case "classification":
                return self._serialize_classification(obj)
        math = self.build_math(parse(obj))
        return {"latex": math.tex, "text": math.text}

    def _format_formulas(self, *formulas: Any) -> list[str]:
        return [self.build_math(formula).tex for formula in formulas]

    def _serialize_classification(self, classification: Classification) -> dict[str, Any]:
        columns = {
            name: {
                str(key): self.build_math(answer.result).tex for key, answer in getattr(classification, name).items()
            }
            for name in ("priors", "likelihoods", "scores", "posteriors", "risks")
        }
        return {
            **columns,
            "evidence": self.build_math(classification.evidence.result).tex,
            "best": list(map(str, classification.best)),
        }

    def _serialize_derivation(self, derivation: Derivation) -> dict[str, Any]:
        return {
            "title": derivation.title if self.options.title is None else self.options.title,
            "given": self._format_formulas(*get_user_assumptions(derivation)),
            "start": self.build_math(derivation.start).tex,
            "steps": list(map(self._serialize_step, derivation.steps)),
            "result": self.build_math(derivation.result).tex,
            "names": self._format_formulas(*derivation.names),
            "conditions": self._format_formulas(*derivation.conditions),
            "notes": list(derivation.notes),
            "tested": derivation.tested,
        }

    def _serialize_step(self, step: Step) -> dict[str, Any]:
        return {
            "relation": step.relation,
            "expr": self.build_math(step.expr).tex,
            "reason": step.reason,
            "rule": step.rule,
            "tested": step.tested,
            "substeps": list(map(self._serialize_step, step.substeps)),
            "lemmas": [
                {"start": self.build_math(lemma.before).tex, **self._serialize_step(lemma)} for lemma in step.lemmas
            ],
        }

    def _serialize_verdict(self, verdict: Verdict) -> dict[str, Any]:
        return {
            "status": verdict.status,
            "claim": self.build_math(verdict.claim).tex,
            "given": self._format_formulas(*verdict.context.assumptions),
            "reason": verdict.reason,
            "models": verdict.search_result.model_count,
            "readings": list(verdict.readings),
            "wrong_link": verdict.wrong_link,
            "counterexample": self.serialize_counterexample(verdict.counterexample),
            "fixes": self._format_formulas(*verdict.fix_exprs),
            "holds_if": self._format_formulas(*verdict.missing_assumptions),
        }

    def serialize_counterexample(self, counterexample: Counterexample | None) -> dict[str, Any] | None:
        if counterexample is None:
            return None
        return {
            "values": {
                self.build_math(variable).tex: self.build_math(value).tex for variable, value in counterexample.values
            },
            "tables": [
                [self._format_formulas(*row) for row in (header, *rows)] for header, rows in counterexample.tables
            ],
            "left": counterexample.left and self.build_math(counterexample.left).tex,
            "right": counterexample.right and self.build_math(counterexample.right).tex,
            "note": counterexample.note,
            "elsewhere": self.serialize_counterexample(counterexample.second_point),
        }
