"""Which questions fail, how runs of failures end, and how each re-prompt fares.

It takes a frame of turns in the order of their calls, with `call`, `turn`, `understood`, `state`,
`text`, `prompt` and `is_lost`. A log from before the service and the live one are surveyed alike.
"""

import polars as pl

from nightly.analysis import intervals
from nightly.analysis.findings import PromptFindings, QuestionFindings, RunEnds, Survey
from nightly.learning.settings import SETTINGS
from nightly.partitions.log import Log
from recovery.config.compiled import Config

QUESTIONS = 25  # that are listed
PROMPTS = 12
UTTERANCES = 5  # for each question
LONGEST_RUN = 5  # at which longer ones are counted too
REPORTED = 0.8  # share of turns that must be on record, and have a state, for rates to be given

_FAILED = ~pl.col("understood")
_UNREPORTED = (
    "The bot does not report its understood turns, so there are no rates. Send every turn."
)
_UNPLACED = "Understood turns come without the feature `state`, so no question has a rate. Send it."


def survey(turns: pl.DataFrame, fewest_callers: int = 1) -> Survey:
    """Words are quoted only if that many callers said them."""
    follows = (pl.col("call") == pl.col("call").shift(-1)) & (pl.col("turn").diff(-1) == -1)
    turns = turns.with_columns(
        failed=_FAILED,
        recovered=pl.when(_FAILED & follows).then(pl.col("understood").shift(-1)),
        run=(~(_FAILED & follows)).shift().fill_null(True).cum_sum(),
    )
    failures = turns.filter(_FAILED)
    return Survey(
        calls=turns["call"].n_unique(),
        turns=len(turns),
        non_understandings=len(failures),
        failure_rate=intervals.rate(turns, "failed"),
        recovery_rate=intervals.rate(failures, "recovered"),
        calls_lost=int(failures["is_lost"].sum()),
        questions=[
            _question(turns.filter(pl.col("state").eq_missing(state)), fewest_callers)
            for state in _commonest(failures, "state", QUESTIONS)
        ],
        runs=_runs(failures),
        prompts=[
            _prompt(failures.filter(prompt=prompt))
            for prompt in _commonest(failures.drop_nulls("prompt"), "prompt", PROMPTS)
        ],
    )


def live_survey(log: Log, config: Config) -> Survey | None:
    """Surveys the turns that a bot has sent. It gives no rate that unreported turns would bend."""
    turns = log.turns()
    if turns.is_empty():
        return None
    titles = {name: config.titled(name) for name in config.strategies}
    turns = turns.with_columns(prompt=pl.col("strategy").replace(titles)).sort("call", "turn")
    found = survey(turns, SETTINGS.level_calls)
    understood = turns.filter("understood")
    taken = int(turns.group_by("call").agg(pl.max("turn"))["turn"].sum())
    if understood.is_empty() or len(turns) < REPORTED * taken:
        found.caveat = _UNREPORTED
        found.failure_rate = found.recovery_rate = None
        found.runs = []
        for prompt in found.prompts:
            prompt.recovery_rate = None
    elif turns["state"].count() and understood["state"].count() < REPORTED * len(understood):
        found.caveat = _UNPLACED
    for question in found.questions if found.caveat else ():
        question.failure_rate = None
        question.recovery_rate = question.recovery_rate if found.recovery_rate else None
    return found


def _commonest(rows: pl.DataFrame, column: str, most: int) -> pl.Series:
    counts = rows.group_by(column).len().sort("len", column, descending=[True, False])
    return counts[column].head(most)


def _question(turns: pl.DataFrame, fewest_callers: int) -> QuestionFindings:
    failures = turns.filter(_FAILED)
    words = pl.col("text").str.to_lowercase().str.strip_chars(" .,!?").str.head(200)
    said = (
        failures.drop_nulls("text")
        .group_by(words)
        .agg(pl.len(), pl.n_unique("call"))
        .filter(pl.col("call") >= fewest_callers)
        .sort("len", "text", descending=[True, False])
    )
    return QuestionFindings(
        state=turns["state"][0],
        turns=len(turns),
        failures=len(failures),
        failure_rate=intervals.rate(turns, "failed"),
        recovery_rate=intervals.rate(failures, "recovered"),
        calls_lost=int(failures["is_lost"].sum()),
        said=said.head(UTTERANCES).select("text", "len").rows(),
    )


def _runs(failures: pl.DataFrame) -> list[RunEnds]:
    place = pl.int_range(1, pl.len() + 1).over("run").clip(upper_bound=LONGEST_RUN)
    counts = (
        failures.with_columns(place=place)
        .group_by("place")
        .agg(
            pl.len(),
            pl.sum("recovered"),
            (~pl.col("recovered")).sum().alias("again"),
            pl.sum("is_lost"),
        )
    )
    return [RunEnds(*row) for row in counts.sort("place").iter_rows()]


def _prompt(failures: pl.DataFrame) -> PromptFindings:
    return PromptFindings(
        failures["prompt"][0], len(failures), intervals.rate(failures, "recovered")
    )
