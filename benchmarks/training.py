"""Retraining beside a stepwise loop over statsmodels, and importing a million rows.

Name the parts to run, or none for all: lead, importing.
"""

import tempfile
import warnings
from collections import defaultdict
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import statsmodels.api as sm

from benchmarks.common import CONFIG, fill, open_line, run_parts, seconds, situations, table
from benchmarks.harness.processes import measured
from nightly import retrain
from nightly.learning import methods
from nightly.learning.design import design
from nightly.learning.shared.pool import Pool
from nightly.partitions.log import Log
from nightly.training.recovery import RecoveryTrainer


def stepwise_with_statsmodels(examples, steps=False):
    """Forward and backward by BIC, refitting for every candidate.

    `steps` adds those of the shared method.
    """
    features = (
        examples.features.to_dummies(pl.selectors.string(), drop_first=True)
        .cast(pl.Float64)
        .to_numpy()
    )
    if steps:
        offered = [candidate.term for candidate in Pool(examples).first()]
        features = design(examples.features, np.arange(len(examples)), offered)
    for _, rows in examples.arms():
        x = features[rows]
        x, y, columns = sm.add_constant(x[:, x.std(0) > 0]), examples.y[rows], [0]

        def bic(kept, x=x, y=y):
            try:
                return sm.Logit(y, x[:, kept]).fit(disp=0).bic
            except np.linalg.LinAlgError:
                return np.inf

        while True:
            moves = [
                [*columns, c] if c not in columns else [k for k in columns if k != c]
                for c in range(1, x.shape[1])
            ]
            if (best := min([columns, *moves], key=bic)) == columns:
                break
            columns = best


def lead():
    """A fit starts from the same table as the loop.

    A whole run also reads, labels, checks and publishes.

    Each figure is the median of rounds in which all take turns.
    """
    rows = []
    for size, rounds in ((11_000, 5), (200_000, 3)):
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            engines = {
                m: open_line(folder, f'{CONFIG}[policy]\nmethod = "{m}"')
                for m in ("published", "shared")
            }
            fill(engine := engines["shared"], size)
            examples = RecoveryTrainer(engine.config).examples(
                Log.read(engine.store, engine.config)["recovery"]
            )
            times, seeds = defaultdict(list), count(1)
            for _ in range(rounds):
                times["loop"].append(seconds(stepwise_with_statsmodels, examples))
                for method, engine in engines.items():
                    retrain(engine, force=True)
                    times[method, "fit"].append(seconds(methods.fit, examples, method))
                    fill(engine, 220, next(seeds))
                    times[method, "whole"].append(seconds(retrain, engine))
            if size == 11_000:
                with_steps = seconds(stepwise_with_statsmodels, examples, True)
        theirs = np.median(times["loop"])
        for method in engines:
            ours = (np.median(times[method, part]) for part in ("fit", "whole"))
            rows.append(
                (
                    f"{size:,}",
                    method,
                    f"{theirs:.2f}",
                    *(f"{t:.3f} ({theirs / t:.0f}x)" for t in ours),
                )
            )
    table(["decisions", "method", "statsmodels loop, s", "fit, s", "whole run, s"], rows)
    table(
        ["the loop on 11,000 decisions, given the steps that `shared` searches"],
        [[f"{with_steps:.1f} s"]],
    )


def importing():
    with tempfile.TemporaryDirectory() as folder:
        columns = pl.DataFrame(
            {"strategy": s, "success": int(y), **f} for f, s, y in situations(1_000_000)
        )
        row = pl.int_range(pl.len())
        calls = {
            "call_id": row // 2,
            "turn": 1 + 3 * (row % 2),
            "timestamp": pl.from_epoch(1_700_000_000 + row),
        }
        rows = []
        for name, frame in {
            "30 features": columns,
            "with calls, turns and times": columns.with_columns(**calls),
        }.items():
            (place := Path(folder, str(len(rows)))).mkdir()
            (place / "recovery.toml").write_text(CONFIG)
            frame.write_csv(place / "log.csv")
            rows.append((name, *measured(place, "import", "log.csv")))
    table(["a million rows of CSV", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    run_parts(lead, importing)
