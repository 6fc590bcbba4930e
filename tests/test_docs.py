"""The examples in the README and the manual are run: `pycon` blocks as doctests, `python` blocks as scripts."""

import doctest
import re
import runpy
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parent.parent
CODE_BLOCK_PATTERN = re.compile(r"^```(python|pycon)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGE_PATHS = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [p for p in PAGE_PATHS if CODE_BLOCK_PATTERN.search(p.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    namespace = {"__name__": "__main__"}
    for kind, code in CODE_BLOCK_PATTERN.findall(page.read_text("utf-8")):
        if kind == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            examples = doctest.DocTestParser().get_doctest(code, namespace, page.name, None, 0)
            assert runner.run(examples, clear_globs=False).failed == 0
            namespace.update(examples.globs)


@pytest.mark.parametrize("page", PAGE_PATHS, ids=lambda page: page.name)
def test_hyperlink_targets_exist(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`|\$[^$\n]*\$", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_api_reference_matches_docstrings():
    generator = runpy.run_path(str(REPOSITORY_ROOT / "scripts" / "generate_api_reference.py"))
    is_current = generator["OUTPUT_PATH"].read_text("utf-8") == generator["build_reference"]()
    assert is_current, "docs/api.md is stale: run python scripts/generate_api_reference.py"


@pytest.mark.parametrize("page", PAGE_PATHS, ids=lambda page: page.name)
def test_cited_source_files_exist(page):
    paths = re.findall(r"`(?:python )?([\w/]+/\w+\.(?:py|txt|jsonl))\b", page.read_text("utf-8"))
    assert [
        path
        for path in paths
        if not (REPOSITORY_ROOT / path).exists() and not (REPOSITORY_ROOT / "symbayes" / path).exists()
    ] == []
