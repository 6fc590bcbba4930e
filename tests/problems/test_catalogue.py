"""Every catalogue entry is derived and replayed in the kernel, and each of its steps is tested in models."""

import re
from functools import cache

import pytest

from symbayes.expr import Op, SymbayesError
from symbayes.model_finder import EvaluationOptions, SearchStatus, find_counterexample
from symbayes.printing import format_latex
from symbayes.problems import catalogue, get_entry

REQUIRED_ENTRIES = ["bayes", "total-probability", "bayes-partition", "bayes-classifier", "normal-equations", "elbo"]


@cache
def derive_entry(name):
    return get_entry(name).derive()


def test_catalogue_contains_required_entries():
    assert len(catalogue()) >= 40
    assert set(REQUIRED_ENTRIES) <= set(catalogue())


@pytest.mark.parametrize("name", catalogue())
def test_entry_replays_and_has_well_formed_steps(name):
    derivation = derive_entry(name)
    derivation.replay()
    assert derivation.title == get_entry(name).title
    assert 2 <= len(derivation.steps) <= 14
    assert not derivation.tested
    for step in derivation.steps:
        assert step.reason
        assert step.expr != step.before
        assert not re.search(r"(?<![\d.^_{])1 \\cdot [a-z\\]|\+ -|[#@?]", format_latex(step.expr))


@pytest.mark.parametrize(
    "name", [name for name in catalogue() if not {"minimize", "maximize"} & set(get_entry(name).problem)]
)
def test_entry_steps_hold_in_models(name):
    """Optima are excluded: a random model does not satisfy their equations. See tests/tactics."""
    derivation = derive_entry(name)
    for step in derivation.steps:
        options = EvaluationOptions(
            variables=derivation.scope.proportionality_variables if step.relation == "propto" else ()
        )
        result = find_counterexample(Op(step.relation, (step.before, step.expr)), derivation.context, options)
        assert result.status is SearchStatus.PASSED, f"{step.expr}: {result.reason}"


@pytest.mark.parametrize(
    ("misspelled_name", "expected"), [("bays", "bayes"), ("total-probabilty", "total-probability"), ("ELBO", "elbo")]
)
def test_get_entry_suggests_similar_names(misspelled_name, expected):
    with pytest.raises(SymbayesError, match=f"did you mean.*{expected}"):
        get_entry(misspelled_name)
