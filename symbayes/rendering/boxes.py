"""Parse TeX into boxes with estimated widths in ems, so that lines can be broken without a typesetter."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Literal

TEX_TOKEN_PATTERN = re.compile(r"\\[a-zA-Z]+\*?|\\.|\s+|.", re.DOTALL)

BoxKind = Literal["letter", "operator", "sign", "relation", "comma", "space", "fence", "fraction", "colour", "phrase"]


@dataclass(frozen=True, slots=True)
class Box:
    """A measured fragment of TeX. A fence, fraction or color group has `parts`, between `opening` and `closing`."""

    tex: str
    width: float
    kind: BoxKind = "letter"
    is_tall: bool = False
    parts: tuple[tuple[Box, ...], ...] = ()
    opening: str = ""
    closing: str = ""


def _build_glyph_table(kind: BoxKind, *rows: tuple[float, str]) -> dict[str, tuple[BoxKind, float]]:
    return {token: (kind, width) for width, tokens in rows for token in tokens.split()}


# The widths are those of Computer Modern, without the space around signs and relations.
_GLYPH_METRICS = {
    **_build_glyph_table(
        "letter", (0.28, r"! | . ' \prime \vert"), (0.42, r"i j l t r"), (0.9, r"m H K M N W X \infty \%")
    ),
    **_build_glyph_table("letter", (1.3, r"\dots \ldots \cdots \ddots"), (0.75, r"w \top")),
    **_build_glyph_table(
        "sign", (0.78, r"+ - \pm \mp \times \odot \otimes \circ"), (0.67, r"\cap \cup \setminus \triangle")
    ),
    **_build_glyph_table("sign", (0.28, r"\cdot"), (2.0, r"\bmod")),
    **_build_glyph_table("operator", (0.6, r"\nabla \partial \neg")),
    **_build_glyph_table(
        "relation", (0.78, r"= < > \le \leq \ge \geq \ne \neq \approx \propto \sim \equiv \perp \in \notin")
    ),
    **_build_glyph_table(
        "relation",
        (0.78, r"\subset \subseteq \supset \supseteq \succ \succeq \prec \preceq"),
        (0.28, r"\mid : \parallel"),
    ),
    **_build_glyph_table(
        "relation", (1.0, r"\ll \gg \to \leftarrow \Rightarrow \Leftrightarrow"), (2.4, r"\iff \implies")
    ),
    **_build_glyph_table("comma", (0.28, ", ;")),
    **_build_glyph_table("space", (0.17, r"\, \thinspace"), (0.28, r"\; \: ~"), (1.0, r"\quad"), (2.0, r"\qquad")),
    **_build_glyph_table("space", (0.0, r"\! \limits \nolimits \displaystyle \middle")),
    "\\ ": ("space", 0.28),
}
_LARGE_OPERATOR_WIDTHS = {r"\sum": 1.45, r"\prod": 1.28, r"\bigcup": 1.11, r"\bigcap": 1.11, r"\int": 0.9}
_NAMED_OPERATOR_PATTERN = re.compile(r"\\(log|ln|exp|det|lim|max|min|arg|sup|inf|Pr|(arc)?(sin|cos|tan|cot|sec|csc)h?)")
_STACKED_LIMITS_OPERATOR_PATTERN = re.compile(r"\\(sum|prod|big|lim|max|min|sup|inf|operatorname\*|mathop)")
_UNARY_COMMAND_PATTERN = re.compile(
    r"\\(math[a-z]+|boldsymbol|operatorname\*?|(wide)?(hat|tilde)|bar|vec|d?dot|overline|check|sqrt)"
)
_OPENING_DELIMITERS = ("(", "[", r"\{", r"\lbrace", r"\lvert", r"\lVert", r"\langle", r"\lfloor", r"\lceil")
_CLOSING_DELIMITERS = (")", "]", r"\}", r"\rbrace", r"\rvert", r"\rVert", r"\rangle", r"\rfloor", r"\rceil")
_SPACING_BY_KIND = {"sign": 0.45, "relation": 0.56, "comma": 0.17, "operator": 0.25}
_SCRIPT_SCALE = 0.72


def parse_boxes(tex: str) -> tuple[Box, ...]:
    """Return the boxes of the well-formed `tex`. Their `tex` fields concatenate to the input."""
    return _BoxParser(TEX_TOKEN_PATTERN.findall(tex.strip())).parse_row(0)


def sum_widths(row: tuple[Box, ...]) -> float:
    return sum(box.width for box in row)


def join_tex(row: tuple[Box, ...]) -> str:
    return "".join(box.tex for box in row)


def measure_math(tex: str) -> float:
    return sum_widths(parse_boxes(tex))


def measure_text(text: str) -> float:
    def measure_character(character: str) -> float:
        if unicodedata.east_asian_width(character) in "WF":
            return 1.0
        return 0.3 if character in " ijlft.,:;'’()" else 0.78 if character.isupper() or character in "mw" else 0.51

    return sum(map(measure_character, text))


class _BoxParser:
    """A recursive-descent parser. `style_level` is TeX's style: 0 in a display, 1 in a fraction, 2 in a script."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens, self.index = tokens, 0

    def parse_row(self, style_level: int, terminators: tuple[str, ...] = ()) -> tuple[Box, ...]:
        boxes = []
        while (token := self._peek_token()) and token not in terminators:
            boxes.append(self._parse_scripted_box(style_level, terminators))
        return tuple(boxes)

    def _peek_token(self) -> str:
        while self.index < len(self.tokens) and self.tokens[self.index].isspace():
            self.index += 1
        return self.tokens[self.index] if self.index < len(self.tokens) else ""

    def _consume_token(self) -> str:
        token = self._peek_token()
        self.index += 1
        return token

    def _get_source_since(self, start: int) -> str:
        return "".join(self.tokens[start : self.index])

    def _parse_argument(self, style_level: int) -> tuple[Box, ...]:
        if self._peek_token() != "{":
            return (self._parse_nucleus(style_level, ()),)
        self._consume_token()
        children = self.parse_row(style_level, ("}",))
        self._consume_token()
        return children

    def _parse_raw_argument(self) -> str:
        start = self.index
        self._parse_argument(2)
        return self._get_source_since(start).strip()[1:-1]

    def _parse_scripted_box(self, style_level: int, terminators: tuple[str, ...]) -> Box:
        start, first_token = self.index, self._peek_token()
        box = self._parse_nucleus(style_level, terminators)
        end, script_width = self.index, 0.0
        while self._peek_token() in ("^", "_"):
            self._consume_token()
            script_width = max(script_width, _SCRIPT_SCALE * sum_widths(self._parse_argument(2)) + 0.05)
        is_stacked = style_level == 0 and _STACKED_LIMITS_OPERATOR_PATTERN.match(first_token)
        width = max(box.width, script_width) if is_stacked else box.width + script_width
        width += _SPACING_BY_KIND.get(box.kind, 0) if style_level < 2 else 0
        return replace(
            box, tex=self._get_source_since(start), width=width, closing=box.closing + self._get_source_since(end)
        )

    def _parse_nucleus(self, style_level: int, terminators: tuple[str, ...]) -> Box:
        token = self._consume_token()
        if token == "{":
            return self._parse_group(style_level)
        if token == r"\left" or token in _OPENING_DELIMITERS:
            return self._parse_fence(token, style_level, terminators)
        if token in (r"\frac", r"\dfrac", r"\tfrac", r"\binom"):
            parts = self._parse_argument(max(style_level, 1)), self._parse_argument(max(style_level, 1))
            width = max(map(sum_widths, parts)) * (_SCRIPT_SCALE if style_level else 1)
            if token == r"\binom":
                return Box("", width + 1.5, is_tall=True)
            return Box("", width + 0.3, "fraction", True, parts, token)
        if token == r"\begin":
            return self._parse_environment()
        if token.startswith(r"\text"):
            text = self._parse_raw_argument()
            return Box("", measure_text(text), "phrase" if text != text.strip() else "letter")
        if _UNARY_COMMAND_PATTERN.fullmatch(token):
            children = self._parse_argument(style_level)
            width = sum_widths(children) * (1.15 if token in (r"\mathbf", r"\boldsymbol") else 1)
            kind: BoxKind = "operator" if token.startswith((r"\operatorname", r"\mathop")) else "letter"
            return Box("", width + 0.9 * (token == r"\sqrt"), kind, any(box.is_tall for box in children))
        if token in _LARGE_OPERATOR_WIDTHS:
            return Box(
                "", _LARGE_OPERATOR_WIDTHS[token] * (_SCRIPT_SCALE if style_level else 1), "operator", style_level == 0
            )
        if _NAMED_OPERATOR_PATTERN.fullmatch(token):
            return Box("", measure_text(token[1:]), "operator")
        kind, width = _GLYPH_METRICS.get(token, ("letter", 0.78 if token.lstrip("\\")[:1].isupper() else 0.55))
        return Box("", width, kind)

    def _parse_group(self, style_level: int) -> Box:
        color = ""
        if self._peek_token() == r"\color":
            self._consume_token()
            color = self._parse_raw_argument()
        children = self.parse_row(style_level, ("}",))
        self._consume_token()
        if color and len(children) == 1 and children[0].tex.startswith("{") and children[0].parts:
            children = children[0].parts[0]
        is_tall = any(box.is_tall for box in children)
        return Box("", sum_widths(children), "colour" if color else "letter", is_tall, (children,), color)

    def _parse_fence(self, opening: str, style_level: int, terminators: tuple[str, ...]) -> Box:
        if opening == r"\left":
            opening += self._consume_token()
            children = self.parse_row(style_level, (r"\right",))
            closing = self._consume_token() + self._consume_token()
        else:
            children = self.parse_row(style_level, (*_CLOSING_DELIMITERS, *terminators))
            closing = self._consume_token() if self._peek_token() in _CLOSING_DELIMITERS else ""
        is_tall = any(box.is_tall for box in children)
        margins = 0.82 + opening.startswith(r"\left") * (0.9 if is_tall else 0.3)
        return Box("", sum_widths(children) + margins, "fence", is_tall, (children,), opening, closing)

    def _parse_environment(self) -> Box:
        name = self._parse_raw_argument()
        if name == "array":
            self._parse_raw_argument()
        column_widths: dict[int, float] = {}
        column, separator = 0, ""
        while separator != r"\end" and self._peek_token():
            cell = self.parse_row(int(name != "aligned"), ("&", "\\\\", r"\cr", r"\end"))
            column_widths[column] = max(column_widths.get(column, 0), sum_widths(cell))
            separator = self._consume_token()
            column = column + 1 if separator == "&" else 0
        self._parse_raw_argument()
        return Box("", sum(column_widths.values()) + (len(column_widths) + 0.5) * (name != "aligned"), is_tall=True)
