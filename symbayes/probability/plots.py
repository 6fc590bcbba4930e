"""Plots of distributions, trees, posteriors and fits. Each function takes the axes to draw on, and returns them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import count
from typing import Any, NamedTuple
from unicodedata import name, normalize

import numpy as np

from symbayes.coercion import Formula
from symbayes.expr import Expr, LimitError, SymbayesError
from symbayes.numeric.frames import Array
from symbayes.probability.answers import Answer
from symbayes.probability.axes import Axes
from symbayes.probability.conversion import compute_float_value
from symbayes.probability.distribution import Distribution
from symbayes.probability.sampling import compute_support_bounds
lazy from symbayes.probability.fitting import PolynomialFit

MAX_LEAF_COUNT = 64
_PRIMARY_COLOR, _HIGHLIGHT_COLOR, _MUTED_COLOR = "C0", "C1", "0.55"
_MAX_BAR_COUNT = 150


def _ensure_axes(ax: Any, column_count: int = 1, subplot_size: tuple[float, float] = (5.5, 3.6)) -> Any:
    """Return `ax` unchanged, or new axes if it is `None`."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError:
        raise SymbayesError('plots need the extra `plot`: in a clone, run pip install ".[plot]"') from None
    figure, axes = pyplot.subplots(
        1, column_count, figsize=(subplot_size[0] * column_count, subplot_size[1]), layout="constrained"
    )
    for subplot in figure.axes:
        subplot.spines[["top", "right"]].set_visible(False)
    return axes


def _format_label(value: object) -> str:
    """Return `value` as a label with only characters in matplotlib's font, and with `$` escaped to disable mathtext."""
    characters = (
        normalize("NFKC", character) if character >= "𝐀" or "FRACTION" in name(character, "") else character
        for character in str(value)
    )
    return "".join(characters).replace("⁄", "/").replace("$", r"\$")


def _compute_event_intervals(distribution: Distribution, event: Formula) -> list[tuple[float, float]]:
    intervals = [] if event is None else distribution.solve_event(event)
    return [(float(compute_float_value(lower)), float(compute_float_value(upper))) for lower, upper in intervals]


def _choose_grid(distributions: Sequence[Distribution], required_points: Iterable[float] = ()) -> Array:
    """Return a grid that covers `required_points` and nearly all the probability of `distributions`, truncating heavy
    tails.
    """
    edges = [
        point
        for point in required_points
        if math.isfinite(point) and point not in compute_support_bounds(distributions[0])
    ]
    for distribution in distributions:
        lower_limit, lower_quartile, upper_quartile, upper_limit = distribution.quantile(
            np.array([0.001, 0.25, 0.75, 0.999])
        )
        max_distance = 5 * (upper_quartile - lower_quartile) if upper_quartile > lower_quartile else math.inf
        lower_limit, upper_limit = (
            max(lower_limit, lower_quartile - max_distance),
            min(upper_limit, upper_quartile + max_distance),
        )
        edges += [
            end if abs(end - quantile) <= (upper_limit - lower_limit) / 2 else quantile
            for end, quantile in zip(compute_support_bounds(distribution), (lower_limit, upper_limit), strict=True)
        ]
    lower_limit, upper_limit = min(edges), max(edges)
    if distributions[0].is_discrete:
        return np.unique(np.round(np.linspace(lower_limit, upper_limit, min(int(upper_limit - lower_limit) + 1, 2000))))
    margin = 0.05 * (upper_limit - lower_limit)
    discontinuity_points = [
        point for edge in edges for point in (np.nextafter(edge, -np.inf), edge, np.nextafter(edge, np.inf))
    ]
    return np.unique([*np.linspace(lower_limit - margin, upper_limit + margin, 500), *discontinuity_points])


def _build_interval_mask(x: Array, intervals: list[tuple[float, float]]) -> Array:
    return reduce(np.logical_or, ((lower <= x) & (x <= upper) for lower, upper in intervals), np.zeros(x.shape, bool))


def _format_caption(distribution: Distribution, event: Formula) -> str:
    answer = distribution.probability(event)
    return _format_label(f"{answer.question} {'=' if answer.short_form == answer.result else '≈'} {answer.short_form}")


def _draw_density(ax: Axes, distribution: Distribution, x: Array, color: str, label: str | None = None) -> Array:
    y: Array = distribution.density(x)
    if distribution.is_discrete and len(x) <= _MAX_BAR_COUNT:
        ax.bar(x, y, width=0.7, color=color, label=label)
        ax.locator_params(axis="x", integer=True)
    else:
        ax.plot(x, y, color=color, label=label)
    return y


def _limit_height(ax: Axes, curves: Sequence[Array]) -> None:
    """Limit the y-axis of `ax`, so that a density that is infinite at an endpoint does not compress the rest of
    `curves`.
    """
    heights = [y.max() if np.isfinite(y).all() else 1.5 * np.quantile(y, 0.95) for y in curves]
    ax.set_ylim(0, 1.25 * max(heights))


def plot_density(distribution: Distribution, event: Formula, ax: Axes | None) -> Axes:
    intervals = _compute_event_intervals(distribution, event)
    x = _choose_grid([distribution], np.ravel(intervals))
    axes: Axes = _ensure_axes(ax)
    y, is_in_event = _draw_density(axes, distribution, x, _PRIMARY_COLOR), _build_interval_mask(x, intervals)
    if event is not None:
        if distribution.is_discrete and len(x) <= _MAX_BAR_COUNT:
            axes.bar(
                x[is_in_event],
                y[is_in_event],
                width=0.7,
                color=_HIGHLIGHT_COLOR,
                label=_format_caption(distribution, event),
            )
        else:
            axes.fill_between(
                x,
                y,
                where=list(is_in_event),
                color=_HIGHLIGHT_COLOR,
                alpha=0.5,
                linewidth=0,
                label=_format_caption(distribution, event),
            )
        axes.legend(frameon=False, loc="upper right")
    _limit_height(axes, [y])
    axes.set(
        xlabel=_format_label(distribution.symbol),
        ylabel="probability" if distribution.is_discrete else "density",
        title=_format_label(distribution),
    )
    return axes


def plot_cdf(distribution: Distribution, event: Formula, ax: Axes | None) -> Axes:
    intervals = _compute_event_intervals(distribution, event)
    x = _choose_grid([distribution], np.ravel(intervals))
    axes: Axes = _ensure_axes(ax)
    y = distribution.cdf(x)
    if distribution.is_discrete and len(x) <= _MAX_BAR_COUNT:
        left_limits = distribution.cdf(x - 1)
        axes.hlines([left_limits[0], *y], [x[0] - 1, *x], [*x, x[-1] + 1], color=_PRIMARY_COLOR)
        axes.plot(x, left_limits, "o", color=_PRIMARY_COLOR, markerfacecolor="white", markersize=4)
        axes.plot(x, y, "o", color=_PRIMARY_COLOR, markersize=4)
        axes.locator_params(axis="x", integer=True)
    else:
        axes.plot(x, y, color=_PRIMARY_COLOR)
    for lower, upper in intervals:
        bottom, top = distribution.cdf(np.array([lower - distribution.is_discrete, upper]))
        axes.axhspan(bottom, top, color=_HIGHLIGHT_COLOR, alpha=0.25, linewidth=0)
        for point, height in ((lower, bottom), (upper, top)):
            if x[0] <= point <= x[-1]:
                axes.vlines(point, 0, height, color=_HIGHLIGHT_COLOR, linestyle=":")
    axes.set(
        xlabel=_format_label(distribution.symbol), ylabel="cumulative probability", ylim=(-0.03, 1.03), title="CDF"
    )
    return axes


def plot_distribution(distribution: Distribution, event: Formula, ax: Sequence[Axes] | None) -> Sequence[Axes]:
    if ax is not None and np.shape(np.asarray(ax, dtype=object)) != (2,):
        raise SymbayesError("`ax` must be a pair of axes; plot_density and plot_cdf each take one")
    _choose_grid([distribution])  # Raise any error before a figure is created.
    axes_pair: Sequence[Axes] = _ensure_axes(ax, 2, (4.6, 3.4))
    plot_density(distribution, event, axes_pair[0])
    plot_cdf(distribution, event, axes_pair[1])
    return axes_pair


def plot_update(prior: Distribution, posterior: Distribution, ax: Axes | None, suffix: str = "") -> Axes:
    posterior_grid, full_grid = _choose_grid([posterior]), _choose_grid([prior, posterior])
    # Limit the range, so that the posterior stays visible under a diffuse prior.
    max_distance = 1.5 * np.ptp(posterior_grid)
    lower_limit, upper_limit = (
        max(full_grid[0], posterior_grid[0] - max_distance),
        min(full_grid[-1], posterior_grid[-1] + max_distance),
    )
    x = np.unique(
        [
            *posterior_grid,
            *full_grid[(lower_limit <= full_grid) & (full_grid <= upper_limit)],
            *np.linspace(lower_limit, upper_limit, 300),
        ]
    )
    axes: Axes = _ensure_axes(ax)
    color = f"C{len(axes.lines) // 2}"
    curves = [distribution.density(x) for distribution in (prior, posterior)]
    axes.plot(x, curves[0], "--", color=color if suffix else _MUTED_COLOR, label=_format_label(f"prior{suffix}"))
    axes.plot(x, curves[1], color=color, label=_format_label(f"posterior{suffix}"))
    axes.fill_between(x, curves[1], color=color, alpha=0.15, linewidth=0)
    _limit_height(axes, [np.asarray(line.get_ydata()) for line in axes.lines])
    axes.set(xlabel="" if suffix else _format_label(prior.symbol), ylabel="density")
    axes.legend(frameon=False)
    return axes


def plot_bars(series: Mapping[str, Mapping[Any, Answer]], ax: Axes | None) -> Axes:
    heights = {label: list(map(float, answers.values())) for label, answers in series.items()}
    axes: Axes = _ensure_axes(ax)
    for shift, color, (label, answers) in zip((-0.2, 0.2), ("0.7", _PRIMARY_COLOR), series.items(), strict=True):
        bars = axes.bar(np.arange(len(answers)) + shift, heights[label], 0.38, color=color, label=label)
        axes.bar_label(bars, [_format_label(answer.short_form) for answer in answers.values()], padding=2)
        axes.set_xticks(range(len(answers)), list(map(_format_label, answers)))
    axes.set(ylabel="probability", ylim=(0, 1.2), yticks=np.linspace(0, 1, 5))
    axes.legend(frameon=False, ncols=2, loc="upper center")
    return axes


class Branch(NamedTuple):
    """A node of a probability tree."""

    label: str
    weight: Answer
    """The probability conditional on the ancestors."""
    joint: Answer
    branches: Iterable[Branch]


def plot_tree(branches: Iterable[Branch], levels: Sequence[Expr], ax: Axes | None) -> Axes:
    row_counter = count()
    nodes: list[tuple[int, float, Branch, list[float]]] = []
    """The depth, the row, the branch and the rows of the children of each node."""

    def lay_out_branch(branch: Branch, depth: int) -> float:
        child_rows = [lay_out_branch(child, depth + 1) for child in branch.branches]
        row = float(np.mean(child_rows)) if child_rows else next(row_counter)
        if row >= MAX_LEAF_COUNT:
            raise LimitError(f"cannot draw a tree with more than {MAX_LEAF_COUNT} leaves")
        nodes.append((depth, row, branch, child_rows))
        return row

    root_rows = [lay_out_branch(branch, 1) for branch in branches]
    leaf_count, depth = next(row_counter), max(node[0] for node in nodes)
    axes: Axes = _ensure_axes(ax, subplot_size=(2 * depth + 1.8, 0.36 * leaf_count + 1))
    parents = {(level + 1, child): row for level, row, _, child_rows in nodes for child in child_rows}
    parents |= {(1, row): float(np.mean(root_rows)) for row in root_rows}
    alignment: dict[str, Any] = {"ha": "center", "va": "center"}
    for level, row, branch, child_rows in nodes:
        start = parents[level, row]
        axes.plot([level - 1, level], [start, row], color=_MUTED_COLOR, linewidth=1)
        box = {"boxstyle": "round,pad=0.1", "facecolor": "white", "edgecolor": "none"}
        axes.text(
            level - 0.4,
            0.4 * start + 0.6 * row,
            _format_label(branch.weight.short_form),
            color=_PRIMARY_COLOR,
            fontsize=9,
            bbox=box,
            **alignment,
        )
        axes.text(
            level,
            row,
            _format_label(branch.label),
            bbox=box | {"boxstyle": "round", "edgecolor": _MUTED_COLOR},
            **alignment,
        )
        if not child_rows:
            axes.text(depth + 0.5, row, _format_label(branch.joint.short_form), **alignment)
    for column, column_header in (*enumerate(levels, 1), (depth + 0.5, "joint")):
        axes.text(column, -1, _format_label(column_header), color="0.35", **alignment)
    axes.set(xlim=(-0.05, depth + 0.75), ylim=(leaf_count - 0.4, -1.4))
    axes.set_axis_off()
    return axes


def plot_curves(fits: Sequence[PolynomialFit], ax: Axes | None) -> Axes:
    x, t = (np.asarray(data, dtype=float) for data in (fits[0].x, fits[0].t))
    grid = np.linspace(x.min(), x.max(), 400)
    axes: Axes = _ensure_axes(ax)
    for fit in fits:
        penalty = f", λ = {float(fit.penalty):.3g}" if any(other_fit.penalty for other_fit in fits) else ""
        axes.plot(grid, np.asarray(fit(grid), dtype=float), label=f"M = {fit.degree}{penalty}")
    axes.plot(x, t, "o", color="black", markerfacecolor="white", label="data")
    margin = 0.45 * (np.ptp(t) or 1)  # An overfitted curve may leave the range of the data.
    axes.set(xlabel="x", ylabel="t", ylim=(t.min() - margin, t.max() + margin))
    axes.legend(frameon=False, fontsize=9, ncols=2 if len(fits) > 3 else 1)
    return axes
