import re
from collections import defaultdict
from functools import partial

import numpy as np
import pytest

from benchmarks.harness.inputs import ROOT
from benchmarks.harness.processes import KEYS
from benchmarks.simulators import eve, njfun
from nightly import labelled_log, retrain
from nightly.training.planning.lspi import DISCOUNT
from recovery.client import Client
from tests.support import AB

POINT = AB + '[points.p]\nactions = ["x", "y"]\nstate = ["s"]\nexplore = 0\n'


@pytest.mark.parametrize("seed", range(3))
def test_on_discrete_states_it_is_value_iteration_on_the_empirical_mdp(open_engine, seed):
    engine = open_engine(POINT + '[points.q]\nactions = ["x", "y", "z"]\nstate = ["s"]')
    rng, seen = np.random.default_rng(seed), defaultdict(list)
    states = [(point, s) for point in "pq" for s in range(3)]
    moves, rewards = rng.dirichlet(np.ones(7), (6, 3)), rng.normal(size=(6, 3))
    for episode in range(200):
        state, call = int(rng.integers(6)), f"c{episode // 2}"
        while state < 6:
            action = engine.choose(states[state][0], call, {"s": states[state][1]}).action
            following = int(rng.choice(7, p=moves[state, "xyz".index(action)]))
            reward = float(rewards[state, "xyz".index(action)] + rng.normal())
            engine.reward(call, reward, ends_episode=following == 6)
            seen[state, action].append((reward, following))
            state = following
    value = np.zeros(7)
    for _ in range(1000):
        q = {
            pair: np.mean([r + DISCOUNT * value[s] for r, s in steps])
            for pair, steps in seen.items()
        }
        value[:6] = [max(v for (s, _), v in q.items() if s == state) for state in range(6)]
    retrain(engine)
    for state, (point, s) in enumerate(states):
        expected = {action: v for (at, action), v in q.items() if at == state}
        assert engine.choose(point, "new", {"s": s}).values == pytest.approx(expected, abs=1e-6)


def test_it_explores_first_and_keeps_to_the_default_where_data_is_thin(open_engine):
    engine = open_engine(POINT + 'default = "y"')
    for at in range(104):
        choice = engine.choose("p", f"c{at}", {"s": "rare" if at < 4 else "common"})
        assert (choice.reason, choice.propensity) == ("uniform", 0.5)
        engine.end(f"c{at}", reward=float(choice.action == "x"))
    engine.choose("p", "never ends", {"s": "common"})
    assert retrain(engine).checks[0].rows == 104
    found = [engine.choose("p", "new", {"s": s}) for s in ("common", "rare", "unseen", None)]
    assert [(c.action, c.reason) for c in found] == [("x", "value"), *[("y", "default")] * 3]


@pytest.mark.parametrize(("declared", "expected"), [("", "y"), ('default = "x"', "x")])
def test_a_declared_default_yields_only_to_a_clear_lead(open_engine, declared, expected):
    engine = open_engine(POINT + declared)
    for at in range(40):
        engine.choose("p", f"c{at}", {"s": 1}, played="xy"[at % 2])
        engine.end(f"c{at}", reward=float(at < 19 or at == 21))
    engine.choose("p", "tip", {"s": 1}, played="y")
    engine.end("tip", reward=1.0)
    retrain(engine)
    assert engine.choose("p", "new", {"s": 1}).action == expected


def test_rewards_that_stop_coming_do_not_replace_the_plan(open_engine):
    engine = open_engine(POINT)
    for night, worth in enumerate([1.0, 0.0]):
        for call in (f"c{night}-{at}" for at in range(60)):
            engine.end(call, reward=worth * (engine.choose("p", call, {"s": 1}).action == "y"))
        assert retrain(engine).published == bool(worth)


def test_njfun_improves_through_the_real_service(serve, open_engine):
    """The declared defaults are left out: they alone would do well, with nothing learned."""
    text = re.sub(r"(?m)^default = .*", "", (ROOT / "examples" / "njfun.toml").read_text())
    text = text.replace('["system", "open"]', '["open", "system"]')
    rng = np.random.default_rng(0)
    actions = {"initiative": ["system", "open"], "confirm": ["NoConf", "ExpConf"]}

    def completed(policy):
        return np.mean(
            [njfun.Dialogue(partial(policy, f"t{at}"), rng).completes() for at in range(1200)]
        )

    with Client(serve(text).url, KEYS["bot"], deadline=10) as client:
        for call in (f"c{at}" for at in range(600)):

            def explore(point, state, call=call):
                """The server's own draws are not seeded, so these are played in shadow mode."""
                return client.choose(
                    point, call, state, played=str(rng.choice(actions[point]))
                ).action

            client.end(call, reward=float(njfun.Dialogue(explore, rng).completes()))
    retrain(engine := open_engine(text))
    assert labelled_log(engine, "confirm")["step_reward"].null_count() == 0
    at_random = completed(lambda call, point, state: str(rng.choice(actions[point])))
    by_default = completed(lambda call, point, state: engine.config.points[point].actions[0])
    learned = completed(lambda call, point, state: engine.choose(point, call, state).action)
    assert learned > max(at_random, by_default) + 0.03


def test_a_flag_sent_once_as_1_is_still_the_same_state(open_engine):
    engine = open_engine(POINT)
    for at in range(61):
        engine.choose("p", f"c{at}", {"s": 1 if at == 60 else at % 4 < 2}, played="xy"[at % 2])
        engine.end(f"c{at}", reward=float(at % 4 == 1))
    retrain(engine)
    for flag in (True, 1, 1.0):
        choice = engine.choose("p", "new", {"s": flag})
        assert (choice.action, choice.reason) == ("y", "value")


def test_eve_learns_to_wait_for_confidence(open_engine):
    engine, rng = (
        open_engine((ROOT / "examples" / "eve.toml").read_text()),
        np.random.default_rng(0),
    )

    def score(count, name):
        calls = (f"{name}{at}" for at in range(count))
        # Fmt: skip.
        return np.mean(
            [
                eve.Description.draw(rng)
                .play(
                    lambda state, c=call: engine.choose("listen", c, state).action,
                    lambda reward, last, c=call: engine.reward(c, reward, ends_episode=last),
                )
                .reward
                for call in calls
            ]
        )

    exploring = score(1500, "e")
    retrain(engine)
    assert score(300, "t") > 20 > 5 > exploring
    assert engine.choose("listen", "x", {"confidence": 0.4, "seconds": 1.0}).values["commit"] < 0


def test_an_episode_with_a_step_that_was_not_played_is_left_out(open_engine):
    engine = open_engine(POINT)
    for spoil in (None, "label", "report"):
        steps = [engine.choose("p", "c") for _ in range(2)]
        engine.label(
            [{"decision_id": steps[0].decision_id, "label": "not_played"}] * (spoil == "label")
        )
        engine.reward("c", 1, ends_episode=True, played_fallback=spoil == "report")
    assert labelled_log(engine, "p")["step_reward"].to_list() == [0, 1, None, None, None, None]
