import json

import pytest

from symbayes.expr import SymbayesError
from symbayes.linter import check

POST_WITH_MACROS = r"$$ \half + \twice{\half} = \frac{3}{2} $$"
TEX_DEFINITIONS = r"\newcommand{\half}{\frac{1}{2}} \def\twice#1{2 #1}"
INCORRECT_TEX_DEFINITIONS = r"\newcommand{\half}{5} \def\twice#1{7 #1}"
JS_MACRO_TABLE = r'{half: "\\frac{1}{2}", twice: ["2 #1", 1]}'
MATHJAX_SCRIPT = f"window.MathJax = {{tex: {{macros: {JS_MACRO_TABLE}}}}};"
INCORRECT_MATHJAX_SCRIPT = 'window.MathJax = {tex: {macros: {half: "5", twice: ["7 #1", 1]}}};'
HTML_HEADER, INCORRECT_HTML_HEADER = (
    f"<script>{MATHJAX_SCRIPT}</script>",
    f"<script>{INCORRECT_MATHJAX_SCRIPT}</script>",
)
TOML_TABLE = "half = '\\frac{1}{2}'\ntwice = '2 #1'\n"
MAIN_TEX_TEMPLATE = r"\documentclass{book} %s \begin{document} \include{parts/one} \end{document}"

SITE_CASES = [
    {
        "_layouts/post.html": "<script type='text/x-mathjax-config'>"
        f"MathJax.Hub.Config({{TeX: {{Macros: {JS_MACRO_TABLE}}}}})</script>"
    },
    {
        "_layouts/a.html": "{% include head.html %}",
        "_includes/head.html": "{% include m/a.html %}",
        "_includes/m/a.html": HTML_HEADER,
        "_includes/z.html": INCORRECT_HTML_HEADER,
    },
    {
        "_layouts/a.html": "{% include a.html %}<!-- {% include z.html %} -->",
        "_includes/a.html": HTML_HEADER,
        "_includes/z.html": INCORRECT_HTML_HEADER,
    },
    {
        "_layouts/a.html": (
            f"{HTML_HEADER}<!-- {INCORRECT_HTML_HEADER} -->{{% comment %}}{INCORRECT_HTML_HEADER}{{% endcomment %}}"
        )
    },
    {
        "_layouts/a.html": """<script src="{{ '/assets/js/a.js' | relative_url }}"></script>""",
        "assets/js/a.js": MATHJAX_SCRIPT,
        "assets/js/z.js": INCORRECT_MATHJAX_SCRIPT,
    },
    {"_config.yml": "remote_theme: a/b", "_layouts/a.html": "", "_includes/head/custom.html": HTML_HEADER},
    {
        "_layouts/post.html": "---\nlayout: base\n---\n",
        "_layouts/base.html": HTML_HEADER,
        "_layouts/z.html": INCORRECT_HTML_HEADER,
        "docs/post.md": f"---\nlayout: post\n---\n{POST_WITH_MACROS}",
    },
    {"_includes/a.md": f"$${TEX_DEFINITIONS}$$", "docs/post.md": f"{{% include a.md %}}\n\n{POST_WITH_MACROS}"},
    {"_config.yml": 'tex:\n  macros:\n    "half": "\\\\frac{1}{2}"\n    twice: ["2 #1", 1]\n'},
    {
        "_config.yml": "a: !tag &a [1]\nb: *a\nkatex:\n  macros:\n    bad: {}\n"
        "    \\half: |\n      \\frac{1}{2}\n    # \\half: 5\n    \\twice:\n      - '2 #1'\n      - 1\n"
    },
    {"_config.yml": "latex_macros: '\\def\\half{1/2} \\def\\twice#1{2(#1)}'"},
    {"hugo.toml": f"[params.math]\nenable = 'true'\n[params.katex.macros]\n{TOML_TABLE}"},
    {"config/_default/params.toml": f"[mathjax.macros]\n{TOML_TABLE}"},
    {"book.json": json.dumps({"pluginsConfig": {"katex": {"macros": {r"\half": "1/2", r"\twice": "2(#1)"}}}})},
    {
        "layouts/baseof.html": '{{ partial "a" . }}{{/* partial "z.html" */}}',
        "layouts/partials/a.html": HTML_HEADER,
        "layouts/partials/z.html": INCORRECT_HTML_HEADER,
    },
    {"hugo.toml": "theme = 'a'", "themes/a/layouts/partials/math.html": HTML_HEADER},
    {
        "mkdocs.yml": "a: !!python/name:a.b\nextra_javascript: [js/a.js, 'https://example.org/z.js']",
        "docs/js/a.js": MATHJAX_SCRIPT,
        "docs/js/z.js": INCORRECT_MATHJAX_SCRIPT,
        "js/z.js": INCORRECT_MATHJAX_SCRIPT,
    },
    {"mkdocs.yml": "extra_javascript:\n  - path: a.mjs", "docs/a.mjs": MATHJAX_SCRIPT},
    {"mkdocs.yml": "INHERIT: base.yml", "base.yml": "extra_javascript: [a.js]", "docs/a.js": MATHJAX_SCRIPT},
    {"docs/post.md": f"::: {{.content-hidden}}\n{TEX_DEFINITIONS}\n:::\n\n{POST_WITH_MACROS}"},
    {
        "conf.py": "def setup(app):\n    app.add_js_file('a.js')",
        "_static/a.js": MATHJAX_SCRIPT,
        "_static/z.js": INCORRECT_MATHJAX_SCRIPT,
    },
    {"conf.py": "c = {'macros': {}}\nc['macros'].update({'half': '1/2'}, twice=['2(#1)', 1])"},
    {
        "mathjax.js": (
            f"const base = {JS_MACRO_TABLE}; MathJax = {{tex: {{macros: Object.assign({{half: '5'}}, base)}}}};"
        )
    },
    {"mathjax.js": "TEX.Macro('half', '1/2'); TEX.Macro(); TEX.Macro(name, '5'); TEX.Macro('twice', '2(#1)', 1);"},
    {"mkdocs.yml": "theme: {custom_dir: overrides}", "overrides/main.html": HTML_HEADER},
    {"book.toml": "[output.html]\nadditional-js = ['a.js']", "a.js": MATHJAX_SCRIPT},
    {"book.toml": "[preprocessor.katex]\nmacros = 'a.txt'", "a.txt": "\\half:{\\frac{1}{2}}\n\\twice:{2 #1}\n"},
    {"conf.py": r'mathjax3_config = {"tex": {"macros": {"half": r"\frac{1}{2}", "twice": ["2 #1", 1]}}}'},
    {
        "conf.py": "import os\nm = dict(half='1/' + '2', bad=os.sep)\nm['twice'] = ('2(#1)', 1)\n# m['half'] = '5'\n"
        "mathjax4_config = {'tex': {'macros': {**m}}}"
    },
    {
        "docs/conf.py": "html_js_files = ['a.js']",
        "docs/_static/a.js": MATHJAX_SCRIPT,
        "docs/_static/z.js": INCORRECT_MATHJAX_SCRIPT,
    },
    {"conf.py": f"latex_elements = {{'preamble': r'''\n{TEX_DEFINITIONS}\n% {INCORRECT_TEX_DEFINITIONS}\n'''}}"},
    {"myst.yml": "project:\n  math:\n    '\\half': {macro: '1/2', title: Half}\n    '\\twice': '2(#1)'"},
    {"myst.yml": "extends: [a.yml]", "a.yml": "project:\n  math: {'\\half': '1/2', '\\twice': '2(#1)'}"},
    {
        "_quarto.yml": "format:\n  pdf:\n    include-in-header: a.tex",
        "a.tex": TEX_DEFINITIONS,
        "macros.tex": INCORRECT_TEX_DEFINITIONS,
    },
    {"_quarto.yml": f"format:\n  html:\n    include-in-header:\n      text: |\n        {HTML_HEADER}"},
    {"docs/_metadata.yml": "include-before-body: [../a.html]", "a.html": f"<div hidden>\\({TEX_DEFINITIONS}\\)</div>"},
    {"_output.yml": "bookdown::gitbook:\n  includes:\n    in_header: a.html", "a.html": HTML_HEADER},
    {
        "docs/_macros.qmd": f"::: {{.hidden}}\n$$\n{TEX_DEFINITIONS}\n$$\n:::",
        "docs/_z.qmd": INCORRECT_TEX_DEFINITIONS,
        "docs/post.md": f"{{{{< include _macros.qmd >}}}}\n\n{POST_WITH_MACROS}",
    },
    {"docs/a.Rmd": TEX_DEFINITIONS, "docs/post.md": f"```{{r, child='a.Rmd'}}\n```\n{POST_WITH_MACROS}"},
    {
        "docs/a.md": "```{include} b.md\n```",
        "docs/b.md": f"{TEX_DEFINITIONS}\n```{{include}} a.md\n```",
        "docs/post.md": f"```{{include}} a.md\n```\n{POST_WITH_MACROS}",
    },
    {"a.js": MATHJAX_SCRIPT, "docs/post.md": f'{POST_WITH_MACROS}\n\n<script src="/a.js"></script>'},
    {
        "docs/post.md": (
            f"{POST_WITH_MACROS}\n\n{HTML_HEADER}\n\n```html\n"
            f"{INCORRECT_HTML_HEADER}\n```\n\n`{INCORRECT_TEX_DEFINITIONS}`"
        )
    },
    {"docs/post.md": f"---\nheader-includes: |\n  ```{{=latex}}\n  {TEX_DEFINITIONS}\n  ```\n---\n{POST_WITH_MACROS}"},
    {"docs/post.md": f"+++\n[macros]\n{TOML_TABLE}+++\n{POST_WITH_MACROS}"},
    {
        "docs/post.md": (
            f"$$\n{TEX_DEFINITIONS}\n% {INCORRECT_TEX_DEFINITIONS}\n$$\n\n<!--"
            f" {INCORRECT_TEX_DEFINITIONS} -->\n\n{POST_WITH_MACROS}"
        )
    },
    {
        "docs/post.md": f"---\noutput:\n  pdf_document:\n    includes: {{in_header: a.tex}}\n---\n{POST_WITH_MACROS}",
        "docs/a.tex": r"\input{b}",
        "docs/b.tex": TEX_DEFINITIONS,
    },
    {
        "docusaurus.config.js": (
            f"export default {{presets: [[a, {{rehypePlugins: [[katex, {{macros: {JS_MACRO_TABLE}}}]]}}]]}}"
        )
    },
    {"docs/.vitepress/config.mts": f"defineConfig({{markdown: {{math: {{tex: {{macros: {JS_MACRO_TABLE}}}}}}}}})"},
    {"includes/header.html": TEX_DEFINITIONS},
    {"mathjax-config.js": MATHJAX_SCRIPT},
    {"_includes/a.html": f"<script onload='render(document.body, {{macros: {JS_MACRO_TABLE}}})'></script>"},
    {"js/a.js": INCORRECT_MATHJAX_SCRIPT, "docs/_config.yml": "", "docs/js/a.js": MATHJAX_SCRIPT},
    {"pyproject.toml": f"[tool.symbayes.macros]\n{TOML_TABLE}", "js/a.js": INCORRECT_MATHJAX_SCRIPT},
    {
        "pyproject.toml": f"[tool.symbayes.macros]\n{TOML_TABLE}",
        "docs/post.md": f"{INCORRECT_HTML_HEADER}\n\n{POST_WITH_MACROS}",
    },
    {"pyproject.toml": "[tool.symbayes]\nmacro-files = ['preamble.tex']", "preamble.tex": TEX_DEFINITIONS},
]
SCRIPT_CASES = [
    r'macros: {"\\half": "\\frac{1}{2}", // two' + "\n" + r'"\\twice": "2 #1",}',
    r"""const url = 'https://a.b/*', re = /["']/; m = {macros: {'half': `\\frac{1}` + "{2}", twice: ['2 #1', 1]}}""",
    r'm = {macros: {bad: f(1, {a: "}"}), worse: function () { return [1, 2]; }, open: "{", ' + JS_MACRO_TABLE[1:] + "}",
    r'm = {macros: {[key]: "1", method() {}, bad: a ? "1" : "2", ' + JS_MACRO_TABLE[1:] + "}",
    f"const base = {JS_MACRO_TABLE}; katex.render(a, b, {{macros: {{...base}}}})",
    f"const table = {JS_MACRO_TABLE}; MathJax = {{tex: {{macros: table}}}}",
    f"addEventListener('load', () => {{ render(document.body, {{macros: {JS_MACRO_TABLE}}}) }})",
    f"MathJax = {{startup: {{ready() {{ f({{macros: {JS_MACRO_TABLE}}}) }}}}}}",
    r'MathJax.tex.macros.half = "1/2"; MathJax.tex.macros["twice"] = ["2(#1)", 1];',
    r'm = {macros: {half: "\frac{1}{2}", twice: ["#1 #2", 2, "2"]}}',
    f"{MATHJAX_SCRIPT} /* {INCORRECT_MATHJAX_SCRIPT} */ const text = '{INCORRECT_MATHJAX_SCRIPT}';",
    f"MathJax.tex2mml(String.raw`{TEX_DEFINITIONS}`)",
]
BOOK_CASES = [
    {
        "main.tex": MAIN_TEX_TEMPLATE % r"\usepackage[a]{amsmath, mine}",
        "mine.sty": TEX_DEFINITIONS,
        "preamble.tex": INCORRECT_TEX_DEFINITIONS,
    },
    {
        "main.tex": MAIN_TEX_TEMPLATE % "\\input{a.tex}\n% \\input{z}\n\\iffalse\\input{z}\\fi",
        "a.tex": TEX_DEFINITIONS,
        "z.tex": INCORRECT_TEX_DEFINITIONS,
    },
    {
        "main.tex": MAIN_TEX_TEMPLATE % r"\input{a}",
        "a.tex": f"\\input{{a}}{TEX_DEFINITIONS}\\endinput\n{INCORRECT_TEX_DEFINITIONS}",
    },
    {"main.tex": MAIN_TEX_TEMPLATE % r"\import{b/}{a}", "b/a.tex": r"\input{c}", "b/c.tex": TEX_DEFINITIONS},
    {
        "main.tex": (MAIN_TEX_TEMPLATE % TEX_DEFINITIONS).replace(
            r"\end{document}", INCORRECT_TEX_DEFINITIONS + r"\end{document}"
        )
    },
    {
        "main.tex": MAIN_TEX_TEMPLATE % TEX_DEFINITIONS,
        "a.tex": (MAIN_TEX_TEMPLATE % INCORRECT_TEX_DEFINITIONS).replace("parts/one", "parts/one-old"),
    },
    {
        "main.tex": MAIN_TEX_TEMPLATE % TEX_DEFINITIONS,
        "a.tex": (MAIN_TEX_TEMPLATE % INCORRECT_TEX_DEFINITIONS).replace(r"\include", "%\\include"),
    },
    {
        "main.tex": (MAIN_TEX_TEMPLATE % TEX_DEFINITIONS).replace("parts/one", "parts/all"),
        "parts/all.tex": r"\input{parts/one}",
    },
    {"main.tex": MAIN_TEX_TEMPLATE % "", "a.tex": TEX_DEFINITIONS, "parts/one.tex": r"\input{a}" + POST_WITH_MACROS},
    {
        "main.tex": MAIN_TEX_TEMPLATE % rf"\newif\ifold {TEX_DEFINITIONS}",
        "parts/one.tex": rf"\ifold {INCORRECT_TEX_DEFINITIONS} \fi {POST_WITH_MACROS}",
    },
    {"b/main.tex": TEX_DEFINITIONS, "parts/one.tex": f"% !TeX root = ../b/main.tex\n{POST_WITH_MACROS}"},
    {"main.tex": TEX_DEFINITIONS, "parts/one.tex": r"\documentclass[../main]{subfiles}" + POST_WITH_MACROS},
    {
        "main.tex": MAIN_TEX_TEMPLATE % INCORRECT_TEX_DEFINITIONS,
        "pyproject.toml": f"[tool.symbayes.macros]\n{TOML_TABLE}",
    },
    {
        "parts/z.tex": INCORRECT_TEX_DEFINITIONS,
        "parts/one.tex": r"\input{z}" + POST_WITH_MACROS,
        "pyproject.toml": f"[tool.symbayes.macros]\n{TOML_TABLE}",
    },
]
LATEX_DOCUMENTS = [
    rf"{TEX_DEFINITIONS} \begingroup {INCORRECT_TEX_DEFINITIONS} \endgroup {POST_WITH_MACROS}",
    (
        rf"{TEX_DEFINITIONS} \begin{{proof}} {INCORRECT_TEX_DEFINITIONS}"
        rf" {{\def\half{{9}}}} \end{{proof}} {POST_WITH_MACROS}"
    ),
    rf"{TEX_DEFINITIONS} ${INCORRECT_TEX_DEFINITIONS}$ \[{INCORRECT_TEX_DEFINITIONS}\] {POST_WITH_MACROS}",
    rf"{INCORRECT_TEX_DEFINITIONS} {{ {TEX_DEFINITIONS} {POST_WITH_MACROS} }}",
    (
        rf"{INCORRECT_TEX_DEFINITIONS} {{\gdef\half{{1/2}} \def\a{{1}}"
        rf" {{\global\def\twice#1{{2(#1)}}}}}} {POST_WITH_MACROS}"
    ),
    (
        rf"{TEX_DEFINITIONS} \ifx\half\undefined {INCORRECT_TEX_DEFINITIONS} \fi \ifdefined\half"
        rf" \else {INCORRECT_TEX_DEFINITIONS} \fi {POST_WITH_MACROS}"
    ),
    (
        rf"\@ifundefined{{half}}{{{TEX_DEFINITIONS}}}{{}}"
        rf" \@ifundefined{{half}}{{{INCORRECT_TEX_DEFINITIONS}}}{{}} {POST_WITH_MACROS}"
    ),
    r"\def\a{1/2} \edef\half{\a} \def\a#1{2(#1)} \let\twice\a \def\a{5}" + POST_WITH_MACROS,
    r"\providecommand{\exp}{E} $\exp(x) \exp(y) = \exp(x + y)$",
    rf"\AtBeginDocument{{{TEX_DEFINITIONS}}} {POST_WITH_MACROS}",
    rf"{TEX_DEFINITIONS} \iffalse {INCORRECT_TEX_DEFINITIONS} \fi \providecommand{{\half}}{{5}} {POST_WITH_MACROS}",
    (
        rf"{TEX_DEFINITIONS} \newcommand{{\reset}}{{{INCORRECT_TEX_DEFINITIONS}}}"
        rf" \newenvironment{{a}}{{{INCORRECT_TEX_DEFINITIONS}}}{{}} {POST_WITH_MACROS}"
    ),
    rf"{TEX_DEFINITIONS} \verb|\def\half{{5}}| \makeatletter \def\half@old{{5}} {POST_WITH_MACROS}",
    r"\NewDocumentCommand\half{}{1/2} \DeclareDocumentCommand{\twice}{ O{2} m }{#1(#2)}" + POST_WITH_MACROS,
    r"\newcommand*\half{1/2} \newcommand{\scale}[2][2]{#1(#2)} \let\twice=\scale" + POST_WITH_MACROS,
    "\\def\\half% a\n{1/% }\n2} \\newcommand%\n{\\twice}%\n[1]{2(#1)}" + POST_WITH_MACROS,
]


def get_statuses(path):
    report = check(path)
    assert not report.failures
    return [result.status for result in report]


@pytest.mark.parametrize(
    "files", [*SITE_CASES, *({"js/math.js": script} for script in SCRIPT_CASES)], ids=lambda files: next(iter(files))
)
def test_check_uses_macros_that_site_loads(write_project, files):
    assert get_statuses(write_project({"docs/post.md": POST_WITH_MACROS, **files}) / "docs/post.md") == ["proved"]


@pytest.mark.parametrize(
    "files",
    [
        {},
        {
            "preamble.tex": TEX_DEFINITIONS,
            "docs/macros.sty": TEX_DEFINITIONS,
            "docs/_macros.qmd": TEX_DEFINITIONS,
            "docs/header.html": HTML_HEADER,
        },
        {"docs/index.Rmd": TEX_DEFINITIONS},
        {"mkdocs.yml": "site_name: A", "docs/javascripts/mathjax.js": MATHJAX_SCRIPT},
        {"_config.yml": f"description: '{TEX_DEFINITIONS}'"},
        {"_config.yml": "macros: [\n\\"},
        {"conf.py": f"# {TEX_DEFINITIONS}\nmacros = ("},
    ],
)
def test_check_ignores_macros_that_site_does_not_load(write_project, files):
    assert get_statuses(write_project({"docs/post.md": POST_WITH_MACROS, **files}) / "docs/post.md") == ["unread"]


@pytest.mark.parametrize("files", [*BOOK_CASES, *({"parts/one.tex": text} for text in LATEX_DOCUMENTS)])
def test_check_uses_macros_that_tex_has_defined(write_project, files):
    assert get_statuses(write_project({"parts/one.tex": POST_WITH_MACROS, **files}) / "parts/one.tex") == ["proved"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.Rmd": POST_WITH_MACROS, "index.Rmd": TEX_DEFINITIONS}, "proved"),
        (
            {
                "a.rst": f"`{POST_WITH_MACROS.strip('$ ')}`",
                "conf.py": f"default_role = 'math'\nrst_prolog = r'.. math:: {TEX_DEFINITIONS}'",
            },
            "proved",
        ),
        (
            {
                "a.rst": f".. include:: b.rst\n\n.. math:: {POST_WITH_MACROS.strip('$ ')}",
                "b.rst": f":math:`{TEX_DEFINITIONS}`",
            },
            "proved",
        ),
        (
            {
                "a.html": f"<html><script src='js/b.js?v=1'></script>{POST_WITH_MACROS}",
                "js/b.js": MATHJAX_SCRIPT,
                "js/z.js": INCORRECT_MATHJAX_SCRIPT,
            },
            "proved",
        ),
        ({"a.html": f"<html>{POST_WITH_MACROS}", "js/b.js": MATHJAX_SCRIPT}, "unread"),
        (
            {
                "parts/stray.tex": POST_WITH_MACROS,
                "main.tex": MAIN_TEX_TEMPLATE % TEX_DEFINITIONS,
                "js/b.js": MATHJAX_SCRIPT,
            },
            "unread",
        ),
        ({"a.tex": r"\RenewDocumentCommand\exp{s m}{#2} $\exp{x} = x$"}, "unread"),
    ],
)
def test_check_selects_macros_by_format(write_project, files, expected):
    assert get_statuses(write_project(files) / next(iter(files))) == [expected]


def test_macro_applies_from_its_definition(write_project):
    root = write_project({"a.md": r"$\def\k{2}$ $\k + 1 = 3$ $\def\k{4}$ $\k + 1 = 5$"})
    assert get_statuses(root / "a.md") == ["proved", "proved"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[tool.symbayes]\nmacros = 3", "must map names"),
        ("[tool.symbayes.macros]\nE = '{'", "invalid entry E"),
        ("[tool.symbayes.macro]\nE = 'E'", "unknown key 'macro'"),
        ("[tool.symbayes]\nmacro-files = 'a.tex'", "list of paths"),
        ("[tool.symbayes]\nmacro-files = ['a.tex']", "not a file"),
        ("[tool]\nsymbayes = 1", "must be a table"),
        pytest.param("symbayes = " + "1" * 5000, "not valid TOML", id="long"),
    ],
)
def test_check_rejects_invalid_settings(write_project, settings, message):
    root = write_project({"a.md": POST_WITH_MACROS, "pyproject.toml": settings})
    with pytest.raises(SymbayesError, match=rf"pyproject\.toml.*{message}"):
        check(root / "a.md")
