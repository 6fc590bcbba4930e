"""Series and integrals whose sampled terms misrepresent their tails."""

import pytest

import symbayes as sb

SLOWLY_CONVERGENT_CLAIMS = [
    (r"\int_0^\infty e^{-(t/\eta)^\beta} dt = \eta \Gamma(1 + 1/\beta)", [r"\eta > 0", r"\beta > 0"], True),
    (r"\int_0^\infty e^{-(t/\eta)^\beta} dt = \eta \Gamma(1/\beta)", [r"\eta > 0", r"\beta > 0"], False),
    (r"\int_1^\infty \frac{\ln x}{x^{1+a}} dx < \infty", ["a > 0"], True),
    (r"\int_1^\infty \frac{\ln x}{x^{1+a}} dx < \infty", [r"a \ge 0"], False),
    (r"\sum_{k=1}^\infty k^2 e^{-k^b} < \infty", ["b > 0"], True),
    (r"\sum_{k=1}^\infty k^2 e^{-k^b} < \infty", [r"b \ge 0"], False),
    (r"\sum_{k=1}^\infty \binom{2k}{k} 4^{-k} = \infty", [], True),
    (r"\sum_{k=1}^\infty \binom{2k}{k} 4^{-k} < \infty", [], False),
    (r"\sum_{n=1}^\infty \frac{\sin(nx)}{n} = \frac{\pi - x}{2}", [r"0 < x < 2\pi"], True),
    (r"\sum_{n=1}^\infty \frac{\cos(n\pi)}{n} = \ln 2", [], False),
    (r"\int_0^\infty \lfloor t \rfloor 1000 e^{-1000 t} dt = \frac{1}{e^{1000} - 1}", [], True),
]


@pytest.mark.parametrize(("claim", "given", "is_true"), SLOWLY_CONVERGENT_CLAIMS)
def test_slow_convergence_is_not_reported_as_counterexample(claim, given, is_true):
    assert (sb.verify(claim, given=given).status == "refuted") != is_true


@pytest.mark.parametrize(("claim", "expected"), [(r"\int_0^1 x \, dx = 1", "unknown"), ("x + 1 = x", "refuted")])
def test_proof_overrides_only_estimated_counterexample(claim, expected, monkeypatch):
    monkeypatch.setattr("symbayes.verification.verifier.make_prover_callback", lambda *_: lambda _: True)
    assert sb.verify(claim).status == expected
