"""Escape TeX and prose, so that Markdown engines and template languages leave them unchanged."""

import re

# Markdown removes a backslash before punctuation, so these tokens are replaced by alphabetic commands.
_PORTABLE_SPELLINGS = {
    "\\\\": r"\cr",
    r"\{": r"\lbrace",
    r"\}": r"\rbrace",
    r"\|": r"\Vert",
    r"\,": r"\thinspace",
    r"\;": "\\ ",
    r"\:": "\\ ",
    r"\!": "",
    "~": "\\ ",
    "|": r"\vert",
    "*": r"\ast",
    "<": " < ",
    ">": " > ",
}
_TEX_TOKEN_PATTERN = re.compile(r"(\\text[a-z]*)\{((?:\\.|[^\\{}])*)\}|\\[a-zA-Z]+\*?|\\.|'+|.", re.DOTALL)
_PRIME_AND_POWER_PATTERN = re.compile(r"('+)\s*\^\s*(?:\{|(\\[a-zA-Z]+|.))")
_UNSAFE_PAIR_BOUNDARY_PATTERN = re.compile(
    r"(?<=\{)(?=[{:])|(?<=\})(?=\})|(?<=\])(?=[(\[])|(?<=-)(?=-)|(?<=&)(?=[^&\s])"
)
_STARRED_OPERATORNAME_PATTERN = re.compile(r"\\operatorname\*\s*\{((?:\\.|[^{}])*)\}")
_OPERATORNAME_PATTERN = re.compile(r"\\operatorname\*?\s*\{((?:\\.|[^{}])*)\}")
_UNSAFE_IN_TEXT_COMMAND_PATTERN = re.compile(r"\\([%_&#${}])|([%_&#$<>|*`~^\[\]])|(?<=-)(-)")
_UNSAFE_IN_PROSE_PATTERN = re.compile(r"[$\\]+|[&<>{}\[\]_*`|~^#@\"]|-(?=-)|(?<=-)-")
_BLOCK_SYNTAX_PATTERN = re.compile(r"^\(?(?:\d+|[a-zA-Z])[.)](?= |$)|^[-+=:!%]")


def escape_tex(tex: str) -> str:
    """Return TeX that is equivalent to `tex` and contains no Markdown, Liquid or HTML syntax."""
    tex = _PRIME_AND_POWER_PATTERN.sub(
        _merge_primes_into_exponent, _STARRED_OPERATORNAME_PATTERN.sub(r"\\mathop{\\mathrm{\1}}", tex)
    )
    output = ""
    for match in _TEX_TOKEN_PATTERN.finditer(tex):
        token = _escape_token(match)
        if token == "_" and not output[-1:].isalpha():  # After a letter, an underscore cannot begin emphasis.
            token = " _ "
        is_command = token != match[0] and re.fullmatch(r"\\[a-zA-Z]+", token)
        output += token + " " if is_command else token
    return re.sub(r" +(?= )| +$", "", _UNSAFE_PAIR_BOUNDARY_PATTERN.sub(" ", output), flags=re.MULTILINE).strip()


def replace_operatorname(tex: str) -> str:
    r"""Replace `\operatorname`, which GitHub rejects."""
    return _OPERATORNAME_PATTERN.sub(r"\\mathop{\\mathrm{\1}}", tex)


def escape_prose(text: str) -> str:
    """Escape the markup characters of `text`. Dollar signs and backslashes become code spans, because a math renderer
    receives entities decoded.
    """
    return _UNSAFE_IN_PROSE_PATTERN.sub(lambda unsafe_match: _escape_character(unsafe_match[0]), text)


def escape_block_start(text: str) -> str:
    """Escape the start of the escaped prose `text` if it would begin a list or another block."""
    return _BLOCK_SYNTAX_PATTERN.sub(
        lambda unsafe_match: unsafe_match[0][:-1] + _escape_character(unsafe_match[0][-1]), text
    )


def _escape_character(character: str) -> str:
    named_entities = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
    return f"`{character}`" if character[0] in "$\\" else named_entities.get(character, f"&#{ord(character[0])};")


def _escape_token(match: re.Match[str]) -> str:
    token = match[0]
    if match[1]:
        text = _UNSAFE_IN_TEXT_COMMAND_PATTERN.sub(
            lambda unsafe_match: _convert_to_full_width(unsafe_match[0][-1]), match[2]
        )
        return match[1] + "{" + text.replace("'", "’").replace('"', "”") + "}"
    if token[0] == "'":
        return "^{" + r"\prime" * len(token) + "}"
    if token in (r"\%", r"\_", r"\&", r"\#", r"\$"):
        return rf"\text{{{_convert_to_full_width(token[1])}}}"
    return _PORTABLE_SPELLINGS.get(token, token)


def _merge_primes_into_exponent(match: re.Match[str]) -> str:
    return "^{" + r"\prime " * len(match[1]) + (match[2] + "}" if match[2] else "")


def _convert_to_full_width(character: str) -> str:
    return chr(ord(character) + ord("％") - ord("%"))
