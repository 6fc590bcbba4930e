from pathlib import Path

import pytest

from symbayes.linter.extraction import Source, extract_segments


@pytest.fixture(scope="session")
def extract_formulas():
    """Return a function that lists the kind and the TeX of each formula of a text, with single spaces."""

    def extract_formulas(text, name="post.md"):
        segments = extract_segments(Source(name, text))
        return [(kind, " ".join(excerpt.text.split())) for kind, excerpt in segments if kind in ("inline", "display")]

    return extract_formulas


@pytest.fixture
def write_project(tmp_path):
    """Return a function that writes files into a project that no ancestor directory configures."""

    def write_project(files):
        (tmp_path / ".git").mkdir(exist_ok=True)
        for name, text in files.items():
            Path(tmp_path, name).parent.mkdir(parents=True, exist_ok=True)
            Path(tmp_path, name).write_text(text, encoding="utf-8")
        return tmp_path

    return write_project
