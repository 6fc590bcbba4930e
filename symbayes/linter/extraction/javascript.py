"""Find the macros that a script configures. The script is never run: only its literals are parsed."""

import re

from symbayes.linter.extraction.definitions import Definition, find_definitions
from symbayes.linter.extraction.macro_tables import convert_macro_entry, convert_macro_table

MAX_LITERAL_DEPTH = 20
_TOKEN_PATTERN = re.compile(
    r"""(?P<comment>//.*|/\*[\s\S]*?(?:\*/|\Z)|\{%.{0,200}?%\}|<!--.*)
    |"(?:[^"\\\n]|\\[\s\S])*+"|'(?:[^'\\\n]|\\[\s\S])*+'|(?:String\.raw\s*)?`(?:[^`\\]|\\[\s\S])*+`
    |(?<=[(=,:])\s*/(?![/*])(?:[^/\\\n]|\\.){1,200}/
    |[\w$]+|\.\.\.|\S""",
    re.VERBOSE,
)
_CHARACTER_BY_ESCAPE = {"n": "\n", "t": " ", "r": " ", "\n": ""}


def find_script_definitions(script: str) -> list[Definition]:
    r"""Return the entries of the `macros` objects of `script`, and the `\newcommand`s in its strings."""
    if "acro" not in script and "\\" not in script:
        return []
    return _LiteralParser(
        [token[0] for token in _TOKEN_PATTERN.finditer(script) if not token["comment"]]
    ).find_definitions()


def _parse_string(token: str) -> str | None:
    if token.startswith("String.raw"):
        return token[token.index("`") + 1 : -1]
    if len(token) < 2 or token[0] not in "\"'`":
        return None

    def decode_escape(escape: re.Match[str]) -> str:
        if escape[1]:
            return chr(int(escape[1], 16))
        # A single backslash before a word was meant for TeX. Dropping it would turn a command into variables.
        return escape[0] if escape[2] else _CHARACTER_BY_ESCAPE.get(escape[3], escape[3])

    return re.sub(r"(?s)\\(?:u([0-9a-fA-F]{4})|([A-Za-z]{2})|(.))", decode_escape, token[1:-1])


class _LiteralParser:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens = tokens
        self._index = 0
        self._variables: dict[str, object] = {}
        self._definitions: list[Definition] = []

    def find_definitions(self) -> list[Definition]:
        while self._index < len(self._tokens):
            token = self._tokens[self._index]
            name = _parse_string(token) or token
            self._index += 1
            if name.lower() == "macros" and self._peek_token() in (".", "["):
                self._parse_entry_assignment()
            elif token == "Macro" and self._peek_token() == "(":  # MathJax 2's `TeX.Macro(name, body, argument count)`.
                self._index += 1
                if arguments := self._parse_array(1):
                    self._definitions += convert_macro_table({str(arguments[0] or ""): arguments[1:]})
            elif self._peek_token() in ("=", ":") or (self._peek_token() == "]" and self._peek_token(1) == "="):
                self._index += 1 + (self._peek_token() == "]")
                self._parse_assignment(name)
            elif name != token:
                self._definitions += find_definitions(name)
        return self._definitions

    def _peek_token(self, lookahead: int = 0) -> str:
        return self._tokens[self._index + lookahead] if self._index + lookahead < len(self._tokens) else ""

    def _parse_assignment(self, name: str) -> None:
        value = self._variables[name] = self._parse_value(0)
        self._add_property(name, value)

    def _add_property(self, name: str, value: object) -> None:
        if name.lower().endswith("macros") and isinstance(value, dict):
            self._definitions += convert_macro_table(value)
        elif isinstance(value, str):
            self._definitions += find_definitions(value)

    def _parse_entry_assignment(self) -> None:
        """Parse the rest of `macros.name = value` or `macros["name"] = value`."""
        name, length = _parse_string(self._peek_token(1)) or self._peek_token(1), 2 if self._peek_token() == "." else 3
        if self._peek_token(length) == "=":
            self._index += length + 1
            if definition := convert_macro_entry(name, self._parse_value(0)):
                self._definitions.append(definition)

    def _parse_value(self, depth: int) -> object:
        """Parse a literal, a variable or a concatenation of strings. Return `None` for any other expression."""
        value = self._parse_operand(depth)
        while self._peek_token() == "+":
            self._index += 1
            operand = self._parse_operand(depth)
            is_concatenation = isinstance(value, str) and isinstance(operand, str) and len(value) < 100_000
            value = f"{value}{operand}" if is_concatenation else None
        return value

    def _parse_operand(self, depth: int) -> object:
        token = self._peek_token()
        if token in ("{", "[") and depth < MAX_LITERAL_DEPTH:
            self._index += 1
            return self._parse_object(depth + 1) if token == "{" else self._parse_array(depth + 1)
        if self._tokens[self._index : self._index + 4] == ["Object", ".", "assign", "("] and depth < MAX_LITERAL_DEPTH:
            self._index += 4
            tables = (table for table in self._parse_array(depth + 1) if isinstance(table, dict))
            return {name: value for table in tables for name, value in table.items()}
        string = _parse_string(token)
        if string is None and not re.fullmatch(r"[\w$]+", token):
            return None
        if string is None and self._peek_token(1) in (".", "(", "[", "="):
            return None
        self._index += 1
        return string if string is not None else token if token.isdigit() else self._variables.get(token)

    def _parse_array(self, depth: int) -> list[object]:
        items = []
        while self._peek_token() not in ("]", "}", ")", ""):
            value = self._parse_value(depth)
            items.append(value if self._skip_to_next_item(depth) else None)
        self._index += 1
        return items

    def _parse_object(self, depth: int) -> dict[object, object]:
        entries: dict[object, object] = {}
        while (token := self._peek_token()) not in ("]", "}", ")", ""):
            name, value = _parse_string(token) or token, None
            if token == "...":
                self._index += 1
                if isinstance(spread_value := self._parse_value(depth), dict):
                    entries |= spread_value
            elif self._peek_token(1) == ":":
                self._index += 2
                value = self._parse_value(depth)
            elif self._peek_token(1) in (",", "}"):
                value = self._parse_value(depth)
            if self._skip_to_next_item(depth) and value is not None:
                entries[name] = value
                self._add_property(name, value)
        self._index += 1
        return entries

    def _skip_to_next_item(self, depth: int) -> bool:
        """Consume the rest of an item and its comma. Return whether the item had been parsed completely."""
        start, nesting_depth = self._index, 0
        while (token := self._peek_token()) and (nesting_depth or token not in (",", "]", "}", ")")):
            self._index += 1
            nesting_depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            # The body of a callback may configure macros too.
            if token.lower() == "macros" and self._peek_token() in (":", "=") and depth < MAX_LITERAL_DEPTH:
                self._index += 1
                self._add_property(token, self._parse_value(depth + 1))
        is_complete = self._index == start
        self._index += self._peek_token() == ","
        return is_complete
