"""The printer: parenthesization by precedence, identifiers with their scripts, and templates."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from symbayes.expr import (
    Expr,
    Op,
    Sym,
    get_base_symbol,
    is_op,
    is_variable,
    serialize,
)
from symbayes.expr.views import as_bounds
from symbayes.parsing import command_table as table
from symbayes.parsing.identifiers import INDEX_PLACEHOLDER, LABEL_CHARACTER_BY_SIGN, UPPER_INDEX_MARK

(
    STATEMENT_PRECEDENCE,
    RELATION_PRECEDENCE,
    UNION_PRECEDENCE,
    INTERSECTION_PRECEDENCE,
    SUM_PRECEDENCE,
    PRODUCT_PRECEDENCE,
    PREFIX_PRECEDENCE,
    POWER_PRECEDENCE,
    ATOM_PRECEDENCE,
) = range(9)
"""The precedence levels, in increasing order. The operand of a prefix form, such as a sum or `log x`, extends to the
right.
"""

_COMMAND_BY_LETTER = {letter: command for command, letter in table.GREEK_LETTERS.items()}
_COMMAND_BY_LABEL_CHARACTER = _COMMAND_BY_LETTER | {sign: command for command, sign in LABEL_CHARACTER_BY_SIGN.items()}
TALL_COMMAND_PATTERN = re.compile(r"\\(?:frac|sum|prod|int|binom|begin|bigcup|bigcap)(?![a-z])")
_SCRIPT_PATTERN = re.compile(r"[_^]\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}")
_SCALED_INDEX_PATTERN = re.compile("[234] [nkm]")
HIGHLIGHT_OP = "highlight"


class NotationStyle(NamedTuple):
    """Notation preferences of the LaTeX printer, which do not affect meaning.

    `probability`, `transpose` and `expectation` are the LaTeX for those signs. `brackets` is "()" or "[]" around an
    event, by default as in the source. `highlight` is the template for a changed subterm. To set them for an output,
    pass the options of the same names to `export`.

    >>> sb.NotationStyle(brackets="[]").brackets
    '[]'
    """

    probability: str = "P"
    brackets: str = ""
    """The brackets around an event: "()" or "[]". By default, those of the source."""
    transpose: str = r"\top"
    expectation: str = r"\mathbb{E}"
    highlight: str = r"{\color{red}{%s} }"


class LatexFragment(NamedTuple):
    """Printed LaTeX and the precedence of its outermost operator."""

    text: str
    precedence: int


type PrintRule = Callable[[Printer, Op], LatexFragment] | tuple[str, int]
"""How an operator is printed: by a function, or by a template with the precedence of its result."""

_PLACEHOLDER_PRECEDENCES = {"+": PRODUCT_PRECEDENCE, "^": ATOM_PRECEDENCE, " ": POWER_PRECEDENCE}


_PLACEHOLDER_DELIMITERS = {
    "(": ("(", ")"),
    "<": (r"\langle", r"\rangle"),
    "f": (r"\lfloor", r"\rfloor"),
    "c": (r"\lceil", r"\rceil"),
}


def get_first_spelling(spellings: str) -> str:
    return spellings.split()[0]


def format_script(text: str) -> str:
    return text if len(text) == 1 and text.isalnum() else f"{{{text}}}"


def escape_text(words: str) -> str:
    r"""Return `words` escaped for use inside `\text`."""
    words = re.sub(r"[\\{}^~]", " ", words)
    return re.sub(r"([%_&#$])", r"\\\1", words)


def add_delimiters(text: str, opener: str = "(", closer: str = ")") -> str:
    """Return `text` between `opener` and `closer`, which are scaled if `text` is tall."""
    padding = " " * (len(opener) > 2)
    if TALL_COMMAND_PATTERN.search(_SCRIPT_PATTERN.sub("", text)):
        return rf"\left{opener} {text} \right{closer}"
    return f"{opener}{padding}{text}{padding}{closer}"


def _print_base_symbol(symbol: Sym) -> str:
    if symbol.font == "text":
        text = rf"\text{{{escape_text(symbol.base_name)}}}"
    else:
        text = _COMMAND_BY_LETTER.get(symbol.base_name, symbol.base_name)
        if symbol.font == "bold" and text != symbol.base_name:
            text = rf"\boldsymbol{{{text}}}"
        elif symbol.font:
            text = rf"{get_first_spelling(table.FONT_SPELLINGS.get(symbol.font, chr(92) + 'mathsf'))}{{{text}}}"
    for accent in symbol.accent.split():
        text = rf"\Delta {text}" if accent == "Delta" else rf"\{accent}{{{text}}}"
    return text


def _print_label(words: str) -> str:
    """Return the LaTeX of `words`, the label or the mark of a symbol."""
    if words.isalnum() or " " in words:
        return rf"\text{{{escape_text(words)}}}"
    return "".join(
        f" {_COMMAND_BY_LABEL_CHARACTER[character]} " if character in _COMMAND_BY_LABEL_CHARACTER else character
        for character in words
    ).strip()


class Printer:
    """Print the subterms of `root` in `style`, using `rules` for each operator."""

    def __init__(self, style: NotationStyle, root: Expr, rules: Mapping[str, PrintRule]) -> None:
        self.style, self.root, self.rules = style, root, rules
        self.is_in_script = False
        self._fragment_cache: dict[tuple[int, bool], tuple[Expr, LatexFragment]] = {}

    def print_fragment(self, expr: Expr) -> LatexFragment:
        """Return the fragment for `expr`.

        Results are cached, because rules that print a subterm twice would take exponential time. The key is the
        identity of `expr`, because equal trees may differ in spelling.
        """
        key = id(expr), self.is_in_script
        if key not in self._fragment_cache:
            self._fragment_cache[key] = expr, self._build_fragment(expr)
        return self._fragment_cache[key][1]

    def _build_fragment(self, expr: Expr) -> LatexFragment:
        if isinstance(expr, Sym):
            return LatexFragment(self.print_identifier(expr, ()), ATOM_PRECEDENCE)
        if not isinstance(expr, Op):
            return LatexFragment(serialize(expr), ATOM_PRECEDENCE)
        rule = self.rules[expr.name]
        return rule(self, expr) if callable(rule) else LatexFragment(self.fill_template(rule[0], expr.args), rule[1])

    def __call__(self, expr: Expr, precedence: int = STATEMENT_PRECEDENCE) -> str:
        """Return the LaTeX of `expr`, in parentheses if it binds less tightly than `precedence`."""
        text, actual_precedence = self.print_fragment(expr)
        return text if actual_precedence >= precedence else add_delimiters(text)

    def print_script(self, expr: Expr) -> str:
        was_in_script, self.is_in_script = self.is_in_script, True
        text = self(expr)
        self.is_in_script = was_in_script
        return format_script(text)

    def fill_template(self, template: str, args: Sequence[Expr]) -> str:
        """Substitute `args` into `template`.

        `#1` is the first argument, `#(1` is that argument in brackets, `#+1` is that argument with at least product
        precedence, and `#*` is the list of all arguments.
        """

        def fill_placeholder(placeholder: re.Match[str]) -> str:
            kind, argument_number = placeholder.groups()
            text = (
                self.print_list(args)
                if argument_number == "*"
                else self(args[int(argument_number) - 1], _PLACEHOLDER_PRECEDENCES.get(kind, 0))
            )
            return add_delimiters(text, *_PLACEHOLDER_DELIMITERS[kind]) if kind in _PLACEHOLDER_DELIMITERS else text

        return re.sub(r"#([(<+^f c]?)([1-9*])", fill_placeholder, template)

    def print_list(self, items: Sequence[Expr]) -> str:
        return ", ".join(map(self, items))

    def print_identifier(self, symbol: Sym, indices: Sequence[Expr]) -> str:
        superscript = ""
        if UPPER_INDEX_MARK in symbol.mark and indices:
            superscript, indices = f"({self(indices[0])})", indices[1:]
        mark = symbol.mark.replace(UPPER_INDEX_MARK, "")
        primes, mark = "'" * mark.count("'"), mark.replace("'", "")
        superscript = (mark if mark in ("", "*", "**") else _print_label(mark)) + superscript
        label = _print_label(symbol.label) if symbol.label else ""
        while indices and INDEX_PLACEHOLDER in label:
            label, indices = label.replace(INDEX_PLACEHOLDER, self(indices[0], POWER_PRECEDENCE), 1), indices[1:]
        subscript = ", ".join(filter(None, [label, self.print_indices(indices)]))
        return (
            _print_base_symbol(symbol)
            + primes
            + (f"_{format_script(subscript)}" if subscript else "")
            + (f"^{{{superscript}}}" if superscript else "")
        )

    def print_indices(self, indices: Sequence[Expr]) -> str:
        was_in_script, self.is_in_script = self.is_in_script, True
        texts = [
            f"{self(as_bounds(index).lower)}:{self(as_bounds(index).upper)}" if is_op(index, "range") else self(index)
            for index in indices
        ]
        # Without brackets, the factors of a product would be parsed as separate indices.
        texts = [
            f"({text})" if is_op(index, "mul") and not _SCALED_INDEX_PATTERN.fullmatch(text) else text
            for index, text in zip(indices, texts, strict=True)
        ]
        self.is_in_script = was_in_script
        has_only_letters = (
            all(isinstance(index, Sym) and index.font != "text" and not index.is_capital for index in indices)
            and len(indices) < 4
        )
        has_only_digits = len(texts) == 2 and all(text in "1234" for text in texts)
        if not (has_only_letters or has_only_digits) or "".join(texts) in table.LABEL_WORDS:
            return ",".join(texts)
        return "".join(
            text + " " * (text[0] == "\\" and text_index + 1 < len(texts)) for text_index, text in enumerate(texts)
        )

    def print_superscript(self, base: Expr, script: str) -> LatexFragment:
        text, precedence = self.print_fragment(base)
        symbol = get_base_symbol(base) if is_variable(base) else None
        is_marked = symbol is not None and symbol.mark.replace("'", "") != ""
        if precedence < ATOM_PRECEDENCE or is_op(base, "e"):
            text = add_delimiters(text)
        elif is_marked or text.endswith("'"):
            text = f"{{{text}}}"
        return LatexFragment(f"{text}^{script}", POWER_PRECEDENCE)
