"""Whether labels can be believed, and whether a candidate model is fit to serve.

Each gives an objection or None.
"""

import numpy as np
import polars as pl

from nightly.labelling import labels
from nightly.labelling.decision_table import Decisions
from nightly.learning import methods, predict
from nightly.training.tasks import Task
from recovery.models.format import Regressions

ENOUGH = 30  # labels from which a comparison says anything
SEASONED = 100  # labels behind a model, from which it may be believed over new ones
SEASONED_EACH = 40  # and this many for each of its regressions, on average
SURPRISE = 5.0  # standard errors
WORSE = 3.5  # standard errors; a night has few calls, and the test is made every night
NEGLIGIBLE = 0.01  # of log loss
TRIAL_ROWS = 150_000  # newest rows that the trial model is fitted on


def one_sided(task: Task, everything: Decisions, labelled: Decisions) -> str | None:
    """Objects to a log that cannot show both outcomes, since it would teach nonsense."""
    live, reviewed = (
        labelled.rows.filter(source=source)["label"] for source in ("automatic", "reviewed")
    )
    blind = everything.rows["why"].is_in([labels.UNENDED.why, labels.UNNUMBERED.why]).sum()
    if not len(labelled):
        return f"None of the {len(everything):,} decisions has a label yet. {task.remedy}."
    if len(reviewed) >= max(1, len(live)):
        # People label this line, and the bot's reports hardly matter.
        return None
    if "success" not in live and (
        len(live) + blind >= ENOUGH or len(live) + len(reviewed) == len(labelled)
    ):
        return f"The live log shows no success, which usually means that it cannot. {task.remedy}."
    if "failure" not in live and len(live) >= 10 * ENOUGH:
        return f"The live log shows no failure in {len(live):,} labels. {task.remedy}."
    return None


def is_seasoned(model: Regressions) -> bool:
    """Says whether a model rests on enough labels to be believed over new ones."""
    rows = sum(fit.rows for fit in model.by_name.values())
    return rows >= max(SEASONED, SEASONED_EACH * len(model.by_name))


def surprise(task: Task, serving: Regressions, fresh: Decisions) -> str | None:
    """Objects to new labels that contradict the serving model by far more than chance would."""
    if len(fresh) < ENOUGH or not is_seasoned(serving):
        return None
    examples = task.examples(fresh)
    y = examples.y
    p = predict.chances(serving, examples)
    spread = p * (1 - p)
    logit = np.log(p / (1 - p))
    rate = y.mean()
    expected = p.mean()
    collapsed = min(rate / expected, (1 - rate) / (1 - expected)) < 0.25
    if collapsed and abs((y - p).sum()) > SURPRISE * spread.sum() ** 0.5:
        return (
            f"{rate:.0%} of {len(fresh):,} new labels are successes, "
            f"where {expected:.0%} were expected"
        )
    # Spiegelhalter's test, for log loss.
    excess = (p - y) @ logit / (spread @ logit**2 + 1e-9) ** 0.5
    if excess > SURPRISE and predict.log_loss(y, p).mean() > np.log(2) + 0.02:
        return f"the serving model predicts {len(fresh):,} new labels worse than a coin"
    return None


def held_out(
    task: Task, serving: Regressions, labelled: Decisions, seen_to: int
) -> tuple[bool, str]:
    """Compares a trial model with the serving one, on new calls that neither has seen."""
    held = (pl.col("position") > seen_to) & (pl.col("call") % 3 == 0)
    test = labelled.filter(held)
    train = labelled.tail(TRIAL_ROWS + len(test)).filter(~held)
    if min(len(test), len(train)) < ENOUGH:
        return True, "too few new labels for a held-out comparison"
    trial = methods.fit(task.examples(train.tail(TRIAL_ROWS)), task.config.policy.method)
    examples = task.examples(test)
    new, old = (
        predict.log_loss(examples.y, predict.chances(model, examples)) for model in (trial, serving)
    )
    by_call = np.bincount(examples.call, new - old - (new - old).mean())
    error = (by_call @ by_call) ** 0.5 / len(examples)
    passed = bool((new - old).mean() < max(WORSE * error, NEGLIGIBLE))
    return (
        passed,
        f"held-out log loss {new.mean():.3f}, against {old.mean():.3f} for the serving model",
    )
