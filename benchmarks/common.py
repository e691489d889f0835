"""What the benchmarks share: timing, tables, and a large log."""

import os
import sys
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy import stats

from recovery import events
from recovery.config.loading import load_config
from recovery.events import Decided, Ended, Turn
from recovery.history import History
from recovery.ids import new_id
from recovery.simulation.line import rehearsal
from recovery.store.base import Entry

STRATEGIES = [f"S{at}" for at in range(11)]
RULES = [
    "f0 > -1",
    "f1 < 1.5",
    "f2 > -2 and f3 < 2",
    "nonu_in_a_row < 5",
    'state != "results"',
    'not (last_strategy == "S5" and repeats >= 2)',
    "f4 + f5 < 3",
    "turn < 40 or nonu_ratio < 0.5",
]
STATES = ["greeting", "place", "time", "route", "confirm", "results"]
CONFIG = '[features]\nstate = "category"\n' + "".join(f'f{at} = "number"\n' for at in range(6))
CONFIG += "".join(
    f"[strategies.{name}]\nprompt = 'Sorry, {name}.'\n"
    + (f"when = '{RULES[at]}'\n" if at < len(RULES) else "")
    for at, name in enumerate(STRATEGIES)
)


def situations(count, seed=0):
    """Gives 24 numbers, 5 flags and a category, a random strategy, and its outcome."""
    effects, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    shared = effects.normal(0, 0.4, 29) * (effects.random(29) < 0.25)
    own = effects.normal(0, 0.6, (11, 29)) * (effects.random((11, 29)) < 0.08)
    for start in range(0, count, 10_000):
        size = min(10_000, count - start)
        x, arms = rng.normal(size=(size, 29)).round(3), rng.integers(11, size=size)
        x[:, 24:] = x[:, 24:] > 0.5
        successes = rng.random(size) < 1 / (1 + np.exp(0.6 - (x * (shared + own[arms])).sum(1)))
        for row, state, arm, success in zip(
            x.tolist(), rng.integers(6, size=size), arms, successes.tolist(), strict=True
        ):
            features = {f"f{at}": value if at < 24 else bool(value) for at, value in enumerate(row)}
            yield features | {"state": STATES[state]}, STRATEGIES[arm], success


def open_line(folder, config=CONFIG, seed=0):
    (path := Path(folder, "recovery.toml")).write_text(config)
    return rehearsal(load_config(path), path.with_suffix(".db"), seed, time.time)


def fill(engine, count, seed=0, days=(100, 1), callers=None, unreported=0.0):
    """Logs in bulk what live calls would have: each has two decisions, two turns and an end.

    They lie between two numbers of days ago. Given `callers`, that many ids serve all calls.
    That share of the calls is `unreported`, and has only its decisions.
    """
    page, history, start = [], History(), time.time() - days[0] * 86_400
    for at, (features, strategy, success) in enumerate(situations(count, seed)):
        call = f"user-{at // 2 % callers}" if callers else f"call-{seed}-{at // 2}"
        turn = 1 + 3 * (at % 2)
        history = History() if at % 2 == 0 else history
        history.play(history.decide(turn, False), strategy)
        features = (
            history.features(turn, STRATEGIES) | {"hour": at % 24, "weekday": at % 7} | features
        )
        stamp = {
            "time": start + (days[0] - days[1]) * 86_400 * (at - at % 2) / count + at % 2 / 1000,
            "call_id": call,
        }
        logged = [
            Decided(
                id=new_id(),
                turn=turn,
                action=strategy,
                allowed=tuple(STRATEGIES),
                propensity=1 / 11,
                reason="uniform",
                features=features,
                wording=f"Sorry, {strategy}.",
                **stamp,
            ),
            Turn(id=new_id(), turn=turn + 1, understood=success, **stamp),
            *([Ended(id=new_id(), turns=turn + 1, success=success, **stamp)] if at % 2 else []),
        ]
        logged = logged[:1] if at // 2 % 100 < 100 * unreported else logged
        page += [Entry(event.id, call, events.encode(event)) for event in logged]
        if len(page) >= 2000 or at == count - 1:
            engine.store.append(page)
            page = []


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def microseconds(functions, inputs, rounds=9):
    """The median time of one call of each function.

    They take turns, so that all meet the same machine.
    """
    times = [
        [seconds(lambda f=f: deque(map(f, inputs), 0)) for f in functions.values()]
        for _ in range(rounds)
    ]
    return dict(zip(functions, np.median(times, 0) / len(inputs) * 1e6, strict=True))


def with_interval(values, form=".3f"):
    """The mean, and the half-width of its 95% interval."""
    return (
        f"{np.mean(values):{form}} ± "
        f"{stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):{form}}"
    )


def ratio(ours, theirs):
    """Of the means, with an interval by the delta method, since both met the same seeds."""
    share = ours.mean() / theirs.mean()
    return with_interval(share + (ours - share * theirs) / theirs.mean())


def in_parallel(function, *arguments):
    """Maps a function in processes of their own, each of which keeps to one core."""
    os.environ.update(OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return np.array([*pool.map(function, *arguments)])


def run_parts(*parts):
    """Those that the command line names, or else all."""
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        by_name[name]()


def table(headers, rows):
    for row in chain([headers, ["---"] * len(headers)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
