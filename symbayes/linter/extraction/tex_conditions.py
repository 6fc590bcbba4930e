"""Evaluate the TeX conditions whose value the project's own files determine.

Any other condition evaluates to `None`. This includes a test for a macro that these files do not define, because a
package or the command line may define the macro.
"""

import re
from typing import Protocol

from symbayes.linter.extraction.definitions import Definition

_FLAG_DECLARATIONS = ("newtoggle", "newbool", "newboolean")
_FLAG_SETTERS = ("settoggle", "setbool", "setboolean", "toggletrue", "togglefalse", "booltrue", "boolfalse")
PRIMITIVE_CONDITIONALS = frozenset(
    """if ifcase ifcat ifcsname ifdefined ifdim ifeof iffalse ifhbox ifhmode ifinner ifmmode ifnum ifodd iftrue ifvbox
    ifvmode ifvoid ifx""".split()
)
_OPERAND_PATTERN = r"\s*(?:(-?\d{1,9})|\\([A-Za-z@]+))"


class TexState(Protocol):
    def get_macro(self, name: str) -> Definition | None: ...

    def get_conditional_value(self, name: str) -> bool | None: ...

    def has_conditional(self, name: str) -> bool: ...


def parse_flag_assignment(text: str, token: re.Match[str], state: TexState) -> tuple[Definition, int] | None:
    """Return the flag that the command `token` declares or sets, and the end of its arguments, or `None`."""
    command = token[0][1:]
    value = "true" if command.endswith("true") else "false"
    if command == "newif" and (name := re.compile(r"\s*\\(if[A-Za-z@]+)").match(text, token.end())):
        return Definition("conditional", name[1], "false"), name.end()
    if command in _FLAG_DECLARATIONS or command in _FLAG_SETTERS:
        arguments = re.compile(r"\s*\{([^{}]+)\}(?:\{(true|false)\})?").match(text, token.end())
        return (
            (Definition("conditional", "if" + arguments[1], arguments[2] or value), arguments.end())
            if arguments
            else None
        )
    if command.endswith(value) and state.has_conditional(flag := "if" + command.removesuffix(value)):
        return Definition("conditional", flag, value), token.end()
    return None


def is_flag_declaration(command: str) -> bool:
    return command == "newif" or command in _FLAG_DECLARATIONS


def find_flag_assignments(body: str, state: TexState) -> list[Definition]:
    """Return the flags that the macro body `body` sets."""
    tokens = re.finditer(r"\\[A-Za-z@]+", body) if "true" in body or "false" in body else ()
    return [assignment[0] for token in tokens if (assignment := parse_flag_assignment(body, token, state))]


def _find_macro_constant(name: str, pattern: str, state: TexState) -> str | None:
    """Return the body of the macro `name` if it has no parameters and matches `pattern`, or `None`."""
    macro = state.get_macro(name)
    return macro.body if macro and not macro.arity and re.fullmatch(pattern, macro.body) else None


def evaluate_condition(text: str, token: re.Match[str], state: TexState) -> tuple[bool | None, int]:
    r"""Return the value of the conditional `token`, which `\fi` ends, and the offset of its first branch."""

    def match_operands(pattern: str) -> re.Match[str] | None:
        return re.compile(pattern).match(text, token.end())

    match command := token[0][1:]:
        case "if" if operands := match_operands(r"\s*(?:(\w)|\\([A-Za-z@]++)\s*+)(?:(\w|\s)|\\([A-Za-z@]+))"):
            left_text = operands[1] or _find_macro_constant(operands[2], r"\w", state)
            right_text = operands[3] or _find_macro_constant(operands[4], r"\w", state)
            if left_text and right_text:
                return left_text == right_text, operands.end()
        case "ifnum" if operands := match_operands(rf"{_OPERAND_PATTERN}\s*([=<>]){_OPERAND_PATTERN}"):
            left_text = operands[1] or _find_macro_constant(operands[2], r"-?\d{1,9}", state)
            right_text = operands[4] or _find_macro_constant(operands[5], r"-?\d{1,9}", state)
            if left_text and right_text:
                left, right = int(left_text), int(right_text)
                return {"=": left == right, "<": left < right, ">": left > right}[operands[3]], operands.end()
        case "ifdefined" | "ifcsname" if operands := match_operands(r"\s*\\?([A-Za-z@]+)(?:\s*\\endcsname)?"):
            return (True if state.get_macro(operands[1]) else None), operands.end()
        case "ifx" if operands := match_operands(r"\s*\\([A-Za-z@]+)\s*\\([A-Za-z@]+)"):
            names = set(operands.groups()) - {"undefined", "@undefined", "relax"}
            return (
                False if len(names) == 1 and operands[1] != operands[2] and state.get_macro(*names) else None
            ), operands.end()
    return state.get_conditional_value(command), token.end()


def evaluate_braced_condition(command: str, test: str, state: TexState) -> bool | None:
    r"""Return the value of `\command{test}{...}{...}`."""
    match command:
        case "iftoggle" | "ifbool":
            return state.get_conditional_value("if" + test)
        case "ifthenelse" if flag := re.fullmatch(r"\s*\\boolean\{([^{}]+)\}\s*", test):
            return state.get_conditional_value("if" + flag[1])
        case "@ifundefined" | "ifundef" | "ifcsundef" | "ifdef" | "ifcsdef" if state.get_macro(test.lstrip("\\")):
            return "undef" not in command
    return None
