"""Textbook-style exercises that are not in the catalogue. Their expected answers are model-labelled."""

import json
from pathlib import Path

import pytest

import symbayes as sb
from symbayes.expr import is_op, walk

PROBLEM_LINES = Path(__file__).with_name("textbook_problems.jsonl").read_text(encoding="utf-8").splitlines()
PROBLEM_BY_NAME = {problem["name"]: problem for problem in map(json.loads, PROBLEM_LINES)}


def solve_problem(problem):
    start, given = problem["start"], problem["given"]
    for goal in ("minimize", "maximize"):
        if goal in problem:
            return getattr(sb, goal)(start, wrt=problem[goal], given=given)
    return sb.derive(start, to=problem.get("to"), in_terms_of=problem.get("in_terms_of"), given=given)


@pytest.mark.parametrize("name", PROBLEM_BY_NAME)
def test_derivation_reaches_expected_answer_within_step_limits(name):
    problem = PROBLEM_BY_NAME[name]
    derivation, given = solve_problem(problem), problem["given"]
    derivation.replay()
    result, expected = sb.latex(derivation.result), sb.latex(sb.parse(problem["expect"], given=given))
    assert problem["min_steps"] <= len(derivation.steps) <= 14
    if "to" in problem:
        assert result == expected
        return
    assert sb.verify(f"{result} = {expected}", given=given)
    # The start also equals the answer, so check that the result no longer contains unevaluated operators.
    assert derivation.start not in walk(derivation.result)
    assert not any(is_op(node, "deriv", "hessian", "expect", "var") for node in walk(derivation.result))
