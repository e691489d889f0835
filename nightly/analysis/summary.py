"""One strategy's model as the regression table that an analyst knows from statsmodels."""

from math import prod

import numpy as np
import polars as pl
from sklearn import metrics
from statsmodels.base.model import LikelihoodModel, LikelihoodModelResults
from statsmodels.iolib.summary import Summary

from nightly.evidence.log import read_log
from nightly.learning.logistic import symmetric
from recovery.deployment import Deployment
from recovery.errors import NotFound
from recovery.models import terms
from recovery.models.format import Regression
from recovery.models.terms import Term
from recovery.points.policies import Policies
from recovery.protocol.messages import RECOVERY

_SHRUNK = (
    "Coefficients are shrunk towards zero, and sum the shared and the own effect.\n"
    "Terms with too little evidence for the dashboard are listed too."
)
_SELECTED = "The terms were chosen on these same labels, so the intervals are too narrow."
_PAIRS = "In a product, each factor is measured from its mean."


def summary(deployment: Deployment, strategy: str) -> Summary:
    """Gives the serving model of a strategy, with its coefficients in the features' own units."""
    policies = Policies(deployment.config, deployment.versions.serving())
    policies.recovery.menu.require("strategy", [strategy])
    model = policies.recovery.model
    if not model or strategy not in model.by_name:
        raise NotFound(f"`{strategy}` has no model yet. Run `recovery nightly` once it has labels.")
    fit = model.by_name[strategy]
    used = [model.terms[column] for column in fit.columns]
    names = [*map(terms.name, used)]
    about_model = [
        ("Strategy:", [strategy]),
        ("Model:", [f"Logit, {model.method}"]),
        ("Model version:", [policies.number]),
        ("No. Observations:", [fit.rows]),
    ]
    decisions = read_log(deployment.store, deployment.config, may_be_read_only=True)[RECOVERY]
    record = _track_record(decisions.rows.filter(action=strategy))
    results = _results(fit, used)
    table = Summary()
    table.add_table_2cols(
        results, "Logit Regression Results", about_model, record, "success", names
    )
    table.add_table_params(results, "success", names, use_t=False)
    notes = [_SHRUNK if model.method == "shared" else _SELECTED]
    if any(len(term) == 2 for term in used):
        notes.append(_PAIRS)
    table.add_extra_txt(notes)
    return table


def _results(fit: Regression, used: list[Term]) -> LikelihoodModelResults:
    """Takes the scaling out of each term, and the centring out of those with one factor."""
    to_own_units = np.diag([1 / prod(factor.scale for factor in term) for term in used])
    for at, term in enumerate(used):
        if len(term) == 1:
            to_own_units[0, at] = -term[0].centre / term[0].scale
    covariance = symmetric(fit.covariance)
    return LikelihoodModelResults(
        LikelihoodModel(np.zeros(1)),
        params=to_own_units @ fit.coefficients,
        normalized_cov_params=to_own_units @ covariance @ to_own_units.T,
    )


def _track_record(rows: pl.DataFrame) -> list[tuple[str, list[object]]]:
    """Scores the estimates that were logged, each of which was made before its label was known."""
    rows = rows.drop_nulls(["y", "estimate"])
    # A label between 0 and 1 counts as a success and as a failure, each with its share.
    outcomes = np.repeat([1, 0], len(rows))
    estimates = np.tile(rows["estimate"], 2)
    weights = np.concatenate([rows["weight"] * rows["y"], rows["weight"] * (1 - rows["y"])])
    scorers = {
        "Their log loss:": metrics.log_loss,
        "Their Brier score:": metrics.brier_score_loss,
        "Their ROC AUC:": metrics.roc_auc_score,
    }
    has_both = len({*outcomes[weights > 0]}) == 2
    record: list[tuple[str, list[object]]] = [("Live estimates:", [len(rows)])]
    for name, score in scorers.items():
        text = f"{score(outcomes, estimates, sample_weight=weights):.3f}" if has_both else "-"
        record.append((name, [text]))
    return record
