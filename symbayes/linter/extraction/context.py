"""The state that the extractors of one document share."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from symbayes.linter.extraction.definitions import Definition, find_definitions
from symbayes.linter.extraction.delimiters import Delimiter, build_macro_delimiters
from symbayes.linter.extraction.segments import Segment, SegmentKind, make_synthetic_segment

MAX_INCLUDE_DEPTH = 20
_LATEX_OPERATORS = "arg cos cosh det dim exp inf ker lim ln log max min Pr sin sinh sup tan tanh".split()
r"""The operators that LaTeX predefines, and that `\providecommand` therefore leaves unchanged."""
_ASSET_DIRECTORIES = ("", "_includes", "static", "_static", "public", "docs", "assets")


class Preamble(NamedTuple):
    """The definitions and settings that a document inherits from the other files of its project."""

    definitions: tuple[Definition, ...] = ()
    overridden_names: frozenset[str] = frozenset()
    """The macros of `[tool.symbayes]`, which no included file may redefine."""
    main_directory: Path | None = None
    """The directory of the main TeX file, against which `\\input` resolves."""
    default_role: str = ""
    """Sphinx's role for text in single backticks."""


class ExtractionContext:
    def __init__(self, path: Path, preamble: Preamble | None = None) -> None:
        self.path = path
        self.preamble = preamble or Preamble()
        self.page_definitions: list[Definition] = []
        """The definitions from scripts and front matter. They apply to the whole page, regardless of their offset."""
        self.included_paths: set[Path] = set()
        self.include_depth = 0
        self.has_single_dollars = False
        """Whether the document has used `$...$`. If it has not, `$$...$$` inside a line is kramdown's
        inline formula.
        """

    def create_nested_context(self, path: Path) -> ExtractionContext:
        """Return the context for the included file `path`."""
        nested_context = ExtractionContext(path)
        nested_context.included_paths, nested_context.include_depth = self.included_paths, self.include_depth + 1
        return nested_context

    def drop_overridden_definitions(self, definitions: Iterable[Definition]) -> list[Definition]:
        return [definition for definition in definitions if definition.name not in self.preamble.overridden_names]

    def get_macro_delimiters(self, text: str) -> tuple[Delimiter, ...]:
        """Return the delimiters that are defined as macros in the preamble or anywhere in `text`."""
        may_have_definitions = "\\def" in text or "command" in text or "environment" in text
        local_definitions = find_definitions(text) if may_have_definitions else []
        if local_definitions or self.page_definitions:
            return build_macro_delimiters((*self.preamble.definitions, *self.page_definitions, *local_definitions))
        return self._preamble_delimiters

    @cached_property
    def _preamble_delimiters(self) -> tuple[Delimiter, ...]:
        return build_macro_delimiters(self.preamble.definitions)

    def resolve_include(self, name: str, directory: Path | None = None) -> Path | None:
        """Return the local file that `name` refers to from `directory`, or `None` if the file is missing or already
        included.
        """
        name = re.sub(r"\{\{.*?\}\}|[?#].*", "", name).strip()
        if "//" in name or "\0" in name:
            return None
        roots = iter_project_directories(directory or self.path.parent)
        candidates = (
            root / asset_directory / name.lstrip("/") for root in roots for asset_directory in _ASSET_DIRECTORIES
        )
        path = next((candidate.resolve() for candidate in candidates if os.path.isfile(candidate)), None)
        if path is None or path in self.included_paths or path == self.path.resolve():
            return None
        self.included_paths.add(path)
        return path


def iter_project_directories(directory: Path) -> Iterator[Path]:
    """Yield `directory` and its ancestors up to the repository root, without the home and root directories."""
    directory = Path(os.path.abspath(directory))
    for ancestor in (directory, *directory.parents):
        if ancestor != directory and ancestor in (Path(os.path.expanduser("~")), ancestor.parent):
            return
        yield ancestor
        if os.path.exists(ancestor / ".git"):
            return


def make_macro_segments(definitions: Iterable[Definition], kind: SegmentKind = "macros") -> list[Segment]:
    """Return one segment per macro. Internal names such as `\\a@b` are omitted: a formula cannot use them."""
    macros = (item for item in definitions if item.kind == "macro" and "@" not in item.name)
    effective_macros = (
        item for item in macros if item.command != "providecommand" or item.name not in _LATEX_OPERATORS
    )
    return [make_synthetic_segment(kind, macro.to_latex()) for macro in effective_macros]
