"""Select the documents in a directory, as git does."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
lazy import subprocess

lazy from pathspec import GitIgnoreSpec

from symbayes.expr import SymbayesError
from symbayes.linter.extraction.formats import FORMAT_BY_SUFFIX
from symbayes.linter.extraction.source import read_optional_text

_GENERATED_DIRECTORIES = (
    "node_modules",
    "_site",
    "_build",
    "_book",
    "__pycache__",
    "site-packages",
    ".ipynb_checkpoints",
    ".jekyll-cache",
    ".quarto",
)


class DocumentSelection(NamedTuple):
    files: list[Path]
    errors: dict[Path, str]
    """A message for each named directory that yields no document."""


def select_documents(
    paths: Iterable[str | os.PathLike[str]], suffixes: Collection[str] = FORMAT_BY_SUFFIX
) -> DocumentSelection:
    """Return each named file, and the files with one of `suffixes` in each named directory."""
    files: list[Path] = []
    errors: dict[Path, str] = {}
    for path in map(Path, paths):
        if not os.path.isdir(path):
            files.append(path)
            continue
        try:
            documents = sorted(file for file in _list_files(path) if file.suffix.lower() in suffixes)
        except OSError as error:
            raise SymbayesError(f"cannot read {error.filename}: {error.strerror}") from error
        files += documents
        if not documents:
            errors[path] = (
                f"{path} contains no document: no file ends in {', '.join(suffixes)}, "
                "apart from generated, git-ignored and untracked hidden ones"
            )
    return DocumentSelection(list(dict.fromkeys(files)), errors)


def find_repository_root(path: Path) -> Path | None:
    """Return the nearest directory that is or contains `path` and has a `.git` entry, or `None`."""
    path = Path(os.path.abspath(path))
    return next((directory for directory in (path, *path.parents) if os.path.exists(directory / ".git")), None)


def _is_skipped_name(name: str, *, is_tracked: bool = False) -> bool:
    return (name.startswith(".") and not is_tracked) or name in _GENERATED_DIRECTORIES


def _list_files(directory: Path) -> Iterator[Path]:
    root = find_repository_root(directory)
    entries = _run_git_ls_files(directory) if root else None
    if entries is None:
        absolute_directory = Path(os.path.abspath(directory))
        ancestors = [
            ancestor for ancestor in reversed(absolute_directory.parents) if root and ancestor.is_relative_to(root)
        ]
        yield from _walk_directory(directory, [(ancestor, _load_gitignore(ancestor)) for ancestor in ancestors])
        return
    for name, is_tracked in entries:
        path = directory / name
        if name != "./" and not any(_is_skipped_name(part, is_tracked=is_tracked) for part in Path(name).parts):
            if path.is_file():
                yield path
            elif not path.is_symlink() and os.path.exists(path / ".git"):  # A submodule or nested repository.
                yield from _list_files(path)


def _run_git_ls_files(directory: Path) -> list[tuple[str, bool]] | None:
    """Return each tracked or unignored path in `directory`, and whether it is tracked.

    Return `None` if git is missing or rejects the repository.
    """
    # A repository's `core.fsmonitor` is a command, and a hook's variables would select the hook's repository.
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-zt", "--cached", "--others", "--exclude-standard"]
    environment = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    try:
        result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, check=True)
    except OSError, subprocess.CalledProcessError:
        return None
    return [(os.fsdecode(entry[2:]), not entry.startswith(b"?")) for entry in result.stdout.split(b"\0") if entry]


def _load_gitignore(directory: Path) -> GitIgnoreSpec:
    patterns: list[Any] = []
    for line in read_optional_text(directory / ".gitignore").split("\n"):
        with suppress(ValueError, re.error):  # In git, an invalid pattern matches nothing.
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return GitIgnoreSpec(patterns)


def _walk_directory(directory: Path, outer_rules: list[tuple[Path, GitIgnoreSpec]]) -> Iterator[Path]:
    """Yield the files that no `.gitignore` excludes, for a tree that git cannot list, such as an unpacked archive."""
    absolute_directory = Path(os.path.abspath(directory))
    rules = [*outer_rules, (absolute_directory, _load_gitignore(directory))]
    for path in directory.iterdir():
        suffix = "/" if path.is_dir() else ""
        results = (
            spec.check_file((absolute_directory / path.name).relative_to(base).as_posix() + suffix).include
            for base, spec in reversed(rules)
        )
        if _is_skipped_name(path.name) or next((result for result in results if result is not None), False):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _walk_directory(path, rules)
