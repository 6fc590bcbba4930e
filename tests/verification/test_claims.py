"""Model-labelled textbook formulas, true and false, and seeded mutations of the true ones."""

import json
import random
from itertools import chain, islice
from pathlib import Path

import pytest

import symbayes as sb
from symbayes.coercion import parse_with_assumptions
from symbayes.expr import RELATION_OPS, get_operands
from symbayes.model_finder import SearchStatus, find_counterexample
from symbayes.prover import prove_claim
from symbayes.verification.mutations import generate_mutations

CLAIM_FILES = sorted(Path(__file__).parent.glob("*.jsonl"))
CLAIM_CASES = [json.loads(line) for path in CLAIM_FILES for line in path.read_text("utf-8").splitlines()]
TRUE_CASES = [case for case in CLAIM_CASES if case["truth"]]


def get_family(case):
    return case["family"]


@pytest.mark.parametrize("case", CLAIM_CASES, ids=get_family)
def test_verify_matches_label(case):
    verdict = sb.verify(case["claim"], given=case["given"])
    assert verdict.status in (("proved", "tested") if case["truth"] else ("refuted",)), verdict.reason
    assert verdict.wrong_link == case.get("wrong_link", verdict.wrong_link)


@pytest.mark.parametrize("case", [case for case in CLAIM_CASES if not case["truth"]][::5], ids=get_family)
def test_suggested_fixes_and_assumptions_hold(case):
    verdict = sb.verify(case["claim"], given=case["given"])
    assert verdict.status == "refuted"
    assert all(sb.verify(fix, given=case["given"]) for fix in verdict.fixes)
    assert all(sb.verify(case["claim"], given=[*case["given"], extra]) for extra in verdict.holds_if)


@pytest.mark.parametrize("case", TRUE_CASES[::2], ids=get_family)
def test_no_mutant_is_both_proved_and_refuted(case):
    """Call the prover and the model finder separately, since `verify` does not try to prove a refuted claim."""
    (claim,), context, _ = parse_with_assumptions(case["claim"], given=case["given"])
    rng = random.Random(case["claim"])
    relation = rng.choice(get_operands(claim, "chain"))
    mutant_groups = (
        [list(islice(mutants, 40)) for _, mutants in generate_mutations(relation, context)]
        if relation.name in RELATION_OPS
        else []
    )
    for mutant in chain.from_iterable(rng.sample(mutants, min(1, len(mutants))) for mutants in mutant_groups):
        result = find_counterexample(mutant, context, budget=100_000)
        assert result.status is not SearchStatus.FALSIFIED or not prove_claim(mutant, context, result.variables), (
            sb.latex(mutant)
        )
