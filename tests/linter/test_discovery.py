import subprocess

import pytest

from symbayes.cli import main
from symbayes.linter.extraction.discovery import select_documents

FILE_NAMES = (
    "a.md b.py .hidden/c.md _site/d.html notes/e.Rmd notes/draft.md notes/draft-kept.md notes/out/f.md g.rst foo/h.md"
)
PROJECT_FILES = dict.fromkeys(FILE_NAMES.split(), "") | {
    ".gitignore": "foo\\\n!\n[z-a]\nout/\ndraft*",
    "notes/.gitignore": "!*kept.md",
}


def run_git(directory, *arguments):
    subprocess.run(["git", *arguments], cwd=directory, check=True, capture_output=True)


def list_names(path):
    return [file.name for file in select_documents([path]).files]


@pytest.mark.parametrize("is_repository", [True, False])
def test_selection_follows_gitignore(write_project, is_repository):
    root = write_project(PROJECT_FILES)
    if is_repository:
        run_git(root, "init")
    assert list_names(root) == ["a.md", "h.md", "g.rst", "draft-kept.md", "e.Rmd"]
    assert list_names(root / "notes") == ["draft-kept.md", "e.Rmd"]
    assert list_names(root / "notes/draft.md") == ["draft.md"]
    assert list_names(root / "_site") == ["d.html"]


def test_selection_follows_index_and_exclude_file(write_project):
    root = write_project(PROJECT_FILES | {"nested/i é.md": ""})
    run_git(root, "init")
    run_git(root / "nested", "init")
    run_git(root, "add", "--force", "notes/draft.md", "notes/out/f.md", "g.rst")
    (root / "g.rst").unlink()
    write_project({".git/info/exclude": "a.md\nfoo"})
    assert list_names(root) == ["i é.md", "draft-kept.md", "draft.md", "e.Rmd", "f.md"]


def test_selection_includes_tracked_hidden_files(write_project):
    root = write_project(dict.fromkeys((".github/a.md", ".venv/b.md", ".ipynb_checkpoints/c.md", "_site/d.md"), ""))
    run_git(root, "init")
    run_git(root, "add", ".github", ".ipynb_checkpoints", "_site")
    assert list_names(root) == ["a.md"]


@pytest.mark.parametrize("command", ["check", "embed"])
@pytest.mark.parametrize("name", ["empty", "code", "notes/out"])
def test_directory_without_documents_exits_2(write_project, capsys, command, name):
    root = write_project(PROJECT_FILES | {"code/a.py": ""})
    run_git(root, "init")
    (root / "empty").mkdir()
    assert main([command, str(root / "a.md"), str(root / name)]) == 2
    assert f"{name} contains no document" in capsys.readouterr().err
