"""Find the macros that a document gets from its site or book, and from `[tool.symbayes]`."""

import os
import re
from contextlib import suppress
from pathlib import Path

from symbayes.linter.extraction.context import ExtractionContext, Preamble, iter_project_directories
from symbayes.linter.extraction.definitions import Definition
from symbayes.linter.extraction.formats import get_format
from symbayes.linter.extraction.front_matter import get_layout_name, match_front_matter
from symbayes.linter.extraction.settings import ProjectSettings, load_settings
from symbayes.linter.extraction.source import Source, read_optional_text
lazy from symbayes.linter.extraction.includes import load_definitions
lazy from symbayes.linter.extraction.tex_preprocessor import TexPreprocessor
lazy from symbayes.linter.extraction.themes import find_theme_files

EXPLICIT_CONFIGURATIONS = frozenset(
    """_quarto.yml _quarto.yaml _output.yml _site.yml myst.yml mkdocs.yml mkdocs.yaml zensical.toml book.toml
    conf.py""".split()
)
"""The configuration files that name every script and header that their site loads."""
CONFIGURATION_FILES = EXPLICIT_CONFIGURATIONS | frozenset(
    """_config.yml _config.yaml _config.toml _bookdown.yml book.json hugo.toml hugo.yaml hugo.yml hugo.json config.toml
    config.yaml config.yml pelicanconf.py""".split()
)
"""The files that mark the root of a site, in addition to the scripts that match `_CONFIGURATION_SCRIPT_PATTERN`."""
THEME_DIRECTORIES = frozenset(
    """_layouts _includes includes layouts templates _templates theme themes overrides js javascripts assets static
    _static .vitepress .vuepress config""".split()
)
_CONFIGURATION_SCRIPT_PATTERN = r"(?:astro|docusaurus|next|nuxt|svelte|mdsvex|eleventy|quartz)\.config\.[cm]?[jt]s"


class MacroConfig:
    """Build the preambles of documents. Each file of a project is read once."""

    def __init__(self) -> None:
        self._names_by_directory: dict[Path, set[str]] = {}
        self._settings_by_directory: dict[Path, ProjectSettings] = {}
        self._theme_files: dict[tuple[Path, str], list[Path]] = {}
        self._file_definitions: dict[Path, list[Definition]] = {}
        self._chapter_definitions: dict[Path, dict[Path, tuple[Definition, ...]]] = {}

    def load_configured_definitions(self, path: Path) -> list[Definition]:
        """Return the macros of every `[tool.symbayes]` table above `path`, the nearest last."""
        definitions: list[Definition] = []
        for directory in reversed(list(iter_project_directories(path.parent))):
            if directory not in self._settings_by_directory:
                self._settings_by_directory[directory] = load_settings(directory / "pyproject.toml")
            settings = self._settings_by_directory[directory]
            definitions += (
                definition for file in settings.macro_files for definition in self._load_file_definitions(file)
            )
            definitions += settings.macros
        return definitions

    def build_preamble(self, source: Source) -> Preamble:
        path = Path(os.path.abspath(source.path))
        is_latex = get_format(source) == "latex"
        preamble = self._build_book_preamble(path, source.text) if is_latex else self._build_site_preamble(path, source)
        configured_definitions = self.load_configured_definitions(path)
        return preamble._replace(
            definitions=(*preamble.definitions, *configured_definitions),
            overridden_names=frozenset(definition.name for definition in configured_definitions),
        )

    def _list_directory(self, directory: Path) -> set[str]:
        if directory not in self._names_by_directory:
            self._names_by_directory[directory] = set()
            with suppress(OSError):
                self._names_by_directory[directory].update(os.listdir(directory))
        return self._names_by_directory[directory]

    def _load_file_definitions(self, path: Path) -> list[Definition]:
        if path not in self._file_definitions:
            self._file_definitions[path] = load_definitions(path, ExtractionContext(path))
        return self._file_definitions[path]

    def _find_configuration_files(self, directory: Path) -> list[str]:
        names = self._list_directory(directory)
        scripts = (name for name in names if ".config." in name and re.fullmatch(_CONFIGURATION_SCRIPT_PATTERN, name))
        return sorted((*(CONFIGURATION_FILES & names), *scripts))

    def _find_renderer_files(self, directory: Path) -> list[Path]:
        """Return the scripts in `directory` that are named after a renderer, such as `mathjax-config.js`."""
        names = (name for name in self._list_directory(directory) if name.endswith((".js", ".mjs")))
        return [directory / name for name in sorted(names) if name.lower().startswith(("mathjax", "katex"))]

    def _find_theme_files(self, directory: Path, layout: str) -> list[Path]:
        if (directory, layout) not in self._theme_files:
            directories = sorted(THEME_DIRECTORIES & self._list_directory(directory))
            configurations = self._find_configuration_files(directory)
            is_explicit = not EXPLICIT_CONFIGURATIONS.isdisjoint(configurations)
            files = [] if is_explicit else self._find_renderer_files(directory)
            if directories:
                files += find_theme_files(directory, directories, configurations, layout, is_explicit=is_explicit)
            self._theme_files[directory, layout] = files
        return self._theme_files[directory, layout]

    def _build_site_preamble(self, path: Path, source: Source) -> Preamble:
        front_matter = match_front_matter(source.text)
        if get_format(source) == "html" and not front_matter and re.search(r"(?i)<(?:html|head)[\s>]", source.text):
            return Preamble()  # A complete page loads only the scripts that it names.
        layout = get_layout_name(front_matter[1]) if front_matter else ""
        directories = list(iter_project_directories(path.parent))
        root = next(filter(self._find_configuration_files, directories), directories[-1])
        configurations = self._find_configuration_files(root)
        # Quarto applies `_metadata.yml` to its directory, and bookdown merges each chapter with `index.Rmd`.
        shared_names = {"_metadata.yml", *(("index.Rmd", "index.rmd") if path.suffix.lower() == ".rmd" else ())}
        files: list[Path] = []
        for directory in reversed(directories[: directories.index(root) + 1]):
            if directory == root or EXPLICIT_CONFIGURATIONS.isdisjoint(configurations):
                files += self._find_theme_files(directory, layout)
            names = (
                *(configurations if directory == root else ()),
                *sorted(shared_names & self._list_directory(directory)),
            )
            files += (directory / name for name in names)
        definitions = tuple(
            definition for file in files if file != path for definition in self._load_file_definitions(file)
        )
        sphinx_settings = read_optional_text(root / "conf.py") if path.suffix.lower() == ".rst" else ""
        role = re.search(r"""(?m)^default_role\s*=\s*["'](\w+)""", sphinx_settings) if sphinx_settings else None
        return Preamble(definitions, default_role=role[1] if role else "")

    def _build_book_preamble(self, path: Path, text: str) -> Preamble:
        """Return the preamble that the main TeX file has defined when it includes `path`."""
        document_class = re.search(r"(?m)^[^%\n]*\\documentclass\s*(?:\[[^]]*\])?\s*\{(\w*)", text)
        if document_class and document_class[1] not in ("subfiles", "standalone"):
            return Preamble()
        main_file_match = re.search(r"(?i)%\s*!\s*TeX\s+root\s*=\s*(.*\S)|\\documentclass\[([^]]+)\]\{subfiles\}", text)
        candidates = [
            directory / name
            for directory in iter_project_directories(path.parent)
            for name in sorted(self._list_directory(directory))
            if name.lower().endswith((".tex", ".ltx", ".rnw"))
        ]
        if main_file_match:
            main_name = main_file_match[1] or main_file_match[2]
            candidates.insert(0, path.parent / (main_name if Path(main_name).suffix else main_name + ".tex"))
        for main_path in candidates:
            definitions = self._evaluate_main_file(main_path).get(path.resolve())
            if definitions is not None:
                return Preamble(definitions, main_directory=main_path.parent)
        if main_file_match:
            return Preamble(tuple(self._load_file_definitions(candidates[0])), main_directory=candidates[0].parent)
        return Preamble()

    def _evaluate_main_file(self, path: Path) -> dict[Path, tuple[Definition, ...]]:
        """Return the active definitions for each file that `path` includes, if `path` is a main file."""
        if path not in self._chapter_definitions:
            self._chapter_definitions[path] = {}
            text = read_optional_text(path)
            if (r"\documentclass" in text or r"\begin{document}" in text) and "]{subfiles}" not in text:
                preprocessor = TexPreprocessor(ExtractionContext(path))
                preprocessor.preprocess_excerpt(Source(str(path), text).excerpt)
                self._chapter_definitions[path] = preprocessor.definitions_by_file
        return self._chapter_definitions[path]
