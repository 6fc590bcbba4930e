"""Distinguish math delimiters from currency signs, shell variables and escaped brackets.

Renderers differ: pandoc rejects `$ x $`, and MathJax accepts `$5 or $6`. So a span is classified by the text between
its delimiters.
"""

import re
from collections.abc import Callable

_TEX_SYNTAX_PATTERN = re.compile(r"\\[A-Za-z]|[=<>^{]|[^\W_]_[^\W_]|[∝-≥]")  # The last range has ∼, ≈, ≠ and ≤.
_BETWEEN_PRICES_PATTERN = r"\)|\s(?:and|or|to|vs)\b|\d[\s\S]*\s[A-Z]{2}\Z"
"""The text between the dollars of `($) ... $`, `5$ or 7$` and `$5 in US$`."""
_NON_FINAL_CHARACTERS = '([{,;:/|*_"“‘-–—（，、。：；「'
_FIRST_CJK_CHARACTER = "\u2e80"


def is_prose(text: str) -> bool:
    """Return whether `text` has consecutive words, a CJK phrase or a dollar sign outside TeX groups and comments."""
    text = re.sub(r"\\(?:[A-Za-z]+|[$%\\])|%.*\n", "0", text)
    for _ in range(4):
        text = re.sub(r"\{[^{}]*\}", "0", text)
    if "$" in text or re.search(r"\b[^\W\d_]{3,}+[,.]?\s+[^\W\d_]{2}|\b[^\W\d_]{2}[,.]?\s+[^\W\d_]{3}", text):
        return True
    return not text.isascii() and any(min(word) >= _FIRST_CJK_CHARACTER for word in re.findall(r"\w{4}", text))


def is_formula_body(opener: str, body: str, next_character: str, get_next_body: Callable[[], str]) -> bool:
    """Return whether `body`, the text between `opener` and its closer, is a formula.

    `next_character` follows the closer. `get_next_body` returns the body that the closer would open instead.
    """
    if not body.strip():
        return False
    has_tex_syntax = bool(_TEX_SYNTAX_PATTERN.search(body))
    if not has_tex_syntax and len(body) > 3 and (is_prose(body) or re.match(_BETWEEN_PRICES_PATTERN, body)):
        return False
    if opener[0] != "$":
        return "$" not in body or not is_prose(body)
    last_character = body[-1]
    if opener == "$" and (
        " \\(" in body or (last_character.isspace() and (next_character == "$" or next_character.isdigit()))
    ):
        return False
    if not (
        last_character.isspace() or last_character in _NON_FINAL_CHARACTERS or last_character >= _FIRST_CJK_CHARACTER
    ):
        return has_tex_syntax or not (body[0].isdigit() and next_character.isdigit())
    if opener == "$" and not has_tex_syntax:
        is_amount_or_name = re.match(r"\s?\d|[A-Za-z]{2}", body)
        is_padded = body[0].isspace() and last_character.isspace() and not re.search(r"\w\w\W*\s\w|[A-Za-z]{2}", body)
        if is_amount_or_name and not is_padded and last_character != "*":
            return False
    if next_character.isspace() or (opener != "$" and has_tex_syntax and not is_prose(body)):
        return True
    next_body = get_next_body()
    is_better_pair = (
        _TEX_SYNTAX_PATTERN.search(next_body) and re.search(r"\w", next_body) and not next_body[-1].isspace()
    )
    return not is_better_pair or is_prose(next_body)


def can_cross_blank_line(opener: str, body: str, following_text: str) -> bool:
    """Return whether a display may have `body`, which contains a blank line. `following_text` follows its closer."""
    if is_prose(body):
        return False
    if opener[0] != "$":
        return True
    rest_of_line, _, next_lines = following_text.partition("\n")
    is_at_line_end = re.fullmatch(r"[\s.,]*(?:\{#.*\}|\([\w:-]+\)|<.*>)?\s*", rest_of_line)
    opens_next_display = re.search(r"\n[ \t>]*\n[ \t>]*\Z", body) and next_lines.partition("\n")[0].strip(" \t>")
    return bool(is_at_line_end and not opens_next_display)
