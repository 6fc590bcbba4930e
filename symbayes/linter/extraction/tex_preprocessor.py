"""Evaluate the definitions, groups, conditionals and file inclusions of a TeX file."""

import os
import re
from bisect import bisect_left
from pathlib import Path
from typing import NamedTuple

from symbayes.linter.extraction.context import MAX_INCLUDE_DEPTH, ExtractionContext, make_macro_segments
from symbayes.linter.extraction.definitions import (
    SYNTAX_BY_DEFINING_COMMAND,
    UNSUPPORTED_BODY,
    Definition,
    DefinitionParser,
)
from symbayes.linter.extraction.segments import SCOPE_END_SEGMENT, SCOPE_START_SEGMENT, Segment
from symbayes.linter.extraction.source import Excerpt, Source, read_optional_text
from symbayes.linter.extraction.tex_conditions import (
    PRIMITIVE_CONDITIONALS,
    evaluate_braced_condition,
    evaluate_condition,
    find_flag_assignments,
    is_flag_declaration,
    parse_flag_assignment,
)
from symbayes.linter.extraction.tex_lexer import (
    VERBATIM_DECLARATIONS,
    is_verbatim_wrapper,
    parse_verbatim_declaration,
    remove_comments_and_code,
)

MAX_INCLUDED_FILES = 2000
MAX_BODY_LENGTH = 10_000
_TOKEN_PATTERN = re.compile(r"\\(begin|end)\s*\{([^{}]*)\}|\\([A-Za-z@]+)|\\.|[{}]")
_SUFFIXES_BY_COMMAND = {
    **dict.fromkeys(("input", "include", "subfile", "InputIfFileExists", "import", "subimport"), (".tex", "")),
    **dict.fromkeys(("usepackage", "RequirePackage", "RequirePackageWithOptions"), (".sty",)),
    **dict.fromkeys(("documentclass", "LoadClass", "LoadClassWithOptions"), (".cls",)),
}
_FILE_ARGUMENTS_PATTERN = re.compile(r"\*?\s*(?:\[[^][]{0,1000}\]\s*)?(?:\{([^{}]*)\}(?:\{([^{}]*)\})?|([^\s{}\\]+))")
_UNSCOPED_COMMAND_PATTERN = re.compile(r"At(?:Begin|End)\w+|@?if\w+|If\w+|mode|DeclareOption")
"""Matches the commands that execute an argument without opening a group, so that a definition in the argument stays in
scope.
"""
_BRACED_CONDITIONAL_PATTERN = re.compile(r"iff|if(?:cs|def|undef|str|blank|bool|toggle|thenelse)\w*")
r"""Matches the commands that start with `if` but have no `\fi`."""
_EMPTY_BODY_PATTERN = re.compile(r"(?:[\s{}]|\\(?:relax|ignorespaces|unskip|@bsphack|@esphack)(?![A-Za-z]))*+")


class ScopeEvent(NamedTuple):
    """A definition or the boundary of a scope, at a file offset."""

    offset: int
    segment: Segment


class PreprocessedTex(NamedTuple):
    text: Excerpt
    """The text that TeX typesets."""
    events: list[ScopeEvent]
    comments: list[Segment]


class _OpenGroup(NamedTuple):
    closer: str
    definition_count: int
    """The length of the list of active definitions when the group opened."""


class TexPreprocessor:
    """The state of TeX, which persists across included files."""

    def __init__(self, context: ExtractionContext) -> None:
        self.context = context
        self.all_definitions = list(context.preamble.definitions)
        self.definitions_by_file: dict[Path, tuple[Definition, ...]] = {}
        """The definitions that were active when each included file was opened."""
        self._active_definitions = list(context.preamble.definitions)
        self._global_indices: set[int] = set()
        self._latest_definitions = {(item.kind, item.name): item for item in self._active_definitions}
        self._groups: list[_OpenGroup] = []
        self._scoped_depths: list[int] = []
        """The depths of the open groups that contain a definition."""
        self._open_files = [context.path.resolve()]
        self._included_file_count = 0

    def preprocess_excerpt(self, excerpt: Excerpt) -> PreprocessedTex:
        text, comments = remove_comments_and_code(excerpt)
        return _FilePass(self, text).process_tokens(comments)

    def get_active_definitions(self) -> tuple[Definition, ...]:
        return tuple(self._active_definitions)

    def get_macro(self, name: str) -> Definition | None:
        return self._latest_definitions.get(("macro", name))

    def expand_constants(self, body: str) -> str:
        """Replace each macro without parameters in `body` by its current body."""

        def expand_macro(command: re.Match[str]) -> str:
            macro = self.get_macro(command[1])
            return f"{macro.body} " if macro and not macro.arity else command[0]

        expanded_body = re.sub(r"\\([A-Za-z@]+|.)", expand_macro, body)
        return expanded_body if len(expanded_body) <= MAX_BODY_LENGTH else UNSUPPORTED_BODY

    def get_conditional_value(self, name: str) -> bool | None:
        r"""Return the value of `\iftrue`, `\iffalse` or a conditional made by `\newif`, or `None`."""
        definition = self._latest_definitions.get(("conditional", name))
        return {"iftrue": True, "iffalse": False}.get("if" + definition.body if definition else name)

    def has_conditional(self, name: str) -> bool:
        return ("conditional", name) in self._latest_definitions

    def is_verbatim_environment(self, name: str) -> bool:
        return ("verbatim", name) in self._latest_definitions

    def add_definition(self, definition: Definition, *, is_global: bool = False) -> list[Segment]:
        is_redundant = definition.command == "providecommand" and self.get_macro(definition.name)
        if is_redundant or (len(self._open_files) > 1 and not self.context.drop_overridden_definitions([definition])):
            return []
        opens_scope = not is_global and self._groups and self._scoped_depths[-1:] != [len(self._groups)]
        if opens_scope:
            self._scoped_depths.append(len(self._groups))
        if is_global:
            self._global_indices.add(len(self._active_definitions))
        self._active_definitions.append(definition)
        self.all_definitions.append(definition)
        self._latest_definitions[definition.kind, definition.name] = definition
        segments = make_macro_segments([definition], "global_macros" if is_global else "macros")
        return [SCOPE_START_SEGMENT, *segments] if opens_scope else segments

    def open_group(self, closer: str) -> None:
        self._groups.append(_OpenGroup(closer, len(self._active_definitions)))

    def close_group(self, closer: str) -> list[Segment]:
        if not self._groups or self._groups[-1].closer != closer:
            return []
        start = self._groups.pop().definition_count
        if self._scoped_depths[-1:] != [len(self._groups) + 1]:
            return []
        self._scoped_depths.pop()
        indices = self._global_indices.intersection(range(start, len(self._active_definitions)))
        self._active_definitions[start:] = [self._active_definitions[index] for index in sorted(indices)]
        self._global_indices = self._global_indices - indices | set(range(start, len(self._active_definitions)))
        self._latest_definitions = {(item.kind, item.name): item for item in self._active_definitions}
        return [SCOPE_END_SEGMENT]

    def include_file(self, name: str, suffixes: tuple[str, ...]) -> list[Segment]:
        """Evaluate the local file `name`, if it exists, and return its definitions and scopes."""
        directories = (self.context.preamble.main_directory or self.context.path.parent, self._open_files[-1].parent)
        candidates = (directory / (name + suffix) for directory in directories for suffix in suffixes)
        path = next((candidate.resolve() for candidate in candidates if os.path.isfile(candidate)), None)
        is_over_limit = len(self._open_files) > MAX_INCLUDE_DEPTH or self._included_file_count >= MAX_INCLUDED_FILES
        is_loaded_package = ".tex" not in suffixes and path in self.definitions_by_file
        if path is None or path in self._open_files or is_over_limit or is_loaded_package:
            return []
        self._included_file_count += 1
        self.definitions_by_file.setdefault(path, self.get_active_definitions())
        self._open_files.append(path)
        result = self.preprocess_excerpt(Source(str(path), read_optional_text(path)).excerpt)
        self._open_files.pop()
        return [event.segment for event in result.events]


class _FilePass:
    """One pass over a file without comments."""

    def __init__(self, state: TexPreprocessor, excerpt: Excerpt) -> None:
        self._state, self._excerpt, self._text = state, excerpt, excerpt.text
        self._parser = DefinitionParser(excerpt.text)
        self._events: list[ScopeEvent] = []
        self._removed_spans: list[tuple[int, int]] = []
        self._open_conditionals: list[bool | None] = []
        self._argument_braces: set[int] = set()
        self._skipped_groups: dict[int, int] = {}
        self._unknown_branches_end = 0
        """The end offset of the latest arguments that are executed under an unknown condition."""
        self._unclosed_environments: set[str] = set()
        self._file_end = len(self._text)

    def process_tokens(self, comments: list[Segment]) -> PreprocessedTex:
        offset = 0
        while token := _TOKEN_PATTERN.search(self._text, offset, self._file_end):
            offset = token.end()
            if token.start() in self._skipped_groups:
                offset = self._skipped_groups[token.start()]
                self._removed_spans.append((token.start(), offset))
            elif token[1] == "begin" and (environment_end := self._find_verbatim_end(token)):
                self._removed_spans.append((token.start(), environment_end))
                offset = environment_end
            elif not token[3]:
                self._evaluate_group_token(token)
            elif (removed_end := self._evaluate_command(token)) is not None:
                self._removed_spans.append((token.start(), removed_end))
                offset = removed_end
        text = self._excerpt.slice(0, self._file_end).mask_spans(self._removed_spans)
        return PreprocessedTex(text, self._events, [item for item in comments if not self._is_comment_removed(item)])

    def _is_comment_removed(self, comment: Segment) -> bool:
        """Return whether `comment` is inside removed text, such as a skipped branch."""
        offsets, offset = self._excerpt.offsets, comment.excerpt.offsets[0]
        index = bisect_left(self._removed_spans, offset, key=lambda span: offsets[span[0]])
        return index > 0 and offset < offsets[self._removed_spans[index - 1][1] - 1]

    def _emit_events(self, index: int, segments: list[Segment]) -> None:
        self._events += (ScopeEvent(self._excerpt.offsets[index], segment) for segment in segments)

    def _find_verbatim_end(self, token: re.Match[str]) -> int | None:
        """Return the end of the environment that `token` begins, if the project declares it as verbatim."""
        name = token[2]
        if not self._state.is_verbatim_environment(name) or name in self._unclosed_environments:
            return None
        closer = re.compile(rf"\\end\s*\{{{re.escape(name)}\}}").search(self._text, token.end(), self._file_end)
        if not closer:
            self._unclosed_environments.add(name)
        return closer.end() if closer else None

    def _evaluate_group_token(self, token: re.Match[str]) -> None:
        if token[2] == "document":
            ends_branch = re.compile(r"\s*\\(?:else|fi)\b").match(self._text, token.end())
            if token[1] == "end" and not (ends_branch and None in self._open_conditionals):
                self._file_end = token.start()
        elif token[1] == "begin":
            self._state.open_group(token[2])
        elif token[1] == "end":
            self._emit_events(token.start(), self._state.close_group(token[2]))
        elif token[0] in "{}" and token.start() not in self._argument_braces:
            if token[0] == "{":
                self._state.open_group("}")
            else:
                self._emit_events(token.start(), self._state.close_group("}"))

    def _evaluate_command(self, token: re.Match[str]) -> int | None:
        """Evaluate the command `token`. Return the end of the text to remove with it, or `None` to keep it."""
        name, state = token[3], self._state
        if name in VERBATIM_DECLARATIONS and (declaration := parse_verbatim_declaration(self._text, token.start())):
            state.add_definition(declaration, is_global=True)
        if name in SYNTAX_BY_DEFINING_COMMAND:
            return self._evaluate_definition(token)
        if name in _SUFFIXES_BY_COMMAND:
            return self._evaluate_inclusion(token)
        if name in ("else", "fi") or self._is_conditional(token):
            return self._evaluate_conditional(token)
        if assignment := parse_flag_assignment(self._text, token, state):
            definition, end = assignment
            is_optional = None in self._open_conditionals or token.start() < self._unknown_branches_end
            self._assign_flag(token, definition, is_certain=not is_optional or is_flag_declaration(name))
            return end
        macro = state.get_macro(name)
        for flag in find_flag_assignments(macro.body, state) if macro else ():
            self._assign_flag(token, flag, is_certain=False)  # The body may have groups and conditions of its own.
        if name in ("begingroup", "bgroup"):
            state.open_group("}")
        elif name in ("endgroup", "egroup"):
            self._emit_events(token.start(), state.close_group("}"))
        elif name == "endinput" and None not in self._open_conditionals:
            self._file_end = self._text.find("\n", token.end()) % (len(self._text) + 1)
        elif macro and macro.arity and _EMPTY_BODY_PATTERN.fullmatch(macro.body):
            return self._parser.skip_arguments(token.end(), macro)
        elif _UNSCOPED_COMMAND_PATTERN.fullmatch(name):
            self._mark_arguments(token)
        return None

    def _assign_flag(self, token: re.Match[str], flag: Definition, *, is_certain: bool) -> None:
        """Set `flag`. Unless `is_certain`, an assignment that changes the value of `flag` makes the value unknown."""
        if not is_certain and self._state.get_conditional_value(flag.name) != (flag.body == "true"):
            flag = flag._replace(body="")
        self._emit_events(token.start(), self._state.add_definition(flag, is_global=self._has_prefix(token, "global")))

    def _mark_arguments(self, token: re.Match[str]) -> None:
        """Record that the braces after `token` open no group, and which branch of a known condition is skipped."""
        overlay = re.compile(r"<[^<>\n]*>").match(self._text, token.end())
        offset, groups = (overlay or token).end(), []
        while (group := self._parser.find_group(offset)) and "\n\n" not in self._text[offset : group[0]]:
            self._argument_braces.update((group[0], group[1] - 1))
            groups.append(group)
            offset = group[1]
        value = None
        if len(groups) >= 3:
            value = evaluate_braced_condition(token[3], self._text[groups[0][0] + 1 : groups[0][1] - 1], self._state)
        if value is not None:
            self._skipped_groups.update([groups[2 if value else 1]])
        elif not token[3].startswith("At"):
            self._unknown_branches_end = max(self._unknown_branches_end, offset)

    def _has_prefix(self, token: re.Match[str], prefix: str) -> bool:
        return self._text[max(0, token.start() - 20) : token.start()].rstrip().endswith("\\" + prefix)

    def _evaluate_definition(self, token: re.Match[str]) -> int | None:
        parse_result = self._parser.parse_definition(token.start())
        if not parse_result:
            return None
        definition, end = parse_result
        if token[3] == "let" and (value := self._state.get_conditional_value(definition.body[1:])) is not None:
            definition = Definition("conditional", definition.name, str(value).lower())
        elif SYNTAX_BY_DEFINING_COMMAND[token[3]] == "let" and (
            original_macro := self._state.get_macro(definition.body[1:])
        ):
            definition = original_macro._replace(name=definition.name, command="newcommand")
        elif token[3] in ("edef", "xdef"):
            definition = definition._replace(body=self._state.expand_constants(definition.body))
        elif is_verbatim_wrapper(definition):
            definition = Definition("verbatim", definition.name)
        is_global = token[3] in ("gdef", "xdef") or self._has_prefix(token, "global")
        self._emit_events(token.start(), self._state.add_definition(definition, is_global=is_global))
        return end

    def _evaluate_inclusion(self, token: re.Match[str]) -> int | None:
        arguments = _FILE_ARGUMENTS_PATTERN.match(self._text, token.end())
        if not arguments:
            return None
        is_import = token[3].endswith("import") and arguments[2] is not None
        names = os.path.join(arguments[1], arguments[2]) if is_import else arguments[1] or arguments[3] or ""
        for name in names.split(","):
            self._emit_events(
                token.start(), self._state.include_file(name.strip().strip('"'), _SUFFIXES_BY_COMMAND[token[3]])
            )
        return arguments.end() if is_import or arguments[2] is None else arguments.end(1) + 1

    def _is_conditional(self, token: re.Match[str]) -> bool:
        r"""Return whether `token` is a conditional that `\fi` ends. A macro with braced branches, such as
        `\ifthenelse`, is not.
        """
        name = token[3] or ""
        if self._state.get_macro(name):
            return False
        if name in PRIMITIVE_CONDITIONALS or self._state.has_conditional(name):
            return True
        if not name.startswith("if") or self._has_prefix(token, "newif"):
            return False
        return not _BRACED_CONDITIONAL_PATTERN.fullmatch(name) and not self._parser.find_group(token.end())

    def _evaluate_conditional(self, token: re.Match[str]) -> int | None:
        """Skip a branch that is known to be false. Both branches of an unknown condition are read."""
        if token[3] == "fi":
            del self._open_conditionals[-1:]
            return token.end()
        if token[3] == "else":
            return self._skip_branch(token.end()) if self._open_conditionals[-1:] == [True] else token.end()
        value, end = evaluate_condition(self._text, token, self._state)
        if value is not None and self._has_prefix(token, "unless"):
            value = not value
        self._open_conditionals.append(value)
        return self._skip_branch(end) if value is False else end

    def _skip_branch(self, offset: int) -> int:
        r"""Return the end of the `\else` or `\fi` that belongs to the innermost open conditional."""
        depth = 0
        for token in _TOKEN_PATTERN.finditer(self._text, offset):
            if depth == 0 and token[3] in ("else", "fi"):
                if token[3] == "fi":
                    self._open_conditionals.pop()
                return token.end()
            depth += self._is_conditional(token) - (token[3] == "fi")
        return len(self._text)
