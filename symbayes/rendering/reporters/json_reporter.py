"""Render a report as JSON. Formulas are LaTeX strings."""

import json
from typing import Any

from symbayes.linter import RelationResult, Report
from symbayes.rendering.json_format import JsonSerializer
from symbayes.rendering.options import resolve_options

_RESULT_FIELD_NAMES = "path line column display status code reason latex fixes holds_if relies_on".split()


def render_report(report: Report, **_: bool) -> str:
    serializer = JsonSerializer(resolve_options("json", {}))

    def serialize_result(result: RelationResult) -> dict[str, Any]:
        fields = {name: getattr(result, name) for name in _RESULT_FIELD_NAMES}
        return fields | {"counterexample": serializer.serialize_counterexample(result.counterexample)}

    payload = {
        "links": list(map(serialize_result, report)),
        "notes": [note._asdict() for note in report.notes],
        "summary": {"files": len(report.paths)} | {str(status): count for status, count in report.counts.items()},
    }
    return json.dumps(payload, indent=2, ensure_ascii=False) + "\n"
