"""Load the macros of a configuration, and of the files that a page or a configuration includes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from symbayes.expr import SymbayesError
from symbayes.linter.extraction.configuration import DATA_SUFFIXES, parse_configuration
from symbayes.linter.extraction.context import MAX_INCLUDE_DEPTH, ExtractionContext
from symbayes.linter.extraction.definitions import Definition, find_definitions
from symbayes.linter.extraction.formats import FORMAT_BY_SUFFIX, run_extractor
from symbayes.linter.extraction.front_matter import may_configure_macros
from symbayes.linter.extraction.macro_tables import convert_macro_table
from symbayes.linter.extraction.source import Source, read_optional_text
lazy from symbayes.linter.extraction.javascript import find_script_definitions
lazy from symbayes.linter.extraction.tex_preprocessor import TexPreprocessor

SCRIPT_SUFFIXES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx")
MAX_SCRIPT_LENGTH = 200_000
"""The maximum length of a script in characters. A longer script is a bundled library, whose macros are not the
author's.
"""
_TEX_SUFFIXES = (".tex", ".sty", ".cls", ".ltx")
_TABLE_KEY_PATTERN = re.compile(r"(?i).*macros|math")
_FILE_KEY_PATTERN = re.compile(
    r"include[-_](?:in[-_]header|before[-_]body|after[-_]body|before|after)|in_header|before_body|after_body"
    r"|extra_javascript|html_js_files|additional-js|metadata-files?|extends|INHERIT"
    r"|(?:math_?)?macros(?:[-_]file|[-_]path)?|math"
)
_TEXT_KEY_PATTERN = re.compile(r"(?i)header[-_]includes|.*preamble|.*macros|rst_(?:pro|epi)log|katex_options|.*_config")


def load_included_definitions(name: str, context: ExtractionContext, directory: Path | None = None) -> list[Definition]:
    """Return the definitions of the file `name`, relative to `directory` or the document. A missing file has none."""
    names = [name] if Path(name).suffix else [name + ".tex", name + ".html", name]
    path = next(filter(None, (context.resolve_include(candidate, directory) for candidate in names)), None)
    return context.drop_overridden_definitions(load_definitions(path, context)) if path else []


def load_definitions(path: Path, context: ExtractionContext) -> list[Definition]:
    """Return the definitions of the file `path`, and of the files that it includes."""
    if context.include_depth >= MAX_INCLUDE_DEPTH:
        return []
    text, suffix = read_optional_text(path), path.suffix.lower()
    nested_context = context.create_nested_context(path)
    if suffix in DATA_SUFFIXES:
        is_relevant = may_configure_macros(text)
        return find_configuration_definitions(text, suffix, path.parent, nested_context) if is_relevant else []
    if suffix == ".txt" and (entries := re.findall(r"(?m)^(\\\w+):(.*)", text)):  # The format of mdbook-katex.
        return convert_macro_table(dict(entries))
    if suffix in SCRIPT_SUFFIXES:
        return find_script_definitions(text) if len(text) <= MAX_SCRIPT_LENGTH else []
    if suffix in _TEX_SUFFIXES and "<script" not in text:
        preprocessor = TexPreprocessor(nested_context)
        preprocessor.preprocess_excerpt(Source(str(path), text).excerpt)
        return list(preprocessor.get_active_definitions())
    return _find_page_definitions(
        text, suffix if FORMAT_BY_SUFFIX.get(suffix) in ("markdown", "rst") else ".html", nested_context
    )


def _find_page_definitions(text: str, suffix: str, context: ExtractionContext) -> list[Definition]:
    """Return the definitions of `text`, a fragment of a page in the format of `suffix`."""
    if not may_configure_macros(text):
        return []
    segments = []
    with suppress(SymbayesError):
        segments = list(run_extractor(Source("fragment" + suffix, remove_template_comments(text)), context))
    macros = (segment.excerpt.text for segment in segments if segment.kind in ("macros", "global_macros"))
    return [*context.page_definitions, *(definition for macro in macros for definition in find_definitions(macro))]


def remove_template_comments(text: str) -> str:
    """Remove the comments of Liquid, Go templates and Jinja."""
    liquid_pattern = r"\{%-?\s*comment\s*-?%\}.*?(?:\{%-?\s*endcomment\s*-?%\}|\Z)"
    return re.sub(rf"(?s){liquid_pattern}|\{{\{{-?\s*/\*.*?(?:\*/\s*-?\}}\}}|\Z)|\{{#-?\s.*?(?:#\}}|\Z)", "", text)


def find_configuration_definitions(
    text: str, suffix: str, directory: Path, context: ExtractionContext
) -> list[Definition]:
    """Return the macros that the configuration `text` defines, or loads from files relative to `directory`."""
    definitions: list[Definition] = []
    table_definitions: list[Definition] = []
    data = parse_configuration(text, suffix)
    if isinstance(data, dict) and "macro" in context.path.stem and context.path.suffix == suffix:
        table_definitions += convert_macro_table(data)
    for key, value in _iter_entries(data, "", set()):
        if isinstance(value, dict) and _TABLE_KEY_PATTERN.fullmatch(key):
            # Hugo themes store their settings under the key `math`, which MyST uses for macros.
            macros = convert_macro_table(value)
            table_definitions += (
                item for item in macros if key != "math" or f"\\{item.name}" in value or item.arity or "\\" in item.body
            )
        elif isinstance(value, str) and _FILE_KEY_PATTERN.fullmatch(key) and re.fullmatch(r"[^\\<\n]+\.\w+", value):
            definitions += load_included_definitions(value, context, directory)
        elif isinstance(value, str) and (_FILE_KEY_PATTERN.fullmatch(key) or _TEXT_KEY_PATTERN.fullmatch(key)):
            definitions += _find_string_definitions(key, value, context)
    # A table configures the web page, so it overrides a preamble for the PDF.
    return definitions + table_definitions


def _find_string_definitions(key: str, text: str, context: ExtractionContext) -> list[Definition]:
    nested_context = context.create_nested_context(context.path)
    if key.startswith("rst_") or "<script" in text:
        return _find_page_definitions(text, ".rst" if key.startswith("rst_") else ".html", nested_context)
    if key.endswith(("_options", "_config")):
        return find_script_definitions(text)
    preprocessor = TexPreprocessor(nested_context)
    preprocessor.preprocess_excerpt(Source("", text).excerpt)
    return list(preprocessor.get_active_definitions())


def _iter_entries(value: object, key: str, visited_keys: set[tuple[int, str]]) -> Iterator[tuple[str, object]]:
    """Yield every value under `value` with its key. List items, and `file`, `path` and `text`, keep the outer key."""
    if isinstance(value, dict | list):
        if (id(value), key) in visited_keys:  # Nested YAML aliases would cost exponential time.
            return
        visited_keys.add((id(value), key))
    yield key, value
    if isinstance(value, list):
        for item in value:
            yield from _iter_entries(item, key, visited_keys)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _iter_entries(item, key if name in ("file", "path", "text") else str(name), visited_keys)
