"""Rendered output parses to the same expressions, and `symbayes check` reports no diagnostic for it."""

import json
import re
from dataclasses import replace

import pytest

from symbayes.analysis import iter_statements
from symbayes.cli import main
from symbayes.expr import Op
from symbayes.parsing import parse
from symbayes.problems import get_entry
from symbayes.rendering import export
from symbayes.verification import verify

FALSE_CLAIMS = [r"\mathbb{E}[XY] = \mathbb{E}[X] \mathbb{E}[Y]", r"\sqrt{x^2} = x"]


@pytest.mark.parametrize("options", [{"reasons": "column", "numbered": True}, {"reasons": "none", "highlight": True}])
def test_catalogue_steps_round_trip_through_markdown(derivations, options):
    mismatched_titles = []
    for derivation in derivations:
        expressions = [derivation.start, *(step.expr for step in derivation.steps)]
        relations = [
            Op(step.relation, (expr, step.expr)) for expr, step in zip(expressions, derivation.steps, strict=False)
        ]
        steps_only = replace(derivation, names=(), notes=())
        displays = re.findall(r"(?s)\$\$\n(.*?)\n\$\$", export(steps_only, "markdown", **options))
        if not any(list(iter_statements(parse(tex, derivation.context))) == relations for tex in displays):
            mismatched_titles.append(derivation.title)
    assert mismatched_titles == []


@pytest.fixture(scope="module")
def sample_objects():
    names = ["bayes-partition", "normal-equations", "entropy-chain-rule"]
    return [*(get_entry(name).derive() for name in names), *map(verify, FALSE_CLAIMS)]


def get_statuses(paths, capsys):
    main(["check", "--format", "json", "--jobs", "1", *map(str, paths)])
    return [result["status"] for result in json.loads(capsys.readouterr().out)["links"]]


@pytest.mark.parametrize(
    ("format", "suffix", "options"),
    [
        ("markdown", "md", {"highlight": True}),
        ("markdown", "md", {"reasons": "column", "inline": "parens"}),
        ("github", "md", {"probability": "Pr", "brackets": "square", "transpose": "T"}),
        ("latex", "tex", {"numbered": True}),
        ("tex", "tex", {}),
        ("beamer", "tex", {}),
        ("html", "html", {}),
    ],
)
def test_check_parses_output_without_diagnostics(sample_objects, format, suffix, options, tmp_path, capsys):
    paths = [tmp_path / f"{index}.{suffix}" for index in range(len(sample_objects))]
    for path, obj in zip(paths, sample_objects, strict=True):
        path.write_text(export(obj, format, **options), encoding="utf-8")
    actual_statuses = get_statuses(paths, capsys)
    assert not {"refuted", "conditional", "unread"} & set(actual_statuses)
    assert actual_statuses.count("proved") + actual_statuses.count("tested") >= 12


def test_check_detects_error_injected_into_output(sample_objects, tmp_path, capsys):
    path = tmp_path / "post.md"
    path.write_text(export(sample_objects[0], "markdown").replace(r"P(A \mid B_k)", r"P(B_k \mid A)"), encoding="utf-8")
    assert "refuted" in get_statuses([path], capsys)
