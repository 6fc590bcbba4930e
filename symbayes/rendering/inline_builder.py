"""Convert expressions and sentences to the spans of a document, in the selected notation style."""

import re
import unicodedata

from symbayes.analysis import Context
from symbayes.expr import Expr, Position, SymbayesError
from symbayes.parsing import parse_document_formula
from symbayes.parsing.command_table import SIGN_BY_OPERATOR, SIGN_SPELLINGS
from symbayes.printing import NotationStyle, format_latex, format_unicode
from symbayes.rendering.document import HIGHLIGHT_END, HIGHLIGHT_START, Math, Text
from symbayes.rendering.options import NOTATION_CHOICES, RenderOptions

# As in pandoc: an opening dollar precedes no space, and a closing dollar follows no space and precedes no digit.
_INLINE_MATH_PATTERN = re.compile(r"(?<![\\$])\$(?![\s$])((?:\\.|[^\\$])+)(?<!\s)\$(?![\d$])")
_TEX_MARKUP_PATTERN = re.compile(r"\\[a-zA-Z]+|\\.|[%&#~]|[^ -~]")
_SHORT_ARROWS = {"iff": r"\Leftrightarrow", "implies": r"\Rightarrow"}
_STANDALONE_COMMANDS = {
    *SIGN_BY_OPERATOR.values(),
    *(name for name in SIGN_SPELLINGS if name[1:].isalpha()),
    r"\log",
    r"\ln",
    r"\exp",
}
_STANDALONE_COMMANDS -= {r"\frac", r"\binom", r"\sqrt"}


class InlineBuilder:
    def __init__(self, options: RenderOptions, context: Context | None = None) -> None:
        self.options, self.context = options, context or Context()
        notation_overrides = {
            name: choices[getattr(options, name)]
            for name, choices in NOTATION_CHOICES.items()
            if getattr(options, name)
        }
        self.has_custom_notation = bool(notation_overrides)
        highlight_template = (
            f"{HIGHLIGHT_START}%s{HIGHLIGHT_END}" if options.color else rf"{{\color{{{options.highlight}}}{{%s}}}}"
        )
        self.style = NotationStyle(**notation_overrides, highlight=highlight_template)

    def build_math(self, expr: Expr, highlight_position: Position = ()) -> Math:
        tex = format_latex(
            expr, self.style, highlight=highlight_position if highlight_position and self.options.highlight else None
        )
        return Math(
            tex, format_unicode(tex if self.options.color or not highlight_position else format_latex(expr, self.style))
        )

    def build_relation_sign(self, relation: str) -> Math:
        """Return the sign of `relation`. Implications use short arrows, to save width on narrow screens."""
        return Math(_SHORT_ARROWS.get(relation, SIGN_BY_OPERATOR[relation]), format_unicode(SIGN_BY_OPERATOR[relation]))

    def build_text(self, sentence: str) -> Text:
        """Split `sentence` into prose and inline math, on one line.

        Text between dollars that cannot be parsed stays prose.
        """
        sentence = "".join(
            character
            for character in " ".join(sentence.split())
            if unicodedata.category(character) not in ("Cc", "Cs", "Co")
        )
        spans: list[str | Math] = []
        offset = 0
        for match in _INLINE_MATH_PATTERN.finditer(sentence):
            if inline_math := self._parse_inline_math(match[1]):
                spans += sentence[offset : match.start()], inline_math
                offset = match.end()
        spans.append(sentence[offset:])
        return tuple(span.replace(r"\$", "$") if isinstance(span, str) else span for span in spans if span)

    def _parse_inline_math(self, tex: str) -> Math | None:
        """Return `tex` as math, or `None` if it cannot be parsed.

        It is reprinted if it uses a command that the printer would not emit, since that command may not be portable.
        """
        if tex in _STANDALONE_COMMANDS:
            return Math(tex, format_unicode(tex))
        try:
            parse_result = parse_document_formula(tex, self.context)
        except SymbayesError:
            return None
        printed_math = self.build_math(parse_result.expr)
        if self.has_custom_notation or not set(_TEX_MARKUP_PATTERN.findall(tex)) <= set(
            _TEX_MARKUP_PATTERN.findall(printed_math.tex)
        ):
            return None if parse_result.remark_offsets else printed_math
        return Math(tex, format_unicode(tex))
