from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

from benchmarks.harness.inputs import logged
from benchmarks.harness.platforms import PLATFORMS, Dialogflow, LiveKit, Rasa, Twilio
from nightly import labelled_log, retrain
from recovery.simulation.calls import outcome
from tests.support import AB

CHANCES = {"Say it again.": 0.3, "Here is help.": 0.6}


def calls(platform, prefix, count, rng):
    """Gives each recovery's prompt, and whether it truly succeeded."""
    truth = []
    for call in (f"{prefix}{at}" for at in range(count)):
        reply = "understood"
        for _ in range(2):
            reply = "not_understood" if rng.random() < 0.5 else "understood"
            while reply in ("not_understood", "not_user"):
                prompt = platform.hear(call, "mumbled tangerine", 0.2)
                reply = outcome(CHANCES[prompt], 0.175, rng).replace(
                    "misunderstood", "not_understood"
                )
                truth.append((prompt, int(reply == "understood")))
            if reply == "hung_up":
                break
            assert platform.hear(call, "to the tangerine station", 0.9) is None
        platform.end(call, reply == "hung_up")
    return truth


@pytest.mark.parametrize("kind", PLATFORMS)
def test_labels_are_the_truth_and_the_better_strategy_gains(serve, open_engine, kind):
    server, rng = serve(), np.random.default_rng(0)
    with closing(kind(server)) as platform:
        truth = calls(platform, "first", 200, rng)
    engine = open_engine()
    assert labelled_log(engine).select("wording", "success").rows() == truth
    assert not any(b"tangerine" in entry.body for entry in engine.store.page(0))
    assert retrain(engine).published
    with closing(kind(server)) as platform:
        later = calls(platform, "second", 50, rng)
    before, after = (
        np.mean([prompt == "Here is help." for prompt, _ in played]) for played in (truth, later)
    )
    assert before < 0.62 and after > 0.8


TWILIO = """
[strategies.A]
prompt = "Sorry <again> & {question}"
[strategies.LLM]
prompt = "Apologise."
instruction = true
[strategies.HANDOFF]
prompt = "One moment."
force = "nonu_in_a_row >= 3"
ends_call = true
[twilio]
app_url = "https://app.example/next?line=1"
dial = { HANDOFF = "+15550100" }
"""


def test_twilio_runs_a_whole_call(serve, open_engine):
    twilio, query = (
        Twilio(serve(TWILIO)),
        "?state=ask&tries=2&slot.question=Where%20to%3F%01&app_url=https://evil.example&line=9",
    )
    assert twilio.twiml({"CallStatus": "ringing"}).findtext("Gather/Say") == "How can I help you?"
    retried = [
        twilio.twiml({}, query, headers={"I-Twilio-Idempotency-Token": "t"}) for _ in range(2)
    ]
    gather = retried[1].find("Gather")
    assert gather.findtext("Say") == "Sorry <again> & Where to?"
    assert (
        gather.get("action").endswith("/v1/twilio" + query)
        and gather.get("actionOnEmptyResult") == "true"
    )

    target = urlsplit(twilio.twiml({"SpeechResult": "a & b"}, query).findtext("Redirect"))
    assert (target.netloc, target.path) == ("app.example", "/next")
    assert (
        parse_qs(target.query).items()
        >= {"SpeechResult": ["a & b"], "state": ["ask"], "line": ["1"]}.items()
    )

    last = [twilio.twiml({"SpeechResult": "um", "Confidence": "0.0"}) for _ in range(3)][-1]
    assert [(verb.tag, verb.text) for verb in last] == [
        ("Say", "One moment."),
        ("Dial", "+15550100"),
    ]
    log = labelled_log(open_engine(TWILIO))
    assert log.select("label", "silence", "confidence", "tries").rows()[:2] == [
        ("success", True, None, 2),
        ("failure", False, 0, None),
    ]


def test_twilio_signatures_are_checked_also_behind_a_proxy(serve, open_engine):
    twilio = Twilio(serve())
    proxied = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "line.example"}
    for public in ("https://line.example", "https://line.example:443"):
        assert twilio.post({}, "?a=b%20c", public, proxied).status_code == 200
    assert twilio.post({}, public="https://other.example", headers=proxied).status_code == 403
    for signature in ("", "AAAA"):
        assert twilio.post({}, headers={"X-Twilio-Signature": signature}).status_code == 403
    assert len(logged(open_engine().store)) == 2
    fixed = Twilio(serve(AB + '[twilio]\npublic_url = "https://line.example/bot"'))
    assert fixed.post({}, public="https://line.example/bot").status_code == 200


def test_dialogflow_replaces_the_message_and_logs_a_retry_once(serve, open_engine):
    config = '[strategies.A.prompt]\nen = "Which {thing}?"\nde = "Welche {thing}?"'
    dialogflow = Dialogflow(server := serve(config))
    parameters = {"thing": "Linie", "nested": {"a": 1}, "recovery_feature_tier": "gold"}
    body = dialogflow.request("s" * 300, "no-input", parameters, language_code="de-DE")
    first, again = dialogflow.send(body), dialogflow.send(body)
    assert first == again and first.session_info.parameters["recovery_strategy"] == "A"
    assert first.fulfillment_response.merge_behavior.name == "REPLACE"
    assert first.fulfillment_response.messages[0].text.text == ["Welche Linie?"]
    dialogflow.send(
        dialogflow.request("s" * 300, "end", text="bye", intent_info={"confidence": 0.9})
    )
    [row] = labelled_log(open_engine(config)).to_dicts()
    assert (row["label"], row["state"], row["tier"], row["silence"], "thing" in row) == (
        "success",
        "Destination",
        "gold",
        True,
        False,
    )
    assert (
        "no-match"
        in server.bot.post("/v1/dialogflow", content=dialogflow.request("s", "oops")).json()[
            "detail"
        ]
    )


def test_rasa_reads_the_real_confidence_and_survives_the_rewind(serve, open_engine):
    config = '[strategies.A]\nprompt = "Sorry. {question}"'
    with closing(Rasa(serve(config))) as rasa:
        rasa.say("u", "hello", 0.9)
        rasa.events["u"].append({"event": "bot", "text": "Where to?"})
        for _ in range(2):
            rasa.say("u", "mumble", 0.13)
            result = rasa.run(
                "u", "action_recover", {"recovery_strategy": None, "requested_slot": "city"}
            )
            assert result.responses[0]["text"] == "Sorry. Where to?"
            assert [event["event"] for event in result.events] == ["rewind", "slot"]
        rasa.say("u", "off topic", 0.8)
        flows = [{"flow_id": "book"}, {"flow_id": "pattern_cannot_handle"}]
        assert rasa.run("u", "action_recover", stack=flows).events == []
        rasa.say("u", "/session_start", 1.0)
        rasa.end("u", True)
    log = labelled_log(open_engine(config))
    # Fmt: skip.
    assert log.select("turn", "confidence", "state", "label").rows() == [
        (2, 0.13, "city", "failure"),
        (3, 0.13, "city", "failure"),
        (4, 0.8, "book", "failure"),
    ]


def test_livekit_passes_instructions_to_the_model_and_never_drops_a_turn(serve):
    with closing(
        LiveKit(serve('[strategies.A]\nprompt = "Ask them to rephrase."\ninstruction = true'))
    ) as livekit:
        assert (
            livekit.hear("c", "no confidence was reported", 0.0) is None
            and not livekit.context.items
        )
        assert livekit.hear("c", "mumble", 0.1) is None
        assert [(item.role, item.text_content) for item in livekit.context.items] == [
            ("system", "Ask them to rephrase.")
        ]
        assert (
            livekit.hear("c", "mumble", 0.1, slots="not a mapping") is None
            and not livekit.context.items
        )
