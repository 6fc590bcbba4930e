import os
import re
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from symbayes.parsing import parse, parse_context
from symbayes.problems import catalogue
from symbayes.proof import Derivation

RENDERERS_DIRECTORY = Path(
    os.environ.get("SYMBAYES_RENDERERS", Path.home() / ".cache/symbayes/renderers"), "node_modules"
)


@pytest.fixture(scope="session")
def require_dependency():
    """Return a function that skips the test if a dependency is missing, or fails it under CI."""

    def require_dependency(*, program=None, module=None, renderer=None):
        is_installed = (program and shutil.which(program)) or (module and find_spec(module))
        if not (is_installed or (renderer and (RENDERERS_DIRECTORY / renderer).is_dir())):
            abort_test = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            abort_test(f"{program or module or renderer} is not installed; .ci/engines installs it")

    return require_dependency


@pytest.fixture(scope="session")
def build_derivation():
    """Return a function that builds a derivation from `start` and `(latex, reason)` pairs.

    A third item is a relation operator, and makes the step a tested one.
    """

    def build_derivation(start, *steps, given=(), **fields):
        context = parse_context(given)
        derivation = Derivation.from_expr(parse(start, context), context)
        for latex_source, reason, *relation in steps:
            add_step = derivation.admit_tested_step if relation else derivation.apply_algebra
            derivation = add_step(parse(latex_source, context), reason, *relation)
        return replace(derivation, **fields)

    return build_derivation


@pytest.fixture(scope="session")
def derivations():
    return [entry.derive() for entry in catalogue().values()]


@pytest.fixture(scope="session")
def browser(require_dependency):
    require_dependency(program="chromium")
    require_dependency(module="playwright")
    from playwright.sync_api import sync_playwright

    flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def open_page(browser, require_dependency):
    """Return a function that opens a file in the browser. Renderers load from local files; other requests are logged
    and blocked.
    """
    for renderer in ("mathjax", "mathjax3", "katex"):
        require_dependency(renderer=renderer)
    contexts = []

    def open_page(file, width=375, **context_options):
        def serve_request(route):
            url = route.request.url.partition("?")[0]
            package = re.fullmatch(r"https://cdn\.jsdelivr\.net/npm/(.*)", url)
            local_path = RENDERERS_DIRECTORY / re.sub(r"(?<=\w)@[\d.]+", "", package[1]) if package else None
            if url.startswith("https://site.test/"):
                local_path = file.parent / url.removeprefix("https://site.test/")
            page.requested.append(url)
            if local_path and local_path.is_file():
                route.fulfill(path=local_path, headers={"Access-Control-Allow-Origin": "*"})
            else:
                route.abort()

        contexts.append(browser.new_context(viewport={"width": width, "height": 800}, **context_options))
        contexts[-1].route("**/*", serve_request)
        page = contexts[-1].new_page()
        page.requested, page.errors = [], []
        page.on("pageerror", lambda error: page.errors.append(error))
        page.set_default_timeout(300_000)
        page.goto(f"https://site.test/{file.name}")
        page.evaluate("async () => { await window.MathJax?.startup?.promise; await document.fonts.ready; }")
        return page

    yield open_page
    for context in contexts:
        context.close()
