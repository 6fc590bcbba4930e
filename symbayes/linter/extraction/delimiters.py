"""The tables of the delimiters that open and close a span inside a block. At one offset, the first matching row is
used.
"""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from symbayes.linter.extraction.definitions import SYNTAX_BY_DEFINING_COMMAND, Definition

SpanKind = Literal[
    "inline", "display", "either", "environment", "comment", "code", "heading", "definition", "include", "element"
]
"""An `either` span is a display if no other text is on its lines. An `environment` span includes its delimiters in the
formula.
"""


class Delimiter(NamedTuple):
    """The opener and closer of a span. The opener is the literal `prefix` followed by `suffix_pattern`, which is
    compiled only if `prefix` occurs.
    """

    kind: SpanKind
    prefix: str
    suffix_pattern: str = ""
    closer_pattern: str = ""
    """`<1>` in this pattern denotes the first group of `suffix_pattern`. If the pattern is empty, an `inline` body is a
    braced group.
    """
    is_verbatim: bool = False
    """Whether Markdown leaves the backslashes of the body unchanged."""
    definition: Definition | None = None
    """The user's macro or environment, whose arguments follow the opener."""


DISPLAY_ENVIRONMENT_PATTERN = (
    r"(?:equation|x{0,2}alignat|align(?:ed|edat)?|flalign|(?:IEEE)?eqnarray|gather(?:ed)?|multline|split"
    r"|d(?:isplay)?math)\*?"
)
CODE_ENVIRONMENT_PATTERN = (
    r"(?:[BL]?[Vv]erbatim|lstlisting|minted|comment|filecontents|tikzpicture|alltt|Schunk|Sinput|Soutput|Code\w*"
    r"|Highlighting|py(?:code|block|console|verbatim)|luacode|sage(?:block|silent|verbatim)|tcblisting)\*?"
)
CLOSER_BY_AMBIGUOUS_OPENER = {
    "$": "$", "$$": "$$", "$$$": "$$$", r"\(": r"\)", r"\[": r"\]", r"\\(": r"\\)", r"\\[": r"\\]",
}  # fmt: skip
"""The openers that also occur in prose, as currency signs and escaped brackets, with their literal closers."""

_SECTION_COMMANDS = ("part", "chapter", "section", "subsection", "subsubsection")
_DEFINITION_DELIMITERS = tuple(Delimiter("definition", "\\" + name) for name in SYNTAX_BY_DEFINING_COMMAND)
_TEX_MATH_DELIMITERS = (
    Delimiter("environment", r"\begin", rf"\s*\{{({DISPLAY_ENVIRONMENT_PATTERN})\}}", r"\\end\s*\{<1>\}"),
    Delimiter("display", r"\["),
    Delimiter("inline", r"\("),
)
_DOLLAR_DELIMITERS = (
    Delimiter("either", "$$$", r"(?!\$)"),
    Delimiter("either", "$$"),
    Delimiter("inline", "$", r"(?!\$)"),
)
TEX_DELIMITERS = (
    *_TEX_MATH_DELIMITERS,
    Delimiter("display", r"\begin{empheq}", r"(?:\[.*?\])?\{\w+\*?\}", r"\\end\{empheq\}"),
    Delimiter("inline", r"\begin{math}", "", r"\\end\{math\}"),
    Delimiter("inline", r"\ensuremath", r"\s*(?=\{)"),
    *(Delimiter("heading", "\\" + name, r"\b") for name in _SECTION_COMMANDS),
    Delimiter("display", "$$"),
    Delimiter("inline", "$", r"(?!\$)"),
)
HTML_DELIMITERS = (*_DEFINITION_DELIMITERS, *_TEX_MATH_DELIMITERS, *_DOLLAR_DELIMITERS)

_LIQUID_END_PATTERN = r"\{%-?\s*end<1>\s*-?%\}"
_SHORTCODE_END_PATTERN = r"\{\{[<%]\s*/\s*<1>\s*[>%]\}\}"
_NO_INNER_DELIMITER_PATTERN = r"(?!\s*(?:\$|\\+[\[(]))"
_TEMPLATE_DELIMITERS = (
    Delimiter("inline", "{%", r"-?\s*(katex)\s+inline\s*-?%\}", _LIQUID_END_PATTERN, True),
    Delimiter(
        "display",
        "{%",
        r"-?\s*(math|katex|latex|mathjax)\b[^%\n]*%\}" + _NO_INNER_DELIMITER_PATTERN,
        _LIQUID_END_PATTERN,
    ),
    Delimiter("inline", "{%", r"-?\s*m\s*-?%\}", r"\{%-?\s*em\s*-?%\}"),
    Delimiter("code", "{%", r"-?\s*(highlight|codeblock|code|mermaid)\b[^%\n]*%\}", _LIQUID_END_PATTERN),
    Delimiter("comment", "{%", r"-?\s*(comment)\s*-?%\}", _LIQUID_END_PATTERN),
    Delimiter("comment", "{%", r"-?\s*#", r"-?%\}"),
    Delimiter("include", "{%", r"""-?\s*include(?:_relative|_cached)?\s+["']?([^\s"'%]+)[^%\n$\\]*%\}"""),
    Delimiter(
        "either",
        "{{",
        r"[<%]\s*(math|katex|latex)\b[^<>%]*[>%]\}\}" + _NO_INNER_DELIMITER_PATTERN,
        _SHORTCODE_END_PATTERN,
    ),
    Delimiter("code", "{{", r"[<%]\s*(highlight|code|mermaid)\b[^<>%]*[>%]\}\}", _SHORTCODE_END_PATTERN),
    Delimiter("comment", "{{", r"[<%]\s*(comment)\s*[>%]\}\}", _SHORTCODE_END_PATTERN),
    Delimiter("include", "{{", r"""<\s*include\s+["']?([^\s"'>]+)["']?\s*>\}\}"""),
)
MARKDOWN_DELIMITERS = (
    *_TEMPLATE_DELIMITERS,
    Delimiter("comment", "{::comment}", "", r"\{:/(?:comment)?\}"),
    Delimiter("comment", "{/*", "", r"\*/\}"),
    Delimiter("comment", "<!--", "", "-->"),
    Delimiter("element", "<"),
    Delimiter("inline", "{math}`", "(`*)", "`<1>", True),
    Delimiter("inline", ":math:`", "", "`", True),
    Delimiter("inline", "$`", r"(?!r |\{\w+\} )", r"`\$", True),
    Delimiter("code", "`", "(`*+)", "(?<!`)`<1>(?!`)"),
    Delimiter("code", "](", r"""(?:[^()\s$]*+\$[^()\s$]*|[^()\s]++\s+"[^"\n]*")\)"""),
    Delimiter("code", "://", r"[^\s()<>\\`$]*+(?:(?<=[/?&=])\$[^\s()<>\\`$]*+)*+"),
    Delimiter("include", "--8<--", r"""\s+["']([^"'\n]+)["']"""),
    Delimiter("include", r"\input", r"\{([^{}\n]+)\}"),
    Delimiter("code", r"\begin", rf"\{{({CODE_ENVIRONMENT_PATTERN})\}}", r"\\end\{<1>\}"),
    Delimiter("display", r"\\["),
    Delimiter("inline", r"\\("),
    *HTML_DELIMITERS,
)
IMAGE_DESCRIPTION_DELIMITER = Delimiter("code", "![", r"(?:[^][]|\[[^][]*\])*+(?=\][(\[])")
"""An image description becomes an HTML attribute, except in pandoc, where it becomes a caption."""
HIDDEN_SPAN_DELIMITER = Delimiter("code", "[", r"(?:[^][]|\[[^][]*\])*+\]\{\s*\.content-hidden\s*\}")
"""Quarto removes a `.content-hidden` span from every output format."""


def build_macro_delimiters(definitions: Iterable[Definition]) -> tuple[Delimiter, ...]:
    r"""Return delimiters for the `definitions` that expand to a heading or a display, as in `\be ... \ee` and
    `\eq{...}`.
    """
    delimiters: list[Delimiter] = []
    openers, closers, environment_patterns = [], [], [DISPLAY_ENVIRONMENT_PATTERN]
    for definition in {(item.kind, item.name): item for item in definitions}.values():
        name, body = definition.name, definition.body
        if definition.kind == "macro" and body.lstrip().startswith(
            tuple("\\" + name for name in _SECTION_COMMANDS[1:])
        ):
            delimiters.append(Delimiter("heading", "\\" + name, "(?![A-Za-z])"))
        if not any(marker in body + definition.end_code for marker in (r"\begin", r"\end", r"\[", r"\]", "$$")):
            continue
        environment_pattern = "|".join(environment_patterns)
        opener_match = re.search(rf"\\begin\s*\{{(?:{environment_pattern})\}}|(?<!\\)\\\[|\$\$", body)
        closing_code = (
            definition.end_code
            if definition.kind == "environment"
            else body[opener_match.end() if opener_match else 0 :]
        )
        closer_match = re.search(rf"\\end(?:\s*\{{)?(?:{environment_pattern})|(?<!\\)\\\]|\$\$", closing_code)
        if definition.kind == "environment":
            if closer_match and (opener_match or re.search(rf"\\(?:{environment_pattern})", body)):
                environment_patterns.append(re.escape(name))
                closer_pattern = rf"\\end\s*\{{{re.escape(name)}\}}"
                delimiters.append(Delimiter("display", rf"\begin{{{name}}}", "", closer_pattern, definition=definition))
        elif opener_match and closer_match:
            if definition.arity:
                delimiters.append(Delimiter("environment", "\\" + name, "(?![A-Za-z])", definition=definition))
        else:
            if opener_match:
                openers.append(definition)
            if closer_match or (opener_match and opener_match[0] == "$$"):
                closers.append(re.escape(name))
    closer_pattern = (
        rf"\\(?:{'|'.join(closers)})(?![A-Za-z])" if closers else rf"\\end\{{{DISPLAY_ENVIRONMENT_PATTERN}\}}|\\\]"
    )
    delimiters += (
        Delimiter("display", "\\" + item.name, "(?![A-Za-z])", closer_pattern, definition=item) for item in openers
    )
    return tuple(delimiters)
