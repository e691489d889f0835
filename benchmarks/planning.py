"""The planned points' worked examples through the real engine, and the time that planning takes.

All simulated.

Name the parts to run, or none for all: njfun_completion, eve_score, start_over, speed.
"""

import tempfile
from collections import defaultdict
from itertools import count, product
from pathlib import Path

import numpy as np

from benchmarks.common import open_line, run_parts, seconds, table, with_interval
from benchmarks.harness.inputs import ROOT, logged
from benchmarks.simulators import eve, njfun
from nightly import retrain
from nightly.partitions.log import Log
from nightly.training import planned
from recovery.config.loading import parse_config
from recovery.events import Ended
from recovery.simulation.line import Line
from recovery.simulation.worlds import World

GREEDY = (
    "[policy]\nexplore = 0\n"  # As in both papers, the learned policy is tested without exploring.
)
calls = map(str, count())


def example(name):
    return (ROOT / "examples" / f"{name}.toml").read_text()


def dialogue(engine, rng):
    call = next(calls)
    done = njfun.Dialogue(
        lambda point, state: engine.choose(point, call, state).action, rng
    ).completes()
    engine.end(call, reward=float(done))
    return done


def describe(engine, description):
    call = next(calls)
    return description.play(
        lambda state: engine.choose("listen", call, state).action,
        lambda reward, last: engine.reward(call, reward, ends_episode=last),
    )


def njfun_completion():
    found = defaultdict(list)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        with (
            tempfile.TemporaryDirectory() as folder,
            open_line(folder, example("njfun") + GREEDY, seed) as engine,
        ):
            found["exploratory"].append(np.mean([dialogue(engine, rng) for _ in range(311)]))
            retrain(engine)
            found["learned from those 311"].append(
                np.mean([dialogue(engine, rng) for _ in range(1500)])
            )
        for name, policy in njfun.USUAL.items():
            found[name].append(
                np.mean([njfun.Dialogue(policy, rng).completes() for _ in range(1500)])
            )
    table(
        ["NJFun policy", "completed, %"],
        [(name, with_interval(100 * np.array(r), ".1f")) for name, r in found.items()],
    )


def eve_score():
    """The thresholds are tuned on whole descriptions; exploring hears only their start."""
    found = defaultdict(list)
    for seed in range(10):
        rng = np.random.default_rng(seed)
        train, test = ([eve.Description.draw(rng) for _ in range(size)] for size in (4000, 1500))
        with (
            tempfile.TemporaryDirectory() as folder,
            open_line(folder, example("eve") + GREEDY, seed) as engine,
        ):
            for description in train:
                describe(engine, description)
            retrain(engine)
            found["learned"].append([describe(engine, description) for description in test])
        rules = [
            eve.two_thresholds(*pair)
            for pair in product([0.7, 0.8, 0.85, 0.9, 0.93, 0.96, 0.98], [6, 8, 10, 12])
        ]
        rule = max(
            rules, key=lambda rule: sum(description.play(rule).reward for description in train)
        )
        found["two thresholds"].append([description.play(rule) for description in test])
    rows = []
    for name, results in found.items():
        reward, points, time = np.mean(results, 1).T
        rows.append(
            (
                name,
                with_interval(reward, ".1f"),
                with_interval(points),
                with_interval(points / time, ".4f"),
            )
        )
    table(["Eve policy", "reward an image", "points an image", "points a second"], rows)


def start_over():
    rows = []
    for success in ("correct", "call"):
        found = []
        for seed in range(6):
            with tempfile.TemporaryDirectory() as folder:
                text = example("start_over").replace('success = "call"', f'success = "{success}"')
                config = parse_config(text, Path(folder, "recovery.toml"))
                line = Line(config, World(config, "start-over", seed), Path(folder, "log.db"), seed)
                played = [
                    r
                    for night in [*line.nights(retrain, baseline=3, learning=12)][-5:]
                    for r in night
                ]
                troubled = {r.call_id for r in played}
                ends = [
                    end.success
                    for end in logged(line.engine.store, Ended)
                    if end.call_id in troubled
                ]
            shares = (
                [r.decision.strategy == "ASO" for r in played],
                [r.outcome == "understood" for r in played],
                ends,
            )
            found.append([100 * np.mean(share) for share in shares])
        rows.append(
            (f"`{success}`", *(with_interval(column, ".0f") for column in np.transpose(found)))
        )
    table(["`success`", "starts over, %", "next turn recovered, %", "calls that succeed, %"], rows)


def speed():
    rows, rng = [], np.random.default_rng(0)
    for name, play in {
        "njfun": dialogue,
        "eve": lambda e, rng: describe(e, eve.Description.draw(rng)),
    }.items():
        with tempfile.TemporaryDirectory() as folder, open_line(folder, example(name)) as engine:
            for _ in range(100_000):
                play(engine, rng)
            whole, log = seconds(retrain, engine), Log.read(engine.store, engine.config)
            solving = seconds(planned.plan, engine.config, log, None, False)
        rows.append(
            (name, f"{sum(map(len, log.tables.values())):,}", f"{solving:.1f}", f"{whole:.1f}")
        )
    table(["100,000 episodes", "decisions", "planning, s", "from store to published, s"], rows)


if __name__ == "__main__":
    run_parts(njfun_completion, eve_score, start_over, speed)
