"""Parse the arguments of `derive`, `show`, `verify` and `typeset`. None of these arguments is a file path."""

import argparse
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, NoReturn
lazy import shlex

from symbayes.expr import SymbayesError
from symbayes.recipes.recipe import Recipe
from symbayes.rendering.options import FORMATS, OPTION_SPECS


class _CommandSpec(NamedTuple):
    description: str
    subject_metavar: str
    subject_help: str
    usage: str


_COMMAND_SPECS = {
    "derive": _CommandSpec(
        "derive a result, and check each step",
        "EXPR",
        "the initial expression, in LaTeX",
        "EXPR [--to E | --in-terms-of E ... | --minimize V | --maximize V] [--given G ...]",
    ),
    "show": _CommandSpec("derive catalogue entries, or list them", "NAME", "the name of an entry", "[NAME ...]"),
    "verify": _CommandSpec(
        "decide whether a claim is true, and print a counterexample if it is false",
        "CLAIM",
        "a relation or a chain, in LaTeX",
        "CLAIM [--given G ...]",
    ),
    "typeset": _CommandSpec(
        "print a formula in another format, without verifying it", "EXPR", "a formula, in LaTeX", "EXPR [--given G ...]"
    ),
}

# argparse creates a formatter to validate each argument. With a width, it does not import `shutil` to measure one.
_FIXED_WIDTH_FORMATTER = partial(argparse.HelpFormatter, width=80)


class CommandParser(argparse.ArgumentParser):
    """An argument parser that raises `SymbayesError`, and accepts `-x^2` as a formula."""

    def __init__(self, **keywords: Any) -> None:
        # Abbreviations are disabled, so that a new option cannot change the meaning of a stored recipe.
        super().__init__(allow_abbrev=False, formatter_class=_FIXED_WIDTH_FORMATTER, **keywords)
        self.commands: Mapping[str, CommandParser] = {}

    def add_subparsers(self, **keywords: Any) -> argparse._SubParsersAction[CommandParser]:  # type: ignore[override]
        commands: argparse._SubParsersAction[CommandParser] = super().add_subparsers(dest="command", **keywords)
        self.commands = commands.choices
        return commands

    def print_help(self, file: Any = None) -> None:
        self.formatter_class = argparse.HelpFormatter
        super().print_help(file)

    def error(self, message: str) -> NoReturn:
        if message.endswith(("required: EXPR", "required: CLAIM")):
            message += "; put it before the options"
        raise SymbayesError(message + f" (see `{self.prog} --help`)" * self.add_help)

    def parse_arguments(self, argv: Sequence[str]) -> argparse.Namespace:
        def escape_formula(argument: str) -> str:
            # argparse treats an argument that contains a space as a value.
            is_formula = argument[:1] == "-" and argument[1:2] != "-" and argument not in ("-h", "-o")
            return f"{argument} " if is_formula else argument

        takes_formulas = bool(argv) and argv[0] in _COMMAND_SPECS
        arguments, unrecognized_arguments = self.parse_known_args(
            [escape_formula(argument) for argument in argv] if takes_formulas else argv
        )
        if unrecognized_arguments:
            is_option = unrecognized_arguments[0].startswith("--") or not takes_formulas
            advice = "" if is_option else "; a formula with spaces needs quotes around it"
            self.commands.get(arguments.command, self).error(
                f"unrecognized arguments: {' '.join(unrecognized_arguments)}{advice}"
            )
        return arguments


def add_commands(commands: argparse._SubParsersAction[CommandParser], *, add_help: bool) -> list[CommandParser]:
    """Add a subparser for each recipe command to `commands`, and return those parsers."""
    formats = ", ".join(f"{name} ({spec.description})" for name, spec in FORMATS.items())
    for name, spec in _COMMAND_SPECS.items():
        parser = commands.add_parser(
            name, help=spec.description, description=f"{spec.description.capitalize()}.", add_help=add_help
        )
        parser.usage = f"%(prog)s {spec.usage} [--format F] [options]"
        parser.add_argument(
            "subjects", nargs="*" if name == "show" else 1, metavar=spec.subject_metavar, help=spec.subject_help
        )
        if name == "derive":
            goal = parser.add_mutually_exclusive_group()
            goal.add_argument("--to", metavar="E", help="the target expression")
            _add_list_option(goal, "--in-terms-of", "E", "the quantities that the result may use")
            _add_list_option(goal, "--minimize", "V", "the variables to minimise over")
            _add_list_option(goal, "--maximize", "V", "the variables to maximise over")
        if name in ("derive", "show"):
            parser.add_argument(
                "--detail", choices=("brief", "normal", "full"), help="how many intermediate steps to print"
            )
        if name != "show":
            _add_list_option(parser, "--given", "G", r"assumptions and definitions, such as 'X \perp Y'")
        parser.add_argument("--format", choices=FORMATS, metavar="F", help=formats)
        add_render_options(parser)
    return [commands.choices[name] for name in _COMMAND_SPECS]


def add_render_options(parser: argparse.ArgumentParser, excluded_options: Collection[str] = ()) -> None:
    """Add a flag to `parser` for each render option that is not in `excluded_options`."""
    group = parser.add_argument_group("layout")
    for name, (value_type, description, choices) in OPTION_SPECS.items():
        if name in excluded_options:
            continue
        if value_type is bool:
            group.add_argument(f"--{name}", action=argparse.BooleanOptionalAction, help=description)
        elif name == "highlight":
            group.add_argument(f"--{name}", nargs="?", const=choices[0], choices=choices, help=description)
        else:
            group.add_argument(f"--{name}", type=value_type, choices=choices or None, help=description)


def _add_list_option(parser: argparse._ActionsContainer, flag: str, metavar: str, description: str) -> None:
    parser.add_argument(flag, nargs="+", action="extend", default=[], metavar=metavar, help=description)


def get_render_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in OPTION_SPECS and value is not None}


def build_recipe(arguments: argparse.Namespace) -> Recipe:
    fields = {name: value for name, value in vars(arguments).items() if name in Recipe._fields and value is not None}
    values = [argument for value in fields.values() for argument in (value if isinstance(value, list) else [value])]
    if re.search("[\ud800-\udfff]", "".join(values)):
        raise SymbayesError("an argument contains bytes that are not UTF-8")
    return Recipe(**fields, options=get_render_options(arguments))


def parse_recipe(text: str) -> Recipe:
    """Parse the recipe `text`. It is split and quoted as in a shell, but without backslash escapes or expansion."""
    lexer = shlex.shlex(text.replace("\N{NO-BREAK SPACE}", " ").replace(" \\\n", " "), posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        argv = list(lexer)
    except ValueError as error:
        raise SymbayesError(
            "a quote in this recipe is never closed (put a formula with a prime in double quotes)"
        ) from error
    recipe = build_recipe(_build_parser().parse_arguments(argv[1:] if argv[:1] == ["symbayes"] else argv))
    if not recipe.subjects:
        raise SymbayesError("show needs the name of an entry; `symbayes show` lists them")
    return recipe


@cache
def _build_parser() -> CommandParser:
    parser = CommandParser(prog="symbayes", add_help=False)
    add_commands(parser.add_subparsers(required=True), add_help=False)
    return parser
