"""What a non-understanding costs the bot through each integration, beside a plain request.

A webhook's request is prepared beforehand, since the platform does that work and not the bot or the
server.
"""

import tempfile
from contextlib import ExitStack, closing
from itertools import count
from urllib.parse import urlencode

from benchmarks.common import fill, microseconds, open_line, table
from benchmarks.harness.platforms import Dialogflow, LiveKit, PythonClient, Rasa, Twilio
from benchmarks.harness.processes import Server
from nightly import retrain

TEXT, CALLS, ROUNDS = "um I was saying the station", 200, 9


def signed(twilio, call):
    form = {"CallSid": call, "CallStatus": "in-progress", "SpeechResult": TEXT, "Confidence": "0.2"}
    return urlencode(form), {
        "X-Twilio-Signature": twilio.signer.compute_signature(
            twilio.server.url + "/v1/twilio", form
        )
    }


if __name__ == "__main__":
    with ExitStack() as stack:
        with open_line(stack.enter_context(tempfile.TemporaryDirectory())) as engine:
            fill(engine, 11_000)
            retrain(engine)
        stack.callback((server := Server(engine.config.path)).stop)
        client, twilio, dialogflow, rasa, livekit = (
            stack.enter_context(closing(kind(server)))
            for kind in (PythonClient, Twilio, Dialogflow, Rasa, LiveKit)
        )
        calls, many = map(str, count()), range(CALLS * ROUNDS)
        forms = iter([signed(twilio, next(calls)) for _ in many])
        bodies = iter([dialogflow.request(next(calls), "no-match", transcript=TEXT) for _ in many])
        sessions = [next(calls) for _ in many]

        async def open_sessions():
            for call in sessions:
                livekit.open(call)

        livekit.loop.run_until_complete(open_sessions())

        def post_form(_):
            content, headers = next(forms)
            server.bot.post("/v1/twilio", content=content, headers=headers).raise_for_status()

        times = microseconds(
            {
                "plain POST with httpx": lambda _: server.decide(
                    next(calls), {"words": 6, "confidence": 0.2}, event_id=next(calls)
                ),
                "Python client": lambda _: client.hear(next(calls), TEXT, 0.2),
                "Twilio": post_form,
                "Dialogflow CX": lambda _: server.bot.post(
                    "/v1/dialogflow", content=next(bodies)
                ).raise_for_status(),
                "Rasa": lambda _: rasa.hear(next(calls), TEXT, 0.2),
                "LiveKit": lambda _: livekit.hear(sessions.pop(), TEXT, 0.2),
            },
            range(CALLS),
            ROUNDS,
        )
    plain = next(iter(times.values()))
    table(
        ["way in", "µs", "÷ plain"],
        [(name, f"{time:,.0f}", f"{time / plain:.2f}") for name, time in times.items()],
    )
