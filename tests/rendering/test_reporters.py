import io
import json
import re
from pathlib import PureWindowsPath

import pytest

from symbayes.cli import main
from symbayes.linter import check_bytes
from symbayes.rendering.reporters import render_report

SAMPLE_POST = "Let $c = 2ab$.\n\n그래서 $(a + b)^2 = a^2 - c + b^2$, and $\\frobnicate = 1$.\n"


@pytest.fixture
def run_check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_check(*argv, post=SAMPLE_POST, name="post.md"):
        (tmp_path / name).write_text(post, encoding="utf-8")
        return main(["check", *argv]), capsys.readouterr().out

    return run_check


def test_text_report_shows_source_counterexample_and_fix(run_check):
    status, text = run_check("post.md")
    lines = text.splitlines()
    assert status == 1
    assert lines[:2] == ["error[SB101]: this equality is false", " --> post.md:3:16"]
    assert lines[4].index("^") == lines[3].index("=") + 3  # Each Korean syllable fills two cells.
    assert "note: counterexample: " in text
    assert "note: read as (a + b)² = a² − c + b²" in lines
    assert "note: this relies on line 1" in lines
    assert "help: it holds as (a + b)² = a² + c + b²" in lines
    assert [line.strip() for line in lines[-5:-2]] == [
        "- (a + b)^2 = a^2 - c + b^2",
        "+ (a + b)^2 = a^2 + c + b^2",
        "^",
    ]
    assert lines[-3].index("^") == lines[-4].index("+ c")
    assert lines[-1] == (
        "3 relations in 1 file: 0 proved, 0 tested, 1 given, 0 unknown, 1 unread, 0 conditional, 1 refuted."
    )


def test_verbose_report_explains_unchecked_relation(run_check):
    assert "frobnicate is not understood" not in run_check("post.md")[1]
    assert "frobnicate is not understood" in run_check("post.md", "--verbose")[1]


def test_text_report_groups_duplicate_warnings_and_exits_0(run_check):
    status, text = run_check("post.md", post="$$ \\sqrt{4 a^2} = 2 a $$\n# Again\n$$ \\sqrt{9 a^2} = 3 a $$")
    assert status == 0
    assert text.count("warning[SB201]") == 1
    assert "the same assumption is needed at 3:17" in text


def test_text_report_truncates_long_line(run_check):
    padding = " + ".join(f"x_{{{n}}}" for n in range(30))
    lines = run_check("post.md", post=f"$$ {padding} + (a + b)^2 = {padding} + a^2 - 2ab + b^2 $$")[1].splitlines()
    assert lines[3].count("…") == 2
    assert lines[3][lines[4].index("^")] == "="
    assert lines[-4].startswith("      + …")
    assert lines[-4][lines[-3].index("^") :] == "+ 2 a b + b^2"


@pytest.mark.parametrize(("count", "options", "lines"), [(3, [], 3), (4, [], 1), (4, ["-v"], 4)])
def test_text_report_summarizes_repeated_notes(run_check, tmp_path, count, options, lines):
    for number in range(count):
        (tmp_path / f"{number}.md").write_text("Only words.")
    assert run_check(".", "-j1", *options)[1].count("no LaTeX") == lines


def test_github_report_uses_forward_slashes_on_windows(run_check, monkeypatch):
    monkeypatch.setattr("symbayes.rendering.reporters.github_reporter.PurePath", PureWindowsPath)
    assert "file=posts/a.md," in render_report(check_bytes(r"posts\a.md", SAMPLE_POST.encode()), "github")


def test_json_report_lists_every_relation(run_check):
    results = json.loads(run_check("post.md", "--format", "json")[1])["links"]
    assert [(result["line"], result["display"], result["status"]) for result in results] == [
        (1, False, "given"),
        (3, False, "refuted"),
        (3, False, "unread"),
    ]
    assert results[1]["counterexample"]["left"] != results[1]["counterexample"]["right"]


def test_github_report_escapes_path_and_message(run_check):
    annotation, _ = run_check("a,b%.md", "--format", "github", name="a,b%.md")[1].splitlines()
    assert annotation.startswith("::error file=a%2Cb%25.md,line=3,col=16,endColumn=17,title=symbayes SB101::")


def test_github_paths_are_relative_to_repository(tmp_path, monkeypatch, capsys):
    (tmp_path / ".git").mkdir()
    (tmp_path / "posts").mkdir()
    (tmp_path / "posts/a.md").write_text(SAMPLE_POST, encoding="utf-8")
    monkeypatch.chdir(tmp_path / "posts")
    for path in ("a.md", "../posts", str(tmp_path)):
        assert main(["check", "--format", "github", path]) == 1
        assert capsys.readouterr().out.startswith("::error file=posts/a.md,")


@pytest.mark.parametrize("count", [10, 12])
def test_github_report_counts_annotations_over_limit(run_check, count):
    post = "".join(f"# {n}\n\n$(a + {n})^2 = a^2 - {2 * n}a + {n * n}$\n\n" for n in range(2, count + 2))
    output = run_check("post.md", "--format", "github", post=post)[1]
    assert output.count("::error") == count
    assert output.count("::post.md:") == count - 10
    assert output.endswith("This log has 2 more errors.\n") == (count == 12)


def test_html_report_is_self_contained_and_escaped(run_check):
    pytest.importorskip("mathra")
    page = run_check("post.md", "--format", "html", post=SAMPLE_POST + r"$\nope <img src=x> = 1$")[1]
    assert page.count("<svg") > 2
    assert "refuted" in page
    assert "<del>-</del>" in page
    assert not re.search(r"<(?:img|link)\b|<script[^>]*src=", page)


def test_text_report_removes_control_characters(run_check):
    assert "\x1b" not in run_check("post.md", post="\x1b[2J $(a + b)^2 = a^2 - 2ab + b^2$ and some more words here")[1]


def test_check_reads_stdin_and_exits_2_for_missing_file(run_check, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAMPLE_POST.encode())))
    assert "<stdin>:3:16" in run_check("-")[1]
    assert run_check("missing.md")[0] == 2
