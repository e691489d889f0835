"""Rules plus scoring on 30 features, beside Vowpal Wabbit; and one decision of each kind."""

import tempfile
from itertools import count

import numpy as np
from vowpalwabbit import Workspace

from benchmarks.common import CONFIG, STRATEGIES, fill, microseconds, open_line, situations, table
from nightly import retrain
from recovery.features import resolve

ACTIONS = [f"|a {name}" for name in STRATEGIES]
POINTS = '[grounding]\n[points.table]\nactions = ["x", "y"]\nstate = ["state", "f24"]\n'
POINTS += '[points.map]\nactions = ["x", "y"]\nstate = ["f0", "f1"]\n'


def vowpal_lines(features):
    shared = " ".join(
        f"{k}={v}" if isinstance(v, str) else f"{k}:{v:g}" for k, v in features.items()
    )
    return ["shared |s " + shared, *ACTIONS]


def trained_vowpal(rows=3000):
    workspace = Workspace("--cb_explore_adf -q sa --quiet")
    for features, strategy, success in situations(rows):
        lines, at = vowpal_lines(features), STRATEGIES.index(strategy) + 1
        lines[at] = f"0:{-int(success)}:0.09 {lines[at]}"
        workspace.learn(lines)
    return workspace


def scoring(method, inputs, workspace):
    with (
        tempfile.TemporaryDirectory() as folder,
        open_line(folder, f'{CONFIG}[policy]\nmethod = "{method}"') as engine,
    ):
        fill(engine, 11_000)
        retrain(engine)
        point, kinds = engine.policies.recovery, engine.config.feature_kinds
        times = microseconds(
            {
                "ours": lambda features: (point.menu.offer(features), point.assess(features)),
                "checked": lambda features: (
                    point.menu.offer(f := resolve(features, kinds)),
                    point.assess(f),
                ),
                "vowpal": lambda features: workspace.predict(vowpal_lines(features)),
            },
            inputs,
        )
        terms = len(engine.policies.version.models["recovery"].terms)
    return (
        method,
        terms,
        *(f"{time:.1f}" for time in times.values()),
        f"{times['vowpal'] / times['ours']:.1f}x",
    )


def kinds_of_decision(inputs):
    with tempfile.TemporaryDirectory() as folder, open_line(folder, CONFIG + POINTS) as engine:
        fill(engine, 11_000)
        for at, (features, _, success) in enumerate(situations(2000)):
            engine.ground(f"g{at}", features, played="explicit_confirm")
            engine.observe(f"g{at}", True, denies_previous=not success)
            engine.choose("map" if at % 2 else "table", f"g{at}", features)
            engine.end(f"g{at}", reward=float(success))
        retrain(engine)
        calls = map(str, count())
        return microseconds(
            {
                "decide": lambda features: engine.decide(next(calls), features),
                "ground": lambda features: engine.ground(next(calls), features, exclude=["reject"]),
                "choose, discrete": lambda features: engine.choose("table", next(calls), features),
                "choose, continuous": lambda features: engine.choose("map", next(calls), features),
            },
            inputs,
        )


if __name__ == "__main__":
    inputs, workspace = [features for features, *_ in situations(1000, seed=1)], trained_vowpal()
    table(
        [
            "method",
            "terms",
            "8 rules and 11 scores, µs",
            "with input checks, µs",
            "Vowpal Wabbit, µs",
            "lead",
        ],
        [scoring(method, inputs, workspace) for method in ("shared", "published")],
    )
    table(
        ["in-process, logged without fsync", "µs"],
        [(k, np.round(v)) for k, v in kinds_of_decision(inputs).items()],
    )
