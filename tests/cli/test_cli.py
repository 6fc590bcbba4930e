import errno
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from symbayes.cli import console, main
from symbayes.problems import get_entry
from symbayes.recipes import Recipe

SUBPROCESS_ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
SYMBAYES_COMMAND = [sys.executable, "-m", "symbayes"]
PARTITION_ASSUMPTION = r"B_1, \dots, B_N \text{ partition } S"


@pytest.mark.parametrize(
    ("argv", "exit_code", "expected_output"),
    [
        (["verify", "(a + b)^2 = a^2 + 2ab + b^2"], 0, "Proved"),
        (["verify", "(a + b)^2 = a^2 + b^2"], 1, "Counterexample"),
        (["verify", r"\sqrt{x^2} = x", "--given", "x > 0"], 0, "Given x > 0"),
        (["verify", "x = 1", "--given", "x > 0", "--given", "x < 0"], 3, "Unknown"),
        (["verify", "-x=0-x"], 0, "Proved"),
        (["typeset", r"\lambda^2"], 0, "λ²"),
        (["derive", r"P(B \mid A)", "--in-terms-of", r"P(A \mid B)", "P(A)", "P(B)"], 0, "P(A | B) P(B) / P(A)"),
        (["derive", "P(A)", "--to", r"\sum_{k=1}^N P(A \cap B_k)", "--given", PARTITION_ASSUMPTION], 0, "P(A ∩ Bₖ)"),
        (["derive", "(x - a)^2 + x^2", "--minimize", "x"], 0, "a/2"),
        (["show"], 0, "bayes-partition"),
        (["show", "bayes", "total-probability", "--format", "latex"], 0, r"\sum_{k=1}^N"),
        (["show", "bayes"], 0, "hypothesis"),
        (["--version"], 0, "symbayes 0."),
    ],
)
def test_main_prints_result_to_stdout(capsys, argv, exit_code, expected_output):
    assert main(argv) == exit_code
    out, err = capsys.readouterr()
    assert expected_output in out
    assert not err


@pytest.mark.parametrize(
    ("argv", "exit_code", "expected_message"),
    [
        ([], 2, "usage"),
        (["prove", "x"], 2, "invalid choice"),
        (["verify"], 2, "symbayes verify --help"),
        (["verify", r"\frac{1}{"], 2, "at character 9"),
        (["verify", "x"], 2, "nothing to verify"),
        (["typeset", "x", "--width", "2"], 2, "from 8 to"),
        (["typeset", "x", "-o", "no/such/folder.md"], 2, "cannot write"),
        (["show", "bayse"], 2, "bayes"),
        (["show", "--format", "html"], 2, "gallery"),
        (["derive", "(a + b)^2", "--to", "a^2 + b^2"], 1, "Counterexample"),
        (["derive", r"P(A \cap B)", "--in-terms-of", "P(A)", "P(B)"], 3, "P(A ∩ B)"),
        (["verify", "x", "=", "x"], 2, "needs quotes"),
        (["verify", "--given", "x > 0", "x = x"], 2, "before the options"),
        (["derive", "x^2", "--wrt", "x"], 2, "symbayes derive --help"),
        (["typeset", "x", "-o", "slide.pdf"], 2, "no format has the suffix .pdf"),
        (["typeset", "\\text{\udcff}"], 2, "not UTF-8"),
        (["embed", "missing.md"], 2, "cannot read"),
    ],
)
def test_main_prints_error_to_stderr(capsys, argv, exit_code, expected_message):
    assert main(argv) == exit_code
    out, err = capsys.readouterr()
    assert expected_message in err
    assert "Traceback" not in err
    assert not out


def test_main_prints_json(capsys):
    main(["verify", r"x = \lvert x \rvert = x^2", "--format", "json"])
    verdict = json.loads(capsys.readouterr().out)
    assert (verdict["status"], verdict["wrong_link"]) == ("refuted", 1)
    assert verdict["counterexample"]["values"]["x"].startswith("-")
    main(["show", "--format", "json"])
    assert "bayes" in [entry["name"] for entry in json.loads(capsys.readouterr().out)]


def test_output_suffix_selects_format(tmp_path):
    assert main(["typeset", "x^2", "-o", str(tmp_path / "a.tex")]) == 0
    assert (tmp_path / "a.tex").read_text().startswith(r"\documentclass")
    assert main(["typeset", "x^2", "-o", str(tmp_path / "a.tex"), "--format", "latex"]) == 0
    assert (tmp_path / "a.tex").read_text() == "\\[\nx^2\n\\]\n"


def test_output_keeps_old_file_when_write_fails(tmp_path, monkeypatch):
    def raise_disk_full_error(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "a.md").write_text("Old.")
    monkeypatch.setattr(os, "fsync", raise_disk_full_error)
    assert main(["typeset", "x^2", "-o", str(path)]) == 2
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "Old.")]


@pytest.mark.skipif(os.name == "nt", reason="needs named pipes")
def test_output_writes_to_named_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    assert main(["typeset", "x", "-o", str(path)]) == 0
    assert os.read(reader, 100) == b"x\n"
    os.close(reader)


def test_gallery_replaces_only_its_own_pages(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("symbayes.recipes.catalogue_pages.catalogue", lambda: {"bayes": get_entry("bayes")})
    (index := tmp_path / "index.html").write_text("My page.")
    assert main(["gallery", str(tmp_path)]) == 2
    assert "--force" in capsys.readouterr().err
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(index, "My page.")]
    assert main(["gallery", str(tmp_path), "--force"]) == 0
    assert main(["gallery", str(tmp_path), "--numbered"]) == 0
    index.write_text(index.read_text("utf-8").replace("<h1>", "<h1>My "), "utf-8")
    assert main(["gallery", str(tmp_path)]) == 2


def test_typeset_rejects_file_as_formula(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("post.md").write_text("Mine.")
    Path("x").touch()
    assert main(["typeset", "post.md", "-o", "post.md"]) == 2
    assert "symbayes check" in capsys.readouterr().err
    assert Path("post.md").read_text() == "Mine."
    assert main(["typeset", "x"]) == 0


def test_pandoc_filter_prints_usage_for_non_json_input():
    command = [sys.executable, "-m", "symbayes.plugins.pandoc"]
    result = subprocess.run(command, input="# A post", env=SUBPROCESS_ENVIRONMENT, capture_output=True, text=True)
    assert result.returncode == 2
    assert "pandoc --filter" in result.stderr


def test_embed_accepts_directories_and_continues_after_error(tmp_path, capsys):
    (tmp_path / "posts").mkdir()
    good = tmp_path / "posts" / "good.md"
    good.write_text("<!-- symbayes: typeset x -->\n<!-- /symbayes -->\n")
    (tmp_path / "notes.txt").write_text("<!-- symbayes: typeset x -->\n")
    assert main(["embed", "--check", str(tmp_path)]) == 1
    assert "good.md:1: stale" in capsys.readouterr().out
    (tmp_path / "bad.md").write_text("<!-- symbayes: typeset x -->\n")
    assert main(["embed", str(tmp_path)]) == 2
    assert "bad.md:1" in capsys.readouterr().err
    assert main(["embed", "--check", str(good)]) == 0


def test_main_exits_2_on_internal_error(monkeypatch):
    monkeypatch.setattr(Recipe, "compute_result", lambda _: 1 / 0)
    assert main(["verify", "x = x"]) == 2


def test_help_imports_no_slow_modules():
    command = [sys.executable, "-X", "importtime", *SYMBAYES_COMMAND[1:], "--help"]
    result = subprocess.run(command, env=SUBPROCESS_ENVIRONMENT, capture_output=True, text=True, check=True)
    assert "derive" in result.stdout
    slow_modules = ("flint", "sympy", "numpy", "rich", "symbayes.parsing", "symbayes.linter")
    assert not [name for name in slow_modules if name in result.stderr]


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_output_is_utf_8_in_any_locale(encoding):
    environment = {**SUBPROCESS_ENVIRONMENT, "PYTHONIOENCODING": encoding}
    assert subprocess.check_output([*SYMBAYES_COMMAND, "typeset", r"\lambda"], env=environment).decode().strip() == "λ"


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX pipes and signals")
@pytest.mark.parametrize("argv", [["typeset", "x"], ["--help"]])
def test_main_exits_silently_on_broken_pipe(argv):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(
        [*SYMBAYES_COMMAND, *argv], env=SUBPROCESS_ENVIRONMENT, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert result.returncode in (0, 141)
    assert not result.stderr


class FailingStream(io.StringIO):
    def write(self, text):
        raise OSError(errno.EINVAL, "Invalid argument")


class TerminalStream(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("is_windows", "exit_code"), [(True, 141), (False, 2)])
def test_main_treats_einval_as_broken_pipe_on_windows(monkeypatch, is_windows, exit_code):
    monkeypatch.setattr(console, "IS_WINDOWS", is_windows)
    monkeypatch.setattr(sys, "stdout", FailingStream())
    assert main(["typeset", "x"]) == exit_code


@pytest.mark.parametrize(("is_windows", "exit_code"), [(True, 0), (False, 2)])
@pytest.mark.parametrize("command", ["check", "embed"])
def test_main_expands_globs_only_on_windows(tmp_path, monkeypatch, command, is_windows, exit_code):
    monkeypatch.setattr(console, "IS_WINDOWS", is_windows)
    (tmp_path / "a[1].md").write_text("$x = x$")
    assert main([command, str(tmp_path / "*.md")]) == exit_code
    assert main([command, str(tmp_path / "a[1].md")]) == 0
    assert main([command, str(tmp_path / "*.tex")]) == 2


@pytest.mark.parametrize(
    ("is_windows", "environment", "expected"),
    [
        (False, {}, True),
        (False, {"NO_COLOR": "1"}, False),
        (False, {"TERM": "dumb"}, False),
        (True, {}, False),
        (True, {"WT_SESSION": "1"}, True),
    ],
)
def test_supports_color_follows_platform_and_environment(monkeypatch, is_windows, environment, expected):
    monkeypatch.setattr(console, "IS_WINDOWS", is_windows)
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(sys, "stdout", TerminalStream())
    assert console.supports_color() == expected


@pytest.mark.parametrize(("stream", "is_shown"), [(TerminalStream, True), (io.StringIO, False)])
def test_progress_bar_is_drawn_and_erased_on_terminal(tmp_path, monkeypatch, stream, is_shown):
    for name in "ab":
        (tmp_path / f"{name}.md").write_text("$x = x$")
    monkeypatch.setattr(sys, "stderr", errors := stream())
    assert main(["check", "-j1", str(tmp_path)]) == 0
    assert ("1/2 files" in errors.getvalue()) == is_shown
    assert not errors.getvalue().rstrip("\r").rpartition("\r")[2].strip()


def test_main_exits_130_on_sigint(monkeypatch, capsys):
    monkeypatch.setattr(Recipe, "compute_result", lambda _: signal.default_int_handler(signal.SIGINT, None))
    assert main(["verify", "x = x"]) == 130
    assert capsys.readouterr() == ("", "")
