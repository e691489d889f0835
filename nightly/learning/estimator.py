"""The learner as a scikit-learn classifier."""

from dataclasses import replace
from typing import Any, Self, get_args

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from constraints import Kind
from nightly.columns import levels, of_values
from nightly.learning import methods, predict
from nightly.learning.effects import listed_terms
from nightly.learning.examples import Examples
from nightly.learning.logistic import expit
from recovery.config.schema import Method
from recovery.models.terms import Array

_ONLY = "all"  # The name of the one regression, where no column names a strategy.


class StepwiseLogisticRegression(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A logistic regression that chooses its own terms, as the nightly job fits it.

    A pandas or polars frame may hold numbers in any unit, flags, text and missing values. Text is a
    category, even where it looks like a number.

    `method` is "shared" or "published". `strategy` names a column of a frame: each of its values
    then gets a regression of its own, and one that was never seen gets a chance of one half.
    With `oldest_first`, the order of the rows counts: where an effect has changed, predictions
    follow the newest rows.

    After fitting, `terms_` lists the terms that entered, with odds ratios and intervals, and
    `model_` holds the regressions.
    """

    def __init__(
        self, method: Method = "shared", strategy: str | None = None, oldest_first: bool = False
    ) -> None:
        self.method = method
        self.strategy = strategy
        self.oldest_first = oldest_first

    def fit(self, X: Any, y: Any) -> Self:
        """Chooses the terms, and fits them. `y` must have two classes."""
        if self.method not in get_args(Method):
            raise ValueError(f"`method` must be one of {get_args(Method)}, not {self.method!r}.")
        features, strategies = self._read(X, reset=True)
        outcomes = self._read_classes(y)
        check_consistent_length(strategies, outcomes)
        names, arm = np.unique(strategies, return_inverse=True)
        examples = Examples.plain(features, names.tolist(), arm, outcomes)
        ages = examples.age if self.oldest_first else np.zeros_like(examples.age)
        kinds: dict[str, Kind] = {
            column.name: "category" if column.dtype == pl.String else "number"
            for column in features
        }
        self.model_ = methods.fit(replace(examples, age=ages, kinds=kinds), self.method)
        self.terms_ = listed_terms(self.model_)
        return self

    def decision_function(self, X: Any) -> Array:
        """Gives each row's log-odds of the second class."""
        check_is_fitted(self)
        features, strategies = self._read(X, reset=False)
        names, arm = np.unique(strategies, return_inverse=True)
        log_odds = predict.log_odds(self.model_, features, len(arm), names.tolist())
        return np.nan_to_num(log_odds[np.arange(len(arm)), arm])

    def predict_proba(self, X: Any) -> Array:
        """Gives each row's probability of each class."""
        log_odds = self.decision_function(X)
        return np.column_stack([expit(-log_odds), expit(log_odds)])

    def predict(self, X: Any) -> Array:
        """Gives each row's likelier class."""
        is_second = self.decision_function(X) > 0
        return np.asarray(self.classes_[is_second.astype(int)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags

    def _read(self, X: Any, reset: bool) -> tuple[pl.DataFrame, Array]:
        """Gives the features, and each row's strategy."""
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            columns = [_column(X[name]) for name in X.columns]
        else:
            numbers = validate_data(
                self, X, reset=reset, dtype=float, ensure_all_finite="allow-nan"
            )
            columns = [pl.Series(values, nan_to_null=True) for values in numbers.T]
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(len(columns))])
        features = pl.DataFrame(dict(zip(names, columns, strict=True)))
        if self.strategy is None:
            return features, np.full(len(features), _ONLY)
        if self.strategy not in features or features[self.strategy].null_count():
            raise ValueError(f"`strategy` must name a column with no gaps, not {self.strategy!r}.")
        return features.drop(self.strategy), levels(features[self.strategy]).to_numpy().astype(str)

    def _read_classes(self, y: Any) -> Array:
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        if type_of_target(y) != "binary":
            raise ValueError("Only binary classification is supported. Give `y` two classes.")
        self.classes_, outcomes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("`y` has only one class, so there is nothing to tell apart.")
        return outcomes


def _column(values: Any) -> pl.Series:
    """Takes a column of either library, with null for whatever is missing."""
    if not isinstance(values, pl.Series):
        is_category = values.dtype == "category"
        values = of_values(str(values.name), values.astype(object).where(values.notna(), None))
        values = levels(values) if is_category else values
    column: pl.Series = values
    if column.dtype.is_float():
        if column.is_infinite().any():
            raise ValueError(f"The column {column.name!r} holds infinity. Use NaN where unknown.")
        return column.fill_nan(None)
    return column if column.dtype.is_numeric() or column.dtype == pl.Boolean else levels(column)
