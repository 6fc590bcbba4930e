"""Parse TeX definitions, and normalize them to the forms that the macro table of the LaTeX parser accepts."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

SYNTAX_BY_DEFINING_COMMAND = {
    name: syntax
    for syntax, names in {
        "newcommand": "newcommand renewcommand providecommand DeclareRobustCommand newrobustcmd renewrobustcmd",
        "def": "def gdef edef xdef",
        "let": "let NewCommandCopy RenewCommandCopy DeclareCommandCopy LetLtxMacro",
        "operator": "DeclareMathOperator",
        "delimiter": "DeclarePairedDelimiter",
        "environment": "newenvironment renewenvironment",
        "environ": "NewEnviron RenewEnviron",
        "xparse": " ".join(
            f"{verb}{expandable_infix}DocumentCommand"
            for verb in ("New", "Renew", "Provide", "Declare")
            for expandable_infix in ("", "Expandable")
        ),
        "xparse environment": "NewDocumentEnvironment RenewDocumentEnvironment DeclareDocumentEnvironment",
    }.items()
    for name in names.split()
}
"""The argument syntax of each command that defines a macro or an environment."""
UNSUPPORTED_BODY = r"\unsupportedmacro"
"""The body of a macro whose parameters are not supported. Formulas that use it are unread instead of misread."""

_WHITESPACE_PATTERN = re.compile(r"(?:\s|%.*\n)*+")
_COMMAND_PATTERN = re.compile(r"\\(?:[A-Za-z@]+|.)")
_OPTIONAL_ARGUMENT_PATTERN = re.compile(r"\[((?:[^][{}]|\{[^{}]*\}){0,200})\]")


class Definition(NamedTuple):
    """A macro, an environment, the value of a `\\newif` conditional, or an environment whose body is not TeX."""

    kind: Literal["macro", "environment", "conditional", "verbatim"]
    name: str
    """The name of the macro, environment or conditional, without a backslash."""
    body: str = ""
    """For an environment, its begin code; for a conditional, "true", "false", or "" if its value is unknown."""
    arity: int = 0
    default: str | None = None
    """The default value of the first argument, or `None` if that argument is mandatory."""
    command: str = "newcommand"
    end_code: str = ""

    def to_latex(self) -> str:
        default = "" if self.default is None else f"[{self.default}]"
        parameters = f"[{self.arity}]{default}" if self.arity else ""
        return rf"\{self.command}{{\{self.name}}}{parameters}{{{self.body}}}"


class _MalformedDefinitionError(Exception):
    pass


class DefinitionParser:
    """Parse the definitions and arguments at given offsets of `text`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._offset = 0

    @cached_property
    def _group_ends(self) -> dict[int, int]:
        """The end offset of each braced group by its start offset. One pass matches all braces, so that unclosed groups
        cost linear time.
        """
        ends, starts = {}, []
        for token in re.finditer(r"\\[\\{}]|[{}]", self.text):
            if token[0] == "{":
                starts.append(token.start())
            elif token[0] == "}" and starts:
                ends[starts.pop()] = token.end()
        return ends

    def find_group(self, offset: int) -> tuple[int, int] | None:
        """Return the start and end of the braced group that follows `offset` after white space, or `None`."""
        start = self._skip_whitespace(offset)
        end = self._group_ends.get(start) if self.text.startswith("{", start) else None
        return (start, end) if end else None

    def skip_arguments(self, offset: int, definition: Definition) -> int | None:
        """Return the end of the arguments of `definition` that start at `offset`, or `None` if one is missing."""
        self._offset = offset
        try:
            if definition.default is not None:
                self._parse_optional_argument()
            for _ in range(definition.arity - (definition.default is not None)):
                self._parse_argument()
        except _MalformedDefinitionError:
            return None
        return self._offset

    def parse_definition(self, offset: int) -> tuple[Definition, int] | None:
        """Return the definition that starts at `offset` and its end, or `None` if no valid one starts there."""
        command = _COMMAND_PATTERN.match(self.text, offset)
        if not command or command[0][1:] not in SYNTAX_BY_DEFINING_COMMAND:
            return None
        self._offset = command.end() + self.text.startswith("*", command.end())
        try:
            return self._parse_arguments(command[0][1:]), self._offset
        except _MalformedDefinitionError:
            return None

    def _parse_arguments(self, command: str) -> Definition:
        syntax = SYNTAX_BY_DEFINING_COMMAND[command]
        name = self._parse_argument().strip().removeprefix("\\")
        arity, default, is_supported = 0, None, True
        match syntax:
            case "let":
                self._consume_pattern(re.compile("="))
            case "def":
                parameters = self._consume_pattern(re.compile(r"[^{}\n]{0,100}"))
                arity = parameters[0].count("#") if parameters else 0
                is_supported = bool(parameters and re.fullmatch(r"(?:#\d)*\s*(?:%.*)?", parameters[0]))
            case "xparse" | "xparse environment":
                specification = re.sub(r"^\s*[+!]*", "", self._parse_argument())
                signature = re.fullmatch(r"(o|O\{(.*)\})?((?:[\s+]*m)*)\s*", specification)
                is_supported = signature is not None
                if signature:
                    arity = bool(signature[1]) + signature[3].count("m")
                    default = (signature[2] or "") if signature[1] else None
            case _:
                arity_text = (self._parse_optional_argument() or "").strip()
                arity = int(arity_text) if re.fullmatch("[0-9]", arity_text) else 0
                default = self._parse_optional_argument() if arity else None
        body = self._parse_argument()
        if "environ" in syntax:
            body, _, end_code = body.partition(r"\BODY") if syntax == "environ" else (body, "", self._parse_argument())
            return Definition("environment", name, body, arity, default, end_code=end_code)
        if syntax == "operator":
            body = rf"\operatorname{{{body}}}"
        elif syntax == "delimiter":  # The optional argument is a size.
            body, arity, default = f"{body} #2{self._parse_argument()}", 2, ""
        if not is_supported:
            return Definition("macro", name, UNSUPPORTED_BODY)
        is_provided = command.lower().startswith("provide")
        return Definition("macro", name, body, arity, default, "providecommand" if is_provided else "newcommand")

    def _skip_whitespace(self, offset: int) -> int:
        whitespace = _WHITESPACE_PATTERN.match(self.text, offset)
        return whitespace.end() if whitespace else offset

    def _consume_pattern(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self._skip_whitespace(self._offset)):
            self._offset = match.end()
        return match

    def _parse_optional_argument(self) -> str | None:
        match = self._consume_pattern(_OPTIONAL_ARGUMENT_PATTERN)
        return match[1] if match else None

    def _parse_argument(self) -> str:
        """Consume a braced group, a command or one character, and return it without braces and comments."""
        if group := self.find_group(self._offset):
            start, self._offset = group
            return re.sub(r"(\\.)|%.*\n", lambda match: match[1] or " ", self.text[start + 1 : self._offset - 1])
        if token := self._consume_pattern(_COMMAND_PATTERN) or self._consume_pattern(re.compile(r"[^{}\s]")):
            return token[0]
        raise _MalformedDefinitionError


def iter_definitions(tex: str) -> Iterator[tuple[Definition, int, int]]:
    """Yield each definition outside the comments of `tex`, with its start and end."""
    parser, end = DefinitionParser(tex), 0
    for token in re.finditer(r"\\([A-Za-z]+|.)|%.*", tex):
        if (
            token[1] in SYNTAX_BY_DEFINING_COMMAND
            and token.start() >= end
            and (parse_result := parser.parse_definition(token.start()))
        ):
            definition, end = parse_result
            yield definition, token.start(), end


def find_definitions(tex: str) -> list[Definition]:
    return [definition for definition, _, _ in iter_definitions(tex)]
