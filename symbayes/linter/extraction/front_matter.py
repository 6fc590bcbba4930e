"""The YAML, TOML or JSON metadata at the start of a page."""

import re

from symbayes.linter.extraction.context import ExtractionContext
from symbayes.linter.extraction.source import Excerpt
lazy from symbayes.linter.extraction.includes import find_configuration_definitions

# The first entry distinguishes metadata from text between two horizontal rules.
_FIRST_ENTRY_PATTERN = r"""(?=(?:[ \t]*(?:#.*)?\n)*+[ \t]*(?:---|\+\+\+|[{\[]|["']?[\w.-]+["']?[ \t]*[:=]))"""
_YAML_PATTERN = rf"\s*---[ \t]*\n{_FIRST_ENTRY_PATTERN}((?:.*\n)*?)(?:---|\.\.\.)[ \t]*$"
_TOML_PATTERN = rf"\s*\+\+\+[ \t]*\n{_FIRST_ENTRY_PATTERN}((?:.*\n)*?)\+\+\+[ \t]*$"
_JSON_PATTERN = r"""\s*(\{[ \t]*\n\s*"[\w.-]+"[ \t]*:(?:.*\n)*?\})[ \t]*$"""


def match_front_matter(text: str) -> re.Match[str] | None:
    """Return a match whose first group is the metadata of `text`, or `None`."""
    opening_marker = text[:1000].lstrip()[:3]
    pattern = (
        _JSON_PATTERN
        if opening_marker.startswith("{\n")
        else {"---": _YAML_PATTERN, "+++": _TOML_PATTERN}.get(opening_marker)
    )
    return re.match(pattern, text, re.M) if pattern else None


def remove_front_matter(excerpt: Excerpt, context: ExtractionContext) -> Excerpt:
    """Return `excerpt` without its metadata, whose macros are added to `context`."""
    match = match_front_matter(excerpt.text)
    if not match:
        return excerpt
    if may_configure_macros(match[1]):
        suffix = ".toml" if match.re.pattern == _TOML_PATTERN else ".yml"
        definitions = find_configuration_definitions(match[1], suffix, context.path.parent, context)
        context.page_definitions += context.drop_overridden_definitions(definitions)
    return excerpt.slice(match.end())


def may_configure_macros(text: str) -> bool:
    """Return whether the configuration `text` may define or include macros. If not, no parser has to be imported."""
    keywords = ("\\", "#1", "acros", "include", "js", "javascript", "extends", "INHERIT", "metadata-file")
    return any(keyword in text for keyword in keywords)


def get_layout_name(metadata: str) -> str:
    """Return the value of Jekyll's `layout` key, or ""."""
    match = re.search(r"""(?m)^layout:[ \t]*["']?([\w./-]+)""", metadata)
    return match[1] if match else ""
