import codecs
import errno
import os
import re
import shutil
from hashlib import sha256
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbayes.cli import main
from symbayes.expr import SymbayesError
from symbayes.recipes import Recipe
from symbayes.recipes.embedding import embed

OPENING_MARKER, CLOSING_MARKER = "<!-- symbayes: typeset 'x^2 + 1' -->", "<!-- /symbayes -->"
GENERATED_TEXT = "\n$$\nx^2 + 1\n$$\n\n"
KOREAN_PROSE = "베이즈 정리는 조건부 확률의 정의에서 바로 나옵니다. 이 글에서는 그 과정을 한 줄씩 따라갑니다."
FRENCH_PROSE = "Voilà un théorème très utile, déjà démontré à l'école, où les élèves préfèrent la clarté."


SAMPLES_DIRECTORY = Path(__file__).parent / "samples"


def append_closing_marker(block_text):
    """Return `block_text` with the closing marker that `embed` writes after it."""
    return f"{block_text}<!-- /symbayes sha256:{sha256(block_text.strip().encode()).hexdigest()[:16]} -->"


def make_post(block_text="", before="Before.", after="After."):
    return (
        f"{before}\n\n{OPENING_MARKER}\n"
        f"{append_closing_marker(block_text) if block_text else CLOSING_MARKER}\n\n{after}"
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a pöst.md"


def test_embed_handles_long_white_space_in_recipe(path):
    path.write_text(make_post(GENERATED_TEXT).replace("typeset", "typeset" + " " * 200_000))
    assert embed(path) == (1, [])


def test_embed_is_idempotent(path):
    path.write_text(make_post("old\ntext\n"))
    assert embed(path) == (1, [3])
    assert path.read_text() == make_post(GENERATED_TEXT)
    file_identity = path.stat().st_mtime_ns, path.stat().st_ino
    assert embed(path) == (1, [])
    assert (path.stat().st_mtime_ns, path.stat().st_ino) == file_identity


def test_embed_check_reports_stale_blocks_without_writing(path):
    text = make_post(GENERATED_TEXT) + "\n" + make_post("$$\nx^2 + 2\n$$\n")
    path.write_text(text)
    assert embed(path, check=True) == (2, [14])
    assert path.read_text() == text


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("byte_order_mark", "encoding", "prose"),
    [
        (b"", "utf-8", KOREAN_PROSE),
        (codecs.BOM_UTF8, "utf-8", KOREAN_PROSE),
        (codecs.BOM_UTF16_LE, "utf-16-le", KOREAN_PROSE),
        (codecs.BOM_UTF16_BE, "utf-16-be", FRENCH_PROSE),
        (b"", "cp1252", FRENCH_PROSE),
        (b"", "cp949", KOREAN_PROSE),
    ],
)
def test_embed_preserves_encoding_and_line_ends(path, byte_order_mark, encoding, prose, line_end):
    def encode_post(block_text):
        return byte_order_mark + make_post(block_text, prose, prose + " \t").replace("\n", line_end).encode(encoding)

    path.write_bytes(encode_post(""))
    embed(path)
    assert path.read_bytes() == encode_post(GENERATED_TEXT)


def test_embed_preserves_mixed_line_separators(path):
    before = "one\r\ntwo\x0cthree\u2028four\rfive"
    path.write_bytes(make_post("", before).encode())
    embed(path)
    assert path.read_bytes() == make_post(GENERATED_TEXT, before).encode()


def test_embed_accepts_marker_after_byte_order_mark(path):
    path.write_text(f"{OPENING_MARKER}\n{CLOSING_MARKER}", encoding="utf-8-sig")
    embed(path)
    assert path.read_bytes() == f"{OPENING_MARKER}\n{append_closing_marker(GENERATED_TEXT)}".encode("utf-8-sig")


@pytest.mark.skipif(os.name == "nt", reason="needs permission bits and links")
def test_embed_preserves_permissions_and_symlinks(path):
    path.write_text(make_post())
    path.chmod(0o640)
    link = path.with_name("link.md")
    link.symlink_to(path)
    embed(link)
    assert link.is_symlink()
    assert path.read_text() == make_post(GENERATED_TEXT)
    assert path.stat().st_mode & 0o777 == 0o640
    assert sorted(path.parent.iterdir()) == sorted([path, link])


def test_embed_preserves_concurrent_edit(path, monkeypatch):
    def edit_post_during_run(_):
        path.write_text(make_post(after="Saved from the editor."))
        return "x"

    path.write_text(make_post())
    monkeypatch.setattr(Recipe, "compute_result", edit_post_during_run)
    with pytest.raises(SymbayesError, match="was changed"):
        embed(path)
    assert path.read_text() == make_post(after="Saved from the editor.")


@pytest.mark.parametrize(
    ("call", "error"),
    [("fsync", OSError(28, "No space left on device")), ("replace", PermissionError(13, "Open in another program"))],
)
def test_failed_write_keeps_file_and_removes_temporary_file(path, monkeypatch, call, error):
    def raise_error(*_):
        raise error

    if call == "replace" and not hasattr(os, "listxattr"):
        pytest.skip("embed writes in place on this platform")
    path.write_text(make_post())
    monkeypatch.setattr(os, call, raise_error)
    with pytest.raises(SymbayesError, match=error.strerror):
        embed(path)
    assert path.read_text() == make_post()
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "text",
    [
        f"```html\n{OPENING_MARKER}\n{CLOSING_MARKER}\n```\n",
        f"~~~\n{OPENING_MARKER}\n~~~\n",
        f"````\n```\n{OPENING_MARKER}\n```\n{CLOSING_MARKER}\n````\n",
        f"Like this:\n\n    {OPENING_MARKER}\n    {CLOSING_MARKER}\n",
        f"Write `{OPENING_MARKER}` and `{CLOSING_MARKER}`.\n",
        f"{{% highlight html %}}\n{OPENING_MARKER}\n{CLOSING_MARKER}\n{{% endhighlight %}}\n",
        f"<pre>\n{OPENING_MARKER}\n{CLOSING_MARKER}\n</pre>\n",
        "<!-- symbayes: ignore -->\n$$1 = 2$$\n<!-- symbayes: given x > 0 -->\n<!-- symbayes: ignore-file -->\n",
        "",
    ],
)
def test_embed_ignores_markers_in_code_and_other_comments(path, text):
    path.write_text(text)
    assert embed(path) == (0, [])
    assert path.read_text() == text


@pytest.mark.parametrize("margin", ["   ", "> "])
def test_embed_keeps_list_and_quote_margins(path, margin):
    path.write_text(f"1. Item\n\n{margin}{OPENING_MARKER}\n{margin}{CLOSING_MARKER}\n")
    embed(path)
    assert path.read_text().splitlines()[3:8] == [(margin + line).rstrip() for line in ("", "$$", "x^2 + 1", "$$", "")]
    assert embed(path) == (1, [])


@pytest.mark.parametrize(
    ("remaining_text", "line", "expected_message"),
    [
        (f"{OPENING_MARKER}\nmy own text\n", 1, "no closing marker"),
        (f"{OPENING_MARKER}\nmy own text\n{OPENING_MARKER}\n{CLOSING_MARKER}\n", 1, "no closing marker"),
        (
            f"{OPENING_MARKER}\n```\n{CLOSING_MARKER}\nmy own text\n{OPENING_MARKER}\n```\n{CLOSING_MARKER}\n",
            1,
            "no closing marker",
        ),
        (
            f"{OPENING_MARKER}\n<!-- /symbayse -->\nmy own text\n{OPENING_MARKER}\n{CLOSING_MARKER}\n",
            1,
            "line 5 looks like a mistyped marker",
        ),
        (f"text\n{CLOSING_MARKER}\n", 2, "no recipe before it"),
        (f"text\n    {OPENING_MARKER}\n    {CLOSING_MARKER}\n", 2, "into code"),
        (f"text {OPENING_MARKER}\n{CLOSING_MARKER}\n", 1, "alone on its line"),
        (f"{OPENING_MARKER}{CLOSING_MARKER}\n", 1, "alone on its line"),
        (f"<!-- symbayes: typeset\n x -->\n{CLOSING_MARKER}\n", 1, "one-line comment"),
        (f"<!-- symbayes: typeset '\\frac{{1}}{{' -->\n{CLOSING_MARKER}\n", 1, "never closed"),
        (f"<!-- symbayes: tpyeset x -->\n{CLOSING_MARKER}\n", 1, "invalid choice"),
        (f"<!-- symbayes: typeset x --format png -->\n{CLOSING_MARKER}\n", 1, "not support the format png"),
        (f"<!-- symbayes: typeset x --output other.md -->\n{CLOSING_MARKER}\n", 1, "unrecognized arguments"),
        (f"<!-- symbayes: embed other.md -->\n{CLOSING_MARKER}\n", 1, "invalid choice"),
    ],
)
def test_embed_reports_error_line_without_writing(path, remaining_text, line, expected_message):
    text = f"{OPENING_MARKER}\n{CLOSING_MARKER}\n\n{remaining_text}"
    path.write_text(text)
    with pytest.raises(SymbayesError, match=f"{re.escape(path.name)}:{line + 3}: .*{expected_message}"):
        embed(path)
    assert path.read_text() == text


def test_embed_rejects_non_ascii_output_in_legacy_encoding(path):
    data = make_post("", FRENCH_PROSE).replace("x^2 + 1", r"5\%").encode("cp1252")
    path.write_bytes(data)
    with pytest.raises(SymbayesError, match="save the file as UTF-8"):
        embed(path)
    assert path.read_bytes() == data


@pytest.mark.parametrize(
    ("name", "markers", "expected"),
    [
        ("notes.tex", "% symbayes: typeset 'a < b'\n% /symbayes\n", "\\[\na < b\n\\]"),
        ("page.html", f"<!-- symbayes: typeset 'a < b' -->\n{CLOSING_MARKER}\n", r"\[a &lt; b\]"),
        ("README.md", f"<!-- symbayes: typeset 'a < b' --format github -->\n{CLOSING_MARKER}\n", "```math\na < b\n```"),
    ],
)
def test_embed_selects_format_by_suffix(tmp_path, name, markers, expected):
    (tmp_path / name).write_text(markers)
    embed(tmp_path / name)
    assert expected in (tmp_path / name).read_text()
    assert embed(tmp_path / name) == (1, [])


def test_recipe_options_override_embed_options(path):
    recipes = ("typeset 'P(A)'", "typeset 'P(B)' --brackets round")
    path.write_text("".join(f"<!-- symbayes: {recipe} -->\n{CLOSING_MARKER}\n" for recipe in recipes))
    embed(path, brackets="square")
    assert re.findall(r"^P.*", path.read_text(), re.MULTILINE) == ["P[A]", "P(B)"]


@pytest.mark.parametrize(
    ("name", "expected_message"), [("missing.md", "cannot read"), ("book.ipynb", "files that end in")]
)
def test_embed_rejects_missing_or_unsupported_file(tmp_path, name, expected_message):
    with pytest.raises(SymbayesError, match=expected_message):
        embed(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("post.md", "<!-- symbayes: verify x=2x -->\n<!-- /symbayes -->\n"),
        ("post.html", "<!-- symbayes: verify x=2x -->\n<!-- /symbayes -->\n"),
        ("post.tex", "% symbayes: verify x=2x\n% /symbayes\n"),
    ],
)
def test_embed_regenerates_counterexample_block(tmp_path, name, text):
    path = tmp_path / name
    path.write_text(text)
    assert embed(path) == (1, [1])
    assert "symbayes: ignore" in path.read_text()
    assert embed(path) == (1, [])


@pytest.mark.parametrize("before", ["$$", r"\[", r"\begin{align}", "`", "<details>", "$$\n"])
def test_embed_finds_markers_after_unclosed_delimiter(path, before):
    path.write_text(f"{before}\n{OPENING_MARKER}\n{CLOSING_MARKER}\n")
    assert embed(path).recipes == 1
    assert path.read_text() == f"{before}\n{OPENING_MARKER}\n{append_closing_marker(GENERATED_TEXT)}\n"
    assert embed(path) == (1, [])


@pytest.mark.parametrize(
    "text",
    [
        f"!!! note\n\n    {OPENING_MARKER}\n    {CLOSING_MARKER}\n",
        f"<div>\n    {OPENING_MARKER}\n    {CLOSING_MARKER}\n</div>",
        f"````{{note}}\n{OPENING_MARKER}\n{CLOSING_MARKER}\n````",
    ],
)
def test_embed_fills_block_in_container(path, text):
    path.write_text(text)
    assert len(embed(path).stale) == 1
    assert embed(path) == (1, [])


@pytest.mark.parametrize(
    ("name", "count"), [("bracket", 1), ("dollars", 1), ("hidden", 1), ("fenced", 0), ("indented", 0)]
)
def test_embed_finds_only_markers_outside_code(path, name, count):
    shutil.copyfile(SAMPLES_DIRECTORY / f"{name}.md", path)
    assert embed(path, force=True).recipes == count
    assert (path.read_bytes() == (SAMPLES_DIRECTORY / f"{name}.md").read_bytes()) == (count == 0)
    assert embed(path) == (count, [])


@pytest.mark.parametrize(
    ("text", "expected_message", "lost_line"),
    [
        (make_post(GENERATED_TEXT).replace("$$\n\n", "$$\nMy note.\n"), "was edited", "My note."),
        (make_post().replace(CLOSING_MARKER, f"My note.\n{CLOSING_MARKER}"), "has no checksum", "My note."),
        (
            make_post(GENERATED_TEXT).replace("/symbayes", "/symbays")
            + "\n"
            + make_post(GENERATED_TEXT).replace("symbayes:", "symbayes"),
            "line 9, which looks like a mistyped marker",
            "After.",
        ),
    ],
)
def test_embed_replaces_edited_block_only_with_force(path, capsys, text, expected_message, lost_line):
    path.write_text(text)
    assert main(["embed", str(path)]) == 2
    assert re.search(rf"(?s)md:3: .*{expected_message}.*\n-{lost_line}\n.*--force", capsys.readouterr().err)
    assert main(["embed", "--check", str(path)]) == 1
    assert path.read_text() == text
    assert main(["embed", "--force", str(path)]) == 0
    assert path.read_text() == make_post(GENERATED_TEXT)


def test_embed_regenerates_block_after_white_space_changes(path):
    path.write_bytes(
        make_post(GENERATED_TEXT).replace("$$\n\n", "$$ \n").replace("1' -->", "2' -->").replace("\n", "\r\n").encode()
    )
    assert embed(path) == (1, [3])
    assert "x^2 + 2\n$$" in path.read_text()


def test_embed_upgrades_post_of_format_version_1(path, capsys):
    """The sample is the output of commit 7d4fc2f."""
    original = (SAMPLES_DIRECTORY / "version-1.md").read_text("utf-8")
    path.write_text(original.replace("'x^2 + 1'", "'x^2 + 3'"), "utf-8")
    with pytest.raises(SymbayesError, match=r"(?s)has no checksum.*\n-x\^2 \+ 1\n\+x\^2 \+ 3"):
        embed(path)
    path.write_text(original, "utf-8")
    assert embed(path, check=True) == (2, [])
    assert main(["embed", str(path)]) == 0
    assert capsys.readouterr().out.count("checksum recorded") == 2
    upgraded = path.read_text("utf-8")
    assert re.subn(r" sha256:\w{16}", "", upgraded) == (original, 2)
    path.write_text(upgraded.replace("'x^2 + 1'", "'x^2 + 3'"), "utf-8")
    assert embed(path) == (2, [5])


PROSE_STRATEGY = st.sampled_from(
    [
        "Text with $5 and $$.  ", "é\x0c\u2028\t", r"\[0, 1) `", "- item\n  > quote", "$$\na = b\n$$",
        "| a |\n|---|\n| $ |",
        f"```\n{OPENING_MARKER}\nsample\n{CLOSING_MARKER}\n```",
        f"# Title\n\n    {OPENING_MARKER}\n    sample\n    {CLOSING_MARKER}", "<!-- comment -->",
    ]
)  # fmt: skip


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(PROSE_STRATEGY, st.sampled_from(["", "> ", "  "])), min_size=1, max_size=3),
    st.sampled_from(["\n", "\r\n"]),
    st.data(),
)
def test_embed_preserves_other_bytes_and_edits(tmp_path_factory, sections, line_end, data):
    def build_post(block):
        lines = f"{OPENING_MARKER.replace('x^2', 'y^2')}\n{block}\n".splitlines()
        parts = ([prose, "", *((margin + line).rstrip() for line in lines), ""] for prose, margin in sections)
        return "\n".join(line for part in parts for line in part).replace("\n", line_end).encode()

    path = tmp_path_factory.mktemp("post") / "post.md"
    path.write_bytes(build_post(CLOSING_MARKER))
    embed(path)
    generated = GENERATED_TEXT.replace("x^2", "y^2")
    assert path.read_bytes() == build_post(append_closing_marker(generated))

    index = data.draw(st.integers(0, len(generated) - 1))
    insertion = data.draw(
        st.sampled_from(["note", "$", "```", "<!--", "%", CLOSING_MARKER, "<!-- /symbays -->", OPENING_MARKER])
    )
    edited = build_post(
        append_closing_marker(generated).replace(generated, generated[:index] + insertion + generated[index:])
    )
    path.write_bytes(edited)
    with pytest.raises(SymbayesError):
        embed(path)
    assert path.read_bytes() == edited


@pytest.mark.skipif(os.name == "nt", reason="needs permission bits and links")
@pytest.mark.parametrize(
    ("protect", "expected_message"),
    [
        (lambda path: path.chmod(0o444), "read-only"),
        (lambda path: os.link(path, path.with_name("b.md")), "2 hard links"),
    ],
)
def test_embed_rejects_file_that_it_cannot_replace(path, protect, expected_message):
    path.write_text(make_post())
    protect(path)
    with pytest.raises(SymbayesError, match=expected_message):
        embed(path, force=True)
    assert path.read_text() == make_post()


@pytest.mark.parametrize("can_copy_attributes", [True, False])
def test_embed_keeps_extended_attributes(path, monkeypatch, can_copy_attributes):
    if not can_copy_attributes:
        monkeypatch.delattr(os, "listxattr", raising=False)
    path.write_text(make_post())
    try:
        os.setxattr(path, "user.tag", b"draft")
    except AttributeError, OSError:
        pytest.skip("needs extended attributes")
    assert embed(path) == (1, [3])
    assert os.getxattr(path, "user.tag") == b"draft"


def test_in_place_write_truncates_file_and_removes_backup(path, monkeypatch):
    path.write_text(make_post())
    embed(path)
    expected = path.read_bytes()
    path.write_text(make_post("long line\n" * 100))
    monkeypatch.delattr(os, "listxattr", raising=False)
    embed(path, force=True)
    assert path.read_bytes() == expected
    assert list(path.parent.iterdir()) == [path]


def inject_fsync_failure(monkeypatch, call_numbers, error):
    """Select the in-place write, whose `fsync` calls are for the backup, the post and the rollback."""
    counter = count(1)

    def sync_file(_descriptor):
        if next(counter) in call_numbers:
            raise error

    monkeypatch.delattr(os, "listxattr", raising=False)
    monkeypatch.setattr(os, "fsync", sync_file)


@pytest.mark.parametrize("call_number", [1, 2])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_failed_in_place_write_is_rolled_back(path, monkeypatch, call_number, error):
    path.write_text(make_post())
    inject_fsync_failure(monkeypatch, {call_number}, error)
    with pytest.raises((SymbayesError, KeyboardInterrupt)):
        embed(path)
    assert path.read_text() == make_post()
    assert list(path.parent.iterdir()) == [path]


def test_failed_rollback_keeps_backup_and_blocks_next_run(path, monkeypatch):
    path.write_text(make_post())
    inject_fsync_failure(monkeypatch, {2, 3}, OSError(errno.EIO, "Input/output error"))
    with pytest.raises(SymbayesError, match=r"previous text is in .*\.symbayes-backup"):
        embed(path)
    with pytest.raises(SymbayesError, match="write was interrupted"):
        embed(path, force=True)
    assert path.with_name(path.name + ".symbayes-backup").read_text() == make_post()


def test_embed_rejects_directory_and_path_list(path):
    for invalid_argument in (path.parent, [path]):
        with pytest.raises(SymbayesError, match="one post"):
            embed(invalid_argument)
