"""Render the catalogue with real blog engines, math renderers and TeX. `.ci/engines` installs them."""

import os
import re
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest

from symbayes.problems import catalogue
from symbayes.recipes.catalogue_pages import gallery
from symbayes.recipes.embedding import embed
from symbayes.rendering import export
from symbayes.verification import verify

REPOSITORY_ROOT = Path(__file__).parents[2]
MARKUP_LIKE_TEXT = r"<script>alert(1)</script> 5% a&b a_b_c $5 or $6 {{x}} {% y %} --> \(z\) *a* [b](c) é"
MARKUP_LIKE_FORMULAS = [
    r"\hat{a}_{i} \hat{b}_{j} + w^* v^* < f'(x) \mathbb{E}[X] (1 - p)",
    r"P(X \in \{1, 2\}) = 95\%",
    r"\lvert x \rvert = \begin{cases} x & \text{if } x > 0 \\ -x & \text{otherwise} \end{cases}",
    r"\int_0^1 \frac{{x'}^2}{2} \, dx = \det \begin{bmatrix} a & b \\ -c & d \end{bmatrix}",
]
RECIPE_FENCE = "```symbayes\nshow bayes --title 'From a fence'\n```\n"

MATHJAX_HEADER_TEMPLATE = r"""<script>MathJax = {
  tex: {inlineMath: [["$", "$"], ["\\(", "\\)"]], packages: {"[-]": ["noundefined"]}},
  options: {processHtmlClass: "math", menuOptions: {settings: {enrich: false, assistiveMml: false}}},
};
found = () => [...MathJax.startup.document.math].sort((a, b) =>
  a.typesetRoot.compareDocumentPosition(b.typesetRoot) & 4 ? -1 : 1).map(item => item.math);
</script><script src="https://cdn.jsdelivr.net/npm/%s/tex-mml-chtml.js"></script>"""
KATEX_HEADER = r"""<link rel="stylesheet" href="https://cdn.jsdelivr.net/npm/katex/dist/katex.min.css">
<script src="https://cdn.jsdelivr.net/npm/katex/dist/katex.min.js"></script>
<script src="https://cdn.jsdelivr.net/npm/katex/dist/contrib/auto-render.min.js"></script><script>
addEventListener("DOMContentLoaded", () => renderMathInElement(document.body, {throwOnError: true, delimiters: [
  {left: "$$", right: "$$", display: true}, {left: "\\[", right: "\\]", display: true},
  {left: "$", right: "$", display: false}, {left: "\\(", right: "\\)", display: false}]}));
found = () => [...document.querySelectorAll("annotation")].map(item => item.textContent);
</script>"""
HEADER_BY_RENDERER = {
    "mathjax3": MATHJAX_HEADER_TEMPLATE % "mathjax3/es5",
    "mathjax4": MATHJAX_HEADER_TEMPLATE % "mathjax",
    "katex": KATEX_HEADER,
}
ERROR_SELECTOR = "mjx-merror, [data-mjx-error], .katex-error"
SCROLL_CSS = re.search(r"(?s)```css\n(.*?)```", (REPOSITORY_ROOT / "docs/publishing.md").read_text("utf-8"))[1]


def run_command(directory, files, *command):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    paths = os.pathsep.join(map(str, (REPOSITORY_ROOT, directory)))
    environment = {**os.environ, "PYTHONPATH": paths, "LANG": "C.UTF-8"}
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, errors="replace")


def run_jekyll(directory, post):
    return run_command(directory, {"index.md": "---\n---\n" + post}, "jekyll", "build", "--safe"), "_site/index.html"


def run_hugo(directory, post):
    files = {"hugo.toml": "", "content/_index.md": "---\n---\n" + post, "layouts/index.html": "{{ .Content }}"}
    return run_command(directory, files, sys.executable, "-m", "hugo"), "public/index.html"


def run_mkdocs(directory, post):
    plugin = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]["entry-points"][
        "mkdocs.plugins"
    ]
    files = {
        "mkdocs.yml": "site_name: Blog\ntheme: {name: null, custom_dir: theme}\nplugins: [symbayes]\n"
        "markdown_extensions: [{pymdownx.arithmatex: {generic: true}}]",
        "theme/main.html": "{{ page.content }}",
        "docs/index.md": post,
        # So that the plug-in is found in a clone that is not installed.
        "clone-1.dist-info/METADATA": "Name: clone\nVersion: 1",
        "clone-1.dist-info/entry_points.txt": f"[mkdocs.plugins]\nsymbayes = {plugin['symbayes']}",
    }
    return run_command(directory, files, sys.executable, "-m", "mkdocs", "build", "--strict"), "site/index.html"


def run_sphinx(directory, post):
    files = {
        "conf.py": "extensions = ['myst_parser', 'symbayes.plugins.sphinx']\nmyst_enable_extensions = ['dollarmath']",
        "index.md": "# Blog\n\n" + post,
    }
    return run_command(directory, files, sys.executable, "-m", "sphinx", "-W", ".", "_build"), "_build/index.html"


def run_pandoc(directory, post):
    import pypandoc

    script = directory / "filter"
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m symbayes.plugins.pandoc\n')
    script.chmod(0o755)
    command = (pypandoc.get_pandoc_path(), "--mathjax", "--filter", script, "index.md", "-o", "index.html")
    return run_command(directory, {"index.md": post}, *command), "index.html"


PLUGIN_RUNNERS = [run_mkdocs, run_sphinx, run_pandoc]
ENGINE_DEPENDENCIES = {
    run_jekyll: {"program": "jekyll"},
    run_hugo: {"module": "hugo"},
    run_mkdocs: {"module": "pymdownx"},
    run_sphinx: {"module": "myst_parser"},
    run_pandoc: {"module": "pypandoc"},
}


@pytest.fixture(scope="module")
def extra_exportables(build_derivation):
    """The objects that are exported in addition to the catalogue."""
    markup_derivation = build_derivation("x", ("1 x", MARKUP_LIKE_TEXT), title=MARKUP_LIKE_TEXT)
    return [
        markup_derivation,
        *MARKUP_LIKE_FORMULAS,
        verify(r"\mathbb{E}[XY] = \mathbb{E}[X] \mathbb{E}[Y]"),
        verify("P(A) + P(A^c) = 1"),
    ]


@pytest.fixture(scope="module")
def post(tmp_path_factory, extra_exportables):
    path = tmp_path_factory.mktemp("post") / "post.md"
    recipes = [f"show {name} --highlight" for name in catalogue()]
    recipes.append("show bayes-partition normal-equations --reasons column --numbered --detail full")
    path.write_text("".join(f"<!-- symbayes: {recipe} -->\n<!-- /symbayes -->\n\n" for recipe in recipes))
    embed(path)
    extra_sections = (export(extra_exportables, "markdown", reasons=reasons) for reasons in ("prose", "column"))
    return "\n".join((path.read_text("utf-8"), *extra_sections, "정규화\n"))


@pytest.fixture(scope="module", params=ENGINE_DEPENDENCIES, ids=lambda engine: engine.__name__)
def built_site(request, tmp_path_factory, require_dependency):
    """The site directory, the HTML of the post, and the expected TeX formulas."""
    engine, directory = request.param, tmp_path_factory.mktemp("site")
    require_dependency(**ENGINE_DEPENDENCIES[engine])
    post = request.getfixturevalue("post")
    supports_fences = export(catalogue()["bayes"].derive(), "markdown") if engine in PLUGIN_RUNNERS else ""
    result, page = engine(directory, f"{post}\n{RECIPE_FENCE if supports_fences else ''}")
    assert result.returncode == 0, result.stdout + result.stderr
    content = (directory / page).read_text("utf-8")
    if engine is run_sphinx:
        content = content[content.index("<section") : content.index("</section>")]
    formulas = re.findall(r"(?s)`.*?`|\$\$(.*?)\$\$|\$(.*?)\$", post + supports_fences)
    return directory, content, [display or inline for display, inline in formulas if display or inline]


def tokenize_tex(tex):
    """Split `tex` into tokens. Row breaks are normalized, because plug-ins that emit a syntax tree do
    not escape them.
    """
    return re.findall(r"\\[a-zA-Z]+|\\.|\S", tex.replace("\\\\", r"\cr "))


@pytest.mark.parametrize("renderer", HEADER_BY_RENDERER)
def test_engine_passes_tex_unchanged_to_renderer(built_site, renderer, open_page):
    directory, content, expected = built_site
    head = f'<!DOCTYPE html><meta charset="utf-8"><style>body {{ margin: 16px }} {SCROLL_CSS}</style>'
    (directory / "shown.html").write_text(f"{head}{HEADER_BY_RENDERER[renderer]}<body>{content}", encoding="utf-8")
    page = open_page(directory / "shown.html")
    assert list(map(tokenize_tex, page.evaluate("found()"))) == list(map(tokenize_tex, expected))
    assert page.locator(ERROR_SELECTOR).count() == 0
    assert not page.errors
    page_text = " ".join(page.inner_text("body").split())
    assert "정규화" in page_text
    assert page_text.replace("–>", "-->").count(MARKUP_LIKE_TEXT) == 3
    assert page.evaluate("document.documentElement.scrollWidth") == 375


@pytest.mark.parametrize("engine", PLUGIN_RUNNERS)
def test_plugin_fails_build_on_invalid_recipe(engine, tmp_path, require_dependency):
    require_dependency(**ENGINE_DEPENDENCIES[engine])
    result, _ = engine(tmp_path, "```symbayes\nshow bayse\n```\n")
    assert result.returncode != 0
    assert "bayse" in result.stdout + result.stderr


@pytest.mark.parametrize("engine", PLUGIN_RUNNERS)
def test_plugin_keeps_quoted_fence(engine, tmp_path, require_dependency):
    require_dependency(**ENGINE_DEPENDENCIES[engine])
    result, page = engine(tmp_path, "````text\n```symbayes\nshow bayse\n```\n````\n")
    assert result.returncode == 0
    assert "show bayse" in (tmp_path / page).read_text("utf-8")


@pytest.mark.parametrize("engine", [run_mkdocs, run_pandoc])
def test_plugin_accepts_fence_spellings(engine, tmp_path, require_dependency):
    require_dependency(**ENGINE_DEPENDENCIES[engine])
    infos = ["{ .symbayes }", "{symbayes}", 'symbayes title="First title"', '{#a .symbayes title="Second title"}']
    post = "".join(f"```{info}\ntypeset 'x_{index}'\n```\n\n" for index, info in enumerate(infos))
    result, page = engine(
        tmp_path, post + "- ```symbayes\n  typeset 'x_4'\n  ````\n\n> ~~~symbayes\n> typeset 'x_5'\n> ~~~\n"
    )
    assert result.returncode == 0, result.stderr
    content = (tmp_path / page).read_text("utf-8")
    assert re.findall(r"\\\[\s*x_(\d)", content) == list("012345")
    assert re.findall(r"typeset|\w+(?=\stitle)", content) == ["First", "Second"]


@pytest.mark.parametrize("engine", [run_mkdocs, run_pandoc])
def test_plugin_runs_nothing_in_comments_or_code(engine, tmp_path, require_dependency):
    require_dependency(**ENGINE_DEPENDENCIES[engine])
    fence = "```symbayes\nshow bayse\n```"
    wrappers = [
        "<!--\n\n{}\n\n-->",
        "Text <!--\n\n{}\n\n-->",
        "<pre>\n\n{}\n\n</pre>",
        "<code>\n\n{}\n\n</code>",
        "~~~\n{}\n~~~",
    ]
    samples = [textwrap.indent(fence, "    "), "`symbayes show bayse`", fence.replace("symbayes", "{.text .symbayes}")]
    result, _ = engine(tmp_path, "\n\nText\n\n".join([*(wrapper.format(fence) for wrapper in wrappers), *samples]))
    assert result.returncode == 0, result.stderr


def test_html_rows_fit_phone_width(open_page, derivations, tmp_path):
    content = export(derivations, "html", fragment=True)
    (tmp_path / "page.html").write_text(
        f'<!DOCTYPE html><meta charset="utf-8">{KATEX_HEADER}<body style="margin:16px">{content}', "utf-8"
    )
    fits = open_page(tmp_path / "page.html").evaluate(
        "[...document.querySelectorAll('.symbayes > div')].map(row => row.scrollWidth <= row.clientWidth + 2)"
    )
    assert sum(fits) >= 0.98 * len(fits) > 0


@pytest.mark.parametrize("offline", [False, True])
def test_html_page_renders_and_copies_latex(offline, extra_exportables, tmp_path, open_page, require_dependency):
    if offline:
        require_dependency(module="mathra")
    entry_derivations = [catalogue()[name].derive() for name in ("bayes-partition", "normal-equations-index")]
    (tmp_path / "page.html").write_text(
        export(entry_derivations + extra_exportables, "html", offline=offline), encoding="utf-8"
    )
    page = open_page(tmp_path / "page.html", color_scheme="dark", permissions=["clipboard-read", "clipboard-write"])
    assert (page.requested == ["https://site.test/page.html"]) == offline
    assert page.locator(".math:not(:has(mjx-container, svg))").count() == page.locator(ERROR_SELECTOR).count() == 0
    assert page.locator(".math:not([aria-label], :has([aria-labelledby]))").count() == 0
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(22, 24, 28)"
    assert MARKUP_LIKE_TEXT in page.locator("h1").all_inner_texts()

    collapsed_math = page.locator("details .math").first
    assert not collapsed_math.is_visible()
    page.locator("summary").first.click()
    assert collapsed_math.is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    page.locator("button").first.click()
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()").startswith(r"P(B_j \mid A) = ")
    assert not page.errors


def test_gallery_links_every_entry(tmp_path):
    index = gallery(tmp_path / "site").read_text("utf-8")
    assert re.findall(r'href="(.*?)\.html"', index) == list(catalogue())
    assert all("Copy LaTeX" in (tmp_path / "site" / f"{name}.html").read_text("utf-8") for name in catalogue())


def test_svg_renders_every_entry(derivations, require_dependency):
    require_dependency(module="mathra")
    for reasons in ("prose", "column"):
        assert export(derivations, "svg", reasons=reasons, highlight=True).count("<title") > len(derivations)


@pytest.mark.parametrize(("format", "reasons"), [("tex", "column"), ("tex", "prose"), ("beamer", "column")])
def test_latex_output_compiles_with_pdflatex(format, reasons, extra_exportables, tmp_path, require_dependency, request):
    require_dependency(program="pdflatex")
    require_dependency(program="pdftotext")
    derivations = request.getfixturevalue("derivations")
    source = export(
        derivations + extra_exportables, format, reasons=reasons, highlight=True, numbered=reasons == "prose"
    )
    result = run_command(tmp_path, {"a.tex": source}, "pdflatex", "-halt-on-error", "-no-shell-escape", "a.tex")
    assert result.returncode == 0, result.stdout[-2000:]
    assert not [excess for excess in re.findall(r"Overfull \\.box \(([\d.]+)pt", result.stdout) if float(excess) > 20]
    assert "Missing character" not in (tmp_path / "a.log").read_text(errors="replace")
    assert "<script>alert(1)</script>" in run_command(tmp_path, {}, "pdftotext", "a.pdf", "-").stdout
