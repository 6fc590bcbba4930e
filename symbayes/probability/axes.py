"""The type of matplotlib's axes, which signatures can name although matplotlib is an optional dependency."""

lazy from matplotlib import axes

type Axes = axes.Axes
