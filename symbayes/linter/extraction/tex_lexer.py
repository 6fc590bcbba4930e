"""Remove the parts of a TeX file that are not read as TeX: comments, verbatim text and code chunks."""

import re

from symbayes.linter.extraction.definitions import Definition, DefinitionParser
from symbayes.linter.extraction.delimiters import CODE_ENVIRONMENT_PATTERN
from symbayes.linter.extraction.segments import Segment
from symbayes.linter.extraction.source import Excerpt

_TOKEN_PATTERN = re.compile(
    r"""%(?P<comment>.*)(?:\n(?![ \t]*\n))?
    |\\begin[ \t]*\{(?P<environment>[^{}\s]+)\}
    |\\(?P<command>verb\*?|Verb|lstinline|mintinline|mint|url|nolinkurl|path|href|Sexpr|code|detokenize)(?![A-Za-z])
    |\\(?:(?P<enable>(?:Make|Define)ShortVerb|lstMakeShortInline)|(?:Delete|Undefine)ShortVerb|lstDeleteShortInline)
        \*?(?:\[[^]\n]{0,200}\])?\{?\\?(?P<delimiter>[|!+"@/])
    |\\[%\\]
    |<<(?P<chunk>.{0,500})>>=""",
    re.VERBOSE,
)
VERBATIM_DECLARATIONS = frozenset(
    """lstnewenvironment DefineVerbatimEnvironment excludecomment newtcblisting newminted NewEnviron RenewEnviron
    NewDocumentEnvironment RenewDocumentEnvironment""".split()
)
"""The commands that may declare an environment whose body is not typeset as TeX."""
_VERBATIM_DECLARATION_PATTERN = re.compile(r"\\([A-Za-z]+)\s*(?:\[([^]\n]*)\])?\{([^{}\s]+)\}")


def parse_verbatim_declaration(text: str, offset: int) -> Definition | None:
    """Return the verbatim environment that the command of `VERBATIM_DECLARATIONS` at `offset` declares, or `None`."""
    declaration = _VERBATIM_DECLARATION_PATTERN.match(text, offset)
    if not declaration:
        return None
    command, option, name = declaration.groups()
    if command == "newminted":
        return Definition("verbatim", option or name + "code")
    # The `Environ` and `DocumentEnvironment` commands collect the body as an argument, which empty code discards.
    if command.endswith("Environ"):
        arguments_pattern = r"\s*\{\s*\}"
    else:
        arguments_pattern = r"\s*\{[^{}]*b\s*\}(?:\s*\{\s*\}){2}" if "Document" in command else ""
    return Definition("verbatim", name) if re.compile(arguments_pattern).match(text, declaration.end()) else None


def is_verbatim_wrapper(definition: Definition) -> bool:
    """Return whether `definition` is an environment that is built on a verbatim or comment environment."""
    return bool(re.search(r"\\end(?:\s*\{)?(?:[Vv]erbatim|comment|minted)\b", definition.end_code))


def remove_comments_and_code(excerpt: Excerpt) -> tuple[Excerpt, list[Segment]]:
    """Return `excerpt` with each comment and code span replaced by a space, and the list of comments."""
    text, parser = excerpt.text, DefinitionParser(excerpt.text)
    unclosed_patterns: set[str] = set()

    def find_match_end(pattern: str, start: int) -> int | None:
        match = None if pattern in unclosed_patterns else re.compile(pattern, re.M).search(text, start)
        if not match:
            unclosed_patterns.add(pattern)
        return match.end() if match else None

    removed_spans: list[tuple[int, int]] = []
    comments: list[Segment] = []
    short_delimiters: set[str] = set()
    offset, token_pattern = 0, _TOKEN_PATTERN
    while token := token_pattern.search(text, offset):
        offset, end = token.end(), None
        if token["comment"] is not None:
            end = token.end()
            if token["comment"]:
                comments.append(Segment("comment", excerpt.slice(*token.span("comment"))))
        elif name := token["environment"]:
            if re.fullmatch(CODE_ENVIRONMENT_PATTERN, name):
                end = find_match_end(rf"\\end[ \t]*\{{{re.escape(name)}\}}", offset)
        elif token["command"]:
            end = _find_inline_code_end(parser, token["command"], offset)
        elif token["chunk"] is not None:
            end = find_match_end(r"^[ \t]*@(?!\w)", offset)
        elif delimiter := token["delimiter"]:
            short_delimiters = short_delimiters | {delimiter} if token["enable"] else short_delimiters - {delimiter}
            short_verbs = (rf"|(?<!\\)[{mark}][^{mark}\n]*[{mark}]" for mark in sorted(short_delimiters))
            token_pattern = re.compile(_TOKEN_PATTERN.pattern + "".join(short_verbs), re.VERBOSE)
        elif token[0][0] in short_delimiters:
            end = offset
        if end is not None:
            removed_spans.append((token.start(), end))
            offset = end
    return excerpt.mask_spans(removed_spans), comments


def _find_inline_code_end(parser: DefinitionParser, command: str, offset: int) -> int | None:
    r"""Return the end of the argument of `\verb` or a similar `command`, or `None` if it is not closed on its line."""
    text = parser.text
    is_verb = command.startswith("verb")
    if not is_verb:
        language_pattern = r"\{[^{}\n]*\}" if command.startswith("mint") else ""
        leading_arguments = re.compile(rf"(?:\[[^]\n]{{0,200}}\])?{language_pattern}").match(text, offset)
        offset = leading_arguments.end() if leading_arguments else offset
        if text.startswith("{", offset):
            group = parser.find_group(offset)
            return group[1] if group else None
        if command not in ("Verb", "lstinline", "mintinline", "mint", "url", "path"):
            return None
    argument = re.compile(r"([^\s}]).{0,1000}?\1").match(text, offset)
    return argument.end() if argument else None
