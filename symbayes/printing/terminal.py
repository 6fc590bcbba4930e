"""Convert the printer's LaTeX to one line of Unicode, so that only the printer decides on parentheses."""

import re
import unicodedata

from symbayes.expr import Expr
from symbayes.parsing import command_table as table
from symbayes.parsing.macros import TokenStream
from symbayes.printing.latex import format_latex

_UNICODE_BY_COMMAND = (
    {
        spellings.split()[0]: next(
            (spelling for spelling in spellings.split() if not spelling.isascii()), spellings.split()[0]
        )
        for spellings in (table.SIGN_SPELLINGS | table.RELATION_SPELLINGS | table.ARROW_SPELLINGS).values()
    }
    | table.GREEK_LETTERS
    | {
        r"\lvert": "|",
        r"\rvert": "|",
        r"\mid": "|",
        r"\lVert": "‖",
        r"\rVert": "‖",
        r"\parallel": "‖",
        ":=": ":=",
        r"\{": "{",
        r"\}": "}",
        r"\%": "%",
        r"\,": "",
        r"\quad": " ",
        "'": "′",
        "*": "*",
        "/": "/",
        r"\\": ";",
        "&": "",
        r"\arg": "arg ",
        r"\max": "max",
        r"\min": "min",
        r"\sup": "sup",
        r"\inf": "inf",
        r"\Delta": "Δ",
        r"\top": "T",
        r"\bmod": "mod",
        r"\_": "_",
        r"\&": "&",
        r"\#": "#",
        r"\$": "$",
    }
)
_SCRIPT_CHARACTERS = {
    "^": dict(zip("0123456789+−()=nijkmtcxyabdprsT", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾⁼ⁿⁱʲᵏᵐᵗᶜˣʸᵃᵇᵈᵖʳˢᵀ", strict=True))
    | dict(zip("DJKLMN*†′", "ᴰᴶᴷᴸᴹᴺ*†′", strict=True)),
    "_": dict(zip("0123456789+−()=aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₍₎₌ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True)),
}
_COMBINING_MARK_BY_COMMAND = {rf"\{name}": mark for mark, name in reversed(table.COMBINING_ACCENTS.items())}
_UNICODE_STYLE_BY_COMMAND = {r"\mathbb": "DOUBLE-STRUCK", r"\mathcal": "SCRIPT"}
_TERM_TERMINATORS = frozenset(["", *r"+ - ) ] , & \\ \right \end \quad".split(), *table.RELATION_SIGNS])
_VULGAR_FRACTIONS = {"1/2": "½"}


def format_unicode(formula: Expr | str) -> str:
    """Return `formula`, a tree or LaTeX from the printer, as Unicode text for a terminal."""
    stream = TokenStream(formula if isinstance(formula, str) else format_latex(formula))
    text = " ".join(_convert_tokens(stream).split())
    return re.sub(r"(?:(?<=log)|(?<=ln)) (?=\()|(?<=[(\[⟨⌊⌈]) | (?=[)\]⟩⌋⌉,;])", "", text)


def _convert_argument(stream: TokenStream) -> str:
    argument_stream = TokenStream("")
    argument_stream.push_tokens(stream.consume_argument(0))
    return _convert_tokens(argument_stream).strip()


def _convert_tokens(stream: TokenStream) -> str:
    output = ""
    while stream.stack:
        text = stream.stack.pop()[0]
        if text in (r"\frac", r"\binom"):
            numerator, denominator = _convert_argument(stream), _convert_argument(stream)
            output += (
                f"C({numerator}, {denominator})"
                if text == r"\binom"
                else _format_fraction(numerator, denominator, output, stream.peek_token())
            )
        elif text in "^_":
            output += _format_script(text, _convert_argument(stream))
        elif text == r"\sqrt":
            degree = "".join(part for part, _ in stream.consume_optional_argument() or [])
            output += (
                (_format_script("^", degree) if degree else "")
                + "√"
                + _parenthesize_text(_convert_argument(stream), " +−/")
            )
        elif text in _COMBINING_MARK_BY_COMMAND or text == r"\overline":
            argument_text = _convert_argument(stream)
            output += (
                argument_text + _COMBINING_MARK_BY_COMMAND.get(text, "\u0304")
                if sum(not unicodedata.combining(character) for character in argument_text) == 1
                else f"{_parenthesize_text(argument_text, ' ')}ᶜ"
                if text == r"\overline"
                else argument_text
            )
        elif text in table.TEXT_COMMANDS:
            output += "".join(
                _UNICODE_BY_COMMAND.get(part, part) if part[0] == "\\" else part
                for part, _ in stream.consume_argument(0)
            )
        elif text in table.FONT_BY_COMMAND or text in table.UPRIGHT_COMMANDS:
            output += _apply_font(_convert_argument(stream), _UNICODE_STYLE_BY_COMMAND.get(text))
        elif text in (r"\begin", r"\end"):
            brackets = "{}" if _convert_argument(stream) == "cases" else "[]"
            output += brackets[text == r"\end"]
        elif text in (r"\lvert", r"\lVert"):
            output += _UNICODE_BY_COMMAND[text]
            stream.peek_token()
        elif text in (r"\rvert", r"\rVert"):
            output = output.rstrip() + _UNICODE_BY_COMMAND[text]
        elif text in (r"\left", r"\right"):
            del stream.stack[len(stream.stack) - (stream.peek_token() == ".") :]
        elif text == "&":
            output = output.rstrip() + ","
        elif text not in "{}":
            output += _UNICODE_BY_COMMAND.get(text, text.removeprefix("\\"))
    return output


def _apply_font(letter: str, font: str | None) -> str:
    for name in (
        (f"MATHEMATICAL {font} CAPITAL {letter}", f"{font} CAPITAL {letter}") if font and letter.isupper() else ()
    ):
        try:
            return unicodedata.lookup(name)
        except KeyError:
            continue
    return letter


def _parenthesize_text(text: str, signs: str) -> str:
    """Return `text` in parentheses if one of `signs` occurs outside its brackets, and otherwise unchanged."""
    depth, is_in_norm = 0, False
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        is_in_norm ^= character == "‖" and depth == 0
        if depth == 0 and not is_in_norm and character in signs:
            return f"({text})"
    return text


def _format_fraction(numerator: str, denominator: str, preceding_text: str, next_token: str) -> str:
    if re.match(r"[∂d](?![a-z/])", numerator) and re.fullmatch(r"(∂ |d)\S+", denominator):
        return f"{numerator.replace(' ', '', 1)}/{denominator.replace(' ', '')} "
    numerator_text, denominator_text = _parenthesize_text(numerator, "+−/∑∏∫"), _parenthesize_text(denominator, " +−/")
    text = (
        f"{numerator_text} / {denominator_text}"
        if " " in numerator_text + denominator_text
        else f"{numerator_text}/{denominator_text}"
    )
    follows_factor = numerator[:1].isdigit() and re.search(r"[\w)\]] $", preceding_text[-2:]) is not None
    is_factor = next_token not in _TERM_TERMINATORS or (
        follows_factor and not re.search(r"[∑∏∫]\S* $", preceding_text[-30:])
    )
    is_operand = re.search(r"(log|ln|/[∂d]\S+|∇\S*)\s*$", preceding_text[-40:])
    return _VULGAR_FRACTIONS.get(text, f"({text})" if is_factor or is_operand else text) + " " * (
        next_token not in "^_"
    )


def _format_script(kind: str, text: str) -> str:
    compact_text = text.replace(" ", "")
    if all(character in _SCRIPT_CHARACTERS[kind] for character in compact_text):
        return "".join(_SCRIPT_CHARACTERS[kind][character] for character in compact_text)
    return kind + (compact_text if len(compact_text) == 1 or (compact_text.isalpha() and kind == "_") else f"({text})")
