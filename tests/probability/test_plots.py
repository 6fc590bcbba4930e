"""Plots show the requested quantity on the axes passed."""

import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import symbayes.probability as sp
from symbayes.expr import LimitError, SymbayesError

pytestmark = pytest.mark.filterwarnings("error")  # Includes missing-glyph warnings.


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


def get_texts(ax):
    return [text.get_text() for text in ax.texts]


def test_shaded_area_equals_probability():
    distribution, pair = sp.Normal(500, sd=4), Figure().subplots(1, 2)
    assert distribution.plot((distribution > 498) & (distribution < 506), ax=pair) is pair
    x, y = pair[0].collections[0].get_paths()[0].vertices.T
    assert abs(np.trapezoid(y, x)) == pytest.approx(stats.norm.cdf(1.5) - stats.norm.cdf(-0.5), abs=1e-4)
    x, y = pair[1].lines[0].get_data()
    np.testing.assert_allclose(y, stats.norm.cdf(x, 500, 4))
    pair[0].figure.draw_without_rendering()


def test_highlighted_bars_match_event(ax):
    distribution = sp.Binomial(10, 0.3)
    assert distribution.plot_density((distribution > 2) & (distribution <= 5), ax) is ax
    assert [bar.get_height() for bar in ax.containers[1]] == pytest.approx(stats.binom.pmf([3, 4, 5], 10, 0.3))


@pytest.mark.parametrize(
    "distribution", [sp.Binomial(10_000, 0.3), sp.Cauchy(0, 1), sp.Gamma(0.5, rate=1), sp.Bernoulli(1)]
)
def test_axis_limits_cover_central_quantiles(distribution, ax):
    distribution.plot_density(distribution > 0.5 * distribution.quantile(0.4) + 0.5 * distribution.quantile(0.6), ax)
    (left, right), (low, high) = ax.get_xlim(), distribution.quantile([0.1, 0.9])
    assert left <= low <= high <= right < left + 10 * (high - low) + 3
    assert ax.get_ylim()[1] < 50 * float(distribution.density(distribution.quantile(0.5)))


def test_plot_tree_labels_branches_and_limits_leaves(ax):
    sp.Urn({"$red$": 3, "blue": 2}, draws=2).plot_tree(ax)
    assert [get_texts(ax).count(label) for label in (r"\$red\$", "3/10", "1/10", "3/4")] == [3, 3, 1, 1]
    with pytest.raises(LimitError, match="leaves"):
        (sp.Die() ** 20).plot_tree(ax)


def test_classification_plots_show_probabilities(ax):
    classification = sp.BayesClassifier.from_counts({"red": 60, "blue": 30}, {"red": 1, "blue": 3}).classify()
    assert [bar.get_height() for bar in classification.plot(ax).patches] == pytest.approx([2 / 3, 1 / 3, 1 / 4, 3 / 4])
    assert {"1/90", "59/90", "not X"} <= set(get_texts(classification.plot_tree(ax)))


def test_plot_update_draws_prior_and_posterior(ax):
    prior = sp.Beta(2, 2, name="θ")
    prior_line, posterior_line = prior.update(sp.Binomial(10, prior), 7).plot_update(ax).lines
    np.testing.assert_allclose(prior_line.get_ydata(), stats.beta.pdf(prior_line.get_xdata(), 2, 2), atol=1e-12)
    np.testing.assert_allclose(posterior_line.get_ydata(), stats.beta.pdf(posterior_line.get_xdata(), 9, 5), atol=1e-12)
    shares = sp.Dirichlet([1, 1, 1], name="p")
    last = shares.update(sp.Categorical(shares), [3, 3, 1]).plot_update(ax).lines[-1]
    np.testing.assert_allclose(last.get_ydata(), stats.beta.pdf(last.get_xdata(), 3, 3), atol=1e-12)


def test_plot_fits_draws_each_fit(ax):
    x, t = np.arange(5), np.array([0, 1, 0, 2, 5])
    sp.plot_fits(x, t, [1, 2], [0, 1], ax)
    assert [line.get_label() for line in ax.lines][2:] == ["M = 2, λ = 0", "M = 2, λ = 1", "data"]
    grid, curve = ax.lines[2].get_data()
    np.testing.assert_allclose(curve, np.polyval(np.polyfit(x, t, 2), grid))


def test_plot_rejects_invalid_input(ax, monkeypatch):
    with pytest.raises(SymbayesError, match="a pair of axes"):
        sp.Poisson(1).plot(ax=ax)
    with pytest.raises(SymbayesError, match="has the symbol r"):
        sp.Poisson("r").plot()
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(SymbayesError, match=r"pip install .+\[plot\]"):
        sp.Poisson(1).plot()
