"""The experiment of 2006, on simulated callers, with each of the two methods."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from statsmodels.stats.proportion import proportions_ztest

from benchmarks.common import table, with_interval
from benchmarks.race.course import STRATEGIES
from nightly import retrain
from nightly.analysis.days import fit_curve
from nightly.analysis.overview import update_findings
from recovery.config.loading import parse_config
from recovery.simulation import LETS_GO
from recovery.simulation.line import BASELINE_NIGHTS, Line
from recovery.simulation.worlds import World


def _before_and_after(nights):
    """Gives the paper's comparison: the rates of both periods, and the p of their difference."""
    periods = [
        [r.outcome == "understood" for night in part for r in night if r.outcome]
        for part in (nights[:BASELINE_NIGHTS], nights[BASELINE_NIGHTS:])
    ]
    _, p_value = proportions_ztest([*map(sum, periods)], [*map(len, periods)])
    return *map(np.mean, periods), p_value


def main():
    seeds, columns = range(6), {}
    for method in ("published", "shared"):
        config = parse_config(
            LETS_GO.read_text().replace(
                'method = "shared"', f'method = "{method}"\nexplore = 0.05'
            ),
            LETS_GO,
        )
        changes, days, mixes = [], [], []
        for seed in seeds:
            with tempfile.TemporaryDirectory() as folder:
                line = Line(config, World(config, "lets-go", seed), Path(folder, "log.db"), seed)
                nights = [*line.nights(retrain)]
                findings = update_findings(line.engine)
            changes.append(_before_and_after(nights))
            days.append([day.rate.estimate for day in findings.days])
            mixes.append(
                [
                    Counter(r.decision.strategy for night in part for r in night)
                    for part in (nights[:BASELINE_NIGHTS], nights[-14:])
                ]
            )
        curve = fit_curve(
            np.arange(len(days[0]), dtype=float), np.mean(days, 0), np.full(len(days[0]), 200)
        )
        moves = {
            s: mixes[0][1][s] / mixes[0][1].total() - mixes[0][0][s] / mixes[0][0].total()
            for s in STRATEGIES
        }
        ranked = [f"{s} {100 * moves[s]:+.0f}" for s in sorted(moves, key=moves.get, reverse=True)]
        before, after, p_values = np.transpose(changes)
        columns[method] = {
            "before, %": with_interval(100 * before, ".1f"),
            "after, %": with_interval(100 * after, ".1f"),
            "gain, points": with_interval(100 * (after - before), ".1f"),
            "median p of one run": f"{np.median(p_values):.2g}",
            "curve A, B, C, D": f"{curve.a:.3f}, {curve.b:.3f}, {curve.c:.2f}, {curve.d:.1f}",
            "mix in the first world, points": ", ".join(ranked[:2] + ranked[-2:]),
        }
    table(
        ["simulated", *columns],
        [(row, *(column[row] for column in columns.values())) for row in columns["shared"]],
    )


if __name__ == "__main__":
    main()
