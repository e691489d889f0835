import numpy as np
import pytest

from benchmarks.harness.inputs import ROOT
from nightly import labelled_log, retrain
from recovery.errors import InvalidInput, NotFound
from tests.support import AB

ON = AB + "[grounding]\n"


def test_it_is_off_until_configured(engine):
    with pytest.raises(NotFound, match=r"\[grounding\]"):
        engine.ground("c")


def test_the_action_has_the_highest_expected_utility(open_engine):
    engine = open_engine(ON + "explore = 0")
    chosen = [engine.ground(f"c{p}", {"confidence": p}) for p in (0.95, 0.7, 0.45, 0.1)]
    assert [g.action for g in chosen] == [
        "accept",
        "implicit_confirm",
        "explicit_confirm",
        "reject",
    ]
    assert chosen[1].values["accept"] == pytest.approx(0.3 * -3)


def test_a_rejection_goes_on_to_recovery_as_the_same_turn(open_engine):
    engine = open_engine(ON + "explore = 0")
    engine.decide("c")
    rejected = engine.ground("c", {"confidence": 0.05}, event_id="e")
    assert rejected.recovery.strategy in ("A", "B") and rejected.prompt == rejected.recovery.prompt
    assert engine.ground("c", {"confidence": 0.05}, event_id="e") == rejected
    engine.ground("c", {"confidence": 0.99})
    assert labelled_log(engine).select("turn", "label").rows() == [(1, "failure"), (2, "success")]


def test_only_confirmed_or_corrected_turns_have_labels(open_engine):
    engine = open_engine(ON)
    scripts = [
        ("explicit_confirm", True, False),
        ("implicit_confirm", True, True),
        ("explicit_confirm", False, False),
    ]
    for at, (action, understood, denies) in enumerate(
        [*scripts, ("accept", True, True), ("accept", True, False)]
    ):
        last = engine.ground(f"c{at}", played=action)
        engine.observe(f"c{at}", understood, denies_previous=denies)
    engine.label([{"decision_id": last.decision_id, "label": "failure"}])
    assert labelled_log(engine, "grounding")["label"].to_list() == [
        "success",
        "failure",
        "unknown",
        "unknown",
        "failure",
    ]


def test_it_learns_the_probability_and_the_utilities(open_engine):
    """Here a missed error is cheap and confirming is dear, unlike what the config assumes."""
    engine, rng = open_engine(ON + "explore = 1\nlearn_utilities = true"), np.random.default_rng(0)
    costs = {
        "accept": (0, 1),
        "implicit_confirm": (1, 1.5),
        "explicit_confirm": (2, 2),
        "reject": (3, 0.2),
    }
    for call in (f"c{at}" for at in range(2000)):
        score = float(rng.normal())
        wrong = bool(rng.random() > 1 / (1 + np.exp(-2 * score)))
        action = engine.ground(call, {"score": score}).action
        engine.observe(call, True, denies_previous=wrong and "confirm" in action)
        engine.end(call, reward=10.0 - costs[action][wrong])
    assert [check.point for check in retrain(engine).checks if check.passed] == ["grounding"]
    engine = open_engine(ON + "explore = 0\nlearn_utilities = true")
    middling = engine.ground("x", {"score": 0.0})
    assert (middling.probability, middling.action) == (pytest.approx(0.5, abs=0.06), "accept")
    assert middling.values["accept"] - middling.values["explicit_confirm"] == pytest.approx(
        1.5, abs=0.2
    )


def test_deeplisteners_five_intentions(open_engine):
    text = (ROOT / "examples" / "deeplistener.toml").read_text() + "[policy]\nexplore = 0"
    engine, rng = open_engine(text), np.random.default_rng(0)
    heard = dict(
        zip(["yes", "no", "hmm", "noise", "silence"], engine.config.grounding.states, strict=True)
    )
    for at in range(500):
        word = str(rng.choice([*heard]))
        engine.ground(f"c{at}", {"heard": word})
        engine.observe(
            f"c{at}",
            True,
            previous_state=heard[word if rng.random() < 0.85 else str(rng.choice([*heard]))],
        )
    assert retrain(engine).published
    chosen = [engine.ground(word, {"heard": word}) for word in heard]
    assert [g.action for g in chosen] == [
        "execute",
        "forgo",
        "note_hesitation",
        "repeat",
        "get_attention",
    ]
    assert sum(chosen[0].states.values()) == pytest.approx(1)
    with pytest.raises(InvalidInput, match="Did you mean `negation`"):
        engine.observe("c", True, previous_state="negaton")


def test_grounding_never_takes_the_number_of_a_reported_turn(open_engine):
    engine = open_engine(ON + "explore = 0")
    engine.decide("c")
    engine.observe("c", True)
    engine.ground("c", {"confidence": 0.05})
    assert labelled_log(engine).select("turn", "label").rows() == [(1, "success"), (3, "unknown")]
