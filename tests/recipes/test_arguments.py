import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbayes.expr import SymbayesError
from symbayes.recipes import parse_recipe


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("show bayes", "subjects", ["bayes"]),
        ("symbayes show bayes total-probability", "subjects", ["bayes", "total-probability"]),
        ("show\N{NO-BREAK SPACE}bayes", "subjects", ["bayes"]),
        (r"derive \lambda", "subjects", [r"\lambda"]),
        (r'''derive "f'(x) \\ y"''', "subjects", [r"f'(x) \\ y"]),
        ("derive '$HOME `id` #1'", "subjects", ["$HOME `id` #1"]),
        ("derive @words.txt", "subjects", ["@words.txt"]),
        ("derive x --given 'a > 0' 'b > 0' --given 'c > 0'", "given", ["a > 0", "b > 0", "c > 0"]),
        ("derive x \\\n  --to y\n  --numbered", "to", "y"),
        ("derive x --to=y", "to", "y"),
        ("derive -x --to -y", "to", "-y "),
        ("show a --highlight --no-numbered", "options", {"highlight": "blue", "numbered": False}),
        ("show a --width 30 --title ''", "options", {"width": 30, "title": ""}),
    ],
)
def test_parse_recipe_splits_arguments_without_expansion(text, field, value):
    assert getattr(parse_recipe(text), field) == value


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "required"),
        ("show", "needs the name"),
        ("derive", "EXPR"),
        ("derive f'(x)", "never closed"),
        ("derive x --to y --minimize x", "not allowed with"),
        ("derive x --giv y", "unrecognized"),
        ("derive x --help", "unrecognized"),
        ("derive x -o file", "unrecognized"),
        ("check .", "invalid choice"),
        ("gallery site", "invalid choice"),
        ("show a --reasons margin", "invalid choice"),
    ],
)
def test_parse_recipe_rejects_invalid_arguments(text, expected_message):
    with pytest.raises(SymbayesError, match=expected_message):
        parse_recipe(text)


ARGUMENT_SAMPLES = [
    "derive",
    "show",
    "verify",
    "--to",
    "--given",
    "--width",
    "--format",
    "-h",
    "--",
    "-",
    "'",
    '"',
    "=",
    "\\",
    "nan",
]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(ARGUMENT_SAMPLES) | st.text(max_size=3), max_size=6))
def test_parse_recipe_raises_only_symbayes_error(arguments):
    with contextlib.suppress(SymbayesError):
        assert parse_recipe(" ".join(arguments)).subjects
