"""Classify a fenced block of Markdown by its info string."""

import re
from typing import Literal, NamedTuple

FenceKind = Literal["code", "markdown", "math", "math_directive", "latex", "html", "rst", "include", "recipe"]

# MyST directives and bookdown chunks whose body is Markdown. An unknown name may be a language engine.
_MARKDOWN_DIRECTIVES = frozenset(
    """admonition attention caution danger error hint important note seealso tip warning todo aside margin sidebar topic
    epigraph highlights pull-quote blockquote container div only toggle dropdown card grid grid-item grid-item-card
    tab-set tab-item tab tabs tabbed panels figure figure-md table list-table csv-table glossary versionadded
    versionchanged deprecated exercise exercise-start solution solution-start theorem lemma corollary proposition
    conjecture definition example hypothesis proof remark block block2 asis""".split()
)
_LITERAL_DIRECTIVES = frozenset(
    """code code-block code-cell sourcecode literalinclude parsed-literal mermaid graphviz tikz bibliography toctree
    testcode testoutput doctest ipython jupyter-execute plot raw""".split()
)
_KIND_BY_RAW_FORMAT: dict[str, FenceKind] = {"latex": "latex", "tex": "latex", "html": "html", "rst": "rst"}


class FenceInfo(NamedTuple):
    kind: FenceKind
    argument_offset: int
    """The offset in the opening line of the text after the directive name."""


def get_fence_language(info: str) -> str:
    """Return `name` for the info strings `name ...`, `{name ...}` and `{ #id .name ... }`."""
    match = re.match(r"""\s*(?:\{\s*(?:(?:#[^\s}]*|[\w-]+=(?:"[^"]*"|'[^']*'|[^\s}]*))\s+)*+)?\.?([\w:=+-]*)""", info)
    return match[1] if match else ""


def get_fence_title(info: str) -> str | None:
    """Return the `title` attribute of the info string `info`, or the argument of a `{name} argument` directive."""
    match = re.search(r"""\btitle\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s}]+))|^[^{}]*\{\w+\}\s+(\S.*)""", info)
    return match[match.lastindex or 0].strip() if match else None


def classify_fence(opening_line: str) -> FenceInfo:
    """Classify the fence that starts with `opening_line`, which includes the fence marker."""
    info = opening_line.lstrip("`~:").strip()
    name = get_fence_language(info).lower()
    is_directive = bool(re.match(r"\{\s*\w", info))
    argument_offset = opening_line.find("}") + 1 if is_directive else len(opening_line)
    raw_format = opening_line[argument_offset:].strip() if name == "raw" else name[1:] if name[:1] == "=" else ""
    kind: FenceKind
    if name == "symbayes":
        kind = "recipe"
    elif name == "math":
        kind = "math_directive" if is_directive else "math"
    elif raw_format in _KIND_BY_RAW_FORMAT:
        kind = _KIND_BY_RAW_FORMAT[raw_format]
    elif is_directive and name == "eval-rst":
        kind = "rst"
    elif is_directive and (name == "include" or re.search(r"\bchild\s*=", info)):
        kind = "include"
    elif opening_line.startswith(":"):
        kind = "code" if is_directive and name in _LITERAL_DIRECTIVES else "markdown"
    else:
        is_markdown = name in _MARKDOWN_DIRECTIVES or name.startswith(("prf:", "proof:"))
        is_hidden = re.search(r"\b(?:echo|include|eval)\s*=\s*F", info)
        kind = "markdown" if is_directive and is_markdown and not is_hidden else "code"
    return FenceInfo(kind, argument_offset)
