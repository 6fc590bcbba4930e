"""A Bayes classifier with exact results and derivations."""

from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np

from symbayes.expr import Expr, SymbayesError, get_rational
from symbayes.numeric.arguments import reject_masked_entries
from symbayes.numeric.frames import Array
from symbayes.probability.classification import Classification
from symbayes.probability.conversion import compute_float_value, convert_to_exact_expr
from symbayes.probability.distribution import Distribution
from symbayes.probability.experiments import normalize_weights
from symbayes.probability.likelihoods import (
    FeatureLikelihoods,
    GaussianLikelihoods,
    LikelihoodModel,
    ObservedLikelihoods,
)

LossTable = Mapping[Hashable, Mapping[Hashable, Any]]


class BayesClassifier:
    """A classifier defined by a prior and a likelihood for each class.

    `priors` maps each class to a probability or a count. `likelihoods` maps each class to one of: the likelihood of a
    single observation; a table of counts or probabilities; a distribution; or a list of tables and distributions, one
    per feature, which are assumed independent within a class.

    `loss[action][class]` is the cost of an action when that class is the true one. A square array in the order of the
    classes is accepted too.

    >>> likelihoods = {"short": sb.Poisson(1), "long": sb.Poisson(5)}
    >>> sb.BayesClassifier({"short": 0.5, "long": 0.5}, likelihoods).classify(4).decision
    'long'
    """

    def __init__(self, priors: Mapping[Any, Any], likelihoods: Mapping[Any, Any], loss: LossTable | Any = None) -> None:
        _check_same_classes(priors=priors, likelihoods=likelihoods)
        ordered_likelihoods = {label: likelihoods[label] for label in priors}
        is_model = any(
            isinstance(likelihood, Distribution | Mapping | list | tuple) for likelihood in ordered_likelihoods.values()
        )
        self._initialize_model(
            priors,
            FeatureLikelihoods(ordered_likelihoods) if is_model else ObservedLikelihoods(ordered_likelihoods),
            loss,
        )

    def _initialize_model(self, priors: Mapping[Any, Any], likelihoods: LikelihoodModel, loss: LossTable | Any) -> None:
        if len(priors) < 2 or len(set(map(str, priors))) < len(priors):
            raise SymbayesError(f"priors must have two or more classes with different names, not {list(priors)}")
        self.classes = tuple(priors)
        self.priors = dict(zip(priors, normalize_weights(priors), strict=True))
        self.likelihoods, self.loss = likelihoods, None if loss is None else _convert_loss(loss, self.classes)

    @classmethod
    def from_counts(cls, totals: Mapping[Any, int], matching: Mapping[Any, int], loss: Any = None) -> BayesClassifier:
        """Build a classifier from the class sizes `totals` and the counts `matching` the observed object."""
        _check_same_classes(totals=totals, matching=matching)
        for label, total in totals.items():
            if not 0 <= matching[label] <= total or not total:
                raise SymbayesError(f"{label!r} needs a positive total, and a matching count from 0 to that total")
        return cls(
            totals, {label: convert_to_exact_expr(count) / totals[label] for label, count in matching.items()}, loss
        )

    @classmethod
    def fit(
        cls,
        features: Any,
        labels: Any,
        *,
        model: Literal["gaussian", "categorical"] = "gaussian",
        smoothing: float = 0,
        loss: Any = None,
    ) -> BayesClassifier:
        """Fit a naive Bayes classifier by maximum likelihood to one row of `features` and one of `labels` per
        observation.

        For the categorical `model`, `smoothing` is added to each count. For the Gaussian one, `smoothing` times the
        largest feature variance is added to each variance.
        """
        if model not in _FITTER_BY_MODEL or not smoothing >= 0:
            raise SymbayesError(
                f"model must be {' or '.join(map(repr, _FITTER_BY_MODEL))} and smoothing at least 0,"
                f" but got model={model!r} and smoothing={smoothing!r}"
            )
        reject_masked_entries("features", features)
        reject_masked_entries("labels", labels)
        try:
            table, labels = np.asarray(features, dtype=float if model == "gaussian" else object), np.asarray(labels)
        except TypeError, ValueError:
            raise SymbayesError(
                "the features must be a rectangular array of numbers, unless model='categorical'"
            ) from None
        table = table[:, None] if table.ndim == 1 else table
        if table.ndim != 2 or labels.shape != table.shape[:1] or not table.size:
            raise SymbayesError(f"expected one label for each row, but got shapes {table.shape} and {labels.shape}")
        if (is_missing := (labels != labels) | (table != table).any(axis=1)).any():
            raise SymbayesError(f"row {is_missing.argmax()} has a label or a feature that is missing")
        groups = {label: table[labels == label] for label in np.unique(labels).tolist()}
        classifier = object.__new__(cls)
        classifier._initialize_model(
            {label: len(rows) for label, rows in groups.items()},
            _FITTER_BY_MODEL[model](table, groups, smoothing),
            loss,
        )
        return classifier

    def classify(self, x: Any = None) -> Classification:
        """Classify the observation `x` exactly. Omit `x` if the likelihoods are those of a single observation."""
        if x is None and not isinstance(self.likelihoods, ObservedLikelihoods):
            raise SymbayesError("classify needs an observation x")
        reject_masked_entries("x", x)
        return Classification(self, self.likelihoods.compute_factors(x))

    def posteriors(self, rows: Any) -> Array:
        """Return the posteriors in floating point, with a row for each of `rows` and a column for each of `classes`."""
        reject_masked_entries("rows", rows)
        posteriors = self.likelihoods.compute_posteriors(self._prior_floats, rows)
        if np.isnan(posteriors).any():
            row = np.isnan(posteriors).any(axis=1).argmax()
            raise SymbayesError(f"row {row} has no posterior: its evidence is 0, or one of its features is missing")
        return posteriors

    def predict(self, rows: Any) -> Array:
        """Return the decision for each of `rows`. A tie selects the first option; `classify` reports ties."""
        options, scores = self.classes, self.posteriors(rows)
        if self.loss is not None:
            costs = np.array([[compute_float_value(cost) for cost in row.values()] for row in self.loss.values()])
            options, scores = tuple(self.loss), -scores @ costs.T
        return np.asarray(_make_label_array(options)[scores.argmax(axis=1)])

    @cached_property
    def _prior_floats(self) -> Array:
        return np.array([compute_float_value(prior) for prior in self.priors.values()])

    def __repr__(self) -> str:
        return f"Bayes classifier of {', '.join(map(str, self.classes))}"


def _check_same_classes(**tables: object) -> None:
    keys = {frozenset(table) if isinstance(table, Mapping) else None for table in tables.values()}
    if None in keys or len(keys) > 1:
        raise SymbayesError(f"{' and '.join(tables)} must be dictionaries with the same classes as their keys")


def _make_label_array(labels: tuple[Hashable, ...]) -> Array:
    """Return `labels` as a 1-D array, without NumPy's conversion of mixed types to strings and of tuples to rows."""
    is_uniform = len(set(map(type, labels))) == 1 and not isinstance(labels[0], tuple)
    return np.array(labels) if is_uniform else np.fromiter(labels, dtype=object)


def _fit_gaussians(table: Array, groups: Mapping[Hashable, Array], smoothing: float) -> LikelihoodModel:
    if not np.isfinite(table).all():
        raise SymbayesError(f"row {np.argwhere(~np.isfinite(table))[0, 0]} has a feature that is missing or infinite")
    # After subtracting one row, the variance of a constant feature is exactly 0 and not a rounding error.
    variances = np.array([(rows - rows[0]).var(axis=0) for rows in groups.values()])
    variances += smoothing and smoothing * (table - table[0]).var(axis=0).max()
    for label, class_variances in zip(groups, variances, strict=True):
        if not class_variances.all():
            raise SymbayesError(
                f"feature {class_variances.argmin()} is constant in class {label!r}: pass a positive `smoothing`"
            )
    return GaussianLikelihoods(np.array([rows.mean(axis=0) for rows in groups.values()]), variances)


def _fit_tables(table: Array, groups: Mapping[Hashable, Array], smoothing: float) -> LikelihoodModel:
    feature_values = [list(dict.fromkeys(column)) for column in table.T]
    pseudocount = get_rational(convert_to_exact_expr(smoothing)) or 0

    def compute_masses(column: Array, values: list[Any]) -> dict[Any, Expr]:
        counts = Counter(column)
        return {
            v: convert_to_exact_expr(counts[v] + pseudocount)
            / convert_to_exact_expr(len(column) + pseudocount * len(values))
            for v in values
        }

    return FeatureLikelihoods(
        {label: list(map(compute_masses, rows.T, feature_values, strict=True)) for label, rows in groups.items()}
    )


_FITTER_BY_MODEL = {"gaussian": _fit_gaussians, "categorical": _fit_tables}


def _convert_loss(loss: Any, classes: tuple[Hashable, ...]) -> dict[Hashable, dict[Hashable, Expr]]:
    if not isinstance(loss, Mapping):
        if np.shape(np.asarray(loss, dtype=object)) != (len(classes),) * 2:
            raise SymbayesError("loss must have a row for each decision and a column for each true class")
        loss = {action: dict(zip(classes, row, strict=True)) for action, row in zip(classes, loss, strict=True)}
    for action, row in loss.items():
        if not isinstance(row, Mapping) or set(row) != set(classes):
            raise SymbayesError(f"the loss of {action!r} needs a cost for each class: {', '.join(map(str, classes))}")
    return {action: {label: convert_to_exact_expr(row[label]) for label in classes} for action, row in loss.items()}
